"""Flat JSON records, each with some of the known keys in any order."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from job.framework.arrow_text import Vector
from job.framework.reading.json.cutter import (
    KEY_END,
    MOST_KEYS,
    Cutter,
    first_keys,
    spread,
    text_and_keys,
)
from job.framework.reading.json.objects import Objects
from job.framework.reading.json.tokens import NOWHERE, Tokens
from job.framework.reading.names import Source, fold
from job.framework.reading.records import Records
from job.pipeline import Field


@dataclass(frozen=True)
class FlatStencil:
    source: Source
    members: dict[bytes, Field | None]
    """By the key, in its quotes: the field that takes its value."""
    space: bytes
    """After a comma or a colon."""

    def cut(self, texts: pa.Array, lines: Vector) -> tuple[Records, Vector]:
        text, bounds, keys = text_and_keys(texts)
        records = Cutter(self.source, text, np.ones(count := len(texts), bool))
        edges = first_keys(keys, bounds)
        records.require(np.diff(edges) > 0)
        owners = np.arange(count).repeat(np.diff(edges))
        firsts, lasts = edges[:-1].clip(max=len(keys) - 1), edges[1:][records.fits] - 1
        pairs = records.within(lambda: owners)
        names, numbers = _likeliest(list(self.members), text, keys), np.arange(len(keys))
        table, cells = np.full((len(self.members), count), NOWHERE), names * count + owners
        table.reshape(-1)[cells] = numbers
        pairs.require(table.take(cells) == numbers)  # or a key is given twice
        key_starts = keys - np.array([len(name) - 1 for name in self.members]).take(names)
        records.require(records.fixed(b"{", key_starts[firsts]) == bounds[:-1])
        ends, comma = np.roll(key_starts, -1), b"," + self.space
        is_parted = pairs.has(comma, ends)
        is_parted[lasts] = True
        pairs.require(is_parted)
        ends -= len(comma)
        ends[lasts] = records.fixed(b"}\n", bounds[1:])[owners[lasts]]

        read = [x.name for x in self.source.layout.fields if x.name not in self.source.constants]
        columns = dict.fromkeys(read, pa.nulls(count))
        lacking = dict.fromkeys(read, np.ones(count, bool))
        for (name, member), found in zip(self.members.items(), table, strict=True):
            if not len(own := found.compress(has_it := found >= 0)):
                continue
            cutter = records.within(partial(np.flatnonzero, has_it))
            starts = keys.take(own) + len(KEY_END + self.space)
            cutter.fixed(name + b":" + self.space, starts)
            column = cutter.column(member, starts, ends.take(own), bool(member and member.repeated))
            if member:
                columns[member.name], lacking[member.name] = spread(column, has_it), ~has_it
        for path, rows in lacking.items():
            records.note_absent(path, rows)
        return Records(columns, lines, {}, records.absent), records.fits


def flat_stencil(tokens: Tokens, source: Source, extras: Collection[str]) -> FlatStencil | None:
    """From some records. A key that takes judgement is left out, and so goes to the parser."""
    spellings: dict[str, list[str]] = {}
    for key in Objects(tokens, tokens.sound_roots).names:
        spellings.setdefault(fold(key), []).append(key)
    members: dict[str, Field | None] = {}
    for member in source.layout.fields:
        wanted = {fold(name) for name in source.candidates(member)}
        for place, key in enumerate(key for name in wanted for key in spellings.get(name, ())):
            if place or member.fields or members.setdefault(key, member) is not member:
                return None
    members = {key: None for x in extras for key in spellings.get(x, ())} | members
    quoted = {
        json.dumps(key, ensure_ascii=False).encode(): member for key, member in members.items()
    }
    space = b" " * (KEY_END + b" " in tokens.text.tobytes())
    return FlatStencil(source, quoted, space) if 0 < len(quoted) <= MOST_KEYS else None


def _likeliest(names: Sequence[bytes], text: Vector, ends: Vector) -> Vector:
    """For each key, the one name that it could be. Only bytes that tell names apart are read."""
    found = np.zeros(len(ends), np.uint16)
    first_with = {b"": 0}
    for back in range(max(map(len, names))):
        # From the first name with the ending so far, to the first with one more byte of it.
        steps = np.arange(len(names), dtype=np.uint16).repeat(256)
        endings = {x[-back - 1 :]: at for at, x in reversed([*enumerate(names)]) if len(x) > back}
        for ending, number in endings.items():
            steps[first_with[ending[1:]] * 256 + ending[0]] = number
        if not {*endings.values()} <= {*first_with.values()}:
            found = steps.take(found << 8 | text.take(ends - back, mode="clip"))
        first_with = endings
    return found.astype(int)
