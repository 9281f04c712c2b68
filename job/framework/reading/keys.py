"""Hashes of rows, and the search among them for keys that may be repeated."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework import storage
from job.framework.arrow_text import Vector, flags, one_array, ranges, text_codes, text_offsets
from job.framework.engines.exchange import by_range, receive, send
from job.framework.engines.tasks import RunEach

BYTES_PER_RANGE = 128 << 20

_SAMPLED_FIRST, _SAMPLED_EVERY = 16_384, 31
_LOW_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)
_ROWS_AT_ONCE = 32_768  # for the processor's cache


@dataclass(frozen=True)
class KeySearch:
    """Each part adds the hashes of its keys, and equal ones are found a range of hashes at a time.

    They are only suspects: the caller looks at those keys again.
    """

    folder: str
    ranges: int

    @classmethod
    def sized(cls, folder: str, text_bytes: int) -> KeySearch:
        """For about as many records as so much CSV holds."""
        needed = text_bytes / BYTES_PER_RANGE
        # Smaller ranges fit the processor's cache, but in a bucket each costs a request a part.
        wanted = needed if storage.is_remote(folder) else max(needed, min(2 * needed, 64))
        return cls(folder, math.ceil(wanted) or 1)

    def add(self, part: str, hashes: Vector) -> bool:
        """Returns whether a sample shows that the part repeats keys by itself."""
        sample = np.append(hashes[:_SAMPLED_FIRST], hashes[_SAMPLED_FIRST::_SAMPLED_EVERY])
        if has_repeats := bool(len(_repeats(sample)[0])):
            # Twice is enough to be found, and so no key can fill a range by itself.
            again, firsts = _repeats(hashes)
            hashes = np.append(np.delete(hashes, again), hashes[firsts])
        order, counts = by_range(hashes, self.ranges)
        send(f"{self.folder}/hashes", part, pa.table({"hash": hashes.take(order)}), counts)
        return has_repeats

    def run(self, parts: Sequence[str], run_each: RunEach) -> list[int]:
        """How many suspects each part has."""
        counts = run_each(range(self.ranges), partial(self._search, parts)) if parts else []
        return [sum(each) for each in zip(*counts, strict=True)]

    def suspects(self, place: int) -> Vector:
        """Those of the part that had this place in the run."""
        found, _ = receive(f"{self.folder}/suspects", range(self.ranges), place)
        return np.asarray(found["hash"].to_numpy())

    def _search(self, parts: Sequence[str], number: int) -> list[int]:
        hashes, counts = receive(f"{self.folder}/hashes", parts, number)
        rows = np.sort(np.concatenate(_repeats(hashes["hash"].to_numpy())))
        found = np.diff(np.searchsorted(rows, np.cumsum([0, *counts])))
        send(f"{self.folder}/suspects", number, hashes.take(rows), found)
        return list(found.tolist())


def representatives(hashes: Vector, *more: Vector) -> Vector:
    """For each row, the number of the one that stands for all rows with the same hashes.

    Every row tries to take its slot in a table, and those that lose to another hash try again.
    This is several times as fast as sorting, and as Arrow's own hash table.
    """
    found = np.arange(len(hashes), dtype=np.int32)
    rows, own = found.copy(), hashes
    while len(rows):
        table = np.empty(2 << len(rows).bit_length(), np.int32)
        slots = own.view(int) & (len(table) - 1)
        table[slots] = rows
        winners = table.take(slots)
        lost = np.flatnonzero(winners != rows)
        rows, winners = rows.take(lost), winners.take(lost)
        is_same = np.all([x.take(rows) == x.take(winners) for x in (hashes, *more)], axis=0)
        found[rows[is_same]], rows = winners[is_same], rows[~is_same]
        own = hashes.take(rows)
    return found


def _repeats(hashes: Vector) -> tuple[Vector, Vector]:
    """The rows that repeat another's hash, and those others."""
    found = representatives(hashes)
    again = np.flatnonzero(found != np.arange(len(found), dtype=np.int32))
    is_repeated = np.zeros(len(found), bool)
    is_repeated[found[again]] = True
    return again, np.flatnonzero(is_repeated)


