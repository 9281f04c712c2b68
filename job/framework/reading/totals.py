"""Telling a report's total rows from its data: a label raises the question, and sums answer it.

The answer takes a pass over every column of the file, so cheap signs decide which files get one.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import (
    Vector,
    flags,
    matches,
    slices,
    text_bytes,
    text_codes,
    text_offsets,
)
from job.framework.reading import numbers
from job.framework.reading.conventions import Conventions, Problem

REASON = "is a total of other rows; delete it or, if it is data, use --verbatim"
PROBLEM = Problem(None, None, REASON)
COLUMNS_ADDED = 100

_AVERAGE = "average|mean|mittelwert|durchschnitt|moyenne|promedio"
_WORDS = (
    rf"(?:{_AVERAGE}|tot\."
    "|(?:sub|grand_?|zwischen|gesamt|end|eind)?(?:total(?:s|e|t|es|i)?|totaal|sum(?:me|a|ma)?)"
    "|(?:ins)?gesamt(?:ergebnis)?|overall|somme|soma|i alt|yhteensä|kokku|razem|ogółem|celkem"
    "|spolu|ukupno|skupaj|összesen|toplam|jumlah|σύνολο|итого?|всего|всього|разом|общо"
    "|المجموع|الإجمالي|合計|合计|総計|總計|总计|小計|小计|합계|총계)"
)
MENTION = rf"(?i:(?:^|[^a-z0-9_]){_WORDS}(?:[^a-z0-9_]|$))"
_NOTHING_ELSE = rf"(?i)^\W*(?:grand |sub.)?{_WORDS}\W*$"
_BEGINS_A_NAME = rf"(?i){_WORDS} +[a-z]"
_NEVER_A_NAME = r"\W*((sub|grand).?total|zwischensumme|total (rows|records|g[eé](n[eé])?ral))\W*$"
_ANY_VALUE = r"(?i)^\s*(-?$|\(?(alle?|tous|todos)\b)"
_LIKE_A_NUMBER = r"(?i)^\W*\d[\d.,' \x{80}-\x{ffff}]*(e.*|[ $)]*)$"
_LONGEST_LABEL = 60
_FEW = 3


def are_mentioned(columns: Iterable[pa.Array]) -> bool:
    return any(_labelled(each).any() for each in columns)


def may_end(columns: Iterable[pa.Array], counts: Vector) -> bool:
    """Whether the last row of some file, of so many rows each, could be a total with no label."""
    lasts = np.cumsum(counts) - 1
    for column in columns if counts.max() > _FEW else ():
        blank, values = _blank(column), _figures(column)
        blanks, sums = (np.add.reduceat(x, lasts + 1 - counts) for x in (blank, values))
        adds_up = np.isclose(2 * values[lasts], sums, rtol=1e-4) & (sums != 0)
        if ((counts > _FEW) & (adds_up | (blank[lasts] & (blanks == 1)))).any():
            return True
    return False


def stand_out(column: pa.Array) -> bool:
    """Whether a chunk of a larger file has a rare label, or ends with a lone blank or a peak."""
    if _blank(column[-1:]).any() and _blank(column).sum() == 1:
        return True
    if column.type != pa.string():
        start = _figures(column[:1000]).sum()  # spares most chunks the whole sum
        last = _figures(column[-1:]).sum()
        return bool(0 < start / 2 <= last * 1.001 and _figures(column).sum() / 2 <= last * 1.001)
    edges = pa.concat_arrays([column[:1], column[-_FEW:]])
    if _labelled(edges).any() and _labelled(column).sum() <= _FEW:
        return True
    # RE2 finds a single word several times faster than it follows a pattern.
    text, offsets = text_bytes(column), text_offsets(column)
    if not matches(slices(text, np.array([0, len(text)])), "(?i)tota")[0]:
        return False
    initials = text_codes(column).take(offsets[:-1] - offsets[0], mode="clip")
    likely = pc.filter(column, np.isin(initials, list(b"TtSsGg*")))
    return bool(0 < matches(likely, _NOTHING_ELSE).sum() <= _FEW)


def find(chunks: Iterable[Sequence[pa.Array]], decimal: str) -> list[int]:
    """The numbers of the total rows, among all the rows of a file."""
    sums = _Sums()
    for columns in chunks:
        decoded = (x.dictionary_decode() if pa.types.is_dictionary(x.type) else x for x in columns)
        plain = (x.cast(pa.string()) if x.type == pa.large_string() else x for x in decoded)
        sums.add([each for each in plain if not pa.types.is_nested(each.type)], decimal)
    return sorted({*sums.labelled_totals(), *sums.unlabelled_total()})


@dataclass
class _Sums:
    """A vector has a number for each column, and then one that counts rows."""

    length: int = 0
    rows: list[int] = field(default_factory=list)
    """Those with a label."""
    labels: list[str] = field(default_factory=list)
    own: list[Vector] = field(default_factory=list)
    above: list[Vector] = field(default_factory=list)
    """For each row with a label, the sum of all the rows above it that have none."""
    data: Vector = field(default_factory=lambda: np.zeros(1))
    tallies: Vector = field(default_factory=lambda: np.zeros(1))
    """Of each column's cells that are not zero, that are blank, and that are a spoiled number."""
    last: tuple[int, Vector, Vector] | None = None
    """The last row that has a number or a label, with its numbers and its blanks."""
    counts_rows: Vector | None = None

    def add(self, columns: Sequence[pa.Array], decimal: str) -> None:
        if not columns or not (length := len(columns[0])):
            return
        cells = [_cells(each, decimal) for each in [*columns, pa.array(np.ones(length))]]
        values, labelled, blank, spoiled = map(np.column_stack, zip(*cells, strict=True))
        counted = labelled.any(axis=1) | ~np.isnan(values[:, :-1]).all(axis=1)
        if self.counts_rows is None:  # in such a column, 1 + 2 = 3 means nothing
            self.counts_rows = (np.diff(values, axis=0) == 1).all(axis=0) & (length > 2)
        values[:, self.counts_rows] = np.nan
        data, marked = np.nan_to_num(values), np.flatnonzero(labelled.any(axis=1))
        data[marked] = 0
        running = self.data + np.cumsum(data, axis=0)
        for row, place in zip(marked.tolist(), labelled[marked].argmax(axis=1), strict=True):
            self.rows.append(self.length + row)
            self.labels.append(columns[place][row].as_py().strip().lower())
        self.own.append(values[marked])
        self.above.append(running[marked])
        tallies = [data != 0, blank & counted[:, None], spoiled]
        self.tallies = self.tallies + np.sum(tallies, axis=1)
        for row in np.flatnonzero(counted)[-1:].tolist():
            self.last = self.length + row, values[row], blank[row]
        self.data, self.length = running[-1], self.length + length

    def labelled_totals(self) -> list[int]:
        if not (self.rows and self.last):
            return []
        own, above, labels = np.vstack(self.own), np.vstack(self.above), pa.array(self.labels)
        bare, like_a_name = matches(labels, _NOTHING_ELSE), matches(labels, _BEGINS_A_NAME)

        def equals(sums: Vector, rows: Vector | int = 2) -> Vector:
            # A report rounds each row, but adds up the exact figures.
            rounding = np.minimum(np.abs(sums) * 0.011, sums[..., -1:] / 2) * bare[:, None]
            near = np.where((np.abs(own - sums) <= rounding) & (sums[..., -1:] >= _FEW), own, sums)
            return _adds_up(own, near, by_chance=like_a_name) & (sums[..., -1] >= rows)

        # A subtotal stands below its group or above it, or runs on from the top.
        groups = np.diff(above, axis=0, prepend=0, append=[self.data])
        # Some of the rows with a label may be data.
        all_others = self.data + np.nansum(own, axis=0) - np.nan_to_num(own)
        at_an_end = (above[:, -1] == 0) | (above[:, -1] == self.data[-1])
        found = (equals(self.data, 1 + like_a_name) | equals(all_others)) & (bare | at_an_end)
        for sums in (groups[:-1], groups[1:], above):
            fits = equals(sums, 1)
            # Total Care equals its neighbours now and then. Subtotals do as a rule.
            is_the_rule = fits.sum() > 1 and (fits | found).mean() > 0.7 and equals(sums).any()
            found |= fits & (bare | is_the_rule)
        is_last = np.equal(self.rows, self.last[0])
        found[-1] |= is_last[-1] and self._is_footer(own[-1, :-1], bare[-1])
        is_mean = _adds_up(own, self.data / max(self.data[-1], 1), one_in=1)
        is_mean &= found.any() | (is_last & (self.data[-1] >= _FEW))
        found = np.where(matches(labels, f"^\\W*({_AVERAGE})"), is_mean, found)
        # The rows of one label are all totals, or all data.
        kinds = labels.dictionary_encode().indices.to_numpy()
        is_total = 2 * np.bincount(kinds, found) > np.bincount(kinds)
        return list(map(int, np.compress(is_total[kinds], self.rows)))

    def _is_footer(self, own: Vector, is_bare: bool) -> bool:
        """A last row whose sums say nothing: they are zero, left out, or lack a spoiled number."""
        sums, (nonzero, _, spoiled) = self.data[:-1], self.tallies[:, :-1]
        agrees = nonzero.any() and (np.isnan(own) | np.isclose(own, sums)).all()
        exceeds = ((own > sums) & (sums > 0) & (spoiled > 0)).any()
        return bool(re.match(_NEVER_A_NAME, self.labels[-1]) or (is_bare and (agrees or exceeds)))

    def unlabelled_total(self) -> list[int]:
        """In any language, or none: the last row adds up the others, and leaves a cell blank."""
        if not self.last or self.last[0] in self.rows[-1:]:
            return []
        row, own, blank = self.last
        # A column of flags, or of one number, is easily equalled.
        others = (self.data - np.nan_to_num(own)) * (self.tallies[0] > _FEW)
        has_a_gap = (blank & (self.tallies[1] == 1)).any()
        return [row] if has_a_gap and _adds_up(own, others, one_in=2) else []


