"""Changing a DuckDB table's rows, and keeping for a week what it takes to change them back.

That is the rows that a run removed, and the hashes of those that it added: they are in the table.
"""

from collections.abc import Sequence
from contextlib import suppress

import duckdb

from job.framework.destinations.duckdb_history import (
    RECORDS,
    SCHEMA,
    Database,
    literal,
    measure,
    quoted,
    row_hash,
)
from job.framework.destinations.publication import Publication
from job.framework.destinations.records import UNDO_DAYS, Record
from job.framework.destinations.rules import Write
from job.framework.errors import JobError


def apply(database: Database, publication: Publication, counts: Sequence[int]) -> None:
    stored, name, published = publication.stored, publication.name, publication.published(counts)
    # After another program's change, or a migration, no earlier run can be undone.
    follows = bool(stored.records) and stored.is_as_left and not publication.has_migrated
    if not follows:
        database.execute(";".join(f"DROP TABLE IF EXISTS {each}" for each in _kept(name)))
    rows, mark, kept = stored.rows, stored.mark, None
    if changes := published.inserted + published.updated + published.deleted:
        kept = _change_rows(database, publication)
    if follows and kept:
        rows, mark = measure(database, name, stored, kept)
    elif changes or not follows:
        rows, mark = measure(database, name)
    origin = literal(publication.origin.to_text())
    database.execute(
        publication.record(counts, {"rows_after": rows, "mark": f"'{mark}'", "origin": origin})
    )


def _change_rows(database: Database, publication: Publication) -> str | None:
    """By delete and insert: an update rewrites a whole row group, and a few would be the table.

    Gives a query for the changes, as `measure` takes them, if they are kept.
    """
    write, stored, listed = publication.write, publication.stored, publication.write.listed()
    added = f"SELECT {write.listed('_new')} {write.inserted_rows()}"
    if updated := write.updated_rows():
        database.execute(f"CREATE TEMP TABLE _updated AS SELECT _old, _new {updated}")
        updated = "FROM _updated"
        added += f" UNION ALL SELECT {write.listed('_new', kept_from='_old')} {updated}"
    old = f"SELECT _old._row_id, {write.listed('_old')}"
    sets = [rows for rows in (write.deleted_rows(), updated) if rows]
    removed = " UNION ALL ".join(f"{old} {rows}" for rows in sets)
    changes = None
    # Emptying the table undoes its first run, and nothing undoes an undo.
    if stored.rows and publication.staged:
        added_to, removed_from = _kept(publication.name)
        number, hashed = stored.runs + 1, row_hash(database, publication.name)
        database.execute(
            f"CREATE TABLE IF NOT EXISTS {added_to} (_number BIGINT, _hash BIGINT);"
            f"CREATE TABLE IF NOT EXISTS {removed_from} AS "
            f"SELECT 0::BIGINT AS _number, * {write.stored_rows()} LIMIT 0;"
            f"INSERT INTO {added_to} SELECT {number}, {hashed} FROM ({added})"
        )
        if removed:
            rows = f"SELECT {number} AS _number, {listed} FROM ({removed})"
            database.execute(f"INSERT INTO {removed_from} BY NAME {rows}")
        changes = (
            f"SELECT 1, _hash FROM {added_to} WHERE _number = {number} UNION ALL "
            f"SELECT -1, {hashed} FROM {removed_from} WHERE _number = {number}"
        )
    insert = f"INSERT INTO {write.dialect.target} ({listed})"
    if removed:
        # An insert loads the user's indexes. Until then, a unique one would miss the delete.
        database.execute(f"{insert} SELECT {listed} {write.stored_rows()} LIMIT 0")
        is_gone = f"{row_id(write)} IN (SELECT _row_id FROM ({removed}))"
        database.execute(f"DELETE {write.stored_rows()} AND {is_gone}")
    database.execute(f"{insert} {added}")
    return changes


