"""`job.new`: what it guesses, and that what it writes runs, passes its test and is tidy."""

import datetime as dt
import json
import shutil

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from job.framework.errors import JobError
from job.framework.reading.conventions import Conventions
from job.framework.reading.options import ReadOptions
from job.framework.reading.untyped import all_records
from job.framework.scaffolding.guessing import guess_fields, legal_names, missing_marks
from job.framework.scaffolding.survey import Survey
from tests.framework.reading.reader import first_records
from tests.framework.running import command, read_lines, write
from tests.project import ROOT, copy_machinery
from tests.shop import ANSWERS, FILES, QUERIES, as_text


@pytest.mark.parametrize(
    ("header", "values", "kind"),
    [
        ("n", ["1", "-20", "n/a", ""], "INTEGER"),
        ("n", ["1,234,567", "12"], "INTEGER"),
        ("n", ["0", "1"], "INTEGER"),
        ("n", ["8.0", "9.0"], "NUMERIC"),
        ("n", ["0.5", "1.25"], "NUMERIC"),
        ("n", ["0,5", "1.234,25"], "NUMERIC"),
        ("n", ["48.8566140", "2.35"], "FLOAT"),
        ("n", ["1.5e-7"], "FLOAT"),
        ("n", ["$5", "$1,200"], "NUMERIC"),
        ("unitPrice", ["5", "7"], "NUMERIC"),
        ("n", ["R$ 5", "R$ 1.234,50"], "NUMERIC"),
        ("n", ["B$5", "A$7"], "STRING"),
        ("price", ["1.5", "0.00000001234"], "FLOAT"),
        ("price", ["1.5", "0.30000000000000004"], "NUMERIC"),
        ("n", ["01067", "75001"], "STRING"),
        ("Zip Code", ["75001"], "STRING"),
        ("n", ["+4915112345678"], "STRING"),
        ("n", ["12345678901234567890123"], "STRING"),
        ("n", ["2E10", "1234"], "STRING"),
        ("n", ["12E3", "1.5"], "STRING"),
        ("n", ["12e3", "4711"], "STRING"),
        ("n", ["12e34", "7"], "STRING"),
        ("n", ["1e3", "1012.5"], "FLOAT"),
        ("n", ["1e5", "99999", "7"], "INTEGER"),
        ("observed_at", ["2026-01-05"], "TIMESTAMP"),
        ("eventTime", ["2026-01-05"], "TIMESTAMP"),
        ("date_time", ["2026-01-05 00:00:00"], "TIMESTAMP"),
        ("date_at_sale", ["2026-01-05"], "DATE"),
        ("n", ["12", "twelve"], "STRING"),
        ("n", ["NA", "-"], "STRING"),
        ("n", [None, " "], "STRING"),
        ("n", ["Yes", "no"], "BOOLEAN"),
        ("n", ["Y", "N"], "BOOLEAN"),
        ("n", ["F", "F"], "STRING"),
        ("n", ["2026-01-05", "Jan 6 2026"], "DATE"),
        ("n", ["01/02/2026"], "DATE"),
        ("trade date", ["20260105"], "DATE"),
        ("n", ["20260105"], "INTEGER"),
        ("n", ["2026-01-05", "2026-01-05T10:00:00+01:00"], "TIMESTAMP"),
        ("date", ["2026-01-05 00:00:00"], "DATE"),
        ("date", ["2026-01-05 00:30:00"], "TIMESTAMP"),
        ("date", ["2026-01-05 00:00:00.000"], "DATE"),
        ("date", ["2026-01-05 00:00:00.5"], "TIMESTAMP"),
        ("n", ["10:30"], "STRING"),
    ],
)
def test_a_type_is_guessed_from_the_values_and_the_name(header, values, kind):
    columns = {header: pa.array(values, pa.string())}
    [(member, _)] = guess_fields(Survey.of([columns]), Conventions.given(ReadOptions(), {}))
    assert member.type == kind


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (pa.array([19.99, 0.1 + 0.2]), "NUMERIC"),
        (pa.array([19.99, 1.234e-8]), "FLOAT"),
        (pa.array([1], pa.uint64()), "INTEGER"),
        (pa.array([2**63], pa.uint64()), "STRING"),
        (pa.array([[1, 2]], pa.list_(pa.int8(), 2)), "INTEGER"),
        (pa.array([b"text"]), "STRING"),
        (pa.array([90], pa.duration("s")), "STRING"),
    ],
)
def test_a_type_of_parquet_becomes_one_that_holds_its_values(values, kind):
    [(member, _)] = guess_fields(Survey.of([{"price": values}]), Conventions())
    assert member.type == kind


