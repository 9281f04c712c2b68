"""An input's records under its own names, for guessing a table from them."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby

import numpy as np
import pyarrow as pa

from job.framework.arrow_text import matches, one_array
from job.framework.errors import JobError
from job.framework.reading import dates
from job.framework.reading.conventions import Conventions
from job.framework.reading.csv.header import guess_names
from job.framework.reading.dialect import blocks_of, is_parquet, read_head
from job.framework.reading.first_row import (
    COMPARED_WITH_A_NAME,
    header_names,
    is_a_row_number,
    known_cells,
    no_header_error,
    require_distinct,
    values_among_names,
)
from job.framework.reading.json.decoder import JsonForm
from job.framework.reading.json.files import JsonReader
from job.framework.reading.json.tokens import Tokens
from job.framework.reading.key_tree import Key, find_envelope, record_places
from job.framework.reading.names import Source, fold, folder_values
from job.framework.reading.options import ReadOptions
from job.framework.reading.parquet import interval_names, open_parquet, refusing_damage
from job.framework.reading.splits import Split, SplitReader, opened
from job.framework.storage import StoredFile
from job.framework.storage.search import find_files
from job.pipeline import Field, Layout

_MOST_RECORDS = 100_000
_MOST_BYTES = 4 << 20
_MOST_DOCUMENTS = 100
_MIDNIGHT = r"^\d{4}-\d\d-\d\d 00:00:00$"

Columns = dict[str, pa.Array]


def all_records(path: str, options: ReadOptions) -> Iterator[Columns]:
    """Text as strings, and Parquet in its own types. Later batches may have more columns."""
    files = find_files([path])
    for at, file in enumerate(files):
        batches = _batches(file, files[at + 1 :], options)
        if columns := next(batches, None):
            length, above = len(next(iter(columns.values()))), folder_values(f"{path}/")
            folders = {
                name: pa.repeat(value, length)
                for name, value in folder_values(file.path).items()
                if (name not in above or "*" in above[name])
                and fold(name) not in map(fold, columns)
            }
            yield columns | folders
            yield from batches
            yield {x: pa.array([folder_values(y.path).get(x) for y in files]) for x in folders}
            return
    raise JobError(f"{path} holds no records, or none with a column that a table could take.")


def _batches(
    file: StoredFile, later: Sequence[StoredFile], options: ReadOptions
) -> Iterator[Columns]:
    """None at all if the first file has no records."""
    keys, needed, days = Key(), list[Field](), list[str]()
    with opened(file) as stream:
        is_text = not is_parquet(stream, file.path)
        head = read_head(stream, file, Source([], options)) if is_text else None
    parquet = None
    if not head:
        batches = iter(()) if is_text else _parquet_batches(file)
    elif head.is_json:
        reader = JsonReader(Source([], options), JsonForm(head.is_lines))
        if not (texts := [x for x, _ in reader.batches([head.text], head.complete)]):
            return
        tokens = Tokens(pa.concat_arrays(texts))
        is_one_object = len(tokens.roots) == 1 and head.text.lstrip().startswith(b"{")
        is_document = is_one_object and not head.is_named_lines
        options = replace(options, records=find_envelope(file, tokens, is_document, later, options))
        keys.note(tokens, record_places(tokens, options), in_head=True)
        parquet = _note_keys(keys, later if head.complete else [file, *later], options)
        others = _MOST_DOCUMENTS if is_document and not options.records else 0
        batches = _read([file, *later[:others]], list(keys.fields()), options)
        later = later[others:]
    else:
        needed = [Field(name, "STRING") for name in header_names(file, head, options)]
        batches = _read([file], needed, options)
    if not (first := next(batches, None)):
        return
    if needed:
        if not options.header and (value := next(values_among_names(first), None)):
            raise no_header_error(value)
        if "" in first and is_a_row_number(first[""]):
            del first[""], needed[0]
        keys.name(first, in_head=True)
        days = _day_columns(file, first) if file.path.lower().endswith(".xlsx") else []
    parquet = _note_keys(keys, later, options) if parquet is None else parquet
    fields = {member.name: member for member in [*keys.fields(), *needed]}
    for batch in chain(
        [first],
        batches,
        _gathered(chain.from_iterable(_parquet_batches(x) for x in later if x in parquet)),
        _read([x for x in later if x not in parquet], list(fields.values()), options),
    ):
        yield batch | {name: _as_dates(batch[name]) for name in days if name in batch}


def _parquet_batches(file: StoredFile) -> Iterator[Columns]:
    with opened(file) as stream, refusing_damage():
        parquet = open_parquet(stream)
        require_distinct(parquet.schema_arrow.names, file)
        intervals = interval_names(parquet)
        for batch in filter(len, parquet.iter_batches(_MOST_RECORDS, use_threads=False)):
            yield {name: batch[name] for name in batch.schema.names if name not in intervals}


def _note_keys(keys: Key, files: Sequence[StoredFile], options: ReadOptions) -> set[StoredFile]:
    """Those of every header and JSON record. Gives the files that are Parquet instead."""
    parquet, headers, source = set[StoredFile](), set[bytes](), Source([], options)

    def json_texts() -> Iterator[Columns]:
        for file in files:
            with opened(file) as stream:
                if is_parquet(stream, file.path):
                    parquet.add(file)
                elif not (head := read_head(stream, file, source)):
                    continue
                elif head.is_json:
                    blocks = [head.text] if head.complete else blocks_of(stream, source)
                    reader = JsonReader(source, JsonForm(head.is_lines))
                    yield from ({"": texts} for texts, _ in reader.batches(blocks, True))
                elif (line := head.text.partition(b"\n")[0]) not in headers:
                    names = guess_names(head.text.decode(), source)
                    counts = Counter(filter(None, map(fold, names)))
                    # A row that has none of the known names is a title or a record.
                    if not keys.members or counts.keys() & map(fold, keys.members):
                        keys.name(name.strip() for name in names if counts[fold(name)] == 1)
                    if all(name.encode() in line for name in names):
                        headers.add(line)

    for texts in _gathered(json_texts()):
        tokens = Tokens(texts[""])
        keys.note(tokens, record_places(tokens, options))
    return parquet


def _gathered(batches: Iterable[Columns]) -> Iterator[Columns]:
    """Small ones end to end, since each costs some milliseconds whatever its size."""
    for schema, alike in groupby(batches, lambda x: {name: y.type for name, y in x.items()}):
        waiting, size = [], 0
        for batch in chain(alike, [None]):
            if batch:
                waiting.append(batch)
                size += sum(column.nbytes for column in batch.values())
            if waiting and (not batch or size >= _MOST_BYTES):
                yield {x: one_array(pa.chunked_array([y[x] for y in waiting])) for x in schema}
                waiting, size = [], 0


def _read(
    files: Sequence[StoredFile], fields: list[Field], options: ReadOptions
) -> Iterator[Columns]:
    splits = [Split(number, file, 0, file.size) for number, file in enumerate(files)]

    def good_records() -> Iterator[Columns]:
        problem, any_good = None, False
        for records, _ in SplitReader(Source([Layout(fields=fields)], options)).read(splits):
            problem = problem or next(iter(records.problems.values()), None)
            if len(good := np.delete(np.arange(len(records)), list(records.problems))):
                any_good = True
                yield {
                    n: x.take(good) if records.problems else x for n, x in records.columns.items()
                }
        if problem and not any_good:
            path = files[0].path
            raise JobError(f"{path}: every record is bad. In the first, {problem.describe()}.")

    return _gathered(good_records() if fields and files else ())


def _as_dates(cells: pa.Array) -> pa.Array:
    is_date = cells.type == pa.string() and matches(cells.drop_null(), _MIDNIGHT).all()
    return dates.parse(cells, "DATE", None, Conventions()) if is_date else cells


def _day_columns(workbook: StoredFile, columns: Columns) -> list[str]:
    """Its dates come with a time of midnight. Only a cell's format shows whether that is meant."""
    if not (names := [name for name, cells in columns.items() if matches(cells, _MIDNIGHT).any()]):
        return []
    import openpyxl  # slow to import, and not on Dataproc

    with opened(workbook) as stream:
        sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
        rows = chain.from_iterable(x.iter_rows(max_row=COMPARED_WITH_A_NAME) for x in sheets)
        dated = (cell for row in rows for cell in row if isinstance(cell.value, dt.datetime))
        timed = {str(cell.value) for cell in dated if "h" in cell.number_format.lower()}
    return [name for name in names if timed.isdisjoint(known_cells(columns[name])[:1])]
