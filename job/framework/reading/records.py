"""From decoded records to typed ones, with the first problem of each bad record."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import Vector, flags, only
from job.framework.reading import dates, numbers
from job.framework.reading.conventions import Conventions, Problem, Problems
from job.framework.reading.names import Source
from job.framework.reading.values import clean_text, convert
from job.framework.schemas import arrow_type
from job.pipeline import Field, Layout

SHOWN_CHARACTERS = 200

_VALUES_AT_ONCE = 100_000
_BLANK = Problem("", None, "is blank")


@dataclass
class Records:
    """Some thousands of records under their declared names: as the file has them, or typed.

    A bad record keeps its place, with null for its bad values, so that its key still counts.
    """

    columns: dict[str, pa.Array]
    lines: Vector
    """Each record's first line, counted from the start of its split; 0 where there are none."""
    problems: Problems = field(default_factory=dict)
    absent: dict[str, Vector] = field(default_factory=dict)
    """By a field's dotted path, the records that lack its column or key."""
    unread: Vector | None = None
    """A hash of each record's other columns, for a layout that compares them."""
    text: pa.Array | None = None
    """The rows of a CSV file, as it has them."""
    doubts: set[str] = field(default_factory=set)
    """What only a second look at the whole file can settle."""
    unread_names: Sequence[str] = ()
    """Keys that no field takes, which the head need not have shown."""
    losses: dict[str, str] = field(default_factory=dict)
    """By a field's name, a note on a value that its type has cut short."""

    def __len__(self) -> int:
        return len(self.lines)

    def between(self, start: int, end: int) -> Records:
        return Records(
            {name: column[start:end] for name, column in self.columns.items()},
            self.lines[start:end],
            {int(row - start): x for row, x in self.problems.items() if start <= row < end},
            {path: rows[start:end] for path, rows in self.absent.items()},
            None if self.unread is None else self.unread[start:end],
            unread_names=self.unread_names,
            losses=self.losses,
        )


Decoding = Callable[[], Records]
"""Work on one chunk that needs no other, so that any thread can do it."""


def typed_records(raw: Records, source: Source, conventions: Conventions) -> Records:
    layout = source.layout
    rules = _Rules(source, conventions, raw.absent)
    columns, found = rules.members(layout.fields, raw.columns, len(raw), None)
    if layout.any_of and all(columns[name].null_count for name in layout.any_of):
        blank = reduce(pc.and_, (columns[name].is_null() for name in layout.any_of))
        found = within(f".{layout.any_of[0]}", _blank(blank)) | found
    absent = {
        path: rows
        for path, rows in raw.absent.items()
        if path not in source.from_folders and path.rpartition(".")[2] not in source.constants
    }
    losses = dict(_losses(layout, raw.columns, columns, conventions))
    problems = named(found) | raw.problems
    return replace(raw, columns=columns, problems=problems, absent=absent, losses=losses)


def _losses(
    layout: Layout,
    raw: Mapping[str, pa.Array],
    typed: Mapping[str, pa.Array],
    conventions: Conventions,
) -> Iterator[tuple[str, str]]:
    """Each is documented and may be meant, so it is no bad record."""
    for member in (x for x in layout.fields if x.name in raw and not x.repeated):
        name = member.name
        if member.type == "DATE" and name in (*layout.key, *layout.whole, layout.newest):
            sound = only(raw[name], flags(typed[name].is_valid()))
            if value := dates.first_with_a_time(sound, member, conventions):
                yield (
                    name,
                    (
                        f'{name} is a DATE, so "{value}" loses its time, and rows of one day may '
                        "replace each other; a TIMESTAMP would keep them apart"
                    ),
                )
        elif member.type == "NUMERIC" and (
            value := numbers.first_rounded_to_zero(raw[name], typed[name])
        ):
            yield name, f'{name} is a NUMERIC, so "{value}" is rounded to 0; a FLOAT would keep it'


def within(step: str, problems: Problems) -> Problems:
    """A problem's field grows into a path, such as `.scorers[1].goals`, from the inside out."""
    return {row: Problem(f"{step}{x.field}", x.value, x.reason) for row, x in problems.items()}


def by_list(lengths: Vector, problems: Problems) -> Problems:
    """From the problems of items to those of their lists."""
    items, offsets = np.array(sorted(problems, reverse=True), int), np.append(0, lengths.cumsum())
    rows = np.searchsorted(offsets, items, side="right") - 1
    return {
        row: problems[item]._replace(field=f"[{place}]{problems[item].field}")
        for item, row, place in zip(
            items.tolist(), rows.tolist(), (items - offsets[rows]).tolist(), strict=True
        )
    }


def named(problems: Problems) -> Problems:
    return {row: Problem(str(x.field)[1:], x.value, x.reason) for row, x in problems.items()}


