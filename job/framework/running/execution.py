"""One run: files -> typed records (+ rejects) -> transform -> contract -> staging -> publish."""

from __future__ import annotations

import datetime as dt
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from infra.model import Merge, References, Replace, Snapshot, Table
from job.framework import storage
from job.framework.destinations.base import Destination, Staged
from job.framework.engines.common import is_embedded
from job.framework.engines.failures import engine_failures
from job.framework.errors import JobError
from job.framework.options import RunOptions
from job.framework.plans.combining import require_row_by_row
from job.framework.plans.contract import no_records, require_fit, require_load_fits, usual_layout
from job.framework.plans.lineage import marks_in_text
from job.framework.plans.transform import Transform, transformed
from job.framework.progress import Progress, progress_bar
from job.framework.reading import plan
from job.framework.running.audit import audit
from job.framework.running.checks import judge_checks
from job.framework.running.groups import groups_of
from job.framework.running.loads import Load
from job.framework.running.staging import DEFAULT_REJECTS_FOLDER, Output, stage_output
from job.framework.running.table_inputs import read_tables
from job.framework.schemas import bigquery_columns
from job.framework.summary import Summary
from job.framework.warehouses.base import Warehouse, as_declared
from job.pipeline import Input, Pipeline


def execute(
    spark: SparkSession | None,
    options: RunOptions,
    destination: Destination,
    scratch_root: str,
    plans: Sequence[plan.InputPlan],
    *,
    warehouse: Warehouse | None = None,
    run_id: str,
    load: Load | None = None,
    before_publishing: Callable[[], None] = lambda: None,
) -> Summary:
    """`scratch_root` is a folder that the driver and every executor can reach.

    A plain load without checks needs no `spark`.
    """
    started, now, pipeline = time.monotonic(), dt.datetime.now(dt.UTC), options.pipeline
    run_time = dt.datetime.combine(options.date, dt.time(), dt.UTC) if options.date else now
    planned = load or Load(options=options)
    is_snapshot = isinstance(pipeline.table.write, Snapshot)
    if pipeline.transform is None:
        require_load_fits(pipeline)

    def build(scratch: str, progress: Progress, *, whole: bool) -> Summary:
        tables: Mapping[str, DataFrame] = {}
        transform = None
        if spark and warehouse:
            progress.step("Reading tables")
            tables = read_tables(spark, pipeline, warehouse, f"{scratch}/tables", whole=whole)
        if spark:
            require_row_by_row(pipeline, spark)
        settled: Transform | None = None
        rule = pipeline.table.write
        newest = rule if isinstance(rule, Merge) and rule.newest else None
        # Reading has settled the keys of a plain load, though not by the day.
        if spark and (pipeline.transform or (newest and newest.per_day)):
            settled = transform = partial(_transform, spark, pipeline, run_time, tables)
            if newest:
                settled = partial(_newest_rows, newest, transform)
        to_read = plans
        if groups := groups_of(pipeline, plans, scratch):
            to_read = [groups.plan_with_paths(), *plans[1:]]
            settled = groups.before(spark, settled) if spark and settled else None
        output = stage_output(
            spark, options, to_read, settled, run_id=run_id, scratch=scratch, progress=progress
        )
        output = groups.after(output) if groups else output
        _require_whole_groups(pipeline, plans, output)
        progress.step("Checking the rows")
        checked = audit(spark, pipeline, output.parts, scratch)
        staged = Staged(
            spark,
            pipeline.table,
            run_id,
            output.parts,
            checked.rows,
            options,
            output.absent,
            transform,
            planned.origin,
            planned.anew,
            planned.after_runs,
        )
        warnings = _judge_checks(staged, options, tables, scratch) if pipeline.table.checks else []
        first_rows = staged.first_rows()
        progress.step("Publishing")
        before_publishing()
        published = destination.publish(staged)
        if output.rejects_file and published.deleted and (planned.anew or is_snapshot):
            warnings.append("the deleted rows include any whose record is now bad")
        return Summary(
            pipeline=pipeline.name,
            engine="no" if spark is None else "embedded" if is_embedded(spark) else "spark",
            destination=destination.name,
            uses_sample=options.uses_sample,
            inputs=output.inputs,
            tables=[table.name for table in pipeline.tables],
            rejects_file=output.rejects_file,
            first_rejects=output.first_rejects,
            rows=checked.rows,
            inserted=published.inserted,
            updated=published.updated,
            deleted=published.deleted,
            unchanged=published.unchanged,
            changes=published.changes,
            run_id=run_id,
            null_counts=checked.null_counts,
            notes=[*planned.notes, *output.notes, *warnings],
            seconds=round(time.monotonic() - started, 2),
            first_rows=first_rows,
        )

    def attempt(*, whole: bool) -> Summary:
        with (
            storage.scratch_folder(scratch_root) as scratch,
            progress_bar(scratch, pipeline.name) as progress,
            engine_failures(spark, pipeline.name) if spark else nullcontext(),
        ):
            return build(scratch, progress, whole=whole)

    try:
        return attempt(whole=planned.reads_whole_tables)
    except JobError as error:
        # The transform used a column that its output's plan does not show, as in a `collect`.
        if marks_in_text(f"{error} {error.__cause__}"):
            return attempt(whole=True)
        raise


