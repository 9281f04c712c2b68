"""The tables that a pipeline needs, with just the columns that it uses."""

from collections.abc import Mapping

from pyspark.sql import DataFrame, SparkSession

from infra.model import References
from job.framework.plans.contract import shaped, usual_layout
from job.framework.plans.lineage import marked_frame, marks_in
from job.framework.plans.transform import transformed
from job.framework.warehouses.base import Warehouse, as_declared
from job.pipeline import Pipeline


def read_tables(
    spark: SparkSession, pipeline: Pipeline, warehouse: Warehouse, folder: str, *, whole: bool
) -> Mapping[str, DataFrame]:
    """`whole` reads every column of the inputs."""
    used = {f"{table.name}.{column.name}" for table in pipeline.tables for column in table.columns}
    if pipeline.tables and not whole:
        used &= _used_by_the_transform(spark, pipeline)
    references = [check for check in pipeline.table.checks if isinstance(check, References)]
    used |= {f"{check.table.name}.{check.other_column}" for check in references}
    columns = {
        table.name: [each.name for each in table.columns if f"{table.name}.{each.name}" in used]
        or [table.columns[0].name]  # for the number of rows
        for table in pipeline.needs
    }
    frames = warehouse.read(spark, columns, folder)
    needed = [table for table in pipeline.needs if table.name in frames]
    return {each.name: as_declared(frames[each.name], each, columns[each.name]) for each in needed}


def _used_by_the_transform(spark: SparkSession, pipeline: Pipeline) -> set[str]:
    layouts = {each.name: usual_layout(each) for each in pipeline.arguments}
    frames = [
        shaped(layout, marked_frame(spark, layout.fields, f"{name}."))
        for name, layout in layouts.items()
    ]
    return marks_in(transformed(pipeline, frames, "current_timestamp()"))
