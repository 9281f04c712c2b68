"""From the paths that a user names to the files that they mean."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from infra.model.settings import project_folder
from job.framework import storage
from job.framework.errors import JobError
from job.framework.storage import StoredFile, provenance
from job.framework.storage.provenance import Provenance

# Hidden and unfinished files, and the lock file of an open spreadsheet.
_SKIPPED_PREFIXES = ("_", ".", "~$")
_SKIPPED_ENDINGS = ("thumbs.db", "desktop.ini", ".duckdb", ".duckdb.wal")
_REJECTS_FILE = re.compile(r".+-\d{8}-\d{6}-[0-9a-f]{6}(-\d{8})?(-checks)?\.jsonl")
_UPLOADED = re.compile(r"gs://[^/]+/uploads/[0-9a-f]{20}/\d+/(.*)", re.DOTALL)
_ESCAPED_IN_UPLOADS = re.compile("[%\x00-\x1f\x7f-\x9f\ud800-\udfff]|^/|(?<![^/])[_.~]")
# What systems and other programs leave beside data. Skipping these is not worth a mention.
_MARKER = re.compile(
    r"_SUCCESS|_(common_)?metadata|_(started|committed)_\w+|_temporary|__MACOSX|__pycache__|~\$.*"
    r"|\.(?!.*\.(csv|tsv|txt|jsonl?|ndjson|parquet|gz)$).*|\._.*|.*\.run\.json"
    r"|thumbs\.db|desktop\.ini|.*\.duckdb(\.wal)?",
    re.IGNORECASE,
)


class NoFiles(JobError):
    """A path that was named holds no input file."""


@dataclass
class Found:
    files: list[StoredFile] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """The files and folders that were passed over, markers aside, each with the reason."""


def find_files(paths: Iterable[str]) -> list[StoredFile]:
    return search(paths).files


def search(paths: Iterable[str]) -> Found:
    """In the order named, then by name. A file that is named twice is read once."""
    paths = [path if storage.is_remote(path) or not path else _expanded(path) for path in paths]
    named = {identity(path) for path in paths}
    files: dict[str, StoredFile] = {}
    skipped: dict[str, str] = {}
    folders = cache(identity)
    for path in paths:
        found = _search(path, named) if path else Found()
        if not found.files:
            why = "".join(
                f" {name} is skipped: {why}." for name, why in [*found.skipped.items()][:3]
            )
            raise NoFiles(f"No input file at {path or repr(path)}.{why} Check the path.")
        skipped |= found.skipped
        for file in found.files:
            # Resolving a path is most of a listing's work, so a folder's is resolved once.
            folder, slash, name = file.path.rpartition("/")
            is_link = not storage.is_remote(path) and os.path.islink(file.path)  # noqa: PTH114
            place = identity(file.path) if is_link else storage.join(folders(folder + slash), name)
            files.setdefault(place, file)
    unread = {name: why for name, why in skipped.items() if identity(name) not in named}
    return Found(list(files.values()), unread)


def identity(path: str) -> str:
    return path.rstrip("/") if storage.is_remote(path) else str(Path(path).resolve())


def lasting_names(paths: Iterable[str]) -> Iterator[str]:
    """What files are known by from run to run: also in a moved project, and once uploaded."""
    project, folders = f"{project_folder().resolve()}/", cache(identity)
    for path in paths:
        if uploaded := _UPLOADED.fullmatch(path):
            yield unquote(uploaded[1], errors="surrogateescape")
        elif storage.is_remote(path):
            yield path
        else:
            folder, slash, name = path.rpartition("/")
            yield storage.join(folders(folder + slash), name).removeprefix(project)


def uploaded_name(number: int, count: int, path: str) -> str:
    """Numbered to keep the files' order, and spelt so that no search passes over it."""

    def escaped(found: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in os.fsencode(found[0]))

    name = _ESCAPED_IN_UPLOADS.sub(escaped, next(lasting_names([path])))
    return f"{number:0{len(str(count))}}/{name}"