def guessed(path, **options):
    """Each field's type by its dotted name, with ? if a file may lack it."""

    def kinds(fields, prefix=""):
        for member in fields:
            yield prefix + member.name, member.type + "[]" * member.repeated + "?" * member.optional
            yield from kinds(member.fields, f"{prefix}{member.name}.")

    survey = Survey.of(all_records(str(path), ReadOptions(**options)))
    return dict(kinds(x for x, _ in guess_fields(survey, Conventions.given(ReadOptions(), {}))))


@pytest.mark.parametrize("form", ["lines", "array", "pages", "documents"])
def test_keys_that_first_appear_late_are_columns(tmp_path, form):
    usual = {"id": 1, "to": {"town": "x" * 2000}, "items": [{}], "shape": None}
    late = {"ID": 2, "to": {"floor": 3}, "items": [{"n": 1.5}], "shape": [[1]], "paid": True}
    records = [usual] * 200 + [late]
    texts = {
        "lines": ["\n".join(map(json.dumps, records))],
        "array": [json.dumps(records)],
        "pages": [json.dumps({"data": [each]}) for each in records],
        "documents": [json.dumps(each, indent=1) for each in records],
    }
    for number, text in enumerate(texts[form]):
        write(tmp_path / f"{number:03}.json", text)
    assert guessed(tmp_path) == {
        "id": "INTEGER",
        "to": "RECORD",
        "to.town": "STRING",
        "to.floor": "INTEGER?",
        "items": "RECORD[]",
        "items.n": "NUMERIC?",
        "paid": "BOOLEAN?",
    }


@pytest.mark.parametrize("odd", [["a"], [["a"]], {}, {"a": 1}])
def test_one_late_list_or_object_does_not_reshape_a_column(tmp_path, odd):
    records = [{"id": 1, "name": "x" * 2000}] * 200 + [{"id": 2, "name": odd}]
    path = write(tmp_path / "a.jsonl", "\n".join(map(json.dumps, records)))
    assert guessed(path) == {"id": "INTEGER", "name": "STRING"}


@pytest.mark.parametrize(
    ("texts", "kind"),
    [
        (["id,n\n1,2.5\n", "id;n\n2;2,5\n3;1.234,75\n"], "NUMERIC"),
        (["id;n\n1;2,5\n", "id,n\n2,0.123456789\n"], "FLOAT"),
        (["id,n\n1,25/01/2026\n", "id,n\n2,01/25/2026\n3,03/02/2026\n"], "DATE"),
        (["id,n\n1,2.5\n", "id;n\n2;2,5\n3;x\n"], "STRING"),
        (["id;n\n1;2.5\n2;2,5\n"], "STRING"),
        (["id,n\n1,2\n", "Report,May\nid,n\n2,5\n3,11\n"], "INTEGER"),
        (["id,n\n1,2\n", "id,n,note,note\n2,5,a,b\n"], "INTEGER"),
    ],
)
def test_each_file_of_a_folder_may_be_written_in_its_own_way(tmp_path, texts, kind):
    for number, text in enumerate(texts):
        write(tmp_path / f"{number}.csv", text)
    assert guessed(tmp_path) == {"id": "INTEGER", "n": kind}


