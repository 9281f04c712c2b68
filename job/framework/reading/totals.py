"""Telling a report's total rows from its data: a label or a blank key asks, and sums answer.

The answer takes a pass over every column of the file, so cheap signs decide which files get one.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import (
    Vector,
    as_one_value,
    flags,
    matches,
    text_bytes,
    text_codes,
    text_offsets,
)
from job.framework.engines.tasks import in_order
from job.framework.reading import numbers
from job.framework.reading.conventions import Conventions, Problem

REASON = "is a total of other rows; delete it or, if it is data, use --verbatim"
PROBLEM = Problem(None, None, REASON)
COLUMNS_ADDED = 100

_AVERAGE = "average|avg|mean|mittelwert|durchschnitt|moyenne|promedio"
_WORDS = (
    rf"(?:{_AVERAGE}|tot\."
    "|(?:sub|grand_?|zwischen|gesamt|end|eind)?(?:total(?:s|e|t|es|i)?|totaal|sum(?:me|a|ma)?)"
    "|(?:ins)?gesamt(?:ergebnis)?|overall|somme|soma|i alt|yhteensä|kokku|razem|ogółem|celkem"
    "|spolu|ukupno|skupaj|összesen|toplam|jumlah|σύνολο|итого?|всего|всього|разом|общо"
    "|المجموع|الإجمالي|合計|合计|総計|總計|总计|小計|小计|합계|총계)"
)
_MENTION = rf"(?i:(?:^|[^a-z0-9_]){_WORDS}(?:[^a-z0-9_]|$))"
_NOTHING_ELSE = rf"(?i)^[[:punct:]\s]*(?:grand |sub.)?{_WORDS}[[:punct:]\s：]*$"
_NO_SENTENCE = rf"(?i)^\W*{_WORDS}|^\s*(\S+\s*){{1,4}}$"
_BEGINS_A_TOTAL = np.isin(np.arange(256), list(b"TtSsGg*"))
_NEVER_A_NAME = r"^\W*((sub|grand).?total|zwischensumme|total (rows|records|g[eé](n[eé])?ral))\W*$"
_ANY_VALUE = r"(?i)^\s*((-|null|na|\\N)?$|\(?(alle?|tous|todos)\b)"
_LIKE_A_NUMBER = r"(?i)^\W*\d[\d.,' \x{80}-\x{ffff}]*(e.*|[ $)%]*|[a-z]{1,3})$"
_UNIT = " ?(%|[A-Za-z]{1,3})$"
_LONGEST_LABEL = 60
_FEW = 3
_MOST_LEVELS = 5
_SAMPLE_ROWS = 10_000
_NUMBERS = ("int", "uint", "float", "double", "decimal")

# The kinds of label, each with the odds against chance that it needs within a file and at an end.
_LABELS = {
    _NEVER_A_NAME: (10, 1e-3),
    _NOTHING_ELSE.replace(_AVERAGE + "|", ""): (30, 2),
    rf"\b({_AVERAGE})\b": (1e5, 5),
    rf"{_WORDS}\s*($|[^\sa-z])": (300, 5),
    ".": (300, 10),
    "": (np.inf, np.inf),
}
_SURE, _BARE, _MEAN, _PHRASE, _LIKE_A_NAME, _NO_LABEL = range(len(_LABELS))
# Those that a blank key needs, by what else its row has.
_NAMELESS, _NAMED, _NUMBERED = 15, 2500, 1e5
_MISFIT = 1 / 30

ReadColumns = Callable[[], list[pa.Array]]


def suspect_files(columns: list[pa.Array], counts: Vector, texts: pa.Array | None) -> Vector:
    """Which of some whole files, of so many rows each, have a label or a last row like a total.

    Their own `texts` also show a label in a column that is not read.
    """
    owners, lasts = np.repeat(np.arange(len(counts)), counts), (np.cumsum(counts) - 1).clip(0)

    def by_file(values: Vector) -> Vector:
        return np.bincount(owners, values, len(counts))

    found = np.zeros(len(counts), bool) if texts is None else matches(texts, _MENTION)
    ends_blank = [_blank(column.take(lasts)) for column in columns]
    levels = np.where(np.any(ends_blank, axis=0), _MOST_LEVELS, 2)
    for column, is_blank in zip(columns, ends_blank, strict=True):
        if texts is None:
            found |= by_file(_labelled(column)) > 0
        if is_blank.any():
            found |= is_blank & (by_file(_blank(column)) == 1) & (counts >= _FEW)
        if str(column.type).startswith(_NUMBERS):
            values = np.nan_to_num(_numbers(column))
            times = by_file(values) / np.where(values[lasts], values[lasts], np.inf)
            found |= np.isclose(times, np.rint(times).clip(2, levels), 1e-4) & (counts >= _FEW)
    return found


def peaks_by_a_blank(columns: list[pa.Array]) -> bool:
    """Whether a column's largest number is in a row that lacks a key, as a subtotal would be."""
    keys = [x for x in columns if 0 < x.null_count < len(x)]
    figures = (_numbers(x) for x in columns if keys and str(x.type).startswith(_NUMBERS))
    peaks = np.array([np.nan_to_num(np.abs(x)).argmax() for x in figures], int)
    return any(x.take(peaks).null_count for x in keys)


