"""Publishing to a DuckDB file, and taking a run back there."""

from __future__ import annotations

import glob
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from infra.model import Column, Table
from job.framework import storage
from job.framework.destinations import duckdb_changes, duckdb_history, duckdb_schema
from job.framework.destinations.base import Published, Staged
from job.framework.destinations.duckdb_changes import row_id
from job.framework.destinations.duckdb_history import (
    RECORDS,
    Database,
    connected,
    literal,
    quoted,
    stored_tables,
)
from job.framework.destinations.files import writing
from job.framework.destinations.guards import refuse_sample
from job.framework.destinations.options import WriteOptions
from job.framework.destinations.publication import Publication, action_and_rule
from job.framework.destinations.records import Origin, Overtaken, Stored
from job.framework.destinations.rules import REPLACE_ALL, Rule, Write
from job.framework.signals import hold_signals


@dataclass(frozen=True)
class DuckDbDialect:
    target: str
    touched: str = "_touched"
    staged: str = "_staged"
    records: str = RECORDS

    def compared(self, values: Sequence[str]) -> str:
        # Within a struct, a null equals a null.
        return f"struct_pack({', '.join(f'_{at} := {value}' for at, value in enumerate(values))})"

    def quoted(self, name: str) -> str:
        return quoted(name)

    def utc_day(self, timestamp: str) -> str:
        return f"make_timestamp(epoch_us({timestamp}))::DATE"

    def json(self, row: str, names: Sequence[str]) -> str:
        return f"to_json(struct_pack({', '.join(f'{row}.{quoted(name)}' for name in names)}))"

    def any_element(self, array: str, element: str, condition: str) -> str:
        return f"COALESCE(len(list_filter({array}, lambda {element}: {condition})) > 0, FALSE)"

    def limits(self, shared: Sequence[Column]) -> list[str]:
        return []  # DuckDB finds them itself


class DuckDbFile:
    def __init__(
        self,
        path: str,
        table: Table,
        options: WriteOptions,
        *,
        is_sample: bool = False,
        rehearsal: str | None = None,
    ) -> None:
        self.path = duckdb_history.file_named(path, rehearsal)
        self.name = f"{path}, table {table.name}"
        self.table, self.options, self.is_sample = table, options, is_sample
        self._commits = bool(rehearsal) or not options.preview

    def check(self) -> None:
        storage.require_writable(str(self.path))
        self.require_acceptable()

    def require_acceptable(self) -> None:
        if self.path.exists():
            with duckdb_history.reading(self.path) as database:
                duckdb_schema.migration(database, self.table, self.path)
                if self.is_sample and not self._stored(database).only_samples:
                    refuse_sample(self.options, self.name)

    def publish(self, staged: Staged) -> Published:
        prepare = partial(self._prepare, staged)
        return _transaction(self.path, prepare, shows=self.options.preview, commits=self._commits)

    def _prepare(self, staged: Staged, database: Database, work: Path) -> Publication:
        table, stored = self.table, self._stored(database)
        action, rule = action_and_rule(
            staged, stored, self.name, replace_day=self.options.replace_day
        )
        if migration := duckdb_schema.migration(database, table, self.path):
            database.execute(";".join(migration))
        parts = list(staged.parts)
        for index, part in enumerate(parts):
            if storage.is_remote(part):
                parts[index] = str(work / f"{table.name}-{staged.run_id}-{index}.parquet")
                storage.copy(part, parts[index])
        files = ", ".join(literal(glob.escape(part)) for part in parts)
        database.execute(
            f"CREATE TEMP VIEW _staged AS SELECT {duckdb_schema.as_stored(database, table.name)} "
            f"FROM read_parquet([{files}], hive_partitioning=false)"
        )
        rule = rule if stored.rows else Rule()
        write = Write(table.columns, rule, DuckDbDialect(quoted(table.name)))
        # One scan of the table finds the rows that matter. Only they are looked at again.
        shared = rule.key if rule.group is None else rule.group
        touches = write.is_supplied(shared) if shared else str(rule.group is not None)
        database.execute(
            f"CREATE TEMP {'TABLE' if shared else 'VIEW'} _touched AS "
            f"SELECT {row_id(write)} AS _row_id, * {write.stored_rows()} AND {touches}"
        )
        name = table.name.lower()
        return Publication.of(staged, write, stored, action, name, self.name, bool(migration))

    def _stored(self, database: Database) -> Stored:
        return stored_tables(database, self.path, [self.table.name])[self.table.name]


def undo(path: Path, table: str, seen: Stored, run_id: str, *, preview: bool) -> Published:
    """Publishes what the rows that equal those which the last run added were before it."""

    def prepare(database: Database, _work: Path) -> Publication:
        stored, where = stored_tables(database, path, [table])[table], f"{path.name}, table {table}"
        if (stored.runs, stored.mark) != (seen.runs, seen.mark):
            raise Overtaken(where)
        run, columns = stored.standing[-1], duckdb_schema.stored_columns(database, table)
        write = Write(columns, REPLACE_ALL, DuckDbDialect(quoted(table)))
        duckdb_changes.stage_undo(database, write, run)
        return Publication(write, stored, "undo", table, where, run_id, Origin(undoes=run.run_id))

    return _transaction(path, prepare, shows=preview, commits=not preview)


def _transaction(
    path: Path, prepare: Callable[[Database, Path], Publication], *, shows: bool, commits: bool
) -> Published:
    """`prepare` makes the tables `_staged` and `_touched`."""
    with writing(str(path)), connected(path) as (database, file):

        def rows(sql: str) -> Sequence[Sequence[int]]:
            return database.execute(sql).fetchall()

        database.begin()
        if not file.has_records:
            database.execute(duckdb_schema.records_definition())
        assert file.work, "it is open for writing"
        publication = prepare(database, file.work)
        if copies := publication.write.copies():
            database.execute(f"CREATE TEMP TABLE _saved_copies AS {copies}")
            write = replace(publication.write, saved_copies="_saved_copies")
            publication = replace(publication, write=write)
        (counts,) = rows(f"SELECT {', '.join(publication.counts())} {publication.sources()}")
        publication.judge(counts, lambda sql: rows(sql)[0])
        published = publication.published(counts)
        if shows:
            published = publication.previewed(counts, rows)
        if not commits:
            return published
        # Or each thread's last rows would be compressed again, to join them to the others.
        only_adds = not (published.updated or published.deleted)
        database.execute("SET max_vacuum_tasks = 0" if only_adds else "RESET max_vacuum_tasks")
        duckdb_changes.forget_expired(database)
        duckdb_changes.apply(database, publication, counts)
        moment = duckdb_history.seal(database, publication.name)
        hold_signals(publication.where)
        database.commit()
        if file.is_new:
            database.execute("CHECKPOINT")  # it is renamed without its log
        file.committed(moment)
        return published
