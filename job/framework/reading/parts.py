"""A reading task: it stages its share of the records as parts, in the scratch folder.

A part is small enough to hold in memory. It is a file of good records, one of their origins, one
of bad records, and the hashes of the keys. All are named after the task, so a retried task only
writes them anew.
"""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework import storage
from job.framework.arrow_text import Vector
from job.framework.engines import tasks
from job.framework.engines.parquet import ARROW, UNCOMPRESSED, read_table, write_table
from job.framework.errors import JobError
from job.framework.progress import ProgressMark
from job.framework.reading import keys
from job.framework.reading.csv.quotes import EndsInsideQuotes
from job.framework.reading.names import Source
from job.framework.reading.records import Records
from job.framework.reading.splits import Findings, Split, SplitReader
from job.framework.reading.totals import totals
from job.pipeline import POSITION, Layout

PART_BYTES = 32 << 20
_MOST_THREADS = 4
_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3

LINE, UNREAD, ABSENT = "@line", "@unread", "@absent "
FIELD, VALUE, REASON = "@field", "@value", "@reason"

GoodAndBad = tuple[pa.Table, pa.Table | None]


@dataclass
class Part:
    folder: str
    name: str
    ending: str
    is_draft: bool = False
    """It repeats a key, or versions are expected: it will be written again, and packed then."""
    accepted: int = 0
    repeated: int = 0
    bad: int = 0
    conflicting: int = 0
    withheld: int = 0
    unplaced: int = 0
    """Bad records that may be a part of any whole."""
    absent: dict[str, int] = field(default_factory=dict)
    records: str = ""
    """The file of its accepted records."""

    def path(self, kind: str) -> str:
        is_output = kind == "settled" or (kind == "records" and not self.is_draft)
        for_own_use = UNCOMPRESSED if storage.is_remote(self.folder) else ARROW
        ending = self.ending if is_output else for_own_use
        return storage.join(self.folder, kind, self.name + ending)

    def load(self, kind: str) -> pa.Table:
        return read_table(self.path(kind))

    def good_records(self) -> pa.Table:
        """As they were first staged, with their origins."""
        records, origins = self.load("records"), self.load("origins")
        names = records.column_names + origins.column_names
        return pa.table(dict(zip(names, records.columns + origins.columns, strict=True)))

    def accept(self, kind: str, table: pa.Table, layout: Layout) -> None:
        names = [member.name for member in layout.fields] + [POSITION] * bool(layout.shape)
        self.accepted, self.records = len(table), self.path(kind)
        self.absent = {
            name.removeprefix(ABSENT): pc.sum(table[name]).as_py() or 0
            for name in table.column_names
            if name.startswith(ABSENT)
        }
        write_table(table.select(names), self.records)


@dataclass
class TaskReport(Findings):
    parts: list[Part] = field(default_factory=list)
    unsplittable: str | None = None
    failure: str | None = None
    """It may come of a split that began within quotes, which only the one before can tell."""


@dataclass(frozen=True)
class ReadingTask:
    source: Source
    search: keys.KeySearch
    ending: str
    number: int
    splits: Sequence[Split]
    cores: int
    """Its share of them, by its share of the work."""
    progress_file: str | None = None
    total_rows: Sequence[int] = ()
    """The positions of those that a second look has found."""

    def run(self) -> TaskReport:
        _keep_freed_memory()
        threads = min(self.cores, tasks.local_cores(), _MOST_THREADS)
        report, mark = TaskReport(), ProgressMark(self.progress_file)
        reader = SplitReader(self.source, threads, report)
        try:
            shares = enumerate(self._shares(reader, mark))
            report.parts = list(tasks.in_order(self._save, shares, threads, ahead=1))
        except JobError as error:
            report.failure = str(error)
        except EndsInsideQuotes:
            report.unsplittable = self.splits[len(report.records) - 1].file.path
        mark.set(reader.bytes_done, last=True)
        return report

    def _shares(self, reader: SplitReader, mark: ProgressMark) -> Iterator[list[GoodAndBad]]:
        pending, size = [], 0
        for records, positions in reader.read(self.splits):
            for row in np.flatnonzero(np.isin(positions, self.total_rows)).tolist():
                records.problems[row] = totals.PROBLEM
            pending.append(good_and_bad(records, positions))
            size += sum(each.get_total_buffer_size() for each in pending[-1] if each)
            mark.set(reader.bytes_done)
            tasks.stop_if_unwanted()
            if size >= PART_BYTES:
                yield pending
                pending, size = [], 0
        if pending:
            yield pending

    def _save(self, share: tuple[int, list[GoodAndBad]]) -> Part:
        (number, pending), folder, layout = share, self.search.folder, self.source.layout
        part = Part(folder, f"{self.number}.{number}", self.ending)
        goods, bads = zip(*pending, strict=True)
        good = pa.concat_tables(goods, promote_options="default")
        keyed = [good]
        if any(bads):
            bad = pa.concat_tables(filter(None, bads), promote_options="default")
            write_table(bad, part.path("bad"))
            totals_count = pc.sum(pc.equal(bad[REASON], totals.REASON)).as_py()
            part.bad = len(bad)
            part.unplaced = len(bad) - len(placeable(bad, layout.whole)) - totals_count
            keyed.append(placeable(bad, layout.key))
        if layout.key:
            hashes = np.concatenate([hashes_of(each, layout.key) for each in keyed])
            will_change = self.search.add(part.name, hashes) or bool(layout.newest)
            part.is_draft = will_change and not storage.is_remote(folder)
        part.accept("records", good, layout)
        if layout.key or layout.whole:
            kept = [name for name in good.column_names if name == POSITION or name[0] == "@"]
            write_table(good.select(kept), part.path("origins"))
        return part


def good_and_bad(records: Records, positions: Vector) -> GoodAndBad:
    columns = records.columns | {POSITION: positions, LINE: records.lines.astype(int, copy=False)}
    columns |= {ABSENT + path: rows for path, rows in records.absent.items()}
    table = pa.table(columns | ({} if records.unread is None else {UNREAD: records.unread}))
    if not records.problems:
        return table, None
    rows, is_good = np.array(sorted(records.problems)), np.ones(len(table), bool)
    is_good[rows] = False
    bad = table.take(rows)
    problems = zip(*(records.problems[row] for row in rows.tolist()), strict=True)
    for name, values in zip((FIELD, VALUE, REASON), problems, strict=True):
        bad = bad.append_column(name, pa.array(values, pa.string()))
    return table.filter(is_good), bad


def hashes_of(table: pa.Table, names: Sequence[str], seed: int = 0) -> Vector:
    return keys.row_hashes([table[name] for name in names], seed)


def placeable(bad: pa.Table, names: Sequence[str]) -> pa.Table:
    """A bad record still has these fields, unless one of them is what is bad."""
    lost = pc.is_in(bad[FIELD], pa.array([None, *names], pa.string()))
    return bad.filter(pc.invert(lost))


def _keep_freed_memory() -> None:
    """Or the C library hands each chunk's memory back, and the system clears it for the next."""
    with suppress(AttributeError):  # not on macOS
        set_option = ctypes.CDLL(None).mallopt
        set_option(_M_TOP_PAD, 64 << 20)
        set_option(_M_MMAP_THRESHOLD, 32 << 20)
