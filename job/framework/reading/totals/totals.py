"""Telling a report's total rows from its data: a label or a blank key asks, and sums answer.

The look of a row gives odds on its being a total. They are multiplied by the odds against its
numbers equalling the sums of other rows by chance. Rows that end at evens or better are totals.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa

from job.framework.arrow_text import Vector, ranges
from job.framework.engines.tasks import in_order
from job.framework.reading.conventions import Problem
from job.framework.reading.totals import rows as total_rows
from job.framework.reading.totals.cells import Label, plain_columns
from job.framework.reading.totals.rows import (
    FEW,
    LENGTH,
    MOST_LEVELS,
    SUM,
    TERMS,
    Rows,
    from_here_on,
)

REASON = "is a total of other rows, or a note on them; delete it or, if it is data, use --verbatim"
PROBLEM = Problem(None, None, REASON)

# The odds on a total that a label gives: within a file, and at its foot.
_LABEL_ODDS: dict[int, tuple[float, float]] = {
    Label.SURE: (1 / 10, 1000),
    Label.BARE: (1 / 30, 1 / 2),
    Label.PHRASE: (1 / 300, 1 / 5),
    Label.LIKE_A_NAME: (1 / 300, 1 / 10),
    **dict.fromkeys(range(Label.MEAN, Label.NOTE), (1e-5, 1 / 2)),
    # These are also a rating and two names.
    Label.MEAN: (1e-5, 1 / 5),
    Label.MINIMUM: (1e-5, 1 / 30),
    Label.MAXIMUM: (1e-5, 1 / 30),
    Label.NOTE: (0, 0),
    Label.NONE: (0, 0),
}
_MOST_ODDS_ON_TOP = 1 / 2
# Blanks are common, and a total that has no peers ends the file or begins it.
_ONE_OF_SEVERAL, _LONE_BLANK_WITHIN = 1 / 8, 1 / 30
_MISFIT = 1 / 30
"""What a row that fits no sum does to the odds of its set."""
_BESIDE_TOTALS = 30
"""A report that has totals is likely to have averages and other margins."""
_MOST_ODDS_OF_EXCESS, _MOST_ODDS_OF_A_COLUMN = 20, 10_000
_ROUNDING_OF_SUMS, _ROUNDING_UNDER_A_PLAIN_LABEL = 0.011, 0.05
"""The share of a sum by which a total may miss it."""

ReadColumns = Callable[[], list[pa.Array]]


def end_to_end(chunks: Iterable[ReadColumns]) -> list[pa.Array]:
    each_chunk = (plain_columns(read()) for read in chunks)
    return [pa.concat_arrays(each) for each in zip(*each_chunk, strict=True)]


def find_in_head(chunks: Iterable[ReadColumns], decimal: str) -> list[int]:
    """The numbers of the total rows of a file's head, which is judged in one piece."""
    columns = end_to_end(chunks)
    return find(lambda: [lambda: columns], decimal, is_whole=True)


def find(
    file: Callable[[], Iterable[ReadColumns]],
    decimal: str,
    threads: int = 1,
    is_whole: bool = False,
) -> list[int]:
    """The numbers of a file's total rows. Each call of `file` gives its chunks anew."""
    condensed = in_order(lambda x: total_rows.condensed(x(), decimal, is_whole), file(), threads)
    parts = list(filter(None, condensed))
    if not parts:
        return []
    rows = Rows(*map(np.concatenate, zip(*parts, strict=True)))
    is_empty = rows.is_blank[rows.in_table].all(axis=0)
    rows.blank_odds[:, is_empty | total_rows.blank_in_records(rows)] = 0
    _count_text(rows)
    found, lengths = _judged(rows), rows.tallies[:, 0, LENGTH].astype(int)
    totals = ranges((np.cumsum(lengths) - lengths)[found], lengths[found])
    # A file that is shown to have totals with blank keys may have more than were recognised.
    if (keys := rows.is_blank[found & (rows.labels == Label.NONE)].any(axis=0) & ~is_empty).any():
        each = in_order(lambda x: total_rows.lacking(keys, x(), decimal), file(), threads)
        alike, sums = _besides(totals, each)
        if not _are_needed_as_data(sums, rows, found, keys):
            totals = np.union1d(totals, alike)
    return list(map(int, totals))


