"""`job.submit --release`, and the schedules' selections."""

import json
import shlex
from functools import partial
from pathlib import Path

import pytest

from job import submit as submit_command
from job.framework.dataproc import schedules
from job.framework.dataproc.bundle import build_bundle
from job.framework.dataproc.schedules import schedule_faults
from job.framework.dataproc.sources import project_files
from tests.framework.dataproc.harness import the_run
from tests.project.tables import CITY_COUNTS, DAILY_PRICES, SQUAD_STAT

pytestmark = pytest.mark.cloud

PRICES = ("[dev.pipelines.daily_prices]", 'input = "gs://exports/prices/{date}/"')


def schedule(run, name="nightly"):
    return f"[dev.schedules.{name}]", 'cron = "0 2 * * *"', f"run = {json.dumps(run)}"


@pytest.fixture
def release(call, cloud, bigquery):
    for table in (DAILY_PRICES, SQUAD_STAT, CITY_COUNTS):
        bigquery.deploy(table)
    return partial(call, submit_command.main, "--release")


@pytest.fixture
def edit_the_code(call, monkeypatch):
    files, left_out = project_files()
    edited = files | {"job/pipelines/_new.py": b""}
    target = "job.framework.dataproc.submission.project_files"
    return lambda: monkeypatch.setattr(target, lambda: (edited, left_out))


def test_one_object_switches_every_schedule(release, configure, cloud, storage):
    settings = configure(
        *PRICES, *schedule("--all --max-executors 7"), *schedule("daily_prices", "noon")
    )
    outcome = release()
    assert (outcome.status, cloud.runs) == (0, {}), outcome.err
    assert "nightly: city_counts will be skipped" in outcome.err
    (path,) = storage.names(str(settings.releases))
    assert path.rpartition("/")[2] in [r for r in storage.requests if r.body][-1].body.decode()
    nightly, noon = (each["batch"] for each in json.loads(storage.get(path))["schedules"].values())
    assert nightly["runtimeConfig"]["properties"]["spark.dynamicAllocation.maxExecutors"] == "7"
    assert "--input=gs://exports/prices/{date}/" in noon["pysparkBatch"]["args"]
    assert outcome.out.strip() in noon["pysparkBatch"]["mainPythonFileUri"]
    assert storage.names(noon["pysparkBatch"]["mainPythonFileUri"])
    assert (release().out, storage.names(str(settings.releases))) == (outcome.out, [path])


def test_a_rollback_restores_the_release_whatever_the_checkout_says(
    release, configure, edit_the_code
):
    settings = configure(*PRICES, *schedule("daily_prices"))
    first = release().out.strip()
    before = schedules.newest_release(settings)
    edit_the_code()
    configure(*PRICES, *schedule("--all"))
    back = f"To go back: LEAGUE_ENV=dev python -m job.submit --release --bundle {first}"
    assert back in release().err
    assert schedules.newest_release(settings).bundle != first

    configure(*schedule("a_pipeline_since_broken"))
    assert release("--bundle", first).status == 0
    assert schedules.newest_release(settings) == before

    # The old Batch names a history server that the stack no longer has.
    configure("history_server = false", *PRICES, *schedule("daily_prices"))
    assert release("--bundle", first).status == 0
    batch = schedules.newest_release(settings).schedules["nightly"]["batch"]
    assert "peripheralsConfig" not in batch["environmentConfig"]
    assert batch["labels"]["bundle"] == first


def test_a_rollback_leaves_out_the_pipelines_that_came_later(
    release, submit, cloud, configure, storage
):
    squads = ("[dev.pipelines.squad_stat]", 'input = "gs://exports/squads/"')
    settings = configure(*PRICES, *squads, *schedule("--all"))
    old = build_bundle(project_files()[0], [], {"daily_prices": [DAILY_PRICES]}, None)
    old.publish(str(settings.bundles))
    storage.put("gs://exports/prices/2026-01-01/1.csv", "symbol,date,price\nA,2020-01-01,1\n")
    by_hand = submit("--all", "--to=bigquery", "--date=2026-01-01", f"--bundle={old.hash}")
    for outcome in (by_hand, release("--bundle", old.hash)):
        assert outcome.status == 0, outcome.err
        assert f"Warning: Bundle {old.hash} has no squad_stat" in outcome.err
    batch = schedules.newest_release(settings).schedules["nightly"]["batch"]
    for arguments in (the_run(cloud).args, batch["pysparkBatch"]["args"]):
        assert [each.split()[0] for each in arguments if " " in each] == [
            "--pipeline-run=daily_prices"
        ]
    configure(*squads, *schedule("squad_stat", "new"))
    assert "Nothing was released:\n- Bundle" in release("--bundle", old.hash).err


def test_a_release_says_how_often_it_is_billed_and_what_is_not_deployed(
    release, configure, workflows
):
    configure(*PRICES, *schedule("daily_prices"), *schedule("daily_prices", "new"))
    job = {"schedule": "0 2 * * *", "timeZone": "Etc/UTC", "state": "ENABLED"}
    workflows.jobs["projects/league-test/locations/europe-west1/jobs/league-dev-nightly"] = job
    said = release().err
    assert "nightly builds daily_prices, about 365 times a year.\n  Each turn is a batch" in said
    assert "Warning: new: It is not deployed" in said
    assert "nightly: It is not deployed" not in said
    workflows.refuse("GET", "/jobs/", 403, "Denied")  # as for the release account
    outcome = release()
    assert (outcome.status, "Check not made: Cannot see whether" in outcome.err) == (0, True)


