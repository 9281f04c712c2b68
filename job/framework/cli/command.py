"""What every command shares: how failures and signals become messages and exit statuses."""

import gc
import io
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from infra.model import DeclarationError
from infra.model.settings import SettingsError
from job.framework.errors import JobError, UsageError
from job.framework.signals import INTERRUPTED, interruption, raise_on_signals
from job.framework.terminal import printable


def run_command(main: Callable[[], int | None]) -> NoReturn:
    # Importing the engines makes many objects and no garbage, so frequent collections are wasted.
    gc.set_threshold(1_000_000)
    # As in Spark's workers. NumPy's threads would spin on every core while it is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a name that the locale lacks must not fail a run
    try:
        raise_on_signals()
        status = exit_status(main)
    except Exception as error:  # noqa: BLE001 - a bug, perhaps in a user's transform
        # Python's own report asks a DataFrame for similar names, and waits for a stopped engine.
        stack = "".join(traceback.format_tb(error.__traceback__))
        bug = f"Traceback (most recent call last):\n{stack}{error!r}"
        # A library that is interrupted while it loads may raise an error of its own instead.
        stopped = interruption()
        status = _report(stopped, INTERRUPTED) if stopped else _report(bug, 1)
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    # Everything is closed by now, and unloading the engines' libraries takes a tenth of a run.
    os._exit(status)


def exit_status(main: Callable[[], int | None]) -> int:
    try:
        return main() or 0
    except JobError as error:
        return _report(str(error), error.exit_status)
    except (SettingsError, DeclarationError) as error:
        return _report(str(error), UsageError.exit_status)
    except KeyboardInterrupt:
        return _report(interruption() or "Interrupted.", INTERRUPTED)
    except BrokenPipeError:
        return JobError.exit_status
    except OSError as error:
        return _report(describe_os_error(error), JobError.exit_status)


def describe_os_error(error: OSError) -> str:
    where = f"{error.filename}: " if error.filename else ""
    return f"{where}{error.strerror or error}."


def _report(message: str, status: int) -> int:
    print(printable(message), file=sys.stderr)
    return status
