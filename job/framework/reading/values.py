"""The value rules: a column from any format becomes a column of its field's type.

Each rule works on a whole column. Python sees a single value only to word why it is refused.
"""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import (
    Vector,
    as_one_value,
    flags,
    matches,
    only,
    patched,
    text_bytes,
    text_codes,
    text_offsets,
)
from job.framework.errors import JobError
from job.framework.reading import dates, numbers
from job.framework.reading.conventions import Conventions, Problem, Problems
from job.framework.reading.options import DATE_ORDERS, DATE_UNITS
from job.framework.schemas import TYPES
from job.pipeline import Field

NUMBER_TYPES = ("INTEGER", "FLOAT", "NUMERIC")
MOMENT_TYPES = ("DATE", "TIMESTAMP")
MARK, ORDER = "the decimal mark", "the order of day and month"
MISSING_MARKS = ["", "-", "–", "—", "n/a", "#n/a", "na", "n.a", "n.a.", "null"]

_FIGURE = re.compile(r"[+-]?[\d.,]*\d")
_FALSE_AND_TRUE = ["false", "true", "0", "1", "no", "yes", "f", "t", "n", "y"]
_FALSE_AND_TRUE += ["0.0", "1.0", "0,0", "1,0"]  # as pandas saves flags with a gap
_FIRST_COMBINING_BYTE = 0xCC  # UTF-8 below this is below U+0300, where all text is composed
# White space, the NULs that fixed-width exports pad with, and the Ctrl-Z that ends a DOS file.
_PADDING = "\0\x1a" + "".join(filter(str.isspace, map(chr, range(0x3001))))
_WIDE_SPACE_BYTES = {each.encode()[0] for each in _PADDING if not each.isascii()}
# More than all that composing can change: marks, Hangul's letters, and characters with a double.
_MAY_BE_DECOMPOSED = (
    r"[\p{M}\x{340}-\x{387}\x{958}-\x{FB9}\x{1100}-\x{11FF}\x{1F71}-\x{2001}\x{2126}-\x{212B}"
    r"\x{2329}\x{232A}\x{2ADC}\x{F900}-\x{FB4E}\x{1D15E}-\x{1D1C0}\x{2F800}-\x{2FA1D}]"
)


def convert(member: Field, column: pa.Array, conventions: Conventions) -> tuple[pa.Array, Problems]:
    """A bad value is null in the result."""
    if column.null_count == len(column):
        return pa.nulls(len(column), TYPES[member.type].arrow), {}
    if member.type == "STRING":
        words = (mark for mark in conventions.missing if not _FIGURE.fullmatch(mark))
        text = _without(clean_text(column), words)
        if not _is_moment(column.type):
            return text, {}
        # Arrow would spell infinity as a remark in angle brackets.
        dated, beyond = convert(replace(member, type="DATE"), column, Conventions())
        return only(text, flags(dated.is_valid())), beyond
    if column.type != pa.string():
        conventions = replace(conventions, decimal=".", doubtful="")
    elif conventions.missing:
        column = _without(_trimmed(column), conventions.missing)
    typed = _typed(member, column, conventions)
    if conventions.missing and member.type != "BOOLEAN":
        given = ~flags(pc.is_in(typed, _missing_values(member, column.type, conventions)))
        column, typed = only(column, given), only(typed, given)
    typed = _within_bounds(member, typed) if member.type in NUMBER_TYPES else typed
    if typed.null_count == column.null_count:
        return typed, {}
    rows = np.flatnonzero(flags(pc.and_(typed.is_null(), column.is_valid())))
    written = column.take(rows).cast(pa.string()).dictionary_encode()
    text = _without(_trimmed(written.dictionary), [*MISSING_MARKS, *conventions.missing])
    if text.null_count == len(text):
        return typed, {}
    text = text.take(written.indices)
    rows, distinct = rows[flags(text.is_valid())], text.drop_null().dictionary_encode()
    if member.type in MOMENT_TYPES and _is_moment(column.type):
        found = [(value, "is out of range") for value in distinct.dictionary.to_pylist()]
    else:
        found = _explain(member, distinct.dictionary, conventions)
    problems = [Problem("", *each) for each in found]
    codes = distinct.indices.to_pylist()
    return typed, {row: problems[code] for row, code in zip(rows.tolist(), codes, strict=True)}


