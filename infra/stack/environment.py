"""One environment's stack: it only wires the constructs together."""

from collections.abc import Sequence

from infra.model import Table
from infra.model.settings import Settings
from infra.safety.losses import Review
from infra.safety.state import local_state_path, state_prefix
from infra.stack.alerts import Alerts
from infra.stack.bindings import Construct, cdktf, provider
from infra.stack.dataset import Dataset
from infra.stack.federation import Federation
from infra.stack.guard import Guard
from infra.stack.history_server import HistoryServer
from infra.stack.identity import Identity
from infra.stack.network import Network
from infra.stack.project import Apis, Project
from infra.stack.schedules import Schedules
from infra.stack.storage import Storage

# The bindings were made for 6.50.0, and the tests run 6.49.2.
_PROVIDER_VERSIONS = ">= 6.49.2, <= 6.50.0"


class EnvironmentStack(cdktf.TerraformStack):
    def __init__(
        self, scope: Construct, *, settings: Settings, tables: Sequence[Table], review: Review
    ) -> None:
        super().__init__(scope, settings.stack)
        self._configure_terraform(settings)
        guard = Guard(self, "guard", review=review)
        apis = Apis(self, "apis", settings=settings)
        project = Project(self, "project", settings=settings, apis=apis)
        network = Network(self, "network", settings=settings, apis=apis)
        storage = Storage(self, "storage", settings=settings, apis=apis, guard=guard)
        dataset = Dataset(
            self, "warehouse", settings=settings, tables=tables, apis=apis, guard=guard
        )
        identity = Identity(self, "identity", project=project, storage=storage, dataset=dataset)
        dataset.revoke_former_grants()
        outputs = {
            "dataset": f"{settings.project}.{dataset.resource.dataset_id}",
            "code_bucket": storage.code.resource.url,
            "data_bucket": storage.data.resource.url,
            "staging_bucket": storage.staging.resource.url,
            "subnet": network.subnet,
            "job_account": identity.job.resource.email,
        }
        if settings.has_history_server:
            history = HistoryServer(
                self, "history", project=project, network=network, logs=storage.staging
            )
            outputs["history_server_url"] = history.url
        if settings.cloud_build:
            outputs["build_account"] = settings.account("build")
        if settings.schedules:
            watched = Schedules(
                self, "schedules", project=project, storage=storage, job=identity.job
            ).workflow_names
            if settings.alert_emails:
                Alerts(self, "alerts", settings=settings, apis=apis, watched=watched)
        if settings.github_repository_id:
            github = Federation(self, "github", project=project, storage=storage, dataset=dataset)
            outputs["release_provider"] = github.provider.name
            outputs["release_account"] = settings.account("release")
        for name, value in outputs.items():
            cdktf.TerraformOutput(self, name, value=value)

    def _configure_terraform(self, settings: Settings) -> None:
        provider.GoogleProvider(self, "google", project=settings.project, region=settings.region)
        self.add_override("terraform.required_providers.google.version", _PROVIDER_VERSIONS)
        if settings.state_bucket:
            cdktf.GcsBackend(self, bucket=settings.state_bucket, prefix=state_prefix(settings))
        else:
            cdktf.LocalBackend(self, path=str(local_state_path(settings)))
