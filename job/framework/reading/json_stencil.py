"""JSON that a program wrote: every object is the same fixed text, with values in the gaps.

It is cut from each record's end to its start, since a value ends where the next lead begins.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from job.framework.arrow_text import Vector, ranges, taken
from job.framework.reading.json_cutter import KEY_END, Cutter, MostDiffer, text_and_keys
from job.framework.reading.json_records import Binding, struct_of
from job.framework.reading.json_tokens import LIST, OBJECT, opens
from job.framework.reading.names import Source
from job.framework.reading.records import Records
from job.pipeline import Field

Columns = dict[str, pa.Array]
"""By the field's path."""


class _Object(NamedTuple):
    gaps: list[_Gap]
    tail: bytes


class _Gap(NamedTuple):
    lead: bytes
    """The fixed text between the value before and this one. It ends with a key."""
    path: str
    member: Field | None
    """The field that takes the value."""
    is_list: bool
    inner: _Object | None = None
    """The object, or each of the list's. A record may have a null or an empty list instead."""
    opener: bytes = b""
    between: bytes = b""
    closer: bytes = b""
    is_on_a_path: bool = False
    """Other fields take values from within it. A null leaves them absent, which takes judgement."""


@dataclass(frozen=True)
class FixedStencil:
    source: Source
    record: _Object

    def cut(self, texts: pa.Array, lines: Vector) -> tuple[Records, Vector]:
        text, bounds, keys = text_and_keys(texts)
        cutter, cutting = Cutter(self.source, text, np.ones(len(texts), bool)), _Cutting(keys)
        firsts = np.searchsorted(keys, bounds)
        cutter.require(np.diff(firsts) >= len(self.record.gaps))
        starts, _ = cutting.objects(self.record, cutter, bounds[1:], firsts[1:], found := Columns())
        cutter.require(starts == bounds[:-1])
        columns = cutting.fields(self.source.layout.fields, "", cutter, found, len(texts))
        return Records(columns, lines, {}, cutting.absent), cutter.fits


@dataclass
class _Cutting:
    """A step is given where its values end, and the number of the key that follows each.

    It adds their columns to `found`, and returns where they start, and the first key from there.
    """

    keys: Vector
    absent: dict[str, Vector] = field(default_factory=dict)

    def objects(
        self, form: _Object, cutter: Cutter, ends: Vector, nexts: Vector, found: Columns
    ) -> tuple[Vector, Vector]:
        ends = cutter.fixed(form.tail, ends)
        for gap in reversed(form.gaps):
            holds_objects, value_ends = gap.inner or (gap.member and gap.member.fields), ends
            if holds_objects:
                value_starts, nexts = self._nested(gap, cutter, ends, nexts, found)
            starts = self.keys.take(nexts := nexts - 1, mode="clip")
            starts += len(gap.lead) - gap.lead.rindex(KEY_END)
            ends = cutter.fixed(gap.lead, starts)
            if holds_objects:
                cutter.require(starts == value_starts)
            else:
                column = cutter.column(gap.member, starts, value_ends, gap.is_list)
                found |= {gap.path: column} if gap.member else {}
        return ends, nexts

    def fields(
        self, fields: Sequence[Field], prefix: str, cutter: Cutter, found: Columns, count: int
    ) -> dict[str, pa.Array]:
        """Takes them out of `found`."""
        names = [member.name for member in fields if member.name not in cutter.source.constants]
        for path in {prefix + name for name in names if count} - found.keys():
            self.absent[path] = cutter.records(np.ones(count, bool))
        return {name: found.pop(prefix + name, pa.nulls(count)) for name in names}

    def _nested(
        self, gap: _Gap, cutter: Cutter, ends: Vector, nexts: Vector, found: Columns
    ) -> tuple[Vector, Vector]:
        null, is_empty = cutter.has(b"null", ends), cutter.has(b"[]", ends) & gap.is_list
        starts, firsts = ends - len(b"null") * null - len(b"[]") * is_empty, nexts.copy()
        is_filled = ~(null | is_empty) & bool(gap.inner)
        counts, items = is_filled.astype(int), nexts
        if gap.inner and gap.is_list:
            counts, items = self._items(gap, gap.inner.gaps[0].lead, cutter, is_filled, nexts)
        cutter.require((null & (not gap.is_on_a_path)) | is_empty | (counts > 0))
        rows, offsets = np.flatnonzero(counts), np.append(0, counts.cumsum()).astype(np.int32)
        inner, within = cutter.within(lambda: rows.repeat(counts[rows])), Columns()
        if gap.inner and len(rows):
            leading, lasts = offsets[rows], offsets[rows + 1] - 1
            # An item is followed by the next, and only the last by what follows the list.
            own_nexts = np.roll(items, -1) if gap.is_list else nexts[rows]
            own_ends = self.keys.take(own_nexts, mode="clip")
            own_ends -= len(gap.between) + gap.inner.gaps[0].lead.rindex(KEY_END)
            own_ends[lasts] = cutter.within(lambda: rows).fixed(gap.closer, ends[rows])
            own_nexts[lasts] = nexts[rows]
            own_starts, own_firsts = self.objects(gap.inner, inner, own_ends, own_nexts, within)
            if gap.is_list:
                inner.require(own_firsts == items)
            starts[rows], firsts[rows] = own_starts[leading] - len(gap.opener), own_firsts[leading]

        def by_value(column: pa.Array) -> pa.Array:
            if gap.is_list:
                return pa.ListArray.from_arrays(offsets, column, mask=pa.array(null))
            return column if counts.all() else taken(column, offsets[:-1], counts == 0)

        if gap.member:
            columns = self.fields(gap.member.fields, f"{gap.path}.", inner, within, offsets[-1])
            found[gap.path] = by_value(struct_of(columns, offsets[-1]))
        found |= {path: by_value(column) for path, column in within.items()}
        return starts, firsts

    def _items(
        self, gap: _Gap, lead: bytes, cutter: Cutter, is_filled: Vector, nexts: Vector
    ) -> tuple[Vector, Vector]:
        """How many objects each list has, and the first key of each, known by the text before."""
        starts = self.keys - lead.rindex(KEY_END)
        items = np.flatnonzero(cutter.text.take(starts, mode="clip") == OBJECT)
        is_head = cutter.has(gap.opener, starts := starts.take(items))
        if not (is_item := is_head | cutter.has(gap.between, starts)).all():
            items, is_head = items[is_item], is_head[is_item]
        heads, lasts = np.flatnonzero(is_head), np.searchsorted(items, nexts) * is_filled
        firsts = np.append(-1, heads).take(np.searchsorted(heads, lasts))
        # No item is in two lists, whatever a broken record seems to show.
        counts = (lasts - firsts) * (firsts >= np.append(0, np.maximum.accumulate(lasts)[:-1]))
        return counts, items if counts.sum() == len(items) else items.take(ranges(firsts, counts))


