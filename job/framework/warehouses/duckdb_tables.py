"""Tables in a DuckDB file. The engines read a copy of the needed columns, in Parquet."""

from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from infra.model import Table
from job.framework import storage
from job.framework.destinations.duckdb_history import (
    Database,
    file_named,
    quoted,
    reading,
    stored_tables,
)
from job.framework.destinations.duckdb_schema import stored_columns
from job.framework.engines.parquet import read_parquet
from job.framework.engines.tasks import in_order, local_cores
from job.framework.warehouses.base import Columns, require_readable, save_copy
from job.framework.warehouses.copies import Copies, Copy

_BATCH_ROWS = 500_000


class DuckDbTables:
    def __init__(self, path: str, rehearsal: str | None, copies: Copies | None) -> None:
        self.name, self.path = path, file_named(path, rehearsal)
        self._copies = copies
        self._stored: dict[str, list[str]] = {}

    def holdings(self, tables: Sequence[Table]) -> list[str]:
        if self.path.exists():
            with reading(self.path) as database:
                for table in tables:
                    if stored := stored_columns(database, table.name):
                        require_readable(table, stored, self.name)
                        self._stored[table.name] = [column.name for column in stored]
        return [table.name for table in tables if table.name in self._stored]

    def read(self, spark: SparkSession, columns: Columns, folder: str) -> dict[str, DataFrame]:
        copies, files = self._copies or Copies(folder), {}
        with reading(self.path) as database:
            for name, table in stored_tables(database, self.path, list(columns)).items():
                stored = self._stored[name]
                wanted = [each for each in stored if each in columns[name]] or stored[:1]
                if not (copy := copies.find(name, table.mark, wanted)):
                    # Later pipelines may want other columns, and this costs at most twice as much.
                    if copies.is_wanted_later(name) and 2 * len(wanted) >= len(stored):
                        wanted = stored
                    parts = _copy(database, name, wanted, copies.new_folder(name))
                    copies.add(name, copy := Copy(table.mark, wanted, parts))
                files[name] = copy.files
        return {name: read_parquet(spark, parts) for name, parts in files.items()}


def _copy(database: Database, table: str, columns: Sequence[str], folder: str) -> list[str]:
    """A file for each batch, written while DuckDB gives the next. No rows are one empty file."""

    def save(numbered: tuple[int, pa.Table]) -> str:
        path = storage.join(folder, f"{numbered[0]}.parquet")
        save_copy(numbered[1].to_reader(), path)
        return path

    query = f"SELECT {', '.join(map(quoted, columns))} FROM {quoted(table)}"
    rows = database.execute(query).to_arrow_reader(_BATCH_ROWS)
    tables = (pa.Table.from_batches([batch]) for batch in rows)
    files = list(in_order(save, enumerate(tables), local_cores()))
    return files or [save((0, rows.schema.empty_table()))]
