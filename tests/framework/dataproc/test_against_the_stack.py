"""A request names only what the stack declares, and its account may do what the run does."""

import json
import re
import shutil

import pytest

from tests.infra.synthesis import synthesize_once

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")

READ = {"roles/storage.objectViewer", "roles/storage.objectUser", "roles/storage.objectAdmin"}
WRITE = READ - {"roles/storage.objectViewer"}
READ_OPTIONS = ("mainPythonFileUri", "pythonFileUris", "jarFileUris", "--input", "--slogans")
WRITE_OPTIONS = ("--scratch", "--rejects", "--report-to", "spark.eventLog.dir")
BUCKET_FIELDS = ("stagingBucket", "configBucket", "tempBucket")


def named_values(value, key=""):
    """Every text in a request, with the field or the option that holds it."""
    if isinstance(value, dict):
        return [pair for name, each in value.items() for pair in named_values(each, name)]
    if isinstance(value, list):
        return [pair for each in value for pair in named_values(each, key)]
    return [tuple(value.partition("=")[::2]) if key == "args" else (key, str(value))]


def declared(stack):
    def in_region(kind, collection):
        return {
            f"projects/{each['project']}/regions/{each['region']}/{collection}/{each['name']}"
            for each in stack.resources(kind)
        }

    tables = map(stack.table, stack.table_names())
    return {
        "subnetworkUri": in_region("google_compute_subnetwork", "subnetworks"),
        "dataprocCluster": in_region("google_dataproc_cluster", "clusters"),
        "serviceAccount": {
            f"{each['account_id']}@{each['project']}.iam.gserviceaccount.com"
            for each in stack.resources("google_service_account")
        },
        "--table-id": {".".join(table["tableReference"].values()) for table in tables},
    }


@pytest.mark.parametrize(
    ("lines", "flags", "machine_role", "apis"),
    [
        ([], [], "dataproc.worker", {"dataproc"}),
        ([], ["--ephemeral-cluster"], "dataproc.worker", {"dataproc"}),
        (['runtime = "3.0"'], [], "dataproc.serverlessNode", {"dataproc", "dataprocrm"}),
        (['runtime = "4.0"'], [], "dataproc.serverlessNode", {"dataproc", "dataprocrm"}),
        (
            ['runtime = "3.0"', "ephemeral_clusters = true"],
            ["--ephemeral-cluster"],
            "dataproc.worker",
            {"dataproc"},
        ),
    ],
    ids=["2.3", "2.3 cluster", "3.0", "4.0", "3.0 cluster"],
)
def test_the_stack_declares_and_permits_all_that_a_request_names(
    dry_run, configure, lines, flags, machine_role, apis
):
    settings = configure(*lines, 'submitters = ["user:someone@example.com"]')
    stack, values = synthesize_once(settings), named_values(dry_run("--json", *flags).json())
    fields, resources = dict(values), declared(stack)
    buckets = {bucket["name"] for bucket in stack.resources("google_storage_bucket")}
    roles = stack.roles(f"serviceAccount:{fields['serviceAccount']}")

    for key, value in values:
        if key in resources:
            assert value in resources[key]
        elif value.startswith("gs://") or key in BUCKET_FIELDS:
            bucket = value.removeprefix("gs://").partition("/")[0]
            assert bucket in buckets
            assert key in (*READ_OPTIONS, *WRITE_OPTIONS, *BUCKET_FIELDS)
            enough = READ if key in READ_OPTIONS else WRITE
            assert roles & {(role, bucket) for role in enough}, f"{key}: {value}"
        else:
            assert not re.search("projects/|gserviceaccount", value), f"{key} is not checked"

    project, dataset, _ = fields["--table-id"].split(".")
    assert (f"roles/{machine_role}", project) in roles
    assert {("roles/bigquery.dataEditor", dataset), ("roles/bigquery.jobUser", project)} <= roles
    acts_as = ("roles/iam.serviceAccountUser", fields["serviceAccount"])
    assert acts_as in stack.roles("user:someone@example.com")
    enabled = {each["service"].split(".")[0] for each in stack.resources("google_project_service")}
    assert {*apis, "bigquery", "bigquerystorage", "compute", "logging"} <= enabled


def test_the_history_server_reads_where_a_cluster_job_logs(dry_run, settings):
    properties = dry_run("--json", "--cluster=shared").json()["pysparkJob"]["properties"]
    (server,) = synthesize_once(settings).resources("google_dataproc_cluster")
    pattern = re.search(r'logDirectory": "(.*?)"', json.dumps(server))[1]
    assert re.fullmatch(pattern.replace("*", "[^/]+"), properties["spark.eventLog.dir"])
