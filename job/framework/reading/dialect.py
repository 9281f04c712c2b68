"""Sniffing how a file is written from its head, and decoding it accordingly."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import as_one_value, holds, matches, text_codes
from job.framework.errors import JobError
from job.framework.reading import chunks
from job.framework.reading.conventions import FORMULA, Conventions
from job.framework.reading.csv.header import CsvHeader, sniff_header
from job.framework.reading.csv.joined_files import LaterHeaders
from job.framework.reading.csv.quotes import EndsInsideQuotes
from job.framework.reading.csv.rows import CsvReader
from job.framework.reading.json import files as json_files
from job.framework.reading.json.decoder import JsonDecoder, JsonForm
from job.framework.reading.json.files import JsonReader
from job.framework.reading.json.tokens import Tokens
from job.framework.reading.names import Source
from job.framework.reading.parquet import ParquetReader, refusing_damage
from job.framework.reading.records import Records, leaves, typed_records
from job.framework.reading.totals import signs as total_signs
from job.framework.reading.totals import totals
from job.framework.reading.totals.totals import ReadColumns
from job.framework.reading.values import NUMBER_TYPES, shown_conventions
from job.framework.storage import StoredFile
from job.pipeline import Field, Layout

MAY_HAVE_TOTALS, MAY_BE_THOUSANDS = "totals", "thousands"
"""What a chunk may leave in doubt, for a second look at its whole file."""
_UNIT = r"(?:[-+( $%€£¥₹\xa0]|[A-Z]{3}|kr|[A-Z]{1,2}\$)*"
_GROUPED = r"\d(?:[. \xa0\x{202f}]\d{3})+,\d+"
_WITH_COMMA = rf'{_UNIT}\d*(?:{_GROUPED}|\d,\d\d?)[^"\d,:;\]}}\n]{{0,4}}'
_A_SHORT_LIST = r"^\(?[1-3],[2-4]\)?$"
_BLANK = r'(?im)(^|[,;\t|])[ "]*([-*]*|null|na|\\N|\(?all.*)[ "]*[,;\t|]|[,;\t|]$'
_COLUMNS_ADDED = 100
_QUOTATION = r"'[=+\-@][\w .]*'(\s|$)"
_JSON_NAME = re.compile(r"\.(json|jsonl|ndjson)(\.\w+)?$", re.IGNORECASE)
_LINES_NAME = re.compile(r"\.(jsonl|ndjson)(\.\w+)?$", re.IGNORECASE)
_CSV_NAME = re.compile(r"\.(csv|tsv|tab|xlsx)(\.\w+)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    source: Source
    """With the file's layout, and what its path and its separator say."""
    conventions: Conventions
    header: CsvHeader | None = None
    guards_formulas: bool = False
    json: JsonForm | None = None
    parquet: ParquetReader | None = None
    first_cut: int | None = None
    """The lowest offset at which the file can be split; None if it cannot."""
    is_large: bool = False
    """The head is not the whole file."""

    def text_reader(self, *, from_start: bool = True) -> CsvReader | JsonReader:
        if self.header:
            return CsvReader(self.source, self.header, from_start)
        assert self.json
        return JsonReader(self.source, self.json, mark_numbers=not self.conventions.plain_point)

    def typed(self, raw: Records) -> Records:
        for member in self.source.layout.fields if self.guards_formulas else ():
            if member.type == "STRING" and member.name in raw.columns:
                raw.columns[member.name] = _unguarded(raw.columns[member.name])
        records = typed_records(raw, self.source, self.conventions)
        if self.header and records.problems:
            LaterHeaders(self.header, self.source).refuse_among_bad(records)
        if self.is_large and len(records):
            records.doubts = set(self._doubts(raw, records))
        return records

    def _doubts(self, raw: Records, records: Records) -> Iterator[str]:
        verbatim = self.source.options.verbatim
        if not verbatim and total_signs.suspect_chunk(self.plain(records), raw.text):
            yield MAY_HAVE_TOTALS
        if self.header and self.conventions.assumed and self.conventions.plain_point:
            columns = leaves(self.source.layout.fields, raw.columns)
            if any(x.type in NUMBER_TYPES and ord(".") in text_codes(text) for x, text in columns):
                yield MAY_BE_THOUSANDS

    def plain(self, records: Records) -> list[pa.Array]:
        """The columns that the file gives, but for lists and records."""
        given = (x for x in self.source.layout.fields if not (x.fields or x.repeated))
        return [records.columns[x.name] for x in given if x.name not in self.source.constants]


