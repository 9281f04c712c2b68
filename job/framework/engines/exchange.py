"""A shuffle through the scratch folder: each sender writes a file, with a batch per receiver."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from job.framework import storage
from job.framework.arrow_text import Vector, one_array
from job.framework.engines.parquet import opened


def by_range(hashes: Vector, ranges: int) -> tuple[Vector, Vector]:
    """The order that sorts hashes into so many equal ranges, and how many each range gets."""
    numbers = ((hashes >> np.uint64(32)) * np.uint64(ranges) >> np.uint64(32)).view(int)
    # NumPy sorts numbers of one or two bytes without comparing them.
    order = np.argsort(numbers.astype(np.min_scalar_type(ranges)), kind="stable")
    return order, np.bincount(numbers, minlength=ranges)


def send(folder: str, sender: object, table: pa.Table, counts: Sequence[int] | Vector) -> None:
    """The first receiver gets the first `counts[0]` rows, and so on."""
    rows = pa.record_batch(list(map(one_array, table.columns)), table.column_names)
    content = pa.BufferOutputStream()
    with pa.ipc.new_file(content, rows.schema) as writer:
        for start, end in pairwise([0, *np.cumsum(counts)]):
            writer.write(rows[start:end])
    storage.write_bytes(storage.join(folder, str(sender)), content.getvalue())


def receive(folder: str, senders: Iterable[object], receiver: int) -> tuple[pa.Table, list[int]]:
    """The rows of each sender in turn, and how many each sent."""
    batches = []
    for sender in senders:
        with opened(storage.join(folder, str(sender))) as file:
            batches.append(pa.ipc.open_file(file).get_batch(receiver))
    return pa.Table.from_batches(batches), [len(batch) for batch in batches]
