"""The keys of records that no layout describes, and where in their JSON the records are."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from infra.model.tables import TypeName
from job.framework.arrow_text import Vector
from job.framework.errors import JobError
from job.framework.reading.csv.header import is_figure
from job.framework.reading.json.objects import Objects, lists_within
from job.framework.reading.json.tokens import LIST, OBJECT, Tokens, opens
from job.framework.reading.names import fold, words_of
from job.framework.reading.options import ReadOptions
from job.framework.storage import StoredFile
from job.pipeline import Field

_MOST_LATE_KEYS = 500
_KEY_OF_A_PAGE = re.compile(r"(?i)(.*\.)?(data|results?|records|rows|value|hits|features)")


@dataclass
class Key:
    """What the values under one name have been, and the names within them."""

    members: dict[str, Key] = field(default_factory=dict)
    side_by_side: set[str] = field(default_factory=set)
    """Folded names that one object has in two spellings."""
    late_names: int = 0
    repeated: bool = False
    has_lists: bool = False
    has_objects: bool = False
    is_single: bool = False
    """The head has single values for it, so a later list or object is the odd one out."""

    def name(self, names: Iterable[str], *, in_head: bool = False) -> dict[str, str]:
        """Makes members of those that are new, and gives each the name of its member."""

        def key(name: str) -> str:
            return words_of(name) if fold(name) in self.side_by_side else fold(name)

        keys = {name: key(name) for name in names}
        known = {x: name for name, x in keys.items()} | {key(x): x for x in self.members}
        new = {x: Key() for x in known.values() if x not in self.members}
        late = self.late_names + (0 if in_head else len(new))
        if late <= _MOST_LATE_KEYS:  # keys without end, such as ids, are data
            self.members, self.late_names = self.members | new, late
        return {name: known[x] for name, x in keys.items() if known[x] in self.members}

    def note(self, tokens: Tokens, places: Vector, *, in_head: bool = False) -> None:
        objects = Objects(tokens, places)
        counts = Counter(map(fold, objects.names))
        if alike := [name for name in objects.names if counts[fold(name)] > 1]:
            twins = Objects(tokens, places, alike)
            self.side_by_side |= {fold(name) for name in alike if twins.find(name)[1].any()}
        names = self.name(objects.names, in_head=in_head)
        initials = tokens.first_bytes[objects.members]
        is_nested = opens(initials)
        numbers = objects.by_key({x: n for n, x in enumerate(objects.names)}.__getitem__)
        for number in np.unique(numbers[~is_nested & (initials != ord("n"))]) if in_head else ():
            if name := names.get(objects.names[number]):
                self.members[name].is_single = True
        numbers, nested = numbers[is_nested], objects.members[is_nested]
        for number in (x for x in np.unique(numbers) if objects.names[x] in names):
            member, at = self.members[names[objects.names[number]]], nested[numbers == number]
            if member.is_single and not in_head:
                continue
            if len(lists := at[tokens.first_bytes[at] == LIST]):
                member.repeated, at = True, tokens.children(lists)[0]
            member.has_lists |= LIST in tokens.first_bytes[at]
            member.has_objects |= OBJECT in tokens.first_bytes[at]
            member.note(tokens, at, in_head=in_head)

    def fields(self) -> Iterator[Field]:
        """Without those that no table can hold: lists of lists, and objects that are all empty."""
        for name, member in self.members.items():
            inner = list(member.fields())
            if not member.has_lists and (inner or not member.has_objects):
                kind: TypeName = "RECORD" if inner else "STRING"
                yield Field(name, kind, optional=True, repeated=member.repeated, fields=inner)


def record_places(tokens: Tokens, options: ReadOptions) -> Vector:
    roots, key = tokens.roots[~tokens.broken], options.records
    if not key:
        return np.asarray(roots)
    lists = Objects(tokens, roots, [key]).find(key)[0]
    return tokens.children(lists[tokens.first_bytes[lists] == LIST])[0]


def find_envelope(
    file: StoredFile,
    tokens: Tokens,
    is_document: bool,
    later: Sequence[StoredFile],
    options: ReadOptions,
) -> str | None:
    roots, envelope = tokens.roots[~tokens.broken], options.records
    if is_document and not (envelope or options.verbatim) and _is_a_frame(tokens, roots):
        raise JobError(
            f"{file.path}: it holds a whole table in one object, as pandas' to_json() writes it. "
            'Save it with orient="records". If it is one record, use --verbatim.'
        )
    lists = lists_within(tokens, roots)
    items = {key: at for key, at in lists if (tokens.first_bytes[at] == OBJECT).any()}
    if is_document and not envelope:
        # Among several documents, each may be an order with its lines. Taken whole, none is lost.
        keys = list(filter(_KEY_OF_A_PAGE.fullmatch, items)) or ([] if later else list(items))
        envelope = max(keys, key=lambda key: len(items[key]), default=None)
    if envelope and envelope not in items:
        raise JobError(f"{file.path}: it has no list of records under {envelope}.")
    return envelope


def _is_a_frame(tokens: Tokens, roots: Vector) -> bool:
    """Rows or columns under an index of numbers or dates, or the names apart from the values."""
    outer = Objects(tokens, roots)
    if set(outer.names) - {"index"} == {"columns", "data"}:
        return LIST in tokens.first_bytes[tokens.children(outer.members)[0]]
    if not outer.names or (tokens.first_bytes[outer.members] != OBJECT).any():
        return False
    levels = outer.names, Objects(tokens, outer.members).names
    return any(names and all(map(is_figure, names)) for names in levels)
