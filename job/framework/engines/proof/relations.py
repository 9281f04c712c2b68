"""A relation, and the operators that need no condition, each wrapping the SQL of its input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from pyspark.sql import types as T

from job.framework.engines.proof import values as V
from job.framework.engines.proof.casts import cast
from job.framework.engines.proof.expressions import (
    Context,
    Layer,
    Scope,
    Stage,
    sort_key,
    stored_key,
)
from job.framework.engines.proof.names import Column
from job.framework.engines.proof.syntax import Order
from job.framework.engines.proof.values import Unproven, Value, columns_in, comparable
from job.framework.engines.proof.windows import partition_by

GROUPED = 0.1
"""The share of its weight that a relation is taken to keep once it is grouped."""


@dataclass(frozen=True)
class Unjoined:
    """A relation's rows without the totals that were joined to them, to group them once more."""

    sql: str
    joined: str
    """The relation's own SQL. Once that differs, this is out of date."""
    joins_left: int


@dataclass(frozen=True)
class Relation:
    sql: str
    columns: Sequence[Column]
    joined: Sequence[Column] = ()
    """Each side's keys after a join by name, which only a qualified name reaches."""
    dropped: Sequence[Sequence[Column]] = ()
    """Earlier columns, which a filter or a sort still reaches."""
    order: Sequence[str] = ()
    """Sail may drop an inner sort, so the keys are carried along until they are needed."""
    guards: Sequence[str] = ()
    """Conditions that its rows have passed."""
    product: str = ""
    """Its SQL when it was a bare cross join, which is out of date once `sql` differs."""
    weight: float = 0
    """A guess at its bytes. Sail has none of its own for a run's files."""
    unjoined: Unjoined | None = None

    @property
    def schema(self) -> T.StructType:
        return V.struct_of([(each.name, each.value.type) for each in self.columns])

    @property
    def sorting(self) -> str:
        return f" ORDER BY {', '.join(self.order)}" if self.order else ""

    @property
    def reachable(self) -> list[str]:
        """The names that later steps may use."""
        named = stored_names([*self.columns, *self.joined, *chain(*self.dropped)])
        return list(dict.fromkeys([*named, *sorted(columns_in(self.sorting))]))

    def own_scope(self, context: Context) -> Scope:
        """Without what was dropped, and without an outer query."""
        return Scope(context, [self.columns, self.joined])

    def scope(self, context: Context) -> Scope:
        return Scope(context, [self.columns, self.joined, *self.dropped, *context.outer])


def sort(source: Relation, order: Sequence[Order], context: Context) -> Relation:
    layer, scope = Layer(), source.scope(context)
    keys = [sort_key(scope.value(each.child), each, layer) for each in order]
    return replace(source, sql=layer.over(source.sql), order=keys)


def limit(source: Relation, count: int | None, offset: int = 0) -> Relation:
    cut = f" LIMIT {count}" * (count is not None) + f" OFFSET {offset}" * bool(offset)
    sql = f"SELECT * FROM ({source.sql}){source.sorting}{cut}"
    return replace(source, sql=sql, weight=source.weight if count is None else 0)


def distinct(source: Relation, keys: Sequence[Column] | None = None) -> Relation:
    """Of sorted rows that share the keys, the first is kept."""
    layer = Layer()
    stored = [stored_key(each.value, layer) for each in keys or source.columns]
    names = [each.sql for each in stored]
    if keys is None:
        columns = [each.stored_as(name) for each, name in zip(source.columns, names, strict=True)]
        sql = grouped(source.sql, Stage(arguments=layer), names, None)
        return Relation(sql, columns, weight=source.weight)
    sql, place = _numbered(layer.over(source.sql), stored, source.order)
    return Relation(
        f"SELECT * FROM ({sql}) WHERE {place} = 1", source.columns, weight=source.weight
    )


def aliased(source: Relation, table: str | None, names: Sequence[str] = ()) -> Relation:
    if names and len(names) != len(source.columns):
        raise Unproven(f"{len(names)} names for {len(source.columns)} columns")
    columns = [Column(name, each.value) for name, each in zip(names, source.columns, strict=False)]
    table = table and table.lower()
    columns = [replace(each, table=table) for each in columns or source.columns]
    return replace(source, columns=columns, joined=(), dropped=())


def disguised(sql: str, hidden: Sequence[str], kept: Sequence[str]) -> str:
    """The `kept` columns, of which Sail forgets what it knew of the `hidden` ones.

    It takes a column for constant after an outer join or a rollup adds nulls, and for unique after
    `explode`.
    """
    fence = Layer()
    always = fence.always()
    listed = (f"CASE WHEN {always} THEN {it} END AS {it}" if it in hidden else it for it in kept)
    return f"SELECT {', '.join(listed) or '1'} FROM ({fence.over(sql)})"


def stored_names(columns: Sequence[Column]) -> list[str]:
    return list(dict.fromkeys(each.value.sql for each in columns))


