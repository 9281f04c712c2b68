"""Sniffing a CSV file: its separator and header, found by the names that a layout expects."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from typing import NamedTuple

import pyarrow as pa

from job.framework.arrow_text import holds
from job.framework.errors import JobError
from job.framework.reading.csv.syntax import Row, Syntax
from job.framework.reading.names import AmbiguousName, Source, fold, listed
from job.framework.reading.numbers import OTHER_MISSING_MARKS
from job.framework.reading.values import MISSING_MARKS, passes_as
from job.pipeline import Layout

MAX_COLUMNS = 50_000

_SEPARATORS = ",;\t|"
_SEARCHED_LINES = 50
_STACKED_ROWS = 3
_UNNAMED = "unnamed column {}"
_TITLE = re.compile(
    r"(?i).*:|(report|generated|exported|created|printed|prepared|as of|period)\b.*|from|to|date"
    r"|(title|source|author|account|client|company|currency|department|region|country)( \w{2,4})?"
)
_PLACEHOLDERS = {*MISSING_MARKS, *OTHER_MISSING_MARKS, "tba", "tbc", "tbd", "unknown", "pending"}
YEAR = re.compile(r"\s*(19|20)\d\d\s*")
DRAWN = r"[-=+|:,;\s]*"
RULE = re.compile(f"{DRAWN}(---|===){DRAWN}")
"""A line such as SQL clients and Markdown draw below a header."""
ROW_COUNT = re.compile(r"(?m)^(\(\d+ rows?( affected)?\)|\d+ rows? (in set.*|selected\.))$")


def is_placeholder(cell: str) -> bool:
    """It stands for a value that is not known."""
    return cell.strip().lower() in _PLACEHOLDERS


def is_figure(cell: str) -> bool:
    """A number, a date or a time."""
    return bool(re.fullmatch(r"\W*\d[\d\W]*(T[\d\W]*Z?)?", cell))


@dataclass(frozen=True)
class CsvHeader:
    syntax: Syntax
    names: Sequence[str]
    last_line: int
    """The data starts below it."""
    places: dict[str, int]
    """The column of each field that the file has."""
    titles: list[Row]
    """The rows with text that stand above the header."""
    usual_cells: int
    """Rows may all have a separator more at their end than the header, or one fewer."""
    spans_lines: bool
    may_escape: bool
    """Nothing shows whether two backslashes within quotes are two, or Spark's way to write one."""
    rule: list[str]
    """The cells of its last line, if that is a rule."""
    may_have_rule: bool
    """The line below it is a rule, or a record of dashes."""
    first_rows: list[list[str]]
    """Some of those below it, which show what its columns hold."""

    def unread(self) -> Iterator[str]:
        """One with no name counts if it holds anything."""
        taken = set(self.places.values())
        for place, name in (each for each in enumerate(self.names) if each[0] not in taken):
            if fold(name):
                yield name
            elif any("".join(cells[place : place + 1]).strip() for cells in self.first_rows):
                yield _UNNAMED.format(place + 1)


class _Candidate(NamedTuple):
    rank: tuple[int, ...]
    syntax: Syntax
    rows: list[Row]
    at: int


class _Levels(NamedTuple):
    keys: list[str]
    """The names of the index."""
    upper: list[str]
    lower: list[str]
    qualified: list[str]
    end: int


