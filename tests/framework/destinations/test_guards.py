"""The slips that must not cost stored data, in the DuckDB file and in BigQuery alike."""

from dataclasses import replace

import duckdb
import pytest
from pyspark.sql import functions as F

from infra.model import Append, Column, Merge, Snapshot, Table
from job.framework.destinations.base import Published
from job.framework.destinations.choice import destination_for
from job.framework.destinations.options import WriteOptions
from job.framework.errors import JobError
from job.framework.options import RunOptions
from job.framework.summary import Absence
from job.pipeline import Field, Input, Layout, Pipeline
from tests.framework.destinations.bigquery_runs import MAY_1, MAY_2, score, scores, stage

LINE = [Column("sku", "STRING", "-"), Column("discount", "INTEGER", "-")]
ORDERS = Table(
    name="orders",
    description="-",
    write=Merge(key=["id"]),
    columns=[
        Column("id", "INTEGER", "-", mode="REQUIRED"),
        Column("price", "INTEGER", "-"),
        Column("note", "STRING", "-"),
        Column(
            "address", "RECORD", "-", fields=[Column(n, "STRING", "-") for n in ("city", "zip")]
        ),
        Column("lines", "RECORD", "-", mode="REPEATED", fields=LINE),
        Column("tags", "STRING", "-", mode="REPEATED"),
    ],
)
SNAPSHOT = replace(ORDERS, write=Snapshot())


def orders(ids, **changes):
    whole = {
        "price": 5,
        "note": "n",
        "address": {"city": "Oslo", "zip": "0150"},
        "lines": [{"sku": "a", "discount": 1}],
        "tags": ["t"],
    }
    return [{"id": each} | whole | changes for each in ids]


class Warehouse:
    def __init__(self, folder, table):
        self.folder, self.table, self.table_id = folder, table, None

    def options(self, *, is_sample=False, **writing):
        return RunOptions(
            pipeline=Pipeline(table=self.table),
            uses_sample=is_sample,
            writing=WriteOptions(to=self.to, **writing),
        )

    def publish(self, rows, *, absent=(), spark=None, transform=None, **options):
        """Without the early check, so that the transaction alone must refuse."""
        run = self.options(**options)
        staged = replace(stage(self.folder, self.table, rows), run=run, absent=absent)
        if transform:
            run = replace(run, pipeline=self.pipeline)
            staged = replace(staged, run=run, spark=spark, transform=transform)
        return destination_for(run, self.table_id).publish(staged)

    def refuses(self, rows, message, **options):
        before = self.rows(), self.records()
        with pytest.raises(JobError, match=message):
            self.publish(rows, **options)
        assert (self.rows(), self.records()) == before

    def rows(self):
        return self.query(f"SELECT * FROM {self.prefix}{self.table.name} ORDER BY 1, 2")

    def records(self):
        fields = "number, inserted, updated, deleted, rows_after, only_samples"
        return self.query(f"SELECT {fields} FROM {self.records_table} ORDER BY 1")


class DuckDb(Warehouse):
    prefix, records_table = "", "_history.runs"

    def __init__(self, folder, table, name="w.duckdb"):
        super().__init__(folder, table)
        self.to = str(folder / name)

    def query(self, sql):
        with duckdb.connect(self.to) as database:
            return database.execute(sql).fetchall()

    def forget_the_runs(self):
        self.query("DROP SCHEMA _history CASCADE")

    def mark_as_newer(self):
        self.query("COMMENT ON TABLE _history.runs IS 'Run records, format version 2'")


class BigQuery(Warehouse):
    to, prefix, records_table = "bigquery", "league_dev.", "league_dev._runs"

    def __init__(self, folder, table, standin):
        super().__init__(folder, table)
        self.client, self.table_id = standin.client, standin.deploy(table)

    def query(self, sql):
        return [tuple(row.values()) for row in self.client.query(sql).result()]

    def forget_the_runs(self):
        self.client.delete_table(self.records_table)

    def mark_as_newer(self):
        records = self.client.get_table(self.records_table)
        records.labels = {"format_version": "2"}
        self.client.update_table(records, ["labels"])