def suspect_chunk(columns: list[pa.Array], lines: pa.Array | None) -> bool:
    """Whether a chunk of a larger file has a rare label, or ends with a lone blank or a peak."""
    texts = [each for each in columns if each.type == pa.string()] if lines is None else [lines]
    ends = [part for each in texts for part in (each[:1], each[-_FEW:])]
    ends_with_label = bool(ends) and matches(pa.concat_arrays(ends), _MENTION).any()
    return (ends_with_label and any(map(_has_rare_end, texts))) or any(map(_stands_out, columns))


def _has_rare_end(text: pa.Array) -> bool:
    """A label in the first or last rows, where few others have one."""
    ends = pa.concat_arrays([text[:1], text[-_FEW:]])
    is_rare = (matches(each, _MENTION).sum() <= _FEW for each in (text[-200:], text))
    return bool(matches(ends, _MENTION).any()) and all(is_rare)


def _stands_out(column: pa.Array) -> bool:
    """The last few values spare most columns a look at the others."""
    is_text, last = column.type == pa.string(), column[-1]
    ends_blank = not last.is_valid or (is_text and re.match(_ANY_VALUE, last.as_py()))
    if ends_blank and column.null_count <= 1 and _blank(column).sum() == 1:
        return True
    if is_text:
        return _has_a_rare_bare_label(column)
    if not last.is_valid or not str(column.type).startswith(_NUMBERS):
        return False
    *others, own = (abs(float(x or 0)) for x in column[-10:].to_pylist())
    if not own or own * _FEW < sum(others):
        return False
    return bool(np.nansum(np.abs(_numbers(column[-_SAMPLE_ROWS:]))) <= own * _MOST_LEVELS)


def _has_a_rare_bare_label(text: pa.Array) -> bool:
    offsets, codes = text_offsets(text), text_codes(text)
    if not len(codes):
        return False
    initials = codes.take(offsets[:-1] - offsets[0], mode="clip")
    likely = pc.filter(text, _BEGINS_A_TOTAL.take(initials) & (np.diff(offsets) <= 20))
    # RE2 finds a single word several times faster than it follows a pattern.
    return _holds(likely, "tota") and bool(0 < matches(likely, _NOTHING_ELSE).sum() <= _FEW)


class _Rows(NamedTuple):
    """Some rows, with each run of those that cannot be totals added up to one."""

    tallies: Vector
    """For each row and column: the number, how many it adds up, and how many rows it stands for."""
    labels: Vector
    gaps: Vector
    """For each row and column, the odds that its blank needs; infinite where it has none."""
    is_counted: Vector
    """It has a number or a label, unlike a note below the table."""
    units: Vector
    """For each chunk and column, the step between its numbers."""


