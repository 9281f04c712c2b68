"""The proof for whole plans: the same names, types and rows as Spark's, or the same failure."""

import re
from collections import Counter
from unittest import mock

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from job.framework.engines.parquet import write_table
from job.framework.engines.proof.frames import Frames
from job.framework.engines.proof.session import rewritten
from job.framework.engines.proof.values import Unproven
from job.framework.running.staging import streamed
from tests.framework.engines.differential import (
    connect_mode,
    on_sail,
    sail_answer,
    spark_table,
    types_of,
)
from tests.framework.engines.plans import (
    FAILING,
    ORDERS,
    PEOPLE,
    QUERIES,
    REFUSED_BY_SPARK,
    TRANSFORMS,
)

on_spark = [pytest.mark.spark, pytest.mark.slow]


def query(sql):
    def build(orders, people):
        orders.createOrReplaceTempView("orders")
        people.createOrReplaceTempView("people")
        return orders.sparkSession.sql(sql)

    return build


PLANS = TRANSFORMS | {sql: query(sql) for sql in QUERIES}


@pytest.fixture(scope="module")
def stored(jvm, tmp_path_factory):
    paths = [tmp_path_factory.mktemp("plans") / "rows.parquet" for _ in range(2)]
    for table, path in zip([ORDERS, PEOPLE], paths, strict=True):
        pq.write_table(table, path)
    # Compiling takes longer than these few rows do.
    with_compiler = {
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    }
    for name, value in with_compiler.items():
        jvm.conf.set(name, value)
    yield [jvm.read.parquet(str(path)) for path in paths]
    for name in with_compiler:
        jvm.conf.unset(name)
    jvm.catalog.clearCache()


def rows_of(table, in_order):
    columns = [
        [repr(each).replace("-0.0", "0.0") for each in column.to_pylist()] for column in table
    ]
    rows = [str(row).replace("Etc/UTC", "UTC") for row in zip(*columns, strict=True)]
    return rows if in_order else sorted(rows)


@pytest.mark.parametrize("name", [pytest.param(name, marks=on_spark) for name in PLANS])
def test_a_plan_gives_sparks_answer(stored, sail_session, name):
    theirs, ours = PLANS[name](*stored), on_sail(sail_session, PLANS[name], [ORDERS, PEOPLE])
    types, table = sail_answer(ours)
    assert table.column_names == theirs.columns
    assert types == types_of(from_arrow_schema(table.schema)) == types_of(theirs.schema)
    in_order = name.endswith("in order") or "ORDER BY" in name.rpartition(")")[2]
    assert rows_of(table, in_order) == rows_of(spark_table(theirs), in_order)


@pytest.mark.parametrize("sql", [pytest.param(sql, marks=on_spark) for sql in FAILING])
def test_what_fails_on_spark_fails_here(stored, sail_session, sql):
    theirs, ours = query(sql)(*stored), on_sail(sail_session, query(sql), [ORDERS, PEOPLE])
    assert types_of(ours.schema) == types_of(theirs.schema)
    for frame in (theirs, ours):
        with pytest.raises((PySparkException, Py4JError)):
            frame.collect()


@pytest.mark.parametrize("sql", [pytest.param(sql, marks=on_spark) for sql in REFUSED_BY_SPARK])
def test_what_spark_refuses_is_not_proven(stored, sail_session, sql):
    with pytest.raises(PySparkException):
        query(sql)(*stored)
    with pytest.raises(Unproven):
        on_sail(sail_session, query(sql), [ORDERS, PEOPLE])


def test_every_kind_of_relation_is_in_the_proof(sail_session):
    with mock.patch.object(Frames, "relation", autospec=True, side_effect=Frames.relation) as seen:
        for build in TRANSFORMS.values():
            on_sail(sail_session, build, [ORDERS, PEOPLE])
    kinds = {f"on_{call.args[1].WhichOneof('rel_type')}" for call in seen.call_args_list}
    assert {name for name in vars(Frames) if name.startswith("on_")} <= kinds


