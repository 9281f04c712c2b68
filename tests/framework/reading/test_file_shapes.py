"""The same two records, in the shapes that real files have."""

import bz2
import datetime as dt
import gzip
import io
import json
import lzma
import re
import zipfile
from dataclasses import replace
from decimal import Decimal

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from job.framework.errors import JobError
from job.framework.reading import chunks
from job.framework.reading.csv import header as csv_header
from job.framework.reading.options import ReadOptions
from job.pipeline import Field, Layout
from tests.framework.reading.reader import first_records, read
from tests.framework.running import write, write_lines

SHOP, DAY, SOLD = Field("shop", "STRING"), Field("day", "DATE"), Field("sold", "NUMERIC")
SALES = Layout(fields=[SHOP, DAY, SOLD])
EXPECTED = [
    {"shop": "Åsa", "day": dt.date(2025, 3, 4), "sold": Decimal("7.5")},
    {"shop": "Bo", "day": dt.date(2025, 3, 25), "sold": Decimal(12)},
]
ROWS = "Åsa,2025-03-04,7.5\nBo,2025-03-25,12\n"
CSV = f"shop,day,sold\n{ROWS}".encode()
OBJECTS = [
    {"shop": "Åsa", "day": "2025-03-04", "sold": 7.5},
    {"shop": "Bo", "day": "2025-03-25", "sold": 12},
]


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def days(first, second):
    return f"shop,day,sold\nÅsa,{first},7.5\nBo,{second},12\n"


