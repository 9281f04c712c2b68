"""Files, whether local or on gs://."""

from __future__ import annotations

import base64
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from job.framework.errors import JobError
from job.framework.storage.backend import Backend
from job.framework.storage.backend import StoredFile as StoredFile
from job.framework.storage.local import LocalFiles, work_folder


def is_remote(path: str) -> bool:
    return path.startswith("gs://")


def backend(path: str) -> Backend:
    if not is_remote(path):
        return LocalFiles()
    from job.framework.storage.gcs import CloudStorage  # its client is slow to import

    return CloudStorage()


def join(folder: str, *names: str) -> str:
    return "/".join([folder.rstrip("/"), *names])


def stat(path: str) -> StoredFile | None:
    return backend(path).stat(path)


def list_folder(folder: str) -> list[StoredFile]:
    return sorted(backend(folder).list_folder(folder))


def working_files(folder: str) -> list[StoredFile]:
    """The finished files in a scratch folder: not markers, checksums or a dead task's drafts."""
    files = list_folder(folder)
    return [file for file in files if not re.search("/[._]", file.path[len(folder) :])]


def open_read(path: str) -> AbstractContextManager[BinaryIO]:
    return backend(path).open_read(path)


def open_write(path: str) -> AbstractContextManager[BinaryIO]:
    return backend(path).open_write(path)


def require_writable(path: str) -> None:
    backend(path).require_writable(path)


def read_bytes(path: str) -> bytes:
    with open_read(path) as file:
        return file.read()


def write_bytes(path: str, content: bytes) -> None:
    backend(path).write_bytes(path, content)


def write_once(path: str, content: bytes) -> None:
    with unless_stored(path):
        write_bytes(path, content)


@contextmanager
def unless_stored(path: str) -> Iterator[None]:
    """For a path that holds its content's hash, where whatever has arrived is right.

    Submitters may not overwrite, so a retry or a colleague's upload makes their write fail.
    """
    try:
        yield
    except JobError:
        if not stat(path):
            raise


def copy(source: str, target: str) -> None:
    with open_read(source) as reader, open_write(target) as writer:
        shutil.copyfileobj(reader, writer, 8 << 20)


def crc32c(file: StoredFile) -> str:
    """As Cloud Storage gives it, so that a local file and its uploaded copy agree."""
    if file.crc32c:
        return file.crc32c
    import google_crc32c  # only for a file that is new or has been touched

    checksum: Any = google_crc32c.Checksum()  # type: ignore[no-untyped-call]
    with open_read(file.path) as content:
        while block := content.read(1 << 20):
            checksum.update(block)
    return base64.b64encode(checksum.digest()).decode()


def delete_folder(folder: str) -> None:
    backend(folder).delete_folder(folder)


@contextmanager
def scratch_folder(root: str) -> Iterator[str]:
    """A new folder under `root`, removed at the end of the block."""
    if not is_remote(root):
        with work_folder(Path(root).resolve()) as folder:
            yield str(folder)
        return
    remote = join(root, os.urandom(16).hex())
    try:
        yield remote
    finally:
        delete_folder(remote)