def find(chunks: Iterable[ReadColumns], decimal: str, threads: int = 1) -> list[int]:
    """The numbers of the total rows, among all the rows of a file.

    Some sets of rows are tried as the totals of all the others. The best is taken out, and so on.
    """
    condensed = in_order(lambda read: _condensed(read(), decimal), chunks, threads)
    if not (parts := [each for each in condensed if each]):
        return []
    rows = _Rows(*map(np.concatenate, zip(*parts, strict=True)))
    tallies, labels = rows.tallies, rows.labels
    places, labelled = np.cumsum(tallies[:, 0, 2], dtype=int) - 1, labels != _NO_LABEL
    # Below a column of text, a total counts the rows.
    is_text = ~tallies[~labelled, :, 1].any(axis=0) & tallies[labelled, :, 1].any(axis=0)
    tallies[np.ix_(~labelled, is_text)] = tallies[np.ix_(~labelled, is_text)][..., 2:]
    found, sets = np.zeros(len(labels), bool), _sets_to_try(rows)

    def margin(needs: Vector) -> float:
        if not (marked := np.isfinite(needs) & ~found).any():
            return -1
        # A report that has totals is likely to have averages and other margins.
        needs = needs * np.where(found.any() & (~labelled | (labels == _MEAN)), _MISFIT, 1)
        odds = _log_odds(rows, marked, ~marked & ~found)
        return float(odds - np.log(needs[marked].min() * 0.999))

    while max(margins := list(map(margin, sets))) >= 0:
        found |= np.isfinite(sets[np.argmax(margins)])
    return list(map(int, places[found]))


def _sets_to_try(rows: _Rows) -> list[Vector]:
    """For each set and row, the odds that the row asks for; infinite if it is not in the set."""
    labels, gaps, labelled = rows.labels, rows.gaps, rows.labels != _NO_LABEL
    is_last = np.cumsum(rows.is_counted[::-1])[::-1] == 1
    at_the_foot = np.cumsum((rows.is_counted & ~labelled)[::-1])[::-1] == 0
    at_the_top = (np.cumsum(~labelled) == 0) & (labels != _MEAN)
    has_a_gap = np.isfinite(gaps[:, np.isinf(gaps[~labelled]).all(axis=0)]).any(axis=1)
    within, at_an_end = np.array([*_LABELS.values()])[labels].T / np.where(has_a_gap, 4, 1)
    by_label = np.where(at_the_foot | at_the_top, at_an_end, within)
    sets = [np.where(labels <= kind, by_label, np.inf) for kind in range(_NO_LABEL)]
    # The same label may be a name elsewhere in the file.
    sets += [np.where(each, within, np.inf) for each in (is_last, at_the_foot, at_the_top)]
    for gap in gaps[:, np.isfinite(gaps).any(axis=0)].T:
        # Blanks are common, unless one stands alone in the last row.
        needs = gap * np.where(is_last & (np.isfinite(gap).sum() == 1), 1, 8)
        sets += [needs, np.where(labels <= _PHRASE, by_label, needs)]
    return list({each.tobytes(): each for each in sets}.values())


def _log_odds(rows: _Rows, marked: Vector, others: Vector) -> float:
    """Those against the marked rows adding up the others by chance, in the order that fits best."""
    running = np.cumsum(np.nan_to_num(rows.tallies) * others[:, None, None], axis=0)
    own, above, data = rows.tallies[marked, :, 0], running[marked], running[-1:]
    labels, unit = rows.labels[marked], rows.units.min(axis=0)
    # A subtotal stands below its group or above it, or runs on from the top.
    before, after = _groups(above), _groups(data - above[::-1])[::-1]
    of_all, *orders = (_odds(own, x, unit, labels == _MEAN) for x in (data, before, after, above))
    is_plain = (labels <= _PHRASE) & (labels != _MEAN)
    orders[0] = np.maximum(orders[0], _odds_of_excess(own, before) * is_plain)
    logs = [np.log(np.maximum(each, of_all).clip(_MISFIT)).sum() for each in orders]
    # In any order, the subtotals of each level add up to all the data.
    levels = np.arange(1, min(len(own), _MOST_LEVELS) + 1)[:, None]
    together = _odds(np.nansum(own, axis=0) / levels, data, unit, False) * _MISFIT / len(own)
    together[1:] *= max(of_all.max(), 1)
    if together.any():
        logs.append(np.log(together.max()))
    return float(max(logs))


