"""Repeated keys, versions and wholes, against a plain Python account of the same rules."""

import random
from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from job.framework.reading import chunks, keys, parts, repeats
from job.framework.summary import Counts
from job.pipeline import Field, Layout
from tests.framework.reading.reader import read
from tests.framework.running import write_lines

FIELDS = [
    Field("shop", "STRING"),
    Field("till", "INTEGER"),
    Field("version", "INTEGER"),
    Field("sold", "NUMERIC", repeated=True),
]


def account(records, layout):
    """The lines that are accepted, and those that are rejected."""
    by_key, accepted = defaultdict(list), set()
    rejected = {line for line, x in enumerate(records, 1) if "bad" in (x["version"], *x["sold"])}
    for line, record in enumerate(records, 1):
        by_key[record["shop"], record["till"]].append(line)
    for lines in by_key.values():
        if layout.newest:
            versions = {line: records[line - 1]["version"] or 0 for line in lines}
            newest = max((each for each in versions.values() if each != "bad"), default=0)
            undated = {line for line in lines if line in rejected and versions[line] in (0, "bad")}
            lines = [x for x in lines if versions[x] == newest or x in undated]
        if rejected & {*lines} or any(records[x - 1] != records[lines[0] - 1] for x in lines):
            rejected.update(lines)
        else:
            accepted.add(lines[0])
    spoiled = {records[line - 1]["shop"] for line in rejected if layout.whole}
    rejected |= {line for line, record in enumerate(records, 1) if record["shop"] in spoiled}
    return sorted(accepted - rejected), sorted(rejected)


@pytest.mark.parametrize("how", [{}, {"newest": "version"}, {"whole": ["shop"]}], ids=str)
def test_the_verdicts_do_not_depend_on_parts_or_ranges(
    tmp_path, monkeypatch, several_partitions, how
):
    layout = Layout(fields=FIELDS, key=["shop", "till"], **how)
    monkeypatch.setattr(chunks, "HEAD_BYTES", 200)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1500)
    monkeypatch.setattr(parts, "PART_BYTES", 1)
    monkeypatch.setattr(keys, "BYTES_PER_RANGE", 32_000)
    monkeypatch.setattr(repeats, "CANDIDATES_PER_RANGE", 40)
    for seed in range(6):
        draw = random.Random(seed)
        monkeypatch.setattr(keys, "_SAMPLED_FIRST", [1, 1000][seed % 2])
        records = [
            {
                "shop": f"shop number {draw.randrange(25)}",
                "till": draw.choice([None, 0, 1]),
                "version": draw.choice([None, 1, 2] * 9 + ["bad"]) if layout.newest else 1,
                "sold": draw.choice([[1, 2]] * 20 + [[2, 1], [], ["bad"]]),
            }
            for _ in range(150)
        ]
        result = read(layout, write_lines(tmp_path / "s.jsonl", records), cores=1 + seed % 3)
        accepted, rejected = account(records, layout)
        assert result.records == [records[line - 1] for line in accepted]
        assert sorted(line for line, *_ in result.rejects) == rejected
        repeated = len(records) - len(accepted) - len(rejected)
        assert result.counts == Counts(len(records), len(accepted), repeated, len(rejected))


def test_rows_share_a_representative_just_when_all_their_hashes_are_equal():
    first, second = np.random.default_rng(1).integers(0, [[400], [3]], (2, 2000))
    hashes = keys.row_hashes([pa.array(first)])
    found = keys.representatives(hashes, second)
    assert (first[found] == first).all() and (second[found] == second).all()
    assert len(set(found)) == len(set(zip(first, second, strict=True)))


def test_only_accepted_records_count_as_lacking_a_key(tmp_path):
    lines = Field(
        "lines", "RECORD", repeated=True, fields=[Field("sku", "STRING"), Field("n", "INTEGER")]
    )
    layout = Layout(fields=[*FIELDS[:3], lines], key=["shop"])
    records = [
        {"shop": "A", "lines": [{"sku": "x"}, {"sku": "y"}]},
        {"shop": "A", "lines": [{"sku": "x"}, {"sku": "y"}]},
        {"shop": "B", "till": None, "lines": [{"sku": "x", "n": None}]},
        {"shop": "C", "till": 1},
        {"shop": "D", "till": "bad"},
    ]
    result = read(layout, write_lines(tmp_path / "s.jsonl", records), "--set=version=")
    assert result.absent == {"till": 1, "lines": 1, "lines.n": 1}


@pytest.mark.parametrize(
    "values",
    [
        [None, "", "a", "a\0", "12345678", "123456789", "9" * 8 + "1" * 8, "1" * 8 + "9" * 8],
        [None, [], [None], [0], [0, 0], [1, 2], [2, 1]],
        [None, {"a": None, "b": None}, {"a": 1, "b": None}, {"a": None, "b": 1}],
        [None, False, True],
        [None, 0.0, 1.0],
    ],
)
def test_hashes_tell_values_apart_wherever_they_stand(values):
    hashes = keys.row_hashes([pa.array(values * 2)[1:]]).tolist()
    assert len(set(hashes)) == len(values)
    assert hashes[len(values) - 1 :] == keys.row_hashes([pa.array(values)]).tolist()


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_parts_of_a_whole_that_differ_in_an_unread_column_are_no_repeats(tmp_path, ending):
    frame = pd.DataFrame({"shop": list("AABB"), "till": [1] * 4, "day": [1, 1, 1, 2]})
    path = tmp_path / f"s.{ending}"
    if ending == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{ending}")(path, index=False)
    layout = Layout(fields=FIELDS[:2], key=["shop", "till"], whole=["shop"])
    assert read(layout, path).counts == Counts(read=4, accepted=1, repeated=1, rejected=2)
