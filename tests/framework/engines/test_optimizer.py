"""The proof where Sail's optimizer has a say: beside constants, in filters, joins and HAVING.

`SEED` draws another sample, and `SAMPLE` a larger one.
"""

import datetime as dt
import itertools
import math
import os
import random
from decimal import Decimal

import pyarrow as pa
import pytest
from pyspark.errors import PySparkException

from job.framework.engines.proof import values as V
from tests.framework.engines.differential import on_sail, sail_answer, values_of
from tests.framework.engines.edges import EDGES
from tests.framework.engines.test_table import (
    cases_of,
    cast_cases,
    distinct_rows,
    report,
    require_same,
    rules_for,
    rules_used,
    spark_answers,
    type_of,
    used_columns,
)

pytestmark = [pytest.mark.spark, pytest.mark.slow]

SEED, SAMPLE = int(os.environ.get("SEED", 0)), int(os.environ.get("SAMPLE", 40))
# `{0}` is an operation, and the others are constants among its results.
COMPARISONS = [
    *(f"{{0}} {operator} {{1}}" for operator in ("=", "<>", "<", "<=", ">", ">=", "<=>")),
    "{1} < {0}",
    "{0} IN ({1}, {2})",
    "{0} NOT IN ({1}, {2}, {3}, {4})",
    "{0} BETWEEN {1} AND {2}",
    "CASE {0} WHEN {1} THEN 1 WHEN {2} THEN 2 ELSE 3 END < 3",
    "nullif({0}, {1}) IS NULL",
    "{0} IS NULL OR {0} = {1}",
    "{0} <> {0} OR {0} > {1}",
]
_IDS = "(SELECT id AS k FROM t)"
# Each keeps the rows for which `{test}` holds of the last item. It may call `{value}` by a name.
PLACES = [
    ("SELECT id FROM t WHERE {test}", "{value}", "{value}"),
    ("SELECT id FROM (SELECT id, {value} AS v FROM t) WHERE {test}", "v", "{value}"),
    (f"SELECT k FROM {_IDS} JOIN t ON k = id AND ({{test}})", "{value}", "{value}"),
    ("SELECT id FROM t GROUP BY id HAVING {test}", "first({value})", "{value}"),
    ("SELECT id FROM (SELECT DISTINCT id, {value} AS v FROM t) WHERE {test}", "v", "{value}"),
    (
        f"SELECT k FROM {_IDS} LEFT JOIN (SELECT id, {{value}} AS v FROM t WHERE id % 3 > 0) "
        "ON k = id WHERE {test}",
        "v",
        "if(id % 3 > 0, {value}, NULL)",
    ),
]


def constant(value, kind):
    """As a person would write it. None if there is no way to."""
    if kind in (V.DATE, V.TIMESTAMP):
        micros = value * 86_400_000_000 if kind == V.DATE else value
        if not -6e16 < micros < 2.5e17:
            return None
        moment = dt.datetime(1970, 1, 1) + dt.timedelta(microseconds=micros)
        return V.literal(moment.date() if kind == V.DATE else moment, kind).sql
    if isinstance(value, float):
        return f"{value!r}D" if math.isfinite(value) else f"double('{value}')"
    if isinstance(value, Decimal):
        return f"{value:f}"
    return V.literal(value, kind).sql if isinstance(value, str | bytes) else str(value)


def results_of(edges, cases):
    """For each case, Spark's value on each row where it does not fail."""
    for start in range(0, len(cases), 100):
        batch = cases[start : start + 100]
        for sql, (kind, column) in zip(batch, spark_answers(edges, batch), strict=True):
            assert column, f"{sql}: {kind}"
            values, fails = values_of(column.flatten()[0]), column.is_null().to_pylist()
            yield {row: values[row] for row in distinct_rows(used_columns(sql)) if not fails[row]}


def kept_rows(sail, query, rows):
    """None if a rare value sends the query to Spark."""

    def build(frame):
        frame.createOrReplaceTempView("t")
        return frame.sparkSession.sql(query)

    table = EDGES.select(used_columns(query)).take(pa.array(rows, pa.int32()))
    try:
        return sorted(sail_answer(on_sail(sail, build, [table], row_group=4))[1][0].to_pylist())
    except PySparkException as error:
        return None if V.BEYOND in str(error) else str(error)[:200]


