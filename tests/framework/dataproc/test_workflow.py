"""The stack's workflows, run by the emulator against the Dataproc and Cloud Storage stand-ins."""

import json
import shutil
from datetime import UTC, datetime

import pytest

from job.framework.dataproc.driver import Reporter
from job.framework.dataproc.schedules import Release, make_current, options_digest, stack_digest
from job.framework.summary import Outcome
from tests.framework.dataproc.harness import SUMMARY, reports_success, the_run
from tests.infra.synthesis import synthesize_once

pytestmark = [pytest.mark.cloud, pytest.mark.skipif(not shutil.which("node"), reason="needs Node")]

RUN, WATCH = "league-dev-nightly", "league-dev-nightly_watch"
NIGHT, DEADLINE = "2026-01-06T00:30:01+01:00", "2026-01-06T02:30:01+01:00"
FIRST = "league-dev-nightly-20260106-0030"
PLACE = "projects/league-test/locations/europe-west1"


@pytest.fixture
def schedule(configure, cloud, workflows):
    """Deploys and releases a schedule. Gives the settings."""

    def schedule(cron="30 0 * * *", time_zone="Europe/Paris", released="nightly"):
        settings = configure(
            'alert_emails = ["data@example.com"]',
            "[dev.schedules.nightly]",
            f'cron = "{cron}"\ntime_zone = "{time_zone}"',
        )
        load(synthesize_once(settings), workflows)
        if released:
            make_current(release_of(settings, released), settings)
        return settings

    return schedule


def load(stack, workflows):
    """What the provider would send. tests/end_to_end has the provider itself send it."""
    for each in stack.resources("google_workflows_workflow"):
        workflows.workflows[f"{PLACE}/workflows/{each['name']}"] = {
            "sourceContents": each["source_contents"].replace("$${", "${"),
            "userEnvVars": each["user_env_vars"] | {"ACTIVE_SINCE": "2026-01-01T12:00:00.000000Z"},
        }
    for each in stack.resources("google_cloud_scheduler_job"):
        uri = f"https://workflowexecutions.googleapis.com/v1/{PLACE}/workflows/{each['name']}"
        workflows.jobs[f"{PLACE}/jobs/{each['name']}"] = {
            "schedule": each["schedule"],
            "timeZone": each["time_zone"],
            "state": "ENABLED",
            "scheduleTime": "2026-01-06T23:30:00.512Z",
            "httpTarget": each["http_target"] | {"uri": f"{uri}/executions"},
        }


def release_of(settings, name, bundle="a" * 20):
    batch = {
        "pysparkBatch": {"mainPythonFileUri": f"gs://code/{bundle}", "args": ["--input=${x} é"]},
        "runtimeConfig": {"version": "2.3"},
        "environmentConfig": {"executionConfig": {"stagingBucket": settings.staging_bucket}},
        "labels": settings.labels | {"pipeline": "squad-stat"},
    }
    entry = {"batch": batch, "options": options_digest(settings.schedules[0], settings)}
    return Release(bundle=bundle, stack=stack_digest(settings), schedules={name: entry})


def result(execution):
    assert execution["state"] == "SUCCEEDED", execution
    return json.loads(execution["result"])


def raised(execution):
    assert execution["state"] == "FAILED", execution
    return json.loads(execution["error"]["payload"])


def test_it_runs_the_newest_release_for_the_day_in_its_time_zone(schedule, workflows, cloud):
    settings = schedule()
    make_current(release_of(settings, "nightly", "b" * 20), settings)
    assert result(workflows.fire(RUN, NIGHT)) == {"state": "SUCCEEDED", "message": FIRST}
    work = the_run(cloud)
    assert (work.main, work.args[0]) == (f"gs://code/{'b' * 20}", "--input=${x} é")
    assert work.option("--date") == "2026-01-06"  # it is still the 5th in UTC


