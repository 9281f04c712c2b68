"""Whole plans for the proof: each relational operator and each form of SQL, on awkward rows."""

# ruff: noqa: E501 - a query is a line
import datetime as dt
from decimal import Decimal
from functools import reduce

import pyarrow as pa
from pyspark.sql import Window
from pyspark.sql import functions as F
from pyspark.sql.types import VarcharType

NAN = float("nan")
ORDERS = pa.table(
    {
        "id": list(range(1, 11)),
        "who": [1, 1, 2, 2, 2, None, None, 4, 1, 9],
        "kind": ["a", "b", "a", None, "a", "é", None, "b", "a", "7"],
        "n": [3, 0, 3, None, 5, -1, 2, 2**62, 3, 2**62],
        "x": [0.0, -0.0, NAN, -NAN, 1.5, None, 1.5, -2.0, 8.0, None],
        "price": pa.array(
            [
                Decimal(each) if each else None
                for each in ["1.005", "2.5", "", "0.01", "19.99", "3", "3", "-7.125", "1", "1"]
            ],
            pa.decimal128(38, 9),
        ),
        "day": [dt.date(2023, 12, 28) + dt.timedelta(2 * n) for n in range(9)] + [None],
        "tags": [["x", "y"], [], None, [None], ["x"], ["z"], [], ["y", "y"], None, ["x"]],
    }
)
PEOPLE = pa.table(
    {
        "who": [1, 2, 3, None, 2],
        "Name": ["Ann", "Bo", None, "Di", "Bo"],
        "x": [0.0, NAN, None, 1.5, NAN],
        "home": [{"city": "Lyon", "zip": 69}, None, {"city": None, "zip": 1}, None, None],
    }
)

