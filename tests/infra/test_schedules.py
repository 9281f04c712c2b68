"""Schedules, alerts and federation: their settings, and what the stack makes of them."""

import re

import pytest

from infra.model.schedules import SCHEDULE_KEYS, Cron
from infra.model.settings import SettingsError
from tests.infra.synthesis import synthesize
from tests.project import ROOT

NIGHTLY = {"cron": "0 2 * * *", "time_zone": "Europe/Paris"}
ALL = {
    "schedules": {"nightly": NIGHTLY},
    "alert_emails": ["data@example.com"],
    "github_repository_id": 123456,
}


def test_a_cron_line_is_spelled_out():
    cron = Cron.parse(" */20  1-5/2,23 * jan,NOV-12 fri-7")
    assert (cron.line, cron.minutes) == ("*/20 1-5/2,23 * JAN,NOV-12 FRI-7", [0, 20, 40])
    assert (cron.hours, cron.months, cron.weekdays) == ([1, 3, 5, 23], [1, 11, 12], [0, 5, 6])
    assert Cron.parse("0 0 29 2 *").days == [29]


def test_the_turns_of_a_year_are_counted():
    lines = ("0 4 * * *", "* 4 * * *", "0 4 * * MON", "0 4 31 * *", "0 0 29 2 *")
    assert [Cron.parse(line).turns_a_year for line in lines] == [365, 21900, 52, 7, 1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cron": "0 0 2 * * *"}, "needs five fields"),
        ({"cron": "@daily"}, "needs five fields"),
        ({"cron": "0 24 * * *"}, "the hour 24 is not from 0 to 23"),
        ({"cron": "0 2 L * *"}, "the day L is not from 1 to 31"),
        ({"cron": "0 2 * * ?"}, "the weekday '?' is not like"),
        ({"cron": "*/0 2 * * *"}, "the minute '*/0' is not like"),
        ({"cron": "0 22-2 * * *"}, "runs backwards"),
        ({"cron": "0 2 30 2 *"}, "its day never comes"),
        ({"cron": "0 2 1-7 * MON"}, "limits both the day and the weekday"),
        ({"time_zone": "europe/paris"}, "such as Europe/Paris"),
        ({"time_zone": "America/New York"}, "such as America/New_York"),
        ({"run": "'orders"}, "No closing quotation"),
        ({"run": ["orders"]}, "as one text"),
        ({"paused": "true"}, "true or false"),
        ({"deadline_hours": 0}, "from 1 to 336"),
        ({"timezone": "UTC"}, "did you mean time_zone?"),
    ],
)
def test_a_bad_schedule_is_refused_by_its_key(settings_with, keys, message):
    with pytest.raises(SettingsError) as refusal:
        settings_with(schedules={"nightly": NIGHTLY | keys})
    assert str(refusal.value).startswith(
        f"settings.toml: dev.schedules.nightly.{next(iter(keys))} "
    )
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"schedules": {"night_run": NIGHTLY}}, "must have a name of"),
        ({"schedules": {"nightly": {}}}, "cron is missing"),
        ({"alert_emails": "data@example.com"}, "a list"),
        ({"github_repository_id": "me/shop"}, "a repository's number"),
    ],
)
def test_other_mistakes_are_refused(settings_with, keys, message):
    with pytest.raises(SettingsError, match=message):
        settings_with(**keys)


def test_synth_refuses_a_pipeline_that_has_no_file(checkout):
    (checkout.folder / "job/pipelines").mkdir(parents=True)
    (checkout.folder / "job/pipelines/orders.sql").touch()
    run = "+orders order+ --max-executors 20"
    checkout.configure(project="league-test", schedules={"nightly": NIGHTLY | {"run": run}})
    assert "run names order, which is not in job/pipelines" in checkout.synth().refused().text


def test_the_manual_has_every_key():
    page = (ROOT / "docs/scheduling.md").read_text().partition("## Releases")[0]
    assert tuple(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)) == SCHEDULE_KEYS


def test_each_identity_has_its_least_roles(settings_with):
    settings = settings_with(**ALL, history_server=False, submitters=["user:ada@example.com"])
    stack = synthesize(settings)
    assert stack.roles(f"serviceAccount:{settings.account('trigger')}") == {
        ("roles/workflows.invoker", "league-test")
    }
    assert stack.roles(f"serviceAccount:{settings.account('runner')}") == {
        ("roles/dataproc.serverlessEditor", "league-test"),
        ("roles/iam.serviceAccountUser", settings.job_account),
        ("roles/storage.objectViewer", settings.code_bucket),
        ("roles/storage.objectViewer", settings.staging_bucket),
    }
    assert stack.roles(f"serviceAccount:{settings.account('release')}") == {
        ("roles/storage.objectCreator", settings.code_bucket),
        ("roles/storage.objectViewer", settings.code_bucket),
        ("roles/bigquery.metadataViewer", settings.dataset),
    }
    assert stack.roles("user:ada@example.com") >= {
        ("roles/workflows.invoker", "league-test"),
        ("roles/cloudscheduler.viewer", "league-test"),
    }


def test_a_paused_schedule_is_not_watched_and_its_run_needs_no_deploy(settings_with):
    def stack(**keys):
        return synthesize(settings_with(**ALL | {"schedules": {"nightly": NIGHTLY | keys}}))

    (job,) = stack(paused=True).resources("google_cloud_scheduler_job")
    assert (job["name"], job["paused"]) == ("league-dev-nightly", True)
    assert stack(run="orders+").json == stack().json


def test_each_schedule_has_its_own_allowance_of_alerts(settings_with):
    schedules = {"nightly": NIGHTLY, "often": {"cron": "*/5 * * * *"}}
    stack = synthesize(settings_with(**ALL | {"schedules": schedules}))
    policies = stack.resources("google_monitoring_alert_policy")
    filters = [each["conditions"][0]["condition_matched_log"]["filter"] for each in policies]
    assert sorted(re.findall(r"workflow_id=\((.*?)\)", " ".join(filters))) == [
        '"league-dev-nightly" OR "league-dev-nightly_watch"',
        '"league-dev-often" OR "league-dev-often_watch"',
    ]


def test_the_longest_names_keep_within_googles_limits(settings_with):
    settings = settings_with(
        name="n" * 18,
        project="p" * 30,
        region="northamerica-northeast1",
        schedules={"s" * 20: {"cron": "* * * * *"}},
        alert_emails=["data@example.com"],
    )
    for workflow in synthesize(settings).resources("google_workflows_workflow"):
        assert re.fullmatch(r"[a-z][\w-]{0,62}[a-z0-9]", workflow["name"])
        assert len(workflow["user_env_vars"]["SCHEDULE"].encode()) <= 4096
    assert len(f"{settings.workflow(settings.schedules[0])}-20260101-0200-abcd") <= 63
