"""The rows of a Parquet file."""

import datetime as dt
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from job.framework.arrow_text import flags, joined, only, slices
from job.framework.errors import JobError
from job.framework.reading import keys
from job.framework.reading.dates import TIME_UNITS
from job.framework.reading.names import Source
from job.framework.reading.records import (
    Decoding,
    Records,
    children,
    lists_of,
    null_mask,
    struct_of,
)
from job.framework.terminal import counted
from job.pipeline import Field, Layout

# As the file counts them. Values may take several times as much in memory.
_BATCH_BYTES = 8 << 20
_READ_BYTES = 4 << 20  # of one column, since a row group may be of any size
_BATCH_ROWS = 131_072
_JUDGED_AS_THEY_ARE = ("bool", "int", "uint", "float", "double", "decimal", "date", "timestamp")
_UUID = pa.binary(16)
_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_SPARK_INTERVAL = re.compile(
    r'"name":"([^"]*)","type":(?:{"type":"array","elementType":)?"interval'
)


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError, UnicodeDecodeError) as error:
        raise JobError(f"its Parquet data cannot be read: {error}") from None


def open_parquet(file: IO[bytes]) -> pq.ParquetFile:
    options = {"coerce_int96_timestamp_unit": "us", "page_checksum_verification": True}
    with refusing_damage():
        parquet = pq.ParquetFile(file, buffer_size=_READ_BYTES, **options)
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    _require_rows(sum(max(each.num_rows, 0) for each in groups), parquet.metadata.num_rows)
    return parquet


def interval_names(file: pq.ParquetFile) -> set[str]:
    """Those of intervals and of pandas' periods, at any depth. Arrow gives bytes or bare counts."""
    paths = (each.path for each in file.schema if each.converted_type == "INTERVAL")
    names = {path.removesuffix(".list.element").rpartition(".")[2] for path in paths}
    for member in file.schema_arrow:
        extension = (member.metadata or {}).get(b"ARROW:extension:name")
        if extension == b"pandas.period" or "pandas.period" in str(member.type):
            names.add(member.name)
    of_spark = (file.metadata.metadata or {}).get(_SPARK_SCHEMA, b"").decode(errors="replace")
    return names | set(_SPARK_INTERVAL.findall(of_spark))


class ParquetReader:
    def __init__(self, file: IO[bytes], size: int, source: Source) -> None:
        self.file, self.size = open_parquet(file), size
        members, self.intervals = list(self.file.schema_arrow), interval_names(self.file)
        self.source = source.with_layout(source.best_layout([name for name, _ in _paths(members)]))
        self.taken = {path[0] for path in self._match(self.source.layout, members).values()}
        self.has_uuids = any(each.logical_type.type == "UUID" for each in self.file.schema)
        self.unread = [each.name for each in members if each.name not in self.taken]
        self.unread_members: dict[str, None] = {}
        """The paths of those within a record that is read, as far as batches have shown them."""

    def read(self, span: range) -> Iterator[Decoding]:
        """The row groups that would begin within the span of bytes, were all rows of one size."""
        rows_before = 0
        wanted = [*self.taken, *(self.unread if self.source.compares_unread else [])]
        for index in range(self.file.num_row_groups):
            # Not the sizes of its columns: with a damaged footer, `group.column` aborts Python.
            group = self.file.metadata.row_group(index)
            begins = math.ceil(self.size * rows_before / max(self.file.metadata.num_rows, 1))
            rows_before += group.num_rows
            if begins in span and group.num_rows > 0:
                fitting = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
                at_once, found = min(fitting + 1, _BATCH_ROWS), 0
                with refusing_damage():
                    for batch in self.file.iter_batches(at_once, [index], wanted, False):
                        found += len(batch)
                        yield partial(self._records, batch)
                _require_rows(found, group.num_rows)

    def _records(self, batch: pa.RecordBatch) -> Records:
        columns, absent = dict(zip(batch.schema.names, batch.columns, strict=True)), list[str]()
        with refusing_damage():
            declared = self._declared(self.source.layout, columns, "", absent)
            unread = [column for name, column in columns.items() if name not in self.taken]
            hashes = keys.row_hashes(unread) if unread else None
        everywhere = dict.fromkeys(absent, np.ones(len(batch), bool))
        return Records(declared, np.zeros(len(batch), int), {}, everywhere, hashes)

    def _match(self, layout: Layout, members: Sequence[pa.Field]) -> dict[str, list[str]]:
        paths = list(_paths(members))
        places = self.source.match(layout.fields, [name for name, _ in paths])
        if absent := self.source.absent(layout, places):
            raise self.source.missing_error(absent, [name for name, _ in paths])
        for name, path in (paths[place] for place in places.values()):
            if path[-1] in self.intervals:
                raise JobError(
                    f"its column {name} holds intervals or periods, which no field can take. "
                    "Export them as text, dates or numbers."
                )
        return {name: paths[place][1] for name, place in places.items()}

    def _declared(
        self, layout: Layout, columns: Mapping[str, pa.Array], prefix: str, absent: list[str]
    ) -> dict[str, pa.Array]:
        paths = self._match(layout, [pa.field(name, each.type) for name, each in columns.items()])
        absent += [prefix + member.name for member in layout.fields if member.name not in paths]
        if prefix:
            taken = {path[0] for path in paths.values()}
            self.unread_members |= {prefix + name: None for name in columns if name not in taken}
        declared = {}
        for member in (each for each in layout.fields if each.name in paths):
            first, *deeper = paths[member.name]
            column = pc.struct_field(columns[first], deeper) if deeper else columns[first]
            declared[member.name] = self._plain(member, column, member.repeated, prefix, absent)
        return declared

    def _plain(
        self, member: Field, column: pa.Array, repeated: bool, prefix: str, absent: list[str]
    ) -> pa.Array:
        """Under the declared names, and in the types that the value rules know."""
        kind = column.type
        if pa.types.is_null(kind):
            return column
        if repeated and "list" in str(kind).partition("<")[0]:
            lengths = pc.list_value_length(column).fill_null(0).to_numpy()
            items = self._plain(member, column.flatten(), False, prefix, absent)
            return lists_of(items, lengths, flags(column.is_null()))
        if not repeated and member.fields and pa.types.is_struct(kind):
            inner = Layout(fields=member.fields)
            found = self._declared(inner, children(column), f"{prefix}{member.name}.", absent)
            return struct_of(found, len(column), null_mask(column))
        if repeated or member.fields or pa.types.is_nested(kind):
            raise JobError(f"its column for {member.name} has the wrong shape: {kind}.")
        if pa.types.is_dictionary(kind):
            return self._plain(member, column.dictionary_decode(), False, prefix, absent)
        if pa.types.is_float16(kind):
            values = column.view(pa.uint16()).fill_null(0).to_numpy().view(np.float16)
            return pa.array(values.astype(float), mask=column.is_null().to_numpy(False))
        if pa.types.is_duration(kind):
            return _duration_text(column, member)
        if pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):
            return _without_offset(column, member)
        # Dataproc's Arrow gives a UUID as its bytes, with no type of its own.
        if self.has_uuids and getattr(kind, "storage_type", kind) == _UUID:
            return _uuid_text(getattr(column, "storage", column))
        if not str(kind).startswith(_JUDGED_AS_THEY_ARE):
            column = column.cast(pa.string())
            column.validate(full=True)
        return column


