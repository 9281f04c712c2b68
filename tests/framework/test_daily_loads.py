"""Loads over several runs: the write rules, new files, skipping, backfill, preview and undo."""

import datetime as dt
import os
import random
import re
import signal
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Thread
from unittest.mock import Mock

import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

from infra.model import Append, Check, Merge, References, Replace, Snapshot
from job.framework import storage
from job.framework.cli.selection import ON_THIS_MACHINE, default_warehouse
from job.framework.destinations import duckdb_changes, duckdb_history, files, lingering
from job.framework.errors import JobError
from job.framework.plans.combining import require_row_by_row
from job.framework.running import loads
from job.framework.running.pipeline_code import Code
from job.framework.running.runner import all_unchanged
from job.framework.sql_file import sql_pipeline
from job.framework.storage.local import locked
from job.framework.summary import Counts
from job.framework.warehouses import bigquery_tables
from job.pipeline import POSITION, Input, Pipeline, layout_of
from tests.framework.daily import Project, table
from tests.framework.running import write
from tests.project import ROOT

ORDERS = table("orders", Merge(["id"], newest="version"), "id!", "version", "amount")
TOTAL = table("total", Snapshot(), "amount")
LOAD = Pipeline(table=ORDERS, incremental=True)
SUM = Pipeline(
    table=TOTAL, inputs=[ORDERS], transform=lambda o: o.agg(F.sum("amount").alias("amount"))
)
EVENTS = Pipeline(table=table("events", Append(), "id", "amount"))


@pytest.fixture
def local(tmp_path, monkeypatch, embedded):
    return Project(tmp_path, monkeypatch, embedded)


@pytest.fixture(params=["duckdb", pytest.param("bigquery", marks=pytest.mark.cloud)])
def project(request, tmp_path, monkeypatch, embedded):
    bigquery = request.getfixturevalue("bigquery") if request.param == "bigquery" else None
    return Project(tmp_path, monkeypatch, embedded, bigquery)


def test_the_newest_wins_kept_columns_stay_and_a_run_is_previewed_and_undone(project):
    rule = Merge(["id"], newest="version", keep=["first"])
    project.declare(
        Pipeline(table=table("t", rule, "id!", "version", "amount", "first"), incremental=True)
    )
    project.put("b.csv", "1,1,9,1", "1,2,10,1", "2,2,20,1", "3,2,30,1")
    assert project.load() == (3, 0, 0, 0)
    before = project.rows()
    project.put("a.csv", "1,1,,2", "2,3,21,2", "3,2,30,2", "4,1,40,2")

    assert project.load(preview=True) == (1, 1, 0, 2)
    changes = project.outcomes[0].summary.changes
    assert [row["id"] for row in changes["added"]] == [4]
    old = {"id": 2, "version": 2, "amount": 20, "first": 1}
    assert changes["changed"] == [{"old": old, "new": old | {"version": 3, "amount": 21}}]
    assert (project.rows(), len(project.runs())) == (before, 1)

    assert project.load() == (1, 1, 0, 2)
    assert project.rows() == ["1,2,10,1", "2,3,21,1", "3,2,30,1", "4,1,40,2"]
    assert project.run() == ["unchanged"]
    assert [Path(name).name for name in project.runs()[0]["files"]] == ["a.csv"]

    (undone,) = project.undo()
    assert (undone["removed"], undone["restored"], project.rows()) == (2, 1, before)
    assert project.load() == (1, 1, 0, 2)
    project.query("UPDATE {}t SET amount = 0 WHERE id = 1")
    with pytest.raises(JobError, match="another program has changed t"):
        project.undo()


def test_replace_rewrites_only_what_differs_in_the_supplied_groups(project):
    project.declare(Pipeline(table=table("t", Replace(["id"]), "id!", "sku"), incremental=True))
    project.put("1.csv", "1,1", "1,1", "1,2", "1,", "2,1")
    project.load()
    project.put("2.csv", "1,1", "1,", "1,3")

    assert project.load() == (1, 0, 2, 2)
    assert project.rows() == ["1,", "1,1", "1,3", "2,1"]


def days(files=None, transform=None):
    declared = table("t", Replace(["day"], files), "day! DATE", "amount")
    inputs = [Input("input", layout_of(declared))] if transform else []
    return Pipeline(table=declared, inputs=inputs, transform=transform, incremental=True)


with_and_without_a_transform = pytest.mark.parametrize(
    "transform", [None, lambda rows: rows.select("day", F.abs("amount").alias("amount"))]
)


@with_and_without_a_transform
def test_a_group_in_two_files_of_a_run_is_refused(local, transform):
    local.declare(days(transform=transform))
    local.put("a.csv", "2026-01-05,1", "2026-01-05,2")
    local.put("b.csv", "2026-01-06,3")
    assert local.load() == (3, 0, 0, 0)
    local.put("c.csv", "2026-01-05,4")
    assert local.load() == (1, 0, 2, 0)
    local.put("resent.csv", "2026-01-05,1", "2026-01-05,2")
    assert local.run() == ["unchanged"]

    assert local.run(full_refresh=True) == ["failed"]
    files = f"{local.folder}/in/a.csv and {local.folder}/in/c.csv"
    assert f"(day 2026-01-05) is in both {files}" in local.outcomes[0].reason
    local.put("a.csv", "2026-01-05,1", "2026-01-05,2", "2026-01-04,9")  # the old version, grown
    assert local.run() == ["failed"]
    assert local.rows() == ["2026-01-05,4", "2026-01-06,3"]


@with_and_without_a_transform
@pytest.mark.parametrize(
    ("files", "amounts"), [("versions", [4, 5, 6]), ("parts", [1, 2, 3, 4, 5, 6])]
)
def test_declared_versions_or_parts_load_daily_as_from_nothing(local, transform, files, amounts):
    local.declare(days(files, transform))
    local.put("a.csv", "2026-01-05,1", "2026-01-06,2")
    local.load()
    local.put("c.csv", "2026-01-05,4", "2026-01-05,5")
    local.load()
    local.put("b.csv", "2026-01-05,3", "2026-01-06,6")  # late
    local.load()

    assert local.query("SELECT amount FROM t ORDER BY 1") == [(each,) for each in amounts]
    assert local.run() == ["unchanged"]
    assert local.load(full_refresh=True) == (0, 0, 0, len(amounts))


@pytest.mark.parametrize("first", [1, 5])
def test_groups_that_a_transform_makes_are_not_guessed_at(local, first):
    local.declare(days("versions", lambda rows: rows.withColumn("day", F.trunc("day", "month"))))
    local.put("a.csv", f"2026-01-0{first},1")
    local.put("b.csv", "2026-01-06,2")

    assert local.run() == ["failed"]
    assert "could not be told apart" in local.outcomes[0].reason


