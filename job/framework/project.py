"""The user's part of the project: finding its pipelines and samples, and pointing at its code."""

import importlib
import traceback
from dataclasses import replace
from functools import cache
from importlib import resources
from pathlib import Path

from infra.model import DeclarationError, Table, declared_tables
from job.framework.errors import UsageError
from job.framework.sql_file import sql_pipeline
from job.pipeline import Pipeline

PIPELINES_PACKAGE = "job.pipelines"


def pipeline_names() -> list[str]:
    return sorted({*_module_names(), *_query_names()})


def default_pipeline() -> str | None:
    names = pipeline_names()
    named = getattr(importlib.import_module(PIPELINES_PACKAGE), "DEFAULT_PIPELINE", None)
    return named if named in names else names[0] if len(names) == 1 else None


def load_tables() -> list[Table]:
    try:
        return declared_tables()
    except Exception as error:  # noqa: BLE001 - the user's code may raise anything
        raise UsageError(describe_mistake(error)) from None


def load_pipeline(name: str) -> Pipeline:
    found = _found(name)
    if isinstance(found, UsageError):
        raise found
    return found


def all_pipelines() -> dict[str, Pipeline]:
    """Those that load. One that does not stops only what needs it."""
    return _loaded(pipeline_names())


def python_pipelines() -> dict[str, Pipeline]:
    """The only ones with options of their own."""
    return _loaded(_module_names())


def load_failures() -> dict[str, str]:
    found = {name: _found(name) for name in pipeline_names()}
    return {name: str(each) for name, each in found.items() if isinstance(each, UsageError)}


def pipeline_file(name: str) -> str:
    return f"job/pipelines/{name}.{'sql' if name in _query_names() else 'py'}"


def sample_inputs(pipeline: Pipeline) -> dict[str, tuple[str, ...]]:
    folder = _pipelines_folder().with_name("samples") / pipeline.name
    found = {each.name: sorted(folder.glob(f"{each.name}.*")) for each in pipeline.files}
    return {name: tuple(map(str, paths)) for name, paths in found.items() if paths}


def describe_mistake(error: BaseException) -> str:
    """The error, after the innermost place in the user's own code that led to it."""
    cause = (
        str(error) if isinstance(error, DeclarationError) else f"{type(error).__name__}: {error}"
    )
    if isinstance(error, SyntaxError):
        cause = f"{type(error).__name__}: {error.msg}"
    return ": ".join(filter(None, [user_place(error), cause]))


def user_place(error: BaseException) -> str | None:
    frames = traceback.walk_tb(error.__traceback__)
    places = [(frame.f_code.co_filename, line) for frame, line in frames]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno or 0))
    own = [f"{name}:{line}" for file, line in places if (name := user_file(file))]
    return own[-1] if own else None


def user_file(file: str) -> str | None:
    """Its path in the project, unless it is the machinery's or a library's."""
    root = _pipelines_folder().parents[1]
    # Python names a module in the bundle by the zip's path and its own, as if that were a folder.
    name = Path(file).relative_to(root).as_posix() if Path(file).is_relative_to(root) else ""
    top, _, rest = name.partition("/")
    is_own = top == _pipelines_folder().parent.name and not rest.startswith("framework/")
    return name if name == "infra/tables.py" or (is_own and rest != "pipeline.py") else None


def _pipelines_folder() -> Path:
    return Path(importlib.import_module(PIPELINES_PACKAGE).__path__[0])


def _module_names() -> list[str]:
    return sorted(name for name in _named_with(".py") if "." not in name)


def _query_names() -> list[str]:
    return _named_with(".sql")


def _named_with(ending: str) -> list[str]:
    # Through `resources`, since in a batch the package lies in a zip.
    names = [
        f"{name}.py" if "." not in name and entry.joinpath("__init__.py").is_file() else name
        for entry in resources.files(PIPELINES_PACKAGE).iterdir()
        if (name := entry.name)[0] not in "_."
    ]
    return [name.removesuffix(ending) for name in names if name.endswith(ending)]


def _loaded(names: list[str]) -> dict[str, Pipeline]:
    return {name: each for name in names if isinstance(each := _found(name), Pipeline)}


def _found(name: str) -> Pipeline | UsageError:
    catalog = _catalog(PIPELINES_PACKAGE)
    if name not in catalog:
        is_query = resources.files(PIPELINES_PACKAGE).joinpath(f"{name}.sql").is_file()
        catalog[name] = (_load_query if is_query else _load_module)(PIPELINES_PACKAGE, name)
    return catalog[name]


@cache
def _catalog(package: str) -> dict[str, Pipeline | UsageError]:
    """What has been loaded so far."""
    return {}


def _load_query(package: str, name: str) -> Pipeline | UsageError:
    file, folder = f"job/pipelines/{name}.sql", resources.files(package)
    if folder.joinpath(f"{name}.py").is_file():
        return UsageError(f"{file} and {name}.py are both the pipeline {name}. Rename one.")
    try:
        text = folder.joinpath(f"{name}.sql").read_text("utf-8-sig")
        return sql_pipeline(name, file, text, load_tables())
    except UsageError as error:
        return error
    except (OSError, UnicodeError) as error:
        return UsageError(f"{file} cannot be read as UTF-8 text: {error}")


def _load_module(package: str, name: str) -> Pipeline | UsageError:
    try:
        pipeline = getattr(importlib.import_module(f"{package}.{name}"), "PIPELINE", None)
        tables = declared_tables()
    except (Exception, SystemExit) as error:  # noqa: BLE001 - the user's code may raise anything
        return UsageError(f"{name} cannot be loaded. {describe_mistake(error)}{_remedy(error)}")
    if not isinstance(pipeline, Pipeline):
        return UsageError(
            f"job/pipelines/{name}.py defines no PIPELINE. If it holds shared code, "
            f"name it _{name}.py."
        )
    for table in [pipeline.table, *pipeline.needs]:
        if table not in tables:
            return UsageError(
                f"job/pipelines/{name}.py uses the table {table.name}, which is not one of "
                "infra/tables.py, so no stack would create it. Declare it there, and import it."
            )
    return replace(pipeline, name=name)


def _remedy(error: BaseException) -> str:
    """For PySpark's calls that need an engine, which has not started when a module loads."""
    if "SparkContext" not in "".join(traceback.format_exception(error)[-2:]):
        return ""
    frames = traceback.walk_tb(error.__traceback__)
    if any(frame.f_globals.get("__name__") == "pyspark.sql.udf" for frame, _ in frames):
        return "\nGive the UDF's type as an object, such as LongType() for 'long'."
    return "\nNo engine has started when a module loads. Make columns inside a function."
