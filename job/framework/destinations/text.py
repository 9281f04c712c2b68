"""A run's rows as CSV or JSON Lines."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from infra.model import Column
from job.framework.arrow_text import text_bytes
from job.framework.json_text import json_text, plain_text
from job.framework.reading.conventions import FORMULA

# Text that already looks guarded is guarded again, so that taking one mark off gives it back.
_STARTS_A_FORMULA = f"^'*{FORMULA}"
# Semicolons and tabs too: a spreadsheet that splits on them would start a new cell there.
_NEEDS_QUOTES = r'[",;\t\r\n]'

Block = bytes | memoryview


def json_lines_blocks(
    columns: Sequence[Column], batches: Iterable[pa.RecordBatch]
) -> Iterator[Block]:
    for batch in batches:
        rows = batch.select([column.name for column in columns]).to_struct_array()
        yield _lines([json_text(rows)])


def csv_blocks(columns: Sequence[Column], batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
    """A record becomes columns with dotted names, and a list one cell of JSON."""
    paths = list(_paths(columns))
    yield (",".join(".".join(path) for path in paths) + "\n").encode()
    for batch in batches:
        rows = batch.to_struct_array()
        cells = [_cells(pc.struct_field(rows, path)) for path in paths]
        # A lone empty cell would be a blank line, which readers skip.
        yield _lines([column.fill_null('""' if len(cells) == 1 else "") for column in cells])


def _paths(columns: Sequence[Column]) -> Iterator[list[str]]:
    for column in columns:
        if column.fields and column.mode != "REPEATED":
            yield from ([column.name, *path] for path in _paths(column.fields))
        else:
            yield [column.name]


def _cells(values: pa.Array) -> pa.Array:
    text = plain_text(values)
    if pa.types.is_primitive(values.type) or pa.types.is_decimal(values.type):
        return text
    if pc.any(formula := pc.match_substring_regex(text, _STARTS_A_FORMULA)).as_py():
        text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    if pc.any(special := pc.match_substring_regex(text, _NEEDS_QUOTES)).as_py():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(special, quoted, text)
    return text


def _lines(cells: list[pa.Array]) -> memoryview:
    last = pc.binary_join_element_wise(cells[-1], "\n", "")
    return text_bytes(pc.binary_join_element_wise(*cells[:-1], last, ",") if cells[1:] else last)