@dataclass
class Head:
    dialect: Dialect
    records: list[Records]
    complete: bool
    """The head is the whole file."""
    unread: Sequence[str] = field(default_factory=list)
    """The columns or keys that no field takes."""

    def every_column(self, file: BinaryIO | bytes) -> Iterator[ReadColumns]:
        """The records of a file, or of text below its header, with the columns that none reads."""
        dialect, source, unread = self.dialect, self.dialect.source, self.unread[:_COLUMNS_ADDED]
        if parquet := dialect.parquet:
            wanted = [*parquet.taken, *parquet.unread[:_COLUMNS_ADDED]]
            with refusing_damage():
                for batch in parquet.file.iter_batches(1 << 14, None, wanted):
                    yield partial(list, batch.columns)
            return
        if header := dialect.header:
            places = {*header.places.values(), *range(len(header.names))[:_COLUMNS_ADDED]}
            header = replace(header, places={f"@{place}": place for place in sorted(places)})
        else:
            more = (Field(f"@{x}", "STRING", optional=True, aliases=[x]) for x in unread)
            source = source.with_layout(Layout(fields=[*source.layout.fields, *more]))
        source = replace(source, options=replace(source.options, verbatim=not header))
        dialect = replace(dialect, source=source, header=header)
        blocks = [file] if isinstance(file, bytes) else blocks_of(file, source)
        for decode in dialect.text_reader(from_start=not isinstance(file, bytes)).read(blocks):
            yield partial(lambda work: list(work().columns.values()), decode)

    def first_columns(self, file: BinaryIO) -> Iterator[ReadColumns]:
        return islice(self.every_column(file), None if self.complete else 1)


class HeadText(NamedTuple):
    text: bytes
    complete: bool
    is_plain: bool
    is_json: bool
    is_lines: bool
    is_named_lines: bool
    """Its name says JSON Lines, so a lone line is read as one of many would be."""


def blocks_of(file: BinaryIO, source: Source) -> Iterator[bytes]:
    file.seek(0)
    yield from chunks.whole_file(file, source.options)


def is_parquet(file: BinaryIO, path: str) -> bool:
    magic = file.read(4)
    file.seek(0)
    return magic == b"PAR1" or (bool(magic) and path.lower().endswith(".parquet"))


def sniff(file: BinaryIO, stored: StoredFile, source: Source) -> Head | None:
    """None for a file that holds nothing."""
    source, start = source.for_file(stored.path), None
    if stored.path.lower().endswith(".xlsx"):
        # Its numbers come with a point, whatever those of its cells that are text may show.
        source = replace(source, conventions=replace(source.conventions, assumed=False))
    if is_parquet(file, stored.path):
        reader = ParquetReader(file, stored.size, source)
        dialect = Dialect(reader.source, source.conventions, parquet=reader, first_cut=1)
        raws = [decode() for decode in islice(reader.read(range(1)), 1)]
        complete = sum(map(len, raws)) == reader.file.metadata.num_rows
        head = Head(dialect, raws, complete, [*reader.unread, *reader.unread_members])
    elif (start := read_head(file, stored, source)) is None:
        return None
    else:
        head = (_json_head if start.is_json else _csv_head)(start, source)
        head.dialect = head.dialect if start.is_plain else replace(head.dialect, first_cut=None)
    fields = head.dialect.source.layout.fields
    columns = (leaf for raw in head.records for leaf in leaves(fields, raw.columns))
    conventions = shown_conventions(columns, head.dialect.conventions)
    if conventions.assumed and start and has_decimal_comma([start.text], head.first_columns(file)):
        conventions = replace(conventions, doubtful=",.", unread_comma=True)
    head.dialect = replace(head.dialect, conventions=conventions)
    head.records = [head.dialect.typed(raw) for raw in head.records]
    head.dialect = replace(head.dialect, is_large=not head.complete)
    _find_totals(head, file, start.text if start else b"")
    for records in head.records:
        for row, problem in sorted(records.problems.items()):
            if problem.is_ambiguity:
                where = f"line {records.lines[row]:,}: " if records.lines[row] else ""
                raise JobError(f"{where}{problem.describe()}")
    return head


def _find_totals(head: Head, file: BinaryIO, text: bytes) -> None:
    """They are bad records or, in the head of a large file, a reason for a second look."""
    dialect, lengths = head.dialect, np.array([len(records) for records in head.records])
    if dialect.source.options.verbatim or not lengths.any():
        return
    columns, header = dialect.plain(head.records[-1]), dialect.header
    body = as_one_value(text.split(b"\n", header.last_line)[-1]) if header else None
    has_blank_cells = head.complete and body and holds(body, _BLANK)
    has_gaps = has_blank_cells or total_signs.suspect_blanks(columns)
    if has_gaps or (lengths[-1] and total_signs.suspect_files(columns, lengths[-1:], body)):
        rows = totals.find_in_head(head.first_columns(file), dialect.conventions.decimal)
        if (rows or has_gaps) and not head.complete:
            head.records[0].doubts.add(MAY_HAVE_TOTALS)
        for records, before in zip(head.records, np.cumsum(lengths) - lengths, strict=True):
            own = (row - before for row in rows if 0 <= row - before < len(records))
            records.problems |= dict.fromkeys(map(int, own), totals.PROBLEM)


