"""What the schedules run: their `run` settings, and the releases that hold a Batch for each.

Releases are only ever added, so whoever makes one needs no right to overwrite, and the earlier
ones stay for a rollback. Their names count down: a listing's first is the current one.
"""

import argparse
import hashlib
import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from functools import partial
from typing import Any, NoReturn

from infra.model.schedules import Schedule
from infra.model.settings import Settings, all_schedules, saved_options
from job.framework import storage
from job.framework.cli.arguments import add_pipeline_options, parse_arguments, spelled
from job.framework.cli.selection import IN_THE_CLOUD, selection_from
from job.framework.dataproc.findings import listing_if_deployed
from job.framework.dataproc.options import (
    BATCH_OPTIONS,
    SubmitOptions,
    add_submit_options,
    submit_options_from,
)
from job.framework.errors import JobError, UsageError
from job.framework.options import DATE_IN_PATH, Selection

_FOR_ONE_RUN = ("date", "allow_loss", "sample", "preview")
_FORMAT = 1
_NAME = re.compile(r"(\d{8})-([0-9a-f]{20})-[0-9a-f]{8}\.json")
_FIRST_NUMBER = 99_999_999


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}.")


def scheduled(schedule: Schedule, environment: str) -> tuple[SubmitOptions, Selection]:
    """Raises UsageError for what cannot run unattended, night after night."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    add_pipeline_options(parser)
    add_submit_options(parser)
    try:
        args = parse_arguments(parser, shlex.split(schedule.run))
        others = [each.name for each in fields(SubmitOptions) if each.name not in BATCH_OPTIONS]
        for name in (*_FOR_ONE_RUN, *others):
            if vars(args).get(name):
                raise UsageError(f"{spelled(name)} has no place in a schedule. Drop it.")
        saved = partial(saved_options, environment=environment)
        selection = selection_from(args, IN_THE_CLOUD, saved)
        if faults := [*selection_faults(selection), *repetition_faults(selection, environment)]:
            raise UsageError("\n".join(faults))
        return submit_options_from(args), selection
    except UsageError as error:
        raise UsageError(
            f"settings.toml, {environment}.schedules.{schedule.name}: {error}"
        ) from None


def schedule_faults() -> Iterator[str]:
    """Of every environment, so that a pull request finds what would stop prod's release."""
    for environment, schedules in all_schedules().items():
        for schedule in schedules:
            try:
                scheduled(schedule, environment)
            except UsageError as error:
                yield str(error)


def selection_faults(selection: Selection) -> Iterator[str]:
    """A pipeline that lacks its files is skipped, unless that leaves none."""
    for outcome in selection.left_out:
        if outcome.status == "failed":
            yield str(outcome.reason)
        elif not selection.runs:
            yield f"{outcome.pipeline} {outcome.reason}."


def repetition_faults(selection: Selection, environment: str) -> Iterator[str]:
    """Of a Batch that is sent night after night, by a schedule or by another scheduler."""
    for options in selection.runs:
        name, to = options.pipeline.name, options.writing.to
        saved = f"under [{environment}.pipelines.{name}]"
        local = [path for path in options.paths if not storage.is_remote(path)]
        if local and options.uses_sample:
            yield f"{name} would load its sample. Give it a gs:// input {saved}."
        elif local:
            yield f"{name} would always read today's {local[0]}. Give it a gs:// input {saved}."
        if options.date:
            yield f"{name} would always have the same date. Drop --date, or `date` {saved}."
        if options.writing.allow_loss or options.writing.sample:
            yield f"{name} could erase stored data at each turn. Drop --allow-loss and --sample."
        is_one_day = any(DATE_IN_PATH in path for path in options.paths)
        if options.writing.full_refresh and is_one_day:
            yield f"{name} would lose all but one day's rows at each turn. Drop --full-refresh."
        # A schedule's rejects files are named too much like data for a search to pass them over.
        rejects = storage.join(options.reading.rejects or "", "")
        if any(rejects.startswith(storage.join(path, "")) for path in options.paths):
            yield f"{name} would read its own rejects. Name a folder outside its input {saved}."
        if to.rstrip("/").lower().endswith(".parquet"):
            yield f"{name} could run only once, since a Parquet folder in a bucket must be new."


@dataclass(frozen=True, kw_only=True)
class Release:
    bundle: str
    stack: str
    """The `stack_digest` that its batches were made for."""
    schedules: dict[str, dict[str, Any]]
    """By name: the `batch`, and the `options_digest` as `options`."""

    def to_bytes(self) -> bytes:
        return json.dumps({"format": _FORMAT, **asdict(self)}, sort_keys=True).encode()

    def fits_the_stack(self, settings: Settings) -> bool:
        names = {schedule.name for schedule in settings.schedules}
        return self.stack == stack_digest(settings) and names <= self.schedules.keys()

    def is_up_to_date(self, schedule: Schedule, settings: Settings) -> bool:
        options = self.schedules[schedule.name]["options"]
        return (self.stack, options) == (stack_digest(settings), options_digest(schedule, settings))


def stack_digest(settings: Settings) -> str:
    """Of what a Batch names in the stack."""
    named = (settings.subnet, settings.history_server, settings.dataset, settings.job_account)
    return _digest([settings.runtime.version, *named])


def options_digest(schedule: Schedule, settings: Settings) -> str:
    return _digest([schedule.run, settings.saved_options])


def newest_release(settings: Settings, bundle: str = "") -> Release | None:
    """The current one, or the last one of that bundle."""
    name = next((each[0] for each in _names(settings) if bundle in ("", each[2])), None)
    if name is None:
        return None
    path = storage.join(str(settings.releases), name)
    stored = json.loads(storage.read_bytes(path))
    if stored.pop("format") != _FORMAT:
        raise JobError(f"{path} was made by newer code than this. Update your checkout.")
    return Release(**stored)


def make_current(release: Release, settings: Settings) -> None:
    number = min((int(each[1]) - 1 for each in _names(settings)), default=_FIRST_NUMBER)
    name = f"{number:08}-{release.bundle}-{_digest(asdict(release))[:8]}.json"
    path = storage.join(str(settings.releases), name)
    storage.write_once(path, release.to_bytes())
    if (first := _names(settings)[0])[0] != name:
        raise JobError(
            f"Bundle {first[2]} was released at the same moment, and is what the schedules run. "
            "Release again to replace it."
        )


def _names(settings: Settings) -> list[re.Match[str]]:
    files = listing_if_deployed(str(settings.releases)) or []
    return [name for file in files if (name := _NAME.fullmatch(file.path.rpartition("/")[2]))]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:20]