@pytest.mark.parametrize("kind", [pa.decimal32(5, 2), pa.decimal64(12, 2), pa.decimal128(12, 2)])
def test_decimals_of_any_width_in_several_files_are_numeric(tmp_path, kind):
    for name in ("1.parquet", "2.parquet"):
        pq.write_table(pa.table({"n": pa.array([15], kind)}), tmp_path / name)
    assert guessed(tmp_path) == {"n": "NUMERIC"}


def test_late_keys_without_end_are_no_columns(tmp_path):
    records = [{"id": "x" * 2000}] * 200 + [{"id": "y", "seen": {f"u{n}": 1}} for n in range(600)]
    path = write(tmp_path / "a.jsonl", "\n".join(map(json.dumps, records)))
    assert guessed(path) == {"id": "STRING"}


@pytest.mark.parametrize(
    ("name", "usual", "late", "kind"),
    [
        ("n", "1000", "0012", "STRING"),
        ("n", "1000", "A12", "STRING"),
        ("n", "1000", "2.5", "NUMERIC"),
        ("n", "0.25", "3e-12", "FLOAT"),
        ("n", "0.25", "0.1234567890123", "FLOAT"),
        ("price", "0.12345678901", "0.00000001234", "FLOAT"),
        ("n", "2026-01-05", "2026-01-05 13:45", "TIMESTAMP"),
        ("day", "2026-01-05 00:00:00", "2026-01-05 00:00:10", "TIMESTAMP"),
        ("n", "", "7", "INTEGER?"),
        ("n", "1000", "Source: the till", "INTEGER"),
    ],
)
def test_the_last_value_of_a_long_file_counts(tmp_path, name, usual, late, kind):
    text = f"shop,{name}\n" + f"A,{usual}\n" * 100_100 + f"A,{late}\n"
    assert guessed(write(tmp_path / "a.csv", text))[name] == kind


def test_parquet_files_of_different_types_give_the_widest(tmp_path):
    day, moment = dt.date(2026, 1, 5), dt.datetime(2026, 1, 5, 1, tzinfo=dt.UTC)
    first = {"n": [1], "seen": [day], "code": [1], "price": [1.5], "gap": [None], "to": [{"a": 1}]}
    last = {"N": [0.5], "seen": [moment], "code": ["01"], "price": [3e-12], "gap": [2]}
    pq.write_table(pa.table(first), tmp_path / "1.parquet")
    pq.write_table(pa.table(last | {"to": [{"a": 1, "b": 2}], "new": [1]}), tmp_path / "2.parquet")
    assert guessed(tmp_path) == {
        **{"n": "FLOAT", "seen": "TIMESTAMP", "code": "STRING", "price": "FLOAT"},
        **{"gap": "INTEGER?", "to": "RECORD", "to.a": "INTEGER", "to.b": "INTEGER?"},
        "new": "INTEGER?",
    }


def test_a_workbooks_midnight_is_a_moment_where_its_cell_shows_the_hour(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["due", "seen"])
    book.active.append([dt.date(2026, 1, 9), dt.datetime.fromisoformat("2026-01-05 00:00")])
    book.save(tmp_path / "a.xlsx")
    assert guessed(tmp_path / "a.xlsx") == {"due": "DATE", "seen": "TIMESTAMP"}


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (",wind\n2026-01-05,4.5\n", {"column_1": "DATE", "wind": "NUMERIC"}),
        ('"","wind"\n"fog",4.5\n', {"column_1": "STRING", "wind": "NUMERIC"}),
        (",a,b\n2024,1,2\n2025,3,4\n", {"column_1": "INTEGER", "a": "INTEGER", "b": "INTEGER"}),
        (",wind\n0,4.5\n1,2.5\n", {"wind": "NUMERIC"}),
        ('"","a","b"\n"1",5,6\n"2",7,8\n', {"a": "INTEGER", "b": "INTEGER"}),
        (",a,b\n,5,6\n,7,8\n", {"a": "INTEGER", "b": "INTEGER"}),
        (",Report\nshop,sold\nA,1\n", {"shop": "STRING", "sold": "INTEGER"}),
    ],
)
def test_an_unnamed_first_column_is_kept_unless_it_numbers_the_rows(tmp_path, text, columns):
    assert guessed(write(tmp_path / "a.csv", text)) == columns


