"""Files that would give wrong rows if read naively, each beside an honest one that looks alike."""

import datetime as dt
import json
import random
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from job.framework.engines import tasks
from job.framework.errors import JobError
from job.framework.reading import chunks
from job.pipeline import Field, Layout
from tests.framework.reading.reader import read
from tests.framework.running import run, write, write_lines

SHOPS = Layout(fields=[Field("shop", "STRING")])
SALES = Layout(fields=[Field("shop", "STRING"), Field("sold", "NUMERIC")])


def shops(tmp_path, text, *options, layout=SHOPS, **how):
    return read(layout, write(tmp_path / "s.csv", text), *options, **how)


@pytest.mark.parametrize(
    ("rows", "lines"),
    [
        ("A,3\nB,4\nTotal,7\n", [4]),
        ("A,3\nB,4\nGRAND TOTAL:,7\n", [4]),
        ("A,3\nB,4\nTotal (2 shops),7\n", [4]),
        ("Summe,7\nA,3\nB,4\n", [2]),
        ('A,"$1,000.10"\nB,$4.20\nTotals,"$1,004.30"\n', [4]),
        ("A,3\nB,4\nNorth Total,7\nC,1\nD,5\nSouth Total,6\nTotal,13\n", [4, 7, 8]),
        ("A,3\nB,4\nSubtotal,7\nC,9\nSubtotal,9\n", [4, 6]),
        ("A,31\nB,42\nSubtotal,73\nC,11\nSubtotal,84\nD,7\nE,9\nSubtotal,100\n", [4, 6, 9]),
        ("A,3\nB,4\nYhteensä,7\n", [4]),
        ("A,3\nB,4\nC,9\n,16\n", [5]),
        ("A,3\nB,4\nC,9\nAll shops,16\n", [5]),
        ("A,3\nB,4x\nTotal,7\n", [4]),
        ("A,x\nB,y\nTotal rows,2\n", [4]),
        ("A,3\nB,-3\nTotal,0\n", [4]),
        ("A,3\nB,4\nTotal,\n", [4]),
        ("A,33.3\nB,33.3\nC,33.3\nTotal,100.0\n", [5]),
        ("A,1\nB,1\nTotal général,2\n", [4]),
        ("A,3\nB,4\nC,9\n-,16\n", [5]),
        ("A,3\nB,4\nTot.,7\nAverage,3.5\n", [4, 5]),
        ("A,3\nB,4\nC,8\nMean,5\n", [5]),
        ("A,3\nB,4\nTotal sales,7\n", [4]),
        ("A,3\nB,4\nTotal North,7\nC,5\nTotal South,5\n", [4, 6]),
        ("Total Wine,3\nB,4\nTotal,7\n", [4]),
        ("A,1\nB,2\nTotal,3\n", [4]),
        ("A,12\nB,14\n,26\n", [4]),
        ("A,70%\nB,30%\nTotal,100%\n", [4]),
        ("A,5 kg\nB,3 kg\nTotal,8 kg\n", [4]),
        ("A,x\nB,y\nTotal,2\n", [4]),
        ("A,x\nB,y\nTotal,\n", [4]),
        ("A,12\nB,14\nC,9\nAvg,11.7\n", [5]),
        ("Shell,10.25\nTotal,20.10\nBP,31.17\nEni,5.55\nTotal,67.07\n", [6]),
        ("A,12\nB,14\nC,9\nTotal,80\n", [5]),
        ("A,12\nB,14\nC,9\nTotal,34\n", [5]),
        ("A,1.3\nB,2.5\nTotal,3.7\n", [4]),
        ("A,12\nB,14\nTotal:,90\n", [4]),
        ("2026-01-05,12\n2026-01-06,14\nTotal,9\n", [4]),
        ("A,10\nB,20\n,30\n", [4]),
        ("A,EUR 12.50\nB,EUR 3.25\nTotal,EUR 15.75\n", [4]),
        ("A,12 zł\nB,31 zł\nSuma końcowa,43 zł\n", [4]),
        ("A,3\nA,4\nA Ergebnis,7\nB,1\nB,5\nB Ergebnis,6\nGesamtergebnis,13\n", [4, 7, 8]),
        ("A,3\nB,4\nAnn Marie van der Berg Total,7\nGrand Total,7\n", [4, 5]),
        ("A,3\nB,4\nSource: the tills,\n© The shops,\n", [4, 5]),
        ("A,12\nB,14\nC,9\nD,3\nE,8\nF,20\nTotal,61\n", [8]),
        ("A,12\nB,14\nC,9\nSubtotal,50\nD,3\nE,8\nF,2\nSubtotal,31\nTotal,81\n", [5, 9, 10]),
        ("A,10.25\nB,20.10\nC,31.17\nD,5.55\nTotal EUR,41.42\nTotal USD,25.65\n", [6, 7]),
        ("A,10.25\nB,20.10\nC,31.17\nD,5.55\nTotal,41.42\nTotal,25.65\nTotal,67.07\n", [6, 7, 8]),
    ],
)
def test_a_total_is_a_bad_record_even_by_a_column_that_is_not_read(tmp_path, rows, lines):
    result = shops(tmp_path, "shop,sold\n" + rows)
    assert [(line, reason[:10]) for line, _, _, reason in result.rejects] == [
        (line, "is a total") for line in lines
    ]
    assert len(shops(tmp_path, "shop,sold\n" + rows, "--verbatim").records) == rows.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "shop,sold\nShell,3\nEsso,4\nTotal,5\n",
        "shop,sold\nShell,3\nEsso,4\nBP,7\n",
        "shop,sold\nShell,3\nEsso,4\nTotalEnergies,7\n",
        "id,shop\n1,Shell\n2,Esso\n3,Total\n",
        "shop,total\nShell,3\nTotal,3\nEsso,1\nTotal,5\nBP,2\nTotal,9\n",
        "shop\nShell\nTotal\n",
        "shop,sold\nA,0.25\nB,9000.5\n,9000.5\n",
        "shop,country,note\nShell,UK,\nBP,UK,\nEni,IT,\nTotal,FR,\n",
        "shop,sold\nA,0.002\nB,0.004\nC,0.001\n,0.003\n",
        "shop,sold\nAda,1\nSuma,1\nBo,3\n",
        "shop,sold\nSoap,1\nBrush,1\nTotal Care,2\nFloss,5\n",
        "shop,sold\nSoap,4\nTotal Care,9\nTea,1\nDim Sum,1\n",
        "shop,sold\nA,2\nB,1\nC,3\nD,6\n",
        "shop,sold\nA,2\n,1\nC,3\n,6\n",
        "shop,sold\nJam,4\nTotal Yogurt,7\nTea,3\n",
        "shop,sold\nPoor,1\nAverage,2\nGood,3\n",
        "shop,sold\nPoor,1\nGood,4\nAverage,5\n",
        "shop,sold\nShell,3\nEsso,4\nTotal,7\nBP,5\n",
        "shop,sold\nBP,120\nEni,95\nShell,210\nTotal,260\n",
        "shop,sold\nShell,5\nTotal,5\n",
        "shop,sold\nTotal,5\n",
        "shop,sold\nAll Saints,7\nBow,3\nKew,4\n",
        "shop,sold\nAll Saints,70\nBow,31\nKew,4\nLee,9\n",
        "shop,sold\n--,--\nA,1\n",
        "shop,sold,note\nBP,20,a\nEni,12,b\nShell,22,c\nTotal,15,\n",
        "shop,sold,lost\nA,12,30\nA,14,41\nA,26,\n",
        "shop,sold\nsubtotal,10\ntax,1\n",
        "shop,sold\nA,3\nDune: Part Two,\n",
        "day,shop,sold\n1/5/26,Cafe,3.2\n1/6/26,Deli,4.1\n1/7/26,Bar,18.35\n1/8/26,TOTAL,62\n",
        "id,shop,sold\n1,Eni,12\n2,Q8,14\n3,Avia,9\n4,Total,80\n",
        "shop,sign,sold\nA,Ada,10.99\nA,,10.99\nB,Bo,24.5\nB,,24.5\n",
        "shop,sold\nBasic,10\nPlus,30\nPremium,50\nAverage,30\n",
        "shop,sold\nMilk,1\nTea,1\nTotal Yogurt,2\n",
        "shop,sold\nMilk,2.5\nTotal Yogurt,2.5\n",
        "shop,sold,price\nMilk,4,0.99\nTea,3,2.10\nTotal Yogurt,7,1.49\n",
        "shop,price\nMilk,1.49\nTotal 0% Yogurt,1.49\nTea,2.5\nTotal Yogurt,2.5\nJam,3\n",
        "shop,year,sold\nPoor,2026,1\nGood,2026,8\nFair,2026,4\nAverage,2026,9\n",
        "shop,size,sold\nGood,72,9\nPoor,71,14\nFair,73,30\nAverage,72,11\n",
        "shop,a,b,c\nGood,12,5,1\nPoor,95,9,7\nFair,43,2,2\nAverage,50,8,9\n",
        "shop,staff,sold\nA,41,1210\n,151,\nB,52,1730\nC,57,860\n",
    ],
)
def test_a_shop_that_is_called_total_is_data(tmp_path, text):
    assert len(shops(tmp_path, text).records) == text.count("\n") - 1


