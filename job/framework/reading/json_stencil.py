"""JSON that a program wrote: every record is the same fixed text, with values in the gaps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from job.framework.arrow_text import Vector
from job.framework.reading.json_cutter import KEY_END, Cutter, MostDiffer, text_and_keys
from job.framework.reading.json_records import Binding, struct_of
from job.framework.reading.json_tokens import LIST, OBJECT, Tokens, opens
from job.framework.reading.records import Records
from job.pipeline import Field

Span = tuple[int, int]
Columns = dict[int, pa.Array]
"""By the example's token."""


class _Gap(NamedTuple):
    token: int
    """The example's."""
    lead: bytes
    """The fixed text between the value before and this one. It ends with a key."""
    member: Field | None
    """The field that takes the value."""
    is_list: bool
    """Of single values, so that it has no keys."""


class _Run(NamedTuple):
    gaps: Sequence[_Gap]
    tail: bytes

    @property
    def keys(self) -> int:
        return sum(x.count(KEY_END) for x in [self.tail, *(gap.lead for gap in self.gaps)])

    def cut(
        self, cutter: Cutter, keys: Vector, next_keys: Vector, ends: Vector, columns: Columns
    ) -> Vector:
        """Where it stops at each of `ends`, before these keys. Returns where it starts."""
        ends, back = cutter.fixed(self.tail, ends), 1 + self.tail.count(KEY_END)
        for gap in reversed(self.gaps):
            starts = keys.take(next_keys - back)
            starts += len(gap.lead) - gap.lead.rindex(KEY_END)
            lead_starts = cutter.fixed(gap.lead, starts)
            columns[gap.token] = cutter.column(gap.member, starts, ends, gap.is_list)
            ends, back = lead_starts, back + gap.lead.count(KEY_END)
        return ends