# A query that ends with ORDER BY is compared in order.
QUERIES = """
SELECT 1 + 2 * 3 - -4 a, 7 DIV 2 b, 1 || 2 + 3 c, 1 | 2 ^ 3 & 4 d, NOT 1 = 2 AND false OR true e
SELECT 'it\\'s' "a\\tb" a, r'\\d' b, '\\u00e9\\%{0}@x[c1_]' c, 1.50 d, 1e2 e, 2L f, 3Y g, 4S h, 1.5F i, 5BD j, 2147483648 k, .5 l
SELECT DATE '2024-02-29' + INTERVAL 1 YEAR a, TIMESTAMP '2024-01-01 10:00:00' - INTERVAL '90' MINUTES b, CAST(1 AS DECIMAL) c, CAST('abc' AS VARCHAR(2)) d;
SELECT id, n BETWEEN 0 AND 3 a, kind NOT IN ('a', NULL) b, kind IS NOT DISTINCT FROM NULL c, (n > 2) IS NOT TRUE d, kind NOT LIKE 'a%' e, n <> 3 f FROM orders
SELECT id, CASE kind WHEN 'a' THEN 1 WHEN 'b' THEN 2.5 END a, trim(LEADING 'a' FROM kind) b, substring(kind FROM 1 FOR 1) c /* one /* within */ */ FROM orders -- two \\d
SELECT o.ID, `name`, p.home.city, home['zip'] z FROM orders o JOIN people AS p ON o.who = p.who
SELECT home.*, struct(p.*) whole, struct(who, 1, home.zip) part FROM people p
SELECT id + 1 AS next, next * 2 AS twice, id + 100 AS id, id + 1 AS own FROM orders
SELECT * FROM orders JOIN people USING (who)
SELECT *, orders.who a, people.who b FROM orders FULL OUTER JOIN people USING (who, x)
SELECT * FROM orders RIGHT JOIN people USING (who)
SELECT id, name FROM orders o LEFT JOIN people p ON o.x = p.x AND o.n > 0
SELECT id, name FROM orders o, people p WHERE o.who <=> p.who OR o.id < p.who
SELECT o.id, p.name, q.id other FROM orders o, people p, orders q WHERE o.id = q.who AND p.x <=> q.x AND o.n <> 0 AND 6 / o.n > 1
SELECT o.id, p.name, q.id other FROM orders o CROSS JOIN people p JOIN orders q ON o.who = q.who AND p.who = q.id AND p.x < q.n LEFT JOIN people r ON r.who = o.id
SELECT o.id, p.name, r.who FROM orders o, people p, (SELECT 1 one), people r WHERE (o.who = r.who OR o.id = 3) AND p.who = one
SELECT id, name FROM orders o FULL JOIN people p ON (o.who = p.who AND n > 0 AND 6 / n > 1) OR (kind = 'b' AND o.who = p.who)
SELECT id, name FROM orders o, people p WHERE (o.who = p.who AND 6 / id > 1) OR (o.x = p.x AND 6 / id < 1)
SELECT id FROM orders LEFT ANTI JOIN people USING (who)
SELECT id FROM orders o WHERE id < 9 AND EXISTS (SELECT 1 FROM orders p WHERE kind RLIKE '^[0-9]$' AND CAST(kind AS BIGINT) = o.id)
SELECT id FROM orders WHERE id < 9 AND id IN (SELECT CAST(kind AS BIGINT) FROM orders WHERE kind RLIKE '^[0-9]$')
SELECT * FROM (SELECT id FROM orders EXCEPT SELECT CAST(kind AS BIGINT) FROM orders WHERE kind RLIKE '^[0-9]$') WHERE id < 9
SELECT id, name FROM people p JOIN (SELECT * FROM orders WHERE n <> 0) o ON o.who = p.who AND 3 / n = id
SELECT name FROM people p WHERE EXISTS (SELECT 1 FROM orders o WHERE o.who = p.who AND n <> 0 AND 3 / n = id)
SELECT id FROM orders o SEMI JOIN people p ON o.who = p.who CROSS JOIN (SELECT 1 one)
SELECT kind, count(*), count(DISTINCT who) a, count(DISTINCT who, n) b, sum(DISTINCT price) c, sum(id) FILTER (WHERE n > 2) d, avg(price) FROM orders GROUP BY kind
SELECT x, count(*) n, count(DISTINCT x) m FROM orders GROUP BY 1
SELECT id FROM orders o WHERE EXISTS (SELECT 1 FROM orders p WHERE p.who = o.who GROUP BY n HAVING count(DISTINCT kind) < count(*))
SELECT id FROM orders o WHERE who IN (SELECT count(DISTINCT kind) FROM orders p WHERE p.who = o.who GROUP BY n HAVING count(*) > 1)
SELECT id, row_number() OVER (PARTITION BY x ORDER BY id DESC) a, rank() OVER (PARTITION BY who, kind ORDER BY n) b, row_number() OVER (PARTITION BY price ORDER BY price DESC, id) c, rank() OVER (PARTITION BY 1, n > 2, day, day ORDER BY kind NULLS LAST) d FROM orders
SELECT id, row_number() OVER (PARTITION BY tags ORDER BY id) a, row_number() OVER (PARTITION BY CAST(kind AS BINARY), who ORDER BY id) b FROM orders
SELECT id, dense_rank() OVER (PARTITION BY who ORDER BY kind) a FROM orders
SELECT id, lag(tags) OVER w a, lead(x, 2) OVER w b, lag(n, 1, id) OVER w c, lead(who) OVER w d, lag(1) OVER w e, row_number() OVER w f FROM orders WINDOW w AS (PARTITION BY who ORDER BY id DESC)
SELECT id, lag(id) OVER (PARTITION BY x ORDER BY id) a, lead(price, 1, 0) OVER (PARTITION BY kind, id > 3 ORDER BY id) b FROM orders
SELECT id, percent_rank() OVER (PARTITION BY who ORDER BY kind) a FROM orders
SELECT id, last(x, true) OVER w a, first(tags, true) OVER w b, last(price, false) OVER w c, first(1, true) OVER w e FROM orders WINDOW w AS (PARTITION BY id % 2 ORDER BY id DESC)
SELECT id, first(kind, true) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) a, first(n, true) OVER (PARTITION BY who ORDER BY id DESC ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING) b, last(day, true) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND UNBOUNDED FOLLOWING) c, last(who, true) OVER (ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) d FROM orders
SELECT id, first(CASE WHEN id IN (2, 5) THEN id END, true) OVER (PARTITION BY who) a, last(who, true) OVER (ORDER BY who RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) b FROM orders
SELECT who, last(max(x), true) OVER (ORDER BY who) a FROM orders GROUP BY who
SELECT id, row_number() OVER (PARTITION BY NULL ORDER BY id) a, rank() OVER (PARTITION BY CAST(day AS TIMESTAMP), CAST(x AS FLOAT), CAST(id % 2 AS TINYINT) ORDER BY id) b FROM orders
SELECT id, row_number() OVER (PARTITION BY who ORDER BY tags, id) a FROM (TABLE orders ORDER BY who DESC LIMIT 8)
SELECT kind, count(DISTINCT kind) a, count(DISTINCT day) FILTER (WHERE n > 2) b, count(DISTINCT tags) c, count(DISTINCT 'c') d, sum(DISTINCT n) FILTER (WHERE id < 8) e, max(x) f, sort_array(collect_list(id)) g, min_by(tags, id) h FROM orders GROUP BY kind HAVING count(DISTINCT price) > 1
SELECT who, 1 one, sort_array(collect_set(kind)) a FROM orders GROUP BY who, one
SELECT who, sort_array(collect_set(kind) FILTER (WHERE id > 4)) a, sort_array(collect_set(1)) b, count(DISTINCT price) c, sum(DISTINCT price) d FROM orders GROUP BY who
SELECT who, count(DISTINCT kind) a, count(DISTINCT day) FILTER (WHERE id > 2) b, count(*) c FROM orders GROUP BY ROLLUP (who)
SELECT who, count(DISTINCT kind) a, count(*) b FROM orders WHERE id < 0 GROUP BY who
SELECT who, count(DISTINCT 6 / id) FILTER (WHERE n <> 0) a, count(DISTINCT kind, day) b, rank() OVER (ORDER BY count(DISTINCT kind)) c FROM orders GROUP BY who
SELECT id FROM orders WHERE id IN (SELECT 1 FROM people WHERE who > 9) OR id = 2
SELECT id FROM orders WHERE id NOT IN (SELECT 1 FROM people WHERE who > 9) AND who IN (SELECT who FROM people ORDER BY who DESC LIMIT 3)
SELECT id FROM orders o ANTI JOIN (SELECT 2 two FROM people WHERE who > 9) ON who = two
SELECT id FROM orders o SEMI JOIN orders p ON month(o.day) = month(p.day) + 11 AND p.id > 3 AND -o.x = p.x
SELECT id FROM orders o ANTI JOIN orders p ON p.n <> 0 AND o.id = 6 / p.n AND o.id < 5
SELECT id FROM orders o WHERE EXISTS (SELECT 1 FROM people p WHERE p.x = o.x AND o.id > p.who AND name IS NOT NULL)
SELECT id FROM orders WHERE -x IN (SELECT x FROM people)
SELECT id FROM orders WHERE x NOT IN (SELECT x FROM people WHERE who IS NULL)
SELECT id FROM orders o SEMI JOIN (SELECT * FROM people ORDER BY name) p ON o.who = p.who AND p.home.zip > o.id
SELECT id FROM orders o ANTI JOIN (SELECT * FROM orders WHERE n <> 0) p ON o.id = p.who AND 6 / p.n > 1 AND o.x <=> p.x
SELECT id FROM orders o WHERE NOT EXISTS (SELECT * FROM orders p WHERE n <> 0 AND p.who = o.id AND 6 / n > 1 AND lower(p.kind) <=> o.kind)
SELECT id FROM orders o WHERE EXISTS (SELECT name FROM people p WHERE p.who = o.who AND p.who IN (SELECT n - 1 FROM orders))
SELECT id FROM orders o WHERE EXISTS (SELECT 1 FROM people p, orders q WHERE p.who = o.id AND q.who = p.who AND q.id > 8)
SELECT count(DISTINCT x) a, count(DISTINCT kind) b, max(x) c, min(x) d FROM orders
SELECT year(day) y, year(day) + max(id) z, sum(id) id FROM orders GROUP BY y HAVING id > 3 AND min(who) > 0
SELECT to_date(day) AS day, upper(kind) k, 'c' c, count(*) AS orders FROM orders GROUP BY ALL
SELECT kind, who, grouping(kind) g, sum(who) s FROM orders GROUP BY ROLLUP (kind, who)
SELECT kind, who % 2 odd, count(*) n FROM orders GROUP BY kind, who % 2 WITH CUBE
SELECT kind, who, count(*) n FROM orders GROUP BY GROUPING SETS ((kind), (kind, who), ())
SELECT kind, count(*) n FROM orders WHERE id < 0 GROUP BY ROLLUP (kind)
SELECT count(*) a, sum(n) b, avg(price) c, collect_list(id) d, max(kind) e, count_if(n > 0) f FROM orders WHERE id < 0
SELECT who, first(who) a, last(who * 2) b, any_value(who) f, first(nullif(id, 3), true) IS NULL c, string(who) d, date('2024-01-01') e FROM orders GROUP BY who
SELECT id, CASE WHEN n <> 0 THEN 6 / n > 1 ELSE false END a FROM orders
SELECT transform(tags, t -> upper(t)) a, round(round(id / 7, 3) * 2, 1) b, count(*) c FROM orders GROUP BY ALL
SELECT id, if(id > 99, raise_error('no'), kind) a, CAST('2024-01-02T03:04:05.06+00:00' AS TIMESTAMP) b, n = '3' c FROM orders
SELECT regexp_replace(concat(' ', kind, ' b \\n'), '^\\\\s+|\\\\s+$', '') a, regexp_replace(concat(kind, 'b\\n'), '^a|b$', '-') b FROM orders
SELECT home, count(*) n FROM people GROUP BY home
SELECT tags, count(*) n FROM orders GROUP BY tags
SELECT DISTINCT kind, x FROM orders
SELECT DISTINCT upper(kind), o.who FROM orders o ORDER BY 1 DESC, o.who
SELECT kind FROM orders ORDER BY x DESC NULLS FIRST, id
SELECT -id AS id, kind FROM orders ORDER BY 2 NULLS LAST, id LIMIT 4 OFFSET 2
SELECT kind, sum(id) id FROM orders GROUP BY kind ORDER BY count(*) DESC, id
SELECT * FROM (SELECT id FROM orders ORDER BY price DESC, id LIMIT 3) WHERE id > 5
SELECT id, rank() OVER w a, dense_rank() OVER w b, sum(id) OVER w c, percent_rank() OVER w d, cume_dist() OVER w e FROM orders WINDOW w AS (PARTITION BY kind ORDER BY x DESC)
SELECT id, count(*) OVER (PARTITION BY x) a, sum(id) OVER () b, sum(id) OVER (ORDER BY who RANGE BETWEEN 1 PRECEDING AND CURRENT ROW) c, last(kind) IGNORE NULLS OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) d FROM orders
SELECT id, max(x) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) a, count(*) OVER (ORDER BY who DESC RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING) b FROM orders
SELECT id, max(x) OVER w a, avg(price) OVER w b, sort_array(collect_list(n) OVER w) c, min(id) OVER (PARTITION BY x, day) d, count(*) OVER (PARTITION BY 1) e, min(day) OVER (PARTITION BY price) f, max(id) OVER (PARTITION BY n > 2) g, count(*) OVER (PARTITION BY tags) h FROM orders WINDOW w AS (PARTITION BY kind, who)
SELECT id, avg(price) OVER (PARTITION BY kind, who) a, sum(price) OVER (PARTITION BY who, kind) b FROM orders
SELECT id FROM (SELECT *, max(id) OVER (PARTITION BY who) top, min(id) OVER () low FROM orders WHERE n <> 0) WHERE id IN (top, low) AND 6 / n > 0
SELECT id, sum(gap) OVER (PARTITION BY kind) a, sum(twice) OVER (PARTITION BY kind) b FROM (SELECT *, id * 2 twice, id - min(id) OVER (PARTITION BY who) gap FROM orders)
SELECT name, count(id) OVER (PARTITION BY kind) n FROM people LEFT JOIN orders USING (who)
SELECT * FROM (SELECT id, count(*) OVER () n, 1 one FROM orders) WHERE one = 2
SELECT 6 / count(*) OVER () n FROM orders WHERE id < 0
SELECT * FROM (SELECT kind, lag(CAST(kind AS INT)) OVER (PARTITION BY kind ORDER BY id) a FROM orders) WHERE kind = '7'
SELECT * FROM (SELECT kind, sum(CAST(kind AS INT)) OVER (PARTITION BY kind) a, rank() OVER (PARTITION BY kind ORDER BY id) b FROM orders) WHERE kind = '7' AND b = 1
SELECT * FROM (SELECT kind, sum(CAST(kind AS INT)) OVER w a, size(collect_set(day) OVER w) b FROM orders WINDOW w AS (PARTITION BY kind)) WHERE kind = '7'
SELECT id, size(collect_set(kind) OVER w) a, count(kind) OVER w b, size(collect_set(1) OVER w) c, size(collect_set(price) OVER ()) d, size(collect_set(day) OVER (ORDER BY who DESC)) e FROM orders WINDOW w AS (PARTITION BY who)
SELECT id, size(collect_set(kind) OVER w) a, size(collect_set(price) OVER w) b, size(collect_set(n > 2) OVER w) c, size(collect_set('k') OVER w) d, size(collect_set(who) OVER (ORDER BY n RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING)) e FROM orders WINDOW w AS (ORDER BY id ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING)
SELECT who, collect_set(1) a, sort_array(collect_set(kind) FILTER (WHERE n > 2)) b, size(collect_set(max(kind)) OVER ()) c FROM orders GROUP BY who
SELECT kind, sum(id) / sum(sum(id)) OVER () share, rank() OVER (ORDER BY count(*)) r FROM orders GROUP BY kind HAVING count(*) > 1
SELECT who, x FROM orders UNION SELECT who, x FROM people
SELECT who FROM orders UNION ALL SELECT price FROM orders UNION ALL SELECT NULL ORDER BY 1
SELECT who, x FROM orders INTERSECT SELECT who, x FROM people
SELECT who FROM orders INTERSECT ALL SELECT who FROM people
SELECT who FROM orders EXCEPT ALL SELECT who FROM people
(SELECT who FROM orders) MINUS (SELECT who FROM people INTERSECT SELECT 1)
WITH orders AS (SELECT id, who FROM orders WHERE id < 6), b (k) AS (SELECT who FROM orders) SELECT a.id, b.k, c.id other FROM orders a, b, orders c WHERE a.who = b.k AND c.id = a.id + 1
SELECT * FROM VALUES (1, 'a'), (2.5, NULL) AS t(n, s)
SELECT id, t.pos, tag FROM orders LATERAL VIEW OUTER posexplode(tags) t AS pos, tag
SELECT id, (SELECT max(who) FROM people) + n a FROM orders WHERE price > (SELECT avg(price) / 2 FROM orders)
SELECT id, (SELECT count(*) FROM people p WHERE p.who = o.who) a, (SELECT max(name) FROM people p WHERE p.who = o.who) b FROM orders o
SELECT id FROM orders o WHERE (SELECT count(*) + 1 FROM people p WHERE p.who = o.who) = 1
SELECT id FROM orders o WHERE price >= (SELECT 0.5 * avg(price) FROM orders i WHERE i.who = o.who)
SELECT id, (SELECT who FROM people WHERE who > 5) a FROM orders
SELECT id FROM orders WHERE who IN (SELECT who FROM people) OR id = 6
SELECT id FROM orders WHERE who NOT IN (SELECT who FROM people)
SELECT id FROM orders WHERE who NOT IN (SELECT who FROM people WHERE who > 1)
SELECT id FROM orders WHERE who NOT IN (SELECT who FROM people WHERE who > 9)
SELECT id FROM orders WHERE who > 1 AND who NOT IN (SELECT who FROM people)
SELECT id FROM orders WHERE id NOT IN (SELECT who FROM people) AND id IN (4, 5)
SELECT id FROM orders o WHERE who IN (SELECT who FROM people p WHERE p.x = o.x)
SELECT id FROM orders o WHERE EXISTS (SELECT * FROM people p WHERE p.who = o.who AND p.who < o.id) OR NOT EXISTS (SELECT 1 FROM people p WHERE p.x = o.x)
SELECT kind FROM orders GROUP BY kind HAVING sum(id) > (SELECT sum(who) FROM people)
SELECT id FROM orders WHERE EXISTS (SELECT 1 FROM (SELECT who AS buyer FROM orders) WHERE buyer = id)
SELECT id FROM orders WHERE n <> 0 AND 6 / n > 1
SELECT id, n = 0 OR 6 % n = 0 a, if(kind RLIKE '^[0-9]$', CAST(kind AS INT), 0) b, coalesce(id, 1 / 0) c FROM orders
SELECT id FROM (SELECT id, CAST(kind AS INT) k FROM orders WHERE kind = '7') WHERE k > 1
SELECT id, transform(tags, (t, i) -> concat(t, i, kind)) a, exists(tags, t -> t = 'x') b FROM orders
SELECT id, round(round(round(round(x * 1.1, 4) / 3, 3) + 1, 2), 1) a FROM orders
SELECT id, round(price, 2) = 1.01 a, CAST(price AS INT) IN (2, 19) b, round(price, 1) > 0 c, 1 / nullif(round(price, 1), 0) d, try_cast(n AS INT) > 0 e FROM orders
SELECT id FROM (SELECT id, round(price) whole FROM orders) WHERE whole BETWEEN 3 AND 20
SELECT who FROM orders GROUP BY who HAVING round(sum(price), 1) = 20 OR avg(price / 3) = 0.333333333
SELECT id FROM orders WHERE n < 9 AND CAST(n AS INT) = 3
SELECT id, who ^ who a, (who ^ id) ^ who b, -(who & id) c, coalesce(price, 0) % 1 d, part % 1 e FROM orders, VALUES (1.5) t(part)
SELECT id, who IN (1, 2, 3, 4) AND who IN (5, 6, 7, 8) a, (who = 1 OR who = 2) AND (who = 3 OR who = 4) b FROM orders
SELECT id FROM orders WHERE who NOT IN (1, 2) OR who NOT IN (3, 4)
SELECT id FROM orders WHERE who IN (1, 2, 4) AND who NOT IN (2, NULL)
SELECT id FROM orders WHERE who IN (id, 7) AND who IN (n, 1)
SELECT id FROM orders WHERE array_contains(tags, 'x')
SELECT id FROM (SELECT id, size(filter(tags, t -> t > kind)) later FROM orders) JOIN people ON who = id AND later > 0
SELECT p.who FROM (TABLE people) p UNION ALL SELECT who FROM (TABLE orders)
SELECT id FROM orders WHERE 3 <= n AND 3 < n
SELECT id FROM (SELECT *, 3L k FROM orders) WHERE k = n AND n = 3
SELECT * FROM (SELECT kind, sum(id) s FROM orders GROUP BY kind UNION ALL SELECT 'total', sum(id) FROM orders) WHERE kind <> 'total'
SELECT max(6 / n) FILTER (WHERE n <> 0) a FROM orders
SELECT id FROM orders WHERE n <> 0 AND 3 / n = who
SELECT id FROM orders WHERE n <> 0 AND 6 / n > 1 AND 9 / n > 2
SELECT * FROM (SELECT id, max(n) m FROM orders GROUP BY id HAVING m <> 0) WHERE 6 / m > 1
SELECT n FROM orders WHERE n <> 0 GROUP BY n HAVING 6 / n > 1
SELECT * FROM (SELECT DISTINCT n FROM orders WHERE n <> 0) WHERE 6 / n > 1
SELECT * FROM (SELECT 1D r UNION SELECT 6 / n FROM orders WHERE n <> 0) WHERE r > 1
SELECT id FROM (SELECT * FROM orders WHERE n <> 0) o JOIN people p ON o.who = p.who AND 6 / n > 1
SELECT id FROM (SELECT id, CAST(kind AS BIGINT) k FROM orders WHERE kind RLIKE '^[0-9]$') JOIN (SELECT id w FROM orders) ON k = w WHERE w > 0
SELECT id, i FROM orders JOIN (SELECT id i, who w, kind k FROM orders) ON who <=> w WHERE kind = k
SELECT id, p.who FROM orders o LEFT JOIN (SELECT * FROM people WHERE who = 1) p ON o.who = p.who ORDER BY p.who, id
SELECT who, t FROM (SELECT who, explode(array(2, 1)) t FROM (SELECT DISTINCT who FROM orders)) ORDER BY who, t
SELECT who, count(*) n FROM (SELECT who, explode(array(2, 1)) t FROM (SELECT DISTINCT who FROM orders)) GROUP BY who, t
SELECT id, (SELECT count(*) FROM people p WHERE p.who = o.who AND 1 = 0) a FROM orders o
SELECT id, (SELECT count(*) FROM (SELECT who, max(x) FROM people GROUP BY who) p WHERE p.who = o.who) a FROM orders o
SELECT id, (SELECT max(x) FROM people p WHERE p.who = o.who) a FROM (SELECT * FROM orders ORDER BY id DESC LIMIT 3) o
SELECT who FROM people WHERE who + 100 NOT IN (SELECT who FROM orders)
SELECT who, kind, count(*) n FROM orders WHERE who = 1 GROUP BY ROLLUP (who, kind) ORDER BY who, kind
SELECT who, kind, sum(n) n FROM (SELECT who, kind, count(*) n FROM orders GROUP BY who, kind ORDER BY who LIMIT 99) GROUP BY CUBE (who, kind)
SELECT k, count(*) n FROM (SELECT 1 k FROM (SELECT id FROM orders UNION ALL SELECT who FROM people)) GROUP BY ROLLUP (k)
SELECT collect_list(id) OVER (ORDER BY id) a, collect_list(id) OVER (ORDER BY id DESC) b, sum(x) OVER (ORDER BY id DESC) c FROM orders
SELECT array_except(tags, array('x')) a, array_union(array('x'), tags) b, coalesce(tags, array()) c FROM orders
SELECT coalesce(home, named_struct('city', name, 'zip', who)) a FROM people
SELECT to_date(20240220 + id % 9, 'yyyyMMdd') a, size(sequence(day, day + 15, INTERVAL 1 WEEK)) b FROM orders
SELECT named_struct('city', 'Lyon', 'zip', 69L) a FROM orders INTERSECT SELECT home FROM people
SELECT explode(tags) tag, upper(tag) a FROM orders
SELECT * FROM (SELECT who, kind, n, n same, x FROM orders) o PIVOT (max(n) FOR kind IN ('a', 'é' AS e, '')) WHERE o.who IS DISTINCT FROM 9
SELECT * FROM (SELECT who, price, kind FROM orders) PIVOT (count(*) AS n, sum(price * 2) s, count(DISTINCT kind) d FOR who IN (1, '2' two, -1))
SELECT * FROM (SELECT who, id, kind FROM orders) JOIN (SELECT who, name FROM people) USING (who) PIVOT (min(kind) k, count(id) c FOR name IN ('Bo')) CROSS JOIN (SELECT 1 one)
SELECT * FROM (SELECT kind FROM orders WHERE id < 0) PIVOT (count(*) FOR kind IN ('a'))
SELECT * FROM (SELECT id, who, n, n same, price FROM orders) UNPIVOT (v FOR k IN (WHO, n AS many, price))
SELECT u.id, k, v FROM orders UNPIVOT INCLUDE NULLS (v FOR k IN (n, x)) u WHERE k <> 'n' OR v > 2
SELECT * FROM (SELECT kind, id, who FROM orders) UNPIVOT EXCLUDE NULLS (v FOR k IN (id, who)) PIVOT (sum(v) FOR k IN ('who'))
SELECT id, stack(3, 'n', n, NULL, who, kind) FROM orders
SELECT id, t.* FROM orders LATERAL VIEW stack(2, 1, price, 2, -price) t AS k, v WHERE k = 2
SELECT who, h.* FROM people LATERAL VIEW OUTER inline(if(who > 1, array(home, NULL), NULL)) h AS town, code
SELECT kind, who, grouping_id() a, grouping_id(kind, who) b FROM orders GROUP BY CUBE (kind, who) HAVING grouping_id() <> 1
SELECT grouping_id() g, count(*) n FROM orders GROUP BY GROUPING SETS ((who), (kind, who), (), (id % 2))
SELECT explode(sequence(min(day) + 3, max(day) + 80, INTERVAL 1 MONTH)) m FROM orders ORDER BY m DESC
SELECT sequence(day, DATE '2024-03-30', INTERVAL 1 MONTH) a, sequence(day + 59, DATE '2028-02-29', INTERVAL 1 YEAR) b FROM orders
SELECT sequence(t, TIMESTAMP '2024-04-30 00:00:00', INTERVAL 2 MONTHS) a, sequence(t, TIMESTAMP '2024-01-15 00:00:00', INTERVAL 36 HOURS) b FROM (SELECT timestampadd(SECOND, int(id) - 2, day + 1) t FROM orders)
SELECT initcap(substring_index(name, 'n', 1)) a, split(left(name, 2), 'n') b, hash(md5(name)) c, regexp_extract(right(name, 2), '(.)') d, array_append(array(name), left(name, 1)) e FROM people
SELECT current_date = to_date(now()) a, current_timestamp() > TIMESTAMP '2024-01-01' b, curdate() = current_date() c
""".strip().splitlines()

