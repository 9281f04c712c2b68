"""Cheap signs that a file may hold totals. Only such a file is added up, which takes a pass."""

import re
from collections.abc import Callable
from itertools import islice, product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import Vector, flags, holds, matches, text_offsets
from job.framework.reading.totals.cells import (
    BARE_LABEL,
    BLANK_MARK,
    FOOTER,
    MENTION,
    blanks,
    figures_of,
    is_numeric,
    labelled,
)
from job.framework.reading.totals.rows import FEW, FOOTER_ROWS, MOST_LEVELS, SAMPLE_ROWS
from job.framework.reading.values import first_bytes

_BEGINS_A_TOTAL = np.isin(np.arange(256), list(b"TtSsGg*"))
_MENTION_OR_FOOTER = f"{MENTION}|{FOOTER}"
_MOST_COLUMNS, _SAMPLED = 10, 500
_SMALLEST_GROUP, _LEAST_SHARE = 1.8, 0.6
"""In some chunk, subtotals stand for so many rows each, and have so much of their sum."""


def suspect_files(
    columns: list[pa.Array],
    counts: Vector,
    texts: pa.Array | None,
    every_column: Callable[[], list[pa.Array]] | None = None,
) -> Vector:
    """Which of some whole files, of so many rows each, have a label or an end like a total.

    Their own `texts` also show a label in a column that is not read. With `every_column`, a
    lone blank at an end counts only beside a number that is large enough to be a sum.
    """
    owners, lasts = np.repeat(np.arange(len(counts)), counts), (np.cumsum(counts) - 1).clip(0)
    firsts = np.minimum(np.cumsum(counts) - counts, lasts)

    def by_file(values: Vector) -> Vector:
        return np.bincount(owners, values, len(counts))

    found = np.zeros(len(counts), bool) if texts is None else matches(texts, _MENTION_OR_FOOTER)
    ends_blank = [blanks(column.take(lasts)) for column in columns]
    levels = np.where(np.any(ends_blank, axis=0) | all(map(is_numeric, columns)), MOST_LEVELS, 2)
    lone_first, lone_last = np.zeros((2, len(counts)), bool)
    for column, is_blank in zip(columns, ends_blank, strict=True):
        if texts is None:
            found |= by_file(labelled(column)) > 0
        if texts is None and column.type == pa.string():
            found |= matches(column.take(lasts), FOOTER)
        if (is_blank | (starts_blank := blanks(column.take(firsts)))).any():
            is_lone = (by_file(blanks(column)) == 1) & (counts >= FEW)
            lone_first |= starts_blank & is_lone
            lone_last |= is_blank & is_lone
        if is_numeric(column):
            values = np.nan_to_num(figures_of(column))
            times = by_file(values) / np.where(values[lasts], values[lasts], np.inf)
            found |= np.isclose(times, np.rint(times).clip(2, levels), 1e-4) & (counts >= FEW)
    columns = every_column() if every_column and (lone_first | lone_last).any() else []
    if not columns or len(columns[0]) != len(owners):
        return np.asarray(found | lone_first | lone_last)
    for values in (np.nan_to_num(figures_of(x)) for x in columns):
        sums = np.abs(by_file(values))
        for is_lone, ends in ((lone_first, firsts), (lone_last, lasts)):
            found |= is_lone & (sums < np.abs(values[ends]) * 2 * MOST_LEVELS)
    return found


def suspect_blanks(columns: list[pa.Array]) -> bool:
    """Whether a key's blanks often add up the rows to the next, or the first one all the rest."""
    # A search for marks such as `All players` is made only where a column begins with one.
    marks = (blanks(x) if blanks(x[:1]).any() else flags(x.is_null()) for x in columns)
    keys = [np.flatnonzero(each) for each in marks if each.any() and not each.all()]
    figures = [np.nan_to_num(figures_of(x)) for x in columns[:100] if keys and is_numeric(x)]
    for at, values in product(keys[:_MOST_COLUMNS], figures[:_MOST_COLUMNS]):
        own, running = values[at], np.append(0, np.cumsum(np.delete(values, at)))
        edges = np.r_[0, at - np.arange(len(at)), len(running) - 1]
        runs = np.where(np.diff(edges) > 1, np.diff(running[edges]), np.nan)
        fits = (np.isclose(runs[:-1], own) | np.isclose(runs[1:], own)) & (own != 0)
        levels = np.clip(len(values) / 20, 1.001, MOST_LEVELS)  # few rows soon have a large one
        if fits.mean() > 0.3 or (not at[0] and 0 < running[-1] <= own[0] * levels):
            return True
    return False