SHEET = [["Sales"], [], ["shop", "day", "sold", "note"], *(list(row.values()) for row in EXPECTED)]
PACKED = {
    "s.csv.gz": gzip.compress,
    "s.csv.bz2": bz2.compress,
    "s.csv.xz": lzma.compress,
    "s.csv.zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "s.zip": lambda data: zipped(**{"s.csv": data, "__MACOSX/._s.csv": b"x"}),
}
SHAPES = {
    **{name: (name, pack(CSV)) for name, pack in PACKED.items()},
    "gzip by another name": ("s.csv", gzip.compress(CSV)),
    "zipped JSON": ("s.zip", zipped(s=json.dumps(OBJECTS))),
    "workbook": ("s.xlsx", workbook(sales=SHEET)),
    "date cells beside typed dates": (
        "s.xlsx",
        workbook(sales=[*SHEET[:-1], ["Bo", "25.03.25", 12]]),
        "--date-format=%d.%m.%y",
    ),
    "date cells beside day numbers": (
        "s.xlsx",
        workbook(sales=[*SHEET[:-1], ["Bo", 45741, 12]]),
        "--date-format=excel",
    ),
    "notes": ("s.xlsx", workbook(about=[["Exported on Monday"], ["By Bo"]], sales=SHEET)),
    "sheet": ("s.xlsx", workbook(notes=[["x"]], sales=SHEET), "--sheet=sales"),
    "utf-16": ("s.csv", CSV.decode().replace(",", "\t").encode("utf-16")),
    "big-endian utf-16": ("s.json", ("\ufeff" + json.dumps(OBJECTS)).encode("utf-16-be")),
    "no header": ("s.csv", ROWS.replace(",", ";"), "--header=shop,day,sold"),
    "groups above the header": (
        "s.csv",
        ",,Month,,Year\nshop,day,sold,x,sold\nÅsa,2025-03-04,7.5,,1\nBo,2025-03-25,12,,2\n",
        "--column=sold=Month.sold",
    ),
    "years above the header": (
        "s.csv",
        ",,2025,2024\nshop,day,sold,sold\nÅsa,2025-03-04,7.5,1\nBo,2025-03-25,12,2\n",
        "--column=sold=2025.sold",
    ),
    "spaces around quotes": (
        "s.csv",
        'shop, note, day, sold\n "Åsa" , "a,""b"" " , "2025-03-04", 7.5\nBo,3" ,2025-03-25, "12"\n',
    ),
    "Excel's days with a decimal comma": (
        "s.csv",
        "shop;day;sold\nÅsa;45720,5;7,5\nBo;45741;12\n",
        "--date-format=excel",
    ),
    "pandas' levels": (
        "s.csv",
        "Kind,shop,sold\nTown,Oslo,Oslo\nDay,,\n2025-03-04,Åsa,7.5\n2025-03-25,Bo,12\n",
    ),
    "seconds": ("s.csv", days(1741046400, 1742860800.5), "--date-format=%s"),
    "milliseconds": (
        "s.csv",
        days(1741046400000, 1742947199999),
        "--date-format=epoch-milliseconds",
    ),
    "excel's days": ("s.csv", days(45720, 45741.75), "--date-format-of=day=excel"),
    "short years": ("s.csv", days("4-Mar-25", "25-MAR-25")),
    "weekdays": ("s.csv", days('"Tue, 04 Mar 2025 10:00:00 GMT"', '"Tuesday, March 25, 2025"')),
    "day of the year": ("s.csv", days("2025-063", "2025-084"), "--date-format=%Y-%j"),
    "envelope": (
        "s.json",
        json.dumps({"count": 2, "links": [{"to": 1}], "data": OBJECTS}, indent=1),
    ),
    "deep envelope": ("s.json", json.dumps({"result": {"day": 1, "rows": OBJECTS}})),
    "pages": ("s.jsonl", "\n".join(json.dumps({"items": [each]}) for each in OBJECTS)),
    "named envelope": ("s.json", json.dumps({"old": OBJECTS[:1], "new": OBJECTS}), "--records=new"),
    "nested keys": (
        "s.json",
        json.dumps(
            [
                {"day": x["day"], "at": {"shop": x["shop"], "till": {"Sum": x["sold"]}}}
                for x in OBJECTS
            ]
        ),
        *("--column=shop=at.shop", "--column=sold=at.till.sum"),
    ),
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_real_file_reads_like_a_clean_one(tmp_path, shape):
    name, content, *options = shape
    result = read(SALES, write(tmp_path / name, content), *options)
    assert (result.records, result.rejects) == (EXPECTED, [])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("s.csv", ROWS, "seems to have no header.*--header shop,day,sold"),
        ("s.csv", SHAPES["groups above the header"][1], "--column 'sold=Month.sold'"),
        ("s.json", SHAPES["named envelope"][1], "under old, new. Choose with --records"),
        ("s.xlsx", SHAPES["sheet"][1], "--sheet: .*notes, sales"),
        ("s.zip", zipped(a=CSV, b=CSV), "must hold one file, not: a, b"),
        ("s.jsonl", SHAPES["pages"][1] + '\n{"error": 1}', "line 3 has no list under items"),
        *[(name, pack(CSV * 99)[:-12], "cut short or damaged") for name, pack in PACKED.items()],
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_a_file_that_needs_an_option_names_it(tmp_path, name, content, message):
    with pytest.raises(JobError, match=f"(?s){message}"):
        read(SALES, write(tmp_path / name, content), "--max-rejects=9")


@pytest.mark.parametrize("name", PACKED)
def test_a_packed_file_is_under_the_limit_on_a_line(tmp_path, monkeypatch, name):
    monkeypatch.setattr(chunks, "MAX_RECORD_BYTES", 1 << 19)
    with pytest.raises(JobError, match="larger than the limit"):
        read(SALES, write(tmp_path / name, PACKED[name](CSV + b"x" * (3 << 20))))


def test_an_envelope_may_be_larger_than_the_head(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "HEAD_BYTES", 300)
    for indent in (None, 1):
        text = json.dumps({"data": [*OBJECTS * 50, {"sold": "x"}], "next": None}, indent=indent)
        result = read(SALES, write(tmp_path / "s.json", text))
        assert result.records == EXPECTED * 50
        assert [line for line, *_ in result.rejects] == [503 if indent else 1]


def test_columns_are_counted_to_a_limit_and_never_cut(tmp_path):
    def wide(count):
        names = [f"column{number}" for number in range(count - 3)]
        return ",".join([*names, "shop,day,sold\n"]) + "".join(
            "," * len(names) + row + "\n" for row in ROWS.split()
        )

    assert read(SALES, write(tmp_path / "s.csv", wide(csv_header.MAX_COLUMNS))).records == EXPECTED
    with pytest.raises(JobError, match="50,001 columns, and the limit is 50,000"):
        read(SALES, write(tmp_path / "s.csv", wide(csv_header.MAX_COLUMNS + 1)))


def test_quotes_escaped_as_spark_does(tmp_path):
    text = 'shop,n\n"say \\"hi\\", ok",1\n"a\\\\, \\"b\\"\nc",2\nC:\\dir,3\n"",4\n'
    result = read(Layout(fields=[SHOP]), write(tmp_path / "s.csv", text))
    assert result.column("shop") == ['say "hi", ok', 'a\\, "b"\nc', "C:\\dir", None]
    honest = write(tmp_path / "s.csv", 'shop,n\n"C:\\",1\n"a\\""b",2\n')
    assert read(Layout(fields=[SHOP]), honest).column("shop") == ["C:\\", 'a\\"b']


@pytest.mark.parametrize("cell", [r"C:\\a,b", r"a,\\", "a\n" + r"\\b"])
def test_quoted_backslashes_that_are_all_in_pairs_need_an_option(tmp_path, cell):
    layout = Layout(fields=[SHOP])
    write(tmp_path / "1.csv", "n,shop\n1,A\n")
    write(tmp_path / "2.csv", f'n,shop\n"","{cell}"\n2,\\\\srv\\x\n')
    with pytest.raises(JobError, match=r"2\.csv: line 2: .* could mean one .*--quote-escape"):
        read(layout, tmp_path, "--max-rejects=9")
    for how, value in (("backslash", cell.replace("\\\\", "\\")), ("doubled", cell)):
        shops = read(layout, tmp_path, f"--quote-escape={how}").column("shop")
        assert shops == ["A", value, r"\\srv\x"]


@pytest.mark.parametrize(
    ("rows", "shops"),
    [
        ([r'"\\srv\share, old"'], [r"\\srv\share, old"]),
        ([r'"{""path"": ""C:\\a""}"'], [r'{"path": "C:\\a"}']),
        ([r'"a\\b"', r'"C:\c"'], [r"a\\b", r"C:\c"]),
        ([r'"a\\b"', '"5"" nail"'], [r"a\\b", '5" nail']),
        (['"a,"', r"a\\b"], ["a,", r"a\\b"]),
    ],
)
def test_two_backslashes_are_two_in_a_file_that_spark_cannot_have_written(tmp_path, rows, shops):
    path = write(tmp_path / "s.csv", "n,shop\n" + "".join(f"1,{row}\n" for row in rows))
    assert read(Layout(fields=[SHOP]), path).column("shop") == shops


def test_a_pair_of_backslashes_below_a_head_that_shows_nothing_is_a_bad_record(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(chunks, "HEAD_BYTES", 30)
    path = write(tmp_path / "s.csv", "n,shop\n" + "1,A\n" * 50 + '2,"a\\\\b"\n3,"a\\b"\n')
    result = read(Layout(fields=[SHOP]), path)
    assert result.column("shop") == [*"A" * 50, r"a\b"]
    assert [(line, reason[:14]) for line, *_, reason in result.rejects] == [(52, "could mean one")]


def test_folders_give_the_columns_that_a_file_lacks(tmp_path):
    write(tmp_path / "in/shop=%C3%85sa/Day=2025-03-04/a.csv", "sold\n7.5\n")
    write_lines(
        write(tmp_path / "in/shop=Other/Day=2025-03-25/b.jsonl", ""), [{"shop": "Bo", "sold": 12}]
    )
    result = read(SALES, tmp_path / "in", "--date-format=%d.%m.%Y")
    assert (result.records, result.absent) == (EXPECTED, {})
    write(tmp_path / "in/shop=Z/Day=soon/c.csv", "sold\n1\n")
    write(tmp_path / "in/shop=Z/Day=soon/d.csv", "sold,day\n1,2025-03-04\n")
    result = read(SALES, tmp_path / "in")
    [(_, field, value, reason)] = result.rejects
    assert (field, value, len(result.records)) == ("day", "soon", 3)
    assert reason.startswith("in the file's path is not a date")


def test_a_field_for_the_files_name(tmp_path):
    for name in "abc":
        write(tmp_path / f"in/{name}.csv", "file,shop\nx,A\n")
    layout = Layout(fields=[SHOP, Field("origin", "STRING", aliases=["_file"])])
    assert read(layout, tmp_path / "in").column("origin") == ["a.csv", "b.csv", "c.csv"]
    by_option = read(layout, tmp_path / "in", "--column=origin=_path")
    assert by_option.column("origin")[2] == str(tmp_path / "in/c.csv")


def test_each_date_may_have_a_format_of_its_own(tmp_path):
    layout = Layout(fields=[DAY, Field("seen", "TIMESTAMP", date_format="epoch-seconds")])
    path = write(tmp_path / "s.csv", "day,seen\n04/03/2025,86400.25\n")
    assert read(layout, path, "--date-format=day-first").records == [
        {"day": dt.date(2025, 3, 4), "seen": dt.datetime(1970, 1, 2, 0, 0, 0, 250000, dt.UTC)}
    ]


def test_records_of_several_kinds_lack_each_others_keys(tmp_path):
    visit = {"shop": "Cy", "day": "2025-03-04", "page": "/"}
    result = read(SALES, write_lines(tmp_path / "s.jsonl", [OBJECTS[0], visit, OBJECTS[1], visit]))
    assert result.column("sold") == [Decimal("7.5"), None, 12, None]
    assert result.absent == {"sold": 2}
    slip = {"shop": "Cy", "day": "2025-03-04", "solt": 1}
    result = read(SALES, write_lines(tmp_path / "s.jsonl", [OBJECTS[0], slip, OBJECTS[1]]))
    assert [(line, field) for line, field, *_ in result.rejects] == [(2, "sold")]


def test_parquet_gives_nested_paths_and_half_precision(tmp_path):
    sold = pa.array(np.array([7.5, 0.1], np.float16))
    till = pa.StructArray.from_arrays([sold], ["sum"])
    pq.write_table(pa.table({"shop": ["A", "B"], "till": till}), tmp_path / "s.parquet")
    layout = Layout(fields=[SHOP, replace(SOLD, aliases=["till.sum"])])
    assert read(layout, tmp_path / "s.parquet").column("sold") == [7.5, Decimal("0.099975586")]


def test_a_uuid_of_parquet_is_read_as_its_text(tmp_path):
    uuids = ["00112233-4455-6677-8899-aabbccddeeff", None, "ffffffff-0000-4000-8000-00000000000a"]
    rows = "SELECT {'id': id::UUID} AS till FROM unnest(?) AS t(id)"
    duckdb.execute(f"COPY ({rows}) TO '{tmp_path}/u.parquet'", [uuids])
    layout = Layout(fields=[Field("id", "STRING", aliases=["till.id"])])
    assert read(layout, tmp_path).column("id") == uuids


@pytest.mark.parametrize(
    ("unit", "texts"),
    [
        ("s", ["PT90500S", "-PT1S", "PT0S"]),
        ("ms", ["PT90.5S", "-PT0.001S", "PT0S"]),
        ("ns", ["PT0.0000905S", "-PT0.000000001S", "PT0S"]),
    ],
)
def test_a_duration_of_parquet_keeps_its_unit(tmp_path, unit, texts):
    waits = pa.array([90_500, -1, 0, None], pa.duration(unit))
    pq.write_table(pa.table({"wait": waits}), tmp_path / "s.parquet")
    assert read(Layout(fields=[Field("wait", "STRING")]), tmp_path).column("wait") == [*texts, None]
    with pytest.raises(JobError, match=r"wait holds durations.*Declare the field as STRING"):
        read(Layout(fields=[Field("wait", "INTEGER")]), tmp_path)


@pytest.mark.parametrize("writer", ["duckdb", "pandas", "spark"])
def test_an_interval_of_parquet_is_neither_a_number_nor_text(tmp_path, writer):
    path = tmp_path / "s.parquet"
    if writer == "duckdb":
        duckdb.execute(f"COPY (SELECT 'A' AS shop, INTERVAL 3 DAY AS span) TO '{path}'")
    elif writer == "pandas":
        pd.DataFrame({"shop": ["A"], "span": [pd.Period("2026-01")]}).to_parquet(path)
    else:
        fields = '[{"name":"shop","type":"string"},{"name":"span","type":"interval second"}]'
        schema = {"org.apache.spark.sql.parquet.row.metadata": f'{{"fields":{fields}}}'}
        pq.write_table(pa.table({"shop": ["A"], "span": [90_000_000]}, metadata=schema), path)
    for kind in ("STRING", "INTEGER"):
        with pytest.raises(JobError, match="its column span holds intervals or periods"):
            read(Layout(fields=[Field("span", kind)]), path)
    assert read(Layout(fields=[SHOP]), path).records == [{"shop": "A"}]
    assert list(first_records(str(path), ReadOptions())) == ["shop"]


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (pa.array([3_723_500], pa.time32("ms")), "STRING", "01:02:03.500"),
        (pa.array([2**64 - 1], pa.uint64()), "NUMERIC", 2**64 - 1),
        (pa.array(["7"]).dictionary_encode(), "INTEGER", 7),
        (
            pa.array([-1], pa.timestamp("ns")),
            "TIMESTAMP",
            dt.datetime(1969, 12, 31, 23, 59, 59, 999_999, dt.UTC),
        ),
    ],
)
def test_the_rarer_types_of_parquet_keep_their_values(tmp_path, values, kind, expected):
    pq.write_table(pa.table({"x": values}), tmp_path / "s.parquet")
    assert read(Layout(fields=[Field("x", kind)]), tmp_path).column("x") == [expected]