@pytest.mark.parametrize(
    ("cron", "zone", "firings", "stamps"),
    [
        # A firing that is early, then retried past midnight.
        ("59 23 * * *", "Etc/UTC", ["01-05T23:58:58", "01-06T00:08:00"], ["20260105-2359"]),
        # The clocks go back, so 02:30 comes twice.
        ("30 2 * * *", "Europe/Paris", ["10-25T00:30:00", "10-25T01:30:00"], ["20261025-0230"]),
        # They go forward, so there is no 02:30.
        ("30 2 * * *", "Europe/Paris", ["03-29T01:00:00"], ["20260329-0300"]),
        (
            "*/20 * * * *",
            "Asia/Kathmandu",
            ["01-05T18:15:00", "01-05T18:22:00", "01-05T18:35:00"],
            ["20260106-0000", "20260106-0020"],
        ),
    ],
)
def test_each_turn_has_one_batch(schedule, workflows, cloud, cron, zone, firings, stamps):
    schedule(cron, zone)
    for firing in firings:
        assert result(workflows.fire(RUN, f"2026-{firing}Z"))["state"] == "SUCCEEDED"
    assert list(cloud.runs) == [f"{RUN}-{stamp}" for stamp in stamps]
    days = [work.option("--date").replace("-", "") for work in cloud.runs.values()]
    assert days == [stamp[:8] for stamp in stamps]


def test_lost_replies_and_errors_start_no_second_batch(schedule, workflows, cloud, storage):
    schedule()
    storage.refuse("GET", "releases", 503)
    cloud.refuse("POST", "batches", 500)
    cloud.lose_reply("POST", "batches")
    cloud.refuse("GET", FIRST, 429, times=5)
    assert result(workflows.fire(RUN, NIGHT))["state"] == "SUCCEEDED"
    assert (list(cloud.runs), cloud.unused_faults + storage.unused_faults) == ([FIRST], [])


def test_a_turn_yields_to_the_one_before(schedule, workflows, cloud, batches):
    schedule()
    cloud.runner = lambda work: None

    def next_night():
        workflows.while_asleep = lambda: None
        workflows.fire(RUN, "2026-01-07T00:30:00+01:00")
        cloud.runner = reports_success

    workflows.while_asleep = next_night
    assert result(workflows.fire(RUN, NIGHT))["state"] == "SUCCEEDED"
    assert list(cloud.runs) == [FIRST]
    listed = batches("list").out
    assert "YIELDED" in listed
    assert f"{RUN}-20260107-0030 was not started, because {FIRST} is still going." in listed


def test_a_failure_names_the_table_the_cause_and_a_link_but_no_row(
    schedule, workflows, cloud, batches
):
    def fails(work):
        waiting = ["squad_stat", "daily_prices", "city_counts"]
        reporter = Reporter(
            work.option("--report-to"), waiting, brief_path=work.option("--brief-to")
        )
        reporter.add(Outcome("squad_stat", "built", summary=SUMMARY))
        cause = 'Its rows fail:\n  the check "price" does not hold:\n    {"secret": 1}\nCorrect it.'
        reporter.add(Outcome("daily_prices", "failed", cause))
        reporter.add(Outcome("city_counts", "skipped", "waits for daily_prices"))
        return 1, "a stack trace"

    schedule()
    cloud.runner = fails
    assert raised(workflows.fire(RUN, NIGHT)) == (
        f"{FIRST} ended as FAILED. See https://console.cloud.google.com/dataproc/batches/"
        f"europe-west1/{FIRST}/monitoring?project=league-test . Tables: daily_prices. "
        'Cause: Its rows fail: the check "price" does not hold: Correct it.'
    )
    again = "LEAGUE_ENV=dev python -m job.batches start nightly --date 2026-01-06\n"
    assert again in batches("logs", FIRST).err


def test_a_batch_that_is_refused_or_never_starts_says_why(schedule, workflows, cloud):
    schedule()
    cloud.refuse("POST", "batches", 403, "May not act as the job.")
    assert raised(workflows.fire(RUN, NIGHT)).endswith("failed: May not act as the job.")
    cloud.runner = lambda work: cloud.end(work, "FAILED", "Insufficient CPUS quota.")
    assert raised(workflows.fire(RUN)).endswith("squad-stat. Cause: Insufficient CPUS quota.")


