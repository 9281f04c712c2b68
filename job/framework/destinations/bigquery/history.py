"""The run records of a BigQuery dataset, and taking a run back by time travel."""

import datetime as dt
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from google.cloud import bigquery

from job.framework.destinations import records
from job.framework.destinations.base import Published
from job.framework.destinations.bigquery.jobs import PATIENT_RETRY, REQUEST_SECONDS, Jobs
from job.framework.destinations.bigquery.live import columns_of, fetch_table
from job.framework.destinations.bigquery.staging import staging_table
from job.framework.destinations.bigquery.statements import BigQueryDialect, filtered_column
from job.framework.destinations.bigquery.transaction import commit
from job.framework.destinations.publication import Publication
from job.framework.destinations.records import Origin, Overtaken, Record, Stored
from job.framework.destinations.rules import REPLACE_ALL, Rule, Write
from job.framework.errors import JobError
from job.framework.google_cloud import bigquery_client, google_errors
from job.framework.options import new_run_id
from job.framework.terminal import counted

RECORDS_TABLE = "_runs"
ROLES = "roles/bigquery.dataEditor on the dataset and roles/bigquery.jobUser on the project"
_READING_ROLES = ROLES.replace("dataEditor", "dataViewer")
_VERSION_LABEL = "format_version"
_EPOCH = dt.datetime.fromtimestamp(0, dt.UTC)


class BigQueryHistory:
    def __init__(self, dataset: str) -> None:
        self.name, self.dataset = f"BigQuery dataset {dataset}", dataset

    def stored(self, tables: Sequence[str]) -> dict[str, Stored]:
        with google_errors(f"open {self.name}", needs=_READING_ROLES):
            found = stored_tables([f"{self.dataset}.{name}" for name in tables])
        return {name: found[f"{self.dataset}.{name}"] for name in tables}

    def records(self) -> Mapping[str, list[Record]]:
        with google_errors(f"open {self.name}", needs=_READING_ROLES):
            return _records(f"{self.dataset}.{RECORDS_TABLE}", None)

    def undo(self, table: str, stored: Stored, run_id: str, *, preview: bool) -> Published:
        """No statement may see a table at two times, so the old rows are staged like new ones."""
        table_id, run = f"{self.dataset}.{table}", stored.standing[-1]
        where, staging_id = f"BigQuery table {table_id}", staging_name(table_id, run_id)
        with google_errors(f"restore {where}", needs=ROLES):
            client = bigquery_client(table_id)
            if (live := fetch_table(client, table_id)) is None:
                raise Overtaken(where)
            jobs, dialect = Jobs(client, live, run_id), dialect_of(table_id, live, staging_id)
            has_changed = run.inserted or run.updated or run.deleted  # if not, no row is read
            write = Write(columns_of(live), REPLACE_ALL if has_changed else Rule(), dialect)

            def prepare() -> Publication:
                now = stored_tables([table_id], jobs)[table_id]
                if (now.runs, now.mark) != (stored.runs, stored.mark):
                    raise Overtaken(where)
                return Publication(
                    write, now, "undo", table, where, run_id, Origin(undoes=run.run_id)
                )

            with staging_table(client, staging_id, write.columns, live):
                if has_changed and run.rows_before:
                    # A transaction reads the table as it was at its start, which is this time.
                    then = f"AS _old FOR SYSTEM_TIME AS OF TIMESTAMP '{run.time}'"
                    rows = f"SELECT {write.listed('_old')} {write.stored_rows()}"
                    copy = f"INSERT INTO {dialect.staged} ({write.listed()}) {rows}"
                    jobs.run_once("restore", copy.replace("AS _old", then, 1))
                    (found,) = jobs.query("count", f"SELECT COUNT(*) {write.new_rows()}")
                    if found != run.rows_before:
                        raise JobError(
                            f"Time travel shows {counted(found, 'row')} in {where} before run "
                            f"{run.run_id}, whose record says {run.rows_before:,}, so that table "
                            "was left as it is."
                        )
                return conclude(jobs, table_id, prepare, preview=preview)


