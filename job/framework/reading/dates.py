"""The rules for dates and moments, a column at a time.

With every digit made a 9, a column has few distinct shapes, such as `Oct 99 9999`. Python matches
each shape once, and that tells where the parts stand in all the values that have it.
"""

import datetime as dt
import re
from contextlib import suppress
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import (
    Vector,
    matches,
    only,
    slices,
    text_bytes,
    text_codes,
    text_offsets,
)
from job.framework.reading import numbers
from job.framework.reading.conventions import Conventions
from job.framework.reading.options import DATE_ORDERS, DATE_UNITS
from job.framework.schemas import TYPES
from job.pipeline import Field

TIME_UNITS = ("s", "ms", "us", "ns")

_DAY = 86_400 * 10**6
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # of the years 1 and 9999
_EXCEL_EPOCH = 25_569
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length].encode(): number
    for number, name in enumerate(_NAMES.split(), start=1)
    for length in (3, 4, len(name))
}
_OFFSET = r"(?P<sign>[+-])(?P<zone_hour>99|(?<=[CT].)9)(?::?(?P<zone_minute>99))?"  # or GMT+1
_ZONE = rf"(?:Z|UTC|GMT|(?:GMT|UTC)?{_OFFSET})"
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>99?)(?::(?P<minute>99)(?::(?P<second>99)"
    r"(?:[.,](?P<fraction>9{1,9}))?)?)?"
    rf"(?: *(?P<half>[AP])M)? *{_ZONE}?)?"
)
_NAME, _NTH, _YEAR = r"(?P<name>[a-z]{3,9})\.?", "(?P<day>99?)(?:st|nd|rd|th)?", "(?P<year>9999|99)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_FORMS = [
    r"(?P<year>9999)(?P<mark>[-/.])(?P<month>99?)(?P=mark)(?P<day>99?)",
    r"(?P<packed>)(?P<year>9999)(?P<month>99)(?P<day>99)",
    rf"{_WEEKDAY}{_NAME}[ -]+{_NTH}[, -]+{_YEAR}",
    rf"{_WEEKDAY}{_NTH}[. /-]*{_NAME}[, /-]*{_YEAR}",
    rf"(?P<year>9999)[ /-]{_NAME}[ /-]{_NTH}",
    rf"(?P<either>)(?P<month>99?)(?P<mark>[-/.])(?P<day>99?)(?P=mark){_YEAR}",
]
_DIRECTIVES = {
    **{"Y": "(?P<year>9999)", "y": "(?P<year>99)", "m": "(?P<month>99?)", "d": " ?(?P<day>99?)"},
    **{"H": "(?P<hour>99?)", "I": "(?P<hour>99?)", "M": "(?P<minute>99?)", "S": "(?P<second>99?)"},
    **{"b": "(?P<name>[a-z]+)", "B": "(?P<name>[a-z]+)", "a": "[a-z]+", "A": "[a-z]+"},
    **{"f": "(?P<fraction>9{1,9})", "p": "(?P<half>[AP])M", "z": _ZONE, "Z": "(?:UTC|GMT)"},
}
_TO_SHAPE = bytes.maketrans(b"012345678\t\n", b"999999999  ")
_SOUND, _UNKNOWN, _UNREAL, _EITHER_ORDER, _OUT_OF_RANGE = range(5)


