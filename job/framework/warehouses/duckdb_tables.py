"""Tables in a DuckDB file. The engines read a copy of the needed columns, in Parquet."""

from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame, SparkSession

from infra.model import Table
from job.framework.destinations.duckdb_changes import rows_before
from job.framework.destinations.duckdb_history import (
    Database,
    file_named,
    literal,
    quoted,
    reading,
    stored_tables,
)
from job.framework.destinations.duckdb_schema import stored_columns
from job.framework.destinations.records import Record
from job.framework.engines.common import is_embedded
from job.framework.engines.parquet import read_parquet
from job.framework.warehouses.base import Columns, require_readable, save_copy
from job.framework.warehouses.copies import Copies, Copy

_BATCH_ROWS = 500_000
_DICTIONARY_ENTRIES = 4000
_QUICKLY = "COMPRESSION uncompressed, WRITE_BLOOM_FILTER false"


class DuckDbTables:
    def __init__(
        self, path: str, rehearsal: str | None, copies: Copies | None, before: Mapping[str, Record]
    ) -> None:
        self.name, self.path = path, file_named(path, rehearsal)
        self._copies, self._before = copies, before
        self._stored: dict[str, list[str]] = {}

    def holdings(self, tables: Sequence[Table]) -> list[str]:
        if self.path.exists():
            with reading(self.path) as database:
                for table in tables:
                    if stored := stored_columns(database, table.name):
                        require_readable(table, stored, self.name)
                        names = [column.name for column in stored]
                        declared = [each.name for each in table.columns if each.name in names]
                        self._stored[table.name] = declared or names[:1]
        return [table.name for table in tables if table.name in self._stored]

    def read(self, spark: SparkSession, columns: Columns, folder: str) -> dict[str, DataFrame]:
        copies, files, for_sail = self._copies or Copies(folder), {}, is_embedded(spark)
        with reading(self.path) as database:
            for name, table in stored_tables(database, self.path, list(columns)).items():
                run = self._before.get(name)
                stored, version = self._stored[name], (table.mark, run and run.number, for_sail)
                wanted = [each for each in stored if each in columns[name]] or stored[:1]
                if not (copy := copies.find(name, version, wanted)):
                    # Later pipelines may want other columns, and this costs at most twice as much.
                    if copies.is_wanted_later(name) and 2 * len(wanted) >= len(stored):
                        wanted = stored
                    copy = Copy(version, wanted, copies.new_file(name))
                    rows = rows_before(database, name, run) if run else quoted(name)
                    _copy(database, rows, wanted, copy.file, for_sail)
                    copies.add(name, copy)
                files[name] = copy.file
        return {name: read_parquet(spark, [file]) for name, file in files.items()}


def _copy(database: Database, rows: str, names: Sequence[str], file: str, for_sail: bool) -> None:
    query = f"SELECT {', '.join(map(quoted, names))} FROM {rows}"
    if for_sail:  # twice as fast, but Spark rejects the padding of DuckDB's short pages
        # A dictionary would take 0.0 and -0.0 for one value.
        entries = 0 if "DOUBLE" in str(database.sql(query).types) else _DICTIONARY_ENTRIES
        how = f"{_QUICKLY}, DICTIONARY_SIZE_LIMIT {entries}"
        database.execute(f"COPY ({query}) TO {literal(file)} ({how})")
    else:
        save_copy(database.execute(query).to_arrow_reader(_BATCH_ROWS), file)
