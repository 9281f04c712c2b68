"""Running a selection: each pipeline in its turn, unless its table is already what it would be.

The stages of a run are imported once a table has to be built, so that nothing new costs little.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from infra.model import Merge
from job.framework import storage
from job.framework.destinations.lingering import lingering
from job.framework.destinations.records import Overtaken
from job.framework.engines.lazy_pandas import hide_pandas_from_arrow
from job.framework.errors import JobError
from job.framework.graph import node_of
from job.framework.options import RunOptions, Selection, new_run_id
from job.framework.running.loads import Load, appended_once
from job.framework.running.skipping import NotStored, Skipping, Warehouses, written_by
from job.framework.signals import release_signals
from job.framework.summary import Outcome, Summary
from job.framework.warehouses.choice import warehouse_at
from job.framework.warehouses.copies import Copies
from job.pipeline import Pipeline

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

    from job.framework.engines.choice import Engine

    ChooseEngine = Callable[[str, Callable[[SparkSession], Iterable[DataFrame]]], Engine]

_TRIES = 5
_Result = TypeVar("_Result")


def empty_plans(pipeline: Pipeline, spark: SparkSession) -> Iterator[DataFrame]:
    """All that a pipeline asks of an engine, on no rows."""
    from job.framework.plans.contract import empty_outputs
    from job.framework.running.checks import empty_checks

    yield from empty_outputs(pipeline, spark)
    yield from empty_checks(pipeline.table, spark)


def needs_engine(pipeline: Pipeline) -> bool:
    rule = pipeline.table.write
    is_newest_of_a_day = isinstance(rule, Merge) and rule.newest and rule.per_day
    return bool(pipeline.transform or pipeline.table.checks or is_newest_of_a_day)


def check_offline(pipeline: Pipeline, choose_engine: ChooseEngine) -> str | None:
    """Holds the contract and the checks' conditions. Gives the reason for Apache Spark, if any."""
    from job.framework.plans.combining import require_row_by_row
    from job.framework.plans.contract import check_contract, require_load_fits
    from job.framework.running.checks import empty_checks

    if not needs_engine(pipeline):
        require_load_fits(pipeline)
        return None
    engine = choose_engine(pipeline.name, partial(empty_plans, pipeline))
    check_contract(pipeline, engine.spark)
    list(empty_checks(pipeline.table, engine.spark))
    require_row_by_row(pipeline, engine.spark)
    return engine.reason


def all_unchanged(selection: Selection) -> list[Outcome] | None:
    """For whoever submits: the outcomes, if it is sure that a batch would find nothing to do."""
    skipping = Skipping(selection, Warehouses(selection.runs), as_uploaded=True)
    outcomes = list(selection.left_out)
    with suppress(JobError):
        for options in selection.runs:
            if not (selection.several or options.pipeline.takes_files_once):
                return None
            if isinstance(done := skipping.load_unless_done(options), Load):
                return None
            outcomes.append(_of_its_day(done, options, selection))
        return outcomes
    return None


def _of_its_day(outcome: Outcome, options: RunOptions, selection: Selection) -> Outcome:
    return replace(outcome, day=str(options.date)) if selection.is_backfill else outcome


def _linked(runs: Iterable[RunOptions]) -> dict[str, set[str]]:
    """For each table that is written, those that a chain of needs ties it to, either way."""
    linked: dict[str, set[str]] = {}
    for pipeline in (each.pipeline for each in runs):
        if pipeline.table.name not in linked:
            group = {pipeline.table.name}.union(*(linked.get(x.name, ()) for x in pipeline.needs))
            linked |= dict.fromkeys(group, group)
    return linked


def _until_not_overtaken(attempt: Callable[[], _Result]) -> _Result:
    for _ in range(_TRIES - 1):
        with suppress(Overtaken):
            return attempt()
    return attempt()


