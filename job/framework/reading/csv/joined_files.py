"""Files that were joined end to end repeat their header, or go on under another one."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

import numpy as np
import pyarrow as pa

from job.framework.arrow_text import Vector, holds, matches
from job.framework.reading.csv.header import DRAWN, ROW_COUNT, RULE, CsvHeader, is_figure
from job.framework.reading.csv.quotes import MisleadingLine
from job.framework.reading.names import Source, fold
from job.framework.reading.records import Records


class LaterHeaders:
    def __init__(self, header: CsvHeader, source: Source) -> None:
        self.header, self.verbatim = header, source.options.verbatim
        self.folded = _folded(header.names)
        self.shapes = set(map(_shape, header.names)) - {""}
        fields = [x for x in source.layout.fields if x.name in header.places]
        self.typed = [member.name for member in fields if member.type != "STRING"]
        # Each name costs a search. In a typed column, any other shows as a bad value.
        read = {header.names[place] for place in header.places.values()}
        ranked = sorted(filter(fold, header.names), key=lambda x: (x not in read, -len(x)))
        self.watched = [] if self.verbatim else ranked[:2]
        self.fault = None
        """Why a row that repeats the header is a bad record, if it could as well be a value."""
        if len(self.folded) == 1 and not self.typed:
            self.fault = "repeats the header, or counts rows; if it is data, use --verbatim"

    def suspects(self, rows: pa.Array) -> Vector:
        found, mark = np.zeros(len(rows), bool), f"[{self.header.syntax.separator}]"
        found[-1] = bool(ROW_COUNT.match(rows[-1].as_py()))
        if self.header.rule and not self.verbatim:  # each of several results has its own
            found |= matches(rows, rf"^{DRAWN}$|^\(\d+ rows?( affected)?\)\n")
        for name in self.watched:
            letters = [rf"\x{{{ord(each):x}}}" for each in name if fold(each)]
            word = letters[: len(re.split("[ _-]|(?<=[a-z])[A-Z]", name.strip())[0]) or 1]
            # RE2 finds a single word several times faster than it follows a pattern.
            if holds(rows, f"(?i){''.join(word)}"):
                cell = rf'[ _"\x{{feff}}-]*{"[ _-]*".join(letters)}[ _"-]*'
                found |= matches(rows, rf"(?i)(?:^|{mark}){cell}(?:{mark}|\n)")
        return found

    def is_repeat(self, cells: Sequence[str], line: int) -> bool:
        """Raises for another header: as a mere bad record, it would leave its rows misread."""
        if self.verbatim:
            return False
        text = ",".join(cells)
        if cells == self.header.rule or RULE.fullmatch(text) or ROW_COUNT.fullmatch(text):
            return True  # what a SQL client prints around its rows
        if self.fault:
            return [x.strip() for x in cells if x] == [self.header.names[0].strip()]
        if _folded(cells) == self.folded:
            return True
        is_ragged = len(cells) != len(self.header.names)
        if is_ragged and ",".join(map(_bare, cells)).endswith(",".join(self.folded)):
            return False  # the same header, behind a file that had no last line end
        if self._is_another(cells) or (is_ragged and self._ends_with_names(cells)):
            raise _second_header(line)
        return False

    def titles_above(self, rows: pa.Array, repeat: int) -> Iterator[int]:
        """The rows before a repeated header that are filled just like the first one's titles."""
        titles, width = self.header.titles[::-1], sum(map(bool, self.folded))
        before = range(repeat - 1, max(repeat - 2 * len(titles), 0) - 1, -1)
        shapes = ((at, _filled(self.header.syntax.split(rows[at].as_py())[0])) for at in before)
        for title, (at, shape) in zip(titles, (x for x in shapes if x[1]), strict=False):
            if shape != _filled(title.cells) or title.filled >= width:
                return
            yield at

    def refuse_among_bad(self, records: Records) -> None:
        for row, problem in () if self.verbatim else sorted(records.problems.items()):
            value = problem.value or ""
            is_name = problem.field in self.typed and fold(value) in filter(None, self.folded)
            has_data = is_name and any(records.columns[x][row].is_valid for x in self.typed)
            if is_name and not (has_data or is_figure(value)):
                raise _second_header(int(records.lines[row]))

    def _ends_with_names(self, cells: Sequence[str]) -> bool:
        """Under another separator, or run together with the last row of the file before."""
        *others, last = (_bare(x) for cell in cells for x in re.split("[,;\t|]", cell))
        if not (last and others and last in self.folded):
            return False
        return any(others[-1].endswith(name) for name in self.folded if name not in ("", last))

    def _is_another(self, cells: Sequence[str]) -> bool:
        """It holds names of the header, and beside them nothing that is like its column's data."""
        filled = {place: cell.strip() for place, cell in enumerate(cells) if cell.strip()}
        named = {place: cell for place, cell in filled.items() if _shape(cell) in self.shapes}
        others = {place: cell for place, cell in filled.items() if place not in named}
        if all(map(is_figure, named.values())):
            return False
        count, width = len(set(map(fold, named.values()))), len(self.folded)
        has_half = count >= max(2, min(len(self.shapes), len(cells)) / 2)
        if has_half and (count > 0.75 * len(filled) or len(cells) != len(self.header.names)):
            return True
        words = max(2, *(len(name.split()) for name in self.header.names))
        if any(is_figure(cell) or len(cell.split()) > words for cell in others.values()):
            return False
        if others and len(filled) > len(self.header.names):
            return True
        sample = [row for row in self.header.first_rows if row != cells]
        # Below another header, the columns hold other things.
        above = list(takewhile(lambda row: row != cells, self.header.first_rows)) or sample
        styles = {at: set(map(_style, _column(above, at))) for at in filled}
        if any(styles[at] == {"figure"} != {_style(cell)} for at, cell in named.items()):
            return bool(others) or has_half
        # One name is half of two columns, but no sign among keywords, as in a data dictionary.
        is_keyword = any(x.islower() and _style(x) in styles[at] for at, x in named.items())
        if not (has_half or (width == 2 == len(cells) and others and not is_keyword)):
            return False
        if any(cell in _column(sample, at) for at, cell in filled.items()):
            return False
        # Where a name has not moved, only another way of writing tells a name from a value.
        in_place = not has_half and all(fold(x) == self.folded[at] for at, x in named.items())
        as_names = set() if in_place else set(map(_style, named.values()))
        return not any(_style(cell) in styles[at] - as_names for at, cell in others.items())


def _second_header(line: int) -> MisleadingLine:
    return MisleadingLine(
        line,
        "is a second header, with other columns or another order than the first. "
        "Save what it heads as a file of its own or, if it is data, use --verbatim.",
    )


def _folded(cells: Sequence[str]) -> list[str]:
    return "\n".join(map(fold, cells)).rstrip("\n").split("\n")


def _filled(cells: Sequence[str]) -> list[int]:
    return [place for place, cell in enumerate(cells) if cell.strip()]


def _bare(cell: str) -> str:
    return fold(cell).replace('"', "")


def _shape(name: str) -> str:
    """A header of 2024 and 2025 may be followed by one of 2025 and 2026."""
    return re.sub(r"\b(19|20)\d\d\b", "year", fold(name))


def _column(rows: Sequence[Sequence[str]], place: int) -> list[str]:
    return [row[place].strip() for row in rows if place < len(row) and row[place].strip()]


def _style(cell: str) -> object:
    return "figure" if is_figure(cell) else (cell[0].isupper(), cell.isupper())