FAILING = """
SELECT sum(n) FROM orders
SELECT who, sum(n * 2) FROM orders GROUP BY who
SELECT sum(n) OVER (ORDER BY id) FROM orders
SELECT sum(CAST(repeat('9', 29) AS DECIMAL(38,9))) FROM orders
SELECT id FROM orders WHERE CAST(kind AS INT) > 1
SELECT id FROM orders WHERE CAST(n AS INT) > 1
SELECT CAST(id AS INT) * 2000000000 > 0 FROM orders
SELECT CASE WHEN id = 3 THEN raise_error('no') ELSE kind END FROM orders
SELECT coalesce(home, raise_error('no')) FROM people
SELECT (SELECT who FROM people) FROM orders
SELECT sequence(day, day - 1, INTERVAL 1 MONTH) FROM orders
""".strip().splitlines()

REFUSED_BY_SPARK = """
SELECT who FROM orders, people
SELECT id FROM (SELECT id FROM orders) WHERE who = 1
SELECT kind, id FROM orders GROUP BY kind
SELECT id FROM orders WHERE count(*) > 1
SELECT id::string FROM orders
SELECT id, FROM orders
SELECT id /* a/*.csv */ FROM orders
SELECT id FROM orders QUALIFY row_number() OVER (ORDER BY id) = 1
SELECT rank() OVER () FROM orders
SELECT count(DISTINCT who) OVER () FROM orders
SELECT id FROM orders WHERE n
SELECT day + x FROM orders
SELECT id FROM orders UNION SELECT id, n FROM orders
SELECT DISTINCT kind FROM orders ORDER BY id
SELECT id FROM orders o WHERE n IN (SELECT count(*) FROM people p WHERE p.who = o.who GROUP BY ROLLUP (name))
SELECT sum(max(id)) FROM orders
SELECT grouping(kind) FROM orders GROUP BY kind
SELECT grouping_id(who, kind) FROM orders GROUP BY CUBE (kind, who)
SELECT stack(2, 1, id) FROM orders
SELECT * FROM orders UNPIVOT (v FOR k IN (id, kind))
SELECT * FROM orders UNPIVOT (v FOR k IN (id + 1 AS next))
SELECT v FROM orders UNPIVOT INCLUDE NULLS (v FOR k IN (id, who)) WHERE id > 0
SELECT stack(DISTINCT 2, id, id) FROM orders
SELECT explode(tags) FILTER (WHERE id > 1) FROM orders
SELECT grouping_id() OVER () FROM orders GROUP BY CUBE (kind)
""".strip().splitlines()


