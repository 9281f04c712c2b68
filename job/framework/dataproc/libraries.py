"""The pipelines' own Python libraries: those locked under `pipelines`, as installed here."""

import json
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from job.framework.dataproc.findings import Finding, problem, warning
from job.framework.errors import UsageError

CATEGORY = "pipelines"
LOCK = "scripts/lock"
# Of what Google lists for runtimes 2.3 and 4.0 alike: those that the job itself relies on, and the
# compiled ones. Then what these require.
IN_THE_RUNTIME = frozenset(
    """
    google-cloud-bigquery google-cloud-storage numpy pandas pyarrow pyspark requests
    cython fastavro fastparquet gcsfs lightgbm numba onnx pymongo rtree scikit-image scikit-learn
    scipy shap sqlalchemy wordcloud xgboost

    aiohttp certifi cffi charset-normalizer contourpy cramjam cryptography fonttools frozenlist
    fsspec google-api-core google-auth google-cloud-core google-crc32c google-resumable-media
    googleapis-common-protos grpcio grpcio-status idna kiwisolver llvmlite markupsafe matplotlib
    multidict packaging pillow propcache proto-plus protobuf py4j pyasn1 pyasn1-modules pycparser
    python-dateutil pyyaml regex six tokenizers urllib3 yarl
    """.split()  # noqa: SIM905 (a list literal would take sixty lines)
)
_COMPILED_SUFFIXES = {".so", ".pyd", ".dylib", ".dll"}
_NOT_DATA = {".py", ".pyi", ".typed", ".md", ".rst"}


@dataclass
class Libraries:
    files: dict[str, bytes] = field(default_factory=dict)
    """By their path in the zip."""
    for_an_image: list[str] = field(default_factory=list)
    """Left out, because they would not work from a zip."""
    locked: set[str] = field(default_factory=set)
    findings: list[Finding] = field(default_factory=list)


def gather_libraries(project: Path, python: str, *, has_image: bool = False) -> Libraries:
    """`python` is the runtime's version, which decides the lock's markers."""
    locked = {
        str(canonicalize_name(name)): entry
        for name, entry in _category(project / "Pipfile.lock").items()
    }
    libraries = Libraries(locked=set(locked))
    for name in _category(project / "Pipfile"):
        if canonicalize_name(name) not in locked:
            libraries.findings.append(
                problem(f"{name} is in Pipfile but not in Pipfile.lock. Run: {LOCK}")
            )
    for name, entry in sorted(locked.items()):
        if name not in IN_THE_RUNTIME and _is_needed(entry, python):
            libraries.findings.extend(_add(libraries, name, entry.get("version", ""), has_image))
    if left_out := ", ".join(libraries.for_an_image):
        libraries.findings.append(
            warning(f"The container image must supply: {left_out}.")
            if has_image
            else problem(
                f"A zip cannot hold compiled libraries: {left_out}. "
                "Install them in an image, and name it with --container-image."
            )
        )
    return libraries


def _category(path: Path) -> Mapping[str, Any]:
    if not path.exists():
        return {}
    parse = json.loads if path.suffix == ".lock" else tomllib.loads
    try:
        return dict(parse(path.read_text(encoding="utf-8")).get(CATEGORY, {}))
    except ValueError as error:
        raise UsageError(f"{path.name} cannot be read: {error}. Mend or restore it.") from error


def _is_needed(entry: Mapping[str, Any], python: str) -> bool:
    runtime = {
        "python_version": python,
        "python_full_version": f"{python}.99",  # runtimes take each patch release
        "os_name": "posix",
        "sys_platform": "linux",
        "platform_system": "Linux",
        "platform_machine": "x86_64",
    }
    return "markers" not in entry or Marker(entry["markers"]).evaluate(runtime)


def _add(
    libraries: Libraries, name: str, locked_version: str, has_image: bool
) -> Iterator[Finding]:
    try:
        installed = metadata.distribution(name)
    except metadata.PackageNotFoundError:
        yield problem(f"{name} is locked for the pipelines but not installed. Run: scripts/setup")
        return
    if not SpecifierSet(locked_version).contains(installed.version, prereleases=True):
        yield problem(
            f"{name} {installed.version} is installed, but the lock has {name}{locked_version}. "
            f"Run: .venv/bin/python -m pip install {name}{locked_version}"
        )
        return
    paths = [path for path in installed.files or () if _belongs_in_zip(path)]
    if any(_COMPILED_SUFFIXES.intersection(path.suffixes) for path in paths):
        libraries.for_an_image.append(name)
    elif _is_editable(installed) or not paths:
        yield problem(
            f"{name} is installed as editable or without a list of its files, so it cannot be "
            f"bundled. Drop `editable` for it in Pipfile, and run: {LOCK}"
        )
    else:
        files = {path.as_posix(): path.read_binary() for path in paths}
        if not _opens_own_files(files):
            libraries.files.update(files)
        elif has_image:  # a copy in the zip would hide the image's
            libraries.for_an_image.append(name)
        else:
            libraries.files.update(files)
            yield warning(
                f"{name} seems to open its data files by path, which fails inside a zip. "
                "If the run cannot find one, supply the library with --container-image."
            )


def _belongs_in_zip(path: metadata.PackagePath) -> bool:
    if path.parts[0].endswith(".dist-info"):
        # The other records differ between installers, and would change the bundle's hash.
        return path.name in ("METADATA", "entry_points.txt")
    return path.parts[0] != ".." and path.suffix != ".pyc"


def _is_editable(installed: metadata.Distribution) -> bool:
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    return bool(origin.get("dir_info", {}).get("editable"))


def _opens_own_files(files: Mapping[str, bytes]) -> bool:
    has_data = any(Path(n).suffix not in _NOT_DATA and ".dist-info/" not in n for n in files)
    return has_data and any(b"__file__" in code for n, code in files.items() if n.endswith(".py"))
