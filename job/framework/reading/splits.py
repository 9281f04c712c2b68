"""Reading a task's share of an input, whole files or splits of them, into typed records."""

import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from typing import BinaryIO, NamedTuple, cast

import numpy as np

from job.framework import storage
from job.framework.arrow_text import Vector, ranges
from job.framework.engines.tasks import in_order
from job.framework.errors import JobError
from job.framework.reading import chunks, numbers
from job.framework.reading.conventions import Conventions, Problem
from job.framework.reading.csv.quotes import MisleadingLine
from job.framework.reading.dialect import Dialect, Head, sniff
from job.framework.reading.names import Source
from job.framework.reading.records import Decoding, Records
from job.framework.reading.small_files import Together, read_together
from job.framework.storage import StoredFile

SPLIT_SHIFT = 40
"""A record's position is its split's number, shifted by this, plus its own number there."""

_REQUESTS_AT_ONCE = 8
_FETCHED_AHEAD_BYTES = 4 << 20

Placed = tuple[Records, Vector]
"""With each record's position."""


@dataclass(frozen=True)
class Split:
    number: int
    """Counts up through the input, in the order of its records."""
    file: StoredFile
    start: int
    end: int

    @property
    def is_whole(self) -> bool:
        return self.end - self.start == self.file.size


class _Fetched(NamedTuple):
    split: Split
    content: bytes | None
    source: Source
    kind: object
    """Equal for small files of one format whose paths give a value to the same fields."""


