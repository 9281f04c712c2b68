"""Which windows are proven, and how their orders and frames are spelled for Sail."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql.types import ArrayType, DataType

from job.framework.engines.proof import values as V
from job.framework.engines.proof.rules import Rule
from job.framework.engines.proof.syntax import Call, Order, Window
from job.framework.engines.proof.values import Unproven, Value

_BY_POSITION = ("row_number", "ntile", "lag", "lead")
_PICKS = {"first": "min_by", "first_value": "min_by", "last": "max_by", "last_value": "max_by"}
_SO_FAR = ("RANGE", None, 0)
_KEYS = r"(?:[ce]\d+_(?:, )?)+"
TOTAL = re.compile(
    r"(?P<aggregate>(count|sum|avg|min|max|stddev_\w+|var_\w+)\(\w+\)) "
    rf"OVER \((PARTITION BY (?P<keys>{_KEYS}) )?\)"
)
"""Over a whole partition, and with no regard to the order of its rows."""
_POSITIONAL = re.compile(
    r"\b(row_number|rank|lag|lead)\((\w*)((?:, \d+)?)\) "
    rf"OVER \(PARTITION BY ({_KEYS}) ORDER BY ([^)]+)\)"
)


def rules_over(
    window: Window, keys: Sequence[Value], call: Call, rules: Sequence[Rule]
) -> list[Rule]:
    """Those that hold over this window, which is ordered by `keys`."""
    kind, lower, upper = window.frame or (_SO_FAR if keys else ("ROWS", None, None))
    ignores_ties = call.name in _BY_POSITION or (kind == "ROWS" and bool(call.arguments))
    for key in (each.type for each in keys):
        # Sail fails on the others, and mistakes which arrays tie.
        item = key.elementType if isinstance(key, ArrayType) and ignores_ties else key
        if not _ranks_rightly(item):
            raise Unproven(f"a window that is ordered by {V.spelled(key)}")
    place = "growing" if lower is None else "sliding"
    if "window" in rules[0].places:
        ranks_so_far = window.frame == ("ROWS", None, 0) and not call.arguments
        place = "window" if keys and (not window.frame or ranks_so_far) else ""
    elif kind == "RANGE" and (lower or upper):
        if [each.type for each in keys] not in ([V.INT], [V.LONG]):
            raise Unproven("a window's range over anything but one integer")
    elif not keys and (lower, upper) != (None, None):
        place = ""
    if not (rules := [each for each in rules if place in each.places]):
        raise Unproven(f"{call.name}() over this window")
    return rules


def _ranks_rightly(key: DataType) -> bool:
    return V.is_atom(key) and key != V.BINARY


def partition_by(keys: Sequence[Value]) -> str:
    """Brackets keep a key from `in_buckets` if it cannot be ranked by, or hashed."""
    names = (x.sql if _ranks_rightly(x.type) and x.type != V.NULL else f"({x.sql})" for x in keys)
    return f"PARTITION BY {', '.join(dict.fromkeys(names))} " * bool(keys)


def open_to_filters(plan: str, tests: Sequence[str]) -> str:
    """Keeps a window from `in_buckets` if one of these later tests is of its keys alone.

    That then runs first, as on Spark, and may guard the window's arguments.
    """
    tested = list(filter(None, map(V.columns_in, tests)))

    def spelled(found: re.Match[str]) -> str:
        keys = found[1].split(", ")
        is_tested = any(each <= set(keys) for each in tested)
        return f"PARTITION BY ({'), ('.join(keys)}) ORDER" if is_tested else found[0]

    return re.sub(rf"PARTITION BY ({_KEYS}) ORDER", spelled, plan)


def in_buckets(plan: str) -> str:
    """Sail is slow to begin a partition, so many keys share one, and each keeps to its own rows.

    Not beside another kind of window, or another sort of the same keys, which must agree on ties.
    """
    calls = _POSITIONAL.findall(plan)
    sorts = {(frozenset(V.columns_in(keys)), order) for *_, keys, order in calls}
    if len(calls) < plan.count(" OVER (") or len(dict(sorts)) < len(sorts):
        return plan
    return _POSITIONAL.sub(lambda call: _in_a_bucket(*call.groups()), plan)


def _in_a_bucket(name: str, argument: str, offset: str, keys: str, order: str) -> str:
    bucket = f"PARTITION BY hash({keys}) % 512 ORDER BY {keys}"
    over = f"OVER ({bucket}, {order})"
    if not argument:
        return f"({name}() {over} - rank() OVER ({bucket}) + 1)"
    same = " AND ".join(f"{name}({key}{offset}) {over} <=> {key}" for key in keys.split(", "))
    return f"CASE WHEN {same} THEN {name}({argument}{offset}) {over} END"


def fills_gaps(call: Call, window: Window) -> bool:
    """The first or last known value of a frame that reaches an end of its partition."""
    kind, lower, upper = window.frame or _SO_FAR
    skips_nulls = [getattr(each, "constant", None) for each in call.arguments[1:]] == [True]
    return (
        call.name in _PICKS and skips_nulls and (lower is None or (kind, upper) == ("ROWS", None))
    )


def by_place(call: Call, window: Window, place: Value) -> tuple[Call, Window]:
    """As the known value with the least or greatest place. Sail would search each row's frame.

    Rows are counted by their places too, as ties may have moved. A frame that shrinks is mirrored.
    """
    kind, lower, upper = window.frame or _SO_FAR
    value = call.arguments[0]
    picked = Call(_PICKS[call.name], [value, Call("when", [Call("isnotnull", [value]), place])])
    if lower is not None:
        return picked, Window(window.partition, [Order(place, True)], (kind, None, -lower))
    counts_rows = kind == "ROWS" and upper is not None
    return picked, replace(window, order=[*window.order, *[Order(place)] * counts_rows])


def one_way(key: Value, order: Order) -> Value:
    """Sail would run backwards over rows that it knows to be in the opposite order."""
    return replace(key, sql=f"least({key.sql}{f', {key.sql}' * order.descending})")


def frames(window: Window) -> list[str]:
    """The frame, and then that of the rows whose key is null, if they need their own.

    Their range includes each other, but Sail does not wait for those in a later batch.
    """
    kind, lower, upper = window.frame or _SO_FAR
    uppers = [upper, 0] if kind == "RANGE" and (upper or 0) < 0 else [upper]
    start = _bound(lower, "PRECEDING")
    return [f"{kind} BETWEEN {start} AND {_bound(each, 'FOLLOWING')}" for each in uppers]


def _bound(offset: int | None, side: str) -> str:
    if not offset:
        return f"UNBOUNDED {side}" if offset is None else "CURRENT ROW"
    return f"{abs(offset)} {'PRECEDING' if offset < 0 else 'FOLLOWING'}"
