"""A warehouse's past runs, and taking one back."""

from collections.abc import Iterator, Sequence
from typing import Any

from job.framework.destinations.records import UNDO_DAYS, Record, Stored
from job.framework.errors import JobError
from job.framework.options import new_run_id
from job.framework.progress import progress_bar
from job.framework.signals import release_signals
from job.framework.terminal import one_line
from job.framework.warehouses.choice import History

Facts = dict[str, Any]


def past_runs(history: History, table: str | None) -> list[Facts]:
    """The newest first."""
    found = []
    for name, records in history.records().items():
        standing = {each.number for each in Stored(records=records).standing}
        for each in records if (table or name).lower() == name.lower() else ():
            found.append(
                _facts(each) | {"undone": each.action != "undo" and each.number not in standing}
            )
    return sorted(found, key=lambda each: (each["published_at"], each["number"]), reverse=True)


def undo(history: History, run_id: str | None, *, preview: bool) -> Iterator[Facts]:
    """Table by table, from the last. None is touched unless all of them can be restored."""
    every = [each for own in history.records().values() for each in Stored(records=own).standing]
    every.sort(key=lambda each: (each.published_at, each.number), reverse=True)
    if not every:
        raise JobError(f"{history.name} has no run to undo.")
    wanted = run_id or every[0].run_id
    runs = [each for each in every if wanted in (each.run_id, each.backfill_id)]
    if not runs and (own := [each for each in every if each.table_name.lower() == wanted.lower()]):
        raise JobError(f"Give a run's id, not a table. The last of {wanted} is {own[0].run_id}.")
    if not runs:
        raise JobError(
            f"{history.name} has no run {one_line(wanted)} that is still in effect. "
            "`python -m job.history` lists the runs."
        )
    tables = history.stored(list({each.table_name for each in runs}))
    for name, stored in tables.items():
        _require_undoable([each for each in runs if each.table_name == name], stored)
    if preview and len(runs) > len(tables):
        raise JobError(f"{wanted} ran several days. Preview the last one, {runs[0].run_id}.")
    own_id = new_run_id()
    for number, run in enumerate(runs):
        release_signals()
        name = run.table_name
        stored = tables.pop(name) if name in tables else history.stored([name])[name]
        _require_undoable([run], stored)
        with progress_bar(name) as progress:
            progress.step("Undoing")
            done = history.undo(name, stored, f"{own_id}-{number}", preview=preview)
        counts = {"restored": done.inserted, "removed": done.deleted, "changes": done.changes}
        yield {"table": name, "run_id": run.run_id, **counts}


def _require_undoable(runs: Sequence[Record], stored: Stored) -> None:
    """`runs` are one table's, from the last."""
    first = runs[-1]
    later = [each for each in stored.standing if each.number > first.number and each not in runs]
    if later:
        why = f"run {later[-1].run_id} has written to {first.table_name} since. Undo that first."
    elif _was_altered_since(runs, stored):
        why = f"another program has changed {first.table_name} since, or its columns have changed."
    elif first.has_expired:
        why = f"a table's old rows are kept for {UNDO_DAYS} days."
    else:
        return
    raise JobError(f"Run {first.run_id} cannot be undone: {why}")


def _was_altered_since(runs: Sequence[Record], stored: Stored) -> bool:
    return stored.is_altered or any(each.was_altered for each in runs[:-1])


def _facts(record: Record) -> Facts:
    origin = record.origin
    shown = ("number", "run_id", "action", "inserted", "updated", "deleted", "rows_after")
    return {
        "table": record.table_name,
        "published_at": record.time.isoformat(timespec="microseconds"),
        **{name: getattr(record, name) for name in shown},
        **{
            name: getattr(origin, name)
            for name in ("pipeline", "code", "day", "undoes", "file_count")
        },
        "files": [each.name for each in origin.files],
    }
