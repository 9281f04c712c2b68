"""Cells that are merged down a column: a sheet saves their value in the first row alone."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import IO

from job.framework.errors import JobError
from job.framework.reading.names import MONEY_WORDS, words_of
from job.framework.reading.options import ReadOptions

_BLOCK_BYTES, _LONGEST_TAG = 1 << 20, 100
_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)["']""")
_NUMBER = re.compile(r"(?!0\d)\W*\d+([,. ']\d{3})*([.,]\d+)?\W*")  # 01067 is a code
_AMOUNT_WORDS = MONEY_WORDS | {"total", "sum", "count", "quantity", "qty", "sales", "paid"}

Merges = dict[int, dict[int, int]]
"""By a column's place, the last row of each range by its first."""


def merges_in(sheet: IO[bytes]) -> Merges:
    """They are listed at its end. openpyxl tells them only of a workbook held in memory."""
    from openpyxl.utils import column_index_from_string

    merges: Merges = defaultdict(dict)
    text = b""
    for block in iter(partial(sheet.read, _BLOCK_BYTES), b""):
        text = text[-_LONGEST_TAG:] + block
        for column, first, last in _RANGE.findall(text):
            if first != last:
                merges[column_index_from_string(column.decode()) - 1][int(first)] = int(last)
    return dict(merges)


def filled_down(
    rows: Iterable[Sequence[object]], merges: Merges, options: ReadOptions
) -> Iterator[Sequence[object]]:
    """Each row of a range gets its label. An amount would then count several times."""
    # A level of pandas' index divides the groups to its left, where their amount only spans them.
    levels = 1
    while merges.get(levels, {}).items() - merges.get(levels - 1, {}).items() and 0 in merges:
        levels += 1
    held: dict[int, tuple[int, object, bool]] = {}
    leftmost, amounts = max(merges), set[int]()
    is_below_header = bool(options.header)  # whose own merged cells are read as CSV has them
    for number, row in enumerate(rows, start=1):
        cells = [*row, *[None] * (max(merges) + 1 - len(row))]
        leftmost = next((at for at, x in enumerate(cells[:leftmost]) if x is not None), leftmost)
        for place, ranges in merges.items():
            if number <= min(ranges) and _names_an_amount(cells[place]):
                amounts.add(place)
            if number in ranges and is_below_header:
                value = cells[place]
                is_whole = str(value).removeprefix("-").isdigit() and place not in amounts
                is_label = is_whole and (place < levels or place == leftmost)
                held[place] = ranges[number], value, is_label or not _is_number(value)
        # A row with nothing of its own is only the lower part of a tall one.
        for place, (last, value, is_label) in (
            held.items() if any(x is not None for x in row) else ()
        ):
            if number <= last and cells[place] is None:
                if not (is_label or options.verbatim):
                    raise JobError(
                        f"row {number:,} shares the number {value} with the row above, in merged "
                        "cells, so it could be each row's or their sum. Unmerge them or, to give "
                        "it to the first row alone, use --verbatim."
                    )
                cells[place] = value if is_label else None
        is_below_header = is_below_header or any(row[1:])
        yield cells


def _names_an_amount(cell: object) -> bool:
    """By its last word, since a tax year is none."""
    return isinstance(cell, str) and bool(_AMOUNT_WORDS & {*words_of(cell).split("_")[-1:]})


def _is_number(cell: object) -> bool:
    return isinstance(cell, float) or bool(_NUMBER.fullmatch(str(cell)))
