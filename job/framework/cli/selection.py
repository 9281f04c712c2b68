"""Settling, once, which pipelines a command runs, and with what options."""

import argparse
import datetime as dt
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from infra.model.settings import Settings, load_settings, project_folder
from infra.model.settings_file import selected_environment
from job.framework.cli.arguments import Values, given_values, parse_values, run_options, spelled
from job.framework.destinations.bigquery.address import resolve_table_id
from job.framework.destinations.options import WriteOptions
from job.framework.errors import UsageError
from job.framework.graph import select
from job.framework.options import DayRange, RunOptions, Selection, is_warehouse, warehouse_name
from job.framework.project import (
    default_pipeline,
    load_pipeline,
    load_tables,
    pipeline_names,
    python_pipelines,
)
from job.framework.summary import Outcome
from job.framework.terminal import printable
from job.framework.warehouses.choice import History, history_at
from job.pipeline import Pipeline

SavedOptions = Callable[[Collection[str]], Mapping[str, Mapping[str, object]]]


@dataclass(frozen=True)
class DefaultWarehouse:
    """A command's own: for the user's data, and for the samples."""

    real: str
    sample: str


ON_THIS_MACHINE = DefaultWarehouse("warehouse.duckdb", "sample.duckdb")
IN_THE_CLOUD = DefaultWarehouse("bigquery", "bigquery")


def selection_from(
    args: argparse.Namespace, default: DefaultWarehouse, saved: SavedOptions | None = None
) -> Selection:
    """The command line wins over the saved options, option by option."""
    load_tables()  # a mistake there stops every pipeline
    terms = _terms(args)
    several = args.all or len(terms) > 1 or "+" in terms[0]
    pipelines, left_out = [], []
    for name in select(terms):
        try:
            pipelines.append(load_pipeline(name))
        except UsageError as error:
            if not several:
                raise
            left_out.append(Outcome(name, "failed", str(error)))
    given = given_values(args)
    days = given.pop("date").days if isinstance(given.get("date"), DayRange) else ()
    _require_one_taker(pipelines, given)
    stored = saved(pipeline_names()) if saved else {}
    values = {x.name: _saved_values(x, stored.get(x.name, {})) | given for x in pipelines}
    has_input = any(file.name in values[each.name] for each in pipelines for file in each.files)
    uses_sample = not has_input and any(map(_needs_files, pipelines))
    warehouse = default_warehouse(default, uses_sample, has_files=has_input)
    runs = []
    for pipeline in pipelines:
        options = run_options(pipeline, values[pipeline.name], uses_sample=uses_sample)
        if not (lack := _lacking_input(options)):
            runs.append(_with_places(options, warehouse))
        elif several:
            left_out.append(Outcome(pipeline.name, "skipped", lack))
        else:
            raise UsageError(f"{pipeline.name} {lack}.")
    _require_joined_up(runs)
    return Selection(_for_each(days, runs) if days else runs, left_out, several or bool(days))


def _for_each(days: Sequence[dt.date], runs: Sequence[RunOptions]) -> list[RunOptions]:
    for each in runs if days[1:] else ():
        if each.writing.full_refresh:
            raise UsageError(
                "--full-refresh builds a table in one step, and a range of days takes one a day. "
                "Refresh with the first day alone, then run the range."
            )
        if not (each.writing.to_bigquery or is_warehouse(each.writing.to)):
            raise UsageError(f"--to {each.writing.to} holds one run. For a range, use a warehouse.")
    return [replace(each, date=day).dated() for day in days for each in runs]


def with_bigquery_names(selection: Selection, settings: Callable[[], Settings]) -> Selection:
    """The settings are asked only if BigQuery is meant: a local run needs no project."""
    settings = cache(settings)

    def named(options: RunOptions) -> RunOptions:
        if options.writing.to_bigquery:
            options = replace(options, table_id=resolve_table_id(options, settings()))
        if options.source == "bigquery":
            options = replace(options, dataset=settings().dataset_id)
        return options

    return replace(selection, runs=[named(options) for options in selection.runs])


def add_warehouse_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--from",
        dest="source",
        metavar="SOURCE",
        type=warehouse_name,
        help=f"X.duckdb or bigquery (default: {ON_THIS_MACHINE.real}, or else the sample's file)",
    )


def history_from(args: argparse.Namespace) -> History:
    source = args.source or default_warehouse(ON_THIS_MACHINE, False, has_files=False)
    if source == "bigquery":
        return history_at(source, load_settings().dataset_id)
    if not Path(source).expanduser().exists():
        raise UsageError(f"There is no {source}. Name the warehouse with --from.")
    if not args.source:  # after a submission, it is easily taken for BigQuery
        print(printable(f"In {source}. For BigQuery, give --from bigquery."), file=sys.stderr)
    return history_at(source, None)