def require_same_rows(edges, sail, tests):
    """`tests` are conditions on `{0}`, each with its operand and the rows where that is sound."""
    placed = [
        (test, value, rows, *place)
        for (test, value, rows), place in zip(tests, itertools.cycle(PLACES))
    ]
    conditions = [
        test.replace("{0}", meaning.format(value=value)) for test, value, *_, meaning in placed
    ]
    found = {}
    for (test, value, rows, query, name, _), truths in zip(
        placed, results_of(edges, conditions), strict=True
    ):
        sql = query.format(value=value, test=test.replace("{0}", name.format(value=value)))
        rows = [row for row in truths if row in rows]
        ours, theirs = kept_rows(sail, sql, rows), [row for row in rows if truths[row]]
        if ours is not None:
            found[sql] = [f"keeps {ours}, not {theirs}"] * (ours != theirs)
    assert len(found) > len(tests) / 2
    report(found)


def compared(edges, cases, seeded):
    for sql, results in zip(cases, results_of(edges, cases), strict=True):
        spelled = (constant(it, type_of(sql)) for it in results.values() if it is not None)
        if constants := list(dict.fromkeys(filter(None, spelled))):
            test = seeded.choice(COMPARISONS).format("{0}", *seeded.choices(constants, k=4))
            if rules_used(test.replace("{0}", f"({sql})")):
                yield test, f"({sql})", results


def test_operations_beside_their_own_results(edges, sail_session):
    """Half of them make an exact number, since those are spelled with casts."""
    seeded = random.Random(SEED)
    own = [each for each in rules_for("row") if "current_" not in each.names]
    cases = [*(sql for rule in own for sql in cases_of(rule)), *cast_cases()]
    cases = [sql for sql in cases if used_columns(sql)[1:] and V.is_atom(type_of(sql))]
    cases = [sql for sql in cases if type_of(sql) != V.NULL]
    exact = [sql for sql in cases if V.is_exact(type_of(sql))]
    sample = [sql for some in (exact, cases) for sql in seeded.choices(some, k=SAMPLE)]
    tests = list(compared(edges, sample, seeded))
    require_same_rows(edges, sail_session, tests)
    projected = [test.replace("{0}", value) for test, value, _ in tests]
    require_same(edges, sail_session, projected, failures=1)


def condition(seeded, constants, depth):
    """Of few terms, so that the optimizer finds some alike."""
    terms = [*constants * 3, "NULL", "{other}"]
    if not depth:
        listed = ", ".join(seeded.choices(terms, k=seeded.choice([1, 2, 4, 5])))
        operator = seeded.choice(["=", "=", "=", "<>", "<>", "<", "<=", ">", ">=", "<=>"])
        term = seeded.choice(terms)
        forms = [f"{{0}} {operator} {term}", f"{term} {operator} {{0}}"] * 2
        forms += [f"{{0}} IN ({listed})", f"{{0}} NOT IN ({listed})"] * 2
        return seeded.choice([*forms, "{0} IS NULL", "{0} IS NOT NULL"])
    forms = ["({} AND {})", "({} OR {})"] * 4 + ["(NOT ({}))", "(({}) <=> ({}))", "if({}, {}, {})"]
    form = seeded.choice([*forms, "CASE WHEN {} THEN true WHEN {} THEN false END"])
    return form.format(*(condition(seeded, constants, depth - 1) for _ in range(3)))


def test_conditions_on_a_column(edges, sail_session):
    """Which are merged, and held against the statistics of each row group."""
    seeded, tests = random.Random(SEED), []
    kinds = ["small", "long", "price", "numeric", "double", "float", "text", "date", "timestamp"]
    for kind in seeded.choices([*kinds, "boolean"], k=SAMPLE):
        column = f"{kind}0"
        values = seeded.choices([it for it in values_of(EDGES[column]) if it is not None], k=5)
        constants = list(filter(None, (constant(it, type_of(column)) for it in values)))
        tests.append((condition(seeded, constants, seeded.choice([1, 2, 2])), kind))
    projected = [it.replace("{0}", f"{kind}0").replace("{other}", f"{kind}1") for it, kind in tests]
    require_same(edges, sail_session, projected)
    alone = [(it.replace("{other}", "{0}"), f"{kind}0", range(len(EDGES))) for it, kind in tests]
    require_same_rows(edges, sail_session, alone)


@pytest.mark.parametrize("values", [[1.0, math.nan, 1.0], [math.nan, math.nan, 2.0], [3.0, 3.0]])
def test_a_nan_among_equal_values_is_read(sail_session, values):
    """A file's least and greatest values take no account of it."""
    ours = on_sail(sail_session, lambda it: it, [pa.table({"x": values})], row_group=2)
    assert sorted(map(repr, sail_answer(ours)[1][0].to_pylist())) == sorted(map(repr, values))
