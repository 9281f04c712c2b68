"""Totals over whole partitions, as a grouping that is joined back to its rows.

For such a window Sail holds every row in memory, and it is slow to begin each partition.
"""

import re
from dataclasses import replace

from job.framework.engines.proof import values as V
from job.framework.engines.proof.expressions import Context, Layer, Stage
from job.framework.engines.proof.relations import Relation, Unjoined, grouped
from job.framework.engines.proof.windows import TOTAL

DERIVED = "derived"
"""How the name begins of a view whose rows another plan makes."""

# Ties may fall otherwise at a second reading, and a sum of doubles may end in another digit.
_UNSTEADY = re.compile(rf" (OVER|LIMIT|OFFSET|GROUP BY) |{re.escape(V.SUBQUERY)}|FROM {DERIVED}")
_MOST_JOINS = 4  # each reads the rows again, where windows share a sort
_ONE_KEY = "rand() < 2D"  # in a join with no key, Sail may make a batch of each row


def windowed(source: Relation, stage: Stage, top: Layer, context: Context) -> Relation:
    """The stage's windows over `source`, and `top` over those.

    No join comes above a window: it would undo the sort by which windows agree on ties.
    """
    sql, left = stage.below(source.sql), Layer(stage.calls)
    if stage.places or context.outer or not (plain := _unjoined(source, stage)):
        return replace(source, sql=top.over(left.over(sql)))
    rows = _with_known(plain.sql, stage.keys, stage.given, stage.arguments)
    partitions = list(_totals(stage.calls, V.columns_in(rows)).items())[: plain.joins_left]
    for keys, totals in partitions:
        sql = _joined(sql, rows, keys, totals)
        left = Layer({call: name for call, name in left.items() if name not in totals.values()})
    sql = top.over(left.over(sql))
    plain = Unjoined(_with_known(plain.sql, top), sql, plain.joins_left - len(partitions))
    return replace(source, sql=sql, unjoined=None if left else plain)


def _unjoined(source: Relation, stage: Stage) -> Unjoined | None:
    if source.unjoined and source.unjoined.joined == source.sql:
        return source.unjoined
    # Rows with no weight are few, or their plan is only inspected and should show its windows.
    if stage.calls and source.weight and not _UNSTEADY.search(source.sql):
        return Unjoined(source.sql, source.sql, _MOST_JOINS)
    return None


def _with_known(rows: str, *layers: Layer) -> str:
    """With those expressions of the layers that need nothing but these rows."""
    for layer in layers:
        known = V.columns_in(rows)
        own = {it: name for it, name in layer.items() if V.columns_in(it) <= known}
        rows = Layer({it: name for it, name in own.items() if V.SUBQUERY not in it}).over(rows)
    return rows


def _totals(calls: Layer, known: set[str]) -> dict[str, Layer]:
    """As a grouping's aggregates, by their keys."""
    partitions: dict[str, Layer] = {}
    for call, name in calls.items():
        if (found := TOTAL.fullmatch(call)) and V.columns_in(call) <= known:
            partitions.setdefault(found["keys"] or "", Layer())[found["aggregate"]] = name
    return partitions


def _joined(sql: str, rows: str, listed_keys: str, totals: Layer) -> str:
    """The totals are hidden: Sail would join by a filter that equates one, and not by the keys."""
    made, fence, names = Layer(), Layer(), list(totals.values())
    keys = listed_keys.split(", ") if listed_keys else [made.add(_ONE_KEY)]
    groups = grouped(made.over(rows), Stage(calls=totals), keys, None)
    copies = Layer({each: V.new_name("e") for each in (*keys, *names)})
    same = " AND ".join(f"{copies[key]} <=> {key}" for key in keys)
    sides = f"(SELECT {', '.join(copies.listed())} FROM ({groups})) JOIN ({made.over(sql)})"
    hidden = Layer({f"CASE WHEN {fence.always()} THEN {copies[it]} END": it for it in names})
    return hidden.over(fence.over(f"SELECT * FROM {sides} ON {same}"))
