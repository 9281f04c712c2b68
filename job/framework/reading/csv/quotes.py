"""Which lines of a CSV file make one row, and which rows have a quote amiss."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import (
    Vector,
    flags,
    holds,
    matches,
    patched,
    ranges,
    slices,
    text_bytes,
    text_codes,
    text_offsets,
)
from job.framework.errors import JobError
from job.framework.reading.csv.header import CsvHeader, is_figure
from job.framework.terminal import counted

_LONGEST_OPEN_QUOTE = 8 << 20
_COLUMNS_COMPARED = 30

Spans = tuple[Vector, Vector, Vector]
"""The first and the last line of each row that has several, and the lines that begin odd rows."""


class EndsInsideQuotes(Exception):
    """A split of a file ends within a cell, so the file cannot be read in splits."""


class MisleadingLine(JobError):
    """What follows it would be misread, so it is more than a bad record."""

    def __init__(self, line: int, reason: str) -> None:
        super().__init__(f"line {line:,} {reason}")
        self.line, self.reason = line, reason


class Quoting:
    def __init__(self, header: CsvHeader, verbatim: bool) -> None:
        self.header, self.syntax, self.verbatim = header, header.syntax, verbatim
        mark, inner = f"[{self.syntax.separator}]", self.syntax.quoted_character
        bare = f' *(?:[^ "\n{self.syntax.separator}][^\n{self.syntax.separator}]*)?'
        strict, cell = f'(?:"{inner}*"|{bare})', f'(?: *"{inner}*" *|{bare})'
        self.regular = f"^{strict}(?:{mark}{strict})*\n$"
        self.padded = f"^{cell}(?:{mark}{cell})*\n$"
        self.padded_cell = f'(^|{mark}) *("{inner}*") *'
        self.opens = f'^(?:{cell}{mark})* *"{inner}*$'
        self.stays_open = f'^{inner}*(?:" *{mark}(?:{cell}{mark})* *"{inner}*)?$'
        self.closes = f'^{inner}*" *(?:{mark}{cell})*\n$'

    def join_lines(self, lines: pa.Array, lines_before: int, last: bool) -> tuple[Vector, Vector]:
        """The first line of each finished row and of what follows, and the rows that are odd."""
        starts, ends, odd = self._by_counting(lines, last) or self._by_patterns(lines, last)
        begins, finished = np.ones(len(lines), bool), len(lines)
        if len(ends) and ends[-1] == len(lines):
            finished, starts, ends = int(starts[-1]), starts[:-1], ends[:-1]
        if len(starts):
            begins[ranges(starts + 1, ends - starts)] = False
            self._refuse_swallowed(lines, lines_before, starts, ends)
        firsts = np.flatnonzero(begins[:finished])
        return np.append(firsts, finished), odd[firsts]

    def _by_counting(self, lines: pa.Array, last: bool) -> Spans | None:
        """Where all is as a program writes it, quotes open and close in turn. Otherwise None."""
        codes, offsets = text_codes(lines), text_offsets(lines) - text_offsets(lines)[0]
        quotes, borders = np.flatnonzero(codes == ord('"')), np.zeros(256, bool)
        borders[list(f'{self.syntax.separator}"\n'.encode())] = True
        # Before the first byte stands the last, which is a line end.
        neighbours = codes.take(quotes[::2] - 1), codes[1:].take(quotes[1::2])
        if not all(borders.take(each).all() for each in neighbours):
            return None
        if self.syntax.backslash and ord("\\") in codes:
            return None
        is_open = (np.searchsorted(quotes, offsets) & 1).astype(bool)
        changes = np.flatnonzero(np.diff(is_open, append=False))
        starts, ends = changes[::2], changes[1::2]
        if (last and is_open[-1]) or (offsets[ends] - offsets[starts] > _LONGEST_OPEN_QUOTE).any():
            return None
        return starts, ends, np.zeros(len(lines), bool)

    def _by_patterns(self, lines: pa.Array, last: bool) -> Spans:
        odd, offsets = ~lines_match(lines, self.regular), text_offsets(lines)
        starts = np.flatnonzero(odd)
        starts = starts[lines_match(lines.take(starts), self.opens)]
        if not len(starts):
            return starts, starts, odd
        stops = np.append(np.flatnonzero(~lines_match(lines, self.stays_open)), len(lines))
        ends = stops[np.searchsorted(stops, starts, side="right")]
        closed = np.append(lines_match(lines.take(stops[:-1]), self.closes), not last)
        sound = closed[np.searchsorted(stops, ends)]
        sound &= offsets[ends] - offsets[starts] <= _LONGEST_OPEN_QUOTE
        starts, ends = _not_overlapping(starts[sound], ends[sound])
        edges = offsets.take(np.column_stack([starts, ends + 1]).ravel(), mode="clip") - offsets[0]
        if len(starts):
            odd[starts] = ~lines_match(slices(text_bytes(lines), edges)[::2], self.regular)
        return starts, ends, odd

    def may_be_escaped(self, rows: pa.Array) -> Vector:
        """The rows whose quoted text has its backslashes in pairs, where that is in doubt."""
        if not (self.header.may_escape and holds(rows, r"\\\\")):
            return np.zeros(len(rows), bool)
        has_pair = lines_match(rows, rf'{self.syntax.up_to_a_quote}[^"]*\\\\')
        return np.asarray(has_pair & ~lines_match(rows, self.syntax.unlike_spark))

    def escaped_throughout(self, rows: pa.Array) -> pa.Array:
        """Spark escapes a backslash only within quotes, and Arrow expects that everywhere."""
        quoted = f'(?:^|[{self.syntax.separator}])"{self.syntax.quoted_character}*"'
        doubled = pc.replace_substring_regex(rows.view(pa.binary()), rf"({quoted})|(\\)", r"\1\2\2")
        return doubled.view(pa.string())

    def unpadded(self, rows: pa.Array, odd: Vector) -> tuple[pa.Array, Vector]:
        """Without spaces around quoted cells, and the rows that are odd even so."""
        padded = odd.copy()
        padded[odd] = lines_match(pc.filter(rows, odd), self.padded)
        if not padded.any():
            return rows, odd
        some = pc.filter(rows, padded).view(pa.binary())
        tight = pc.replace_substring_regex(some, self.padded_cell, r"\1\2").view(pa.string())
        return patched(rows, padded, tight), odd & ~padded

    def _refuse_swallowed(
        self, lines: pa.Array, lines_before: int, starts: Vector, ends: Vector
    ) -> None:
        """A stray quote, and another some rows on, make one cell of all the records between."""
        if self.verbatim or (width := len(self.header.names)) == 1:
            return
        counts = ends + 1 - starts
        joined, firsts = lines.take(ranges(starts, counts)), np.cumsum(counts) - counts
        fits = pc.count_substring(joined, self.syntax.separator).to_numpy() >= width - 1
        if not fits.any():
            return
        with_figures, with_any = _record_patterns(self.header)
        records, rows, filled = (
            np.add.reduceat(each, firsts, dtype=int)
            for each in (
                fits & lines_match(joined, with_figures),
                fits & lines_match(joined, with_any),
                ~flags(pc.ascii_is_space(joined)),
            )
        )
        # Two lines, or lines of two words each, may as well be an address.
        if with_figures == with_any:
            swallows = (rows == filled) & (np.maximum(rows, width) > 2)
        else:
            swallows = (2 * records > filled) | (rows == filled) & (rows > 2) & (width > 2)
        for row in np.flatnonzero(swallows)[:1].tolist():
            raise MisleadingLine(
                lines_before + int(starts[row]) + 1,
                f"opens a quote whose text holds {counted(int(filled[row]) - 1, 'whole record')}. "
                "Remove the quote or, if that text is one cell, use --verbatim.",
            )


def _record_patterns(header: CsvHeader) -> list[str]:
    """Of a line that has figures where the file's first rows do, and of one with any cells."""
    mark, width = header.syntax.separator, len(header.names)
    rows = [row for row in header.first_rows if len(row) >= width]
    # Prose has a space after its commas, and records seldom do.
    is_padded = any(cell.startswith(" ") for row in [header.names, *rows] for cell in row[1:])
    cell = f'(?:"{header.syntax.quoted_character}*"|[^ \n{mark}][^\n{mark}]*|)'
    figure = rf'(?:"\W*\d[\d\WTZ]*"|[^\w \n{mark}]*\d(?:[^A-Za-z\n{mark}]|[TZ])*)'
    cells = [
        figure if rows and all(is_figure(row[at]) for row in rows) else cell
        for at in range(min(width, _COLUMNS_COMPARED))
    ]
    blank_cells = min(max(header.usual_cells - width, 0), _COLUMNS_COMPARED)
    end = f"[{mark}]" if width > _COLUMNS_COMPARED else f"[{mark}]{{0,{blank_cells}}}\n"
    between = f"[{mark}]{' *' * is_padded}"
    return [f"^{between.join(each)}{end}" for each in (cells, [cell] * len(cells))]


def lines_match(text: pa.Array, pattern: str) -> Vector:
    """Byte by byte, which is faster than by character."""
    return matches(text.view(pa.binary()), pattern)


def _not_overlapping(starts: Vector, ends: Vector) -> tuple[Vector, Vector]:
    """A line within quoted text may look as if it opened a quote itself."""
    keep, end = np.ones(len(starts), bool), -1
    if (starts[1:] <= ends[:-1]).any():
        for at, (start, own_end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
            keep[at] = start > end
            end = own_end if start > end else end
    return starts[keep], ends[keep]