@contextmanager
def opened(file: StoredFile, content: bytes | None = None) -> Iterator[BinaryIO]:
    """Whatever goes wrong with the file is told with its name."""
    try:
        with storage.open_read(file.path) if content is None else io.BytesIO(content) as stream:
            yield cast(BinaryIO, gzip.GzipFile(fileobj=stream)) if file.gzip_encoded else stream
    except JobError as error:
        raise JobError(f"{file.path}: {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise JobError(f"{file.path}: cannot be read: {reason}.") from None


@dataclass
class Findings:
    """What a task has learned of its splits, beside their records."""

    records: list[int] = field(default_factory=list)
    """How many each split has."""
    lines: list[int] = field(default_factory=list)
    shows_comma: bool = False
    assumes_point: bool = False
    """Some file showed no decimal mark, and its 1.234 would be read as a program means it."""
    doubts: set[tuple[str, StoredFile]] = field(default_factory=set)
    unread: set[str] = field(default_factory=set)
    losses: dict[str, str] = field(default_factory=dict)

    def add_splits(self, counts: Sequence[int]) -> None:
        self.records += counts
        self.lines += [0] * len(counts)

    def note(self, records: Records, conventions: Conventions, file: StoredFile) -> None:
        later = (numbers.OTHER_MARK in each.reason for each in records.problems.values())
        self.shows_comma |= conventions.decimal == "," or conventions.unread_comma
        self.shows_comma |= conventions.assumed and any(later)
        self.assumes_point |= conventions.assumed and conventions.plain_point
        self.doubts |= {(kind, file) for kind in records.doubts}
        self.unread.update(records.unread_names)
        self.losses = records.losses | self.losses


@dataclass
class SplitReader:
    source: Source
    threads: int = 1
    found: Findings = field(default_factory=Findings)
    bytes_done: int = 0

    def read(self, splits: Sequence[Split]) -> Iterator[Placed]:
        threads = _REQUESTS_AT_ONCE if storage.is_remote(splits[0].file.path) else 0
        for group in _groups(in_order(self._fetched, splits, threads)):
            together = self._together(group) if group[1:] else None
            is_sound = together.is_sound.tolist() if together else [False] * len(group)
            for sound, run in groupby(range(len(group)), is_sound.__getitem__):
                places = list(run)
                if together and sound:
                    yield self._among(together, places, [group[at].split for at in places])
                else:
                    for at in places:
                        yield from self._alone(group[at].split, group[at].content)

    def _together(self, group: Sequence[_Fetched]) -> Together | None:
        contents, sources = [x.content or b"" for x in group], [x.source for x in group]
        return read_together(group[0].split.file, contents, sources)

    def _among(self, together: Together, places: list[int], splits: list[Split]) -> Placed:
        edges = together.edges[places[0] : places[-1] + 2]
        records, counts = together.records.between(edges[0], edges[-1]), np.diff(edges)
        self.found.note(records, together.conventions, splits[0].file)
        self.found.add_splits(counts.tolist())
        self.bytes_done += sum(split.end for split in splits)
        return records, ranges(np.array([x.number << SPLIT_SHIFT for x in splits]), counts)

    def _alone(self, split: Split, content: bytes | None) -> Iterator[Placed]:
        before, found = self.bytes_done, self.found
        found.add_splits([0])
        with opened(split.file, content) as stream:
            # Each split sniffs the file's head for itself, so the driver need not see every file.
            head = sniff(stream, split.file, self.source)
            for records in self._typed(split, stream, head) if head else ():
                first = (split.number << SPLIT_SHIFT) + found.records[-1]
                found.records[-1] += len(records)
                self.bytes_done = before + max(min(stream.tell(), split.end) - split.start, 0)
                yield records, np.arange(first, first + len(records))
        self.bytes_done = before + split.end - split.start

    def _typed(self, split: Split, stream: BinaryIO, head: Head) -> Iterator[Records]:
        dialect = head.dialect
        self.found.unread.update(head.unread)
        if split.start and (head.complete or not dialect.first_cut):
            return
        for records in head.records if head.complete else self._decoded(split, stream, dialect):
            self.found.note(records, dialect.conventions, split.file)
            yield records
        self.found.doubts |= {(kind, split.file) for x in head.records for kind in x.doubts}

    def _decoded(self, split: Split, stream: BinaryIO, dialect: Dialect) -> Iterator[Records]:
        def typed(work: Iterator[Decoding]) -> Iterator[Records]:
            return in_order(lambda decode: dialect.typed(decode()), work, self.threads)

        start, end = (cut and max(cut, dialect.first_cut or 0) for cut in (split.start, split.end))
        ends_file = not dialect.first_cut or end >= split.file.size
        if dialect.parquet:
            yield from typed(dialect.parquet.read(range(start, 2**62 if ends_file else end)))
            return
        stream.seek(0)
        if dialect.first_cut:
            blocks = chunks.file_split(stream, start, min(end, split.file.size))
        else:
            blocks = chunks.whole_file(stream, self.source.options)
        reader = dialect.text_reader(from_start=not start)
        try:
            yield from typed(reader.read(blocks, ends_file=ends_file))
        except MisleadingLine as error:
            before = sum(block.count(b"\n") for block in chunks.file_split(stream, 0, start))
            raise MisleadingLine(before + error.line, error.reason) from None
        self.found.lines[-1] = reader.lines_read

    def _fetched(self, split: Split) -> _Fetched:
        limit = _FETCHED_AHEAD_BYTES if storage.is_remote(split.file.path) else chunks.HEAD_BYTES
        if split.file.size > limit or not split.is_whole:
            return _Fetched(split, None, self.source, split.number)
        with opened(split.file._replace(gzip_encoded=False)) as stream:
            content, source = stream.read(), self.source.for_file(split.file.path)
        if len(content) > chunks.HEAD_BYTES or split.file.gzip_encoded:
            return _Fetched(split, content, source, split.number)
        given = {**source.from_folders, **source.constants}
        odd = {name: x if isinstance(x, Problem | None) else True for name, x in given.items()}
        return _Fetched(split, content, source, (split.file.path.rpartition(".")[2], odd))


def _groups(fetched: Iterator[_Fetched]) -> Iterator[list[_Fetched]]:
    for _, alike in groupby(fetched, lambda each: each.kind):
        group, size = [], 0
        for each in alike:
            group.append(each)
            if (size := size + each.split.file.size) >= chunks.CHUNK_BYTES:
                yield group
                group, size = [], 0
        if group:
            yield group