def _adds_up(own: Vector, sums: Vector, one_in: int = 3, by_chance: Vector | int = 0) -> Vector:
    """Some columns of a total row hold an average or a maximum, so one in three will do.

    Small whole numbers are also equal by chance, as for two of Total Yogurt below two single items.
    """
    own, sums = own[..., :-1], sums[..., :-1]
    compared = ~np.isnan(own) & (np.abs(sums) > 1e-9)
    whole = (own == np.rint(own)) & (sums == np.rint(sums))
    equal = compared & np.where(whole, own == sums, np.isclose(own, sums, rtol=1e-4, atol=0.011))
    odds = np.where(equal, np.where(whole, np.minimum(np.abs(sums), 20), 20), 1).prod(axis=-1)
    needed = by_chance * np.where((equal == compared).all(axis=-1), 5, 20)
    enough = one_in * equal.sum(axis=-1) >= compared.sum(axis=-1)
    return np.asarray(equal.any(axis=-1) & enough & (odds >= needed))


def _cells(column: pa.Array, decimal: str) -> tuple[Vector, Vector, Vector, Vector]:
    """Their numbers, and which of them are a label, are blank, and are a spoiled number."""
    values = _numbers(column, decimal)
    unread, none = np.isnan(values), np.zeros(len(column), bool)
    if column.type != pa.string() or unread.sum() == column.null_count:
        return values, none, flags(column.is_null()), none
    spoiled = none if unread.all() else unread & matches(column, r"\d")
    return values, _labelled(column), _blank(column), spoiled


