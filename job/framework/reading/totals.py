"""Telling a report's total rows from its data: a label or a blank key asks, and sums answer.

The answer takes a pass over every column of the file, so cheap signs decide which files get one.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from itertools import product, takewhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import Vector, flags, holds, matches, text_codes, text_offsets
from job.framework.engines.tasks import in_order
from job.framework.reading import numbers
from job.framework.reading.conventions import Conventions, Problem

REASON = "is a total of other rows, or a note on them; delete it or, if it is data, use --verbatim"
PROBLEM = Problem(None, None, REASON)

_AVERAGE = "average|avg|mean|mittelwert|durchschnitt|moyenne|promedio"
_SUM = (
    r"(?:tot\.|(?-i:Summary|Result)|(?:gesamt)?ergebnis|(?:vég)?össze(?:g|sen)|tổng cộng|overall"
    "|(?:sub|grand_?|zwischen|gesamt|end|eind|hoved|total)?(?:total(?:es|[seti])?|sum(?:me|a|ma)?)"
    "|(?:sub|eind)?totaal|(?:ins)?gesamt|soma|i alt|yhteensä|kokku|razem|ogółem|celkem|spolu|ukupno"
    "|skupaj|somme|toplam|jumlah|σύνολο|итого?|всего|всього|разом|общо|المجموع|الإجمالي"
    "|[合総總总小集][計计]|汇总|합계|총계)"
)
_WORDS = f"(?:{_AVERAGE}|{_SUM})"
_MENTION = rf"(?i:(?:^|[^a-z0-9_]){_WORDS}(?:[^a-z0-9_]|$))"
_NOTHING_ELSE = rf"(?i)^[[:punct:]\s]*(?:grand |sub.)?{_SUM}[[:punct:]\s：]*$"
_NO_SENTENCE = rf"(?i)^\W*{_WORDS}|total$|^\s*(\S+\s*){{1,4}}$"
_BEGINS_A_TOTAL = np.isin(np.arange(256), list(b"TtSsGg*"))
_NEVER_A_NAME = r"(sub|grand).?total|zwischensumme|total(s| ?:| rows| records| g[eé](n[eé])?ral)"
_NOTE = r"(?i)^©|^\W*(source|note|quelle|data from|last updated|generated|applied filter).*:"
_ANY_VALUE = r"(?i)^\s*(([-*]*|null|na|\\N)$|\(?(alle?|tous|todos)\b)"
_UNIT = r"^([A-Z]{3} |R\$ ?)| ?(%|[A-Za-zÀ-ӿ]{1,3})$"
_LIKE_A_NUMBER = r"^([A-Z]{3} |R\$)?\W*\d[\d.,' \x{80}-\x{ffff}]*([eE].*|[ $)%]*|[A-zÀ-ӿ]{1,3})$"
_LONGEST_LABEL = 60
_FEW = 3
_MOST_LEVELS = 5
_SAMPLE_ROWS = 10_000
_NUMBERS = ("int", "uint", "float", "double", "decimal")

# The kinds of label, each with the odds against chance that it needs within a file and at its foot.
_LABELS = {
    rf"^\W*({_NEVER_A_NAME})\W*$": (10, 1e-3),
    _NOTHING_ELSE: (30, 2),
    rf"{_SUM}\s*($|[^\sa-z])": (300, 5),
    _SUM: (300, 10),
    "": (1e5, 5),
}
_SURE, _BARE, _PHRASE, _LIKE_A_NAME, _MEAN, _A_NOTE, _NO_LABEL = range(len(_LABELS) + 2)
# Those that a blank key needs, by what else its row has.
_NAMELESS, _NAMED, _IF_NUMBERED = 15, 2500, 5000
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
    levels = np.where(np.any(ends_blank, axis=0) | all(map(_is_numeric, columns)), _MOST_LEVELS, 2)
    for column, is_blank in zip(columns, ends_blank, strict=True):
        if texts is None:
            found |= by_file(_labelled(column)) > 0
        if is_blank.any():
            found |= is_blank & (by_file(_blank(column)) == 1) & (counts >= _FEW)
        if _is_numeric(column):
            values = np.nan_to_num(_numbers(column))
            times = by_file(values) / np.where(values[lasts], values[lasts], np.inf)
            found |= np.isclose(times, np.rint(times).clip(2, levels), 1e-4) & (counts >= _FEW)
    return found


def suspect_blanks(columns: list[pa.Array]) -> bool:
    """Whether a key's blanks often add up the rows to the next, or the first one all the rest."""
    keys = [np.flatnonzero(flags(x.is_null())) for x in columns if 0 < x.null_count < len(x)]
    figures = [np.nan_to_num(_numbers(x)) for x in columns[:100] if keys and _is_numeric(x)]
    for at, values in product(keys[:10], figures[:10]):
        own, running = values[at], np.append(0, np.cumsum(np.delete(values, at)))
        edges = np.r_[0, at - np.arange(len(at)), len(running) - 1]
        runs = np.where(np.diff(edges) > 1, np.diff(running[edges]), np.nan)
        fits = (np.isclose(runs[:-1], own) | np.isclose(runs[1:], own)) & (own != 0)
        levels = np.clip(len(values) / 20, 1.001, _MOST_LEVELS)  # few rows soon have a large one
        if fits.mean() > 0.3 or (not at[0] and 0 < running[-1] <= own[0] * levels):
            return True
    return False


