"""One run: files -> typed records (+ rejects) -> transform -> contract -> staging -> publish."""

from __future__ import annotations

import datetime as dt
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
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
    started, load = time.monotonic(), load or Load(options=options)
    if options.pipeline.transform is None:
        require_load_fits(options.pipeline)
    elif spark:
        require_row_by_row(options.pipeline, spark)

    def attempt(*, whole: bool) -> Summary:
        with (
            storage.scratch_folder(scratch_root) as scratch,
            progress_bar(options.pipeline.name, scratch) as progress,
            engine_failures(spark, options.pipeline.name) if spark else nullcontext(),
        ):
            run = _Run(spark, options, load, run_id, scratch, progress)
            if spark and warehouse:
                progress.step("Reading tables")
                folder = storage.join(scratch, "tables")
                run.tables = read_tables(spark, options.pipeline, warehouse, folder, whole=whole)
            return run.publish(run.stage(plans), destination, before_publishing)

    try:
        summary = attempt(whole=load.reads_whole_tables)
    except JobError as error:
        if not marks_in_text(f"{error} {error.__cause__}"):
            raise
        # The transform used a column that its output's plan does not show, as in a `collect`.
        summary = attempt(whole=True)
    return replace(summary, seconds=round(time.monotonic() - started, 2))


@dataclass
class _Run:
    spark: SparkSession | None
    options: RunOptions
    load: Load
    run_id: str
    scratch: str
    progress: Progress
    tables: Mapping[str, DataFrame] = field(default_factory=dict)
    now: dt.datetime = field(default_factory=lambda: dt.datetime.now(dt.UTC))

    def stage(self, plans: Sequence[plan.InputPlan]) -> Output:
        spark, pipeline = self.spark, self.options.pipeline
        rule = pipeline.table.write
        transform: Transform | None = self._transform if spark and pipeline.transform else None
        # Reading has settled the keys of a plain load, though not by the day.
        if spark and isinstance(rule, Merge) and rule.newest and (transform or rule.per_day):
            transform = partial(_newest_rows, rule, self._transform)
        to_read = plans
        if groups := groups_of(pipeline, plans, self.scratch):
            to_read = [groups.plan_with_paths(), *plans[1:]]
            transform = groups.before(spark, transform) if spark and transform else None
        output = stage_output(
            spark,
            self.options,
            to_read,
            transform,
            run_id=self.run_id,
            scratch=self.scratch,
            progress=self.progress,
        )
        output = groups.after(output) if groups else output
        _require_whole_groups(pipeline, plans, output)
        return output

    def publish(
        self, output: Output, destination: Destination, before_publishing: Callable[[], None]
    ) -> Summary:
        spark, load, pipeline = self.spark, self.load, self.options.pipeline
        self.progress.step("Checking the rows")
        audited = audit(spark, pipeline, output.parts, self.scratch)
        staged = Staged(
            spark,
            pipeline.table,
            self.run_id,
            output.parts,
            audited.rows,
            run=self.options,
            absent=output.absent,
            transform=self._transform,
            origin=load.origin,
            anew=load.anew,
            after_runs=load.after_runs,
        )
        warnings = self._judge_checks(staged) if pipeline.table.checks else []
        first_rows = staged.first_rows()
        self.progress.step("Publishing")
        before_publishing()
        published = destination.publish(staged)
        replaces_all = load.anew or isinstance(pipeline.table.write, Snapshot)
        if output.rejects_file and published.deleted and replaces_all:
            warnings.append("the deleted rows include any whose record is now bad")
        return Summary(
            pipeline=pipeline.name,
            engine="no" if spark is None else "embedded" if is_embedded(spark) else "spark",
            destination=destination.name,
            uses_sample=self.options.uses_sample,
            inputs=output.inputs,
            tables=[table.name for table in pipeline.tables],
            rejects_file=output.rejects_file,
            first_rejects=output.first_rejects,
            rows=audited.rows,
            **vars(published),
            run_id=self.run_id,
            null_counts=audited.null_counts,
            notes=[*load.notes, *output.notes, *warnings],
            first_rows=first_rows,
        )

    def _transform(self, files: Mapping[str, DataFrame]) -> DataFrame:
        spark, pipeline, day = self.spark, self.options.pipeline, self.options.date
        assert spark, "a transform has an engine"

        def argument(each: Input | Table) -> DataFrame:
            given = files if isinstance(each, Input) else self.tables
            return given[each.name] if each.name in given else no_records(spark, usual_layout(each))

        run_time = dt.datetime.combine(day, dt.time(), dt.UTC) if day else self.now
        frames = [argument(each) for each in pipeline.arguments]
        output = transformed(pipeline, frames, f"CAST('{run_time.isoformat()}' AS TIMESTAMP)")
        require_fit(pipeline, bigquery_columns(output.schema))
        return output

    def _judge_checks(self, staged: Staged) -> list[str]:
        options, table = self.options, staged.table
        folder = options.reading.rejects or DEFAULT_REJECTS_FOLDER
        save_to = storage.join(folder, f"{options.pipeline.name}-{self.run_id}-checks.jsonl")
        rows = as_declared(staged.frame(), table)
        if options.uses_sample:  # the first few rows of two files need not refer to each other
            eased = (replace(x, warn=True) if type(x) is References else x for x in table.checks)
            table = replace(table, checks=list(eased))
        return judge_checks(table, rows, self.tables, folder=self.scratch, save_to=save_to)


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


def _newest_rows(rule: Merge, transform: Transform, files: Mapping[str, DataFrame]) -> DataFrame:
    """Those of a key that are equally new and differ all stay, for the audit to refuse."""
    key = [F.to_date(name) if name == rule.per_day else F.col(name) for name in rule.columns]
    by_age = Window.partitionBy(*key).orderBy(F.col(str(rule.newest)).desc_nulls_last())
    ranked = transform(files).withColumn("_rank", F.rank().over(by_age))
    return ranked.where(F.col("_rank") == 1).drop("_rank").distinct()