def fixed_stencil(example: Binding, earlier: FixedStencil | None) -> FixedStencil | None:
    """From one good record. An earlier one may have shown what its nulls and empty lists hide."""
    if example.met_strangers:
        return None
    tokens, text = example.tokens, example.tokens.text.tobytes()
    takers: dict[int, tuple[str, Field]] = {}
    for path, (member, found) in example.located.items():
        if any(takers.setdefault(x, (path, member))[0] != path for x in found[found >= 0].tolist()):
            return None

    def children(token: int) -> list[int]:
        return list(tokens.children(np.array([token]))[0].tolist())

    def end_of(token: int) -> int:
        if not opens(first := tokens.first_bytes[token]):
            return int(tokens.ends[token])
        filled_to = max([tokens.ends[token], *map(end_of, children(token)[-1:])])
        return text.index(b"]" if first == LIST else b"}", filled_to) + 1

    def gap_of(token: int, lead: bytes) -> _Gap:
        (path, member), is_list = takers.get(token, ("", None)), tokens.first_bytes[token] == LIST
        gap = _Gap(lead, path, member, member.repeated if member else is_list)
        items = children(token) if is_list else [token]
        if not items or tokens.first_bytes[items[0]] != OBJECT:
            return gap
        start, starts, end = tokens.starts[token], tokens.starts[items], end_of(token)
        fullest, opener = items[np.diff(starts, append=end).argmax()], text[start : starts[0]]
        between = b"," + (opener[1:] or lead.rpartition(KEY_END)[2])
        inside = (name for x, (name, _) in takers.items() if start < tokens.starts[x] < end)
        return gap._replace(
            inner=form_of(fullest, end_of(fullest)),
            opener=opener,
            between=text[end_of(items[0]) : starts[1]] if items[1:] else between,
            closer=text[end_of(items[-1]) : end],
            is_on_a_path=not all(name.startswith(f"{path}.") for name in inside),
        )

    def form_of(token: int, end: int) -> _Object:
        values = children(token)
        *starts, last = [tokens.starts[token], *map(end_of, values)]
        leads = [text[start : tokens.starts[x]] for start, x in zip(starts, values, strict=True)]
        if not (leads and all(lead.rstrip().endswith(KEY_END) for lead in leads)):
            raise MostDiffer
        return _Object([*map(gap_of, values, leads)], text[last:end])

    with suppress(MostDiffer):
        record = form_of(0, len(text))
        return FixedStencil(example.source, _filled_in(record, earlier.record if earlier else None))
    return None


def _filled_in(form: _Object, other: _Object | None) -> _Object:
    if not other or [gap.lead for gap in form.gaps] != [gap.lead for gap in other.gaps]:
        return form
    gaps = [
        own._replace(inner=_filled_in(own.inner, theirs.inner))
        if own.inner
        else (theirs if theirs.inner or theirs.is_list else own)
        for own, theirs in zip(form.gaps, other.gaps, strict=True)
    ]
    return form._replace(gaps=gaps)