@pytest.mark.parametrize(
    ("figures", "name", "is_total"),
    [
        ((1, 2, 3, 6), "D", False),
        ((100, 200, 300, 600), "D", False),
        ((12, 14, 9, 35), "D", False),
        ((45, 32, 51, 128), "D", False),
        ((2.5, 7.25, 1.75, 11.5), "D", False),
        ((1e-9, 1e-9, 1e-9, 3e-9), "", False),
        ((1, 2, 3, 6), "", True),
        ((1, 2, 3, 6), "A", True),
        ((10.25, 3.5, 7.99, 21.74), "Saldo", True),
    ],
)
def test_a_last_row_with_a_gap_and_a_name_of_its_own_needs_more_than_a_likely_sum(
    tmp_path, figures, name, is_total
):
    text = "shop,sold,clerk\nA,{},Ada\nB,{},Bo\nC,{},Cy\n{name},{},\n".format(*figures, name=name)
    assert [line for line, *_ in shops(tmp_path, text, layout=SALES).rejects] == [5] * is_total


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("shop,town,sold\nA,Oslo,10\nB,Bodo,20\nC,Oslo,25\nTotal,,30\n", [5]),
        ("shop,town,sold\nTotal,,900\nA,Oslo,10\nB,Bodo,20\nC,Oslo,25\n", [2]),
        ("shop,age,sold\nA,Total,120\nB,Total,341\nTotal,Total,461\n", [4]),
        ("x,shop,sold\n,A,12.5\n,B,3.2\n*,,15.7\n,C,1\n,D,7.1\n*,,8.1\n**,,23.8\n", [4, 7, 8]),
    ],
)
def test_a_total_shows_by_the_other_cells_of_its_row(tmp_path, text, lines):
    assert [line for line, *_ in shops(tmp_path, text).rejects] == lines


PRICES = "shop,sold\nA,10.25\nB,3.5\nC,7.99\nD,12.4\nE,6\n"
DESCRIBED = "count,5\nmean,8.028\nstd,3.485\nmin,3.5\n25%,6\n50%,7.99\n75%,10.25\nmax,12.4\n"


@pytest.mark.parametrize(
    "footer",
    [
        "Max,12.4\n",
        "Min,3.5\n",
        "Count,5\n",
        "Median,7.99\n",
        "TRAILER,000005\n",
        "TRAILER,000006\n",
        "EOF,\n",
        "(5 rows),\n",
        "Minimum:,3.5\nMaximum:,12.4\nTotal,40.14\n",
        "Total,40.14\nMedian,8.5\n*** End of report ***,\n",
        DESCRIBED,
    ],
)
def test_a_statistic_or_an_end_mark_below_the_records_is_none_of_them(tmp_path, footer):
    for number, text in enumerate([PRICES, PRICES + footer]):
        write(tmp_path / f"{number}.csv", text)
    result = read(SALES, tmp_path)
    assert (result.column("shop"), len(result.rejects)) == ([*"ABCDE"] * 2, footer.count("\n"))


@pytest.mark.parametrize(
    "text",
    [
        PRICES + "Max,9.5\n",
        PRICES + "Max,15\n",
        PRICES + "Trailer,950\n",
        PRICES + "Max,12.4\nF,2\n",
        PRICES + "EOF,\nF,2\n",
        "shop,age\nAnn,34\nBo,28\nCy,41\nMax,41\n",
        "shop,goals\nAnn,34\nBo,0\nCy,2\nMin,0\n",
        "shop,name,paid\nAnn,Lee,10.25\nBo,Ek,3.5\nCy,Ng,7.99\nMax,Berg,10.25\n",
        "shop,value\n" + DESCRIBED,
    ],
)
def test_a_person_called_max_is_data(tmp_path, text):
    assert len(shops(tmp_path, text).records) == text.count("\n") - 1


def test_a_person_called_max_may_stand_above_the_total(tmp_path):
    assert shops(tmp_path, PRICES + "Max,2\nTotal,42.14\n").column("shop") == [*"ABCDE", "Max"]