@pytest.mark.parametrize(
    ("released", "cause"), [(None, "has no release"), ("other", "is newer than the release")]
)
def test_a_schedule_with_no_release_says_so(schedule, workflows, batches, cloud, released, cause):
    schedule(released=released)
    message = f"The schedule nightly {cause}. Run `LEAGUE_ENV=dev python -m job.submit --release`."
    assert raised(workflows.fire(RUN, NIGHT)) == message
    assert message in batches("schedules").out
    by_hand = batches("start", "nightly")
    assert (by_hand.status, by_hand.err.strip(), cloud.runs) == (1, message, {})


def test_the_longest_batch_is_followed_within_the_limit_on_steps(schedule, workflows, cloud):
    marks = []

    def runner(work):
        marks.append((workflows.now, workflows.steps))
        return reports_success(work) if len(marks) > 30 else None

    schedule()
    cloud.runner = runner
    workflows.fire(RUN, NIGHT)
    seconds, steps = (after - before for before, after in zip(*marks[-2:], strict=True))
    assert workflows.steps + 14 * 86400 / seconds * steps < 100_000 / 2


def test_the_watch_reports_a_due_run_until_one_succeeds(schedule, workflows, cloud, batches):
    schedule("30 0 * JAN TUE,THU")
    late = raised(workflows.fire(WATCH, DEADLINE))
    assert "nightly that was due at 2026-01-06 00:30 Europe/Paris has not succeeded" in late
    # Another hour, a Wednesday, a Tuesday in February, and a Thursday before the deploy.
    for moment in ("01-06T03:30", "01-07T02:30", "02-03T02:30", "01-01T02:30"):
        assert result(workflows.fire(WATCH, f"2026-{moment}+01:00")) == "No run was due."

    def run_by_hand(day, created):
        run_id = batches("start", "nightly", "--date", day, "--no-wait").out.strip()
        cloud.runs[run_id].created = datetime.fromisoformat(created).astimezone(UTC).isoformat()
        return workflows.fire(WATCH, DEADLINE)["state"]

    assert run_by_hand("2026-01-06", "2026-01-06T00:10+01:00") == "FAILED"
    for other_day in ("2026-01-05", "2026-01-07"):
        assert run_by_hand(other_day, "2026-01-06T01:00+01:00") == "FAILED"
    cloud.runner = lambda work: (1, "broken")
    assert run_by_hand("2026-01-06", "2026-01-06T01:10+01:00") == "FAILED"
    cloud.runner = reports_success
    assert run_by_hand("2026-01-06", "2026-01-06T01:20+01:00") == "SUCCEEDED"


def test_a_start_by_hand_whose_reply_is_lost_is_one_batch(schedule, workflows, cloud, batches):
    schedule()
    workflows.lose_reply("POST", "executions")
    assert batches("start", "nightly", "--json").json() == SUMMARY.to_json()
    assert (len(cloud.runs), workflows.unused_faults) == (1, [])
    assert "dev has no schedule nighty" in batches("start", "nighty").err


def test_the_list_shows_who_started_a_run_and_what_comes_next(
    schedule, workflows, batches, configure
):
    schedule()
    workflows.fire(RUN, NIGHT)
    _, _, run, _, _, _, row = (" ".join(line.split()) for line in batches("list").out.splitlines())
    assert (run.split()[0], run.split()[-1]) == (FIRST, "nightly")
    assert row == f"nightly SUCCEEDED 2026-01-06 00:30 2026-01-07 00:30 Europe/Paris {'a' * 20}"
    assert [each["schedule"] for each in batches("list", "--json").json()] == ["nightly"]

    workflows.jobs[f"{PLACE}/jobs/{RUN}"]["state"] = "PAUSED"
    lines = ('cron = "30 0 * * *"', 'time_zone = "Europe/Paris"', 'run = "squad_stat"')
    configure("[dev.schedules.nightly]", *lines, "paused = true", "[dev.schedules.new]", *lines)
    nightly, new = batches("schedules", "--json").json()
    assert (nightly["state"], nightly["next"]) == ("PAUSED", None)
    assert nightly["notes"] == ["Its release was made with other settings than these."]
    assert (new["state"], new["bundle"], len(new["notes"])) == ("NOT_DEPLOYED", None, 2)
    assert "is not deployed" in batches("start", "new").err
