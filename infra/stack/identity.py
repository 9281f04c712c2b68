"""Who may do what: the job's account, those who submit, and the build account."""

from functools import cached_property

from infra.stack.bindings import Construct
from infra.stack.dataset import Dataset
from infra.stack.project import Account, CustomRole, Principal, Project
from infra.stack.storage import Storage


class Identity(Construct):
    def __init__(
        self, scope: Construct, name: str, *, project: Project, storage: Storage, dataset: Dataset
    ) -> None:
        super().__init__(scope, name)
        self._settings = settings = project.settings
        self._project, self._storage, self._dataset = project, storage, dataset
        self.job = Account(self, "job", "Runs the pipelines on Dataproc.", project=project)
        self._may_run_machines(self.job.principal)
        self._may_run_pipelines(self.job.principal)
        for email in dict.fromkeys(settings.cluster_accounts):
            self._may_run_pipelines(Principal(f"cluster-{email}", f"serviceAccount:{email}"))
        for member in dict.fromkeys(settings.submitters):
            submitter = Principal(f"submitter-{member}", member)
            self._may_submit(submitter)
            # For `job.run --to bigquery`. Whoever may act as the job can do this already.
            self._may_use_tables(submitter)
            if settings.schedules:  # to see them, and to start one by hand
                project.grant(submitter, "roles/cloudscheduler.viewer")
                project.grant(submitter, "roles/workflows.invoker")
        if settings.cloud_build:
            build = Account(
                self,
                "build",
                "Publishes bundles and submits them from Cloud Build.",
                project=project,
            )
            self._may_submit(build.principal)
            # To check the live table before submitting.
            dataset.grant(build.principal, "roles/bigquery.metadataViewer")
            project.grant(build.principal, "roles/logging.logWriter")

    def _may_run_machines(self, account: Principal) -> None:
        serverless = self._settings.runtime.runs_as_user_by_default
        if serverless:
            self._project.grant(account, "roles/dataproc.serverlessNode")
            # Hadoop's connector asks for the bucket itself, which only the worker role covers.
            for bucket in (self._storage.code, self._storage.data, self._storage.staging):
                bucket.grant(account, "roles/storage.legacyBucketReader")
        if not serverless or self._settings.ephemeral_clusters:
            self._project.grant(account, "roles/dataproc.worker")

    def _may_run_pipelines(self, account: Principal) -> None:
        storage = self._storage
        storage.code.grant(account, "roles/storage.objectViewer")
        storage.data.grant(account, "roles/storage.objectUser")
        storage.staging.grant(account, "roles/storage.objectAdmin")
        self._may_use_tables(account)

    def _may_use_tables(self, account: Principal) -> None:
        # On the dataset rather than its tables, since a run creates a staging table there.
        self._dataset.grant(account, "roles/bigquery.dataEditor")
        self._project.grant(account, "roles/bigquery.jobUser")
        # To read a table as an input, through the Storage Read API.
        self._project.grant(account, "roles/bigquery.readSessionUser")

    def _may_submit(self, submitter: Principal) -> None:
        settings, storage = self._settings, self._storage
        self._project.grant(submitter, "roles/dataproc.serverlessEditor")
        if self._cluster_user:
            self._project.grant(submitter, self._cluster_user)
        self.job.grant(submitter, "roles/iam.serviceAccountUser")
        for bucket in (storage.code, storage.data):
            # Uploads are named by their content, so nobody needs to overwrite or delete one.
            bucket.grant(submitter, "roles/storage.objectCreator")
        for bucket in (storage.code, storage.data, storage.staging):
            bucket.grant(submitter, "roles/storage.objectViewer")
        if not settings.runtime.takes_staging_bucket:
            self._project.grant(submitter, "roles/logging.viewer")  # the driver's only output
        # To check the subnet and the quota before submitting.
        self._project.grant(submitter, "roles/compute.networkViewer")

    @cached_property
    def _cluster_user(self) -> CustomRole | None:
        """Every role of Google's that may use a cluster may also delete it."""
        settings, rights = self._settings, []
        runs_jobs = settings.ephemeral_clusters or settings.cluster_accounts
        if runs_jobs or settings.has_history_server:
            rights += ["clusters.get", "clusters.use"]
        if runs_jobs:
            rights += ["jobs.cancel", "jobs.create", "jobs.get", "jobs.list"]
        if settings.ephemeral_clusters:
            rights.append("clusters.create")
            # This right holds for every cluster. Without it, an ephemeral one ends once it is idle.
            if not settings.has_history_server:
                rights.append("clusters.delete")
        permissions = [f"dataproc.{right}" for right in rights]
        return self._project.custom_role("clusters", permissions) if rights else None
