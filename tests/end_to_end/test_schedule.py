"""The whole path: Terraform deploys a schedule, whose workflow runs a real `spark-submit`."""

import json
import os
import re
import subprocess
from functools import partial

import pytest

from infra.model.settings import load_settings
from job.framework.google_cloud import storage_client
from tests.infra.deployment import deployment
from tests.project import code
from tests.smoke.real_project import add_schedule, verify_schedule

pytestmark = [pytest.mark.cloud, pytest.mark.spark, pytest.mark.terraform, pytest.mark.slow]

POOL = "google_iam_workload_identity_pool"


@pytest.fixture
def dev(tmp_path, terraform_tools, bigquery_emulator, monkeypatch):
    (folder := tmp_path / "checkout").mkdir()
    with deployment(folder, terraform_tools, bigquery_emulator, "league-nightly") as made:
        for name, value in made.cloud.environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(folder)
        storage_client.cache_clear()
        yield made
    storage_client.cache_clear()


@pytest.fixture
def storage(dev):
    return dev.cloud.storage


@pytest.fixture
def bigquery(dev):
    return dev.cloud.bigquery


def deployed(dev, kind):
    resources = dev.cloud.services.resources
    return {path: each for path, each in resources.items() if path.split("/")[-2] == kind}


def apply(dev, *arguments):
    return dev.terraform("apply", "-auto-approve", *arguments).ok()


def test_a_schedule_is_deployed_released_run_and_destroyed(
    dev, dataproc, runtime, workflows, monkeypatch
):
    monkeypatch.setattr("tests.smoke.real_project.PATIENCE_SECONDS", 10)  # one look
    dev.configure(history_server=False, alert_emails=["data@example.com"], github_repository_id=77)
    add_schedule(dev.folder, settings := load_settings())
    dev.synth().ok()
    dev.terraform("init").ok()
    outputs = apply(dev).text
    dev.terraform("plan", "-detailed-exitcode").ok()

    ((_, provider),) = deployed(dev, "providers").items()
    assert f'release_provider = "{provider["name"]}"' in outputs
    assert (
        "repository_id == '77' && assertion.ref == 'refs/heads/main'"
        in provider["attributeCondition"]
    )
    pool = provider["name"].partition("/providers/")[0]
    assert (
        f"projects/{dev.project}/serviceAccounts/{settings.account('release')}",
        "roles/iam.workloadIdentityUser",
        f"principalSet://iam.googleapis.com/{pool}/attribute.repository_id/77",
    ) in dev.cloud.services.grants()
    for policy in deployed(dev, "alertPolicies").values():
        (condition,) = (each["conditionMatchedLog"] for each in policy["conditions"])
        assert '("league-dev-nightly" OR "league-dev-nightly_watch")' in condition["filter"]
        used = re.findall(r"(?<!\$)\$\{log\.extracted_label\.(\w+)}", str(policy["documentation"]))
        assert set(used) == set(condition["labelExtractors"]) == {"name", "cause"}
        assert policy["notificationChannels"] == list(deployed(dev, "notificationChannels"))

    workflows.workflows, workflows.jobs = deployed(dev, "workflows"), deployed(dev, "jobs")
    dataproc.runner = runtime.run
    dataproc.lose_reply("POST", "batches")
    variables = os.environ | {"PYTHONPATH": str(code()), "PYTHONSAFEPATH": "1"}
    verify_schedule(partial(subprocess.run, env=variables, check=True), settings)
    assert (len(dataproc.runs), dataproc.unused_faults) == (1, [])

    dev.cloud.storage.put(f"gs://{dev.data_bucket}/prices/2096-02-29/1.csv", "symbol,day\nA,1\n")
    failure = json.loads(workflows.fire("-nightly", "2096-02-29T04:00+14:00")["error"]["payload"])
    assert re.search("https://.*Tables: daily_prices. Cause: .*2096-02-29/1.csv", failure), failure
    late = workflows.fire("-nightly_watch", "2096-02-29T06:00+14:00")
    assert "has not succeeded" in late["error"]["payload"]

    with (dev.folder / "settings.toml").open("a") as file:
        file.write("paused = true\n")
    dev.synth().ok()
    apply(dev, "-refresh=false")
    assert [job["state"] for job in deployed(dev, "jobs").values()] == ["PAUSED"]

    apply(dev, "-destroy", "-refresh=false")
    assert dev.contents() == set()
    address = next(iter(json.loads((dev.stack / "cdk.tf.json").read_text())["resource"][POOL]))
    apply(dev, f"-target={POOL}.{address}")
    (again,) = deployed(dev, "workloadIdentityPools").values()
    assert again["name"] != pool
