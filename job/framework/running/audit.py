"""The part of the contract that needs the rows: no null where none may be, and unique keys."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession

from infra.model import Column, Merge
from job.framework import storage
from job.framework.arrow_text import Vector
from job.framework.engines.parquet import PARQUET_RATIO, read_batches, rows_and_nulls
from job.framework.engines.tasks import Workers
from job.framework.errors import JobError
from job.framework.json_text import plain_text
from job.framework.project import pipeline_file
from job.framework.reading.keys import KeySearch, row_hashes
from job.framework.terminal import counted, one_line
from job.pipeline import Pipeline

_FASTER_THAN_READING = 8
_BATCHES_HASHED_AT_ONCE = 16
_KEYS_SHOWN = 5


@dataclass(frozen=True)
class Audit:
    rows: int
    null_counts: dict[str, int]


def audit(
    spark: SparkSession | None, pipeline: Pipeline, parts: Sequence[str], scratch: str
) -> Audit:
    size = sum(file.size for file in map(storage.stat, parts) if file)
    workers, rule = Workers(spark, size // _FASTER_THAN_READING), pipeline.table.write
    search = KeySearch.sized(storage.join(scratch, "audit"), size * PARQUET_RATIO)
    # Reading has settled the keys of a plain load, though not by the day.
    key = rule if isinstance(rule, Merge) and (pipeline.transform or rule.per_day) else None
    # It has also refused every list that holds a null.
    modes = {"REQUIRED", "REPEATED"} if pipeline.transform else {"REQUIRED"}
    guarded = [column for column in pipeline.table.columns if _has_mode(column, modes)]
    inspect = partial(_inspect, guarded, key, list(pipeline.count_nulls), search)
    found = workers.run_each(list(enumerate(parts)), inspect)
    forbidden = sum((each.forbidden for each in found), Counter[str]())
    problems = [f"{path} {counted(count, 'null')}" for path, count in forbidden.items()]
    if key:
        counts = search.run([name for each in found for name in each.hashed], workers.run_each)
        suspects = (search.suspects(place) for place, count in enumerate(counts) if count)
        problems += _repeated_keys(key, parts, suspects)
    if problems:
        raise JobError(
            f"{pipeline.name}'s rows do not fit its table, so nothing was published:\n"
            + "".join(f"  {problem}\n" for problem in problems)
            + f"Change {pipeline_file(pipeline.name)}, or the table in infra/tables.py."
        )
    nulls = sum((each.nulls for each in found), Counter[str]())
    labelled = {label: nulls[name] for name, label in pipeline.count_nulls.items()}
    return Audit(sum(each.rows for each in found), labelled)


@dataclass
class _Findings:
    rows: int
    forbidden: Counter[str] = field(default_factory=Counter)
    nulls: Counter[str] = field(default_factory=Counter)
    hashed: list[str] = field(default_factory=list)
    """The names under which its keys were added to the search."""


def _inspect(
    guarded: list[Column],
    key: Merge | None,
    counted: list[str],
    search: KeySearch,
    part: tuple[int, str],
) -> _Findings:
    rows, nulls = rows_and_nulls(part[1])
    found = _Findings(rows, nulls=Counter(nulls))
    guarded = [column for column in guarded if nulls.get(column.name) != 0]
    counted = [name for name in counted if name not in nulls]
    names = {*(column.name for column in guarded), *counted, *(key.columns if key else ())}
    hashes: list[Vector] = []
    unseen = rows
    for batch in read_batches([part[1]] if names else [], list(names)):
        found.nulls.update({name: batch[name].null_count for name in counted})
        for column in guarded:
            found.forbidden.update(dict(_forbidden_nulls(column, batch[column.name], "")))
        hashes += [row_hashes(_key_columns(key, batch))] if key else []
        unseen -= len(batch)
        if hashes and (len(hashes) == _BATCHES_HASHED_AT_ONCE or not unseen):
            found.hashed.append(f"{part[0]}.{unseen}")
            search.add(found.hashed[-1], np.concatenate(hashes))
            hashes = []
    return found


def _key_columns(rule: Merge, batch: pa.RecordBatch) -> list[pa.Array]:
    columns = [batch[name] for name in rule.key]
    if rule.per_day:
        columns.append(batch[rule.per_day].cast(pa.timestamp("us"), safe=False).cast(pa.date32()))
    return columns


def _has_mode(column: Column, modes: set[str]) -> bool:
    return column.mode in modes or any(_has_mode(each, modes) for each in column.fields)


def _forbidden_nulls(column: Column, values: pa.Array, prefix: str) -> Iterator[tuple[str, int]]:
    path = prefix + column.name
    if column.mode == "REPEATED":
        # BigQuery's arrays hold no nulls, and the connector would drop them without a word.
        values = values.flatten()
        yield f"{path} is REPEATED, and its lists hold", values.null_count
    elif column.mode == "REQUIRED":
        yield f"{path} is REQUIRED, and has", values.null_count
    present = values.drop_null() if column.fields else values
    for child in column.fields:
        yield from _forbidden_nulls(child, pc.struct_field(present, child.name), f"{path}.")


def _repeated_keys(rule: Merge, parts: Sequence[str], suspects: Iterable[Vector]) -> list[str]:
    """The first few. Two keys may share a hash by chance, so the keys themselves are counted."""
    for hashes in map(np.unique, suspects):
        for start in range(0, len(hashes), _KEYS_SHOWN):
            counts = Counter[tuple[str, ...]]()
            for batch in read_batches(parts, list(rule.columns)):
                columns = _key_columns(rule, batch)
                rows = np.isin(row_hashes(columns), hashes[start : start + _KEYS_SHOWN])
                texts = (plain_text(pc.filter(each, rows)).fill_null("null") for each in columns)
                counts.update(zip(*(each.to_pylist() for each in texts), strict=True))
            if repeated := [each for each in counts.most_common(_KEYS_SHOWN) if each[1] > 1]:
                return [f"the key ({one_line(', '.join(x))}) is in {n} rows" for x, n in repeated]
    return []
