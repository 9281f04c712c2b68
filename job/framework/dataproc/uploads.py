"""Local inputs, stored in the data bucket under their content's hash."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from job.framework import storage
from job.framework.errors import JobError
from job.framework.storage import StoredFile
from job.framework.storage.search import find_files, identity, lasting_names, uploaded_name

_THREADS = 8
_LEAST_GROUP_BYTES, _MOST_GROUPS = 8 << 20, 128  # both on average


@dataclass
class Uploads:
    inputs: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """What the run reads, with each local path replaced by its copy's."""
    folders: dict[str, dict[str, StoredFile]] = field(default_factory=dict)
    """The local file of each copy, by the copy's folder and address."""

    def missing(self) -> dict[str, StoredFile]:
        present = {file.path for folder in self.folders for file in storage.list_folder(folder)}
        copies = (copy for copies in self.folders.values() for copy in copies.items())
        return {target: file for target, file in copies if target not in present}


def plan_uploads(inputs: Mapping[str, Sequence[str]], root: str) -> Uploads:
    """Needs no network."""
    uploads = Uploads()
    for name, paths in inputs.items():
        rewritten: list[str] = []
        seen: set[str] = set()
        for path in paths:
            if storage.is_remote(path):
                rewritten.append(path)
            elif files := [file for file in find_files([path]) if identity(file.path) not in seen]:
                seen.update(identity(file.path) for file in files)
                for group in _groups(files):
                    folder, copies = _copies(group, root)
                    uploads.folders[folder] = copies
                    rewritten.append(folder if len(copies) > 1 else next(iter(copies)))
        uploads.inputs[name] = tuple(rewritten)
    return uploads


def upload(copies: Mapping[str, StoredFile]) -> None:
    pool = ThreadPoolExecutor(_THREADS)
    try:
        list(pool.map(_upload, copies.values(), copies))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # so that Ctrl-C need not wait


def _groups(files: Sequence[StoredFile]) -> Iterator[list[StoredFile]]:
    """Neighbours that are uploaded as one folder, again whenever one of them is new.

    A file's own name and size decide whether it ends a group, so a new file disturbs no other
    group. A folder for each file would make the batch's arguments too long.
    """
    total = sum(file.size for file in files)
    usual_bytes = max(_LEAST_GROUP_BYTES, 1 << (total // _MOST_GROUPS).bit_length())
    group = []
    for file, name in zip(files, lasting_names(file.path for file in files), strict=True):
        group.append(file)
        chance = int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()) / 2**256
        if chance < file.size / usual_bytes or file is files[-1]:
            yield group
            group = []


def _copies(files: Sequence[StoredFile], root: str) -> tuple[str, dict[str, StoredFile]]:
    names = [uploaded_name(number, len(files), file.path) for number, file in enumerate(files, 1)]
    whole = hashlib.sha256()
    for name, file in zip(names, files, strict=True):
        with Path(file.path).open("rb") as content:
            whole.update(name.encode() + b"\0" + hashlib.file_digest(content, "sha256").digest())
    folder = storage.join(root, whole.hexdigest()[:20])
    return folder, {storage.join(folder, n): file for n, file in zip(names, files, strict=True)}


def _upload(file: StoredFile, target: str) -> None:
    with storage.unless_stored(target), storage.open_write(target) as writer:
        with storage.open_read(file.path) as reader:
            shutil.copyfileobj(reader, writer)
        # Other content under this hash would be taken for the right one from then on.
        if storage.stat(file.path) != file:
            raise JobError(f"{file.path} changed while it was being submitted. Submit again.")