def test_json_in_parquet_is_read_as_its_text(tmp_path):
    duckdb.execute(f"""COPY (SELECT '{{"a": 1}}'::JSON AS shop) TO '{tmp_path}/s.parquet'""")
    assert pq.ParquetFile(tmp_path / "s.parquet").schema.column(0).logical_type.type == "JSON"
    assert read(Layout(fields=[SHOP]), tmp_path).column("shop") == ['{"a": 1}']


def test_a_moment_of_parquet_beyond_the_calendar_is_no_text(tmp_path):
    moments = "SELECT unnest(['infinity', '2026-01-05'])::TIMESTAMP AS shop"
    duckdb.execute(f"COPY ({moments}) TO '{tmp_path}/s.parquet'")
    result = read(Layout(fields=[SHOP]), tmp_path)
    assert result.column("shop") == ["2026-01-05 00:00:00.000000"]
    assert [reason for *_, reason in result.rejects] == ["is out of range"]


def test_an_object_that_is_stored_gzipped_is_unpacked(storage):
    storage.put("gs://shops/s.csv", gzip.compress(CSV), contentEncoding="gzip")
    table = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(EXPECTED), table)
    storage.put("gs://shops/s.parquet", gzip.compress(table.getvalue()), contentEncoding="gzip")
    assert read(SALES, "gs://shops/").records == EXPECTED * 2