def _self_join(orders, _):
    totals = orders.groupBy("who").agg(F.sum("id").alias("total"))
    return orders.join(totals, orders.who == totals.who).select("id", totals.total)


def _right_self_join(orders, _):
    early = orders.where("id < 4").select("id")
    return early.join(orders, "id", "right").select(early.id, "kind")


def _by_the_side_that_is_gone(orders, _):
    both = orders.alias("a").join(orders.alias("b"), F.col("a.id") < F.col("b.id"))
    return both.select(both["a.id"], both["b.kind"]).where(both["b.id"] > 8)


def _views(orders, people):
    spark = orders.sparkSession
    orders.createOrReplaceTempView("v")
    before = spark.sql("SELECT id, who FROM v").union(spark.table("v").select("id", "who"))
    before.where("id < 4").createOrReplaceTempView("v")
    named = spark.sql("SELECT id, name FROM {p} JOIN v USING (who)", p=people)
    return before.join(named, "id", "left").join(spark.table("v").select("id"), "id", "left")


def _by_type(orders, _):
    wide = orders.select((F.col("price") * 2).alias("p"), F.date_trunc("day", "day").alias("d"))
    return wide.select(*(F.lit(kind).alias(name) for name, kind in wide.dtypes))


def _by_who():
    return Window.partitionBy("who").orderBy(F.desc("id"))


