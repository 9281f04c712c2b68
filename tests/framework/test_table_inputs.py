"""Stored tables as a transform's inputs, from the DuckDB file and from BigQuery."""

import datetime as dt
from dataclasses import replace
from unittest.mock import Mock

import duckdb
import pytest
from pyspark.sql import functions as F

from infra.model import Column, Partition, Snapshot, Table
from job.framework.destinations import lingering
from job.framework.destinations.choice import destination_for
from job.framework.destinations.options import WriteOptions
from job.framework.engines.choice import Engine
from job.framework.errors import JobError
from job.framework.options import RunOptions
from job.framework.running import skipping
from job.framework.running.runner import Runner
from job.framework.warehouses import bigquery_tables, duckdb_tables
from job.framework.warehouses.base import as_declared
from job.framework.warehouses.choice import warehouse_at
from job.pipeline import Pipeline
from tests.framework.daily import Project, table
from tests.framework.destinations.bigquery_runs import EVERY_TYPE, EVERY_VALUE, stage
from tests.framework.running import read_lines

NAMES = [column.name for column in EVERY_TYPE.columns]
TOTAL = Table(
    name="total", description="-", write=Snapshot(), columns=[Column("n", "INTEGER", "-")]
)


def store(folder, to, table_id=None):
    options = RunOptions(pipeline=Pipeline(table=EVERY_TYPE), writing=WriteOptions(to=to))
    destination_for(options, table_id).publish(stage(folder, EVERY_TYPE, EVERY_VALUE))


@pytest.fixture
def file(tmp_path):
    store(tmp_path, path := str(tmp_path / "it's [1].duckdb"))
    return path


def read(spark, warehouse, table, folder):
    assert warehouse.holdings([table]) == [table.name]
    columns = {table.name: [column.name for column in table.columns]}
    frame = as_declared(warehouse.read(spark, columns, str(folder / "copy"))[table.name], table)
    frame = frame.withColumn("moment", F.col("moment").cast("string"))
    return sorted((row.asDict(True) for row in frame.collect()), key=lambda row: row["group"])


WITH_TEXT_MOMENTS = [EVERY_VALUE[0], EVERY_VALUE[1] | {"moment": "2025-05-01 23:59:59.123456"}]


def test_every_type_is_read_back_from_the_file(engine, file, tmp_path):
    assert read(engine, warehouse_at(file, None), EVERY_TYPE, tmp_path) == WITH_TEXT_MOMENTS


def test_a_null_list_is_read_as_the_empty_one_that_bigquery_would_store(engine, tmp_path):
    tags = Column("tags", "STRING", "-", "REPEATED")
    box = Column("box", "RECORD", "-", fields=[tags])
    boxes = replace(box, name="boxes", mode="REPEATED")
    lists = replace(TOTAL, columns=[*TOTAL.columns, tags, box, boxes, replace(tags, name="new")])
    with duckdb.connect(path := str(tmp_path / "w.duckdb")) as database:
        database.execute(
            "CREATE TABLE total AS FROM (VALUES (1::BIGINT, NULL, NULL, NULL), "
            "(2, ['a'], {tags: NULL}, [{tags: NULL}, {tags: ['b']}]), (3, [], {tags: ['c']}, [])"
            ") AS _(n, tags, box, boxes)"
        )
    (warehouse := warehouse_at(path, None)).holdings([lists])
    stored = warehouse.read(engine, {"total": ["n", "tags", "box", "boxes"]}, str(tmp_path))
    rows = as_declared(stored["total"], lists).orderBy("n").collect()
    assert [list(row.asDict(True).values()) for row in rows] == [
        [1, [], None, [], []],
        [2, ["a"], {"tags": []}, [{"tags": []}, {"tags": ["b"]}], []],
        [3, [], {"tags": ["c"]}, [], []],
    ]


def test_a_zero_keeps_its_sign_in_the_copy(embedded, tmp_path):
    zeros = table("zeros", Snapshot(), "x FLOAT")
    with duckdb.connect(path := str(tmp_path / "w.duckdb")) as database:
        values = "['-0.0', '0.0', '1'][1 + range % 3]::DOUBLE"
        database.execute(f"CREATE TABLE zeros AS SELECT {values} AS x FROM range(300)")
    (warehouse := warehouse_at(path, None)).holdings([zeros])
    rows = warehouse.read(embedded, {"zeros": ["x"]}, str(tmp_path))["zeros"].collect()
    assert sorted(repr(row.x) for row in rows) == ["-0.0"] * 100 + ["0.0"] * 100 + ["1.0"] * 100


@pytest.mark.cloud
def test_every_type_is_read_back_through_the_storage_api(embedded, bigquery, tmp_path):
    table_id = bigquery.deploy(EVERY_TYPE)
    store(tmp_path, "bigquery", table_id)
    warehouse = warehouse_at("bigquery", table_id.rpartition(".")[0])
    bigquery.forget()
    assert read(embedded, warehouse, EVERY_TYPE, tmp_path) == WITH_TEXT_MOMENTS
    assert [job["labels"] for job in bigquery.jobs.values()] == [{"app": "teams-league"}]


