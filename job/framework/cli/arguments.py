"""Between a command line and the options of a run, for `run`, `submit` and a batch alike."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any

from job.framework.destinations.options import NEVER_SAVED, WriteOptions
from job.framework.errors import UsageError
from job.framework.option_types import given_options
from job.framework.options import DayRange, RunOptions
from job.framework.project import (
    default_pipeline,
    load_pipeline,
    pipeline_names,
    python_pipelines,
    sample_inputs,
)
from job.framework.reading.options import ReadOptions
from job.pipeline import Input, Pipeline

Values = dict[str, Any]
"""Options by their fields' names."""

_SHARED = {
    each.name: each.metadata
    for stage in (WriteOptions, RunOptions, ReadOptions)
    for each in fields(stage)
    if each.metadata
}


class _Once(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        if getattr(namespace, self.dest) is not None:
            raise argparse.ArgumentError(self, "is given twice, and a run has only one")
        setattr(namespace, self.dest, values)


def add_pipeline_options(parser: argparse.ArgumentParser) -> None:
    default = default_pipeline()
    parser.add_argument(
        "pipeline",
        nargs="*",
        metavar="PIPELINE",
        help="+NAME adds what it needs, and NAME+ what depends on it; `python -m job` lists them"
        + (f" (default: {default})" if default else ""),
    )
    parser.add_argument("--all", action="store_true", help="every pipeline, in the order of needs")
    _add_savable_options(parser, python_pipelines().values())
    parser.add_argument("--json", action="store_true", help="print the summary as one JSON object")


def parse_arguments(
    parser: argparse.ArgumentParser, arguments: Sequence[str] | None
) -> argparse.Namespace:
    args, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        # The options of a pipeline that does not load are unknown too.
        for name in {term.strip("+") for term in args.pipeline} & {*pipeline_names()}:
            load_pipeline(name)
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return args


def given_values(args: argparse.Namespace) -> Values:
    """The options that the command line gives for pipelines."""
    own = (option.name for each in python_pipelines().values() for option in each.options)
    return given_options(args, {"input", *_SHARED, *own})


def run_options(pipeline: Pipeline, values: Values, *, uses_sample: bool) -> RunOptions:
    if isinstance(values.get("date"), DayRange):
        raise UsageError(f"{pipeline.name}: give a range of days on the command line only.")
    given = {each.name: values[each.name] for each in pipeline.files if each.name in values}
    flags = tuple(flag.name for flag in pipeline.flags if flag.name in values)
    return RunOptions(
        pipeline=pipeline,
        inputs=given or (sample_inputs(pipeline) if uses_sample else {}),
        uses_sample=uses_sample,
        reading=ReadOptions(flags=flags, **_among(values, ReadOptions)),
        writing=WriteOptions(**_among(values, WriteOptions)),
        **_among(values, RunOptions),
    )


def to_arguments(options: RunOptions) -> list[str]:
    """The command line that gives these options back. It names no default, as a bundle may be
    older than an option."""
    values = vars(options.writing) | vars(options) | vars(options.reading)
    shared = {name: values[name] for name in _SHARED if values[name]}
    flags = dict.fromkeys(options.reading.flags, True)
    return [options.pipeline.name, *as_arguments({**options.inputs, **shared, **flags})]


def _among(values: Mapping[str, Any], stage: Any) -> dict[str, Any]:
    names = [each.name for each in fields(stage) if each.metadata]
    return {name: values[name] for name in names if name in values}


def _add_savable_options(parser: argparse.ArgumentParser, pipelines: Iterable[Pipeline]) -> None:
    group = parser.add_argument_group("pipeline options")
    paths: dict[str, Any] = {"action": "append", "metavar": "PATH"}
    switch: dict[str, Any] = {"action": "store_const", "const": True}
    help = "a file, folder or glob, local or gs://; repeatable (default: the sample)"
    group.add_argument("--input", help=help, **paths)
    own = [(each.name, x) for each in pipelines for x in each.options if x.name != "input"]
    for name, option in {option.name: option for _, option in own}.items():
        owners = ", ".join(owner for owner, other in own if other.name == name)
        how = paths if isinstance(option, Input) else switch
        help = f"{owners}: {option.help}".replace("%", "%%")
        group.add_argument(spelled(name), dest=name, help=help, **how)
    for name, declared in _SHARED.items():
        once = {"action": _Once} if name in ("to", "source") else {}
        group.add_argument(spelled(name), dest=name, **{**once, **declared})


def parse_values(pipeline: Pipeline, saved: Mapping[str, object], where: str) -> Values:
    """Options as the settings or a test write them. `where` begins a message about them."""
    if not saved:
        return {}
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    _add_savable_options(parser, [pipeline])
    known = {spelled(name) for name in [*_SHARED, *(each.name for each in pipeline.options)]}
    for key in saved:
        if spelled(key) not in known:
            raise UsageError(f"{where}: unknown key {key}.")
        if key.replace("-", "_") in NEVER_SAVED:
            raise UsageError(f"{where}: {key} is for one run, so give it on the command line.")
    try:
        parsed = parser.parse_args(list(as_arguments(saved)))
    except argparse.ArgumentError as error:
        raise UsageError(f"{where}: {error}") from None
    return given_options(parsed, vars(parsed))


def as_arguments(values: Mapping[str, object]) -> Iterator[str]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            value = tuple(value.items())
        if value is True:
            yield spelled(name)
        elif isinstance(value, list | tuple):
            for item in value:
                text = "=".join(map(str, item)) if isinstance(item, tuple) else item
                yield f"{spelled(name)}={text}"
        elif value is not None and value is not False:
            yield f"{spelled(name)}={value}"


def spelled(name: str) -> str:
    return "--from" if name == "source" else "--" + name.replace("_", "-")
