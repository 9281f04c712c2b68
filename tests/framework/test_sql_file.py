import pytest

from job.framework.errors import UsageError
from job.framework.sql_file import parse_query
from tests.project.tables import CITY_COUNTS, DAILY_PRICES


def named(text):
    return [table.name for table in parse_query("q.sql", text, [CITY_COUNTS, DAILY_PRICES]).tables]


@pytest.mark.parametrize(
    "text",
    [
        "SELECT 1 AS city_counts FROM `Daily_Prices`; -- FROM city_counts",
        "SELECT extract(year FROM dt), 'FROM city_counts' FROM daily_prices",
        "WITH city_counts AS (SELECT * FROM daily_prices) SELECT * FROM city_counts",
        "WITH daily_prices AS (SELECT * FROM daily_prices) SELECT * FROM daily_prices",
        "SELECT (SELECT max(dt) FROM daily_prices) FROM range(3)",
        "SELECT x FROM daily_prices a, daily_prices b LATERAL VIEW explode(array(1)) t AS x",
        "SELECT 1 FROM VALUES (1) t(a) WHERE EXISTS (SELECT 1 FROM daily_prices)",
        "SELECT 1 FROM VALUES (1) t(a) LEFT ANTI JOIN daily_prices ON a = price",
        "(SELECT dt FROM daily_prices) UNION (SELECT NULL)",
        "WITH a (k) AS (SELECT 1), b AS (SELECT * FROM a) (SELECT * FROM b, daily_prices)",
        "SELECT * FROM (WITH daily_prices AS (SELECT 1) SELECT 2) a, daily_prices",
        "SELECT * FROM VALUES (1, true), (2, NULL) AS t(a, b), daily_prices",
        "SELECT * FROM (range(1) a JOIN range(1) b ON a.from = b.id, (daily_prices))",
        "SELECT a IS DISTINCT FROM b, values, f(c) d, table, e FROM daily_prices",
        "SELECT 1 FROM daily_prices WHERE a IS DISTINCT FROM b",
        "SELECT 1 FROM daily_prices GROUP BY a, b WITH ROLLUP WINDOW v AS (), w AS ()",
        "SELECT 1 FROM daily_prices, LATERAL (SELECT 1) LATERAL VIEW posexplode(x) t AS a, b",
        "SELECT * FROM daily_prices PIVOT (sum(price) FOR dt IN (a, b)) /* /* */ FROM c */",
        "FROM daily_prices SELECT trim(BOTH 'a' FROM b), c",
        "TABLE daily_prices",
    ],
)
def test_a_query_reads_the_tables_that_it_names_and_no_others(text):
    assert named(text) == ["daily_prices"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT dt\nFROM daily_prices\nWHERE (1", "q.sql:3: this \\( is never closed"),
        ("SELECT 'a FROM daily_prices", "never closed"),
        ("SELECT 1 /* a /* b */ FROM daily_prices", "never closed"),
        ("SELECT 1)\nFROM daily_prices", "q.sql:1: this \\) closes nothing"),
        ("WITH a AS (SELECT 1) INSERT INTO daily_prices SELECT * FROM a", "must hold one query"),
        ("DELETE FROM daily_prices", "must hold one query"),
        ("SELECT 1 FROM daily_prices; SELECT 2", "must hold one query"),
        ("-- nothing yet", "must hold one query"),
        ("SELECT *\nFROM parquet.`/a`", "q.sql:2: infra/tables.py declares no table"),
    ],
)
def test_what_is_no_query_of_declared_tables_is_refused(text, message):
    with pytest.raises(UsageError, match=message):
        named(text)
