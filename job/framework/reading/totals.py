"""Telling a report's total rows from its data: a label raises the question, and sums answer it.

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
_BEGINS_A_NAME = rf"(?i){_WORDS} +[a-z]"
_NEVER_A_NAME = r"^\W*((sub|grand).?total|zwischensumme|total (rows|records|g[eé](n[eé])?ral))\W*$"
_ANY_VALUE = r"(?i)^\s*(-?$|\(?(alle?|tous|todos)\b)"
_LIKE_A_NUMBER = r"(?i)^\W*\d[\d.,' \x{80}-\x{ffff}]*(e.*|[ $)%]*|[a-z]{1,3})$"
_UNIT = " ?(%|[A-Za-z]{1,3})$"
_LONGEST_LABEL = 60
_FEW = 3
_LAST_ROWS = 10_000
_NUMBERS = ("int", "uint", "float", "double", "decimal")
# The odds against chance that a last row with no label needs, by whether it has a name of its own.
_ODDS_IF_NAMELESS, _ODDS_IF_NAMED = 15, 200
_NO_CHANCE = 100

ReadColumns = Callable[[], list[pa.Array]]


def suspect_files(columns: list[pa.Array], counts: Vector, texts: pa.Array | None) -> Vector:
    """Which of some whole files, of so many rows each, have a label or a last row like a total.

    Their own `texts` also show a label in a column that is not read.
    """
    owners, lasts = np.repeat(np.arange(len(counts)), counts), (np.cumsum(counts) - 1).clip(0)

    def by_file(values: Vector) -> Vector:
        return np.bincount(owners, values, len(counts))

    found = np.zeros(len(counts), bool) if texts is None else matches(texts, _MENTION)
    for column in columns:
        if texts is None:
            found |= by_file(_labelled(column)) > 0
        if (ends_blank := _blank(column.take(lasts))).any():
            found |= ends_blank & (by_file(_blank(column)) == 1) & (counts >= _FEW)
        if str(column.type).startswith(_NUMBERS):
            values = np.nan_to_num(_numbers(column))
            adds_up = np.isclose(2 * values[lasts], by_file(values), rtol=1e-4)
            found |= adds_up & (values[lasts] != 0) & (counts >= _FEW)
    return found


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
    if not own or own * 1.002 < sum(others):
        return False
    return bool(np.nansum(np.abs(_numbers(column[-_LAST_ROWS:]))) / 2 <= own * 1.001)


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

    values: Vector
    """A number for each column, and then one that counts rows."""
    labels: list[str]
    odds_needed: Vector
    """Those of the last row that has a number or a label; zero for the others."""
    nonzero: Vector
    spoiled: Vector
    """For each column, whether it has a cell such as 4x."""


def find(chunks: Iterable[ReadColumns], decimal: str, threads: int = 1) -> list[int]:
    """The numbers of the total rows, among all the rows of a file."""
    condensed = in_order(lambda read: _condensed(read(), decimal), chunks, threads)
    if not (parts := [each for each in condensed if each]):
        return []
    values, labels, odds_needed, nonzero, spoiled = zip(*parts, strict=True)
    rows = _Rows(
        np.vstack(values),
        [label for each in labels for label in each],
        np.concatenate(odds_needed),
        np.sum(nonzero, axis=0),
        np.any(spoiled, axis=0),
    )
    found, labelled = np.zeros(len(rows.labels), bool), np.array(rows.labels, object) != ""
    running = np.cumsum(np.nan_to_num(rows.values) * ~labelled[:, None], axis=0)
    for last in np.flatnonzero(rows.odds_needed)[-1:]:
        own, is_last = rows.values[last], np.flatnonzero(labelled) == last
        # A column of flags, or of one number, is easily equalled.
        others = (running[-1] - np.nan_to_num(own)) * (rows.nonzero > 2)
        found[last] = _odds(own, others, one_in=2) * others[-1] >= rows.odds_needed[last]
        if labelled.any():
            found[labelled] = _labelled_totals(rows, labelled, running, is_last)
    return list(map(int, np.cumsum(rows.values[:, -1])[found] - 1))


def _labelled_totals(rows: _Rows, labelled: Vector, running: Vector, is_last: Vector) -> Vector:
    own, above, data = rows.values[labelled], running[labelled], running[-1]
    labels = pc.filter(pa.array(rows.labels), labelled)
    bare, like_a_name = matches(labels, _NOTHING_ELSE), matches(labels, _BEGINS_A_NAME)

    def equals(sums: Vector, fewest: Vector | int = 2) -> Vector:
        # A report rounds each row, but adds up the exact figures.
        rounding = np.minimum(np.abs(sums) * 0.011, sums[..., -1:] / 2) * bare[:, None]
        near = np.where((np.abs(own - sums) <= rounding) & (sums[..., -1:] >= _FEW), own, sums)
        # Two of Total Yogurt may well stand below two single items.
        odds_needed = np.where(like_a_name, np.where(_odds(own, near, one_in=1), 5, 20), 1)
        return np.asarray((_odds(own, near) >= odds_needed) & (sums[..., -1] >= fewest))

    # A subtotal stands below its group or above it, or runs on from the top.
    groups = np.diff(above, axis=0, prepend=0, append=[data])
    # Some of the rows with a label may be data.
    all_others = data + np.nansum(own, axis=0) - np.nan_to_num(own)
    at_an_end = (above[:, -1] == 0) | (above[:, -1] == data[-1])
    found = (equals(data, 1 + like_a_name) | equals(all_others)) & (bare | at_an_end)
    for sums in (groups[:-1], groups[1:], above):
        fits = equals(sums, 1)
        # Total Care equals its neighbours now and then. Subtotals do as a rule.
        is_the_rule = fits.sum() > 1 and (fits | found).mean() > 0.7 and equals(sums).any()
        # Among many candidates, some fit by chance.
        is_unlikely = (_odds(own, sums) + 1) * sums[:, -1] >= bare.sum() ** 2
        is_unlikely &= (sums[:, -1] > 1) | is_last
        is_usual = fits[bare].sum() > max(1, bare.sum() / 2)
        found |= fits & ((bare & (is_unlikely | is_usual)) | is_the_rule)
    found |= is_last & (matches(labels, _NEVER_A_NAME) | (bare & _is_footer(rows, own[-1], data)))
    means = data / max(data[-1], 1)
    is_mean = _odds(own, np.where(own == means.round(1), own, means), one_in=1) > 0
    is_mean &= found.any() | (is_last & (data[-1] >= _FEW))
    found = np.where(matches(labels, f"^\\W*({_AVERAGE})"), is_mean, found)
    # The rows of one label are all totals, or all data.
    kinds = labels.dictionary_encode().indices.to_numpy()
    is_total = 2 * np.bincount(kinds, found) > np.bincount(kinds)
    # But below all data, a sum that is no chance speaks for itself, and so do groups that make it.
    is_grand = bare & is_last & (np.maximum(_odds(own, data), _odds(own, all_others)) >= _NO_CHANCE)
    at_the_foot = (above[:, -1] == data[-1]) & ~is_grand
    are_groups = at_the_foot.sum() > 1 and _odds(own[at_the_foot].sum(axis=0), data) >= _NO_CHANCE
    return np.asarray(is_total[kinds] | is_grand | (at_the_foot & are_groups))


def _is_footer(rows: _Rows, own: Vector, sums: Vector) -> bool:
    """A last row whose sums are zero or left out, lack a spoiled number, or count rows of text."""
    has_a_gap = np.isfinite(rows.odds_needed[rows.odds_needed > 0][-1])
    agrees = (np.isnan(own) | np.isclose(own, sums))[:-1].all()
    exceeds = (own > sums) & (sums > 0) & rows.spoiled
    counts = (own == sums[-1]) & (rows.nonzero == 0) & (sums[-1] > 1)
    return bool((agrees and (has_a_gap or rows.nonzero[:-1].any())) or (exceeds | counts).any())


def _odds(own: Vector, sums: Vector, one_in: int = 3) -> Vector:
    """Roughly those against a row equalling the sums by chance; zero if it does not equal them.

    Some columns of a total row hold an average or a maximum, so one in three will do.
    """
    own, sums = own[..., :-1], sums[..., :-1]
    compared = ~np.isnan(own) & (np.abs(sums) > 1e-9)
    whole = (own == np.rint(own)) & (sums == np.rint(sums))
    equal = compared & (np.abs(own - sums) <= _rounding(sums) * ~whole)
    # Small numbers and round ones meet most easily.
    each = np.where(whole, np.minimum(np.abs(sums), np.where(sums % 10, 100, 20)), 100)
    enough = equal.any(axis=-1) & (one_in * equal.sum(axis=-1) >= compared.sum(axis=-1))
    return np.asarray(enough * np.sort(np.where(equal, each, 1))[..., -_FEW:].prod(axis=-1))


def _rounding(sums: Vector) -> Vector:
    """A cent, within reason."""
    return np.asarray(np.clip(0.011, np.abs(sums) * 1e-4, np.abs(sums) * 0.02))


def _nonzero(values: Vector) -> Vector:
    """How many each column has that rounding would not hide beside its second largest."""
    sizes = np.abs(values)
    second = np.partition(sizes, -2)[:, -2:-1] if sizes.shape[1] > 1 else sizes
    return np.asarray((sizes > _rounding(second)).sum(axis=1))


def _condensed(given: list[pa.Array], decimal: str) -> _Rows | None:
    columns = list(_single_values(given))
    if not columns or not (length := len(columns[0])):
        return None
    values = np.array([*(_numbers(each, decimal) for each in columns), np.ones(length)])
    labels, spoiled = np.full(length, "", object), np.zeros(len(values), bool)
    for place, column in reversed(list(enumerate(columns))):
        if column.type == pa.string() and (unread := np.isnan(values[place])).any():
            found = _labelled(column)
            labels[found] = [x.strip().lower() for x in pc.filter(column, found).to_pylist()]
            spoiled[place] = not unread.all() and matches(pc.filter(column, unread), r"\d").any()
    labelled, odds_needed = labels != "", np.zeros(length)
    counted = labelled | ~np.isnan(values[:-1]).all(axis=0)
    # Where rows are numbered, 1 + 2 = 3 means nothing. Three rows show that only in column one.
    numbering = (np.diff(values) == 1).all(axis=1) & (length >= _FEW)
    numbering[1:] &= length > _FEW
    values[numbering] = np.nan
    for last in np.flatnonzero(counted)[-1:].tolist():
        odds_needed[last] = _odds_needed(columns, counted, last, values[:-1, last])
    apart = labelled | (odds_needed > 0)
    starts = np.flatnonzero(apart | np.append(True, apart[:-1]))
    filled = np.nan_to_num(values)
    sums = np.where(apart[starts], values[:, starts], np.add.reduceat(filled, starts, axis=1))
    nonzero = _nonzero(filled * ~labelled)
    return _Rows(sums.T, list(labels[starts]), odds_needed[starts], nonzero, spoiled)


def _single_values(columns: list[pa.Array]) -> Iterator[pa.Array]:
    """Those of text, numbers and dates, which Parquet has in several forms."""
    for each in columns:
        column = each.dictionary_decode() if pa.types.is_dictionary(each.type) else each
        if column.type in (pa.string(), pa.large_string()):
            yield column.cast(pa.string())
        elif str(column.type).startswith((*_NUMBERS, "date", "timestamp")):
            yield column


def _odds_needed(columns: list[pa.Array], counted: Vector, last: int, values: Vector) -> float:
    """With no label, a total shows by a cell that is blank in the last row alone."""
    blank = np.array([_blank(each[last : last + 1])[0] for each in columns])
    gaps = (columns[at] for at in np.flatnonzero(blank))
    if not any(_blank(x)[counted].sum() == 1 and not _blank(x).all() for x in gaps):
        return np.inf
    words = (columns[at] for at in np.flatnonzero(np.isnan(values) & ~blank))
    has_a_name = any(pc.index(each, each[last]).as_py() == last for each in words)
    return _ODDS_IF_NAMED if has_a_name else _ODDS_IF_NAMELESS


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
