import datetime as dt
import errno
import gc
from types import SimpleNamespace

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from infra.model import Column, Merge, Table
from job.framework import storage as files
from job.framework.engines import tasks
from job.framework.engines.parquet import UNCOMPRESSED, read_parquet, write_table
from job.framework.errors import JobError
from job.framework.progress import Progress
from job.framework.reading import chunks, keys, plan, repeats
from job.framework.reading.records import Records
from job.framework.reading.splits import SplitReader
from job.framework.running.audit import audit
from job.framework.running.staging import stage_output
from job.framework.summary import Counts
from tests.framework.reading.reader import read
from tests.framework.running import parse, player, read_lines, run, team, write, write_lines


def test_equal_repeats_count_once_and_different_ones_are_all_bad(
    engine, tmp_path, several_partitions
):
    teams = [
        team("same", player("A", 1)),
        team("differs", player("A", 1)),
        team("spoiled", player("A", 1)),
        team("alone"),
        team(" same ", player("A", "1.0")),
        team("differs", player("A", 2)),
        team("spoiled", player("A", -1)),
        team("differs", player("A", 1)),
    ]
    path = write_lines(tmp_path / "t.jsonl", teams)
    result = run(engine, tmp_path, "--input", path, "--max-rejects", 5)
    assert list(result.by_team()) == ["alone", "same"]
    assert result.summary.inputs["input"] == Counts(read=8, accepted=2, repeated=1, rejected=5)
    assert [each["line"] for each in result.rejects()] == [2, 3, 6, 7, 8]
    assert result.rejects()[0] == {
        "file": str(path),
        "line": 2,
        "record": 2,
        "field": "teamName",
        "value": "differs",
        "reason": f"is repeated with different values; see also {path}:6",
    }


def test_a_repeated_slogan_never_doubles_a_team(engine, tmp_path):
    slogans = [{"teamName": name, "slogan": text} for name, text in ("Ax", "Ax", "Bx", "By")]
    result = run(
        engine,
        tmp_path,
        *("--input", write_lines(tmp_path / "t.jsonl", [team("A"), team("B")])),
        *("--slogans", write_lines(tmp_path / "s.jsonl", slogans), "--max-rejects", 2),
    )
    assert [(row["teamName"], row["teamSlogan"]) for row in result.rows] == [
        ("A", "x"),
        ("B", None),
    ]


def test_keys_whose_hashes_collide_are_still_told_apart(embedded, tmp_path, monkeypatch):
    real = keys.row_hashes
    monkeypatch.setattr(
        keys, "row_hashes", lambda columns, seed=0: real(columns, seed) * np.uint64(seed)
    )
    assert run(embedded, tmp_path).summary.inputs["input"] == Counts(4, 4, 0, 0)


@pytest.mark.spark
def test_large_key_checks_run_on_the_executors(jvm, tmp_path, monkeypatch, several_partitions):
    monkeypatch.setattr(keys, "BYTES_PER_RANGE", 32_000)
    monkeypatch.setattr(repeats, "CANDIDATES_PER_RANGE", 10)
    monkeypatch.setattr(tasks, "_needs_executors", lambda spark, size: True)
    path = write_lines(tmp_path / "t.jsonl", [team(f"T{number % 90}") for number in range(100)])
    assert run(jvm, tmp_path, "--input", path).summary.inputs["input"] == Counts(100, 90, 10, 0)


def test_a_bad_record_fails_the_run_and_all_are_saved(embedded, tmp_path):
    path = write_lines(tmp_path / "t.jsonl", [team("A"), *[team("", score=n) for n in range(7)]])
    with pytest.raises(JobError) as caught:
        run(embedded, tmp_path, "--input", path, "--max-rejects", 6)
    [saved] = (tmp_path / "rejects").iterdir()
    assert str(caught.value).splitlines() == [
        "7 bad records, so nothing was published:",
        *[f"  {path}:{line}: teamName is blank" for line in range(2, 7)],
        "  … and 2 more",
        f"Saved to {saved}",
        "Correct the file, or publish the rest with --max-rejects 7.",
    ]
    assert len(read_lines(saved)) == 7
    assert not (tmp_path / "output.jsonl").exists()


