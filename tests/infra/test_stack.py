"""What the synthesized stack holds. The real provider's view of it is in test_deploy.py."""

import fnmatch
import json
from pathlib import Path

import pytest

from infra.model import declared_tables
from tests.infra.synthesis import synthesize, synthesize_once

PROJECT = "league-test"
CODE, DATA, STAGING = (f"league-dev-league-test-{kind}" for kind in ("code", "data", "staging"))
JOB = "league-dev-job@league-test.iam.gserviceaccount.com"
ADA = "user:ada@example.com"
SHARED_SUBNET = "projects/league-host/regions/europe-west1/subnetworks/spark"
JOB_RIGHTS = "cancel create get list"
NAMING = ("role", "name", "account_id", "dataset_id", "service")
TABLE_ROLES = {
    ("roles/bigquery.jobUser", PROJECT),
    ("roles/bigquery.readSessionUser", PROJECT),
    ("roles/bigquery.dataEditor", "league_dev"),
}
PIPELINE_ROLES = {
    *TABLE_ROLES,
    ("roles/storage.objectViewer", CODE),
    ("roles/storage.objectUser", DATA),
    ("roles/storage.objectAdmin", STAGING),
}
SUBMIT_ROLES = {
    ("roles/dataproc.serverlessEditor", PROJECT),
    ("league-dev-clusters", PROJECT),
    ("roles/compute.networkViewer", PROJECT),
    ("roles/iam.serviceAccountUser", JOB),
    *(("roles/storage.objectCreator", bucket) for bucket in (CODE, DATA)),
    *(("roles/storage.objectViewer", bucket) for bucket in (CODE, DATA, STAGING)),
}


@pytest.fixture
def stack_with(settings_with):
    return lambda **keys: synthesize_once(settings_with(**keys))


def account(purpose):
    return f"serviceAccount:league-dev-{purpose}@league-test.iam.gserviceaccount.com"


def apis(stack):
    return {api["service"].partition(".")[0] for api in stack.resources("google_project_service")}


def test_the_apis_stay_enabled_after_a_destroy(stack_with):
    stack = stack_with()
    assert {"dataproc", "compute", "bigquery", "bigquerystorage", "storage", "iam"} <= apis(stack)
    assert {api["disable_on_destroy"] for api in stack.resources("google_project_service")} == {
        False
    }


def test_only_the_subnet_may_reach_the_subnet(stack_with):
    stack = stack_with()
    (subnet,) = stack.resources("google_compute_subnetwork")
    (firewall,) = stack.resources("google_compute_firewall")
    assert subnet["private_ip_google_access"]
    assert firewall["source_ranges"] == firewall["destination_ranges"] == [subnet["ip_cidr_range"]]
    assert firewall["allow"] == [{"protocol": "all"}]


def test_an_existing_subnet_is_used_and_left_alone(stack_with):
    stack = stack_with(subnet=SHARED_SUBNET)
    (cluster,) = stack.resources("google_dataproc_cluster")
    assert cluster["cluster_config"]["gce_cluster_config"]["subnetwork"] == SHARED_SUBNET
    assert not [kind for kind in stack.json["resource"] if kind.startswith("google_compute")]


def test_the_buckets_are_private_and_only_staging_expires(stack_with):
    stack = stack_with(region="us-east1")
    buckets = {bucket["name"]: bucket for bucket in stack.resources("google_storage_bucket")}
    assert set(buckets) == {CODE, DATA, STAGING}
    for name, bucket in buckets.items():
        assert bucket["location"] == "US-EAST1"
        assert bucket["uniform_bucket_level_access"]
        assert bucket["public_access_prevention"] == "enforced"
        assert ("lifecycle_rule" in bucket) == (name == STAGING)
        assert (bucket["soft_delete_policy"]["retention_duration_seconds"] == 0) == (
            name == STAGING
        )
    scratch, everything = (rule["condition"] for rule in buckets[STAGING]["lifecycle_rule"])
    assert (scratch["age"], scratch["matches_prefix"], everything["age"]) == (15, ["scratch/"], 90)


def test_the_clusters_event_log_folder_never_expires_and_is_in_the_history(stack_with):
    stack = stack_with()
    (marker,) = stack.resources("google_storage_bucket_object")
    (cluster,) = stack.resources("google_dataproc_cluster")
    properties = cluster["cluster_config"]["software_config"]["override_properties"]
    pattern = properties["spark:spark.history.fs.logDirectory"]
    assert fnmatch.fnmatch(f"gs://{marker['bucket']}/{marker['name']}", f"{pattern}/.*")
    for rule in stack.json["resource"]["google_storage_bucket"]["staging"]["lifecycle_rule"]:
        assert marker["storage_class"] not in rule["condition"]["matches_storage_class"]


