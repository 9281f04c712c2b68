"""The names of a file that no layout describes, and whether they are a record instead."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from job.framework.errors import JobError
from job.framework.reading.csv.header import YEAR, guess_names, is_figure, is_placeholder
from job.framework.reading.dialect import HeadText
from job.framework.reading.names import Source, fold, listed, words_of
from job.framework.reading.options import ReadOptions
from job.framework.reading.values import passes_as
from job.framework.storage import StoredFile

COMPARED_WITH_A_NAME = 100


def header_names(file: StoredFile, head: HeadText, options: ReadOptions) -> list[str]:
    """A first column with no name, as pandas writes its index, is called by the empty one."""
    text = head.text.decode()
    names = guess_names(text, Source([], options))
    # Above a single column, such a header is too bare to be found.
    series = re.match(r'(?:"")?[,;\t|]"?([^,;\t|"\n]+)"?\n', text)
    if series and not options.header and any(map(is_figure, names)):
        names = ["", series[1]]
    named = [name.strip() for name in names if fold(name)]
    require_distinct(named, file)
    return [""] * (bool(named) and list(map(str.strip, names)) == ["", *named]) + named


def is_a_row_number(cells: pa.Array) -> bool:
    counted = pa.array(np.arange(len(cells) + 1)).cast(pa.string())
    return cells.null_count == len(cells) or cells in (counted[:-1], counted[1:])


def values_among_names(columns: Mapping[str, pa.Array]) -> Iterator[str]:
    """The names that show a file's first row to be a record."""
    cells = {name: known_cells(column) for name, column in columns.items()}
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


def known_cells(column: pa.Array) -> list[str]:
    first = column[:COMPARED_WITH_A_NAME].drop_null().to_pylist()
    return [cell.strip() for cell in first if not is_placeholder(cell)]


def no_header_error(value: str) -> JobError:
    return JobError(
        f"The first row holds {listed([value])}, so the file seems to have no header. Name its "
        "columns with --header A,B,C. If that row is the header, give its own names there."
    )


def require_distinct(names: Sequence[str], file: StoredFile) -> None:
    counts = Counter(map(words_of, names))
    if alike := [name for name in names if counts[words_of(name)] > 1]:
        if all(is_figure(name) or is_placeholder(name) for name in alike):
            raise no_header_error(alike[0])
        raise JobError(
            f"{file.path}: the columns {listed(alike)} cannot be told apart, since letter case "
            "does not count, and a space is as _ or -. Rename them in the file."
        )
