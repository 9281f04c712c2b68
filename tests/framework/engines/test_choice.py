"""Which engine `auto` takes, and what the user is told."""

import datetime as dt
import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import replace
from decimal import Decimal
from importlib.metadata import version

import numpy as np
import psutil
import pytest
from pyspark.sql import functions as F
from pyspark.sql.connect.session import SparkSession as ConnectSession

from job.framework.dataproc.contracts import contract_findings
from job.framework.dataproc.findings import Kind
from job.framework.engines import spark as spark_engine
from job.framework.engines.choice import Engines, on_chosen_engine
from job.framework.engines.common import NeedsSpark
from job.framework.engines.embedded import embedded_session
from job.framework.engines.failures import engine_failures
from job.framework.engines.proof.table import TABLE
from job.framework.errors import JobError
from job.framework.plans.transform import proven
from job.framework.project import all_pipelines
from tests.framework.running import command, environment, write
from tests.project import ROOT, copy_project

_FOUND = "job.framework.engines.choice.find_java"


@pytest.fixture(scope="module")
def engines(sail_session):
    """The shared session starts first, so that it is the active one once this has ended."""
    with Engines() as engines:
        yield engines


@pytest.fixture
def choose(engines, monkeypatch):
    """With no Java, so that the choice of Spark shows as a refusal."""
    monkeypatch.setattr(_FOUND, lambda: None)
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    return lambda build: engines.choose("p", lambda spark: [proven("p", build, [spark.range(0)])])


def _swallowing(rows):
    try:
        return rows.limit(rows.count())
    except Exception:  # noqa: BLE001
        return rows


def _in_paris(rows):
    rows.sparkSession.conf.set("spark.sql.session.timeZone", "Europe/Paris")
    return rows


@pytest.mark.parametrize(
    ("build", "operation"),
    [
        (lambda rows: rows.select(F.soundex(F.lit("a"))), "soundex()"),
        (lambda rows: rows.where("soundex('a') = 'b'"), "soundex()"),
        (lambda rows: rows.select(F.to_json(F.struct("id"))), "to_json()"),
        (lambda rows: rows.select(F.array("id") + 1), "+(ARRAY<BIGINT>, INT)"),
        (lambda rows: rows.select(F.col("id").rlike("a(?=b)")), "the regular expression a(?=b)"),
        (lambda rows: rows.select(F.udf(str)("id")), "a Python UDF"),
        (lambda rows: rows.selectExpr("regexp_extract('a', '(a)', '1')"), "STRING, STRING)"),
        (lambda rows: rows.groupBy().pivot("id", [1, "01"]).count(), "a value listed twice"),
        (lambda rows: rows.groupBy().pivot("id", [1]).sum("id", "id"), "without an alias"),
        (lambda rows: rows.groupBy().pivot("id", [1]).agg(F.sum(1 / rows.id)), "which can fail"),
        (lambda rows: rows.groupBy().sum("ID"), "sum() of the name ID"),
        (
            lambda rows: rows.unpivot(F.expr("count(id) OVER ()"), "id", "k", "v"),
            "count() over this window",
        ),
        (
            lambda rows: rows.crossJoin(rows.alias("b")).select("b.id").where(rows.id > 0),
            "id of a DataFrame that is joined with itself",
        ),
        (lambda rows: rows.sample(0.5), "sample()"),
        (lambda rows: rows.sort("id").agg(F.collect_list("id")), "collect_list() of sorted rows"),
        (
            lambda rows: rows if rows.isEmpty() else rows.limit(1),
            "isEmpty(), which needs the engine",
        ),
        (_swallowing, "count(), which needs the engine"),
        (lambda rows: rows.explain() or rows, "explain()"),
        (_in_paris, "spark.conf.set()"),
        (lambda rows: rows.sparkSession.sql("SET a = 1") and rows, "the SQL at `SET a = 1`"),
        (lambda rows: rows.selectExpr("id +"), "SQL that ends too early"),
        (
            lambda rows: rows.selectExpr("json_tuple('', 'k', 'v') AS (k, v)"),
            "AS (k, v), which names",
        ),
        (lambda rows: rows.select(sum([rows.id] * 150)), "a plan of this depth"),
        (lambda rows: rows.selectExpr("map(1, 2, 1, 3)[1]"), "map()"),
        (lambda rows: rows.agg(dict.fromkeys("abcde", "sum")), "agg() with a dictionary of 5"),
        (lambda rows: rows.na.fill(0, subset=[]), "fillna() of no columns"),
        (lambda rows: rows.dropDuplicates([]), "dropDuplicates() of no columns"),
        (
            lambda rows: rows.sparkSession.createDataFrame([[Decimal("0.15")]], "a decimal(2,1)"),
            "createDataFrame() of these values",
        ),
        (lambda rows: rows.select(F.regexp_replace("id", r"\W$", "")), r"expression \W$"),
        (lambda rows: rows.fillna(2**53 + 1), "filling BIGINT with 9007199254740993"),
        (lambda rows: rows.replace(1, 2, "ID"), "the name ID"),
        (lambda rows: rows.select(F.struct("id").alias("s")).dropna(subset="s.id"), "name s.id"),
        (lambda rows: rows.select(F.lit(dt.datetime(1500, 1, 1))), "timestamp of that age"),
        (lambda rows: rows.sparkSession.createDataFrame([[1]], "a double"), "can not accept"),
        (lambda rows: rows.sparkSession.createDataFrame(np.ones(1)), "of a ndarray"),
        (lambda rows: rows.rdd.toDF(), "rdd"),
        (lambda rows: rows.columns and rows.observe("o", F.count("id")), "observe()"),
    ],
)
def test_without_java_what_is_not_proven_is_refused_by_name(choose, build, operation):
    with pytest.raises(JobError) as refusal:
        choose(build)
    first, advice = str(refusal.value).splitlines()
    assert first.startswith("p needs Apache Spark, because of") and operation in first
    assert "install Java 17" in advice and "--engine embedded takes Sail's meaning" in advice


