"""A `.sql` file as a pipeline: it fills the table of its name, and reads those that it names."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import TYPE_CHECKING

from infra.model import Table
from job.framework.errors import UsageError
from job.framework.sql_text import NoQuery, tables_named, tokens_of
from job.pipeline import Pipeline

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class Query:
    """A transform. It takes a DataFrame for each of `tables`."""

    file: str
    text: str
    tables: Sequence[Table]

    def __call__(self, *frames: DataFrame) -> DataFrame:
        for table, frame in zip(self.tables, frames, strict=True):
            frame.createOrReplaceTempView(table.name)
        return frames[0].sparkSession.sql(self.text)

    def place_of(self, cause: str) -> str:
        """Spark gives the line. Sail gives only a name, whose first use is then the best guess."""
        if stated := re.search(r"\bline (\d+)", cause):
            return f"{self.file}:{stated[1]}"
        names = re.findall(r'(?:Identifier\("|function: |`)(\w+)', cause)
        lines = [each.line for each in tokens_of(self.text) if each.name in names[-1:]]
        return f"{self.file}:{lines[0]}" if lines else self.file


class TimedQuery(Query):
    """One that names `:run_time`, which it is given as SQL."""

    def __call__(self, *frames: DataFrame, run_time: str = "") -> DataFrame:
        return Query(self.file, run_time.join(_around_run_time(self.text)), self.tables)(*frames)


def _around_run_time(text: str) -> list[str]:
    """Spark's own parameters take only a literal."""
    pairs = pairwise(tokens_of(text))
    cuts = [(a.start, b.start + len(b.text)) for a, b in pairs if a.word + b.word == ":RUN_TIME"]
    edges = [0, *chain(*cuts), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def sql_pipeline(name: str, file: str, text: str, declared: Sequence[Table]) -> Pipeline:
    table = next((table for table in declared if table.name == name), None)
    if table is None:
        raise UsageError(
            f"{file} fills the table {name}, which infra/tables.py does not declare. "
            f"Declare it with: python -m job.new {name} --from {file}"
        )
    query = parse_query(file, text, declared)
    return Pipeline(name=name, table=table, inputs=query.tables, transform=query)


def parse_query(file: str, text: str, declared: Sequence[Table]) -> Query:
    try:
        lines = tables_named(text)
    except NoQuery as error:
        raise UsageError(f"{file}:{error.line}: {error}.") from None
    by_name = {table.name.lower(): table for table in declared}
    for name, line in lines.items():
        if name not in by_name:
            close = difflib.get_close_matches(name.rpartition(".")[2], by_name, n=1)
            raise UsageError(
                f"{file}:{line}: infra/tables.py declares no table {name}"
                + (f"; did you mean {by_name[close[0]].name}?" if close else ".")
            )
    if not lines:
        raise UsageError(f"{file} reads no table of infra/tables.py.")
    kind = TimedQuery if _around_run_time(text)[1:] else Query
    return kind(file, text, [by_name[name] for name in sorted(lines)])
