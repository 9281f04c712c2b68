"""Bad records, placed in their files and saved for the user."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework import storage
from job.framework.arrow_text import joined, one_array, text_bytes
from job.framework.errors import JobError
from job.framework.json_text import json_text, plain_text
from job.framework.reading.conventions import Problem
from job.framework.reading.parts import FIELD, LINE, REASON, VALUE, Part, TaskReport
from job.framework.reading.repeats import OTHER, OTHER_LINE
from job.framework.reading.splits import SPLIT_SHIFT, Split
from job.pipeline import POSITION, Layout

SHOWN_REJECTS = 5

_ROWS_AT_ONCE = 50_000
_REASONS = {
    "conflicting": "is repeated with different values; see also ",
    "withheld": "is withheld with its bad record at ",
}


class Places:
    """A split counts from its own start. This adds what lies before it in its file."""

    def __init__(self, tasks: Sequence[Sequence[Split]], reports: Sequence[TaskReport]) -> None:
        files, before = [], []
        lines = records = 0
        for splits, report in zip(tasks, reports, strict=True):
            for split, *own in zip(splits, report.lines, report.records, strict=True):
                lines, records = (lines, records) if split.start else (0, 0)
                files.append(split.file.path.encode(errors="backslashreplace").decode())
                before.append((lines, records))
                lines, records = lines + own[0], records + own[1]
        self.files = pa.array(files, pa.string())
        self.lines, self.records = np.array(before, int).reshape(-1, 2).T

    def of(self, positions: pa.ChunkedArray, lines: pa.ChunkedArray) -> dict[str, pa.Array]:
        split, record = np.divmod(positions.to_numpy(), 1 << SPLIT_SHIFT)
        return {
            "file": self.files.take(split),
            "line": pa.array(self.lines[split] + lines.to_numpy(), mask=lines.to_numpy() == 0),
            "record": pa.array(self.records[split] + record + 1),
        }


def rejects_of(parts: Sequence[Part], layout: Layout, places: Places) -> Iterator[pa.Table]:
    """The causes first, in the order of the files; then what they withhold."""
    shown = [POSITION, LINE, FIELD, VALUE, REASON]
    for kinds in (["bad", "conflicting"], ["withheld"]):
        for part in parts:
            tables = [
                part.load(kind).select(shown)
                if kind == "bad"
                else _worded(part, kind, layout, places)
                for kind in kinds
                if getattr(part, kind)
            ]
            if tables:
                table = pa.concat_tables(tables).sort_by(POSITION)
                why = {"field": table[FIELD], "value": table[VALUE], "reason": table[REASON]}
                yield pa.table(places.of(table[POSITION], table[LINE]) | why)


def save_rejects(rejects: Iterable[pa.Table], path: str) -> list[str]:
    """Writes JSON Lines, and describes the first few."""
    first: list[str] = []
    try:
        with storage.open_write(path) as file:
            for batch in (each for table in rejects for each in table.to_batches(_ROWS_AT_ONCE)):
                file.write(text_bytes(joined(json_text(batch.to_struct_array()), "\n")))
                head = batch[: SHOWN_REJECTS - len(first)]
                first += [
                    f"{place}: {Problem(row['field'], row['value'], row['reason']).describe()}"
                    for place, row in zip(_spelled(head).to_pylist(), head.to_pylist(), strict=True)
                ]
    except OSError as error:
        raise JobError(
            f"The bad records cannot be saved to {path}: {error.strerror or error}. Nothing was "
            "published.\nFree some space there, or name another folder with --rejects."
        ) from None
    return first


def _worded(part: Part, kind: str, layout: Layout, places: Places) -> pa.Table:
    dropped = part.load(kind)
    names, values = [], []
    for name in layout.key if kind == "conflicting" else layout.whole:
        text = plain_text(one_array(dropped[name]))
        names.append(pc.if_else(text.is_valid(), f", {name}", ""))
        values.append(joined(", ", text).fill_null(""))
    field, value = (pc.utf8_slice_codeunits(joined(*each), 2) for each in (names, values))
    other = _spelled(places.of(dropped[OTHER], dropped[OTHER_LINE]))
    why = {FIELD: field, VALUE: value, REASON: joined(_REASONS[kind], other)}
    return pa.table({POSITION: dropped[POSITION], LINE: dropped[LINE]} | why)


def _spelled(place: pa.RecordBatch | dict[str, pa.Array]) -> pa.Array:
    line, record = place["line"], place["record"]
    # In a minified array, the line alone says nothing.
    needs_record = pc.greater(record, line).fill_null(True)
    which = pc.if_else(needs_record, joined(", record ", record.cast(pa.string())), "")
    return joined(place["file"], joined(":", line.cast(pa.string())).fill_null(""), which)
