"""Rewrites for conditions and comparisons."""

import re
from collections.abc import Callable

from pyspark.sql.types import DataType

from job.framework.engines.proof import values as V
from job.framework.engines.proof.casts import cast
from job.framework.engines.proof.values import Value

_FEW = 6
_ZEROS: dict[DataType, str] = {V.DATE: "DATE '1970-01-01'", V.TIMESTAMP: "timestamp_micros(0L)"}
MIRRORED = {"=": "=", "==": "==", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


def case(*arguments: Value) -> str:
    # Sail turns a CASE of booleans into ANDs and ORs, and then works out every branch.
    as_number = arguments[1].type == V.BOOLEAN and any(each.fallible for each in arguments)
    result = "CAST({{{}}} AS INT)" if as_number else "{{{}}}"
    tests = (f"WHEN {{{n}}} THEN {result.format(n + 1)}" for n in range(0, len(arguments) - 1, 2))
    otherwise = f" ELSE {result.format(len(arguments) - 1)}" * (len(arguments) % 2)
    text = f"CASE {' '.join(tests)}{otherwise} END"
    return f"CAST({text} AS BOOLEAN)" if as_number else text


def coalesce(first: Value, *rest: Value) -> str:
    """Sail writes the first argument out twice. Named twice here, a long one is bound instead."""
    if rest and first.sql.count("coalesce(") > _FEW:
        others = ", ".join(f"{{{n}}}" for n in range(1, len(rest) + 1))
        return f"CASE WHEN {{0}} IS NULL THEN coalesce({others}) ELSE {{0}} END"
    return "coalesce({*})"


def junction(word: str) -> Callable[[Value, Value], str]:
    """A right side that can fail is worked out only where the left one does not decide."""
    decided = "NOT {0} THEN 0" if word == "AND" else "{0} THEN 1"
    both = f"({{0}} {word} {{1}})"
    lazy = f"CAST(CASE WHEN {decided} ELSE CAST({both} AS INT) END AS BOOLEAN)"
    return lambda _, right: lazy if right.fallible else both


def by_keys(template: str) -> Callable[..., str]:
    """The template on arguments whose NaNs are made one."""

    def rewrite(*arguments: Value) -> str:
        keys = (Value(f"{{{n}}}", each.type) for n, each in enumerate(arguments))
        return V.fill(template, *map(V.comparable, keys))

    return rewrite


def column_first(operator: str, left: Value, right: Value) -> tuple[str, list[Value]]:
    """Sail merges `3 <= n AND 3 < n` wrongly, and any expression may turn out to be a constant.

    It would put two bare names in an order of its own.
    """
    if re.fullmatch(r"c\d+_", right.sql) and not re.fullmatch(r"c\d+_", left.sql):
        operator, left, right = MIRRORED[operator], right, left
    return operator, [left, V.sealed(right) if re.fullmatch(r"e\d+_", right.sql) else right]


def same_or_both_null(left: Value, right: Value) -> str:
    """As plain keys. In a join by `<=>`, Sail lets nulls match in every other key too."""
    if not V.columns_in(left.sql) or not V.columns_in(right.sql):
        return by_keys("({0} <=> {1})")(left, right)
    zero = _ZEROS.get(left.type, f"CAST('0' AS {V.spelled(left.type)})")
    values = f"coalesce({{0}}, {zero}) = coalesce({{1}}, {zero})"
    return f"(({{0}} IS NULL) = ({{1}} IS NULL) AND {by_keys(values)(left, right)})"


def is_in(*arguments: Value) -> str:
    listed = ", ".join(f"{{{n}}}" for n in range(1, len(arguments)))
    return by_keys(f"({{0}} IN ({listed}))")(*arguments)


def null_if(*pair: Value) -> str:
    kind = V.widest([each.type for each in pair])
    one, other = (V.comparable(cast(Value(f"{{{n}}}", pair[n].type), kind)).sql for n in (0, 1))
    return f"CASE WHEN {one} = {other} THEN NULL ELSE {{0}} END"


def strictly(template: str) -> Callable[..., str]:
    """Null if any argument is."""

    def rewrite(*arguments: Value) -> str:
        known = [f"{{{n}}} IS NOT NULL" for n, it in enumerate(arguments) if it.constant is None]
        return f"CASE WHEN {' AND '.join(known)} THEN {template} END" if known else template

    return rewrite