def test_the_last_record_of_a_json_array_is_judged_with_the_others(tmp_path):
    rows = [{"shop": x, "sold": n} for x, n in [("A", 3), ("B", 4), ("C", 9), (None, 16)]]
    assert read(SALES, write(tmp_path / "s.json", json.dumps(rows))).column("sold") == [3, 4, 9]


def test_subtotals_in_one_small_file_cast_doubt_on_the_others(tmp_path):
    for number in range(3):
        write(tmp_path / f"{number}.csv", "shop,till,sold\nA,x,31\nA,y,42\nA,,73\nB,x,5\nB,,5\n")
    assert read(SALES, tmp_path).column("sold") == [31, 42, 5] * 3


def test_a_numbered_last_row_is_a_record_whatever_it_adds_up_to(tmp_path):
    text = "n,shop,sold\n1,A,10.25\n2,B,3.5\n3,C,7.99\n4,,21.74\n"
    assert shops(tmp_path, text).column("shop") == ["A", "B", "C", None]


GROUPED = {
    "rollup": "N,A,3 N,B,4 *N,,7 S,A,1 S,C,5 *S,,6 *,,13",
    "no grand total": "N,A,31 N,B,42 *N,,73 S,A,11 *S,,11",
    "nulls first": "*,,13 *N,,7 N,A,3 N,B,4 *S,,6 S,A,1 S,C,5",
    "in any order": "*,,131 S,C,52 N,A,31 S,A,8 N,B,40 *S,,60 *N,,71",
    "cube": "N,A,31 N,B,40 *N,,71 S,A,8 S,B,52 *S,,60 *,A,39 *,B,92 *,,131",
    "a label for the whole": "N,A,3 N,B,4 *N,,7 S,A,1 S,C,5 *S,,6 *Total,,13",
    "losses": "N,A,30.5 N,B,-41.25 *N,,-10.75 S,A,8.1 S,C,-5 *S,,3.1 *,,-7.65",
    "a null key last": "N,A,31 N,B,40 N,,2 *N,,73 S,A,8 S,B,52 *S,,60 *,,133",
    "a null key first": "N,,2 N,A,31 N,B,40 *N,,73 S,,5 S,A,8 S,B,52 *S,,65 *,,138",
    "shops that are unknown": "N,A,3 N,,4 N,B,7 S,,1 S,C,5 S,,5",
    "credits without a shop": "debit,A,31.5 debit,B,42.2 credit,,73.7 debit,A,9.9 credit,,9.9",
}


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
@pytest.mark.parametrize("rows", GROUPED.values(), ids=GROUPED)
def test_subtotals_with_blank_keys_are_bad_records(tmp_path, rows, ending):
    cells = [row.lstrip("*").split(",") for row in rows.split()]
    table = pa.Table.from_pylist(
        [{"area": area or None, "shop": shop or None, "sold": float(x)} for area, shop, x in cells]
    )
    result = read(SALES, saved_table(tmp_path / f"s.{ending}", table))
    data = [row.split(",")[2] for row in rows.split() if row[0] != "*"]
    assert result.column("sold") == list(map(Decimal, data))


@pytest.mark.parametrize("null", ["", "NULL", "\\N"])
def test_a_rollup_of_three_levels_in_a_large_file(tmp_path, monkeypatch, null):
    monkeypatch.setattr(chunks, "HEAD_BYTES", 400)
    months = "".join(f"Y,{n},A,{n}\nY,{n},B,30\nY,{n},{null},{n + 30}\n" for n in range(1, 13))
    years = [f"{months}Y,{null},{null},438\n".replace("Y", year) for year in ("2025", "2026")]
    text = f"year,month,shop,sold\n{''.join(years)}{null},{null},{null},876\n"
    result = shops(tmp_path, text, layout=SALES)
    assert (result.column("shop"), sum(result.column("sold"))) == (["A", "B"] * 24, 876)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_large_rollup_may_begin_with_its_total_and_end_with_its_subtotals(
    tmp_path, monkeypatch, ending
):
    monkeypatch.setattr(chunks, "HEAD_BYTES", 400)
    rows = [("A", 1 + n % 7) for n in range(700)]
    path = saved(tmp_path / f"s.{ending}", [(None, 2800), *rows, *[(None, 28)] * 100])
    assert read(SALES, path).column("sold") == [sold for _, sold in rows]


def grouped(path, rows, groups, order):
    """Saves what DuckDB makes of the rows, and gives the sums of its finest groups."""
    query = f"""
        SELECT area, shop, till, sum(sold)::INT AS sold, grouping(area, shop, till) AS level
        FROM ({rows}) AS sales(area, shop, till, sold) GROUP BY {groups} ORDER BY {order}"""
    table = pa.table(duckdb.sql(query).arrow())
    saved_table(path, table.drop_columns("level"))
    return [row["sold"] for row in table.to_pylist() if not row["level"]]


@pytest.mark.parametrize("order", ["area, shop, till", "level DESC, sold", "sold, area, shop"])
@pytest.mark.parametrize(
    ("rows", "groups"),
    [
        (
            "VALUES ('N','A','x',3), ('N','B','x',4), ('S','A','x',1), ('S','B','x',5)",
            "till, CUBE(area, shop)",
        ),
        (
            "SELECT 'a' || n % 2, 's' || n % 3, 't' || n, 1 + n % 7 FROM range(150) AS t(n)",
            "CUBE(area, shop, till)",
        ),
        (
            "SELECT 'a' || n, 's' || n, 't' || n % 2, 1 + n % 7 FROM range(150) AS t(n)",
            "CUBE(area, shop, till)",
        ),
    ],
    ids=["tiny", "dense", "sparse"],
)
def test_no_margin_of_a_cube_is_left_among_the_records(tmp_path, rows, groups, order):
    sold = grouped(tmp_path / "s.csv", rows, groups, order)
    assert read(SALES, tmp_path / "s.csv").column("sold") == sold


def test_a_cube_with_a_null_key_leaves_no_margin_either(tmp_path):
    rows = "SELECT nullif('a' || n % 3, 'a0'), 's' || n % 4, 'x', n * n FROM range(1, 13) AS t(n)"
    grouped(path := tmp_path / "s.csv", rows, "till, CUBE(area, shop)", "area, shop, level")
    assert sorted(read(SALES, path).column("sold")) == [1, 4, 16, 25, 49, 64, 100, 121]


def test_grouping_sets_with_no_finest_rows_are_data(tmp_path):
    text = "area,shop,sold\nN,,163.75\nS,,103.09\n,A,138.5\n,B,118.35\n,C,9.99\n"
    assert len(shops(tmp_path, text, layout=SALES).records) == 5