class _Parts:
    """The parts of all the values of a column."""

    def __init__(self, text: pa.Array, pattern: str | None) -> None:
        offsets = text_offsets(text) - text_offsets(text)[0]
        self.digits, self.starts = text_codes(text) - np.uint8(ord("0")), offsets[:-1].astype(int)
        content = bytes(text_bytes(text)).translate(_TO_SHAPE)
        if not content.isascii():
            content = content.replace("\u202f".encode(), b"   ").replace("\u00a0".encode(), b"  ")
        shapes = slices(content, offsets).view(pa.binary()).dictionary_encode()
        self.found = [
            next(filter(None, (form.fullmatch(shape) for form in _forms(pattern))), None)
            for shape in shapes.dictionary.to_pylist()
        ]
        self.shape = shapes.indices.to_numpy().astype(int)
        self.groups = [match.groupdict() if match else {} for match in self.found]

    def each(self, by_shape: list[int] | Vector) -> Vector:
        table = np.asarray(by_shape)
        return table[:1] if (table == table[:1]).all() else table.take(self.shape)

    def has(self, name: str, spelled: bytes | None = None) -> Vector:
        texts = [groups.get(name) for groups in self.groups]
        return self.each([x is not None and spelled in (None, x.upper()) for x in texts])

    def number(self, name: str, width: int | None = None) -> Vector:
        """With `width`, that many digits from the left, as of a fraction."""
        spans = [
            match.span(name) if match and groups.get(name) else (0, 0)
            for match, groups in zip(self.found, self.groups, strict=True)
        ]
        starts, ends = np.array(spans).T
        lengths, value = ends - starts, np.zeros(1, np.int32)
        if lengths.any():
            at = self.starts + self.each(np.where(lengths, starts, starts.max()))
            for place in range(min(lengths.max(), width or 4)):
                weights = 10 ** np.maximum((width or lengths) - place - 1, 0) * (place < lengths)
                digit = self.digits[place:].take(at, mode="clip")
                value = value + digit * self.each(weights.astype(np.int32))
        return value


def parse_plain(text: pa.Array, kind: str, written: str | None) -> pa.Array | None:
    """The whole column by one cast, if it holds nothing but ISO dates of one kind."""
    if written and written not in DATE_ORDERS:
        return None
    moments = [pa.timestamp("us"), pa.timestamp("us", "UTC")]
    for attempt in [pa.date32(), moments[0]] if kind == "DATE" else moments:
        if (typed := numbers.cast_if_plain(text, attempt)) is not None:
            typed = from_native(typed, kind)
            return typed if typed.null_count == text.null_count else None
    return None


def from_native(column: pa.Array, kind: str) -> pa.Array:
    """Null for those beyond the calendar."""
    own, per_day = column.type, 1
    if pa.types.is_timestamp(own):
        per_day = 86_400 * 1000 ** TIME_UNITS.index(own.unit)
    else:
        column = column.cast(pa.date32(), safe=False)
    counts = column.view(pa.int32() if per_day == 1 else pa.int64())
    low, high = (extreme or 0 for extreme in pc.min_max(counts).as_py().values())
    if low // per_day < _FIRST_DAY or high // per_day > _LAST_DAY:
        days = counts.fill_null(0).to_numpy() // per_day
        column = only(column, (days >= _FIRST_DAY) & (days <= _LAST_DAY))
    if low < 0 and kind == "TIMESTAMP" and getattr(own, "unit", "") == "ns":
        # The cast would round towards 1970, and so perhaps into the next day.
        column = pc.floor_temporal(column.view(pa.timestamp("ns")), unit="microsecond")
    return column.cast(TYPES[kind].arrow, safe=False)