def test_the_size_of_a_windows_set_is_counted_without_a_set_for_each_row(sail_session):
    def sizes(rows):
        return rows.selectExpr("size(collect_set(id % 7000) OVER (PARTITION BY id % 2)) n")

    ours = on_sail(sail_session, sizes, [pa.table({"id": range(20_000)})])
    assert "collect_set" not in ours._plan.sql
    assert sail_answer(ours)[1]["n"].to_pylist() == [3500] * 20_000


@pytest.mark.parametrize(
    "tables",
    [
        "orders a, orders b, orders c WHERE a.id = c.id AND b.id = c.id",
        "orders a CROSS JOIN orders b JOIN orders c ON a.id = c.id AND b.id = c.id",
        "orders a, orders b, orders c, orders d "
        "WHERE a.id = d.id AND b.id = d.id AND c.id = d.id AND nvl(a.n, 0) <= nvl(c.n, 0)",
        "orders a, (SELECT id FROM orders WHERE id > 0) b, orders c, orders d "
        "WHERE a.id = d.id AND b.id = d.id AND c.id = d.id AND nvl(a.n, 0) < nvl(c.n, 0) + 1",
        "orders a, orders b WHERE (a.id = b.id AND a.id < 5) OR (a.id = b.id AND 50 / b.id <= 10)",
        "orders a JOIN orders b ON (a.id = b.id AND a.id < 5) OR (9 / b.id > 0 AND a.id = b.id)",
    ],
)
def test_tables_that_keys_link_are_not_paired_row_by_row(sail_session, tables):
    ours = on_sail(sail_session, query(f"SELECT count(*) n FROM {tables}"), [ORDERS, PEOPLE])
    assert not re.search("CrossJoin|NestedLoopJoin", ours._explain_string())
    assert sail_answer(ours)[1]["n"].to_pylist() == [10]


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT k FROM orders SEMI JOIN people USING (k)", 600),
        ("SELECT k FROM orders o ANTI JOIN people p ON o.k = p.k AND p.k > 0", 600),
        ("SELECT k FROM orders WHERE k IN (SELECT k FROM people)", 600),
        ("SELECT k FROM orders WHERE k NOT IN (SELECT k FROM people)", 300),
        ("SELECT k FROM orders o WHERE EXISTS (SELECT * FROM people WHERE k = o.k AND k > 0)", 300),
        ("SELECT k FROM orders o SEMI JOIN people p ON o.k / 2 = p.k / 2", 600),
        ("SELECT k FROM orders WHERE k / 2 IN (SELECT k / 2 FROM people)", 600),
        ("SELECT k FROM orders o WHERE EXISTS (SELECT 1 FROM people WHERE k / 2 = o.k / 2)", 600),
        ("SELECT k FROM orders INTERSECT SELECT k FROM people", 2),
        ("SELECT k FROM orders EXCEPT SELECT k FROM people", 1),
    ],
)
def test_a_lookup_does_not_pair_every_repeat_with_every_repeat(sail_session, sql, rows):
    tables = [pa.table({"k": [0, 1, 2] * 300}), pa.table({"k": [0, 1] * 500})]
    ours = on_sail(sail_session, query(sql), tables)
    assert "AggregateExec" in ours._explain_string().partition("JoinExec")[2]
    assert len(sail_answer(ours)[1]) == rows


@pytest.mark.parametrize("how", ["INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"])
@pytest.mark.parametrize("tables", ["orders {} JOIN people", "people {} JOIN orders"])
def test_a_join_holds_the_smaller_file_in_memory(sail_session, tmp_path, how, tables):
    rows = {"orders": pa.table({"k": [1, 2, 3] * 999}), "people": pa.table({"k": [3, 4]})}
    frames = []
    for name, table in rows.items():
        write_table(table, path := str(tmp_path / f"{name}.arrow"))
        frames.append(streamed(sail_session, [path], from_arrow_schema(table.schema)))
    sql = f"SELECT k FROM {tables.format(how)} USING (k)"
    with connect_mode():
        ours = rewritten(sail_session, query(sql), frames)
    views = {id(frame): name for name, frame in ours._plan.sources.items()}
    assert ours._plan.sql.index(views[id(frames[1])]) < ours._plan.sql.index(views[id(frames[0])])
    orders, people = rows.values()  # noqa: RUF059 - DuckDB finds them by name
    assert sorted(sail_answer(ours)[1]["k"].to_pylist()) == [
        k for (k,) in duckdb.sql(f"{sql} ORDER BY k").fetchall()
    ]


