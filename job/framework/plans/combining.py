"""Whether a transform combines the rows of its first input, as the engine's own plan shows it."""

import re
from collections.abc import Iterator

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from job.framework.engines.failures import engine_failures
from job.framework.errors import JobError
from job.framework.plans.contract import shaped, usual_layout
from job.framework.plans.lineage import mark, marked_frame, marks_in_text, plan_text
from job.framework.plans.transform import transformed
from job.framework.schemas import TYPES
from job.pipeline import Layout, Pipeline

_FIRST = "the first input"
# An operator of a plan, after the lines that draw the tree.
_OPERATOR = re.compile(r"[ :+\-|]*(?:\*\(\d+\) )?(?=[A-Z])")
_COMBINING = {
    "an aggregation or a distinct": r"\w*Aggregate|FlatMap(Co)?Groups",
    "a window": r"\w*Window",
    "a limit": r"\w*Limit|TakeOrdered|\w+Exec.*\bfetch=\d",
    "a subquery": r"(Scalar)?Subquery(?!Broadcast|Adaptive)",
}
_JOIN = re.compile(r"\w*Join|CartesianProduct")
_JOIN_TYPE = re.compile(r"(?:join_type=|, )(Left|Right|Full|Existence)")


def require_row_by_row(pipeline: Pipeline, spark: SparkSession) -> None:
    """An incremental run sees only the new files' rows, so any total of it would be short."""
    if not (pipeline.incremental and pipeline.transform):
        return
    with engine_failures(spark, pipeline.name):
        plans = [_plan(pipeline, each, spark) for each in pipeline.files[0].layouts]
    for operation in (found for plan in plans for found in _combinations(plan)):
        raise JobError(
            f"{pipeline.name} is incremental, and its transform combines rows of its input, in "
            f"{operation}. A run sees only the new files, so it would publish short totals.\n"
            "Load the rows into one table, and combine them in the next. Merge(newest=...) keeps "
            "the latest row of each key."
        )


def _plan(pipeline: Pipeline, layout: Layout, spark: SparkSession) -> str:
    is_kept = mark(_FIRST, TYPES["BOOLEAN"].spark, F.col("id") < 0).isNull()
    frames = [shaped(layout, marked_frame(spark, layout.fields, "", where=is_kept))]
    for other in map(usual_layout, pipeline.arguments[1:]):
        frames.append(shaped(other, marked_frame(spark, other.fields, "other.")))
    return plan_text(transformed(pipeline, frames, "current_timestamp()"))


def _combinations(plan: str) -> Iterator[str]:
    """Among the operators above each place where the first input is read."""
    above: list[tuple[int, str, list[bool]]] = []  # with, for each child so far, if it reads that
    for line in plan.splitlines():
        if not (drawing := _OPERATOR.match(line)):
            continue
        depth, operator = len(re.sub(r"\*.*", "", drawing[0])), line[drawing.end() :]
        above = [each for each in above if each[0] < depth]
        for _, _, children in above[-1:]:
            children.append(False)
        if _FIRST in marks_in_text(operator):
            for _, parent, children in above:
                children[-1] = True
                yield from (name for name, known in _COMBINING.items() if re.match(known, parent))
                if _JOIN.match(parent):
                    yield from _join_problems(parent, children)
        above.append((depth, operator, []))


def _join_problems(join: str, children: list[bool]) -> Iterator[str]:
    """Only the side whose rows a join goes through one by one may be partial."""
    kind, side = _JOIN_TYPE.search(join), ["Left", "Right"][len(children) > 1]
    if sum(children) > 1:
        yield "a join with itself"
    elif kind and kind[1].replace("Existence", "Left") != side:
        yield "a join that looks rows up in it"
