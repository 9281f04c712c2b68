"""The reading layer alone, with no engine."""

import tempfile
from dataclasses import dataclass, field, replace
from unittest.mock import patch

import pyarrow.parquet as pq

from job.framework.engines import tasks
from job.framework.options import RunOptions
from job.framework.progress import Progress
from job.framework.reading.accepted import read_input
from job.framework.reading.names import sources_for
from job.framework.reading.plan import plan_input, plan_inputs
from job.framework.reading.untyped import all_records
from job.framework.summary import Counts
from job.pipeline import POSITION, Input, Layout
from tests.framework.running import parse


@dataclass
class Read:
    records: list
    rejects: list
    """Line, field, value, reason."""
    counts: Counts
    absent: dict
    notes: list = field(compare=False)

    def column(self, name):
        return [record[name] for record in self.records]


def first_records(path, options):
    return next(all_records(path, options))


def read(what, path, *options, cores=1):
    """By a layout, or by the layouts of a pipeline without their keys."""
    if isinstance(what, Layout):
        given: RunOptions = parse("daily_prices", "--input", path, *options)
        [source] = sources_for([Input("input", what)], given.reading).values()
        plan = plan_input("input", given.inputs["input"], source)
    else:
        [plan] = plan_inputs(parse(what, "--input", path, *options))
        plan.source = plan.source.with_layout(replace(plan.layout, key=(), whole=()))
    with tempfile.TemporaryDirectory() as folder, patch.object(tasks, "local_cores", lambda: cores):
        judged = read_input(None, plan, folder, Progress())
        rows = [row for file in judged.files for row in pq.ParquetFile(file).read().to_pylist()]
        rejects = [row for table in judged.rejects() for row in table.to_pylist()]
    return Read(
        [{name: value for name, value in row.items() if name != POSITION} for row in rows],
        [(row["line"], row["field"], row["value"], row["reason"]) for row in rejects],
        judged.counts,
        {each.field: each.records for each in judged.absent},
        plan.notes,
    )
