"""A submission from start to end: check, package, upload, start, follow.

Google's clients are imported only by the steps that go online: a dry run is quicker without them.
"""

from __future__ import annotations

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from infra.model.settings import Settings, project_folder
from job.framework.cli.display import show_outcomes
from job.framework.cli.selection import with_bigquery_names
from job.framework.dataproc.bundle import Bundle, build_bundle, published_bundle
from job.framework.dataproc.checks import input_findings, request_findings
from job.framework.dataproc.contracts import contract_findings
from job.framework.dataproc.findings import Checklist, not_made, problem, tell, warning
from job.framework.dataproc.libraries import gather_libraries
from job.framework.dataproc.options import SubmitOptions
from job.framework.dataproc.request import Submission, batch_id, files_of, title
from job.framework.dataproc.sources import import_findings, left_out_findings, project_files
from job.framework.dataproc.uploads import plan_uploads, upload
from job.framework.engines.jars import are_fetched, named_jars, package_jars
from job.framework.options import Selection
from job.framework.project import all_pipelines, load_failures
from job.framework.running.runner import all_unchanged
from job.framework.running.skipping import Warehouses
from job.framework.summary import Summary
from job.framework.terminal import counted
from job.pipeline import Pipeline

if TYPE_CHECKING:
    from job.framework.dataproc.runs import Clients


def submit(how: SubmitOptions, selection: Selection, settings: Settings) -> None:
    checks = Checklist()
    clients = None if how.dry_run else sign_in(settings, checks)
    submission = _prepare(how, selection, settings, checks, online=clients is not None)
    if clients:
        from job.framework.dataproc.live_checks import check_live

        check_live(submission, clients, checks)
    checks.enforce()
    if clients and _told_nothing_to_do(submission):
        return
    for options in submission.one_run_each:
        sample = " on its sample" if options.uses_sample else ""
        to = options.table_id or options.writing.to
        preview = ", as a preview" if options.writing.preview else ""
        tell(f"{options.pipeline.name}{sample} in {settings.environment}, to {to}{preview}.")
    for outcome in selection.left_out:
        tell(f"{outcome.pipeline} is skipped: it {outcome.reason}.")
    if how.runs_pipelines:
        tell(submission.limits())
    if clients:
        _upload(submission)
    if clients and not how.publish_only:
        from job.framework.dataproc.launch import launch

        launch(submission, clients)
    else:
        _print_request(submission)


def _told_nothing_to_do(submission: Submission) -> bool:
    """Judged by this checkout's code on plain Spark, so for no run of anything else."""
    how, selection = submission.how, submission.selection
    if how.publish_only or how.bundle or submission.engine_setup:
        return False
    if not (outcomes := all_unchanged(selection)):
        return False
    tell("There is nothing to do, so no batch was started.")
    if how.json and not selection.several:
        (options,), (outcome,) = selection.runs, outcomes
        to = options.table_id or options.writing.to
        summary = Summary(pipeline=outcome.pipeline, destination=to, notes=[str(outcome.reason)])
        print(json.dumps(summary.to_json()))
    else:
        show_outcomes(outcomes, how.json)
    return True


def sign_in(settings: Settings, checks: Checklist) -> Clients | None:
    from job.framework.dataproc.runs import Clients

    with checks.step():
        return Clients(settings)
    return None


def _prepare(
    how: SubmitOptions, selection: Selection, settings: Settings, checks: Checklist, *, online: bool
) -> Submission:
    """With the checks that need no network, or only that of the bundle and the inputs."""
    pipelines = {options.pipeline.name: options.pipeline for options in selection.runs}
    if not how.publish_only:  # a saved Batch takes each day as it comes
        selection = replace(selection, runs=[options.dated() for options in selection.runs])
    bundle, uploads = find_bundle(how, [*pipelines.values()], settings, checks, online=online), {}
    selection = within(bundle, selection, checks)
    with checks.step():
        selection = with_bigquery_names(selection, lambda: settings)
    warehouses = Warehouses(selection.runs) if online else None
    for files, options in {files_of(each): each for each in selection.runs}.items():
        with checks.step():
            uploads[files] = plan_uploads(options.inputs, str(settings.uploads))
            checks.run(input_findings(options, warehouses))
    submission = Submission(
        how=how,
        selection=selection,
        settings=settings,
        run_id=batch_id(title(selection)),
        bundle=bundle,
        uploads=uploads,
    )
    checks.run(request_findings(submission))
    return submission


