"""How one file writes its numbers and dates, and what is wrong with a record."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from job.framework.reading.options import ReadOptions
from job.framework.terminal import one_line
from job.pipeline import Field

FORMULA = r"(?:[\s\x{FEFF}]*[=+\-@＝＋－＠]|[\t\r])"
"""Text that starts so is written to CSV behind a ', or a spreadsheet would run it."""


@dataclass(frozen=True)
class Conventions:
    decimal: str = "."
    doubtful: str = ","
    """Marks that the file has not explained: before exactly three digits, they are refused."""
    assumed: bool = False
    """Nothing showed the decimal mark."""
    unread_comma: bool = False
    """A column that no field reads has a decimal comma."""
    date_order: str | None = None
    """day-first or month-first, where the file shows it."""
    date_formats: Mapping[str, str] = field(default_factory=dict)
    """Those that the user gave, by field."""
    missing: frozenset[str] = frozenset()
    """The user's own marks, in lower case."""

    @property
    def plain_point(self) -> bool:
        """Whether 1.234 means what it means to a program."""
        return self.decimal == "." and "." not in self.doubtful

    @staticmethod
    def given(options: ReadOptions, date_formats: Mapping[str, str]) -> Conventions:
        missing = frozenset(mark.strip().lower() for mark in options.missing)
        decimal, doubtful = (options.decimal, "") if options.decimal else (".", ",")
        return Conventions(
            decimal, doubtful, not options.decimal, date_formats=date_formats, missing=missing
        )

    def date_format(self, member: Field) -> str | None:
        return self.date_formats.get(member.name)


class Problem(NamedTuple):
    """Why a record is bad. One with no field could not be read at all."""

    field: str | None
    value: str | None
    reason: str

    @property
    def is_ambiguity(self) -> bool:
        return self.reason.startswith("could ")

    def describe(self) -> str:
        value = "" if self.value is None else f' "{one_line(self.value, 60)}"'
        return f"{self.field or 'record'}{value} {self.reason}"


Problems = dict[int, Problem]
"""By row."""
