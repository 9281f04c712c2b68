"""The selected environment, and every resource name that is derived from it.

The stack creates what these names say and the submitter refers to them, so neither copies one.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from infra.model.runtimes import DEFAULT_RUNTIME
from infra.model.runtimes import RUNTIMES as RUNTIMES
from infra.model.runtimes import Runtime as Runtime
from infra.model.schedules import Schedule, read_schedules
from infra.model.settings_file import (
    DEFAULT_NAME,
    RESERVED_IN_BUCKET_NAMES,
    RULES,
    Environment,
    key_error,
    pick,
    read_file,
    selected_environment,
    unknown_key,
)
from infra.model.settings_file import SettingsError as SettingsError
from infra.model.settings_file import project_folder as project_folder

DEFAULT_APP = "teams-league"  # how labels and the state's folder spell the default name
_FIELD_OF_KEY = {
    "history_server": "has_history_server",
    "subnet": "existing_subnet",
    "labels": "extra_labels",
    "pipelines": "saved_options",
}


@dataclass(frozen=True)
class Folder:
    """A prefix in one of the stack's buckets. Its text is `gs://bucket/path`, with no end slash."""

    bucket: str
    path: str

    def __str__(self) -> str:
        return f"gs://{self.bucket}/{self.path}"


@dataclass(frozen=True, kw_only=True)
class Settings:
    name: str
    environment: str
    all_environments: Sequence[str]
    project: str
    region: str = "europe-west1"
    protect_data: bool = True
    dataset: str
    bucket_prefix: str
    runtime: Runtime
    has_history_server: bool
    ephemeral_clusters: bool
    """Whether the job's account may run a cluster's machines, and submitters may create them."""
    existing_subnet: str | None = None
    cluster_accounts: Sequence[str] = ()
    submitters: Sequence[str] = ()
    cloud_build: bool = False
    state_bucket: str | None = None
    extra_labels: Mapping[str, str] = field(default_factory=dict)
    accept_loss: Sequence[str] = ()
    schedules: Sequence[Schedule] = ()
    alert_emails: Sequence[str] = ()
    github_repository_id: int | None = None
    saved_options: Mapping[str, object] = field(default_factory=dict)

    @property
    def stack(self) -> str:
        """The name of the stack, its network and its subnet, and the start of other names."""
        return f"{self.name}-{self.environment}"

    @property
    def app(self) -> str:
        return DEFAULT_APP if self.name == DEFAULT_NAME else self.name

    @property
    def labels(self) -> dict[str, str]:
        return {**self.extra_labels, "app": self.app, "environment": self.environment}

    @property
    def dataset_id(self) -> str:
        return f"{self.project}.{self.dataset}"

    @property
    def subnet(self) -> str:
        """`projects/P/regions/R/subnetworks/NAME`, where P is the host project of a Shared VPC."""
        subnet = self.existing_subnet or self.stack
        return subnet if "/" in subnet else f"{self._region_path}/subnetworks/{subnet}"

    @property
    def job_account(self) -> str:
        return self.account("job")

    def account(self, purpose: str) -> str:
        # The project example.com:league has the accounts NAME@league.example.com.iam...
        domain = ".".join(reversed(self.project.split(":")))
        return f"{self.stack}-{purpose}@{domain}.iam.gserviceaccount.com"

    def workflow(self, schedule: Schedule) -> str:
        """The name of its workflow and its Scheduler job, and the start of its batches' ids."""
        return f"{self.stack}-{schedule.name}"

    def command(self, module_and_arguments: str) -> str:
        """For a message. Pasted without the variable, it would act on another environment."""
        return f"LEAGUE_ENV={self.environment} python -m {module_and_arguments}"

    @property
    def history_cluster(self) -> str:
        return f"{self.stack}-history"

    @property
    def history_server(self) -> str | None:
        """`projects/P/regions/R/clusters/NAME`, or None where the stack has none."""
        path = f"{self._region_path}/clusters/{self.history_cluster}"
        return path if self.has_history_server else None

    @property
    def code_bucket(self) -> str:
        return f"{self.bucket_prefix}-code"

    @property
    def data_bucket(self) -> str:
        return f"{self.bucket_prefix}-data"

    @property
    def staging_bucket(self) -> str:
        return f"{self.bucket_prefix}-staging"

    @property
    def bundles(self) -> Folder:
        """Published code and jars. Kept, so that any of them can be run again."""
        return Folder(self.code_bucket, "bundles")

    @property
    def releases(self) -> Folder:
        """What the schedules run, and ran before."""
        return Folder(self.code_bucket, "releases")

    @property
    def uploads(self) -> Folder:
        """Local inputs that were submitted. Kept, since a saved batch request may name them."""
        return Folder(self.data_bucket, "uploads")

    @property
    def rejects(self) -> Folder:
        return Folder(self.data_bucket, "rejects")

    @property
    def scratch(self) -> Folder:
        """A run's staged output. What a killed run leaves behind expires."""
        return Folder(self.staging_bucket, "scratch")

    @property
    def summaries(self) -> Folder:
        """Where a batch leaves its summary for the submitter. They expire with the event logs."""
        return Folder(self.staging_bucket, "summaries")

    @property
    def event_logs(self) -> Folder:
        """The pattern that the history server reads. Dataproc puts a batch's UUID for the `*`."""
        return Folder(self.staging_bucket, "events/*/spark-job-history")

    @property
    def cluster_event_logs(self) -> Folder:
        """`spark.eventLog.dir` for jobs on clusters. The stack creates the folder."""
        return Folder(self.staging_bucket, self.event_logs.path.replace("*", "clusters"))

    @property
    def _region_path(self) -> str:
        return f"projects/{self.project}/regions/{self.region}"


