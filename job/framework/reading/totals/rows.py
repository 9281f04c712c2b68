"""The rows that may be totals, by a label or a blank key, and the sums of the rows between them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import Vector, flags, matches
from job.framework.reading.totals.cells import (
    FOOTER,
    STATISTICS,
    Label,
    blanks,
    figures_of,
    kinds_of_label,
    labelled,
    notes,
    plain_columns,
)

FEW = 3
MOST_LEVELS = 5
SAMPLE_ROWS = 10_000
FOOTER_ROWS = 20


# The odds on a total that a blank key gives, before its sums are seen.
_ODDS_IF_NAMELESS, _ODDS_IF_NAMED = 1 / 15, 1 / 2500
_ODDS_IF_NUMBERED = 1 / 5000
# Many blanks are kept apart only beside numbers that are larger, in one column of so many.
_MANY_BLANKS, _LARGER, _COLUMNS_PER_SUM = 100, 1.2, 5
_ROWS_OF_A_BLOCK = 10

SUM, TERMS, LENGTH = range(3)
"""A tally's parts: a sum, how many numbers it adds up, and how many rows it stands for."""


class Rows(NamedTuple):
    """Some rows, with each run of those that cannot be totals added up to one."""

    tallies: Vector
    """One for each row and column."""
    labels: Vector
    blank_odds: Vector
    """For each row and column, the odds on a total that its blank gives; zero for the others."""
    is_blank: Vector
    """For each row and column. The first row of a run stands for it."""
    in_table: Vector
    """The row has a number or a label, unlike a note below the table."""
    units: Vector
    """For each chunk and column, the step between its numbers."""
    spreads: Vector
    """Likewise, how far they lie apart."""
    statistics: Vector
    """For each chunk, label and column, the figure that such a footer would give, or NaN."""


def condensed(chunk: list[pa.Array], decimal: str, is_whole: bool) -> Rows | None:
    columns = plain_columns(chunk)
    if not columns or not len(columns[0]):
        return None
    values = np.array([figures_of(x, decimal) for x in columns])
    numbering = _number_the_rows(values)
    are_numbered = bool(numbering.any())
    labels = _labels(columns, values, are_numbered)
    is_note = notes(columns)
    _label_footers(columns, values, labels, is_note, are_numbered)
    labels[is_note & (labels == Label.NONE)] = Label.NOTE
    has_label, has_figures = labels < Label.NOTE, ~np.isnan(values).all(axis=0)
    in_table = (has_label | has_figures | (not has_figures[~has_label].any())) & (
        labels != Label.NOTE
    )
    blank_odds = _blank_odds(columns, values, in_table, is_whole)
    is_unsure = (labels > Label.SURE) & (labels < Label.MEAN)
    labels[is_unsure & _have_a_rare_blank(blank_odds, values, has_label)] -= 1
    # Where rows are numbered, 1 + 2 = 3 means nothing, and a lone blank is a record's.
    values[numbering] = np.nan
    blank_odds[are_numbered & (np.count_nonzero(blank_odds, axis=1) == 1)] *= _ODDS_IF_NUMBERED
    apart = (labels != Label.NONE) | blank_odds.any(axis=0)
    starts = np.flatnonzero(apart | np.append(True, apart[:-1]))
    # Subtotals may fill a chunk. They stay one run, as the column may merely be empty.
    if not is_whole:
        blank_odds[[blanks(x[:1])[0] and blanks(x).all() for x in columns]] = _ODDS_IF_NAMED
    units, spreads, negligible = np.array([_scale(each) for each in np.nan_to_num(values)]).T
    return Rows(
        _tallies(values, starts, apart, negligible),
        labels[starts],
        blank_odds[:, starts].T,
        np.transpose([blanks(x.take(starts)) for x in columns]),
        np.logical_or.reduceat(in_table, starts),
        units[None],
        spreads[None],
        np.transpose([_statistics(each) for each in values[:, labels == Label.NONE]])[None],
    )


def _tallies(values: Vector, starts: Vector, apart: Vector, negligible: Vector) -> Vector:
    filled = np.nan_to_num(values)
    sums = np.where(apart[starts], values[:, starts], np.add.reduceat(filled, starts, axis=1))
    terms = np.add.reduceat(np.abs(filled) > negligible[:, None], starts, axis=1, dtype=int)
    return np.transpose(np.broadcast_arrays(sums, terms, np.diff(starts, append=len(apart))))


def lacking(keys: Vector, chunk: list[pa.Array], decimal: str) -> tuple[Vector, Vector]:
    """Which rows are blank in any of the key columns, and the numbers of all rows."""
    columns = plain_columns(chunk)
    is_blank = [blanks(columns[place]) for place in np.flatnonzero(keys)]
    return np.any(is_blank, axis=0), np.array([figures_of(x, decimal) for x in columns])


def _number_the_rows(values: Vector) -> Vector:
    """Which columns count up by one. Three rows show that only in the first column."""
    rows_needed = FEW + (np.arange(len(values)) > 0)
    return np.asarray((np.diff(values) == 1).all(axis=1) & (values.shape[1] >= rows_needed))