def clean_text(column: pa.Array) -> pa.Array:
    """Trimmed, with accents composed; blank is null."""
    text = _trimmed(column.cast(pa.string()))
    if column.type == pa.float64():  # pandas' codes with a gap, which Arrow gives an exponent
        text = pc.coalesce(numbers.from_doubles(column, "INTEGER").cast(pa.string()), text)
    if _may_be_decomposed(text):
        suspect = matches(text, _MAY_BE_DECOMPOSED)
        # Arrow's own utf8_normalize does not compose in every version.
        distinct = pc.filter(text, suspect).dictionary_encode()
        if not unicodedata.is_normalized("NFC", str(text_bytes(distinct.dictionary), "utf-8")):
            composed = [unicodedata.normalize("NFC", x) for x in distinct.dictionary.to_pylist()]
            text = patched(text, suspect, pa.array(composed, pa.string()).take(distinct.indices))
    filled = np.diff(text_offsets(text)) > 0
    return text if np.count_nonzero(filled) == len(text) - text.null_count else only(text, filled)


def _may_be_decomposed(text: pa.Array) -> bool:
    """One search of all that is not ASCII costs much less than one in each value."""
    if (codes := text_codes(text)).max(initial=0) < _FIRST_COMBINING_BYTE:
        return False
    is_wide = codes > 127
    wide = codes[is_wide] if 2 * np.count_nonzero(is_wide) < len(codes) else codes
    return bool(matches(as_one_value(wide.data), _MAY_BE_DECOMPOSED)[0])


def shown_conventions(columns: Iterable[tuple[Field, pa.Array]], given: Conventions) -> Conventions:
    """What the user and the kind of file leave open, settled by a file's first values."""
    telling = {kind: [pa.nulls(0, pa.string())] for kind in (MARK, ORDER)}
    for member, column in columns:
        if kind := shows(member, column, given):
            telling[kind].append(column)
    text, days = (_trimmed(pa.concat_arrays(each)) for each in telling.values())
    orders = dates.orders_shown(days)
    if len(orders) > 1:
        raise JobError(
            f"it has day-first dates ({orders['day-first']}) and month-first ones "
            f"({orders['month-first']}). Say which is right with --date-format."
        )
    found = replace(given, date_order=next(iter(orders), None))
    if not (votes := numbers.marks_shown(text)):
        return found
    decimal = "," if votes[","] > votes["."] else "."
    # Where points are the rule, one stray comma must not turn every 1.234 into 1234.
    outnumbered = (
        decimal == ","
        and given.plain_point
        and votes[","] <= matches(text, r"^[^,]*\.[^,e]*$").sum()
    )
    doubtful = (
        "" if len(votes) == 1 and not outnumbered else ",." if decimal == "," else given.doubtful
    )
    return replace(found, decimal=decimal, doubtful=doubtful, assumed=False)


def shows(member: Field, column: pa.Array, given: Conventions) -> str | None:
    """MARK or ORDER, if the column could show that convention and it is still open."""
    written = given.date_format(member) if member.type in MOMENT_TYPES else None
    if column.type != pa.string():
        return None
    if member.type in NUMBER_TYPES or written in DATE_UNITS:
        return MARK if given.assumed else None
    return ORDER if member.type in MOMENT_TYPES and not written else None


def ways_to_read(
    member: Field, text: pa.Array, conventions: Conventions, kind: str
) -> tuple[Vector, Vector]:
    """The values that only these conventions can read, and those that their opposite changes."""
    member = replace(member, type="FLOAT") if kind == MARK else member
    [mark] = {*".,"} - {conventions.decimal}
    [order, *_] = {*DATE_ORDERS} - {conventions.date_order}
    opposite = replace(conventions, decimal=mark, doubtful="", date_formats={member.name: order})
    own, other = (_typed(member, text, each) for each in (conventions, opposite))
    return flags(pc.and_(own.is_valid(), other.is_null())), flags(pc.not_equal(own, other))


def passes_as(column: pa.Array, type_name: str) -> bool:
    """Whether a field of this type would take every value, if need be with an option."""
    member = Field("value", type_name)  # type: ignore[arg-type]
    with suppress(JobError):
        _, problems = convert(
            member, column, shown_conventions([(member, column)], Conventions(assumed=True))
        )
        return all(problem.is_ambiguity for problem in problems.values())
    return False


def _missing_values(member: Field, own: pa.DataType, conventions: Conventions) -> pa.Array:
    """The user's marks by value, since -999 may be written -999.0, and a date not at all."""
    if member.type in MOMENT_TYPES:
        marks = pa.array(conventions.missing)
        return dates.parse(marks, member.type, None, Conventions()).drop_null()
    marks = pa.array(filter(_FIGURE.fullmatch, conventions.missing), pa.string())
    readings = (Conventions(mark, "") for mark in conventions.decimal + ".,")
    found = pc.coalesce(*(numbers.parse(marks, member.type, x) for x in readings)).drop_null()
    is_rounded = member.type == "FLOAT" and own == pa.float32()
    return found.cast(own).cast(found.type) if is_rounded else found