def test_rows_are_numbered_without_a_partition_for_each_key(sail_session):
    over = "OVER (PARTITION BY k ORDER BY v DESC)"
    rows = pa.table({"k": [None, *range(19_999)] * 3, "v": [1] * 20_000 + [2] * 40_000})
    sql = f"SELECT v, row_number() {over} n, rank() {over} r FROM orders"
    ours = on_sail(sail_session, query(sql), [rows, PEOPLE], row_group=9_999)
    assert "PARTITION BY hash(" in ours._plan.sql
    found = Counter(tuple(each.values()) for each in sail_answer(ours)[1].to_pylist())
    assert found == dict.fromkeys([(2, 1, 1), (2, 2, 1), (1, 3, 3)], 20_000)


def test_whole_partitions_are_grouped_and_joined_by_their_keys(sail_session):
    def best(rows):
        rows = rows.withColumn("n", F.expr("count(*) OVER (PARTITION BY k)"))
        rows = rows.withColumn("top", F.expr("max(v) OVER (PARTITION BY k)"))
        rows = rows.withColumn("place", F.expr("rank() OVER (PARTITION BY k ORDER BY v)"))
        return rows.where("v = top").select("place", "n", "v")

    rows = pa.table({"k": [*range(19_999), None] * 3, "v": [1] * 20_000 + [2] * 40_000})
    ours = on_sail(sail_session, best, [rows], row_group=9_999)
    assert not re.search(r"(count|max)\(\w+\) OVER", ours._plan.sql)
    assert ours._explain_string().count("NullsEqual: true") == 2
    assert sail_answer(ours)[1].to_pylist() == [{"place": 2, "n": 3, "v": 2}] * 40_000


@pytest.mark.parametrize(
    "source",
    [
        "SELECT * FROM orders LIMIT 3",
        "SELECT who, sum(x) x FROM orders GROUP BY who",
        "SELECT * FROM (SELECT *, row_number() OVER (ORDER BY kind) r FROM orders) WHERE r < 4",
        "SELECT who, row_number() OVER (ORDER BY kind) x FROM orders",
        "SELECT who, (SELECT sum(x) FROM orders) x FROM people",
    ],
)
def test_rows_that_may_differ_at_a_second_reading_are_read_once(sail_session, source):
    window = "SELECT max(x) OVER (PARTITION BY who) top FROM {}"
    made = on_sail(sail_session, query(source), [ORDERS, PEOPLE])
    with connect_mode():
        later = rewritten(sail_session, query(window.format("orders")), [made, made])
    at_once = on_sail(sail_session, query(window.format(f"({source})")), [ORDERS, PEOPLE])
    assert " JOIN " not in later._plan.sql + at_once._plan.sql


@pytest.mark.parametrize(
    "pick",
    [
        "max_by({}, v) OVER (PARTITION BY k)",
        "first({}) OVER (PARTITION BY k)",
        "lag({}) OVER (PARTITION BY k ORDER BY v)",
    ],
)
def test_picks_in_turn_come_from_one_row(sail_session, pick):
    def picks(rows):
        rows = rows.withColumn("a", F.expr(pick.format("n")))
        rows = rows.withColumn("all", F.expr("count(*) OVER (PARTITION BY k)"))
        return rows.select("a", "all", F.expr(pick.format("m")).alias("b"))

    ids = range(108_000)
    rows = pa.table({"k": [*range(9)] * 12_000, "v": [1] * len(ids), "n": ids, "m": ids})
    ours = on_sail(sail_session, picks, [rows], row_group=9_999)
    assert " JOIN " not in ours._plan.sql
    found = sail_answer(ours)[1]
    assert found["a"].to_pylist() == found["b"].to_pylist()


