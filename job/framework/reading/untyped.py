"""A file's first records under the file's own names, for guessing a table from them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa

from job.framework.arrow_text import Vector, one_array
from job.framework.errors import JobError
from job.framework.reading.csv_header import guess_names
from job.framework.reading.dialect import HeadText, is_parquet, read_head
from job.framework.reading.json_files import JsonForm, JsonReader
from job.framework.reading.json_objects import Objects, lists_within
from job.framework.reading.json_tokens import LIST, OBJECT, Tokens
from job.framework.reading.names import Source, fold, folder_values
from job.framework.reading.options import ReadOptions
from job.framework.reading.parquet import open_parquet
from job.framework.reading.splits import Split, SplitReader, opened
from job.framework.storage import StoredFile
from job.framework.storage.search import find_files
from job.pipeline import Field, Layout

_MOST_RECORDS = 100_000


def first_records(path: str, options: ReadOptions) -> dict[str, pa.Array]:
    """Those of the first file that has any: text as strings, and Parquet in its own types."""
    for file in find_files([path]):
        if columns := _columns(file, Source([], options)):
            length = len(next(iter(columns.values())))
            above = folder_values(f"{path}/")
            return columns | {
                name: pa.repeat(value, length)
                for name, value in folder_values(file.path).items()
                if (name not in above or "*" in above[name])
                and fold(name) not in map(fold, columns)
            }
    raise JobError(f"{path} holds no records.")


def _columns(file: StoredFile, source: Source) -> dict[str, pa.Array]:
    with opened(file) as stream:
        if is_parquet(stream, file.path):
            batch = next(open_parquet(stream).iter_batches(_MOST_RECORDS), None)
            return dict(zip(batch.schema.names, batch.columns, strict=True)) if batch else {}
        if (head := read_head(stream, file, source)) is None:
            return {}
        fields, options = (_json_fields if head.is_json else _csv_fields)(head, source)
    if not fields:
        return {}
    tables: list[pa.Table] = []
    reader = SplitReader(Source([Layout(fields=fields)], options))
    for records, _ in reader.read([Split(0, file, 0, file.size)]):
        good = np.delete(np.arange(len(records)), list(records.problems))
        tables.append(pa.table(records.columns).take(good))
        if sum(map(len, tables)) >= _MOST_RECORDS:
            break
    table = pa.concat_tables(tables) if any(tables) else pa.table({})
    return dict(zip(table.column_names, map(one_array, table.columns), strict=True))


def _csv_fields(head: HeadText, source: Source) -> tuple[list[Field], ReadOptions]:
    names = guess_names(head.text.decode(), source)
    distinct = dict.fromkeys(name.strip() for name in names if fold(name))
    return [Field(name, "STRING") for name in distinct], source.options


def _json_fields(head: HeadText, source: Source) -> tuple[list[Field], ReadOptions]:
    reader = JsonReader(source, JsonForm(head.is_lines))
    if (batch := next(reader.batches([head.text], head.complete), None)) is None:
        return [], source.options
    tokens = Tokens(batch[0])
    places, envelope = tokens.roots[~tokens.broken], source.options.records
    lists = {
        x: at for x, at in lists_within(tokens, places) if (tokens.first_bytes[at] == OBJECT).any()
    }
    if not envelope and lists and len(places) == 1 and head.text.lstrip().startswith(b"{"):
        envelope = max(lists, key=lambda path: len(lists[path]))
    if envelope and envelope not in lists:
        raise JobError(f"it has no list of records under {envelope}.")
    fields = _members(tokens, lists[envelope] if envelope else places)
    return fields, replace(source.options, records=envelope)


def _members(tokens: Tokens, places: Vector) -> list[Field]:
    names = list({fold(name): name for name in Objects(tokens, places).names}.values())
    objects, fields = Objects(tokens, places, names), []
    for name in names:
        at = objects.find(name)[0]
        lists = at[tokens.first_bytes[at] == LIST]
        inner = _members(tokens, tokens.children(lists)[0] if len(lists) else at)
        repeated = bool(len(lists))
        fields.append(
            Field(
                name,
                "RECORD" if inner else "STRING",
                optional=True,
                repeated=repeated,
                fields=inner,
            )
        )
    return fields
