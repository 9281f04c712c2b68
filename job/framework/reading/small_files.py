"""Reading many small files as one, where that cannot change what any of them means.

A chunk costs a few milliseconds whatever its size, which 10,000 files would each pay.
"""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from job.framework.arrow_text import Vector, matches, ranges
from job.framework.errors import JobError
from job.framework.reading import chunks
from job.framework.reading.conventions import Conventions
from job.framework.reading.dialect import (
    FORMULA,
    Dialect,
    assumed_conventions,
    has_decimal_comma,
    sniff,
)
from job.framework.reading.names import Source
from job.framework.reading.records import Records, leaves
from job.framework.reading.values import shown_conventions
from job.framework.storage import StoredFile

_JUDGED_BY_FILE = "|".join([f"'{FORMULA}", r'\\"'])


def read_together(
    first: StoredFile, contents: Sequence[bytes], source: Source
) -> tuple[Records, Conventions, Vector] | None:
    """The records, and how many each file has. None if the files must be read one by one.

    The conventions leave every doubt open, so that no file is read by another's.
    """
    try:
        head = sniff(io.BytesIO(contents[0]), first, source)
        dialect = head and head.dialect
        if not dialect or not (dialect.header or (dialect.json and dialect.json.is_plain_lines)):
            return None
        bodies = _bodies(contents, dialect)
        return _as_one(bodies, dialect) if bodies else None
    except JobError:
        return None


def _bodies(contents: Sequence[bytes], dialect: Dialect) -> list[bytes] | None:
    """What follows each file's header, if the headers are the same."""
    header_lines = dialect.header.last_line if dialect.header else 0
    headers, bodies, size = set(), [], 0
    for content in contents:
        text, *more = [
            *islice(chunks.whole_file(io.BytesIO(content), dialect.source.options), 2)
        ] or [b""]
        *header, body = text.rstrip(b"\n").split(b"\n", header_lines)
        headers.add(tuple(header))
        bodies.append(body)
        size += len(body)  # packed files may be many times their size
        if more or not body or len(header) < header_lines or size > 4 * chunks.CHUNK_BYTES:
            return None
    return bodies if len(headers) == 1 else None


def _as_one(bodies: list[bytes], dialect: Dialect) -> tuple[Records, Conventions, Vector] | None:
    source, header, text = dialect.source, dialect.header, b"\n".join([*bodies, b""])
    chunks.require_utf8(text)
    if header and matches(chunks.as_one_value(text), _JUDGED_BY_FILE)[0]:
        return None
    conventions = assumed_conventions(header, source) if header else source.conventions
    dialect = replace(dialect, conventions=conventions, is_large=False)
    counts = np.array([body.count(b"\n") + 1 for body in bodies])
    raw = dialect.text_reader(from_start=False).read_chunk(text)
    if raw is None or len(raw) != counts.sum():
        return None
    # This refuses both orders of day and month, which no single file may have.
    shown = shown_conventions(leaves(source.layout.fields, raw.columns), conventions)
    if conventions.assumed and (shown.decimal == "," or has_decimal_comma(text)):
        # Only numbers that mean the same in any file pass.
        conventions = replace(conventions, decimal=shown.decimal, doubtful=",.")
        dialect = replace(dialect, conventions=conventions)
    records, starts = dialect.typed(raw), np.cumsum(counts) - counts
    if dialect.may_have_totals(records, counts, text):
        return None
    records.lines = ranges(np.full(len(counts), 1 + (header.last_line if header else 0)), counts)
    needed = [each.name for each in source.layout.all_fields() if source.needs(each)]
    lacks_a_key = dialect.json and any(
        np.logical_and.reduceat(rows, starts).any()
        for path, rows in records.absent.items()
        if path.rpartition(".")[2] in [*needed, *source.layout.any_of]
    )
    depends_on_its_file = any(
        problem.field is None or "--" in problem.reason or "real date" in problem.reason
        for problem in records.problems.values()
    )
    return None if lacks_a_key or depends_on_its_file else (records, conventions, counts)