def load_settings() -> Settings:
    """The environment that LEAGUE_ENV selects, from the project's settings.toml."""
    name, environments = read_file()
    environment = selected_environment()
    values = pick(environments, environment)
    project = _project(environment, environments)
    runtime = RUNTIMES[values.get("runtime", DEFAULT_RUNTIME)]
    defaults: Environment = {
        "dataset": f"{name}-{environment}".replace("-", "_"),
        "bucket_prefix": _bucket_prefix(name, environment, project),
        "has_history_server": runtime.takes_history_server,
        # Before 3.0 a batch needs the very roles that a cluster does, so clusters add no rights.
        "ephemeral_clusters": not runtime.runs_as_user_by_default,
    }
    given = {_FIELD_OF_KEY.get(key, key): value for key, value in values.items()}
    schedules = read_schedules(environment, values.get("schedules", {}))
    fields = defaults | given
    fields |= {"project": project, "runtime": runtime, "schedules": schedules}
    settings = Settings(
        name=name, environment=environment, all_environments=[*environments], **fields
    )
    _check_combinations(settings)
    return settings


def all_schedules() -> dict[str, list[Schedule]]:
    """By environment. Needs no project."""
    _, environments = read_file()
    return {
        name: read_schedules(name, values.get("schedules", {}))
        for name, values in environments.items()
    }


def saved_options(pipelines: Collection[str], environment: str = "") -> dict[str, Environment]:
    """By pipeline, of an environment or else of the selected one. Needs no project."""
    (_, environments), name = read_file(), environment or selected_environment()
    saved = dict(pick(environments, name).get("pipelines", {}))
    for key in saved:
        if key not in pipelines:  # they would go unused
            raise unknown_key(f"{name}.pipelines", key, "pipeline", pipelines)
    return saved


def _is_protected(values: Environment) -> bool:
    return bool(values.get("protect_data", Settings.protect_data))


def _project(name: str, environments: Mapping[str, Environment]) -> str:
    values = environments[name]
    if "project" not in values and _is_protected(values):
        raise key_error(
            name, "project", "is missing; with protect_data, name a project of its own."
        )
    project: str = values.get("project") or os.environ.get("GOOGLE_CLOUD_PROJECT", "")
    if not project:
        raise key_error(name, "project", "is missing; set it, or GOOGLE_CLOUD_PROJECT.")
    if not RULES["project"].accepts(project):
        expected = RULES["project"].expected
        raise SettingsError(f"GOOGLE_CLOUD_PROJECT is {project!r}, but must be {expected}.")
    for other_name, other in environments.items():
        shared = other_name != name and other.get("project") == project
        if shared and (_is_protected(values) or _is_protected(other)):
            raise key_error(
                name,
                "project",
                f"is {project}, as is {other_name}.project; an environment with protect_data "
                "needs a project of its own, because a job can reach every bucket in its project.",
            )
    return project


def _bucket_prefix(name: str, environment: str, project: str) -> str:
    readable = f"{name}-{environment}-{project}"
    if re.search(r"[.:]", readable) or RESERVED_IN_BUCKET_NAMES.search(readable):
        return f"{name}-{hashlib.sha256(readable.encode()).hexdigest()[:20]}"
    return readable


def _check_combinations(settings: Settings) -> None:
    name = settings.environment
    if settings.has_history_server and not settings.runtime.takes_history_server:
        version = settings.runtime.version
        raise key_error(name, "history_server", f"is true, but runtime {version} cannot use one.")
    if f"/regions/{settings.region}/" not in settings.subnet:
        raise key_error(name, "subnet", f"must be in {name}.region, which is {settings.region}.")
    if settings.state_bucket in (
        settings.code_bucket,
        settings.data_bucket,
        settings.staging_bucket,
    ):
        raise key_error(name, "state_bucket", "is one of the stack's own; name another bucket.")
