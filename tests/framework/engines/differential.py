"""Asking both engines, and holding their answers against each other."""

import itertools
import math
import os
import tempfile
from contextlib import contextmanager
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql.pandas.types import from_arrow_schema

from job.framework.engines.embedded import CONNECT_MODE
from job.framework.engines.parquet import read_parquet
from job.framework.engines.proof.session import rewritten
from job.framework.engines.proof.values import plain

_FOLDER, _numbers = tempfile.TemporaryDirectory(), itertools.count()


@contextmanager
def connect_mode():
    with mock.patch.dict(os.environ, {CONNECT_MODE: "1"}):
        yield


def on_sail(sail, build, tables, row_group=None):
    """The proven plan of `build` over these tables, read as a run's inputs are."""
    frames = []
    for table in tables:
        pq.write_table(table, path := f"{_FOLDER.name}/{next(_numbers)}.parquet", row_group)
        frames.append(read_parquet(sail, [path], from_arrow_schema(table.schema)))
    with connect_mode():
        return rewritten(sail, build, frames)


def sail_answer(frame):
    """The types that the contract sees, and the rows."""
    table = frame.sparkSession.client.to_table(frame._plan.to_proto(frame.sparkSession.client))[0]
    usual = pa.schema([(each.name, _without_views(each.type)) for each in table.schema])
    return types_of(frame._plan.relation.schema), table.cast(usual)


def _without_views(kind):
    """Arrow has two layouts for a text, which are one type to Spark."""
    if pa.types.is_list(kind):
        return pa.list_(_without_views(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([(each.name, _without_views(each.type)) for each in kind])
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


def types_of(schema):
    return [plain(each.dataType).simpleString() for each in schema]


def spark_table(frame):
    batches = frame._collect_as_arrow()
    return pa.Table.from_batches(batches) if batches else pa.table({})


def values_of(column):
    """Times as numbers, since Python's end with the year 9999."""
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.int32() if pa.types.is_date(column.type) else pa.int64())
    return column.to_pylist()


def same(one, other, *, exactly=True):
    """The last digits of a sum of doubles, and the sign of a zero in a tie, depend on the order."""
    if isinstance(one, float) and isinstance(other, float) and not exactly:
        return repr(one) == repr(other) or math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-9)
    return repr(one) == repr(other)
