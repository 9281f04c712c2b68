"""The declared tables in DuckDB's terms, and how a stored one follows its declaration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from infra.model import Column, Table, column_changes
from job.framework.destinations import duckdb_history, records
from job.framework.destinations.duckdb_history import Database, column_types, literal, quoted
from job.framework.errors import JobError
from job.framework.schemas import TYPES

_DECLARED_AS = {each.duckdb: name for name, each in TYPES.items()}


def records_definition() -> str:
    runs, version = duckdb_history.RECORDS, records.FORMAT_VERSION
    return (
        f"CREATE SCHEMA IF NOT EXISTS {duckdb_history.SCHEMA};"
        f"CREATE TABLE {runs} ({', '.join(map(_definition, records.COLUMNS))});"
        f"COMMENT ON TABLE {runs} IS '{duckdb_history.VERSION_COMMENT}{version}';"
        f"CREATE TABLE {duckdb_history.SEALS} (table_name VARCHAR, file_time BIGINT)"
    )


def as_stored(database: Database, table: str) -> str:
    """Selects the table's columns with its types. A record's fields are matched by name."""
    types = column_types(database, table)
    return ", ".join(f"{quoted(name)}::{kind} AS {quoted(name)}" for name, kind, _ in types)


def migration(database: Database, table: Table, path: Path) -> list[str]:
    """The statements that ready the table. A loss is refused."""
    name = quoted(table.name)
    stored = stored_columns(database, table.name)
    if not stored:
        created = f"CREATE TABLE {name} ({', '.join(map(_definition, table.columns))})"
        return [created, *(_comment(name, column) for column in table.columns)]
    changes = column_changes(stored, [_as_storable(column) for column in table.columns])
    if unsafe := [change for change in changes if not change.safe]:
        raise JobError(
            f"{table.name} in {path} cannot follow its declaration without losing data:\n"
            + "".join(f"  {change.path} {change.detail}\n" for change in unsafe)
            + "Undo the change in infra/tables.py, alter the table yourself, or use another --to. "
            f"If its inputs still hold all of its rows, `DROP TABLE {table.name}` and run again."
        )
    if any("." in change.path or change.kind == "relaxed" for change in changes):
        _refuse_indexes(database, table.name, path)
    statements = []
    for change in changes:
        column = table.column(change.path.partition(".")[0])
        altered = f"ALTER TABLE {name} ALTER {quoted(column.name)}"
        if "." in change.path:
            statements.append(f"{altered} TYPE {_type(column)}")
        elif change.kind == "relaxed":
            statements.append(f"{altered} DROP NOT NULL")
        else:
            statements += [f"ALTER TABLE {name} ADD {_definition(column)}", _comment(name, column)]
    return statements


def _refuse_indexes(database: Database, table: str, path: Path) -> None:
    """Nor can one transaction drop an index and create it again."""
    own = f"schema_name = 'main' AND lower(table_name) = {literal(table.lower())}"
    if found := database.execute(f"SELECT index_name FROM duckdb_indexes() WHERE {own}").fetchall():
        drops = "; ".join(f"DROP INDEX {quoted(name)}" for (name,) in found)
        raise JobError(
            f"{table} in {path} cannot follow its declaration, since DuckDB alters no column of a "
            f"table with an index. Run `{drops}` there, run again, and then create it anew."
        )


def _definition(column: Column) -> str:
    required = " NOT NULL" if column.mode == "REQUIRED" else ""
    return f"{quoted(column.name)} {_type(column)}{required}"


def _comment(table: str, column: Column) -> str:
    return f"COMMENT ON COLUMN {table}.{quoted(column.name)} IS {literal(column.description)}"


def _type(column: Column) -> str:
    members = ", ".join(f"{quoted(child.name)} {_type(child)}" for child in column.fields)
    one = f"STRUCT({members})" if column.fields else TYPES[column.type].duckdb
    return f"{one}[]" if column.mode == "REPEATED" else one


def _as_storable(column: Column, nested: bool = False) -> Column:
    """DuckDB has no NOT NULL inside a struct. The audit holds the rows to it all the same."""
    mode = "NULLABLE" if nested and column.mode == "REQUIRED" else column.mode
    return replace(column, mode=mode, fields=[_as_storable(child, True) for child in column.fields])


def stored_columns(database: Database, table: str) -> Sequence[Column]:
    found = column_types(database, table)
    return [_column(name, database.sqltype(kind), nullable) for name, kind, nullable in found]


def _column(name: str, kind: Any, nullable: bool = True) -> Column:
    if kind.id == "list" and kind.child.id != "list":
        return replace(_column(name, kind.child), mode="REPEATED")
    mode: Any = "NULLABLE" if nullable else "REQUIRED"
    if kind.id == "struct":
        return Column(name, "RECORD", mode=mode, fields=[_column(*c) for c in kind.children])
    return Column(name, _DECLARED_AS.get(str(kind), str(kind)), mode=mode)
