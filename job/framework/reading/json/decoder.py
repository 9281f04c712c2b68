"""From the texts of JSON records to columns, by a stencil or else by the parser."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from job.framework.arrow_text import Vector, text_bytes, text_offsets
from job.framework.errors import JobError
from job.framework.reading.conventions import Problem
from job.framework.reading.json.cutter import MOST_KEYS, MostDiffer
from job.framework.reading.json.flat_stencil import FlatStencil, flat_stencil
from job.framework.reading.json.forms import form_of, merged
from job.framework.reading.json.objects import Objects
from job.framework.reading.json.records import Binding, explain_broken
from job.framework.reading.json.stencil import OrderedStencil
from job.framework.reading.json.tokens import LIST, NOWHERE, OBJECT, Tokens
from job.framework.reading.names import Source
from job.framework.reading.records import SHOWN_CHARACTERS, Records, named, within

SAMPLE_BYTES = 32 << 10
"""A stencil is chosen on so many."""

_GOOD_FIT = 0.9  # a record that does not fit is cut and then parsed, which soon eats the gain
_EXAMPLES = (0.9, 0.8, 1, 0.7, 0.6, 0.5, 0.25, 0)  # quantiles of length
_TRIED_EVERY = 12  # chunks
_MOST_UNREAD = 1000

Stencil = OrderedStencil | FlatStencil
"""It cuts a record from each text, and says which texts fit. The others' records are wrong."""
Batch = tuple[pa.Array, Vector]
"""The texts of some outermost values, each with a line feed at its end, and their first lines."""


@dataclass(frozen=True)
class JsonForm:
    is_lines: bool
    envelope: str | None = None
    """The key, or dotted path, of the list of records within each outermost object."""
    pairs: bool = False
    extras: frozenset[str] | None = None

    @property
    def is_plain_lines(self) -> bool:
        return self.is_lines and not (self.envelope or self.pairs)


class JsonDecoder:
    def __init__(self, source: Source, form: JsonForm, mark_numbers: bool = True) -> None:
        self.source, self.form, self.mark_numbers = source, form, mark_numbers
        self.stencil: Stencil | None = None
        self.tries = itertools.count()
        self.unread: dict[str, None] = {}
        """A stencil fits only keys that the parser has met, so it need not look for others."""

    def decode(self, batch: Batch) -> Records:
        return replace(self._decoded(batch), unread_names=list(self.unread))

    def _decoded(self, batch: Batch) -> Records:
        if len(text_bytes(batch[0])) > SAMPLE_BYTES and (stencil := self._stencil(batch)):
            with suppress(MostDiffer):
                return self._completed(*stencil.cut(*batch), batch)
            self.stencil = None
        return self.bind(Tokens(batch[0]), batch)[0]

    def _stencil(self, batch: Batch) -> Stencil | None:
        """Irregular records are tried again only now and then."""
        needs_parser = self.form.envelope or self.form.pairs or self.source.compares_unread
        if self.stencil or needs_parser or self.mark_numbers or next(self.tries) % _TRIED_EVERY:
            return self.stencil
        lengths = np.diff(text_offsets(batch[0]))
        rows = np.flatnonzero(lengths <= SAMPLE_BYTES)
        rows = rows[: max(np.searchsorted(lengths[rows].cumsum(), SAMPLE_BYTES), len(_EXAMPLES))]
        sample = batch[0].take(rows), batch[1][rows]
        for stencil in filter(None, self._stencils(sample) if len(rows) else ()):
            with suppress(MostDiffer):
                if stencil.cut(*sample)[1].mean() >= _GOOD_FIT:
                    self.stencil = stencil
                    break
        return self.stencil

    def _stencils(self, sample: Batch) -> Iterator[Stencil | None]:
        """The fastest first. A long record is the likeliest to show what all its lists hold."""
        by_length, known = np.argsort(np.diff(text_offsets(sample[0]))), None
        for row in dict.fromkeys(by_length[int(x * (len(by_length) - 1))] for x in _EXAMPLES):
            example = sample[0][row : row + 1], sample[1][row : row + 1]
            records, binding = self.bind(Tokens(example[0]), example)
            if not records.problems and (form := form_of(binding)):
                known = merged(known, form) if known else form
                if known.cost > MOST_KEYS:
                    break
                yield OrderedStencil(self.source, known)
        yield flat_stencil(Tokens(sample[0]), self.source, self.form.extras or ())

    def _completed(self, cut: Records, fits: Vector, batch: Batch) -> Records:
        """With the records that the stencil did not fit, each in its place."""
        if not len(others := np.flatnonzero(~fits)):
            return cut
        places = np.where(fits, np.arange(len(cut)), len(cut) + np.cumsum(~fits) - 1)
        rest = batch[0].take(others), batch[1][others]
        parsed = self.bind(Tokens(rest[0]), rest)[0]
        columns = {
            name: pa.concat_arrays([cut.columns[name].cast(column.type), column]).take(places)
            for name, column in parsed.columns.items()
        }
        absent = {}
        for path in {*cut.absent, *parsed.absent}:
            both = [each.absent.get(path, np.zeros(len(each), bool)) for each in (cut, parsed)]
            absent[path] = np.concatenate(both)[places]
        problems = {int(others[row]): each for row, each in parsed.problems.items()}
        return Records(columns, batch[1], problems, absent)

    def bind(self, tokens: Tokens, batch: Batch) -> tuple[Records, Binding]:
        texts, lines = batch
        roots, places = tokens.roots, tokens.sound_roots
        if self.form.envelope or self.form.pairs:
            roots = places = self._unwrapped(tokens, batch)
            breaks = np.flatnonzero(tokens.text == ord("\n"))
            owners = np.searchsorted(tokens.roots, roots, side="right") - 1
            own, outer = (np.searchsorted(breaks, tokens.starts[x]) for x in (roots, tokens.roots))
            lines = lines[owners] + own - outer[owners]
        binding = Binding(tokens, roots, self.source, self.form.extras, self.mark_numbers)
        if self.form.pairs:
            key, value = self.source.layout.fields
            values, found = binding.column(value, places, value.name)
            names = Objects(tokens, tokens.sound_roots).key_column()
            columns = {key.name: names, value.name: values}
            return Records(columns, lines, named(within(f".{value.name}", found))), binding
        columns, found = binding.members(self.source.layout.fields, places)
        problems = named(found)
        if len(self.unread) < _MOST_UNREAD:
            self.unread.update(dict.fromkeys(binding.unread[:_MOST_UNREAD]))
        for row in np.flatnonzero(tokens.first_bytes.take(places) != OBJECT).tolist():
            text = "" if self.form.envelope else texts[row].as_py()
            reason = explain_broken(text) if places[row] == NOWHERE else "is not a JSON object"
            problems[row] = Problem(None, " ".join(text[:SHOWN_CHARACTERS].split()) or None, reason)
        return Records(columns, lines, problems, binding.absent, binding.unread_hashes), binding

    def _unwrapped(self, tokens: Tokens, batch: Batch) -> Vector:
        """An envelope holds many records, so a bad one is more than a bad record."""
        holders, bracket, key = tokens.sound_roots, OBJECT, self.form.envelope
        if key:
            holders, bracket = Objects(tokens, holders, [key]).find(key)[0], LIST
        for row in np.flatnonzero(tokens.first_bytes.take(holders) != bracket).tolist():
            lack = f"has no list under {key}" if key else "is not a JSON object"
            reason = explain_broken(batch[0][row].as_py()) if tokens.broken[row] else lack
            raise JobError(f"the document on line {batch[1][row]:,} {reason}.")
        return tokens.children(holders)[0]