def test_records_keep_a_blank_that_their_total_has_too(tmp_path):
    text = "shop,sold,note\nA,10.25,\n,3.5,late\nC,7.99,\nD,4.1,new\n,25.84,\n"
    assert shops(tmp_path, text).column("shop") == ["A", None, "C", "D"]


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("order", ["level, area, shop", "level DESC, shop", "hash(area, shop)"])
@pytest.mark.parametrize("areas", [4, 1510])
def test_a_large_rollup_needs_no_grand_total(tmp_path, monkeypatch, ending, order, areas):
    monkeypatch.setattr(chunks, "HEAD_BYTES", 400)
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 20_000)
    rows = f"SELECT 'a' || n % {areas}, 's' || n, 'x', 100 + n * n % 97 FROM range(6100) AS t(n)"
    sold = grouped(path := tmp_path / f"s.{ending}", rows, "area, till, ROLLUP(shop)", order)
    assert read(SALES, path).column("sold") == sold


@pytest.mark.parametrize("late", ["text", 5, True, ["a"], {"n": 1}])
def test_a_total_below_json_whose_later_records_gain_a_key(tmp_path, late):
    fields = {list: {"repeated": True}, dict: {"fields": [Field("n", "INTEGER")]}}
    kind = {int: "INTEGER", bool: "BOOLEAN", dict: "RECORD"}.get(type(late), "STRING")
    more = Field("more", kind, optional=True, **fields.get(type(late), {}))
    early = [{"shop": f"Shop {n:0200}", "sold": n % 97} for n in range(30_000)]
    rows = early + [each | {"more": late} for each in early]
    total = {"shop": "Total", "sold": sum(each["sold"] for each in rows)}
    path = write_lines(tmp_path / "s.jsonl", [*rows, total])
    result = read(Layout(fields=[*SALES.fields, more]), path)
    assert [line for line, *_ in result.rejects] == [60_001]


def test_a_large_ledger_balances_and_has_no_totals(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "HEAD_BYTES", 400)
    entries = (f"debit,A,{n}\ndebit,B,31\ncredit,,{n + 31}\n" for n in range(500))
    result = shops(tmp_path, "side,shop,sold\n" + "".join(entries), layout=SALES)
    assert (len(result.records), result.rejects) == (1500, [])


def saved(path, rows):
    return saved_table(path, pa.Table.from_pylist([{"shop": x, "sold": n} for x, n in rows]))


def saved_table(path, table):
    write(path, "")
    if path.suffix == ".jsonl":
        write_lines(path, table.to_pylist())
    elif path.suffix == ".csv":
        pyarrow.csv.write_csv(table, path)
    else:
        pq.write_table(table, path, row_group_size=300)
    return path


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("label", ["Total", None])
def test_a_total_in_one_of_many_files_of_any_format(tmp_path, ending, label):
    for number in range(3):
        rows = [("A", 3), ("B", 4), ("C", 9), (label, 14 + number)]
        saved(tmp_path / f"in/{number}.{ending}", rows)
    assert read(SALES, tmp_path / "in").column("sold") == [3, 4, 9, 14, 3, 4, 9, 15, 3, 4, 9]


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("label", ["All players", "ALL", None])
def test_a_total_above_its_rows_in_one_of_many_files(tmp_path, ending, label):
    for number in range(3):
        rows = [(label, 34 + number), ("A", 12), ("B", 14), ("C", 9)]
        saved(tmp_path / f"in/{number}.{ending}", rows)
    sold = [34, 12, 14, 9, 12, 14, 9, 36, 12, 14, 9]
    assert read(SALES, tmp_path / "in").column("sold") == sold


MANY = [("A", 2)] * 500
LARGE = {
    "last": ([*MANY, *MANY, ("Total", 2000)], [1000]),
    "first": ([("Summe", 2000), *MANY, *MANY], [0]),
    "rows added below it": ([*MANY, ("Total", 1000), *MANY], [500]),
    "blank": ([*MANY, *MANY, (None, 2000)], [1000]),
    "all": ([*MANY, *MANY, ("All shops", 2000)], [1000]),
    "all, on top": ([("All shops", 2000), *MANY, *MANY], [0]),
    "a school on top": ([("All Saints", 1900), *MANY, *MANY], []),
    "groups": ([*MANY, ("North Total", 1000), *MANY, ("South Total", 1000)], [500, 1001]),
    "small groups": ([("A", 2), ("B", 5), ("A Total", 7)] * 300, list(range(2, 900, 3))),
    "never a name": ([*MANY, *MANY, ("Subtotal", 4)], [1000]),
    "a trailer": ([*MANY, *MANY, ("TRAILER", 1002)], [1000]),
    "a median": ([*(("A", n * 37 % 1001) for n in range(1001)), ("Median", 500)], [1001]),
    "a maximum": ([*(("A", n) for n in range(1000)), ("Max", 999)], [1000]),
    "an end mark": ([*MANY, *MANY, ("EOF", None)], [1000]),
    "a person": ([*MANY, *MANY, ("Max", 2)], []),
    "a company": ([*MANY, *MANY, ("Total", 3)], []),
    "a large customer": ([*MANY, ("Total Wine", 9000), *MANY, ("Total Wine", 9500)], []),
    "a large unknown customer": ([*MANY, *MANY, (None, 9000)], []),
    "products": ([("A", 2), ("B", 5), ("Total Yogurt", 3)] * 300 + [("Total", 3000)], [900]),
}


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(("rows", "totals"), LARGE.values(), ids=LARGE)
def test_a_large_file_is_judged_by_all_its_rows(
    tmp_path, monkeypatch, several_partitions, ending, rows, totals
):
    monkeypatch.setattr(chunks, "HEAD_BYTES", 400)
    path = saved(tmp_path / f"s.{ending}", rows)
    for layout in (SHOPS, SALES) if ending == "csv" else (SHOPS,):
        result = read(layout, path, cores=2)
        assert result.column("shop") == [x[0] for at, x in enumerate(rows) if at not in totals]
        assert [reason[:10] for *_, reason in result.rejects] == ["is a total"] * len(totals)


@pytest.mark.spark
def test_executors_take_the_second_look(jvm, tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "_needs_executors", lambda spark, size: True)
    path = write(tmp_path / "s.csv", "city,dust\n" + "Oslo,2\n" * 50_000 + "Total,100000\n")
    result = run(jvm, tmp_path, "city_counts", "--input", path, "--max-rejects=1")
    assert [list(row.values()) for row in result.rows] == [["Oslo", 50_000]]
    assert [reject["line"] for reject in result.rejects()] == [50_002]


