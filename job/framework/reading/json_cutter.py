"""What both kinds of stencil do: check fixed text, and cut out the values between.

That takes a third of the time of parsing. A stencil decides nothing: it is copied from records that
the parser has read, and hands every record that differs back to the parser. It finds its place by
the keys: a quote before a colon.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import Vector, cut, joined, matches, only, text_codes, text_offsets
from job.framework.reading import json_values
from job.framework.reading.json_records import Binding
from job.framework.reading.json_tokens import END, NOWHERE, QUOTE, Tokens
from job.framework.reading.names import Source
from job.framework.reading.records import Records
from job.pipeline import Field

KEY_END = b'":'

_INSIDE_QUOTES = r'^(?:[^"\\\x00-\x1f]|\\[^\x00-\x1f])*$'


class Stencil(Protocol):
    def cut(self, texts: pa.Array, lines: Vector) -> tuple[Records, Vector]:
        """Some records, and each text's place among those, if it fits. Raises MostDiffer."""


class MostDiffer(Exception):
    pass


def text_and_keys(texts: pa.Array) -> tuple[Vector, Vector, Vector]:
    """All the text, where each record starts in it, and where each key ends."""
    text, bounds = text_codes(texts), text_offsets(texts).astype(int) - text_offsets(texts)[0]
    keys = np.flatnonzero(text[1:] == ord(":"))
    return text, bounds, keys if (quoted := text.take(keys) == QUOTE).all() else keys[quoted]


@dataclass(frozen=True)
class Cutter:
    source: Source
    text: Vector
    fits: Vector
    """For each record."""
    owners: Callable[[], Vector] | None = None
    """The record of each thing that it cuts, unless that is one from each."""

    def places(self, rows: Vector, count: int) -> Vector:
        """For each of so many texts, of which its records were these rows."""
        places = np.full(count, NOWHERE)
        places[rows[self.fits]] = np.flatnonzero(self.fits)
        return places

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
            starts, ends = (np.where(fits, x, x[fits.argmax()]) for x in (starts, ends))
        return (self._lists if is_list else self._values)(member, starts, ends)

    def fixed(self, expected: bytes, ends: Vector, but: Vector | None = None) -> Vector:
        """Requires this text before each of `ends`, and returns where it starts."""
        if not expected:
            return ends
        starts, count = ends - len(expected), len(self.text) - len(expected) + 1
        if but is not None:
            starts[but] = 0
        if count < 1:
            raise MostDiffer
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
        self.require(tokens.first_bytes.take(tokens.sound_roots) != END)  # broken, or blank
        if member is None:
            return pa.nulls(len(starts))
        binding = Binding(tokens, tokens.roots, self.source, frozenset(), False)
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