def read_head(file: BinaryIO, stored: StoredFile, source: Source) -> HeadText | None:
    """The first block or, if a record is longer than that, as much as holds one."""
    is_plain = chunks.is_plain(file.read(16), source.options) and not stored.gzip_encoded
    blocks, text, ended = blocks_of(file, source), b"", False

    def read_more() -> bool:
        nonlocal text, ended
        parts = [text]
        while not ended and sum(map(len, parts)) <= 2 * len(text):
            ended = (block := next(blocks, None)) is None
            parts.append(block or b"")
        if len(text) > chunks.MAX_RECORD_BYTES:
            raise chunks.too_large()
        text = b"".join(parts)
        return not ended

    while not text.strip():
        if not read_more() and not text.strip():
            return None
    if text.startswith(b"PAR1\x15"):
        raise JobError("it is a Parquet file within a packed one. Unpack it.")
    looks_so = text.lstrip()[:1] in b"[{" and not _CSV_NAME.search(stored.path)
    is_json = looks_so or bool(_JSON_NAME.search(stored.path))
    is_lines = is_json and json_files.is_json_lines(text)
    while not (json_files.holds_a_record(text, is_lines) if is_json else text.count(b"\n") > 1):
        if not read_more():
            break
    complete = ended or (file.tell() >= stored.size if is_plain else not any(blocks))
    if is_lines or not is_json:
        text = text.removesuffix(b"\n") + b"\n" if complete else text[: text.rfind(b"\n") + 1]
        chunks.require_utf8(text)
    return HeadText(
        text, complete, is_plain, is_json, is_lines, bool(_LINES_NAME.search(stored.path))
    )


def has_decimal_comma(blocks: Iterable[bytes], columns: Iterable[ReadColumns]) -> bool:
    """In a column of numbers, even one that is not read. Only a sign in the text has it decoded."""
    texts = (as_one_value(each) for each in blocks if b'"' in each)
    sign = next((each for each in texts if holds(each, f'"{_WITH_COMMA}"')), None)
    if not sign or holds(sign, rf'"{_UNIT}\d*{_GROUPED}\D{{0,4}}"'):
        return bool(sign)
    number = rf"(?i)^({_WITH_COMMA}|{_UNIT}\d+(\.\d{{3}})*\D{{0,4}}|\W*|n/?a|null)$"
    for text in (x.drop_null() for read in columns for x in read() if x.type == pa.string()):
        shows = matches(text, f"^{_WITH_COMMA}$") & ~matches(text, _A_SHORT_LIST)
        if shows.any() and matches(text, number).mean() > 0.8:
            return True
    return False


def _csv_head(start: HeadText, source: Source) -> Head:
    text, verbatim = chunks.without_inner_marks(start.text).decode(), source.options.verbatim
    layout, header = sniff_header(text, source)
    # Room for the byte-order mark and the carriage returns that the head has lost.
    first_cut = 3 + sum(len(line) + 2 for line in start.text.split(b"\n", 99)[: header.last_line])
    if source.conventions.assumed and header.syntax.separator != ",":
        # Spreadsheets separate with semicolons or tabs where the comma is the decimal mark.
        source = replace(source, conventions=replace(source.conventions, doubtful=",."))
    cut = None if header.spans_lines else first_cut
    dialect = Dialect(source.with_layout(layout), source.conventions, header, first_cut=cut)
    raws: list[Records] = []
    with suppress(EndsInsideQuotes):
        for decode in dialect.text_reader().read([start.text], ends_file=start.complete):
            raws.append(decode())
    texts = [x for raw in raws for f, x in leaves(layout.fields, raw.columns) if f.type == "STRING"]
    unguarded = (matches(x, f"^(?:{FORMULA}|{_QUOTATION})").any() for x in texts)
    guards = header.syntax.separator == "," and not (verbatim or any(unguarded))
    return Head(replace(dialect, guards_formulas=guards), raws, start.complete, [*header.unread()])


def _json_head(start: HeadText, source: Source) -> Head:
    form = JsonForm(start.is_lines, extras=frozenset())
    batches = list(JsonReader(source, form).batches([start.text], start.complete))
    raws, unread, beside = [], list[str](), list[str]()
    for number, batch in enumerate(batches if start.complete else batches[:1]):
        tokens = Tokens(batch[0])
        if not number:
            layout, form = json_files.sniff_form(
                tokens, start.is_lines, source, start.is_named_lines
            )
            source, beside = source.with_layout(layout), json_files.other_lists(tokens, form)
        raw, binding = JsonDecoder(source, form).bind(tokens, batch)
        form, unread = replace(form, extras=frozenset(binding.extras)), unread or binding.unread
        raws.append(raw)
    source, first_cut = source.with_layout(source.layout), 1 if start.is_lines else None
    dialect = Dialect(source, source.conventions, json=form, first_cut=first_cut)
    return Head(dialect, raws, start.complete, [*unread, *beside])


def _unguarded(text: pa.Array) -> pa.Array:
    if (text_codes(text) == ord("'")).any() and (guarded := matches(text, f"^'+{FORMULA}")).any():
        return pc.if_else(guarded, pc.utf8_slice_codeunits(text, 1), text)
    return text