def conclude(
    jobs: Jobs, table_id: str, prepare: Callable[[], Publication], *, preview: bool
) -> Published:
    if not preview:
        return commit(jobs, prepare, beside(table_id, f"_lock_{table_id.rpartition('.')[2]}"))
    publication = prepare()
    counting = f"SELECT [{', '.join(publication.counts())}] AS counts {publication.sources()}"
    (counts,) = jobs.query("count", counting)
    publication.judge(counts, partial(jobs.query, "count"))
    return publication.previewed(counts, partial(jobs.rows, "preview"))


def stored_tables(table_ids: Sequence[str], jobs: Jobs | None = None) -> dict[str, Stored]:
    """Of one dataset. No column is read: the time of its last change tells an altered table."""
    client, found = bigquery_client(table_ids[0]), {}
    names = [table_id.rpartition(".")[2] for table_id in table_ids]
    recorded = _records(table_ids[0], names, jobs)
    for table_id, name in zip(table_ids, names, strict=True):
        own = recorded.get(name, [])
        if (live := fetch_table(client, table_id)) is None:
            found[table_id] = Stored(records=own, is_as_left=not own)
            continue
        changed = ((live.modified or _EPOCH) - _EPOCH) // dt.timedelta(milliseconds=1)
        # Streamed rows, and those behind a view, come without a change of that time.
        is_timed = live.table_type == "TABLE" and not live.streaming_buffer
        is_as_left = not own or (is_timed and changed <= int(own[-1].mark or 0))
        if own and is_as_left:
            rows = own[-1].rows_after
        else:
            every = Write([], Rule(), dialect_of(table_id, live, "")).stored_rows()
            counting = jobs or Jobs(client, live, new_run_id())
            (rows,) = counting.query("look", f"SELECT COUNT(*) {every}")
        mark = f"{changed} {rows}" if is_timed else uuid.uuid4().hex
        found[table_id] = Stored(rows, mark, own, is_as_left)
    return found


def has_records(client: bigquery.Client, table_id: str) -> bigquery.Table | None:
    """Raises JobError for records of a newer format."""
    records_id = beside(table_id, RECORDS_TABLE)
    if found := fetch_table(client, records_id):
        records.require_known_format(found.labels.get(_VERSION_LABEL), records_id)
    return found


def create_records(jobs: Jobs, table_id: str) -> None:
    schema = [bigquery.SchemaField.from_api_repr(column.to_api()) for column in records.COLUMNS]
    table = bigquery.Table(beside(table_id, RECORDS_TABLE), schema)
    table.description = "A row for each run that published to a table of this dataset."
    table.labels = jobs.labels | {_VERSION_LABEL: str(records.FORMAT_VERSION)}
    table.clustering_fields = ["table_name"]
    jobs.client.create_table(table, exists_ok=True, retry=PATIENT_RETRY, timeout=REQUEST_SECONDS)


def dialect_of(table_id: str, live: bigquery.Table, staging_id: str) -> BigQueryDialect:
    return BigQueryDialect(
        target=f"`{table_id}`",
        staged=f"`{staging_id}`",
        records=f"`{beside(table_id, RECORDS_TABLE)}`",
        filtered_column=filtered_column(live),
    )


def staging_name(table_id: str, run_id: str) -> str:
    return beside(table_id, f"_staging_{table_id.rpartition('.')[2]}_{run_id.replace('-', '_')}")


def beside(table_id: str, name: str) -> str:
    return f"{table_id.rpartition('.')[0]}.{name}"


def _records(
    table_id: str, names: Sequence[str] | None, jobs: Jobs | None = None
) -> Mapping[str, list[Record]]:
    client = bigquery_client(table_id)
    if not (table := has_records(client, table_id)):
        return {}
    sql = records.records_query(f"`{beside(table_id, RECORDS_TABLE)}`", "UNIX_MICROS", names)
    return records.by_table((jobs or Jobs(client, table, new_run_id())).rows("records", sql))