def _require_rows(found: int, stated: int) -> None:
    if found != stated:
        raise JobError(
            f"its Parquet data is damaged: it counts {counted(stated, 'row')}, and has {found:,}."
        )


def _duration_text(durations: pa.Array, member: Field) -> pa.Array:
    """ISO 8601's, since a bare number would not say whether it counts seconds or nanoseconds."""
    if member.type != "STRING":
        raise JobError(
            f"its column for {member.name} holds durations, which are read as text such as "
            "PT90.5S. Declare the field as STRING, or export them as numbers."
        )
    counts, digits = durations.view(pa.int64()), 3 * TIME_UNITS.index(durations.type.unit)
    text = pc.utf8_lpad(pc.utf8_ltrim(counts.cast(pa.string()), "-"), digits + 1, "0")
    text = pc.replace_substring_regex(text, rf"^(\d+)(\d{{{digits}}})$", r"\1.\2")
    seconds = pc.utf8_rtrim(pc.utf8_rtrim(text, "0"), ".")
    return joined(pc.if_else(pc.less(counts, 0), "-PT", "PT"), seconds, "S")


def _uuid_text(uuids: pa.Array) -> pa.Array:
    octets = uuids.buffers()[1][uuids.offset * 16 : (uuids.offset + len(uuids)) * 16]
    digits = np.frombuffer(octets.to_pybytes().hex().encode(), np.uint8).reshape(-1, 32)
    codes = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).ravel()
    return only(slices(codes, np.arange(len(uuids) + 1) * 36), flags(uuids.is_valid()))


def _without_offset(moments: pa.Array, member: Field) -> pa.Array:
    """Dataproc's Arrow knows zones by name only."""
    unit, offset = moments.type.unit, moments.type.tz
    if member.type == "TIMESTAMP":
        return moments.view(pa.timestamp(unit, "UTC"))
    ahead = pa.scalar(dt.datetime.strptime(offset, "%z").utcoffset(), pa.duration(unit))
    local = pc.add(moments.view(pa.timestamp(unit)), ahead)
    if member.type == "DATE":
        return local
    return joined(local.cast(pa.string()), offset.replace(":", ""))


def _paths(members: Iterable[pa.Field]) -> Iterator[tuple[str, list[str]]]:
    """Each column, and each member of a struct by its dotted name."""
    for member in members:
        yield member.name, [member.name]
        for name, path in _paths(member.type) if pa.types.is_struct(member.type) else ():
            yield f"{member.name}.{name}", [member.name, *path]
