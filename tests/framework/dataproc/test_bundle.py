"""Packaging, uploading, and running what was published."""

import io
import json
import math
import os
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from infra.model import Column
from infra.model.settings import load_settings
from job.framework.dataproc.bundle import Bundle, build_bundle
from job.framework.dataproc.sources import project_files
from job.framework.dataproc.uploads import plan_uploads, upload
from job.framework.errors import JobError
from tests.framework.dataproc.harness import command, the_run, write_jar
from tests.project import copy_project
from tests.project.tables import CITY_COUNTS, DAILY_PRICES, SQUAD_STAT

pytestmark = pytest.mark.cloud
PRICES = "symbol,date,price\nA,2020-01-01,{}\n"


def writes(storage):
    return [r for r in storage.requests if r.method == "POST" and "-staging/" not in r.path]


def test_the_hash_follows_the_jobs_code_and_nothing_else(dry_run, tmp_path):
    copy_project(tmp_path)
    for path in tmp_path.rglob("*.py"):
        os.utime(path, (0, 0))
        path.chmod(0o755)
    for name in ("infra/stack/environment.py", "job/.DS_Store", "job/samples/squad_stat/notes.txt"):
        with (tmp_path / name).open("a") as file:
            file.write("# changed\n")
    elsewhere = command("job.submit", "--dry-run", "--publish-only", cwd=tmp_path, TZ="Asia/Tokyo")
    assert elsewhere.out == dry_run("--publish-only").out != ""
    code, _ = project_files()
    changed = code | {"infra/tables.py": code["infra/tables.py"] + b"\n"}
    assert build_bundle(changed, [], {}, None).hash != build_bundle(code, [], {}, None).hash


def test_the_zip_holds_the_job_and_its_tables_but_no_stack(submit, cloud, storage):
    submit()
    (code,) = the_run(cloud).python_files
    names = zipfile.ZipFile(io.BytesIO(storage.get(code))).namelist()
    assert {"job/pipelines/squad_stat.py", "infra/tables.py", "infra/model/tables.py"} <= set(names)
    assert "infra/stack/environment.py" not in names
    assert not [name for name in names if name.endswith(".pyc")]


def test_code_and_inputs_are_uploaded_only_when_new(submit, storage, tmp_path):
    def uploads(price):
        (tmp_path / "prices.csv").write_text(PRICES.format(price))
        storage.forget()
        assert submit("daily_prices", "--input=prices.csv").status == 0
        return len(writes(storage))

    assert [uploads(1), uploads(1), uploads(2)] == [4, 0, 1]


