"""Deploys, submits, verifies and destroys in a real Google Cloud project. This costs money.

pytest does not collect this file, and its fixtures would cut it off from Google. Run it by hand:

    .venv/bin/python -m tests.smoke.real_project PROJECT

It works on a copy of tests/project, in an environment of its own, with your default credentials.
"""

import argparse
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from google.api_core.exceptions import NotFound

from infra.model.settings import load_settings
from job.framework import storage
from job.framework.dataproc.runs import Clients
from job.framework.google_cloud import bigquery_client
from tests.project import ROOT, copy_project

PATIENCE_SECONDS, PAUSE_SECONDS = 900, 10
ZONE = "Pacific/Kiritimati"  # for most of the day, its date is not UTC's


def copy_of_the_project(args, environment):
    folder = Path(tempfile.mkdtemp(prefix="smoke-"))
    copy_project(folder)
    shutil.copy(ROOT / "cdktf.json", folder)
    for name in (".venv", "node_modules"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "settings.toml").write_text(
        f'[{environment}]\nprotect_data = false\nproject = "{args.project}"\n'
        f'region = "{args.region}"\nruntime = "{args.runtime}"\n'
        f"alert_emails = {json.dumps(args.alert_email)}\n"
        "github_repository_id = 9007199254740991\n"  # no repository has it
    )
    return folder


def add_schedule(folder, settings):
    prices = f"gs://{settings.data_bucket}/prices/{{date}}/"
    with (folder / "settings.toml").open("a") as file:
        file.write(
            f'[{settings.environment}.schedules.nightly]\ncron = "0 4 29 2 *"\n'
            f'time_zone = "{ZONE}"\nrun = "daily_prices --input {prices}"\n'
        )


def quota_in_use(clients):
    project = f"projects/{clients.settings.project}"
    return {
        quota["metric"]: quota.get("usage", 0)
        for path in (project, f"{project}/regions/{clients.settings.region}")
        for quota in clients.compute_resource(path).get("quotas", ())
        if quota["metric"] in ("CPUS", "CPUS_ALL_REGIONS", "DISKS_TOTAL_GB")
    }


def still_held(clients, idle_quota):
    """An ended run keeps its machines for minutes: the next would lack quota, and the subnet
    could not be destroyed."""
    held = [name for name, used in quota_in_use(clients).items() if used > idle_quota[name]]
    for cluster in filter(None, (run.cluster for run in clients.newest(10))):
        with suppress(NotFound):
            held.append(clients.cluster(cluster).cluster_name)
    return held


def wait_until_released(clients, idle_quota):
    for _ in range(PATIENCE_SECONDS // PAUSE_SECONDS):
        if not (held := still_held(clients, idle_quota)):
            return
        print(f"Waiting for the release of {', '.join(held)}")
        time.sleep(PAUSE_SECONDS)
    print("Going on: something else in the project may be using that quota.")


def answer_of(run, module, *arguments):
    done = run([sys.executable, "-m", module, *arguments, "--json"], stdout=subprocess.PIPE)
    return json.loads(done.stdout)


def verify_schedule(run, settings):
    """Through Cloud Scheduler: first with no release, which sends an alert, then with one."""
    python, clients = partial(answer_of, run), Clients(settings)
    job = f"projects/{settings.project}/locations/{settings.region}/jobs/{settings.stack}-nightly"

    def fire(last_started=None):
        clients.rest("cloudscheduler", f"v1/{job}:run", {})
        for _ in range(PATIENCE_SECONDS // PAUSE_SECONDS):
            (status,) = python("job.batches", "schedules")
            if status["last_started"] != last_started and status["last_result"] != "RUNNING":
                return status
            time.sleep(PAUSE_SECONDS)
        raise TimeoutError(status)

    unreleased = fire()
    assert "has no release" in unreleased["last_message"], unreleased
    today = datetime.now(ZoneInfo(ZONE)).date()
    for day in (today - timedelta(1), today, today + timedelta(1)):
        rows = f"symbol,date,price\nA,{day},1\n".encode()
        storage.write_bytes(f"gs://{settings.data_bucket}/prices/{day}/1.csv", rows)
    bundle = python("job.submit", "--release")["bundle"]
    status = fire(unreleased["last_started"])
    assert status["last_result"] == "SUCCEEDED", status
    assert (status["bundle"], status["notes"]) == (bundle, []), status

    day = datetime.fromisoformat(status["last_started"]).astimezone(ZoneInfo(ZONE)).date()
    client = bigquery_client(f"{settings.project}.{settings.dataset}.daily_prices")
    rows = list(client.query_and_wait(f"SELECT dt FROM {settings.dataset}.daily_prices"))
    assert [row["dt"] for row in rows] == [day], rows
    assert python("job.batches", "list")[0]["schedule"] == "nightly"


def verify(run, settings, *, on_a_cluster):
    python = partial(answer_of, run)

    def submit(*place):
        try:
            return python("job.submit", "squad_stat", "--date=2025-01-02", *place)
        finally:
            wait_until_released(clients, idle_quota)

    run([sys.executable, "-m", "job.check", "--live"])
    clients = Clients(settings)
    idle_quota = quota_in_use(clients)
    first, second = submit(), submit(*(["--ephemeral-cluster"] if on_a_cluster else []))
    assert first["inserted"] == first["rows"] > 0, first
    assert (second["inserted"], second["deleted"]) == (0, 0), second

    client = bigquery_client(f"{settings.project}.{settings.dataset}.squad_stat")
    rows = list(client.query_and_wait(f"SELECT * FROM {settings.dataset}.squad_stat"))
    (north,) = (row for row in rows if row["teamName"] == "North")
    assert len(rows) == first["rows"], rows
    assert (north["teamTotalGoals"], north["topScorerStats"]["lastName"]) == (18, "Nine"), north
    tables = [table.table_id for table in client.list_tables(settings.dataset)]
    assert not [name for name in tables if name.startswith("_staging")], tables
    states = [each["state"] for each in python("job.batches", "list")]
    assert states == ["DONE" if on_a_cluster else "SUCCEEDED", "SUCCEEDED"], states


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("project", help="a project that you own, with billing")
    parser.add_argument("--region", default="europe-west1")
    parser.add_argument("--runtime", default="2.3")
    parser.add_argument("--cluster", action="store_true", help="run on an ephemeral cluster too")
    parser.add_argument(
        "--alert-email", action="append", default=[], help="should get one alert: no release"
    )
    args = parser.parse_args()

    environment = f"smoke{secrets.token_hex(2)}"
    folder = copy_of_the_project(args, environment)
    tools = os.pathsep.join([str(ROOT / ".venv/bin"), str(ROOT / "node_modules/.bin")])
    os.environ.update(
        LEAGUE_ENV=environment, PATH=tools + os.pathsep + os.environ["PATH"], PYTHONPATH=str(folder)
    )
    run = partial(subprocess.run, cwd=folder, check=True)
    with chdir(folder):
        settings = load_settings()
    add_schedule(folder, settings)
    print(f"If this is cut short: cd {folder} && LEAGUE_ENV={environment} npx cdktf destroy")
    try:
        run(["cdktf", "deploy", "--auto-approve"])
        verify(run, settings, on_a_cluster=args.cluster)
        clients = Clients(settings)
        idle_quota = quota_in_use(clients)
        try:
            verify_schedule(run, settings)
        finally:
            wait_until_released(clients, idle_quota)
    finally:
        run(["cdktf", "destroy", "--auto-approve"])
        shutil.rmtree(folder)  # only now: it holds the Terraform state
    print("The smoke test passed, and its stack is destroyed.")


if __name__ == "__main__":
    main()