def test_the_notes_name_what_was_not_read(tmp_path):
    write(tmp_path / "in/a.csv", "shop,day,sold,rent\nA,,,1\n")
    write(tmp_path / "in/b.csv", "shop,day,sold\n")
    write(tmp_path / "in/_late.csv", CSV)
    write(tmp_path / "in/_SUCCESS", "")
    assert read(SALES, tmp_path / "in").notes == [
        f"skipped {tmp_path}/in/_late.csv: its name starts with _",
        "columns of input that nothing reads: rent",
        f"{tmp_path}/in/b.csv holds no records",
    ]


@pytest.mark.parametrize("shape", ["s.csv.bz2", "workbook", "utf-16", "envelope", "zipped JSON"])
def test_first_records_need_no_layout(tmp_path, shape):
    columns = first_records(
        str(write(tmp_path / SHAPES[shape][0], SHAPES[shape][1])), ReadOptions()
    )
    assert list(columns)[:3] == ["shop", "day", "sold"]
    assert columns["sold"].to_pylist() == ["7.5", "12"]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (
            ",Month,,Year\nshop,sold,lost,sold\nA,1,2,3\nB,4,5,6\n",
            {"shop": "A", "Month.sold": "1", "lost": "2", "Year.sold": "3"},
        ),
        (
            ",Month,Month,Year\nshop,sold,lost,sold\nA,1,2,3\n",
            {"shop": "A", "Month.sold": "1", "lost": "2", "Year.sold": "3"},
        ),
        (
            "Price,Close,Open\nTicker,7203.T,7203.T\nDate,,\n2026-01-05,1,2\n",
            {"Date": "2026-01-05", "Close": "1", "Open": "2"},
        ),
        (
            "Price,Close,Close\nTicker,A,B\nDate,,\n2026-01-05,1,2\n",
            {"Date": "2026-01-05", "Close.A": "1", "Close.B": "2"},
        ),
        ("shop,town,sold\nA,Oslo,1\nB,,\nC,Rome,2\n", {"shop": "A", "town": "Oslo", "sold": "1"}),
        ("Report,2026\nshop,sold\nA,1\n", {"shop": "A", "sold": "1"}),
        ("x,Month,Year\nshop,n,n\nA,1,2\n", {"shop": "A", "Month.n": "1", "Year.n": "2"}),
        ("shop,town\nA,Oslo\nB,\nC,Rome\n", {"shop": "A", "town": "Oslo"}),
        ("shop,sold,,\nA,n/a,,\nB,1,,\nC,2,,\n", {"shop": "A", "sold": "n/a"}),
    ],
)
def test_first_records_are_named_by_all_the_rows_of_their_header(tmp_path, text, columns):
    found = first_records(str(write(tmp_path / "s.csv", text)), ReadOptions())
    assert pa.table(found).to_pylist()[0] == columns


