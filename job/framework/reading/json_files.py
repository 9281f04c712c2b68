"""Finding the records of a JSON file: one a line, in an array, or under a key of a document."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import Vector, joined, slices, text_bytes, text_offsets
from job.framework.errors import JobError
from job.framework.reading import chunks
from job.framework.reading.conventions import Problem
from job.framework.reading.json_cutter import MOST_KEYS, MostDiffer, Stencil
from job.framework.reading.json_flat_stencil import flat_stencil
from job.framework.reading.json_forms import form_of, merged
from job.framework.reading.json_objects import Objects, lists_within
from job.framework.reading.json_records import Binding, explain_broken
from job.framework.reading.json_stencil import OrderedStencil
from job.framework.reading.json_tokens import LIST, NOWHERE, OBJECT, Tokens, outside_strings
from job.framework.reading.names import Source, listed
from job.framework.reading.records import SHOWN_CHARACTERS, Decoding, Records, named, within
from job.pipeline import Layout

SAMPLE_BYTES = 32 << 10
"""A stencil is chosen on so many."""

_GOOD_FIT = 0.9  # a record that does not fit is cut and then parsed, which soon eats the gain
_PROBED_LINES = 20
_EXAMPLES = (0.9, 0.8, 1, 0.7, 0.6, 0.5, 0.25, 0)  # quantiles of length
_TRIED_EVERY = 12  # chunks
_USUAL_ENVELOPES = {"data", "entries", "items", "records", "results", "rows", "value"}
_BETWEEN_RECORDS = b" \t\n,[]"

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


class JsonReader:
    def __init__(self, source: Source, form: JsonForm, mark_numbers: bool = True) -> None:
        self.source, self.form, self.mark_numbers = source, form, mark_numbers
        self.lines_read = 0
        self.open_arrays = 0
        self.stencil: Stencil | None = None
        self.tries = itertools.count()

    def read(self, blocks: Iterable[bytes], *, ends_file: bool = True) -> Iterator[Decoding]:
        for batch in self.batches(blocks, ends_file):
            yield partial(self._decode, batch)

    def read_chunk(self, chunk: bytes) -> Records | None:
        batch = self._lines(chunk)
        return self._decode(batch) if len(batch[0]) else None

    def batches(self, blocks: Iterable[bytes], ends_file: bool) -> Iterator[Batch]:
        if self.form.is_lines:
            return (x for x in map(self._lines, chunks.whole_lines(blocks)) if len(x[0]))
        return self._document(blocks, ends_file)

    def _decode(self, batch: Batch) -> Records:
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
            pairs = Objects(tokens, tokens.sound_roots)
            names = pairs.key_column(lambda name: name.encode(errors="replace").decode())
            columns = {key.name: names, value.name: values}
            return Records(columns, lines, named(within(f".{value.name}", found))), binding
        columns, found = binding.members(self.source.layout.fields, places)
        problems = named(found)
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

    def _lines(self, chunk: bytes) -> Batch:
        chunks.require_utf8(chunk)
        offsets = chunks.line_offsets(chunk)
        texts, lines = slices(chunk, offsets), self.lines_read + np.arange(1, len(offsets))
        self.lines_read += len(texts)
        if (np.frombuffer(chunk, np.uint8)[offsets[:-1]] == ord("{")).all():
            return texts, lines
        texts = pc.utf8_ltrim(texts, "\ufeff\x1a")  # where files were joined
        filled = ~pc.ascii_is_space(texts).to_numpy(zero_copy_only=False)
        return pc.filter(texts, filled), lines[filled]

    def _document(self, blocks: Iterable[bytes], ends_file: bool) -> Iterator[Batch]:
        """An array, or a run of indented objects, cut at its outermost braces."""
        pending: list[bytes] = []
        scanned = 0
        for block in blocks:
            pending.append(block)
            # Waiting until an unfinished record has doubled keeps the scans linear.
            if sum(map(len, pending)) >= min(2 * scanned, chunks.MAX_RECORD_BYTES):
                text = b"".join(pending)
                pending = [text[(yield from self._scan(text, last=False)) :]]
                scanned = len(pending[0])
                if scanned > chunks.MAX_RECORD_BYTES:
                    raise chunks.too_large()
        yield from self._scan(b"".join(pending), last=ends_file)
        if ends_file and self.open_arrays:
            raise JobError("its JSON array is never closed, so the file may be cut short.")

    def _scan(self, text: bytes, *, last: bool) -> Generator[Batch, None, int]:
        edges = _outermost_braces(text)
        if last and len(edges) % 2:
            line = self.lines_read + 1 + text.count(b"\n", 0, edges[-1])
            raise JobError(
                f"the object that starts on line {line:,} is never closed: the file is cut "
                "short, or a brace or quote is missing."
            )
        offsets = np.r_[0, edges[: len(edges) // 2 * 2], [len(text)] * last].astype(int)
        used = int(offsets[-1])
        chunks.require_utf8(text[:used])
        parts = slices(text, offsets)
        gaps = parts.take(np.arange(0, len(parts), 2))
        between = bytes(text_bytes(gaps))
        self.open_arrays += between.count(b"[") - between.count(b"]")
        kept, starts = np.arange(len(parts)) % 2 == 1, offsets[:-1].copy()
        if between.translate(None, _BETWEEN_RECORDS):
            # Anything else between two objects is a record too, and a bad one.
            lengths = pc.binary_length(pc.ascii_ltrim(gaps, _BETWEEN_RECORDS.decode())).to_numpy()
            kept[::2] = lengths > 0
            starts[::2] = offsets[1::2] - lengths
        line_starts = chunks.line_offsets(text)
        lines = self.lines_read + np.searchsorted(line_starts, starts[kept], side="right")
        self.lines_read += int(np.searchsorted(line_starts, used, side="right")) - 1
        if kept.any():
            yield joined(pc.filter(parts, kept), "\n"), lines
        return used


def is_json_lines(head: bytes) -> bool:
    """It is, unless a value in the head clearly spans lines or shares one."""
    text = head.decode(errors="ignore").strip()
    lines = text.split("\n", _PROBED_LINES)[:_PROBED_LINES]
    if text.startswith("[") or lines[0].strip() == "{":
        return False
    start = 0
    for number, line in enumerate(lines):
        whole = line.rstrip().endswith("}")
        if line.startswith("{") and (number == 0 or not whole) and _breaks_lines(text, start):
            return False
        start += len(line) + 1
    return True


def holds_a_record(head: bytes, is_lines: bool) -> bool:
    return b"\n" in head.lstrip() if is_lines else len(_outermost_braces(head)) > 1


def sniff_form(tokens: Tokens, is_lines: bool, source: Source) -> tuple[Layout, JsonForm]:
    """Which layout the first objects have, and where in them the records are."""
    fields = [member for layout in source.layouts for member in layout.fields]
    wanted = [name for member in fields for name in source.candidates(member)]
    roots, form = tokens.roots[~tokens.broken], JsonForm(is_lines, source.options.records)

    def keys_of(places: Vector) -> list[str]:
        return Objects(tokens, places, wanted).paths(fields, source)

    names = keys_of(roots)
    if form.envelope:
        holders = Objects(tokens, roots, [form.envelope]).find(form.envelope)[0]
        names = keys_of(tokens.children(holders[tokens.first_bytes[holders] == LIST])[0])
        return source.best_layout(names), form
    is_record = source.suffices(names)
    if not is_record or (len(tokens.roots) == 1 and not source.options.verbatim):
        items = dict(lists_within(tokens, roots))
        lists = {path: keys_of(places) for path, places in items.items()}
        fitting = [path for path in lists if source.suffices(lists[path])]
        usual = _USUAL_ENVELOPES - {name.lower() for name in wanted}
        if is_record and (fitting := [path for path in fitting if path.lower() in usual]):
            raise JobError(
                f"its one object has the fields, and so have those under {listed(fitting)}. "
                "Read those with --records KEY, or the one with --verbatim."
            )
        if len(fitting) > 1:
            raise JobError(f"it has records under {listed(fitting)}. Choose with --records KEY.")
        if not source.recognised(fields, names):
            # The likeliest list, so that the message is about the keys of its records.
            fitting = fitting or [path for path in lists if source.recognised(fields, lists[path])]
            if source.layout.pairs and len(tokens.roots) == 1 and not fitting:
                return source.layout, replace(form, pairs=True)
            if len(tokens.roots) == 1 and not any(map(len, items.values())):
                fitting = list(lists)  # the empty page that ends an export
        if fitting:
            names, form = lists[fitting[0]], replace(form, envelope=fitting[0])
    return source.best_layout(names), form


def _breaks_lines(text: str, start: int) -> bool:
    try:
        end = json.JSONDecoder().raw_decode(text, start)[1]
    except json.JSONDecodeError as error:
        # Sound for several lines, up to where the head was cut: a record larger than the head.
        return (
            len(text) > chunks.HEAD_BYTES // 8 and error.lineno >= text.count("\n") > _PROBED_LINES
        )
    except (ValueError, RecursionError):
        return False
    return "\n" in text[start:end] or bool(re.match(r"[ \t]*(,\s*)?\{", text[end : end + 80]))


def _outermost_braces(text: bytes) -> Vector:
    """The start and the end of each outermost object, in turn."""
    content = np.frombuffer(text, np.uint8)
    braces = outside_strings(content, (content == ord("{")) | (content == ord("}")))
    opens = content[braces] == ord("{")
    depth = np.cumsum(np.where(opens, 1, -1))
    # A brace that closes nothing is left between the records, where it shows as a bad one.
    floor = np.minimum.accumulate(np.minimum(depth, 0))
    stray = np.diff(floor, prepend=0) < 0
    outermost = (depth - floor == opens) & ~stray
    return np.asarray(braces[outermost] + ~opens[outermost])
