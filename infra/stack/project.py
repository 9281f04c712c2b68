"""The project itself: its APIs, its service accounts, and the roles that are granted on it."""

from collections.abc import Sequence
from dataclasses import dataclass

from infra.model.settings import Settings
from infra.stack.bindings import (
    Construct,
    cdktf,
    project_iam_custom_role,
    project_iam_member,
    project_service,
    random_ending,
    service_account,
    service_account_iam_member,
)

CustomRole = project_iam_custom_role.ProjectIamCustomRole

_ALWAYS = (
    "bigquery",
    "bigquerystorage",
    "cloudresourcemanager",
    "compute",
    "dataproc",
    "iam",
    "logging",
    "monitoring",
    "storage",
)


class Apis(Construct):
    def __init__(self, scope: Construct, name: str, *, settings: Settings) -> None:
        super().__init__(scope, name)
        apis = list(_ALWAYS)
        if settings.runtime.runs_as_user_by_default:
            apis.append("dataprocrm")
        if settings.cloud_build:
            apis.append("cloudbuild")
        if settings.schedules:
            apis += ["cloudscheduler", "workflowexecutions", "workflows"]
        if settings.github_repository_id:
            apis += ["iamcredentials", "sts"]
        self.enabled = [
            project_service.ProjectService(
                self,
                api,
                project=settings.project,
                service=f"{api}.googleapis.com",
                disable_on_destroy=False,  # other things in the project may use them
            )
            for api in apis
        ]


@dataclass(frozen=True)
class Principal:
    name: str
    """Known at synth, unlike `member` for an account of the stack's own."""
    member: str

    def grant_id(self, role: str) -> str:
        return f"{self.name}-{role.removeprefix('roles/')}"


class Account(Construct):
    """A service account, without keys."""

    def __init__(self, scope: Construct, name: str, about: str, *, project: "Project") -> None:
        super().__init__(scope, name)
        account_id = project.settings.account(name).partition("@")[0]
        self.resource = service_account.ServiceAccount(
            self,
            "account",
            project=project.settings.project,
            account_id=account_id,
            display_name=account_id,
            description=about,
            depends_on=project.apis.enabled,
        )
        self.principal = Principal(name, self.resource.member)

    def grant(self, principal: Principal, role: str) -> cdktf.TerraformResource:
        return service_account_iam_member.ServiceAccountIamMember(
            self,
            principal.grant_id(role),
            service_account_id=self.resource.name,
            role=role,
            member=principal.member,
        )


class Project(Construct):
    """Holds the roles that Google grants on nothing smaller than a project."""

    def __init__(self, scope: Construct, name: str, *, settings: Settings, apis: Apis) -> None:
        super().__init__(scope, name)
        self.settings, self.apis = settings, apis

    def grant(self, principal: Principal, role: str | CustomRole) -> cdktf.TerraformResource:
        return project_iam_member.ProjectIamMember(
            self,
            principal.grant_id(role if isinstance(role, str) else role.node.id),
            project=self.settings.project,
            role=role if isinstance(role, str) else role.name,
            member=principal.member,
            depends_on=self.apis.enabled,
        )

    def custom_role(self, purpose: str, permissions: Sequence[str]) -> CustomRole:
        ending = random_ending(self, f"{purpose}-id")
        name = f"{self.settings.stack}-{purpose}"
        return CustomRole(
            self,
            purpose,
            project=self.settings.project,
            role_id=f"{name.replace('-', '_')}_{ending}",
            title=name,
            permissions=list(permissions),
            depends_on=self.apis.enabled,
        )


def spread_of(
    scope: Construct, grants: Sequence[cdktf.TerraformResource]
) -> cdktf.TerraformResource:
    """Done a while after the grants are: what relies on them sooner is often refused."""
    stack, seconds = cdktf.TerraformStack.of(scope), "grant_wait_seconds"
    if not stack.node.try_find_child(seconds):
        about = "How long new grants get to spread before anything relies on them."
        cdktf.TerraformVariable(stack, seconds, type="number", default=120, description=about)
    wait = cdktf.DataResource(
        scope,
        "grants-spread",
        triggers_replace={grant.node.id: grant.get_string_attribute("id") for grant in grants},
    )
    wait.add_override("provisioner", [{"local-exec": {"command": f"sleep ${{var.{seconds}}}"}}])
    return wait
