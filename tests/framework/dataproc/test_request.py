"""What a dry run shows: the request, and the findings that need no network."""

import json
import re

import pytest
from google.cloud import dataproc_v1 as api
from hypothesis import given
from hypothesis import strategies as st

from job.framework.dataproc.checks import label_findings
from job.framework.dataproc.request import batch_id, own_labels


def batch_of(outcome):
    return api.Batch.from_json(json.dumps(outcome.json()))


def test_the_default_batch_names_the_stacks_subnet_account_bucket_and_history_server(
    dry_run, settings
):
    batch = batch_of(dry_run("--json"))
    execution = batch.environment_config.execution_config
    history = batch.environment_config.peripherals_config.spark_history_server_config
    assert execution.subnetwork_uri == (
        "projects/league-test/regions/europe-west1/subnetworks/league-dev"
    )
    assert not execution.network_uri
    assert execution.service_account == "league-dev-job@league-test.iam.gserviceaccount.com"
    assert execution.staging_bucket == "league-dev-league-test-staging"
    assert history.dataproc_cluster.endswith("/regions/europe-west1/clusters/league-dev-history")
    assert batch.runtime_config.version == "2.3"
    assert batch.pyspark_batch.main_python_file_uri.endswith("/main.py")
    assert "--table-id=league-test.league_dev.squad_stat" in batch.pyspark_batch.args


def test_a_batch_is_capped_and_asks_for_the_smallest_disks(dry_run):
    batch = batch_of(dry_run("--json"))
    assert batch.environment_config.execution_config.ttl.total_seconds() == 3600
    assert dict(batch.runtime_config.properties) == {
        "spark.dynamicAllocation.maxExecutors": "10",
        "spark.log.level": "WARN",
        "spark.dataproc.driver.disk.size": "250g",
        "spark.dataproc.executor.disk.size": "250g",
        "spark.default.parallelism": "40",
    }


def test_the_worst_cost_and_the_quota_are_shown(dry_run):
    # 11 nodes of 4 DCUs at $0.06, and 2,750 GB of disk at $0.04 a month.
    shown = dry_run().err
    assert "At most 10 executors for 60 minutes: about $2.79 at worst." in shown
    assert "12 vCPUs and 750 GB of disk quota" in shown


def test_the_user_may_move_the_limits_and_add_properties_and_labels(dry_run):
    outcome = dry_run(
        "--json",
        "--max-executors=21",
        "--time-limit=1h30m",
        "--property=spark.executor.extraJavaOptions=-Da=b,c",
        "--label=team=data",
        "--verbose",
    )
    batch = batch_of(outcome)
    assert batch.runtime_config.properties["spark.dynamicAllocation.maxExecutors"] == "21"
    assert batch.runtime_config.properties["spark.executor.extraJavaOptions"] == "-Da=b,c"
    assert batch.environment_config.execution_config.ttl.total_seconds() == 5400
    assert "spark.log.level" not in batch.runtime_config.properties
    assert batch.labels["team"] == "data"
    assert "about $8.37 at worst" in outcome.err


@pytest.mark.parametrize("runtime", ["3.0", "4.0"])
def test_newer_runtimes_get_no_history_server_or_bucket_and_run_as_the_account(
    dry_run, configure, runtime
):
    configure(f'runtime = "{runtime}"')
    batch = batch_of(dry_run("--json"))
    execution = batch.environment_config.execution_config
    assert batch.runtime_config.version == runtime
    assert not execution.staging_bucket
    assert "peripherals_config" not in batch.environment_config
    assert execution.authentication_config.user_workload_authentication_type.name == (
        "SERVICE_ACCOUNT"
    )


def test_runtime_4_is_kept_off_the_premium_tier(dry_run, configure):
    configure('runtime = "4.0"')
    properties = dry_run("--json", "--property=spark.driver.memory=8g").json()["runtimeConfig"]
    assert properties["properties"] == {
        "dataproc.tier": "standard",
        "spark.dataproc.executor.memory.shape": "standard",
        "spark.driver.memory": "8g",
        "spark.dynamicAllocation.maxExecutors": "10",
        "spark.log.level": "WARN",
        "spark.default.parallelism": "40",
    }


@pytest.mark.parametrize(
    ("flags", "tasks"),
    [
        (["--max-executors=5", "--property=spark.executor.cores=8"], "40"),
        (["--property=spark.dynamicAllocation.enabled=false"], "8"),
        (["--ephemeral-cluster", "--workers=3"], "12"),
        (["--cluster=shared", "--max-executors=5"], "20"),
        (["--property=spark.default.parallelism=7"], "7"),
    ],
)
def test_work_is_shared_out_among_the_cores_that_the_run_may_grow_to(dry_run, flags, tasks):
    assert f'"spark.default.parallelism": "{tasks}"' in dry_run(*flags).out