def test_versions_are_told_apart_on_either_engine_and_each_has_its_own_bad_records(
    tmp_path, monkeypatch, engine
):
    local = Project(tmp_path, monkeypatch, engine)
    declared = table("t", Replace(["at"], "versions"), "at! TIMESTAMP", "amount")
    layout = replace(layout_of(declared), shape=lambda rows: rows.drop(POSITION))
    inputs = [Input("input", layout)]
    local.max_rejects = 9
    local.declare(
        Pipeline(table=declared, inputs=inputs, transform=lambda x: x.where("amount > 0"))
    )
    one, two, three = (f"2026-01-0{day} 10:00:00.000001" for day in (1, 2, 3))
    local.put("a.csv", f"{one},1", f"{one},x", f"{two},2", f"{three},3")
    local.put("b.csv", f"{one},4", f"{two},5", f"{two},x", f"{three},0")
    local.load()

    assert local.query("SELECT amount FROM t ORDER BY 1") == [(2,), (4,)]
    assert local.outcomes[0].summary.inputs["input"] == Counts(8, 3, 1, 4)


def test_a_group_is_never_replaced_by_its_good_records_alone(local):
    pipeline = days(transform=lambda rows: rows)
    layout = replace(pipeline.files[0].layouts[0], whole=())
    local.declare(replace(pipeline, inputs=[Input("input", layout)]))
    local.max_rejects = 1
    local.put("a.csv", "2026-01-05,1", "2026-01-05,x")

    assert local.run() == ["failed"]
    assert "would leave their groups short" in local.outcomes[0].reason


def test_a_file_of_no_bytes_is_named_until_it_has_content(local):
    local.declare(EVENTS)
    local.put("1.csv", "1,5")
    local.put("quiet.csv")
    (local.folder / "in/2.csv").touch()
    note = f"1 file of 0 bytes, not loaded: {local.folder}/in/2.csv"
    local.load()
    assert note in local.outcomes[0].summary.notes
    assert local.run() == ["unchanged"]
    assert note in local.outcomes[0].reason

    local.put("2.csv", "2,6")
    local.load()
    assert local.rows() == ["1,5", "2,6"]


def test_replace_day_serves_a_date_in_the_key(local):
    local.declare(Pipeline(table=table("t", Merge(["id", "day"]), "id!", "day! DATE")))
    local.put("1.csv", "1,2026-01-05", "2,2026-01-05", "2,2026-01-06")
    local.load()
    local.put("1.csv", "1,2026-01-05")

    assert local.load(replace_day=True) == (0, 0, 1, 1)
    assert local.rows() == ["1,2026-01-05", "2,2026-01-06"]


def test_the_newest_row_of_a_transforms_output_wins_too(local):
    copy = Pipeline(
        table=ORDERS,
        inputs=[Input("input", replace(layout_of(ORDERS), key=(), newest=None))],
        transform=lambda rows: rows,
    )
    local.declare(copy)
    local.put("1.csv", "1,1,5", "1,2,6", "1,2,6", "1,,7")
    local.load()
    assert local.rows() == ["1,2,6"]

    local.put("2.csv", "1,2,8")
    assert local.run() == ["failed"]


def test_append_takes_each_file_once_wherever_it_moves(local):
    local.declare(EVENTS)
    local.put("day/1.csv", "1,5", "1,5")
    local.load()
    os.utime(local.folder / "in/day/1.csv")
    assert local.run() == ["unchanged"]
    (local.folder / "in/old").mkdir()
    (local.folder / "in/day").rename(local.folder / "in/old/day")
    local.put("2.csv", "1,5")
    assert local.load() == (1, 0, 0, 0)

    local.put("2.csv", "1,5", "2,6")
    assert local.run() == ["failed"]
    assert "2.csv has changed since it was appended" in local.outcomes[0].reason
    local.undo()
    assert local.rows() == ["1,5", "1,5"]


def test_a_file_with_a_loaded_ones_content_is_that_file_unless_its_day_differs(local):
    local.declare(EVENTS)
    local.put("2026-01-01/s.csv", "1,5")
    local.load()
    (local.folder / "in/2026-01-01/s.csv").rename(local.folder / "in/renamed.csv")
    assert local.run() == ["unchanged"]
    assert "renamed.csv has the same content as" in local.outcomes[0].reason
    assert local.load(full_refresh=True) == (0, 0, 0, 1)

    local.undo()
    local.put("2026-01-02/s.csv", "1,5")
    assert local.load() == (1, 0, 0, 0)


def test_an_append_refuses_two_equal_files_unless_they_hold_no_rows(local):
    local.declare(EVENTS)
    for name in ("quiet-a.csv", "quiet-b.csv"):
        local.put(name)
    for name in ("till-a.csv", "till-b.csv"):
        local.put(name, "1,5")
    assert local.run() == ["failed"]
    assert "till-b.csv has the same content as" in local.outcomes[0].reason

    (folder := local.folder / "in/delivery=2").mkdir()
    (local.folder / "in/till-b.csv").rename(folder / "till-b.csv")
    assert local.load() == (2, 0, 0, 0)


def test_files_that_only_share_a_checksum_are_both_loaded(local, monkeypatch):
    monkeypatch.setattr(storage, "crc32c", lambda file: "AAAAAA==")
    local.declare(EVENTS)
    local.put("a.csv", "1,5")
    local.put("b.csv", "2,6")
    assert local.load() == (2, 0, 0, 0)


def test_equal_content_under_a_run_time_is_refused_until_its_name_has_a_day(local):
    inputs = [Input("input", layout_of(EVENTS.table))]
    local.declare(replace(EVENTS, inputs=inputs, transform=lambda rows, run_time: rows))
    local.put("a.csv", "1,5")
    local.load()
    local.put("b.csv", "1,5")
    assert local.run() == ["failed"]

    (local.folder / "in/b.csv").rename(local.folder / "in/b-2026-01-02.csv")
    assert local.load() == (1, 0, 0, 0)


def test_a_folder_that_gives_a_value_makes_an_equal_file_new(local):
    local.declare(Pipeline(table=table("t", Append(), "day", "amount")))
    for day in (1, 2):
        write(file := local.folder / f"in/day={day}/eu/part-0.csv", "amount\n5\n")
        local.load()
        file.unlink()

    assert local.rows() == ["1,5", "2,5"]


def test_two_pipelines_of_one_table_each_have_their_own_files(local, monkeypatch):
    monkeypatch.setattr(loads, "pipeline_names", lambda: ["events", "again"])
    local.declare(EVENTS)
    local.put("1.csv", "1,5")
    local.load()
    local.pipelines = [replace(EVENTS, name="again")]
    assert local.load() == (1, 0, 0, 0)
    assert local.run(full_refresh=True) == ["failed"]
    assert "would erase the rows that events wrote" in local.outcomes[0].reason

    monkeypatch.setattr(loads, "pipeline_names", lambda: ["renamed"])
    local.pipelines = [replace(EVENTS, name="renamed")]
    assert local.run() == ["unchanged"]


def test_of_two_runs_at_once_one_loads_the_file(project):
    project.declare(EVENTS)
    project.put("1.csv", "1,5")

    slower = project.runner(before_publishing=project.run).run(project.selection().runs[0])

    assert (slower.inserted, project.rows()) == (0, ["1,5"])


