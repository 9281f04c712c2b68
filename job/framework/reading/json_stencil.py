"""JSON that a program wrote: every record is the same fixed text, with values in the gaps.

Checking the fixed text and cutting the values out takes a third of the time of parsing. A stencil
decides nothing. It is copied from a record that the parser has read, and it hands every record
that differs back to the parser. It finds its place by counting keys: a quote before a colon.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import Vector, matches, only, ranges, text_codes, text_offsets
from job.framework.reading import json_values
from job.framework.reading.json_records import Binding, struct_of
from job.framework.reading.json_tokens import END, LIST, QUOTE, opens
from job.pipeline import Field

LONGEST_EXAMPLE = 32 << 10

_KEY_END = b'":'
_INSIDE_QUOTES = r'^(?:[^"\\\x00-\x1f]|\\[^\x00-\x1f])*$'


class _Gap(NamedTuple):
    token: int
    """The example's."""
    lead: bytes
    """The fixed text between the value before and this one. It ends with a key."""
    types: set[str]
    """Of the fields that take the value."""


class _Run(NamedTuple):
    gaps: Sequence[_Gap]
    tail: bytes

    @property
    def keys(self) -> int:
        return sum(x.count(_KEY_END) for x in [self.tail, *(gap.lead for gap in self.gaps)])


