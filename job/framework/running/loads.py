"""What a run has to do, given what its table has had: which files to read, or nothing at all."""

import datetime as dt
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from infra.model import Append, Merge, Snapshot
from job.framework import storage
from job.framework.destinations.records import Origin, Record, Stored
from job.framework.errors import JobError, UsageError
from job.framework.options import DATE_IN_PATH, RunOptions, Selection, is_warehouse
from job.framework.project import load_pipeline, pipeline_names
from job.framework.running.new_files import FIRST_INPUT, choose_files, empty_notes, listed_files
from job.framework.running.pipeline_code import code_of, digest, machinery_hash
from job.framework.storage import StoredFile
from job.pipeline import Pipeline

_FILES_NAMED = 100
_LAST_TIME_ZONE = dt.timezone(dt.timedelta(hours=-12))


@dataclass(frozen=True, kw_only=True)
class Load:
    options: RunOptions
    origin: Origin = field(default_factory=Origin)
    new_files: Mapping[str, Sequence[StoredFile]] = field(default_factory=dict)
    """For an input of which only some files are read. If that is none, there is nothing to do."""
    anew: bool = False
    after_runs: int | None = None
    """How many runs the table had when this was chosen, if one more could make it wrong."""
    varies: bool = False
    """Whether the same inputs may give other rows, as when it reads the clock."""
    is_appended: bool = False
    """Whether the table has had the rows of these inputs."""
    before: Mapping[str, Record] = field(default_factory=dict)
    """For an input table that is to be read as it was: the first run whose changes do not count."""
    reads_whole_tables: bool = False
    notes: Sequence[str] = ()
    why_again: str = ""
    """Why files that were loaded are read once more, and what to do if they now disagree."""

    @property
    def has_no_new_file(self) -> bool:
        return bool(self.new_files) and not any(self.new_files.values())

    def repeats(self, stored: Stored) -> bool:
        """Whether the table is as this very run has left it before."""
        if self.new_files:
            return self.has_no_new_file
        if self.appends:  # by `appended_once`
            return self.is_appended
        return bool(stored.standing) and self._is_like(stored.standing[-1], stored)

    def was_done_by(self, run: Record, stored: Stored) -> bool:
        """For a backfill that resumes: whether that run has done this work, whatever came later."""
        if self.new_files:
            return self.has_no_new_file
        later = (each for each in stored.standing if each.number > run.number)
        upsets = (
            each.was_altered or (each.origin.code != run.origin.code and not self.appends)
            for each in later
        )
        return self._is_like(run, stored) and not any(upsets)

    def as_appended_by(self, run: Record) -> "Load":
        changed = ["its code has changed since"] * (run.origin.code != self.origin.code)
        notes = ["it has appended these inputs already", *changed, *self.notes]
        return replace(self, is_appended=True, notes=notes)

    @property
    def appends(self) -> bool:
        return isinstance(self.options.pipeline.table.write, Append)

    def _is_like(self, run: Record, stored: Stored) -> bool:
        is_known = not (self.varies or self.anew or stored.is_altered)
        return is_known and self.origin.fingerprint == run.origin.fingerprint


