"""Which of a file's columns or keys each field comes from, and what the user said about it."""

from __future__ import annotations

import argparse
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from urllib.parse import unquote

import pyarrow as pa

from job.framework.errors import JobError, UsageError
from job.framework.reading.conventions import Conventions, Problem
from job.framework.reading.options import ReadOptions, date_format
from job.framework.reading.values import convert
from job.framework.terminal import one_line
from job.pipeline import Field, Input, Layout

MONEY_WORDS = {"price", "amount", "cost", "revenue", "fee", "tax", "salary", "balance", "fare"}
MONEY_WORDS |= {"discount", "profit", "subtotal", "usd", "eur", "gbp", "payment", "wage"}

_SEPARATORS = re.compile(r"[\s_\-\ufeff]+")
_LISTED_COLUMNS = 40
_FOLDER_NULL = "__HIVE_DEFAULT_PARTITION__"


@lru_cache(maxsize=1 << 16)
def fold(name: str) -> str:
    """`teamName`, ` TEAMNAME ` and `team_name` are one name."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name)).casefold()


def words_of(name: str) -> str:
    """Finer than `fold`: `User Name` is `user_name`, and not `username`."""
    return "_".join(filter(None, map(fold, _SEPARATORS.split(name))))


def listed(names: Iterable[str]) -> str:
    shown = [one_line(name.strip(), 40) for name in names if name.strip()]
    return ", ".join(shown[:_LISTED_COLUMNS]) + (", …" if len(shown) > _LISTED_COLUMNS else "")


def folder_values(path: str) -> dict[str, str]:
    """What its `name=value` folders say."""
    folders = path.encode(errors="replace").decode().split("/")[:-1]
    pairs = (unquote(each).partition("=") for each in folders if "=" in each)
    return {name: "" if text == _FOLDER_NULL else text for name, _, text in pairs}


@dataclass(frozen=True)
class Source:
    """An input as the user asked for it to be read."""

    layouts: Sequence[Layout]
    """Those that the files may have. Once the first file has chosen, there is one."""
    options: ReadOptions = field(default_factory=ReadOptions)
    conventions: Conventions = field(default_factory=Conventions)
    headers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    insisted: frozenset[str] = frozenset()
    """Fields that must come from their `headers`. Others fall back on their own name."""
    constants: Mapping[str, object] = field(default_factory=dict)
    from_folders: Mapping[str, object] = field(default_factory=dict)
    """Values, or their Problems, for the fields that one file has no column for."""

    @property
    def layout(self) -> Layout:
        return self.layouts[0]

    @property
    def compares_unread(self) -> bool:
        """Two parts of a whole, such as two matches, may differ only where no field reads."""
        return bool(self.layout.whole and self.layout.key)

    @cached_property
    def _contested(self) -> set[str]:
        nested = (x.fields for layout in self.layouts for x in layout.all_fields() if x.fields)
        siblings = [*(layout.fields for layout in self.layouts), *nested]
        counts = (Counter(fold(member.name) for member in each) for each in siblings)
        return {name for each in counts for name, count in each.items() if count > 1}

    def key(self, name: str) -> str:
        """What names are matched by. Separators count only between fields like q2_1 and q21."""
        return words_of(name) if fold(name) in self._contested else fold(name)

    def with_layout(self, layout: Layout) -> Source:
        return replace(self, layouts=[layout])

    def for_file(self, path: str) -> Source:
        """With what the path says: its name=value folders, and `_file` and `_path`."""
        named = {self.key(name): text for name, text in folder_values(path).items()}
        own = {"_file": path.rpartition("/")[2], "_path": path}
        constants, from_folders = dict(self.constants), {}
        for member in (member for layout in self.layouts for member in layout.fields):
            wanted = [] if member.fields or member.repeated else self.candidates(member)
            if texts := [own[each] for each in wanted if each in own]:
                constants[member.name] = value = self._from_path(member, texts[0])
                if isinstance(value, Problem):
                    raise JobError(f"{value._replace(field=member.name).describe()}.")
            elif texts := [
                named[key] for key in map(self.key, wanted if named else ()) if key in named
            ]:
                from_folders[member.name] = self._from_path(member, texts[0])
        return replace(self, constants=constants, from_folders=from_folders)

    def _from_path(self, member: Field, text: str) -> object:
        if (key := (repr(member), text)) not in self._path_values:
            self._path_values[key] = self._converted(member, text)
        return self._path_values[key]

    @cached_property
    def _path_values(self) -> dict[tuple[str, str], object]:
        """Thousands of files share a few folders."""
        return {}

    def _converted(self, member: Field, text: str) -> object:
        """A program wrote the folder's name, perhaps not as the file's own values are written."""
        column = pa.array([text.encode(errors="replace").decode()])
        for conventions in (Conventions(missing=self.conventions.missing), self.conventions):
            typed, problems = convert(member, column, conventions)
            if not problems:
                return typed[0].as_py()
        return problems[0]._replace(reason=f"in the file's path {problems[0].reason}")

    def candidates(self, member: Field) -> list[str]:
        if member.name in self.constants:
            return []
        own = [] if member.name in self.insisted else [member.name, *member.aliases]
        return [*self.headers.get(member.name, ()), *own]

    def match(self, fields: Sequence[Field], names: Sequence[str]) -> dict[str, int]:
        """The place in `names` of each field that is there."""
        by_name: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            by_name.setdefault(self.key(name), []).append(place)
        places = {}
        for member in fields:
            for wanted in self.candidates(member):
                found = by_name.get(self.key(wanted), [])
                if len(found) > 1 and wanted in self.headers.get(member.name, ()):
                    found = [place for place in found if names[place].strip() == wanted] or found
                if len(found) > 1:
                    raise AmbiguousName(member.name, [names[place] for place in found], found)
                if found:
                    places[member.name] = found[0]
                    break
        return places

    def recognised(self, fields: Sequence[Field], names: Iterable[str]) -> list[str]:
        keys = set(map(self.key, names))
        return [x.name for x in fields if keys.intersection(map(self.key, self.candidates(x)))]

    def best_layout(self, names: Sequence[str]) -> Layout:
        return max(self.layouts, key=lambda layout: len(self.recognised(layout.fields, names)))

    def suffices(self, names: Sequence[str]) -> bool:
        """Whether these are the columns of some layout."""
        found = ((layout, self.recognised(layout.fields, names)) for layout in self.layouts)
        return any(present and not self.absent(layout, present) for layout, present in found)

    def needs(self, member: Field) -> bool:
        if member.name in self.constants or member.name in self.from_folders:
            return False
        return not member.optional or member.name in self.insisted

    def absent(self, layout: Layout, present: Iterable[str]) -> list[Field]:
        """The fields that a file must have and does not."""
        have = {*present, *self.constants, *self.from_folders}
        lacks_all = not have.intersection(layout.any_of)
        return [
            member
            for member in layout.fields
            if member.name not in have
            and (self.needs(member) or (lacks_all and member.name in layout.any_of[:1]))
        ]

    def missing_error(
        self, absent: Sequence[Field], found: Iterable[str], *, sparse: bool = False
    ) -> JobError:
        wanted = ", ".join(self.candidates(member)[0] for member in absent)
        first = absent[0].name
        is_plain = not (absent[0].required or absent[0].optional or first in self.insisted)
        return JobError(
            f"no column for {wanted}. Found: {listed(found) or 'none'}.\n"
            f"Name the column with --column {first}=HEADER, or give a constant with "
            f"--set {first}=VALUE (empty for none)."
            + (" If only later records have the key, use --verbatim." if sparse else "")
            + f'\nIf only some files have it, declare Field("{first}", ..., optional=True).'
            * is_plain
        )


class AmbiguousName(JobError):
    def __init__(self, name: str, spellings: Sequence[str], places: Sequence[int]) -> None:
        super().__init__(
            f"{name} is given more than once, as {listed(spellings)}. Rename one or, "
            f"if they are spelled differently, choose with --column {name}=HEADER."
        )
        self.name, self.places = name, places


def sources_for(inputs: Sequence[Input], options: ReadOptions) -> dict[str, Source]:
    """--set and --column bind the first input that has the field; to others --column is a hint."""
    fields = {each.name: _fields_by_name(each) for each in inputs}
    named = {
        "--column": options.column,
        "--set": options.set,
        "--date-format-of": options.date_format_of,
    }
    for flag, pairs in named.items():
        for name, _ in pairs:
            if not any(fold(name) in known for known in fields.values()):
                names = dict.fromkeys(f.name for known in fields.values() for f in known.values())
                raise UsageError(f"{flag} {name}: no such field. The fields: {', '.join(names)}.")
    sources: dict[str, Source] = {}
    taken: set[str] = set()
    for each in inputs:
        flagged = [x for x in each.layouts if x.flag and x.flag.name in options.flags]
        layouts = flagged or [layout for layout in each.layouts if not layout.flag]
        own = replace(options, header=None, records=None, sheet=None) if sources else options
        sources[each.name] = _source(layouts, fields[each.name], taken, own)
        taken |= fields[each.name].keys()
    return sources


def _fields_by_name(each: Input) -> dict[str, Field]:
    members = [member for layout in each.layouts for member in layout.all_fields()]
    aliases = {fold(name): member for member in members for name in member.aliases}
    names = {fold(member.name): member for member in members}
    names |= {words_of(member.name): member for member in members}
    return names | {alias: member for alias, member in aliases.items() if alias not in names}


def _named(own: Mapping[str, Field], name: str) -> Field | None:
    return own.get(words_of(name)) or own.get(fold(name))


def _source(
    layouts: Sequence[Layout], own: dict[str, Field], taken: set[str], options: ReadOptions
) -> Source:
    conventions = Conventions.given(options, _date_formats(own, options))
    headers: dict[str, tuple[str, ...]] = {}
    for name, header in options.column:
        if member := _named(own, name):
            headers[member.name] = (*headers.get(member.name, ()), header)
    constants = {
        member.name: _constant(member, value.strip(), conventions)
        for name, value in options.set
        if (member := _named(own, name)) and fold(name) not in taken
    }
    insisted = frozenset(name for name in headers if fold(name) not in taken)
    return Source(layouts, options, conventions, headers, insisted, constants)


def _date_formats(own: dict[str, Field], options: ReadOptions) -> dict[str, str]:
    formats = {x.name: x.date_format or options.date_format for x in own.values()}
    formats |= {x.name: how for name, how in options.date_format_of if (x := _named(own, name))}
    try:
        checked = {each: date_format(each) for each in set(formats.values()) if each}
    except argparse.ArgumentTypeError as error:
        raise JobError(f"A field's date_format {error}.") from None
    return {name: checked[each] for name, each in formats.items() if each}


def _constant(member: Field, text: str, conventions: Conventions) -> object:
    if not text:
        return None
    if member.fields or member.repeated:
        raise UsageError(f"--set {member.name}: a list or record can only be set to nothing.")
    typed, problems = convert(member, pa.array([text]), conventions)
    if problems:
        raise UsageError(f"--set {member.name}: {text!r} {problems[0].reason}.")
    return typed[0].as_py()
