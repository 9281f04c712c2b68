"""What the checks before a submission found, which is reported all together."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from functools import partial
from http import HTTPStatus
from textwrap import indent

from job.framework import storage
from job.framework.errors import JobError, UsageError
from job.framework.terminal import printable


class Kind(Enum):
    MISUSE = "Wrong usage"
    PROBLEM = "Problem"
    WARNING = "Warning"
    NOT_MADE = "Check not made"


@dataclass(frozen=True)
class Finding:
    kind: Kind
    text: str
    """The cause, then the remedy."""


misuse = partial(Finding, Kind.MISUSE)
problem = partial(Finding, Kind.PROBLEM)
warning = partial(Finding, Kind.WARNING)
not_made = partial(Finding, Kind.NOT_MADE)


def listing_if_deployed(folder: str) -> list[storage.StoredFile] | None:
    """None where its bucket does not exist."""
    try:
        return storage.list_folder(folder)
    except JobError as error:
        if _http_status(error) != HTTPStatus.NOT_FOUND:
            raise
        return None


def _http_status(error: JobError) -> int | None:
    """Of the reply from Google that caused the error, if one did."""
    return getattr(error.__cause__, "code", None)


def tell(text: str) -> None:
    """Standard output is kept for a command's result."""
    # Stack traces in a driver's output are indented with tabs, which `printable` would spell out.
    print(printable(text.expandtabs(4)), file=sys.stderr, flush=True)


class Checklist:
    def __init__(self) -> None:
        self._findings: dict[Finding, None] = {}

    @property
    def findings(self) -> list[Finding]:
        return list(self._findings)

    def add(self, *findings: Finding) -> None:
        self._findings.update(dict.fromkeys(findings))

    def run(self, check: Iterable[Finding]) -> None:
        """For a check that the submission can do without, if the user may not make it."""
        with self.step():
            try:
                for finding in check:
                    self.add(finding)
            except JobError as error:
                if _http_status(error) != HTTPStatus.FORBIDDEN:
                    raise
                self.add(not_made(str(error)))

    @contextmanager
    def step(self) -> Iterator[None]:
        """A failure in the block becomes a finding, so that the other checks are still made."""
        try:
            yield
        except JobError as error:
            self.add((misuse if isinstance(error, UsageError) else problem)(str(error)))

    def enforce(self, refused: str = "Nothing was submitted") -> None:
        """Shows the findings that do not block, and raises one error with all those that do."""
        blocking = [each for each in self._findings if each.kind in (Kind.MISUSE, Kind.PROBLEM)]
        for finding in self._findings:
            if finding not in blocking:
                tell(f"{finding.kind.value}: {finding.text}")
        if blocking:
            listed = "".join(f"\n- {indent(each.text, '  ').lstrip()}" for each in blocking)
            misused = any(each.kind is Kind.MISUSE for each in blocking)
            raise (UsageError if misused else JobError)(f"{refused}:{listed}")
