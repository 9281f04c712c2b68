"""Settling the records that repeat a key, or that belong with a bad one.

Each part puts forward candidates for the keys that may repeat: at most two good records for a key,
which stand for its others. The candidates of all parts are judged one range of keys at a time. So
no step holds more than a part or a range, however often one key repeats.

A key is known by two independent 64-bit hashes, and a record's values by one more.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import Vector, flags, one_array
from job.framework.engines.exchange import by_range, receive, send
from job.framework.engines.parquet import write_table
from job.framework.engines.tasks import RunEach
from job.framework.reading.keys import KeySearch, may_be_among, representatives
from job.framework.reading.parts import FIELD, LINE, UNREAD, Part, hashes_of, placeable
from job.pipeline import POSITION, Layout

OTHER, OTHER_LINE = "@other", "@other line"
"""The record that is the reason why one is rejected."""

CANDIDATES_PER_RANGE = 500_000


def settle(parts: list[Part], layout: Layout, search: KeySearch, run_each: RunEach) -> list[Part]:
    """The parts, without the records that are repeated, conflicting or withheld."""
    names = [part.name for part in parts]
    counts = search.run(names, run_each) if layout.key else []
    suspects = {names[place]: place for place, count in enumerate(counts) if count}
    work = _Settlement(layout, search, suspects, math.ceil(sum(counts) / CANDIDATES_PER_RANGE))
    run_each([part for part in parts if part.name in suspects], work.put_forward)
    run_each(range(work.ranges), work.judge)
    unfinished = [part for part in parts if part.is_draft or part.name in suspects]
    finished = {part.name: part for part in run_each(unfinished, partial(work.finish, None))}
    parts = [finished.get(part.name, part) for part in parts]
    if layout.whole and (spoiled := _spoiled_wholes(parts, layout)):
        return run_each(parts, partial(work.finish, spoiled))
    return parts


@dataclass(frozen=True)
class _Settlement:
    layout: Layout
    search: KeySearch
    suspects: dict[str, int]
    """The parts that may repeat a key, each with its place in the search."""
    ranges: int

    def put_forward(self, part: Part) -> None:
        suspects, good = self.search.suspects(self.suspects[part.name]), part.good_records()
        rows = np.flatnonzero(may_be_among(hashes_of(good, self.layout.key), suspects))
        own = self._candidates(good.take(rows))
        is_current, leader, rival = _compared(own)
        values = own["values"].to_numpy()
        proxy = np.where(is_current & (values != values[leader]), rival, leader)
        is_proxy = proxy == np.arange(len(own))
        chosen = own.filter(is_proxy)
        if part.bad:
            bad = self._candidates(placeable(part.load("bad"), self.layout.key))
            bad = bad.filter(may_be_among(bad["key"].to_numpy(), suspects))
            chosen = pa.concat_tables([chosen, bad])
        order, counts = by_range(chosen["key"].to_numpy(), self.ranges)
        send(f"{part.folder}/candidates", part.name, chosen.take(order), counts)
        sent_as = np.empty_like(order)
        sent_as[order] = np.arange(len(order))
        proxy = sent_as[(np.cumsum(is_proxy) - 1)[proxy]]
        noted = {"row": rows, "proxy": proxy, "is_proxy": is_proxy, "is_current": is_current}
        write_table(pa.table(noted), part.path("proxies"))

    def judge(self, number: int) -> None:
        candidates, counts = receive(f"{self.search.folder}/candidates", self.suspects, number)
        is_current, leader, rival = _compared(candidates)
        values = candidates["values"].to_numpy()
        conflicts = is_current & (rival < len(candidates))
        other = pa.array(np.where(values == values[leader], rival, leader), mask=~conflicts)
        verdicts = {
            "is_kept": (leader == np.arange(len(leader))) & ~conflicts,
            OTHER: candidates[POSITION].take(other),
            OTHER_LINE: candidates[LINE].take(other),
        }
        send(f"{self.search.folder}/verdicts", number, pa.table(verdicts), counts)

    def finish(self, spoiled: pa.Table | None, part: Part) -> Part:
        part, good, layout = replace(part), part.good_records(), self.layout
        is_kept, conflicts = np.ones(len(good), bool), np.zeros(0, int)
        if part.name in self.suspects:
            own, place = part.load("proxies"), list(self.suspects).index(part.name)
            verdicts, _ = receive(f"{part.folder}/verdicts", range(self.ranges), place)
            verdicts, rows = verdicts.take(own["proxy"]), own["row"].to_numpy()
            is_kept[rows] = flags(pc.and_(verdicts["is_kept"], own["is_proxy"]))
            differs = flags(pc.and_(verdicts[OTHER].is_valid(), own["is_current"]))
            conflicts, causes = rows[differs], verdicts.filter(differs)
            part.conflicting = _save(good, conflicts, causes, part.path("conflicting"))
        if spoiled:
            cause = pc.index_in(hashes_of(good, layout.whole), one_array(spoiled["whole"]))
            rows = np.setdiff1d(np.flatnonzero(flags(cause.is_valid())), conflicts, True)
            part.withheld = _save(good, rows, spoiled.take(cause.take(rows)), part.path("withheld"))
            is_kept[rows] = False
        part.repeated = len(good) - np.count_nonzero(is_kept) - part.conflicting - part.withheld
        if part.is_draft or not is_kept.all():
            part.accept("settled", good.filter(is_kept), layout)
        for kind in ("records", "origins") if part.is_draft and not layout.whole else ():
            Path(part.path(kind)).unlink()  # so the next part can have its room
        return part

    def _candidates(self, records: pa.Table) -> pa.Table:
        layout, is_bad = self.layout, FIELD in records.column_names
        compared = [member.name for member in layout.fields if member.name not in layout.key]
        # A bad record differs from every other.
        values = hashes_of(records, [POSITION] if is_bad else compared or layout.key, int(is_bad))
        if UNREAD in records.column_names:
            values = values + records[UNREAD].fill_null(0).to_numpy()
        candidates = {
            "key": hashes_of(records, layout.key),
            "check": hashes_of(records, layout.key, seed=1),
            "values": values,
            POSITION: records[POSITION],
            LINE: records[LINE],
        }
        if layout.newest:
            version = records[layout.newest]
            candidates |= {"version": version, "may_be_newest": pc.and_(version.is_null(), is_bad)}
        return pa.table(candidates)


def _compared(candidates: pa.Table) -> tuple[Vector, Vector, Vector]:
    """For each: whether no newer one has its key, the first such, and the first that differs.

    Where none differs, the last is the number of candidates.
    """
    group = representatives(candidates["key"].to_numpy(), candidates["check"].to_numpy())

    def least(numbers: Vector, among: Vector) -> Vector:
        found = np.full(len(group), numbers.max(initial=0) + 1)
        np.minimum.at(found, group[among], numbers[among])
        return found.take(group)

    places, is_current = np.arange(len(group)), np.ones(len(group), bool)
    has_versions = "version" in candidates.column_names
    if has_versions and (has_peers := np.bincount(group).take(group) > 1).any():
        versions, age = one_array(candidates["version"].filter(has_peers)), np.zeros_like(places)
        age[has_peers] = _ages(versions)
        is_current = ~has_peers | (age == least(age, has_peers))
    leader, values = least(places, is_current), candidates["values"].to_numpy()
    if has_versions:  # a bad record with no version might be the newest, so no other can stand
        is_current |= flags(candidates["may_be_newest"])
    return is_current, leader, least(places, is_current & (values != values[leader]))


def _ages(versions: pa.Array) -> Vector:
    """Numbers that are lowest for the newest, and highest for null."""
    return np.asarray(pc.rank(versions, "descending", tiebreaker="dense").to_numpy().view(int))


def _spoiled_wholes(parts: Sequence[Part], layout: Layout) -> pa.Table | None:
    """Those of the bad and the conflicting records, in the order of the files."""
    causes = [placeable(part.load("bad"), layout.whole) for part in parts if part.bad]
    causes += [part.load("conflicting") for part in parts if part.conflicting]
    tables = [
        pa.table({"whole": hashes_of(x, layout.whole), OTHER: x[POSITION], OTHER_LINE: x[LINE]})
        for x in causes
    ]
    return pa.concat_tables(tables).sort_by(OTHER) if tables else None


def _save(good: pa.Table, rows: Vector, causes: pa.Table, path: str) -> int:
    if len(rows):
        rejected = good.take(rows).append_column(OTHER, causes[OTHER])
        write_table(rejected.append_column(OTHER_LINE, causes[OTHER_LINE]), path)
    return len(rows)