def _odds_of_excess(own: Vector, tallies: Vector) -> Vector:
    """A filtered export keeps the total of all rows, and visitors are counted only once."""
    sums, counts = tallies[..., 0], tallies[..., 1]
    exceeds = (counts > 1) & (sums > 0) & (own >= sums * (0.5 + 2 / counts.clip(4)))
    in_most = 2 * exceeds.sum(axis=1) >= (~np.isnan(own) & (counts > 0)).sum(axis=1)
    return np.asarray(in_most * ((counts * exceeds).max(axis=1) ** 2 / 4).clip(max=20))


def _groups(above: Vector) -> Vector:
    """Of several totals in a row, each is a level higher, and reaches back to its last peer."""
    levels = np.arange(len(above)) - np.searchsorted(above[:, 0, 2], above[:, 0, 2])
    groups = above.copy()
    for level in range(_MOST_LEVELS):
        groups[levels == level] = np.diff(above[levels == level], axis=0, prepend=0)
    return groups


def _odds(own: Vector, tallies: Vector, unit: Vector, is_mean: Vector | bool) -> Vector:
    """Roughly those against each row equalling its sums by chance; zero if it does not."""
    sums, counts, rows = np.moveaxis(tallies, -1, 0)
    is_mean, compared = np.reshape(is_mean, (-1, 1)), ~np.isnan(own) & (counts > 0)
    sums = np.where(is_mean, sums / rows.clip(1), sums)
    # A report rounds each row, but adds up the exact figures.
    rounding = np.minimum(unit * np.where(is_mean, 0.5, np.sqrt(counts)), np.abs(sums) * 0.011)
    errors = np.abs(own - sums)
    equal = compared & (errors <= np.maximum(rounding, np.abs(sums) * 1e-6 + 1e-7))
    # Small numbers and round ones meet most easily, and one row often repeats another.
    steps = (np.abs(sums) / np.fmax(unit, 2 * errors)).clip(1, 1e4)
    telling = equal & (counts > 1 + is_mean)
    odds = np.sort(np.where(telling, steps, 1))[:, -_FEW:].prod(axis=1)
    odds *= np.where(telling & ~is_mean, np.minimum(counts, steps).clip(2), 1).max(axis=1)
    # Some columns of a total row hold a key, an average or a maximum.
    share = equal.sum(axis=1) / compared.sum(axis=1).clip(1)
    return np.where(np.isnan(own).all(axis=1), 1, odds * share**2)


def _condensed(given: list[pa.Array], decimal: str) -> _Rows | None:
    columns = list(_single_values(given))
    if not columns or not (length := len(columns[0])):
        return None
    values, labels = np.array([_numbers(x, decimal) for x in columns]), np.full(length, _NO_LABEL)
    for column, figures in zip(columns, values, strict=True):
        if np.isnan(figures).any() and (found := _labelled(column)).any():
            text = pc.utf8_lower(pc.filter(column, found))
            kinds = np.argmax([matches(text, each) for each in _LABELS], axis=0)
            labels[found] = np.minimum(labels[found], kinds)
    labelled = labels != _NO_LABEL
    has_figures = ~np.isnan(values).all(axis=0)
    counted = labelled | has_figures | (not has_figures[~labelled].any())
    gaps = dict(_gaps(columns, values, counted))
    # Where rows are numbered, 1 + 2 = 3 means nothing. Three rows show that only in column one.
    numbering = (np.diff(values) == 1).all(axis=1) & (length >= _FEW)
    numbering[1:] &= length > _FEW
    values[numbering] = np.nan
    apart = np.any([labelled, *(gap > 0 for gap in gaps.values())], axis=0)
    starts = np.flatnonzero(apart | np.append(True, apart[:-1]))
    needs = np.full((len(starts), len(columns)), np.inf)
    for place, gap in gaps.items():
        need = gap[starts] * (_NUMBERED / _NAMELESS if numbering.any() and sum(gap > 0) == 1 else 1)
        needs[:, place] = np.where(need, need, np.inf)
    filled = np.nan_to_num(values)
    units, least = np.array([_scale(each) for each in filled]).T
    sums = np.where(apart[starts], values[:, starts], np.add.reduceat(filled, starts, axis=1))
    counts = np.add.reduceat(np.abs(filled) > least[:, None], starts, axis=1, dtype=int)
    tallies = np.stack(np.broadcast_arrays(sums, counts, np.diff(starts, append=length))).T
    is_counted = np.logical_or.reduceat(counted, starts)
    return _Rows(tallies, labels[starts], needs, is_counted, units[None])


