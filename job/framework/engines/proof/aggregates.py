"""Rewrites for aggregates, but for those of decimals."""

from collections.abc import Callable

from pyspark.sql import types as T

from job.framework.engines.proof import values as V
from job.framework.engines.proof.casts import cast
from job.framework.engines.proof.values import Value

_ITEMS = "filter(@array_agg[{0}], x -> x IS NOT NULL)"
# Sail takes a row that leaves a window off the total, which loses a double's small digits.
_TOTAL = "aggregate(@array_agg[coalesce({0}, 0D)], 0D, (total, x) -> total + x)"
SLIDING_SUM = f"CASE WHEN @count[{{0}}] > 0 THEN {_TOTAL} END"
SLIDING_AVERAGE = f"{_TOTAL} / nullif(@count[{{0}}], 0)"
SLIDING_AVERAGE_OF_INTEGERS = (
    "CAST(@sum[CAST({0} AS DECIMAL(19,0))] AS DOUBLE) / nullif(@count[{0}], 0)"
)
# Which tells a null in that row from there being no such row.
OFFSET_OR_DEFAULT = "CASE WHEN @{name}[true; {1}] THEN @{name}[{0}; {1}] ELSE {2} END"


def offset_or_constant(value: Value, _: Value, default: Value) -> str:
    return OFFSET_OR_DEFAULT.replace("{2}", cast(default, value.type).sql)


def extreme(name: str) -> Callable[[Value], str]:
    """Within groups, Sail loses a NaN, and starts from the largest finite number."""

    def rewrite(value: Value) -> str:
        nan, inf, low = (V.literal(float(each), value.type).sql for each in ("nan", "inf", "-inf"))
        kind = (
            f"@{name}[2 * CAST(isnan({{0}}) AS INT) + CAST(nanvl({{0}}, {inf}) = {inf} AS INT) - "
        )
        kind += f"CAST({{0}} = {low} AS INT)]"
        finite = f"@{name}[CASE WHEN NOT isnan({{0}}) THEN {{0}} END]"
        specials = (f"WHEN {kind} = {n} THEN {it}" for n, it in [(3, nan), (1, inf), (-1, low)])
        return f"CASE {' '.join(specials)} ELSE {finite} END"

    return rewrite


def foremost(*, ascending: bool) -> str:
    """Of structs, in which Sail's own min and max put a null field last."""
    return f"get(sort_array({_ITEMS}, {ascending}), 0)"


def collected(*, distinct: bool) -> Callable[[Value], Value]:
    def rewrite(value: Value) -> Value:
        # Sail's own order of a set changes from run to run.
        items = "sort_array(@collect_set[{0}])" if distinct else _ITEMS
        kind = T.ArrayType(value.type)
        return Value(f"coalesce({items}, CAST(array() AS {V.spelled(kind)}))", kind)

    return rewrite


def percentile(value: Value, fraction: Value | None = None, *_: Value) -> str:
    share = V.literal(float(fraction.constant) if fraction else 0.5, V.DOUBLE).sql
    key = V.comparable(Value("{0}", value.type)).sql
    items = f"sort_array({_ITEMS.replace('{0}', key)})"
    place = f"(CAST(nullif(@count[{{0}}], 0) - 1 AS DOUBLE) * {share})"
    low, high = (f"get({items}, CAST({side}({place}) AS INT))" for side in ("floor", "ceil"))
    between = f"(ceil({place}) - {place}) * {low} + ({place} - floor({place})) * {high}"
    return f"CASE WHEN {low} = {high} THEN {low} ELSE {between} END"