def test_the_names_may_be_on_the_lower_of_two_levels(tmp_path):
    path = write(tmp_path / "s.csv", "Shop,Bo,Bo\nFigure,lost,sold\nDay,,\n2025-03-25,1,12\n")
    assert read(SALES, path, "--set=shop=Bo").records == EXPECTED[1:]


def test_first_records_take_columns_from_the_folders_below_the_input(tmp_path):
    write(tmp_path / "env=dev/day=__HIVE_DEFAULT_PARTITION__/s.csv", "shop\nA\n")
    found = first_records(str(tmp_path / "env=dev"), ReadOptions())
    assert pa.table(found).to_pylist() == [{"shop": "A", "day": ""}]


def test_a_workbooks_numbers_do_not_depend_on_the_decimal_mark_of_its_text(tmp_path):
    rows = [["shop", "day", "sold"], *(["A", None, sold] for sold in (1.234, "2,5", "3,5"))]
    path = write(tmp_path / "s.xlsx", workbook(sales=rows))
    assert list(map(float, read(SALES, path).column("sold"))) == [1.234]
    assert list(map(float, read(SALES, path, "--decimal=,").column("sold"))) == [1.234, 2.5, 3.5]


def test_a_formula_that_was_never_computed_is_not_a_null(tmp_path):
    path = write(tmp_path / "s.xlsx", workbook(sales=[["shop", "day", "sold"], ["A", None, "=1"]]))
    with pytest.raises(JobError, match="formulas have no saved values"):
        read(SALES, path)


def test_a_formulas_zero_counts_only_where_a_spreadsheet_has_computed_it(tmp_path):
    book = zipfile.ZipFile(io.BytesIO(workbook(s=[["shop", "day", "sold"], ["A", None, "=1-1"]])))
    parts = {x: re.sub(b"<v ?/>|<v></v>", b"<v>0</v>", book.read(x)) for x in book.namelist()}
    with pytest.raises(JobError, match="formulas have no saved values"):
        read(SALES, write(tmp_path / "written.xlsx", zipped(**parts)))
    saved = {name: part.replace(b'fullCalcOnLoad="1"', b"") for name, part in parts.items()}
    assert read(SALES, write(tmp_path / "saved.xlsx", zipped(**saved))).column("sold") == [0]