def _require_whole_groups(
    pipeline: Pipeline, plans: Sequence[plan.InputPlan], output: Output
) -> None:
    """Without its bad records, a group would replace the stored one with a part of it."""
    for first in plans[:1] if isinstance(pipeline.table.write, Replace) else ():
        if first.name == "input" and output.inputs[first.name].rejected and not first.layout.whole:
            raise JobError(
                f"The bad records in {output.rejects_file} would leave their groups short, so "
                "nothing was published.\nCorrect the file, or name the fields that make a group "
                "in the input's Layout(whole=[...]), so that such a group is withheld."
            )


def _transform(
    spark: SparkSession,
    pipeline: Pipeline,
    run_time: dt.datetime,
    tables: Mapping[str, DataFrame],
    files: Mapping[str, DataFrame],
) -> DataFrame:
    def argument(each: Input | Table) -> DataFrame:
        given = files if isinstance(each, Input) else tables
        return given[each.name] if each.name in given else no_records(spark, usual_layout(each))

    frames = [argument(each) for each in pipeline.arguments]
    output = transformed(pipeline, frames, F.lit(run_time.isoformat()).cast("timestamp"))
    require_fit(pipeline, bigquery_columns(output.schema))
    return output


def _newest_rows(
    rule: Merge,
    transform: Callable[[Mapping[str, DataFrame]], DataFrame],
    files: Mapping[str, DataFrame],
) -> DataFrame:
    """Those of a key that are equally new and differ all stay, for the audit to refuse."""
    key = [F.to_date(name) if name == rule.per_day else F.col(name) for name in rule.columns]
    by_age = Window.partitionBy(*key).orderBy(F.col(str(rule.newest)).desc_nulls_last())
    ranked = transform(files).withColumn("_rank", F.rank().over(by_age))
    return ranked.where(F.col("_rank") == 1).drop("_rank").distinct()


def _judge_checks(
    staged: Staged, options: RunOptions, tables: Mapping[str, DataFrame], scratch: str
) -> list[str]:
    folder = options.reading.rejects or DEFAULT_REJECTS_FOLDER
    save_to = storage.join(folder, f"{options.pipeline.name}-{staged.run_id}-checks.jsonl")
    rows = as_declared(staged.frame(), staged.table)
    table = staged.table
    if options.uses_sample:  # the first few rows of two files need not refer to each other
        eased = [replace(x, warn=True) if isinstance(x, References) else x for x in table.checks]
        table = replace(table, checks=eased)
    return judge_checks(table, rows, tables, folder=scratch, save_to=save_to)
