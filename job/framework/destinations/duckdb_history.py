"""Opening a DuckDB file, and what it holds. A run with nothing to do imports no more than this."""

from __future__ import annotations

import os
import shutil
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from job.framework.destinations import lingering, records
from job.framework.destinations.records import Record, Stored
from job.framework.errors import JobError
from job.framework.storage.local import locked, work_folder

if TYPE_CHECKING:
    from job.framework.destinations.base import Published

Database = duckdb.DuckDBPyConnection

SAMPLE_FILE = "sample.duckdb"
# A schema of its own, which SHOW TABLES leaves out.
SCHEMA = "_history"
RECORDS, SEALS = f"{SCHEMA}.runs", f"{SCHEMA}.seals"
VERSION_COMMENT = "Run records, format version "
_IS_SEALED = "file_time = getvariable('file_time')"
_WAIT_FOR_LOCK_SECONDS = 3.0
_idle: list[Database] = []


class DuckDbHistory:
    def __init__(self, name: str, rehearsal: str | None = None) -> None:
        self.name, self.path = name, file_named(name, rehearsal)

    def stored(self, tables: Sequence[str]) -> dict[str, Stored]:
        if not self.path.exists():
            return {name: Stored() for name in tables}
        with reading(self.path) as database:
            return stored_tables(database, self.path, tables)

    def records(self) -> Mapping[str, list[Record]]:
        if not self.path.exists():
            return {}
        with reading(self.path) as database:
            return _records(database, None)

    def undo(self, table: str, stored: Stored, run_id: str, *, preview: bool) -> Published:
        from job.framework.destinations.duckdb_file import undo

        return undo(self.path, table, stored, run_id, preview=preview)


def file_named(name: str, rehearsal: str | None = None) -> Path:
    """A preview of several tables really builds them, in a copy in the folder `rehearsal`."""
    path = Path(name).expanduser().resolve()
    if rehearsal is None:
        return path
    copy = Path(rehearsal, f"{zlib.crc32(bytes(path)):x}", path.name)
    if not copy.parent.exists():
        copy.parent.mkdir(parents=True)
        if path.exists():
            with reading(path):
                for file in filter(Path.exists, [path, _log_of(path)]):
                    shutil.copy2(file, copy.parent)
    return copy


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """In place of a parameter, for which DuckDB would import pandas."""
    return "'" + text.replace("'", "''") + "'"


@dataclass
class OpenFile:
    path: Path
    instance: Database
    work: Path | None
    """For one that is open for writing, a folder beside it."""
    is_new: bool
    """Then it is made in that folder, and gets its name when it is closed."""
    time: int
    """The time of modification that stands for what it holds."""
    has_records: bool
    has_changed: bool = False

    def committed(self, moment: int) -> None:
        self.time, self.has_records, self.has_changed = moment, True, True


@contextmanager
def reading(path: Path) -> Iterator[Database]:
    with connected(path, read_only=True) as (database, _):
        yield database


