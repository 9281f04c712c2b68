"""SELECT: the items of a projection, with the rows, groups, windows and pivots that they make."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import types as T

from job.framework.engines.proof import nested
from job.framework.engines.proof import values as V
from job.framework.engines.proof.expressions import Context, Layer, Scope, Stage, sort_key
from job.framework.engines.proof.names import Column
from job.framework.engines.proof.partitions import windowed
from job.framework.engines.proof.relations import GROUPED, Relation, disguised, grouped
from job.framework.engines.proof.rules import match
from job.framework.engines.proof.syntax import Alias, Call, Cast, Name, Node, Order, Star, name_of
from job.framework.engines.proof.table import RULES
from job.framework.engines.proof.values import Unproven, Value, columns_in, comparable

# Sail would move a filter on a constant below a grand total, whose one row then stays.
# The brackets tell it from a limit that drops rows.
_ONLY_A_FENCE = " LIMIT (1)"
_PIVOTED = ("count", "sum", "avg", "mean", "min", "max", "first", "last")


def select(
    source: Relation,
    items: Sequence[Node | Column],
    context: Context,
    keys: Sequence[Node] | None = None,
    sets: Sequence[Sequence[int]] | None = None,
    having: Node | None = None,
    order: Sequence[Order] = (),
) -> Relation:
    """Grouping, then windows, then the items. An aggregate with no keys makes one group."""
    written = items
    if keys is None and not having:
        source, items = _generated(source, items, context)
    rows, groups, windows = source.own_scope(context), Stage(), Stage()
    given = [rows.value(key) for key in keys or []]
    if sets and any(key.constant is not None for key in given):
        raise Unproven("a constant among grouping sets")
    if sets and len({key.sql for key in given}) != len({name_of(it).lower() for it in keys or []}):
        raise Unproven("a column and its copy among grouping sets")
    named = [_stored(comparable(key), groups.arguments) for key in given]
    by_sql = {key.sql: name for key, name in zip(given, named, strict=True)}
    scope = Scope(context, rows.columns, rows, by_sql, groups, windows, bool(source.order))
    outputs: list[Column] = []
    aliases = [each for each in items if isinstance(each, Column)]  # such as `explode` made
    for item in items:
        outputs += _outputs(item, replace(scope, columns=[*scope.columns, aliases]))
        aliases += outputs[-1:] if isinstance(item, Alias) else []
    key_columns = [each for each in source.columns if each.value.sql in by_sql]
    after = replace(scope, columns=[key_columns, outputs, *scope.columns], windows=None)
    tests = [_on_groups(after.condition(having), groups)] if having else []
    top, sql = Layer(), source.sql
    last = replace(scope, columns=[outputs, *scope.columns])
    sort_keys = [sort_key(last.value(each.child), each, top) for each in order]
    columns = [replace(each, value=_stored(each.value, top)) for each in outputs]
    dropped = [source.columns, source.joined, *source.dropped]
    result = replace(source, columns=columns, joined=(), dropped=dropped)
    if groups.calls and items is not written:
        raise Unproven("an aggregate beside a call that makes rows")
    if not sets and any(each.startswith("grouping(") for each in groups.calls):
        raise Unproven("grouping() without grouping sets")
    if keys is not None or groups.calls or having:
        if sets:  # of no rows Sail makes a grand total, and Spark none
            tests.append(f"{groups.calls.add('count(1)')} > 0")
        if context.is_correlated(sql):  # Sail loses the tie to the outer row in grouping sets
            if sets:
                raise Unproven("grouping sets in a correlated subquery")
            groups.once.clear()
        sql = grouped(sql, groups, [each.sql for each in named], sets)
        if not named and not context.is_correlated(sql):
            sql += _ONLY_A_FENCE
        sql = f"SELECT * FROM ({sql}) WHERE {' AND '.join(tests)}" if tests else sql
        used = [*tests, *top, windows.calls.over(windows.below("")), *sort_keys]
        used += [each.value.sql for each in columns]
        loose = columns_in(" ".join(used)) - {each.sql for each in named}
        for each in [*source.columns, *source.joined]:
            if each.value.sql in loose:
                raise V.Mistake(f"{each.name} is neither grouped by nor aggregated")
        guards = [each for each in tests if V.SUBQUERY not in each]
        result = Relation(sql, columns, guards=guards, weight=source.weight * GROUPED * bool(named))
    return replace(windowed(result, windows, top, context), order=sort_keys or result.order)


def grouping_sets(kind: str, count: int) -> list[list[int]]:
    if kind == "ROLLUP":
        return [list(range(size)) for size in range(count, -1, -1)]
    return [[key for key in range(count) if mask >> key & 1] for mask in range(2**count)]


def pivoted(key: Node, values: Sequence[Node], items: Sequence[Node], rows: Scope) -> list[Node]:
    """A column for each value and aggregate."""
    if not values:
        raise Unproven("pivot() without its values")
    key, calls = rows.value(key), [_pivoted_call(each, rows) for each in items]
    # With no row for it even a count is null, unless some result is no number or boolean.
    kinds = [rows.over_groups().value(each).type for each in calls]
    nulls_counts = all(isinstance(each, T.NumericType | T.BooleanType) for each in kinds)
    given = list(map(rows.value, values))
    if len({_pivot_value(each, key.type) for each in given}) < len(given):
        raise Unproven("pivot() with a value listed twice")
    if items[1:] and not all(isinstance(each, Alias) for each in items):
        raise Unproven("pivot() of several aggregates without an alias for each")
    columns: list[Node] = []
    for label, value in zip(map(name_of, values), given, strict=True):
        only = Call("=", [key, Cast(value, key.type)])
        any_row = Call(">", [Call("count", [Star()], where=only), V.literal(0, V.INT)])
        for item, call in zip(items, calls, strict=True):
            name = f"{label}_{name_of(item)}" if items[1:] else label
            cell = replace(call, where=only)
            columns.append(Alias(Call("when", [any_row, cell]) if nulls_counts else cell, [name]))
    return columns


def _pivot_value(value: Value, key: T.DataType) -> str | int:
    """In a form that is equal for two values just where their casts to the key's type are."""
    text = str(value.constant)
    if value.constant is not None and value.type in (V.STRING, V.INT):
        if key == V.STRING or (key == V.DATE and re.fullmatch(r"\d{4}-\d\d-\d\d", text)):
            return text
        if key in V.DIGITS and re.fullmatch(r"-?\d+", text):
            return int(text)
    raise Unproven(f"pivot() of {V.spelled(key)} by such a {V.spelled(value.type)}")


