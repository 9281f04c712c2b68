"""python -m job.batches."""

import copy
import math
from dataclasses import replace

import pytest

from job.framework.dataproc.report import Report, write_report
from tests.framework.dataproc.harness import SUMMARY, the_run

pytestmark = pytest.mark.cloud
PREVIEW = replace(SUMMARY, changes={"added": [], "changed": [], "deleted": []})


@pytest.fixture(params=["batch", "cluster job"])
def run_id(request, submit, cloud, settings):
    cloud.add_cluster("shared", account=settings.job_account)
    place = ["--cluster=shared"] if request.param == "cluster job" else []
    return submit("--no-wait", *place).out.strip()


def test_logs_follows_a_run_to_its_summary(batches, run_id):
    outcome = batches("logs", run_id, "--json")
    assert outcome.json() == SUMMARY.to_json()
    assert "  | last words" in outcome.err


@pytest.mark.parametrize(
    ("report", "fate"),
    [
        (Report(stage="preparing"), "Nothing was published."),
        (Report(stage="publishing"), "stopped while publishing, so all of its rows may be there"),
        (Report(summary=SUMMARY), "Its rows had already been published to somewhere."),
        (Report(summary=PREVIEW), "It was a preview, so nothing was published."),
        (None, "left no report, so all of its rows may be there"),
    ],
)
def test_cancel_and_logs_say_what_became_of_the_rows(batches, run_id, cloud, report, fate):
    cloud.runner = lambda work: None
    the_run(cloud).has_run = True
    if report:
        write_report(the_run(cloud).option("--report-to"), report)
    cancel, logs, again = (batches(action, run_id) for action in ("cancel", "logs", "cancel"))
    assert (cancel.status, logs.status, again.status) == (0, 1, 0)
    assert cancel.out.startswith(f"{run_id} is being cancelled.\n")
    assert f"{run_id} was cancelled." in logs.err
    assert again.out.startswith(f"{run_id} had already ended: CANCELLED.\n")
    assert all(fate in text for text in (cancel.out, logs.err, again.out))


def test_a_run_that_is_cancelled_before_its_driver_starts_published_nothing(batches, run_id):
    assert batches("cancel", run_id).out.endswith("Nothing was published.\n")


def test_list_reads_every_page_and_only_this_environments_runs(submit, batches, cloud, settings):
    cloud.add_cluster("shared", account=settings.job_account)
    places = [[], ["--cluster=shared"], [], ["--cluster=shared"], []]
    ids = [submit("--no-wait", *place).out.strip() for place in places]
    cloud.runs["foreign"] = foreign = copy.deepcopy(cloud.runs[ids[0]])
    foreign.resource["labels"]["environment"] = "other"
    cloud.page_size = 1
    assert [run["id"] for run in batches("list", "--json").json()] == ids[::-1]
    heading, _rule, *lines = batches("list", "--limit=2").out.splitlines()
    assert heading.split()[:2] == ["ID", "STATE"]
    assert [(line.split()[0], line.split()[4]) for line in lines] == [
        (ids[4], "serverless"),
        (ids[3], "shared"),
    ]


def test_list_shows_batches_to_someone_with_no_right_to_jobs(submit, batches, cloud):
    submit()
    cloud.refuse("GET", "/jobs", 403, "Denied", times=math.inf)
    (run,) = batches("list", "--json").json()
    assert (run["id"], run["state"]) == (the_run(cloud).id, "SUCCEEDED")
    assert run["cost"] == pytest.approx(0.127, abs=0.001)


def test_an_empty_list_says_so(batches):
    outcome = batches("list")
    assert (outcome.status, outcome.out, outcome.err) == (0, "", "No runs in dev yet.\n")


@pytest.mark.parametrize(
    ("run_id", "status", "message"),
    [("no-such-run", 1, "No run no-such-run in league-test"), ("a/b", 2, "is not a run's id")],
)
def test_an_unknown_id_is_explained(batches, run_id, status, message):
    outcome = batches("logs", run_id)
    assert outcome.status == status
    assert message in outcome.err
