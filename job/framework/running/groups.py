"""Under Replace, a group that stands in several files of one run: its versions, or a refusal.

Each record is read with its file's path, which is taken off again before anything else sees it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from infra.model import Replace
from job.framework import storage
from job.framework.arrow_text import one_array
from job.framework.engines.parquet import read_batches, read_parquet, write_parquet, write_table
from job.framework.errors import JobError
from job.framework.json_text import plain_text
from job.framework.plans.contract import no_records, shaped
from job.framework.plans.transform import Transform
from job.framework.reading.plan import InputPlan
from job.framework.running.staging import Output
from job.framework.schemas import arrow_schema
from job.framework.terminal import counted, one_line
from job.pipeline import Field, Pipeline

_FILE, _FIRST, _LAST, _ROW = "_source_path", "_first", "_last", "_row"
_BATCHES_AT_ONCE = 8
_PARTS = 'Replace(..., files="parts") if the files add up'


def groups_of(pipeline: Pipeline, plans: Sequence[InputPlan], scratch: str) -> Groups | None:
    """None where no group can stand in two files, or where it is declared to."""
    rule = pipeline.table.write
    if not isinstance(rule, Replace) or rule.files == "parts":
        return None
    if not plans or plans[0].name != "input" or sum(x.size > 0 for x in plans[0].files) < 2:
        return None
    return Groups(pipeline, rule, plans[0], storage.join(scratch, "groups"))


@dataclass
class Groups:
    pipeline: Pipeline
    rule: Replace
    plan: InputPlan
    folder: str
    _read: pa.Table | None = None
    """The input's groups, each with the numbers of its first and last file."""
    _superseded: int = 0
    _output_of: Callable[[str], DataFrame] | None = None
    """The transform's rows for just the groups that a Parquet file lists."""

    def plan_with_paths(self) -> InputPlan:
        layout, by = self.plan.layout, self.rule.by
        types = {x.name: x.type for x in layout.fields if not x.repeated}
        if layout.pairs or any(types.get(x) != self.pipeline.table.column(x).type for x in by):
            raise self._untold()
        # A version stands or falls by itself, as it would in a run of its own.
        own = [_FILE] * (self.rule.files == "versions")
        marked = replace(
            layout,
            fields=[*layout.fields, Field(_FILE, "STRING", aliases=["_path"])],
            key=layout.key and [*layout.key, *own],
            whole=layout.whole and [*layout.whole, *own],
            shape=layout.shape and (lambda records: records),
        )
        return replace(self.plan, source=self.plan.source.with_layout(marked))

    def before(self, spark: SparkSession, transform: Transform) -> Transform:
        def of_last_versions(files: Mapping[str, DataFrame]) -> DataFrame:
            marked = files[self.plan.name]
            parts = self._settled(write_parquet(marked, storage.join(self.folder, "read")))
            if not parts:
                return transform({**files, self.plan.name: no_records(spark, self.plan.layout)})
            rows = read_parquet(spark, parts, marked.drop(_FILE).schema)

            def output(records: DataFrame) -> DataFrame:
                return transform({**files, self.plan.name: shaped(self.plan.layout, records)})

            self._output_of = lambda groups: output(
                rows.join(read_parquet(spark, [groups]), list(self.rule.by), "semi").select(
                    rows.columns
                )
            )
            return output(rows)

        return of_last_versions

    def after(self, output: Output) -> Output:
        counts, parts = output.inputs[self.plan.name], output.parts
        if self.pipeline.transform:
            self._require_the_inputs_groups(parts)
        elif counts.accepted:
            parts = self._settled(parts)
        gone = self._superseded
        counts = replace(counts, accepted=counts.accepted - gone, repeated=counts.repeated + gone)
        note = f"{counted(gone, 'record')} gave way to a later file's version of the same group"
        return replace(
            output,
            parts=parts,
            inputs=output.inputs | {self.plan.name: counts},
            notes=output.notes + [note] * bool(gone),
        )

    def _settled(self, parts: Sequence[str]) -> list[str]:
        by, source = list(self.rule.by), self.plan.source
        named = source.with_layout(self.plan_with_paths().layout)
        paths = pa.array([named.for_file(x.path).constants[_FILE] for x in self.plan.files])

        def placed(records: pa.Table) -> pa.Table:
            number = pc.index_in(records[_FILE].cast(pa.string()), paths)
            return self._groups(records).append_column(_FIRST, number).append_column(_LAST, number)

        spans = [_spans(placed(each), by) for each in _tables(parts, [*by, _FILE])]
        if not spans:
            return []
        self._read = _spans(pa.concat_tables(spans), by).drop_null()
        shared = self._read.filter(pc.field(_FIRST) != pc.field(_LAST))
        if len(shared) and self.rule.files is None:
            raise self._ambiguous(shared)
        settled = []
        for number, records in enumerate(_tables(parts)):
            is_kept = np.ones(len(records), bool)
            if len(shared):
                rows = placed(records).drop_columns([_LAST])
                rows = rows.append_column(_ROW, pa.array(np.arange(len(rows))))
                rows = rows.join(shared.drop_columns([_FIRST]), by, join_type="inner")
                is_kept[rows.filter(pc.field(_FIRST) < pc.field(_LAST))[_ROW].to_numpy()] = False
            self._superseded += int((~is_kept).sum())
            if is_kept.any():
                settled.append(storage.join(self.folder, "settled", f"{number}.parquet"))
                write_table(records.drop_columns([_FILE]).filter(is_kept), settled[-1])
        return settled

    def _groups(self, rows: pa.Table) -> pa.Table:
        schema = arrow_schema([self.pipeline.table.column(name) for name in self.rule.by])
        return pa.table({each.name: rows[each.name].cast(each.type) for each in schema})

    def _require_the_inputs_groups(self, parts: Sequence[str]) -> None:
        """No group may be new, and one that is gone must have been dropped, not renamed."""
        by = list(self.rule.by)
        found = [self._groups(x).drop_null().group_by(by).aggregate([]) for x in _tables(parts, by)]
        if not (found and self._read and self._output_of):
            return
        made, read = pa.concat_tables(found), self._read.select(by)
        if len(made.join(read, by, join_type="left anti")):
            raise self._untold()
        if len(gone := read.join(made, by, join_type="left anti")):
            write_table(gone, listed := storage.join(self.folder, "gone.parquet"))
            if not self._output_of(listed).isEmpty():
                raise self._untold()

    def _ambiguous(self, shared: pa.Table) -> JobError:
        first = shared.sort_by([(name, "ascending") for name in self.rule.by])[:1]
        group = ", ".join(f"{x} {plain_text(one_array(first[x]))[0]}" for x in self.rule.by)
        one, other = (self.plan.files[first[end][0].as_py()].path for end in (_FIRST, _LAST))
        more = f" So it is with {counted(len(shared) - 1, 'more group')}." * (len(shared) > 1)
        return JobError(
            f"The group ({one_line(group)}) is in both {one} and {other}, so nothing was "
            f"published.{more}\nIn infra/tables.py, declare {_PARTS}, or "
            'files="versions" if the last file by name replaces the others.'
        )

    def _untold(self) -> JobError:
        by = ", ".join(self.rule.by)
        return JobError(
            f"{self.pipeline.name} reads several files, and its transform makes {by}, so two "
            "versions of a group could not be told apart. Nothing was published.\n"
            f"Read {by} as a field of the input and pass it on unchanged, give one file a run, "
            f"or declare {_PARTS}."
        )


def _tables(parts: Sequence[str], columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    for part in parts:
        batches = read_batches([part], columns)
        while some := list(islice(batches, _BATCHES_AT_ONCE)):
            yield pa.Table.from_batches(some)


def _spans(placed: pa.Table, by: list[str]) -> pa.Table:
    spans = placed.group_by(by).aggregate([(_FIRST, "min"), (_LAST, "max")])
    ends = spans.select([*by, f"{_FIRST}_min", f"{_LAST}_max"])
    return ends.rename_columns([*by, _FIRST, _LAST])