@pytest.mark.parametrize("below", ["", ",,\nSource: the tills,Oslo,\n"])
def test_a_total_that_shows_in_no_field_of_a_large_file(tmp_path, monkeypatch, below):
    monkeypatch.setattr(chunks, "HEAD_BYTES", 400)
    text = "till,shop,sold\n" + "A,Oslo,2\n" * 500 + "Total,Oslo,1000\n" + below
    assert [line for line, *_ in shops(tmp_path, text).rejects] == [502]


def test_a_total_whose_label_is_not_read(tmp_path, monkeypatch):
    layout = Layout(fields=[Field("sold", "NUMERIC")])
    path = saved(tmp_path / "s.csv", [*MANY, ("Total", 1000)])
    assert read(layout, path).column("sold") == [2] * 500
    monkeypatch.setattr(chunks, "HEAD_BYTES", 400)
    assert read(layout, path).column("sold") == [2] * 500
    assert len(read(layout, path, "--verbatim").records) == 501


@pytest.mark.parametrize(
    "second", ["town,shop", "Town,SHOP", '"town","shop"', "shop,staff,town", "\ufefftown,shop"]
)
def test_another_header_stops_the_run_wherever_it_is(
    tmp_path, monkeypatch, several_partitions, second
):
    monkeypatch.setattr(chunks, "HEAD_BYTES", 40)
    for before in (1, 200):
        text = "shop,town\n" + "A,Oslo\n" * before + f"{second}\nBergen,B\n"
        with pytest.raises(JobError, match=rf"s\.csv: line {before + 2} is a second header"):
            shops(tmp_path, text, "--max-rejects=9", cores=3)


@pytest.mark.parametrize("second", ["\nTOWN;SHOP", "town,shop", '\ufeff"town","shop"'])
def test_a_second_header_under_another_separator_or_on_the_line_of_a_record(tmp_path, second):
    with pytest.raises(JobError, match="is a second header"):
        shops(tmp_path, f"shop,town\nA,Oslo{second}\nBergen,B\n", "--max-rejects=9")


def test_the_same_header_on_the_line_of_a_record_spoils_only_that_record(tmp_path):
    result = shops(tmp_path, "shop,town,sold\nA,Oslo,1shop,town,sold\nB,Bergen,2\n")
    assert (result.column("shop"), [line for line, *_ in result.rejects]) == (["B"], [2])


def test_a_second_header_with_other_names_is_more_than_a_bad_record(tmp_path):
    text = "shop,sold,returned\nA,9,1\nstore,,sold\nB,2,8\n"
    layout = Layout(fields=[*SALES.fields, Field("returned", "INTEGER")])
    with pytest.raises(JobError, match="line 3 is a second header"):
        shops(tmp_path, text, "--max-rejects=9", layout=layout)
    with pytest.raises(JobError, match="line 3 is a second header"):
        shops(tmp_path, "shop,sold\nA,9\nsold,store\n2,B\n", "--max-rejects=9", layout=SALES)
    slip = shops(tmp_path, "shop,sold,returned\nA,returned,1\n", layout=layout)
    assert slip.rejects == [(2, "sold", "returned", "is not a number")]


@pytest.mark.parametrize(
    "text",
    [
        "shop,town\nAda,Oslo\ntown,store\nBergen,Bo\n",
        "Shop,Town\nAda,Oslo\nTown,Store\nBergen,Bo\n",
        "shop,town\nAda,Oslo\nshop,owner\nBo,Cy\n",
        "shop,town\nAda,Oslo\nstore,town\nBo,Bergen\n",
        "Shop,Sold\nAda,1\nStore,Sold\nBo,2\n",
        "Shop,Town,Staff\nAda,Oslo,Bo\nTown,Shop,Owner\nBergen,Cy,Di\n",
        "shop,2024,2025\nAda,1,2\nshop,2025,2026\nBo,3,4\n",
    ],
)
def test_a_second_header_may_rename_a_column(tmp_path, text):
    with pytest.raises(JobError, match="line 3 is a second header"):
        shops(tmp_path, text, "--max-rejects=9")
    assert len(shops(tmp_path, text, "--verbatim").records) == 3


@pytest.mark.parametrize(
    "text",
    [
        "name,type,description\nid,int,The key\ndescription,name,Free text\n",
        "table,name,type\nusers,id,text\ntable,type,text\n",
        "name,label,type,width\nid,Key,int,4\ntype,Label,text,9\n",
        "name,value\nsize,low\nvalue,high\n",
        "name,type,note\nnote,type,what it holds\nid,int,key\n",
        "Name,Type\nOslo,Name\nBergen,Name\n",
        "name,2024,2025\nAda,1,2\nBo,2024,2025\n",
    ],
)
def test_a_row_that_mentions_columns_is_data(tmp_path, text):
    result = shops(tmp_path, text, layout=Layout(fields=[Field("name", "STRING")]))
    assert (len(result.records), result.rejects) == (2, [])


def test_the_header_of_a_lone_text_column_may_be_one_of_its_values(tmp_path):
    text = "shop\nA\nShop\nshop\n"
    result = shops(tmp_path, text)
    assert result.column("shop") == ["A", "Shop"]
    assert [(line, reason[:18]) for line, *_, reason in result.rejects] == [
        (4, "repeats the header")
    ]
    assert shops(tmp_path, text, "--verbatim").column("shop") == ["A", "Shop", "shop"]
    numbers = shops(tmp_path, "sold\n1\nSold\n2\n", layout=Layout(fields=SALES.fields[1:]))
    assert (numbers.column("sold"), numbers.rejects) == ([1, 2], [])


@pytest.mark.parametrize(
    "title",
    ["Report,2026\n", "Rows:,2\n", "Store,17\n\n", "Store,17\nMonth,May\n,\n", "Report no.,17\n"],
)
def test_a_title_of_a_label_and_a_number_is_no_record(tmp_path, title):
    assert shops(tmp_path, f"{title}shop,sold\nA,1\n", layout=SALES).column("sold") == [1]


@pytest.mark.parametrize(
    "text",
    [
        "B,17\nshop,sold\nT,1\n",
        "B,2026\nshop,sold\nT,2024\n",
        "Country Kitchen,17\nshop,sold\nT,1\n",
        "Client,17\nB,3\nshop,sold\nT,1\n",
    ],
)
def test_a_record_above_the_header_is_no_title(tmp_path, text):
    for layout in (SHOPS, SALES):
        with pytest.raises(JobError, match="line 1 looks like data"):
            shops(tmp_path, text, layout=layout)


def test_a_record_with_a_date_in_words_is_no_title(tmp_path):
    layout = Layout(fields=[*SHOPS.fields, Field("day", "DATE")])
    with pytest.raises(JobError, match="line 1 looks like data"):
        shops(tmp_path, "B,5 Jan 2026\nshop,day\nT,6 Jan 2026\n", layout=layout)