@pytest.mark.parametrize("days", [(None,), (1, 2)])
def test_of_two_selections_at_once_one_appends_a_querys_rows(project, days):
    project.declare(LOAD, replace(SUM, table=table("total", Append(), "amount")))
    project.put("1.csv", "1,1,5")
    project.runner().run(project.selection().runs[0])

    slower = project.runner(before_publishing=partial(project.run, days=days))
    statuses = {each.status for each in slower.run_all(project.selection(days=days))}

    assert (statuses, project.rows("total")) == ({"unchanged"}, ["5"])


def test_a_correction_that_clashes_once_all_is_read_again_says_why(local):
    local.declare(LOAD)
    for name, row in {"1.csv": "1,1,5", "2.csv": "1,1,6"}.items():
        local.put(name, row)
        local.load()
    local.query("UPDATE orders SET amount = 0")

    assert local.run() == ["failed"]
    assert "since another program has changed the table" in local.outcomes[0].reason
    assert "give the correction a higher version" in local.outcomes[0].reason
    for name in ("orders", "Orders"):
        with pytest.raises(JobError, match="Give a run's id, not a table"):
            local.undo(name)


@pytest.mark.cloud
def test_undo_of_a_run_that_changed_no_row_reads_none(tmp_path, monkeypatch, bigquery):
    project = Project(tmp_path, monkeypatch, None, bigquery)
    project.declare(LOAD)
    project.put("1.csv", "1,2,5")
    project.load()
    project.put("2.csv", "1,1,7")
    assert project.load() == (0, 0, 0, 1)
    bigquery.forget()

    (undone,) = project.undo()

    assert not [query for query in bigquery.queries if "_old.`" in query]
    assert (undone["restored"], undone["removed"], project.rows()) == (0, 0, ["1,2,5"])
    project.undo()
    assert project.rows() == []


@pytest.mark.cloud
def test_a_table_renamed_as_the_manual_says_takes_no_file_twice(tmp_path, monkeypatch, bigquery):
    project = Project(tmp_path, monkeypatch, None, bigquery)
    project.declare(EVENTS)
    project.put("1.csv", "1,5")
    project.load()
    project.declare(Pipeline(table=replace(EVENTS.table, name="calls")))
    section = (ROOT / "docs/deploying.md").read_text().split("### Renaming a table")[1]
    project.query(re.findall(r"```sql\n(.*?)```", section, re.DOTALL)[0])

    project.put("2.csv", "2,6")
    project.load()

    assert project.rows() == ["1,5", "2,6"]


@pytest.mark.cloud
def test_undo_fails_where_time_travel_does_not_give_the_recorded_rows(
    tmp_path, monkeypatch, bigquery
):
    project = Project(tmp_path, monkeypatch, None, bigquery)
    project.declare(EVENTS)
    for number in (1, 2):
        project.put(f"{number}.csv", f"{number},5")
        project.load()
    bigquery.time_travel = False

    with pytest.raises(JobError, match="whose record says 1"):
        project.undo()
    assert [run["undone"] for run in project.runs()] == [False, False]


def test_a_command_in_a_subfolder_uses_the_projects_warehouse(tmp_path, monkeypatch):
    write(tmp_path / "settings.toml", "")
    (tmp_path / "exports").mkdir()
    monkeypatch.chdir(tmp_path / "exports")
    chosen = partial(default_warehouse, ON_THIS_MACHINE, False, has_files=True)
    assert chosen() == str(tmp_path / "warehouse.duckdb")

    Path("warehouse.duckdb").touch()
    assert chosen() == "warehouse.duckdb"


def test_changed_code_is_noted_until_a_full_refresh(local):
    local.declare(LOAD)
    local.put("1.csv", "1,1,5")
    local.put("quiet.csv")
    local.load()
    local.code["orders"] = "new"
    local.put("1.csv", "2,1,5")
    local.load()
    assert "code has changed" in local.outcomes[0].summary.notes[1]

    assert local.load(full_refresh=True) == (0, 0, 1, 1)
    assert local.run() == ["unchanged"]
    assert "code" not in local.outcomes[0].reason


@pytest.mark.parametrize("rule", [Append(), Merge(["id"])])
def test_a_file_whose_rows_a_snapshot_replaced_is_new_under_another_rule(local, rule):
    local.declare(Pipeline(table=table("t", Snapshot(), "id!")))
    for name in "12":
        local.put(f"{name}.csv", name)
        local.load(f"{name}.csv")

    local.declare(Pipeline(table=table("t", rule, "id!"), incremental=True))
    assert (local.load(), local.rows()) == ((1, 0, 0, 0), ["1", "2"])


def test_an_append_does_not_guess_at_files_that_another_rule_left_unrecorded(local, monkeypatch):
    monkeypatch.setattr(loads, "_FILES_NAMED", 2)
    local.declare(Pipeline(table=table("t", Snapshot(), "id!")))
    for name in "123":
        local.put(f"old/{name}.csv", name)
    local.load()
    local.declare(Pipeline(table=table("t", Append(), "id!")))
    local.put("new/4.csv", "4")

    assert local.run() == ["failed"]
    assert "names only 2 of its 3 files" in local.outcomes[0].reason
    assert local.load("new") == (1, 0, 0, 0)
    local.load(full_refresh=True)
    assert (local.run(), local.rows()) == (["unchanged"], ["1", "2", "3", "4"])


def test_a_preview_covers_the_graph_or_names_what_it_cannot(project):
    project.declare(LOAD, SUM)
    project.put("1.csv", "1,1,5")
    project.run()
    assert {each.status for each in all_unchanged(project.selection())} == {"unchanged"}
    project.put("2.csv", "2,1,6")
    assert all_unchanged(project.selection()) is None

    project.run(preview=True)

    if project.bigquery:
        assert project.outcomes[1].reason == "no preview, since orders would change first"
    else:
        assert project.outcomes[1].summary.changes["added"] == [{"amount": 11}]
    assert (project.rows(), project.rows("total")) == (["1,1,5"], ["5"])


def test_a_backfill_resumes_and_later_days_follow_one_that_changed(local):
    local.declare(Pipeline(table=table("orders", Merge(["id"]), "id!", "version", "amount")), SUM)
    backfill = {"path": "{date}.csv", "days": (1, 2, 3)}
    local.put("2026-01-01.csv", "1,1,1")
    local.put("2026-01-03.csv", "1,1,3")
    assert local.run(**backfill) == ["built", "built", "failed", *["skipped"] * 3]
    local.put("2026-01-02.csv", "1,1,2")
    assert local.run(**backfill) == ["unchanged"] * 2 + ["built"] * 4
    assert local.run(**backfill) == ["unchanged"] * 6

    local.put("2026-01-02.csv", "1,1,20")
    assert local.run(**backfill) == ["unchanged"] * 2 + ["built"] * 4
    assert local.rows("total") == ["3"]
    with pytest.raises(JobError, match="Undo that first"):
        local.undo(local.runs()[-1]["run_id"])
    with pytest.raises(JobError, match="has no run"):
        local.undo(local.runs()[0]["run_id"][:13])
    assert len(local.undo(local.runs()[0]["run_id"][:-9])) == 4
    assert local.rows("total") == ["3"]