def test_a_carriage_return_in_a_workbooks_cell_is_a_line_end(tmp_path):
    rows = [["shop", "day", "sold"], ["A_x000D_\nB", None, 1], ["C_x000D_D", None, 2]]
    path = write(tmp_path / "s.xlsx", workbook(sales=rows))
    assert read(SALES, path).column("shop") == ["A\nB", "C\nD"]


@pytest.mark.parametrize("chunk", [1, 1 << 20])
def test_files_that_were_joined_lose_their_byte_order_marks(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(chunks, "HEAD_BYTES", 60)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", chunk)
    files = ["", "\n", "A,,1\n", '"B, C",,5\n', "\nA,,3\n"] * 5
    path = write(tmp_path / "s.csv", "".join(f"\ufeff{each}" for each in files))
    result = read(SALES, path, "--header=shop,day,sold")
    assert (result.column("shop"), result.rejects) == (["A", "B, C", "A"] * 5, [])


@pytest.mark.parametrize(
    "damage",
    [
        (b"Oslo", b"Osmo"),
        (b"shop", b"sh\xffp"),
        # An older Arrow writes no histograms of levels.
        *[(b"\x19\x06\x19&\x00\x02", b"\x19&\x00\x02\x19\x06")] * (pa.__version__ >= "20"),
        (b"\x16\x02&\x08", b"\x16\x00&\x08"),  # a group's number of rows
    ],
)
def test_a_damaged_parquet_file_is_refused(tmp_path, damage):
    path = tmp_path / "s.parquet"
    pq.write_table(pa.table({"shop": ["Oslo"]}), path, compression="none", write_page_checksum=True)
    write(path, path.read_bytes().replace(*damage))
    with pytest.raises(JobError, match=r"s\.parquet: it.* Parquet"):
        read(Layout(fields=[SHOP]), path)
    with pytest.raises(JobError, match=r"s\.parquet: it.* Parquet"):
        first_records(str(path), ReadOptions())


def test_a_parquet_column_that_has_lost_its_values_is_refused(tmp_path):
    path = tmp_path / "s.parquet"
    pq.write_table(pa.table({"shop": ["Oslo"]}), path, compression="none")
    write(path, path.read_bytes().replace(b"shop\x15\x00\x16\x02", b"shop\x15\x00\x16\x00"))
    with pytest.raises(JobError, match="damaged: it counts 1 row, and has 0"):
        read(Layout(fields=[SHOP]), path)


def test_an_empty_page_among_envelopes_holds_no_records(tmp_path):
    write(tmp_path / "in/1.json", json.dumps({"ok": True, "data": OBJECTS}))
    write(tmp_path / "in/2.json", json.dumps({"ok": True, "data": []}))
    assert read(SALES, tmp_path / "in").records == EXPECTED


def test_first_records_of_several_documents_are_the_documents_unless_they_are_pages(tmp_path):
    orders = [{"id": "1", "lines": [{"sku": "x"}]}, {"id": "2", "lines": [], "note": "late"}]
    for order in orders:
        write(tmp_path / f"orders/{order['id']}.json", json.dumps(order, indent=2))
        write(tmp_path / f"pages/{order['id']}.json", json.dumps({"ok": True, "data": [order]}))

    def rows(folder, **options):
        return pa.table(first_records(str(tmp_path / folder), ReadOptions(**options))).to_pylist()

    assert rows("orders") == [orders[0] | {"note": None}, orders[1]]
    assert rows("orders", records="lines") == [{"sku": "x"}]
    assert rows("pages") == [orders[0] | {"note": None}]


def test_first_records_of_a_workbook_tell_its_dates_from_its_moments(tmp_path):
    day, noon = dt.date(2025, 3, 4), dt.datetime.fromisoformat("2025-03-04 12:00")
    path = write(tmp_path / "s.xlsx", workbook(sales=[["due", "paid"], [day, day], [None, noon]]))
    assert pa.table(first_records(str(path), ReadOptions())).to_pydict() == {
        "due": [day, None],
        "paid": ["2025-03-04 00:00:00", "2025-03-04 12:00:00"],
    }


@pytest.mark.parametrize(
    "rows",
    [
        *(f"Ann,{mark},{mark}\nBo,1,2\n" for mark in ("NA", "NULL", "NaN", "\\N", "-", "TBD")),
        "Ann,absent,absent\nBo,1,2\nCy,absent,3\n",
        "Ann,Oslo,NA\nBo,,\nCy,Rome,4\n",
        "Ann,Oslo,x\nBo,,\n",
    ],
)
@pytest.mark.parametrize("header", ["name,a,b", "name,a,2025"])
def test_a_first_record_that_lacks_its_numbers_is_not_guessed_to_be_names(tmp_path, header, rows):
    found = first_records(str(write(tmp_path / "s.csv", f"{header}\n{rows}")), ReadOptions())
    assert list(found) == header.split(",")
    assert found["name"].to_pylist() == [row.split(",")[0] for row in rows.splitlines()]


def test_na_may_be_a_name_under_a_group_and_a_value_beside_a_row_name(tmp_path):
    grouped = write(tmp_path / "g.csv", ",Sales,Sales\nshop,NA,EU\nA,1,2\n")
    assert list(first_records(str(grouped), ReadOptions())) == ["shop", "NA", "EU"]
    from_r = write(tmp_path / "r.csv", '"","a","b"\n"Ann",NA,NA\n"Bo",1,2\n')
    assert first_records(str(from_r), ReadOptions())["a"].to_pylist() == ["NA", "1"]


def test_first_records_keep_their_nesting(tmp_path):
    records = [{"id": 1, "tags": ["a"], "lines": [{"sku": "x"}]}, {"id": 2, "by": {"name": "B"}}]
    columns = first_records(str(write_lines(tmp_path / "s.jsonl", records)), ReadOptions())
    assert pa.table(columns).to_pylist() == [
        {"id": "1", "tags": ["a"], "lines": [{"sku": "x"}], "by": None},
        {"id": "2", "tags": None, "lines": None, "by": {"name": "B"}},
    ]


@pytest.mark.parametrize(
    ("zone", "day", "text"),
    [
        ("+09:30", 5, "2026-01-05 11:30:00.000+0930"),
        ("-08:00", 4, "2026-01-04 18:00:00.000-0800"),
        ("America/Lima", 4, "2026-01-04 21:00:00.000-0500"),
    ],
)
def test_a_parquet_moment_has_the_date_and_the_text_of_its_own_zone(tmp_path, zone, day, text):
    moment = dt.datetime(2026, 1, 5, 2, tzinfo=dt.UTC)
    table = pa.table({"at": pa.array([moment, None], pa.timestamp("ms", zone))})
    pq.write_table(table, tmp_path / "m.parquet")
    expected = {"DATE": dt.date(2026, 1, day), "TIMESTAMP": moment, "STRING": text}
    layout = Layout(fields=[Field(kind, kind, aliases=["at"]) for kind in expected])
    assert read(layout, tmp_path).records == [expected, dict.fromkeys(expected)]


ALIKE = Layout(fields=[Field(name, "INTEGER", optional=True) for name in ("q2_1", "q21")])


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.csv", "Q21,Q2 1\n1,2\n", (2, 1)),
        ("a.csv", "Q21\n1\n", (None, 1)),
        ("a.jsonl", '{"Q21": 1, "q2-1": 2}\n', (2, 1)),
        ("a.jsonl", '{"q2_1": 2}\n' * 40_000, (2, None)),
        ("q21=1/a.csv", "q2_1\n2\n", (2, 1)),
    ],
    ids=["both", "one", "both keys", "one key", "folder"],
)
def test_fields_that_differ_only_in_separators_take_their_own_columns(
    tmp_path, name, text, expected
):
    records = read(ALIKE, write(tmp_path / name, text)).records
    assert {tuple(record.values()) for record in records} == {expected}