def suspect_chunk(columns: list[pa.Array], lines: pa.Array | None) -> bool:
    """Whether a chunk of a larger file has a rare label, or ends with a lone blank or a peak."""
    texts = [each for each in columns if each.type == pa.string()] if lines is None else [lines]
    ends = [part for each in texts for part in (each[:1], each[-_FEW:])]
    found = matches(pa.concat_arrays(ends), _MENTION).reshape(len(texts), -1) if ends else ()
    labelled = (text for text, own in zip(texts, found, strict=True) if own.any())
    rare = (all(matches(x, _MENTION).sum() <= _FEW for x in (y[-200:], y)) for y in labelled)
    return any(rare) or any(map(_stands_out, columns))


def _stands_out(column: pa.Array) -> bool:
    """The last few values spare most columns a look at the others."""
    is_text, last = column.type == pa.string(), column[-1]
    ends_blank = not last.is_valid or (is_text and re.match(_ANY_VALUE, last.as_py()))
    if ends_blank and column.null_count <= 1 and _blank(column).sum() == 1:
        return True
    if is_text and len(codes := text_codes(column)):
        offsets = text_offsets(column)
        initials = codes.take(offsets[:-1] - offsets[0], mode="clip")
        likely = pc.filter(column, _BEGINS_A_TOTAL.take(initials) & (np.diff(offsets) <= 20))
        # RE2 finds a single word several times faster than it follows a pattern.
        return holds(likely, "(?i)tota") and bool(0 < matches(likely, _NOTHING_ELSE).sum() <= _FEW)
    if not last.is_valid or not _is_numeric(column):
        return False
    *others, own = (abs(float(x or 0)) for x in column[-10:].to_pylist())
    is_high = own * _FEW > sum(others)
    return is_high and np.nansum(np.abs(_numbers(column[-_SAMPLE_ROWS:]))) <= own * _MOST_LEVELS


class _Rows(NamedTuple):
    """Some rows, with each run of those that cannot be totals added up to one."""

    tallies: Vector
    """For each row and column: the number, how many it adds up, and how many rows it stands for."""
    labels: Vector
    gaps: Vector
    """For each row and column, the odds on a total that its blank gives; zero for the others."""
    is_counted: Vector
    """It has a number or a label, unlike a note below the table."""
    units: Vector
    """For each chunk and column, the step between its numbers."""
    spreads: Vector
    """Likewise, how far they lie apart."""


