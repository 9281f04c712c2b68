"""The rules for numbers, a column at a time."""

import math
import re
from collections import Counter
from contextlib import suppress
from decimal import ROUND_HALF_UP, Context, Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import (
    Vector,
    flags,
    joined,
    matches,
    only,
    patched,
    slices,
    text_bytes,
    text_codes,
    text_offsets,
)
from job.framework.reading.conventions import Conventions
from job.framework.schemas import NUMERIC_DIGITS, NUMERIC_SCALE, TYPES
from job.pipeline import Field

NOT_A_NUMBER = "is not a number"
OTHER_MARK = "does not fit this file's decimal mark"
WHOLE_DIGITS = NUMERIC_DIGITS - NUMERIC_SCALE
OTHER_MISSING_MARKS = ("\\n", "nan", "none", "nil", "nat", "?", ":", ".", "..", "--")

_PLAINER = (
    dict.fromkeys("€£¥₹＄￥", "$")
    | dict.fromkeys("\u00a0\u2009\u202f", " ")
    | dict(zip("−’０１２３４５６７８９．，＋－", "-'0123456789.,+-", strict=True))
)
_NAMED_DOLLAR = r"\b(?:R|US|AU?|CA?|NZ|HK|SG?|NT|MX)\$"
_READS_BOTH_WAYS = r"^\D*[1-9]\d{{0,2}}[{}]\d{{3}}\D*$"
# What Arrow reads without overflow. Other sizes are rare, and go to Python's Decimal.
_USUAL_INTEGER = r"^-?(\d{1,18}|[1-8]\d{18})(\.0{0,19})?$"
_USUAL_NUMERIC = r"^-?(\d{0,18}(\.\d{0,20})?|\d{0,9}(\.\d{0,20})?[eE][+-]?[01]?\d)$"
_ONE_DECIMAL_MORE = pa.decimal128(NUMERIC_DIGITS, NUMERIC_SCALE + 1)
_EXACT = Context(prec=100, rounding=ROUND_HALF_UP)


def _spellings(mark: str) -> str:
    """Every number that has this decimal mark. Beside an exponent, a point is always one."""
    groups = [rf"[1-9]\d{{0,2}}(?:[{each}]\d{{3}})+" for each in ".,' " if each != mark]
    groups += [r"[1-9]\d?(?:,\d\d)+,\d{3}"] if mark == "." else []  # lakhs and crores
    whole = rf"(?:\d+|{'|'.join(groups)})"
    digits = (
        rf"(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+"
        rf"|(?:\d+(?:[.{mark}]\d*)?|[.{mark}]\d+)[eE][+-]?\d{{1,6}})"
    )
    signed = rf"(?:[+-]? *(?:\$ *)?|\$ *[+-]){digits}(?: *\$)?"
    in_brackets = rf"(?:\( *(?:\$ *)?|\$ *\( *){digits}(?: *\$)? *\)"
    in_a_ledger = rf"{whole}[{mark}]\d\d-"  # but 12,- is a price, and 2020- a range
    return f"^(?:{signed}|{in_brackets}|{in_a_ledger})$"


_SPELLINGS = {mark: _spellings(mark) for mark in ".,"}