def test_an_option_names_one_of_two_fields_that_differ_only_in_separators(tmp_path):
    path = write(tmp_path / "a.csv", "a,b\n1,2\n")
    result = read(ALIKE, path, "--column=q2_1=a", "--set=q21=7")
    assert result.records == [{"q2_1": 1, "q21": 7}]


def test_a_date_that_cannot_begin_with_its_month_is_not_said_to(tmp_path):
    path = write(tmp_path / "s.csv", days("22.02.18", "23.02.18"))
    with pytest.raises(JobError, match="could begin with its day or its year"):
        read(SALES, path)
    for how, first in [("day-first", dt.date(2018, 2, 22)), ("%y.%m.%d", dt.date(2022, 2, 18))]:
        assert read(SALES, path, f"--date-format={how}").column("day")[0] == first


STATES = Layout(fields=[Field("state", "STRING"), Field("share", "FLOAT")])


def test_a_name_may_stand_above_a_blank_one_as_in_merged_cells(tmp_path):
    path = write(tmp_path / "s.csv", "state,Sales,,\n,share,rank,day\nNY,0.5,1,2\nNJ,0.25,2,2\n")
    assert read(STATES, path).column("state") == ["NY", "NJ"]
    assert list(first_records(str(path), ReadOptions())) == ["state", "share", "rank", "day"]


@pytest.mark.parametrize(("label", "index"), [("Region", "7"), ("Zone", "0")])
def test_a_titles_label_is_not_the_name_of_the_index_below_it(tmp_path, label, index):
    layout = Layout(fields=[*STATES.fields, Field(label, "STRING", optional=True)])
    path = write(tmp_path / "s.csv", f"{label},North,\n,state,share\n{index},NY,0.5\n")
    assert read(layout, path).records == [{"state": "NY", "share": 0.5, label: None}]


