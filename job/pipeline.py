"""What a module in job/pipelines declares: its inputs, its transform and its table."""

from __future__ import annotations

import inspect
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, cast

from infra.model.tables import (
    DECLARABLE_TYPES,
    Append,
    Merge,
    Replace,
    Snapshot,
    Table,
    TypeName,
    require_valid,
)
from infra.model.tables import Column as TableColumn

if TYPE_CHECKING:  # a run with nothing to do never imports PySpark
    from pyspark.sql import Column, DataFrame

POSITION = "_position"
"""The column that orders records as the files list them. Only a layout's `shape` sees it."""

REFUSAL = "REFUSED<<"

COMMAND_OPTIONS = frozenset(
    """
    all allow-loss brief-to bundle cluster column container-image date date-format date-format-of
    decimal dry-run encoding engine engine-setup ephemeral-cluster from full-refresh header help
    is-sample jar json label left-out master max-executors max-rejects missing no-wait package
    pipeline pipeline-run preview property publish-only quote-escape records rejects release
    replace-day report-to repository sample scratch set sheet source source-dataset table-id
    time-limit to verbatim verbose workers
    """.split()  # noqa: SIM905
)
"""An input or a flag is an option too, so it may have none of these names."""


@dataclass(frozen=True)
class Field:
    """One value of an input record."""

    name: str
    type: TypeName
    required: bool = False
    """A record without this value is a bad record."""
    optional: bool = False
    """A file may lack the column altogether."""
    repeated: bool = False
    minimum: int | None = None
    maximum: int | None = None
    aliases: Sequence[str] = ()
    """Other names that the column goes by, or paths such as "quote.price".

    "_file" gives the name of the file that a record is in, and "_path" its path.
    """
    fields: Sequence[Field] = ()
    date_format: str | None = None
    """How this DATE or TIMESTAMP is written: any value of --date-format, which it overrides."""

    def __post_init__(self) -> None:
        require_valid(f"Field {self.name}", self._problems())

    def _problems(self) -> Iterator[str]:
        if self.type not in DECLARABLE_TYPES:
            yield f"type {self.type} is not one of {', '.join(DECLARABLE_TYPES)}"
        if (self.type == "RECORD") != bool(self.fields):
            yield "a RECORD, and only a RECORD, has fields"
        if self.minimum is not None and self.maximum is not None and self.minimum > self.maximum:
            yield "its minimum is above its maximum"
        if isinstance(self.aliases, str):
            yield f'aliases is a list: write ["{self.aliases}"]'
        yield from _repeats(member.name for member in self.fields)


@dataclass(frozen=True)
class Flag:
    name: str
    help: str

    def __post_init__(self) -> None:
        require_valid(f"Flag {self.name}", _option_problems(self.name))


@dataclass(frozen=True, kw_only=True)
class Layout:
    """One way that an input's records are laid out in a file."""

    fields: Sequence[Field]
    key: Sequence[str] = ()
    """Records that repeat the key count once if equal, and are all bad otherwise."""
    newest: str | None = None
    """Of records that share the key, the one with the highest value of this field is kept."""
    whole: Sequence[str] = ()
    """Records that share these fields are parts of one whole: a bad one withholds them all."""
    any_of: Sequence[str] = ()
    """Optional fields of which a file, and each record, must have at least one."""
    shape: Callable[[DataFrame], DataFrame] | None = None
    """Turns these records into those of the input's first layout."""
    shape_by: str | None = None
    """What `shape` groups by, in SQL. With it, the embedded engine need not hold all records."""
    flag: Flag | None = None
    """The layout is used when, and only when, this option is given."""
    conflict_hint: str = ""
    pairs: bool = False
    """The two fields may also come as one JSON object, of first field to second."""

    def __post_init__(self) -> None:
        require_valid("The layout", self._problems())

    def _problems(self) -> Iterator[str]:
        names = [member.name for member in self.fields]
        if not names:
            yield "it has no fields"
        yield from _repeats(names)
        for role, listed in {"key": self.key, "whole": self.whole, "any_of": self.any_of}.items():
            if isinstance(listed, str):
                yield f'{role} is a list: write ["{listed}"]'
                continue
            for name in listed:
                if name not in names:
                    yield f"{role} names {name}, which is none of its fields: {', '.join(names)}"
        plain = [each.name for each in self.fields if not each.repeated and not each.fields]
        if self.newest and not (self.key and self.newest in plain):
            yield "newest needs a key, and must name a field that is no list and no RECORD"
        if self.pairs and len(names) != 2:
            yield "pairs needs exactly two fields"

    def all_fields(self) -> Iterator[Field]:
        pending = list(self.fields)
        for member in pending:
            pending.extend(member.fields)
            yield member


class Input:
    """A set of files. `name` is its option; a file's columns choose among its layouts."""

    def __init__(self, name: str, *layouts: Layout, help: str = "", optional: bool = False) -> None:
        problems = list(_option_problems(name))
        if not layouts or not all(isinstance(layout, Layout) for layout in layouts):
            problems.append("it needs one Layout or more, each as an argument of its own")
        require_valid(f"Input {name}", problems)
        self.name = name
        self.layouts = layouts
        self.help = help
        self.optional = optional


