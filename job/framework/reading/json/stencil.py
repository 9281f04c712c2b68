"""JSON that a program wrote: its keys come in one order, with values in the gaps between them.

It is cut from each record's end to its start, since a value ends where the next key's comma is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from job.framework.arrow_text import Vector, in_ranges
from job.framework.reading.json.cutter import KEY_END, Cutter, first_keys, spread, text_and_keys
from job.framework.reading.json.forms import Form, Gap
from job.framework.reading.json.tokens import OBJECT, opens
from job.framework.reading.names import Source
from job.framework.reading.records import Records, lists_of, struct_of
from job.pipeline import Field

Columns = dict[str, pa.Array]
"""By the field's path."""


@dataclass(frozen=True)
class OrderedStencil:
    source: Source
    form: Form

    def cut(self, texts: pa.Array, lines: Vector) -> tuple[Records, Vector]:
        (text, bounds, keys), found = text_and_keys(texts), Columns()
        cutter = Cutter(self.source, text, np.ones(len(texts), bool))
        firsts = first_keys(keys, bounds)
        cutter.require(np.diff(firsts) > 0)
        starts, _ = _Cutting(keys).objects(self.form, cutter, bounds[1:] - 1, firsts[1:], found)
        cutter.require(starts == bounds[:-1])
        columns = _fields(self.source.layout.fields, "", cutter, found, len(texts))
        return Records(columns, lines, {}, cutter.absent), cutter.fits


class _Items(NamedTuple):
    counts: Vector
    """How many objects each list has."""
    keys: Vector
    """The number of each object's first key."""
    starts: Vector


