"""The same seeded rows in every format and spelling, each with the SQL that reads it by hand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from benchmarks.generate import made
from benchmarks.project.tables import SENSORS

_SAMPLE_ROWS = 20_000
# `n` numbers the rows, and draw(k) is the row's k-th random number.
_EVENTS = {
    "id": "n * 7919 % 1000000007",
    "name": "['Ana', 'Zoë', 'Bo', 'Łukasz'][1 + draw(n, 1) % 4] || ' ' || draw(n, 2) % 100000",
    "moment": "make_timestamp(1600000000000000 + draw(n, 3) % 100000000 * 1000000)",
    "score": "draw(n, 4) % 9007199254740992 / 9007199254740992 * 1000",
    "amount": "(draw(n, 5) % 10000000 / 100)::DECIMAL(12, 2)",
    "paid": "draw(n, 6) % 3 = 0",
}
_ORDERS = {
    "code": "'order-' || n * 7919 % 1000000007",
    "placed": "DATE '2020-01-01' + (draw(n, 1) % 2000)::INT",
    "customer": f"{{id: draw(n, 3) % 1000000, name: {_EVENTS['name']}}}",
    "lines": "[{sku: 'SKU-' || draw(n, 10 + k) % 50000, quantity: 1 + draw(n, 20 + k) % 9, "
    "price: (draw(n, 30 + k) % 100000 / 100)::DECIMAL(12, 2)} FOR k IN range(1 + draw(n, 4) % 5)]",
    "tags": "['gift', 'express', 'repeat'][: draw(n, 5) % 4]",
}
_READINGS = {"id": _EVENTS["id"]} | {
    sensor: f"if(draw(n * 999, {k}) % 10 > 0, draw(n * 777, {k}) % 100000 / 100, NULL)"
    for k, sensor in enumerate(SENSORS)
}
_VALUES = {"events": _EVENTS, "orders": _ORDERS, "readings": _READINGS}
_NUMERIC = "DECIMAL(38, 9)"
_TYPES = {
    "events": dict(
        zip(_EVENTS, ["BIGINT", "VARCHAR", "TIMESTAMP", "DOUBLE", _NUMERIC, "BOOLEAN"], strict=True)
    ),
    "orders": {
        "code": "VARCHAR",
        "placed": "DATE",
        "customer": "STRUCT(id BIGINT, name VARCHAR)",
        "lines": f"STRUCT(sku VARCHAR, quantity BIGINT, price {_NUMERIC})[]",
        "tags": "VARCHAR[]",
    },
    "readings": {"id": "BIGINT"} | dict.fromkeys(SENSORS, "DOUBLE"),
}
_LINES = "FORMAT csv, HEADER false, QUOTE '', DELIMITER '\x01'"


@dataclass(frozen=True)
class Shape:
    ending: str
    spelled: Mapping[str, str] = field(default_factory=dict)
    """How the file writes a column, in terms of the plain one."""
    by_hand: Mapping[str, str] = field(default_factory=dict)
    """How DuckDB gets a column back from its text, where its reader cannot."""
    writer: str = ""
    reader: str = ""
    line: str = ""
    """The whole of a line, where no writer gives it."""
    number: str = "range"
    options: Sequence[str] = ()
    table: str = "events"
    files: int = 1

    def file(self, name: str, size: float) -> Path:
        """Of about this many bytes, before any compression."""

        def write(path: Path) -> None:
            sample = path.with_name(f"sample.{self.ending.removesuffix('.gz')}")
            self._write(sample, _SAMPLE_ROWS)
            rows = round(size / sample.stat().st_size * _SAMPLE_ROWS)
            self._write(path if self.files == 1 else sample, rows)
            if self.files > 1:
                _scatter(sample, path, self.files)
            sample.unlink()

        return made(f"{name}-{size / 1e9:g}gb.{self.ending}", write)

    def query(self, path: Path) -> str:
        types = _TYPES[self.table]
        # DuckDB reads a decimal of 18 digits many times faster than one of 38.
        narrow = {name: kind.replace(_NUMERIC, "DECIMAL(18, 9)") for name, kind in types.items()}
        columns = narrow | dict.fromkeys(self.by_hand, "VARCHAR")
        source = f"{path}/*" if self.files > 1 else path
        function = "read_json" if "json" in self.ending else "read_csv"
        reader = f"{function}('{source}', columns = {columns}{self.reader})"
        values = (f"({self.by_hand.get(x, x)})::{narrow[x]}::{types[x]} AS {x}" for x in types)
        reader = f"read_parquet('{path}')" if self.ending == "parquet" else reader
        return f"SELECT {', '.join(values)} FROM {reader}"

    def _write(self, path: Path, rows: int) -> None:
        plain = _VALUES[self.table]
        typed = ", ".join(f"{value} AS {name}" for name, value in plain.items())
        spelled = self.line or ", ".join(f"{self.spelled.get(x, x)} AS {x}" for x in plain)
        how = _LINES if self.line else self.writer or f"FORMAT {self.ending.split('.')[0]}"
        with duckdb.connect() as database:
            database.execute("SET enable_progress_bar = false")
            database.execute("CREATE MACRO draw(n, k) AS (hash(n * 64 + k) >> 1)::BIGINT")
            database.execute(
                f"COPY (SELECT {spelled} FROM (SELECT n, {typed} FROM "
                f"(SELECT {self.number} AS n FROM range({rows})))) TO '{path}' ({how})"
            )


def _scatter(source: Path, folder: Path, count: int) -> None:
    folder.mkdir(exist_ok=True)
    with source.open("rb") as file:
        header, size = file.readline(), source.stat().st_size // count
        for number, lines in enumerate(iter(lambda: file.readlines(size), [])):
            (folder / f"{number:05}.csv").write_bytes(b"".join([header, *lines]))


def _members(*names: str) -> str:
    return ", ".join(f"'\"{name}\":' || to_json({name})" for name in names)


_SOMETIMES = ", ".join(
    f"if(draw(n, {40 + k}) % 3 > 0, {_members(name)}, NULL)"
    for k, name in enumerate([*_EVENTS][1:])
)
_SPARSE = (
    f"'{{' || if(draw(n, 50) % 2 = 0, concat_ws(',', {_members('id')}, {_SOMETIMES}), "
    f"concat_ws(',', {_SOMETIMES}, {_members('id')})) || '}}'"
)
# As Spark and BigQuery export it. A merge patch leaves out the keys that are null.
_NESTED_SPARSE = (
    "json_merge_patch('{}', json_object('code', code, 'placed', if(n % 5 > 0, placed, NULL), "
    "'customer', if(draw(n, 61) % 3 > 0, customer, NULL), 'lines', [json_merge_patch('{}', "
    "struct_update(x, price := if(x.quantity > 2, x.price, NULL))::JSON) FOR x IN lines], "
    "'tags', nullif(tags, [])))"
)
_WORDS = "['the', 'total', 'was', 'fine,', 'café', '\"good\"', 'it’s', 'delivery', 'late', '🙂']"
_PROSE = f"array_to_string([{_WORDS}[1 + draw(n, 7 + k) % 10] FOR k IN range(3 + n % 50)], ' ')"
_PAYLOADS = [
    "json_object('action', 'started')",
    f"json_object('issue', {{body: {_PROSE}, user: {{id: n, url: 'https://example.com/' || n}}}})",
    "json_object('commits', [{sha: md5(k || name), author: {name: name}} FOR k IN range(n % 5)])",
    "json_object('outline', [[draw(n, k) % 9000 / 100, score] FOR k IN range(4 + n % 9)])",
]
_WITH_PAYLOAD = (
    f"'{{' || concat_ws(',', {_members(*_EVENTS)}) || ',\"payload\":' "
    f"|| [{', '.join(_PAYLOADS)}][1 + draw(n, 62) % {len(_PAYLOADS)}] || '}}'"
)
_JSON = "FORMAT json"
_BAD = {"amount": "if(draw(n, 60) % 100 = 0, 'x' || n, amount::VARCHAR)"}
_ANY_REJECTS = ["--max-rejects", "1000000000"]

ORDINARY = {
    "csv": Shape("csv"),
    "csv-money": Shape(
        "csv",
        {"amount": "'$' || format('{:,.2f}', amount::DOUBLE)", "paid": "if(paid, 'Y', 'N')"},
        {"amount": "replace(ltrim(amount, '$'), ',', '')", "paid": "paid = 'Y'"},
    ),
    "csv-european": Shape(
        "csv",
        {
            "moment": "strftime(moment, '%d.%m.%Y %H:%M:%S')",
            "score": "replace(score::VARCHAR, '.', ',')",
            "amount": "replace(amount::VARCHAR, '.', ',')",
        },
        writer="DELIMITER ';', NEW_LINE '\\r\\n'",
        reader=", delim = ';', decimal_separator = ',', timestampformat = '%d.%m.%Y %H:%M:%S'",
    ),
    "csv-zones-and-fractions": Shape(
        "csv",
        {
            "moment": "strftime(moment + to_microseconds(n % 1000000), '%Y-%m-%dT%H:%M:%S.%f') "
            "|| ['Z', '+02:00', '-05:30'][1 + n % 3]",
            "amount": "score",
        },
        {"moment": "moment::TIMESTAMPTZ"},
    ),
    "csv-quoted-text": Shape(
        "csv",
        {
            "name": "name || ', who said \"' || md5(name) || '\"' "
            "|| if(n % 10 = 0, e'\\nand left', '')"
        },
        writer="FORCE_QUOTE *",
    ),
    "csv-prose": Shape("csv", {"name": _PROSE}),
    "csv-na": Shape(
        "csv",
        {x: f"if(draw(n, {61 + k}) % 5 > 0, {x}, NULL)" for k, x in enumerate(["score", "amount"])},
        writer="NULLSTR 'NA'",
        reader=", nullstr = 'NA'",
    ),
    "csv-wide": Shape("csv", table="readings"),
    "csv-gzip": Shape("csv.gz"),
    "csv-10000-files": Shape("csv", files=10_000),
    "json": Shape("jsonl", writer=_JSON),
    "json-sparse": Shape("jsonl", line=_SPARSE),
    "json-array": Shape("json", writer="FORMAT json, ARRAY true"),
    "json-nested": Shape("jsonl", writer=_JSON, table="orders"),
    "json-irregular": Shape(
        "jsonl",
        {"customer": "if(draw(n, 61) % 3 > 0, customer, NULL)", "lines": "lines[: n % 4]"},
        writer=_JSON,
        table="orders",
    ),
    "json-nested-sparse": Shape("jsonl", line=_NESTED_SPARSE, table="orders"),
    "json-in-text": Shape(
        "jsonl", {"name": "json_object('user', name, 'page', n, 'of', '/a')::VARCHAR"}, writer=_JSON
    ),
    "json-unread-payloads": Shape("jsonl", line=_WITH_PAYLOAD),
    "parquet": Shape("parquet"),
    "parquet-doubles": Shape("parquet", {"amount": "amount::DOUBLE"}),
}
UNTIDY = {
    "csv-tenth-repeated": Shape("csv", number="if(range % 10 = 9, range // 20 * 10, range)"),
    "csv-half-repeated": Shape("csv", number="if(range % 2 = 1, range // 4 * 2, range)"),
    "csv-all-equal": Shape("csv.gz", number="1"),
    "csv-hundredth-bad": Shape("csv", _BAD, options=_ANY_REJECTS),
    "json-tenth-repeated": Shape(
        "jsonl", writer=_JSON, number="if(range % 10 = 9, range // 20 * 10, range)"
    ),
    "json-hundredth-bad": Shape(
        "jsonl",
        line=f"'{{' || concat_ws(',', {_members(*_EVENTS)}) || if(draw(n, 60) % 100 = 0, '', '}}')",
        options=_ANY_REJECTS,
    ),
}
"""No peer does this work, so these are set beside the clean file of their format."""
