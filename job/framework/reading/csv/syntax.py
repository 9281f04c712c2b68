"""Splitting CSV text into rows and cells, by a separator and a way to quote."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple


class Row(NamedTuple):
    cells: list[str]
    """None of them, for a line that cannot be split."""
    last_line: int

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


@dataclass(frozen=True)
class Syntax:
    separator: str = ","
    backslash: bool = False
    r"""A quote within quotes is \", as Spark writes it."""

    @property
    def quoted_character(self) -> str:
        return r'(?:[^"\\]|\\[\s\S]|"")' if self.backslash else '(?:[^"]|"")'

    @property
    def up_to_a_quote(self) -> str:
        """A pattern from the start of some text to any quote that opens a cell."""
        ends = f"{self.separator}\n"
        return f'^(?:(?: *"{self.quoted_character}*" *|[^"{ends}][^{ends}]*|)[{ends}])* *"'

    @property
    def unlike_spark(self) -> str:
        """A pattern for quoted text with a doubled quote, or a backslash that escapes nothing."""
        escape = r'\\[\\"]' if self.backslash else r"\\\\"
        lone = r'\\[^\\"]' if self.backslash else r"\\[^\\]"
        return rf'{self.up_to_a_quote}(?:[^"\\]|{escape})*(?:""|{lone})'

    def split(self, text: str, at: int = 0) -> tuple[list[str], int]:
        """The cells of the row that starts here, and where it ends. None if a quote is amiss."""
        end = text.index("\n", at)
        if text.find('"', at, end) < 0:
            return text[at:end].split(self.separator), end + 1
        cells, cell = [], _cell_pattern(self)
        while found := cell.match(text, at):
            quoted, bare, after = found.groups()
            escapes = r'["\\](")|\\(\\)' if self.backslash else '"(")()'
            cells.append(bare if quoted is None else re.sub(escapes, r"\1\2", quoted))
            at = found.end()
            if after == "\n":
                return cells, at
        return [], end + 1

    def rows(self, text: str) -> Iterator[Row]:
        at = line = 0
        while at < len(text):
            cells, end = self.split(text, at)
            at, line = end, line + text.count("\n", at, end)
            yield Row(cells, line)


@cache
def _cell_pattern(syntax: Syntax) -> re.Pattern[str]:
    ends = f"{syntax.separator}\n"
    return re.compile(f' *+(?:"({syntax.quoted_character}*+)" *+|(?!")([^{ends}]*+))([{ends}])')