@pytest.mark.cloud
def test_a_table_that_requires_a_partition_filter_is_read_whole(
    embedded, bigquery, tmp_path, monkeypatch
):
    days = replace(TOTAL, columns=[Column("day", "DATE", "-")], partition=Partition("day", "DAY"))
    dataset = bigquery.deploy(days, requirePartitionFilter=True).rpartition(".")[0]
    bigquery.client.query("INSERT league_dev.total (day) VALUES ('2026-01-05'), (NULL)").result()
    client = Mock(wraps=bigquery_tables.bigquery_read_client())
    monkeypatch.setattr(bigquery_tables, "bigquery_read_client", lambda: client)
    warehouse = warehouse_at("bigquery", dataset)
    warehouse.holdings([days])

    rows = warehouse.read(embedded, {"total": ["day"]}, str(tmp_path))["total"].collect()

    assert {row.day for row in rows} == {dt.date(2026, 1, 5), None}
    asked = client.create_read_session.call_args.kwargs["read_session"]["read_options"]
    assert asked["row_restriction"] == "(`day` IS NULL OR `day` >= DATE '0001-01-01')"


def test_a_declaration_may_be_ahead_of_the_stored_table_but_not_of_another_type(
    engine, file, tmp_path
):
    best = EVERY_TYPE.column("best")
    ahead = replace(best, fields=[Column("foot", "STRING", "-"), *best.fields[::-1]])
    others = [column for column in EVERY_TYPE.columns if column is not best]
    table = replace(EVERY_TYPE, columns=[*others, ahead, Column("coach", "STRING", "-")])

    rows = read(engine, warehouse_at(file, None), table, tmp_path)

    assert [(row["best"], row["coach"]) for row in rows] == [
        (None, None),
        ({"foot": None, "helpers": ["a", "b"], "minute": 90}, None),
    ]
    with duckdb.connect(file) as database:
        database.execute("ALTER TABLE every_type ALTER ratio TYPE VARCHAR")
    with pytest.raises(JobError, match="ratio is stored as NULLABLE STRING"):
        warehouse_at(file, None).holdings([EVERY_TYPE])


@pytest.fixture
def total(file, tmp_path, monkeypatch):
    """Gives the transform's number, and the columns that each reading asked for."""
    asked, real = [], duckdb_tables.DuckDbTables.read

    def spy(self, spark, columns, folder):
        asked.append(columns["every_type"])
        return real(self, spark, columns, folder)

    def run(spark, transform):
        pipeline = Pipeline(name="total", table=TOTAL, inputs=[EVERY_TYPE], transform=transform)
        writing = WriteOptions(to=str(tmp_path / "total.jsonl"))
        options = RunOptions(pipeline=pipeline, source=file, writing=writing)
        Runner(choose_engine=lambda *_: Engine(spark), scratch=str(tmp_path)).run(options)
        return read_lines(writing.to)[0]["n"], asked

    monkeypatch.setattr(duckdb_tables.DuckDbTables, "read", spy)
    monkeypatch.setattr(skipping, "_FEW_VALUES", 0)
    return run


def count(rows):
    return rows.agg(F.count("*").alias("n"))


@pytest.mark.parametrize(
    ("transform", "n", "columns"),
    [
        (count, 2, ["group"]),
        (
            lambda rows: rows.where(~rows.won).agg(F.max("best.minute").alias("n")),
            90,
            ["won", "best"],
        ),
        (lambda rows: count(rows.select("ratio", "day").distinct()), 2, ["ratio", "day"]),
    ],
)
def test_only_the_columns_that_are_used_are_read(engine, total, transform, n, columns):
    assert total(engine, transform) == (n, [columns])


@pytest.mark.spark
def test_a_column_that_only_an_action_uses_is_read_too(jvm, total):
    def transform(rows):
        lost = rows.where(~rows.won).count()
        return rows.agg((F.count("*") * 10 + lost).alias("n"))

    assert total(jvm, transform) == (21, [["group"], NAMES])


def test_a_copy_serves_later_pipelines_until_its_table_changes(embedded, tmp_path, monkeypatch):
    copied, real = [], duckdb_tables._copy
    monkeypatch.setattr(duckdb_tables, "_copy", lambda *x: copied.append(x[2]) or real(*x))
    monkeypatch.setattr(skipping, "_FEW_VALUES", 0)
    wide, project = table("wide", Snapshot(), *"abcdef"), Project(tmp_path, monkeypatch, embedded)

    def summing(number, names):
        def transform(rows):
            return rows.select(sum(map(F.col, names)).alias("n"))

        return Pipeline(table=replace(TOTAL, name=f"t{number}"), inputs=[wide], transform=transform)

    sums = [summing(*each) for each in enumerate(["a", "a", "bcd", "f", "f", "e"])]
    project.declare(Pipeline(table=wide), *sums)
    project.put("1.csv", "1,2,3,4,5,6")
    for outcome in project.runner().run_all(project.selection()):
        if outcome.pipeline == "t3":
            lingering.close()  # as it is during a long step
            project.query("UPDATE wide SET f = 60")

    assert [project.rows(f"t{n}") for n in range(6)] == [["1"], ["1"], ["9"], ["6"], ["60"], ["5"]]
    assert list(map("".join, copied)) == ["a", "abcdef", "f", "e"]
    assert not list((tmp_path / "tmp").rglob("*.parquet"))