def _labels(columns: list[pa.Array], values: Vector, are_numbered: bool) -> Vector:
    labels, names = np.full(values.shape[1], Label.NONE), []
    for column, is_text in zip(columns, np.isnan(values), strict=True):
        if is_text.any() and 0 < (found := labelled(column)).sum() < max(len(found), 2):
            labels[found] = np.minimum(labels[found], kinds_of_label(column, found))
        elif is_text.all():
            names.append(column)
    if (is_plain := (labels == Label.BARE) | (labels == Label.PHRASE)).any():
        is_named = are_numbered | _are_named(names, is_plain, labels == Label.NONE)
        labels[is_plain & is_named] = Label.LIKE_A_NAME
    return labels


def _label_footers(
    columns: list[pa.Array], values: Vector, labels: Vector, is_note: Vector, are_numbered: bool
) -> None:
    """Max and Min are also people, with records below them, or a number or name of their own."""
    start = max(len(labels) - FOOTER_ROWS, 0)
    texts = {
        at: x
        for at, x in enumerate(columns)
        if x.type == pa.string() and np.isnan(values[at, start:]).any()
    }
    for place in (at for at, x in texts.items() if matches(x[start:], FOOTER).any()):
        kinds = np.full(len(labels), Label.NONE)
        for kind, words in STATISTICS.items():
            kinds[start:][matches(texts[place][start:], rf"(?i)^[\s*]*({words})[\s*.:]*$")] = kind
        is_record = (np.minimum(kinds, labels) == Label.NONE) & ~is_note
        is_record &= ~np.isnan(values).all(axis=0)
        names = [x for at, x in texts.items() if at != place and np.isnan(values[at]).all()]
        is_record |= are_numbered | _are_named(names, kinds != Label.NONE, is_record)
        found = (from_here_on(is_record) == 0) & (kinds < labels)
        labels[found], values[place, found] = kinds[found], np.nan


def from_here_on(marks: Vector) -> Vector:
    """How many marks each row and those below it have."""
    return np.asarray(np.cumsum(marks[::-1])[::-1])


def _statistics(figures: Vector) -> Vector:
    found, figures = np.full(len(Label), np.nan), figures[~np.isnan(figures)]
    found[Label.COUNT] = len(figures)
    if len(figures) > 1:
        found[Label.MINIMUM : Label.MAXIMUM + 1] = np.quantile(figures, [0, 0.25, 0.5, 0.75, 1])
        found[Label.DEVIATION] = figures.std(ddof=1)
    return found


def _have_a_rare_blank(blank_odds: Vector, values: Vector, has_label: Vector) -> Vector:
    """One that no record has makes a label plainer, unless it only trails the row's numbers."""
    has_figure = ~np.isnan(values)
    leads = np.logical_or.accumulate(has_figure[::-1])[::-1] | ~has_figure.any(axis=0)
    return np.asarray((blank_odds * leads)[~blank_odds.any(axis=1, where=~has_label)].any(axis=0))


def _blank_odds(
    columns: list[pa.Array], values: Vector, in_table: Vector, is_whole: bool
) -> Vector:
    """The odds of each blank, in the columns that have few, or have them beside large numbers."""
    is_text, odds = np.isnan(values), np.zeros(values.shape)
    sizes = np.abs(np.nan_to_num(values[~is_text.all(axis=1)]))
    texts = [columns[at] for at in np.flatnonzero(is_text.all(axis=1))]
    for place in np.flatnonzero((is_text & in_table).any(axis=1)).tolist():
        blank = blanks(columns[place]) & in_table
        if not ((count := blank.sum()) and (filled := in_table & ~blank).any()):
            continue
        are_larger = sizes @ blank / count > _LARGER * (sizes @ filled) / filled.sum()
        if count > _MANY_BLANKS and _COLUMNS_PER_SUM * are_larger.sum() < len(sizes):
            continue
        # One missing number is no missing key, and any name beside it makes a record.
        named = _are_named(texts, blank, filled & (count > 1 or is_text[place].all()))
        # In a part of a file, a subtotal's name may be that of rows in another part.
        if not is_whole or named.sum() <= max(1, count / 2):
            odds[place] = blank * np.where(named, _ODDS_IF_NAMED, _ODDS_IF_NAMELESS)
    return odds


def blank_in_records(rows: Rows) -> Vector:
    """The columns whose blanks are scattered, and all in rows with a name of their own."""
    is_blank = rows.blank_odds > 0
    runs = (is_blank[1:] & ~is_blank[:-1]).sum(axis=0)
    are_scattered = runs > 1 + is_blank.sum(axis=0) / _ROWS_OF_A_BLOCK
    return np.asarray(are_scattered & (rows.blank_odds.max(axis=0) <= _ODDS_IF_NAMED))


def _are_named(texts: list[pa.Array], rows: Vector, others: Vector) -> Vector:
    """Which of these rows have a name or a date of their own, as a record has and no total."""
    found = np.zeros(len(rows), bool)
    for text in texts:
        if found[rows].all():
            break
        own = pc.filter(text, rows)
        found[rows] |= ~flags(pc.is_in(own, pc.filter(text, others))) & ~blanks(own)
    return found


def _scale(figures: Vector) -> tuple[float, float, float]:
    """The step between a column's numbers, their spread, and the size that rounding would hide."""
    if not len(sizes := np.abs(figures[figures != 0][-SAMPLE_ROWS:])):
        return 1e100, 0, 0
    step = np.gcd.reduce(np.rint(sizes * 1e4 % 2**53).astype(int))
    return max(step, 1) / 1e4, np.ptp(sizes), np.median(sizes) / 1000