@pytest.fixture(params=["duckdb", pytest.param("bigquery", marks=pytest.mark.cloud)])
def warehouse(request, tmp_path):
    if request.param == "duckdb":
        return lambda table: DuckDb(tmp_path, table)
    return lambda table: BigQuery(tmp_path, table, request.getfixturevalue("bigquery"))


def test_the_sample_goes_only_where_nothing_else_has_been_written(warehouse):
    stored = warehouse(scores())
    sample, real = [score("PSG", MAY_1, 30)], [score("PSG", MAY_1, 77)]
    destination_for(stored.options(is_sample=True), stored.table_id).require_acceptable()
    stored.publish(sample, is_sample=True)
    stored.publish([score("PSG", MAY_1, None)], is_sample=True)

    stored.publish([score("Ajax", MAY_2, 1)], is_sample=True)

    assert stored.publish(real) == Published(1, deleted=2)  # the samples make way

    stored.refuses(sample, "holds other data.*\n.*--input.*--sample", is_sample=True)
    stored.refuses(sample, "--sample", is_sample=True, allow_loss=True)
    with pytest.raises(JobError, match="--sample"):
        destination_for(stored.options(is_sample=True), stored.table_id).require_acceptable()
    assert stored.publish(sample, is_sample=True, sample=True) == Published(0, updated=1)
    stored.refuses(sample, "--sample", is_sample=True)
    assert stored.records() == [
        (1, 1, 0, 0, 1, True),
        (2, 0, 1, 0, 1, True),
        (3, 1, 0, 0, 2, True),
        (4, 1, 0, 2, 1, False),
        (5, 0, 1, 0, 1, False),
    ]


def test_rows_that_no_record_accounts_for_are_someones_data(warehouse):
    stored = warehouse(replace(scores(), write=Append()))
    sample = [score("PSG", MAY_1, 30)]
    stored.publish(sample, is_sample=True)
    stored.query(f"INSERT INTO {stored.prefix}scores SELECT * FROM {stored.prefix}scores")
    stored.refuses(sample, "--sample", is_sample=True)

    stored.forget_the_runs()  # as the first release left its tables

    with pytest.raises(JobError, match="--sample"):
        destination_for(stored.options(is_sample=True), stored.table_id).check()
    assert stored.publish([score("A", MAY_2, 1)]) == Published(1)
    assert stored.records() == [(1, 1, 0, 0, 3, False)]


def test_the_samples_own_file_needs_no_record_until_other_data_goes_there(tmp_path):
    stored, sample = DuckDb(tmp_path, ORDERS, "sample.duckdb"), orders([1])
    stored.publish(sample, is_sample=True)
    assert stored.query("SHOW TABLES") == [("orders",)]
    stored.forget_the_runs()

    destination_for(stored.options(is_sample=True)).check()
    assert stored.publish(sample, is_sample=True) == Published(0, unchanged=1)
    stored.publish(orders([1], price=6))
    stored.refuses(sample, "--sample", is_sample=True)


def test_records_of_a_newer_format_stop_the_run(warehouse):
    stored = warehouse(scores())
    stored.publish([score("A", MAY_1, 1)])
    stored.mark_as_newer()

    stored.refuses([score("B", MAY_1, 1)], "format version 2, and this code knows version 1")
    with pytest.raises(JobError, match="format version 2"):
        destination_for(stored.options(), stored.table_id).check()


