"""Finding the records of a JSON file: one a line, in an array, or under a key of a document."""

import json
import re
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow.compute as pc

from job.framework.arrow_text import Vector, joined, slices, text_bytes
from job.framework.errors import JobError
from job.framework.reading import chunks
from job.framework.reading.json.decoder import Batch, JsonDecoder, JsonForm
from job.framework.reading.json.objects import Objects, lists_within
from job.framework.reading.json.tokens import LIST, Tokens, outside_strings
from job.framework.reading.names import Source, fold, listed
from job.framework.reading.records import Decoding, Records
from job.pipeline import Layout

_PROBED_LINES = 20
_USUAL_ENVELOPES = {"data", "entries", "items", "records", "results", "rows", "value"}
_BETWEEN_RECORDS = b" \t\n,[]"


class JsonReader:
    def __init__(self, source: Source, form: JsonForm, mark_numbers: bool = True) -> None:
        self.form, self.decoder = form, JsonDecoder(source, form, mark_numbers)
        self.lines_read = 0
        self.open_arrays = 0

    def read(self, blocks: Iterable[bytes], *, ends_file: bool = True) -> Iterator[Decoding]:
        for batch in self.batches(blocks, ends_file):
            yield partial(self.decoder.decode, batch)

    def read_chunk(self, chunk: bytes) -> Records | None:
        batch = self._lines(chunk)
        return self.decoder.decode(batch) if len(batch[0]) else None

    def batches(self, blocks: Iterable[bytes], ends_file: bool) -> Iterator[Batch]:
        if self.form.is_lines:
            return (x for x in map(self._lines, chunks.whole_lines(blocks)) if len(x[0]))
        return self._document(blocks, ends_file)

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


def sniff_form(
    tokens: Tokens, is_lines: bool, source: Source, is_named_lines: bool
) -> tuple[Layout, JsonForm]:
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
    if not is_record or (
        len(tokens.roots) == 1 and not (is_named_lines or source.options.verbatim)
    ):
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


def other_lists(tokens: Tokens, form: JsonForm) -> list[str]:
    """Those that an envelope holds beside its records."""
    lists = lists_within(tokens, tokens.roots[~tokens.broken]) if form.envelope else ()
    return [path for path, items in lists if len(items) and fold(path) != fold(form.envelope or "")]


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
