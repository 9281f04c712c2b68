"""An input's records under its own names, for guessing a table from them."""

from __future__ import annotations

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, groupby

import numpy as np
import pyarrow as pa

from infra.model.tables import TypeName
from job.framework.arrow_text import Vector, matches, one_array
from job.framework.errors import JobError
from job.framework.reading import dates
from job.framework.reading.conventions import Conventions
from job.framework.reading.csv.header import YEAR, guess_names, is_figure, is_placeholder
from job.framework.reading.dialect import HeadText, blocks_of, is_parquet, read_head
from job.framework.reading.json.decoder import JsonForm
from job.framework.reading.json.files import JsonReader
from job.framework.reading.json.objects import Objects, lists_within
from job.framework.reading.json.tokens import LIST, OBJECT, Tokens, opens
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
_MOST_LATE_KEYS = 500
_COMPARED_WITH_A_NAME = 100
_KEY_OF_A_PAGE = re.compile(r"(?i)(.*\.)?(data|results?|records|rows|value|hits|features)")
_MIDNIGHT = r"^\d{4}-\d\d-\d\d 00:00:00$"

Columns = dict[str, pa.Array]


def first_records(path: str, options: ReadOptions) -> Columns:
    return next(all_records(path, options))


def all_records(path: str, options: ReadOptions) -> Iterator[Columns]:
    """Text as strings, and Parquet in its own types. Later batches may have more columns."""
    files = find_files([path])
    for at, file in enumerate(files):
        batches = _batches(file, files[at + 1 :], options)
        if columns := next(batches, None):
            length, above = len(next(iter(columns.values()))), folder_values(f"{path}/")
            folders = {
                name: pa.repeat(value, length)
                for name, value in folder_values(file.path).items()
                if (name not in above or "*" in above[name])
                and fold(name) not in map(fold, columns)
            }
            yield columns | folders
            yield from batches
            yield {x: pa.array([folder_values(y.path).get(x) for y in files]) for x in folders}
            return
    raise JobError(f"{path} holds no records, or none with a column that a table could take.")


@dataclass
class _Key:
    """What the values under one name have been, and the names within them."""

    members: dict[str, _Key] = field(default_factory=dict)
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
        new = {x: _Key() for x in known.values() if x not in self.members}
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


def _batches(
    file: StoredFile, later: Sequence[StoredFile], options: ReadOptions
) -> Iterator[Columns]:
    """None at all if the first file has no records."""
    keys, needed, days = _Key(), list[Field](), list[str]()
    with opened(file) as stream:
        is_text = not is_parquet(stream, file.path)
        head = read_head(stream, file, Source([], options)) if is_text else None
    parquet = None
    if not head:
        batches = iter(()) if is_text else _parquet_batches(file)
    elif head.is_json:
        reader = JsonReader(Source([], options), JsonForm(head.is_lines))
        if not (texts := [x for x, _ in reader.batches([head.text], head.complete)]):
            return
        tokens = Tokens(pa.concat_arrays(texts))
        is_one_object = len(tokens.roots) == 1 and head.text.lstrip().startswith(b"{")
        is_document = is_one_object and not head.is_named_lines
        options = replace(options, records=_envelope(file, tokens, is_document, later, options))
        keys.note(tokens, _record_places(tokens, options), in_head=True)
        parquet = _note_keys(keys, later if head.complete else [file, *later], options)
        others = _MOST_DOCUMENTS if is_document and not options.records else 0
        batches = _read([file, *later[:others]], list(keys.fields()), options)
        later = later[others:]
    else:
        needed = [Field(name, "STRING") for name in _header(file, head, options)]
        batches = _read([file], needed, options)
    if not (first := next(batches, None)):
        return
    if needed:
        if not options.header and (value := next(_values_among_names(first), None)):
            raise _no_header_error(value)
        if "" in first and _is_a_row_number(first[""]):
            del first[""], needed[0]
        keys.name(first, in_head=True)
        days = _day_columns(file, first) if file.path.lower().endswith(".xlsx") else []
    parquet = _note_keys(keys, later, options) if parquet is None else parquet
    fields = {member.name: member for member in [*keys.fields(), *needed]}
    for batch in chain(
        [first],
        batches,
        _gathered(chain.from_iterable(_parquet_batches(x) for x in later if x in parquet)),
        _read([x for x in later if x not in parquet], list(fields.values()), options),
    ):
        yield batch | {name: _as_dates(batch[name]) for name in days if name in batch}


def _parquet_batches(file: StoredFile) -> Iterator[Columns]:
    with opened(file) as stream, refusing_damage():
        parquet = open_parquet(stream)
        _require_distinct(parquet.schema_arrow.names, file)
        intervals = interval_names(parquet)
        for batch in filter(len, parquet.iter_batches(_MOST_RECORDS, use_threads=False)):
            yield {name: batch[name] for name in batch.schema.names if name not in intervals}