def test_local_inputs_keep_their_order_and_are_read_once(submit, cloud, storage, tmp_path):
    names = [f"in/{number}/prices [é].csv" for number in "abcdefghijk"]
    for number, name in enumerate([*names, "in/_SUCCESS"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(PRICES.format(number))
    outcome = submit("daily_prices", f"--input={names[3]}", "--input=in")
    assert outcome.status == 0, outcome.err
    places = [a.partition("=")[2] for a in the_run(cloud).args if a.startswith("--input=")]
    contents = [storage.get(name).decode() for place in places for name in storage.names(place)]
    assert contents == [PRICES.format(number) for number in (3, 0, 1, 2, 4, 5, 6, 7, 8, 9, 10)]


def test_a_growing_folder_is_not_uploaded_whole_again(tmp_path, monkeypatch):
    def planned():
        uploads = plan_uploads({"input": ["in"]}, "gs://data/uploads")
        copies = {k: v.path for each in uploads.folders.values() for k, v in sorted(each.items())}
        assert list(copies.values()) == sorted(map(str, Path("in").iterdir()))
        assert 1 < len(uploads.inputs["input"]) <= 150
        return copies.keys()

    monkeypatch.chdir(tmp_path)
    (tmp_path / "settings.toml").touch()
    monkeypatch.setattr("job.framework.dataproc.uploads._LEAST_GROUP_BYTES", 1)
    Path("in").mkdir()
    for day in range(0, 600, 2):
        Path(f"in/{day:03}.csv").write_text(PRICES.format(day))
    before = planned()
    for late_or_next in (301, 600):
        Path(f"in/{late_or_next}.csv").write_text(PRICES.format(1))
    assert 2 <= len(planned() - before) <= 20


def test_a_file_name_that_a_bucket_would_refuse_is_made_fit(tmp_path):
    (file := tmp_path / os.fsdecode(b"pr\xe9\nx.csv")).write_text(PRICES.format(1))
    (copy,) = plan_uploads({"input": [str(file)]}, "gs://data/uploads").inputs["input"]
    assert copy.endswith("/pr%E9%0Ax.csv")


def test_a_file_that_changes_before_its_upload_is_not_stored_under_the_old_hash(storage, tmp_path):
    storage.create_bucket("data")
    (file := tmp_path / "prices.csv").write_text(PRICES.format(1))
    uploads = plan_uploads({"input": [str(file)]}, "gs://data/uploads")
    file.write_text(PRICES.format(22))
    with pytest.raises(JobError, match="changed while it was being submitted"):
        upload(uploads.missing())
    assert storage.names() == []


def test_a_retried_upload_that_may_not_overwrite_itself_counts_as_done(submit, storage):
    storage.lose_reply("POST", "-code/o", containing="/main.py")
    storage.refuse("POST", "-code/o", 403, "No storage.objects.delete", containing="/main.py")
    assert submit().status == 0


def test_a_half_uploaded_bundle_cannot_be_run_and_is_completed_later(submit, dry_run, storage):
    bundle = dry_run("--publish-only").out.strip()
    storage.refuse("POST", "-code/o", 403, "Denied", containing="/code.zip", times=math.inf)
    assert submit("--publish-only").status == 1
    storage.forget()
    assert "No bundle at gs://" in submit("--bundle", bundle).err
    assert submit("--publish-only").out == f"{bundle}\n"
    assert submit("--bundle", bundle).status == 0


def test_publishing_starts_nothing_and_needs_no_input(submit, cloud, storage, settings):
    bundle = submit("--publish-only", "--input=absent.jsonl").out.strip()
    assert storage.names(f"gs://{settings.code_bucket}") == [
        f"{settings.bundles}/{bundle}/{name}" for name in ("code.zip", "main.py", "manifest.json")
    ]
    assert not cloud.requests


def test_a_saved_batch_holds_nothing_of_one_run_or_day(submit, storage, settings):
    source = f"gs://{settings.data_bucket}/prices.csv"
    storage.put(source, PRICES.format(1))
    first, second = (
        submit("daily_prices", "--input", source, "--publish-only", "--json") for _ in range(2)
    )
    assert first.json() == second.json()
    assert "--date" not in first.out
    assert "Warning" not in first.err


def test_a_saved_batch_that_would_repeat_itself_is_warned_of(submit, settings):
    to = f"--to=gs://{settings.data_bucket}/out.parquet"
    warnings = submit("--publish-only", "--json", "--date=2025-01-02", "--allow-loss", to).err
    assert "could erase stored data" in warnings
    for phrase in ("always have the same date", "would load its sample", "could run only once"):
        assert phrase in warnings


@pytest.fixture
def promoted(submit, deploy, configure, settings, tmp_path, monkeypatch):
    """The address of a bundle with a jar and an image in dev, once prod is selected."""
    jar = write_jar(tmp_path / "my lib.jar", "A")
    bundle = submit("--publish-only", "--jar", jar, "--container-image=images/own:1").out.strip()
    configure("[prod]", 'project = "league-prod"')
    monkeypatch.setenv("LEAGUE_ENV", "prod")
    deploy(load_settings())
    return f"{settings.bundles}/{bundle}"


def test_promotion_copies_the_very_bundle_into_prods_own_bucket(submit, cloud, storage, promoted):
    assert submit("--bundle", promoted).status == 0
    work = the_run(cloud)
    folder = f"{load_settings().bundles}/{promoted[-20:]}"
    for name in (work.main, *work.python_files, *work.jars):
        assert storage.get(name) == storage.get(promoted + name.removeprefix(folder))
    assert len(work.jars) == 1
    assert work.resource["runtimeConfig"]["containerImage"] == "images/own:1"


@pytest.mark.parametrize("name", ["code.zip", "manifest.json"])
def test_a_bundle_that_was_altered_is_not_promoted(submit, cloud, storage, promoted, name):
    storage.put(f"{promoted}/{name}", storage.get(f"{promoted}/{name}") + b" ")
    outcome = submit("--bundle", promoted)
    assert outcome.status == 1
    assert f"{name} is not what was published" in outcome.err
    assert not cloud.runs


def test_a_rollback_is_checked_against_the_bundles_own_table(submit, settings, bigquery):
    bigquery.deploy(SQUAD_STAT)
    columns = [*SQUAD_STAT.columns, Column("coach", "STRING", "Dropped since.")]
    old = build_bundle(
        project_files()[0], [], {"squad_stat": [replace(SQUAD_STAT, columns=columns)]}, None
    )
    old.publish(str(settings.bundles))
    assert submit("--to=bigquery").status == 0
    assert "coach: absent in BigQuery" in submit("--to=bigquery", "--bundle", old.hash).err
    assert (
        "has no daily_prices, only squad_stat" in submit("daily_prices", "--bundle", old.hash).err
    )


@pytest.mark.parametrize(
    "table", [SQUAD_STAT, DAILY_PRICES, CITY_COUNTS], ids=lambda table: table.name
)
def test_a_bundle_remembers_a_tables_name_and_columns(table):
    (kept,) = build_bundle(project_files()[0], [], {"any": [table]}, None).tables("any")
    assert (kept.name, kept.api_schema()) == (table.name, table.api_schema())


@pytest.fixture
def first_format(cloud, settings):
    """The hash of a bundle whose manifest lists no options, and holds a whole declaration."""
    table = {
        "name": "daily_prices",
        "description": "Prices.",
        "columns": DAILY_PRICES.api_schema(),
        "rule": "Merge",
        "write": {"key": ["symbol", "dt"], "per_day": None},
        "partition": {"column": "dt", "by": "YEAR"},
        "cluster": ["symbol"],
    }
    facts = {"files": {}, "jars": [], "container_image": None, "tables": {"daily_prices": table}}
    bundle = Bundle(json.dumps(facts).encode())
    bundle.publish(str(settings.bundles))
    return bundle.hash


def test_a_bundle_of_the_first_format_runs_and_its_report_is_understood(
    submit, cloud, storage, bigquery, first_format
):
    def first_driver(work):
        counts = {"read": 5, "accepted": 5, "repeated": 0, "rejected": 0}
        summary = {
            **{"pipeline": "daily_prices", "engine": "spark", "destination": "a.b.c"},
            **{"uses_sample": True, "inputs": {"input": counts}, "rejects_file": None},
            **{"first_rejects": [], "rows": 5, "inserted": 4, "updated": 1, "deleted": 0},
            **{"null_counts": {}, "notes": [], "seconds": 1.5, "first_rows": []},
        }
        storage.put(work.option("--report-to"), json.dumps({"summary": summary, "failure": None}))
        return 0, ""

    cloud.runner = first_driver
    bigquery.deploy(DAILY_PRICES)
    flags = ("--to=bigquery", "--sample", "--allow-loss", "--json")
    summary = submit("daily_prices", "--bundle", first_format, *flags).json()
    assert (summary["inserted"], summary["updated"]) == (4, 1)
    sent = {argument.partition("=")[0] for argument in the_run(cloud).args[1:]}
    assert sent - {"--input"} == {
        *("--to", "--rejects", "--scratch", "--table-id", "--is-sample", "--report-to")
    }


def test_an_option_that_a_bundles_driver_lacks_stops_the_submission(submit, cloud, settings):
    now = build_bundle(project_files()[0], [], {"daily_prices": [DAILY_PRICES]}, None)
    facts = json.loads(now.manifest)
    facts["options"].remove("--decimal")
    older = Bundle(json.dumps(facts).encode(), now.files)
    older.publish(str(settings.bundles))
    outcome = submit("daily_prices", "--bundle", older.hash, "--decimal=.")
    assert (outcome.status, cloud.runs) == (2, {})
    assert f"Bundle {older.hash} has no --decimal." in outcome.err