def parse(text: pa.Array, kind: str, written: str | None, conventions: Conventions) -> pa.Array:
    """Null for what is no date. A DATE is the day as written, whatever the time and zone."""
    moments, faults = _moments(text, kind, written, conventions)
    values = (moments // _DAY).astype(np.int32) if kind == "DATE" else moments
    return pa.array(values, mask=faults != _SOUND).view(TYPES[kind].arrow)


def first_with_a_time(column: pa.Array, member: Field, conventions: Conventions) -> str | None:
    """Of the values of a DATE, one that is not at midnight."""
    written = conventions.date_format(member)
    if pa.types.is_timestamp(column.type):
        clock = column.cast(pa.time64("us"), safe=False).view(pa.int64())
        timed = pc.filter(column, pc.not_equal(clock, 0))
        return str(timed[:1].cast(pa.string())[0]) if len(timed) else None
    is_short = column.type != pa.string() or not (np.diff(text_offsets(column)) > 10).any()
    if pa.types.is_date(column.type) or (is_short and written not in DATE_UNITS):
        return None
    if column.type == pa.string() and pc.all(pc.ends_with(column, " 00:00:00")).as_py():
        return None  # as a workbook's dates come
    # The first few values spare a column that is full of times a second reading.
    for some in (column[:100], column):
        text = pc.utf8_trim_whitespace(some.unique().cast(pa.string()))
        moments, faults = _moments(text, "DATE", written, conventions)
        if len(timed := pc.filter(text, (moments % _DAY != 0) & (faults == _SOUND))):
            return str(timed[0])
    return None


def explain(
    text: pa.Array, kind: str, written: str | None, conventions: Conventions
) -> list[tuple[str, str]]:
    order = written if written in DATE_ORDERS else None if written else conventions.date_order
    reasons = {
        _UNKNOWN: f"does not fit --date-format {written}"
        if written and not order
        else "is not a date in a known form; describe it with --date-format",
        _UNREAL: "is not a real date",
        _EITHER_ORDER: "could be day-first or month-first; "
        "say which with --date-format day-first or --date-format month-first",
        _OUT_OF_RANGE: "is out of range",
    }

    def reason(value: str, fault: int) -> str:
        if fault == _UNREAL and order and re.match(r"\d\d?[-/.]\d", value):
            return f"{reasons[fault]} in this {order} file (see --date-format)"
        if fault == _EITHER_ORDER and re.match(r"(1[3-9]|[23]\d)\D\d\d?\D\d\d\b", value):
            return "could begin with its day or its year; give --date-format day-first or a pattern"
        if fault == _UNKNOWN and not written and re.fullmatch(r"\d{5,}([.,]\d+)?", value):
            return f"{reasons[fault]}, as one of {', '.join(DATE_UNITS)}"
        return reasons[fault]

    faults = _moments(text, kind, written, conventions)[1].tolist()
    return [(x, reason(x, fault)) for x, fault in zip(text.to_pylist(), faults, strict=True)]


def orders_shown(text: pa.Array) -> dict[str, str]:
    """A value that can be read in only that order, for each order that has one."""
    text = pc.filter(text, pc.match_substring_regex(text, r"^\d\d?[-/.]\d"))
    if not len(text):
        return {}
    parts = _Parts(text, None)
    either, first, second = parts.has("either"), parts.number("month"), parts.number("day")
    shown = {
        # 16/01/24 could as well begin with its year.
        "day-first": either
        & (second <= 12)
        & (first > 12)
        & (first <= 31)
        & parts.has("year", b"9999"),
        "month-first": either & (first <= 12) & (second > 12) & (second <= 31),
    }
    return {order: text[int(rows.argmax())].as_py() for order, rows in shown.items() if rows.any()}


def _moments(
    text: pa.Array, kind: str, written: str | None, conventions: Conventions
) -> tuple[Vector, Vector]:
    """Microseconds since 1970, and each value's fault."""
    if written in DATE_UNITS:
        moments, faults = _from_numbers(text, written, conventions)
    else:
        moments, faults = _from_text(text, kind, written, conventions)
    # A workbook's date cells come so, whatever the form of those that were typed as text.
    if written and not written.startswith("%Y-%d") and (faults == _UNKNOWN).any():
        cells = (faults == _UNKNOWN) & matches(text, r"^\d{4}-\d\d-\d\d \d\d:\d\d:[\d.]+$")
        own_moments, own_faults = _from_text(only(text, cells), kind, None, conventions)
        return np.where(cells, own_moments, moments), np.where(cells, own_faults, faults)
    return moments, faults


def _from_text(
    text: pa.Array, kind: str, written: str | None, conventions: Conventions
) -> tuple[Vector, Vector]:
    pattern = None if written in DATE_ORDERS else written
    if pattern and not _forms(pattern):
        text, pattern = _as_iso(text, pattern), None
    parts = _Parts(text.fill_null(""), pattern)
    year, month, day = (parts.number(name) for name in ("year", "month", "day"))
    month = month + parts.each(
        [_MONTHS.get((x.get("name") or b"").lower(), 0) for x in parts.groups]
    )
    short, either = parts.has("year", b"99"), parts.has("either")
    year = year + short * np.where(year < 69, 2000, 1900) if short.any() else year
    undecided = np.zeros(1, bool)
    if either.any():
        order = written or conventions.date_order
        if not order:
            undecided = either & (month != day) & (np.maximum(month, day) <= 12) & (month * day > 0)
        if not written:
            undecided = undecided | (either & short & (order != "month-first"))
        swap = either & (order == "day-first" if order else month > 12)
        month, day = np.where(swap, day, month), np.where(swap, month, day)
    index = year * 12 + month - 1
    days = _month_starts().take(index, mode="clip") + day - 1
    real = (year > 0) & (month > 0) & (month <= 12) & (day > 0)
    real = real & (days < _month_starts().take(index + 1, mode="clip"))
    clock, offset, real_time = _time(parts)
    moments = days * _DAY + clock - (offset if kind == "TIMESTAMP" else 0)
    known = parts.each([bool(match) for match in parts.found])
    known = known & ~(parts.has("packed") & ((year < 1900) | (year > 2099)))
    return _judged(len(text), moments, ~known, undecided, ~(real & real_time))


def _time(parts: _Parts) -> tuple[Vector, Vector, Vector]:
    """Microseconds into the day and ahead of UTC, and whether there is such a time."""
    hour, minute, second, zone_hour, zone_minute = (
        parts.number(name) for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    real = (hour < 24) & (minute < 60) & (second < 60) & (zone_hour < 24) & (zone_minute < 60)
    if (twelve := parts.has("half")).any():
        real = real & ~(twelve & ((hour == 0) | (hour > 12)))
        hour = np.where(twelve, hour % 12 + 12 * parts.has("half", b"P"), hour)
    seconds = (hour * 3600 + minute * 60 + second).astype(int)
    ahead = (zone_hour * 3600 + zone_minute * 60) * np.where(parts.has("sign", b"-"), -1, 1)
    return seconds * 10**6 + parts.number("fraction", 6), ahead * 10**6, real


def _from_numbers(text: pa.Array, unit: str, conventions: Conventions) -> tuple[Vector, Vector]:
    typed = numbers.parse_plain(text, "FLOAT", conventions)
    typed = numbers.parse(text, "FLOAT", conventions) if typed is None else typed
    counts = typed.fill_null(0).to_numpy().clip(-1e18 / DATE_UNITS[unit], 1e18 / DATE_UNITS[unit])
    whole, no = np.floor(counts), np.zeros(1, bool)
    step = 1000 if unit == "excel" else 1  # a double holds a day's fraction no more exactly
    fraction = np.rint((counts - whole) * DATE_UNITS[unit] / step).astype(int) * step
    moments = (whole.astype(int) - _EXCEL_EPOCH * (unit == "excel")) * DATE_UNITS[unit] + fraction
    # Excel takes 1900 for a leap year, so its first 60 days are in doubt.
    unreal = counts < 61 if unit == "excel" else no
    return _judged(len(text), moments, typed.is_null().to_numpy(False), no, unreal)


def _judged(
    length: int, moments: Vector, unknown: Vector, undecided: Vector, unreal: Vector
) -> tuple[Vector, Vector]:
    faults = np.zeros(length, np.int8)
    beyond = (moments < _FIRST_DAY * _DAY) | (moments >= (_LAST_DAY + 1) * _DAY)
    ranked = {_OUT_OF_RANGE: beyond, _UNREAL: unreal, _EITHER_ORDER: undecided, _UNKNOWN: unknown}
    for fault, rows in ranked.items():
        np.copyto(faults, fault, where=rows)
    return np.broadcast_to(moments, length), faults


@cache
def _forms(pattern: str | None) -> list[re.Pattern[bytes]]:
    """What the shapes may be. None for a pattern that only `strptime` can follow."""
    forms = [form + _TIME for form in _FORMS]
    if pattern:
        pieces = re.split("%(.)", pattern)
        if set(pieces[1::2]) - set(_DIRECTIVES) or re.search(r"\d", "".join(pieces[::2])):
            return []
        pieces[::2] = [" +".join(map(re.escape, re.split(r"\s+", each))) for each in pieces[::2]]
        pieces[1::2] = [_DIRECTIVES[each] for each in pieces[1::2]]
        forms = ["".join(pieces)]
    return [re.compile(form.encode(), re.IGNORECASE) for form in forms]


def _as_iso(text: pa.Array, pattern: str) -> pa.Array:
    def respelled(value: str) -> str | None:
        with suppress(ValueError):
            return dt.datetime.strptime(value, pattern).isoformat()  # noqa: DTZ007
        return None

    distinct = text.dictionary_encode()
    spellings = [respelled(value) for value in distinct.dictionary.to_pylist()]
    return pa.array(spellings, pa.string()).take(distinct.indices)


@cache
def _month_starts() -> Vector:
    """In days since 1970, for each month since January of the year 0."""
    return (np.arange(10_000 * 12 + 1) - 1970 * 12).astype("M8[M]").astype("M8[D]").astype(int)