def find(chunks: Iterable[ReadColumns], decimal: str, threads: int = 1) -> list[int]:
    """The numbers of a file's total rows. Of some sets of rows, the best are taken in turn."""
    condensed = in_order(lambda read: _condensed(read(), decimal), chunks, threads)
    if not (parts := [each for each in condensed if each]):
        return []
    rows = _Rows(*map(np.concatenate, zip(*parts, strict=True)))
    tallies, labels, labelled = rows.tallies, rows.labels, rows.labels <= _MEAN
    # Below a column of text, a total counts the rows.
    is_text = ~tallies[~labelled, :, 1].any(axis=0) & tallies[labelled, :, 1].any(axis=0)
    tallies[np.ix_(~labelled, is_text)] = tallies[np.ix_(~labelled, is_text)][..., 2:]
    found, sets = labels == _A_NOTE, _sets_to_try(rows)

    def odds(priors: Vector) -> float:
        if not (marked := (priors > 0) & ~found).any():
            return -1
        # A report that has totals is likely to have averages and other margins.
        priors = priors / np.where(found.any() & (~labelled | (labels == _MEAN)), _MISFIT, 1)
        return _log_odds(rows, marked, ~marked & ~found) + float(np.log(priors[marked].max()))

    while max(each := list(map(odds, sets))) > -1e-9:
        found |= sets[np.argmax(each)] > 0
    return list(map(int, np.cumsum(tallies[:, 0, 2])[found] - 1))


def _sets_to_try(rows: _Rows) -> list[Vector]:
    """For each set and row, the odds on a total before its sums are seen; zero outside the set."""
    labels, labelled = rows.labels, rows.labels <= _MEAN
    is_last = np.cumsum(rows.is_counted[::-1])[::-1] == 1
    at_the_foot = np.cumsum((rows.is_counted & ~labelled)[::-1])[::-1] == 0
    at_the_top = (np.cumsum(~labelled) == 0) & (labels != _MEAN)
    within, below = labelled / np.array([*_LABELS.values()]).take(labels, 0, mode="clip").T
    by_label = np.select([at_the_foot, at_the_top], [below, below.clip(max=0.5)], within)
    means = (False, labels == _MEAN)
    sets = [by_label * ((labels <= kind) | x) for kind in range(_MEAN) for x in means]
    # The same label may be a name elsewhere in the file.
    sets.append(within * is_last)
    # Of two neighbours with the same blanks, one may be a group whose key is really null.
    differs = np.diff(rows.gaps > 0, axis=0).any(axis=1)
    unlike = True, np.append(differs, True), np.append(False, differs)
    for gap in rows.gaps[:, rows.gaps.any(axis=0)].T:
        # Blanks are common. A total that has no peers ends the file, or else begins it.
        is_lone = np.count_nonzero(gap[1:]) == 1 and not gap[0]
        priors = gap / (np.where(is_last, 1, 30) if is_lone else 8)
        sets += [priors * each for each in unlike]
    return list({each.tobytes(): each for each in sets}.values())


def _log_odds(rows: _Rows, marked: Vector, others: Vector) -> float:
    """Those against the marked rows adding up the others by chance, in the order that fits best."""
    running = np.cumsum(np.nan_to_num(rows.tallies) * others[:, None, None], axis=0)
    own, labels = rows.tallies[marked, :, 0], rows.labels[marked]
    above, data = running[marked], running[-1:]
    # A subtotal stands below its group or above it.
    before, after = _groups(above), _groups(data - above[::-1])[::-1]
    of_all, logs = _odds(own, data, labels, rows), []
    for group, kind in ((before, _PHRASE), (after, _SURE)):
        fits = _odds(own, group, labels, rows), _odds_of_excess(own, group) * (labels <= kind)
        logs.append(np.log(np.max([of_all, *fits], axis=0).clip(_MISFIT)).sum())
    # In any order, the subtotals of each level add up to all the data.
    levels = np.arange(1, min(len(own), _MOST_LEVELS) + 1)
    together = _odds(np.nansum(own, axis=0) / levels[:, None], data, levels * 0 + _NO_LABEL, rows)
    together *= (levels * data[0, 0, 2] > len(own)) * _MISFIT / len(own)
    together[1:] *= max(of_all.max(), 1)
    return float(max(*logs, np.log(together.max() or 1e-99)))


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


