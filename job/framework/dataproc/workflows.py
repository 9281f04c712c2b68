"""The deployed schedules: how each last went and when it is next due, and starting one by hand."""

import datetime as dt
import json
import secrets
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from zoneinfo import ZoneInfo

from google.api_core.exceptions import NotFound

from infra.model.schedules import Schedule
from job.framework.cli.display import print_table
from job.framework.dataproc.findings import Finding, not_made, tell, warning
from job.framework.dataproc.monitoring import hand_over, show_run
from job.framework.dataproc.runs import SUBMITTER, Clients, Run, polls
from job.framework.dataproc.schedules import Release, newest_release
from job.framework.errors import JobError, UsageError
from job.framework.google_cloud import google_errors
from job.framework.terminal import one_line, printable

_NOT_AS_DECLARED = "It is not deployed as settings.toml has it. Run `npx cdktf deploy`."


def list_schedules(clients: Clients, *, as_json: bool) -> None:
    settings = clients.settings
    release = newest_release(settings) if settings.schedules else None
    with google_errors("look up the schedules", needs=SUBMITTER):
        statuses = [_status(clients, each, release) for each in settings.schedules]
    if as_json:
        print(json.dumps(statuses))
    elif statuses:
        header = ("SCHEDULE", "LAST RESULT", "STARTED", "NEXT", "TIME ZONE", "RELEASE")
        print_table(header, map(_cells, statuses, settings.schedules))
        for status in statuses:
            notes = status["notes"]
            if status["last_message"] and status["last_result"] != "SUCCEEDED":
                notes = [f"Its last turn said: {status['last_message']}", *notes]
            for note in notes:
                print(printable(f"{status['name']}: {note}"))
    else:
        tell(f"{settings.environment} has no schedules in settings.toml.")


def start_schedule(
    clients: Clients, name: str, day: dt.date | None, *, wait: bool, as_json: bool
) -> None:
    """Through its workflow, so that it runs the release, yields and alerts as any other turn."""
    settings = clients.settings
    schedules = {each.name: each for each in settings.schedules}
    if name not in schedules:
        raise UsageError(
            f"{settings.environment} has no schedule {one_line(name)}. "
            f"settings.toml holds: {', '.join(schedules) or 'none'}."
        )
    workflow = settings.workflow(schedules[name])
    now = dt.datetime.now(ZoneInfo(schedules[name].time_zone))
    # Chosen here, so that a repeated request means the same batch.
    stamp = f"{now:%Y%m%d-%H%M}-{secrets.token_hex(2)}"
    run_id, path = f"{workflow}-{stamp}", f"v1/{clients.parent}/workflows/{workflow}/executions"
    body = {"argument": json.dumps({"stamp": stamp, "day": str(day or now.date())})}
    with google_errors(f"start {name}", needs=SUBMITTER):
        try:
            execution = clients.rest("workflowexecutions", path, body)
        except NotFound:
            raise JobError(
                f"The schedule {name} is not deployed. Run `npx cdktf deploy`."
            ) from None
        for _ in polls():
            execution = clients.rest("workflowexecutions", f"v1/{execution['name']}")
            with suppress(NotFound):
                clients.get(run_id)
                break
            if (ending := _ending(execution))[0] != "RUNNING":
                raise JobError(ending[1] or f"The workflow was {execution['state']}.")
    tell(f"Started {run_id}")
    if wait:
        show_run(clients, run_id, as_json=as_json)
    else:
        hand_over(clients, Run(id=run_id), as_json=as_json)


def deploy_findings(clients: Clients) -> Iterator[Finding]:
    """A schedule that was released but never deployed does not run, and no alert says so."""
    try:
        with google_errors("see whether the schedules are deployed"):
            for schedule in clients.settings.schedules:
                if not _is_as_declared(_scheduler_job(clients, schedule), schedule):
                    yield warning(f"{schedule.name}: {_NOT_AS_DECLARED}")
    except JobError as error:
        yield not_made(str(error))


def _scheduler_job(clients: Clients, schedule: Schedule) -> dict[str, Any]:
    path = f"v1/{clients.parent}/jobs/{clients.settings.workflow(schedule)}"
    with suppress(NotFound):
        return clients.rest("cloudscheduler", path)
    return {"state": "NOT_DEPLOYED"}


def _is_as_declared(job: dict[str, Any], schedule: Schedule) -> bool:
    deployed = (job.get("schedule"), job.get("timeZone"), job["state"] == "PAUSED")
    return deployed == (schedule.cron.line, schedule.time_zone, schedule.paused)


def _status(clients: Clients, schedule: Schedule, release: Release | None) -> dict[str, Any]:
    name, last = clients.settings.workflow(schedule), dict[str, Any]()
    job = _scheduler_job(clients, schedule)
    with suppress(NotFound):
        newest = f"v1/{clients.parent}/workflows/{name}/executions?view=FULL&pageSize=1"
        last = next(iter(clients.rest("workflowexecutions", newest).get("executions", ())), {})
    notes = [] if _is_as_declared(job, schedule) else [_NOT_AS_DECLARED]
    release = release if release and schedule.name in release.schedules else None
    if not release:
        command = clients.settings.command("job.submit --release")
        notes.append(f"It has no release. Run `{command}`.")
    elif not release.is_up_to_date(schedule, clients.settings):
        notes.append("Its release was made with other settings than these.")
    result, message = _ending(last) if last else (None, None)
    return {
        "name": schedule.name,
        "state": job["state"],
        "next": job.get("scheduleTime") if job["state"] == "ENABLED" else None,
        "last_started": last.get("startTime"),
        "last_result": result,
        "last_message": message,
        "bundle": release.bundle if release else None,
        "notes": notes,
    }


def _ending(execution: dict[str, Any]) -> tuple[str, str | None]:
    """RUNNING, SUCCEEDED, FAILED, CANCELLED or YIELDED, and the workflow's message."""
    if execution["state"] == "SUCCEEDED":
        result = json.loads(execution["result"])
        return result["state"], result["message"]
    if execution["state"] in ("ACTIVE", "QUEUED"):
        return "RUNNING", None
    raised = json.loads(execution.get("error", {}).get("payload") or "null")
    return execution["state"], raised.get("message") if isinstance(raised, dict) else raised


def _cells(status: dict[str, Any], schedule: Schedule) -> tuple[str, ...]:
    def local(moment: str | None) -> str:
        zone = ZoneInfo(schedule.time_zone)
        return f"{dt.datetime.fromisoformat(moment).astimezone(zone):%F %H:%M}" if moment else ""

    return (
        schedule.name,
        status["last_result"] or "none yet",
        local(status["last_started"]),
        local(status["next"]) or status["state"].lower().replace("_", " "),
        schedule.time_zone,
        status["bundle"] or "none",
    )
