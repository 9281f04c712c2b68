"""From `--to` to a destination. Each kind is imported only if it is chosen."""

from job.framework import storage
from job.framework.destinations.base import Destination
from job.framework.destinations.files import ParquetFolder, TextFile
from job.framework.destinations.text import csv_blocks, json_lines_blocks
from job.framework.errors import UsageError
from job.framework.options import RunOptions


def require_valid_destination(options: RunOptions) -> None:
    writing, table = options.writing, options.pipeline.table
    to, ending = writing.to, _ending(writing.to)
    if writing.replace_day and not table.day_column:
        raise UsageError(
            f"--replace-day needs a table keyed by day, and {table.name} is not: its key must have "
            "per_day, or one DATE, or a DATE that it is partitioned by."
        )
    if writing.to_bigquery or (ending == "duckdb" and "://" not in to):
        return
    if ending not in ("parquet", "csv", "jsonl") or ("://" in to and not storage.is_remote(to)):
        raise UsageError(
            f"--to {to}: use X.duckdb (local), bigquery, bigquery:DATASET.TABLE, "
            "X.parquet, X.csv or X.jsonl."
        )
    if writing.replace_day:
        raise UsageError("--replace-day is for tables: a file holds only the run's own rows.")


def destination_for(
    options: RunOptions,
    table_id: str | None = None,
    *,
    connector: bool = False,
    rehearsal: str | None = None,
) -> Destination:
    """`table_id` is the BigQuery table that `--to` means: a batch has no settings to ask."""
    require_valid_destination(options)
    writing, table = options.writing, options.pipeline.table
    if table_id:
        from job.framework.destinations.bigquery.destination import BigQueryDestination

        return BigQueryDestination(table, table_id, writing, options.uses_sample, connector)
    ending = _ending(writing.to)
    if ending == "duckdb":
        from job.framework.destinations.duckdb_file import DuckDbFile  # Dataproc has no DuckDB

        return DuckDbFile(
            writing.to, table, writing, is_sample=options.uses_sample, rehearsal=rehearsal
        )
    if ending == "parquet":
        return ParquetFolder(options)
    return TextFile(options, csv_blocks if ending == "csv" else json_lines_blocks)


def _ending(to: str) -> str:
    return to.rstrip("/").lower().rpartition(".")[2]