@dataclass(frozen=True)
class FixedStencil:
    """A record is `before`, then any items with `between` them, then `after`."""

    before: _Run
    item: _Run
    between: bytes
    after: _Run
    example: Binding

    def cut(self, texts: pa.Array, lines: Vector) -> tuple[Records, Vector]:
        (text, bounds, keys), found = text_and_keys(texts), Columns()
        firsts, width = np.searchsorted(keys, bounds), self.item.keys
        spare = np.diff(firsts) - self.before.keys - self.after.keys
        rows = np.flatnonzero((spare > 0) & (spare % width == 0) if width else spare == 0)
        if 2 * len(rows) < len(texts):
            raise MostDiffer
        offsets = np.append(0, np.cumsum(spare[rows] // (width or 1)))
        cutter = Cutter(self.example.source, text, np.ones(len(rows), bool))
        # From a record's end to its start, since each value ends where the next lead begins.
        starts = self.after.cut(cutter, keys, firsts[rows + 1], bounds[rows + 1], found)
        item_keys = firsts[rows] + self.before.keys
        if width:
            starts = self._cut_items(cutter, keys, offsets, item_keys, starts, found)
        cutter.require(self.before.cut(cutter, keys, item_keys, starts, found) == bounds[rows])
        columns = self._columns(self.example.source.layout.fields, "", found, offsets, len(rows))
        absent = dict.fromkeys(self.example.absent, np.ones(len(rows), bool))
        return Records(columns, lines[rows], {}, absent), cutter.places(rows, len(texts))

    def _cut_items(
        self,
        cutter: Cutter,
        keys: Vector,
        offsets: Vector,
        first_keys: Vector,
        list_ends: Vector,
        found: Columns,
    ) -> Vector:
        """Returns where each list's first item starts."""
        width, counts, lasts = self.item.keys, np.diff(offsets), offsets[1:] - 1
        item_keys = np.repeat(first_keys - width * offsets[:-1], counts)
        item_keys += np.arange(0, width * offsets[-1], width)
        starts = keys.take(item_keys) - self.item.gaps[0].lead.index(KEY_END)
        items = replace(cutter, owners=cache(lambda: np.arange(len(counts)).repeat(counts)))
        ends = items.fixed(self.between, np.roll(starts, -1), but=lasts)
        ends[lasts] = list_ends
        self.item.cut(items, keys, item_keys + width, ends, found)
        return np.asarray(starts[offsets[:-1]])

    def _columns(
        self, fields: Sequence[Field], prefix: str, found: Columns, offsets: Vector, length: int
    ) -> dict[str, pa.Array]:
        columns, first_bytes = {}, self.example.tokens.first_bytes
        for member in (x for x in fields if prefix + x.name in self.example.located):
            path = prefix + member.name
            first = self.example.located[path][1][0]
            if path in self.example.absent or not (first in found or opens(first_bytes[first])):
                column = pa.nulls(length)
            elif not member.fields:
                column = found[first]
            else:
                count = offsets[-1] if member.repeated else length
                inner = self._columns(member.fields, f"{path}.", found, offsets, count)
                column = struct_of(inner, count)
                if member.repeated:
                    column = pa.ListArray.from_arrays(offsets.astype(np.int32), column)
            columns[member.name] = column
        return columns


def fixed_stencil(example: Binding, record: pa.Array) -> FixedStencil | None:
    """From one good record with at most one list of objects, which must have two or more."""
    tokens, text = example.tokens, example.tokens.text.tobytes()
    members: dict[int, Field] = {}
    values, lists = _values_and_lists(tokens, text)
    for member, found in (x for x in example.located.values() if (x[1] >= 0).any()):
        if (member.fields or member.repeated) and not opens(tokens.first_bytes[found[0]]):
            values.pop(found[0], None)  # a null, which becomes part of the fixed text
            continue
        lacks_objects = member.fields and found[0] in values  # as in [] and [null]
        if lacks_objects or members.setdefault(found[0], member) is not member:
            return None
    if example.met_strangers or len(lists) > 1 or any(len(items) < 2 for items in lists):
        return None

    def run(start: int, end: int) -> _Run:
        gaps = []
        for token, (left, right) in values.items():
            if start <= left < end:
                is_list = text[left] == LIST
                gaps.append(_Gap(token, text[start:left], members.get(token), is_list))
                start = right
        return _Run(gaps, text[start:end])

    def end_before(token: int) -> int:
        return max((right for each, (_, right) in values.items() if each < token), default=0)

    # Where the first item starts and ends, where the second starts, and where the last ends.
    first = first_end = second = last_end = len(text)
    for items in lists:
        beyond = items[-1] + np.argmax(tokens.depths[items[-1] :] < tokens.depths[items[0]])
        first, second = tokens.starts[items[:2]]
        first_end, last_end = end_before(items[1]), end_before(beyond)
    before, item, after = run(0, first), run(first, first_end), run(last_end, len(text))
    leads = [gap.lead for each in (before, item, after) for gap in each.gaps]
    if (lists and not item.gaps) or not all(x.rstrip().endswith(KEY_END) for x in leads):
        return None
    stencil = FixedStencil(before, item, text[first_end:second], after, example)
    try:
        stencil.cut(record, np.zeros(1))
    except MostDiffer:  # its items differ, so what it lacks says nothing of those that fit
        return None
    return stencil


def _values_and_lists(tokens: Tokens, text: bytes) -> tuple[dict[int, Span], list[Vector]]:
    """The single values and the lists of them, and the items of each other list."""
    values, lists, end = {}, [], 0
    for token, first in enumerate(tokens.first_bytes[:-1].tolist()):
        start = tokens.starts[token]
        if first == LIST:
            items = tokens.children(np.array([token]))[0]
            if opens(tokens.first_bytes[items]).any():
                lists.append(items)
            else:
                end = text.index(b"]", tokens.ends[token + len(items)]) + 1
                values[token] = start, end
        elif first != OBJECT and start >= end:
            values[token] = start, tokens.ends[token]
    return values, lists
