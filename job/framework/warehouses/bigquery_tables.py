"""Tables in BigQuery: through Spark's connector in a batch, else by the Storage Read API."""

import datetime as dt
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from infra.model import Table
from job.framework import storage
from job.framework.destinations.bigquery.jobs import Jobs
from job.framework.destinations.bigquery.live import columns_of, fetch_table
from job.framework.destinations.bigquery.statements import every_partition, filtered_column
from job.framework.destinations.records import Record
from job.framework.engines.parquet import read_parquet
from job.framework.errors import JobError
from job.framework.google_cloud import bigquery_client, bigquery_read_client, google_errors
from job.framework.options import new_run_id
from job.framework.warehouses.base import Columns, require_readable, save_copy

_ROLES = (
    "roles/bigquery.dataViewer on the dataset, and roles/bigquery.readSessionUser and "
    "roles/bigquery.jobUser on the project"
)
_STREAMS = 8


class BigQueryTables:
    def __init__(self, dataset: str, connector: bool, before: Mapping[str, Record]) -> None:
        self.name = f"BigQuery dataset {dataset}"
        self.dataset, self.connector, self._before = dataset, connector, before
        self._live: dict[str, Any] = {}

    def holdings(self, tables: Sequence[Table]) -> list[str]:
        for table in tables:
            table_id = f"{self.dataset}.{table.name}"
            with google_errors(f"read {table_id}", needs=_ROLES):
                live = fetch_table(bigquery_client(table_id), table_id)
            if live is None:
                raise JobError(f"BigQuery has no table {table_id}. Run `npx cdktf deploy`.")
            require_readable(table, columns_of(live), self.name)
            self._live[table.name] = live
        return [table.name for table in tables]

    def read(self, spark: SparkSession, columns: Columns, folder: str) -> dict[str, DataFrame]:
        frames = {}
        with google_errors(f"read from {self.name}", needs=_ROLES):
            now = self._now()
            for name, wanted in columns.items():
                live = self._live[name]
                moment = self._before[name].time if name in self._before else now
                moment = moment.replace(microsecond=moment.microsecond // 1000 * 1000)
                stored = [field.name for field in live.schema]
                selected = [each for each in stored if each in wanted] or stored[:1]
                if self.connector:
                    reader = spark.read.format("bigquery").options(
                        table=f"{self.dataset}.{name}",
                        parentProject=live.project,
                        snapshotTimeMillis=str(round(moment.timestamp() * 1000)),
                        # Else it makes a map of `key` and `value` records, and shifts old times.
                        allowMapTypeConversion="false",
                        enableArrowTimestampRebase="false",
                    )
                    if restriction := _restriction(live):
                        reader = reader.option("filter", restriction)
                    frames[name] = reader.load().select(*selected)
                else:
                    parts = _download(live, selected, moment, storage.join(folder, name))
                    frames[name] = read_parquet(spark, parts)
        return frames

    def _now(self) -> dt.datetime:
        """BigQuery's own. A clock that is behind would miss the rows just published."""
        live = next(iter(self._live.values()))
        jobs = Jobs(bigquery_client(f"{self.dataset}.{live.table_id}"), live, new_run_id())
        now: dt.datetime = jobs.query("now", "SELECT CURRENT_TIMESTAMP()")[0]
        return now


def _restriction(live: Any) -> str:
    """The Storage Read API, too, refuses to read without a filter that the table requires."""
    column = filtered_column(live)
    return every_partition(column) if column else ""


def _download(live: Any, columns: Sequence[str], moment: dt.datetime, folder: str) -> list[str]:
    client = bigquery_read_client()
    session = client.create_read_session(
        parent=f"projects/{live.project}",
        read_session={
            "table": live.to_bqstorage(),
            "data_format": "ARROW",
            "read_options": {"selected_fields": columns, "row_restriction": _restriction(live)},
            "table_modifiers": {"snapshot_time": moment},
        },
        max_stream_count=_STREAMS,
    )
    schema = pa.ipc.read_schema(pa.py_buffer(session.arrow_schema.serialized_schema))
    streams = [stream.name for stream in session.streams] or [None]  # an empty table has none
    with ThreadPoolExecutor(_STREAMS) as threads:
        return list(threads.map(partial(_save, client, session, schema, folder), count(), streams))


def _save(
    client: Any, session: Any, schema: pa.Schema, folder: str, number: int, stream: str | None
) -> str:
    path = storage.join(folder, f"{number}.parquet")
    pages = client.read_rows(stream).rows(session).pages if stream else ()
    save_copy(pa.RecordBatchReader.from_batches(schema, (page.to_arrow() for page in pages)), path)
    return path