def test_without_java_submit_leaves_the_contract_to_the_batch(monkeypatch):
    monkeypatch.setattr(_FOUND, lambda: None)
    pipeline = all_pipelines()["city_counts"]

    def transform(rows):
        return pipeline.transform(rows.withColumn("city", F.array(F.lit(1.5))))

    (finding,) = contract_findings([pipeline, replace(pipeline, transform=transform)], [])
    assert finding.kind == Kind.NOT_MADE
    assert "left to the batch" in finding.text
    assert re.search(r"comparing ARRAY<DOUBLE> at \S+/city_counts\.py:\d+", finding.text)


_WITH_A_UDF = """from pyspark.sql import functions as F, types as T
from job.pipeline import Pipeline
from tests.project.tables import CITY_COUNTS, DAILY_PRICES
same = {}
PIPELINE = Pipeline(
    table=CITY_COUNTS, inputs=[DAILY_PRICES], transform=lambda rows: rows.select(same("price"))
)
"""


def test_a_reason_for_spark_or_for_not_loading_is_told_in_the_users_terms(tmp_path):
    copy_project(tmp_path)
    files = {
        "squad_stat.sql": "SELECT symbol,\nbround(price) FROM daily_prices",
        "typed.py": _WITH_A_UDF.format("F.pandas_udf(lambda each: each, T.LongType())"),
        "spelled.py": _WITH_A_UDF.format("F.pandas_udf(lambda each: each, 'long')"),
        "early.py": _WITH_A_UDF.format("F.col('price')"),
    }
    for name in ("squad_stat", "city_counts"):
        (tmp_path / f"job/pipelines/{name}.py").unlink()
    for name, text in files.items():
        write(tmp_path / "job/pipelines" / name, text)

    done = command(tmp_path, "job.check", code=tmp_path, JAVA_HOME="", PATH="")

    for told in [
        r"because of bround\(\) at job/pipelines/squad_stat.sql:2\.",
        r"because of a Python UDF at job/pipelines/typed.py:6\.",
        r"spelled.py:4: .*\s+Give the UDF's type as an object, such as LongType",
        r"early.py:4: .*\s+No engine has started when a module loads",
    ]:
        assert re.search(told, done.stderr), done.stderr


def test_a_misspelled_column_is_a_mistake_and_no_reason_for_spark(choose):
    with pytest.raises(JobError, match=r"^p failed: idd is no column; did you mean id\?$"):
        choose(lambda rows: rows.select("idd"))