@pytest.mark.parametrize("rule", [Merge(["id"]), Replace(["id"]), Replace(["id"], "versions")])
def test_later_days_of_an_incremental_backfill_follow_one_that_changed(local, rule):
    local.declare(Pipeline(table=table("t", rule, "id!", "amount"), incremental=True))
    backfill = {"path": "{date}.csv", "days": (1, 2, 3)}
    for day in (1, 2, 3):
        local.put(f"2026-01-0{day}.csv", f"1,{day}", f"1{day},{day}")
    assert local.run(**backfill) == ["built"] * 3

    local.put("2026-01-02.csv", "1,20", "12,20")
    assert local.run(**backfill) == ["unchanged", "built", "built"]
    assert local.rows() == ["1,3", "11,1", "12,20", "13,3"]
    assert local.run(**backfill) == ["unchanged"] * 3

    local.put("2026-01-01.csv", "1,100", "11,100")
    assert local.run(path="{date}.csv", days=(1, 2)) == ["built"] * 2
    assert local.run(**backfill) == ["unchanged", "unchanged", "built"]
    assert local.rows() == ["1,3", "11,100", "12,20", "13,3"]


@pytest.mark.parametrize("incremental", [False, True])
def test_a_range_follows_an_earlier_day_that_was_run_after_it(local, incremental):
    local.declare(
        Pipeline(table=table("t", Merge(["id"]), "id!", "amount"), incremental=incremental)
    )
    for day in (1, 2, 3):
        local.put(f"2026-01-0{day}.csv", f"1,{day}")
    local.run("{date}.csv", days=(2, 3))
    local.run("{date}.csv", days=(1,))

    assert (local.run("{date}.csv", days=(2, 3)), local.rows()) == (["built"] * 2, ["1,3"])
    assert local.run("{date}.csv", days=(2, 3)) == ["unchanged"] * 2


STOCK = Pipeline(table=table("stock", Snapshot(), "amount"))
STOCK_SUM = replace(SUM, inputs=[STOCK.table])


def history(rule, source, *checks):
    def by_day(rows, run_time):
        return rows.select(F.dayofmonth(run_time).cast("long").alias("day"), "amount")

    declared = replace(table("history", rule, "day!", "amount"), checks=checks)
    return Pipeline(table=declared, inputs=[source], transform=by_day)


@pytest.mark.parametrize("rule", [Merge(["day"]), Append()])
@pytest.mark.parametrize("between", [[], [STOCK_SUM]])
@pytest.mark.parametrize("at_first", ["absent", "failing"])
def test_a_resumed_day_reads_a_snapshot_as_it_was_on_that_day(local, rule, between, at_first):
    source, backfill = [STOCK, *between][-1].table, {"path": "{date}.csv", "days": (1, 2, 3)}
    failing = [history(rule, source, Check("not two", "amount <> 20"))]
    local.declare(STOCK, *between, *failing * (at_first == "failing"))
    for day in (1, 2, 3):
        local.put(f"2026-01-0{day}.csv", f"{day}0")
    local.run(**backfill)

    local.declare(STOCK, *between, history(rule, source))
    local.run(**backfill)

    assert (local.rows("history"), local.rows()) == (["1,10", "2,20", "3,30"], ["30"])
    assert set(local.run(**backfill)) == {"unchanged"}


THREE_DAYS = {"path": "{date}.csv", "days": (1, 2, 3)}


def three_days_of_orders(project, *pipelines):
    project.declare(*pipelines)
    for day in (1, 2, 3):
        project.put(f"2026-01-0{day}.csv", f"1,{day},{day}0", f"1{day},1,1")
    return project.run(**THREE_DAYS)


@pytest.mark.parametrize("incremental", [False, True])
@pytest.mark.parametrize(("rule", "sums"), [(ORDERS.write, (11, 22, 33)), (Append(), (11, 32, 63))])
def test_a_resumed_day_reads_any_table_as_it_was_on_that_day(local, rule, sums, incremental):
    orders = Pipeline(table=replace(ORDERS, write=rule), incremental=incremental)
    three_days_of_orders(local, orders)
    local.declare(orders, replace(SUM, inputs=[orders.table]), history(Merge(["day"]), TOTAL))

    assert local.run(**THREE_DAYS) == ["unchanged", "built", "built"] * 3

    assert local.rows("history") == [f"{day},{total}" for day, total in enumerate(sums, 1)]
    assert local.run(**THREE_DAYS) == ["unchanged"] * 9


@pytest.mark.parametrize("at_first", [(1, 2), (1, 2, 3)])
@pytest.mark.parametrize("rule", [Merge(["amount"]), Append()])
def test_a_snapshot_is_not_put_back_for_a_table_that_has_had_its_day(local, rule, at_first):
    seen = Pipeline(
        table=table("seen", rule, "amount!"), inputs=[STOCK.table], transform=lambda x: x
    )
    local.declare(STOCK, seen)
    for day in (1, 2, 3):
        local.put(f"2026-01-0{day}.csv", f"{day}0")
    local.run("{date}.csv", days=at_first)
    local.declare(STOCK, seen, history(Append(), seen.table))

    local.run(**THREE_DAYS)

    assert local.rows("history") == ["1,10", "2,10", "2,20", "3,10", "3,20", "3,30"]
    assert (local.rows(), local.rows("seen")) == (["30"], ["10", "20", "30"])


def test_a_resumed_day_finds_as_many_equal_rows_as_there_were(local):
    lines = Pipeline(table=table("lines", Replace(["id"]), "id!", "amount"))
    local.declare(lines)
    days = {1: [], 2: ["1,5", "1,5", "2,"], 3: ["1,5"], 4: ["1,5", "1,5", "1,5", "2,7"]}
    for day, rows in days.items():
        local.put(f"2026-01-0{day}.csv", *rows)
    local.pipelines = [replace(local.pipelines[0], incremental=True)]
    local.run("{date}.csv", days=days)
    local.declare(local.pipelines[0], history(Append(), lines.table))

    local.run("{date}.csv", days=days)

    assert local.rows("history") == ["2,", "2,5", "2,5", "3,", "3,5", "4,5", "4,5", "4,5", "4,7"]


def test_a_failed_day_holds_back_the_tables_that_it_reads_but_no_others(local):
    by_day = history(Merge(["day"]), TOTAL, Check("not so", "amount <> 22"))
    other = Pipeline(table=replace(ORDERS, name="other"))
    statuses = three_days_of_orders(local, LOAD, SUM, by_day, other)
    assert statuses[4:] == ["built", "built", "failed", "built", *["skipped"] * 3, "built"]

    local.put("2026-01-02.csv", "1,2,25", "12,1,1")
    local.run(**THREE_DAYS)

    assert local.rows("history") == ["1,11", "2,27", "3,33"]


