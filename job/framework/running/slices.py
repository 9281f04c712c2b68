"""Shaping a large input a slice at a time, because the embedded engine groups only in memory."""

import math
from pathlib import Path

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from job.framework import storage
from job.framework.engines.common import is_embedded
from job.framework.engines.parquet import read_parquet, write_parquet
from job.framework.plans.contract import no_records, shaped
from job.pipeline import Layout

RECORDS_IN_A_SLICE = 1_000_000

_SLICE = "_slice"
_ROWS_HELD_FOR_A_SLICE = 32_768


def shaped_in_slices(layout: Layout, records: DataFrame, count: int, folder: str) -> DataFrame:
    spark, slices = records.sparkSession, math.ceil(count / RECORDS_IN_A_SLICE)
    if slices < 2 or not layout.shape_by or not is_embedded(spark):
        return shaped(layout, records)
    unshaped, files = Path(folder, "records").absolute(), []
    writer = records.withColumn(_SLICE, F.abs(F.hash(F.expr(layout.shape_by)) % slices)).write
    writer.option("maxRowGroupSize", _ROWS_HELD_FOR_A_SLICE).parquet(
        unshaped.as_uri(), partitionBy=_SLICE, compression="snappy"
    )
    for number, each in enumerate(unshaped.iterdir()):
        some = read_parquet(spark, [str(path) for path in each.iterdir()], records.schema)
        files += write_parquet(shaped(layout, some), storage.join(folder, str(number)))
    empty = no_records(spark, layout)
    return read_parquet(spark, files, empty.schema) if files else empty