def plan_load(
    options: RunOptions,
    stored: Stored,
    tables: Mapping[str, Stored],
    setup: str = "",
    *,
    as_uploaded: bool = False,
    follows: int = 0,
) -> Load:
    """`tables` are those that it needs, and `setup` whatever else bears on an engine's answer.

    `as_uploaded` knows local files by their content, as the batch that reads their copies will.
    """
    pipeline, code = options.pipeline, code_of(options.pipeline)
    day = str(options.date) if options.date else None
    is_snapshot = isinstance(pipeline.table.write, Snapshot)
    origin = Origin(pipeline=pipeline.name, code=code.hash, day=day, is_snapshot=is_snapshot)
    varies = bool(code.outside or (pipeline.takes_run_time and not day))
    load = Load(options=options, origin=origin, anew=options.writing.full_refresh, varies=varies)
    erases_all = load.anew and not is_snapshot
    if erases_all and not options.writing.allow_loss and (by := _other_writers(pipeline, stored)):
        raise JobError(
            f"--full-refresh would erase the rows that {', '.join(by)} wrote to "
            f"{pipeline.table.name}. Go ahead with --allow-loss, and then run that again too."
        )
    is_recorded = options.writing.to_bigquery or is_warehouse(options.writing.to)
    if is_recorded and pipeline.takes_files_once and FIRST_INPUT in options.inputs:
        return _with_new_files(load, stored, follows)
    files = [file for name, paths in options.inputs.items() for file in listed_files(name, paths)]
    checks = [(x.name, x.warn, getattr(x, "condition", "")) for x in pipeline.table.checks]
    versions = {name: tables[name].version for name in tables}
    reading = replace(options.reading, rejects=None, max_rejects=0)
    # These would not replace the rows that an append made of the same inputs, but double them.
    means = [code.hash, machinery_hash(), setup, checks, versions, options.reading.max_rejects]
    facts = [
        [] if load.appends else means,
        [pipeline.takes_run_time and day, files and repr(reading), options.writing.replace_day],
        [options.uses_sample, options.dataset, {x.name: versions[x.name] for x in pipeline.tables}],
        [
            (
                each.input,
                each.name,
                each.size,
                storage.crc32c(file)
                if as_uploaded or load.appends
                else each.crc32c or each.version,
            )
            for each, file in files
        ],
    ]
    origin = replace(
        origin,
        fingerprint=digest(facts) if load.appends or not varies else None,
        file_count=len(files),
        files=[each for each, _ in files[:_FILES_NAMED]],
    )
    return replace(load, origin=origin, notes=empty_notes(files))


def appended_once(load: Load, stored: Stored, selection: Selection) -> Load:
    """An append that does not go by its files takes the same inputs once, and each day once."""
    options, origin = load.options, load.origin
    if load.new_files or not load.appends:
        return load
    anew, runs = _own_runs(load, stored)
    # A pipeline that is named alone, with no day, runs whatever has run before.
    after_runs = stored.runs if selection.several or origin.day else None
    load = replace(load, anew=anew, after_runs=after_runs)
    of_the_day = [each for each in runs if origin.day and each.origin.day == origin.day]
    # An input that changes, and then changes back, is new.
    last = runs if selection.is_backfill else of_the_day[-1:] + runs[-1:] * selection.several
    alike = [each for each in last if each.origin.fingerprint == origin.fingerprint]
    appended = [each for each in of_the_day if each.inserted and not each.only_samples]
    # Another program may have deleted that day's rows, or any others.
    is_in_doubt = appended and (
        stored.is_altered or any(x.was_altered for x in runs if x.number > appended[-1].number)
    )
    if alike and not (load.varies or is_in_doubt):
        return load.as_appended_by(alike[-1])
    is_insisted_on = options.writing.allow_loss and not selection.several
    if appended and not is_insisted_on and (alike or not _is_a_later_turn(options, selection)):
        raise JobError(
            f"{origin.pipeline} has appended {origin.day} already, and would add that day's rows "
            f"again. Undo run {appended[-1].run_id} and any after it, or declare Replace(by=[...]) "
            "with the day's column. To append all the same, run it alone for that day with "
            f"--allow-loss.{' Or begin the range later.' * selection.is_backfill}"
        )
    return load


def _is_a_later_turn(options: RunOptions, selection: Selection) -> bool:
    """An hourly schedule gives its day to each turn, though it means nothing to the rows."""
    is_dated = any(DATE_IN_PATH in path for each in selection.runs for path in each.paths)
    if is_dated or selection.is_backfill or options.pipeline.takes_run_time:
        return False
    return str(options.date) >= str(dt.datetime.now(_LAST_TIME_ZONE).date())


