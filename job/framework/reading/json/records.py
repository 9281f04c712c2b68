"""From JSON's tokens to columns of text under the declared names."""

import json
from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import Vector, cut, flags, joined, matches
from job.framework.reading import keys
from job.framework.reading.conventions import Problem, Problems
from job.framework.reading.json import values as json_values
from job.framework.reading.json.objects import Objects
from job.framework.reading.json.tokens import END, LIST, MAX_DEPTH, OBJECT, QUOTE, Tokens, opens
from job.framework.reading.names import Source, fold, listed
from job.framework.reading.options import DATE_UNITS
from job.framework.reading.records import SHOWN_CHARACTERS, by_list, lists_of, struct_of, within
from job.framework.reading.values import MOMENT_TYPES, NUMBER_TYPES, convert
from job.pipeline import Field, Layout

ABSENT_BESIDE = "is absent beside the unknown key"


class Binding:
    """Fills fields from the objects at `roots`. Without `extras`, it learns them as it goes."""

    def __init__(
        self,
        tokens: Tokens,
        roots: Vector,
        source: Source,
        extras: frozenset[str] | None,
        mark_numbers: bool,
    ) -> None:
        self.tokens, self.roots, self.source = tokens, roots, source
        self.is_learning = extras is None
        self.extras = set(extras or ())
        """Keys that the head has shown to come and go harmlessly, the fields' own too. Folded."""
        self.mark_numbers = mark_numbers
        self.absent: dict[str, Vector] = {}
        self.located: dict[str, tuple[Field, Vector]] = {}
        self.met_strangers = False
        self.unread: list[str] = []
        self.unread_hashes: Vector | None = None

    def members(
        self, fields: Sequence[Field], places: Vector, prefix: str = ""
    ) -> tuple[dict[str, pa.Array], Problems]:
        wanted = [name for member in fields for name in self.source.candidates(member)]
        objects = Objects(self.tokens, places, wanted, self.source.key)
        is_object = self.tokens.first_bytes.take(places) == OBJECT
        columns, problems, lacking = {}, Problems(), {}
        for member in (each for each in fields if each.name not in self.source.constants):
            at, doubled = self._locate(member, objects)
            self.located[prefix + member.name] = member, at
            columns[member.name], found = self.column(member, at, prefix + member.name)
            problems = within(f".{member.name}", found | doubled) | problems
            if (absent := is_object & (at < 0)).any():
                lacking[member.name] = absent
                self.absent[prefix + member.name] = (
                    self._owners(places[absent]) if prefix else absent
                )
        known = [*wanted, *(x.name for x in fields if x.name in self.source.constants)]
        folded = {fold(part) for name in known for part in (name, name.partition(".")[0])}
        unknown = [name for name in objects.names if fold(name) not in folded]
        self.unread += [prefix + name for name in unknown]
        if self.is_learning or any(self.source.needs(x) and x.name in lacking for x in fields):
            problems = (
                self._judge_unknown_keys(fields, objects, unknown, lacking, prefix) | problems
            )
        if not prefix and self.source.compares_unread and objects.is_unread.any():
            self.unread_hashes = self._hash_unread(objects)
        return columns, problems

    def column(self, member: Field, at: Vector, path: str) -> tuple[pa.Array, Problems]:
        if not member.repeated:
            return self._single(member, at, path)
        is_list = self.tokens.first_bytes.take(at) == LIST
        items, counts = self.tokens.children(at[is_list])
        lengths = np.zeros(len(at), int)
        lengths[is_list] = counts
        values, found = self._single(member, items, path)
        misfits = self._misfits(at, ~is_list, "is not a list")
        return lists_of(values, lengths, ~is_list), by_list(lengths, found) | misfits

    def _single(self, member: Field, at: Vector, path: str) -> tuple[pa.Array, Problems]:
        first = self.tokens.first_bytes.take(at)
        if member.fields:
            columns, found = self.members(member.fields, at, f"{path}.")
            other = first != OBJECT
            misfits = self._misfits(at, other, "is not an object")
            return struct_of(
                columns, len(at), pa.array(other) if other.any() else None
            ), found | misfits
        text, starts, ends = (
            self.tokens.text,
            self.tokens.starts.take(at),
            self.tokens.ends.take(at),
        )
        nested, quoted = opens(first), first == QUOTE
        problems = self._misfits(at, nested, "is not a single value")
        null = nested | (first == END) | json_values.nulls(text, starts, ends, first)
        column, bare = json_values.unquoted(text, starts, ends, quoted, null), ~(quoted | null)
        written = member.type in MOMENT_TYPES and self.source.conventions.date_format(member)
        if member.type == "STRING" and bare.any():  # any other type has a rule that is stricter
            bare &= ~matches(column, json_values.LITERAL)
            problems |= self._misfits(at, bare, "is not valid JSON")
        elif self.mark_numbers and (member.type in NUMBER_TYPES or written in DATE_UNITS):
            # With an exponent, a point is a decimal mark whichever one quoted numbers have.
            bare &= matches(column, r"^-?\d+\.\d+$")
            column = pc.if_else(bare, joined(column, "e0"), column)
        column, unsound = json_values.unescaped(column)
        reason = "holds half of a character, or a bad escape"
        return column, problems | self._misfits(at, unsound, reason)

    def _owners(self, places: Vector) -> Vector:
        rows = np.zeros(len(self.roots), bool)
        rows[np.searchsorted(self.roots, places, side="right") - 1] = True
        return rows

    def _misfits(self, at: Vector, suspect: Vector, reason: str) -> Problems:
        """For the suspects that are neither absent nor null."""
        if not suspect.any():
            return {}
        rows, tokens = np.flatnonzero(suspect & (at >= 0)), self.tokens
        texts = cut(tokens.text, tokens.starts[at[rows]], tokens.ends[at[rows]])
        given = flags(pc.not_equal(texts, "null"))
        shown = (
            {"{": "{…}", "[": "[…]"}.get(x, x.strip('"')[:SHOWN_CHARACTERS])
            for x in pc.filter(texts, given).to_pylist()
        )
        return {
            row: Problem("", text, reason)
            for row, text in zip(rows[given].tolist(), shown, strict=True)
        }

    def _locate(self, member: Field, objects: Objects) -> tuple[Vector, Problems]:
        at, problems = None, Problems()
        for name in self.source.candidates(member):
            found, twice = objects.find(
                name, prefer_exact=name in self.source.headers.get(member.name, ())
            )
            for row in np.flatnonzero(twice if at is None else twice & (at < 0)).tolist():
                spelled = listed(x for x in objects.keys_of(row) if fold(x) == fold(name)) or name
                problems[row] = Problem("", None, f"is given more than once, as {spelled}")
            at = found if at is None else np.where(at >= 0, at, found)
        assert at is not None
        return at, problems

    def _judge_unknown_keys(
        self,
        fields: Sequence[Field],
        objects: Objects,
        unknown: list[str],
        lacking: dict[str, Vector],
        prefix: str,
    ) -> Problems:
        """JSON may leave a key out. That is an error when an unknown key could stand in for it."""
        source = self.source
        needed = [x for x in fields if source.needs(x) and x.name in lacking]
        if self.is_learning and len(objects.members):
            self._require_keys(fields, objects, unknown, prefix)
            self._learn_extras(objects, unknown, {x.name: lacking[x.name] for x in needed})
        strangers = [name for name in unknown if fold(name) not in self.extras]
        problems = {}
        for member in () if source.options.verbatim or not strangers else reversed(needed):
            self.met_strangers = True
            found = objects.with_key(strangers)
            found = found[lacking[member.name][objects.owners[found]]]
            alike = objects.with_key(x for x in strangers if _resembles(x, member.name))
            suspect = np.isin(found, alike)
            # The items of a list differ by nature, as a goalkeeper does from a striker.
            if not prefix:
                suspect |= self._could_be(member, objects.members[found])
            for index in found[suspect].tolist():
                key = listed([objects.keys[objects.leads[index]]])
                reason = f"{ABSENT_BESIDE} {key} (see --column, or --verbatim)"
                problems[int(objects.owners[index])] = Problem(f".{member.name}", None, reason)
        return problems

    def _could_be(self, member: Field, at: Vector) -> Vector:
        """Which of these values may be the field's, under another name."""
        if member.repeated or member.fields:
            return np.asarray(self.tokens.first_bytes[at] == (LIST if member.repeated else OBJECT))
        if fold(member.name) in self.extras:
            return np.zeros(len(at), bool)
        typed, refused = convert(member, self._single(member, at, "")[0], self.source.conventions)
        in_doubt = [row for row, problem in refused.items() if "--d" in problem.reason]
        return flags(typed.is_valid()) | np.isin(np.arange(len(at)), in_doubt)

    def _require_keys(
        self, fields: Sequence[Field], objects: Objects, unknown: list[str], prefix: str
    ) -> None:
        layout = Layout(fields=fields) if prefix else self.source.layout
        present = self.source.recognised(fields, objects.paths(fields, self.source))
        in_doubt = bool(unknown) and not self.source.options.verbatim
        absent = [
            member
            for member in self.source.absent(layout, present)
            if in_doubt or member.name in self.source.insisted
        ]
        if absent:
            raise self.source.missing_error(absent, objects.names, sparse=True)

    def _learn_extras(
        self, objects: Objects, unknown: list[str], lacking: dict[str, Vector]
    ) -> None:
        """Keys that stand beside all the needed ones, or that come and go among such records."""
        whole = np.bincount(objects.owners, minlength=objects.length) > 0
        for rows in lacking.values():
            whole &= ~rows

        def names(members: Vector) -> set[str]:
            return set(self.tokens.keys_of(objects.leads[members]).values())

        beside = names(whole[objects.owners])
        # An object with no field's key, such as a page's count, is not one of such records.
        is_record = np.bincount(objects.owners, ~objects.is_unread, objects.length) > 0
        is_record[np.flatnonzero(whole).max(initial=0) :] = False
        among = names(is_record[objects.owners])
        self.extras.update(
            fold(name)
            for name in unknown
            if name in beside or (name in among and not any(_resembles(name, x) for x in lacking))
        )
        clear = np.ones(objects.length, bool)
        strangers = objects.with_key(x for x in unknown if fold(x) not in self.extras)
        clear[objects.owners[strangers]] = False
        self.extras.update(fold(name) for name, rows in lacking.items() if (rows & clear).any())

    def _hash_unread(self, objects: Objects) -> Vector:
        tokens, members = self.tokens, objects.members[objects.is_unread]
        outermost = np.flatnonzero(tokens.depths <= tokens.depths[members[0]])
        last = outermost[np.searchsorted(outermost, members, side="right")] - 1
        names = pc.filter(objects.key_column(), objects.is_unread)
        values = cut(tokens.text, tokens.starts[members], tokens.ends[last])
        hashes = np.zeros(objects.length, np.uint64)
        np.add.at(hashes, objects.owners[objects.is_unread], keys.row_hashes([names, values]))
        return hashes


def explain_broken(text: str) -> str:
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        return f"is not valid JSON: {error.msg.removesuffix(' at')}"
    except RecursionError:
        pass
    return f"is nested deeper than the limit of {MAX_DEPTH} levels"


def _resembles(key: str, name: str) -> bool:
    return SequenceMatcher(None, fold(key), fold(name)).ratio() >= 0.6
