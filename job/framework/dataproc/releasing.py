"""`job.submit --release`: check everything, publish the bundle, and switch the schedules to it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from infra.model.schedules import Schedule
from infra.model.settings import Settings
from job.framework import storage
from job.framework.cli.selection import with_bigquery_names
from job.framework.dataproc import schedules
from job.framework.dataproc.bundle import Bundle
from job.framework.dataproc.checks import label_findings, request_findings
from job.framework.dataproc.findings import Checklist, Finding, misuse, tell, warning
from job.framework.dataproc.options import SubmitOptions
from job.framework.dataproc.report import BRIEF_OPTION
from job.framework.dataproc.request import Submission
from job.framework.dataproc.submission import find_bundle, sign_in, within
from job.framework.errors import JobError, UsageError
from job.framework.graph import require_no_cycle
from job.framework.options import DATE_IN_PATH
from job.framework.storage.search import find_files
from job.framework.terminal import counted

if TYPE_CHECKING:
    from job.framework.dataproc.runs import Clients

# A workflow holds a release's bytes, then its parsed form, within 512 KB of variables.
_MAX_BYTES = 200_000
_WORKFLOW_LABELS = ("schedule", "day")


def release(how: SubmitOptions, settings: Settings) -> None:
    if not settings.schedules:
        raise UsageError(
            f"{settings.environment} has no schedule to release to. Add one under "
            f"[{settings.environment}.schedules.NAME] in settings.toml, or check LEAGUE_ENV."
        )
    checks = Checklist()
    clients = None if how.dry_run else sign_in(settings, checks)
    bundle = find_bundle(how, [], settings, checks, online=clients is not None)
    current = earlier = None
    if clients and bundle:
        with checks.step():
            current = schedules.newest_release(settings)
            earlier = schedules.newest_release(settings, bundle.hash) if how.bundle else None
    submissions: list[Submission] = []
    if earlier and earlier.fits_the_stack(settings):
        # The checkout, with its newer graph and options, is what a rollback gets away from.
        new = earlier
        checks.add(warning("Its selections and options are those of its last release."))
    else:
        new, submissions = _plan(how, bundle, settings, checks)
    if clients and bundle:
        _check_live(bundle, submissions, clients, checks)
    checks.enforce("Nothing was released")
    for schedule, submission in zip(settings.schedules, submissions, strict=False):
        names = ", ".join(options.pipeline.name for options in submission.selection.runs)
        often = f"about {counted(schedule.cron.turns_a_year, 'time')} a year"
        tell(f"{schedule.name} builds {names}, {'once resumed' if schedule.paused else often}.")
        tell(f"  Each turn is a batch, even with nothing new. {submission.limits()}")
    if clients and bundle:
        bundle.publish(str(settings.bundles))
        if new != current:
            schedules.make_current(new, settings)
        tell(f"The schedules of {settings.environment} now run bundle {new.bundle}.")
        if current and current.bundle != new.bundle:
            back = settings.command(f"job.submit --release --bundle {current.bundle}")
            tell(f"To go back: {back}")
    else:
        tell("A dry run: nothing was released.")
    print(json.dumps(json.loads(new.to_bytes()), indent=2) if how.json else new.bundle)


def _plan(
    how: SubmitOptions, bundle: Bundle | None, settings: Settings, checks: Checklist
) -> tuple[schedules.Release, list[Submission]]:
    with checks.step():
        require_no_cycle()
    if bundle and not bundle.knows(BRIEF_OPTION):
        checks.add(misuse(f"Bundle {bundle.hash} is older than schedules. Release a newer one."))
    submissions, entries = [], {}
    for schedule in settings.schedules:
        with checks.step():
            own, selection = schedules.scheduled(schedule, settings.environment)
            submission = Submission(
                how=replace(own, publish_only=True, bundle=how.bundle),
                selection=with_bigquery_names(within(bundle, selection, checks), lambda: settings),
                settings=settings,
                run_id=schedule.name,
                bundle=bundle,
            )
            findings = [*request_findings(submission), *_findings(schedule, submission)]
            checks.add(*(replace(each, text=f"{schedule.name}: {each.text}") for each in findings))
            options = schedules.options_digest(schedule, settings)
            entries[schedule.name] = {"batch": submission.request(), "options": options}
            submissions.append(submission)
    bundle_hash = submissions[0].bundle_hash if submissions else ""
    new = schedules.Release(
        bundle=bundle_hash, stack=schedules.stack_digest(settings), schedules=entries
    )
    if len(new.to_bytes()) > _MAX_BYTES:
        checks.add(misuse("The schedules' options are too long for a workflow. Name fewer paths."))
    return new, submissions


def _findings(schedule: Schedule, submission: Submission) -> Iterator[Finding]:
    own = submission.own_labels | dict.fromkeys(_WORKFLOW_LABELS, "")
    yield from label_findings(own, dict(submission.how.label))
    for outcome in submission.selection.left_out:
        yield warning(f"{outcome.pipeline} will be skipped: it {outcome.reason}.")
    hours = submission.how.time_limit.total_seconds() / 3600
    if submission.settings.alert_emails and hours > schedule.deadline_hours:
        yield warning("A run may be reported as late within its time limit. Raise deadline_hours.")


def _check_live(
    bundle: Bundle, submissions: list[Submission], clients: Clients, checks: Checklist
) -> None:
    from job.framework.dataproc.live_checks import table_problems
    from job.framework.dataproc.workflows import deploy_findings

    checks.add(*deploy_findings(clients))
    tables = {
        f"{clients.settings.dataset_id}.{table.name}": table
        for pipeline in bundle.pipelines
        for table in bundle.tables(pipeline)
    }
    runs = [options for each in submissions for options in each.selection.runs]
    for options in runs:
        with checks.step():
            written, *_ = bundle.tables(options.pipeline.name)
            tables |= {options.table_id: written} if options.table_id else {}
    # Unlike a submission, it stops where it may not look: nobody would be there to see it fail.
    with checks.step():
        checks.add(*table_problems(tables))
    for path in dict.fromkeys(path for options in runs for path in options.paths):
        try:
            if storage.is_remote(path) and DATE_IN_PATH not in path:
                find_files([path])
        except JobError as error:  # its files may be yet to come, or hidden from this account
            checks.add(warning(f"An input could not be seen from here. {error}"))
