import json

import pytest

from job.framework.reading.splits import SplitReader
from job.framework.reading.totals import totals
from job.pipeline import Field, Layout
from tests.framework.reading.reader import read
from tests.framework.running import write


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
@pytest.mark.parametrize("sum_is_read", [True, False])
@pytest.mark.parametrize("at", [0, 40])
def test_a_lone_blank_has_a_file_read_alone_only_beside_a_sum(
    tmp_path, monkeypatch, ending, sum_is_read, at
):
    for day in range(6):
        rows = [{"shop": f"S{n}", "sold": 100 + n * 37 % 91} for n in range(40)]
        # A report adds up the exact figures, and so misses the sum of the rounded ones.
        sold = sum(row["sold"] for row in rows) + 2 if day == 4 else 123
        rows.insert(at, {"shop": None, "sold": sold})
        lines = ["shop,sold", *(f"{row['shop'] or ''},{row['sold']}" for row in rows)]
        text = "\n".join(lines if ending == "csv" else map(json.dumps, rows))
        write(tmp_path / f"day={day}/part.{ending}", text)
    alone, read_alone = [], SplitReader._alone
    monkeypatch.setattr(
        SplitReader, "_alone", lambda *a: alone.append(a[1].number) or read_alone(*a)
    )
    fields = [Field("shop", "STRING"), Field("day", "INTEGER"), Field("sold", "INTEGER")]
    result = read(Layout(fields=fields[: 2 + sum_is_read]), tmp_path)
    assert alone == [4]
    assert [(line, why) for line, *_, why in result.rejects] == [
        (at + 1 + (ending == "csv"), totals.REASON)
    ]
    assert result.column("day") == [day for day in range(6) for _ in range(40 + (day != 4))]
