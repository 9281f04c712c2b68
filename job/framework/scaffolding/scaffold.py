"""A new table's files. All is tried in memory first, so a failure leaves the project as it was."""

import importlib
import keyword
import re
import shlex
import sys
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from infra.model import Column, Merge, Snapshot, Table
from infra.model.settings_file import CHECKOUT
from infra.model.tables import DECLARABLE_TYPES, LEGAL_NAME
from job.framework.cli.arguments import as_arguments
from job.framework.cli.display import print_table
from job.framework.destinations.text import json_lines_blocks
from job.framework.engines.choice import Engines
from job.framework.errors import JobError, UsageError
from job.framework.graph import select
from job.framework.in_process import Memory, run_given, run_pipeline
from job.framework.options import RunOptions
from job.framework.plans.contract import output_columns, require_fit
from job.framework.progress import progress_bar
from job.framework.project import all_pipelines, load_tables, pipeline_names, sample_inputs
from job.framework.reading.conventions import Conventions
from job.framework.reading.names import fold, words_of
from job.framework.reading.options import ReadOptions
from job.framework.reading.untyped import all_records
from job.framework.running.runner import empty_plans
from job.framework.scaffolding import source_code
from job.framework.scaffolding.guessing import guess_fields, legal_names, missing_marks
from job.framework.scaffolding.source_code import Step
from job.framework.scaffolding.survey import Survey
from job.framework.schemas import NUMERIC, NUMERIC_DIGITS, NUMERIC_SCALE
from job.framework.sql_file import Query, parse_query
from job.framework.sql_text import tokens_of
from job.framework.terminal import counted, one_line, printable
from job.pipeline import Field, Pipeline, layout_of

TABLES = "infra/tables.py"
_SAMPLE_ROWS = 10


@dataclass
class Draft:
    table: Table
    files: dict[str, str]
    """Their text, by their path in the project."""
    remarks: Mapping[str, str] = field(default_factory=dict)
    """By column."""
    advice: list[str] = field(default_factory=list)


def scaffold(name: str, source: str, key: Sequence[str], reading: Mapping[str, Any]) -> None:
    is_query = source.lower().endswith(".sql")
    in_place = (
        is_query and Path(source).resolve() == (CHECKOUT / f"job/pipelines/{name}.sql").resolve()
    )
    _require_free(name, in_place=in_place)
    if is_query:
        draft = _from_query(name, source, key, in_place=in_place)
    else:
        draft = _from_data(name, source, key, reading)
    _write(draft)
    rows = [(c.name, _kind(c), draft.remarks.get(c.name, "")) for c in draft.table.columns]
    print_table(["Column", "Type", "Remark"], rows)
    print(f"\nDeclared {name.upper()} in {TABLES}. Check its types, and describe its columns.")
    for line in [*(f"Wrote {path}" for path in draft.files), *draft.advice]:
        print(printable(line))


def _require_free(name: str, *, in_place: bool) -> None:
    if not (CHECKOUT / "pyproject.toml").exists() and not (CHECKOUT / "settings.toml").exists():
        raise UsageError("job.new writes into a checkout. Install one with `pip install -e`.")
    if keyword.iskeyword(name):
        raise UsageError(f"{name} is a keyword of Python. Choose another name.")
    if not LEGAL_NAME.fullmatch(name):
        raise UsageError(f"{name!r} must be letters, digits and _, starting with a letter.")
    declared = {table.name.lower() for table in load_tables()}
    if name.lower() in declared or hasattr(importlib.import_module("infra.tables"), name.upper()):
        raise UsageError(f"{TABLES} declares {name} already. Choose another name.")
    if name in pipeline_names() and not in_place:
        raise UsageError(f"job/pipelines holds {name} already. Choose another name.")