def layout_of(table: Table, fields: Sequence[Field] = ()) -> Layout:
    """Files that have the table's columns. Each of `fields` replaces the one of its name."""
    own, write = {member.name: member for member in fields}, table.write
    return Layout(
        fields=[own.get(column.name) or _field_of(column) for column in table.columns],
        key=write.columns if isinstance(write, Merge) else (),
        newest=write.newest if isinstance(write, Merge) else None,
        whole=write.by if isinstance(write, Replace) else (),
    )


def _field_of(column: TableColumn) -> Field:
    return Field(
        column.name,
        cast(TypeName, column.type),
        required=column.mode == "REQUIRED",
        repeated=column.repeated,
        fields=[_field_of(child) for child in column.fields],
    )


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    table: Table
    inputs: Sequence[Input | Table] = ()
    """Files, and tables of the warehouse. If the first is files, it is named "input"."""
    transform: Callable[..., DataFrame] | None = None
    """Takes a DataFrame per input, in order, and the `run_time` column if it names it.

    With no inputs and no transform, files that have the table's columns are loaded as they are.
    """
    fields: Sequence[Field] = ()
    """For such a load: how to read those columns whose files have another name or form for them."""
    incremental: bool = False
    """Of its first input, only the files that are new or have changed are read."""
    count_nulls: Mapping[str, str] = field(default_factory=dict)
    """Output columns whose nulls the summary counts, each with its label."""
    name: str = ""
    """Set from the module's name when the pipeline is found."""

    def __post_init__(self) -> None:
        require_valid("The pipeline", self._problems())

    def _problems(self) -> Iterator[str]:
        if not isinstance(self.table, Table):
            yield "table must be a Table of infra/tables.py"
            return
        if not all(isinstance(each, Input | Table) for each in self.inputs):
            yield "each input must be an Input, or a Table of infra/tables.py"
            return
        if self.inputs and isinstance(self.inputs[0], Input) and self.inputs[0].name != "input":
            yield 'its first input must be named "input"'
        yield from _repeats(each.name for each in [*self.options, *self.tables])
        if self.incremental and not self._starts_with_files:
            yield 'incremental is about files, so its first input must be an Input, named "input"'
        if self.incremental and isinstance(self.table.write, Snapshot):
            yield "it is incremental, so a Snapshot() would keep only the newest files' rows"
        columns = [column.name for column in self.table.columns]
        for role, names in (
            ("count_nulls", self.count_nulls),
            ("fields", [f.name for f in self.fields]),
        ):
            for name in names:
                if name not in columns:
                    yield f"{role} names {name}, which is no column of {self.table.name}"
        if self.transform is None:
            if self.inputs:
                yield "with inputs it needs a transform; with neither, it loads the table's columns"
            return
        if self.fields:
            yield "fields is for a pipeline with no transform; give its Input a Layout instead"
        try:
            inspect.signature(self.transform).bind(*self.arguments, **self._clock(None))
        except TypeError as error:
            yield f"its transform must take a DataFrame for each input, in order: {error}"

    @cached_property
    def arguments(self) -> Sequence[Input | Table]:
        """`inputs`, or for a plain load the one that it implies."""
        if self.transform is None:
            return [Input("input", layout_of(self.table, self.fields))]
        return self.inputs

    @property
    def files(self) -> list[Input]:
        return [each for each in self.arguments if isinstance(each, Input)]

    @property
    def takes_files_once(self) -> bool:
        """Whether it passes over those files of its first input that the table has been given."""
        once = self.incremental or isinstance(self.table.write, Append)
        return once and self._starts_with_files

    @property
    def takes_run_time(self) -> bool:
        return bool(self.transform and "run_time" in inspect.signature(self.transform).parameters)

    @property
    def _starts_with_files(self) -> bool:
        return any(isinstance(each, Input) for each in self.arguments[:1])

    @property
    def tables(self) -> list[Table]:
        return [each for each in self.inputs if isinstance(each, Table)]

    @property
    def needs(self) -> list[Table]:
        """The tables that it reads, or that its checks refer to."""
        return list(
            {each.name: each for each in self.tables + self.table.referenced_tables}.values()
        )

    @property
    def flags(self) -> list[Flag]:
        flags = [layout.flag for each in self.files for layout in each.layouts]
        return list(dict.fromkeys(filter(None, flags)))

    @property
    def options(self) -> list[Input | Flag]:
        return [*self.files, *self.flags]

    def output(self, frames: Sequence[DataFrame], run_time: Column | str) -> DataFrame:
        return self.transform(*frames, **self._clock(run_time)) if self.transform else frames[0]

    def _clock(self, run_time: object) -> dict[str, object]:
        return {"run_time": run_time} if self.takes_run_time else {}


def refuse(*message: Column | str) -> Column:
    """A value that fails the run with this message. Use it inside `F.when`."""
    from pyspark.sql import functions as F

    parts = [F.lit(part) if isinstance(part, str) else part.cast("string") for part in message]
    return F.raise_error(F.concat(F.lit(REFUSAL), *parts, F.lit(">>")))


def _option_problems(name: str) -> Iterator[str]:
    if not re.fullmatch(r"[^\W\d_][\w-]*", name):
        yield "it becomes an option, so its name is letters, digits, _ and -"
    if name.replace("_", "-") in COMMAND_OPTIONS:
        yield f"the commands have an option --{name} of their own; choose another name"


def _repeats(names: Iterable[str]) -> Iterator[str]:
    return (f"{name} is declared twice" for name, count in Counter(names).items() if count > 1)
