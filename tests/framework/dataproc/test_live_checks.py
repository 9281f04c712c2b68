"""The checks that ask Google Cloud, each of which saves a failed batch."""

import math
from dataclasses import replace

import google.auth
import pytest
from google.auth.exceptions import DefaultCredentialsError

from infra.model import Column
from job.framework.google_cloud import bigquery_client
from tests.framework.dataproc.harness import the_run
from tests.project.tables import DAILY_PRICES, SQUAD_STAT

pytestmark = pytest.mark.cloud


def assert_stopped(outcome, cloud, storage, *messages):
    assert outcome.status == 1
    for message in messages:
        assert message in outcome.err
    assert not cloud.runs
    assert not [name for name in storage.names() if "/bundles/" in name or "/uploads/" in name]


def test_every_fault_of_the_environment_is_reported_at_once(submit, cloud, storage, settings):
    cloud.compute.add_subnet(settings.subnet, private_google_access=False)
    cloud.compute.set_quotas(settings.project, settings.region, DISKS_TOTAL_GB=(500, 50))
    cloud.add_cluster(settings.history_cluster, state="STOPPED")
    assert_stopped(
        submit("--input=gs://league-dev-league-test-data/absent.jsonl"),
        cloud,
        storage,
        "lacks Private Google Access",
        "needs 750 of the DISKS_TOTAL_GB quota in europe-west1, and 450 are free. Ask for more",
        "league-dev-history is STOPPED. Start it, or set history_server = false",
        "No input file at gs://league-dev-league-test-data/absent.jsonl",
    )


def test_the_projects_quota_counts_with_the_history_servers_share(submit, cloud, storage, settings):
    cloud.compute.set_project_quota(settings.project, "CPUS_ALL_REGIONS", 12, 2)
    lack = "needs 12 of the CPUS_ALL_REGIONS quota in league-test, and 10 are free"
    assert_stopped(submit(), cloud, storage, lack, "history_server = false frees its share")
    cloud.compute.set_project_quota(settings.project, "CPUS_ALL_REGIONS", 14, 2)
    assert submit().status == 0


def test_an_environment_that_was_never_deployed_is_told_so(submit, cloud, storage, bigquery):
    for resources in (storage.buckets, cloud.clusters):
        resources.clear()
    del cloud.compute.resources["projects/league-test/regions/europe-west1/subnetworks/league-dev"]
    assert_stopped(
        submit("--to=bigquery"),
        cloud,
        storage,
        "league-dev-league-test-code does not exist. Run `npx cdktf deploy`.",
        "no table league-test.league_dev.squad_stat. Run `npx cdktf deploy`.",
        "subnetworks/league-dev does not exist. Run `npx cdktf deploy`.",
        "league-dev-history does not exist. Run `npx cdktf deploy`",
    )


@pytest.mark.parametrize("flags", [[], ["--publish-only", "--json"]], ids=["now", "saved"])
def test_a_live_table_that_does_not_fit_is_refused_by_column(
    submit, cloud, storage, bigquery, flags
):
    score = Column("teamScore", "STRING", "Points.")
    columns = [score if each.name == score.name else each for each in SQUAD_STAT.columns]
    bigquery.deploy(replace(SQUAD_STAT, columns=columns))
    assert_stopped(
        submit("--to=bigquery", *flags), cloud, storage, "teamScore: NULLABLE STRING in BigQuery"
    )


def test_the_sample_is_refused_before_the_start_where_other_data_is_stored(
    submit, cloud, storage, bigquery, settings
):
    table_id = bigquery.deploy(DAILY_PRICES)
    assert submit("daily_prices", "--to=bigquery").status == 0
    cloud.runs.clear()
    insert = f"INSERT INTO `{table_id}` (symbol, dt, price) VALUES ('A', DATE '2020-01-01', 1)"
    bigquery_client(table_id).query(insert).result()
    storage.put(file := f"gs://{settings.data_bucket}/mine.csv", "a\n1\n")
    for to in ("bigquery", file):
        outcome = submit("daily_prices", f"--to={to}")
        assert outcome.err.startswith("Nothing was submitted:")
        assert "--sample" in outcome.err
    assert not cloud.runs
    assert submit("daily_prices", "--to=bigquery", "--sample").status == 0
    assert "--sample" in the_run(cloud).args


def test_checks_without_permission_are_reported_and_do_not_block(submit, cloud, bigquery):
    cloud.compute.refuse("GET", "", 403, "Permission denied", reason="forbidden", times=math.inf)
    cloud.refuse("GET", "/clusters/", 403, "Permission denied", reason="forbidden", times=math.inf)
    bigquery.refuse("GET", "/tables/", 403, "Access Denied", reason="accessDenied", times=math.inf)
    outcome = submit("--to=bigquery")
    assert outcome.status == 0, outcome.err
    for what in ("the table", "the subnet", "the quotas", "the history server"):
        assert f"Check not made: Cannot check {what}" in outcome.err
    assert "clusters/league-dev-history/interfaces" in outcome.err


def test_runtime_4_is_not_sent_to_a_subnet_with_ipv6(submit, cloud, storage, configure):
    settings = configure('runtime = "4.0"')
    cloud.compute.resources[settings.subnet]["stackType"] = "IPV4_IPV6"
    assert_stopped(submit(), cloud, storage, "Name an IPv4-only `subnet`")


def test_without_a_history_server_none_is_checked_or_named(submit, cloud, configure):
    configure("history_server = false")
    cloud.clusters.clear()
    outcome = submit()
    assert outcome.status == 0, outcome.err
    assert [work.history_cluster for work in cloud.runs.values()] == [""]
    assert "Spark UI: https://console.cloud.google.com/dataproc/batches/" in outcome.err


def test_no_credentials_is_said_once_beside_the_offline_findings(
    submit, batches, cloud, storage, monkeypatch
):
    def find_none(*_, **__):
        raise DefaultCredentialsError("Your default credentials were not found.")

    monkeypatch.setattr(google.auth, "default", find_none)
    outcome = submit("--input=absent.jsonl")
    assert_stopped(outcome, cloud, storage, "absent.jsonl")
    assert outcome.err.count("gcloud auth application-default login") == 1
    assert "gcloud auth application-default login" in batches("list").err
    assert not cloud.requests
