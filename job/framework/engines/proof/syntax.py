"""Expressions as the user wrote them, whether as DataFrame calls or as SQL.

The classes go without comparisons, whose making would cost every run 5 ms.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

from pyspark.sql import types as T

from job.framework.engines.proof.values import Value

if TYPE_CHECKING:
    from job.framework.engines.proof.queries import Source


@dataclass(eq=False, repr=False)
class Name:
    parts: Sequence[str]
    plan_id: int | None = None
    """The DataFrame that `frame["name"]` was asked of."""
    line: int | None = None


@dataclass(eq=False, repr=False)
class Star:
    of: Sequence[str] = ()
    plan_id: int | None = None


@dataclass(eq=False, repr=False)
class Call:
    name: str
    arguments: Sequence[Node]
    distinct: bool = False
    where: Node | None = None
    over: Window | str | None = None
    filters: bool = False
    """It only decides whether a row is kept, and Sail must see into it to find a join's keys."""
    line: int | None = None


@dataclass(eq=False, repr=False)
class Cast:
    child: Node
    type: T.DataType
    or_null: bool = False


@dataclass(eq=False, repr=False)
class Alias:
    child: Node
    names: Sequence[str]


@dataclass(eq=False, repr=False)
class Lambda:
    parameters: Sequence[str]
    body: Node


@dataclass(eq=False, repr=False)
class Subquery:
    query: Source
    exists: bool = False
    holds: Node | None = None
    filters: bool = False
    """It only decides whether a row is kept."""
    negated: bool = False


Node = Value | Name | Star | Call | Cast | Alias | Lambda | Subquery


@dataclass(eq=False, repr=False)
class Order:
    child: Node
    descending: bool = False
    nulls_first: bool = True


@dataclass(eq=False, repr=False)
class Window:
    partition: Sequence[Node]
    order: Sequence[Order]
    frame: tuple[str, int | None, int | None] | None
    """ROWS or RANGE, and the bounds as offsets. None is unbounded."""


def name_parts(text: str) -> list[str]:
    found = re.findall(r"`((?:[^`]|``)*)`|([^.]+)", text)
    return [bare or escaped.replace("``", "`") for escaped, bare in found]


def name_of(node: Node) -> str:
    """A result's name. Of Spark's made-up names, only those like `sum(x)` are given exactly."""
    match node:
        case Alias(_, names) | Name(names):
            return names[-1]
        case Cast(Name() | Cast() as child):
            return name_of(child)
        case Call(".", [_, Value(constant=member)]):
            return str(member)
        case Call("count", [Star()]):
            return "count(1)"
        case Call("first" | "last" as name, [child, _]):
            return f"{name}({name_of(child)})"
        case Call("+" | "-" | "*" | "/" | "%" as operator, [left, right]):
            return f"({name_of(left)} {operator} {name_of(right)})"
        case Call(name, arguments, distinct):
            listed = ", ".join(map(name_of, arguments))
            return f"{'avg' if name == 'mean' else name}({'DISTINCT ' * distinct}{listed})"
        case Value(constant=constant):
            return "NULL" if constant is None else str(constant)
    return f"({type(node).__name__.lower()})"


def member_name(node: Node, place: int) -> str:
    """As a field of a struct."""
    match node:
        case Call("." | "[]", [_, Value(constant=str(name))]):
            return name
    return name_of(node) if isinstance(node, Name | Alias) else f"col{place + 1}"


def joined_by(operator: str, nodes: Sequence[Node]) -> Node:
    return reduce(lambda left, right: Call(operator, [left, right]), nodes)


def switch(subject: Node, pairs: Iterable[Sequence[Node]], *otherwise: Node) -> Call:
    """The second of the first pair that begins with the subject."""
    cases = [each for key, result in pairs for each in (Call("=", [subject, key]), result)]
    return Call("when", [*cases, *otherwise])