def _typed(member: Field, column: pa.Array, conventions: Conventions) -> pa.Array:
    """Null for what is no value of the type, missing or bad."""
    kind, written = member.type, conventions.date_format(member)
    if column.type != pa.string():
        typed = _from_native(kind, column)
        if typed is None:
            return _typed(
                member, _without(column.cast(pa.string()), conventions.missing), conventions
            )
        if typed.null_count == column.null_count or kind in MOMENT_TYPES:
            return typed
        rest = flags(pc.and_(typed.is_null(), column.is_valid()))
        return patched(
            typed, rest, _typed(member, pc.filter(column, rest).cast(pa.string()), conventions)
        )
    if kind == "BOOLEAN":
        found = pc.index_in(pc.ascii_lower(_trimmed(column)), pa.array(_FALSE_AND_TRUE))
        return pc.bit_wise_and(found, pa.scalar(1, pa.int32())).cast(pa.bool_())
    if kind in MOMENT_TYPES:
        plain = dates.parse_plain(column, kind, written)
        return dates.parse(_trimmed(column), kind, written, conventions) if plain is None else plain
    if (plain := numbers.parse_plain(column, kind, conventions)) is not None:
        return plain
    # Often only some values are odd, such as NA.
    odd = ~numbers.look_plain(column) & flags(column.is_valid())
    if odd.any() and (plain := numbers.parse_plain(only(column, ~odd), kind, conventions)):
        distinct = pc.filter(column, odd).dictionary_encode()
        rest = numbers.parse(_trimmed(distinct.dictionary), kind, conventions)
        are_none = rest.null_count == len(rest)
        return plain if are_none else patched(plain, odd, rest.take(distinct.indices))
    return numbers.parse(_trimmed(column), kind, conventions)


def _from_native(kind: str, column: pa.Array) -> pa.Array | None:
    """Parquet's own types, where they need not be written out to be judged."""
    own = column.type
    if kind in MOMENT_TYPES:
        return dates.from_native(column, kind) if _is_moment(own) else None
    if kind == "BOOLEAN":
        return column if own == pa.bool_() else None
    # As a double, the 131.96 of a single-precision column would be 131.960006714.
    if own == pa.float64() or (pa.types.is_floating(own) and kind == "FLOAT"):
        return numbers.from_doubles(column.cast(pa.float64()), kind)
    if pa.types.is_decimal(own) and own.precision - own.scale > numbers.WHOLE_DIGITS:
        extremes = pc.min_max(column).as_py().values()
        if any(x and x.adjusted() >= numbers.WHOLE_DIGITS for x in extremes):
            return None  # Arrow's cast can overflow without a word
    if pa.types.is_integer(own) or (pa.types.is_decimal(own) and kind != "FLOAT"):
        with suppress(pa.ArrowInvalid):
            return column.cast(TYPES[kind].arrow)
    return None


def _is_moment(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def _explain(member: Field, text: pa.Array, conventions: Conventions) -> list[tuple[str, str]]:
    if not len(text) or member.type == "BOOLEAN":
        return [(value, "is not true or false") for value in text.to_pylist()]
    if member.type in NUMBER_TYPES:
        return numbers.explain(text, member, conventions)
    return dates.explain(text, member.type, conventions.date_format(member), conventions)


def _within_bounds(member: Field, typed: pa.Array) -> pa.Array:
    for bound, beyond in ((member.minimum, pc.less), (member.maximum, pc.greater)):
        if bound is not None:
            outside = beyond(typed, pa.scalar(bound).cast(typed.type, safe=False))
            # `true_count` would crash Dataproc's Arrow.
            typed = only(typed, ~flags(outside)) if pc.any(outside).as_py() else typed
    return typed


def first_bytes(text: pa.Array) -> Vector:
    """Zero for an empty value."""
    offsets, codes = text_offsets(text), text_codes(text)
    if not len(codes):
        return np.zeros(len(text), np.uint8)
    return np.asarray(codes.take(offsets[:-1] - offsets[0], mode="clip") * (np.diff(offsets) > 0))


def _without(text: pa.Array, marks: Iterable[str]) -> pa.Array:
    if not (listed := list(marks)):
        return text
    return only(text, ~flags(pc.is_in(pc.utf8_lower(text), pa.array(listed))))


def _trimmed(text: pa.Array) -> pa.Array:
    codes = text_codes(text)
    if not len(codes):
        return text
    wide = codes.max() > 127 and any((codes == first).any() for first in _WIDE_SPACE_BYTES)
    return pc.utf8_trim(text, _PADDING) if wide or _has_space_at_an_end(text, codes) else text


def _has_space_at_an_end(text: pa.Array, codes: Vector) -> bool:
    if codes.min() > ord(" "):
        return False
    edges = text_offsets(text) - int(text_offsets(text)[0])
    return bool(codes.take(np.append(edges, edges - 1), mode="clip").min() <= ord(" "))