def _own_runs(load: Load, stored: Stored) -> tuple[bool, list[Record]]:
    """Whether the table starts anew, and if not, this pipeline's runs under any of its names."""
    pipeline = load.options.pipeline
    was_emptied = stored.is_altered and not stored.rows
    if load.anew or was_emptied or (stored.has_recorded_samples and not load.options.uses_sample):
        return True, []
    rivals = set(_other_writers(pipeline, stored))
    for name in list(rivals):
        with suppress(UsageError):
            if load_pipeline(name).table.name != pipeline.table.name:  # it only took over the name
                rivals.remove(name)
    return False, [each for each in stored.since_refresh if each.origin.pipeline not in rivals]


def _with_new_files(load: Load, stored: Stored, follows: int) -> Load:
    options, pipeline = load.options, load.options.pipeline
    rule = pipeline.table.write
    anew, runs = _own_runs(load, stored)
    notes = []
    if runs and stored.is_altered:
        cause = _why_altered(stored)
        if isinstance(rule, Merge) and rule.newest:  # only there can a file do no harm twice
            notes.append(f"{cause}, so every file is read again")
            runs = []
        else:
            notes.append(f"{cause}; --full-refresh builds it anew")
    if stored.rows and not (stored.records or anew or stored.only_samples):
        notes.append("no run record accounts for the table's rows, so every file counts as new")
    if any(each.origin.code != load.origin.code for each in runs):
        notes.append(
            "its code has changed since earlier files were loaded; --full-refresh reads them again"
        )
    choice = choose_files(options, runs, follows)
    if choice.new and isinstance(rule, Append):
        _refuse_unrecorded_files(pipeline, runs, choice.paths)
    others = [
        each
        for name, given in options.inputs.items()
        if name != FIRST_INPUT and choice.new
        for each, _ in listed_files(name, given)
    ]
    origin = replace(
        load.origin,
        file_count=len(choice.new) + len(others),
        files=[each for each, _ in choice.new] + others[:_FILES_NAMED],
        touched=choice.touched,
    )
    return replace(
        load,
        options=replace(options, inputs={**options.inputs, FIRST_INPUT: choice.paths}),
        origin=origin,
        new_files={FIRST_INPUT: [file for _, file in choice.new]},
        anew=anew,
        after_runs=stored.runs,
        notes=[*choice.notes, *notes],
        why_again=_why_again(load, stored) if stored.standing and not runs else "",
    )


def _refuse_unrecorded_files(
    pipeline: Pipeline, runs: Sequence[Record], paths: Sequence[str]
) -> None:
    """Under another write rule, a run names only the first of its files."""
    for run in (x for x in runs if len(x.origin.files) == _FILES_NAMED < x.origin.file_count):
        named = {each.name for each in run.origin.files}
        if any(each.name in named for each, _ in listed_files(FIRST_INPUT, paths)):
            raise JobError(
                f"{pipeline.table.name} was loaded under another write rule, by a run that names "
                f"only {_FILES_NAMED} of its {run.origin.file_count:,} files, so the others would "
                "be appended again. Build it anew with --full-refresh, or give only new files."
            )


def _why_altered(stored: Stored) -> str:
    if stored.records and stored.is_as_left:
        return "the undone run had added a column, or followed another program's change"
    return "another program has changed the table"


def _why_again(load: Load, stored: Stored) -> str:
    rule = load.options.pipeline.table.write
    if not isinstance(rule, Merge) or not (load.anew or stored.is_altered):
        return ""
    cause = "--full-refresh was given" if load.anew else _why_altered(stored)
    higher = f"a higher {rule.newest}" if rule.newest else "a version, with Merge(newest=...)"
    return (
        f"All files are read together, since {cause}. Where a later one corrects an earlier one, "
        f"give the correction {higher}, or take the old row out of its file."
    )


def _other_writers(pipeline: Pipeline, stored: Stored) -> list[str]:
    """The other pipelines whose rows the table holds. One that is gone is this one, renamed."""
    names = {each.origin.pipeline for each in stored.since_refresh if not each.only_samples}
    names -= {pipeline.name}
    return sorted(names.intersection(pipeline_names())) if names else []
