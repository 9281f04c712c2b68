"""From a Column of Spark Connect to its tree."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from pyspark.sql import types as T
from pyspark.sql.connect.types import proto_schema_to_pyspark_data_type

from job.framework.engines.proof import syntax as S
from job.framework.engines.proof import values as V
from job.framework.engines.proof.query_parser import parse_expression, parse_type
from job.framework.engines.proof.syntax import Alias, Call, Name, Node, name_parts
from job.framework.engines.proof.values import Unproven, Value, literal

Message = Any
"""One of Spark Connect's protocol buffers."""

_LITERALS = {"boolean": V.BOOLEAN, "byte": V.BYTE, "short": V.SHORT, "integer": V.INT}
_LITERALS |= {"long": V.LONG, "float": V.FLOAT, "double": V.DOUBLE, "string": V.STRING}
_EPOCH = dt.datetime.fromisoformat("1970-01-01")
# Before the years 1583 and 1900, PySpark's classic client shifts a literal to Java's calendar.
_FIRST_PLAIN = {"date": -141_349, "timestamp": -2_208_988_800 * 10**6}
_IN_THE_USERS_WORDS = {
    "common_inline_user_defined_function": "a Python UDF",
    "map_partitions": "mapInPandas() or mapInArrow()",
    "group_map": "applyInPandas()",
    "collect_metrics": "observe()",
    "update_fields": "withField() or dropFields()",
}


def nodes(expressions: Sequence[Message]) -> list[Node]:
    return list(map(node, expressions))


def node(expression: Message) -> Node:
    kind = expression.WhichOneof("expr_type")
    it = getattr(expression, kind)
    match kind:
        case "literal":
            return literal_of(it)
        case "unresolved_attribute" if it.unparsed_identifier == "*":
            return S.Star(plan_id=it.plan_id)
        case "unresolved_attribute":
            return Name(
                name_parts(it.unparsed_identifier), it.plan_id if it.HasField("plan_id") else None
            )
        case "unresolved_star" if all(x.name == "unparsed_target" for x, _ in it.ListFields()):
            return S.Star(name_parts(it.unparsed_target)[:-1])
        case "unresolved_function" | "call_function":
            return Call(
                it.function_name.lower(), nodes(it.arguments), getattr(it, "is_distinct", False)
            )
        case "expression_string":
            return parse_expression(it.expression)
        case "alias":
            return Alias(node(it.expr), list(it.name))
        case "cast":
            to = parse_type(it.type_str) if it.type_str else _type(it.type)
            return S.Cast(node(it.expr), to, or_null=getattr(it, "eval_mode", 0) == 3)
        case "unresolved_extract_value":
            return Call("[]", [node(it.child), node(it.extraction)])
        case "lambda_function":
            return S.Lambda([f"({each.name_parts[0]})" for each in it.arguments], node(it.function))
        case "unresolved_named_lambda_variable":
            return Name([f"({it.name_parts[0]})"])
        case "window" if isinstance(call := node(it.window_function), Call):
            frame = it.frame_spec
            bounds = (
                "ROWS" if frame.frame_type == 1 else "RANGE",
                _bound(frame.lower),
                _bound(frame.upper),
            )
            order = list(map(order_of, it.order_spec))
            window = S.Window(nodes(it.partition_spec), order, bounds if frame.frame_type else None)
            return replace(call, over=window)
    raise unknown(kind)


def literal_of(it: Message) -> Value:
    kind = it.WhichOneof("literal_type")
    value = getattr(it, kind)
    if kind in _LITERALS:
        return literal(value, _LITERALS[kind])
    if kind == "null":
        return literal(None, _type(value))
    if kind in _FIRST_PLAIN and value < _FIRST_PLAIN[kind]:
        raise Unproven(f"a literal {kind} of that age")
    if kind == "date":
        return literal(_EPOCH.date() + dt.timedelta(value), V.DATE)
    if kind == "timestamp":
        return literal(_EPOCH + dt.timedelta(microseconds=value), V.TIMESTAMP)
    if kind == "day_time_interval":
        return literal(value, V.MICROSECONDS)
    if kind == "decimal" and (number := Decimal(value.value)).is_finite():
        exact = parse_expression(f"{number:f}BD")
        assert isinstance(exact, Value)
        return exact
    raise Unproven(f"a literal of kind {kind}")


def _type(kind: Message) -> T.DataType:
    if kind.WhichOneof("kind") == "unparsed":
        return parse_type(kind.unparsed.data_type_string)
    return V.plain(proto_schema_to_pyspark_data_type(kind))


def order_of(it: Message) -> S.Order:
    return S.Order(node(it.child), descending=it.direction == 2, nulls_first=it.null_ordering == 1)


def _bound(it: Message) -> int | None:
    if it.HasField("value"):
        return int(literal_of(it.value.literal).constant)
    return 0 if it.current_row else None


def unknown(kind: str) -> Unproven:
    return Unproven(_IN_THE_USERS_WORDS.get(kind, f"{kind}()"))