def find_bundle(
    how: SubmitOptions,
    selected: list[Pipeline],
    settings: Settings,
    checks: Checklist,
    *,
    online: bool,
) -> Bundle | None:
    with checks.step():
        if not how.bundle:
            return _package(how, selected, settings, checks)
        if online:
            return published_bundle(how.bundle, str(settings.bundles))
        checks.add(not_made("A bundle cannot be read offline: its jars and image are missing."))
    return None


def within(bundle: Bundle | None, selection: Selection, checks: Checklist) -> Selection:
    """Without the pipelines that are newer than a published bundle, unless that leaves none."""
    known = bundle.pipelines if bundle and bundle.source else []
    runs = [options for options in selection.runs if options.pipeline.name in known]
    if not (bundle and runs):
        return selection
    for options in selection.runs:
        if (name := options.pipeline.name) not in known:
            checks.add(warning(f"Bundle {bundle.hash} has no {name}, so that is not built."))
    left_out = [outcome for outcome in selection.left_out if outcome.pipeline in known]
    return replace(selection, runs=runs, left_out=left_out)


def _package(
    how: SubmitOptions, selected: list[Pipeline], settings: Settings, checks: Checklist
) -> Bundle:
    pipelines = all_pipelines()
    # Any pipeline may be run from a published bundle, and it is not checked again then.
    for_later = how.publish_only or how.release
    checked = list(pipelines.values()) if for_later else selected
    if for_later:
        checks.add(*map(problem, load_failures().values()))
    code, left_out = project_files()
    checks.add(*left_out_findings(code, left_out, [each.name for each in checked]))
    has_image = bool(how.container_image)
    libraries = gather_libraries(project_folder(), settings.runtime.python, has_image=has_image)
    checks.add(*libraries.findings, *import_findings(code, libraries.locked))
    jars = _jars(how, checks)
    checks.run(contract_findings(checked, jars))
    tables = {name: [each.table, *each.needs] for name, each in pipelines.items()}
    return build_bundle(libraries.files | code, jars, tables, how.container_image)


def _jars(how: SubmitOptions, checks: Checklist) -> list[Path]:
    jars: list[Path] = []
    with checks.step():
        jars += named_jars(how.jar)
    if how.dry_run and not are_fetched(how.package, how.repository):
        checks.add(not_made("A dry run fetches no --package, so their jars are missing below."))
    else:
        with checks.step():
            jars += package_jars(how.package, how.repository)
    return jars


def _upload(submission: Submission) -> None:
    assert submission.bundle
    is_new = submission.bundle.publish(str(submission.settings.bundles))
    tell(f"Bundle {'uploaded to' if is_new else 'already at'} {submission.bundle_folder}")
    missing = {k: v for each in submission.uploads.values() for k, v in each.missing().items()}
    if missing:
        megabytes = sum(file.size for file in missing.values()) / 1e6
        tell(f"Uploading {counted(len(missing), 'input file')}, {megabytes:,.1f} MB")
        upload(missing)


def _print_request(submission: Submission) -> None:
    if not submission.how.runs_pipelines:
        print(submission.bundle_hash)
        return
    request = submission.request()
    if submission.how.ephemeral_cluster:
        request = {"cluster": submission.cluster_request(), "job": request}
    if not submission.how.json:
        place = f"{submission.settings.project}, {submission.settings.region}"
        print(f"A dry run. This would start as {submission.run_id} in {place}:")
    print(json.dumps(request, indent=2))