def _scale(figures: Vector) -> tuple[float, float]:
    """The step between a column's numbers, and the size below which rounding would hide one."""
    if not len(sizes := np.abs(figures[figures != 0][-_SAMPLE_ROWS:])):
        return 1e100, 0
    step = np.gcd.reduce(np.rint(sizes * 1e4 % 2**53).astype(int))
    return max(step, 1) / 1e4, np.median(sizes) / 1000


def _gaps(columns: list[pa.Array], values: Vector, counted: Vector) -> Iterator[tuple[int, Vector]]:
    """The columns that are blank in one row, or in rows of large numbers, and the odds for each."""
    sizes, is_text = np.abs(np.nan_to_num(values)), np.isnan(values).all(axis=1)
    for place in np.flatnonzero(np.isnan(values[:, counted]).any(axis=1)).tolist():
        blank = _blank(columns[place])
        blank, filled = blank & counted, ~blank & counted
        if not (blank.any() and filled.any()):
            continue
        if (
            blank.sum() <= 30
            or (sizes @ blank / blank.sum() > 1.2 * sizes @ filled / filled.sum()).any()
        ):
            is_named = np.zeros(len(blank), bool)
            for words in (columns[at] for at in np.flatnonzero(is_text)):
                own = pc.filter(words, blank)
                is_named[blank] |= ~flags(pc.is_in(own, pc.filter(words, filled))) & ~_blank(own)
                if is_named.sum() > max(1, blank.sum() / 2):
                    break
            else:
                yield place, blank * np.where(is_named, _NAMED, _NAMELESS)


def _single_values(columns: list[pa.Array]) -> Iterator[pa.Array]:
    """Those of text, numbers and dates, which Parquet has in several forms."""
    for each in columns:
        column = each.dictionary_decode() if pa.types.is_dictionary(each.type) else each
        if column.type in (pa.string(), pa.large_string()):
            yield column.cast(pa.string())
        elif str(column.type).startswith((*_NUMBERS, "date", "timestamp")):
            yield column


def _labelled(column: pa.Array) -> Vector:
    if column.type != pa.string() or not _holds(column, _WORDS):
        return np.zeros(len(column), bool)
    short = np.diff(text_offsets(column)) <= _LONGEST_LABEL
    for pattern in (_MENTION, _NO_SENTENCE):
        short[short] = matches(pc.filter(column, short), pattern)
    return short


def _holds(text: pa.Array, words: str) -> bool:
    """One search of all the text costs a fraction of one for each value."""
    return bool(matches(as_one_value(text_bytes(text)), f"(?i){words}")[0])


def _blank(column: pa.Array) -> Vector:
    nulls = flags(column.is_null())
    return nulls | matches(column, _ANY_VALUE) if column.type == pa.string() else nulls


def _numbers(column: pa.Array, decimal: str = ".") -> Vector:
    """Text is read with the decimal mark that explains more of it. NaN for what is no number."""
    if column.type == pa.string() and matches(column.drop_null()[:100], _LIKE_A_NUMBER).any():
        text, readings = pc.utf8_trim_whitespace(column), []
        for mark in dict.fromkeys(decimal + ".,"):
            written = Conventions(mark, "")
            readings.append(
                numbers.parse_plain(text, "FLOAT", written)
                or numbers.parse(pc.replace_substring_regex(text, _UNIT, ""), "FLOAT", written)
            )
            if readings[-1].null_count == text.null_count:
                break
        column = min(readings, key=lambda each: each.null_count)
    if not str(column.type).startswith(_NUMBERS):
        return np.full(len(column), np.nan)
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.abs(values) < 1e100, values, np.nan)