def combine(operator: str, left: Relation, right: Relation, *, keep_repeats: bool) -> Relation:
    if len(left.columns) != len(right.columns):
        raise Unproven(f"a {operator} of {len(left.columns)} and {len(right.columns)} columns")
    pairs = zip(left.columns, right.columns, strict=True)
    kinds = [V.widest([one.value.type, other.value.type]) for one, other in pairs]
    left, right = (_converted(side, kinds, as_keys=operator != "UNION") for side in (left, right))
    if operator == "UNION":
        columns = [
            replace(one, value=replace(one.value, fallible=True)) if other.value.fallible else one
            for one, other in zip(left.columns, right.columns, strict=True)
        ]
        sql = f"({left.sql}) UNION ALL ({right.sql})"
        both = Relation(sql, columns, weight=left.weight + right.weight)
        return both if keep_repeats else distinct(both)
    left = left if keep_repeats else distinct(left)  # first, lest every copy meet every copy
    sides, keys = [], []
    for side in (left, right):
        sql, names = side.sql, [each.value.sql for each in side.columns]
        # Sail's join overlooks a nested constant, and copies a filter ahead of the other's guard.
        values = (each.value for each in side.columns)
        if hidden := [each.sql for each in values if each.fallible or not V.is_atom(each.type)]:
            sql = disguised(sql, hidden, names)
        if keep_repeats:  # the nth copy of a row meets the nth copy on the other side
            sql, place = _numbered(sql, [each.value for each in side.columns])
            names.append(place)
        sides.append(f"({sql})")
        keys.append(names)
    same = " AND ".join(f"{one} <=> {other}" for one, other in zip(*keys, strict=True))
    how = " LEFT SEMI JOIN " if operator == "INTERSECT" else " LEFT ANTI JOIN "
    return Relation(f"SELECT * FROM {how.join(sides)} ON {same}", left.columns, weight=left.weight)


def _converted(source: Relation, kinds: Sequence[T.DataType], *, as_keys: bool) -> Relation:
    listed, columns = [], []
    for column, kind in zip(source.columns, kinds, strict=True):
        value, name = cast(column.value, kind), V.new_name("e")
        listed.append(f"{(comparable(value) if as_keys else value).sql} AS {name}")
        columns.append(replace(column, value=Value(name, kind, None, value.fallible)))
    return Relation(
        f"SELECT {', '.join(listed)} FROM ({source.sql})", columns, weight=source.weight
    )


def _numbered(sql: str, keys: Sequence[Value], order: Sequence[str] = ()) -> tuple[str, str]:
    layer = Layer()
    spec = f"{partition_by(keys)}ORDER BY {', '.join(order) or keys[0].sql}"
    place = layer.add(f"row_number() OVER ({spec} ROWS UNBOUNDED PRECEDING)")
    return layer.over(sql), place


def grouped(
    sql: str, stage: Stage, keys: Sequence[str], sets: Sequence[Sequence[int]] | None
) -> str:
    unique = list(dict.fromkeys(keys))
    items, rows = ", ".join([*unique, *stage.calls.listed()]) or "count(1)", stage.below(sql)
    if keys and stage.once and not sets:
        return _grouped_twice(rows, stage, unique)
    if not sets:
        return f"SELECT {items} FROM ({rows})" + f" GROUP BY {', '.join(unique)}" * bool(keys)
    rows = disguised(rows, unique, sorted(columns_in(" ".join([*unique, *stage.calls]))))
    listed = (f"({', '.join(dict.fromkeys(keys[n] for n in each))})" for each in sets)
    sql = f"SELECT {items} FROM ({rows}) GROUP BY GROUPING SETS ({', '.join(listed)})"
    return disguised(sql, unique, [*unique, *stage.calls.values()])


def _grouped_twice(rows: str, stage: Stage, keys: Sequence[str]) -> str:
    """First by each argument of DISTINCT too. Sail would give every group a large hash table."""
    copies = Layer({argument: V.new_name("e") for _, argument in stage.once.values()})
    calls = [
        f"{function}({copies[it]}) FILTER (WHERE {copies[it]} IS NOT NULL) AS {name}"
        for name, (function, it) in stage.once.items()
    ]
    names, own = [*keys, *copies.values()], list(range(len(keys)))
    sets = [[*own, place] for place in range(len(keys), len(names))]
    usual = Layer({call: name for call, name in stage.calls.items() if name not in stage.once})
    if others := list(usual.values()):  # which come from a set of the keys alone
        sets.append(own)
        left_out = usual.add(" + ".join(f"grouping({each})" for each in copies.values()))
        only = f"FILTER (WHERE {left_out} = {len(copies)})"
        calls += [f"get(array_agg({each}) {only}, 0) AS {each}" for each in others]
    sql = grouped(copies.over(rows), Stage(calls=usual), names, sets if sets[1:] else None)
    return f"SELECT {', '.join([*keys, *calls])} FROM ({sql}) GROUP BY {', '.join(keys)}"