def _judged(rows: Rows) -> Vector:
    """Of some sets of rows, the best are taken in turn."""
    found = (rows.labels == Label.NOTE) & (from_here_on(rows.in_table) == 0)
    sets = list({x.tobytes(): x for x in (*_sets_by_label(rows), *_sets_by_blank(rows))}.values())
    while max(scores := [_log_odds(rows, each, found) for each in sets]) > -1e-9:
        found |= sets[np.argmax(scores)] > 0
    # Below a total at the foot, a statistic is one whether or not it fits.
    footer = np.cumsum(found & (from_here_on(rows.in_table & (rows.labels == Label.NONE)) == 0)) > 0
    return np.asarray(found | (footer & _are_statistics(rows.labels)))


def _are_statistics(labels: Vector) -> Vector:
    return np.asarray((labels >= Label.MEAN) & (labels < Label.NOTE))


def _besides(totals: Vector, chunks: Iterable[tuple[Vector, Vector]]) -> tuple[Vector, Vector]:
    """Of the rows that are marked in each chunk, the numbers and sums of those not yet totals."""
    rows, sums, start = [], [], 0
    for marks, values in chunks:
        own = np.setdiff1d(np.flatnonzero(marks) + start, totals, assume_unique=True)
        rows.append(own)
        sums.append(np.nansum(values[:, own - start], axis=1))
        start += len(marks)
    return np.concatenate(rows), np.sum(sums, axis=0)


def _are_needed_as_data(doubted: Vector, rows: Rows, found: Vector, keys: Vector) -> bool:
    """With rows of these sums, and only so, the highest totals are a multiple of the data."""
    sums = np.nan_to_num(rows.tallies[..., SUM])
    highest = sums[found & (rows.labels == Label.NONE) & rows.is_blank[:, keys].all(axis=1)]
    # Beside a grand total, the subtotal of a group with a null key has the same blanks.
    totals = np.array([highest.sum(axis=0), highest.max(axis=0, initial=0)])
    data = np.array([~found @ sums, ~found @ sums - doubted])
    times = totals / np.where(data, data, np.inf)[:, None]
    error_with, error_without = np.abs(times - np.rint(times).clip(1))
    return bool(((error_with < _ROUNDING_OF_SUMS) & (error_without > 10 * error_with + 1e-9)).any())


def _count_text(rows: Rows) -> None:
    """Below a column of text, a total counts the rows."""
    has_terms, has_label = rows.tallies[..., TERMS] > 0, rows.labels < Label.NOTE
    is_text = ~has_terms[~has_label].any(axis=0) & has_terms[has_label].any(axis=0)
    cells = np.ix_(~has_label, is_text)
    rows.tallies[cells] = rows.tallies[cells][..., [LENGTH]]


def _sets_by_label(rows: Rows) -> Iterator[Vector]:
    """A set gives each of its rows the odds that its look has, and the others zero."""
    has_label = rows.labels < Label.NOTE
    within, below = np.array([_LABEL_ODDS[each] for each in Label])[rows.labels].T
    at_the_foot = from_here_on(rows.in_table & ~has_label) == 0
    at_the_top = np.cumsum(~has_label) == 0
    odds = np.select([at_the_foot, at_the_top], [below, below.clip(max=_MOST_ODDS_ON_TOP)], within)
    for vaguest in range(Label.MEAN):
        yield odds * (rows.labels <= vaguest)
        yield odds * ((rows.labels <= vaguest) | _are_statistics(rows.labels))
    # The same label may be a name elsewhere in the file.
    yield within * (from_here_on(rows.in_table) == 1)