def test_every_declared_table_is_deployed_with_its_layout(stack_with):
    stack = stack_with()
    assert sorted(stack.table_names()) == sorted(table.name for table in declared_tables())
    table = stack.table("squad_stat")
    assert table["timePartitioning"] == {"type": "DAY", "field": "ingestionDate"}
    assert table["clustering"] == {"fields": ["teamName"]}
    assert all(field["description"] for field in table["schema"]["fields"])
    (dataset,) = stack.resources("google_bigquery_dataset")
    assert dataset["location"] == "europe-west1"
    assert "access" not in dataset  # it would fight with the dataset's grants


def test_the_history_server_is_one_private_machine_that_is_not_replaced_each_time(stack_with):
    (cluster,) = stack_with().resources("google_dataproc_cluster")
    config = cluster["cluster_config"]
    assert cluster["region"] == "europe-west1"
    assert config["gce_cluster_config"]["internal_ip_only"] is True
    assert "service_account_scopes" not in config["gce_cluster_config"]
    assert config["endpoint_config"] == {"enable_http_port_access": True}
    assert config["staging_bucket"] == config["temp_bucket"] == STAGING
    software = config["software_config"]
    assert software["image_version"] == "2.3-debian12"
    assert software["override_properties"]["dataproc:dataproc.allow.zero.workers"] == "true"
    assert software["override_properties"]["spark:spark.history.fs.update.interval"] == "300s"


def test_the_history_server_waits_for_its_grants_to_spread(stack_with):
    stack = stack_with()
    (cluster,) = stack.resources("google_dataproc_cluster")
    after = dict(address.split(".") for address in cluster["depends_on"])
    assert {"google_project_service", "google_compute_firewall"} <= set(after)
    wait = stack.json["resource"]["terraform_data"][after["terraform_data"]]
    assert wait["provisioner"] == [{"local-exec": {"command": "sleep ${var.grant_wait_seconds}"}}]
    assert len(wait["triggers_replace"]) == len(stack.roles(account("history")))
    assert stack.json["variable"]["grant_wait_seconds"]["default"] == 120


@pytest.mark.parametrize("keys", [{"history_server": False}, {"runtime": "3.0"}])
def test_without_a_history_server_nothing_of_it_remains(stack_with, keys):
    stack = stack_with(**keys)
    assert not stack.resources("google_dataproc_cluster")
    assert "league-dev-history" not in json.dumps(stack.json)


def test_each_account_has_exactly_its_roles(stack_with):
    cluster = "spark@league-test.iam.gserviceaccount.com"
    stack = stack_with(submitters=[ADA, ADA], cloud_build=True, cluster_accounts=[cluster])
    worker = ("roles/dataproc.worker", PROJECT)
    assert stack.roles(account("job")) == {worker, *PIPELINE_ROLES}
    assert stack.roles(account("history")) == {worker, ("roles/storage.objectAdmin", STAGING)}
    assert stack.roles(f"serviceAccount:{cluster}") == PIPELINE_ROLES
    assert stack.roles(ADA) == SUBMIT_ROLES | TABLE_ROLES
    assert stack.roles(account("build")) == SUBMIT_ROLES | {
        ("roles/logging.logWriter", PROJECT),
        ("roles/bigquery.metadataViewer", "league_dev"),
    }
    assert "cloudbuild" in apis(stack)
    authoritative = ("_key", "_iam_binding", "_iam_policy")
    assert not [kind for kind in stack.json["resource"] if kind.endswith(authoritative)]


def test_a_federated_submitter_is_marked_as_one_on_the_dataset(stack_with):
    member = (
        "principalSet://iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/a/*"
    )
    stack = stack_with(submitters=[member])
    assert stack.roles(f"iamMember:{member}") == {("roles/bigquery.dataEditor", "league_dev")}
    assert stack.roles(member) >= SUBMIT_ROLES