# One whose name ends with "in order" is compared in order.
TRANSFORMS = {
    "literals": lambda o, _: o.select(
        *(
            F.lit(each).alias(f"c{n}")
            for n, each in enumerate(
                [
                    None,
                    True,
                    1,
                    2**40,
                    -1.5,
                    NAN,
                    "é'\\",
                    Decimal("1.50"),
                    dt.date(1969, 1, 1),
                    [1, 2],
                ]
            )
        ),
        F.lit(dt.datetime(2024, 1, 1, 1, 2, 3, 4, dt.UTC)).alias("moment"),
        (o.price * Decimal("1.2") + 1).alias("gross"),
    ),
    "operators": lambda o, _: o.select(
        (-o.id % 3).alias("a"),
        (~o.kind.isin("a", "b") | o.n.between(1, 3) & (o.x != 0)).alias("b"),
        o.kind.substr(1, 1).startswith("a").alias("c"),
        F.when(o.n > 2, "many").when(o.n.isNull(), None).otherwise(o.kind).alias("d"),
        F.md5("kind").alias("e"),
        o["id"].cast("decimal(5,1)"),
        F.trim(o.kind.cast(VarcharType(1))).alias("f"),
        F.from_unixtime("id").alias("g"),
        F.unix_timestamp("day").alias("h"),
        F.round("price").alias("i"),
        F.split("kind", ",").getItem(0).alias("j"),
        F.sort_array("tags").alias("k"),
        F.aggregate("tags", F.lit(""), lambda a, t: F.concat(a, F.coalesce(t, o.kind))).alias("l"),
    ),
    "columns": lambda o, _: (
        o.withColumn("N", o.n - 1)
        .withColumns({"a": F.col("n") - 1, "kind": F.upper("kind")})
        .withColumnRenamed("WHO", "person")
        .drop("tags", "absent")
        .drop(o.x)
        .selectExpr("*", "id + 1 AS b")
    ),
    "new names": lambda _, p: p.toDF("a", "b.c", "d e", "h").select("`b.c`", "d e", "h.city"),
    "a filter on a dropped column": lambda o, _: (
        o.select("id").where(F.col("n") > 2).filter("id > 1")
    ),
    "a guard in an earlier filter": lambda o, _: o.where("n <> 0").where("6 / n > 1").select("id"),
    "joins by name": lambda o, p: o.join(p.drop("x"), "who", "full").join(
        p.select("who"), ["who"], "left_semi"
    ),
    "joins on a condition": lambda o, p: (
        o.join(F.broadcast(p), [o.who == p.who, o.id > 1], "left").drop(p.who).drop(p.x)
    ),
    "aliases": lambda o, _: (
        o.alias("a")
        .join(o.alias("b"), F.col("a.id") == F.col("b.who"))
        .select("a.*", F.col("b.id").alias("b"))
    ),
    "a self-join": _self_join,
    "a cross join": lambda o, p: o.select("id").crossJoin(p.agg(F.max("who"))),
    "unions": lambda o, p: (
        o.select("x", "id", "who")
        .unionByName(p, allowMissingColumns=True)
        .union(p.select("x", "who", "who", "name", "home"))
    ),
    "differences": lambda o, p: (
        o.select("who")
        .exceptAll(p.select("who"))
        .intersectAll(o.select("who"))
        .subtract(p.select("who").where("who = 1"))
    ),
    "made-up names": lambda o, _: (
        o.groupBy("kind").agg({"id": "sum", "n": "max"}).withColumnRenamed("sum(id)", "s")
    ),
    "short aggregates": lambda o, _: (
        o.groupBy("who").count().join(o.groupBy("who").avg("id", "price"), "who")
    ),
    "aggregates": lambda o, _: o.groupBy(F.month("day").alias("m")).agg(
        F.countDistinct("who").alias("a"),
        F.count("*").alias("b"),
        F.array_sort(F.collect_list("kind")).alias("c"),
        F.sum_distinct("who").alias("d"),
    ),
    "a rollup": lambda o, _: o.rollup("kind", "who").count().union(o.cube(["kind", "who"]).count()),
    "a pivot": lambda o, _: o.groupBy("who").pivot("kind", ["a", "b", "z"]).count(),
    "a pivot of two": lambda o, _: (
        o.groupBy("who")
        .pivot("kind", ["a", "b"])
        .agg(F.sum("id").alias("s"), F.count("n").alias("c"))
    ),
    "a pivot with text in it": lambda o, _: (
        o.groupBy("id")
        .pivot("who", ["1", "02"])
        .agg(F.first("kind").alias("k"), F.count("*").alias("c"))
    ),
    "a pivot of text by numbers": lambda o, _: (
        o.groupBy(o.who.cast("int")).pivot("kind", [7]).sum("id")
    ),
    "an unpivot": lambda o, _: o.unpivot(
        ["id", "tags"], ["N", o.x, (-o.price).alias("p")], "k", "v"
    ),
    "an unpivot in order": lambda o, _: o.sort(o.id.desc()).melt([], ["who", "id"], "k", "v"),
    "keys from each side of a self-join": lambda o, _: (
        o.alias("a")
        .join(o.alias("b"), F.col("a.who") == F.col("b.id"))
        .groupBy("a.kind", "b.kind", "b.who")
        .count()
    ),
    "a filter by the side of a self-join that is gone": _by_the_side_that_is_gone,
    "a right join with itself": _right_self_join,
    "sorted, then exploded, in order": lambda o, _: (
        o.orderBy(F.desc("id"))
        .select("id", F.explode(F.sequence(o.id, F.lit(0).cast("long"))))
        .limit(15)
    ),
    "a range over more nulls than a batch holds": lambda o, _: (
        o.sparkSession.range(9000)
        .selectExpr(
            "count(*) OVER (ORDER BY if(id < 9, id, NULL) RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING) n"
        )
        .distinct()
    ),
    "one row for each struct": lambda _, p: p.dropDuplicates(["home"]).select("home"),
    "windows": lambda o, _: (
        o.withColumn("r", F.row_number().over(_by_who()))
        .where("r < 3")
        .select(
            "id",
            F.lag("kind").over(_by_who()).alias("a"),
            F.avg("price").over(_by_who().rowsBetween(-1, 0)).alias("b"),
            F.first("kind", ignorenulls=True)
            .over(_by_who().rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing))
            .alias("c"),
            F.sum("id").over(_by_who().rangeBetween(-1, 0)).alias("d"),
        )
    ),
    "sorted, then changed, in order": lambda o, _: (
        o.orderBy(F.desc_nulls_first("price"), "id")
        .select("kind", "n")
        .where("n > 0")
        .withColumn("m", -F.col("n"))
    ),
    "a page in order": lambda o, _: (
        o.repartition(3).repartition("who").coalesce(1).cache().sort("x", "id").offset(1).limit(5)
    ),
    "the first of each": lambda o, _: o.coalesce(1).orderBy(F.desc("id")).dropDuplicates(["who"]),
    "distinct rows": lambda _, p: p.distinct(),
    "explode": lambda o, _: o.withColumn("tag", F.explode("tags")).select(
        "id", F.explode_outer("tags"), "tag"
    ),
    "dropna": lambda o, _: (
        o.dropna(subset=["x", "kind"])
        .union(o.dropna(thresh=7))
        .union(o.dropna("all", subset=["who", "x"]))
    ),
    "fillna": lambda o, _: (
        o.fillna(1.5)
        .union(o.fillna("-"))
        .union(o.fillna({"n": 0, "kind": 7, "day": "1900-01-01"}))
        .union(o.fillna(0, ["x", "kind"]))
    ),
    "rows of its own": lambda o, _: o.sparkSession.range(3).join(
        o.sparkSession.createDataFrame([(1, "a"), (5, None)], "id long, s string"), "id", "full"
    ),
    "one side's star": lambda o, p: o.join(p, o.who == p.who, "left").select(
        o["*"], p[1], F.struct(p["*"]).alias("person")
    ),
    "one side's star, counted": lambda o, p: o.join(p, o.who == p.who, "left").agg(
        F.count(p["*"]).alias("n")
    ),
    "the order of a dictionary": lambda o, _: (
        o.groupBy("kind")
        .agg({"who": "sum", "price": "max", "id": "min", "day": "max"})
        .crossJoin(o.agg({"price": "min", "n": "max", "id": "count"}))
    ),
    "a column for a key": lambda o, _: o.select(
        F.array("id", "n")[(o.id % 2).cast("int")].alias("a"),
        F.create_map(*map(F.lit, ["a", 1, "é", 2]))[o.kind].alias("b"),
        F.expr("element_at(map(1, 'one', 2, 'two'), int(who))").alias("c"),
        F.expr("map(1, 'one', 2, 'two')[int(who)]").alias("d"),
    ),
    "a timedelta": lambda o, _: o.select(
        (o.day.cast("timestamp") - dt.timedelta(1, 2, 3)).alias("a"), o.id * o.price
    ),
    "replace": lambda o, _: (
        o.replace({"a": "b", "b": None})
        .union(o.replace("7", "", ["kind", "n"]))
        .union(o.replace({0: None, 3: 1.5, NAN: 2}))
    ),
    "parameters": lambda o, _: o.sparkSession.sql(
        "SELECT id, :k k, :p * price p FROM {o} WHERE day > :d AND kind <> :k",
        {"k": "it's", "d": dt.date(2024, 1, 1), "p": 2},
        o=o,
    ),
    # Sail would plan each of these for hours.
    "long sums": lambda o, _: o.select(sum([o.id] * 40).alias("a"), sum([o.price] * 40).alias("b")),
    "a long chain of columns": lambda o, _: reduce(
        lambda rows, n: rows.withColumn("price", F.col("price") + n), range(40), o
    ),
    "calls deep within each other": lambda o, _: o.select(
        reduce(lambda it, _: F.coalesce(it, "who"), range(10), o.n).alias("a"),
        reduce(lambda it, _: F.substring(it, 1, 9), range(10), o.kind).alias("b"),
    ),
    "names in another case": lambda o, _: (
        o.select(o["KIND"], o["Id"]).groupBy("Kind", "ID").count()
    ),
    "views": _views,
    "a branch on types": _by_type,
}