@pytest.mark.parametrize(
    ("columns", "marks"),
    [
        ({"x": ["1.5", "NaN"], "at": ["NaT", "2026-01-05"]}, ["NaN", "NaT"]),
        ({"x": ["1.5", "NaN"], "name": ["Nan", "Bo"]}, []),
        ({"word": ["NaN", "Inf"]}, []),
    ],
)
def test_pythons_marks_mean_no_value_unless_a_name_would_be_lost(columns, marks):
    survey = Survey.of([{name: pa.array(values) for name, values in columns.items()}])
    assert list(missing_marks(survey)) == marks


@pytest.mark.parametrize(
    "document",
    [
        {"id": {"0": 1, "1": 2}, "name": {"0": "A", "1": "B"}},
        {"wind": {"2026-01-05T00:00:00.000": 4.5}},
        {"0": {"id": 1}, "1": {"id": 2}},
        {"columns": ["id"], "index": [0, 1], "data": [[1], [2]]},
        {"columns": ["id"], "data": [[1], [2]]},
    ],
)
def test_a_frame_in_one_object_is_refused(tmp_path, document):
    with pytest.raises(JobError, match='Save it with orient="records"'):
        guessed(write(tmp_path / "a.json", json.dumps(document)))


def test_one_record_of_records_is_no_frame(tmp_path):
    match = write(tmp_path / "a.json", '{"home": {"goals": 1}, "away": {"goals": 2}}')
    years = write(tmp_path / "b.json", '{"sold": {"2025": 1}}')
    assert list(guessed(match)) == ["home", "home.goals", "away", "away.goals"]
    assert list(guessed(years, verbatim=True)) == ["sold", "sold.column_2025"]


def test_headers_become_legal_and_distinct_names():
    headers = ["orderId", "Close/Last", "Größe %", "2024", "日本", "a b", "a/b", "_id", "Größe (%)"]
    assert legal_names(headers) == [
        *["orderId", "close_last", "grosse_percent", "column_2024", "column_5"],
        *["a_b", "a_b_7", "id", "grosse_percent_9"],
    ]


@pytest.fixture
def project(tmp_path):
    copy_machinery(tmp_path)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)

    def call(module, *arguments, status=0):
        done = command(tmp_path, module, *arguments, code=tmp_path)
        assert done.returncode == status and "Traceback" not in done.stderr, (
            done.stderr + done.stdout
        )
        return done.stdout + done.stderr

    return call


UUID = "00112233-4455-6677-8899-aabbccddeeff"
AWKWARD = "say \"\\x\" + 'y' {z}" + " and so on" * 10
HEADER = ";".join(
    ["Order No.", "PLZ", "Größe", "Preis", "Datum", '"' + AWKWARD.replace('"', '""') + '"']
)
ORDERS = f"Export\n{HEADER}\n1;01067;2;1.234,50 €;31.01.2026;a\n2;10115;3;0,99 €;01.02.2026;=b\n"
EVENT = {"id": 1, "geo point": {"lat": 48.856614, "x/y": "007"}, "tags": ["a"], "to": [{"n": 1}]}


