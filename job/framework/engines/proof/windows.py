"""Which windows are proven, and how their orders and frames are spelled for Sail."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql.types import ArrayType

from job.framework.engines.proof import values as V
from job.framework.engines.proof.rules import Rule
from job.framework.engines.proof.syntax import Call, Order, Window
from job.framework.engines.proof.values import Unproven, Value

_BY_POSITION = ("row_number", "ntile", "lag", "lead")
_SO_FAR = ("RANGE", None, 0)


def rules_over(
    window: Window, keys: Sequence[Value], call: Call, rules: Sequence[Rule]
) -> list[Rule]:
    """Those that hold over this window, which is ordered by `keys`."""
    kind, lower, upper = window.frame or (_SO_FAR if keys else ("ROWS", None, None))
    ignores_ties = call.name in _BY_POSITION or (kind == "ROWS" and bool(call.arguments))
    for key in (each.type for each in keys):
        # Sail fails on the others, and mistakes which arrays tie.
        item = key.elementType if isinstance(key, ArrayType) and ignores_ties else key
        if not V.is_atom(item) or item == V.BINARY:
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
