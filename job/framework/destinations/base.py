"""What a destination is given, and what it answers."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from infra.model import Table
from job.framework import storage
from job.framework.destinations.options import WriteOptions
from job.framework.destinations.records import Origin
from job.framework.engines.parquet import read_batches, read_parquet
from job.framework.json_text import json_text
from job.framework.options import RunOptions
from job.framework.plans.transform import Transform
from job.framework.summary import Absence, Changes, Row

_SORTED_ROWS = 100_000
_QUICKLY_SORTED_BYTES = 4 << 20
_FIRST_ROWS = 10


@dataclass(frozen=True)
class Staged:
    """A run's output: it has passed every check, and lies as Parquet in the run's scratch folder.

    Columns and nested fields have the table's names, but may be in another order, may be
    narrower (a 32-bit integer) and carry no reliable REQUIRED marks.
    """

    spark: SparkSession | None
    table: Table
    run_id: str
    """Unique to the run: lower-case letters, digits and hyphens."""
    parts: Sequence[str]
    """At least one file, even for no rows."""
    rows: int
    run: RunOptions | None = None
    absent: Sequence[Absence] = ()
    transform: Transform | None = None
    origin: Origin = field(default_factory=Origin)
    anew: bool = False
    """The rows replace all that the table holds, and the files that it was given are forgotten."""
    after_runs: int | None = None
    """How many runs the table had when the files were chosen, if that choice depends on them."""

    @property
    def is_sample(self) -> bool:
        return self.run is not None and self.run.uses_sample

    @property
    def options(self) -> WriteOptions:
        return self.run.writing if self.run else WriteOptions()

    def frame(self) -> DataFrame:
        assert self.spark, "only a run with an engine has frames"
        return read_parquet(self.spark, self.parts)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """A small output comes sorted, so that it reads the same from any engine."""
        if not 0 < self.rows <= _SORTED_ROWS:
            return read_batches(self.parts)
        rows = pa.Table.from_batches(read_batches(self.parts))
        flat = [c.name for c in self.table.columns if c.type != "RECORD" and c.mode != "REPEATED"]
        ordered = rows.sort_by([(name, "ascending") for name in flat]) if flat else rows
        batches: list[pa.RecordBatch] = ordered.combine_chunks().to_batches()
        return iter(batches)

    def first_rows(self) -> list[Row]:
        sizes = (file.size for file in map(storage.stat, self.parts) if file)
        is_small = self.rows <= _SORTED_ROWS and sum(sizes) < _QUICKLY_SORTED_BYTES
        batches = self.batches() if is_small else read_batches(self.parts, rows=_FIRST_ROWS)
        batch = next(filter(len, batches), None)
        rows = json_text(batch[:_FIRST_ROWS].to_struct_array()).to_pylist() if batch else []
        return [json.loads(row) for row in rows]


@dataclass(frozen=True)
class Published:
    inserted: int
    updated: int = 0
    deleted: int = 0
    unchanged: int = 0
    changes: Changes | None = None


class Destination(Protocol):
    @property
    def name(self) -> str:
        """Where the rows go, for the summary."""

    def check(self) -> None:
        """Raise JobError for whatever would stop `publish`, before any input is read."""

    def require_acceptable(self) -> None:
        """The part of `check` that holds whoever runs the job: it asks for no right to write."""

    def publish(self, staged: Staged) -> Published:
        """Make all the rows visible at once, or none."""