def suspect_chunk(columns: list[pa.Array], lines: pa.Array | None) -> bool:
    """Whether a chunk of a larger file has a rare label, heavy blanks, or an odd end."""
    texts = [each for each in columns if each.type == pa.string()] if lines is None else [lines]
    is_labelled = any(map(_has_a_rare_label, texts))
    return is_labelled or any(map(_stands_out, columns)) or _has_heavy_blanks(columns)


def _has_a_rare_label(text: pa.Array) -> bool:
    """At either end of a column or of some lines. The nearest rows spare a search of all."""
    near, ends = text[-_SAMPLED:], pa.concat_arrays([text[:1], text[-FEW:]])
    if matches(text[-1:], FOOTER).any() and not matches(near, FOOTER)[:-FOOTER_ROWS].any():
        return True
    is_rare = (matches(each, MENTION).sum() <= FEW for each in (near, text))
    return bool(matches(ends, MENTION).any() and all(is_rare))


def _has_heavy_blanks(columns: list[pa.Array]) -> bool:
    """In whatever order, subtotals are fewer and larger than their rows, and add up to as much."""
    keys = (x for x in columns if not pa.types.is_floating(x.type) and len(x) > x.null_count)
    keys = (x for x in keys if x.null_count or blanks(x[-1:])[0])
    figures = [x for x in columns if is_numeric(x)][:_MOST_COLUMNS]
    for key in islice(keys, _MOST_COLUMNS if figures else 0):
        is_blank = flags(key.is_null()) if key.null_count else blanks(key)
        blank, filled = np.flatnonzero(is_blank), np.flatnonzero(~is_blank)
        # A block of them at either end may go on in another chunk.
        is_block = len(blank) > FEW and np.count_nonzero(np.diff(is_blank)) == 1
        group = _SMALLEST_GROUP if is_block else len(filled) / len(blank)
        for column in (x for x in figures if x is not key and group >= _SMALLEST_GROUP):
            own, others = _sampled_sizes(column, blank), _sampled_sizes(column, filled)
            least = others.mean() * max(_SMALLEST_GROUP, _LEAST_SHARE * group)
            if own.mean() > least > 0 and (own > 0).mean() > 0.9:
                return True
    return False


def _sampled_sizes(column: pa.Array, rows: Vector) -> Vector:
    some = rows[:: len(rows) // _SAMPLED + 1]
    return np.asarray(np.abs(np.nan_to_num(figures_of(column.take(some)))))


def _stands_out(column: pa.Array) -> bool:
    """The first value and the last few spare most columns a look at the others."""
    is_text, last = column.type == pa.string(), column[-1]
    ends = (column[0], last)
    ends_blank = any(not x.is_valid or (is_text and re.match(BLANK_MARK, x.as_py())) for x in ends)
    if ends_blank and column.null_count <= 1 and blanks(column).sum() == 1:
        return True
    if is_text:
        is_short = np.diff(text_offsets(column)) <= 20
        likely = pc.filter(column, _BEGINS_A_TOTAL.take(first_bytes(column)) & is_short)
        # RE2 finds a single word several times faster than it follows a pattern.
        return holds(likely, "(?i)tota") and bool(0 < matches(likely, BARE_LABEL).sum() <= FEW)
    if not last.is_valid or not is_numeric(column):
        return False
    *others, own = (abs(float(x or 0)) for x in column[-10:].to_pylist())
    is_high = own * FEW > sum(others)
    return is_high and np.nansum(np.abs(figures_of(column[-SAMPLE_ROWS:]))) <= own * MOST_LEVELS