@dataclass(frozen=True)
class _Cutting:
    """A step is given where its things end, and the number of the key that follows each.

    It adds their values to `found`, and returns where they start, and the first key from there.
    """

    keys: Vector

    def objects(
        self, form: Form, cutter: Cutter, ends: Vector, nexts: Vector, found: Columns
    ) -> tuple[Vector, Vector]:
        ends = cutter.fixed(form.closer, ends)
        if form.is_sparse:
            return self._sparse(form, cutter, ends, nexts.copy(), found)
        for gap in reversed(form.gaps):
            lead = (form.opener if gap is form.gaps[0] else form.comma) + gap.key
            ends, nexts = self._values(gap, lead, cutter, ends, nexts, found)
        return ends, nexts

    def _sparse(
        self, form: Form, cutter: Cutter, ends: Vector, nexts: Vector, found: Columns
    ) -> tuple[Vector, Vector]:
        holders, is_open = self._holders(form, cutter), np.ones(len(ends), bool)
        for gap in (each for each in reversed(form.gaps) if not each.is_stranger):
            own = nexts - 1
            if holders is not None:
                is_closed = cutter.text.take(ends - 1, mode="clip") | 0x20 == ord("}")  # or ]
                own = np.where(is_closed, holders.take(own, mode="clip"), own)
            has_it = is_open & cutter.has(gap.key, self._value_starts(gap, own))
            if not len(rows := np.flatnonzero(has_it)):
                continue
            some, within = cutter.within(partial(np.flatnonzero, has_it)), Columns()
            starts, nexts[rows] = self._values(gap, b"", some, ends[rows], nexts[rows], within)
            starts -= len(gap.key)
            is_open[rows] = goes_on = some.has(form.comma, starts)
            some.require((goes_on | some.has(form.opener, starts)) & (nexts == own)[rows])
            ends[rows] = starts - np.where(goes_on, len(form.comma), len(form.opener))
            found |= {path: spread(column, has_it) for path, column in within.items()}
            if gap.member:
                cutter.note_absent(gap.path, ~has_it)
        cutter.require(~is_open)
        return ends, nexts

    def _holders(self, form: Form, cutter: Cutter) -> Vector | None:
        """For each key, the last so far that has one of the form's names and a bracket after it."""
        if not (gaps := [gap for gap in form.gaps if gap.inner or gap.is_list]):
            return None
        starts, holders = self._value_starts(gaps[0]), np.zeros(len(self.keys), int)
        opening = np.flatnonzero(opens(cutter.text.take(starts, mode="clip")))
        is_named = np.any([cutter.has(gap.key, starts.take(opening)) for gap in gaps], axis=0)
        holders[opening] = opening * is_named
        return np.maximum.accumulate(holders)

    def _values(
        self, gap: Gap, lead: bytes, cutter: Cutter, ends: Vector, nexts: Vector, found: Columns
    ) -> tuple[Vector, Vector]:
        if holds_objects := gap.inner or (gap.member and gap.member.fields):
            value_starts, nexts = self._nested(gap, cutter, ends, nexts, found)
        starts = self._value_starts(gap, nexts := nexts - 1)
        lead_starts = cutter.fixed(lead, starts)
        if holds_objects:
            cutter.require(starts == value_starts)
        else:
            column = cutter.column(gap.member, starts, ends, gap.is_list)
            found |= {gap.path: column} if gap.member else {}
        return lead_starts, nexts

    def _nested(
        self, gap: Gap, cutter: Cutter, ends: Vector, nexts: Vector, found: Columns
    ) -> tuple[Vector, Vector]:
        """A record is taken for a list of one."""
        null, is_empty = cutter.has(b"null", ends), cutter.has(b"[]", ends) & gap.is_list
        starts, firsts = ends - len(b"null") * null - len(b"[]") * is_empty, nexts.copy()
        is_filled = ~(null | is_empty) & bool(gap.inner)
        items = _Items(is_filled.astype(int), nexts[is_filled], ends[is_filled])
        if gap.inner and gap.is_list:
            items = self._items(gap, gap.inner, cutter, is_filled, nexts)
        counts, within = items.counts, Columns()
        cutter.require((null & (not gap.is_on_a_path)) | is_empty | (counts > 0))
        rows = np.flatnonzero(counts)
        inner = cutter.within(lambda: rows.repeat(counts[rows]))
        if len(rows):
            closers = cutter.within(lambda: rows).fixed(gap.closer, ends[rows])
            starts[rows], firsts[rows] = self._filled(
                gap, items, inner, closers, nexts[rows], within
            )
        if gap.member:
            columns = _fields(gap.member.fields, f"{gap.path}.", inner, within, len(items.keys))
            within[gap.path] = struct_of(columns, len(items.keys))
        for path, column in within.items():
            found[path] = (
                lists_of(column, counts, null) if gap.is_list else spread(column, counts > 0)
            )
        return starts, firsts

    def _filled(
        self, gap: Gap, items: _Items, cutter: Cutter, ends: Vector, nexts: Vector, found: Columns
    ) -> tuple[Vector, Vector]:
        """The values that hold objects, given where the last object of each ends."""
        assert gap.inner
        counts = items.counts[items.counts > 0]
        lasts = counts.cumsum() - 1
        # An item is followed by the next, and only the last by what follows the value.
        own_ends, own_nexts = np.roll(items.starts, -1) - len(gap.comma), np.roll(items.keys, -1)
        own_ends[lasts], own_nexts[lasts] = ends, nexts
        starts, firsts = self.objects(gap.inner, cutter, own_ends, own_nexts, found)
        if gap.is_list:
            cutter.require(starts == items.starts)
        leading = lasts + 1 - counts
        return starts[leading] - len(gap.opener), firsts[leading]

    def _items(
        self, gap: Gap, form: Form, cutter: Cutter, is_filled: Vector, nexts: Vector
    ) -> _Items:
        items, starts = self._beginnings(form, cutter)
        is_head = cutter.has(gap.opener, starts)
        if not (is_item := is_head | cutter.has(gap.comma, starts)).all():
            items, starts, is_head = items[is_item], starts[is_item], is_head[is_item]
        heads, lasts = np.flatnonzero(is_head), np.searchsorted(items, nexts) * is_filled
        firsts = np.append(-1, heads).take(np.searchsorted(heads, lasts))
        # No item is in two lists, whatever a broken record seems to show.
        counts = (lasts - firsts) * (firsts >= np.append(0, np.maximum.accumulate(lasts)[:-1]))
        return _Items(counts, in_ranges(items, firsts, counts), in_ranges(starts, firsts, counts))

    def _beginnings(self, form: Form, cutter: Cutter) -> tuple[Vector, Vector]:
        """The keys that may begin such an object, and where it would start."""
        found = []
        for gap in (each for each in form.gaps if each.may_be_first):
            starts = self.keys - len(form.opener + gap.key[: gap.key.rindex(KEY_END)])
            own = np.flatnonzero(cutter.text.take(starts, mode="clip") == OBJECT)
            if form.is_sparse:
                own = own[cutter.has(gap.key, self._value_starts(gap, own))]
            found.append((own, starts.take(own)))
        if not found[1:]:
            return found[0]
        items, starts = (
            np.sort(np.concatenate(x), kind="stable") for x in zip(*found, strict=True)
        )
        return items, starts

    def _value_starts(self, gap: Gap, own: Vector | None = None) -> Vector:
        keys = self.keys if own is None else self.keys.take(own, mode="clip")
        return keys + (len(gap.key) - gap.key.rindex(KEY_END))


def _fields(
    fields: Sequence[Field], prefix: str, cutter: Cutter, found: Columns, count: int
) -> dict[str, pa.Array]:
    """Takes them out of `found`."""
    names = [member.name for member in fields if member.name not in cutter.source.constants]
    for path in {prefix + name for name in names} - found.keys():
        cutter.note_absent(path, np.ones(count, bool))
    return {name: found.pop(prefix + name, pa.nulls(count)) for name in names}
