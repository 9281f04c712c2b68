"""The declared tables, held against the ones in BigQuery."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from google.api_core.exceptions import Forbidden, NotFound
from google.cloud import bigquery

from infra.model import Column, ColumnChange, Table, column_changes, declared_tables
from infra.model.settings import Settings
from job.framework.destinations.bigquery.jobs import BRIEF_RETRY, REQUEST_SECONDS
from job.framework.google_cloud import bigquery_client, explain, google_errors

_DEPLOY = "Run `npx cdktf deploy`."


@dataclass(frozen=True)
class LiveReport:
    findings: list[str] = field(default_factory=list)
    not_made: list[str] = field(default_factory=list)


def live_findings(settings: Settings) -> LiveReport:
    """Every way in which the environment's tables differ from their declarations."""
    report = LiveReport()
    for table in declared_tables():
        table_id = f"{settings.dataset_id}.{table.name}"
        with google_errors(f"check {table_id}"):
            try:
                live = fetch_table(bigquery_client(table_id), table_id)
            except Forbidden as error:
                why = explain(error, "roles/bigquery.metadataViewer on the dataset")
                report.not_made.append(f"{table_id} was not checked: {why}")
            else:
                report.findings.extend(_drift(table, table_id, live))
    return report


def table_findings(table: Table, table_id: str) -> list[str]:
    """What would stop a write. Raises the client's errors, such as Forbidden, as they are."""
    return write_findings(table, table_id, fetch_table(bigquery_client(table_id), table_id))


def fetch_table(client: bigquery.Client, table_id: str) -> bigquery.Table | None:
    try:
        return client.get_table(table_id, retry=BRIEF_RETRY, timeout=REQUEST_SECONDS)
    except NotFound:
        return None


def columns_of(live: bigquery.Table) -> list[Column]:
    return [Column.from_api(each.to_api_repr()) for each in live.schema]


def write_findings(table: Table, table_id: str, live: bigquery.Table | None) -> list[str]:
    is_declared = table_id.endswith(f".{table.name}")
    if live is None:
        remedy = _DEPLOY if is_declared else "Check the name; the job creates no tables."
        return [f"BigQuery has no table {table_id}. {remedy}"]
    if live.table_type != "TABLE":
        kind = live.table_type.lower().replace("_", " ")
        return [f"{table_id} cannot be written: its type is {kind}. Name an ordinary table."]
    columns = columns_of(live)
    lines = [
        _describe(change)
        for change in column_changes(columns, table.columns)
        if _stops_a_write(change, is_declared)
    ]
    return _finding(table_id, lines, _DEPLOY if is_declared else "Change it, or name another.")


def _drift(table: Table, table_id: str, live: bigquery.Table | None) -> list[str]:
    if live is None or live.table_type != "TABLE":
        return write_findings(table, table_id, live)
    columns = columns_of(live)
    lines = [_describe(change) for change in column_changes(columns, table.columns)]
    return _finding(table_id, [*lines, *_layout_differences(table, live)], _DEPLOY)


def _finding(table_id: str, lines: list[str], remedy: str) -> list[str]:
    listed = "".join(f"  {line}\n" for line in lines)
    return [f"{table_id} differs from infra/tables.py:\n{listed}{remedy}"] if lines else []


def _stops_a_write(change: ColumnChange, is_declared: bool) -> bool:
    there, here = change.old, change.new
    if there and not here:
        # The declared table may have gained a column since this code, as after a rollback.
        return there.mode == "REQUIRED" or not is_declared
    more_lenient = there and here and (there.mode, here.mode) == ("NULLABLE", "REQUIRED")
    return not (change.kind == "remoded" and more_lenient)


def _describe(change: ColumnChange) -> str:
    there, here = (
        f"{column.mode} {column.type}" if column else "absent"
        for column in (change.old, change.new)
    )
    return f"{change.path}: {there} in BigQuery, {here} in the declaration"


def _layout_differences(table: Table, live: bigquery.Table) -> Iterator[str]:
    by_time, declared = live.time_partitioning, table.partition
    layouts = {
        "partitioning": (
            by_time and f"{by_time.field or 'load time'} by {by_time.type_}",
            declared and f"{declared.column} by {declared.by}",
        ),
        "clustering": (", ".join(live.clustering_fields or ()), ", ".join(table.cluster)),
    }
    for name, (there, here) in layouts.items():
        if there != here:
            yield f"{name}: {there or 'none'} in BigQuery, {here or 'none'} in the declaration"