def _terms(args: argparse.Namespace) -> list[str]:
    if args.all and args.pipeline:
        raise UsageError("--all takes no pipeline's name. Drop one or the other.")
    terms = pipeline_names() if args.all else args.pipeline or [*filter(None, [default_pipeline()])]
    if not pipeline_names() and not terms:
        raise UsageError("job/pipelines holds no pipeline yet. Add one with `python -m job.new`.")
    if not terms:
        listed = ", ".join(pipeline_names())
        raise UsageError(f"Name a pipeline, or give --all. job/pipelines holds: {listed}.")
    return terms


def _require_one_taker(pipelines: Sequence[Pipeline], given: Values) -> None:
    declared = {"input"} | {o.name for each in python_pipelines().values() for o in each.options}
    for name in sorted(declared & given.keys()):
        takers = [each.name for each in pipelines if name in [o.name for o in each.options]]
        if not takers:
            subject = pipelines[0].name if len(pipelines) == 1 else "The selection"
            raise UsageError(f"{subject} takes no {spelled(name)}.")
        if takers[1:] and isinstance(given[name], tuple):
            raise UsageError(
                f"{spelled(name)} could be for {' or '.join(takers)}. Save each one's files in "
                f"settings.toml, under [{selected_environment()}.pipelines.{takers[0]}] and so on."
            )


def _saved_values(pipeline: Pipeline, saved: Mapping[str, object]) -> Values:
    values = parse_values(pipeline, saved, f"settings.toml, options of {pipeline.name}")
    for name in values.keys() & {"to", "source", "rejects"}:
        values[name] = _beside_the_settings(values[name])
    for name in values.keys() & {each.name for each in pipeline.files}:
        values[name] = tuple(map(_beside_the_settings, values[name]))
    return values


def _beside_the_settings(path: str) -> str:
    """A saved path means the same from whichever folder a command starts."""
    folder = project_folder()
    is_fixed = path.startswith(("/", "~")) or "://" in path or WriteOptions(to=path).to_bigquery
    return path if is_fixed or folder == Path.cwd() else f"{folder}/{path}"


def _needs_files(pipeline: Pipeline) -> bool:
    return not pipeline.tables or not all(each.optional for each in pipeline.files)


def default_warehouse(default: DefaultWarehouse, uses_sample: bool, *, has_files: bool) -> str:
    default = _of_the_project(default)
    # A run that reads tables alone goes on from the samples' while there are no others.
    only_samples = Path(default.sample).exists() and not Path(default.real).exists()
    return default.sample if uses_sample or (only_samples and not has_files) else default.real


def _of_the_project(default: DefaultWarehouse) -> DefaultWarehouse:
    """A command in a subfolder means the project's files, unless that folder has its own."""
    folder = project_folder()
    if default != ON_THIS_MACHINE or folder not in Path.cwd().parents:
        return default
    names = (default.real, default.sample)
    return DefaultWarehouse(*(x if Path(x).exists() else str(folder / x) for x in names))


def _lacking_input(options: RunOptions) -> str | None:
    files = options.pipeline.files
    lacking = [each for each in files if each.name not in options.inputs and not each.optional]
    if not options.inputs and _needs_files(options.pipeline):
        lacking = lacking or files
    why = "it ships no sample" if options.uses_sample else "the sample is never mixed in"
    return f"needs {spelled(lacking[0].name)} PATH: {why}" if lacking else None


def _with_places(options: RunOptions, default: str) -> RunOptions:
    writing = replace(options.writing, to=options.writing.to or default)
    written = "bigquery" if writing.to_bigquery else writing.to
    source = options.source or (written if is_warehouse(written) else default)
    return replace(options, writing=writing, source=source if options.pipeline.needs else "")


def _require_joined_up(runs: Sequence[RunOptions]) -> None:
    """Else one table would replace another, or a pipeline read yesterday's rows as today's."""
    places = {each.pipeline.table.name: each.writing.to for each in runs}
    for each in runs:
        to = each.writing.to
        if not is_warehouse(to) and list(places.values()).count(to) > 1:
            raise UsageError(f"--to {to} holds one table. For several, use X.duckdb or bigquery.")
        for table in each.pipeline.needs:
            written = places.get(table.name, each.source)
            if Path(written).expanduser().resolve() != Path(each.source).expanduser().resolve():
                raise UsageError(
                    f"{each.pipeline.name} would read {table.name} from {each.source}, but this "
                    f"run writes it to {written}. Run them apart, or in one warehouse."
                )
