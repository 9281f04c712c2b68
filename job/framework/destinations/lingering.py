"""Leaves a warehouse's file open from one short step to the next: opening costs as much as one.

It is closed a second after it was opened, or as soon after that as it is not in use, so that other
programs can have it during a long step.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, TypeVar

_SECONDS = 1.0
_File = TypeVar("_File")

_in_use = threading.RLock()
_closing = ExitStack()
_file: Any = None
_lingers = False


@contextmanager
def lingering(lingers: bool = True) -> Iterator[None]:
    """Outside of this, the file is closed after each use."""
    global _lingers
    before, _lingers = _lingers, lingers
    try:
        if not lingers:
            close()
        yield
    finally:
        _lingers = before
        if not before:
            close()


@contextmanager
def borrowed(
    opening: AbstractContextManager[_File], will_do: Callable[[_File], bool]
) -> Iterator[_File]:
    """The file that is still open, if it will do."""
    global _file
    with _in_use, ExitStack() as unless_lingering:
        unless_lingering.callback(close)
        if _file is None or not will_do(_file):
            close()
            _file = _closing.enter_context(opening)
            if _lingers:
                timer = threading.Timer(_SECONDS, close)
                _closing.callback(timer.cancel)
                timer.start()
        yield _file
        if _lingers:
            unless_lingering.pop_all()


def close() -> None:
    global _file
    with _in_use:
        _file = None
        _closing.close()
