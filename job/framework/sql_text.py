"""The tokens of Spark SQL, and the tables that a query names, found without an engine.

This needs no grammar, so it also serves queries that only Apache Spark can run.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

_IN_A_COMMENT = r"(?!/\*|\*/)."
_TOKEN = re.compile(
    rf"""(?P<blank>\s+|--(?:\\\n|[^\r\n])*|/\*(?:{_IN_A_COMMENT}|/\*(?:{_IN_A_COMMENT})*\*/)*\*/)
    |(?P<text>[rR]'[^']*'|[rR]"[^"]*"|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
    |(?P<number>(?>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)(?i:BD|[LSYDF])?(?!\w))
    |(?P<word>\w+)
    |(?P<quoted>`(?:[^`]|``)*`)
    |(?P<unclosed>['"`]|/\*)
    |(?P<sign><=>|<>|[<>!=]=|\|\||->|.)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_BEGINNINGS = ("SELECT", "WITH", "FROM", "VALUES", "TABLE", "(")
_BEFORE_A_TABLE = ("FROM", "JOIN", "TABLE")
_WRITES = re.compile(r"(?:INSERT|MERGE) (?:INTO|OVERWRITE|TABLE) ")


class Token(NamedTuple):
    kind: str
    text: str
    word: str
    """The text in upper case."""
    start: int
    line: int
    inside: Sequence["Token"] = ()
    """Of an opening bracket, once brackets are paired."""

    @property
    def name(self) -> str | None:
        if self.kind == "quoted":
            return self.text[1:-1].replace("``", "`")
        return self.text if self.kind == "word" else None


class NoQuery(Exception):
    def __init__(self, cause: str, line: int) -> None:
        super().__init__(cause)
        self.line = line


def tokens_of(sql: str) -> list[Token]:
    tokens, line = [], 1
    for each in _TOKEN.finditer(sql):
        if each.lastgroup != "blank":
            tokens.append(Token(str(each.lastgroup), each[0], each[0].upper(), each.start(), line))
        line += each[0].count("\n")
    return tokens


def tables_named(sql: str) -> dict[str, int]:
    """In lower case, each with the line of its first use."""
    tokens = _paired(tokens_of(sql))
    while tokens and tokens[-1].word == ";":
        tokens.pop()
    words = [each.word for each in tokens]
    if not words or words[0] not in _BEGINNINGS or ";" in words or _WRITES.search(" ".join(words)):
        raise NoQuery("the file must hold one query. The table's write rule stores its rows", 1)
    return dict(reversed(list(_tables(tokens, set(), "SELECT"))))


def _paired(tokens: Sequence[Token]) -> list[Token]:
    levels: list[list[Token]] = [[]]
    for token in tokens:
        if token.kind == "unclosed":
            raise NoQuery(f"this {token.text} is never closed", token.line)
        if token.word == "(":
            levels[-1].append(token._replace(inside=(inside := list[Token]())))
            levels.append(inside)
        elif token.word != ")":
            levels[-1].append(token)
        elif len(levels) > 1:
            levels.pop()
        else:
            raise NoQuery("this ) closes nothing", token.line)
    if len(levels) > 1:
        raise NoQuery("this ( is never closed", levels[-2][-1].line)
    return levels[0]


def _tables(tokens: Sequence[Token], defined: set[str], clause: str) -> Iterator[tuple[str, int]]:
    """Within one pair of brackets. A name that a WITH has `defined` is no table's."""
    words, defining = ["", "", *(each.word for each in tokens), ""], ""
    for place, token in enumerate(tokens):
        earlier, previous, word, following = words[place : place + 4]
        name = (token.name or "").lower()
        begins_an_item = previous in ("", ",", *_BEFORE_A_TABLE) and earlier != "DISTINCT"
        is_source = clause == "FROM" and begins_an_item
        if word == "(":
            yield from _tables(token.inside, defined, "FROM" if is_source else "")
            if clause == "WITH" and following != "AS":
                defined = defined | {defining}
        elif previous in (".", "AS"):
            continue
        elif word == "SELECT" or (word in ("WITH", "VALUES") and (is_source or not previous)):
            clause = word
        elif clause == "WITH" and previous in ("WITH", ","):
            defining = name
        elif word in _BEFORE_A_TABLE and clause and previous not in ("DISTINCT", "SELECT", ","):
            clause = "FROM"
        elif is_source and name and following != "(" and word != "LATERAL":
            if following == "." or name not in defined:
                yield _qualified(tokens[place:]), token.line
        elif clause == "VALUES" and name and previous == "(":  # the alias after its rows
            clause = "FROM"
        elif clause == "FROM" and word in ("BY", "WINDOW", "VIEW"):  # lists of other things follow
            clause = word


def _qualified(tokens: Sequence[Token]) -> str:
    dots = len(list(takewhile(lambda each: each.word == ".", tokens[1::2])))
    return ".".join(each.name or each.text for each in tokens[: 2 * dots + 1 : 2]).lower()