def test_what_is_written_runs_passes_its_tests_and_satisfies_the_linter(project, tmp_path):
    write(tmp_path / "in/orders.csv", ORDERS)
    write(tmp_path / "in/events.jsonl", f'{json.dumps(EVENT)}\n{{"id": 2, "late": true}}\n')
    write(
        tmp_path / "in/totals.sql",
        "SELECT datum, sum(preis * grosse) AS total FROM orders GROUP BY 1; -- a",
    )
    write(tmp_path / "job/pipelines/best.sql", "SELECT max(total) AS most FROM totals")

    said = project("job.new", "orders", "--from=in/orders.csv", "--key=Order No.")
    project("job.new", "events", "--from=in/events.jsonl")
    project("job.new", "totals", "--from=in/totals.sql")
    project("job.new", "best", "--from=job/pipelines/best.sql")

    assert "has leading zeros" in said
    assert "holds 2 rows of your own data. Look at it before you commit it." in said
    project("job.run", "orders", "--input=in/orders.csv", "--to=o.jsonl")
    assert list(read_lines(tmp_path / "o.jsonl")[0].values()) == [
        1,
        "01067",
        2,
        1234.5,
        "2026-01-31",
        "a",
    ]
    project("job.run", "events", "--input=in/events.jsonl", "--to=e.jsonl")
    assert read_lines(tmp_path / "e.jsonl")[0]["geo_point"] == {"lat": 48.856614, "x_y": "007"}
    assert "4 built" in project("job.run", "--all")
    assert json.loads(project("job.run", "best", "--json"))["first_rows"] == [{"most": 2469}]
    assert "4 passed" in project("pytest", "tests/pipelines", "-p", "no:cacheprovider")
    own = ["infra/tables.py", "job/pipelines", "tests"]
    project("ruff", "check", "--no-cache", *own)
    project("ruff", "format", "--diff", "--no-cache", *own)


def test_the_printed_command_loads_all_that_a_folder_shows(project, tmp_path):
    for day in range(1, 25):
        write(tmp_path / f"in/shop=1/{day:02}.csv", f",acct,rate\n2026-01-{day:02},{day},0.5\n")
    last = ",acct,rate,discount\n2026-01-25 13:45,0029,3e-12,2.5\n2026-01-26,30,NaN,\n"
    write(tmp_path / "in/shop=A2/25.csv", last)

    said = project("job.new", "a", "--from=in", "--key=column_1")
    project(*said.split("Next: python -m ")[1].split(), "--to=a.jsonl")

    rows = sorted(read_lines(tmp_path / "a.jsonl"), key=lambda row: row["column_1"])
    assert len(rows) == 26 and rows[25].get("rate") is None
    assert rows[24].pop("column_1").startswith("2026-01-25T13:45:00")
    assert rows[24] == {"acct": "0029", "rate": 3e-12, "shop": "A2", "discount": 2.5}


def test_nothing_is_replaced_and_a_failure_writes_nothing(project, tmp_path):
    def files():
        return {
            p: p.read_bytes() for p in tmp_path.rglob("*") if p.suffix in (".py", ".sql", ".jsonl")
        }

    write(tmp_path / "a.csv", "id,day\n1,01/02/2026\n")
    write(tmp_path / "bare.csv", "A,2026-01-05\nB,2026-01-06\n")
    write(tmp_path / "q.sql", "SELECT count(*) FROM a")
    write(tmp_path / "tests/pipelines/test_c.py", "# mine")
    assert "--date-format=day-first" in project(
        "job.new", "a", "--from=a.csv", "--date-format=day-first"
    )
    before = files()

    assert "declares a already" in project("job.new", "a", "--from=a.csv", status=2)
    assert "--date-format" in project("job.new", "b", "--from=a.csv", status=1)
    assert "--header" in project("job.new", "b", "--from=bare.csv", status=1)
    assert "a name, with AS" in project("job.new", "b", "--from=q.sql", status=1)
    assert "the columns are id, day" in project("job.new", "b", "--from=a.csv", "--key=x", status=2)
    assert "exists already" in project(
        "job.new", "c", "--from=a.csv", "--date-format=day-first", status=2
    )
    assert files() == before


