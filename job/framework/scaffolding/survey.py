"""All of an input, boiled down to the few values of each column that can decide its type."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import flags, matches, slices, text_codes, text_offsets
from job.framework.reading.names import fold
from job.framework.reading.records import children

FIRST_RECORDS = 20
_FIRST_VALUES = 100_000
_MOST_SHAPES = 20_000
_FOOT_ROWS = 5


@dataclass
class Survey:
    """Of a column, or of a whole input as a record of its columns."""

    is_rare: bool = True
    """The first records have no value for it, so a file may lack it."""
    repeated: bool = False
    in_first_batch: int = 0
    """So many of its values, which show how the first file is written."""
    members: dict[str, Survey] = field(default_factory=dict)
    values: dict[pa.DataType, pa.Array] = field(default_factory=dict)
    """The first ones, and one of each later shape. Files may differ in their types."""
    shapes: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))

    @staticmethod
    def of(batches: Iterable[Mapping[str, pa.Array]]) -> Survey:
        survey = Survey()
        for number, columns in enumerate(batches):
            survey._add_members(columns, is_first=not number)
        return survey

    def leaves(self) -> Iterator[Survey]:
        for member in self.members.values():
            yield from member.leaves() if member.members else [member]

    def _add_members(self, columns: Mapping[str, pa.Array], *, is_first: bool) -> None:
        respelled = {fold(name): name for name in self.members if name not in columns}
        for name, column in columns.items():
            own = name if name in self.members else respelled.get(fold(name), name)
            self.members.setdefault(own, Survey())._add(column, is_first)

    def _add(self, column: pa.Array, is_first: bool) -> None:
        self.is_rare &= not (is_first and len(column[:FIRST_RECORDS].drop_null()))
        if isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            self.repeated, column = True, column.flatten()
        if pa.types.is_struct(column.type):
            self._add_members(children(column), is_first=is_first)
        column = column.dictionary if pa.types.is_dictionary(column.type) else column
        column = column.cast(pa.string()) if column.type == pa.large_string() else column
        known = self.values.get(column.type)
        if known is None or not len(known):
            known, column = column[:_FIRST_VALUES], column[_FIRST_VALUES:]
            known = known.drop_null() if known.null_count else known
        if is_first:
            self.in_first_batch = len(known)
        telling = self._telling(column) if len(column) > column.null_count else column[:0]
        self.values[column.type] = pa.concat_arrays([known, telling]) if len(telling) else known

    def _telling(self, column: pa.Array) -> pa.Array:
        kind = column.type
        if kind == pa.string():
            return self._of_new_shapes(column)
        is_wide_decimal = pa.types.is_decimal(kind) and kind.bit_width > 64  # others always fit
        if is_wide_decimal or kind in (pa.float64(), pa.uint64()):
            sizes = pc.abs(column)
            smallest = pc.min(pc.filter(sizes, pc.greater(sizes, pa.scalar(0, kind))))
            return pa.array([smallest.as_py(), pc.max(sizes).as_py()], kind).drop_null()
        return column[:0]

    def _of_new_shapes(self, text: pa.Array) -> pa.Array:
        foot = text[-_FOOT_ROWS:]  # where a total or a note would turn numbers into text
        text = pa.concat_arrays([text[:-_FOOT_ROWS], pc.filter(foot, ~matches(foot, r"\pL{4}"))])
        if len(self.shapes) > _MOST_SHAPES:  # free text, of which only a name like Nan matters
            text = pc.filter(text, np.diff(text_offsets(text)) == len("Nan"))
        text = text.drop_null()
        found = _shapes(text).dictionary_encode()
        examples = np.empty(len(found.dictionary), int)
        examples[found.indices.to_numpy()] = np.arange(len(text))
        is_new = ~flags(pc.is_in(found.dictionary, self.shapes))
        new = np.flatnonzero(is_new)[: _MOST_SHAPES + 1]
        self.shapes = pa.concat_arrays([self.shapes, found.dictionary.take(new)])
        return text.take(examples[new])


def _shapes(text: pa.Array) -> pa.Array:
    """With 9 for each digit, but for the zeros that lead, as in 007, 0.0001 and 00:00."""
    codes, offsets = text_codes(text), text_offsets(text) - text_offsets(text)[0]
    counts = codes - np.uint8(ord("1")) < 9
    follows = np.append(False, counts)
    follows[offsets] = False
    is_plain = counts | (follows[:-1] & (codes == ord("0")))
    return slices(codes + is_plain * (np.uint8(ord("9")) - codes), offsets)