@pytest.mark.parametrize("remedy", ["begin", "undo"])
@pytest.mark.parametrize("failing", [0, 2])
def test_a_resumed_backfill_does_not_build_a_day_again_over_later_ones(local, failing, remedy):
    pipelines = [Pipeline(table=ORDERS), SUM, history(Merge(["day"]), TOTAL)]
    strict = replace(pipelines[failing].table, checks=[Check("is small", "amount < 30")])
    at_first = [*pipelines]
    at_first[failing] = replace(pipelines[failing], table=strict)
    assert "failed" in three_days_of_orders(local, *at_first)[6:]
    local.declare(*pipelines)
    local.code["orders"] = "mended"

    assert local.run(**THREE_DAYS) == ["failed", *["skipped"] * 8]

    reason = local.outcomes[0].reason
    if remedy == "undo":
        local.undo(re.search(r"undo run (\S+)", reason)[1])
    first = int(re.search(r"range at 2026-01-(\d+)", reason)[1]) if remedy == "begin" else 1
    local.run("{date}.csv", days=range(first, 4))
    assert local.rows("history") == ["1,11", "2,22", "3,33"]


@pytest.mark.parametrize(
    ("event", "why"),
    [
        ("UPDATE _history.runs SET published_at = published_at - INTERVAL 8 DAYS", "for 7 days"),
        ("UPDATE orders SET amount = 0 WHERE id = 13", "another program has changed it"),
    ],
)
def test_a_day_whose_input_can_no_longer_be_found_is_refused(local, event, why):
    orders = Pipeline(table=replace(ORDERS, write=Merge(["id"])), incremental=True)
    three_days_of_orders(local, orders)
    local.query(event)
    local.declare(orders, SUM, history(Merge(["day"]), TOTAL))

    assert local.run(**THREE_DAYS)[:3] == ["unchanged", "failed", "skipped"]
    assert why in local.outcomes[1].reason

    local.run("{date}.csv", days=(1,), full_refresh=True)
    local.run(**THREE_DAYS)
    assert local.rows("history") == ["1,11", "2,22", "3,33"]


def test_a_first_backfill_reads_what_single_runs_loaded_as_it_is_now_and_says_so(local):
    local.declare(LOAD)
    for day in (1, 2):
        local.put(f"2026-01-0{day}.csv", f"1,{day},{day}0")
        local.run("{date}.csv", days=(day,))
    local.declare(LOAD, history(Merge(["day"]), ORDERS))

    local.run("{date}.csv", days=(1, 2))

    notes = [each.summary.notes for each in local.outcomes if each.summary]
    assert notes == [["orders was read as it is now, with later runs' changes"], []]
    assert local.rows("history") == ["1,20", "2,20"]
    assert local.run("{date}.csv", days=(1, 2)) == ["unchanged"] * 4


