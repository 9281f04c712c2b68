"""SELECT: the items of a projection, with the rows, groups and windows that they make."""

from collections.abc import Sequence
from dataclasses import replace

from job.framework.engines.proof import values as V
from job.framework.engines.proof.expressions import Context, Layer, Scope, Stage, sort_key
from job.framework.engines.proof.names import Column
from job.framework.engines.proof.relations import Relation, disguised, grouped
from job.framework.engines.proof.rules import match
from job.framework.engines.proof.syntax import Alias, Call, Name, Node, Order, Star, name_of
from job.framework.engines.proof.table import RULES
from job.framework.engines.proof.values import Unproven, Value, columns_in, comparable

# Sail would move a filter on a constant below a grand total, whose one row then stays.
# The brackets tell it from a limit that drops rows.
_ONLY_A_FENCE = " LIMIT (1)"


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
    source, items = _generated(source, items, context)
    rows, groups, windows = Scope(context, [source.columns, source.joined]), Stage(), Stage()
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
    if keys is not None or groups.calls or having:
        if sets:  # of no rows Sail makes a grand total, and Spark none
            tests.append(f"{groups.calls.add('count(1)')} > 0")
        sql = grouped(sql, groups, [each.sql for each in named], sets)
        if not named and not context.is_correlated(sql):
            sql += _ONLY_A_FENCE
        sql = f"SELECT * FROM ({sql}) WHERE {' AND '.join(tests)}" if tests else sql
        used = [*tests, *top, *windows.given, *windows.arguments, *windows.calls, *sort_keys]
        used += [each.value.sql for each in columns]
        loose = columns_in(" ".join(used)) - {each.sql for each in named}
        for each in [*source.columns, *source.joined]:
            if each.value.sql in loose:
                raise V.Mistake(f"{each.name} is neither grouped by nor aggregated")
        result = Relation(sql, columns, guards=[it for it in tests if V.SUBQUERY not in it])
    sql = top.over(windows.calls.over(windows.below(sql)))
    return replace(result, sql=sql, order=sort_keys or result.order)


def grouping_sets(kind: str, count: int) -> list[list[int]]:
    if kind == "ROLLUP":
        return [list(range(size)) for size in range(count, -1, -1)]
    return [[key for key in range(count) if mask >> key & 1] for mask in range(2**count)]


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
    for place, item in enumerate(items):
        call = item.child if isinstance(item, Alias) else item
        if isinstance(call, Call) and call.name in RULES and "rows" in RULES[call.name][0].places:
            given = list(map(Scope(context, [source.columns, source.joined]).value, call.arguments))
            rule, arrays = match(call.name, RULES[call.name], given)
            usual = ["pos", "col"] if call.name.startswith("pos") else ["col"]
            kind = rule.template(arrays).type
            names = item.names if isinstance(item, Alias) else usual
            if len(names) != len(usual):
                break
            layer, pos, col = Layer(), Value(V.new_name(), V.INT), Value(V.new_name(), kind)
            made = list(map(Column, names, [pos, col][-len(names) :]))
            generator = f"pos{call.name.removeprefix('pos')}({layer.add(arrays[0].sql)})"
            rows, known = source.sql, source.reachable
            rows = disguised(rows, known, known) if " GROUP BY " in rows else rows
            sql = f"SELECT *, {generator} AS ({pos.sql}, {col.sql}) FROM ({layer.over(rows)})"
            order = [*source.order, pos.sql] if source.order else []
            return replace(source, sql=sql, order=order, guards=()), [
                *items[:place],
                *made,
                *items[place + 1 :],
            ]
    return source, items
