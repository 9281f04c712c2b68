"""Shaping a large input a slice at a time, because the embedded engine groups only in memory."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from job.framework import storage
from job.framework.engines.exchange import receive, send
from job.framework.engines.parquet import read_parquet, write_parquet
from job.framework.engines.tasks import frame_of, shares_of
from job.framework.plans.contract import no_records, shaped
from job.pipeline import Layout

RECORDS_IN_A_SLICE = 1_000_000

_SLICE = "_slice"
_BYTES_SENT_AT_ONCE = 64 << 20


def shaped_in_slices(layout: Layout, records: DataFrame, slices: int, folder: str) -> DataFrame:
    """Goes through `records` once. Sail's own partitioned writer would hold 20 MB a slice."""
    spark, unshaped, files = records.sparkSession, storage.join(folder, "records"), []
    numbered = records.withColumn(_SLICE, F.abs(F.hash(F.expr(str(layout.shape_by))) % slices))
    sent = numbered.mapInArrow(partial(_send_by_slice, unshaped, slices), "sender string")
    shares = shares_of([row.sender for row in sent.collect()])
    for number in range(slices):
        some = frame_of(spark, shares, partial(_received, unshaped, number), records.schema)
        files += write_parquet(shaped(layout, some), storage.join(folder, str(number)))
    storage.delete_folder(unshaped)
    empty = no_records(spark, layout)
    return read_parquet(spark, files, empty.schema) if files else empty


def _send_by_slice(
    folder: str, slices: int, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for table in _gathered(batches):
        numbers, sender = table[_SLICE].to_numpy(), uuid.uuid4().hex
        order = np.argsort(numbers.astype(np.min_scalar_type(slices)), kind="stable")
        counts = np.bincount(numbers, minlength=slices)
        send(folder, sender, table.drop_columns([_SLICE]).take(order), counts)
        yield pa.RecordBatch.from_pydict({"sender": [sender]})


def _gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    some, size = [], 0
    for batch in batches:
        some.append(batch)
        if (size := size + batch.nbytes) >= _BYTES_SENT_AT_ONCE:
            yield pa.Table.from_batches(some)
            some, size = [], 0
    if some:
        yield pa.Table.from_batches(some)


def _received(folder: str, number: int, senders: Sequence[str]) -> list[pa.RecordBatch]:
    return list(receive(folder, senders, number)[0].combine_chunks().to_batches())
