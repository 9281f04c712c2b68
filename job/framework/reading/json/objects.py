"""Looking up keys in many JSON objects at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from job.framework.arrow_text import Vector
from job.framework.reading.json.tokens import LIST, NOWHERE, OBJECT, Tokens, opens
from job.framework.reading.names import Source, fold
from job.pipeline import Field

_ENVELOPE_DEPTH = 3
_KEYS_SEARCHED = 50


class Objects:
    """Many objects, as a table of the tokens that some of their keys have."""

    def __init__(
        self,
        tokens: Tokens,
        places: Vector,
        wanted: Iterable[str] = (),
        matched_by: Callable[[str], str] = fold,
    ) -> None:
        self.tokens, self.length, self.matched_by = tokens, len(places), matched_by
        rows = np.flatnonzero(tokens.first_bytes.take(places) == OBJECT)
        self.members, counts = tokens.children(places.take(rows))
        self.owners, self.leads = np.repeat(rows, counts), tokens.leads.take(self.members)
        folded = {fold(part) for name in wanted for part in (name, name.partition(".")[0])}
        self.keys = tokens.keys_of(self.leads)
        """By the number of the lead."""
        taken = dict.fromkeys(key for key in self.keys.values() if fold(key) in folded)
        slot_of = {key: slot for slot, key in enumerate(taken)}
        self.spellings: dict[str, dict[str, int]] = {}
        for key, slot in slot_of.items():
            self.spellings.setdefault(matched_by(key), {})[key] = slot
        cells = self.by_key(lambda key: slot_of.get(key, len(taken)) * len(places)) + self.owners
        table = np.full((len(taken) + 1) * len(places), NOWHERE)
        table[cells] = self.members
        self.table = table.reshape(len(taken) + 1, len(places))
        self.is_unread = cells >= len(taken) * len(places)
        self.doubled = np.zeros(self.table.shape, bool)
        if np.count_nonzero(self.table[:-1] >= 0) + np.count_nonzero(self.is_unread) < len(cells):
            self.doubled.flat[cells[table.take(cells) != self.members]] = True

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.keys.values()))

    def by_key(self, number: Callable[[str], int]) -> Vector:
        """Each member's."""
        table = np.zeros(len(self.tokens.lead_texts), int)
        table[list(self.keys)] = list(map(number, self.keys.values()))
        return np.asarray(table.take(self.leads))

    def key_column(self) -> pa.Array:
        """Each member's."""
        places = {name: place for place, name in enumerate(self.names)}
        return pa.array(self.names, pa.string()).take(self.by_key(places.__getitem__))

    def keys_of(self, row: int) -> list[str]:
        own = self.leads[slice(*np.searchsorted(self.owners, [row, row + 1]))]
        return [self.keys[lead] for lead in own.tolist()]

    def with_key(self, names: Iterable[str]) -> Vector:
        """The members that have one of these keys."""
        return np.flatnonzero(self.by_key(set(names).__contains__))

    def find(self, name: str, *, prefer_exact: bool = False) -> tuple[Vector, Vector]:
        """Each object's token for a key or a dotted path, and where it is given twice."""
        found, twice = np.full(self.length, NOWHERE), np.zeros(self.length, bool)
        spellings = self.spellings.get(self.matched_by(name), {})
        for slot in spellings.values():
            twice |= self.doubled[slot] | ((found >= 0) & (self.table[slot] >= 0))
            found = np.maximum(found, self.table[slot])
        if prefer_exact and name in spellings:
            exact = self.table[spellings[name]]
            found = np.where(exact >= 0, exact, found)
            twice = np.where(exact >= 0, self.doubled[spellings[name]], twice)
        outer, _, inner = name.partition(".")
        if inner and self.matched_by(outer) in self.spellings:
            parents, twice_outside = self.find(outer)
            deeper, twice_inside = Objects(self.tokens, parents, [inner]).find(inner)
            found, twice = np.where(found >= 0, found, deeper), twice | twice_outside | twice_inside
        return found, twice

    def paths(self, fields: Sequence[Field], source: Source) -> list[str]:
        """The keys, and those of the fields' dotted paths that lead somewhere."""
        dotted = [name for member in fields for name in source.candidates(member) if "." in name]
        return [*self.names, *(name for name in dotted if (self.find(name)[0] >= 0).any())]


def lists_within(tokens: Tokens, places: Vector, prefix: str = "") -> Iterator[tuple[str, Vector]]:
    """The paths at which these objects hold lists, each with the lists' items."""
    objects = Objects(tokens, places)
    nested = objects.members[opens(tokens.first_bytes[objects.members])]
    for name in [*dict.fromkeys(tokens.keys_of(tokens.leads[nested]).values())][:_KEYS_SEARCHED]:
        values = objects.members[objects.with_key([name])]
        if len(lists := values[tokens.first_bytes[values] == LIST]):
            yield f"{prefix}{name}", tokens.children(lists)[0]
        elif prefix.count(".") + 1 < _ENVELOPE_DEPTH:
            yield from lists_within(tokens, values, f"{prefix}{name}.")
