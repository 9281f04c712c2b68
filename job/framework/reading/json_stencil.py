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

from job.framework.arrow_text import Vector, cut, joined, matches, only, text_codes, text_offsets
from job.framework.reading import json_values
from job.framework.reading.json_records import Binding, struct_of
from job.framework.reading.json_tokens import LIST, NOWHERE, OBJECT, QUOTE, Tokens, opens
from job.framework.reading.records import Records
from job.pipeline import Field

LONGEST_EXAMPLE = 32 << 10

_KEY_END = b'":'
_INSIDE_QUOTES = r'^(?:[^"\\\x00-\x1f]|\\[^\x00-\x1f])*$'

Span = tuple[int, int]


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
        return sum(x.count(_KEY_END) for x in [self.tail, *(gap.lead for gap in self.gaps)])


@dataclass(frozen=True)
class Stencil:
    """A record is `before`, then any items with `between` them, then `after`."""

    before: _Run
    item: _Run
    between: bytes
    after: _Run
    example: Binding

    def cut(self, texts: pa.Array, lines: Vector) -> tuple[Records, Vector] | None:
        """If most of them fit: some records, and each text's place among those, if it has one."""
        text, bounds = text_codes(texts), text_offsets(texts).astype(int) - text_offsets(texts)[0]
        keys = np.flatnonzero(text[1:] == ord(":"))
        keys = keys if (quoted := text.take(keys) == QUOTE).all() else keys.compress(quoted)
        firsts, width = np.searchsorted(keys, bounds), self.item.keys
        spare = np.diff(firsts) - self.before.keys - self.after.keys
        rows = np.flatnonzero((spare > 0) & (spare % width == 0) if width else spare == 0)
        if 2 * len(rows) < len(texts) or len(text) < len(self.example.tokens.text):
            return None
        offsets = np.append(0, np.cumsum(spare[rows] // (width or 1)))
        cutter = _Cutter(self.example, text, keys, np.ones(len(rows), bool))
        # From a record's end to its start, since each value ends where the next lead begins.
        try:
            starts = cutter.run(self.after, firsts[rows + 1], bounds[rows + 1])
            item_keys = firsts[rows] + self.before.keys
            starts = self._cut_items(cutter, offsets, item_keys, starts) if width else starts
            cutter.require(cutter.run(self.before, item_keys, starts) == bounds[rows])
        except _MostDiffer:
            return None
        places = np.full(len(texts), NOWHERE)
        places[rows[cutter.fits]] = np.flatnonzero(cutter.fits)
        columns = self._columns(self.example.source.layout.fields, "", cutter, offsets, len(rows))
        absent = dict.fromkeys(self.example.absent, np.ones(len(rows), bool))
        return Records(columns, lines[rows], {}, absent), places

    def _cut_items(
        self, cutter: _Cutter, offsets: Vector, first_keys: Vector, list_ends: Vector
    ) -> Vector:
        """Returns where each list's first item starts."""
        width, counts, lasts = self.item.keys, np.diff(offsets), offsets[1:] - 1
        item_keys = np.repeat(first_keys - width * offsets[:-1], counts)
        item_keys += np.arange(0, width * offsets[-1], width)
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
            path = prefix + member.name
            if path in self.example.absent:
                column = pa.nulls(length)
            elif not member.fields:
                column = cutter.columns[self.example.located[path][1][0]]
            else:
                count = offsets[-1] if member.repeated else length
                inner = self._columns(member.fields, f"{path}.", cutter, offsets, count)
                column = struct_of(inner, count)
                if member.repeated:
                    column = pa.ListArray.from_arrays(offsets.astype(np.int32), column)
            columns[member.name] = column
        return columns


def learn_stencil(example: Binding, record: pa.Array) -> Stencil | None:
    """From one good record with at most one list of objects, which must have two or more."""
    tokens, text = example.tokens, example.tokens.text.tobytes()
    members: dict[int, Field] = {}
    for member, found in (x for x in example.located.values() if (x[1] >= 0).any()):
        # A null, or no objects, says nothing of what stands there otherwise.
        is_null = (member.fields or member.repeated) and not opens(tokens.first_bytes[found]).all()
        is_empty = member.fields and member.repeated and not len(tokens.children(found)[0])
        if is_null or is_empty or members.setdefault(found[0], member) is not member:
            return None
    values, lists = _values_and_lists(tokens, text)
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
    if (lists and not item.gaps) or not all(x.rstrip().endswith(_KEY_END) for x in leads):
        return None
    stencil = Stencil(before, item, text[first_end:second], after, example)
    return stencil if stencil.cut(record, np.zeros(1)) else None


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


class _MostDiffer(Exception):
    pass


@dataclass
class _Cutter:
    example: Binding
    text: Vector
    keys: Vector
    fits: Vector
    offsets: Vector | None = None
    """While it cuts the items of lists, those of each record."""
    columns: dict[int, pa.Array] = field(default_factory=dict)

    def require(self, sound: Vector) -> None:
        if not sound.all():
            rows = np.flatnonzero(~sound)
            rows = rows if self.offsets is None else self.offsets.searchsorted(rows, "right") - 1
            self.fits[rows] = False
            if self.fits.mean() < 0.5:
                raise _MostDiffer

    def run(self, run: _Run, next_keys: Vector, ends: Vector) -> Vector:
        """Cuts the run that stops at each of `ends`, before these keys. Returns where it starts."""
        ends, back = self.fixed(run.tail, ends), 1 + run.tail.count(_KEY_END)
        for gap in reversed(run.gaps):
            starts = self.keys.take(next_keys - back)
            starts += len(gap.lead) - gap.lead.rindex(_KEY_END)
            lead_starts = self.fixed(gap.lead, starts)
            self.require(starts < ends)
            if not self.fits.all():  # what a misfit has here may be anything, even half a character
                fits = self.fits.repeat(1 if self.offsets is None else np.diff(self.offsets))
                starts, ends = (np.where(fits, x, x[fits.argmax()]) for x in (starts, ends))
            read = self._lists if gap.is_list else self._values
            self.columns[gap.token] = read(gap.member, starts, ends)
            ends, back = lead_starts, back + gap.lead.count(_KEY_END)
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
        codes, width = found.view(np.uint8), len(expected)
        if found[0].tobytes() != expected or not (codes[width:] == codes[:-width]).all():
            self.require(found == np.void(expected))
        return starts

    def _lists(self, member: Field | None, starts: Vector, ends: Vector) -> pa.Array:
        tokens = Tokens(joined(cut(self.text, starts, ends), "\n"))
        self.require(~tokens.broken)
        if member is None:
            return pa.nulls(len(starts))
        binding = Binding(tokens, tokens.roots, self.example.source, frozenset(), False)
        column, problems = binding.column(member, tokens.sound_roots, "")
        self.require(~np.isin(np.arange(len(column)), list(problems)))
        return column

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
        if len(codes) and (codes.min() < ord(" ") or (codes == QUOTE).any()):
            sound = matches(column, _INSIDE_QUOTES)
            self.require(sound | null)
            column = only(column, sound)
        column, unsound = json_values.unescaped(column)
        self.require(~unsound)
        return column