@pytest.mark.parametrize(
    ("sql", "outcome"),
    [
        ("SELECT id FORM v", "failed: a syntax error in the SQL at `v`"),
        ("SELECT id FROM v WHRE id > 1", "failed: a syntax error in the SQL at `id > 1`"),
        ("SELECT id a id b FROM v", "failed: a syntax error in the SQL at `id b FROM v`"),
        # Spark accepts these, which neither parser here does.
        ("SELECT * FROM v PIVOT (count(*) FOR (id, id) IN ((1, 1)))", "needs Apache Spark"),
        ("SELECT TRANSFORM(id) USING 'cat' AS a FROM v", "needs Apache Spark"),
        ("SELECT max(id) OVER (w) FROM v WINDOW w AS (ORDER BY id)", "needs Apache Spark"),
        ("SELECT id FROM v GROUP BY id GROUPING SETS (id)", "needs Apache Spark"),
        ("FROM v SELECT id", "needs Apache Spark"),
    ],
)
def test_a_typo_in_a_query_is_told_without_waiting_for_spark(choose, sql, outcome):
    def build(rows):
        rows.createOrReplaceTempView("v")
        return rows.sparkSession.sql(sql)

    with pytest.raises(JobError, match=f"^p {outcome}"):
        choose(build)


def test_a_plan_that_differs_from_the_one_chosen_for_is_proven_again(choose):
    spark = choose(lambda rows: rows).spark
    with pytest.raises(NeedsSpark, match="soundex"):
        proven("p", lambda rows: rows.selectExpr("soundex('a')"), [spark.range(1)])


def test_the_embedded_engine_rewrites_what_it_can_and_else_takes_sails_meaning(embedded):
    def first(*items):
        return proven("p", lambda rows: rows.selectExpr(*items), [embedded.range(1)]).first()[0]

    assert first("round(1.005D + id, 2)") == 1.01
    assert first("round(1.005D + id, 2)", "soundex('a')") == 1.0


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        (
            "9223372036854775807 + id",
            "job/pipelines/city_counts.py: overflow: .*9223372036854775808",
        ),
        (
            "CAST(2e23D * id AS STRING)",
            r"because of a rare value \(the text of 2e23\). Use --engine spark",
        ),
    ],
)
def test_a_failure_while_rows_flow_names_its_cause(embedded, sql, message):
    with pytest.raises(JobError, match=message), engine_failures(embedded, "city_counts"):
        proven("city_counts", lambda rows: rows.selectExpr(sql), [embedded.range(2)]).collect()


def test_a_fault_of_sails_own_is_a_reason_for_spark(choose):
    spark = choose(lambda rows: rows).spark
    with pytest.raises(NeedsSpark, match="a fault of Sail's"), engine_failures(spark, "p"):
        spark.range(2).selectExpr("rank() OVER (ORDER BY struct(id))").collect()


def test_a_rare_value_with_no_other_engine_to_take_is_refused(choose, engines):
    def work(engine):
        tried.append(engine)
        raise NeedsSpark("p", "a rare value")

    tried, embedded = [], choose(lambda rows: rows)
    with pytest.raises(JobError, match=r"a rare value.\n.*install Java 17"):
        on_chosen_engine(engines.choose, "p", lambda _: [], work)
    with pytest.raises(NeedsSpark):
        on_chosen_engine(lambda *_: embedded, "p", lambda _: [], work)
    assert tried == [embedded, embedded]


def test_beyond_its_memory_the_engine_sorts_on_disk_and_leaves_a_join_to_spark(
    embedded, monkeypatch, tmp_path
):
    monkeypatch.setenv("SAIL_RUNTIME__MEMORY_POOL__FAIR__MAX_SIZE", str(60 << 20))
    monkeypatch.setenv("SAIL_EXECUTION__DEFAULT_PARALLELISM", "2")
    with embedded_session(scratch=str(scratch := tmp_path / 'é, "x" \\y]')) as spark:
        rows = spark.range(0, 3_000_000, 1, 2).selectExpr("id", "lpad(id, 40, '0') text")
        placed = rows.selectExpr("id", "row_number() OVER (ORDER BY text DESC) place")
        assert placed.where("id + place = 3000000").count() == 3_000_000
        assert list(scratch.glob("*/datafusion*"))
        with pytest.raises(NeedsSpark, match="does not fit in memory"), engine_failures(spark, "p"):
            rows.join(rows.select("text"), "text").count()
    assert not list(scratch.iterdir())


def test_an_engine_that_has_ended_is_not_consulted(embedded):
    before = ConnectSession.getActiveSession()
    with embedded_session() as spark:
        assert ConnectSession.getActiveSession() is spark
    assert ConnectSession.getActiveSession() is before