def sniff_header(head: str, source: Source) -> tuple[Layout, CsvHeader]:
    flat = [x for x in source.layouts if not any(f.fields or f.repeated for f in x.fields)]
    source = replace(source, layouts=flat or source.layouts)
    found = (_search(syntax, rows, source) for syntax, rows in _readings(head, source))
    _, syntax, rows, at = max(found, key=lambda each: each.rank)
    names, qualified, end = _stacked(rows, at, source)
    if len(names) > MAX_COLUMNS:
        raise JobError(f"it has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}.")
    layout = source.best_layout(_spellings(names, qualified))
    places = _places(layout, names, qualified, rows, source)
    dashes = next((x.cells for x in rows[end + 1 : end + 2] if _may_be_a_rule(x.cells, names)), [])
    rule = dashes if dashes and _is_surely_a_rule(dashes, names, head) else []
    end += bool(rule)
    below = [row.cells for row in rows[end + 1 :] if row.filled and row.cells != names]
    # Groups such as 2025 and 2026 tell the repeated names below them apart.
    has_groups = bool(qualified) and len(set(filter(str.strip, names))) < rows[at].filled
    above = rows[: max(at - has_groups, 0)]
    kinds = {x.name: x.type for x in layout.fields}
    typed = {place: kinds[name] for name, place in places.items() if kinds[name] != "STRING"}
    alike = [row for row in above if _is_like_data(row, rows[at], below, typed)]
    if alike and not _are_titles(alike, above, names, below, bool(typed)):
        raise JobError(
            f"line {alike[0].last_line} looks like data, but the header is on line "
            f"{rows[at].last_line}. Move the header to the top, or delete that line."
        )
    titles = [row for row in rows[:at] if row.filled]
    usual = Counter([*map(len, below), len(names)]).most_common(1)[0][0]
    usual = len(names) if "".join(names[usual:]).strip() else usual
    spans_lines = '"' in head and any(line.count('"') % 2 for line in head.split("\n"))
    is_settled = source.options.quote_escape or syntax.backslash
    may_escape = not (is_settled or ('"' in head and holds(pa.array([head]), syntax.unlike_spark)))
    return layout, CsvHeader(
        syntax,
        names,
        rows[end].last_line,
        places,
        titles,
        usual,
        spans_lines,
        may_escape,
        rule,
        dashes != rule,
        below,
    )


def _may_be_a_rule(cells: list[str], names: list[str]) -> bool:
    return bool(RULE.fullmatch(",".join(cells))) or _underlines(cells, names)


def _underlines(cells: list[str], names: list[str]) -> bool:
    """sqlcmd draws a dash for each letter, however short the name."""
    return cells == ["-" * (len(name) or 1) for name in names]


def _is_surely_a_rule(cells: list[str], names: list[str], head: str) -> bool:
    """A short `---` in each column may as well be a record whose values are unknown."""
    is_framed = len(cells) != len(names) or not (names[0] or names[-1])
    is_sqlcmds = _underlines(cells, names) and (len(set(cells)) > 1 or ROW_COUNT.search(head))
    return bool(is_framed or is_sqlcmds) or max(map(len, cells)) > len("---")


def guess_names(head: str, source: Source) -> list[str]:
    """With no layout to go by, the header is the first row that names most of the columns."""

    def regularity(reading: tuple[Syntax, list[Row]]) -> tuple[bool, int, int]:
        widths = Counter(len(row.cells) for row in reading[1] if row.filled)
        return next(((width > 1, n, width) for width, n in widths.most_common(1)), (False, 0, 0))

    if source.options.header:
        return source.options.header.split(",")
    reading = max(_readings(head, source), key=regularity)
    rows, width = reading[1], regularity(reading)[2]
    most = max((x.filled for x in rows if len(x.cells) == width), default=0) / 2
    named = [at for at, x in enumerate(rows) if len(x.cells) >= width - 1 and x.filled > most]
    if not named:
        return []
    at = named[0]
    # Beside a wide index, or merged in a workbook, the upper levels name few columns.
    for top in (x for x in range(at + 1) if x == at or not "".join(rows[x].cells[:1]).strip()):
        levels = _levels(rows, top) if rows[top].filled else None
        if levels and any(_names_figures(rows[top + 1], x) for x in rows[levels.end + 1 :][:1]):
            names, qualified = levels.upper, levels.qualified
            break
    else:
        at += _stands_above_names(rows[at:])
        names, qualified = rows[at].cells, _under_groups(rows, at)
    counts = Counter(map(fold, names))
    return [
        full if (counts[fold(name)] > 1 if fold(name) else not full.endswith(".")) else name
        for name, full in zip(names, qualified or names, strict=True)
    ]


def _readings(head: str, source: Source) -> Iterator[tuple[Syntax, list[Row]]]:
    """The first rows, under each separator that the head has."""

    def regularity(syntax: Syntax) -> int:
        widths = Counter(len(row.cells) for row in syntax.rows(head) if row.cells)
        return max(widths.values(), default=0)

    for separator in (each for each in _SEPARATORS if each == "," or each in head):
        syntax = Syntax(separator, source.options.quote_escape == "backslash")
        if not source.options.quote_escape and '\\"' in head:
            syntax = max(syntax, Syntax(separator, backslash=True), key=regularity)
        yield syntax, list(islice(syntax.rows(head), _SEARCHED_LINES))


