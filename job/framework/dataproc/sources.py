"""The project's own files that a driver needs, whether in a checkout or installed."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping
from importlib import metadata
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

import job
from job.framework.dataproc.findings import Finding, problem, warning
from job.framework.dataproc.libraries import CATEGORY, IN_THE_RUNTIME, LOCK
from job.framework.errors import JobError

ROOT = Path(job.__file__).parent.parent
_NEVER_NEEDED = re.compile(r"^job/samples/|/__pycache__(/|$)|~$")
_HIDDEN = "it is hidden; take the dot out of its path"
# Whatever git says: an installed copy or an uploaded workspace may have lost the rules.
_KEY_STORES = {".p12", ".pfx", ".jks"}
# Two patterns, since a search is many times faster for one that begins with fixed text.
_CREDENTIALS = (
    re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-{5}(\s|\\n)+[\w+/:-]{8}"),
    re.compile(rb'"refresh_token"\s*:\s*"[^"]{20}'),
)
_ALWAYS_THERE = {*sys.stdlib_module_names, "job", "infra", "pyspark"}


def project_files() -> tuple[dict[str, bytes], dict[str, str]]:
    """By their path in the zip, then those that are left out, each with the reason.

    A change to the stack alone, or to a sample, changes none.
    """
    ignored = _ignored_by_git()
    files: dict[str, bytes] = {}
    left_out: dict[str, str] = {}
    paths = [*(ROOT / "job").rglob("*"), *ROOT.glob("infra/model/*.py")]
    pending = [path.relative_to(ROOT).as_posix() for path in paths]
    pending += ["infra/__init__.py", "infra/tables.py"]
    for name in pending:
        path = ROOT / name
        if name in files or _NEVER_NEEDED.search(name):
            continue
        if "/." in name:
            left_out[name] = _HIDDEN
        elif path.is_dir() and path.is_symlink():
            left_out[name] = "it is a link to a folder; copy the folder instead"
        elif name in ignored:
            left_out[name] = "git ignores it; if it is no secret, take it out of .gitignore"
        elif path.is_file():
            content = path.read_bytes()
            if path.suffix in _KEY_STORES or any(x.search(content) for x in _CREDENTIALS):
                left_out[name] = "it holds a credential; keep that in Secret Manager"
                continue
            files[name] = content
            pending += [x for x in _imported_files(name, content) if x.startswith("infra/")]
    return files, left_out


def left_out_findings(
    files: Mapping[str, bytes], left_out: Mapping[str, str], pipelines: Collection[str]
) -> Iterator[Finding]:
    if not left_out:
        return
    code = {name: content for name, content in files.items() if _is_users_code(name)}
    needed = {file for name in code for file in _imported_files(name, code[name])}
    needed |= {f"job/pipelines/{name}.{kind}" for name in pipelines for kind in ("py", "sql")}
    for name, reason in sorted(left_out.items()):
        if name in needed:
            yield problem(f"The run needs {name}, which is not bundled: {reason}.")
        elif reason != _HIDDEN or os.fsencode(Path(name).name) in b"".join(code.values()):
            yield warning(f"{name} is not bundled: {reason}.")


def _ignored_by_git() -> set[str]:
    if not shutil.which("git"):
        if (ROOT / ".gitignore").exists() or any((ROOT / "job").rglob(".gitignore")):
            raise JobError("git is needed, to keep what it ignores out of the bundle. Install it.")
        return set()

    def git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, check=False)

    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "job", "infra")
    found = git(*listing)
    # Outside a repository, or installed in a folder that one ignores, the copy's own rules count.
    if found.returncode or b"job/submit.py" in found.stdout.split(b"\0"):
        with tempfile.TemporaryDirectory() as empty:
            git(f"--git-dir={empty}", "init", "--bare")
            found = git(f"--git-dir={empty}", "--work-tree=.", *listing)
    if found.returncode:
        raise JobError(f"git cannot list the files that it ignores: {os.fsdecode(found.stderr)}")
    return set(filter(None, os.fsdecode(found.stdout).split("\0")))


def import_findings(files: Mapping[str, bytes], locked: Collection[str]) -> Iterator[Finding]:
    """A module that merely happens to be found here would be missed only on Dataproc."""
    imported = {(name, x.partition(".")[0]) for name in files for x in _imports(name, files[name])}
    others = sorted((name, top) for name, top in imported if top not in _ALWAYS_THERE)
    providers = metadata.packages_distributions() if others else {}
    for name, top in others:
        libraries = {canonicalize_name(library) for library in providers.get(top, ())}
        lack = f"{name} imports {top}, which Dataproc would lack."
        if libraries and libraries.isdisjoint({*IN_THE_RUNTIME, *locked}):
            add = f"Add {min(libraries)} under [{CATEGORY}] in Pipfile"
            yield problem(f"{lack} {add}, and run: {LOCK}")
        elif not libraries and ((ROOT / f"{top}.py").exists() or any(ROOT.glob(f"{top}/*.py"))):
            yield problem(f"{lack} Move it into job/pipelines, under a name that starts with _.")


def _is_users_code(name: str) -> bool:
    return name.endswith(".py") and not name.startswith(("job/framework/", "infra/model/"))


def _imported_files(name: str, code: bytes) -> Iterator[str]:
    """Those that would hold the modules, with the packages above them."""
    for module in _imports(name, code):
        path = PurePosixPath(*module.split("."))
        yield from (f"{path}.py", *(f"{each}/__init__.py" for each in (path, *path.parents[:-1])))


def _imports(name: str, code: bytes) -> Iterator[str]:
    if not _is_users_code(name):
        return
    package = name.rpartition("/")[0].replace("/", ".")
    try:
        tree = ast.parse(code)
    except SyntaxError:  # reported by whatever needs the module
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            yield (module := ".".join(filter(None, [*above, node.module])))
            yield from (f"{module}.{alias.name}" for alias in node.names)