def test_a_window_for_each_of_many_columns_reads_the_rows_only_a_few_times(sail_session):
    def shares(rows):
        for name in rows.columns:
            rows = rows.withColumn(name, F.expr(f"{name} / sum({name}) OVER ()"))
        return rows

    names = [f"v{n}" for n in range(20)]
    ours = on_sail(sail_session, shares, [pa.table(dict.fromkeys(names, (1.0, 3.0)))])
    assert ours._plan.sql.count("FROM source") == 5
    found = sail_answer(ours)[1].sort_by("v0")
    assert found.to_pydict() == {name: [0.25, 0.75] for name in names}


def test_a_neighbour_is_found_without_a_partition_for_each_key(sail_session):
    over = "OVER (PARTITION BY k, j ORDER BY v)"
    keys = {"k": [None, *range(9_999)] * 6, "j": (["a"] * 10_000 + [None] * 10_000) * 3}
    rows = pa.table(keys | {"v": [n // 20_000 for n in range(60_000)]})
    sql = f"SELECT v, lag(v) {over} a, lead(v, 2, v) {over} b FROM orders"
    ours = on_sail(sail_session, query(sql), [rows, PEOPLE], row_group=9_999)
    assert "PARTITION BY hash(" in ours._plan.sql
    found = Counter(tuple(each.values()) for each in sail_answer(ours)[1].to_pylist())
    assert found == dict.fromkeys([(0, None, 2), (1, 0, 1), (2, 1, 2)], 20_000)


@pytest.mark.parametrize(
    "previous",
    [
        "lag(n) OVER ({})",
        "row_number() OVER ({}) - 1",
        "max(n) OVER ({} ROWS BETWEEN 1 PRECEDING AND 1 PRECEDING)",
    ],
)
def test_windows_agree_on_the_order_of_ties(sail_session, previous):
    spec = "PARTITION BY k ORDER BY v"
    numbered = f"SELECT *, row_number() OVER ({spec}) n FROM orders"
    sql = f"SELECT n, {previous.format(spec)} m FROM ({numbered})"
    rows = pa.table({"k": [*range(99)] * 500, "v": [0, 1] * 24_750})
    ours = on_sail(sail_session, query(sql), [rows, PEOPLE], row_group=9_999)
    assert {each["n"] - (each["m"] or 0) for each in sail_answer(ours)[1].to_pylist()} == {1}


def test_gaps_are_filled_without_a_search_from_each_row(sail_session):
    over = "OVER (PARTITION BY k ORDER BY t ROWS BETWEEN"
    sql = f"""SELECT v, count(*) OVER (PARTITION BY t) n,
        last(v, true) {over} UNBOUNDED PRECEDING AND CURRENT ROW) before,
        first(v, true) {over} CURRENT ROW AND UNBOUNDED FOLLOWING) after FROM orders"""
    ids = range(30_000)
    known = [n if n % 7 == 0 else None for n in ids]
    rows = pa.table({"k": [n % 2 for n in ids], "t": [n // 100 for n in ids], "v": known})
    ours = on_sail(sail_session, query(sql), [rows, PEOPLE], row_group=9_999)
    assert not re.search(r"\b(first|last)\(", ours._plan.sql)
    found = sail_answer(ours)[1].to_pylist()
    assert all(it["before"] == it["v"] == it["after"] for it in found if it["v"] is not None)
    # Whatever the order of ties, both fills follow it: each known value has one that comes next.
    gaps = {(it["before"], it["after"]) for it in found if it["v"] is None}
    gaps = [each for each in gaps if None not in each]
    assert len(gaps) == len(dict(gaps)) > 0
    assert all(0 <= after // 100 - before // 100 <= 1 for before, after in gaps)


def test_distinct_values_are_counted_without_a_table_for_each_group(sail_session):
    sql = "SELECT k, count(DISTINCT v) n, collect_set(v) s, count(*) m FROM orders GROUP BY k"
    rows = pa.table({"k": [n // 4 for n in range(40_000)], "v": ["b", None, "a", "b"] * 10_000})
    ours = on_sail(sail_session, query(sql), [rows, PEOPLE], row_group=9_999)
    assert "DISTINCT" not in ours._explain_string()
    answers = sail_answer(ours)[1].drop_columns("k").to_pylist()
    assert answers == [{"n": 2, "s": ["a", "b"], "m": 4}] * 10_000


@pytest.mark.parametrize(
    ("tables", "quotients"),
    [
        ("a JOIN b ON a.id BETWEEN b.id - 1 AND b.id", [2.0, 3.0]),
        ("a, b WHERE a.id BETWEEN b.id - 1 AND b.id", [2.0, 3.0]),
        ("a RIGHT JOIN b ON a.id < b.id - 9", [None]),
    ],
)
def test_a_division_after_a_range_join_that_matches_few_rows(sail_session, tables, quotients):
    sql = f"WITH a AS (TABLE orders), b AS (TABLE people) SELECT 6 / a.id q FROM {tables}"
    rows = [pa.table({"id": range(1, 300_000)}), pa.table({"id": [3]})]
    ours = on_sail(sail_session, query(sql), rows, row_group=10_000)
    assert sail_answer(ours)[1].sort_by("q")["q"].to_pylist() == quotients


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT {} q FROM a WHERE EXISTS (SELECT 1 FROM b WHERE a.id * 2 < b.id)",
        "SELECT (SELECT sum({}) FROM a JOIN b ON a.id * 2 < b.id) q",
        "SELECT (SELECT sum({}) FROM a, b WHERE a.id * 2 < b.id AND b.id = c.id) q FROM b c",
        "SELECT {} q FROM a JOIN b ON a.id + b.id = b.id + 1",
        "SELECT 6D q FROM b WHERE 6 / id > 1 OR EXISTS (SELECT 1 FROM a WHERE b.id > a.id)",
        "SELECT {} q FROM a, b, b c WHERE a.id < b.id AND 3 / a.id = c.id",
    ],
)
def test_no_error_is_raised_for_a_batch_of_no_rows(sail_session, sql):
    sql = sql.format("6 / a.id * try_divide(1, a.id) * if(a.id > 1, raise_error('no'), 1)")
    sql = f"WITH a AS (TABLE orders), b AS (TABLE people) {sql}"
    rows = [pa.table({"id": range(1, 300_000)}), pa.table({"id": [3]})]
    ours = on_sail(sail_session, query(sql), rows, row_group=10_000)
    assert sail_answer(ours)[1]["q"].to_pylist() == [6.0]


@pytest.mark.parametrize("rest", ["count(*) FROM orders", "who FROM orders GROUP BY who"])
def test_making_rows_beside_a_grouping_is_left_to_spark(sail_session, rest):
    with pytest.raises(Unproven, match=r"makes rows|in this place"):
        on_sail(sail_session, query(f"SELECT explode(array(1, 2)), {rest}"), [ORDERS, PEOPLE])


def test_a_set_has_the_same_order_in_every_run(sail_session):
    ours = on_sail(sail_session, query("SELECT collect_set(id) s FROM orders"), [ORDERS, PEOPLE])
    assert sail_answer(ours)[1]["s"].to_pylist() == [list(range(1, 11))]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM orders ORDER BY tags NULLS LAST",
        "SELECT (SELECT count(*) FROM people p WHERE p.who <> o.who) n FROM orders o",
        "SELECT (SELECT max(x) FROM people p WHERE p.who = o.who OR x > 0) x FROM orders o",
        "SELECT id FROM orders WHERE 7 NOT IN (SELECT who FROM people)",
        "SELECT id, k FROM (SELECT id, id k FROM orders) GROUP BY ROLLUP (id, k)",
        "SELECT count(*) OVER (ORDER BY tags DESC) n FROM orders",
        "SELECT row_number() OVER (ORDER BY 'as they come') n FROM orders",
        "SELECT lag(n) OVER (PARTITION BY who ORDER BY who) n FROM (TABLE orders ORDER BY id)",
    ],
)
def test_what_sail_answers_otherwise_is_left_to_spark(sail_session, sql):
    with pytest.raises(Unproven, match=r"other end|more than =|constant NOT IN|a window|its copy"):
        on_sail(sail_session, query(sql), [ORDERS, PEOPLE])
