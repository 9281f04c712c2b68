"""The checks of a submission that ask Dataproc nothing: its places, options, bundle and inputs."""

import re
from collections.abc import Iterator, Mapping

from infra.model.settings_file import LABEL_KEY, LABEL_VALUE
from job.framework import storage
from job.framework.dataproc.findings import Checklist, Finding, misuse, not_made, problem, warning
from job.framework.dataproc.jar_contents import image_scala, jar_findings, scala_findings
from job.framework.dataproc.properties import batch_property_findings, cluster_property_findings
from job.framework.dataproc.request import MAX_LABEL, Submission
from job.framework.dataproc.schedules import repetition_faults, selection_faults
from job.framework.destinations.choice import require_valid_destination
from job.framework.options import DATE_IN_PATH, RunOptions
from job.framework.reading.plan import plan_inputs
from job.framework.running.loads import Load, plan_load
from job.framework.running.skipping import Warehouses, written_by
from job.framework.terminal import counted

_MAX_LABELS = 32


def request_findings(submission: Submission) -> list[Finding]:
    checks = Checklist()
    for options in submission.selection.runs:
        checks.run(_place_findings(options))
    checks.run(_bundle_findings(submission))
    if submission.selection.runs or submission.selection.left_out:
        checks.run(_request_findings(submission))
    return checks.findings


def _place_findings(options: RunOptions) -> Iterator[Finding]:
    to, rejects = options.writing.to, options.reading.rejects
    if rejects and not storage.is_remote(rejects):
        yield misuse(f"--rejects {rejects} is out of Dataproc's reach. Use gs://.")
    if options.source not in ("", "bigquery"):
        yield misuse(f"--from {options.source} is out of Dataproc's reach. Use bigquery.")
    if options.writing.to_bigquery or storage.is_remote(to):
        require_valid_destination(options)
    else:
        yield misuse(
            f"--to {to} is on this machine, out of Dataproc's reach. Use bigquery, or a gs:// file."
        )


def _bundle_findings(submission: Submission) -> Iterator[Finding]:
    bundle, runtime = submission.bundle, submission.settings.runtime
    if bundle is None:
        return
    if submission.selection.several and not bundle.knows("--pipeline-run"):
        yield misuse(f"Bundle {bundle.hash} runs one pipeline at a time. Name one alone.")
    for options in submission.selection.runs:
        for option in bundle.unknown_options(submission.run_arguments(options), options.pipeline):
            yield misuse(f"Bundle {bundle.hash} has no {option}. Drop it, or run another bundle.")
    jars = list(bundle.jars.values())
    yield from jar_findings(jars)
    if submission.how.ephemeral_cluster:
        image = runtime.cluster_image
        yield from scala_findings(jars, image_scala(image), f"cluster image {image}")
    elif not submission.cluster:  # an existing cluster's image has to be asked for
        yield from scala_findings(jars, runtime.scala, f"runtime {runtime.version}")
    if submission.cluster and bundle.container_image:
        yield misuse(f"Bundle {bundle.hash} needs its container image, which only a batch can use.")


def _request_findings(submission: Submission) -> Iterator[Finding]:
    how, settings = submission.how, submission.settings
    yield from map(problem, selection_faults(submission.selection))
    yield from label_findings(submission.own_labels, dict(how.label))
    if submission.cluster:
        yield from cluster_property_findings(submission.properties)
    else:
        yield from batch_property_findings(submission.properties, settings.runtime)
    if how.ephemeral_cluster and not settings.ephemeral_clusters:
        yield misuse(
            f"The job's account may not run a cluster in {settings.environment}. Set "
            "ephemeral_clusters = true in settings.toml, and run `npx cdktf deploy`."
        )
    if how.publish_only:
        yield from map(warning, repetition_faults(submission.selection, settings.environment))


def input_findings(options: RunOptions, warehouses: Warehouses | None) -> Iterator[Finding]:
    """Of the files that the run will read. Offline there are no `warehouses` to tell which."""
    if any(DATE_IN_PATH in path for path in options.paths):
        return
    if not warehouses and any(map(storage.is_remote, options.paths)):
        yield not_made("Inputs on gs:// cannot be read offline, so no input was parsed.")
        return
    load, kind = Load(options=options), problem
    if options.table_id and options.pipeline.takes_files_once:
        if warehouses:
            load = plan_load(options, warehouses.stored(written_by(options)), {})
        elif options.pipeline.incremental:
            yield not_made(f"Offline, nothing tells which files are new to {options.table_id}.")
            return
        else:  # an Append passes over the files that it has, bad records and all
            kind = warning
    plans = [] if load.has_no_new_file else plan_inputs(load.options, load.new_files)
    bad = [reject for plan in plans for reject in plan.head_rejects]
    if len(bad) > options.reading.max_rejects:
        yield kind(
            f"The start of the input alone has {counted(len(bad), 'bad record')}:\n"
            + "".join(f"  {reject}\n" for reject in bad[:5])
            + "Correct the file, or raise --max-rejects. `python -m job.run` lists them all."
        )


def label_findings(own: Mapping[str, str], given: Mapping[str, str]) -> Iterator[Finding]:
    for key in sorted(own.keys() & given.keys()):
        yield misuse(f"The label {key} is set for you; give --label another key.")
    labels = {**given, **own}
    if len(labels) > _MAX_LABELS:
        yield misuse(f"{len(labels)} labels, but Dataproc takes {_MAX_LABELS}; drop some.")
    for key, value in labels.items():
        valid = re.fullmatch(LABEL_KEY, key) and (not value or re.fullmatch(LABEL_VALUE, value))
        if not valid or key.startswith("goog-"):
            yield misuse(
                f"Dataproc would refuse the label {key}={value}. Use at most {MAX_LABEL} "
                "lower-case letters, digits and inner hyphens; a key starts with a letter, "
                "and not with goog-."
            )
