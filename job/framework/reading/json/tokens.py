"""A JSON parser that takes thousands of records at a time, and leaves every value as text.

Arrow's own parser must be told one type for each key, stops at the first record that differs,
rounds long numbers, and cannot tell an absent key from a null.

A token is a single value, an opening bracket, or the end of a record. Tokens are found with a bit
for each byte, 64 bytes to an operation. What stands before a token, such as `}],"name":`, is its
lead. A file has few distinct leads, but for their keys, and Python reads each of them once.
"""

import json
import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import Vector, cut, in_ranges, text_codes, text_offsets

MAX_DEPTH = 64
NOWHERE = -1
"""In place of a token, for an absent key. As an index it finds the last record's end."""

OBJECT, LIST, QUOTE, BACKSLASH, END = b'{["\\\n'

_LEAD = re.compile(r'([\]} \t\n]*)(,?)[ \t\n]*(?:("(?:[^"\\]|\\.)*")[ \t\n]*:[ \t\n]*)?')
_PLAIN_KEY = r'^([^"]*)"[^"\\\x00-\x1f]*":'
_CAN_BEGIN_A_TOKEN = np.isin(np.arange(256), list(b'{["\n-0123456789tfnNI'))
_ONE, _LAST = np.uint64(1), np.uint64(63)


class _Lead(NamedTuple):
    key: str | None = None
    closes: int = 0
    closed_objects: int = 0
    """A bit for each bracket that it closes, the outermost lowest: 1 for an object."""
    fits_first: bool = False
    """It may follow an opening bracket."""
    fits_later: bool = False
    """It may follow a single value."""
    fits_outside: bool = False
    """It may stand before or after a record."""


class Tokens:
    """Each of `records` ends with a line feed."""

    def __init__(self, records: pa.Array) -> None:
        self.text = text_codes(records)
        ends = text_offsets(records)[1:] - (text_offsets(records)[0] + 1)
        self.starts, self.ends, flaws = _find_tokens(self.text, ends)
        self.first_bytes = self.text.take(self.starts)
        leads = cut(self.text, np.append(0, self.ends[:-1]), self.starts).dictionary_encode()
        self.leads = leads.indices.to_numpy().astype(np.intp)
        self.lead_texts = leads.dictionary
        last = np.flatnonzero(self.first_bytes == END)
        self.roots = np.append(0, last[:-1] + 1)
        self.depths, misplaced = self._nest(last)
        self.broken = np.zeros(len(records), bool)
        self.broken[np.searchsorted(ends, np.append(flaws, self.starts[misplaced]))] = True
        self.sound_roots = np.where(self.broken, NOWHERE, self.roots)
        if self.broken.any():
            self.depths[np.repeat(self.broken, last + 1 - self.roots)] = -1
        self._levels: dict[int, tuple[Vector, Vector]] = {}

    def keys_of(self, leads: Vector) -> dict[int, str]:
        """Only on request: in a part that nothing reads, every key may be different."""
        is_used = np.zeros(len(self.lead_texts), bool)
        is_used[leads] = True
        used = np.flatnonzero(is_used)
        texts = self.lead_texts.take(used).to_pylist()
        return {at: str(_read_lead(x).key) for at, x in zip(used.tolist(), texts, strict=True)}

    def children(self, parents: Vector) -> tuple[Vector, Vector]:
        """The tokens directly within these brackets, and how many each has."""
        if not len(parents):
            return parents, parents
        depths = self.depths.take(parents)
        found = [self._within(parents, x) for x in range(depths.min(), depths.max() + 1)]
        if not found[1:]:
            return found[0]
        tokens, counts = zip(*found, strict=True)  # as where one of a field's names is a path
        return np.sort(np.concatenate(tokens)), np.sum(counts, axis=0)

    def _within(self, parents: Vector, depth: int) -> tuple[Vector, Vector]:
        if depth not in self._levels:
            within = np.flatnonzero(self.depths == depth + 1)
            firsts = np.flatnonzero(self.depths.take(within - 1) == depth)
            spans = np.zeros((2, len(self.depths)), np.int32)
            brackets = within.take(firsts) - 1
            spans[0][brackets], spans[1][brackets] = firsts, np.diff(firsts, append=len(within))
            self._levels[depth] = within, spans
        within, spans = self._levels[depth]
        firsts, counts = spans.take(parents, axis=1)
        return in_ranges(within, firsts, counts), counts

    def _nest(self, last: Vector) -> tuple[Vector, Vector]:
        """Each token's depth, and the tokens that JSON's grammar does not allow."""
        kinds = pc.replace_substring_regex(
            self.lead_texts, _PLAIN_KEY, r'\1"":'
        ).dictionary_encode()
        known = (_read_lead(lead) for lead in kinds.dictionary.to_pylist())
        table = np.array([(lead.key is not None, *lead[1:]) for lead in known], np.uint64)
        keyed, closes, closed_objects, *fits = table.take(kinds.indices.to_numpy(), axis=0).T
        has_key, first, later, outside = (each.astype(bool) for each in (keyed, *fits))
        is_first, is_object = np.roll(opens(self.first_bytes), 1), self.first_bytes == OBJECT
        depth = _running_total(is_first - closes.view(int).take(self.leads), last).view(np.uint64)
        # The open brackets as one number, with a bit for each: 1 for an object.
        pushed = is_object - closed_objects.take(self.leads)
        stack = _running_total(pushed << depth, last)
        has_key, above = has_key.take(self.leads), depth - _ONE
        sound = (above < MAX_DEPTH) & (stack >> above == is_object * np.uint8(2) + has_key)
        sound &= np.column_stack([later, first]).take(2 * self.leads + is_first)
        for outer in (self.roots, last):
            sound[outer] = outside.take(self.leads.take(outer)) & (depth.take(outer) == 0)
        sound[last] &= stack.take(last) == 0
        sound &= _CAN_BEGIN_A_TOKEN.take(self.first_bytes)
        return depth.astype(np.int8), np.flatnonzero(~sound)


