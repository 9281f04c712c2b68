"""A file's first records under the file's own names, for guessing a table from them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from job.framework.arrow_text import Vector, matches, one_array
from job.framework.errors import JobError
from job.framework.reading import dates
from job.framework.reading.conventions import Conventions
from job.framework.reading.csv.header import YEAR, guess_names, is_figure, is_placeholder
from job.framework.reading.dialect import HeadText, is_parquet, read_head
from job.framework.reading.json.decoder import JsonForm
from job.framework.reading.json.files import JsonReader
from job.framework.reading.json.objects import Objects, lists_within
from job.framework.reading.json.tokens import LIST, OBJECT, Tokens
from job.framework.reading.names import Source, fold, folder_values, listed, words_of
from job.framework.reading.options import ReadOptions
from job.framework.reading.parquet import interval_names, open_parquet, refusing_damage
from job.framework.reading.splits import Split, SplitReader, opened
from job.framework.reading.values import passes_as
from job.framework.storage import StoredFile
from job.framework.storage.search import find_files
from job.pipeline import Field, Layout

_MOST_RECORDS = 100_000
_MOST_BYTES = 4 << 20
_MOST_DOCUMENTS = 100
_COMPARED_WITH_A_NAME = 100
_KEY_OF_A_PAGE = re.compile(r"(?i)(.*\.)?(data|results?|records|rows|value|hits|features)")


def first_records(path: str, options: ReadOptions) -> dict[str, pa.Array]:
    """Those of the first file that has any: text as strings, and Parquet in its own types."""
    files = find_files([path])
    for at, file in enumerate(files):
        if columns := _columns(file, files[at + 1 : at + _MOST_DOCUMENTS], options):
            length = len(next(iter(columns.values())))
            above = folder_values(f"{path}/")
            return columns | {
                name: pa.repeat(value, length)
                for name, value in folder_values(file.path).items()
                if (name not in above or "*" in above[name])
                and fold(name) not in map(fold, columns)
            }
    raise JobError(f"{path} holds no records, or none with a column that a table could take.")


def _columns(
    file: StoredFile, later: Sequence[StoredFile], options: ReadOptions
) -> dict[str, pa.Array]:
    with opened(file) as stream:
        if is_parquet(stream, file.path):
            with refusing_damage():
                parquet = open_parquet(stream)
                batch = next(parquet.iter_batches(_MOST_RECORDS), None)
            if not batch:
                return {}
            _require_distinct(batch.schema.names, file)
            intervals = interval_names(parquet)
            return {name: batch[name] for name in batch.schema.names if name not in intervals}
        if (head := read_head(stream, file, Source([], options))) is None:
            return {}
    if not head.is_json:
        names = guess_names(head.text.decode(), Source([], options))
        named = [name.strip() for name in names if fold(name)]
        _require_distinct(named, file)
        columns = _read([file], [Field(name, "STRING") for name in named], options)
        if not options.header and (value := next(_values_among_names(columns), None)):
            raise _no_header_error(value)
        is_workbook = file.path.lower().endswith(".xlsx")
        return {name: _as_dates(x) if is_workbook else x for name, x in columns.items()}
    return _json_columns(file, later, head, options)


def _values_among_names(columns: Mapping[str, pa.Array]) -> Iterator[str]:
    """The names that show a file's first row to be a record."""
    cells = {name: _known_cells(column) for name, column in columns.items()}
    for name in (x for x in columns if re.search(r"\d\D+\d", x)):
        values, are_whole = pa.array([name, *cells[name]]), all(map(str.isdigit, cells[name]))
        if not are_whole and (passes_as(values, "FLOAT") or passes_as(values, "TIMESTAMP")):
            yield name
    above_figures = [name for name, own in cells.items() if own and all(map(is_figure, own))]
    # One word, date or range above plain numbers is enough to show a header.
    if not all(name.isdecimal() or is_placeholder(name) for name in above_figures):
        return
    yield from filter(is_placeholder, columns)
    # A data dictionary may well list its own columns.
    yield from (name for name, own in cells.items() if own.count(name) > 1 and not name.islower())
    numbers = list(filter(str.isdecimal, above_figures))
    are_years = all(YEAR.fullmatch(x) and not all(map(YEAR.fullmatch, cells[x])) for x in numbers)
    are_rising = len(numbers) > 2 and numbers == sorted(numbers, key=float)
    if not (are_years or are_rising or numbers in (["0"], ["0", "1"], ["1", "2"])):
        yield from numbers


def _known_cells(column: pa.Array) -> list[str]:
    first = column[:_COMPARED_WITH_A_NAME].drop_null().to_pylist()
    return [cell.strip() for cell in first if not is_placeholder(cell)]


