"""python -m job.submit: check, package, upload and run pipelines on Dataproc, and follow them."""

import argparse
from collections.abc import Sequence

from infra.model.settings import load_settings, saved_options
from job.framework.cli.arguments import add_pipeline_options, given_values, parse_arguments, spelled
from job.framework.cli.command import run_command
from job.framework.cli.selection import IN_THE_CLOUD, selection_from
from job.framework.dataproc.options import BATCH_OPTIONS, add_submit_options, submit_options_from
from job.framework.errors import UsageError
from job.framework.options import Selection


def main(arguments: Sequence[str] | None = None) -> None:
    args = parse(arguments)
    how = submit_options_from(args)
    if how.release:
        _require_no_run_options(args)
        from job.framework.dataproc.releasing import release

        return release(how, load_settings())
    selection = (
        selection_from(args, IN_THE_CLOUD, saved_options) if how.runs_pipelines else Selection([])
    )
    settings = load_settings()
    from job.framework.dataproc.submission import submit  # late, to keep --help quick

    submit(how, selection, settings)


def _require_no_run_options(args: argparse.Namespace) -> None:
    """A release that depended on who typed it would be undone by the next one."""
    own = [name for name in ("all", *BATCH_OPTIONS) if vars(args)[name]]
    if given := [*args.pipeline, *map(spelled, [*own, *given_values(args)])]:
        raise UsageError(
            f"--release takes no {given[0]}: each schedule runs what its `run` in settings.toml "
            "says, with the pipelines' saved options."
        )


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m job.submit",
        description="Run pipelines in one Dataproc batch, in the environment in LEAGUE_ENV.",
        allow_abbrev=False,
    )
    add_pipeline_options(parser)
    add_submit_options(parser)
    return parse_arguments(parser, arguments)


if __name__ == "__main__":
    run_command(main)