@pytest.mark.parametrize("runtime", ["3.0", "4.0"])
def test_newer_runtimes_get_their_own_roles_and_api(stack_with, runtime):
    stack = stack_with(runtime=runtime, submitters=[ADA])
    assert "dataprocrm" in apis(stack)
    assert stack.roles(account("job")) == PIPELINE_ROLES | {
        ("roles/dataproc.serverlessNode", PROJECT),
        *(("roles/storage.legacyBucketReader", bucket) for bucket in (CODE, DATA, STAGING)),
    }
    roles = {role for role, _ in stack.roles(ADA)}
    assert {"roles/dataproc.serverlessEditor", "roles/logging.viewer"} <= roles


def test_on_newer_runtimes_clusters_bring_the_roles_that_they_need(stack_with):
    stack = stack_with(runtime="3.0", ephemeral_clusters=True, submitters=[ADA])
    assert ("roles/dataproc.worker", PROJECT) in stack.roles(account("job"))
    assert ("league-dev-clusters", PROJECT) in stack.roles(ADA)


@pytest.mark.parametrize(
    ("keys", "on_clusters", "on_jobs"),
    [
        ({}, "create get use", JOB_RIGHTS),
        ({"ephemeral_clusters": False}, "get use", ""),
        ({"history_server": False}, "create delete get use", JOB_RIGHTS),
        ({"runtime": "4.0", "cluster_accounts": [JOB]}, "get use", JOB_RIGHTS),
        ({"runtime": "4.0"}, "", ""),
    ],
)
def test_submitters_may_use_the_history_server_but_not_delete_it(
    stack_with, keys, on_clusters, on_jobs
):
    roles = stack_with(submitters=[ADA], **keys).resources("google_project_iam_custom_role")
    assert {permission for role in roles for permission in role["permissions"]} == {
        *(f"dataproc.clusters.{right}" for right in on_clusters.split()),
        *(f"dataproc.jobs.{right}" for right in on_jobs.split()),
    }


@pytest.mark.parametrize("protected", [True, False])
def test_protection_reaches_everything_that_holds_data(stack_with, protected):
    resources = stack_with(protect_data=protected).json["resource"]
    buckets = [resources["google_storage_bucket"][kind] for kind in ("code", "data")]
    tables = list(resources["google_bigquery_table"].values())
    dataset = resources["google_bigquery_dataset"]["dataset"]
    assert {each["lifecycle"]["prevent_destroy"] for each in [*buckets, *tables, dataset]} == {
        protected
    }
    assert {table["deletion_protection"] for table in tables} == {protected}
    assert {bucket["force_destroy"] for bucket in buckets} == {not protected}
    assert dataset["delete_contents_on_destroy"] == (not protected)


def test_everything_that_is_billed_is_labelled(stack_with):
    stack = stack_with(labels={"team": "data"})
    for kind in ("storage_bucket", "bigquery_dataset", "bigquery_table", "dataproc_cluster"):
        labels = {
            tuple(sorted(each["labels"].items())) for each in stack.resources(f"google_{kind}")
        }
        assert labels == {(("app", "teams-league"), ("environment", "dev"), ("team", "data"))}


def test_the_name_begins_every_name_and_label(settings_with):
    keys = {"cloud_build": True, "state_bucket": "states", "submitters": [ADA]}
    text = json.dumps(synthesize(settings_with(name="shop", project="my-project", **keys)).json)
    assert "league" not in text
    for name in ("shop_dev", "shop-dev-my-project-data", "shop-dev-build", "shop/dev", "shop"):
        assert f'"{name}"' in text


def test_the_default_name_keeps_the_addresses_and_names_that_were_released(stack_with):
    """A resource whose address or name changes is deleted, and made again empty."""
    cluster = "spark@league-test.iam.gserviceaccount.com"
    stack = stack_with(submitters=[ADA], cloud_build=True, cluster_accounts=[cluster])
    found = {
        f"{kind}.{address} {next((values[key] for key in NAMING if key in values), '')}".strip()
        for kind, resources in stack.json["resource"].items()
        for address, values in resources.items()
    }
    released = Path(__file__).with_name("released_resources.txt").read_text().splitlines()
    assert set(released) - found == set()
    assert "table_daily_prices" in stack.json["resource"]["google_bigquery_table"]


def test_the_state_is_local_unless_a_bucket_is_named(settings_with, stack_with, tmp_path):
    assert synthesize(settings_with()).json["terraform"]["backend"] == {
        "local": {"path": str(tmp_path / "terraform.league-dev.tfstate")}
    }
    assert stack_with(state_bucket="league-state").json["terraform"]["backend"] == {
        "gcs": {"bucket": "league-state", "prefix": "teams-league/dev"}
    }
