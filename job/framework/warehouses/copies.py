"""Copies of tables in the scratch folder, each kept until its last reader in the run is done."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from job.framework import storage


class Copy(NamedTuple):
    mark: str | None
    """The table's, when it was copied."""
    columns: Sequence[str]
    files: Sequence[str]


class Copies:
    def __init__(self, folder: str, reads: Iterable[str] = ()) -> None:
        """`reads` has a table's name for each time that a pipeline will need it."""
        self._folder, self._reads = folder, Counter(reads)
        self._copies: dict[str, Copy] = {}
        self._made = 0

    def find(self, table: str, mark: str | None, columns: Sequence[str]) -> Copy | None:
        copy = self._copies.get(table)
        return copy if copy and copy.mark == mark and {*columns} <= {*copy.columns} else None

    def is_wanted_later(self, table: str) -> bool:
        return self._reads[table] > 1

    def new_folder(self, table: str) -> str:
        """Never the last copy's, since an engine remembers what it has read at a path."""
        self._drop(table)
        self._made += 1
        return storage.join(self._folder, table, str(self._made))

    def add(self, table: str, copy: Copy) -> None:
        self._copies[table] = copy

    def done_with(self, tables: Iterable[str]) -> None:
        for table in tables:
            self._reads[table] -= 1
            if self._reads[table] <= 0:
                self._drop(table)

    def _drop(self, table: str) -> None:
        if self._copies.pop(table, None):
            storage.delete_folder(storage.join(self._folder, table))