def _sets_by_blank(rows: Rows) -> Iterator[Vector]:
    is_last = from_here_on(rows.in_table) == 1
    if_lone = np.where(is_last, 1, _LONE_BLANK_WITHIN)
    if_lone[0] = _MOST_ODDS_ON_TOP
    differs = np.diff(rows.blank_odds > 0, axis=0).any(axis=1)
    # Records may have the same blanks as the total below them.
    yield rows.blank_odds.max(axis=1) * is_last * _LONE_BLANK_WITHIN
    # A cube's margins lack any of the keys that its grand total lacks.
    keys = rows.blank_odds[np.count_nonzero(rows.blank_odds, axis=1).argmax()] > 0
    margins = (rows.blank_odds * keys).max(axis=1)
    for own in (margins, *rows.blank_odds[:, rows.blank_odds.any(axis=0)].T):
        odds = own * (if_lone if np.count_nonzero(own) == 1 else _ONE_OF_SEVERAL)
        yield odds
        # Of two neighbours with the same blanks, one may be a group whose key is really null.
        yield odds * np.append(differs, True)
        yield odds * np.append(False, differs)


def _log_odds(rows: Rows, by_look: Vector, found: Vector) -> float:
    """Those on a set's rows being totals of the others, in the order that fits best."""
    if not (marked := (by_look > 0) & ~found).any():
        return -1
    if (found & rows.in_table).any():
        by_look = by_look * np.where(rows.labels >= Label.MEAN, _BESIDE_TOTALS, 1)
    running = np.cumsum(np.nan_to_num(rows.tallies) * (~marked & ~found)[:, None, None], axis=0)
    own, labels = rows.tallies[marked, :, SUM], rows.labels[marked]
    above, whole = running[marked], running[-1:]
    as_grand_totals = _odds_of_equality(own, whole, labels, rows)
    fits = [np.log(_odds_in_any_order(own, whole, as_grand_totals.max(), rows) or 1e-99)]
    # A subtotal stands below its group or, less often, above it.
    before, after = _groups(above), _groups(whole - above[::-1])[::-1]
    for groups, vaguest in ((before, Label.PHRASE), (after, Label.SURE)):
        equal = _odds_of_equality(own, groups, labels, rows)
        excess = _odds_of_excess(own, groups) * (labels <= vaguest)
        fits.append(np.log(np.max([as_grand_totals, equal, excess], axis=0).clip(_MISFIT)).sum())
    return float(max(fits) + np.log(by_look[marked].max()))


def _groups(above: Vector) -> Vector:
    """Of several totals in a row, each is a level higher, and reaches back to its last peer."""
    rows_above, groups = above[:, 0, LENGTH], above.copy()
    levels = np.arange(len(above)) - np.searchsorted(rows_above, rows_above)
    for level in range(MOST_LEVELS):
        groups[levels == level] = np.diff(above[levels == level], axis=0, prepend=0)
    return groups


def _odds_in_any_order(own: Vector, whole: Vector, of_a_grand_total: float, rows: Rows) -> float:
    """The subtotals of each level add up to all the data."""
    levels = np.arange(1, min(len(own), MOST_LEVELS) + 1)
    of_a_level = np.nansum(own, axis=0) / levels[:, None]
    odds = _odds_of_equality(of_a_level, whole, np.full(len(levels), Label.NONE), rows)
    odds *= levels * whole[0, 0, LENGTH] > len(own)  # a level has fewer rows than the data
    odds[1:] *= of_a_grand_total * _BESIDE_TOTALS if of_a_grand_total > 1 else 1
    return float(odds.max() * _MISFIT * max(1 / len(own), _MISFIT))


def _odds_of_excess(own: Vector, tallies: Vector) -> Vector:
    """A filtered export keeps the total of all rows, and visitors are counted only once."""
    sums, terms = tallies[..., SUM], tallies[..., TERMS]
    # The whole sum of a few rows, or a little over half of that of many.
    exceeds = (terms > 1) & (sums > 0) & (own >= sums * (0.5 + 2 / terms.clip(4)))
    in_most = 2 * exceeds.sum(axis=1) >= (~np.isnan(own) & (terms > 0)).sum(axis=1)
    odds = (terms * exceeds).max(axis=1) ** 2 / 4
    return np.asarray(in_most * odds.clip(max=_MOST_ODDS_OF_EXCESS))


