import pyarrow.parquet as pq
import pytest

from tests.framework.engines.edges import EDGES


@pytest.fixture(scope="module")
def edges(jvm, tmp_path_factory):
    """As local rows, on which Spark's optimizer works out a projection without compiling it."""
    path = tmp_path_factory.mktemp("edges") / "edges.parquet"
    pq.write_table(EDGES, path)
    stored = jvm.read.parquet(str(path))
    local = jvm._jsparkSession.createDataFrame(stored._jdf.collectAsList(), stored._jdf.schema())
    # A shared subexpression would be worked out, and fail, outside the guard of `or_failure`.
    jvm.conf.set("spark.sql.subexpressionElimination.enabled", "false")
    yield type(stored)(local, jvm)
    jvm.conf.unset("spark.sql.subexpressionElimination.enabled")
