"""Reading many small files as one, where that cannot change what any of them means.

A chunk costs a few milliseconds whatever its size, which 10,000 files would each pay. So they are
all read in the first one's dialect, and those that could have another are left to be read alone.
"""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import Vector, matches, ranges, slices, text_codes
from job.framework.errors import JobError
from job.framework.reading import chunks, values
from job.framework.reading.conventions import FORMULA, Conventions, Problem
from job.framework.reading.csv.header import DRAWN
from job.framework.reading.dialect import Dialect, Head, has_decimal_comma, sniff
from job.framework.reading.json.records import ABSENT_BESIDE
from job.framework.reading.names import Source, fold
from job.framework.reading.records import Records, leaves
from job.framework.reading.totals import signs as total_signs
from job.framework.reading.totals import totals
from job.framework.storage import StoredFile

_FIRST_ROWS = 16
_MARK_BY_A_DIGIT = re.compile(r"\d[-/.,]|[.,]\d")


@dataclass(frozen=True)
class Together:
    records: Records
    conventions: Conventions
    edges: Vector
    """Each file's first record, and the number of all."""
    is_sound: Vector
    """For each file, whether it would give the same records alone."""


def read_together(
    first: StoredFile, contents: Sequence[bytes], sources: Sequence[Source]
) -> Together | None:
    """The sources hold what each file's path gives. None if all must be read one by one."""
    try:
        head = sniff(io.BytesIO(contents[0]), first, sources[0])
        # If one file has totals, all of its kind may, with no sign of them.
        if not head or any(totals.PROBLEM in each.problems.values() for each in head.records):
            return None
        has_lines = head.dialect.header or (head.dialect.json and head.dialect.json.is_plain_lines)
        return _as_one(list(_bodies(contents, head.dialect)), head, sources) if has_lines else None
    except JobError:
        return None


def _bodies(contents: Sequence[bytes], dialect: Dialect) -> Iterator[bytes]:
    """What follows each file's header. A file that begins otherwise leaves a blank line."""
    header_lines, usual = dialect.header.last_line if dialect.header else 0, None
    room = 4 * chunks.CHUNK_BYTES  # packed files may be many times their size
    for content in contents:
        blocks = chunks.whole_file(io.BytesIO(content), dialect.source.options)
        text, more = next(blocks, b""), any(blocks)
        *header, body = text.split(b"\n", header_lines)
        usual, room = usual or header, room - len(body)
        is_alike = header == usual and len(header) == header_lines and not more and room > 0
        yield b"\n" if not is_alike else body if body.endswith(b"\n") else body + b"\n"


def _as_one(bodies: list[bytes], head: Head, sources: Sequence[Source]) -> Together | None:
    dialect, text = head.dialect, b"".join(bodies)
    source, header, open_to_doubt = dialect.source, dialect.header, dialect.source.conventions
    chunks.require_utf8(text)
    files = slices(text, offsets := np.cumsum([0, *map(len, bodies)]))
    if form := dialect.json:  # that the first file leaves a field out says nothing of the others
        own = {fold(member.name) for member in source.layout.all_fields()}
        dialect = replace(dialect, json=replace(form, extras=(form.extras or frozenset()) - own))
    reader = replace(dialect, conventions=open_to_doubt).text_reader(from_start=False)
    if not (raw := reader.read_chunk(text)):
        return None
    first_lines = np.searchsorted(chunks.line_offsets(text), offsets) + 1
    edges = np.searchsorted(raw.lines, first_lines)
    owners = np.repeat(np.arange(len(bodies)), np.diff(edges))
    # Otherwise the file is blank at its start, or a quote of the one before runs into it.
    is_sound = raw.lines.take(edges[:-1], mode="clip") == first_lines[:-1]
    is_sound[:-1] &= is_sound[1:]
    if header and (b"'" in text or b"\\" in text):
        is_sound &= ~matches(files, rf"""'{FORMULA}|\\[\\"]""")
    if header:
        is_sound &= ~matches(files, rf"^{DRAWN}[-=]{DRAWN}\n")  # only its header can tell a rule
    if header and source.options.header and header.syntax.separator == ",":
        is_sound &= ~matches(files, r"^.*[;\t|]")  # with no header, nothing else shows these

    conventions = _shared_conventions(raw, text, open_to_doubt, head)
    is_sound &= _agree(raw, edges, conventions, source)
    dialect = replace(dialect, conventions=conventions, is_large=False)
    records = dialect.typed(raw)
    records.unread_names = [*head.unread, *records.unread_names]
    records.lines = raw.lines + 1 + (header.last_line if header else 0) - first_lines[owners]
    for name in [*source.constants, *source.from_folders]:
        given = [{**each.from_folders, **each.constants}[name] for each in sources]
        if name in records.columns and len(set(given)) > 1:
            column = pa.array(given, records.columns[name].type).take(owners)
            lacking = name in source.constants or raw.absent.get(name, False)
            records.columns[name] = pc.if_else(lacking, column, records.columns[name])

    is_sound[[owners[row] for row, x in records.problems.items() if _may_be_local(x)]] = False
    needed = [each.name for each in source.layout.all_fields() if source.needs(each)]
    for path, rows in records.absent.items() if dialect.json else ():
        if path.rpartition(".")[2] in [*needed, *source.layout.any_of]:
            is_sound &= np.bincount(owners[~rows], minlength=len(bodies)) > 0
    if dialect.json and all(name in raw.absent for name in raw.columns):  # perhaps an envelope
        is_sound[owners[np.all([raw.absent[name] for name in raw.columns], axis=0)]] = False

    def every_column() -> list[pa.Array]:
        return totals.end_to_end(head.every_column(text)) if head.unread else plain

    if not source.options.verbatim:
        plain, texts = dialect.plain(records), header and files
        is_sound &= ~total_signs.suspect_files(plain, np.diff(edges), texts, every_column)
    return Together(records, conventions, edges, is_sound)


