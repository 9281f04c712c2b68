"""Running Python functions side by side: on this machine's threads, or on Spark's executors."""

import os
import pickle
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from job.framework.engines.common import is_embedded
from job.framework.engines.lazy_pandas import spare_sail_pandas

Item = TypeVar("Item")
Result = TypeVar("Result")
RunEach = Callable[[Sequence[Any], Callable[[Any], Any]], list[Any]]

_BYTES_ON_THE_DRIVER = 32 << 20
"""Less than this is done before a Spark job has started."""

_this_thread = threading.local()


class Workers:
    """Those that suit this many bytes of work."""

    def __init__(self, spark: SparkSession | None, size: int) -> None:
        self.spark = spark if spark and _needs_executors(spark, size) else None
        self.cores = self.spark.sparkContext.defaultParallelism if self.spark else local_cores()

    def run_each(self, items: Sequence[Item], work: Callable[[Item], Result]) -> list[Result]:
        """The results must be small."""
        if not self.spark or not items:
            return list(in_order(work, items, min(self.cores, len(items)), ahead=len(items)))

        def answer(item: Item) -> list[pa.RecordBatch]:
            return [pa.RecordBatch.from_pydict({"result": [pickle.dumps(work(item))]})]

        results = frame_of(self.spark, items, answer, T.StructType().add("result", T.BinaryType()))
        return [pickle.loads(row.result) for row in results.collect()]


def _needs_executors(spark: SparkSession, size: int) -> bool:
    """A local Spark has only this machine's cores, and threads use them at less cost."""
    is_here = is_embedded(spark) or str(spark.sparkContext.master).partition("[")[0] == "local"
    return not is_here and size > _BYTES_ON_THE_DRIVER


def local_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int = 0
) -> Iterator[Result]:
    """`map` on threads, which stay only a little ahead of the reader and stop when it does."""
    if threads < 2:
        yield from map(work, items)
        return
    stop, pending = threading.Event(), deque[Future[Result]]()
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_this_thread, "stop", stop))
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > (ahead or 2 * threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def stop_if_unwanted() -> None:
    """A thread cannot be interrupted, so long work calls this now and then."""
    if (stop := getattr(_this_thread, "stop", None)) and stop.is_set():
        raise CancelledError


def shares_of(items: Sequence[Item]) -> list[Sequence[Item]]:
    """Sail runs all partitions at once, so more of them than cores would only cost memory."""
    count = min(local_cores(), len(items))
    return [items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)]


def frame_of(
    spark: SparkSession,
    items: Sequence[Item],
    produce: Callable[[Item], Iterable[pa.RecordBatch]],
    schema: T.StructType,
) -> DataFrame:
    """A partition per item, holding what `produce` makes of it."""

    def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for index in batch.column(0).to_pylist():
                yield from produce(items[index])

    if is_embedded(spark):
        spare_sail_pandas(spark)
    return spark.range(0, len(items), 1, len(items)).mapInArrow(run, schema)
