"""File destinations. They hold the run's own rows."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa

from infra.model import Column
from job.framework import storage
from job.framework.destinations import lingering
from job.framework.destinations.base import Published, Staged
from job.framework.destinations.guards import refuse_sample
from job.framework.destinations.text import Block
from job.framework.engines.tasks import in_order
from job.framework.errors import JobError, UsageError
from job.framework.options import RunOptions
from job.framework.signals import committed, hold_signals
from job.framework.storage import provenance
from job.framework.storage.local import locked, sync, work_folder
from job.framework.storage.provenance import FOLDER_NOTE, Provenance
from job.framework.storage.search import find_files, identity, source_folders
from job.framework.storage.swap import replace_folder

Renderer = Callable[[Sequence[Column], Iterable[pa.RecordBatch]], Iterator[Block]]

_SYNCS_AT_ONCE = 8
_OWN_FILE = re.compile(r"_SUCCESS|part-\d{5,}\.parquet|\.DS_Store")


class TextFile:
    def __init__(self, run: RunOptions, render: Renderer) -> None:
        self.name, self.run, self.render = _expanded(run.writing.to), run, render

    def check(self) -> None:
        self.require_acceptable()
        storage.require_writable(self.name)

    def require_acceptable(self) -> None:
        if not storage.is_remote(self.name) and Path(self.name).is_dir():
            raise UsageError(f"--to {self.name} is a folder. Name a file.")
        _refuse_inputs(self.name, self.run.paths)
        self._refuse_sample()

    def publish(self, staged: Staged) -> Published:
        if self.run.writing.preview:
            return _previewed(staged)
        sources = source_folders(find_files(self.run.paths), self.name)
        with writing(self.name), storage.open_write(self.name) as file:
            for block in self.render(staged.table.columns, staged.batches()):
                file.write(block)
            note = Provenance(self.run.uses_sample, sources, provenance.file_content(file))
            self._refuse_sample()
            hold_signals(self.name)
        # The rows are in. Without its note, the file is taken for the user's own.
        with suppress(OSError, JobError):
            storage.write_bytes(provenance.note_path(self.name), note.to_bytes())
        return Published(staged.rows)

    def _refuse_sample(self) -> None:
        if self.run.uses_sample and (file := storage.stat(self.name)) and file.size:
            made = provenance.of_file(self.name)
            if not (made and made.only_samples):
                refuse_sample(self.run.writing, self.name)


class ParquetFolder:
    def __init__(self, run: RunOptions) -> None:
        self.name, self.run = _expanded(run.writing.to).rstrip("/"), run

    def check(self) -> None:
        self.require_acceptable()
        is_remote = storage.is_remote(self.name)
        storage.require_writable(storage.join(self.name, FOLDER_NOTE) if is_remote else self.name)

    def require_acceptable(self) -> None:
        _refuse_inputs(self.name, self.run.paths)
        self._require_room()

    def publish(self, staged: Staged) -> Published:
        if self.run.writing.preview:
            return _previewed(staged)
        names = {part: f"part-{index:05}.parquet" for index, part in enumerate(staged.parts)}
        content = provenance.folder_content(file.size for file in map(storage.stat, names) if file)
        note = Provenance(
            self.run.uses_sample, source_folders(find_files(self.run.paths), self.name), content
        )
        if storage.is_remote(self.name):
            self._upload(names, note)
        else:
            with writing(self.name):
                self._swap_in(names, note)
        return Published(staged.rows)

    def _require_room(self) -> None:
        if storage.stat(self.name):
            raise UsageError(f"--to {self.name} is a file, and Parquet output is a folder.")
        if storage.is_remote(self.name):
            if storage.list_folder(self.name):
                raise UsageError(
                    f"--to {self.name} exists, and a bucket cannot replace a folder in one step. "
                    "Name a new folder, or delete that one."
                )
            return
        folder = Path(self.name)
        entries = sorted(folder.iterdir()) if folder.is_dir() else []
        for entry in entries:
            if not (_OWN_FILE.fullmatch(entry.name) and entry.is_file()):
                raise UsageError(
                    f"--to {self.name} holds {entry.name}, which no run wrote. Name another folder."
                )
        if not any(entry.suffix == ".parquet" for entry in entries):
            return
        made = provenance.of_folder(self.name)
        if not (made or self.run.writing.allow_loss):
            raise UsageError(
                f"--to {self.name} holds Parquet files that no run is known to have written. "
                "Name another folder, or replace them with --allow-loss."
            )
        if self.run.uses_sample and not (made and made.only_samples):
            refuse_sample(self.run.writing, self.name)

    def _swap_in(self, names: dict[str, str], note: Provenance) -> None:
        target = Path(self.name).resolve()
        with work_folder(target.parent) as work:
            draft = work / "draft"
            draft.mkdir()
            for part, name in names.items():
                move = storage.copy if storage.is_remote(part) else shutil.move
                move(part, str(draft / name))
            list(in_order(sync, draft.iterdir(), _SYNCS_AT_ONCE))
            (draft / FOLDER_NOTE).write_bytes(note.to_bytes())
            lingering.close()  # a warehouse in that folder holds the same lock
            with locked(target.parent):
                self._require_room()
                hold_signals(self.name)
                replace_folder(draft, target)

    def _upload(self, names: dict[str, str], note: Provenance) -> None:
        from job.framework.storage.gcs import create_folder  # its client is slow to import

        self._require_room()
        create_folder(self.name, {name: part for part, name in names.items()}, note.to_bytes())
        committed(self.name)


@contextmanager
def writing(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise JobError(
            f"Cannot write {name}: {error.strerror or error}. It is as it was."
        ) from None


def _previewed(staged: Staged) -> Published:
    return Published(
        staged.rows, changes={"added": staged.first_rows(), "changed": [], "deleted": []}
    )


def _expanded(path: str) -> str:
    return path if storage.is_remote(path) else str(Path(path).expanduser())


def _refuse_inputs(destination: str, inputs: Sequence[str]) -> None:
    target = identity(destination)
    exists = storage.stat(destination) or storage.list_folder(destination)
    for file in find_files(inputs) if exists else ():
        if f"{identity(file.path)}/".startswith(f"{target}/") or _same_file(file.path, destination):
            raise UsageError(f"--to {destination} would replace the input {file.path}.")


def _same_file(one: str, other: str) -> bool:
    """True also where the disk ignores letter case."""
    return not any(map(storage.is_remote, (one, other))) and Path(one).samefile(other)
