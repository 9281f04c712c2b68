import csv
import datetime as dt
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from job.framework.destinations.choice import destination_for
from job.framework.errors import JobError, UsageError
from job.framework.json_text import json_text
from tests.framework.running import parse, player, run, team, write, write_lines


def test_parquet_is_a_folder_of_parts_that_a_later_run_replaces(engine, tmp_path):
    to = tmp_path / "new" / "out.parquet"
    run(engine, tmp_path, "--to", to)
    path = write_lines(tmp_path / "t.jsonl", [team("A")])
    run(engine, tmp_path, "--to", to, "--input", path, "--date", "2024-05-01")
    [row] = pq.read_table(to).to_pylist()
    assert (row["teamName"], row["ingestionDate"]) == ("A", dt.datetime(2024, 5, 1, tzinfo=dt.UTC))
    assert (to / "_SUCCESS").exists()
    assert list(to.parent.iterdir()) == [to]


def test_a_folder_with_other_files_is_never_replaced(embedded, tmp_path):
    mine = write(tmp_path / "out.parquet" / "notes.txt", "mine")
    with pytest.raises(UsageError, match=r"holds notes\.txt"):
        run(embedded, tmp_path, "--to", mine.parent)
    assert mine.read_text() == "mine"


@pytest.mark.parametrize("marker", [None, "", '{"committer": "magic"}'])
def test_another_programs_parts_are_replaced_only_on_request(embedded, tmp_path, marker):
    theirs = write(tmp_path / "f.parquet" / "part-00000.parquet", "theirs")
    if marker is not None:
        write(theirs.with_name("_SUCCESS"), marker)
    arguments = ["--input", write_lines(tmp_path / "t.jsonl", [team("A")]), "--to", theirs.parent]

    with pytest.raises(UsageError, match="no run is known to have written"):
        run(embedded, tmp_path, *arguments)
    assert theirs.read_text() == "theirs"

    run(embedded, tmp_path, *arguments, "--allow-loss")
    run(embedded, tmp_path, *arguments)
    write(theirs.with_name("part-00001.parquet"), "added since")
    with pytest.raises(UsageError, match="no run is known to have written"):
        run(embedded, tmp_path, *arguments)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "gs://data/out.jsonl"])
def test_the_sample_replaces_only_a_sample(embedded, tmp_path, storage, name):
    storage.create_bucket("data")
    to = ["--to", name if "://" in name else tmp_path / name]
    run(embedded, tmp_path, *to)
    run(embedded, tmp_path, *to)
    run(embedded, tmp_path, *to, "--input", write_lines(tmp_path / "t.jsonl", [team("A")]))

    with pytest.raises(JobError, match="holds other data"):
        run(embedded, tmp_path, *to)
    assert run(embedded, tmp_path, *to, "--sample").summary.rows == 4


def test_a_sample_file_that_was_edited_is_the_users(embedded, tmp_path):
    run(embedded, tmp_path, "--to", to := tmp_path / "mine.csv")
    edited = write(to, to.read_text().replace("30", "77")).read_text()

    with pytest.raises(JobError, match="holds other data"):
        run(embedded, tmp_path, "--to", to)
    assert to.read_text() == edited


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_an_output_beside_its_input_is_not_read_back(embedded, tmp_path, name):
    folder = write(tmp_path / "d" / "a.csv", "city\nOslo\n").parent
    for _ in range(2):
        run(embedded, tmp_path, "city_counts", "--input", folder, "--to", folder / name)
    moved = folder.rename(tmp_path / "moved")

    for path in (moved, moved / "*", moved / "**" / "*.*"):
        rows = run(embedded, tmp_path, "city_counts", "--input", path).rows
        assert rows == [{"city": "Oslo", "measurements": 1}]


def test_an_output_from_elsewhere_is_data_when_alone_or_named(embedded, tmp_path):
    def count(*paths):
        inputs = [f"--input={path}" for path in paths]
        return run(embedded, tmp_path, "city_counts", *inputs).summary.inputs["input"].read

    source, output = write(tmp_path / "raw" / "a.csv", "city\nOslo\n"), tmp_path / "d" / "out.csv"
    run(embedded, tmp_path, "city_counts", "--input", source, "--to", output)
    assert count(output.parent) == 1

    write(output.with_name("b.csv"), "city\nBergen\n")
    with pytest.raises(JobError, match=r"out\.csv is an earlier run's output"):
        count(output.parent)
    assert count(output.parent, output) == 2


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_bucket_that_may_not_be_written_is_known_before_the_input_is_read(storage, name):
    storage.create_bucket("data")
    options = parse("--to", f"gs://data/{name}")
    destination_for(options).check()
    assert storage.names() == []

    storage.refuse("POST", "/upload/", 403, "No access.", reason="forbidden")
    destination_for(options).require_acceptable()  # whoever submits needs no right to write
    with pytest.raises(JobError, match=r"No access\..*objectUser"):
        destination_for(options).check()


@pytest.mark.parametrize("name", ["t.jsonl", "link.jsonl"])
def test_an_input_is_never_replaced(embedded, tmp_path, name):
    path = write_lines(tmp_path / "t.jsonl", [team("A")])
    (tmp_path / "link.jsonl").symlink_to(path)
    with pytest.raises(UsageError, match="would replace the input"):
        run(embedded, tmp_path, "--input", path, "--to", tmp_path / name)


def test_a_replaced_file_keeps_its_permissions(embedded, tmp_path):
    to = write(tmp_path / "private.csv", "old")
    to.chmod(0o600)
    run(embedded, tmp_path, "--to", to, "--sample")
    assert to.stat().st_mode & 0o777 == 0o600


def test_text_stays_text_in_a_spreadsheet(embedded, tmp_path):
    names = ["+1", "-1", "=1+1", "@x", 'a,"b"\nc', "a;=1"]
    teams = [team(name, player("=cmd", 1), score=-3) for name in names]
    path = write_lines(tmp_path / "t.jsonl", teams)
    run(embedded, tmp_path, "--input", path, "--to", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["teamName"] for row in rows] == ["'+1", "'-1", "'=1+1", "'@x", *names[4:]]
    assert (rows[0]["teamScore"], rows[0]["topScorerStats.lastName"]) == ("-3", "'=cmd")
    assert '"a;=1"' in (tmp_path / "out.csv").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--to", "x.xlsx"], "use X.duckdb"),
        (["--to", "s3://b/x.csv"], "use X.duckdb"),
        (["--replace-day"], "is for tables"),
        (["city_counts", "--to", "x.duckdb", "--replace-day"], "keyed by day"),
    ],
)
def test_a_destination_that_makes_no_sense_is_wrong_usage(embedded, tmp_path, arguments, message):
    with pytest.raises(UsageError, match=message):
        run(embedded, tmp_path, *arguments)


ROW = st.fixed_dictionaries(
    {
        "text": st.none() | st.text(),
        "amounts": st.none() | st.lists(st.decimals(-1000, 1000, places=9), max_size=3),
        "inner": st.none() | st.fixed_dictionaries({"flag": st.none() | st.booleans()}),
    }
)
ROW_TYPE = pa.struct(
    [
        ("text", pa.string()),
        ("amounts", pa.list_(pa.decimal128(38, 9))),
        ("inner", pa.struct([("flag", pa.bool_())])),
    ]
)


@given(st.lists(st.none() | ROW, min_size=2, max_size=5))
def test_json_text_reads_back_as_it_was(rows):
    texts = json_text(pa.array(rows, ROW_TYPE)[1:]).to_pylist()
    assert [json.loads(text, parse_float=Decimal) for text in texts] == rows[1:]
