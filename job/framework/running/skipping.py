"""What the warehouses hold, and from that, which runs of a selection have been done before."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from infra.model import Append, Snapshot
from job.framework.destinations.records import UNDO_DAYS, Record, Stored
from job.framework.errors import JobError
from job.framework.options import RunOptions, Selection, is_warehouse
from job.framework.running.loads import Load, appended_once, plan_load
from job.framework.summary import Outcome
from job.framework.warehouses.choice import history_at
from job.framework.warehouses.copies import Copies

_FEW_VALUES = 500_000
"""These are copied in less time than it takes to find out which of them are used."""


class NotStored(JobError):
    """A table that a pipeline needs has never been built."""

    def __init__(self, options: RunOptions, tables: list[str]) -> None:
        name = options.pipeline.name
        remedy = f"Build it first, as +{name} does, or name another warehouse with --from."
        super().__init__(
            f"{name} needs {', '.join(tables)}, which {options.dataset or options.source} does not "
            f"hold. {'Run `npx cdktf deploy`.' if options.dataset else remedy}"
        )
        self.tables = tables


class _Place(NamedTuple):
    """A table in a warehouse."""

    warehouse: str
    dataset: str | None
    table: str


def written_by(options: RunOptions) -> _Place | None:
    """None for a file, which keeps no records."""
    if options.table_id:
        dataset, _, table = options.table_id.rpartition(".")
        return _Place("bigquery", dataset, table)
    to = options.writing.to
    return _Place(to, None, options.pipeline.table.name) if is_warehouse(to) else None


def _needed(options: RunOptions) -> list[_Place]:
    return [_Place(options.source, options.dataset, each.name) for each in options.pipeline.needs]


class Warehouses:
    """What the tables of some runs hold. Each warehouse is asked once for all that is not known."""

    def __init__(
        self, runs: Sequence[RunOptions], rehearsal: str | None = None, copies: Copies | None = None
    ) -> None:
        self.rehearsal, self.copies = rehearsal, copies
        self._places = {
            place for each in runs for place in [written_by(each), *_needed(each)] if place
        }
        self._known: dict[_Place, Stored] = {}

    def stored(self, place: _Place | None) -> Stored:
        if place and place not in self._known:
            unknown = [each for each in self._places - self._known.keys() if each[:2] == place[:2]]
            history = history_at(place.warehouse, place.dataset, self.rehearsal)
            found = history.stored([each.table for each in unknown])
            self._known |= {each: found[each.table] for each in unknown}
        return self._known[place] if place else Stored()

    def forget(self, place: _Place | None) -> None:
        """Also under another spelling of its file's path."""
        self._known = {k: v for k, v in self._known.items() if not place or k.table != place.table}

    def load(
        self,
        options: RunOptions,
        setup: str = "",
        *,
        as_of: Mapping[str, Stored] | None = None,
        as_uploaded: bool = False,
        follows: int = 0,
    ) -> Load:
        tables = {place.table: self.stored(place) for place in _needed(options)}
        if missing := [name for name, stored in tables.items() if stored.mark is None]:
            raise NotStored(options, missing)
        tables = {name: (as_of or {}).get(name, stored) for name, stored in tables.items()}
        if tables:
            options = replace(options, uses_sample=_reads_samples(options, tables))
        stored = self.stored(written_by(options))
        load = plan_load(
            options.dated(), stored, tables, setup, as_uploaded=as_uploaded, follows=follows
        )
        values = sum(tables[each.name].rows * len(each.columns) for each in options.pipeline.tables)
        # In BigQuery, a column is billed, and may be closed to this reader.
        return replace(load, reads_whole_tables=values < _FEW_VALUES and not options.dataset)