def _pivoted_call(item: Node, rows: Scope) -> Call:
    call = item.child if isinstance(item, Alias) else item
    if not isinstance(call, Call) or call.name not in _PIVOTED or call.where or call.over:
        raise Unproven(f"pivot() of {name_of(call)}")
    # Spark works it out for the rows of other values too.
    if any(rows.value(each).fallible for each in call.arguments if not isinstance(each, Star)):
        raise Unproven(f"pivot() of {name_of(call)}, which can fail")
    if call.name in ("first", "last"):  # which skip nulls here
        return replace(call, arguments=[*call.arguments[:1], V.literal(True, V.BOOLEAN)])
    return call


def unpivoted(
    source: Relation,
    kept: Sequence[Node | Column],
    items: Sequence[Node],
    names: Sequence[str],
    context: Context,
) -> Relation:
    """A row for each item, of its name and its value. No later step reaches the other columns."""
    rows = source.own_scope(context)
    columns = [column for each in kept for column in _outputs(each, rows)]
    kinds = {rows.value(each).type for each in items}
    if not items or kinds > {V.STRING} or not all(isinstance(it, Name | Alias) for it in items):
        raise Unproven("unpivot() of these columns")
    cells: list[Node] = [V.literal(len(items), V.INT)]
    for each in items:
        cells += [V.literal(name_of(each), V.STRING), Cast(each, V.widest(list(kinds)))]
    stack = Alias(Call("stack", cells), names)
    return replace(select(source, [*columns, stack], context), dropped=())