@dataclass(frozen=True, kw_only=True)
class Runner:
    choose_engine: ChooseEngine
    scratch: str
    setup: str = ""
    """Whatever makes an engine's answer other than plain Apache Spark's."""
    in_batch: bool = False
    """There Spark is running already, and has the BigQuery connector."""
    run_id: str = field(default_factory=new_run_id)
    before_publishing: Callable[[], None] = lambda: None

    def run_all(self, selection: Selection) -> Iterator[Outcome]:
        """One that fails holds back what depends on it, and the later days of all linked to it."""
        yield from selection.left_out
        statuses = {node_of(each.pipeline).table: each.status for each in selection.left_out}
        failed = {table for table, status in statuses.items() if status == "failed"}
        skipped = statuses.keys() - failed
        failed_earlier, linked = set[str](), _linked(selection.runs)
        unwritten: set[str] = set()  # in BigQuery, by a preview that would have changed them
        is_preview = any(each.writing.preview for each in selection.runs)
        rehearsal = storage.join(self.scratch, "rehearsal") if is_preview else None
        reads = [table.name for each in selection.runs for table in each.pipeline.needs]
        copies = Copies(storage.join(self.scratch, f"copies-{self.run_id}"), reads)
        warehouses = Warehouses(selection.runs, rehearsal, copies)
        skipping = Skipping(selection, warehouses, self.setup)

        def build_unless_done(options: RunOptions) -> Outcome:
            if isinstance(load := skipping.load_unless_done(options), Outcome):
                return load
            day = f"-{options.date:%Y%m%d}" if selection.is_backfill else ""
            summary = self._build(load, warehouses, self.run_id + day)
            return Outcome(options.pipeline.name, "built", summary=summary)

        def outcome_of(options: RunOptions) -> Outcome:
            name, table = options.pipeline.name, options.pipeline.table.name
            bearing = {table, *(each.name for each in options.pipeline.needs)}
            # Or a table would hold later days by the time that its reader resumes.
            if awaited := sorted(failed_earlier & linked[table]):
                return Outcome(name, "skipped", f"waits for {', '.join(awaited)}")
            if awaited := sorted(failed & bearing):
                failed.add(table)
                return Outcome(name, "skipped", f"waits for {', '.join(awaited)}")
            if changing := ", ".join(sorted(unwritten & bearing)):
                unwritten.add(table)
                return Outcome(name, "skipped", f"no preview, since {changing} would change first")
            try:
                outcome = _until_not_overtaken(partial(build_unless_done, options))
            except JobError as error:
                if isinstance(error, NotStored) and skipped.issuperset(error.tables):
                    skipped.add(table)
                    return Outcome(name, "skipped", f"needs {', '.join(error.tables)}")
                failed.add(table)
                return Outcome(name, "failed", str(error))
            changes = outcome.summary and outcome.summary.changes
            if options.table_id and changes and any(changes.values()):
                unwritten.add(table)
            return outcome

        with lingering():
            for options in selection.runs:
                release_signals()
                if (
                    selection.is_backfill
                    and options.pipeline.name == selection.runs[0].pipeline.name
                ):
                    failed_earlier |= failed - statuses.keys()
                outcome = outcome_of(options)
                copies.done_with(table.name for table in options.pipeline.needs)
                yield _of_its_day(outcome, options, selection)

    def run(self, options: RunOptions) -> Summary:
        warehouses = Warehouses([options])

        def attempt() -> Summary:
            load, stored = (
                warehouses.load(options, self.setup),
                warehouses.stored(written_by(options)),
            )
            load = appended_once(load, stored, Selection([options]))
            return self._build(load, warehouses, self.run_id)

        with lingering():
            return _until_not_overtaken(attempt)

    def _build(self, load: Load, warehouses: Warehouses, run_id: str) -> Summary:
        try:
            with lingering(not load.varies):  # such code may open the file by itself
                return self._execute(load, run_id, warehouses)
        except JobError as error:
            if load.why_again and "with different values" in str(error):
                raise JobError(f"{error}\n{load.why_again}") from None
            raise
        finally:
            warehouses.forget(written_by(load.options))

    def _execute(self, load: Load, run_id: str, warehouses: Warehouses) -> Summary:
        options, pipeline = load.options, load.options.pipeline
        if load.has_no_new_file or load.is_appended:
            return Summary(
                pipeline=pipeline.name,
                destination=options.table_id or options.writing.to,
                uses_sample=options.uses_sample,
                notes=[*["no new file"] * load.has_no_new_file, *load.notes],
            )
        if not self.in_batch:
            hide_pandas_from_arrow()
        from job.framework.destinations.choice import destination_for
        from job.framework.engines.choice import on_chosen_engine
        from job.framework.reading.plan import plan_inputs
        from job.framework.running.execution import execute

        how: dict[str, Any] = {"connector": self.in_batch, "rehearsal": warehouses.rehearsal}
        warehouse = None
        if pipeline.needs:
            warehouse = warehouse_at(
                options.source, options.dataset, copies=warehouses.copies, before=load.before, **how
            )
            warehouse.holdings(pipeline.needs)
        destination = destination_for(options, options.table_id, **how)
        plans = plan_inputs(options, load.new_files)
        for each in plans:
            each.may_be_empty &= pipeline.incremental  # only there is a quiet day usual
        destination.check()

        def build(engine: Engine | None) -> Summary:
            summary = execute(
                engine.spark if engine else None,
                options,
                destination,
                self.scratch,
                plans,
                warehouse=warehouse,
                run_id=run_id,
                load=load,
                before_publishing=self.before_publishing,
            )
            return replace(summary, engine_reason=engine.reason if engine else None)

        if not (self.in_batch or needs_engine(pipeline)):
            return build(None)
        empty = partial(empty_plans, pipeline)
        return on_chosen_engine(self.choose_engine, pipeline.name, empty, build)