def _search(syntax: Syntax, rows: list[Row], source: Source) -> _Candidate:
    """The first row that has the names a layout needs; failing that, the nearest miss."""
    if source.options.header:
        given = Row(source.options.header.split(","), 0)
        return _Candidate(_fit(syntax, len(given.cells), rows), syntax, [given, *rows], 0)
    misses = []
    for at, row in enumerate(rows):
        known = max(len(source.recognised(x.fields, row.cells)) for x in source.layouts)
        names, qualified, _ = _stacked(rows, at, source)
        if source.suffices(_spellings(names, qualified)):
            return _Candidate((True, -row.last_line, known, row.filled), syntax, rows, at)
        misses.append(_Candidate((False, known, row.filled, -row.last_line), syntax, rows, at))
    return max(misses, key=lambda each: each.rank)


def _spellings(names: list[str], qualified: list[str]) -> list[str]:
    """All that the columns can be asked for by, in rounds of one for each."""
    numbered = ["\0" if fold(x) else _UNNAMED.format(at + 1) for at, x in enumerate(names)]
    return [*names, *qualified, *numbered]


def _fit(syntax: Syntax, width: int, rows: Sequence[Row]) -> tuple[int, ...]:
    """With no header, `A;1,5` has two cells either way. Quotes, figures or the rarer mark tell."""
    cells = [cell for row in rows if len(row.cells) == width for cell in row.cells]
    if not cells or width == 1:
        return (len(cells),)
    quotes = sum('"' in cell for cell in cells)
    return len(cells), -quotes, sum(_figures(cells)), _SEPARATORS.index(syntax.separator)


def _stacked(rows: Sequence[Row], at: int, source: Source) -> tuple[list[str], list[str], int]:
    """A header's names; those names with their groups, as `Group.Name`; and its last row."""
    names, fields = rows[at].cells, [member for x in source.layouts for member in x.fields]
    if levels := _levels(rows, at):
        index = source.recognised(fields, [*levels.keys, levels.qualified[0]])
        if set(index) - set(source.recognised(fields, names)):
            both = (levels.upper, levels.lower)
            names = max(both, key=lambda x: len(source.recognised(fields, x)))
            return names, levels.qualified, levels.end
    return names, _under_groups(rows, at), at


def _levels(rows: Sequence[Row], at: int) -> _Levels | None:
    """pandas writes a row for each level of the columns, and then one that names the index."""
    for end in range(at + 2, min(at + _STACKED_ROWS + 1, len(rows))):
        names, level, width = rows[at].cells, rows[at + 1].cells, rows[end].filled
        index = rows[end].cells[:width]
        is_index = index and all(x.strip() and not is_figure(x) for x in index)
        is_full = width < len(rows[end].cells) == len(level) == len(names)
        # Above the index stands at most the level's own name.
        is_clear = sum(bool(x.strip()) for x in level[:width]) <= 1
        if is_index and is_full and is_clear and all(map(str.strip, level[width:])):
            upper = [*index, *_spread(names[width:])]
            qualified = [f"{a}.{b}" for a, b in zip(upper, level, strict=True)]
            return _Levels(index, upper, [*index, *level[width:]], qualified, end)
    return None


def _spread(groups: Sequence[str]) -> Iterator[str]:
    """A cell that is merged over several columns is saved in the first."""
    return accumulate(groups, lambda before, group: group.strip() or before)


def _stands_above_names(rows: Sequence[Row]) -> bool:
    """A title, or groups, above a row that has no figures where the next row has some."""
    if len(rows) < 3 or any(_figures(rows[1].cells)) or not _names_figures(*rows[1:3]):
        return False
    first, second, data, *later = rows
    # A word that recurs among the figures below it, as `absent` may, is a value.
    others = (row.cells for row in later if row.cells not in (first.cells, second.cells))
    columns = zip(
        second.cells, data.cells, *(x for x in others if len(x) == len(data.cells)), strict=False
    )
    if any(word and is_figure(below[0]) and word in below for word, *below in columns):
        return False
    names = [[fold(cell) for cell in row.cells if fold(cell)] for row in (first, second)]
    has_groups = any(len(set(x)) < len(x) for x in names) or second.filled > first.filled + 1
    is_full = second.filled >= max(first.filled, data.filled - 1)
    is_title = any(_figures(first.cells)) and _are_titles([first], [first], names[1], [data.cells])
    return is_full and (has_groups or is_title)


def _names_figures(row: Row, data: Row) -> bool:
    """Whether it has words where the data has figures. A mark such as NA stands for a figure."""
    cells = filter(str.strip, row.cells)
    return sum(_figures(data.cells)) > sum(is_figure(x) or is_placeholder(x) for x in cells)


