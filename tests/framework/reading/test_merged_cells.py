import datetime as dt

import openpyxl
import pandas as pd
import pytest

from job.framework.errors import JobError
from job.framework.reading import merged_cells
from job.pipeline import Field, Layout
from tests.framework.reading.reader import read

ORDERS = Layout(fields=[Field("shop", "STRING"), Field("sku", "STRING"), Field("paid", "NUMERIC")])


def sheet(tmp_path, rows, *ranges):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for each in ranges:
        book.active.merge_cells(each)
    book.save(path := tmp_path / "merged.xlsx")
    return path


def rows_of(result):
    assert result.rejects == []
    return [tuple(record.values()) for record in result.records]


@pytest.mark.parametrize("block_bytes", [7, 1 << 20])
@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        ("STRING", "a", "b"),
        ("INTEGER", 2024, 2025),
        ("INTEGER", -1, 0),
        ("DATE", dt.date(2025, 1, 2), dt.date.max),
    ],
)
def test_each_row_has_the_levels_of_pandas_index(
    tmp_path, monkeypatch, block_bytes, kind, first, second
):
    monkeypatch.setattr(merged_cells, "_BLOCK_BYTES", block_bytes)
    rows = [(first, 1, "x", 5), (first, 1, "y", 17), (first, 2, "x", 3)]
    rows += [(second, 2, "x", 41), (second, 2, "y", 8)]
    kinds = {"era": kind, "month": "INTEGER", "sku": "STRING", "sold": "INTEGER"}
    frame = pd.DataFrame(rows, columns=list(kinds)).set_index(["era", "month", "sku"])
    frame.to_excel(path := tmp_path / "grouped.xlsx")
    assert rows_of(read(Layout(fields=[Field(*x) for x in kinds.items()]), path)) == rows


def test_a_blank_below_a_merged_range_stays_null(tmp_path):
    rows = [[], ["sku", "paid", "shop"], ["x", 5, "Bo"], ["y", 17], ["z", 3]]
    found = rows_of(read(ORDERS, sheet(tmp_path, rows, "C3:C4")))
    assert found == [("Bo", "x", 5), ("Bo", "y", 17), (None, "z", 3)]


@pytest.mark.parametrize("paid", [120, 120.0, "$120.00"])
def test_a_merged_amount_is_never_multiplied(tmp_path, paid):
    rows = [["shop", "paid", "sku"], ["Bo", paid, "x"], [None, None, "y"]]
    path = sheet(tmp_path, rows, "A2:A3", "B2:B3")
    with pytest.raises(JobError, match=r"row 3 shares the number \$?120.*--verbatim"):
        read(ORDERS, path)
    assert rows_of(read(ORDERS, path, "--verbatim")) == [("Bo", "x", 120), ("Bo", "y", None)]


def test_a_first_column_that_is_named_like_an_amount_is_not_multiplied(tmp_path):
    rows = [["Tax paid", "Tax year"], [100, 2025], [None, 2026]]
    layout = Layout(fields=[Field("tax_year", "INTEGER"), Field("tax_paid", "INTEGER")])
    with pytest.raises(JobError, match="row 3 shares the number 100"):
        read(layout, sheet(tmp_path, rows, "A2:A3"))
    rows = [["Tax year", "Tax paid"], [2025, 100], [None, 7]]
    assert rows_of(read(layout, sheet(tmp_path, rows, "A2:A3"))) == [(2025, 100), (2025, 7)]


def test_a_merged_code_with_a_leading_zero_is_no_amount(tmp_path):
    rows = [["paid", "shop", "sku"], [5, "01067", "x"], [17, None, "y"]]
    found = rows_of(read(ORDERS, sheet(tmp_path, rows, "B2:B3")))
    assert found == [("01067", "x", 5), ("01067", "y", 17)]


def test_a_record_that_is_two_rows_tall_counts_once(tmp_path):
    rows = [["shop", "sku", "paid"], ["Bo", "x", 5], [], ["Al", "y", 17]]
    path = sheet(tmp_path, rows, "A2:A3", "B2:B3", "C2:C3")
    assert rows_of(read(ORDERS, path)) == [("Bo", "x", 5), ("Al", "y", 17)]


def test_a_name_may_be_merged_over_two_header_rows(tmp_path):
    rows = [["shop", "sku", "Money"], [None, None, "paid", "due"], ["Bo", "x", 5, 9]]
    path = sheet(tmp_path, rows, "A1:A2", "B1:B2", "C1:D1")
    assert rows_of(read(ORDERS, path)) == [("Bo", "x", 5)]


def test_a_whole_number_is_a_label_in_the_first_column_and_not_beside_a_blank(tmp_path):
    rows = [[None, "shop", "paid", "sku"], [None, 7, 5, "x"], [None, None, 17, "y"]]
    found = rows_of(read(ORDERS, sheet(tmp_path, rows, "B2:B3")))
    assert found == [("7", "x", 5), ("7", "y", 17)]
    rows = [["shop", "paid", "sku"], [None, 5, "x"], [None, None, "y"]]
    with pytest.raises(JobError, match="row 3 shares the number 5"):
        read(ORDERS, sheet(tmp_path, rows, "B2:B3"))
