"""What a run leaves out of good records, it says."""

import datetime as dt
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from job.framework.reading import chunks
from job.pipeline import Field, Layout
from tests.framework.reading.reader import read
from tests.framework.running import write

ID, AT = Field("id", "INTEGER"), Field("at", "DATE")
BY_DAY = Layout(fields=[ID, AT], key=["id", "at"])
RATES = Layout(fields=[ID, Field("rate", "NUMERIC")])
LOST_TIME = (
    'at is a DATE, so "{}" loses its time, and rows of one day may replace each other; '
    "a TIMESTAMP would keep them apart"
)


def table(name, values):
    return f"id,{name}\n" + "".join(f"{at},{value}\n" for at, value in enumerate(values))


@pytest.mark.parametrize(
    ("midnight", "later", "options"),
    [
        ("2025-03-04", "2025-03-04 01:00:00", []),
        ("2025-03-04T00:00:00+09:00", "2025-03-04T00:00:01+09:00", []),
        ("Mar 4 2025 12:00 AM", "Mar 4 2025 12:00 PM", []),
        ("1741046400", "1741050000", ["--date-format=epoch-seconds"]),
    ],
)
def test_a_time_that_a_key_loses_is_noted(tmp_path, midnight, later, options):
    clean = write(tmp_path / "a.csv", table("at", [midnight] * 200))
    assert read(BY_DAY, clean, *options).notes == []
    timed = write(tmp_path / "b.csv", table("at", [*[midnight] * 200, later]))
    result = read(BY_DAY, timed, *options)
    assert result.column("at") == [dt.date(2025, 3, 4)] * 201
    assert result.notes == [LOST_TIME.format(later)]
    assert read(Layout(fields=[ID, AT], key=["id"]), timed, *options).notes == []


@pytest.mark.parametrize("unit", ["ms", "ns"])
@pytest.mark.parametrize("hour", [0, 1])
def test_so_is_that_of_a_parquet_timestamp(tmp_path, unit, hour):
    moments = pa.array([f"2025-03-04 0{hour}:00:00", None]).cast(pa.timestamp(unit))
    pq.write_table(pa.table({"id": [1, 2], "at": moments}), path := tmp_path / "a.parquet")
    notes = read(BY_DAY, path).notes
    assert ['"2025-03-04 01:00:00' in note for note in notes] == [True] * hour


def test_a_loss_in_many_small_files_is_noted_once(tmp_path):
    for hour in range(4):
        write(tmp_path / f"{hour}.csv", f"id,at\n{hour},2025-03-04 0{hour}:00\n")
    assert read(BY_DAY, tmp_path).notes == [LOST_TIME.format("2025-03-04 01:00")]


@pytest.mark.parametrize("small", ["1.2e-12", "-0.0000000004"])
def test_a_number_that_is_rounded_to_zero_is_noted(tmp_path, small):
    sound = ["0", "0.000", "0e-12", "", "0.1234567891", "18446744073.709551616"]
    assert read(RATES, write(tmp_path / "a.csv", table("rate", sound))).notes == []
    result = read(RATES, write(tmp_path / "b.csv", table("rate", [*sound, small])))
    assert result.column("rate")[-1] == Decimal(0)
    assert result.notes == [
        f'rate is a NUMERIC, so "{small}" is rounded to 0; a FLOAT would keep it'
    ]


@pytest.mark.parametrize("having", [1, 9000])
def test_a_key_that_first_appears_past_the_head_is_named(tmp_path, monkeypatch, having):
    monkeypatch.setattr(chunks, "HEAD_BYTES", 1000)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 100_000)
    rows = [{"id": 1, "rate": 2, "memo": "x"}] * 5000
    rows += [{**rows[0], "refund": 5}] * having
    result = read(RATES, write(tmp_path / "a.jsonl", "\n".join(map(json.dumps, rows))))
    assert result.counts.accepted == 5000 + having
    assert result.notes == [
        "columns of input that nothing reads: memo",
        "columns further on in input that nothing reads: refund",
    ]


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_so_is_a_column_of_the_last_of_many_files(tmp_path, ending):
    for number in range(30):
        row = {"id": "1", "rate": "2"} | ({"refund": "5"} if number == 29 else {})
        text = f"{','.join(row)}\n{','.join(row.values())}" if ending == "csv" else json.dumps(row)
        write(tmp_path / f"{number:02}.{ending}", text)
    assert read(RATES, tmp_path).notes == ["columns further on in input that nothing reads: refund"]
