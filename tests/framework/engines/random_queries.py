"""Seeded queries of the kinds that pipelines hold, each as SQL and as a chain of DataFrame calls.

Each has one right answer: its doubles add up exactly, and only equal rows tie in its orders.
"""

import datetime as dt
import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
from pyspark.sql import functions as F

MOMENTS = [
    dt.datetime(2024, 1, day, hour, tzinfo=dt.UTC) for day, hour in [(1, 0), (1, 9), (31, 0)]
]
# For each kind of column: its type, the values that it holds, and constants beside those.
KINDS = {
    "n": (pa.int64(), [0, 1, 2, 3, 5], ["0", "1", "2", "3", "7"]),
    "price": (pa.decimal128(38, 9), list(map(Decimal, ["1", "2.5", "-3"])), ["0", "1", "2.5"]),
    "x": (pa.float64(), [0.0, 1.0, 1.5, -2.0, float("nan")], ["0D", "1D", "1.5D"]),
    "s": (pa.string(), ["a", "b", "ab", ""], ["'a'", "'b'", "''", "'z'"]),
    "day": (pa.date32(), [it.date() for it in MOMENTS], ["DATE '2024-01-01'", "DATE '2024-01-31'"]),
    "ts": (pa.timestamp("us", "UTC"), MOMENTS, [f"TIMESTAMP '{it:%F %T}'" for it in MOMENTS]),
    "tags": (pa.list_(pa.string()), [[], ["a"], ["b", "a"], ["b", None, "b"]], ["array('a')"]),
}
CALLS = {
    "n": [
        ("{} + 1", "n"),
        ("-{}", "n"),
        ("{} % 2", "n"),
        ("abs({} - 2)", "n"),
        ("string({})", "s"),
    ],
    "price": [("{} * 2", "price"), ("round({})", "price"), ("bigint({})", "n")],
    "x": [("{} * 2", "x"), ("-{}", "x")],
    "s": [("upper({})", "s"), ("concat({}, 'b')", "s"), ("length({})", "n")],
    "day": [("date_add({}, 30)", "day"), ("month({})", "n"), ("timestamp({})", "ts")],
    "ts": [("to_date({})", "day"), ("date_trunc('day', {})", "ts"), ("hour({})", "n")],
    "tags": [("get({}, 0)", "s"), ("array_size({})", "n")],
}
JOINS = ["inner", "inner", "left", "left", "left", "right", "full", "semi", "anti"]
SET_OPERATIONS = {
    "UNION ALL": lambda one, other: one.union(other),
    "UNION": lambda one, other: one.union(other).distinct(),
    "INTERSECT": lambda one, other: one.intersect(other),
    "INTERSECT ALL": lambda one, other: one.intersectAll(other),
    "EXCEPT": lambda one, other: one.subtract(other),
    "EXCEPT ALL": lambda one, other: one.exceptAll(other),
}


def tables(seed):
    """`n_id` is unique, and `n_same` and `s_same` have one value, the latter among nulls."""
    seeded, made = random.Random(seed), {}
    for name, count in {"a": 14, "b": 6, "empty": 0}.items():
        columns = {
            kind: pa.array(seeded.choices([*values, None], k=count), arrow_type)
            for kind, (arrow_type, values, _) in KINDS.items()
        }
        columns["n_id"] = pa.array(range(count), pa.int64())
        columns["n_same"] = pa.array([1] * count, pa.int64())
        columns["s_same"] = pa.array(seeded.choices(["a", None], k=count), pa.string())
        made[name] = pa.table(columns)
    return made


def kind_of(column):
    return column.partition("_")[0]


