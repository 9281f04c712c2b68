"""`job.run` and `job.check` against BigQuery and Cloud Storage."""

import csv
import gzip
import io
import json
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from job import check, run
from tests.end_to_end.answers import arguments, assert_right
from tests.framework.dataproc.harness import in_this_process
from tests.standins.loopback import error_reply

pytestmark = pytest.mark.cloud

ON_SPARK = [pytest.mark.spark, pytest.mark.slow]
ENGINES = ["embedded", pytest.param("spark", marks=ON_SPARK)]
HEADER = "symbol,date,price\n"


@pytest.fixture
def call(capsys):
    return partial(in_this_process, capsys)


@pytest.mark.parametrize(
    ("pipeline", "engine"),
    [
        ("squad_stat", "embedded"),
        ("daily_prices", "embedded"),
        ("city_counts", "embedded"),
        pytest.param("squad_stat", "spark", marks=ON_SPARK),
    ],
)
def test_a_public_file_arrives_in_the_stacks_table(
    project, bigquery, public_data, pipeline, engine
):
    options = [*arguments(pipeline, public_data), f"--engine={engine}", "--to=bigquery"]

    outcome = project("job.run", pipeline, *options)

    assert (outcome.status, outcome.err) == (0, "")
    assert_right(pipeline, bigquery.rows(project.table_id(pipeline)), public_data)


def test_replace_day_corrects_a_day_in_a_table_of_ones_own(project, call, bigquery):
    table = project.stack.table("squad_stat") | {"tableReference": {"tableId": "mine"}}
    table_id = bigquery.create_table("other", table)
    options = ["--to=bigquery:other.mine", "--date=2025-05-01", "--json"]
    (project.folder / "day.jsonl").write_text(
        "".join(
            f'{{"teamName": "{x}", "teamScore": 2, "scorers": []}}\n' for x in ("North", "B", "C")
        )
    )
    clubs = call(run.main, "--input=day.jsonl", *options).json()["inserted"]
    (project.folder / "fix.jsonl").write_text(
        '{"teamName": "North", "teamScore": 1, "scorers": []}'
    )

    fix = ["--input=fix.jsonl", "--replace-day", *options]
    assert call(run.main, *fix).status == 1
    assert len(bigquery.rows(table_id)) == clubs

    summary = call(run.main, *fix, "--allow-loss").json()

    assert [summary[name] for name in ("inserted", "updated", "deleted")] == [0, 1, clubs - 1]
    assert [(row["teamName"], row["teamScore"]) for row in bigquery.rows(table_id)] == [
        ("North", 1)
    ]


def test_the_sample_does_not_reach_a_protected_environment(project, bigquery):
    (project.folder / "settings.toml").write_text('[prod]\nproject = "league-test"\n')
    bigquery.forget()

    outcome = project("job.run", "--to=bigquery", LEAGUE_ENV="prod")

    assert (outcome.status, bigquery.requests) == (2, [])
    assert outcome.err.startswith("The sample may not go to BigQuery in prod")


def test_check_live_passes_on_the_stacks_tables_and_names_a_missing_one(project, call, bigquery):
    assert "BigQuery has every table as declared" in call(check.main, "--live").out
    bigquery.client.delete_table(missing := project.table_id("daily_prices"))

    outcome = call(check.main, "--live")

    assert (outcome.status, outcome.err) == (
        1,
        f"BigQuery has no table {missing}. Run `npx cdktf deploy`.\n",
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_inputs_destination_and_rejects_may_all_be_in_a_bucket(project, storage, engine):
    storage.put("gs://data/in/a é [1].csv", f"{HEADER}A,2020-01-01,1.5\nBad,2020-01-01,x\n")
    storage.put("gs://data/in/old/b.csv.gz", gzip.compress(f"{HEADER}B,2020-01-02,2\n".encode()))
    storage.put("gs://data/in/_SUCCESS", "")
    storage.put("gs://data/c-1.jsonl", '{"symbol": "C", "date": "2020-01-03", "price": 3}\n')
    inputs = ["--input=gs://data/in", "--input=gs://data/c-*.jsonl"]
    outputs = ["--to=gs://data/out.csv", "--rejects=gs://data/bad", "--max-rejects=1", "--json"]

    summary = project("job.run", "daily_prices", *inputs, *outputs, f"--engine={engine}").json()

    rows = csv.DictReader(io.StringIO(storage.get("gs://data/out.csv").decode("utf-8-sig")))
    assert [(row["symbol"], float(row["price"])) for row in rows] == [
        ("A", 1.5),
        ("B", 2),
        ("C", 3),
    ]
    assert storage.names("gs://data/bad/") == [summary["rejects_file"]]
    reject = json.loads(storage.get(summary["rejects_file"]))
    assert (reject["file"], reject["line"]) == ("gs://data/in/a é [1].csv", 3)
    assert list(project.folder.iterdir()) == []


def test_objects_stored_with_gzip_as_their_content_encoding_are_read(project, call, storage):
    row = {"symbol": "C", "date": "2020-01-03", "price": 3}
    pq.write_table(pa.Table.from_pylist([row]), parquet := io.BytesIO())
    contents = {
        "a.csv": f"{HEADER}A,2020-01-01,1\n".encode(),
        "b.csv.gz": f"{HEADER}B,2020-01-02,2\n".encode(),
        "c.parquet": parquet.getvalue(),
        "d.jsonl": json.dumps(row | {"symbol": "D"}).encode(),
    }
    for name, content in contents.items():
        storage.put(f"gs://data/{name}", gzip.compress(content), contentEncoding="gzip")

    summary = call(run.main, "daily_prices", "--input=gs://data", "--to=o.csv", "--json").json()

    assert [row["symbol"] for row in summary["first_rows"]] == ["A", "B", "C", "D"]


def test_a_parquet_folder_in_a_bucket_is_marked_last_and_never_replaced(project, call, storage):
    to = f"gs://{project.settings.data_bucket}/out.parquet"

    rows = call(run.main, "daily_prices", f"--to={to}", "--json").json()["rows"]

    marker, *parts = written = storage.names(to)
    assert sum(len(pq.read_table(io.BytesIO(storage.get(part)))) for part in parts) == rows
    assert marker == f"{to}/_SUCCESS"
    assert b"_SUCCESS" in [each.body for each in storage.requests if each.method == "POST"][-1]
    again = call(run.main, "daily_prices", f"--to={to}")
    assert (again.status, storage.names(to)) == (2, written)
    read_back = call(run.main, "daily_prices", f"--input={to}", "--to=back.jsonl", "--json")
    assert read_back.json()["rows"] == rows


@pytest.mark.parametrize("engine", ENGINES)
def test_an_input_that_cannot_be_read_any_more_is_a_short_message(project, storage, engine):
    storage.put("gs://data/a.csv", HEADER + "".join(f"S{n},2020-01-01,1\n" for n in range(150_000)))
    # The head is read first, so this strikes on an executor.
    forward, reads = storage.answer, iter([True])

    def refuse_later_reads(request):
        if "alt=media" in request.target and not next(reads, False):
            return error_reply(403, "No access.", "forbidden")
        return forward(request)

    storage.answer = refuse_later_reads

    outcome = project(
        "job.run", "daily_prices", "--input=gs://data/a.csv", "--to=o.csv", f"--engine={engine}"
    )

    assert outcome.status == 1
    assert "Cannot read gs://data/a.csv: No access." in outcome.err
    assert len(outcome.err.splitlines()) <= 2