@dataclass(frozen=True)
class Stencil:
    """A record is `before`, then any items with `between` them, then `after`."""

    before: _Run
    item: _Run
    between: bytes
    after: _Run
    example: Binding

    def cut(self, records: pa.Array) -> tuple[dict[str, pa.Array], Vector, Vector]:
        """The columns of some of the records, which records those are, and which of them fit."""
        text, bounds = text_codes(records), text_offsets(records) - int(text_offsets(records)[0])
        keys = np.flatnonzero(text[1:] == ord(":"))
        keys = keys if (quoted := text.take(keys) == QUOTE).all() else keys.compress(quoted)
        firsts = np.searchsorted(keys, bounds)
        spare = np.diff(firsts) - self.before.keys - self.after.keys
        rows = np.flatnonzero(
            (spare > 0) & (spare % self.item.keys == 0) if self.item.gaps else spare == 0
        )
        if 2 * len(rows) < len(records) or len(text) < len(self.example.tokens.text):
            return {}, rows[:0], np.zeros(0, bool)
        cutter, offsets = _Cutter(text, keys, np.ones(len(rows), bool)), rows[:0]
        # From a record's end to its start, since each value ends where the next lead begins.
        starts = cutter.run(self.after, firsts[rows + 1], bounds[rows + 1].astype(int))
        first_keys = firsts[rows] + self.before.keys
        if self.item.gaps:
            offsets = np.append(0, np.cumsum(spare[rows] // self.item.keys))
            starts = self._cut_items(cutter, offsets, first_keys, starts)
        cutter.require(cutter.run(self.before, first_keys, starts) == bounds[rows])
        fields = self.example.source.layout.fields
        return self._columns(fields, "", cutter, offsets, len(rows)), rows, cutter.fits

    def _cut_items(
        self, cutter: _Cutter, offsets: Vector, first_keys: Vector, list_ends: Vector
    ) -> Vector:
        """Returns where each list's first item starts."""
        width, counts, lasts = self.item.keys, np.diff(offsets), offsets[1:] - 1
        item_keys = np.repeat(first_keys % width, counts) + width * ranges(
            first_keys // width, counts
        )
        starts = cutter.keys.take(item_keys) - self.item.gaps[0].lead.index(_KEY_END)
        items = replace(cutter, offsets=offsets)
        ends = items.fixed(self.between, np.roll(starts, -1), but=lasts)
        ends[lasts] = list_ends
        items.run(self.item, item_keys + width, ends)
        return np.asarray(starts[offsets[:-1]])

    def _columns(
        self, fields: Sequence[Field], prefix: str, cutter: _Cutter, offsets: Vector, length: int
    ) -> dict[str, pa.Array]:
        columns = {}
        for member in (x for x in fields if prefix + x.name in self.example.located):
            path, count = (
                prefix + member.name,
                offsets[-1] if member.repeated and len(offsets) else length,
            )
            if path in self.example.absent:
                column = pa.nulls(length)
            elif not member.fields:
                column = cutter.columns[self.example.located[path][1][0]]
            else:
                column = struct_of(
                    self._columns(member.fields, f"{path}.", cutter, offsets, count), count
                )
                if member.repeated:
                    column = pa.ListArray.from_arrays(offsets.astype(np.int32), column)
            columns[member.name] = column
        return columns


def learn_stencil(example: Binding, record: pa.Array) -> Stencil | None:
    """From one good record: single values, and at most one list, of two or more like objects."""
    tokens, text = example.tokens, example.tokens.text.tobytes()
    types: dict[int, set[str]] = {}
    for member, found in example.located.values():
        if len(found) and found[0] >= 0:
            types.setdefault(found[0], set()).add(member.type)
            if (member.fields or member.repeated) and not opens(tokens.first_bytes[found]).all():
                return None  # a null, which says nothing of what stands there otherwise
    values = np.flatnonzero(~opens(tokens.first_bytes) & (tokens.first_bytes != END))

    def run(start: int, end: int) -> _Run:
        inner = values[(tokens.starts[values] >= start) & (tokens.starts[values] < end)]
        edges = zip([start, *tokens.ends[inner]], [*tokens.starts[inner], end], strict=True)
        *leads, tail = (text[left:right] for left, right in edges)
        return _Run(
            [_Gap(x, y, types.get(x, set())) for x, y in zip(inner, leads, strict=True)], tail
        )

    lists = np.flatnonzero(tokens.first_bytes == LIST)
    items = tokens.children(lists[:1])[0]
    if example.met_strangers or len(lists) > 1 or len(items) < 2 * len(lists):
        return None
    # Where the first item starts and ends, where the second starts, and where the last ends.
    first = first_end = second = last_end = len(text)
    if len(lists):
        beyond = items[-1] + 1 + np.argmax(tokens.depths[items[-1] + 1 :] < tokens.depths[items[0]])
        first, second = tokens.starts[items[:2]]
        first_end, last_end = tokens.ends[[items[1] - 1, beyond - 1]]
    before, item, after = run(0, first), run(first, first_end), run(last_end, len(text))
    leads = [gap.lead for each in (before, item, after) for gap in each.gaps]
    if item.tail or not all(lead.rstrip().endswith(_KEY_END) for lead in leads):
        return None
    stencil = Stencil(before, item, text[first_end:second], after, example)
    return stencil if stencil.cut(record)[2].any() else None


@dataclass
class _Cutter:
    text: Vector
    keys: Vector
    fits: Vector
    offsets: Vector | None = None
    """While it cuts the items of lists, those of each record."""
    columns: dict[int, pa.Array] = field(default_factory=dict)

    def require(self, sound: Vector) -> None:
        if not sound.all():
            rows = np.flatnonzero(~sound)
            self.fits[
                rows if self.offsets is None else self.offsets.searchsorted(rows, "right") - 1
            ] = False

    def run(self, run: _Run, next_keys: Vector, ends: Vector) -> Vector:
        """Cuts the run that stops at each of `ends`, before these keys. Returns where it starts."""
        ends, back = self.fixed(run.tail, ends), 1 + run.tail.count(_KEY_END)
        for gap in reversed(run.gaps):
            starts = self.keys.take(next_keys - back)
            starts += len(gap.lead) - gap.lead.rindex(_KEY_END)
            self.columns[gap.token] = self._values(gap.types, starts, ends)
            ends, back = self.fixed(gap.lead, starts), back + gap.lead.count(_KEY_END)
        return ends

    def fixed(self, expected: bytes, ends: Vector, but: Vector | None = None) -> Vector:
        """Requires this text before each of `ends`, and returns where it starts."""
        if not expected:
            return ends
        starts, count = ends - len(expected), len(self.text) - len(expected) + 1
        if but is not None:
            starts[but] = 0
        if starts.min() < 0 or starts.max() >= count:
            self.require((starts >= 0) & (starts < count))
            starts = starts.clip(0, count - 1)
        # Overlapping windows onto the text, one at each byte.
        found: Vector = np.ndarray(count, f"V{len(expected)}", self.text, strides=[1])[starts]
        if but is not None:
            found[but] = np.void(expected)
        if found.tobytes() != expected * len(starts):
            self.require(found == np.void(expected))
        return starts

    def _values(self, types: set[str], starts: Vector, ends: Vector) -> pa.Array:
        """One that no field takes must still be a single value."""
        text, lengths = self.text, ends - starts
        if lengths.min() < 1:
            self.require(lengths > 0)
            return self._values(types, starts * (lengths > 0), np.where(lengths > 0, ends, 1))
        first = text.take(starts)
        if types <= {"INTEGER"} and (
            short := json_values.short_integers(text, starts, lengths, first)
        ):
            return short
        quoted, null = first == QUOTE, json_values.nulls(text, starts, ends, first)
        if has_quotes := quoted.any():
            quoted &= (text.take(ends - 1) == QUOTE) & (lengths > 1)
        column = json_values.unquoted(text, starts, ends, quoted, null)
        codes, bare = text_codes(column), ~(quoted | null)
        if types <= {"BOOLEAN"} and not has_quotes:
            truth = pc.equal(column, "true")
            if pc.all(pc.or_(truth, pc.equal(column, "false"))).as_py():
                return truth
        if bare.any():
            if "STRING" not in types and codes.min() >= ord("-") and codes.max() <= ord("9"):
                self.require(~bare | ((first != ord(".")) & (first != ord("/"))))
            else:
                self.require(~bare | matches(column, json_values.LITERAL))
        if not has_quotes:
            return column
        if len(codes) and (codes.min() < ord(" ") or (codes == QUOTE).any()):
            sound = matches(column, _INSIDE_QUOTES)
            self.require(sound | null)
            column = only(column, sound)
        column, unsound = json_values.unescaped(column)
        self.require(~unsound)
        return column