def test_records_of_text_above_the_header_are_no_titles(tmp_path):
    with pytest.raises(JobError, match="line 1 looks like data"):
        shops(tmp_path, "Ada,Oslo\nBo,Bergen\nshop,town\nTom,Bodo\n")
    assert shops(tmp_path, "Report,Shops\nby,Ada\nshop,town\nTom,Bodo\n").column("shop") == ["Tom"]


@pytest.mark.parametrize(
    "text",
    [
        "Client,Acme\nRegion,North\nshop,town\nTom,Oslo\n",
        "Kunde,Acme\nBearbeiter,Bo\nshop,town\nTom,Oslo\nAda,Bodo\n",
        "Account,12345\nCurrency,EUR\nshop,sold\nTom,1\n",
        "From,2026-01-01\nTo,2026-01-31\nshop,day\nTom,2026-01-05\n",
        "latitude,longitude,height\n59.9,10.7,23\n\nshop,sold\nTom,1\n",
    ],
)
def test_lines_of_a_label_and_a_value_are_titles(tmp_path, text):
    result = shops(tmp_path, text)
    assert (result.column("shop")[0], result.rejects) == ("Tom", [])


@pytest.mark.parametrize(
    "text",
    ["Ada,Oslo\nshop,town\nTom,Oslo\n", "Ada\nBo\nshop\nTom\n", "T,a\nB,b\nshop,town\nC,a\n"],
)
def test_words_above_the_header_are_records_if_they_recur_or_are_sorted(tmp_path, text):
    with pytest.raises(JobError, match="line 1 looks like data"):
        shops(tmp_path, text)


def test_a_title_that_names_a_column_is_not_left_as_the_header(tmp_path):
    with pytest.raises(JobError, match="line 3 is a second header"):
        shops(tmp_path, "Shop,Ada\nYear,2026\nShop,Till,Sold\nAda,x,1\n", "--max-rejects=9")


@pytest.mark.parametrize(
    "text",
    [
        " shop | sold\n------+-----\n A    |    1\n B    |    2\n(2 rows)\n",
        "+---+---+\n| shop | sold |\n+---+---+\n| A | 1 |\n| B | 2 |\n+---+---+\n2 rows in set\n",
        "shop,sold\n----,-\nA,1\nB,2\n\n(2 rows affected)\n",
        "| shop | sold |\n|:---|---:|\n| A | 1 |\n| B | 2 |\n",
    ],
)
def test_what_a_sql_client_prints_around_its_rows_is_no_record(tmp_path, text):
    result = shops(tmp_path, text)
    assert (result.column("shop"), result.rejects) == (["A", "B"], [])


@pytest.mark.parametrize("dashes", ["---,---", "---,", "-,==="])
def test_short_dashes_below_the_header_may_as_well_be_a_record(tmp_path, dashes):
    write(tmp_path / "1.csv", "shop,town\nA,Oslo\n")
    write(tmp_path / "2.csv", f"shop,town\n{dashes}\nB,Bodo\n")
    result = read(SHOPS, tmp_path)
    assert result.column("shop") == ["A", "B"]
    assert [(line, reason[:13]) for line, *_, reason in result.rejects] == [(2, "may be a rule")]
    assert read(SHOPS, tmp_path, "--verbatim").column("shop") == ["A", dashes.split(",")[0], "B"]


@pytest.mark.parametrize("text", ["shop,town\n----,----\nB,Bodo\n", "|shop|\n|---|\n|B|\n"])
def test_a_rule_below_the_header_is_skipped_with_a_note(tmp_path, text):
    write(tmp_path / "1.csv", "shop,town\nA,Oslo\n")
    result = read(SHOPS, write(tmp_path / "2.csv", text).parent)
    assert (result.column("shop"), result.rejects) == (["A", "B"], [])
    assert f"{tmp_path}/2.csv: skipped the rule below the header" in result.notes


@pytest.mark.parametrize(
    "text",
    [
        "id,nm\n--,--\nA,x\nB,y\n\n(2 rows affected)\n",
        "id,n\n--,-\nA,1\nB,2\n",
        "id,\n--,-\nA,1\nB,2\n",
        "id,nm\n--,--\nA,x\n\n(1 rows affected)\nid,nm\n--,--\nB,y\n\n(1 rows affected)\n",
        "id,town\n--,----\nA,x\nid,town\n--,----\nB,y\n",
    ],
)
def test_sqlcmd_underlines_even_the_shortest_names(tmp_path, text):
    result = shops(tmp_path, text, layout=Layout(fields=[Field("id", "STRING")]))
    assert (result.column("id"), result.rejects) == (["A", "B"], [])


def test_dashes_as_long_as_two_short_names_may_be_a_record_if_no_rows_are_counted(tmp_path):
    layout = Layout(fields=[Field("id", "STRING")])
    write(tmp_path / "1.csv", "id,nm\nA,x\n")
    write(tmp_path / "2.csv", "id,nm\n--,--\nB,y\n")
    write(tmp_path / "3.csv", "id,nm\n-,-\n")
    result = read(layout, tmp_path)
    assert result.column("id") == ["A", "B", "-"]
    assert [(line, reason[:13]) for line, *_, reason in result.rejects] == [(2, "may be a rule")]
    assert read(layout, tmp_path, "--verbatim").column("id") == ["A", "--", "B", "-"]


def test_a_count_of_rows_is_no_value_of_a_lone_column(tmp_path):
    result = shops(tmp_path, " shop\n------\n A\n(1 row)\n")
    assert (result.column("shop"), [line for line, *_ in result.rejects]) == (["A"], [4])


def test_dashes_below_a_header_with_a_blank_name_are_only_a_bad_value(tmp_path):
    assert shops(tmp_path, ",shop,sold\n0,A,--\n", layout=SALES).rejects[0][:3] == (2, "sold", "--")


def test_a_line_end_within_a_cell_does_not_depend_on_who_saved_the_file(tmp_path):
    assert shops(tmp_path, 'shop\r\n"a\r\nb"\r\n"a\nb"\r\n').column("shop") == ["a\nb"] * 2


def test_ditto_marks_do_not_join_their_rows(tmp_path):
    with pytest.raises(JobError, match="line 3 opens a quote"):
        shops(tmp_path, 'shop,note,sold\nZ,ok,0\nA,",1\nB,",2\n')


def test_a_cell_that_equals_its_columns_name_is_data(tmp_path):
    result = shops(tmp_path, "shop,town\nA,Oslo\nshop,Oslo\nB,shop\nSHOP,Town\n")
    assert result.column("shop") == ["A", "shop", "B"]


