from dataclasses import replace

import pytest
from google.api_core.exceptions import Forbidden

from infra.model import Column, Partition, declared_tables
from infra.model.settings import load_settings
from job.framework.destinations.bigquery.live import (
    LiveReport,
    bigquery_client,
    live_findings,
    table_findings,
)
from tests.project.tables import SQUAD_STAT

pytestmark = pytest.mark.cloud

EXTRA = Column("coach", "STRING", "The coach.")


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return load_settings()


def deploy_all(bigquery, squad_stat=SQUAD_STAT):
    for table in declared_tables():
        bigquery.deploy(squad_stat if table is SQUAD_STAT else table)


def changed(name, /, **changes):
    columns = [replace(c, **changes) if c.name == name else c for c in SQUAD_STAT.columns]
    return replace(SQUAD_STAT, columns=columns)


def test_tables_as_declared_give_no_findings(bigquery, settings):
    deploy_all(bigquery)

    assert live_findings(settings) == LiveReport()


def test_each_missing_table_is_reported_with_the_remedy(bigquery, settings):
    assert live_findings(settings).findings == [
        f"BigQuery has no table league-test.league_dev.{table.name}. Run `npx cdktf deploy`."
        for table in declared_tables()
    ]


def test_every_difference_is_reported_at_once(bigquery, settings):
    first, last, goals, _ = SQUAD_STAT.column("topScorerStats").fields
    live = changed("topScorerStats", fields=[first, last, replace(goals, type="STRING")])
    by_month = Partition("ingestionDate", by="MONTH")
    deploy_all(
        bigquery, replace(live, columns=[*live.columns, EXTRA], partition=by_month, cluster=())
    )

    assert live_findings(settings).findings == [
        "league-test.league_dev.squad_stat differs from infra/tables.py:\n"
        "  topScorerStats.goals: NULLABLE STRING in BigQuery, NULLABLE INTEGER in the declaration\n"
        "  topScorerStats.games: absent in BigQuery, NULLABLE INTEGER in the declaration\n"
        "  coach: NULLABLE STRING in BigQuery, absent in the declaration\n"
        "  partitioning: ingestionDate by MONTH in BigQuery, ingestionDate by DAY in the "
        "declaration\n"
        "  clustering: none in BigQuery, teamName in the declaration\n"
        "Run `npx cdktf deploy`."
    ]


def test_a_table_that_may_not_be_read_is_a_check_not_made(bigquery, settings):
    deploy_all(bigquery)
    bigquery.refuse("GET", "/squad_stat", 403, "Access Denied", reason="accessDenied", times=2)

    report = live_findings(settings)

    assert report.findings == []
    assert report.not_made == [
        "league-test.league_dev.squad_stat was not checked: Access Denied. "
        "The account needs roles/bigquery.metadataViewer on the dataset."
    ]
    with pytest.raises(Forbidden):
        table_findings(SQUAD_STAT, "league-test.league_dev.squad_stat")


@pytest.mark.parametrize(
    ("live", "refused_for"),
    [
        (changed("teamSlogan", name="teamslogan"), "teamSlogan: absent"),
        (changed("teamScore", type="FLOAT"), "teamScore: NULLABLE FLOAT"),
        (changed("teamScore", mode="REQUIRED"), "teamScore: REQUIRED"),
        (changed("teamScore", mode="REPEATED"), "teamScore: REPEATED"),
        (
            replace(SQUAD_STAT, columns=[*SQUAD_STAT.columns, replace(EXTRA, mode="REQUIRED")]),
            "coach",
        ),
        (replace(SQUAD_STAT, name="mine", columns=[*SQUAD_STAT.columns, EXTRA]), "coach"),
    ],
    ids=["case", "type", "required", "repeated", "extra required", "extra in another table"],
)
def test_a_write_is_refused_where_the_rows_may_not_fit(bigquery, live, refused_for):
    (finding,) = table_findings(SQUAD_STAT, bigquery.deploy(live))

    assert f"\n  {refused_for}" in finding


def test_a_write_is_allowed_where_the_table_asks_for_less(bigquery):
    fields = [each | {"mode": "NULLABLE"} for each in SQUAD_STAT.api_schema()[::-1]]
    resource = {"tableReference": {"tableId": "mine"}, "schema": {"fields": fields}}

    assert table_findings(SQUAD_STAT, bigquery.create_table("other", resource)) == []


def test_a_view_cannot_be_written(bigquery):
    resource = {"tableReference": {"tableId": "v"}, "view": {"query": "SELECT 1 AS one"}}

    assert table_findings(SQUAD_STAT, bigquery.create_table("other", resource)) == [
        "league-test.other.v cannot be written: its type is view. Name an ordinary table."
    ]


def test_a_project_may_have_a_domain():
    assert bigquery_client("example.com:league.dataset.table").project == "example.com:league"
