"""A schedule as the settings declare it, and the cron lines that Cloud Scheduler takes."""

from __future__ import annotations

import difflib
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from infra.model.settings_file import SWITCH, Rule, check_keys, key_error

# A batch's id has 63 characters, for the stack's name, this one, the time and a random ending.
_NAME = r"[a-z]([a-z0-9-]{0,18}[a-z0-9])?"
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_DAYS_IN = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_RULES = {
    "cron": Rule(lambda value: isinstance(value, str), 'a cron line, such as "0 2 * * *"'),
    "time_zone": Rule(lambda value: isinstance(value, str), 'a name, such as "Europe/Paris"'),
    "run": Rule(
        lambda value: isinstance(value, str) and bool(value.strip()),
        'the arguments of job.submit as one text, such as "--all" or "+orders"',
    ),
    "paused": SWITCH,
    "deadline_hours": Rule(
        lambda value: type(value) is int and 1 <= value <= 14 * 24, "a whole number from 1 to 336"
    ),
}
SCHEDULE_KEYS = tuple(_RULES)


@dataclass(frozen=True)
class Cron:
    """A line, and the values that each of its fields stands for. Sunday is 0."""

    line: str
    minutes: Sequence[int]
    hours: Sequence[int]
    days: Sequence[int]
    months: Sequence[int]
    weekdays: Sequence[int]

    @property
    def turns_a_year(self) -> int:
        days = sum(day <= _DAYS_IN[month - 1] for month in self.months for day in self.days)
        share = 365 / 366 * len(self.weekdays) / len(_WEEKDAYS)
        return round(days * share) * len(self.hours) * len(self.minutes)

    @classmethod
    def parse(cls, line: str) -> Cron:
        """Raises ValueError with the cause."""
        fields = line.upper().split()
        if len(fields) != 5:
            raise ValueError("it needs five fields: minute, hour, day, month and weekday")
        if "*" not in (fields[2], fields[4]):
            # Programs differ on whether either must hold or both, and readers expect both.
            raise ValueError("it limits both the day and the weekday; make one of them *")
        cron = cls(
            " ".join(fields),
            _values(fields[0], "minute", 0, 59),
            _values(fields[1], "hour", 0, 23),
            _values(fields[2], "day", 1, 31),
            _values(fields[3], "month", 1, 12, _MONTHS),
            sorted({day % 7 for day in _values(fields[4], "weekday", 0, 7, _WEEKDAYS)}),
        )
        if all(cron.days[0] > _DAYS_IN[month - 1] for month in cron.months):
            raise ValueError("its day never comes")
        return cron


@dataclass(frozen=True, kw_only=True)
class Schedule:
    name: str
    cron: Cron
    time_zone: str = "Etc/UTC"
    run: str = "--all"
    """The arguments of `job.submit`. They reach the cloud with a release, not with a deploy."""
    paused: bool = False
    deadline_hours: int = 2
    """How long after it was due a run must have succeeded."""


def read_schedules(environment: str, tables: Mapping[str, Mapping[str, Any]]) -> list[Schedule]:
    return [_schedule(f"{environment}.schedules", name, keys) for name, keys in tables.items()]


def _schedule(parent: str, name: str, keys: Mapping[str, Any]) -> Schedule:
    if not re.fullmatch(_NAME, name):
        needs = "at most 20 lower-case letters, digits and -, starting with a letter"
        raise key_error(parent, ascii(name)[1:-1], f"must have a name of {needs}.")
    table = f"{parent}.{name}"
    check_keys(table, keys, _RULES)
    if "cron" not in keys:
        raise key_error(table, "cron", f"is missing; give {_RULES['cron'].expected}.")
    parsed = {}
    for key, parse in (("cron", Cron.parse), ("time_zone", _require_zone), ("run", shlex.split)):
        try:
            parsed[key] = parse(keys[key]) if key in keys else None
        except ValueError as error:
            raise key_error(table, key, f"is {keys[key]!r}: {error}.") from None
    return Schedule(name=name, **{**keys, "cron": parsed["cron"]})


def _require_zone(name: str) -> None:
    import zoneinfo  # most runs read no schedule

    # Not ZoneInfo(name): where file names ignore case, it takes spellings that Google refuses.
    known = zoneinfo.available_timezones() - {"localtime", "Factory"}
    if name not in known:
        close = difflib.get_close_matches(name.title(), known, n=1, cutoff=0.5)
        hint = f", such as {close[0] if close else 'Europe/Paris'}"
        raise ValueError(f"it is no name of the tz database{hint}")


def _values(field: str, what: str, low: int, high: int, names: Sequence[str] = ()) -> list[int]:
    numbers = {name: low + index for index, name in enumerate(names)}

    def number(text: str) -> int:
        value = int(text) if text.isdigit() else numbers.get(text, -1)
        if not low <= value <= high:
            raise ValueError(f"the {what} {text} is not from {low} to {high}")
        return value

    values: set[int] = set()
    for part in field.split(","):
        if re.fullmatch(r"\w+", part, re.ASCII):
            values.add(number(part))
            continue
        span = re.fullmatch(r"(?:\*|(\w+)-(\w+))(?:/([1-9]\d*))?", part, re.ASCII)
        if not span:
            raise ValueError(f"the {what} {part!r} is not like 5, 1-5, */5 or 1-5/2")
        first, last = (number(span[1]), number(span[2])) if span[1] else (low, high)
        if first > last:
            raise ValueError(f"the {what} {part} runs backwards")
        values.update(range(first, last + 1, int(span[3] or 1)))
    return sorted(values)
