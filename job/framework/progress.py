"""A progress bar for long runs. Tasks are other processes, so they report through small files."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from job.framework import storage

_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.2


class ProgressMark:
    """A task's side: how many bytes it has read."""

    def __init__(self, path: str | None) -> None:
        self.path = path
        self.written_at = 0.0

    def set(self, done: int, *, last: bool = False) -> None:
        if self.path and (last or time.monotonic() - self.written_at > _REFRESH_SECONDS):
            storage.write_bytes(self.path, str(done).encode())
            self.written_at = time.monotonic()


class Progress:
    """The driver's side. With no folder, nobody is watching and tasks report nothing."""

    def __init__(self, folder: str | None = None, title: str = "") -> None:
        self.folder, self.title = folder, title
        self.label = "Starting"
        self.sizes: dict[str, int] = {}
        self.files = 0

    def step(self, label: str) -> None:
        self.label, self.sizes = ": ".join(filter(None, [self.title, label])), {}

    def file_for(self, size: int) -> str | None:
        if not self.folder:
            return None
        self.files += 1
        path = storage.join(self.folder, str(self.files))
        self.sizes = self.sizes | {path: size}
        return path

    def measure(self) -> tuple[int, int | None]:
        done, sizes = 0, self.sizes
        for path in sizes:
            with suppress(FileNotFoundError):
                done += int(Path(path).read_bytes())
        return done, sum(sizes.values()) or None


@contextmanager
def progress_bar(title: str, scratch: str = "") -> Iterator[Progress]:
    """Without a local `scratch` folder, it shows the steps alone."""
    if not sys.stderr.isatty():
        yield Progress()
        return
    folder = "" if storage.is_remote(scratch) else scratch and storage.join(scratch, "progress")
    progress, finished = Progress(folder, title), threading.Event()
    painter = threading.Thread(target=_paint, args=(progress, finished), daemon=True)
    painter.start()
    try:
        yield progress
    finally:
        finished.set()
        painter.join()


def _paint(progress: Progress, finished: threading.Event) -> None:
    if finished.wait(_QUIET_SECONDS):
        return
    # Imported here: a short run never needs it, and Dataproc does not have it.
    from rich import console
    from rich import progress as bars

    with bars.Progress(console=console.Console(stderr=True), transient=True) as display:
        label, bar = None, None
        while not finished.wait(_REFRESH_SECONDS):
            done, total = progress.measure()
            if bar is None or label != progress.label:
                if bar is not None:
                    display.remove_task(bar)
                label = progress.label
                bar = display.add_task(label, total=total)
            display.update(bar, completed=done, total=total)