def _expected(tallies: Vector, labels: Vector, rows: Rows) -> tuple[Vector, Vector]:
    """The figures that rows with these labels would have, and by how much they may miss them."""
    expected, leeway = tallies[..., SUM], np.zeros(1)
    if (is_statistic := _are_statistics(labels)[:, None]).any():
        expected, leeway = _expected_statistics(tallies, labels, rows)
    # A report rounds each row, but adds up the exact figures.
    rounding = rows.units.min(axis=0) * np.where(is_statistic, 0.5, np.sqrt(tallies[..., TERMS]))
    share = np.where(labels <= Label.BARE, _ROUNDING_UNDER_A_PLAIN_LABEL, _ROUNDING_OF_SUMS)
    rounding = np.minimum(rounding, np.abs(expected) * share[:, None])
    return expected, np.maximum(rounding + leeway, np.abs(expected) * 1e-6 + 1e-7)


def _expected_statistics(tallies: Vector, labels: Vector, rows: Rows) -> tuple[Vector, Vector]:
    (sums, terms, lengths), by_chunk = np.moveaxis(tallies, -1, 0), rows.statistics[:, labels]
    low, high = np.fmin.reduce(by_chunk), np.fmax.reduce(by_chunk)
    weights = rows.statistics[:, [Label.COUNT]] * ~np.isnan(by_chunk)
    labels = labels[:, None]
    cases = [
        (~_are_statistics(labels), sums, 0),
        (labels == Label.MEAN, sums / lengths.clip(1), 0),
        # A count may take in the header and itself, or leave out the blanks.
        (labels == Label.COUNT, lengths, np.maximum(2, lengths - terms)),
        (labels == Label.MINIMUM, low, 0),
        (labels == Label.MAXIMUM, high, 0),
    ]
    conditions, figures, leeways = zip(*cases, strict=True)
    # Any other statistic of a file lies about between those of its chunks.
    between = np.nansum(by_chunk * weights, axis=0) / weights.sum(axis=0).clip(1)
    return np.select(conditions, figures, between), np.select(conditions, leeways, high - low)


def _odds_of_equality(own: Vector, tallies: Vector, labels: Vector, rows: Rows) -> Vector:
    """Roughly those against each row having the right figures by chance; zero if it does not."""
    expected, tolerance = _expected(tallies, labels, rows)
    terms, sizes, errors = tallies[..., TERMS], np.abs(expected), np.abs(own - expected)
    is_sum, is_count = ~_are_statistics(labels)[:, None], labels[:, None] == Label.COUNT
    compared = ~np.isnan(own) & (terms > 0)
    equal = compared & (errors <= tolerance)
    # Small numbers and round ones meet most easily, and one row often repeats another.
    # Any row is near the mean of numbers that lie close together.
    room = np.minimum(sizes, np.where(is_sum | is_count, np.inf, rows.spreads.max(axis=0)))
    unit = np.where(is_count, 1, rows.units.min(axis=0))
    choices = (room / np.fmax(unit, 2 * errors)).clip(1, _MOST_ODDS_OF_A_COLUMN)
    choices = np.maximum(choices, sizes.clip(max=10) * is_sum)
    telling = equal & (terms > 1)
    odds = np.sort(np.where(telling, choices, 1))[:, -FEW:].prod(axis=1)
    odds *= np.where(telling & is_sum, np.minimum(terms, choices).clip(2), 1).max(axis=1)
    # Some columns of a total row hold a key, an average or a maximum.
    share = equal.sum(axis=1) / compared.sum(axis=1).clip(1)
    share *= is_sum[:, 0] | (share >= 0.5)
    return np.where(np.isnan(own).all(axis=1), 1, odds * share**2)