def _figures(cells: Sequence[str]) -> list[bool]:
    return list(map(is_figure, cells))


def _under_groups(rows: Sequence[Row], at: int) -> list[str]:
    names, groups = rows[at].cells, rows[at - 1].cells if at else []
    if len(groups) != len(names) or not "".join(groups[1:]).strip():
        return []
    # A cell that is merged with the one below it is saved in the upper.
    no_names = {"", *map(fold, names), *map(fold, groups if _is_a_labelled_title(rows, at) else ())}
    return [
        f"{group}.{name}" if fold(name) or fold(own) in no_names else own.strip()
        for group, own, name in zip(_spread(groups), groups, names, strict=True)
    ]


def _is_a_labelled_title(rows: Sequence[Row], header: int) -> bool:
    """As `Region,North` is, above a table whose first column is an index with no name."""
    above, firsts = rows[header - 1], [row.cells[0] for row in rows[header + 1 :] if row.filled]
    is_index = any(firsts == [str(n + start) for n in range(len(firsts))] for start in (0, 1))
    return above.filled == 2 and (is_index or bool(_TITLE.fullmatch(above.cells[0].strip())))


def _places(
    layout: Layout, names: list[str], qualified: list[str], rows: Sequence[Row], source: Source
) -> dict[str, int]:
    try:
        found = source.match(layout.fields, _spellings(names, qualified))
    except AmbiguousName as error:
        choices = [qualified[place % len(names)] for place in error.places if qualified]
        if len(set(choices)) < 2:
            raise
        raise JobError(
            f"{error.name} is given more than once, as {listed(choices)}. "
            f"Choose with --column '{error.name}={choices[0]}'."
        ) from None
    if absent := source.absent(layout, found):
        message = str(source.missing_error(absent, names))
        first = next((row.cells for row in rows if row.filled), [])
        if not found and any(map(is_figure, first)):
            message = (
                f"{message.splitlines()[0]}\nIt seems to have no header. Name its columns in "
                f"their order, as in --header {','.join(member.name for member in absent)}"
            )
        raise JobError(message)
    if nested := [f.name for f in layout.fields if (f.fields or f.repeated) and f.name in found]:
        raise JobError(f"CSV cannot hold {nested[0]}, a list or record. Use JSON or Parquet.")
    return {name: place % len(names) for name, place in found.items()}


def _is_like_data(row: Row, header: Row, data: list[list[str]], typed: Mapping[int, str]) -> bool:
    if len(row.cells) < header.filled:
        return False
    if cells := [("".join(row.cells[at : at + 1]), kind) for at, kind in typed.items()]:
        filled = any(cell.strip() for cell, _ in cells)
        return filled and all(passes_as(pa.array([cell]), kind) for cell, kind in cells)
    own = _figures(row.cells)
    is_full = row.filled >= (min(2, header.filled) if any(own) else header.filled)
    return is_full and (own in map(_figures, data) if data else any(own))


def _are_titles(
    alike: list[Row], above: list[Row], names: list[str], data: list[list[str]], typed: bool = False
) -> bool:
    """Of the rows above the header, those like data may still be such as `Report,2026`."""
    rows, between = [row.cells for row in alike], above[above.index(alike[-1]) + 1 :]
    labels = (cells[0].strip() for cells in rows)
    are_labels = [bool(_TITLE.fullmatch(x)) or fold(x) in map(fold, names) for x in labels]
    is_set_off = all(are_labels) or not all(x.filled for x in between) or len(rows) <= len(between)
    if (figures := [cell for cells in rows for cell in cells if is_figure(cell)]) or typed:
        are_pairs = all(row.filled == 2 and not is_figure(row.cells[0]) for row in alike)
        years_below = any(YEAR.fullmatch(cell) for cells in data for cell in cells)
        are_years = all(map(YEAR.fullmatch, figures or [""])) and not years_below
        return (are_pairs or alike[0].filled > len(names)) and (is_set_off or are_years)
    # Words alone show as records if they recur below, or if sorting has put the header among them.
    columns = [list(map(fold, each)) for each in zip(*rows, names, *data, strict=False)]
    recurs = any(set(each[: len(rows)]) & set(each[len(rows) + 1 :]) - {""} for each in columns)
    is_sorted = any(sorted(each) in (each, each[::-1]) for each in columns) and len(rows) > 1
    are_many = len(rows) > 4 and len(names) > 1
    return is_set_off or any(are_labels) or not (recurs or is_sorted or are_many)
