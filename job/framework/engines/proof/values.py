"""A typed expression in Sail's SQL, and Spark's rules for its type."""

import datetime as dt
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import reduce
from typing import Any

from pyspark.sql import types as T

NULL, BOOLEAN, STRING, BINARY = T.NullType(), T.BooleanType(), T.StringType(), T.BinaryType()
BYTE, SHORT, INT, LONG = T.ByteType(), T.ShortType(), T.IntegerType(), T.LongType()
FLOAT, DOUBLE, DATE, TIMESTAMP = T.FloatType(), T.DoubleType(), T.DateType(), T.TimestampType()
MONTHS, DAYS = T.YearMonthIntervalType(), T.DayTimeIntervalType(0, 0)
MICROSECONDS = T.DayTimeIntervalType()
"""An interval is proven only as a constant, whose SQL is its number of months or microseconds."""
DIGITS: dict[T.DataType, int] = {BYTE: 3, SHORT: 5, INT: 10, LONG: 20}
FLOATING = (FLOAT, DOUBLE)
ATOMS = (NULL, BOOLEAN, STRING, BINARY, *DIGITS, *FLOATING, DATE, TIMESTAMP)
MAX_DIGITS = 38
EXACT_IN_A_DOUBLE = 15

BEYOND = "BEYOND<<"
"""Marks the failure for a rare value whose answer on Spark no rewrite gives."""

SUBQUERY = "(SELECT ALL "
"""How a subquery within an expression begins, and nothing else does."""

Stack = Sequence[tuple[str, int]]
"""Files and lines, the innermost first."""

_LONG_ENOUGH_TO_NAME = 400
_numbers = itertools.count()


class Unproven(Exception):
    """No test shows that Sail gives Spark's answer for the operation that this names."""

    plan_id: int | None = None
    stack: Stack = ()

    def __init__(self, operation: str, line: int | None = None) -> None:
        """`line` is within SQL text."""
        super().__init__(operation)
        self.line = line


class Mistake(Unproven):
    """Spark too is likely to refuse the plan."""


@dataclass(frozen=True)
class Value:
    sql: str
    type: T.DataType
    constant: Any = None
    """A literal's value in Python."""
    fallible: bool = False
    """Whether it fails on ordinary values, so that it must not be worked out ahead of its guard."""
    nesting: int = 0
    """How many of the calls that Sail is slow to plan lie within each other here."""


def new_name(prefix: str = "c") -> str:
    """`c` is for a column of rows, and `e` for one that stands for an expression."""
    return f"{prefix}{next(_numbers)}_"


def columns_in(sql: str) -> set[str]:
    return set(re.findall(r"\b[ce]\d+_\b", sql))


def fill(template: str, *arguments: Value) -> str:
    """A long argument that is needed twice is bound to a name, lest the text grow exponentially."""
    for place, each in enumerate(arguments):
        if (
            len(each.sql) > _LONG_ENOUGH_TO_NAME
            and SUBQUERY not in each.sql
            and template.count(f"{{{place}}}") > 1
        ):
            name = f"v{place}"
            body = template.replace(f"{{{place}}}", name)
            template = f"get(transform(array({{{place}}}), {name} -> {body}), 0)"
    spelled = {str(place): each.sql for place, each in enumerate(arguments)}
    spelled["*"] = ", ".join(each.sql for each in arguments)
    return re.sub(r"\{(\d+|\*)\}", lambda found: spelled[found[1]], template)


def sealed(value: Value) -> Value:
    """Sail's optimizer rewrites across calls, and not always rightly: beside a constant it drops a
    cast that rounds. It cannot see into `greatest`, which hands a lone argument on at no cost.
    """
    is_filter = value.type == BOOLEAN and SUBQUERY in value.sql  # which must become a join
    if is_filter or value.type == NULL or not is_atom(value.type):
        return value
    return replace(value, sql=f"greatest({value.sql})")


def quoted(text: str) -> str:
    """Escaped so that no text reads as a quote, a template's place or a generated name."""
    return "'" + re.sub(r"[\\'{@\x00]|(?<=\d)_", lambda c: f"\\u{ord(c[0]):04x}", text) + "'"


def beyond(what: str) -> str:
    return f"raise_error(concat('{BEYOND}{what} ', CAST({{0}} AS STRING), '>>'))"


