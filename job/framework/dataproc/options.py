"""The options of `job.submit` that say where and how a pipeline runs."""

import argparse
import builtins
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from datetime import timedelta
from pathlib import Path

from job.framework.cli.arguments import spelled
from job.framework.engines.jars import add_jar_options
from job.framework.errors import UsageError
from job.framework.option_types import add_options, option, pair, switch, whole_number

BATCH_OPTIONS = ("max_executors", "time_limit", "property", "label", "verbose")
"""Those that a schedule may give."""
_SHORTEST_LIMIT, LONGEST_LIMIT = timedelta(minutes=10), timedelta(days=14)
_SECONDS_IN = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_EXCLUDES = {
    "bundle": ("jar", "package", "repository", "container_image"),
    "container_image": ("cluster", "ephemeral_cluster"),
    "publish_only": ("cluster", "ephemeral_cluster", "no_wait"),
    "release": ("publish_only", "no_wait", "cluster", "ephemeral_cluster"),
    "ephemeral_cluster": ("max_executors",),
    "cluster": ("ephemeral_cluster",),
}


def _matching(pattern: str, what: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(f"{text!r} is not {what}")
        return text

    return parse


def _time_limit(text: str) -> timedelta:
    part = r"([0-9]{1,7})([dhms])"
    parts = re.findall(part, text) if re.fullmatch(f"({part})+", text) else []
    limit = timedelta(seconds=sum(int(count) * _SECONDS_IN[unit] for count, unit in parts))
    if not _SHORTEST_LIMIT <= limit <= LONGEST_LIMIT:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time from 10m to 14d, such as 1h30m")
    return limit


_BUNDLE = _matching(r"(gs://.+/)?[0-9a-f]{20}/?", "a bundle's hash or gs:// address")
_CLUSTER = _matching(r"[a-z]([a-z0-9-]{0,49}[a-z0-9])?", "a cluster's name")
_COUNT = whole_number(2)


@dataclass(frozen=True, kw_only=True)
class SubmitOptions:
    dry_run: bool = switch("check offline and print the request; with --json, only the request")
    publish_only: bool = switch("upload the bundle and print its hash; with --json, a Batch")
    release: bool = switch("check everything, and make the schedules run this bundle, or --bundle")
    no_wait: bool = switch("print the run's id instead of following it")
    bundle: str | None = option("HASH", "a published bundle, or its gs:// address", type=_BUNDLE)
    max_executors: int = option("N", "how far it may scale (default: 10)", 10, type=_COUNT)
    time_limit: timedelta = option(
        "TIME", "from 10m to 14d, such as 1h30m (default: 1h)", timedelta(hours=1), type=_time_limit
    )
    property: Sequence[tuple[str, str]] = option("KEY=VALUE", "a Spark property", (), type=pair)
    label: Sequence[tuple[str, str]] = option("KEY=VALUE", "a label", (), type=pair)
    verbose: bool = switch("show Spark's log in the output")
    container_image: str | None = option("IMAGE", "supplies compiled libraries")
    cluster: str | None = option("NAME", "run on an existing cluster", type=_CLUSTER)
    ephemeral_cluster: bool = switch("create a cluster, run, and delete it")
    workers: int = option("N", "of the ephemeral cluster (default: 2)", 2, type=_COUNT)
    json: bool = False
    jar: Sequence[Path] = ()
    package: Sequence[str] = ()
    repository: Sequence[str] = ()

    @builtins.property
    def runs_pipelines(self) -> bool:
        """Now or later. Otherwise only code is published, and inputs do not matter."""
        return self.json or not self.publish_only


def add_submit_options(parser: argparse.ArgumentParser) -> None:
    for title, names in {
        "how far to go": ("dry_run", "publish_only", "release", "no_wait"),
        "the run": ("bundle", *BATCH_OPTIONS, "container_image"),
        "clusters, in place of a serverless batch": ("cluster", "ephemeral_cluster", "workers"),
    }.items():
        add_options(parser.add_argument_group(title), SubmitOptions, names)
    add_jar_options(parser)


def submit_options_from(args: argparse.Namespace) -> SubmitOptions:
    given = {each.name: value for each in fields(SubmitOptions) if (value := vars(args)[each.name])}
    for one, others in _EXCLUDES.items():
        if one in given and (other := next(filter(given.get, others), None)):
            raise UsageError(f"{spelled(one)} and {spelled(other)} cannot be combined. Drop one.")
    if "workers" in given and "ephemeral_cluster" not in given:
        raise UsageError("--workers sizes an --ephemeral-cluster. A batch takes --max-executors.")
    return SubmitOptions(**given)
