"""Runs that have started: following their output, saying how they went, listing and cancelling."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from job.framework import storage
from job.framework.cli.display import print_table, show_outcomes, show_summary
from job.framework.dataproc.findings import tell
from job.framework.dataproc.properties import dollars
from job.framework.dataproc.report import MAY_HAVE_PUBLISHED, PRINTED_REPORT, Report, read_report
from job.framework.dataproc.request import CLUSTER_IDLE_LIMIT
from job.framework.dataproc.runs import (
    HISTORY_SERVER,
    QUOTA_REMEDY,
    RETRY,
    SUBMITTER,
    Clients,
    Run,
    polls,
)
from job.framework.errors import JobError
from job.framework.google_cloud import GOOGLE_ERRORS, google_errors
from job.framework.terminal import printable

DELETES_ITSELF = (
    f"Dataproc deletes the cluster once it has been idle for {CLUSTER_IDLE_LIMIT.seconds // 60} "
    "minutes."
)
_LATE_ENTRIES = timedelta(minutes=2)
# By a phrase in the reason that Dataproc gives.
_REMEDIES = {
    "ttl exceeded": "It reached its time limit. Raise --time-limit, or --max-executors.",
    "quota": QUOTA_REMEDY,
    "failed to initialize": (
        "That points to missing roles, quota or firewall rules. Run `npx cdktf deploy`, and allow "
        "a few minutes for new roles to spread."
    ),
}


def follow(clients: Clients, run: Run, *, quiet: bool = False) -> tuple[Run, Report]:
    """Shows states and output until the run has ended, however long that takes."""
    output, shown = DriverOutput(clients, quiet=quiet), None
    try:
        # Not the operation's result(), which gives up after 15 minutes while the batch runs on.
        for _ in polls():
            with google_errors(f"follow {run.id}", needs=SUBMITTER):
                run = clients.get(run.id, on_cluster=bool(run.cluster))
            if run.state != shown and not run.ended:
                tell(shown := run.state)
            output.show_new(run)
            if run.ended:
                break
    except JobError as error:
        steps = _next_steps(clients, run)
        raise JobError(f"{error}\nIt may still be running.\n{steps}") from error
    except KeyboardInterrupt:
        if not quiet:
            tell(not_cancelled(clients, run))
        raise
    tell(run.state)
    try:
        return run, read_report(run.report, output.report)
    except JobError as error:
        tell(str(error))
        return run, Report()


def conclude(clients: Clients, run: Run, report: Report, *, as_json: bool) -> None:
    """Shows the summary of a run that published, and raises JobError unless it succeeded."""
    if report.outcomes:
        with suppress(JobError):  # the run's own failure is raised below
            show_outcomes(report.outcomes, as_json)
    elif report.summary:
        show_summary(report.summary, as_json)
    elif run.succeeded:
        tell("The run succeeded, but its summary is not to be had.")
    if clients.settings.history_server:
        tell(f"History Server: {run.history_link or _history_link(clients)}")
    else:
        tell(f"Spark UI: {clients.link(run)}")
    if run.cost:
        tell(f"Cost: about {dollars(run.cost)} at list prices")
    elif not run.cluster:
        tell("Cost: Dataproc has reported no usage so far")
    if not run.succeeded:
        raise JobError("\n".join(_failure(clients, run, report)))


def hand_over(clients: Clients, run: Run, *, as_json: bool) -> None:
    """For --no-wait."""
    tell(_next_steps(clients, run))
    print(json.dumps({"id": run.id, "console": clients.link(run)}) if as_json else run.id)


def not_cancelled(clients: Clients, run: Run) -> str:
    return f"\n{run.id} was not cancelled.\n{_next_steps(clients, run)}"


def _next_steps(clients: Clients, run: Run) -> str:
    batches = clients.settings.command("job.batches")
    return f"Follow it: {batches} logs {run.id}\nCancel it: {batches} cancel {run.id}"


def _failure(clients: Clients, run: Run, report: Report) -> Iterator[str]:
    yield f"{run.id} {'was cancelled' if run.state == 'CANCELLED' else 'failed'}."
    if report.failure:
        yield report.failure
    elif report.outcomes and not report.stage and run.state != "CANCELLED":
        failed = [each.pipeline for each in report.outcomes if each.status == "failed"]
        again = "submit again."
        if schedule := run.labels.get("schedule"):
            start = f"job.batches start {schedule} --date {run.labels.get('day')}"
            again = f"release any new code, and run: {clients.settings.command(start)}"
        yield f"Mend {', '.join(failed)}, then {again}" if failed else run.reason
    elif run.reason:
        yield run.reason
        yield from (remedy for phrase, remedy in _REMEDIES.items() if phrase in run.reason.lower())
    # A failure that the driver explains says for itself what became of the rows.
    if report.summary or report.outcomes or not report.failure or run.state == "CANCELLED":
        yield _fate_of_the_rows(run, report)


def _fate_of_the_rows(run: Run, report: Report) -> str:
    summaries = [report.summary, *(each.summary for each in report.outcomes)]
    if any(summary and summary.changes for summary in summaries):
        return "It was a preview, so nothing was published."
    if report.outcomes:
        built = ", ".join(
            f"{each.pipeline} {each.day or ''}".strip()
            for each in report.outcomes
            if each.status == "built"
        )
        failed = [each.reason for each in report.outcomes if each.status == "failed"]
        doubt = f" {failed[-1]}" if report.stage == "publishing" else ""
        return f"Published: {built or 'none'}.{doubt}"
    if report.summary or run.succeeded:
        where = f" to {report.summary.destination}" if report.summary else ""
        return f"Its rows had already been published{where}."
    if report.stage == "preparing" or not (report.stage or run.has_started):
        return "Nothing was published."
    if report.failure and run.state != "CANCELLED":
        return report.failure
    known = "It was stopped while publishing" if report.stage else "Its driver left no report"
    jobs = f" BigQuery's job history has its jobs under *{run.id}*."
    return f"{known}, {MAY_HAVE_PUBLISHED}{jobs if run.report and report.stage else ''}"


def _history_link(clients: Clients) -> str:
    name, ports = clients.settings.history_cluster, dict[str, str]()
    with suppress(*GOOGLE_ERRORS):
        ports.update(clients.cluster(name).config.endpoint_config.http_ports)
    return ports.get(HISTORY_SERVER) or clients.console(f"clusters/{name}/interfaces")


def list_runs(clients: Clients, limit: int, *, as_json: bool) -> None:
    with google_errors("list runs", needs=SUBMITTER):
        runs = clients.newest(limit)
    if as_json:
        print(json.dumps([_facts(run) for run in runs]))
    elif runs:
        header = ("ID", "STATE", "STARTED (UTC)", "ON", "BUNDLE", "COST", "SCHEDULE")
        shown = len(header) - (not any("schedule" in run.labels for run in runs))
        print_table(header[:shown], (_cells(run)[:shown] for run in runs))
    else:
        tell(f"No runs in {clients.settings.environment} yet.")


def show_run(clients: Clients, run_id: str, *, as_json: bool) -> None:
    run = clients.find(run_id)
    tell(clients.link(run))
    conclude(clients, *follow(clients, run), as_json=as_json)


def cancel_run(clients: Clients, run_id: str) -> None:
    run = clients.find(run_id)
    if run.ended:
        print(f"{run_id} had already ended: {run.state}.")
    else:
        with google_errors(f"cancel {run_id}", needs=SUBMITTER):
            clients.cancel(run)
        print(f"{run_id} is being cancelled.", flush=True)
    # Only its end tells whether the cancellation came in time.
    run, report = follow(clients, run, quiet=True)
    print(printable(_fate_of_the_rows(run, report)))
    if run.cluster == run.id:  # an ephemeral cluster is named after its run
        tell(DELETES_ITSELF)


def _facts(run: Run) -> dict[str, object]:
    return {
        "id": run.id,
        "state": run.state,
        "created": run.created and run.created.isoformat(),
        "cluster": run.cluster,
        "schedule": run.labels.get("schedule"),
        "labels": run.labels,
        "cost": run.cost and round(run.cost, 4),
    }


def _cells(run: Run) -> tuple[str, ...]:
    place = "ephemeral cluster" if run.cluster == run.id else run.cluster or "serverless"
    started = f"{run.created:%Y-%m-%d %H:%M}" if run.created else ""
    cost = dollars(run.cost) if run.cost else ""
    bundle, schedule = (run.labels.get(key, "") for key in ("bundle", "schedule"))
    return run.id, run.state, started, place, bundle, cost, schedule


class DriverOutput:
    def __init__(self, clients: Clients, *, quiet: bool) -> None:
        self._quiet = quiet
        self.report: str | None = None
        self._clients = clients
        self._bytes_read: dict[str, int] = defaultdict(int)
        self._unfinished_line = b""
        self._entries_seen: set[tuple[datetime, str]] = set()
        self._newest_entry: datetime | None = None
        self._failures = 0
        self._complained = False

    def show_new(self, run: Run) -> None:
        """Output that cannot be read is no reason to stop following."""
        try:
            for line in self._logged(run) if run.logs_only else self._stored(run):
                if line.startswith(PRINTED_REPORT + "{"):
                    self.report = line.removeprefix(PRINTED_REPORT)
                elif not self._quiet:
                    tell(f"  | {line}")
            self._failures = 0
        except JobError as error:
            # A single failure is usual: the object was rewritten while it was being read.
            self._failures += 1
            if not self._complained and (self._failures > 2 or run.ended):
                self._complained = True
                tell(f"The driver's output is not shown. {error}")

    def _stored(self, run: Run) -> Iterator[str]:
        if not run.output:
            return
        # Numbered objects, of which the last is rewritten as it grows.
        for part in storage.list_folder(run.output.rpartition("/")[0]):
            if part.path.startswith(f"{run.output}.") and part.size > self._bytes_read[part.path]:
                with storage.open_read(part.path) as file:
                    file.seek(self._bytes_read[part.path])
                    new = file.read()
                self._bytes_read[part.path] += len(new)
                *lines, self._unfinished_line = (self._unfinished_line + new).split(b"\n")
                yield from (line.decode(errors="replace").rstrip("\r") for line in lines)
        if run.ended and self._unfinished_line:
            yield self._unfinished_line.decode(errors="replace")

    def _logged(self, run: Run) -> Iterator[str]:
        since = self._newest_entry or run.created
        if run.state == "PENDING" or not since:
            return
        settings = self._clients.settings
        # Entries arrive late and out of order, so each look overlaps the one before.
        query = (
            f'resource.type="cloud_dataproc_batch" AND resource.labels.batch_id="{run.id}" '
            f'AND resource.labels.location="{settings.region}" '
            f'AND logName="projects/{settings.project}/logs/dataproc.googleapis.com%2Foutput" '
            f'AND timestamp>="{(since - _LATE_ENTRIES).isoformat()}"'
        )
        listing = self._clients.logging.list_entries
        with google_errors("read its log", needs="roles/logging.viewer"):
            entries = RETRY(
                lambda: list(listing(filter_=query, order_by="timestamp asc", page_size=1000))
            )()
        for entry in entries:
            if (entry.timestamp, entry.insert_id) not in self._entries_seen:
                self._entries_seen.add((entry.timestamp, entry.insert_id))
                self._newest_entry = since = max(since, entry.timestamp)
                payload = entry.payload or ""
                text = payload.get("message", "") if isinstance(payload, Mapping) else payload
                yield from str(text).splitlines()
