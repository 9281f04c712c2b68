"""From an expression's tree to its typed rewrite, among the columns that it can see."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from pyspark.sql import types as T

from job.framework.engines.proof import logic, nested, windows
from job.framework.engines.proof import syntax as S
from job.framework.engines.proof import values as V
from job.framework.engines.proof.casts import cast
from job.framework.engines.proof.names import Column, descendant, find
from job.framework.engines.proof.rules import TYPES, Argument, Function, Rule, applied, match
from job.framework.engines.proof.syntax import Alias, Call, Name, Node, Star
from job.framework.engines.proof.table import RULES
from job.framework.engines.proof.values import Unproven, Value, comparable, fill, literal

_AGGREGATE = re.compile(r"@(\w+)\[(.*?)\]")
_BY_ORDER = ("first", "last", "array_agg")
_CAST_FUNCTIONS = ("string", "int", "bigint", "double", "float", "boolean", "date", "timestamp")
_GROUPING = {"grouping": V.BYTE, "grouping_id": V.LONG}
_WITHOUT_BRACKETS = ("current_date", "current_timestamp")


class Layer(dict[str, str]):
    """Expressions that one SELECT adds to its input, each with its name."""

    def add(self, sql: str) -> str:
        return sql if V.columns_in(sql) == {sql} else self.setdefault(sql, V.new_name("e"))

    def always(self) -> str:
        """A true condition that Sail can neither foresee nor move below this layer."""
        return f"{self.add('rand()')} < 2D"

    def listed(self) -> list[str]:
        return [f"{sql} AS {name}" for sql, name in self.items()]

    def over(self, source: str) -> str:
        return f"SELECT *, {', '.join(self.listed())} FROM ({source})" if self else source


@dataclass
class Stage:
    """Aggregates or window functions, and below them their arguments, as given and as rewritten."""

    keys: Layer = field(default_factory=Layer)
    """What windows are partitioned and ordered by."""
    places: Layer = field(default_factory=Layer)
    """Row numbers, which other windows work on."""
    given: Layer = field(default_factory=Layer)
    arguments: Layer = field(default_factory=Layer)
    calls: Layer = field(default_factory=Layer)
    once: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The calls that take each value once, by name: the function, and its argument."""

    def below(self, source: str) -> str:
        return self.arguments.over(self.given.over(self.places.over(self.keys.over(source))))


@dataclass(frozen=True)
class Context:
    """What an expression can reach beyond its own input."""

    subquery: Callable[[S.Subquery, Scope], Value]
    frames: dict[int, Sequence[Column]] = field(default_factory=dict)
    outer: Sequence[Sequence[Column]] = ()
    windows: Mapping[str, S.Window] = field(default_factory=dict)

    def is_correlated(self, sql: str) -> bool:
        outer = {each.value.sql for each in chain(*self.outer)}
        return bool(outer and outer & V.columns_in(sql))