@contextmanager
def connected(path: Path, *, read_only: bool = False) -> Iterator[tuple[Database, OpenFile]]:
    """Leaving the block without a commit rolls everything back."""

    def will_do(file: OpenFile) -> bool:
        return file.path == path and bool(read_only or file.work)

    try:
        with lingering.borrowed(_opened(path, read_only), will_do) as file:
            with file.instance.cursor() as database:
                setup = f"USE _file; SET TimeZone = 'UTC'; SET VARIABLE file_time = {file.time}"
                try:
                    yield database.execute(setup), file
                except BaseException:
                    # Closed amid a query that Ctrl-C left, a cursor may crash or keep the file.
                    database.interrupt()
                    with suppress(duckdb.Error):
                        database.rollback()
                    raise
            if file.is_new:
                lingering.close()
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0]
        if "Could not set lock" in cause:
            raise JobError(
                f"{path} is open in another program. Close it there and run again."
            ) from None
        verb = "read" if read_only else "write"
        raise JobError(f"Cannot {verb} {path}: {cause}\nIt is as it was.") from None
    except RuntimeError as error:
        # This is how DuckDB passes on Ctrl-C.
        if isinstance(error.__cause__ or error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise


def _has_records(database: Database, path: Path) -> bool:
    """Raises JobError for records of a newer format."""
    found = database.execute(
        "SELECT comment FROM duckdb_tables() WHERE database_name = '_file' "
        f"AND schema_name || '.' || table_name = '{RECORDS}'"
    ).fetchall()
    for (comment,) in found:
        records.require_known_format((comment or "").removeprefix(VERSION_COMMENT), str(path))
    return bool(found)


def stored_tables(database: Database, path: Path, tables: Sequence[str]) -> dict[str, Stored]:
    recorded = _records(database, [name.lower() for name in tables])
    sealed = _sealed_tables(database) if recorded else []
    found = {}
    for name in tables:
        own = recorded.get(name.lower(), [])
        if own and name.lower() in sealed:
            rows, mark = own[-1].rows_after, own[-1].mark
        else:
            rows, mark = measure(database, name)
        found[name] = Stored(
            rows, mark, own, not own or own[-1].mark == mark, path.name == SAMPLE_FILE
        )
    return found


def column_types(database: Database, table: str) -> list[tuple[str, str, bool]]:
    """Each name, type and whether it takes nulls. None for a table that is not stored."""
    name = literal(f"_file.main.{quoted(table)}")
    try:
        return database.execute(
            f'SELECT name, type, NOT "notnull" FROM pragma_table_info({name})'
        ).fetchall()
    except duckdb.CatalogException:
        return []


def row_hash(database: Database, table: str) -> str:
    columns = ((quoted(name), database.sqltype(x)) for name, x, _ in column_types(database, table))
    return f"(hash(hash({', '.join(starmap(_hashed, columns))})) >> 1)::BIGINT"


def _hashed(value: str, kind: Any) -> str:
    """DuckDB's hash is the same for 0 and the last decimal below it, for a null and a record of
    nulls, and for a null, an empty list and a list of one null.
    """
    if kind.id == "struct":
        members = (_hashed(f"({value}).{quoted(name)}", each) for name, each in kind.children)
        return ", ".join([f"{value} IS NULL", *members])
    if kind.id == "list":
        is_plain = (item := _hashed("_item", kind.child)) == "_item"
        items = value if is_plain else f"list_transform({value}, lambda _item: hash({item}))"
        return f"len({value}), {items}"
    return f"{value}, {value} < 0" if kind.id == "decimal" else value


def measure(
    database: Database, table: str, since: Stored | None = None, changes: str = ""
) -> tuple[int, str | None]:
    """The number of rows, and a mark that holds the sum of their hashes.

    If the table has changed `since`, these follow from `changes`: a query for signs and hashes.
    """
    if not (columns := column_types(database, table)):
        return 0, None
    rows, total = (since.rows, int(str(since.mark).partition(" ")[2])) if since else (0, 0)
    changes = changes or f"SELECT 1, {row_hash(database, table)} FROM {quoted(table)}"
    ((more_rows, more),) = database.execute(
        f"SELECT SUM(sign), SUM(sign * hash) FROM ({changes}) AS _changes(sign, hash)"
    ).fetchall()
    return rows + (more_rows or 0), f"{zlib.crc32(repr(columns).encode()):x} {total + (more or 0)}"


def seal(database: Database, name: str) -> int:
    """Notes that the table is as its last record says, for as long as the file has this time.

    The file gets that time once it is closed. Any other writer moves it, and only then must a table
    be scanned to learn whether it was altered.
    """
    moment = time.time_ns() // 1000 * 1000
    database.execute(
        f"DELETE FROM {SEALS} WHERE NOT {_IS_SEALED} OR table_name = {literal(name)};"
        f"UPDATE {SEALS} SET file_time = {moment};"
        f"INSERT INTO {SEALS} VALUES ({literal(name)}, {moment})"
    )
    return moment


def set_time(path: Path, moment: int) -> None:
    with suppress(OSError):  # only its owner may, and without the seal nothing is lost but time
        os.utime(path, ns=(moment, moment))


def _sealed_tables(database: Database) -> list[str]:
    sql = f"SELECT table_name FROM {SEALS} WHERE {_IS_SEALED}"
    return [name for (name,) in database.execute(sql).fetchall()]


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")


def _records(database: Database, names: Sequence[str] | None) -> Mapping[str, list[Record]]:
    sql = records.records_query(RECORDS, "epoch_us", names)
    try:
        return records.by_table(database.execute(sql).fetchall())
    except duckdb.CatalogException:
        return {}


@contextmanager
def _opened(path: Path, read_only: bool) -> Iterator[OpenFile]:
    # DuckDB refuses a second writer at once; with the lock, runs take turns instead.
    with nullcontext() if read_only else work_folder(path.parent) as work, locked(path.parent):
        place = work / "new.duckdb" if work and not path.exists() else path
        with _attached(place, read_only) as instance:
            if work:
                instance.execute(f"SET temp_directory = {literal(str(work / 'spill'))}")
            # Asked first: a large insert moves the file's time before it is committed.
            moment = 0 if _log_of(place).exists() else place.stat().st_mtime_ns
            file = OpenFile(
                path, instance, work, place != path, moment, _has_records(instance, path)
            )
            yield file
        if file.has_changed:
            set_time(place, file.time)
            if file.is_new:
                _log_of(path).unlink(missing_ok=True)  # or a deleted file's rows would come back
                place.rename(path)


@contextmanager
def _attached(path: Path, read_only: bool) -> Iterator[Database]:
    """DuckDB takes 30 ms to start, so it outlasts each use of a file."""
    with ExitStack() as unless_reusable:
        instance = unless_reusable.enter_context(_idle.pop() if _idle else _started())
        _attach(instance, f"ATTACH {literal(str(path))} AS _file (READ_ONLY {read_only})")
        yield instance
        # As when a connection is closed, a checkpoint that fails leaves the commit in the log.
        # And once DuckDB has spilled into a folder, it takes no other.
        with suppress(duckdb.Error):
            instance.execute("DETACH _file; RESET temp_directory")
            unless_reusable.pop_all()
            _idle.append(instance)


def _started() -> Database:
    return duckdb.connect(
        config={"autoinstall_known_extensions": False, "preserve_insertion_order": False}
    )


def _attach(instance: Database, statement: str) -> None:
    deadline = time.monotonic() + _WAIT_FOR_LOCK_SECONDS
    while True:
        try:
            instance.execute(statement)
            return
        except duckdb.IOException as error:
            if "Could not set lock" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.1)