def may_be_among(hashes: Vector, wanted: Vector) -> Vector:
    """True for those that are, and for a few in a hundred of the others."""
    table = np.zeros(32 << min(len(wanted).bit_length(), 20), bool)
    table[wanted.view(int) & (len(table) - 1)] = True
    return np.asarray(table.take(hashes.view(int) & (len(table) - 1)))


def row_hashes(columns: Sequence[pa.Array | pa.ChunkedArray], seed: int = 0) -> Vector:
    """Equal values give equal hashes. Those of another seed are independent of them."""
    salt = _mixed(np.array([seed + 1], np.uint64))
    hashes = np.empty(len(columns[0]), np.uint64)
    for start in range(0, len(hashes), _ROWS_AT_ONCE):
        some = salt
        for column in columns:
            values = one_array(column[start : start + _ROWS_AT_ONCE])
            some = _mixed(some + _as_numbers(values, seed, salt))
        hashes[start : start + _ROWS_AT_ONCE] = some
    return hashes


def _as_numbers(column: pa.Array, seed: int, salt: Vector) -> Vector:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _as_numbers(column.dictionary_decode(), seed, salt)
    if column.null_count == len(column):
        return np.repeat(salt, len(column))
    if pa.types.is_struct(kind):
        numbers = row_hashes(column.flatten(), seed)
    elif pa.types.is_map(kind):
        entries = pa.list_(pa.struct([kind.key_field, kind.item_field]))
        return _as_numbers(column.cast(entries), seed, salt)
    elif pa.types.is_nested(kind):
        counts = pc.list_value_length(column).fill_null(0).to_numpy()
        numbers = _in_turn(row_hashes([column.flatten()], seed), counts, salt)
    elif pa.types.is_boolean(kind):
        numbers = flags(column).astype(np.uint64)
    elif pa.types.is_floating(kind):
        numbers = (column.to_numpy(zero_copy_only=False).astype(float) + 0.0).view(np.uint64)
    elif pa.types.is_primitive(kind) or pa.types.is_decimal128(kind):
        words = max(kind.bit_width // 64, 1)
        cells = np.frombuffer(
            column.buffers()[1],
            f"u{kind.bit_width // 8 // words}",
            (column.offset + len(column)) * words,
        )
        cells = cells[column.offset * words :].astype(np.uint64, copy=False)
        numbers = cells if words == 1 else _mixed(cells[::2] + salt) + cells[1::2]
    else:
        is_bytes = "binary" in str(kind)
        numbers = _text_numbers(column.cast(pa.binary() if is_bytes else pa.string()), salt)
    return np.where(flags(column.is_null()), salt, numbers) if column.null_count else numbers


def _text_numbers(text: pa.Array, salt: Vector) -> Vector:
    offsets = text_offsets(text).astype(int) - text_offsets(text)[0]
    padded, lengths = np.append(text_codes(text), np.zeros(8, np.uint8)), np.diff(offsets)
    # The eight bytes that begin at each byte.
    windows: Vector = np.ndarray(len(padded) - 7, np.uint64, padded, strides=[1])
    counts = (lengths + 7) >> 3
    at = np.repeat(offsets[:-1], counts) + 8 * ranges(np.zeros_like(counts), counts)
    words = windows[at] & _LOW_BYTES.take(np.repeat(offsets[1:], counts) - at, mode="clip")
    return np.asarray(_in_turn(words, counts, salt) + lengths.view(np.uint64))


def _in_turn(items: Vector, counts: Vector, salt: Vector) -> Vector:
    """A number for each run of items, in which their order counts."""
    salts = _mixed(np.arange(counts.max(initial=0), dtype=np.uint64) + salt)
    sums = np.cumsum(_mixed(items + salts.take(ranges(np.zeros_like(counts), counts))))
    return np.diff(np.append(np.uint64(0), sums).take(np.append(0, np.cumsum(counts))))


def _mixed(numbers: Vector) -> Vector:
    for multiplier in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        numbers = (numbers ^ (numbers >> np.uint64(32))) * np.uint64(multiplier)
    return np.asarray(numbers ^ (numbers >> np.uint64(32)))