@pytest.mark.parametrize(
    "rows",
    [
        'A,1,"tall\nB,2,ok\nC,3,27"\n',
        'A,1,"tall\nB,2,27"\n',
        '"A,1,tall\nB,2,ok\nC",3,ok\n',
        'A,x,"tall\nB,y,ok\nC,z,27"\n',
        'A,x,"tall\nB,y,27"\n',
        'A,1,"tall\nB,,ok\nC,3,27"\n',
        'A,1,"tall\nB,2\nC,3,27"\n',
        'A,1,"tall, red\n3M,2,ok\nC,3,27"\n',
        'A,NA,"tall\nB,,ok\nC,NA,27"\n',
    ],
)
def test_a_quote_that_swallows_records_stops_the_run(tmp_path, rows):
    with pytest.raises(JobError, match="line 3 opens a quote whose text holds"):
        shops(tmp_path, "shop,sold,note\nZ,0,\n" + rows, "--max-rejects=9")
    assert len(shops(tmp_path, "shop,sold,note\nZ,0,\n" + rows, "--verbatim").records) == 2


@pytest.mark.parametrize(
    "note", ["1 Main St\nOslo, East, Norway", "a \nb", "one\n\ntwo, 2, three", 'say "no",\n"yes"']
)
def test_text_of_several_lines_is_one_cell(tmp_path, note):
    layout = Layout(fields=[Field("note", "STRING")])
    quoted = note.replace('"', '""')
    result = shops(tmp_path, f'shop,sold,note\nA,1,"{quoted}"\nB,2,27"\n', layout=layout)
    assert result.column("note") == [note, '27"']


def test_a_quote_swallows_records_that_have_spaces_after_their_commas(tmp_path):
    with pytest.raises(JobError, match="line 2 opens a quote"):
        shops(tmp_path, 'shop, sold, note\nA, 1, "tall\nB, 2, ok\nC, 3, 27"\n')


def test_reviews_that_say_total_are_data_though_some_add_up_by_chance(tmp_path):
    draw = random.Random(0)
    titles = [
        "fine",
        "poor",
        "total",
        "total rubbish",
        "it was a total waste",
        "total 🙂",
        "東京 total",
    ]
    rows = [
        f"{draw.choice(titles)}{'!' * (n % 40 == 0) * (n // 40)},{draw.randrange(5)}\n"
        for n in range(600)
    ]
    assert shops(tmp_path, "shop,stars\n" + "".join(rows)).rejects == []


def test_verse_is_one_cell_though_its_lines_end_with_commas(tmp_path):
    assert shops(tmp_path, 'shop,song\nA,"Rain\nand wind,\nand sea,\nall day"\n').column(
        "shop"
    ) == ["A"]


@pytest.mark.parametrize("rent", ["2.500,75", "12,5", "2 500,75", "EUR 2.500,75", "€ -12,50"])
def test_a_decimal_comma_in_a_column_that_is_not_read_puts_points_in_doubt(tmp_path, rent):
    text = f'shop,sold,rent\nA,1.234,"{rent}"\n'
    with pytest.raises(JobError, match=r"could mean 1\.234 or 1234"):
        shops(tmp_path, text, layout=SALES)
    assert shops(tmp_path, text, "--decimal=,", layout=SALES).column("sold") == [1234]
    shown = shops(tmp_path, text + "B,1.5,\n", layout=SALES)
    assert shown.column("sold") == [Decimal("1.234"), Decimal("1.5")]


@pytest.mark.parametrize(
    "notes", [("v1,2", "v2,0"), ("1,2", ""), ("7,5", "late"), ("10,12", "3,7,9"), ("(1,2)", "")]
)
def test_a_comma_in_a_column_of_text_is_no_decimal_mark(tmp_path, monkeypatch, notes):
    rows = 'A,1.234,"{}"\nB,2.345,"{}"\n'.format(*notes)
    sold = [Decimal("1.234"), Decimal("2.345")]
    for name in "ab":
        write(tmp_path / f"in/{name}.csv", f"shop,sold,note\n{rows}")
    assert read(SALES, tmp_path / "in").column("sold") == sold * 2
    monkeypatch.setattr(chunks, "HEAD_BYTES", 60)
    assert shops(tmp_path, f"shop,sold,note\n{rows * 9}", layout=SALES).column("sold") == sold * 9


@pytest.mark.parametrize("files_between", [0, 30])
def test_a_decimal_comma_in_one_file_puts_the_points_of_another_in_doubt(tmp_path, files_between):
    write(tmp_path / "in/a.csv", "shop,sold\nA,1.234\n")
    for number in range(files_between):
        write(tmp_path / f"in/b{number}.csv", "shop,sold\nB,1\n")
    write(tmp_path / "in/c.csv", 'shop,sold\nC,"7,5"\n')
    with pytest.raises(JobError, match=r"a\.csv: line 2: .*--decimal"):
        read(SALES, tmp_path / "in", "--max-rejects=9")
    assert read(SALES, tmp_path / "in", "--decimal=,").column("sold")[0] == 1234


@pytest.mark.parametrize("first", ["shop,sold\nA,1.234\n", "shop,sold,rent\nA,1.234,5\n"])
def test_a_decimal_comma_in_an_unread_column_puts_the_points_of_another_file_in_doubt(
    tmp_path, first
):
    write(tmp_path / "a.csv", first)
    write(tmp_path / "b.csv", 'shop,sold,rent\nB,7,"2.500,75"\n')
    with pytest.raises(JobError, match=r"a\.csv: line 2: .*--decimal"):
        read(SALES, tmp_path)


def test_a_decimal_comma_below_the_head_leaves_no_point_misread(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "HEAD_BYTES", 30)
    result = shops(tmp_path, "shop,sold\n" + "A,1\n" * 20 + 'B,1.234\nC,"7,5"\n', layout=SALES)
    assert [line for line, *_ in result.rejects] == [22, 23]


def test_a_decimal_comma_below_the_head_in_a_column_that_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "HEAD_BYTES", 30)
    text = "shop,sold,rent\nA,1.234,5\n" + "A,1,5\n" * 20
    assert shops(tmp_path, text, layout=SALES).column("sold")[0] == Decimal("1.234")
    text += 'B,2,"2.500,75"\n'
    with pytest.raises(JobError, match=r"line 2: .*could mean 1\.234 or 1234"):
        shops(tmp_path, text, layout=SALES)
    assert shops(tmp_path, text, "--decimal=,", layout=SALES).column("sold")[0] == 1234


