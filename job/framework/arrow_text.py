"""Between Arrow's columns and the numbers and bytes behind them."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Vector = NDArray[Any]


def text_offsets(column: pa.Array) -> Vector:
    """Where each value starts in the column's buffer, and where the last one ends."""
    return np.frombuffer(column.buffers()[1], np.int32, len(column) + 1, column.offset * 4)


def text_bytes(column: pa.Array) -> memoryview:
    """All of a column's text, end to end."""
    data = column.buffers()[2]
    if not len(column) or data is None:
        return memoryview(b"")
    offsets = text_offsets(column)
    return memoryview(data)[offsets[0] : offsets[-1]]


def text_codes(column: pa.Array) -> Vector:
    return np.frombuffer(text_bytes(column), np.uint8)


def slices(text: bytes | memoryview | Vector, offsets: Vector) -> pa.Array:
    """The text between each two offsets."""
    buffers = [None, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def cut(text: bytes | Vector, starts: Vector, ends: Vector, null: Vector | None = None) -> pa.Array:
    """The text from each start to its end."""
    offsets = np.empty(2 * len(starts) + 1, np.int32)
    offsets[:-1:2], offsets[1::2], offsets[-1] = starts, ends, len(text)
    return taken(slices(text, offsets), np.arange(0, 2 * len(starts), 2, np.int32), null)


def taken(column: pa.Array, places: Vector, null: Vector | None) -> pa.Array:
    """The values at these places, which are trusted, but for those that are to be null."""
    valid = None if null is None else pa.py_buffer(np.packbits(~null, bitorder="little"))
    kind = pa.from_numpy_dtype(places.dtype)
    indices = pa.Array.from_buffers(kind, len(places), [valid, pa.py_buffer(places)])
    return pc.take(column, indices, boundscheck=False)


def flags(column: pa.Array) -> Vector:
    """A column of booleans, with false for null."""
    known = column.fill_null(False) if column.null_count else column
    return np.asarray(known.to_numpy(zero_copy_only=False))


def matches(text: pa.Array, pattern: str) -> Vector:
    return flags(pc.match_substring_regex(text, pattern))


def only(column: pa.Array, keep: Vector) -> pa.Array:
    """The column, with null for its other values."""
    return column if keep.all() else taken(column, np.arange(len(keep)), ~keep)


def patched(column: pa.Array, where: Vector, values: pa.Array) -> pa.Array:
    """The column, with `values` in turn at the places that are marked."""
    places = np.arange(len(column))
    places[where] = np.arange(len(column), len(column) + len(values))
    return pa.concat_arrays([column, values]).take(places)


def interleaved(others: pa.Array, where: Vector, values: pa.Array) -> pa.Array:
    """`values` in turn at the places that are marked, and `others` at the rest."""
    places = np.empty(len(where), int)
    places[np.argsort(where, kind="stable")] = np.arange(len(where))
    return pa.concat_arrays([others, values]).take(places)


def ranges(starts: Vector, counts: Vector) -> Vector:
    """The numbers of all the ranges, one range after another."""
    before = np.cumsum(counts) - counts
    return np.asarray(np.repeat(starts - before, counts) + np.arange(counts.sum()))


def in_ranges(values: Vector, starts: Vector, counts: Vector) -> Vector:
    """The ranges are in order, and do not overlap."""
    return values if counts.sum() == len(values) else values.take(ranges(starts, counts))


def one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def as_one_value(text: bytes | memoryview) -> pa.Array:
    return slices(text, np.array([0, len(text)]))


def holds(text: pa.Array, pattern: str) -> bool:
    """One search of all the text costs a fraction of one for each value."""
    return bool(matches(as_one_value(text_bytes(text)), pattern)[0])


def joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