def _no_header_error(value: str) -> JobError:
    return JobError(
        f"The first row holds {listed([value])}, so the file seems to have no header. Name its "
        "columns with --header A,B,C. If that row is the header, give its own names there."
    )


def _require_distinct(names: Sequence[str], file: StoredFile) -> None:
    counts = Counter(map(words_of, names))
    if alike := [name for name in names if counts[words_of(name)] > 1]:
        if all(is_figure(name) or is_placeholder(name) for name in alike):
            raise _no_header_error(alike[0])
        raise JobError(
            f"{file.path}: the columns {listed(alike)} cannot be told apart, since letter case "
            "does not count, and a space is as _ or -. Rename them in the file."
        )


def _json_columns(
    file: StoredFile, later: Sequence[StoredFile], head: HeadText, options: ReadOptions
) -> dict[str, pa.Array]:
    if not (batches := list(_outermost_values([file], options))):
        return {}
    tokens, envelope = Tokens(pa.concat_arrays(batches)), options.records
    lists = lists_within(tokens, tokens.roots[~tokens.broken])
    items = {key: at for key, at in lists if (tokens.first_bytes[at] == OBJECT).any()}
    is_document = len(tokens.roots) == 1 and head.text.lstrip().startswith(b"{")
    if is_document and not envelope:
        # Among several documents, each may be an order with its lines. Taken whole, none is lost.
        keys = list(filter(_KEY_OF_A_PAGE.fullmatch, items)) or ([] if later else list(items))
        envelope = max(keys, key=lambda key: len(items[key]), default=None)
    if envelope and envelope not in items:
        raise JobError(f"{file.path}: it has no list of records under {envelope}.")
    if envelope:
        return _read([file], _members(tokens, items[envelope]), replace(options, records=envelope))
    others = later if is_document else []
    tokens = Tokens(pa.concat_arrays([*batches, *_outermost_values(others, options)]))
    return _read([file, *others], _members(tokens, tokens.roots[~tokens.broken]), options)


def _read(
    files: Sequence[StoredFile], fields: list[Field], options: ReadOptions
) -> dict[str, pa.Array]:
    if not fields:
        return {}
    tables: list[pa.Table] = []
    reader = SplitReader(Source([Layout(fields=fields)], options))
    splits = [Split(number, file, 0, file.size) for number, file in enumerate(files)]
    problem = None
    for records, _ in reader.read(splits):
        problem = problem or next(iter(records.problems.values()), None)
        good = np.delete(np.arange(len(records)), list(records.problems))
        tables.append(pa.table(records.columns).take(good))
        if sum(map(len, tables)) >= _MOST_RECORDS or sum(x.nbytes for x in tables) >= _MOST_BYTES:
            break
    if problem and not any(tables):
        raise JobError(f"{files[0].path}: every record is bad. In the first, {problem.describe()}.")
    table = pa.concat_tables(tables) if any(tables) else pa.table({})
    return dict(zip(table.column_names, map(one_array, table.columns), strict=True))


def _as_dates(cells: pa.Array) -> pa.Array:
    """A workbook's dates come with a time of midnight."""
    is_date = matches(cells, r"^\d{4}-\d\d-\d\d 00:00:00$")
    all_dates = 0 < is_date.sum() == len(cells) - cells.null_count
    return dates.parse(cells, "DATE", None, Conventions()) if all_dates else cells


def _outermost_values(files: Sequence[StoredFile], options: ReadOptions) -> Iterator[pa.Array]:
    """The texts of those in each file's head."""
    for file in files:
        with opened(file) as stream:
            if head := read_head(stream, file, source := Source([], options)):
                reader = JsonReader(source, JsonForm(head.is_lines))
                yield from (texts for texts, _ in reader.batches([head.text], head.complete))


def _members(tokens: Tokens, places: Vector) -> list[Field]:
    """Without those that no table can hold: lists of lists, and objects that are all empty."""
    names = Objects(tokens, places).names
    alike = Objects(tokens, places, names)
    side_by_side = {fold(name) for name in names if alike.find(name)[1].any()}

    def key(name: str) -> str:
        return words_of(name) if fold(name) in side_by_side else fold(name)

    objects, fields = Objects(tokens, places, names, key), []
    for name in {key(name): name for name in names}.values():
        at = objects.find(name)[0]
        lists = at[tokens.first_bytes[at] == LIST]
        items = tokens.children(lists)[0] if len(lists) else at
        inner = _members(tokens, items)
        if LIST in (kinds := tokens.first_bytes[items]) or (OBJECT in kinds and not inner):
            continue
        member = Field(name, "RECORD" if inner else "STRING", optional=True, fields=inner)
        fields.append(replace(member, repeated=bool(len(lists))))
    return fields