def _odds(own: Vector, tallies: Vector, labels: Vector, rows: _Rows) -> Vector:
    """Roughly those against each row equalling its sums by chance; zero if it does not."""
    (sums, counts, lengths), unit = np.moveaxis(tallies, -1, 0), rows.units.min(axis=0)
    is_mean, compared = labels[:, None] == _MEAN, ~np.isnan(own) & (counts > 0)
    sums = np.where(is_mean, sums / lengths.clip(1), sums)
    # A report rounds each row, but adds up the exact figures.
    rounding = np.abs(sums) * np.where(labels <= _BARE, 0.05, 0.011)[:, None]
    rounding = np.minimum(rounding, unit * np.where(is_mean, 0.5, np.sqrt(counts)))
    errors = np.abs(own - sums)
    equal = compared & (errors <= np.maximum(rounding, np.abs(sums) * 1e-6 + 1e-7))
    # Small numbers and round ones meet most easily, and one row often repeats another.
    # Any row is near the mean of numbers that lie close together.
    room = np.minimum(np.abs(sums), np.where(is_mean, rows.spreads.max(axis=0), np.inf))
    steps = (room / np.fmax(unit, 2 * errors)).clip(1, 1e4)
    steps = np.maximum(steps, np.abs(sums).clip(max=10) * ~is_mean)
    telling = equal & (counts > 1 + is_mean)
    odds = np.sort(np.where(telling, steps, 1))[:, -_FEW:].prod(axis=1)
    odds *= np.where(telling & ~is_mean, np.minimum(counts, steps).clip(2), 1).max(axis=1)
    # Some columns of a total row hold a key, an average or a maximum.
    share = equal.sum(axis=1) / compared.sum(axis=1).clip(1)
    share *= (labels != _MEAN) | (share >= 0.5)
    return np.where(np.isnan(own).all(axis=1), 1, odds * share**2)


def _condensed(given: list[pa.Array], decimal: str) -> _Rows | None:
    plain = (x.dictionary_decode() if pa.types.is_dictionary(x.type) else x for x in given)
    plain = (x.cast(pa.string()) if x.type == pa.large_string() else x for x in plain)
    columns = [x for x in plain if str(x.type).startswith((*_NUMBERS, "string", "date", "timest"))]
    if not columns or not (length := len(columns[0])):
        return None
    values = np.array([_numbers(x, decimal) for x in columns])
    # Where rows are numbered, 1 + 2 = 3 means nothing. Three rows show that only in column one.
    numbering = (np.diff(values) == 1).all(axis=1) & (length >= _FEW)
    numbering[1:] &= length > _FEW
    has_figures, labels = ~np.isnan(values).all(axis=0), _labels(columns, values, numbering.any())
    labelled = labels <= _MEAN
    counted = labelled | has_figures | (not has_figures[~labelled].any())
    if not counted[-1] and columns[0].type == pa.string():
        is_note = matches(columns[0], _NOTE) & (sum(flags(x.is_valid()) for x in columns) == 1)
        labels[is_note & (np.cumsum(counted) == counted.sum())] = _A_NOTE
    gaps = _gaps(columns, values, counted)
    # A label is the plainer for a blank that no record has, unless that follows its numbers.
    leads = np.logical_or.accumulate(~np.isnan(values[::-1]))[::-1] | ~has_figures
    has_a_gap = (gaps * leads)[~gaps.any(axis=1, where=~labelled)].any(axis=0)
    labels[has_a_gap & (labels > _SURE) & (labels < _MEAN)] -= 1
    values[numbering] = np.nan
    gaps[numbering.any() & (np.count_nonzero(gaps, axis=1) == 1)] /= _IF_NUMBERED
    apart = (labels != _NO_LABEL) | gaps.any(axis=0)
    starts = np.flatnonzero(apart | np.append(True, apart[:-1]))
    filled, is_counted = np.nan_to_num(values), np.logical_or.reduceat(counted, starts)
    units, spreads, least = np.array([_scale(each) for each in filled]).T
    sums = np.where(apart[starts], values[:, starts], np.add.reduceat(filled, starts, axis=1))
    counts = np.add.reduceat(np.abs(filled) > least[:, None], starts, axis=1, dtype=int)
    tallies = np.stack(np.broadcast_arrays(sums, counts, np.diff(starts, append=length))).T
    return _Rows(tallies, labels[starts], gaps[:, starts].T, is_counted, units[None], spreads[None])


