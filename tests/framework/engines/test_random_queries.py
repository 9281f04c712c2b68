"""The proof for plans that nobody thought of. `SEED` draws others, and `SAMPLE` more of them."""

import os

import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from job.framework.engines.proof.session import can_run, rewritten
from job.framework.engines.proof.values import Unproven
from tests.framework.engines.differential import connect_mode, on_sail, sail_answer, spark_table
from tests.framework.engines.random_queries import Generator, tables
from tests.framework.engines.test_plans import rows_of

pytestmark = [pytest.mark.spark, pytest.mark.slow]

SEED, SAMPLE = int(os.environ.get("SEED", 0)), int(os.environ.get("SAMPLE", 40))
TABLES = tables(SEED)
# With no shuffle and no compiling, most queries are one short task.
QUICKLY = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.shuffle.partitions": "1",
}


def add_views(spark, given, folder):
    for name, table in given.items():
        pq.write_table(table, path := f"{folder}/{name}.parquet")
        stored = spark.read.parquet(path)._jdf
        local = spark._jsparkSession.createDataFrame(stored.collectAsList(), stored.schema())
        local.coalesce(1).createOrReplaceTempView(name)


@pytest.fixture(scope="module")
def reference(jvm, tmp_path_factory):
    spark = jvm.newSession()
    for name, value in QUICKLY.items():
        spark.conf.set(name, value)
    add_views(spark, TABLES, tmp_path_factory.mktemp("random"))
    return spark


def with_views(plan):
    def build(*frames):
        for name, frame in zip(TABLES, frames, strict=True):
            frame.createOrReplaceTempView(name)
        return plan(frames[0].sparkSession)

    return build


def is_embedded(sail, plan):
    """As a run chooses, on no rows."""
    with connect_mode():
        schemas = (from_arrow_schema(table.schema) for table in TABLES.values())
        nulls = [[F.lit(None).cast(c.dataType).alias(c.name) for c in it] for it in schemas]
        try:
            return can_run(rewritten(sail, with_views(plan), map(sail.range(0).select, nulls)))
        except Unproven:
            return False


def embedded_rows(sail, plan, in_order):
    """None if the plan goes to Spark."""
    try:
        frame = on_sail(sail, with_views(plan), TABLES.values(), row_group=4)
        return rows_of(sail_answer(frame)[1], in_order)
    except (Unproven, PySparkException) as error:
        return str(error) if is_embedded(sail, plan) else None


def test_random_queries_give_sparks_rows(reference, sail_session):
    embedded = 0
    for number in range(SAMPLE):
        query = Generator(f"{SEED} {number}").query()
        plan = query.chain if number % 2 else lambda spark, sql=query.sql: spark.sql(sql)
        if (ours := embedded_rows(sail_session, plan, query.in_order)) is not None:
            assert ours == rows_of(spark_table(plan(reference)), query.in_order), query.sql
            embedded += 1
    assert embedded > 0.8 * SAMPLE