def test_a_run_with_no_good_record_publishes_nothing(embedded, tmp_path):
    path = write_lines(tmp_path / "t.jsonl", [team("")])
    with pytest.raises(JobError, match="no good record is left"):
        run(embedded, tmp_path, "--input", path, "--max-rejects", 1)


def test_a_csv_cut_inside_quotes_is_read_again_whole(
    engine, tmp_path, several_partitions, monkeypatch
):
    monkeypatch.setattr(chunks, "HEAD_BYTES", 20)
    text = "city,note\n" + "A,x\n" * 5 + 'B,"' + "C,x\n" * 50 + '"\n'
    result = run(engine, tmp_path, "city_counts", "--input", write(tmp_path / "c.csv", text))
    assert [tuple(row.values()) for row in result.rows] == [("A", 5), ("B", 1)]


def test_each_file_of_a_folder_has_its_own_dialect(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "_FILES_EXAMINED", 1)
    write(tmp_path / "in/a.csv", "symbol,date,price\nA,1/13/2021,1.5\n")
    write(tmp_path / "in/b.csv", "")
    write(tmp_path / "in/c.csv", "price;date;symbol\n2,5;13.1.2021;B\n")
    write(tmp_path / "in/d.json", '{"symbol": "C", "date": "2021-01-13", "price": 3.5}')
    result = run(engine, tmp_path, "daily_prices", "--input", tmp_path / "in")
    assert [(row["dt"], row["price"]) for row in result.rows] == [
        ("2021-01-13", price) for price in (1.5, 2.5, 3.5)
    ]
    write(tmp_path / "in/notes.txt", "to do\n")
    with pytest.raises(JobError, match=r"notes\.txt: no column for symbol"):
        run(engine, tmp_path, "daily_prices", "--input", tmp_path / "in")


def test_an_input_is_parsed_once_even_where_keys_repeat(embedded, tmp_path, monkeypatch):
    reads, read = [], SplitReader.read
    monkeypatch.setattr(SplitReader, "read", lambda *a: reads.append(a[1]) or read(*a))
    path = write_lines(tmp_path / "t.jsonl", [team("A"), team("A"), team("")])
    run(embedded, tmp_path, "--input", path, "--max-rejects", 1)
    assert [split.file.path for [split] in reads] == [str(path)]


def test_the_transform_never_sees_a_record_that_is_rejected(engine, tmp_path):
    rows = "teamName,teamScore,playerName,goals,goalAssists,games\n"
    rows += "A,1,One,1,0,1\nA,2,One,1,0,1\nB,3,Two,1,0,1\n"
    result = run(engine, tmp_path, "--input", write(tmp_path / "p.csv", rows), "--max-rejects", 2)
    assert list(result.by_team()) == ["B"]


def test_the_scratch_folder_may_look_like_a_pattern(engine, tmp_path):
    folder = tmp_path / "sc [1] {a,b}*%20#"
    write_table(pa.table({"n": [1]}), str(folder / "p.parquet"))
    assert read_parquet(engine, [str(folder / "p.parquet")]).first().n == 1
    assert len(run(engine, folder).rows) == 4


