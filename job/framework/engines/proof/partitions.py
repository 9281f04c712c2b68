"""Aggregates over whole partitions, as a grouping that is joined back to its rows.

For such a window Sail holds every row in memory, and it is slow to begin each partition.
"""

import re
from dataclasses import replace

from job.framework.engines.proof import values as V
from job.framework.engines.proof.conditions import without_empty_batches
from job.framework.engines.proof.expressions import Context, Layer, Stage
from job.framework.engines.proof.relations import ONLY_A_FENCE, Relation, Steady, grouped
from job.framework.engines.proof.windows import WHOLE_PARTITION

DERIVED = "derived"
"""How the name begins of a view whose rows another plan makes."""

# Ties may fall otherwise at a second reading, and a sum of doubles may end in another digit.
_UNSTEADY = re.compile(rf" (OVER|LIMIT|OFFSET|GROUP BY) |{re.escape(V.SUBQUERY)}|FROM {DERIVED}")
_MOST_JOINS = 4  # each reads the rows again, where windows share a sort


def windowed(source: Relation, stage: Stage, top: Layer, context: Context) -> Relation:
    """With the stage's calls, and above them `top`."""
    sql, calls = stage.below(source.sql), Layer(stage.calls)
    steady = source.steady if source.steady and source.steady.of == source.sql else None
    # A plan with no weight is only looked at, and should show its windows as they were written.
    if calls and source.weight and not (steady or context.outer or _UNSTEADY.search(source.sql)):
        steady = Steady(source.sql, source.sql)
    if not steady:
        return replace(source, sql=top.over(calls.over(sql)))
    rows = _with_known(steady.rows, stage.keys, stage.given, stage.arguments)
    partitions = list(_by_partition(calls, V.columns_in(rows)).items())
    partitions = partitions[: _MOST_JOINS - steady.joins]
    for keys, own in partitions:
        totals = Stage(calls=Layer({call.partition(" OVER ")[0]: calls.pop(call) for call in own}))
        totals.once = {name: it for name, it in stage.once.items() if name in totals.calls.values()}
        sql = _joined(grouped(rows, totals, keys, None), list(totals.calls.values()), keys, sql)
    sql = top.over(calls.over(sql))
    steady = Steady(sql, _with_known(steady.rows, top), steady.joins + len(partitions))
    return replace(source, sql=sql, steady=steady)


def _with_known(rows: str, *layers: Layer) -> str:
    """Those expressions of the layers that need nothing but these rows."""
    for layer in layers:
        known = V.columns_in(rows)
        own = {it: name for it, name in layer.items() if V.columns_in(it) <= known}
        rows = Layer({it: name for it, name in own.items() if V.SUBQUERY not in it}).over(rows)
    return rows


def _by_partition(calls: Layer, known: set[str]) -> dict[tuple[str, ...], list[str]]:
    partitions: dict[tuple[str, ...], list[str]] = {}
    for call in calls:
        if (found := WHOLE_PARTITION.search(call)) and V.columns_in(call) <= known:
            partitions.setdefault(tuple(sorted(V.columns_in(found[0]))), []).append(call)
    return partitions


def _joined(totals: str, names: list[str], keys: tuple[str, ...], rows: str) -> str:
    """The totals are hidden: Sail would join by a filter that equates one, and not by the keys."""
    copies, fence = Layer({each: V.new_name("e") for each in (*keys, *names)}), Layer()
    totals = f"SELECT {', '.join(copies.listed())} FROM ({totals}{ONLY_A_FENCE * (not keys)})"
    same = " AND ".join(f"{copies[key]} <=> {key}" for key in keys)
    sql = f"SELECT * FROM ({totals}) JOIN ({rows}) ON {same or 'true'}"
    hidden = Layer({f"CASE WHEN {fence.always()} THEN {copies[it]} END": it for it in names})
    return hidden.over(fence.over(sql if keys else without_empty_batches(sql)))
