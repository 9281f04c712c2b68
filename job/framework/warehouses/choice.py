"""From a warehouse's name to its tables or its history. A kind is imported only if it is chosen.

`dataset` is the `project.dataset` that "bigquery" means.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from job.framework.destinations.records import Record, Stored

if TYPE_CHECKING:
    from job.framework.destinations.base import Published
    from job.framework.warehouses.base import Warehouse
    from job.framework.warehouses.copies import Copies


class History(Protocol):
    @property
    def name(self) -> str: ...

    def stored(self, tables: Sequence[str]) -> dict[str, Stored]: ...

    def records(self) -> Mapping[str, list[Record]]:
        """By their table's name."""

    def undo(self, table: str, stored: Stored, run_id: str, *, preview: bool) -> Published:
        """Takes back the table's last standing run, unless it is no longer as `stored`."""


def warehouse_at(
    source: str,
    dataset: str | None,
    *,
    connector: bool = False,
    rehearsal: str | None = None,
    copies: Copies | None = None,
    before: Mapping[str, Record] | None = None,
) -> Warehouse:
    """A table in `before` is read as it was before that run."""
    if dataset:
        from job.framework.warehouses.bigquery_tables import BigQueryTables

        return BigQueryTables(dataset, connector, before or {})
    from job.framework.warehouses.duckdb_tables import DuckDbTables

    return DuckDbTables(source, rehearsal, copies, before or {})


def history_at(source: str, dataset: str | None, rehearsal: str | None = None) -> History:
    if dataset:
        from job.framework.destinations.bigquery.history import BigQueryHistory

        return BigQueryHistory(dataset)
    from job.framework.destinations.duckdb_history import DuckDbHistory

    return DuckDbHistory(source, rehearsal)
