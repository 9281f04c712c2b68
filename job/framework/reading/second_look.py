"""What only the whole of a large file can settle. A pass of its own is made where a sign asks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import TypeVar

from job.framework.engines.tasks import RunEach, local_cores
from job.framework.reading import chunks, totals
from job.framework.reading.dialect import (
    MAY_BE_THOUSANDS,
    MAY_HAVE_TOTALS,
    has_decimal_comma,
    sniff,
)
from job.framework.reading.names import Source
from job.framework.reading.parts import TaskReport
from job.framework.reading.splits import SPLIT_SHIFT, Split, opened
from job.framework.storage import StoredFile

_MOST_THREADS = 4

Answer = TypeVar("Answer")


def second_look(
    source: Source,
    tasks: Sequence[Sequence[Split]],
    reports: Sequence[TaskReport],
    run_each: RunEach,
) -> tuple[list[int], bool]:
    """The positions of the total rows, and whether a 1.234 that was read may well be 1234."""

    def answers(
        kind: str, look: Callable[[Source, StoredFile], Answer]
    ) -> dict[StoredFile, Answer]:
        files = list({file for report in reports for each, file in report.doubts if each == kind})
        found = run_each(files, partial(look, source)) if files else []
        return dict(zip(files, found, strict=True))

    rows, positions, before = answers(MAY_HAVE_TOTALS, _total_rows), [], 0
    counts = chain.from_iterable(report.records for report in reports)
    for split, count in zip(chain.from_iterable(tasks), counts, strict=True):
        before = before if split.start else 0
        own = (row - before for row in rows.get(split.file, ()))
        positions += [(split.number << SPLIT_SHIFT) + row for row in own if 0 <= row < count]
        before += count
    has_both = any(x.shows_comma for x in reports) and any(x.assumes_point for x in reports)
    return positions, has_both or any(answers(MAY_BE_THOUSANDS, _has_decimal_comma).values())


def _total_rows(source: Source, file: StoredFile) -> list[int]:
    with opened(file) as stream:
        head = sniff(stream, file, source)
        assert head
        threads = min(local_cores(), _MOST_THREADS)
        return totals.find(head.every_column(stream), head.dialect.conventions.decimal, threads)


def _has_decimal_comma(source: Source, file: StoredFile) -> bool:
    with opened(file) as stream:
        blocks = chunks.whole_file(stream, source.options)
        return any(map(has_decimal_comma, blocks))