def test_a_snapshot_may_lose_half_of_its_rows_and_no_more(warehouse):
    stored = warehouse(SNAPSHOT)
    stored.publish(orders(range(8)))

    stored.refuses(orders(range(3)), "5 of its 8 rows would go\n.*--allow-loss")
    stored.refuses([], "8 of its 8 rows would go")
    stored.refuses(orders(range(8), note=None), "note: 8 of its 8 stored values would go")
    assert stored.publish(orders(range(10, 14))) == Published(4, deleted=8)
    assert stored.publish(orders([1]), allow_loss=True) == Published(1, deleted=4)
    stored.table = replace(SNAPSHOT, may_shrink=True)
    assert stored.publish([]) == Published(0, deleted=1)
    assert stored.rows() == []


def test_a_merge_may_clear_half_of_a_columns_values_and_no_more(warehouse):
    stored = warehouse(ORDERS)
    stored.publish(orders(range(4)))
    blank = {
        "price": None,
        "address": {"city": "Oslo", "zip": None},
        "lines": [{"sku": "a", "discount": None}],
        "tags": [],
    }
    paths = ["price", r"address\.zip", r"lines\.discount", "tags"]
    each = "".join(f"  {path}: 3 of its 4 stored values would go\n" for path in paths)

    # New rows that have values do not make up for those that the stored rows lose.
    stored.refuses(orders(range(3), **blank) + orders(range(10, 20)), f":\n{each}Check")

    assert stored.publish(orders(range(2), **blank)) == Published(0, updated=2)
    assert [row[1] for row in stored.rows()] == [None, None, 5, 5]


def test_replace_day_may_not_take_most_of_the_table(warehouse):
    stored = warehouse(scores())
    stored.publish([score(team, MAY_1, 1) for team in "ABCD"])

    stored.refuses([score("A", MAY_1, 2)], "3 of its 4 rows would go", replace_day=True)

    stored.publish([score(team, MAY_2, 1) for team in "ABCD"])
    assert stored.publish([score("A", MAY_1, 2)], replace_day=True) == Published(0, 1, 3)


@pytest.mark.parametrize("table", [ORDERS, SNAPSHOT], ids=["merge", "snapshot"])
def test_an_absent_key_blanks_nothing_and_an_explicit_null_does(warehouse, table):
    stored = warehouse(replace(table, may_shrink=True))
    stored.publish(orders(range(4)))
    rows = orders([0], price=None) + orders(range(1, 4))
    no_price = [Absence("input", "price", 1)]

    message = (
        "price: 1 stored value would become null, and price is absent from 1 record of --input"
    )
    stored.refuses(rows, message, absent=no_price)

    stored.publish(orders(range(4)) + orders([9], price=None), absent=no_price)
    stored.publish(rows, absent=[Absence("input", "note", 1)])
    assert [row[1] for row in stored.rows()][:4] == [None, 5, 5, 5]


def test_a_default_does_not_replace_what_a_lookup_gave(warehouse, embedded):
    def labelled(input, labels):
        label = F.coalesce("label", F.lit("unknown")).alias("label")
        return input.join(labels, "id", "left").select("id", "price", label)

    label = Column("label", "STRING", "-", mode="REQUIRED")
    stored = warehouse(replace(ORDERS, columns=[*ORDERS.columns[:2], label]))
    key = Field("id", "INTEGER")
    inputs = [
        Input("input", Layout(fields=[key, Field("price", "INTEGER")])),
        Input("labels", Layout(fields=[key, Field("label", "STRING")]), optional=True),
    ]
    stored.pipeline = Pipeline(table=stored.table, inputs=inputs, transform=labelled)
    stored.publish(orders([1], label="gift") + orders([2], label="unknown"))
    without = {
        "absent": [Absence("labels")],
        "spark": embedded,
        "transform": lambda frames: labelled(**frames),
    }

    message = (
        ":\n  label: 1 stored value would give way to a default, and --labels was not given\nS"
    )
    stored.refuses(orders([1, 2], price=6, label="unknown"), message, **without)

    stored.publish(orders([2], price=6, label="unknown"), **without)
    assert stored.rows() == [(1, 5, "gift"), (2, 6, "unknown")]
