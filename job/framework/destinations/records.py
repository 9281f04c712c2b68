"""The run records: a row for each run that published to a table, added in its transaction.

Records are only ever added. What a table has been given is found by going through them in order.
"""

from __future__ import annotations

import datetime as dt
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from infra.model import Column
from job.framework.errors import JobError

FORMAT_VERSION = 1
UNDO_DAYS = 7
COLUMNS = [
    Column("table_name", "STRING", "The table that the run wrote."),
    Column("number", "INTEGER", "The run's place among those of its table, from 1."),
    Column("run_id", "STRING", "The run."),
    Column("published_at", "TIMESTAMP", "When its transaction began."),
    Column("action", "STRING", "load; refresh, which starts anew; or undo, of the last one left."),
    Column("inserted", "INTEGER", "Rows that it added."),
    Column("updated", "INTEGER", "Rows that it changed."),
    Column("deleted", "INTEGER", "Rows that it removed."),
    Column("rows_after", "INTEGER", "Rows that the table then held."),
    Column("only_samples", "BOOLEAN", "Whether all of those came from samples."),
    Column("was_altered", "BOOLEAN", "Whether it kept changes that no record accounts for."),
    Column("mark", "STRING", "Tells the table as the run left it from any later state."),
    Column("origin", "STRING", "As JSON: the pipeline, its code, the day and the files."),
]
Action = Literal["load", "refresh", "undo"]


class LoadedFile(NamedTuple):
    input: str
    name: str
    size: int
    version: int
    crc32c: str


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What a run's rows were made of."""

    pipeline: str = ""
    code: str = ""
    """A hash of the user's own code, and of the table's columns and write rule."""
    fingerprint: str | None = None
    """A hash of all that the rows depend on, or None if unknown. For an append, of its inputs."""
    day: str | None = None
    is_snapshot: bool = False
    file_count: int = 0
    files: Sequence[LoadedFile] = ()
    """All that it read, if the table takes a file once; else the first few."""
    touched: Sequence[LoadedFile] = ()
    """Loaded before, and found again with another time or in another place."""
    undoes: str | None = None

    def to_text(self) -> str:
        return json.dumps(vars(self), separators=(",", ":"))

    @classmethod
    def from_text(cls, text: str) -> Origin:
        given = json.loads(text)
        files = {key: [LoadedFile(*each) for each in given[key]] for key in ("files", "touched")}
        return cls(**given | files)


@dataclass(frozen=True)
class Record:
    table_name: str
    number: int
    run_id: str
    published_at: int
    """In microseconds since 1970."""
    action: Action
    inserted: int
    updated: int
    deleted: int
    rows_after: int
    only_samples: bool
    was_altered: bool
    mark: str | None
    origin: Origin

    @property
    def time(self) -> dt.datetime:
        return dt.datetime.fromtimestamp(0, dt.UTC) + dt.timedelta(microseconds=self.published_at)

    @property
    def backfill_id(self) -> str | None:
        """The days of a backfill have its id, with their own at the end."""
        return found[1] if (found := re.fullmatch(r"(.*)-\d{8}", self.run_id)) else None

    @property
    def has_expired(self) -> bool:
        """Whether it is too late to learn what the table held before."""
        return dt.datetime.now(dt.UTC) - self.time > dt.timedelta(UNDO_DAYS)

    @property
    def rows_before(self) -> int:
        return self.rows_after - self.inserted + self.deleted


def records_query(records: str, microseconds: str, names: Sequence[str] | None) -> str:
    """`microseconds` is the warehouse's function for that. With no `names`, of every table."""
    listed = ", ".join(each.name for each in fields(Record))
    listed = listed.replace("published_at", f"{microseconds}(published_at) AS published_at")
    among = "TRUE" if names is None else f"table_name IN ({', '.join(map(repr, names))})"
    return f"SELECT {listed} FROM {records} WHERE {among} ORDER BY number"


def by_table(rows: Sequence[Sequence[Any]]) -> Mapping[str, list[Record]]:
    found: dict[str, list[Record]] = {}
    for *values, origin in rows:
        values.append(Origin.from_text(origin))
        found.setdefault(values[0], []).append(Record(*values))
    return found


@dataclass(frozen=True)
class Stored:
    """A table as it is now, and the runs that made it so."""

    rows: int = 0
    mark: str | None = None
    """Changes whenever the rows do. None if the warehouse has no such table."""
    records: Sequence[Record] = field(default=(), repr=False)
    is_as_left: bool = True
    """Whether nothing has written to it since the last record."""
    is_sample_file: bool = False
    """Where no run is recorded, only the name of the sample's own file tells what it holds."""

    @property
    def runs(self) -> int:
        return self.records[-1].number if self.records else 0

    @cached_property
    def standing(self) -> Sequence[Record]:
        """The runs that have not been undone."""
        runs: list[Record] = []
        for record in self.records:
            if record.action == "undo":
                runs.pop()
            else:
                runs.append(record)
        return runs

    @property
    def since_refresh(self) -> Sequence[Record]:
        starts = [at for at, record in enumerate(self.standing) if record.action == "refresh"]
        return self.standing[max(starts, default=0) :]

    @property
    def is_altered(self) -> bool:
        """Whether it holds anything that the standing runs did not put there."""
        if not self.records:
            return self.rows > 0
        last = self.records[-1]
        return not self.is_as_left or (last.action == "undo" and last.was_altered)

    @property
    def has_recorded_samples(self) -> bool:
        return not self.is_altered and any(each.only_samples for each in self.standing[-1:])

    @property
    def only_samples(self) -> bool:
        """Rows that no record accounts for are someone's data: an earlier release wrote none."""
        is_unrecorded_sample = self.is_sample_file and not self.records
        return not self.rows or self.has_recorded_samples or is_unrecorded_sample

    @property
    def version(self) -> str | None:
        """The same for as long as the rows are, even after a run that changed none of them."""
        if self.is_altered or not self.standing:
            return self.mark
        changing = (
            each
            for each in reversed(self.standing)
            if each.inserted or each.updated or each.deleted or each.was_altered
        )
        return next(changing, self.standing[0]).run_id

    def until(self, record: Record) -> Stored:
        """As that standing run left it."""
        earlier = [each for each in self.standing if each.number <= record.number]
        return replace(self, rows=record.rows_after, records=earlier, is_as_left=True)


class Overtaken(JobError):
    """Another run published after this one had chosen what to do."""

    def __init__(self, where: str) -> None:
        super().__init__(f"Another run has written to {where} meanwhile. Run again.")


def require_known_format(version: str | None, where: str) -> None:
    if version != str(FORMAT_VERSION):
        raise JobError(
            f"The run records in {where} have format version {version or 'unknown'}, and this "
            f"code knows version {FORMAT_VERSION}. Use the newer code that wrote them."
        )
