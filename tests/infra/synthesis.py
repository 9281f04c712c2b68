"""The Terraform that the stack synthesizes, for tests to look into."""

import json
import re
from dataclasses import dataclass

from infra.model import Column, declared_tables
from infra.safety.deployed import Deployed
from infra.safety.losses import Review

_REFERENCE = re.compile(r"\$\{(google_\w+)\.([\w-]+)\.(\w+)\}")
_STACKS = {}


def synthesize(settings, tables=None, deployed=None):
    """The stack for a `Settings`, in this process. The first call takes about two seconds."""
    from infra.stack.bindings import cdktf
    from infra.stack.environment import EnvironmentStack

    tables = declared_tables() if tables is None else tables
    review = Review(settings, tables, deployed or Deployed())
    stack = EnvironmentStack(cdktf.Testing.app(), settings=settings, tables=tables, review=review)
    return Synthesized(json.loads(cdktf.Testing.synth(stack, True)))


def synthesize_once(settings):
    """For tests that only read the stack, and not its state's path."""
    if repr(settings) not in _STACKS:
        _STACKS[repr(settings)] = synthesize(settings)
    return _STACKS[repr(settings)]


@dataclass
class Synthesized:
    json: dict

    def resources(self, kind):
        """Each resource of a type, with references to names, ids and emails filled in."""
        blocks = json.dumps(list(self.json["resource"].get(kind, {}).values()))
        return json.loads(_REFERENCE.sub(self._resolve, blocks))

    def table(self, name):
        """A table as BigQuery's API takes it, for `bigquery.Table.from_api_repr`."""
        (table,) = (t for t in self.resources("google_bigquery_table") if t["table_id"] == name)
        resource = {
            "tableReference": {
                "projectId": table["project"],
                "datasetId": table["dataset_id"],
                "tableId": name,
            },
            "schema": {"fields": json.loads(table["schema"])},
            "timePartitioning": table.get("time_partitioning"),
            "clustering": table.get("clustering") and {"fields": table["clustering"]},
        }
        return {key: value for key, value in resource.items() if value}

    def columns(self, name):
        return [Column.from_api(field) for field in self.table(name)["schema"]["fields"]]

    def table_names(self):
        return [table["table_id"] for table in self.resources("google_bigquery_table")]

    def roles(self, member):
        """The `(role, on what)` pairs of a member such as `serviceAccount:EMAIL`.

        That is a project's id, a bucket's name, a dataset's id or an account's email.
        """
        targets = {
            "google_project_iam_member": "project",
            "google_storage_bucket_iam_member": "bucket",
            "google_bigquery_dataset_iam_member": "dataset_id",
            "google_service_account_iam_member": "service_account_id",
        }
        return {
            (grant["role"], grant[target].rpartition("/")[2])
            for kind, target in targets.items()
            for grant in self.resources(kind)
            if grant["member"] == member
        }

    def _resolve(self, reference):
        kind, name, attribute = reference.groups()
        values = self.json["resource"][kind][name]
        if kind == "google_service_account":
            email = f"{values['account_id']}@{values['project']}.iam.gserviceaccount.com"
            values = {
                "email": email,
                "member": f"serviceAccount:{email}",
                "name": f"projects/{values['project']}/serviceAccounts/{email}",
            }
        if kind == "google_project_iam_custom_role":
            values = {"name": values["title"]}
        return values.get(attribute, reference[0])