@pytest.mark.cloud
def test_bigquery_is_asked_for_a_table_as_it_was_before_the_next_days_run(
    tmp_path, monkeypatch, embedded, bigquery
):
    project = Project(tmp_path, monkeypatch, embedded, bigquery)
    three_days_of_orders(project, LOAD)
    began = [dt.datetime.fromisoformat(run["published_at"]) for run in project.runs()[::-1]]
    client = Mock(wraps=bigquery_tables.bigquery_read_client())
    monkeypatch.setattr(bigquery_tables, "bigquery_read_client", lambda: client)
    project.pipelines.append(log := replace(history(Append(), ORDERS), name="history"))
    bigquery.deploy(log.table)

    project.run(**THREE_DAYS)

    sessions = [call.kwargs["read_session"] for call in client.create_read_session.call_args_list]
    first, second, third = (each["table_modifiers"]["snapshot_time"] for each in sessions)
    assert [first, second] == [
        x.replace(microsecond=x.microsecond // 1000 * 1000) for x in began[1:]
    ]
    assert third > began[2]


@pytest.mark.parametrize("rule", [Merge(["day"]), Append()])
def test_a_backfill_with_a_quiet_day_is_not_built_again(local, rule):
    local.declare(STOCK, STOCK_SUM, history(rule, TOTAL))
    for day, amount in {1: "10", 2: "10", 3: "30"}.items():
        local.put(f"2026-01-0{day}.csv", amount)
    local.run("{date}.csv", days=(1, 2, 3))

    assert local.run("{date}.csv", days=(1, 2, 3)) == ["unchanged"] * 9
    assert local.rows("history") == ["1,10", "2,10", "3,30"]


def test_a_backfill_whose_first_day_changed_nothing_is_not_built_again(local):
    local.declare(STOCK, STOCK_SUM, history(Append(), TOTAL))
    for day, amount in {1: "10", 2: "20", 3: "10"}.items():
        local.put(f"2026-01-0{day}.csv", amount)
    local.run("{date}.csv", days=(3,))
    local.run("{date}.csv", days=(1, 2))

    assert local.run("{date}.csv", days=(1, 2)) == ["unchanged"] * 6
    assert local.rows("history") == ["1,10", "2,20", "3,10"]


def test_a_range_mends_a_day_that_was_run_alone_on_a_later_snapshot(local):
    local.declare(STOCK, by_day := history(Merge(["day"]), STOCK.table))
    for day in (1, 2):
        local.put(f"2026-01-0{day}.csv", f"{day}0")
    local.run("{date}.csv", days=(1, 2))
    local.declare(by_day)
    local.run(days=(1,))

    local.declare(STOCK, by_day)
    local.run("{date}.csv", days=(1, 2))
    assert local.rows("history") == ["1,10", "2,20"]


def test_a_backfill_appends_a_late_day_and_no_later_one_again(local):
    local.declare(EVENTS)
    for day in (1, 2, 3):
        local.put(f"2026-01-0{day}.csv", f"{day},1")
    local.run(path="{date}.csv", days=(2, 3))
    assert local.run(path="{date}.csv", days=(1, 2, 3)) == ["built", "unchanged", "unchanged"]
    assert local.rows() == ["1,1", "2,1", "3,1"]


def test_a_backfill_appends_no_day_of_a_query_twice(local):
    orders = Pipeline(table=table("orders", Merge(["id"]), "id!", "version", "amount"))
    local.declare(orders, replace(SUM, table=table("total", Append(), "amount")))
    for day in (1, 2):
        local.put(f"2026-01-0{day}.csv", f"{day},1,5")
    backfill = {"path": "{date}.csv", "days": (1, 2)}
    assert local.run(**backfill) == ["built"] * 4
    assert local.run(**backfill) == ["unchanged"] * 4

    local.put("2026-01-01.csv", "1,1,6")
    assert local.run(**backfill) == ["built", "failed", "skipped", "skipped"]
    assert "has appended 2026-01-01 already" in local.outcomes[1].reason
    assert local.rows("total") == ["10", "5"]


def alone(project, date, **writing):
    """The rows that the last pipeline adds when it is named alone."""
    options = replace(project.selection(**writing).runs[-1], date=date)
    return project.runner().run(options).inserted


def test_a_query_is_given_each_day_of_a_backfill(tmp_path, monkeypatch, engine):
    days = table("days", Merge(["day"]), "day! DATE", "amount", "word STRING")
    text = """SELECT date(:run_time) AS day, sum(amount) * day(:RUN_TIME) AS amount,
        ':run_time' AS word FROM stock WHERE :run_time > '2026-01-01' GROUP BY date(:run_time)"""
    project = Project(tmp_path, monkeypatch, engine)
    project.declare(STOCK, sql_pipeline("days", "days.sql", text, [days, STOCK.table]))
    project.put("1.csv", "10")
    project.run(days=(1, 2, 3))
    assert project.rows("days") == ["2026-01-02,20,:run_time", "2026-01-03,30,:run_time"]


def test_a_query_takes_the_run_time_only_if_it_names_it():
    text = "SELECT ':run_time' AS run_time FROM stock -- :run_time"
    assert not sql_pipeline("stock", "stock.sql", text, [STOCK.table]).takes_run_time


STOCK_LOG = replace(STOCK_SUM, table=table("log", Append(), "amount"))


@pytest.mark.parametrize("log", [STOCK_LOG, history(Append(), STOCK.table)])
def test_a_single_day_is_appended_once(project, log):
    project.declare(STOCK, log)
    project.put("1.csv", "10")
    project.runner().run(project.selection().runs[0])
    assert alone(project, dt.date(2026, 1, 1)) == 1
    assert alone(project, dt.date(2026, 1, 1)) == 0
    assert project.run(days=(1,)) == ["unchanged"] * 2

    project.put("1.csv", "11")
    assert project.run(days=(1,)) == ["built", "failed"]
    project.undo(re.search(r"Undo run (\S+)", project.outcomes[1].reason)[1])
    assert project.run(days=(1,)) == ["unchanged", "built"]
    assert project.query(f"SELECT amount FROM {{}}{log.table.name}") == [(11,)]


def test_a_day_that_another_program_deleted_is_appended_again_on_demand(local):
    local.declare(STOCK, history(Append(), STOCK.table))
    local.put("1.csv", "10")
    local.run(days=(1, 2))
    local.query("DELETE FROM history WHERE day = 1")
    with pytest.raises(JobError, match="alone for that day with --allow-loss"):
        alone(local, dt.date(2026, 1, 1))
    assert alone(local, dt.date(2026, 1, 1), allow_loss=True) == 1

    local.query("DELETE FROM history")
    local.run(days=(1, 2))
    assert local.rows("history") == ["1,10", "2,10"]


def test_each_turn_of_an_hourly_schedule_appends_what_is_new(local):
    today = dt.datetime.now(dt.UTC).date()
    local.declare(STOCK, STOCK_LOG)
    for amount in ("10", "10", "20"):
        local.put("1.csv", amount)
        local.runner().run(local.selection().runs[0])
        alone(local, today)
    assert local.rows("log") == ["10", "20"]


@pytest.mark.parametrize("days", [(None,), (1,), (1, 2)])
def test_a_renamed_and_edited_query_appends_nothing_again(local, days):
    local.declare(STOCK, STOCK_LOG)
    local.put("1.csv", "10")
    local.run(days=days)
    local.pipelines[1], local.code["renamed"] = replace(local.pipelines[1], name="renamed"), "new"

    assert set(local.run(days=days)) == {"unchanged"}
    assert "its code has changed since" in local.outcomes[1].reason
    local.put("1.csv", "20")
    local.run(days=days)
    assert local.rows("log") == (["10"] if days[0] else ["10", "20"])


@pytest.mark.parametrize("hourly", [False, True])
def test_an_input_that_another_program_changes_back_is_appended(local, hourly):
    local.declare(STOCK_LOG)
    local.query("CREATE TABLE stock AS SELECT 0::BIGINT AS amount")
    day = dt.datetime.now(dt.UTC).date() if hourly else None
    selection = local.selection()
    selection = replace(selection, runs=[replace(selection.runs[0], date=day)])
    for amount in (10, 20, 10, 10):
        local.query(f"UPDATE stock SET amount = {amount}")
        list(local.runner().run_all(selection))
    assert local.rows() == ["10", "10", "20"]


def test_a_table_that_only_a_check_reads_appends_nothing_again(local):
    log = replace(STOCK_LOG.table, checks=[References("amount", ORDERS, "amount")])
    local.declare(LOAD, STOCK, replace(STOCK_LOG, table=log))
    local.put("1.csv", "1,1,10")
    local.run()
    local.put("2.csv", "2,1,0")
    del local.pipelines[1]

    assert (local.run(), local.rows("log")) == (["built", "unchanged"], ["10"])


@pytest.mark.parametrize("lookups", [[], [Input("rates", layout_of(STOCK.table))]])
def test_allowing_bad_records_or_touching_a_lookup_appends_nothing_again(local, lookups):
    log = replace(STOCK_LOG, inputs=[STOCK.table, *lookups], transform=lambda rows, _=None: rows)
    local.declare(STOCK, log)
    for local.max_rejects in (0, 1):
        local.put("1.csv", "10")
        stock, options = local.selection().runs
        inputs = {each.name: stock.inputs["input"] for each in lookups}
        runs = [stock, replace(options, inputs=inputs)]
        outcomes = list(local.runner().run_all(replace(local.selection(), runs=runs)))

    assert (outcomes[1].status, local.rows("log")) == ("unchanged", ["10"])


def test_a_renamed_pipeline_keeps_its_files_when_its_old_name_fills_another_table(local):
    local.declare(EVENTS)
    local.put("1.csv", "1,5")
    local.pipelines = [replace(EVENTS, name="city_counts")]  # one of the project's
    local.load()
    local.declare(EVENTS)
    assert (local.run(), local.rows()) == (["unchanged"], ["1,5"])


@pytest.mark.parametrize("key", [["id"], ["id", "shop"]])
def test_one_row_is_not_merged_over_several_that_a_wider_key_told_apart(project, key):
    wide = table("t", Merge([*key, "day"]), "id!", "shop!", "day!", "amount")
    project.declare(Pipeline(table=wide))
    project.put("a.csv", "1,1,1,5", "1,1,2,7", "2,1,1,9")
    project.load()
    before = project.rows()
    project.pipelines = [replace(project.pipelines[0], table=replace(wide, write=Merge(key)))]

    project.put("a.csv", "1,1,3,50", "3,1,3,1")
    assert project.run() == ["failed"]
    assert f"stored rows share a key ({', '.join(key)})" in project.outcomes[0].reason
    assert project.rows() == before
    assert project.load(allow_loss=True, preview=True)[:2] == (1, 2)
    project.load(full_refresh=True)
    assert project.rows() == ["1,1,3,50", "3,1,3,1"]


def test_no_other_program_is_blamed_after_undoing_a_run_that_added_a_column(local):
    local.declare(Pipeline(table=table("t", Merge(["id"]), "id!"), incremental=True))
    local.put("1.csv", "1")
    local.load()
    local.declare(Pipeline(table=table("t", Merge(["id"]), "id!", "amount"), incremental=True))
    local.put("2.csv", "2,5")
    local.load()
    local.undo()
    assert local.load() == (1, 0, 0, 0)
    assert "the undone run had added a column" in " ".join(local.outcomes[0].summary.notes)


def test_a_preview_shows_the_same_first_rows_in_any_warehouse(project):
    project.declare(EVENTS)
    project.put("1.csv", ",9", *(f"{n},1" for n in range(5)))
    project.load(preview=True)
    assert [row["id"] for row in project.outcomes[0].summary.changes["added"]] == [0, 1, 2, 3, 4]


def test_a_renamed_table_knows_its_files_once_its_records_are_moved(local):
    local.declare(EVENTS)
    local.put("1.csv", "1,1")
    local.load()
    local.query("ALTER TABLE events RENAME TO calls")
    local.declare(replace(EVENTS, table=replace(EVENTS.table, name="calls")))
    local.load(preview=True)
    assert "so every file counts as new" in " ".join(local.outcomes[0].summary.notes)

    local.query("UPDATE _history.runs SET table_name = 'calls' WHERE table_name = 'events'")
    assert local.run() == ["unchanged"]
    local.put("2.csv", "2,1")
    assert local.load() == (1, 0, 0, 0)
    local.undo()
    assert local.rows() == ["1,1"]


def test_what_is_kept_for_undo_is_the_changed_rows_for_a_week(local):
    local.declare(LOAD, replace(SUM, transform=lambda o: o.agg(F.min("amount").alias("amount"))))
    local.put("1.csv", *(f"{n},1,1" for n in range(100)))
    local.load()
    local.put("2.csv", "1,2,2", "2,1,1")
    local.load()
    kept = (
        "SELECT _number FROM _history._added_to_orders "
        "UNION ALL SELECT _number FROM _history._removed_from_orders"
    )
    assert local.query(kept) == [(2,), (2,)]

    local.query("UPDATE _history.runs SET published_at = published_at - INTERVAL 8 DAYS")
    with pytest.raises(JobError, match="kept for 7 days"):
        local.undo()
    local.put("3.csv", "200,1,1")
    local.load()
    assert local.query(kept) == [(3,)]


@pytest.mark.parametrize("rule", [Append(), Snapshot(), Replace(["id"], files="versions")])
def test_undo_goes_back_through_runs_of_equal_rows(local, rule):
    chance, states = random.Random(1), []
    local.declare(Pipeline(table=table("events", rule, "id!", "amount")))
    for number in range(8):
        rows = [f"{chance.randrange(2)},{chance.choice(['', 1])}" for _ in range(3 + number)]
        local.put(f"{number}.csv", *rows)
        local.load(f"{number}.csv", allow_loss=True)
        states.append(local.rows())
    for before in reversed([[], *states[:-1]]):
        local.undo()
        assert local.rows() == before


def test_a_large_load_leaves_the_other_tables_known_without_a_scan(local, monkeypatch):
    local.declare(LOAD)
    local.put("orders.csv", "1,1,1")
    local.load("orders.csv")
    local.declare(EVENTS)
    # DuckDB writes so many before the commit.
    local.put("events.csv", *(f"{n},{n * n}" for n in range(1_500_000)))
    local.load("events.csv")
    monkeypatch.setattr(duckdb_history, "measure", None)

    stored = local.history.stored(["orders", "events"])

    assert [each.rows for each in stored.values()] == [1, 1_500_000]


@pytest.mark.parametrize("rule", [Merge(["id"]), Replace(["id"]), Snapshot()])
def test_a_users_unique_index_allows_updates_and_undo_but_no_duplicate(local, rule):
    local.declare(Pipeline(table=table("t", rule, "id!", "amount")))
    local.put("1.csv", "1,5", "2,6")
    local.load()
    local.query("CREATE UNIQUE INDEX by_id ON t (id); CREATE UNIQUE INDEX by_amount ON t (amount)")
    local.put("1.csv", "1,6", "2,7")
    local.load()
    assert local.rows() == ["1,6", "2,7"]
    local.undo()

    local.put("1.csv", "1,8", "2,8")
    assert local.run() == ["failed"]
    assert "duplicate key" in local.outcomes[0].reason.lower()
    assert local.rows() == ["1,5", "2,6"]


def test_an_index_that_stops_a_column_from_changing_is_named(local):
    local.declare(Pipeline(table=table("t", Merge(["id"]), "id!", "amount!")))
    local.put("1.csv", "1,5")
    local.load()
    local.query("CREATE INDEX by_id ON t (id)")
    local.declare(Pipeline(table=table("t", Merge(["id"]), "id!", "amount")))
    local.put("1.csv", "2,")
    assert local.run() == ["failed"]

    local.query(re.search("`(.*)`", local.outcomes[0].reason)[1])
    local.load()
    assert local.rows() == ["1,5", "2,"]


def test_checks_that_share_a_name_are_both_judged(local):
    checks = [Check("is right", "amount > 0"), Check("is right", "id > 0")]
    local.declare(replace(EVENTS, table=replace(EVENTS.table, checks=checks)))
    local.put("1.csv", "1,0", "2,0", "0,1")
    assert local.run() == ["failed"]
    assert re.findall(r"does not hold for (\d)", local.outcomes[0].reason) == ["2", "1"]


def test_undo_tells_zero_from_the_last_decimal_below_it(local):
    local.declare(Pipeline(table=table("events", Append(), "id", "amount NUMERIC")))
    states = []
    for number, amount in enumerate(["0", "-0.000000001", "0.0", "-1e-9"]):
        local.put(f"{number}.csv", f"1,{amount}")
        local.load()
        states.append(local.rows())
    assert len(set(states[-1])) == 2
    for before in reversed(states[:-1]):
        local.undo()
        assert local.rows() == before


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("BIGINT[]", "NULL; []; [NULL]; [NULL, NULL]; [0]; [1, 2]; [2, 1]; [1, 1]; [2, 2]"),
        ("DECIMAL(38, 9)[]", "[0]; [-0.000000001]"),
        ("STRUCT(a TEXT, b TEXT)", "NULL; (NULL, NULL); ('', NULL); (NULL, ''); ('a', 'a')"),
        ("STRUCT(a TEXT[])[]", "[]; [NULL]; [row(NULL)]; [row([])]; [row([]), row([])]"),
        ("STRUCT(a TEXT[])[]", "[row(['a', 'b']), row([])]; [row(['a']), row(['b'])]"),
    ],
)
def test_nested_values_that_differ_have_different_hashes(tmp_path, kind, values):
    with duckdb_history.connected(tmp_path / "w.duckdb") as (database, _):
        database.execute(f"CREATE TABLE t (x {kind})")
        for value in values.split("; "):
            database.execute(f"INSERT INTO t VALUES (({value})::{kind})")
        hashes = database.execute(f"SELECT {duckdb_history.row_hash(database, 't')} FROM t")
        assert len(set(hashes.fetchall())) == len(values.split("; "))


