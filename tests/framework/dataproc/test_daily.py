"""Daily loads through `job.submit`: days, and runs with nothing to do."""

import shlex

import pytest

from job import run as run_command
from job import undo as undo_command
from job.framework.project import load_pipeline
from tests.framework.dataproc.harness import the_run, write_jar
from tests.project.tables import CITY_COUNTS, DAILY_PRICES

pytestmark = pytest.mark.cloud

PRICES = "symbol,date,price\nA,2020-01-01,1\n"


def test_a_backfill_is_one_batch_with_each_days_own_upload(
    submit, cloud, bigquery, storage, tmp_path
):
    bigquery.deploy(DAILY_PRICES)
    for day in ("2026-01-01", "2026-01-02"):
        (tmp_path / f"{day}.csv").write_text(PRICES.replace("2020-01-01", day))
    days = "--date=2026-01-01..2026-01-02"
    outcome = submit("daily_prices", "--to=bigquery", "--input={date}.csv", days, "--no-wait")
    assert (outcome.status, outcome.err.count("daily_prices in dev")) == (0, 1), outcome.err
    runs = [a.removeprefix("--pipeline-run=") for a in the_run(cloud).args if "-run=" in a]
    runs = [dict(each.split("=", 1) for each in shlex.split(run)[1:]) for run in runs]
    assert [run["--date"] for run in runs] == ["2026-01-01", "2026-01-02"]
    assert all(run["--date"].encode() in storage.get(run["--input"]) for run in runs)


def test_a_saved_batch_keeps_its_date_open(submit):
    batch = submit("daily_prices", "--input=gs://b/{date}/", "--publish-only", "--json").json()
    assert "--input=gs://b/{date}/" in batch["pysparkBatch"]["args"]


def test_no_batch_starts_until_something_changes(
    submit, call, cloud, bigquery, storage, configure, tmp_path
):
    for table in (DAILY_PRICES, CITY_COUNTS):
        bigquery.deploy(table)
    storage.put("gs://exports/prices/1.csv", PRICES)
    configure("[dev.pipelines.daily_prices]", 'input = "gs://exports/prices/"')
    selection = ("daily_prices+", "--to=bigquery")
    assert call(run_command.main, *selection).status == 0

    (table,) = submit(*selection, "--json").json()["tables"]
    assert (table["status"], cloud.runs) == ("unchanged", {})

    jar = write_jar(tmp_path / "lib.jar", "org/example/Any")
    submit(*selection, "--no-wait", "--property=spark.sql.caseSensitive=true")
    submit(*selection, "--no-wait", f"--jar={jar}")
    storage.put("gs://exports/prices/2.csv", PRICES.replace("A,", "B,"))
    submit(*selection, "--no-wait")
    setups = [work.option("--engine-setup") for work in cloud.runs.values()]
    assert (len(set(setups)), setups[-1]) == (3, None)


def test_only_the_new_files_of_an_incremental_input_are_checked_before_the_start(
    submit, call, cloud, bigquery, storage, monkeypatch
):
    def submitted(folder, *flags):
        return submit("daily_prices", "--to=bigquery", f"--input={folder}", "--no-wait", *flags)

    monkeypatch.setitem(vars(load_pipeline("daily_prices")), "incremental", True)
    bigquery.deploy(DAILY_PRICES)
    folder = "gs://exports/prices/"
    storage.put(f"{folder}1.csv", f"{PRICES}B,never,1\n")
    loading = ("daily_prices", "--to=bigquery", f"--input={folder}", "--max-rejects=1")
    assert call(run_command.main, *loading).status == 0

    assert "No input file at gs://exports/prizes/" in submitted("gs://exports/prizes/").err
    storage.put(f"{folder}2.csv", "a,b\n1,2\n")
    assert submitted(folder).err.startswith(f"Nothing was submitted:\n- {folder}2.csv")
    storage.put(f"{folder}2.csv", f"{PRICES}B,2020-01-01,much\n")
    assert "alone has 1 bad record" in submitted(folder).err
    assert not cloud.runs
    storage.put(f"{folder}2.csv", PRICES.replace("A,", "C,"))
    assert (submitted(folder).status, len(cloud.runs)) == (0, 1)


def test_undo_names_the_warehouse_that_it_chose(call, tmp_path):
    (tmp_path / "prices.csv").write_text(PRICES)
    call(run_command.main, "daily_prices", "--input=prices.csv")
    assert call(undo_command.main).err.startswith("In warehouse.duckdb. For BigQuery, give")
