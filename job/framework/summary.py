"""What a finished run reports, here or from a batch."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, TypedDict


@dataclass(frozen=True)
class Counts:
    """An input's records: read = accepted + repeated + rejected."""

    read: int
    accepted: int
    repeated: int
    rejected: int


@dataclass(frozen=True)
class Absence:
    """Something that a run was not given, and that its transform therefore saw as null or empty."""

    input: str
    field: str | None = None
    """A dotted path. None where the whole of an optional input was left out."""
    records: int = 0
    """How many accepted records lack the column or key, as opposed to holding a null in it."""


Row = dict[str, Any]


class Changes(TypedDict):
    """The first few rows of each kind that a run would write."""

    added: list[Row]
    changed: list[dict[Literal["old", "new"], Row]]
    deleted: list[Row]


@dataclass(frozen=True, kw_only=True)
class Summary:
    pipeline: str
    engine: str = "no"
    engine_reason: str | None = None
    """The operation that sent the run to Apache Spark."""
    destination: str
    uses_sample: bool = False
    inputs: dict[str, Counts] = field(default_factory=dict)
    tables: list[str] = field(default_factory=list)
    """Those that it read."""
    rejects_file: str | None = None
    first_rejects: list[str] = field(default_factory=list)
    rows: int = 0
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    unchanged: int = 0
    """New rows that equal the stored ones, or are older than those."""
    changes: Changes | None = None
    """Only of a preview, which has published nothing."""
    run_id: str = ""
    null_counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    seconds: float = 0
    first_rows: list[dict[str, Any]] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Summary:
        inputs = {name: Counts(**counts) for name, counts in fields["inputs"].items()}
        return replace(cls(**fields), inputs=inputs)


@dataclass(frozen=True)
class Outcome:
    """What became of one pipeline in a run of several."""

    pipeline: str
    status: Literal["built", "unchanged", "skipped", "failed"]
    reason: str | None = None
    summary: Summary | None = None
    day: str | None = None
    """In a backfill."""

    def to_json(self) -> dict[str, Any]:
        facts = self.summary.to_json() if self.summary else {"pipeline": self.pipeline}
        return facts | {"status": self.status, "reason": self.reason, "day": self.day}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Outcome:
        facts = dict(fields)
        status, reason, day = facts.pop("status"), facts.pop("reason"), facts.pop("day", None)
        summary = Summary.from_json(facts) if "rows" in facts else None
        return cls(fields["pipeline"], status, reason, summary, day)
