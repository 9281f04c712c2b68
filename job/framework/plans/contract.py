"""The contract: what a pipeline writes is what its table declares."""

import difflib
from collections.abc import Iterator, Sequence

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from infra.model import Column, ColumnChange, Table, column_changes
from job.framework.engines.failures import engine_failures
from job.framework.errors import JobError
from job.framework.plans.transform import proven, transformed
from job.framework.project import pipeline_file
from job.framework.schemas import NUMERIC, bigquery_columns, spark_schema
from job.pipeline import POSITION, Input, Layout, Pipeline, layout_of


def check_contract(pipeline: Pipeline, spark: SparkSession) -> None:
    """Hold the output against the table for every layout of every input, reading no data."""
    with engine_failures(spark, pipeline.name):
        for output in empty_outputs(pipeline, spark):
            planned = output.alias("output")  # by the engine itself, and not only by the proof
            require_fit(pipeline, bigquery_columns(planned.schema))


def require_load_fits(pipeline: Pipeline) -> None:
    """The contract of a pipeline with no transform, which takes no engine."""
    require_fit(pipeline, bigquery_columns(spark_schema(pipeline.files[0].layouts[0].fields)))


def output_columns(pipeline: Pipeline, spark: SparkSession) -> list[Column]:
    with engine_failures(spark, pipeline.name):
        return bigquery_columns(next(empty_outputs(pipeline, spark)).schema)


def empty_outputs(pipeline: Pipeline, spark: SparkSession) -> Iterator[DataFrame]:
    """The transform on no records, once for each layout that an input may have."""
    usual = [usual_layout(each) for each in pipeline.arguments]
    others = [
        [*usual[:index], layout, *usual[index + 1 :]]
        for index, each in enumerate(pipeline.arguments)
        if isinstance(each, Input)
        for layout in each.layouts[1:]
    ]
    for layouts in [usual, *others]:
        frames = [no_records(spark, layout) for layout in layouts]
        yield transformed(pipeline, frames, "CAST(NULL AS TIMESTAMP)")


def usual_layout(argument: Input | Table) -> Layout:
    return argument.layouts[0] if isinstance(argument, Input) else layout_of(argument)


def no_records(spark: SparkSession, layout: Layout) -> DataFrame:
    fields = spark_schema(layout.fields).fields
    nulls = [F.lit(None).cast(field.dataType).alias(field.name) for field in fields]
    return shaped(layout, spark.range(0).select(*nulls, F.col("id").alias(POSITION)))


def shaped(layout: Layout, records: DataFrame) -> DataFrame:
    return (
        proven("A layout's shape", layout.shape, [records])
        if layout.shape
        else records.drop(POSITION)
    )


def require_fit(pipeline: Pipeline, produced: Sequence[Column]) -> None:
    if found := differences(produced, pipeline.table.columns):
        raise JobError(
            f"{pipeline.name} does not fit its table:\n"
            + "".join(f"  {line}\n" for line in found)
            + f"Change {pipeline_file(pipeline.name)}, or the table in infra/tables.py."
        )


def differences(produced: Sequence[Column], declared: Sequence[Column]) -> list[str]:
    """Every difference in name, type or repetition, at any depth, a line each.

    REQUIRED is not compared: Spark calls nearly everything nullable, so the rows are checked.
    """
    # A column that is written twice is matched once, and so shows as added.
    changes = column_changes(declared, produced)
    found = [(each.path, _problem(each, changes, declared)) for each in changes if _counts(each)]
    width = max((len(path) for path, _ in found), default=0)
    return [f"{path:<{width}}   {problem}" for path, problem in found]


def _counts(change: ColumnChange) -> bool:
    return not (change.old and change.new) or _kind(change.old) != _kind(change.new)


def _problem(
    change: ColumnChange, changes: Sequence[ColumnChange], declared: Sequence[Column]
) -> str:
    if (
        change.old
        and change.new
        and (change.old.type, change.new.type) == ("NUMERIC", "BIGNUMERIC")
    ):
        name = change.new.name
        return (
            f"job writes {change.new.description}, which is wider than NUMERIC; write "
            f'F.col("{name}").cast("{NUMERIC}"), or in SQL CAST({name} AS {NUMERIC})'
        )
    if change.old and change.new:
        return f"job writes {_kind(change.new)}, table declares {_kind(change.old)}"
    if change.old:
        return f"table declares {_kind(change.old)}, job does not write it"
    if change.path in _paths(declared):
        return "written twice"
    record, _, name = change.path.rpartition(".")
    unwritten = {
        each.old.name.lower(): each.old.name
        for each in changes
        if each.old and not each.new and each.path.rpartition(".")[0] == record
    }
    close = difflib.get_close_matches(name.lower(), unwritten, n=1, cutoff=0.5)
    return "not in the table" + "".join(f"; did you mean {unwritten[each]}?" for each in close)


def _paths(columns: Sequence[Column]) -> Iterator[str]:
    for column in columns:
        yield column.name
        yield from (f"{column.name}.{path}" for path in _paths(column.fields))


def _kind(column: Column) -> str:
    return f"REPEATED {column.type}" if column.mode == "REPEATED" else column.type