def source_folders(files: Iterable[StoredFile], output: str) -> list[str]:
    """Where these input files lie, as the provenance of `output` tells it."""
    folders = map(identity, {file.path.rpartition("/")[0] or "." for file in files})
    start = identity(output)
    return sorted(
        {
            each
            if storage.is_remote(each) or storage.is_remote(start)
            else os.path.relpath(each, start)
            for each in folders
        }
    )


def _is_pattern(path: str) -> bool:
    return any(mark in path for mark in "*?[")


def _expanded(path: str) -> str:
    return str(Path(path).expanduser())


def _search(path: str, named: set[str]) -> Found:
    if file := storage.stat(path):
        return Found([file])
    found, listed = Found(), list(_listing(path))
    for file, depth in listed:
        if (skip := _skipped_name(file.path, depth)) is None:
            found.files.append(file)
        elif not _MARKER.fullmatch(name := skip.rpartition("/")[2]):
            is_rejects = _REJECTS_FILE.fullmatch(name)
            found.skipped[skip] = (
                "it holds a run's rejects" if is_rejects else f"its name starts with {name[0]}"
            )
    notes = {file.path for file, _ in listed}
    if _is_pattern(path):  # such as *.csv, which matches no note
        folder, slash, _ = path.rpartition("/")
        notes.update(storage.backend(path).glob(f"{folder}{slash}.*{provenance.SUFFIX}"))
    _leave_out_outputs(found, notes, named)
    return found


def _listing(path: str) -> Iterator[tuple[StoredFile, int]]:
    """Each file, with the length of the part of its path that the user spelled out."""
    # A name that exists is never a pattern, so "teams [2024].csv" means itself.
    if files := storage.list_folder(path):
        yield from ((file, len(storage.join(path, "")) if path != "." else 0) for file in files)
    elif _is_pattern(path):
        fixed = min(path.find(mark) for mark in "*?[" if mark in path)
        asked_for = path.rpartition("/")[2].startswith(_SKIPPED_PREFIXES)
        matches = storage.backend(path).glob(path)
        if not matches and "[" in path:
            matches = storage.backend(path).glob(path.replace("[", "[[]"))
        for match, known in sorted(matches.items()):
            depth = len(match) + 1 if asked_for else path.rfind("/", 0, fixed) + 1
            file = known or storage.stat(match)
            yield from ((each, depth) for each in ([file] if file else storage.list_folder(match)))


def _skipped_name(path: str, depth: int) -> str | None:
    """The file, or the folder above it, whose name says that it is no data."""
    for name in path[depth:].split("/"):
        depth += len(name) + 1
        if (
            name.startswith(_SKIPPED_PREFIXES)
            or name.lower().endswith(_SKIPPED_ENDINGS)
            or _REJECTS_FILE.fullmatch(name)
        ):
            return path[: depth - 1]
    return None


def _leave_out_outputs(found: Found, notes: set[str], named: set[str]) -> None:
    """Outputs that are alone are data. Beside their own input they would count it twice."""
    outputs = dict(_outputs(found.files, notes))
    others = [
        file
        for file in found.files
        if file.path not in outputs and file.path.rpartition("/")[0] not in outputs
    ]
    for output, made in outputs.items() if others else ():
        if identity(output) in named:
            continue
        if not (made.only_samples or {*made.sources} & {*source_folders(others, output)}):
            raise JobError(
                f"{output} is an earlier run's output, and lies among other input files. "
                "Move it away or, to read it with them, name it too with an option of its own."
            )
        found.skipped[output] = "an earlier run wrote it"
    if others:
        found.files = others


def _outputs(files: Sequence[StoredFile], notes: set[str]) -> Iterator[tuple[str, Provenance]]:
    for file in files:
        if provenance.note_path(file.path) in notes and (made := provenance.of_file(file.path)):
            yield file.path, made
    for folder in sorted({file.path.rpartition("/")[0] for file in files}):
        if folder.lower().endswith(".parquet") and (made := provenance.of_folder(folder)):
            yield folder, made