@dataclass
class Query:
    sql: str
    chain: Callable
    """From a session that has the tables as views."""
    columns: list[str]
    inputs: tuple = ()
    in_order: bool = False

    def then(self, sql, call, columns=None, other=None):
        """`sql` has `{}` for each input, and `call` takes their DataFrames."""
        inputs = (self, other) if other else (self,)
        text = sql.format(*(f"({each.sql})" for each in inputs))

        def chain(spark):
            return call(*(each.chain(spark) for each in inputs))

        return Query(text, chain, columns or self.columns, inputs)

    def select(self, items):
        """`items` are expressions by their names."""
        listed = [name if name == it else f"{it} AS {name}" for name, it in items.items()]
        sql = f"SELECT {', '.join(listed)} FROM {{}}"
        return self.then(sql, lambda rows: rows.selectExpr(*listed), list(items))

    def with_column(self, name, value):
        return self.select({each: each for each in self.columns} | {name: value})

    def where(self, test):
        return self.then(f"SELECT * FROM {{}} WHERE {test}", lambda rows: rows.where(test))


class Generator(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.numbers = itertools.count()

    def query(self):
        query = self.relation(self.randint(2, 4))
        return self.ordered(query, self.choice([None, 4])) if self.random() < 0.3 else query

    def relation(self, depth):
        if not depth:
            table = self.choices(["a", "b", "empty"], [10, 9, 1])[0]
            whole = Query(f"SELECT * FROM {table}", lambda spark: spark.table(table), [])
            names = [self.choice(["n", "n", "n_id"]), *self.some([*KINDS, "n_same", "s_same"], 3)]
            query = whole.select({self.name(kind_of(each)): each for each in names})
        else:
            steps = [self.joined] * 4 + [self.grouped, self.windowed, self.with_subquery] * 2
            steps += [self.projected, self.combined] * 2 + [self.distinct, self.top, self.exploded]
            query = self.choice(steps)(self.relation(depth - 1), depth)
        # Mostly on what the step has just made.
        recent = query.columns[-2:] if self.random() < 0.6 else query.columns
        return query.where(self.condition(recent)) if self.random() < 0.25 else query

    def name(self, kind):
        return f"{kind}_{next(self.numbers)}"

    def some(self, among, most, least=1):
        return self.sample(among, min(self.randint(least, most), len(among)))

    def constant(self, kind):
        return self.choice(KINDS[kind][2])

    def of_kind(self, kind, columns):
        return self.choice([it for it in columns if kind_of(it) == kind] or [self.constant(kind)])

    def value(self, columns, plain=0.6):
        """An expression and its kind."""
        column = self.choice(columns)
        kind = kind_of(column)
        if self.random() < plain:
            return column, kind
        one, other = self.constant(kind), self.of_kind(kind, columns)
        call, result = self.choice(CALLS[kind])
        test = self.comparison(column, kind, columns)
        forms = [f"coalesce({column}, {one})", f"coalesce({other}, {column})"]
        forms += [f"nullif({column}, {one})", f"CASE WHEN {test} THEN {one} ELSE {other} END"]
        calls = [(f"({call.format(column)})", result), (f"if({test}, 1, 0)", "n")]
        return self.choice([(each, kind) for each in forms] + calls * 2)

    def comparison(self, value, kind, columns):
        if kind == "tags":
            return self.choice([f"array_contains({value}, 'a')", f"{value} IS NOT NULL"])
        low, high = sorted([self.constant(kind), self.constant(kind)])
        operator = self.choice(["=", "=", "<>", "<>", "<", "<=", ">", ">=", "<=>"])
        forms = [f"{operator} {low}"] * 4 + [f"{operator} {self.of_kind(kind, columns)}"]
        forms += [f"IN ({low}, {high})", f"NOT IN ({low}, {high})", f"BETWEEN {low} AND {high}"]
        return f"{value} {self.choice([*forms, 'IS NULL', 'IS NOT NULL', 'IS NOT NULL'])}"

    def condition(self, columns):
        form = self.choice(["{}"] * 5 + ["({} OR {})"] * 3 + ["{} AND {}", "NOT ({} AND {})"])
        return form.format(*(self.comparison(*self.value(columns), columns) for _ in range(2)))

    def link(self, left, right):
        """A condition between two sets of columns."""
        pairs = [(a, b) for a in left for b in right if kind_of(a) == kind_of(b) != "tags"]
        forms = ["{} = {}"] * 12 + [
            "{} <=> {}",
            "{} < {}",
            "{} <> {}",
            "({0} = {1} OR {0} IS NULL)",
        ]
        count = self.choice([1, 1, 1, 2])
        tests = [self.choice(forms).format(*pair) for pair in self.some(pairs, count, count)]
        if not tests or self.random() < 0.35:
            tests.append(self.condition(self.choice([left, right, left + right])))
        return " AND ".join(tests)

    def aggregate(self, columns, *, in_window=False):
        value, kind = self.value(columns, plain=0.8)
        calls = [("count(*)", "n"), ("count({})", "n")]
        calls += [("min({})", kind), ("max({})", kind)] * (kind != "tags")
        calls += [("sum({})", kind)] * 2 * (kind in ("n", "price", "x"))
        calls += [("avg({})", kind)] * (kind == "price")
        if not in_window:
            calls += [("count(DISTINCT {})", "n")] * 2
            calls += [("sum(DISTINCT {})", kind)] * (kind in ("n", "price"))
            calls += [(f"count({{}}) FILTER (WHERE {self.condition(columns)})", "n")]
            calls += [("sort_array(collect_set({}))", "tags")] * (kind == "s")
        call, kind = self.choice(calls)
        return call.format(value), kind

    def order(self, columns):
        """Each key in SQL, and as a method of a column."""
        ways = {"": "asc", " DESC": "desc", " NULLS LAST": "asc_nulls_last"}
        keys = [(it, self.choice(list(ways))) for it in self.sample(columns, len(columns))]
        return ", ".join(map("".join, keys)), [(column, ways[way]) for column, way in keys]

    def other(self, source, depth):
        """A second input, at times made of the first."""
        if self.random() < 0.8:
            return self.relation(self.randrange(min(depth, 2)))
        again = source.select({self.name(kind_of(each)): each for each in source.columns})
        return self.grouped(again, depth) if self.random() < 0.6 else again

    def projected(self, source, _):
        kind = self.choice(["n", "s"])
        made = [(self.constant(kind), kind), *(self.value(source.columns, 0) for _ in range(2))]
        items = {each: each for each in self.some(source.columns, 3)}
        return source.select(items | {self.name(kind): it for it, kind in self.some(made, 2)})

    def joined(self, source, depth):
        left, right = self.sample([source, self.other(source, depth)], 2)
        how, key = self.choice(JOINS), self.of_kind("n", left.columns)
        columns = left.columns + right.columns * (how not in ("semi", "anti"))
        if key in left.columns and kind_of(right.columns[0]) == "n" and self.random() < 0.2:
            columns = list(dict.fromkeys([key, *(c for c in columns if c != right.columns[0])]))
            right = right.select({key: right.columns[0]} | {c: c for c in right.columns[1:]})
            sql = f"SELECT * FROM {{}} {how.upper()} JOIN {{}} USING ({key})"
            return left.then(sql, lambda a, b: a.join(b, key, how), columns, right)
        on = self.link(left.columns, right.columns)
        sql = f"SELECT * FROM {{}} {how.upper()} JOIN {{}} ON {on}"
        if how == "inner" and self.random() < 0.3:
            sql = f"SELECT * FROM {{}}, {{}} WHERE {on}"
        return left.then(sql, lambda a, b: a.join(b, F.expr(on), how), columns, right)

    def grouped(self, source, _):
        keys = self.some(source.columns, 2, least=0 if self.random() < 0.4 else 1)
        made = [self.aggregate(source.columns) for _ in range(self.randint(1, 3))]
        items = {self.name(kind): each for each, kind in made}
        listed = [f"{each} AS {name}" for name, each in items.items()]
        method = self.choice(["groupBy"] * 7 + ["rollup"] * bool(keys))
        by = f" GROUP BY {', '.join(keys)}" * bool(keys) + " WITH ROLLUP" * (method == "rollup")
        having = self.condition(keys + list(items)) if self.random() < 0.25 else None

        def call(rows):
            groups = getattr(rows, method)(*keys).agg(*map(F.expr, listed))
            return groups.where(having) if having else groups

        sql = f"SELECT {', '.join(keys + listed)} FROM {{}}{by}"
        return source.then(f"{sql} HAVING {having}" if having else sql, call, keys + list(items))

    def windowed(self, source, _):
        keys, column = self.some(source.columns, 2, least=0), self.choice(source.columns)
        total, partial = (f"ORDER BY {self.order(it)[0]}" for it in (source.columns, [column]))
        aggregate = self.aggregate(source.columns, in_window=True)
        ranks = [(("row_number()", "n"), total)] * 3 + [(("rank()", "n"), partial)]
        (call, kind), order = self.choice(
            [
                *ranks,
                (("dense_rank()", "n"), partial),
                ((f"{self.choice(['lag', 'lead'])}({column})", kind_of(column)), total),
                (aggregate, ""),
                (aggregate, partial),
                (aggregate, f"{total} ROWS BETWEEN 1 PRECEDING AND CURRENT ROW"),
            ]
        )
        name, partition = self.name(kind), f"PARTITION BY {', '.join(keys)} " * bool(keys)
        query = source.with_column(name, f"{call} OVER ({partition}{order})")
        if call.endswith("()") and self.random() < 0.6:
            return query.where(f"{name} {self.choice(['= 1', '<= 2', '< 3', '> 1'])}")
        return query

    def with_subquery(self, source, depth):
        inner = self.other(source, depth)
        rows, negation = f"FROM ({inner.sql})", self.choice(["", "NOT "])
        linked = f"{rows} WHERE {self.link(inner.columns, source.columns)}"
        (value, kind), rows = self.value(source.columns, 0.8), self.choice([rows, rows, linked])
        aggregate, result = self.aggregate(inner.columns)
        scalar = f"(SELECT {aggregate} {self.choice([rows, linked])})"
        if self.random() < 0.2:
            return source.with_column(self.name(result), scalar)
        tests = [
            f"{negation}EXISTS (SELECT 1 {linked})",
            f"{value} {negation}IN (SELECT {self.of_kind(kind, inner.columns)} {rows})",
            f"{self.of_kind(result, source.columns)} {self.choice(['=', '<', '>='])} {scalar}",
        ]
        form = self.choice(["{}", "{}", "{}", "{} AND {}", "({} OR {})"])
        return source.where(form.format(self.choice(tests), self.condition(source.columns)))

    def combined(self, source, depth):
        operator = self.choice([*SET_OPERATIONS, *["UNION ALL"] * 4])
        other, names = self.other(source, depth), self.some(source.columns, 3)
        left = source.select({each: each for each in names})
        right = other.select({it: self.of_kind(kind_of(it), other.columns) for it in names})
        return left.then(f"{{}} {operator} {{}}", SET_OPERATIONS[operator], other=right)

    def distinct(self, source, _):
        narrow = source.select({each: each for each in self.some(source.columns, 3)})
        return narrow.then("SELECT DISTINCT * FROM {}", lambda rows: rows.distinct())

    def exploded(self, source, _):
        call, tags = self.choice(["explode", "explode_outer"]), self.of_kind("tags", source.columns)
        if tags not in source.columns:
            tags = f"array('b', {self.of_kind('s', source.columns)})"
        return source.with_column(self.name("s"), f"{call}({tags})")

    def top(self, source, _):
        return self.ordered(source, self.choice([1, 3, 5]))

    def ordered(self, source, count):
        listed, keys = self.order(source.columns)

        def call(rows):
            rows = rows.orderBy(*(getattr(F.col(column), way)() for column, way in keys))
            return rows.limit(count) if count else rows

        sql = f"SELECT * FROM {{}} ORDER BY {listed}" + f" LIMIT {count}" * bool(count)
        query = source.then(sql, call)
        query.in_order = True
        return query