class Skipping:
    """Which runs of a selection have been done before."""

    def __init__(
        self,
        selection: Selection,
        warehouses: Warehouses,
        setup: str = "",
        *,
        as_uploaded: bool = False,
    ) -> None:
        self._is_backfill, self._warehouses = selection.is_backfill, warehouses
        self._selection = selection
        self._load = partial(warehouses.load, setup=setup, as_uploaded=as_uploaded)
        self._as_of: dict[str, Stored] = {}
        """In a backfill: the tables as the day left them, where that was in an earlier command."""

    def load_unless_done(self, options: RunOptions) -> Load | Outcome:
        table, place = options.pipeline.table, written_by(options)
        stored = self._warehouses.stored(place)
        if self._is_backfill and (done := self._resume(options, self._as_of)):
            is_replaced = isinstance(table.write, Snapshot) and self._has_moved_on(place)
            if not (is_replaced and self._is_still_to_be_read(options)):
                return _unchanged(done)
            del self._as_of[table.name]
        as_of = self._to_read(options, self._as_of)
        load = self._load(options, as_of=as_of, follows=self._follows(options, stored))
        load = appended_once(load, stored, self._selection)
        if load.repeats(stored):
            return _unchanged(load)
        if not self._is_backfill:
            return load
        self._refuse_to_go_back(options, stored)
        return self._on_its_day(load, as_of)

    def _refuse_to_go_back(self, options: RunOptions, stored: Stored) -> None:
        """Only in a backfill that stopped short. One that was finished is being corrected."""
        table, day, runs = options.pipeline.table, str(options.date), self._selection.runs
        later = [x for x in stored.since_refresh if x.backfill_id and (x.origin.day or "") > day]
        if not later or isinstance(table.write, Snapshot):
            return
        backfill, end = later[-1].backfill_id, runs[-1].date
        lasting = [x for x in runs if x.date == end and x.pipeline.table.name in self._lasting]
        readers = [
            x.pipeline.name for x in lasting if table.name in [t.name for t in x.pipeline.tables]
        ]
        for each in (
            [options, *(x for x in lasting if x.pipeline.takes_run_time)] if readers else ()
        ):
            own = self._warehouses.stored(written_by(each)).since_refresh
            if own and own[-1].backfill_id == backfill and str(own[-1].origin.day) < str(end):
                raise JobError(
                    f"{table.name} would be built again for {day}, over later days that "
                    f"{readers[0]} would then read. To keep the finished days, begin the range at "
                    f"{later[-1].origin.day}. To build them all anew, undo run {backfill} first."
                )

    @cached_property
    def _lasting(self) -> set[str]:
        """The tables in which a day's rows outlast the next day's run, and all that they read."""
        names = set[str]()
        for pipeline in (each.pipeline for each in reversed(self._selection.runs)):
            if pipeline.table.name in names or not isinstance(pipeline.table.write, Snapshot):
                names |= {each.name for each in [pipeline.table, *pipeline.tables]}
        return names

    def _to_read(self, options: RunOptions, as_of: Mapping[str, Stored]) -> dict[str, Stored]:
        """Those that count as the day left them. One that single runs loaded is read as it is."""
        found = {}
        for table, place in zip(options.pipeline.needs, _needed(options), strict=True):
            if then := as_of.get(table.name):
                at = len(then.records) - 1
                around = self._warehouses.stored(place).standing[at : at + 2]
                is_resumed = any(each.backfill_id for each in around)
                lasts = options.pipeline.table.name in self._lasting
                if isinstance(table.write, Snapshot) or (is_resumed and lasts):
                    found[table.name] = then
        return found

    def _on_its_day(self, load: Load, as_of: Mapping[str, Stored]) -> Load:
        """Has it read its input tables as an earlier command left them on that day."""
        options, before, notes = load.options, {}, list(load.notes)
        for table in options.pipeline.tables:
            place = _Place(options.source, options.dataset, table.name)
            now = self._warehouses.stored(place)
            days = (each.origin.day or "" for each in now.since_refresh)
            if table.name in as_of and self._has_moved_on(place):
                before[table.name] = _first_run_since(as_of[table.name], now, options)
                notes.append(f"{table.name} was read as that day had left it")
            elif not isinstance(table.write, Snapshot) and max(days, default="") > str(
                options.date
            ):
                notes.append(f"{table.name} was read as it is now, with later runs' changes")
        return replace(load, before=before, notes=notes)

    def _follows(self, options: RunOptions, stored: Stored) -> int:
        """The last run of an earlier day. It may have overwritten this day's rows."""
        if not self._is_backfill or isinstance(options.pipeline.table.write, Append):
            return 0
        day = str(options.date)
        return max((x.number for x in stored.standing if (x.origin.day or day) < day), default=0)

    def _resume(self, options: RunOptions, as_of: dict[str, Stored]) -> Load | None:
        """The load, if an earlier command has done it. Moves `as_of` on to this day."""
        pipeline, stored = options.pipeline, self._warehouses.stored(written_by(options))
        follows = self._follows(options, stored)
        of_the_day = [x for x in stored.since_refresh if x.origin.day == str(options.date)][-1:]
        # A day that found the table unchanged has no run of its own.
        day_before = as_of.pop(pipeline.table.name, Stored()).records[-1:]
        is_dated = options.inputs or pipeline.takes_run_time
        runs = [*of_the_day, *day_before] if is_dated else stored.since_refresh[::-1]
        for tables in [as_of, self._to_read(options, as_of)] if runs else ():
            load = self._load(options, as_of=tables, follows=follows)
            for run in (x for x in runs if x.number >= follows and load.was_done_by(x, stored)):
                as_of[pipeline.table.name] = stored.until(run)
                is_of_a_query = load.appends and not load.new_files
                return load.as_appended_by(run) if is_of_a_query else load
        return None

    def _has_moved_on(self, place: _Place | None) -> bool:
        then = place and self._as_of.get(place.table)
        return bool(then and then.version != self._warehouses.stored(place).version)

    def _is_still_to_be_read(self, options: RunOptions) -> bool:
        """Whether a table that reads it, or a snapshot of it, has yet to be built for the day."""
        as_of, snapshots, to_build = dict(self._as_of), {options.pipeline.table.name}, set[str]()
        day = [each for each in self._selection.runs if each.date == options.date]
        for each in day[day.index(options) + 1 :]:
            name, needs = each.pipeline.table.name, {table.name for table in each.pipeline.needs}
            if needs & to_build or not self._is_done(each, as_of):
                if needs & snapshots:
                    return True
                to_build.add(name)
            elif needs & snapshots and isinstance(each.pipeline.table.write, Snapshot):
                snapshots.add(name)
        return False

    def _is_done(self, options: RunOptions, as_of: dict[str, Stored]) -> bool:
        stored = self._warehouses.stored(written_by(options))
        with suppress(JobError):  # it is told when its turn comes
            resumed = self._resume(options, as_of)
            load = resumed or appended_once(
                self._load(options, as_of=as_of), stored, self._selection
            )
            return bool(resumed) or load.repeats(stored)
        return False


