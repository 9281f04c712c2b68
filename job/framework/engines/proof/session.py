"""Calling user code on the embedded engine, so that nothing unproven reaches Sail.

The code gets stand-ins for its inputs. While it runs, what it asks of the session is answered
here: a schema by Spark's rules, and a view by noting it down. Any other request is unproven. That
includes an action, after which the plan could depend on the data.
"""

import itertools
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NoReturn

import pyspark
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from pyspark.errors import PySparkException
from pyspark.sql import types as T
from pyspark.sql.connect import proto
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.plan import SQL, LogicalPlan
from pyspark.sql.udf import UserDefinedFunction

from job.framework.engines.common import WEIGHTS
from job.framework.engines.proof import values as V
from job.framework.engines.proof.client import mended_methods
from job.framework.engines.proof.columns import Message
from job.framework.engines.proof.frames import Frames
from job.framework.engines.proof.names import Column
from job.framework.engines.proof.partitions import DERIVED
from job.framework.engines.proof.relations import Relation
from job.framework.engines.proof.tokens import Unparsed
from job.framework.engines.proof.values import Mistake, Unproven, Value
from job.framework.engines.proof.windows import in_buckets

Frame = Any
"""A DataFrame of Spark Connect, which the rest of the job takes for a classic one."""

_BETWEEN = (__file__, *pyspark.__path__)
# Sail's planning time doubles with each CASE inside another, and its stack is finite.
_DEEPEST_CASE, _DEEPEST_BRACKET, _LONGEST_SQL = 12, 600, 2_000_000
_ALL_PARTITIONS = 2**31 - 1


class Rewritten(LogicalPlan):
    """A proven plan. The views that it reads are only made once it is sent."""

    def __init__(self, relation: Relation, sources: dict[str, Frame]) -> None:
        super().__init__(None)
        self.relation, self.sources = relation, sources
        listed = ", ".join(f"{c.value.sql} AS o{n}" for n, c in enumerate(relation.columns))
        self.sql = f"SELECT {listed} FROM ({in_buckets(relation.sql)}){relation.sorting}"
        _require_modest(self.sql)

    def plan(self, session: Any) -> Message:
        while self.sources:
            name, frame = self.sources.popitem()
            # Sail fails on a lambda in a filter that reaches a file, and no filter passes this.
            source = frame.coalesce(_ALL_PARTITIONS) if " -> " in self.sql else frame
            source.createOrReplaceTempView(name)
        plan = self._create_proto_relation()
        plan.to_df.input.sql.query = self.sql
        plan.to_df.column_names.extend(each.name for each in self.relation.columns)
        return plan


class _RewrittenFrame(DataFrame):
    _plan: Rewritten

    @property
    def schema(self) -> T.StructType:
        return self._plan.relation.schema


class _Given(LogicalPlan):
    def __init__(self, relation: Message) -> None:
        super().__init__(None)
        self.relation = relation

    def plan(self, session: Any) -> Message:
        return self.relation


def rewritten(spark: Any, build: Callable[..., Frame], frames: Sequence[Frame]) -> Frame:
    """`build(*frames)` with Spark's meaning. Of `frames`, only the schemas count."""
    watch = _Watch(spark)
    try:
        stand_ins = [spark.table(watch.add_source(frame)) for frame in frames]
        with watch.answering():
            output = build(*stand_ins)
        if watch.refused:  # which the code may have caught
            raise watch.refused
        if not hasattr(type(output), "schema"):
            return output
        relation = watch.frames.relation(output._plan.plan(spark.client))
        return _frame(spark, Rewritten(relation, watch.sources), _RewrittenFrame)
    except (RecursionError, DecodeError):
        raise Unproven("a plan of this depth") from None
    except Unproven as unproven:
        stack = watch.stacks.get(unproven.plan_id, unproven.stack)
        if isinstance(unproven, Unparsed) and _stops_sail_too(spark, unproven):
            advice = "If Apache Spark accepts it, use --engine spark."
            unproven = Mistake(f"a syntax error in {unproven}.\n{advice}", unproven.line)
        unproven.stack = stack
        raise unproven from None


def _stops_sail_too(spark: Any, stop: Unparsed) -> bool:
    """Each parser lacks some of Spark's grammar. At a typo, both stop at the same token."""
    try:
        _ = stop.query and _frame(spark, SQL(stop.query)).schema
    except PySparkException as error:
        return f"found {stop.token} at" in str(error)
    return False


def can_run(frame: Frame) -> bool:
    """Sail learns only as it runs a subquery whether it can. `frame` has no rows."""
    if isinstance(frame._plan, Rewritten) and V.SUBQUERY in frame._plan.sql:
        try:
            frame.collect()
        except PySparkException:
            return False
    return True


