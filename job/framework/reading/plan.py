"""The driver's part in reading: list the files, look at the first, and share out the work."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from job.framework import storage
from job.framework.engines.parquet import PARQUET_RATIO
from job.framework.engines.tasks import in_order
from job.framework.errors import JobError
from job.framework.options import RunOptions
from job.framework.reading.dialect import Head, sniff
from job.framework.reading.names import Source, listed, sources_for
from job.framework.reading.splits import Split, opened
from job.framework.storage import StoredFile
from job.framework.storage.search import find_files, search
from job.framework.terminal import counted
from job.pipeline import Layout

SMALLEST_SPLIT_BYTES = 8 << 20

_LARGEST_TASK_BYTES = 256 << 20
_FILES_EXAMINED = 20
_HEADS_AT_ONCE = 10
_SKIPS_NAMED = 5
_COST_OF_A_FILE_BYTES = 64 << 10
_PACKED = (".gz", ".bz2", ".xz", ".zst", ".zip", ".xlsx")
_PACKING_RATIO = 8

Task = list[Split]


@dataclass
class InputPlan:
    name: str
    paths: tuple[str, ...]
    files: list[StoredFile]
    source: Source
    may_be_empty: bool = False
    head_rejects: list[str] = field(default_factory=list)
    """The bad records in the heads of the first files."""
    notes: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    """The columns that no field takes, as far as those heads show them."""
    unsplit: set[str] = field(default_factory=set)
    """The files that are known not to be readable in splits."""

    @property
    def layout(self) -> Layout:
        return self.source.layout

    def weight(self) -> int:
        """The work of reading, in bytes of plain text."""
        return sum(map(_weight, self.files))

    def tasks(self, cores: int) -> list[Task]:
        """Equal shares, one a core or a multiple of that, as far as the files can be split."""
        total = self.weight()
        rounds = math.ceil(total / cores / _LARGEST_TASK_BYTES) or 1
        share = max(math.ceil(total / cores / rounds), SMALLEST_SPLIT_BYTES)
        tasks: list[Task] = []
        room = 0.0
        for number, (file, start, end) in enumerate(self._ranges(share)):
            split = Split(number, file, start, end)
            if room < weight_of(split) / 2 or not tasks:
                tasks.append([])
                room = max(room, 0) + share
            tasks[-1].append(split)
            room -= weight_of(split)
        return tasks

    def _ranges(self, share: int) -> Iterator[tuple[StoredFile, int, int]]:
        for file in self.files:
            whole = file.path in self.unsplit or _is_packed(file)
            count = 1 if whole else min(round(_weight(file) / share), file.size)
            cuts = [file.size * index // count for index in range(1, count)]
            for start, end in zip([0, *cuts], [*cuts, file.size], strict=True):
                yield file, start, end

    def require_unchanged(self) -> None:
        try:
            now = find_files(self.paths)
        except JobError:
            now = []
        if changed := sorted({*self.files} - {*now}):
            raise JobError(
                f"{changed[0].path} changed during the run, so nothing was published. "
                "Run again when it is complete."
            )


def plan_inputs(
    options: RunOptions, files: Mapping[str, Sequence[StoredFile]] | None = None
) -> list[InputPlan]:
    """A plan for each input that was given. Raises JobError for a file that cannot be read.

    An input that `files` names reads just those of its files, and may hold no records.
    """
    sources = sources_for(options.pipeline.files, options.reading)
    return [
        plan_input(name, options.inputs[name], source, (files or {}).get(name))
        for name, source in sources.items()
        if name in options.inputs
    ]


def plan_input(
    name: str, paths: tuple[str, ...], source: Source, chosen: Sequence[StoredFile] | None = None
) -> InputPlan:
    found = search(paths)
    _refuse_table_formats(found.files, paths)
    plan = InputPlan(
        name, paths, list(found.files if chosen is None else chosen), source, chosen is not None
    )
    skipped = [f"skipped {path}: {why}" for path, why in found.skipped.items()]
    more = len(skipped) - _SKIPS_NAMED
    plan.notes += skipped[:_SKIPS_NAMED] + [f"skipped {more:,} more"] * (more > 0)
    files = iter(plan.files)
    # The first file with records chooses the layout. The others' heads are fetched side by side.
    first = next(filter(_has_records, (_examined(file, source) for file in files)), None)
    if first and first[1]:
        plan.source = source.with_layout(first[1].dialect.source.layout)
        others = list(files)[: _FILES_EXAMINED - 1]
        threads = _HEADS_AT_ONCE if storage.is_remote(first[0].path) else 0
        for file, head in [first, *in_order(lambda x: _examined(x, plan.source), others, threads)]:
            if head:
                _take_note(plan, file, head)
                plan.unread += head.unread
    elif plan.may_be_empty:
        plan.source = source.with_layout(source.layout)
    else:
        raise empty_input_error(plan)
    if names := listed(dict.fromkeys(plan.unread)):
        plan.notes.append(f"columns of {name} that nothing reads: {names}")
    return plan


def empty_input_error(plan: InputPlan) -> JobError:
    return JobError(f"{', '.join(plan.paths)} holds no records, so nothing was published.")


def weight_of(split: Split) -> float:
    return _weight(split.file) * (split.end - split.start + 1) / (split.file.size + 1)


def _is_packed(file: StoredFile) -> bool:
    return file.gzip_encoded or file.path.lower().endswith(_PACKED)


def _weight(file: StoredFile) -> int:
    plain = PARQUET_RATIO if file.path.lower().endswith(".parquet") else 1
    return file.size * (_PACKING_RATIO if _is_packed(file) else plain) + _COST_OF_A_FILE_BYTES


def _examined(file: StoredFile, source: Source) -> tuple[StoredFile, Head | None]:
    with opened(file) as stream:
        return file, sniff(stream, file, source)


def _has_records(examined: tuple[StoredFile, Head | None]) -> bool:
    head = examined[1]
    return head is not None and (not head.complete or any(map(len, head.records)))


def _take_note(plan: InputPlan, file: StoredFile, head: Head) -> None:
    header, parquet = head.dialect.header, head.dialect.parquet
    if not head.dialect.first_cut or (parquet and parquet.file.num_row_groups == 1):
        plan.unsplit.add(file.path)
    if header and header.titles:
        lines = counted(len(header.titles), "line")
        plan.notes.append(f"{file.path}: skipped {lines} above the header")
    if header and header.rule:
        plan.notes.append(f"{file.path}: skipped the rule below the header")
    rejects = [
        f"{file.path}{f':{each.lines[row]}' if each.lines[row] else ''}: {problem.describe()}"
        for each in head.records
        for row, problem in sorted(each.problems.items())
    ]
    plan.head_rejects += rejects
    all_bad = len(rejects) == sum(map(len, head.records))
    if all_bad and not head.complete and len(rejects) > max(plan.source.options.max_rejects, 100):
        raise JobError(
            f"All of the first {len(rejects):,} records are bad, so the rest was not read:\n  "
            + "\n  ".join(rejects[:3])
        )


def _refuse_table_formats(files: Sequence[StoredFile], named: Collection[str]) -> None:
    """Such a table keeps the files of deleted and replaced rows, and only its log tells which."""
    parquet = [x.path for x in files if x.path.endswith(".parquet") and x.path not in named]
    folders = (re.sub(r"(/[^/]*=[^/]*)*/[^/]*$", "", x if "/" in x else f"./{x}") for x in parquet)
    logs: dict[tuple[str, str], str] = {}
    for folder in list(dict.fromkeys(folders))[:_FILES_EXAMINED]:
        # Delta and Iceberg may spread their files over folders with random names.
        for root in (folder, re.sub(r"/\w\w$", "", folder)):
            logs |= {(root, "_delta_log"): "Delta", (root, ".hoodie"): "Hudi"}
        if above := re.fullmatch(r"(?:(.*)/)?data(/.*)?", folder):
            logs[above[1] or ".", "metadata"] = "Iceberg"
    for (root, log), kind in logs.items():
        entries = storage.list_folder(storage.join(root, log))
        if any(kind != "Iceberg" or ".metadata.json" in each.path for each in entries):
            raise JobError(
                f"{root} belongs to a table in {kind} format, whose Parquet files also hold "
                "rows that were deleted or replaced. Export it to plain Parquet, and read that."
            )