def unused(source: Relation, nodes: Sequence[Node], context: Context) -> list[Column]:
    """The columns that none of these name, even within an aggregate."""
    apart = [each.stored_as(V.new_name()) for each in source.columns]  # a copy shares its SQL
    scope = Scope(context, [apart]).over_groups()
    spelled, groups = [scope.value(each).sql for each in nodes], scope.groups
    used = V.columns_in(" ".join([*spelled, *groups.given, *groups.arguments, *groups.calls]))
    return [own for own, it in zip(source.columns, apart, strict=True) if it.value.sql not in used]


def _on_groups(test: Value, groups: Stage) -> str:
    """One that can fail asks for the group's size, lest Sail try it on rows that are left out."""
    if not test.fallible:
        return test.sql
    return f"CASE WHEN {groups.calls.add('count(1)')} >= 0 THEN CAST({test.sql} AS INT) END = 1"


def _stored(value: Value, layer: Layer) -> Value:
    return replace(value, sql=layer.add(value.sql), type=V.plain(value.type), constant=None)


def _outputs(item: Node | Column, scope: Scope) -> list[Column]:
    if isinstance(item, Column | Star):
        columns = [item] if isinstance(item, Column) else scope.expand(item)
        return [replace(each, value=scope.value(each.value)) for each in columns]
    if isinstance(item, Name) and not scope.is_a_call(item):
        column, members = scope.find(item)
        if not members:
            return [replace(column, name=item.parts[-1], value=scope.value(item))]
    return [Column(name_of(item), scope.value(item))]


def _generated(
    source: Relation, items: Sequence[Node | Column], context: Context
) -> tuple[Relation, Sequence[Node | Column]]:
    """Runs an item that makes rows, and puts its columns in its place."""
    scope = source.own_scope(context)
    for place, item in enumerate(items):
        call = item.child if isinstance(item, Alias) else item
        if not isinstance(call, Call) or call.distinct or call.where or call.over:
            continue
        if call.name == "stack" and call.arguments[1:]:
            call = Call("inline", [nested.stacked(*map(scope.value, call.arguments))])
        if call.name in RULES and "rows" in RULES[call.name][0].places:
            whole = scope.over_groups()
            given = list(map(whole.value, call.arguments))
            if whole.groups.calls:  # such as the days from the first to the last
                if items[1:]:
                    break
                source = select(source, call.arguments, context)
                given = [each.value for each in source.columns]
            rule, arrays = match(call.name, RULES[call.name], given)
            pos, col = Value(V.new_name(), V.INT), Value(V.new_name(), rule.template(arrays).type)
            made = [Column("pos", pos)] * call.name.startswith("pos") + [Column("col", col)]
            if call.name.startswith("inline"):
                made = scope.members(col)
            names = item.names if isinstance(item, Alias) else [each.name for each in made]
            if len(names) != len(made):
                break
            made = [Column(name, each.value) for name, each in zip(names, made, strict=True)]
            layer, rows, known = Layer(), source.sql, source.reachable
            outer = "_outer" * call.name.endswith("_outer")
            generator = f"posexplode{outer}({layer.add(arrays[0].sql)})"
            rows = disguised(rows, known, known) if " GROUP BY " in rows else rows
            sql = f"SELECT *, {generator} AS ({pos.sql}, {col.sql}) FROM ({layer.over(rows)})"
            order = [*source.order, pos.sql] if source.order else []
            items = [*items[:place], *made, *items[place + 1 :]]
            return replace(source, sql=sql, order=order, guards=()), items
    return source, items
