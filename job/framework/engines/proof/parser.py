"""Spark SQL's expressions and types, as far as they are proven.

A parser for many dialects, such as sqlglot, will not do: it accepts what Spark refuses, respells
functions, and takes 80 ms to import.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal

from pyspark.sql import types as T

from job.framework.engines.proof import syntax as S
from job.framework.engines.proof import values as V
from job.framework.engines.proof.dates import SECONDS
from job.framework.engines.proof.queries import Source
from job.framework.engines.proof.syntax import Alias, Call, Name, Node, Subquery, Window
from job.framework.engines.proof.tokens import Tokens
from job.framework.engines.proof.values import Unproven, Value, literal

_COMPARISONS = ("=", "==", "<>", "!=", "<", "<=", ">", ">=", "<=>")
_OPERATORS = [_COMPARISONS, ("|",), ("^",), ("&",), ("+", "-", "||"), ("*", "/", "%", "DIV")]
_TYPES = {V.spelled(each): each for each in V.ATOMS} | {
    "BYTE": V.BYTE,
    "SHORT": V.SHORT,
    "INTEGER": V.INT,
    "LONG": V.LONG,
    "REAL": V.FLOAT,
}
_MONTHS = {"year": 12, "month": 1}
_TRIMS = {"BOTH": "trim", "LEADING": "ltrim", "TRAILING": "rtrim"}
_WITH_A_UNIT = ("timestampdiff", "timestampadd")


class ExpressionParser(Tokens):
    def __init__(self, sql: str, parameters: Mapping[str, Node] | None = None) -> None:
        super().__init__(sql)
        self.parameters = parameters or {}

    def query(self) -> Source:
        raise NotImplementedError

    def item(self) -> Node:
        node = self.expression()
        if self.take("AS", "("):
            return Alias(node, self.until_closed(self.identifier))
        return Alias(node, [name]) if (name := self.alias()) else node

    def expression(self) -> Node:
        node = self._conjunction()
        while self.take("OR"):
            node = Call("or", [node, self._conjunction()])
        return node

    def order(self) -> S.Order:
        node, descending = self.expression(), self.any_of("ASC", "DESC") == "DESC"
        first = self.take("NULLS", "FIRST") or not (self.take("NULLS", "LAST") or descending)
        return S.Order(node, descending, first)

    def window(self) -> Window:
        self.need("(")
        partition = self.listed(self.expression) if self.take("PARTITION", "BY") else []
        order = self.listed(self.order) if self.take("ORDER", "BY") else []
        frame = None
        if kind := self.any_of("ROWS", "RANGE"):
            between, lower = self.take("BETWEEN"), self._bound("PRECEDING")
            frame = (kind, lower, self._bound("FOLLOWING") if between and self.need("AND") else 0)
        return self.closed(Window(partition, order, frame))

    def type(self) -> T.DataType:
        if self.any_of("DECIMAL", "DEC", "NUMERIC"):
            size = self.until_closed(self.integer) if self.take("(") else []
            kind: T.DataType = T.DecimalType(*size)
        elif self.take("ARRAY", "<"):
            kind = self.closed(T.ArrayType(self.type()), ">")
        elif self.take("STRUCT", "<"):
            kind = self.closed(V.struct_of(self.listed(self._field)), ">")
        elif self.any_of("VARCHAR", "CHAR") and self.need("("):
            self.closed(self.integer())  # a cast ignores the length
            kind = V.STRING
        else:
            kind = _TYPES[self.any_of(*_TYPES) or self.stop()]
        return kind

    def _field(self) -> tuple[str, T.DataType]:
        name, _ = self.identifier(), self.take(":")
        return name, self.type()

    def _bound(self, open_end: str) -> int | None:
        if self.take("UNBOUNDED", open_end):
            return None
        if self.take("CURRENT", "ROW"):
            return 0
        return self.integer() * (-1 if self.take("PRECEDING") else self.need("FOLLOWING"))

    def _conjunction(self) -> Node:
        node = self._negation()
        while self.take("AND"):
            node = Call("and", [node, self._negation()])
        return node

    def _negation(self) -> Node:
        if self.any_of("NOT", "!"):
            return Call("not", [self._negation()])
        node = self._operation()
        is_a, negated = self.take("IS"), self.take("NOT")
        if is_a and self.take("DISTINCT", "FROM"):
            node, negated = Call("<=>", [node, self._operation()]), not negated
        elif is_a and (truth := self.any_of("TRUE", "FALSE")):
            node = Call("<=>", [node, literal(truth == "TRUE", V.BOOLEAN)])
        elif is_a and self.need("NULL"):
            node = Call("isnull", [node])
        elif self.take("BETWEEN"):
            low, _, high = self._operation(), self.need("AND"), self._operation()
            node = Call("and", [Call(">=", [node, low]), Call("<=", [node, high])])
        elif self.take("IN", "("):
            if self.at_query():
                node = self.closed(Subquery(self.query(), holds=node))
            else:
                node = Call("in", [node, *self.until_closed(self.expression)])
        elif like := self.any_of("LIKE", "ILIKE", "RLIKE", "REGEXP"):
            node = Call(like.lower(), [node, self._operation()])
        elif negated:
            self.stop()
        return Call("not", [node]) if negated else node

    def _operation(self, level: int = 0) -> Node:
        if level == len(_OPERATORS):
            return self._unary()
        node = self._operation(level + 1)
        while operator := self.any_of(*_OPERATORS[level]):
            name = {"||": "concat", "<>": "!="}.get(operator, operator.lower())
            node = Call(name, [node, self._operation(level + 1)])
        return node

    def _unary(self) -> Node:
        if sign := self.any_of("-", "+"):
            if sign == "-" and self.kind == "number":
                return _number(sign + self.next())
            return Call("negative" if sign == "-" else "positive", [self._unary()])
        node = self._primary()
        while step := self.any_of(".", "["):
            if step == "[":
                node = self.closed(Call("[]", [node, self.expression()]), "]")
            elif isinstance(node, Name):
                if self.take("*"):
                    return S.Star(node.parts)
                node = replace(node, parts=[*node.parts, self.identifier()])
            else:
                node = Call(".", [node, literal(self.identifier(), V.STRING)])
        return node

    def _primary(self) -> Node:
        if self.kind == "number":
            return _number(self.next())
        if self.kind == "text":
            return literal(self.text(), V.STRING)
        if word := self.any_of("NULL", "TRUE", "FALSE"):
            return literal(None, V.NULL) if word == "NULL" else literal(word == "TRUE", V.BOOLEAN)
        if self.take("*"):
            return S.Star()
        if self.take(":"):
            return self.parameters.get(self.identifier()) or self.stop()
        if self.take("CASE"):
            return self._case()
        if self.take("INTERVAL"):
            return self._interval()
        if self.take("("):
            return self.closed(Subquery(self.query()) if self.at_query() else self.expression())
        line, name = self.line, self.identifier()
        if self.kind == "text" and name.upper() in ("DATE", "TIMESTAMP"):
            return S.Cast(literal(self.text(), V.STRING), _TYPES[name.upper()])
        node = self._call(name.lower()) if self.take("(") else Name([name])
        return replace(node, line=line) if isinstance(node, Call | Name) else node

    def _case(self) -> Node:
        subject = None if self.at("WHEN") else self.expression()
        parts = []
        while self.take("WHEN"):
            test, _, then = self.expression(), self.need("THEN"), self.expression()
            parts += [Call("=", [subject, test]) if subject else test, then]
        otherwise = [self.expression()] if self.take("ELSE") else []
        return self.closed(Call("when", parts + otherwise), "END")

    def _interval(self) -> Value:
        text = self.text() if self.kind == "text" else "-" * self.take("-") + self.next()
        in_quotes = " " in text
        count, _, unit = (text if in_quotes else f"{text} {self.next()}").lower().partition(" ")
        unit = unit.removesuffix("s")
        if not re.fullmatch("-?[0-9]{1,6}", count) or unit not in _MONTHS | SECONDS:
            raise Unproven(f"INTERVAL {count} {unit}")
        if unit in _MONTHS:
            return literal(int(count) * _MONTHS[unit], V.MONTHS)
        # A date stays a date under an interval of days, and becomes a timestamp under any other.
        kind = V.DAYS if unit in ("day", "week") else V.MICROSECONDS
        return literal(int(count) * SECONDS[unit] * 10**6, kind)

    def _call(self, name: str) -> Node:
        if name == "exists" and self.at_query():
            return self.closed(Subquery(self.query(), exists=True))
        if name in ("cast", "try_cast"):
            child, _, kind = self.expression(), self.need("AS"), self.type()
            return self.closed(S.Cast(child, kind, or_null=name == "try_cast"))
        if name == "extract" or name in _WITH_A_UNIT:
            unit = literal(self.identifier(), V.STRING)
            self.need("FROM" if name == "extract" else ",")
            return Call(name, [unit, *self.until_closed(self.expression)])
        if name == "trim" and (side := self.any_of(*_TRIMS)):
            letters, _, text = self.expression(), self.need("FROM"), self.expression()
            return self.closed(Call(_TRIMS[side], [letters, text]))
        distinct = self.take("DISTINCT")
        each = self.item if name == "struct" else self._argument
        arguments = [] if self.at(")") else self.listed(each)
        for word in ("FROM", "FOR") if name in ("substring", "substr") else ():
            arguments += [self.expression()] if self.take(word) else []
        self.need(")")
        where = self.closed(self.expression()) if self.take("FILTER", "(", "WHERE") else None
        if name.startswith(("first", "last")) and self.take("IGNORE", "NULLS"):
            arguments.append(literal(True, V.BOOLEAN))
        over: Window | str | None = None
        if self.take("OVER"):
            over = self.window() if self.at("(") else self.identifier().lower()
        return Call(name, arguments, distinct, where, over)

    def _argument(self) -> Node:
        if self.at("->", skip=1):
            parameters = [self.identifier()]
        elif self.at(",", skip=2) and self.at(")", "->", skip=4) and self.take("("):
            parameters = self.until_closed(self.identifier)
        else:
            return self.expression()
        self.need("->")
        return S.Lambda(parameters, self.expression())


def _number(text: str) -> Value:
    number, suffix = re.split(r"(?<=[\d.])(?=[A-Z]*$)", text.upper())[:2]
    if suffix in ("D", "F") or ("E" in number and not suffix):
        return literal(float(number), V.FLOAT if suffix == "F" else V.DOUBLE)
    if "." not in number and suffix != "BD":
        for kind, bits, mark in [(V.BYTE, 7, "Y"), (V.SHORT, 15, "S"), (V.INT, 31, "")]:
            if suffix == mark and -(2**bits) <= int(number) < 2**bits:
                return literal(int(number), kind)
        if suffix in ("", "L") and -(2**63) <= int(number) < 2**63:
            return literal(int(number), V.LONG)
    _, figures, exponent = Decimal(number).as_tuple()
    precision = max(len(figures), -int(exponent))
    if suffix not in ("", "BD") or "E" in number or precision > V.MAX_DIGITS:
        raise Unproven(f"the number {text}")
    return literal(Decimal(number), T.DecimalType(precision, -int(exponent)))