def _from_data(name: str, source: str, key: Sequence[str], given: Mapping[str, Any]) -> Draft:
    with progress_bar(name) as progress:
        progress.step("Looking at every record")
        survey = Survey.of(all_records(source, ReadOptions(**given)))
    if marks := [x for x in missing_marks(survey) if x not in given.get("missing", ())]:
        given = {**given, "missing": (*given.get("missing", ()), *marks)}
    reading = ReadOptions(**given)
    formats = dict(reading.date_format_of) | {"*": reading.date_format or ""}
    guessed = list(guess_fields(survey, Conventions.given(reading, formats)))
    fields = [member for member, _ in guessed]
    if not fields:
        raise JobError(f"{source} holds no column that a table could take.")
    key = [_key_column(each, fields) for each in key]
    fields = [replace(member, required=member.name in key) for member in fields]
    headers = dict(zip(legal_names(list(survey.members)), survey.members, strict=True))
    columns = [_column(member, headers[member.name]) for member in fields]
    table = _table(name, f"Loaded from files like {one_line(Path(source).name, 40)}.", columns, key)
    usual = {member.name: member for member in layout_of(table).fields}
    own = [member for member in fields if _spelling(member) != _spelling(usual[member.name])]

    pipeline, sample = Pipeline(name=name, table=table, fields=own), Memory(most=_SAMPLE_ROWS)
    with tempfile.TemporaryDirectory() as folder, progress_bar(name) as progress:
        progress.step("Trying the guess on every record")
        lenient = replace(reading, max_rejects=sys.maxsize)
        options = RunOptions(pipeline=pipeline, inputs={"input": (source,)}, reading=lenient)
        summary = sample.fill(None, options, folder)
    sample_file = f"job/samples/{name}/input.jsonl"
    lines = b"".join(json_lines_blocks(table.columns, sample.rows.to_batches()))
    advice = [f"Note: {note}" for note in summary.notes]
    advice += [f"{mark} stands for no value, so a run needs --missing={mark}." for mark in marks]
    if rejected := summary.inputs["input"].rejected:
        advice += [f"As declared, a run would refuse {counted(rejected, 'record')}, such as:"]
        advice += [f"  {reject}" for reject in summary.first_rejects]
    if lists := [x.name for x in fields if x.repeated and x.fields and not reading.records]:
        advice += [f"For a row for each item of a JSON list, such as {lists[0]}, use --records."]
    command = ["python", "-m", "job.run", name, "--input", source, *as_arguments(given)]
    advice += [
        f"{sample_file} holds {counted(len(sample.rows), 'row')} of your own data. "
        "Look at it before you commit it.",
        f"Next: {shlex.join(command)}",
    ]
    files = {
        f"job/pipelines/{name}.py": source_code.pipeline_module(table, own),
        sample_file: lines.decode(),
        _test_file(name): source_code.test_module([Step(name)], len(sample.rows)),
    }
    remarks = {
        member.name: "; ".join(
            filter(
                None,
                [*(f"from {one_line(x, 40) or 'the unnamed column'}" for x in member.aliases), why],
            )
        )
        for member, why in guessed
    }
    return Draft(table, files, remarks, advice)


def _from_query(name: str, source: str, key: Sequence[str], *, in_place: bool) -> Draft:
    try:
        text = Path(source).read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise JobError(f"{source} is not UTF-8 text.") from None
    query = parse_query(source, text, load_tables())
    produced = _query_columns(name, source, query)
    wide = [column.name for column in produced if column.type == "BIGNUMERIC"]
    key = [_key_column(each, produced) for each in key]
    columns = [_declared(column, column.name in key) for column in produced]
    table = _table(name, f"The result of {name}.sql.", columns, key)
    if wide and not in_place:
        text = _narrowed(text, produced)
        query = parse_query(source, text, load_tables())
    pipeline = Pipeline(name=name, table=table, inputs=query.tables, transform=query)
    if in_place:
        require_fit(pipeline, produced)
    steps, given = _sample_steps(query.tables)
    steps.append(_step(pipeline, given))
    try:
        rows = run_given(pipeline, {each.name: given.get(each.name, []) for each in query.tables})
    except JobError as error:
        # The usual remedy names a pipeline and a table, and neither has been written.
        cause = re.sub(
            r"\nChange job/pipelines/.*",
            f"\nChange the query{', or --key' * bool(key)}.",
            str(error),
        )
        raise JobError(f"On the samples, {cause}") from None
    files = {} if in_place else {f"job/pipelines/{name}.sql": text.rstrip() + "\n"}
    files[_test_file(name)] = source_code.test_module(steps, len(rows))
    remarks = dict.fromkeys(wide, "cast in the query, as Spark's result is wider")
    return Draft(table, files, remarks, [f"Next: python -m job.run {name}"])


def _query_columns(name: str, source: str, query: Query) -> list[Column]:
    unknown = Table(
        name=name, description="-", write=Snapshot(), columns=[Column("x", "STRING", "-")]
    )
    pipeline = Pipeline(name=name, table=unknown, inputs=query.tables, transform=query)
    with Engines() as engines:
        spark = engines.choose(name, lambda spark: empty_plans(pipeline, spark)).spark
        columns = output_columns(pipeline, spark)
    _require_declarable(source, columns)
    return columns


def _require_declarable(source: str, columns: Sequence[Column], prefix: str = "") -> None:
    names = [column.name.lower() for column in columns]
    for column in columns:
        path = one_line(prefix + column.name)
        if not LEGAL_NAME.fullmatch(column.name):
            raise JobError(f"{source}: give the column {path} a name, with AS.")
        if names.count(column.name.lower()) > 1:
            raise JobError(f"{source}: two columns are called {path}. Rename one, with AS.")
        is_wide = column.type == "BIGNUMERIC"
        if column.type not in DECLARABLE_TYPES and (column.repeated or prefix or not is_wide):
            kind = f"array<{column.description}>" if column.repeated else column.description
            remedy = f"Cast its numbers to {NUMERIC}." if is_wide else "Cast it."
            raise JobError(f"{source}: no table can hold {path}, of type {kind}. {remedy}")
        _require_declarable(source, column.fields, f"{path}.")