def _first_run_since(then: Stored, now: Stored, options: RunOptions) -> Record:
    """Raises JobError unless the table's rows before that run can still be found."""
    first, *later = (each for each in now.standing if each.number > then.runs)
    if first.has_expired:
        why = f"its old rows are kept for {UNDO_DAYS} days"
    elif now.is_altered or any(each.was_altered for each in [first, *later]):
        why = "another program has changed it since, or its columns have changed"
    elif first.rows_before and not all(each.rows_before for each in later):
        why = "it has been emptied since"
    else:
        return first
    table = first.table_name
    raise JobError(
        f"{options.pipeline.name} cannot read {table} as {options.date} had left it: {why}. "
        f"To read it as it is now, with its later days, leave {table} out of the run. Or build it "
        "anew: run the first day alone with --full-refresh, and then the range."
    )


def _unchanged(load: Load) -> Outcome:
    why = "no new file" if load.new_files else "its code, options and inputs are as they were"
    reasons = load.notes if load.is_appended else [why, *load.notes]
    return Outcome(load.options.pipeline.name, "unchanged", "; ".join(reasons))


def _reads_samples(options: RunOptions, stored: Mapping[str, Stored]) -> bool:
    """What is built from samples is a sample, and is kept from real data like one."""
    name = options.pipeline.name
    kinds = {f"its {'sample' if options.uses_sample else 'files'}": options.uses_sample}
    kinds = kinds if options.inputs else {}
    for table in options.pipeline.tables:
        if stored[table.name].rows:
            kinds[table.name] = stored[table.name].only_samples
    samples = ", ".join(source for source, is_sample in kinds.items() if is_sample)
    real = ", ".join(source for source, is_sample in kinds.items() if not is_sample)
    if samples and real and not options.writing.sample:
        raise JobError(
            f"{name} would mix sample rows ({samples}) with real ones ({real}). "
            "Load your own files in place of the sample, or go ahead with --sample."
        )
    if samples and options.table_id and not (options.dataset or options.uses_sample):
        raise JobError(
            f"{samples} in {options.source} came from the sample, so stays out of BigQuery."
        )
    return bool(samples) if kinds else options.uses_sample