def test_undo_does_not_guess_between_rows_that_share_a_hash(local, monkeypatch):
    for module in (duckdb_changes, duckdb_history):
        monkeypatch.setattr(module, "row_hash", lambda *_: "id")
    local.declare(EVENTS)
    for amount in (1, 2):
        local.put(f"{amount}.csv", f"1,{amount}")
        local.load()
    with pytest.raises(JobError, match="cannot be told from the others"):
        local.undo()
    assert local.rows() == ["1,1", "1,2"]


@pytest.mark.parametrize("seed", range(3))
def test_after_any_sequence_of_events_the_tables_equal_a_build_from_nothing(local, seed):
    chance, files, factor = random.Random(seed), {"first.csv": [(0, 0, 1)]}, [1]
    versions = iter(chance.sample(range(1, 1000), 200))
    scaled = replace(SUM, transform=lambda o: o.agg((F.sum("amount") * factor[0]).alias("amount")))
    local.declare(LOAD, scaled)
    local.put("first.csv", "0,0,1")
    local.run()
    events = ["file", "file", "code", "edit", "edit input", "failure", "undo", "nothing"] * 2
    for event in chance.sample(events, len(events)):
        if event == "file":  # new, late or grown
            rows = files.setdefault(name := f"{chance.randrange(3)}.csv", [])
            rows += [(chance.randrange(4), next(versions), chance.randrange(99)) for _ in range(2)]
            local.put(name, *(",".join(map(str, row)) for row in rows))
        elif event == "code":
            factor[0] += 1
            local.code["total"] = str(factor)
        elif event.startswith("edit"):
            local.query(
                f"UPDATE {'total' if event == 'edit' else 'orders'} SET amount = amount + 1"
            )
        elif event == "failure":
            local.put("bad.csv", "x,y,z")
            assert local.run() == ["failed", "skipped"]
            (local.folder / "in/bad.csv").unlink()
        elif event == "undo":
            local.undo()

        statuses = local.run()

        by_version = sorted((row for rows in files.values() for row in rows), key=lambda r: r[1])
        newest = {row[0]: row for row in by_version}.values()
        assert local.rows() == sorted(",".join(map(str, row)) for row in newest), event
        assert local.rows("total") == [str(sum(row[2] for row in newest) * factor[0])], event
        assert (statuses == ["unchanged"] * 2) == (event in ("nothing", "failure")), event