def test_what_no_table_can_hold_is_left_out_and_named(project, tmp_path):
    shape = {"type": "Line", "coordinates": [[1, 2], [3, 4]]}
    write(tmp_path / "a.jsonl", json.dumps({"id": 1, "shape": shape, "metadata": {}}))
    duckdb.execute(
        f"COPY (SELECT '{UUID}'::UUID AS id, '\\xFF'::BLOB AS raw, INTERVAL 3 DAY AS span, "
        f"{{'n': 1, 'pairs': MAP {{'k': 1}}}} AS more) TO '{tmp_path}/b.parquet'"
    )

    assert "reads: shape.coordinates, metadata\n" in project("job.new", "a", "--from=a.jsonl")
    assert "reads: raw, span, more.pairs\n" in project("job.new", "b", "--from=b.parquet")

    project("job.run", "a", "--input=a.jsonl", "--to=out/a.jsonl")
    project("job.run", "b", "--input=b.parquet", "--to=out/b.jsonl")
    assert read_lines(tmp_path / "out/a.jsonl") == [{"id": 1, "shape": {"type": "Line"}}]
    assert read_lines(tmp_path / "out/b.jsonl") == [{"id": UUID, "more": {"n": 1}}]


def test_the_only_line_of_a_file_keeps_its_own_fields(project, tmp_path):
    order = {"order_id": 1, "customer": "Ann", "lines": [{"sku": "a"}, {"sku": "b"}]}
    write(tmp_path / "a.jsonl", json.dumps(order) + "\n")
    project("job.new", "a", "--from=a.jsonl")
    project("job.run", "a", "--input=a.jsonl", "--to=out/a.jsonl")
    assert read_lines(tmp_path / "out/a.jsonl") == [order]


def test_half_of_a_character_in_a_key_costs_no_column(project, tmp_path):
    write(tmp_path / "a.jsonl", '{"a\\ud800": 1, "b": {"\\udc00c": 2}}\n')
    project("job.new", "a", "--from=a.jsonl")
    project("job.run", "a", "--input=a.jsonl", "--to=out/a.jsonl")
    assert read_lines(tmp_path / "out/a.jsonl") == [{"a": 1, "b": {"c": 2}}]


def test_the_records_of_a_document_are_its_data_though_another_list_is_longer(tmp_path):
    document = {"schema": {"fields": [{"name": "a"}, {"name": "b"}]}, "data": [{"a": 1, "b": 2}]}
    path = write(tmp_path / "table.json", json.dumps(document))
    assert list(first_records(str(path), ReadOptions())) == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("a.jsonl", '{"e": "trade", "E": 5}\n' * 2, "every record is bad. In the first, E "),
        ("a.jsonl", '{"rows": [[1, 2]]}\n' * 2, "none with a column that a table could take"),
        ("a.csv", "18.09.2017;Rent;18.09.2017\n" * 2, "seems to have no header"),
        ("a.csv", "id,user_id,User Id\n1,2,3\n", "columns user_id, User Id cannot be told apart"),
    ],
)
def test_a_file_that_gives_no_table_says_why(tmp_path, name, text, said):
    with pytest.raises(JobError, match=said):
        first_records(str(write(tmp_path / name, text)), ReadOptions())


@pytest.mark.parametrize(
    "text",
    [
        "Ann,TBD,TBD\nBo,2026-01-05,12\n",
        "Ann,TBD,n/a\nBo,2026-01-05,12\n",
        "Ann,Oslo,TBD\nBo,Rome,red\n",
        "Ann,Oslo,12\nBo,Rome,14\n",
        "Ann,12,30\nBo,9,14\n",
        "Ann,Oslo,1990\nBo,Rome,1984\n",
        "Ann,late,2.5\nBo,3,1.25\n",
        "Ann,Oslo,5 Jan 2026\nBo,Rome,6 Jan 2026\n",
        "Ann,Oslo,red\nBo,Oslo,blue\nCy,Oslo,tan\n",
    ],
)
def test_a_first_row_of_values_is_no_header(tmp_path, text):
    path = str(write(tmp_path / "a.csv", text))
    with pytest.raises(JobError, match=r"seems to have no header.*--header"):
        first_records(path, ReadOptions())
    assert first_records(path, ReadOptions(header="name,a,b"))["name"][0].as_py() == "Ann"