def test_a_full_disk_under_the_rejects_says_where_and_what_to_do(embedded, tmp_path, monkeypatch):
    def full(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("job.framework.storage.open_write", full)
    path = write_lines(tmp_path / "t.jsonl", [team("")])
    with pytest.raises(JobError, match=r"(?s)saved to .*/rejects/.*No space left.*--rejects"):
        run(embedded, tmp_path, "--input", path)


def test_planning_reads_the_heads_of_a_few_objects_however_many_there_are(storage, monkeypatch):
    opened, open_read = [], files.open_read
    monkeypatch.setattr(files, "open_read", lambda path: opened.append(path) or open_read(path))
    monkeypatch.setattr(plan, "SMALLEST_SPLIT_BYTES", 1)
    for number in range(60):
        storage.put(f"gs://prices/{number}.csv", "symbol,date,price\nA,2021-01-01,1\n")
    [found] = plan.plan_inputs(parse("daily_prices", "--input", "gs://prices/"))
    assert (len(found.files), len(opened), len(set(opened))) == (60, 20, 20)


def test_an_input_of_chosen_files_may_hold_no_records(tmp_path):
    options = parse("daily_prices", "--input", write(tmp_path / "p.csv", "symbol,date,price\n"))
    for chosen in ([], [files.stat(options.inputs["input"][0])]):
        plans = plan.plan_inputs(options, {"input": chosen})
        how = {"run_id": "r", "scratch": str(tmp_path / "scratch"), "progress": Progress()}
        output = stage_output(None, options, plans, None, **how)
        assert output.inputs == {"input": Counts(0, 0, 0, 0)}
        assert audit(None, options.pipeline, output.parts, how["scratch"]).rows == 0


def test_the_audit_finds_a_key_that_is_repeated_far_apart(tmp_path, monkeypatch):
    monkeypatch.setattr("job.framework.engines.parquet._BATCH_ROWS", 3)
    monkeypatch.setattr(keys, "BYTES_PER_RANGE", 1000)
    column = Column("n", "INTEGER", "A number.", mode="REQUIRED")
    table = Table(name="t", description="T.", write=Merge(key=["n"]), columns=[column])
    pipeline = SimpleNamespace(name="t", table=table, transform=True, count_nulls={})
    parts = [str(tmp_path / name) for name in ("a.parquet", "b.parquet")]
    write_table(pa.table({"n": range(100)}), parts[0])
    write_table(pa.table({"n": range(100, 200)}), parts[1])
    assert audit(None, pipeline, parts, str(tmp_path / "first")).rows == 200
    write_table(pa.table({"n": [*range(100, 200), None, 99]}), parts[1])
    with pytest.raises(JobError, match=r"has 1 null\n  the key \(99\) is in 2 rows"):
        audit(None, pipeline, parts, str(tmp_path / "second"))


def test_extreme_numbers_survive_an_uncompressed_scratch_file(engine, tmp_path):
    draw, path = np.random.default_rng(1), str(tmp_path / f"n{UNCOMPRESSED}")
    ends = [2**63 - 1, -(2**63), None, 0, -(2**63), 2**63 - 1]
    spans = [draw.integers(-(2**bits), 2**bits, 300).tolist() for bits in (3, 31, 32, 57, 63)]
    numbers = [*ends * 50, *(number for span in spans for number in span)]
    days = [[dt.date.min, dt.date.max, None][at % 3] for at in range(len(numbers))]
    table = pa.table({"n": numbers, "day": days})
    write_table(table, path)
    rows = list(zip(numbers, days, strict=True))
    assert duckdb.read_parquet(path).fetchall() == rows
    assert list(map(tuple, read_parquet(engine, [path]).collect())) == rows


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("csv", "symbol,date,price\nTotal {0},2021-01-01,1.5\nB,2021-01-01,x\n"),
        ("jsonl", '{{"symbol": "A{0}", "date": "2021-01-01", "price": 1.5}}\n' * 1000),
    ],
    ids=["csv", "jsonl"],
)
def test_reading_leaves_no_columns_to_the_garbage_collector(tmp_path, name, text):
    """A command hardly ever runs it, so memory would grow with the input."""
    for number in range(3):
        write(tmp_path / f"{number}.{name}", text.format(number))
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        assert read("daily_prices", tmp_path).counts.accepted >= 3
        gc.collect()
        assert not [each for each in gc.garbage if isinstance(each, Records | pa.Array)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