def _shared_conventions(raw: Records, text: bytes, found: Conventions, head: Head) -> Conventions:
    """Those of the first file, as far as they are needed. The less is settled, the more agree."""
    dialect, shown = head.dialect, head.dialect.conventions
    columns = list(leaves(dialect.source.layout.fields, raw.columns))
    days = [each for each in columns if values.shows(*each, found) == values.ORDER]
    # This refuses both orders of day and month, which no single file may have.
    order = shown.date_order or values.shown_conventions(days, found).date_order
    found = replace(found, date_order=order)
    numbers = (x for member, x in columns if values.shows(member, x, found) == values.MARK)
    is_plain = found.plain_point and not any(ord(",") in text_codes(x) for x in numbers)
    is_open = found.assumed and (shown.assumed or is_plain)
    any_comma = is_open and has_decimal_comma([text], head.every_column(text))
    if not found.assumed or (is_plain and not any_comma):
        return found
    # Where points are the rule, a file needs more than one comma to make 1.234 a thousand.
    if shown.assumed or dialect.json or (found.plain_point and shown.decimal == ","):
        unread_comma = shown.assumed and any_comma
        return replace(found, decimal=shown.decimal, doubtful=",.", unread_comma=unread_comma)
    return replace(shown, date_order=order)


def _agree(raw: Records, edges: Vector, shared: Conventions, source: Source) -> Vector:
    """Which files show the shared conventions for themselves, or have nothing that needs them."""
    agree, counts = np.ones(len(edges) - 1, bool), np.diff(edges)
    given = list(leaves(source.layout.fields, raw.columns))
    for kind in [values.MARK] * (not shared.assumed) + [values.ORDER] * bool(shared.date_order):
        columns = [x for x in given if values.shows(*x, source.conventions) == kind]
        if columns and any(member.repeated for member in source.layout.all_fields()):
            return np.zeros_like(agree)  # the items of lists are not placed in their files
        shows, needs = np.zeros_like(agree), np.zeros_like(agree)
        for some in (counts.clip(max=_FIRST_ROWS), counts):
            some = some * ~shows
            rows, owners = ranges(edges[:-1], some), np.repeat(np.arange(len(some)), some)
            for member, column in columns if len(rows) else ():
                only_so, either = values.ways_to_read(member, column.take(rows), shared, kind)
                shows[owners[only_so]], needs[owners[either]] = True, True
        agree &= shows | ~needs
    return agree


def _may_be_local(problem: Problem) -> bool:
    """Whether the record's own file could have another syntax, keys, decimal mark or date order."""
    if problem.field is None or problem.reason.startswith(ABSENT_BESIDE):
        return True
    return bool(_MARK_BY_A_DIGIT.search(problem.value or ""))