def _note_keys(keys: _Key, files: Sequence[StoredFile], options: ReadOptions) -> set[StoredFile]:
    """Those of every header and JSON record. Gives the files that are Parquet instead."""
    parquet, headers, source = set[StoredFile](), set[bytes](), Source([], options)

    def json_texts() -> Iterator[Columns]:
        for file in files:
            with opened(file) as stream:
                if is_parquet(stream, file.path):
                    parquet.add(file)
                elif not (head := read_head(stream, file, source)):
                    continue
                elif head.is_json:
                    blocks = [head.text] if head.complete else blocks_of(stream, source)
                    reader = JsonReader(source, JsonForm(head.is_lines))
                    yield from ({"": texts} for texts, _ in reader.batches(blocks, True))
                elif (line := head.text.partition(b"\n")[0]) not in headers:
                    names = guess_names(head.text.decode(), source)
                    counts = Counter(filter(None, map(fold, names)))
                    # A row that has none of the known names is a title or a record.
                    if not keys.members or counts.keys() & map(fold, keys.members):
                        keys.name(name.strip() for name in names if counts[fold(name)] == 1)
                    if all(name.encode() in line for name in names):
                        headers.add(line)

    for texts in _gathered(json_texts()):
        tokens = Tokens(texts[""])
        keys.note(tokens, _record_places(tokens, options))
    return parquet


def _record_places(tokens: Tokens, options: ReadOptions) -> Vector:
    roots, key = tokens.roots[~tokens.broken], options.records
    if not key:
        return np.asarray(roots)
    lists = Objects(tokens, roots, [key]).find(key)[0]
    return tokens.children(lists[tokens.first_bytes[lists] == LIST])[0]


def _gathered(batches: Iterable[Columns]) -> Iterator[Columns]:
    """Small ones end to end, since each costs some milliseconds whatever its size."""
    for schema, alike in groupby(batches, lambda x: {name: y.type for name, y in x.items()}):
        waiting, size = [], 0
        for batch in chain(alike, [None]):
            if batch:
                waiting.append(batch)
                size += sum(column.nbytes for column in batch.values())
            if waiting and (not batch or size >= _MOST_BYTES):
                yield {x: one_array(pa.chunked_array([y[x] for y in waiting])) for x in schema}
                waiting, size = [], 0


def _header(file: StoredFile, head: HeadText, options: ReadOptions) -> list[str]:
    """A first column with no name, as pandas writes its index, is called by the empty one."""
    text = head.text.decode()
    names = guess_names(text, Source([], options))
    # Above a single column, such a header is too bare to be found.
    series = re.match(r'(?:"")?[,;\t|]"?([^,;\t|"\n]+)"?\n', text)
    if series and not options.header and any(map(is_figure, names)):
        names = ["", series[1]]
    named = [name.strip() for name in names if fold(name)]
    _require_distinct(named, file)
    return [""] * (bool(named) and list(map(str.strip, names)) == ["", *named]) + named


def _is_a_row_number(cells: pa.Array) -> bool:
    counted = pa.array(np.arange(len(cells) + 1)).cast(pa.string())
    return cells.null_count == len(cells) or cells in (counted[:-1], counted[1:])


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


def _envelope(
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


def _read(
    files: Sequence[StoredFile], fields: list[Field], options: ReadOptions
) -> Iterator[Columns]:
    splits = [Split(number, file, 0, file.size) for number, file in enumerate(files)]

    def good_records() -> Iterator[Columns]:
        problem, any_good = None, False
        for records, _ in SplitReader(Source([Layout(fields=fields)], options)).read(splits):
            problem = problem or next(iter(records.problems.values()), None)
            if len(good := np.delete(np.arange(len(records)), list(records.problems))):
                any_good = True
                yield {
                    n: x.take(good) if records.problems else x for n, x in records.columns.items()
                }
        if problem and not any_good:
            path = files[0].path
            raise JobError(f"{path}: every record is bad. In the first, {problem.describe()}.")

    return _gathered(good_records() if fields and files else ())


def _as_dates(cells: pa.Array) -> pa.Array:
    is_date = cells.type == pa.string() and matches(cells.drop_null(), _MIDNIGHT).all()
    return dates.parse(cells, "DATE", None, Conventions()) if is_date else cells


def _day_columns(workbook: StoredFile, columns: Columns) -> list[str]:
    """Its dates come with a time of midnight. Only a cell's format shows whether that is meant."""
    if not (names := [name for name, cells in columns.items() if matches(cells, _MIDNIGHT).any()]):
        return []
    import openpyxl  # slow to import, and not on Dataproc

    with opened(workbook) as stream:
        sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
        rows = chain.from_iterable(x.iter_rows(max_row=_COMPARED_WITH_A_NAME) for x in sheets)
        dated = (cell for row in rows for cell in row if isinstance(cell.value, dt.datetime))
        timed = {str(cell.value) for cell in dated if "h" in cell.number_format.lower()}
    return [name for name in names if timed.isdisjoint(_known_cells(columns[name])[:1])]
