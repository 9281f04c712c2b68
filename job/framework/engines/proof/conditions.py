"""Filters and joins, whose conditions Sail must not run ahead of their guards."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, permutations

from job.framework.engines.proof import values as V
from job.framework.engines.proof.expressions import (
    Context,
    Layer,
    Scope,
    Stage,
    stored_key,
)
from job.framework.engines.proof.names import Column, named
from job.framework.engines.proof.relations import (
    GROUPED,
    Relation,
    disguised,
    grouped,
    stored_names,
)
from job.framework.engines.proof.syntax import Call, Node, Subquery, joined_by
from job.framework.engines.proof.values import Value, columns_in
from job.framework.engines.proof.windows import open_to_filters

_LOOKUPS = ("LEFT SEMI", "LEFT ANTI")
_MIRRORED = {"LEFT": "RIGHT", "RIGHT": "LEFT", "LEFT SEMI": "RIGHT SEMI", "LEFT ANTI": "RIGHT ANTI"}


def where(source: Relation, condition: Node, context: Context) -> Relation:
    return _kept(source, condition, source.scope(context))


def _kept(source: Relation, condition: Node, scope: Scope) -> Relation:
    is_product = " CROSS JOIN " in source.sql
    tests, (sql,), guards = _conjuncts(
        condition, scope, [source], may_join=is_product or bool(scope.context.outer)
    )
    sql = f"{open_to_filters(_open(sql, source), guards[len(source.guards) :])} WHERE {tests}"
    if is_product or V.SUBQUERY in tests:
        sql = _without_empty_batches(sql)
    return replace(source, sql=sql, guards=guards)


def _open(sql: str, source: Relation) -> str:
    """Only within one FROM does Sail reorder tables, to spare a product that no key links."""
    return sql if sql == source.product else f"SELECT * FROM ({sql})"


def witnesses(
    source: Relation, condition: Node, scope: Scope, seekers: Sequence[str] = ()
) -> tuple[Relation, Node]:
    """For a lookup by these columns or an outer query's: the rows that it can tell apart.

    And what is left of the condition, which ties them to the rows that seek.
    """

    def is_tied(node: Node) -> bool:
        sql = scope.value(_in_a_filter(node, top=True)).sql
        return scope.context.is_correlated(sql) or not columns_in(sql).isdisjoint(seekers)

    def stored(node: Node) -> Node:
        if is_tied(node) or not V.is_atom((value := scope.value(node)).type):
            return node
        return stored_key(value, layer)

    tests, layer = list(_split(condition)), Layer()
    if scope.context.is_correlated(source.sql) or not any(map(is_tied, tests)):
        return source, condition
    if own := [each for each in tests if not is_tied(each)]:
        source = _kept(source, joined_by("and", own), scope)
    ties = [
        replace(each, arguments=list(map(stored, each.arguments)))
        if isinstance(each, Call) and _equates_columns(each, scope)
        else each
        for each in filter(is_tied, tests)
    ]
    condition = joined_by("and", ties)
    return without_repeats(source, _test(condition, scope).sql, layer), condition


def without_repeats(source: Relation, used: str, computed: Layer) -> Relation:
    """For a lookup by these keys and the columns that this SQL uses; others are then out of reach.

    Sail goes through every match where the first would do, which takes rows times repeats.
    """
    names = columns_in(used)
    values = (each.value for each in chain(source.columns, source.joined, *source.dropped))
    plain = {each.sql: V.is_plain_key(each.type) for each in values if each.sql in names}
    keys, sql = [*plain, *computed.values()], computed.over(source.sql)
    if not keys:
        return source
    if all(plain.values()):
        sql = grouped(sql, Stage(), keys, None)
        source = replace(source, weight=source.weight * GROUPED)
    # Sail would copy a filter on the seeker's key to this side's, and run it ahead of its guard.
    return replace(source, sql=disguised(sql, keys, keys), order=(), guards=())


def _without_empty_batches(sql: str) -> str:
    """A join with no key may give one, on which Sail raises any error whose text is constant."""
    fence = Layer()
    always = fence.always()
    return f"SELECT * FROM ({fence.over(sql)}) WHERE {always}"


def join(
    left: Relation,
    right: Relation,
    how: str,
    on: Node | None,
    using: Sequence[str],
    context: Context,
) -> Relation:
    shared, mark = {each.origin[:2] for each in left.columns if each.origin}, (V.new_name(),)
    apart = [replace(c, origin=c.origin + mark * (c.origin[:2] in shared)) for c in right.columns]
    right = replace(right, columns=apart)
    pairs = [[named(name, side.columns) for side in (left, right)] for name in using]
    columns, joined = [*left.columns, *right.columns], [*left.joined, *right.joined]
    if pairs:
        on = joined_by("and", [Call("=", [one.value, other.value]) for one, other in pairs])
    scope = Scope(context, [columns, joined])
    if on and how in _LOOKUPS:
        right, on = witnesses(right, on, scope, left.reachable)
    tests, sides, guards = _conjuncts(
        on or V.literal(True, V.BOOLEAN), scope, [left, right], may_join=True
    )
    weight = left.weight + right.weight * (how not in _LOOKUPS)
    if how == "INNER" and not on:
        sql = f"{_open(sides[0], left)} CROSS JOIN ({right.sql})"
        return Relation(sql, columns, joined, guards=guards, product=sql, weight=weight)
    if how == "INNER" and sides[0] == left.product:
        sql = f"{sides[0]} JOIN ({sides[1]}) ON {tests}"
    elif left.weight > right.weight:  # Sail holds the first side in memory, and streams the other
        sql = f"SELECT * FROM ({sides[1]}) {_MIRRORED.get(how, how)} JOIN ({sides[0]}) ON {tests}"
    else:
        sql = f"SELECT * FROM ({sides[0]}) {how} JOIN ({sides[1]}) ON {tests}"
    if not (on and _has_key(on, scope, left)):
        sql = _without_empty_batches(sql)
    if how in _LOOKUPS:
        columns, joined = list(left.columns), list(left.joined)
    if padded := {"LEFT": [right], "RIGHT": [left], "FULL": [left, right]}.get(how):
        own = [each for side in padded for each in (*side.columns, *side.joined)]
        sql = disguised(sql, stored_names(own), stored_names([*columns, *joined]))
    layer, keys = Layer(), [pair[how == "RIGHT"] for pair in pairs]
    if how == "FULL":
        keys = [Column(a.name, scope.value(Call("coalesce", [a.value, b.value]))) for a, b in pairs]
        keys = [each.stored_as(layer.add(each.value.sql)) for each in keys]
    paired = [each for pair in pairs for each in pair if each in columns]
    rest = [each for each in columns if each not in paired]
    joined += [each for each in paired if each not in keys]
    if how == "RIGHT":  # a column that both sides descend from stands for the left one
        keys = [replace(b, origin=()) if a.origin[:2] == b.origin[:2] else b for a, b in pairs]
    guards = guards if how == "INNER" else []
    return Relation(layer.over(sql), keys + rest, joined, guards=guards, weight=weight)


def _conjuncts(
    condition: Node, scope: Scope, sources: Sequence[Relation], *, may_join: bool
) -> tuple[str, list[str], list[str]]:
    """The condition, the sources as it needs them, and the guards of its result.

    Sail may merge and reorder conditions, so one that can fail repeats those before it. It also
    asks for a random number from above a source's own filters, which it seldom passes.
    """
    fences = [Layer() for _ in sources]
    filtered = [fence for fence, it in zip(fences, sources, strict=True) if " WHERE " in it.sql]
    tables = [set(each.reachable) for each in sources if " CROSS JOIN " not in each.sql]
    tests: list[str] = []
    keys: list[str] = []
    guards = [guard for each in sources for guard in each.guards]
    for node in _split(condition):
        value = _test(node, scope)
        links = may_join and not any(columns_in(value.sql) <= each for each in tables)
        must_stay_bare = V.SUBQUERY in value.sql or (links and _equates_columns(node, scope))
        if value.fallible and may_join:
            tests += _shared_keys(node, scope)
        if value.fallible and (filtered or guards) and not must_stay_bare:
            passed = [*map(Layer.always, filtered), *guards]
            cases = " ".join(f"WHEN ({each}) IS NOT TRUE THEN 0" for each in passed)
            tests.append(f"CASE {cases} ELSE CAST({value.sql} AS INT) END = 1")
        else:
            tests.append(value.sql)
        if not must_stay_bare and not scope.context.is_correlated(value.sql):
            guards.append(value.sql)
        if must_stay_bare and V.SUBQUERY not in value.sql and not scope.context.outer:
            keys.append(value.sql)
    sides = [each.sql for each in sources]
    if keys and fences[0] and sides == [sources[0].product]:  # Sail orders its joins by these
        sides = [f"{sides[0]} WHERE {' AND '.join(keys)}"]
    return " AND ".join(tests), list(map(Layer.over, fences, sides)), guards


def _test(node: Node, scope: Scope) -> Value:
    return scope.condition(_in_a_filter(node, top=True))


def _equates_columns(node: Node, scope: Scope) -> bool:
    return (
        isinstance(node, Call)
        and node.name in ("=", "==", "<=>")
        and all(columns_in(scope.value(each).sql) for each in node.arguments)
    )


def _has_key(on: Node, scope: Scope, left: Relation) -> bool:
    """An equality with only the left side's columns in one half, and none of them in the other."""
    own = set(left.reachable)
    return any(
        one <= own and not other & own
        for each in _split(on)
        if isinstance(each, Call) and _equates_columns(each, scope)
        for one, other in permutations(columns_in(scope.value(it).sql) for it in each.arguments)
    )


