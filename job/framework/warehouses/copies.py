"""Copies of tables in the scratch folder, each kept until its last reader in the run is done."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple


class Copy(NamedTuple):
    version: object
    columns: Sequence[str]
    file: str


class Copies:
    def __init__(self, folder: str, reads: Iterable[str] = ()) -> None:
        """`reads` has a table's name for each time that a pipeline will need it."""
        self._folder, self._reads = folder, Counter(reads)
        self._copies: dict[str, Copy] = {}
        self._made = 0

    def find(self, table: str, version: object, columns: Sequence[str]) -> Copy | None:
        copy = self._copies.get(table)
        return copy if copy and copy.version == version and {*columns} <= {*copy.columns} else None

    def is_wanted_later(self, table: str) -> bool:
        return self._reads[table] > 1

    def new_file(self, table: str) -> str:
        """Never the last copy's, since an engine remembers what it has read at a path."""
        self._drop(table)
        self._made += 1
        folder = Path(self._folder, table)
        folder.mkdir(parents=True, exist_ok=True)
        return str(folder / f"{self._made}.parquet")

    def add(self, table: str, copy: Copy) -> None:
        self._copies[table] = copy

    def done_with(self, tables: Iterable[str]) -> None:
        for table in tables:
            self._reads[table] -= 1
            if self._reads[table] <= 0:
                self._drop(table)

    def _drop(self, table: str) -> None:
        if copy := self._copies.pop(table, None):
            Path(copy.file).unlink()