def leaves(
    fields: Sequence[Field], columns: Mapping[str, pa.Array]
) -> Iterator[tuple[Field, pa.Array]]:
    """Each field that is there, at any depth, with all its values."""
    for member in fields:
        if member.name in columns:
            column = columns[member.name]
            values = column.flatten() if pa.types.is_list(column.type) else column
            yield member, values
            yield from leaves(member.fields, children(values))


def children(records: pa.Array) -> dict[str, pa.Array]:
    if not pa.types.is_struct(records.type):
        return {}
    return {
        child.name: values for child, values in zip(records.type, records.flatten(), strict=True)
    }


def lists_of(items: pa.Array, counts: Vector, null: Vector) -> pa.Array:
    offsets = np.append(0, counts.cumsum()).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, items, mask=pa.array(null) if null.any() else None)


def struct_of(columns: dict[str, pa.Array], length: int, mask: pa.Array | None = None) -> pa.Array:
    columns = columns or {"": pa.nulls(length)}  # a struct with no children has no length
    return pa.StructArray.from_arrays(list(columns.values()), list(columns), mask=mask)


def null_mask(column: pa.Array) -> pa.Array | None:
    return column.is_null() if column.null_count else None


@dataclass
class _Rules:
    source: Source
    conventions: Conventions
    absent: Mapping[str, Vector]

    def members(
        self,
        fields: Sequence[Field],
        columns: Mapping[str, pa.Array],
        length: int,
        no_record: pa.Array | None,
    ) -> tuple[dict[str, pa.Array], Problems]:
        typed: dict[str, pa.Array] = {}
        problems: Problems = {}
        converted = self._in_bulk(fields, columns, length)
        for member in fields:
            name, kind, found = member.name, arrow_type(member), Problems()
            if self.source.constants.get(name) is not None:
                column = pa.repeat(pa.scalar(self.source.constants[name], kind), length)
            elif name in converted:
                column, found = converted[name]
            elif name not in columns or pa.types.is_null(columns[name].type):
                column = pa.nulls(length, kind)
            else:
                column, found = (self._lists if member.repeated else self._single)(
                    member, columns[name]
                )
            is_outermost = fields is self.source.layout.fields
            if is_outermost and name in self.source.from_folders and name in self.absent:
                value, lacking = self.source.from_folders[name], self.absent[name]
                if isinstance(value, Problem):  # as date=latest, which matters only here
                    found = dict.fromkeys(np.flatnonzero(lacking).tolist(), value) | found
                else:
                    column = pc.if_else(lacking, pa.scalar(value, kind), column)
            if member.required and column.null_count:
                blank = column.is_null()
                found = _blank(blank if no_record is None else pc.and_not(blank, no_record)) | found
            typed[name] = column
            problems = within(f".{name}", found) | problems if found else problems
        return typed, problems

    def _in_bulk(
        self, fields: Sequence[Field], columns: Mapping[str, pa.Array], length: int
    ) -> dict[str, tuple[pa.Array, Problems]]:
        """A wide file has short columns. Those under one rule are taken end to end."""
        alike: dict[object, list[Field]] = {}
        for x in (x for x in fields if x.name in columns and not (x.fields or x.repeated)):
            written = self.conventions.date_format(x)
            rule = x.type, x.minimum, x.maximum, written, columns[x.name].type
            alike.setdefault(rule, []).append(x)
        count, converted = _VALUES_AT_ONCE // max(length, 1), dict[str, tuple[pa.Array, Problems]]()
        for members in (x for x in alike.values() if min(count, len(x)) > 1):
            for some in (members[at : at + count] for at in range(0, len(members), count)):
                values = pa.concat_arrays([columns[x.name] for x in some])
                typed, found = convert(some[0], values, self.conventions)
                for place, member in enumerate(some):
                    converted[member.name] = typed.slice(place * length, length), {}
                for at, problem in found.items():
                    converted[some[at // length].name][1][at % length] = problem
        return converted

    def _lists(self, member: Field, column: pa.Array) -> tuple[pa.Array, Problems]:
        offsets = column.offsets.to_numpy()
        items, lengths = column.values[offsets[0] : offsets[-1]], np.diff(offsets)
        typed, found = self._single(member, items)
        if typed.null_count and member.type == "STRING":  # BigQuery's lists cannot hold a null
            typed = pc.if_else(pc.and_(items.is_valid(), clean_text(items).is_null()), "", typed)
        if typed.null_count:
            found = _blank(typed.is_null()) | found
        return lists_of(typed, lengths, flags(column.is_null())), by_list(lengths, found)

    def _single(self, member: Field, column: pa.Array) -> tuple[pa.Array, Problems]:
        if not member.fields:
            return convert(member, column, self.conventions)
        mask = null_mask(column)
        typed, found = self.members(member.fields, children(column), len(column), mask)
        return struct_of(typed, len(column), mask), found


def _blank(mask: pa.Array) -> Problems:
    return dict.fromkeys(np.flatnonzero(flags(mask)).tolist(), _BLANK)