def _shared_keys(node: Node, scope: Scope) -> list[str]:
    """The equalities in every branch of an OR, which Sail cannot see once a branch can fail."""
    branches = []
    for branch in _split(node, "or"):
        keys = (_in_a_filter(each) for each in _split(branch) if _equates_columns(each, scope))
        branches.append([it.sql for it in map(scope.value, keys) if not it.fallible])
    return [key for key in branches[0] if all(key in each for each in branches)]


def _split(node: Node, word: str = "and") -> Iterator[Node]:
    if isinstance(node, Call) and node.name == word:
        for each in node.arguments:
            yield from _split(each, word)
    else:
        yield node


def _in_a_filter(node: Node, *, top: bool = False) -> Node:
    """Marks the conditions for which null may be taken as false, as Sail's optimizer takes it."""
    match node:
        case Subquery():
            return replace(node, filters=True)
        case Call("not", [Subquery() as child]) if top or child.exists:
            return Call("not", [replace(child, filters=True, negated=True)])
        case Call("and" | "or", arguments):
            return replace(node, arguments=[_in_a_filter(each) for each in arguments], filters=True)
        case Call(
            "=" | "==" | "<=>" | "equal_null" | "<" | "<=" | ">" | ">=" | "isnull" | "isnotnull"
        ):
            return replace(node, filters=True)
    return node