@pytest.mark.parametrize(
    "text",
    [
        "team,Done,TBD\nA,1,2\n",
        "shop,NA,EU\nA,1,2\n",
        "shop,2024,2025\nA,1,2\n",
        "shoe,36,38,41\nA,1,2,3\n",
        "town,0-17,18-64,65+\nA,1,2,3\n",
        "0,1\n5,7\n",
        "shop,sold,7\nA,1,2\n",
        "table,name,type\nusers,id,int\nusers,name,text\nshops,name,text\n",
        "shop,2026-01-05,2026-01-06\nA,1,2\n",
    ],
)
def test_a_header_may_have_names_that_look_like_values(tmp_path, text):
    columns = first_records(str(write(tmp_path / "a.csv", text)), ReadOptions())
    assert list(columns) == text.splitlines()[0].split(",")


@pytest.mark.parametrize("names", ["team,TBD", "team,0.25,0.75", "team,7"])
def test_a_header_that_passes_for_a_record_is_confirmed_by_its_own_names(tmp_path, names):
    path = str(write(tmp_path / "a.csv", f"{names}\nA{',1.5' * names.count(',')}\n"))
    with pytest.raises(JobError, match="If that row is the header, give its own names"):
        first_records(path, ReadOptions())
    assert first_records(path, ReadOptions(header=names))["team"].to_pylist() == ["A"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "user_name,username,team_id\nAnn Lee,ann,1\n"),
        ("a.jsonl", '{"user_name": "Ann Lee", "username": "ann", "teamId": 1}\n{"team_id": 2}\n'),
    ],
)
def test_names_that_differ_only_in_separators_are_two_columns_side_by_side(tmp_path, name, text):
    columns = first_records(str(write(tmp_path / name, text)), ReadOptions())
    first = {name: values[0].as_py() for name, values in columns.items()}
    assert first == {"user_name": "Ann Lee", "username": "ann", "team_id": "1"}


def test_a_query_that_gives_no_table_is_told_what_to_change(project, tmp_path):
    def new(query, *options, status=1):
        write(tmp_path / "q.sql", query)
        return project("job.new", "q", "--from=q.sql", *options, status=status)

    write(tmp_path / "a.csv", "id,price\n1,2.5\n1,3.5\n")
    project("job.new", "a", "--from=a.csv")

    assert "two columns are called id. Rename one" in new("SELECT id, id FROM a")
    assert "s.v, of type decimal(38,6). Cast its numbers to decimal(38,9)" in new(
        "SELECT named_struct('v', price * id) AS s FROM a"
    )
    assert new("SELECT id FROM a", "--key=id").endswith("2 rows\nChange the query, or --key.\n")
    new("SELECT price * id AS `order`, id AS `from` FROM a", status=0)
    assert "embedded engine" in project("job.run", "+q")


ORDER_CHECKS = """\
    checks=[
        Check("status is known", "status IN ('placed', 'shipped', 'cancelled')"),
        References("customer_id", CUSTOMERS, "customer_id"),
    ],
"""


def test_a_shop_of_six_tables_takes_under_25_lines_by_hand(project, tmp_path):
    settings = ""
    for name, rows in FILES.items():
        write(tmp_path / f"data/{name}/1.csv", rows)
        project("job.new", name, f"--from=data/{name}", f"--key={name[:-1]}_id")
        settings += f'[dev.pipelines.{name}]\ninput = ["data/{name}"]\n'
    for name, query in QUERIES.items():
        project("job.new", name, f"--from={write(tmp_path / f'{name}.sql', query)}")
    write(tmp_path / "settings.toml", settings)
    tables, named = tmp_path / "infra/tables.py", '    name="orders",\n'
    tables.write_text(tables.read_text().replace(named, named + ORDER_CHECKS))

    assert "6 built" in project("job.run", "--all")

    with duckdb.connect(tmp_path / "warehouse.duckdb") as database:
        assert {n: as_text(database.execute(f"FROM {n}").fetchall()) for n in ANSWERS} == ANSWERS
    assert "".join([settings, ORDER_CHECKS, *QUERIES.values()]).count("\n") < 25