def totals(rows):
    return rows.groupBy("id").agg(F.sum("amount").alias("total"))


@pytest.mark.parametrize(
    ("transform", "operation"),
    [
        (lambda new, other: new.where("amount > 0").unionByName(new), None),
        (lambda new, other: new.join(totals(other), "id", "left"), None),
        (lambda new, other: new.join(other, "id", "left_anti"), None),
        (lambda new, other: other.select("id").join(new, "id"), None),
        (lambda new, other: totals(new), "an aggregation"),
        (lambda new, other: new.select(F.sum("amount").over(Window.partitionBy("id"))), "a window"),
        (lambda new, other: new.orderBy("id").limit(3), "a limit"),
        (lambda new, other: new.join(new.select("id"), "id"), "a join with itself"),
        (lambda new, other: other.join(new, "id", "left_anti"), "a join that looks"),
    ],
)
def test_an_incremental_transform_may_not_combine_its_rows(engine, transform, operation):
    inputs = [Input("input", layout_of(ORDERS)), replace(ORDERS, name="other")]
    pipeline = Pipeline(table=ORDERS, inputs=inputs, transform=transform, incremental=True)
    if operation:
        with pytest.raises(JobError, match=f"combines rows of its input, in {operation}"):
            require_row_by_row(pipeline, engine)
    else:
        require_row_by_row(pipeline, engine)


def test_short_steps_share_one_opening_of_the_file(local, monkeypatch):
    local.declare(LOAD, SUM, history(Merge(["day"]), TOTAL))
    local.put("2026-01-01.csv", "1,1,5")
    local.run(days=(1,))
    monkeypatch.setattr(lingering, "_SECONDS", 600)
    monkeypatch.setattr(duckdb_history, "_attach", attach := Mock(wraps=duckdb_history._attach))

    three_days_of_orders(local, *local.pipelines)

    assert ["READ_ONLY True" in call.args[1] for call in attach.call_args_list] == [True, False]
    monkeypatch.setattr(duckdb_history, "measure", None)  # no table has to be scanned
    assert local.run(**THREE_DAYS) == ["unchanged"] * 9
    assert local.rows("history") == ["1,11", "2,22", "3,33"]


def test_another_program_may_write_during_a_long_step_and_is_noticed(local):
    local.declare(LOAD, SUM)
    local.put("1.csv", "1,1,5")
    local.run()
    local.put("2.csv", "2,1,6")
    edit = f"import duckdb; duckdb.connect({local.file!r}).execute('UPDATE orders SET amount = 0')"
    steps = []

    def in_the_second_step():
        steps.append(None)
        if steps[1:]:
            with locked(local.folder):  # waits for as long as the run has the file
                subprocess.run([sys.executable, "-c", edit], check=True)

    outcomes = local.runner(before_publishing=in_the_second_step).run_all(local.selection())

    assert [each.status for each in outcomes] == ["built"] * 2
    assert local.rows() == ["1,1,0", "2,1,0"]
    assert local.history.stored(["orders"])["orders"].is_altered


def test_a_transform_that_looks_outside_may_open_the_file_itself(local, monkeypatch):
    def looked_up(orders):
        ((total,),) = local.query("SELECT SUM(amount) FROM orders")
        local.query("CREATE OR REPLACE TABLE own AS SELECT 1")
        return orders.limit(1).select(F.lit(total).cast("long").alias("amount"))

    local.declare(LOAD, replace(SUM, transform=looked_up))
    monkeypatch.setattr(loads, "code_of", lambda p: Code("", p.transform and "duckdb"))
    for number in (1, 2):
        local.put(f"{number}.csv", f"{number},1,5")
        local.run()
    assert (local.rows("total"), local.rows("own")) == (["10"], ["1"])


def test_ctrl_c_in_a_query_leaves_the_file_whole_without_its_log(local):
    local.declare(EVENTS)
    local.put("1.csv", "1,5")
    local.load()
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    os.mkfifo(pipe := local.folder / "pipe.csv")
    endless = f"COPY (FROM range(10_000_000_000_000) WHERE hash(range) = 1) TO '{pipe}'"

    def interrupt_once_it_runs():
        with pipe.open() as output:
            signal.raise_signal(signal.SIGINT)
            output.read()

    Thread(target=interrupt_once_it_runs, daemon=True).start()
    with pytest.raises(KeyboardInterrupt), duckdb_history.connected(Path(local.file)) as opened:
        opened[0].execute(f"INSERT INTO events VALUES (2, 6); BEGIN; DELETE FROM events; {endless}")
    signal.signal(signal.SIGINT, usual)

    assert not Path(f"{local.file}.wal").exists()
    assert local.rows() == ["1,5", "2,6"]


def test_a_new_file_does_not_take_over_the_log_of_a_deleted_one(local):
    local.declare(EVENTS)
    local.put("1.csv", "1,5")
    local.load()
    local.query("PRAGMA disable_checkpoint_on_shutdown; INSERT INTO events VALUES (2, 6)")  # a kill
    Path(local.file).unlink()

    local.load()

    assert local.rows() == ["1,5"]


def test_a_folder_beside_the_warehouse_does_not_wait_for_the_runs_own_lock(local, monkeypatch):
    local.declare(LOAD, SUM)
    local.put("1.csv", "1,1,5")
    local.run()
    monkeypatch.setattr(lingering, "_SECONDS", 600)
    monkeypatch.setattr(files, "locked", partial(locked, wait=False))
    options = local.selection().runs[-1]
    writing = replace(options.writing, to=f"{local.folder}/total.parquet")

    assert local.runner().run(replace(options, writing=writing)).rows == 1
