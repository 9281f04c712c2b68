"""What only the whole of a large file can settle. A pass of its own is made where a sign asks."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

from job.framework.engines.tasks import RunEach, local_cores
from job.framework.reading.dialect import MAY_HAVE_TOTALS, blocks_of, has_decimal_comma, sniff
from job.framework.reading.names import Source
from job.framework.reading.parts import TaskReport
from job.framework.reading.splits import SPLIT_SHIFT, Split, opened
from job.framework.reading.totals import totals
from job.framework.storage import StoredFile

_MOST_THREADS = 4


def second_look(
    source: Source,
    tasks: Sequence[Sequence[Split]],
    reports: Sequence[TaskReport],
    run_each: RunEach,
) -> tuple[list[int], bool]:
    """The positions of the total rows, and whether a 1.234 that was read may well be 1234."""
    doubts = list({doubt for report in reports for doubt in report.doubts})
    answers = run_each(doubts, partial(_look, source)) if doubts else []
    rows = {file: own for (_, file), (own, _) in zip(doubts, answers, strict=True) if own}
    positions, before = [], 0
    counts = chain.from_iterable(report.records for report in reports)
    for split, count in zip(chain.from_iterable(tasks), counts, strict=True):
        before = before if split.start else 0
        own = (row - before for row in rows.get(split.file, ()))
        positions += [(split.number << SPLIT_SHIFT) + row for row in own if 0 <= row < count]
        before += count
    has_both = any(x.shows_comma for x in reports) and any(x.assumes_point for x in reports)
    return positions, has_both or any(has_comma for _, has_comma in answers)


def _look(source: Source, doubt: tuple[str, StoredFile]) -> tuple[list[int], bool]:
    kind, file = doubt
    with opened(file) as stream:
        head = sniff(stream, file, source)
        assert head
        columns, threads = partial(head.every_column, stream), min(local_cores(), _MOST_THREADS)
        if kind == MAY_HAVE_TOTALS:
            return totals.find(columns, head.dialect.conventions.decimal, threads), False
        return [], has_decimal_comma(blocks_of(stream, source), columns())