@dataclass(frozen=True)
class Scope:
    context: Context
    columns: Sequence[Sequence[Column]]
    """A name is looked for in each of these in turn."""
    ungrouped: Scope | None = None
    """Where an aggregate's arguments are resolved, if aggregates are allowed."""
    keys: Mapping[str, Value] = field(default_factory=dict)
    groups: Stage = field(default_factory=Stage)
    windows: Stage | None = None
    is_sorted: bool = False
    lambdas: int = 0

    def value(self, node: Node) -> Value:
        value = self._value(node)
        return value if value.constant is not None else self.keys.get(value.sql, value)

    def condition(self, node: Node) -> Value:
        value = self.value(node)
        if value.type not in (V.BOOLEAN, V.NULL):
            raise Unproven(f"a condition of type {V.spelled(value.type)}")
        return cast(value, V.BOOLEAN)

    def over_groups(self) -> Scope:
        """In which to try aggregates out, at no cost to the plan."""
        return replace(self, ungrouped=self, groups=Stage())

    def find(self, name: Name) -> tuple[Column, Sequence[str]]:
        """The column, and the fields to follow within it."""
        if name.plan_id is None:
            return find(name, self.columns)
        listed = self.context.frames.get(name.plan_id, [])
        own, fields = find(name, [listed])
        return own if listed is self.columns[0] else descendant(own, self.columns), fields

    def is_a_call(self, name: Name) -> bool:
        """Some functions need no brackets, unless a column has their name."""
        word, columns = ".".join(name.parts).lower(), chain(*self.columns)
        return word in _WITHOUT_BRACKETS and all(each.name.lower() != word for each in columns)

    def expand(self, star: Star) -> list[Column]:
        if star.plan_id is not None:
            if star.plan_id not in self.context.frames:
                raise Unproven("* of another DataFrame")
            listed = self.context.frames[star.plan_id]
            return [replace(descendant(each, self.columns), name=each.name) for each in listed]
        if not star.of:
            return list(self.columns[0])
        table = [part.lower() for part in star.of]
        own = [each for each in chain(*self.columns) if [each.table] == table]
        if own and any(each not in self.columns[0] for each in own):
            raise Unproven(f"{star.of[0]}.* after a join by name")
        return own or self.members(self.value(Name(star.of)))

    def members(self, record: Value) -> list[Column]:
        if not (names := getattr(record.type, "names", None)):
            raise Unproven(f"* of {V.spelled(record.type)}")
        return [Column(it, self.value(Call(".", [record, literal(it, V.STRING)]))) for it in names]

    def _value(self, node: Node) -> Value:
        match node:
            case Value():
                return node
            case Name([word]) if self.is_a_call(node):
                return self._call(Call(word.lower(), []))
            case Name():
                column, members = self.find(node)
                value = self.keys.get(column.value.sql, column.value)
                for member in members:
                    value = self._value(Call(".", [value, literal(member, V.STRING)]))
                return value
            case S.Cast(child, kind, or_null):
                value = self.value(child)
                converted = cast(value, kind, or_null=or_null)
                return replace(converted, constant=None, nesting=value.nesting)
            case Alias(child, [_]):
                return self.value(child)
            case S.Subquery():
                return self.context.subquery(node, self)
            case Call(name, [child], distinct=False, over=None) if name in _CAST_FUNCTIONS:
                return self._value(S.Cast(child, TYPES[name]))
            case Call("size", [Call("collect_set", [item], distinct=False) as items]) if items.over:
                # Sail would hold a copy of the set for every row.
                match(items.name, RULES[items.name], [self.value(item)])
                counted = replace(items, name="count", distinct=True)
                return cast(self._window(counted, RULES["count"]), V.INT)
            case Call():
                try:
                    return self._call(self._usual(node))
                except Unproven as unproven:
                    unproven.line = unproven.line or node.line
                    raise
            case Alias(_, names):
                raise Unproven(f"AS ({', '.join(names)}), which names several columns")
        raise Unproven(
            "a lambda outside a function" if isinstance(node, S.Lambda) else "* as a value"
        )

    def _call(self, call: Call) -> Value:
        if call.name in _GROUPING and self.keys and not (call.distinct or call.where or call.over):
            return self._grouping(call.name, list(map(self.value, call.arguments)))
        rules = RULES.get(call.name)
        if not rules:
            raise Unproven(f"{call.name}()")
        if call.over and call.distinct:
            raise Unproven(f"{call.name}(DISTINCT) over a window")
        if call.over:
            return self._window(call, rules)
        if "row" in rules[0].places and not (call.distinct or call.where):
            if call.filters and call.name in logic.MIRRORED and len(call.arguments) == 2:
                return self._comparison(call.name, list(map(self.value, call.arguments)))
            value = applied(call.name, rules, [self._argument(each) for each in call.arguments])
            return value if call.filters else V.sealed(value)
        if not self.ungrouped or not (rules := [each for each in rules if "group" in each.places]):
            raise Unproven(f"{call.name}() in this place")
        inner, only = self.ungrouped, ""
        if call.where and (call.distinct or call.name == "collect_set"):  # which skip nulls
            call = replace(call, arguments=[Call("when", [call.where, x]) for x in call.arguments])
        elif call.where:
            only = f" FILTER (WHERE {self.groups.arguments.add(inner.condition(call.where).sql)})"
            # Sail works the arguments out on every row.
            lazy = [
                Call("when", [call.where, each]) if inner.value(each).fallible else each
                for each in call.arguments
            ]
            call = replace(call, arguments=lazy)
        return inner._aggregate(call, rules, self.groups, only, self.is_sorted)

    def _grouping(self, name: str, given: Sequence[Value]) -> Value:
        """A bit for each key that the row's grouping set leaves out."""
        keys = list(self.keys.values())
        if given not in ([[each] for each in keys] if name == "grouping" else [[], keys]):
            raise Unproven(f"{name}() of other keys")
        flags = (self.groups.calls.add(f"grouping({each.sql})") for each in reversed(given or keys))
        bits = " + ".join(f"{flag} * {2**place}L" for place, flag in enumerate(flags))
        return Value(f"CAST({bits} AS {V.spelled(_GROUPING[name])})", _GROUPING[name])

    def _comparison(self, operator: str, pair: Sequence[Value]) -> Value:
        """In a filter. Sail can join a subquery only by a bare column."""
        if not any(self.context.is_correlated(each.sql) for each in pair):
            operator, pair = logic.column_first(operator, *pair)
        return applied(operator, RULES[operator], pair)

    def _usual(self, call: Call) -> Call:
        """The call in the form that the table lists."""
        match call:
            case Call("count", [Star([])], distinct=False):
                return replace(call, arguments=[literal(1, V.INT)])
            case Call("count", [_, _, *_] as several, distinct=True):
                known = S.joined_by("and", [Call("isnotnull", [each]) for each in several])
                members = [Alias(each, [f"n{n}"]) for n, each in enumerate(several)]
                return replace(call, arguments=[Call("when", [known, Call("struct", members)])])
            case Call("[]" | "element_at" | "try_element_at", [Call("map", entries), key]):
                return nested.looked_up(entries, self.value(key))
            case Call("struct", members):
                pairs: list[Node] = []
                for each in members:
                    for column in self.expand(each) if isinstance(each, Star) else [None]:
                        name = column.name if column else S.member_name(each, len(pairs) // 2)
                        pairs += [literal(name, V.STRING), column.value if column else each]
                return Call("named_struct", pairs)
        return call

    def _argument(self, node: Node) -> Argument:
        if not isinstance(node, S.Lambda):
            return self.value(node)

        def bind(kinds: Sequence[T.DataType]) -> Value:
            # The same lambda must get the same text, to be recognised as a grouping key.
            names = [f"p{self.lambdas}n{n}" for n in range(len(kinds))]
            own = list(map(Column, node.parameters, map(Value, names, kinds)))
            inner = replace(self, columns=[own, *self.columns], lambdas=self.lambdas + 1)
            body = inner.value(node.body)
            return replace(body, sql=f"({', '.join(names)}) -> {body.sql}", constant=None)

        return Function(len(node.parameters), bind)

    def _aggregate(
        self, call: Call, rules: Sequence[Rule], stage: Stage, suffix: str, is_sorted: bool
    ) -> Value:
        values = [self.value(each) for each in call.arguments]
        values = list(map(comparable, values)) if call.distinct else values
        if call.distinct and call.name not in ("count", "sum"):
            raise Unproven(f"{call.name}(DISTINCT)")
        rule, arguments = match(call.name, rules, values)
        arguments = [
            each if each.constant is not None else Value(stage.given.add(each.sql), each.type)
            for each in arguments
        ]

        def hoisted(found: re.Match[str]) -> str:
            if is_sorted and found[1] in _BY_ORDER:
                raise Unproven(f"{call.name}() of sorted rows")
            parts = [fill(part, *arguments) for part in found[2].split("; ") if part]
            listed = ", ".join(
                p if re.fullmatch(r"\w+", p) else stage.arguments.add(p) for p in parts
            )
            name = stage.calls.add(f"{found[1]}({'DISTINCT ' * call.distinct}{listed}){suffix}")
            counts_integers = found[1] == "count" and arguments[0].type in V.DIGITS  # Sail is quick
            if found[1] == "collect_set" or (call.distinct and not counts_integers):
                stage.once[name] = found[1].replace("collect_set", "array_agg"), listed
            return name

        template = rule.template(arguments)
        sql = fill(_AGGREGATE.sub(hoisted, template.sql), *arguments)
        return V.sealed(Value(sql, template.type))

    def _window(self, call: Call, rules: Sequence[Rule]) -> Value:
        window = self.context.windows.get(call.over) if isinstance(call.over, str) else call.over
        if self.windows is None or not window or call.where:
            raise Unproven(f"{call.name}() over this window")
        inner, stage = replace(self, windows=None), self.windows
        keys = [inner.value(each.child) for each in window.order]
        rules = windows.rules_over(window, keys, call, rules)
        partition = [stored_key(inner.value(each), stage.keys) for each in window.partition]
        order = [
            sort_key(
                windows.one_way(key, each),
                each,
                stage.arguments if key.sql in stage.places.values() else stage.keys,
            )
            for key, each in zip(keys, window.order, strict=True)
        ]
        sorted_by = V.columns_in(" ".join(each.sql for each in keys))
        all_tie = order and sorted_by <= {each.sql for each in partition}
        if all_tie and (self.is_sorted or not partition):
            raise Unproven("a window that takes rows in the order in which they come")
        spec = windows.partition_by(partition) + f"ORDER BY {', '.join(order)} " * bool(order)
        if windows.fills_gaps(call, window) and (order or not self.is_sorted):
            place = stage.places.add(f"row_number() OVER ({spec}ROWS UNBOUNDED PRECEDING)")
            call, window = windows.by_place(call, window, Value(place, V.LONG))
            return self._window(replace(call, over=window), RULES[call.name])
        frames = windows.frames(window) if order and "window" not in rules[0].places else [""]
        value, *for_null = (
            inner._aggregate(
                call, rules, stage, f" OVER ({spec}{it})", self.is_sorted and not order
            )
            for it in frames
        )
        return self.value(Call("nvl2", [keys[0], value, *for_null])) if for_null else value


def stored_key(value: Value, layer: Layer) -> Value:
    return Value(layer.add(comparable(value).sql), value.type)


def sort_key(value: Value, order: S.Order, layer: Layer) -> str:
    if not V.is_atom(value.type) and order.nulls_first == order.descending:
        # Sail moves the nulls within it too.
        raise Unproven(f"sorting {V.spelled(value.type)} with nulls at the other end")
    direction = "DESC" if order.descending else "ASC"
    nulls = "FIRST" if order.nulls_first else "LAST"
    return f"{stored_key(value, layer).sql} {direction} NULLS {nulls}"