@pytest.mark.parametrize(
    ("log", "data", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "day=1/p.parquet", "Delta"),
        ("metadata/v1.metadata.json", "data/day=1/p.parquet", "Iceberg"),
        ("_delta_log/00000000000000000000.json", "Xy/p.parquet", "Delta"),
        ("metadata/v1.metadata.json", "data/0101/1100/day=1/p.parquet", "Iceberg"),
        (".hoodie/hoodie.properties", "p.parquet", "Hudi"),
    ],
)
def test_the_files_of_a_lakehouse_table_are_not_its_rows(tmp_path, log, data, kind):
    file = write(tmp_path / "t" / data, b"")
    pq.write_table(pa.table({"shop": ["A"]}), file)
    assert read(SHOPS, tmp_path / "t").column("shop") == ["A"]
    write(tmp_path / "t" / log, "{}")
    for path in (tmp_path / "t", tmp_path, file.parent, tmp_path / "t/**/*.parquet"):
        with pytest.raises(JobError, match=f"a table in {kind} format"):
            read(SHOPS, path)


def test_a_missing_mark_applies_to_text_and_to_every_format(tmp_path):
    kinds = {"shop": "STRING", "open": "BOOLEAN", "day": "DATE", "sold": "FLOAT"}
    layout = Layout(fields=[Field(name, kind) for name, kind in kinds.items()])
    write(tmp_path / "in/a.csv", "shop,open,day,sold\n\\N,0,0,NaN\n")
    write(tmp_path / "in/b.jsonl", '{"shop": "\\\\N", "open": 0, "day": 0, "sold": NaN}')
    row = {"shop": ["\\N"], "open": [0], "day": [0], "sold": [float("nan")]}
    pq.write_table(pa.table(row), tmp_path / "in/c.parquet")
    result = read(layout, tmp_path / "in", "--missing=0", "--missing=\\N", "--missing=NaN")
    assert result.records == [dict.fromkeys(kinds)] * 3


def test_the_guard_against_formulas_comes_off_where_a_file_has_it_throughout(tmp_path):
    guarded = "shop,sold\n'-Nord,-1\n''=1,2\n's-Hertogenbosch,3\n"
    assert shops(tmp_path, guarded).column("shop") == ["-Nord", "'=1", "'s-Hertogenbosch"]
    assert shops(tmp_path, guarded + "-Sud,4\n").column("shop")[0] == "'-Nord"


def test_a_quotation_is_no_guard_against_formulas(tmp_path):
    assert shops(tmp_path, "shop\n'-' is a dash\n").column("shop") == ["'-' is a dash"]


def test_a_decimal_comma_under_an_unread_key_puts_quoted_points_in_doubt(tmp_path):
    record = {"shop": "A", "sold": 1.234, "rent": "2.500,75"}
    path = write_lines(tmp_path / "s.jsonl", [record])
    assert read(SALES, path).column("sold") == [Decimal("1.234")]
    with pytest.raises(JobError, match=r"could mean 1\.234 or 1234"):
        read(SALES, write_lines(path, [record | {"sold": "1.234"}]))


def test_two_digit_years_need_an_order_unless_the_month_must_be_first(tmp_path):
    layout = Layout(fields=[Field("day", "DATE")])
    days = [dt.date(2031, 3, 4), dt.date(1999, 3, 25)]
    assert shops(tmp_path, "day\n3/4/31\n3/25/99\n", layout=layout).column("day") == days
    with pytest.raises(JobError, match="--date-format"):
        shops(tmp_path, "day\n25/03/24\n", layout=layout)
    given = shops(tmp_path, "day\n4.3.31\n25.03.99\n", "--date-format=day-first", layout=layout)
    assert given.column("day") == days


def test_two_digit_years_are_not_put_in_the_order_of_the_files_before(tmp_path):
    for number in range(21):
        write(tmp_path / f"{number}.csv", "day\n10/15/18\n")
    write(tmp_path / "last.csv", "day\n05/11/18\n")
    with pytest.raises(JobError, match=r"last\.csv.*day-first or month-first"):
        read(Layout(fields=[Field("day", "DATE")]), tmp_path)


def test_each_small_json_file_shows_for_itself_which_keys_are_harmless(tmp_path):
    write_lines(tmp_path / "1.jsonl", [{"shop": "A", "sold": 1}, {"sold": 2}])
    write_lines(tmp_path / "2.jsonl", [{"shop": "B", "sold": 3, "by": "web"}, {"by": "app"}])
    write_lines(tmp_path / "3.jsonl", [{"shop": "C", "sold": 4}, {"outlet": "D", "sold": 5}])
    result = read(SALES, tmp_path)
    assert result.column("sold") == [1, 2, 3, None, 4]
    assert [each[:2] for each in result.rejects] == [(2, "shop")]


@pytest.mark.parametrize(
    ("names", "row", "shop"),
    [
        ("shop,sold", "A;1,5", "A"),
        ("shop,sold", "Doe, Jo\t1.5", "Doe, Jo"),
        ("sold,shop", "1.5,A;B", "A;B"),
        ("shop,sold", '"A|B",1.5', "A|B"),
    ],
)
def test_rows_with_no_header_that_two_separators_fit(tmp_path, names, row, shop):
    write(tmp_path / "1.csv", "1.5,1.5\n")
    write(tmp_path / "2.csv", f"{row}\n")
    result = read(SALES, tmp_path, "--header", names)
    assert result.records[1:] == [{"shop": shop, "sold": Decimal("1.5")}]


def test_joined_files_may_each_have_a_byte_order_mark_before_a_quoted_header(tmp_path):
    path = write(tmp_path / "s.csv", '\ufeff"shop","sold"\n"A","1"\n' * 2)
    assert read(SALES, path).records == [{"shop": "A", "sold": 1}] * 2


def test_a_ctrl_z_at_the_end_of_a_file_is_no_record(tmp_path):
    assert shops(tmp_path, "shop\r\nA\r\n\x1a").column("shop") == ["A"]


def test_an_address_may_end_on_a_line_with_no_comma(tmp_path):
    path = write(tmp_path / "s.csv", 'shop,sold\n"Main St, 4\nTown",1\n')
    assert read(SALES, path).column("shop") == ["Main St, 4\nTown"]


def test_an_envelope_among_plain_files_is_no_record_of_nulls(tmp_path):
    write_lines(tmp_path / "1.jsonl", [{"shop": "A"}])
    write_lines(tmp_path / "2.jsonl", [{"data": [{"shop": "B"}]}])
    layout = Layout(fields=[Field("shop", "STRING", optional=True)])
    assert read(layout, tmp_path).column("shop") == ["A", "B"]


def test_a_date_that_is_a_json_number_shows_no_decimal_mark(tmp_path):
    layout = Layout(fields=[*SALES.fields, Field("day", "DATE", date_format="excel")])
    path = write_lines(tmp_path / "s.jsonl", [{"shop": "A", "sold": "1,5", "day": 46027.5}])
    assert read(layout, path).records == [{"shop": "A", "sold": 1.5, "day": dt.date(2026, 1, 5)}]