def test_pandas_is_imported_only_once_it_is_used(tmp_path):
    script = """
import sys
from job.framework.engines.embedded import embedded_session
from job.framework.engines.lazy_pandas import hide_pandas_from_arrow

hide_pandas_from_arrow()
with embedded_session() as spark:
    spark.range(2).write.parquet("rows")
    print(len(spark.read.parquet("rows").collect()), {"pandas", "distutils"} & {*sys.modules})
    import pandas as pd

    given = pd.DataFrame({"at": pd.to_datetime([None]), "kind": pd.Categorical(["a"])})
    rows = spark.createDataFrame(given, "at timestamp, kind string")
    print(*rows.first(), rows.count())
"""
    write(tmp_path / "lazy.py", script)
    done = command(tmp_path, "lazy")
    assert done.stdout.splitlines() == ["2 set()", "None a 1"], done.stderr


def test_ctrl_c_within_a_half_begun_request_ends_the_engine(tmp_path):
    script = """
import os
from unittest import mock
from job.framework.engines.embedded import embedded_session

try:
    with embedded_session() as spark:
        with mock.patch("grpc._channel._run_channel_spin_thread", side_effect=KeyboardInterrupt):
            spark.range(3).collect()
except KeyboardInterrupt:
    os._exit(130)
"""
    write(tmp_path / "interrupted.py", script)
    assert command(tmp_path, "interrupted").returncode == 130


def test_the_jvm_starts_without_the_fork_handlers_that_abort_beside_sail():
    """Python runs those of libraries such as gRPC whenever it runs its own."""
    forks = []
    os.register_at_fork(before=lambda: forks.append(1))
    with spark_engine._own_launcher():
        spark_engine.java_gateway.Popen(["true"], preexec_fn=lambda: None).wait()
    assert not forks


@pytest.mark.spark
@pytest.mark.slow
def test_both_engines_serve_one_process_in_turn(tmp_path):
    script = """
from pyspark.sql import functions as F
from job.framework.engines.choice import Engines, on_chosen_engine
from job.framework.engines.failures import engine_failures
from job.framework.plans.transform import proven

def as_text(engine):
    with engine_failures(engine.spark, "p"):
        rows = proven("p", lambda it: it.selectExpr("string(id + 1e-9)"), [engine.spark.range(1)])
        return rows.first()[0], engine.reason

with Engines() as engines:
    for name in ("upper", "soundex", "lower", "soundex"):
        build = lambda rows: rows.select(getattr(F, name)(F.lit("Ann")))
        engine = engines.choose("p", lambda spark: [proven("p", build, [spark.range(0)])])
        print(proven("p", build, [engine.spark.range(1)]).first()[0], engine.reason)
    print(*on_chosen_engine(engines.choose, "p", lambda _: [], as_text))
"""
    write(tmp_path / "both.py", script)
    done = command(tmp_path, "both")
    assert done.stdout.splitlines() == [
        *["ANN None", "A500 soundex()", "ann None", "A500 soundex()"],
        "1.0E-9 a rare value (the text of 1e-9)",
    ]


@pytest.mark.spark
def test_a_run_that_is_ended_while_spark_starts_leaves_no_jvm(tmp_path):
    arguments = [sys.executable, "-m", "job.run", "--engine=spark"]
    run = psutil.Popen(arguments, cwd=tmp_path, env=environment(tmp_path), stderr=subprocess.PIPE)
    while not (started := [each for each in run.children(recursive=True) if _is_java(each)]):
        assert run.poll() is None
        time.sleep(0.05)
    started = run.children(recursive=True)
    run.send_signal(signal.SIGTERM)
    assert run.wait(30) == 130
    psutil.wait_procs(started, timeout=1)
    assert not [each for each in started if _is_java(each)]


def _is_java(process):
    try:
        return process.name() == "java" and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_the_manual_lists_what_runs_embedded():
    lines = []
    for group, rules in TABLE.items():
        names = sorted({name for rule in rules for name in rule.names.split()})
        lines.append(f"- **{group}:** {' '.join(f'`{name}`' for name in names)}")
    listed = "\n".join(lines)
    assert listed in (ROOT / "docs/engines.md").read_text(), f"The list should read:\n{listed}"


def test_sail_is_pinned_to_the_version_that_the_proof_ran_on():
    assert f'"pysail=={version("pysail")}"' in (ROOT / "pyproject.toml").read_text()
