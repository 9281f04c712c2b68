"""One input, read and judged: its accepted records as Parquet, and the account of the others."""

import itertools
from collections import ChainMap, Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from job.framework import storage
from job.framework.engines.tasks import Workers
from job.framework.errors import JobError
from job.framework.progress import Progress
from job.framework.reading import repeats
from job.framework.reading.keys import KeySearch
from job.framework.reading.names import fold, listed
from job.framework.reading.parts import Part, ReadingTask, TaskReport
from job.framework.reading.plan import SMALLEST_SPLIT_BYTES, InputPlan, Task, weight_of
from job.framework.reading.rejects import Places, rejects_of
from job.framework.reading.second_look import second_look
from job.framework.reading.splits import SPLIT_SHIFT
from job.framework.summary import Absence, Counts

_EMPTY_FILES_NAMED = 5


@dataclass(frozen=True)
class JudgedInput:
    plan: InputPlan
    parts: list[Part]
    places: Places

    @property
    def files(self) -> list[str]:
        return [part.records for part in self.parts if part.accepted]

    @property
    def counts(self) -> Counts:
        accepted = sum(part.accepted for part in self.parts)
        repeated = sum(part.repeated for part in self.parts)
        rejected = sum(part.bad + part.conflicting + part.withheld for part in self.parts)
        return Counts(accepted + repeated + rejected, accepted, repeated, rejected)

    @property
    def absent(self) -> list[Absence]:
        found = sum((Counter(part.absent) for part in self.parts), Counter[str]())
        listed = (each for each in found.items() if each[0] not in self.plan.layout.any_of)
        return [Absence(self.plan.name, path, count) for path, count in listed]

    @property
    def leaves_a_whole_in_doubt(self) -> bool:
        return bool(self.plan.layout.whole) and any(part.unplaced for part in self.parts)

    @property
    def hint(self) -> str:
        return self.plan.layout.conflict_hint * any(part.conflicting for part in self.parts)

    def rejects(self) -> Iterator[pa.Table]:
        return rejects_of(self.parts, self.plan.layout, self.places)


def read_input(
    spark: SparkSession | None,
    plan: InputPlan,
    folder: str,
    progress: Progress,
    ending: str = ".parquet",
) -> JudgedInput:
    """An input is parsed once, unless what it turns out to hold changes how it must be read."""
    workers = Workers(spark, weight := plan.weight())
    # A task has no use for the user's function, which may not even be fit to send.
    layout = replace(plan.layout, shape=plan.layout.shape and _has_a_shape)
    source = plan.source.with_layout(layout)
    total_rows: list[int] | None = None
    for attempt in itertools.count():
        progress.step("Reading again" if attempt else "Reading")
        tasks = plan.tasks(workers.cores)
        search = KeySearch.sized(storage.join(folder, str(attempt)), weight)
        work = [
            ReadingTask(
                source,
                search,
                ending,
                number,
                splits,
                # What cannot be shared between tasks is shared between threads.
                round(
                    workers.cores * sum(map(weight_of, splits)) / max(weight, SMALLEST_SPLIT_BYTES)
                ),
                progress.file_for(sum(x.end - x.start for x in splits)),
                total_rows or (),
            )
            for number, splits in enumerate(tasks)
        ]
        reports = workers.run_each(work, ReadingTask.run)
        if cut_in_quotes := {report.unsplittable for report in reports if report.unsplittable}:
            plan.unsplit |= cut_in_quotes
            continue
        if failure := next((report.failure for report in reports if report.failure), None):
            raise JobError(failure)
        if total_rows is not None:
            break
        total_rows, in_doubt = second_look(source, tasks, reports, workers.run_each)
        if not in_doubt:
            reports = _with_totals(work, reports, total_rows, workers)
            break
        source = replace(source, conventions=replace(source.conventions, doubtful=",."))
    notes = [*_empty_files(tasks, reports), *_left_out(plan, reports)]
    plan.notes += [note for note in notes if note not in plan.notes]
    progress.step("Comparing keys")
    parts = [part for report in reports for part in report.parts]
    parts = repeats.settle(parts, layout, search, workers.run_each)
    pa.default_memory_pool().release_unused()  # an engine or a destination cannot use Arrow's
    return JudgedInput(plan, parts, Places(tasks, reports))


def _with_totals(
    work: list[ReadingTask], reports: list[TaskReport], rows: list[int], workers: Workers
) -> list[TaskReport]:
    """Only the tasks that took a total for data are done again."""
    splits = {row >> SPLIT_SHIFT for row in rows}
    again = [x for x in work if any(split.number in splits for split in x.splits)]
    again = [replace(x, total_rows=rows, cores=workers.cores // len(again)) for x in again]
    for task, report in zip(again, workers.run_each(again, ReadingTask.run), strict=True):
        if report.failure:
            raise JobError(report.failure)
        reports[task.number] = report
    return reports


def _empty_files(tasks: Sequence[Task], reports: Sequence[TaskReport]) -> list[str]:
    counts = itertools.chain.from_iterable(report.records for report in reports)
    splits = zip(itertools.chain.from_iterable(tasks), counts, strict=True)
    empty = [split.file.path for split, count in splits if split.is_whole and not count]
    more = len(empty) - _EMPTY_FILES_NAMED
    named = [f"{path} holds no records" for path in empty[:_EMPTY_FILES_NAMED]]
    return named + [f"{more:,} more files hold no records"] * (more > 0)


def _left_out(plan: InputPlan, reports: Sequence[TaskReport]) -> Iterator[str]:
    unread = {fold(name): name for report in reports for name in sorted(report.unread)}
    if late := listed(unread[x] for x in sorted(unread.keys() - map(fold, plan.unread))):
        yield f"columns further on in {plan.name} that nothing reads: {late}"
    yield from ChainMap(*(report.losses for report in reports)).values()


def _has_a_shape(records: DataFrame) -> DataFrame:
    return records