def stage_undo(database: Database, write: Write, run: Record) -> None:
    """`_touched` gets the rows that the run added, and `_staged` those that were there instead."""
    name, listed = run.table_name, write.listed()
    hashed = f"{row_id(write)} AS _row_id, {row_hash(database, name)} AS _hash, *"
    touched = f"CREATE TEMP TABLE _touched AS FROM (SELECT {hashed} {write.stored_rows()})"
    staged = "CREATE TEMP TABLE _staged AS"
    if not (run.rows_before and run.inserted + run.updated + run.deleted):
        database.execute(f"{touched} WHERE {not run.rows_before}; {staged} FROM _touched LIMIT 0")
        return
    added, removed = (f"FROM {each} WHERE _number = {run.number}" for each in _kept(name))
    database.execute(f"{touched} SEMI JOIN (SELECT _hash {added}) USING (_hash)")
    database.execute(f"{staged} SELECT {listed} {removed}")
    ((older,),) = database.execute(
        f"SELECT COUNT(*) - (SELECT COUNT(*) {added}) FROM _touched"
    ).fetchall()
    if older:
        ((rows_differ,),) = database.execute(
            f"SELECT COUNT(DISTINCT row({listed})) > COUNT(DISTINCT _hash) FROM _touched"
        ).fetchall()
        if rows_differ or older < 0:  # two rows share a hash, or DuckDB now hashes otherwise
            raise JobError(
                f"Run {run.run_id} cannot be undone: the rows that it added to {name} cannot be "
                "told from the others."
            )
        database.execute(
            f"INSERT INTO _staged SELECT {listed} FROM _touched "
            f"JOIN (SELECT _hash, COUNT(*) AS _added {added} GROUP BY ALL) USING (_hash) "
            "QUALIFY row_number() OVER (PARTITION BY _hash) > _added"
        )
    database.execute(f"DELETE {added}; DELETE {removed}")


def rows_before(database: Database, table: str, run: Record) -> str:
    """A subquery: the table with the rows that were removed since, less those that were added."""
    if not run.rows_before:
        return f"(FROM {quoted(table)} LIMIT 0)"
    added, removed = (f"FROM {each} WHERE _number >= {run.number}" for each in _kept(table))
    ever = f"FROM {quoted(table)} UNION ALL BY NAME SELECT * EXCLUDE _number {removed}"
    return (
        f"(WITH _ever AS NOT MATERIALIZED "
        f"(SELECT {row_hash(database, table)} AS _hash, * FROM ({ever})), "
        f"_since AS (SELECT _hash, COUNT(*) AS _added {added} GROUP BY ALL) "
        "FROM _ever ANTI JOIN _since USING (_hash) UNION ALL SELECT _ever.* FROM _ever "
        "JOIN _since USING (_hash) QUALIFY row_number() OVER (PARTITION BY _hash) > _added)"
    )


def forget_expired(database: Database) -> None:
    """Only the runs that have expired since the last one can have rows left."""
    end = f"published_at + INTERVAL {UNDO_DAYS} DAYS"
    expired = database.execute(
        f"SELECT table_name, MAX(number) FROM {RECORDS} WHERE {end} < now() "
        f"AND {end} >= (SELECT MAX(published_at) FROM {RECORDS}) GROUP BY ALL"
    ).fetchall()
    for name, number in expired:
        with suppress(duckdb.CatalogException):  # no run has changed its rows
            for kept in _kept(name):
                database.execute(f"DELETE FROM {kept} WHERE _number <= {number}")


def row_id(write: Write) -> str:
    """A column named rowid hides DuckDB's own. The whole row serves too: equal rows go together."""
    names = [column.name for column in write.columns]
    return write.dialect.json("_old", names) if "rowid" in map(str.lower, names) else "_old.rowid"


def _kept(table: str) -> list[str]:
    return [f"{SCHEMA}.{quoted(kind + table.lower())}" for kind in ("_added_to_", "_removed_from_")]