def literal(value: Any, kind: T.DataType) -> Value:
    if value is None:
        return Value("NULL" if kind == NULL else f"CAST(NULL AS {spelled(kind)})", kind)
    if kind == STRING:
        sql = quoted(value)
    elif kind == BINARY:
        sql = f"X'{value.hex()}'"
    elif kind == BOOLEAN or (kind == INT and value >= 0):
        sql = str(value)
    elif kind in (MONTHS, DAYS, MICROSECONDS):
        sql = f"({value}L)"
    elif isinstance(value, dt.date):
        sql = f"{spelled(kind)} '{value}'"
    else:
        text = f"{value:f}" if isinstance(value, Decimal) else repr(value)
        sql = f"CAST('{text}' AS {spelled(kind)})"
    return Value(sql, kind, value)


def spelled(kind: T.DataType) -> str:
    if isinstance(kind, T.ArrayType):
        return f"ARRAY<{spelled(kind.elementType)}>"
    if isinstance(kind, T.MapType):
        return f"MAP<{spelled(kind.keyType)}, {spelled(kind.valueType)}>"
    if isinstance(kind, T.StructType):
        fields = (f"{backquoted(each.name)}: {spelled(each.dataType)}" for each in kind)
        return f"STRUCT<{', '.join(fields)}>"
    return kind.simpleString().upper()


def backquoted(name: str) -> str:
    if re.search(r"[`{@\\]", name):
        raise Unproven(f"the name {name}")
    return f"`{name}`"


def plain(kind: T.DataType) -> T.DataType:
    """With no word on nulls, which the engines infer differently and the contract ignores."""
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(plain(kind.elementType))
    if isinstance(kind, T.MapType):
        return T.MapType(plain(kind.keyType), plain(kind.valueType))
    if isinstance(kind, T.StructType):
        return struct_of([(each.name, plain(each.dataType)) for each in kind])
    if kind not in ATOMS and not isinstance(kind, T.DecimalType):
        raise Unproven(f"the type {spelled(kind)}")
    return kind


def struct_of(fields: Sequence[tuple[str, T.DataType]]) -> T.StructType:
    return T.StructType([T.StructField(name, kind) for name, kind in fields])


def is_exact(kind: T.DataType) -> bool:
    return isinstance(kind, T.IntegralType | T.DecimalType)


def is_atom(kind: T.DataType) -> bool:
    return kind in ATOMS or isinstance(kind, T.DecimalType)


def digits(kind: T.DataType) -> tuple[int, int]:
    """Before and after the point."""
    if isinstance(kind, T.DecimalType):
        return kind.precision - kind.scale, kind.scale
    return DIGITS[kind], 0


def decimal_of(whole: int, scale: int) -> T.DecimalType:
    return T.DecimalType(min(whole + scale, MAX_DIGITS), min(scale, MAX_DIGITS))


def widest(kinds: Sequence[T.DataType]) -> T.DataType:
    """The type in which Spark's ANSI mode compares or mixes these."""
    return reduce(_wider, [NULL, *kinds])


def _wider(one: T.DataType, other: T.DataType) -> T.DataType:
    pair = (one, other)
    if one == other or NULL in pair:
        return other if one == NULL else one
    if one in DIGITS and other in DIGITS:
        return max(pair, key=DIGITS.__getitem__)
    if all(map(is_exact, pair)):
        return decimal_of(*map(max, digits(one), digits(other)))
    if all(isinstance(each, T.NumericType) for each in pair):
        return DOUBLE
    if DATE in pair and TIMESTAMP in pair:
        return TIMESTAMP
    if STRING in pair and is_atom(rest := other if one == STRING else one):
        return LONG if rest in DIGITS else DOUBLE if isinstance(rest, T.NumericType) else rest
    if isinstance(one, T.ArrayType) and isinstance(other, T.ArrayType):
        return T.ArrayType(_wider(one.elementType, other.elementType))
    if isinstance(one, T.StructType) and isinstance(other, T.StructType):  # noqa: SIM102
        if one.names == other.names:
            return struct_of([(a.name, _wider(a.dataType, other[a.name].dataType)) for a in one])
    raise Unproven(f"mixing {spelled(one)} with {spelled(other)}")


def comparable(value: Value) -> Value:
    """As a key to group, sort or compare by. To Spark all NaNs are one value, as are both zeros."""
    if value.type in FLOATING:
        zero, nan = (literal(each, value.type).sql for each in (0.0, float("nan")))
        return Value(f"nanvl({value.sql} + {zero}, {nan})", value.type, None, value.fallible)
    if not is_plain_key(value.type):
        raise Unproven(f"comparing {spelled(value.type)}")
    return value


def is_plain_key(kind: T.DataType) -> bool:
    if isinstance(kind, T.ArrayType):
        return is_plain_key(kind.elementType)
    if isinstance(kind, T.StructType):
        return all(is_plain_key(each.dataType) for each in kind)
    return is_atom(kind) and kind not in FLOATING
