"""Files on this machine."""

import errno
import fcntl
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import BinaryIO

from job.framework.errors import JobError
from job.framework.storage.backend import StoredFile

_WORK_PREFIX = ".teams-league-work-"


class LocalFiles:
    def stat(self, path: str) -> StoredFile | None:
        try:
            status = os.stat(path)  # noqa: PTH116 - a Path for each of many files is slow
        except (FileNotFoundError, NotADirectoryError):
            return None
        if S_ISDIR(status.st_mode):
            return None
        if not S_ISREG(status.st_mode):
            raise JobError(f"{path} is a pipe or a device. Use an ordinary file.")
        # Unpacking and copying may set the time of modification back, but not the time of change.
        return StoredFile(path, status.st_size, status.st_mtime_ns + status.st_ctime_ns)

    def list_folder(self, folder: str) -> Iterator[StoredFile]:
        if not Path(folder).is_dir():
            return
        for parent, _, names in os.walk(folder, onerror=_raise, followlinks=True):
            start = str(Path(parent, "_"))[:-1]
            for name in names:
                path = start + name
                # A dangling link stays listed, so that reading it fails instead of losing it.
                yield self.stat(path) or StoredFile(path, 0, 0)

    def glob(self, pattern: str) -> dict[str, None]:
        # Path.glob takes no absolute pattern.
        return dict.fromkeys(glob.glob(pattern, recursive=True))  # noqa: PTH207

    def open_read(self, path: str) -> BinaryIO:
        return Path(path).open("rb")

    @contextmanager
    def open_write(self, path: str) -> Iterator[BinaryIO]:
        target = Path(path).resolve()
        with _naming_a_full_scratch(target), work_folder(target.parent) as work:
            draft = work / target.name
            with draft.open("w+b") as file:
                yield file
            sync(draft)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)

    def require_writable(self, path: str) -> None:
        target = Path(path).resolve()
        folder = next(parent for parent in target.parents if parent.exists())
        for place in [folder, target] if target.exists() else [folder]:
            if not os.access(place, os.W_OK) or not folder.is_dir():
                raise JobError(
                    f"Cannot write to {place}. Check its permissions, or name another place."
                )

    def write_bytes(self, path: str, content: bytes) -> None:
        target = Path(path)
        # A task that outlives an interrupted run must not bring its work folder back.
        for parent in target.parents:
            if parent.name.startswith(_WORK_PREFIX):
                parent.stat()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{os.urandom(16).hex()}")
        with _naming_a_full_scratch(target):
            draft.write_bytes(content)
        draft.replace(target)

    def delete_folder(self, folder: str) -> None:
        shutil.rmtree(folder, ignore_errors=True)


def sync(path: Path) -> None:
    """Put a file on the disk, so that a power cut after its rename cannot empty it."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


@contextmanager
def locked(folder: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a folder against other runs. The system lets go when the process dies."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


@contextmanager
def work_folder(parent: Path) -> Iterator[Path]:
    """A private, hidden folder that goes when the block ends, or at the next run after a kill."""
    parent.mkdir(parents=True, exist_ok=True)
    for abandoned in parent.glob(f"{_WORK_PREFIX}*"):
        with suppress(OSError), locked(abandoned, wait=False):
            shutil.rmtree(abandoned)
    with ExitStack() as stack:
        while True:
            # Another run's sweep may take the folder between its creation and its lock.
            folder = Path(tempfile.mkdtemp(prefix=_WORK_PREFIX, dir=parent))
            with suppress(FileNotFoundError):
                stack.enter_context(locked(folder))
            if folder.exists():
                break
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def scratch_is_full(cause: str | None) -> str:
    return (
        f"Cannot write to the scratch folder: {cause}. Nothing was published.\n"
        "Free some space, or give job.run another folder with --scratch."
    )


@contextmanager
def _naming_a_full_scratch(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if not (is_full and any(each.name.startswith(_WORK_PREFIX) for each in path.parents)):
            raise
        raise JobError(scratch_is_full(error.strerror)) from None


def _raise(error: OSError) -> None:
    raise error
