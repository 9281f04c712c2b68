"""What both kinds of stencil do: check fixed text, and cut out the values between.

That takes a third to two thirds of the time of parsing. A stencil decides nothing: it is copied
from records that the parser has read, and hands every record that differs back to the parser. It
finds its place by the keys: a quote before a colon.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import Vector, cut, matches, taken, text_codes, text_offsets
from job.framework.reading.json import values as json_values
from job.framework.reading.json.tokens import BACKSLASH, LIST, QUOTE, outside_strings
from job.framework.reading.names import Source
from job.framework.reading.records import lists_of
from job.pipeline import Field

KEY_END = b'":'
MOST_KEYS = 256
"""Each costs a stencil some steps for every chunk, so with more the parser is faster."""

_BYTE_BY_BYTE = 4


class MostDiffer(Exception):
    """A stencil fits too few of some records to be of use."""


def text_and_keys(texts: pa.Array) -> tuple[Vector, Vector, Vector]:
    """All the text, where each record starts in it, and where each key ends."""
    text, bounds = text_codes(texts), text_offsets(texts).astype(int) - text_offsets(texts)[0]
    keys = np.flatnonzero(text[1:] == ord(":"))
    is_key = text.take(keys) == QUOTE
    is_key &= text.take(keys - 1) != BACKSLASH  # or JSON within a string would seem to have keys
    return text, bounds, keys if is_key.all() else keys[is_key]


def first_keys(keys: Vector, bounds: Vector) -> Vector:
    """The number of the first from each bound on. Records that have equally many need no search."""
    each, rest = divmod(len(keys), len(bounds) - 1)
    if each and not rest:
        firsts, lasts = keys[::each], keys[each - 1 :: each]
        if (firsts >= bounds[:-1]).all() and (lasts < bounds[1:]).all():
            return np.arange(len(bounds)) * each
    return np.searchsorted(keys, bounds)


def spread(values: pa.Array, where: Vector) -> pa.Array:
    """In turn at the places that are marked, with null at the others."""
    return values if where.all() else taken(values, where.cumsum(dtype=np.int32) - 1, ~where)


@dataclass(frozen=True)
class Cutter:
    source: Source
    text: Vector
    fits: Vector
    """For each record."""
    owners: Callable[[], Vector] | None = None
    """The record of each thing that it cuts, unless that is one from each."""
    absent: dict[str, Vector] = field(default_factory=dict)

    def within(self, holders: Callable[[], Vector]) -> Cutter:
        """For other things, given which of this one's holds each."""
        outer = self.owners
        return replace(self, owners=cache(lambda: outer().take(holders()) if outer else holders()))

    def note_absent(self, path: str, lacking: Vector) -> None:
        if lacking.any():
            owners = self.owners()[lacking] if self.owners else lacking
            self.absent[path] = np.zeros(len(self.fits), bool)
            self.absent[path][owners] = True

    def require(self, sound: Vector) -> None:
        if not sound.all():
            self.fits[self.owners()[~sound] if self.owners else ~sound] = False
            if self.fits.mean() < 0.5:
                raise MostDiffer

    def column(self, member: Field | None, starts: Vector, ends: Vector, is_list: bool) -> pa.Array:
        self.require(starts < ends)
        if not self.fits.all():  # what a misfit has here may be anything, even half a character
            fits = self.fits.take(self.owners()) if self.owners else self.fits
            if not fits.any():
                return pa.nulls(len(starts))
            shortest = np.where(fits, ends - starts, len(self.text)).argmin()
            starts, ends = (np.where(fits, x, x[shortest]) for x in (starts, ends))
        return (self._lists if is_list else self._values)(member, starts, ends)

    def has(self, expected: bytes, ends: Vector) -> Vector:
        """Whether this text stands before each of `ends`."""
        width, count = len(expected), len(self.text) - len(expected) + 1
        if not (width and len(ends)) or count < 1:
            return np.full(len(ends), not width)
        starts, found = ends - width, np.ones(len(ends), bool)
        if starts.min() < 0 or starts.max() >= count:
            found, starts = (starts >= 0) & (starts < count), starts.clip(0, count - 1)
        if width <= _BYTE_BY_BYTE:
            for place, code in enumerate(expected):
                found &= self.text[place:].take(starts) == code
            return found
        # Overlapping windows onto the text, one at each byte.
        windows: Vector = np.ndarray(count, f"V{width}", self.text, strides=[1])[starts]
        codes = windows.view(np.uint8)
        if windows[0].tobytes() != expected or not (codes[width:] == codes[:-width]).all():
            found &= windows == np.void(expected)
        return found

    def fixed(self, expected: bytes, ends: Vector) -> Vector:
        """Requires this text before each of `ends`, and returns where it starts."""
        self.require(self.has(expected, ends))
        return ends - len(expected)

    def _lists(self, member: Field | None, starts: Vector, ends: Vector) -> pa.Array:
        """Of single values."""
        first = self.text.take(starts)
        null = json_values.nulls(self.text, starts, ends, first)
        is_list = (first == LIST) & (self.text.take(ends - 1) == ord("]"))
        self.require(null | is_list)
        rows = np.flatnonzero(is_list & (ends - starts > len("[]")))
        counts, values = np.zeros(len(starts), int), pa.nulls(0)
        if len(rows):
            items, firsts = _items_of(cut(self.text, starts[rows] + 1, ends[rows]))
            counts[rows] = np.diff(firsts)
            cutter = replace(self.within(lambda: rows.repeat(counts[rows])), text=text_codes(items))
            edges = text_offsets(items).astype(int)
            values = cutter.column(member, edges[:-1], edges[1:], is_list=False)
        return lists_of(values, counts, null)

    def _values(self, member: Field | None, starts: Vector, ends: Vector) -> pa.Array:
        """One that no field takes must still be a single value."""
        text, kind = self.text, member and member.type
        first = text.take(starts)
        if kind == "INTEGER" and (short := json_values.short_integers(text, starts, ends, first)):
            return short
        quoted, null = first == QUOTE, json_values.nulls(text, starts, ends, first)
        if has_quotes := quoted.any():
            quoted &= (text.take(ends - 1) == QUOTE) & (ends - starts > 1)
        column = json_values.unquoted(text, starts, ends, quoted, null)
        codes, bare = text_codes(column), ~(quoted | null)
        if kind == "BOOLEAN" and not has_quotes:
            truth = pc.equal(column, "true")
            if pc.all(pc.or_(truth, pc.equal(column, "false"))).as_py():
                return truth
        if bare.any():
            if kind != "STRING" and codes.min() >= ord("-") and codes.max() <= ord("9"):
                self.require(~bare | ((first != ord(".")) & (first != ord("/"))))
            else:
                self.require(~bare | matches(column, json_values.LITERAL))
        if not has_quotes:
            return column
        if codes.min(initial=255) < ord(" "):
            self.require(~matches(column, r"[\x00-\x1f]"))
        column, unsound = json_values.unescaped(column)
        self.require(~unsound)
        return column


def _items_of(lists: pa.Array) -> tuple[pa.Array, Vector]:
    """From what follows each opening bracket: all the items, and which begin a list."""
    text, edges = text_codes(lists), text_offsets(lists)
    is_end = np.zeros(len(text), bool)
    is_end[outside_strings(text, text == ord(","))] = is_end[edges[1:] - 1] = True
    ends = np.flatnonzero(is_end)
    items = cut(text, np.append(0, ends[:-1] + 1), ends)
    return pc.ascii_trim(items, " \t\n"), np.searchsorted(ends, edges)
