"""The rows of a CSV file. Arrow reads the regular ones, and Python the few that are odd."""

from collections.abc import Generator, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from job.framework.arrow_text import (
    Vector,
    interleaved,
    one_array,
    slices,
    text_bytes,
    text_codes,
    text_offsets,
)
from job.framework.reading import chunks, keys
from job.framework.reading.conventions import Problem, Problems
from job.framework.reading.csv.header import CsvHeader
from job.framework.reading.csv.joined_files import LaterHeaders
from job.framework.reading.csv.quotes import EndsInsideQuotes, Quoting, lines_match
from job.framework.reading.names import Source
from job.framework.reading.records import SHOWN_CHARACTERS, Decoding, Records
from job.framework.reading.values import first_bytes
from job.framework.terminal import counted

MAX_CELL_CHARACTERS = 1 << 20

_TWO_BACKSLASHES = (
    r"could mean one backslash by \\, as Spark writes it (--quote-escape backslash), "
    "or two (--quote-escape doubled)"
)


class CsvReader:
    def __init__(self, source: Source, header: CsvHeader, from_start: bool) -> None:
        self.header, self.syntax = header, header.syntax
        self.verbatim = source.options.verbatim
        self.absent = [x.name for x in source.layout.fields if x.name not in header.places]
        self.read_places = set(header.places.values())
        self.wanted = sorted(
            range(len(header.names)) if source.compares_unread else self.read_places
        )
        self.skip = header.last_line if from_start else 0
        self.lines_read = 0
        self.doubtful_line = (
            header.last_line + 1 if from_start and header.may_have_rule and not self.verbatim else 0
        )
        self.later_headers = LaterHeaders(header, source)
        counted_or_dated = (x for x in source.layout.fields if x.type not in ("STRING", "BOOLEAN"))
        self.figures = [header.places[x.name] for x in counted_or_dated if x.name in header.places]
        if _begin_figures(pa.array(header.names, pa.string())).any():
            self.figures = []
        self.quoting = Quoting(header, self.verbatim)
        mark = f"[{self.syntax.separator}]"
        # Windows' `copy` ends the files that it has joined with a Ctrl-Z.
        self.empty = rf'^(?:[\s\x1a]|{mark}|" *")*$'

    def read(self, blocks: Iterable[bytes], *, ends_file: bool = True) -> Iterator[Decoding]:
        unfinished = b""
        for chunk in chunks.whole_lines(blocks):
            chunks.require_utf8(chunk)
            unfinished = yield from self._chunk(unfinished + chunk, last=False)
        if unfinished and not ends_file:
            raise EndsInsideQuotes
        if unfinished:
            yield from self._chunk(unfinished, last=True)

    def read_chunk(self, chunk: bytes) -> Records | None:
        return next((decode() for decode in self._chunk(chunk, last=True)), None)

    def _chunk(self, chunk: bytes, *, last: bool) -> Generator[Decoding, None, bytes]:
        offsets = chunks.line_offsets(chunk := chunks.without_inner_marks(chunk))
        skipped = min(max(self.skip - self.lines_read, 0), len(offsets) - 1)
        self.lines_read += skipped
        offsets = offsets[skipped:]
        firsts, odd = np.arange(len(offsets)), np.zeros(len(offsets) - 1, bool)
        if b'"' in chunk:
            firsts, odd = self.quoting.join_lines(slices(chunk, offsets), self.lines_read, last)
            offsets = offsets[firsts]
        rows, lines = slices(chunk, offsets), firsts[:-1] + self.lines_read + 1
        self.lines_read += int(firsts[-1])
        if len(rows):
            yield partial(self._decode, rows, lines, odd)
        return chunk[offsets[-1] :]

    def _decode(self, rows: pa.Array, lines: Vector, odd: Vector) -> Records:
        if odd.any():
            rows, odd = self.quoting.unpadded(rows, odd)
        odd |= np.diff(text_offsets(rows)) > MAX_CELL_CHARACTERS
        odd[0] |= lines[0] == self.doubtful_line
        if ord("\\") in text_codes(rows):
            odd |= self.quoting.may_be_escaped(rows)
            odd |= self.syntax.backslash and lines_match(rows, self.syntax.unlike_spark)
        firsts = first_bytes(rows)
        empty = (firsts <= ord('"')) | (firsts == ord(self.syntax.separator))
        if empty.any():
            empty[empty] = lines_match(pc.filter(rows, empty), self.empty)
        records = self._records(rows, lines, ~odd & ~empty, odd & ~empty)
        records.text = _some(rows, ~empty)
        return records

    def _records(self, rows: pa.Array, lines: Vector, regular: Vector, odd: Vector) -> Records:
        columns, ragged = self._parse(_some(rows, regular))
        if ragged:
            ragged_rows = np.flatnonzero(regular)[ragged]
            regular[ragged_rows], odd[ragged_rows] = False, True
        if (suspects := self._may_be_headers(rows, regular, columns)).any():
            columns = {place: pc.filter(x, ~suspects[regular]) for place, x in columns.items()}
            regular, odd = regular & ~suspects, odd | suspects
        problems: Problems = {}
        if odd.any():
            found = {}
            for row, text in zip(
                np.flatnonzero(odd).tolist(), pc.filter(rows, odd).to_pylist(), strict=True
            ):
                cells, reason = self._odd_row(text, int(lines[row]))
                if reason:
                    problems[row] = Problem(None, text[:SHOWN_CHARACTERS].rstrip(), reason)
                if cells or reason:
                    found[row] = cells
                else:
                    titles = self.later_headers.titles_above(rows, row)
                    problems |= {at: _title(rows[at].as_py()) for at in titles}
            regular[list(found)] = True
            for place, column in columns.items():
                more = [x[place] or None if place < len(x) else None for x in found.values()]
                columns[place] = interleaved(column, odd[regular], pa.array(more, pa.string()))
            problems = {row: each for row, each in problems.items() if regular[row]}
            at = (np.cumsum(regular)[list(problems)] - 1).tolist()
            problems = dict(zip(at, problems.values(), strict=True))
        lines = lines if regular.all() else lines[regular]
        named = {name: columns[place] for name, place in self.header.places.items()}
        records = Records(
            named, lines, problems, dict.fromkeys(self.absent, np.ones(len(lines), bool))
        )
        unread = [column for place, column in columns.items() if place not in self.read_places]
        records.unread = keys.row_hashes(unread) if unread else None
        return records

    def _may_be_headers(
        self, rows: pa.Array, regular: Vector, columns: Mapping[int, pa.Array]
    ) -> Vector:
        """A row that has a figure in each column of numbers or dates needs no search for names."""
        found = regular.copy()
        if self.figures:
            found[regular] = ~np.all([_begin_figures(columns[x]) for x in self.figures], axis=0)
        if found.any():
            found[found] = self.later_headers.suspects(_some(rows, found))
        return found

    def _parse(self, rows: pa.Array) -> tuple[dict[int, pa.Array], list[int]]:
        """The columns, and the rows that were left out for their number of cells."""
        ragged: list[int] = []
        if not len(rows):
            return {place: pa.array([], pa.string()) for place in self.wanted}, ragged

        def leave_out(row: Any) -> str:
            ragged.append(row.number - 1)
            return "skip"

        escapes = self.syntax.backslash and ord("\\") in text_codes(rows)
        text = text_bytes(self.quoting.escaped_throughout(rows) if escapes else rows)
        wanted = [str(place) for place in self.wanted or [0]]
        names = [str(place) for place in range(self.header.usual_cells)]
        surplus = names[len(self.header.names) :]
        if surplus:  # a row with text there is ragged too
            blank_end = rf'(?:[{self.syntax.separator}] *(?:"")?){{{min(len(surplus), 200)}}}\n$'
            if (filled := ~lines_match(rows, blank_end)).any():
                columns, ragged = self._parse(pc.filter(rows, ~filled))
                return columns, [*np.flatnonzero(~filled)[ragged], *np.flatnonzero(filled)]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(text) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.syntax.separator,
                escape_char=escapes and "\\",
                invalid_row_handler=leave_out,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(wanted, pa.string()),
                include_columns=wanted,
                include_missing_columns=True,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        return {place: one_array(table.column(at)) for at, place in enumerate(self.wanted)}, ragged

    def _odd_row(self, text: str, line: int) -> tuple[list[str], str | None]:
        """Its cells, or why it is bad; neither for a row that is no record."""
        cells, width = self.syntax.split(text)[0], len(self.header.names)
        if not cells:
            advice = " (see --quote-escape)" if '\\"' in text else ""
            return [], f"has a quote that is not closed, or text after a closing quote{advice}"
        if max(map(len, cells)) > MAX_CELL_CHARACTERS:
            return [], f"has a cell over the limit of {MAX_CELL_CHARACTERS:,} characters"
        if not "".join(cells).strip():
            return [], None
        if "\\\\" in text and self.quoting.may_be_escaped(pa.array([text]))[0]:
            return [], _TWO_BACKSLASHES
        if line == self.doubtful_line:
            return [], "may be a rule below the header; delete it or, if it is data, use --verbatim"
        if self.later_headers.is_repeat(cells, line):
            return [], self.later_headers.fault
        # Cells beyond the header, and headers beyond the cells, are fine only when blank.
        if "".join([*cells[width:], *self.header.names[len(cells) :]]).strip():
            return [], f"has {counted(len(cells), 'cell')} where the header has {width}"
        return cells, None


def _title(row: str) -> Problem:
    reason = "stands above a repeated header, like the first one's title; delete it"
    return Problem(None, row[:SHOWN_CHARACTERS].rstrip(), reason)


def _some(rows: pa.Array, wanted: Vector) -> pa.Array:
    return rows if wanted.all() else pc.filter(rows, wanted)


def _begin_figures(cells: pa.Array) -> Vector:
    """With a digit, a sign, a bracket or a dollar."""
    firsts = first_bytes(cells)
    return (firsts >= ord("$")) & (firsts <= ord("9"))
