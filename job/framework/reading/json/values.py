"""Many of JSON's single values at once, from their places in the text to a column."""

import json
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import (
    Vector,
    cut,
    flags,
    matches,
    only,
    patched,
    text_bytes,
    text_codes,
)

LITERAL = r"^(-?\d+(\.\d+)?([eE][+-]?\d+)?|true|false|NaN|-?Infinity)$"

_SHORT_INTEGER = 4
# Whole characters, other than the NUL that `_all_unescaped` puts between values.
_USUAL_ESCAPES = (
    r'^(?:[^\\"\x00]|\\["\\/bfnrt]|\\u(?i:[1-9a-ce-f][0-9a-f]{3}|d[0-7][0-9a-f]{2}|0[1-9a-f][0-9a-f]{2}'
    r"|00[1-9a-f][0-9a-f]|d[89ab][0-9a-f]{2}(?-i:\\u)d[c-f][0-9a-f]{2}))*$"
)


def nulls(text: Vector, starts: Vector, ends: Vector, first_bytes: Vector) -> Vector:
    null: Vector = first_bytes == ord("n")
    if len(rows := np.flatnonzero(null)):
        null[rows] = flags(pc.equal(cut(text, starts[rows], ends[rows]), "null"))
    return null


def unquoted(text: Vector, starts: Vector, ends: Vector, quoted: Vector, null: Vector) -> pa.Array:
    if quoted.any():
        starts, ends = starts + quoted, ends - quoted
    return cut(text, starts, ends, null if null.any() else None)


def short_integers(text: Vector, starts: Vector, ends: Vector, first: Vector) -> pa.Array | None:
    """If they all have only a few digits, adding those up is faster than cutting them out."""
    lengths, digit = ends - starts, first - np.uint8(ord("0"))
    if (longest := lengths.max()) > _SHORT_INTEGER or digit.max() > 9:
        return None
    numbers, longer = digit.astype(np.int64), np.flatnonzero(lengths > 1)
    for place in range(1, longest):
        longer = longer[lengths[longer] > place] if place > 1 else longer
        digit = text[place:].take(starts[longer]) - np.uint8(ord("0"))
        if digit.max() > 9:
            return None
        numbers[longer] = numbers[longer] * 10 + digit
    return pa.array(numbers)


def unescaped(column: pa.Array) -> tuple[pa.Array, Vector]:
    """With the rows that hold a bad escape, a bare quote or half of a character."""
    unsound = np.zeros(len(column), bool)
    if not any((text_codes(column) == code).any() for code in b'\\"'):
        return column, unsound
    with suppress(ValueError):
        return _all_unescaped(column), unsound
    rare = ~matches(column, _USUAL_ESCAPES) & flags(column.is_valid())
    values = pa.array(map(_one_unescaped, pc.filter(column, rare).to_pylist()), pa.string())
    unsound[rare] = flags(values.is_null())
    return patched(_all_unescaped(only(column, ~rare)), rare, values), unsound


def _all_unescaped(column: pa.Array) -> pa.Array:
    """As one long string, which Python's own decoder reads twice as fast as Arrow's."""
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(column)], column.fill_null("")), "\0")
    escaped = b"".join([b'"', text_bytes(joined), b'\0"'])
    # Short escapes are ASCII, so the other bytes can pass as they are, which is much faster.
    codes = text_codes(column)
    has_long_ones = ((codes[:-1] == ord("\\")) & (codes[1:] == ord("u"))).any()
    encoding = "utf-8" if has_long_ones else "latin-1"
    text = json.loads(escaped.decode(encoding), strict=False).encode(encoding)
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == 0)
    if len(ends) != len(column):
        raise ValueError("a value holds a NUL")
    return cut(text, np.append(0, ends[:-1] + 1), ends, flags(column.is_null()))


def _one_unescaped(text: str) -> bytes | None:
    with suppress(ValueError):
        return str(json.loads(f'"{text}"')).encode()
    return None