class _Watch:
    def __init__(self, spark: Any) -> None:
        self.spark = spark
        self.frames = Frames(self._own_rows)
        self.sources: dict[str, Frame] = {}
        self.stacks: dict[int | None, V.Stack] = {}
        self.refused: Unproven | None = None
        self._made: dict[int, tuple[str, T.StructType]] = {}

    def add_source(self, frame: Frame) -> str:
        name = V.new_name(DERIVED if _is_derived(frame._plan) else "source")
        self.sources[name] = frame
        self.frames.views[name] = partial(view_of, name, frame.schema, _weight(frame._plan))
        return name

    @contextmanager
    def answering(self) -> Iterator[None]:
        client, plain_init = self.spark.client, LogicalPlan.__init__

        def noting_the_caller(plan: LogicalPlan, *arguments: Any, **named: Any) -> None:
            plain_init(plan, *arguments, **named)
            self.stacks[plan._plan_id], self.frames.as_of[plan._plan_id] = _stack(), self.frames

        with ExitStack() as undo:
            for owner, name, answer in [
                (LogicalPlan, "__init__", noting_the_caller),
                (client, "schema", self._schema),
                (client, "execute_command", self._command),
                (client, "_analyze", partial(self._analyze, client._analyze)),
                (client, "config", partial(self._config, client.config)),
                (client, "_execute_and_fetch_as_iterator", self._action),
                (self.spark, "sql", partial(self._sql, self.spark.sql)),
                (UserDefinedFunction, "__call__", self._early_udf),
                *mended_methods(),
            ]:
                undo.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, answer)
            yield

    def _own_rows(self, plan: Message) -> Relation | None:
        """Rows that the code makes itself, with `range` or `createDataFrame`."""
        if plan.WhichOneof("rel_type") not in ("range", "local_relation"):
            return None
        if (plan_id := plan.common.plan_id) not in self._made:
            client, name = self.spark.client, V.new_name("source")
            self.sources[name] = _frame(self.spark, _Given(plan))
            self._made[plan_id] = name, type(client).schema(client, proto.Plan(root=plan))
        return view_of(*self._made[plan_id])

    def _schema(self, plan: Message) -> T.StructType:
        try:
            return self.frames.schema(plan.root)
        except Unproven as unproven:
            self._refuse(unproven)

    def _analyze(self, plain: Callable[..., Any], method: str, **arguments: Any) -> Any:
        if "plan" in arguments and method != "schema":
            self._action()
        return plain(method, **arguments)

    def _command(self, command: Message, *_: Any) -> tuple[Any, ...]:
        kind, view = command.WhichOneof("command_type"), command.create_dataframe_view
        if kind == "create_dataframe_view" and not view.is_global:
            self.frames = self.frames.with_view(view.name, view.input)
        elif kind != "sql_command":
            self._refuse(Unproven(f"the command {kind}"))
        return (None, {}, None)[: 3 if hasattr(proto, "WithRelations") else 2]

    def _config(self, plain: Callable[[Message], Message], operation: Message) -> Message:
        if operation.WhichOneof("op_type") in ("set", "unset"):
            self._refuse(Unproven("spark.conf.set()"))
        return plain(operation)

    def _action(self, *_: Any, **__: Any) -> NoReturn:
        calls = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
        own = itertools.takewhile(lambda code: code.co_filename.startswith(_BETWEEN), calls)
        self._refuse(Unproven(f"{[code.co_name for code in own][-1]}(), which needs the engine"))

    def _early_udf(self, *_: Any, **__: Any) -> NoReturn:
        """One that was made as its module loaded, and so belongs to the classic client."""
        self._refuse(Unproven("a Python UDF"))

    def _sql(self, plain: Callable[..., Frame], text: str, args: Any = None, **named: Any) -> Frame:
        views = {name: V.new_name("view") for name in named}
        for name, frame in named.items():
            if not hasattr(type(frame), "schema") or re.search(r"\{\w+[.\[]", text):
                self._refuse(Unproven("spark.sql() with a parameter that is no DataFrame"))
            frame.createOrReplaceTempView(views[name])
        frame = plain(text.format(**views) if named else text, args)
        _ = frame.schema  # what is no query would have run by now
        return frame

    def _refuse(self, unproven: Unproven) -> NoReturn:
        unproven.stack = _stack()
        self.refused = self.refused or unproven
        raise unproven


def _stack() -> V.Stack:
    """Within the code that is watched."""
    calls = traceback.walk_stack(sys._getframe(1))
    watched = itertools.takewhile(lambda call: call[0].f_code is not rewritten.__code__, calls)
    return [(frame.f_code.co_filename, line) for frame, line in watched]


def _frame(spark: Any, plan: LogicalPlan, kind: type = DataFrame) -> Frame:
    """Not by its constructor, which differs between PySpark 3 and 4."""
    frame = spark.range(0)
    frame._plan, frame.__class__ = plan, kind
    return frame


def _is_derived(plan: Any) -> bool:
    return isinstance(plan, Rewritten) or bool(plan._child and _is_derived(plan._child))


def _weight(plan: Any) -> float:
    if isinstance(plan, Rewritten):
        return plan.relation.weight
    return WEIGHTS.get(plan, 0) or (_weight(plan._child) if plan._child else 0)


def view_of(name: str, schema: T.StructType, weight: float = 0) -> Relation:
    columns = [Column(c.name, Value(V.new_name(), V.plain(c.dataType))) for c in schema]
    sql = f"SELECT * FROM {name} AS t({', '.join(c.value.sql for c in columns)})"
    return Relation(sql, columns, weight=weight)


def _require_modest(sql: str) -> None:
    def depth(opening: str, closing: str) -> int:
        steps = (
            1 if each == opening else -1
            for each in re.findall(f"{re.escape(opening)}|{re.escape(closing)}", bare)
        )
        return max(itertools.accumulate(steps), default=0)

    bare = re.sub("'[^']*'", "", sql)
    if (
        len(sql) > _LONGEST_SQL
        or depth("(", ")") > _DEEPEST_BRACKET
        or depth("CASE WHEN", " END") > _DEEPEST_CASE
    ):
        raise Unproven("a plan of this depth")