def test_a_submission_of_other_code_than_the_schedules_run_says_so(
    release, submit, configure, edit_the_code
):
    def warns(*flags):
        outcome = submit("daily_prices", "--input=mine.csv", "--no-wait", *flags)
        assert outcome.status == 0, outcome.err
        return "The schedules run other code" in outcome.err

    Path("mine.csv").write_text("symbol,date,price\nA,2020-01-01,1\n")
    configure(*PRICES, *schedule("daily_prices"))
    release()
    assert not warns("--to=bigquery")
    edit_the_code()
    assert warns("--to=bigquery")
    assert not warns("--to=bigquery", "--preview")
    assert not warns()


def test_schedules_are_listed_before_the_first_deploy(batches, configure, storage, workflows):
    configure(*PRICES, *schedule("daily_prices"))
    storage.buckets.clear()
    (status,) = batches("schedules", "--json").json()
    assert (status["state"], status["bundle"]) == ("NOT_DEPLOYED", None)


def test_the_whole_graph_is_held_against_the_live_tables(release, configure, bigquery, storage):
    settings = configure(*PRICES, *schedule("daily_prices"))
    bigquery.refuse("GET", "city_counts", 404, reason="notFound")
    outcome = release()
    assert (outcome.status, "BigQuery has no table" in outcome.err) == (1, True)
    bigquery.refuse("GET", "city_counts", 403, reason="accessDenied")
    assert "Nothing was released:\n- Cannot check the table" in release().err
    assert storage.names(f"gs://{settings.code_bucket}") == []


def test_a_release_that_loses_a_race_says_so(release, configure, storage, monkeypatch):
    settings = configure(*PRICES, *schedule("daily_prices"))
    to_bytes = schedules.Release.to_bytes

    def raced(self):
        if storage.names(str(settings.bundles)):
            storage.put(f"{settings.releases}/99999999-{'0' * 20}-00000000.json", "{}")
        return to_bytes(self)

    monkeypatch.setattr(schedules.Release, "to_bytes", raced)
    assert "was released at the same moment" in release().err


def test_a_release_of_a_newer_format_is_not_replaced(release, configure, storage):
    settings = configure(*PRICES, *schedule("daily_prices"))
    storage.put(f"{settings.releases}/99999999-{'0' * 20}-00000000.json", '{"format": 2}')
    assert "made by newer code" in release().err
    assert len(storage.names(str(settings.releases))) == 1


@pytest.mark.parametrize(
    ("run", "saved", "message"),
    [
        ("daily_price", (), "There is no pipeline daily_price"),
        ("--al", PRICES, "unrecognized arguments: --al"),
        ("--all --time-limit 1m", PRICES, "is not a time from 10m"),
        ("daily_prices", (), "daily_prices would load its sample"),
        ("daily_prices --input prices.csv", (), "would always read today's prices.csv"),
        ("--all --allow-loss", PRICES, "--allow-loss has no place in a schedule"),
        ("--all --full-refresh", PRICES, "daily_prices would lose all but one day's rows"),
        ("--all --cluster big", PRICES, "--cluster has no place in a schedule"),
        ("daily_prices", (*PRICES, 'date = "2026-01-01"'), "would always have the same date"),
        ("daily_prices --input gs://b/in --rejects gs://b/in/bad", (), "read its own rejects"),
        ("daily_prices --to gs://b/x.parquet", PRICES, "could run only once"),
    ],
)
def test_a_bad_selection_is_found_offline(configure, run, saved, message):
    configure("[prod]", *(line.replace("dev", "prod") for line in (*saved, *schedule(run))))
    (fault,) = schedule_faults()
    assert fault.startswith("settings.toml, prod.schedules.nightly: ")
    assert message in fault


@pytest.mark.parametrize(
    ("lines", "arguments", "message"),
    [
        ((), "", "dev has no schedule to release to"),
        (schedule("daily_prices"), "", "would load its sample"),
        ((*PRICES, *schedule("--all --label day=one")), "", "The label day is set for you"),
        ((*PRICES, *schedule("--all --to x.duckdb")), "", "out of Dataproc's reach"),
        ((*PRICES, *schedule("--all")), "daily_prices", "--release takes no daily_prices"),
        ((*PRICES, *schedule("--all")), "--input x.csv", "--release takes no --input"),
    ],
)
def test_a_refused_release_stores_nothing(release, configure, storage, lines, arguments, message):
    settings = configure(*lines)
    outcome = release(*shlex.split(arguments))
    assert (outcome.status, storage.names(f"gs://{settings.code_bucket}")) == (2, [])
    assert message in outcome.err


def test_a_dry_run_holds_every_contract_and_needs_no_cloud(dry_run, configure, monkeypatch):
    held = []
    target = "job.framework.dataproc.submission.contract_findings"
    monkeypatch.setattr(target, lambda pipelines, _: held.extend(p.name for p in pipelines) or [])
    configure(*PRICES, *schedule("daily_prices"))
    assert list(dry_run("--release", "--json").json()["schedules"]) == ["nightly"]
    assert held == ["city_counts", "daily_prices", "squad_stat"]
