"""The app that cdktf.json names. `python -m infra` also synthesizes without the cdktf command."""

import shlex
import shutil
import sys
import traceback
from collections.abc import Iterator
from itertools import takewhile

from infra.model import DeclarationError, Table, declared_tables
from infra.model.settings import Settings, SettingsError, load_settings, project_folder
from infra.model.settings_file import key_error
from infra.safety.deployed import read_deployed
from infra.safety.losses import Review
from infra.safety.state import StateError, output_folder

_TABLES_FILE = "infra/tables.py"


def main() -> int:
    if not shutil.which("node"):
        print("Synthesizing the stack needs Node.js 20 or 22 on the PATH.", file=sys.stderr)
        return 2
    try:
        _synthesize(load_settings(), _tables())
    except (SettingsError, DeclarationError, StateError) as error:
        print(error, file=sys.stderr)
        return 1 if isinstance(error, StateError) else 2
    except ModuleNotFoundError as error:
        print(f"{error}. To deploy, run `scripts/setup --dev` first.", file=sys.stderr)
        return 2
    return 0


def _tables() -> list[Table]:
    try:
        return declared_tables()
    except Exception as error:  # noqa: BLE001 - the user's code may raise anything
        frames = traceback.extract_tb(error.__traceback__)
        places = [(frame.filename, frame.lineno) for frame in frames]
        cause = str(error)
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
            cause = error.msg
        if not isinstance(error, DeclarationError):
            cause = f"{type(error).__name__}: {cause}"
        own = [f"{_TABLES_FILE}:{line}" for file, line in places if file.endswith(_TABLES_FILE)]
        raise DeclarationError(": ".join([*own[-1:], cause])) from None


def _require_scheduled_pipelines(settings: Settings) -> None:
    """By their files alone, since the stack imports no pipeline. `job.check` judges the rest."""
    files = {path.stem for path in project_folder().glob("job/pipelines/*")}
    for schedule in settings.schedules:
        for term in takewhile(lambda word: not word.startswith("-"), shlex.split(schedule.run)):
            if files and term.strip("+") not in files:
                problem = f"names {term.strip('+')}, which is not in job/pipelines."
                raise key_error(settings.environment, f"schedules.{schedule.name}.run", problem)


def _synthesize(settings: Settings, tables: list[Table]) -> None:
    _require_scheduled_pipelines(settings)
    review = Review(settings, tables, read_deployed(settings))

    # Imported last: this starts Node, which bad settings should not have to wait for.
    from infra.stack.bindings import cdktf
    from infra.stack.environment import EnvironmentStack

    app = cdktf.App(outdir=str(output_folder()))
    EnvironmentStack(app, settings=settings, tables=tables, review=review)
    app.synth()
    print(*_notes(settings), *review.notes(), sep="\n")


def _notes(settings: Settings) -> Iterator[str]:
    from infra.stack.history_server import MONTHLY_DOLLARS

    name = settings.environment
    yield f"Environment {name}: project {settings.project}, region {settings.region}."
    if settings.has_history_server:
        yield (
            f"The history server costs about ${MONTHLY_DOLLARS} a month while it exists. "
            f"To do without it, set history_server = false under [{name}] in settings.toml."
        )
    if settings.schedules:
        yield (
            f"Schedules run what `{settings.command('job.submit --release')}` last released. "
            "Release again after a change to runtime, subnet, dataset or history_server."
        )
    if settings.schedules and not settings.alert_emails:
        yield "Nobody is told when a scheduled run fails. Set alert_emails."
    if settings.cloud_build:
        yield f"Start its builds with --substitutions _NAME={settings.name},_ENV={name}."


if __name__ == "__main__":
    sys.exit(main())
