"""CDK for Terraform, the Google provider's bindings, and the pieces of Terraform that they lack.

Moving to the `cdktn` fork changes the package names here and nowhere else.
"""

# mypy: implicit-reexport
# ruff: noqa: E402, F401

import importlib.util
import json
import os
import sys
from pathlib import Path

_PROVIDER = "cdktf_cdktf_provider_google"

# The cdktf command needs Node 20 or 22, so jsii's advice to upgrade cannot be followed.
os.environ.setdefault("JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION", "20,22")

# The provider's __init__ imports all of its 1,470 modules. Registered without being run, the
# package loads only those that are named below.
if _PROVIDER not in sys.modules and (_spec := importlib.util.find_spec(_PROVIDER)):
    sys.modules[_PROVIDER] = importlib.util.module_from_spec(_spec)

# The same for the provider's JavaScript half, in the Node process that the next import starts.
_preload = json.dumps(str(Path(__file__).with_name("lazy_provider.cjs")), ensure_ascii=False)
os.environ["NODE_OPTIONS"] = f"{os.environ.get('NODE_OPTIONS', '')} --require {_preload}"

import cdktf
from cdktf_cdktf_provider_google import (
    bigquery_dataset,
    bigquery_dataset_iam_member,
    bigquery_table,
    cloud_scheduler_job,
    compute_firewall,
    compute_network,
    compute_subnetwork,
    dataproc_cluster,
    iam_workload_identity_pool,
    iam_workload_identity_pool_provider,
    monitoring_alert_policy,
    monitoring_notification_channel,
    project_iam_custom_role,
    project_iam_member,
    project_service,
    provider,
    service_account,
    service_account_iam_member,
    storage_bucket,
    storage_bucket_iam_member,
    storage_bucket_object,
    workflows_workflow,
)
from constructs import Construct


def literal(text: str) -> str:
    """Text that Terraform takes as it is, even where it looks like a template."""
    return text.replace("${", "$${").replace("%{", "%%{")


def address(resource: cdktf.TerraformResource) -> str:
    return f"{resource.terraform_resource_type}.{resource.friendly_unique_id}"


def recreated_with(container: cdktf.TerraformResource) -> cdktf.TerraformResourceLifecycle:
    """For what lives in a bucket or dataset, which keeps its name when its region replaces it."""
    return cdktf.TerraformResourceLifecycle(replace_triggered_by=[f"{address(container)}.id"])


def random_ending(scope: Construct, name: str) -> str:
    """For an id that stays taken for weeks once deleted. It lasts until the stack is destroyed."""
    return f"${{substr({address(cdktf.DataResource(scope, name))}.id, 0, 8)}}"