@given(st.text(min_size=1, max_size=300))
def test_any_pipeline_name_gives_a_valid_id_and_valid_labels(name):
    assert re.fullmatch(r"[a-z][a-z0-9-]{2,49}[a-z0-9]", batch_id(name))
    labels = own_labels({"app": "league"}, name, "0" * 20)
    assert "_" not in labels["pipeline"]
    assert list(label_findings(labels, {})) == []


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--label=cost_centre=a", "would refuse the label cost_centre=a"),
        ("--label=team=Data", "would refuse the label team=Data"),
        ("--label=app=mine", "The label app is set for you"),
        ("--property=spark.jars.packages=a:b:1", "use --package"),
        ("--to=out.csv", "--to out.csv is on this machine"),
        ("--rejects=here", "--rejects here is out of Dataproc's reach"),
        ("--time-limit=5m", "'5m' is not a time from 10m to 14d"),
        ("--time-limit=90", "'90' is not a time from 10m to 14d"),
        ("--max-executors=1", "'1' is not a whole number, 2 or more"),
        ("--property=oops", "must have the form KEY=VALUE"),
        ("--bundle=latest", "'latest' is not a bundle's hash"),
        ("--workers=3", "--workers sizes an --ephemeral-cluster"),
        ("--package=a:b:1.0-SNAPSHOT", "with a fixed version"),
        ("--jar=absent.jar", "--jar absent.jar does not exist"),
    ],
)
def test_wrong_usage_is_refused_with_its_remedy(dry_run, argument, message):
    outcome = dry_run(argument)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_all_findings_are_reported_together(dry_run):
    outcome = dry_run("--input=absent.jsonl", "--property=spark.driver.cores=2", "--label=a_b=c")
    assert outcome.err.startswith("Nothing was submitted:")
    assert outcome.err.count("\n- ") == 3
    for cause in ("absent.jsonl", "spark.driver.cores is 2", "a_b=c"):
        assert cause in outcome.err


def test_an_input_whose_start_does_not_parse_is_refused(dry_run, tmp_path):
    (tmp_path / "prices.csv").write_text("ticker,when\nA,2020-01-01\n")
    outcome = dry_run("daily_prices", "--input=prices.csv")
    assert outcome.status == 1
    assert "prices.csv" in outcome.err
    assert "symbol" in outcome.err


def test_bad_records_at_the_start_count_against_max_rejects(dry_run, tmp_path):
    (tmp_path / "prices.csv").write_text("symbol,date,price\nA,2020-01-01,1\nB,2020-01-01,lots\n")
    outcome = dry_run("daily_prices", "--input=prices.csv")
    assert outcome.status == 1
    assert "alone has 1 bad record:\n    prices.csv:3: " in outcome.err
    assert dry_run("daily_prices", "--input=prices.csv", "--max-rejects=1").status == 0


def test_replace_day_is_refused_for_a_table_without_days(dry_run):
    assert "--replace-day needs a table keyed by day" in dry_run("city_counts", "--replace-day").err
    assert "--replace-day" in dry_run("--replace-day", "--json").json()["pysparkBatch"]["args"]


def test_a_dry_run_says_what_it_could_not_check_offline(dry_run):
    outcome = dry_run("--json", "--input=gs://elsewhere/teams.jsonl", "--package=a:b:1")
    assert "--input=gs://elsewhere/teams.jsonl" in outcome.json()["pysparkBatch"]["args"]
    assert "Check not made: Inputs on gs://" in outcome.err
    assert "Check not made: A dry run fetches no --package" in outcome.err


def test_the_sample_may_not_go_to_a_protected_table(dry_run, tmp_path):
    (tmp_path / "settings.toml").write_text('[dev]\nproject = "league-own"\n')
    outcome = dry_run()
    assert outcome.status == 2
    assert "The sample may not go to BigQuery" in outcome.err


def test_saved_options_reach_the_batch(dry_run, configure):
    configure(
        "[dev.pipelines.squad_stat]", 'input = "gs://b/teams/"', "max-rejects = 3", "missing = 0"
    )
    arguments = dry_run("--json").json()["pysparkBatch"]["args"]
    assert {"--input=gs://b/teams/", "--max-rejects=3", "--missing=0"} <= set(arguments)
    assert "--is-sample" not in arguments