def _labels(columns: list[pa.Array], values: Vector, are_numbered: bool | np.bool_) -> Vector:
    labels, others = np.full(values.shape[1], _NO_LABEL), []
    for column, figures in zip(columns, values, strict=True):
        if np.isnan(figures).any() and 0 < (found := _labelled(column)).sum() < max(len(found), 2):
            kinds = np.argmax([matches(pc.filter(column, found), f"(?i){x}") for x in _LABELS], 0)
            # No date and no number is called Total.
            kinds[kinds == _BARE] -= (
                found | matches(column, r"^\d[\d\W]{3,}$")
            ).all() & ~found.all()
            labels[found] = np.minimum(labels[found], kinds)
        elif np.isnan(figures).all():
            others.append(column)
    if (is_plain := (labels == _BARE) | (labels == _PHRASE)).any():
        is_named = are_numbered | _are_named(others, is_plain, labels == _NO_LABEL)
        labels[is_plain & is_named] = _LIKE_A_NAME
    return labels


def _gaps(columns: list[pa.Array], values: Vector, counted: Vector) -> Vector:
    """The odds of each blank, in the columns that have one, or have them beside large numbers."""
    unread, gaps = np.isnan(values), np.zeros(values.shape)
    sizes = np.abs(figures := np.nan_to_num(values[~unread.all(axis=1)]))
    texts = [columns[at] for at in np.flatnonzero(unread.all(axis=1))]
    for place in np.flatnonzero((unread & counted).any(axis=1)).tolist():
        blank = _blank(columns[place]) & counted
        if not ((count := blank.sum()) and (filled := counted & ~blank).any()):
            continue
        least = 1.2 * count * (sizes @ filled) / filled.sum()
        least = np.minimum(least, 0.8 * np.abs(figures @ filled)) if count <= 30 else least
        may_add = count == 1 or 5 * (sizes @ blank > least).sum() >= len(sizes)
        # One missing number is no missing key, and any name beside it makes a record.
        filled &= count > 1 or unread[place].all()
        if may_add and (named := _are_named(texts, blank, filled)).sum() <= max(1, count / 2):
            gaps[place] = blank / np.where(named, _NAMED, _NAMELESS)
    return gaps


def _are_named(texts: list[pa.Array], rows: Vector, others: Vector) -> Vector:
    """Which of these rows have a name or a date of their own, as a record has and no total."""
    found = np.zeros(len(rows), bool)
    for text in takewhile(lambda _: not found[rows].all(), texts):
        own = pc.filter(text, rows)
        found[rows] |= ~flags(pc.is_in(own, pc.filter(text, others))) & ~_blank(own)
    return found


def _scale(figures: Vector) -> tuple[float, float, float]:
    """The step between a column's numbers, their spread, and the size that rounding would hide."""
    if not len(sizes := np.abs(figures[figures != 0][-_SAMPLE_ROWS:])):
        return 1e100, 0, 0
    step = np.gcd.reduce(np.rint(sizes * 1e4 % 2**53).astype(int))
    return max(step, 1) / 1e4, np.ptp(sizes), np.median(sizes) / 1000


def _is_numeric(column: pa.Array) -> bool:
    return str(column.type).startswith(_NUMBERS)


def _labelled(column: pa.Array) -> Vector:
    if column.type != pa.string() or not holds(column, f"(?i){_WORDS}"):
        return np.zeros(len(column), bool)
    short = np.diff(text_offsets(column)) <= _LONGEST_LABEL
    for pattern in (_MENTION, _NO_SENTENCE):
        short[short] = matches(pc.filter(column, short), pattern)
    return short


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
    if not _is_numeric(column):
        return np.full(len(column), np.nan)
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.abs(values) < 1e100, values, np.nan)
