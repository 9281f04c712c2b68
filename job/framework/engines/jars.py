"""Java and Scala dependencies: the options that name them, and fetching them with Spark's Ivy.

Packages are resolved on this machine, because a batch's subnet has no route to Maven.
"""

import argparse
import hashlib
import importlib.util
import os
import re
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

from job.framework.errors import UsageError

_COORDINATE = re.compile(r"[\w.-]+:[\w.-]+:[\w.-]+", re.ASCII)
_MOVING_VERSION = re.compile(r".*(-SNAPSHOT|:latest\..*|:LATEST|:RELEASE)")


def add_jar_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("Java and Scala dependencies")
    group.add_argument(
        "--jar",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="a local jar for Spark's class path; repeatable",
    )
    group.add_argument(
        "--package",
        action="append",
        default=[],
        type=_coordinate,
        metavar="GROUP:ARTIFACT:VERSION",
        help="a Maven package, fetched here with what it depends on; repeatable",
    )
    group.add_argument(
        "--repository",
        action="append",
        default=[],
        metavar="URL",
        help="a Maven repository to fetch from, in place of Maven Central; repeatable",
    )


def local_spark_properties(args: argparse.Namespace) -> dict[str, str]:
    """What puts the jars that the options name on a local Spark's class path."""
    return class_path([*named_jars(args.jar), *package_jars(args.package, args.repository)])


def class_path(jars: Sequence[Path]) -> dict[str, str]:
    return {"spark.jars": ",".join(jar.resolve().as_uri() for jar in jars)} if jars else {}


def named_jars(paths: Sequence[Path]) -> list[Path]:
    for path in paths:
        if not zipfile.is_zipfile(path):
            fault = "is not a jar" if path.exists() else "does not exist on this machine"
            raise UsageError(f"--jar {path} {fault}. Name a local .jar file, or use --package.")
    return list(paths)


def are_fetched(packages: Sequence[str], repositories: Sequence[str]) -> bool:
    """Whether `package_jars` can answer without the network."""
    return not packages or _resolution_folder(packages, repositories).is_dir()


def package_jars(packages: Sequence[str], repositories: Sequence[str]) -> list[Path]:
    """The packages' jars and those of their dependencies, but for Spark's and Scala's own."""
    folder = _resolution_folder(packages, repositories)
    if not are_fetched(packages, repositories):
        from job.framework.engines import ivy  # slow to import

        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            fetched = ivy.fetch(_spark_jar("ivy"), packages, repositories, Path(scratch))
            if not folder.is_dir():  # another command may have fetched the same meanwhile
                fetched.rename(folder)
    return sorted(folder.glob("*.jar"))


def local_scala() -> str:
    """The Scala version of the installed PySpark, such as 2.12."""
    return _spark_jar("scala-library").stem.removeprefix("scala-library-").rpartition(".")[0]


def _spark_jar(name: str) -> Path:
    pyspark = importlib.util.find_spec("pyspark")
    assert pyspark and pyspark.origin
    return next(Path(pyspark.origin).parent.glob(f"jars/{name}-*.jar"))


def _coordinate(text: str) -> str:
    if not _COORDINATE.fullmatch(text) or _MOVING_VERSION.fullmatch(text):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not GROUP:ARTIFACT:VERSION with a fixed version; else use --jar"
        )
    return text


def _resolution_folder(packages: Sequence[str], repositories: Sequence[str]) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    key = hashlib.sha256("\n".join([*sorted(packages), *repositories]).encode()).hexdigest()
    return cache / "spark-packages" / key[:20]
