"""Runs with no laptop: Cloud Scheduler fires a workflow, which starts a batch and follows it."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path

from infra.model.schedules import Schedule
from infra.model.settings import Settings
from infra.stack.bindings import Construct, address, cdktf, literal, workflows_workflow
from infra.stack.bindings import cloud_scheduler_job as scheduler
from infra.stack.project import Account, Project, spread_of
from infra.stack.storage import Storage

SOURCE = Path(__file__).with_name("workflow.yaml")
_CONSOLE = "https://console.cloud.google.com"


class Schedules(Construct):
    def __init__(
        self, scope: Construct, name: str, *, project: Project, storage: Storage, job: Account
    ) -> None:
        super().__init__(scope, name)
        self._settings = settings = project.settings
        self._trigger = Account(
            self, "trigger", "Lets Cloud Scheduler start the workflows.", project=project
        )
        self._runner = Account(
            self,
            "runner",
            "Starts the released batches from the workflows, and follows them.",
            project=project,
        )
        runner = self._runner.principal
        grants = [
            project.grant(self._trigger.principal, "roles/workflows.invoker"),
            project.grant(runner, "roles/dataproc.serverlessEditor"),
            job.grant(runner, "roles/iam.serviceAccountUser"),
            storage.code.grant(runner, "roles/storage.objectViewer"),  # the release
        ]
        storage.staging.grant(runner, "roles/storage.objectViewer")  # why a run failed
        if settings.has_history_server:  # a batch names that cluster
            rights = ["dataproc.clusters.get", "dataproc.clusters.use"]
            grants.append(project.grant(runner, project.custom_role("history", rights)))
        # Google also needs that time to create the Workflows service agent in a new project.
        self._ready = spread_of(self, grants)
        self.workflow_names: dict[str, list[str]] = {}
        for schedule in settings.schedules:
            self._add(schedule, "run", schedule.cron.line, {})
            if settings.alert_emails and not schedule.paused:
                hourly = f"{schedule.cron.line.split()[0]} * * * *"
                self._add(schedule, "watch", hourly, {"ACTIVE_SINCE": self._since(schedule)})

    def _add(self, schedule: Schedule, task: str, cron: str, variables: dict[str, str]) -> None:
        """A workflow, and the job of the same name that fires it."""
        settings = self._settings
        # No schedule's name has an underscore.
        ending = "" if task == "run" else f"_{task}"
        name = settings.workflow(schedule) + ending
        facts = json.dumps({"task": task, **_facts(schedule, settings)}, separators=(",", ":"))
        workflow = workflows_workflow.WorkflowsWorkflow(
            self,
            f"{schedule.name}{ending}-workflow",
            project=settings.project,
            region=settings.region,
            name=name,
            labels=settings.labels,
            service_account=self._runner.resource.name,
            user_env_vars={"SCHEDULE": facts, **variables},
            deletion_protection=False,  # it holds no data
            depends_on=[self._ready],
        )
        # As an override, since cdktf would take the source's expressions for Terraform's.
        workflow.add_override("source_contents", literal(SOURCE.read_text("utf-8")))
        scheduler.CloudSchedulerJob(
            self,
            f"{schedule.name}{ending}-job",
            project=settings.project,
            region=settings.region,
            name=name,
            schedule=cron,
            time_zone=schedule.time_zone,
            paused=schedule.paused,
            # Within ten minutes. A firing that is repeated finds the batch of the first.
            retry_config=scheduler.CloudSchedulerJobRetryConfig(
                retry_count=5, min_backoff_duration="15s"
            ),
            http_target=scheduler.CloudSchedulerJobHttpTarget(
                http_method="POST",
                uri=f"https://workflowexecutions.googleapis.com/v1/{workflow.id}/executions",
                headers={"Content-Type": "application/json"},
                body=base64.b64encode(json.dumps({"argument": "{}"}).encode()).decode(),
                oauth_token=scheduler.CloudSchedulerJobHttpTargetOauthToken(
                    service_account_email=self._trigger.resource.email
                ),
            ),
        )
        self.workflow_names.setdefault(schedule.name, []).append(name)

    def _since(self, schedule: Schedule) -> str:
        """When it was deployed with these times, or resumed. No run was due before."""
        since = cdktf.DataResource(
            self,
            f"{schedule.name}-since",
            triggers_replace={"cron": schedule.cron.line, "time_zone": schedule.time_zone},
            depends_on=[self._ready],
        )
        since.add_override("input", '${replace(timestamp(), "Z", ".000000Z")}')
        since.add_override("lifecycle", {"ignore_changes": ["input"]})
        return f"${{{address(since)}.output}}"


def _facts(schedule: Schedule, settings: Settings) -> dict[str, object]:
    cron, workflow, region = schedule.cron, settings.workflow(schedule), settings.region
    labels = {"app": settings.app, "environment": settings.environment, "schedule": schedule.name}
    objects = "https://storage.googleapis.com/storage/v1/b/{}/o".format
    return {
        "name": schedule.name,
        "workflow": workflow,
        "project": settings.project,
        "time_zone": schedule.time_zone,
        "deadline_hours": schedule.deadline_hours,
        # For each minute of an hour, how long ago the last listed one was.
        "minutes_late": {
            f"{minute:02}": min((minute - listed) % 60 for listed in cron.minutes)
            for minute in range(60)
        },
        "hours": _as_in_a_date(cron.hours),
        "days": _as_in_a_date(cron.days),
        "months": _as_in_a_date(cron.months),
        "weekdays": cron.weekdays,
        "dataproc": "https://dataproc.googleapis.com/v1/",
        "batches": f"projects/{settings.project}/locations/{region}/batches",
        "filter": " AND ".join(f"labels.{key} = {value}" for key, value in labels.items()),
        "succeeded_on": ' AND state = SUCCEEDED AND labels.day = "DAY"',
        "code_objects": objects(settings.releases.bucket),
        "releases": settings.releases.path,
        "staging_bucket": settings.summaries.bucket,
        "staging_objects": objects(settings.summaries.bucket),
        "summaries": settings.summaries.path,
        "console": f"{_CONSOLE}/dataproc/batches/{region}",
        "executions": f"{_CONSOLE}/workflows/workflow/{region}/{workflow}/executions",
        "how_to_release": f"Run `{settings.command('job.submit --release')}`.",
    }


def _as_in_a_date(numbers: Sequence[int]) -> list[str]:
    return [f"{number:02}" for number in numbers]