def opens(first_bytes: Vector) -> Vector:
    return np.asarray(first_bytes | 0x20 == OBJECT)


def outside_strings(text: Vector, marked: Vector) -> Vector:
    """The places of the marked bytes that are in no string."""
    return _places(_bits(marked) & ~_between(_quotes(text)))


@lru_cache(maxsize=1 << 16)
def _read_lead(text: str) -> _Lead:
    try:
        closers, comma, key = _LEAD.fullmatch(text).groups()  # type: ignore[union-attr]
        name = key and json.loads(key).encode(errors="replace").decode()  # half of a character
    except (AttributeError, ValueError):
        return _Lead()
    kinds = [bracket == "}" for bracket in reversed("".join(closers.split()))][:MAX_DEPTH]
    objects = sum(kind << place for place, kind in enumerate(kinds))
    return _Lead(
        name, len(kinds), objects, bool(comma) == bool(kinds), bool(comma), not (comma or key)
    )


def _running_total(steps: Vector, ends: Vector) -> Vector:
    """It starts anew after each of `ends`, so that a broken record spoils no other."""
    total = np.cumsum(steps)
    if total.take(ends).any():
        total[ends[0] + 1 :] -= np.repeat(total[ends[:-1]], np.diff(ends))
    return total


def _find_tokens(text: Vector, record_ends: Vector) -> tuple[Vector, Vector, Vector]:
    """Where each token starts and ends, and the places of what cannot be JSON."""
    is_end = np.zeros(len(text), bool)
    is_end[record_ends] = True
    end, quote = _bits(is_end), _quotes(text)
    inside, unclosed = _between(quote), record_ends[:0]
    if (inside & end).any():
        is_odd = np.diff(np.unpackbits(_bytes(inside))[record_ends], prepend=np.uint8(0)) != 0
        unclosed = record_ends[is_odd]
        quote &= ~_bits(np.repeat(is_odd, np.diff(record_ends, prepend=-1)))
        inside = _between(quote)
    string, folded = inside | quote, text | 0x20
    single = (_bits(folded == OBJECT) & ~string) | end
    colon, word = _bits(text == ord(":")) & ~string, _bits(text > ord(","))
    bare = (word | _bits(text == ord("+"))) & ~(string | colon | _bits(folded >= OBJECT))
    quote &= ~_run_before(colon | _run_before(colon, ~(word | string | end)), string)
    flaws = inside & _bits(text < ord(" "))
    return (
        _places(quote & inside | bare & ~_later(bare) | single),
        _places(quote & ~inside | bare & ~_earlier(bare) | single) + 1,
        np.append(unclosed, _places(flaws)) if flaws.any() else unclosed,
    )


def _quotes(text: Vector) -> Vector:
    escapes = _bits(backslash := text == BACKSLASH)
    if (escapes & _later(escapes)).any():  # every second one of a run is itself escaped
        places = np.flatnonzero(backslash)
        run_starts = np.maximum.accumulate(np.where(np.diff(places, prepend=-2) > 1, places, 0))
        backslash[places[(places - run_starts) & 1 == 1]] = False
        escapes = _bits(backslash)
    return _bits(text == QUOTE) & ~_later(escapes)


def _bits(marked: Vector) -> Vector:
    """Words of 64 bits, with the earliest byte in the highest bit."""
    packed = np.packbits(marked)
    return np.append(packed, np.zeros(8 - len(packed) % 8, np.uint8)).view(">u8").astype(np.uint64)


def _bytes(bits: Vector) -> Vector:
    return bits.astype(">u8").view(np.uint8)


def _places(bits: Vector) -> Vector:
    return np.flatnonzero(np.unpackbits(_bytes(bits)).view(bool))


def _later(bits: Vector) -> Vector:
    moved = bits >> _ONE
    moved[1:] |= bits[:-1] << _LAST
    return moved


def _earlier(bits: Vector) -> Vector:
    moved = bits << _ONE
    moved[:-1] |= bits[1:] >> _LAST
    return moved


def _between(quotes: Vector) -> Vector:
    """From each opening quote up to its closing one: where the quotes so far are odd."""
    odd = quotes.copy()
    for distance in (1, 2, 4, 8, 16, 32):
        odd ^= odd >> np.uint64(distance)
    odd[1:] ^= -np.bitwise_xor.accumulate(odd[:-1] & _ONE)
    return odd


def _run_before(marks: Vector, runs: Vector) -> Vector:
    """The runs that end just before a mark. Adding 1 to the low end of a run of ones clears it."""
    total: Vector = runs + (_earlier(marks) & runs)
    carried = np.flatnonzero(total[1:] < runs[1:])
    while len(carried):
        total[carried] += _ONE
        carried = carried[(total[carried] == 0) & (carried > 0)] - 1
    return np.asarray(runs & ~total)
