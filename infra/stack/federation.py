"""Lets the main branch of one GitHub repository release, with no key."""

from infra.stack.bindings import Construct, random_ending
from infra.stack.bindings import iam_workload_identity_pool as pools
from infra.stack.bindings import iam_workload_identity_pool_provider as providers
from infra.stack.dataset import Dataset
from infra.stack.project import Account, Principal, Project
from infra.stack.storage import Storage


class Federation(Construct):
    def __init__(
        self, scope: Construct, name: str, *, project: Project, storage: Storage, dataset: Dataset
    ) -> None:
        super().__init__(scope, name)
        settings = project.settings
        repository = settings.github_repository_id
        pool = pools.IamWorkloadIdentityPool(
            self,
            "pool",
            project=settings.project,
            workload_identity_pool_id=f"github-{random_ending(self, 'chance')}",
            display_name=settings.stack,
            depends_on=project.apis.enabled,
        )
        self.provider = providers.IamWorkloadIdentityPoolProvider(
            self,
            "provider",
            project=settings.project,
            workload_identity_pool_id=pool.workload_identity_pool_id,
            workload_identity_pool_provider_id="actions",
            oidc=providers.IamWorkloadIdentityPoolProviderOidc(
                issuer_uri="https://token.actions.githubusercontent.com"
            ),
            attribute_mapping={
                "google.subject": "assertion.sub",
                "attribute.repository_id": "assertion.repository_id",
            },
            # By id, since a name can pass to a stranger. And by event, since some that a stranger
            # can cause, such as pull_request_target, also run as main.
            attribute_condition=(
                f"assertion.repository_id == '{repository}' && assertion.ref == 'refs/heads/main' "
                "&& assertion.event_name in ['push', 'workflow_dispatch']"
            ),
        )
        account = Account(
            self,
            "release",
            "Publishes bundles and releases them from GitHub Actions.",
            project=project,
        )
        member = (
            f"principalSet://iam.googleapis.com/{pool.name}/attribute.repository_id/{repository}"
        )
        account.grant(Principal("github", member), "roles/iam.workloadIdentityUser")
        # A release is a new object, so nothing need be overwritten.
        storage.code.grant(account.principal, "roles/storage.objectCreator")
        storage.code.grant(account.principal, "roles/storage.objectViewer")
        dataset.grant(account.principal, "roles/bigquery.metadataViewer")
