"""Calling a user's transform, with Spark's meaning, and with a line for each of its mistakes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from job.framework.engines.common import PROVEN_ONLY, NeedsSpark, is_embedded
from job.framework.engines.failures import first_cause
from job.framework.engines.proof.values import Mistake, Unproven
from job.framework.errors import JobError
from job.framework.project import (
    all_pipelines,
    describe_mistake,
    pipeline_file,
    user_file,
    user_place,
)
from job.framework.sql_file import Query
from job.pipeline import Pipeline

Transform = Callable[[Mapping[str, DataFrame]], DataFrame]
"""From the records of the files that a run was given, by their input's name, to its output."""

_ENGINE_ERRORS = (PySparkException, Py4JError, NotImplementedError)


def transformed(pipeline: Pipeline, frames: Sequence[DataFrame], run_time: str) -> DataFrame:
    """`run_time` is SQL."""
    given = run_time if isinstance(pipeline.transform, Query) else F.expr(run_time)
    return proven(pipeline.name, lambda *inputs: pipeline.output(inputs, given), frames)


def proven(name: str, build: Callable[..., DataFrame], frames: Sequence[DataFrame]) -> DataFrame:
    """`build(*frames)`, with Apache Spark's meaning. All user code is called through this.

    The engine's own errors pass through.
    """
    spark = frames[0].sparkSession
    if not is_embedded(spark):
        return _analyzed(name, build, frames)
    # Imported here, because it needs gRPC, which a batch lacks.
    from job.framework.engines.proof.session import rewritten

    try:
        return _called(name, partial(rewritten, spark, build), [frames])
    except Unproven as unproven:
        place = _place(name, unproven)
        if isinstance(unproven, Mistake) and _fails_as_it_stands(name, build, frames):
            raise JobError(f"{name} failed: {': '.join([*place, str(unproven)])}") from None
        reason = " at ".join([str(unproven), *place])
    except _ENGINE_ERRORS as error:  # raised by PySpark's Connect client, which lacks some calls
        reason = " at ".join(filter(None, [first_cause(error).rstrip("."), user_place(error)]))
    if spark in PROVEN_ONLY:
        raise NeedsSpark(name, reason)
    return _analyzed(name, build, frames)


def _place(name: str, unproven: Unproven) -> list[str]:
    if name in all_pipelines() and (query := pipeline_file(name)).endswith(".sql"):
        return [f"{query}:{unproven.line}" if unproven.line else query]
    return [f"{own}:{line}" for file, line in unproven.stack if (own := user_file(file))][:1]


def _fails_as_it_stands(
    name: str, build: Callable[..., DataFrame], frames: Sequence[DataFrame]
) -> bool:
    try:
        _ = _called(name, build, frames).schema
    except _ENGINE_ERRORS:
        return True
    return False


def _called(name: str, build: Callable[..., DataFrame], arguments: Sequence[Any]) -> DataFrame:
    try:
        output = build(*arguments)
    except (JobError, Unproven, *_ENGINE_ERRORS):
        raise
    except Exception as error:  # noqa: BLE001 - the user's code may raise anything
        raise JobError(f"{name} failed. {describe_mistake(error)}") from None
    if not hasattr(type(output), "schema"):
        raise JobError(f"{name}'s transform must return a DataFrame, not {type(output).__name__}.")
    return output


def _analyzed(name: str, build: Callable[..., DataFrame], frames: Sequence[DataFrame]) -> DataFrame:
    output = _called(name, build, frames)
    try:
        _ = output.schema
    except _ENGINE_ERRORS:
        with _analyzing_each_step(type(output)):
            build(*frames)
        raise
    return output


@contextmanager
def _analyzing_each_step(frame_class: Any) -> Iterator[None]:
    """Spark Connect analyzes only the finished plan, when the line at fault is off the stack."""
    lazy = frame_class.__dict__.get("withPlan")
    if lazy is None:
        yield
        return

    def eager(cls: Any, *arguments: Any, **named: Any) -> DataFrame:
        frame: DataFrame = lazy.__func__(cls, *arguments, **named)
        _ = frame.schema
        return frame

    frame_class.withPlan = classmethod(eager)
    try:
        yield
    finally:
        frame_class.withPlan = lazy