def cast_if_plain(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Arrow is slow to refuse a column, so it is first shown a few values."""
    with suppress(pa.ArrowInvalid):
        text[:32].cast(kind)
        return text.cast(kind)
    return None


def parse_plain(text: pa.Array, kind: str, conventions: Conventions) -> pa.Array | None:
    """The whole column by one cast, if it holds nothing but numbers as a program writes them."""
    codes = text_codes(text)
    if conventions.decimal == "," and not conventions.doubtful and not (codes == ord(".")).any():
        pointed = codes + (codes == ord(",")) * np.uint8(ord(".") - ord(","))
        offsets = text_offsets(text) - text_offsets(text)[0]
        return parse_plain(
            only(slices(pointed, offsets), flags(text.is_valid())), kind, Conventions()
        )
    if kind == "FLOAT" and conventions.plain_point:
        numbers = cast_if_plain(text, pa.float64())
        return numbers if numbers is not None and pc.all(pc.is_finite(numbers)).as_py() else None
    if not len(codes) or codes.min() < ord("-") or codes.max() > ord("9"):
        return None
    if kind == "INTEGER":
        return cast_if_plain(text, pa.int64())
    if conventions.plain_point and np.diff(text_offsets(text)).max() <= 28:
        with suppress(pa.ArrowInvalid):
            _rounded(text[:32])
            return _rounded(text)
    return None


def look_plain(text: pa.Array) -> Vector:
    """The values that begin and end as a program's numbers do."""
    if not len(codes := text_codes(text)):
        return np.zeros(len(text), bool)
    edges = text_offsets(text).astype(int) - text_offsets(text)[0]
    first, last = codes.take(edges[:-1], mode="clip"), codes.take(edges[1:] - 1, mode="clip")
    ends_well = (last >= ord("0")) & (last <= ord("9")) & (edges[:-1] < edges[1:])
    return np.asarray(ends_well & (first >= ord("-")) & (first <= ord("9")))


def parse(text: pa.Array, kind: str, conventions: Conventions) -> pa.Array:
    """Null for what is no number of this type."""
    plain = _undecorated(text, conventions)
    if (numbers := parse_plain(plain, kind, Conventions())) is not None:
        return numbers
    if kind == "FLOAT":
        numbers = plain.cast(pa.float64())
        return only(numbers, ~flags(pc.is_inf(numbers)))
    usual = matches(plain, _USUAL_INTEGER if kind == "INTEGER" else _USUAL_NUMERIC)
    rare = flags(plain.is_valid()) & ~usual
    easy = only(plain, ~rare)
    if kind == "NUMERIC":
        numbers = _rounded(easy)
    elif ord(".") in text_codes(easy):
        numbers = easy.cast(pa.decimal128(19), safe=False).cast(pa.int64())
    else:
        numbers = easy.cast(pa.int64())
    if not rare.any():
        return numbers
    exact = [_fitted(Decimal(each), kind) for each in pc.filter(plain, rare).to_pylist()]
    fitting = [None if isinstance(each, str) else each for each in exact]
    return patched(numbers, rare, pa.array(fitting, numbers.type))


def from_doubles(doubles: pa.Array, kind: str) -> pa.Array:
    """Null for those that must be judged by their digits."""
    values = doubles.to_numpy(zero_copy_only=False)
    if kind == "FLOAT":
        return only(doubles, np.isfinite(values))
    with np.errstate(all="ignore"):
        scaled = values * 10**NUMERIC_SCALE if kind == "NUMERIC" else values
        nearest = np.rint(scaled)
        if kind == "INTEGER":
            sure = (nearest == values) & (np.abs(values) < 2**53)
        else:  # not so near a half that the double's own error could decide the rounding
            sure = np.abs(scaled - nearest) + np.abs(scaled) * 2**-51 < 0.5
        whole = nearest.astype(np.int64)
    # A decimal is two words, of which the second holds only the sign here.
    words = np.column_stack([whole, whole >> 63]) if kind == "NUMERIC" else whole
    buffers = [pa.array(sure).buffers()[1], pa.py_buffer(words)]
    return pa.Array.from_buffers(TYPES[kind].arrow, len(whole), buffers)


def first_rounded_to_zero(column: pa.Array, typed: pa.Array) -> str | None:
    """Of the values of a NUMERIC, one that is too small for it."""
    if typed.null_count == len(typed):
        return None
    # The low word of each decimal finds the zeros many times faster than Arrow's comparison.
    words = np.frombuffer(typed.buffers()[1], np.int64, 2 * len(typed), 16 * typed.offset)
    if words[::2].all():
        return None
    zeros = pc.filter(column, (words[::2] == 0) & (words[1::2] == 0) & flags(typed.is_valid()))
    text = zeros.cast(pa.string()).unique()
    small = pc.filter(text, matches(text, r"^[^eE]*[1-9]"))
    return str(small[0]).strip().removesuffix("e0") if len(small) else None


def explain(text: pa.Array, member: Field, conventions: Conventions) -> list[tuple[str, str]]:
    """Each refused value as it was understood, and the reason."""
    readings = [_undecorated(text, Conventions(mark, "")).to_pylist() for mark in ".,"]
    return [
        _explain_one(written, point, comma, member, conventions)
        for written, point, comma in zip(text.to_pylist(), *readings, strict=True)
    ]


def marks_shown(text: pa.Array) -> Counter[str]:
    """How many values can be read with only the one decimal mark, or the other."""
    text = _plainer(text)
    if not re.search(b"[.,]", text_bytes(text)):
        return Counter()
    text = pc.filter(text, ~matches(text, "[eE]0$"))  # JSON's own numbers
    point, comma = (matches(text, _SPELLINGS[mark]) for mark in ".,")
    return +Counter({".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())})


def _plainer(text: pa.Array) -> pa.Array:
    if text_codes(text).max(initial=0) > 127:
        content = bytes(text_bytes(text))
        for special, plain in _PLAINER.items():
            if special.encode()[-1] in content and special.encode() in content:
                text = pc.replace_substring(text, special, plain)
    codes = text_codes(text)
    if (codes[:-1][codes[1:] == ord("$")] >= ord("A")).any():
        text = pc.replace_substring_regex(text, _NAMED_DOLLAR, "$")
    return text


def _undecorated(text: pa.Array, conventions: Conventions) -> pa.Array:
    """As a program would write them; null for what is no number, or could be two."""
    text, mark = _plainer(text), conventions.decimal
    sound, content = matches(text, _SPELLINGS[mark]), bytes(text_bytes(text))
    if b"$" in content and np.count_nonzero(sound) < len(text) - text.null_count:
        is_zero = matches(text, r"^(\$ *-|- *\$)$")  # in Excel's accounting format
        text, sound = pc.if_else(is_zero, "0", text), sound | is_zero
    if any(ord(each) in content for each in conventions.doubtful):
        sound &= ~matches(text, _READS_BOTH_WAYS.format(conventions.doubtful))
    text = only(text, sound)
    if b"-" in content and pc.any(is_owed := pc.ends_with(text, "-")).as_py():
        text = pc.if_else(is_owed, joined("-", pc.ascii_rtrim(text, "-")), text)
    if mark == "," and b"." in content:
        text = pc.if_else(matches(text, "[eE]"), text, pc.replace_substring(text, ".", ""))
    changes = {",": "." if mark == "," else "", "(": "-"} | dict.fromkeys("$)' +", "")
    for old, new in changes.items():
        if ord(old) in content:
            text = pc.replace_substring(text, old, new)
    return text


def _rounded(text: pa.Array) -> pa.Array:
    """To NUMERIC's nine decimals, half away from zero, as BigQuery's own loader does."""
    quick = from_doubles(text.cast(pa.float64()), "NUMERIC")
    if quick.null_count == text.null_count:
        return quick
    unsure = flags(pc.and_(quick.is_null(), text.is_valid()))
    return patched(quick, unsure, _rounded_by_digits(pc.filter(text, unsure)))


def _rounded_by_digits(text: pa.Array) -> pa.Array:
    if (exact := cast_if_plain(text, TYPES["NUMERIC"].arrow)) is not None:
        return exact
    cut_off = text.cast(_ONE_DECIMAL_MORE, safe=False)
    half = Decimal(5).scaleb(-NUMERIC_SCALE - 1)
    halves = pa.array([half, -half], pa.decimal128(NUMERIC_SCALE + 1, NUMERIC_SCALE + 1))
    wide = cut_off.view(pa.decimal128(NUMERIC_DIGITS - 1, NUMERIC_SCALE + 1))  # room for a carry
    away = pc.add(wide, halves.take(flags(pc.starts_with(text, "-")).view(np.int8)))
    return away.cast(TYPES["NUMERIC"].arrow, safe=False)


def _fitted(number: Decimal, kind: str) -> Decimal | int | float | str:
    """The number as this type, or why it is none."""
    if kind == "FLOAT":
        return "is out of range" if math.isinf(float(number)) else float(number)
    if number and number.adjusted() >= WHOLE_DIGITS:
        return "is out of range"
    if kind == "NUMERIC":
        rounded = number.quantize(Decimal(1).scaleb(-NUMERIC_SCALE), context=_EXACT)
        return rounded if rounded.adjusted() < WHOLE_DIGITS else "is out of range"
    if number != number.to_integral_value():
        return "is not a whole number"
    return int(number) if -(2**63) <= number < 2**63 else "is out of range"


def _explain_one(
    text: str, point: str | None, comma: str | None, member: Field, conventions: Conventions
) -> tuple[str, str]:
    if point is None and comma is None:
        is_mark = text.lower() in OTHER_MISSING_MARKS
        return text, NOT_A_NUMBER + ("; if it means none, name it with --missing" * is_mark)
    if point and comma and point != comma and any(mark in text for mark in conventions.doubtful):
        return text, (
            f"could mean {Decimal(point):f} or {Decimal(comma):f}; "
            "give the decimal mark with --decimal . or --decimal ,"
        )
    if not (reading := point if conventions.decimal == "." else comma):
        return text, f"{OTHER_MARK} '{conventions.decimal}' (see --decimal)"
    number = Decimal(reading)
    if abs(number.adjusted()) < NUMERIC_DIGITS:
        text = f"{number.normalize(_EXACT):f}"
    if member.minimum is not None and number < member.minimum:
        return text, "is negative" if member.minimum == 0 else f"is below {member.minimum:,}"
    if member.maximum is not None and number > member.maximum:
        return text, f"is out of range: above {member.maximum:,}"
    return text, str(_fitted(number, member.type))