def _labelled(column: pa.Array) -> Vector:
    if column.type != pa.string() or not len(column):
        return np.zeros(len(column), bool)
    short = np.diff(text_offsets(column)) <= _LONGEST_LABEL
    short[short] = matches(pc.filter(column, short), MENTION)
    return short


def _blank(column: pa.Array) -> Vector:
    nulls = flags(column.is_null())
    return nulls | matches(column, _ANY_VALUE) if column.type == pa.string() else nulls


def _numbers(column: pa.Array, decimal: str) -> Vector:
    """Text is read with the decimal mark that explains more of it. NaN for what is no number."""
    if column.type == pa.string() and matches(column.drop_null()[:100], _LIKE_A_NUMBER).any():
        text, readings = pc.utf8_trim_whitespace(column), []
        for mark in dict.fromkeys(decimal + ".,"):
            plain = numbers.parse_plain(text, "FLOAT", Conventions(mark, ""))
            readings.append(plain or numbers.parse(text, "FLOAT", Conventions(mark, "")))
            if readings[-1].null_count == text.null_count:
                break
        column = min(readings, key=lambda each: each.null_count)
    if not str(column.type).startswith(("int", "uint", "float", "double", "decimal")):
        return np.full(len(column), np.nan)
    values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.where(np.abs(values) < 1e100, values, np.nan)


def _figures(column: pa.Array) -> Vector:
    """Those of a number field, with zero for null."""
    is_text = column.type == pa.string()
    return np.zeros(len(column)) if is_text else np.nan_to_num(_numbers(column, "."))