def _narrowed(text: str, columns: Sequence[Column]) -> str:
    """The query, inside one that casts its wide decimals to NUMERIC."""
    ends = [token.start for token in tokens_of(text) if token.text == ";"]
    numeric = f"DECIMAL({NUMERIC_DIGITS}, {NUMERIC_SCALE})"
    names = {f"`{c.name}`" if f"`{c.name}`" in text else c.name: c.type for c in columns}
    items = [
        f"CAST({name} AS {numeric}) AS {name}" if kind == "BIGNUMERIC" else name
        for name, kind in names.items()
    ]
    inner = text[: ends[0]] if ends else text
    return "SELECT\n  " + ",\n  ".join(items) + f"\nFROM (\n{inner.strip()}\n)\n"


def _step(pipeline: Pipeline, known: Collection[str]) -> Step:
    inputs = _names(pipeline.tables)
    return Step(
        pipeline.name, [x for x in inputs if x in known], [x for x in inputs if x not in known]
    )


def _sample_steps(tables: Sequence[Table]) -> tuple[list[Step], dict[str, list[dict[str, Any]]]]:
    """Runs the pipelines that lead from the samples to these tables, as far as there are any."""
    pipelines = {name: each for name, each in all_pipelines().items() if each.table.name == name}
    wanted = [f"+{name}" for name in _names(tables) if name in pipelines]
    order = [name for name in select(wanted) if name in pipelines]
    read = set(_names(tables))
    for name in reversed(order):
        read |= set(_names(pipelines[name].tables)) if name in read else set()
    steps: list[Step] = []
    rows: dict[str, list[dict[str, Any]]] = {}
    for name in filter(read.__contains__, order):
        pipeline = pipelines[name]
        inputs = _names(pipeline.tables)
        has_sample = sample_inputs(pipeline) and not inputs
        if has_sample or not pipeline.files:
            rows[name] = run_pipeline(name, **{each: rows.get(each, []) for each in inputs})
            steps.append(_step(pipeline, rows))
    return steps, rows


def _names(tables: Sequence[Table]) -> list[str]:
    return [table.name for table in tables]


def _key_column(given: str, members: Sequence[Field | Column]) -> str:
    for spelled in (words_of, fold):
        for member in members:
            if spelled(given) in map(spelled, [member.name, *getattr(member, "aliases", ())]):
                return member.name
    raise UsageError(f"--key {given}: the columns are {', '.join(each.name for each in members)}.")


def _table(name: str, description: str, columns: Sequence[Column], key: Sequence[str]) -> Table:
    write = Merge(key=list(dict.fromkeys(key))) if key else Snapshot()
    return Table(name=name, description=description, write=write, columns=columns)


def _column(member: Field, header: str) -> Column:
    mode: Any = "REPEATED" if member.repeated else "REQUIRED" if member.required else "NULLABLE"
    fields = [_column(each, [*each.aliases, each.name][0]) for each in member.fields]
    return Column(
        member.name, member.type, one_line(header.strip() or member.name, 40), mode, fields
    )


def _declared(column: Column, is_key: bool = False) -> Column:
    return replace(
        column,
        type="NUMERIC" if column.type == "BIGNUMERIC" else column.type,
        description=column.name,
        mode="REQUIRED" if is_key else column.mode,
        fields=[_declared(each) for each in column.fields],
    )


def _spelling(member: Field) -> object:
    return list(member.aliases), member.optional, [_spelling(each) for each in member.fields]


def _kind(column: Column) -> str:
    return column.type if column.mode == "NULLABLE" else f"{column.mode} {column.type}"


def _test_file(name: str) -> str:
    return f"tests/pipelines/test_{name}.py"


def _write(draft: Draft) -> None:
    for path in draft.files:
        if (CHECKOUT / path).exists():
            raise UsageError(f"{path} exists already, so nothing was written. Choose another name.")
    for path, text in draft.files.items():
        (CHECKOUT / path).parent.mkdir(parents=True, exist_ok=True)
        with (CHECKOUT / path).open("x", encoding="utf-8") as file:
            file.write(text)
    ending = (CHECKOUT / TABLES).read_text(encoding="utf-8")[-2:]
    gap = "\n" * (2 - len(ending) + len(ending.rstrip("\n")))
    with (CHECKOUT / TABLES).open("a", encoding="utf-8") as file:
        file.write(gap + source_code.declaration(draft.table))