def test_a_column_with_no_name_is_noted_if_it_holds_anything(tmp_path):
    path = write(tmp_path / "s.csv", "state,,share,\nNY,x,0.5,\n")
    assert read(STATES, path).notes == ["columns of input that nothing reads: unnamed column 2"]


def test_the_other_lists_of_an_envelope_are_noted(tmp_path):
    page = {"data": [{"state": "NY", "share": 1}], "errors": [{"code": 5}], "tags": [], "ok": True}
    path = write(tmp_path / "s.json", json.dumps(page))
    assert read(STATES, path).notes == ["columns of input that nothing reads: errors"]


@pytest.mark.parametrize("gap", ["", "\n", ",\n"])
def test_the_title_above_a_repeated_header_is_no_record(tmp_path, gap):
    games = {"Raiders": "NY,0.5\nPA,\n", "Bears": "NJ,0.25\n"}
    text = "".join(f"{title},\n{gap}state,share\n{rows}" for title, rows in games.items())
    result = read(STATES, write(tmp_path / "s.csv", text))
    assert result.column("state") == ["NY", "PA", "NJ"]
    assert [reject[2] for reject in result.rejects] == ["Bears,"]

    untitled = write(tmp_path / "u.csv", "".join(f"state,share\n{x}" for x in games.values()))
    assert read(STATES, untitled).column("state") == ["NY", "PA", "NJ"]


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize("levels", [[None, None], ["measure", "figure"]])
@pytest.mark.parametrize("index", [["area"], ["area", "shop"], ["area", "shop", "till", "clerk"]])
def test_pandas_levels_above_an_index_of_several_columns(tmp_path, ending, levels, index):
    keys = {"area": ["N", "N", "S"], "shop": list("abc"), "till": list("def"), "clerk": list("ghi")}
    figures = {("sold", "min"): [3, 8, 4], ("sold", "max"): [19, 31, 7]}
    figures |= {("paid", "min"): [5, 2, 9], ("paid", "max"): [14, 6, 41]}
    frame = pd.DataFrame(figures).rename_axis(columns=levels)
    frame.index = pd.DataFrame(keys).set_index(index).index
    path = tmp_path / f"s.{ending}"
    frame.to_csv(path) if ending == "csv" else frame.to_excel(path)
    names = [*index, "sold.min", "sold.max", "paid.min", "paid.max"]
    assert list(first_records(str(path), ReadOptions())) == names
    layout = Layout(fields=[*(Field(x, "STRING") for x in index), Field("most", "INTEGER")])
    result = read(layout, path, "--column=most=paid.max")
    assert {name: result.column(name) for name in index} == {name: keys[name] for name in index}
    assert (result.column("most"), result.rejects) == ([14, 6, 41], [])


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (",shop,sold\n2025-03-04,Åsa,7.5\n2025-03-25,Bo,12\n", ""),
        (",shop,sold\n2025-03-04,Åsa,7.5\n2025-03-25,Bo,12\n", "unnamed column 1"),
        ("Sales\n,shop,,sold\n0,Åsa,2025-03-04,7.5\n1,Bo,2025-03-25,12\n", "unnamed column 3"),
    ],
)
def test_a_column_with_no_name_is_chosen_as_the_notes_call_it(tmp_path, text, name):
    assert read(SALES, write(tmp_path / "s.csv", text), f"--column=day={name}").records == EXPECTED


def test_a_column_that_has_a_name_is_not_an_unnamed_one(tmp_path):
    path = write(tmp_path / "s.csv", f"shop,due,sold\n{ROWS}")
    with pytest.raises(JobError, match="no column for unnamed column 2") as raised:
        read(SALES, path, "--column=day=unnamed column 2")
    assert "optional" not in str(raised.value)


def test_a_file_that_lacks_a_column_is_told_of_optional_fields(tmp_path):
    path = write(tmp_path / "s.csv", "shop,day\nBo,2025-03-25\n")
    with pytest.raises(JobError, match=r'declare Field\("sold", \.\.\., optional=True\)'):
        read(SALES, path)


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
@pytest.mark.parametrize("times", [1, 2000])
def test_a_list_of_text_holds_the_empty_string_and_no_null(tmp_path, ending, times):
    rows = [{"tags": ["a", "", " "]}] * times + [{"tags": ["b", None]}, {"tags": ["NA"]}]
    path = write(tmp_path / f"s.{ending}", "\n".join(map(json.dumps, rows)))
    if ending == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    result = read(Layout(fields=[Field("tags", "STRING", repeated=True)]), path, "--missing=NA")
    assert result.column("tags") == [["a", "", ""]] * times
    assert [x[1:] for x in result.rejects] == [(f"tags[{n}]", None, "is blank") for n in (1, 0)]
