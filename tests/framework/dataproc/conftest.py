import time
from functools import cache, partial
from types import SimpleNamespace

import pytest

from infra.model.settings import load_settings
from job import batches as batches_command
from job import submit as submit_command
from job.framework.dataproc import submission
from job.framework.dataproc.contracts import contract_findings
from job.framework.dataproc.sources import project_files
from job.framework.project import load_pipeline
from tests.framework.dataproc.harness import in_this_process, reports_success


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Makes an empty folder the working one. `configure(line)` adds to its dev environment."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def configure(*lines):
        (tmp_path / "settings.toml").write_text(
            "\n".join(["[dev]", "protect_data = false", *lines])
        )
        return load_settings()

    return configure


@pytest.fixture
def settings(configure):
    return configure()


@pytest.fixture
def clock(monkeypatch):
    """The pauses between polls and retries take no time, but `.seconds` counts them."""
    clock = SimpleNamespace(seconds=0.0)

    def sleep(seconds):
        clock.seconds += seconds

    fake = SimpleNamespace(sleep=sleep, monotonic=lambda: time.monotonic() + clock.seconds)
    monkeypatch.setattr("job.framework.dataproc.runs.time", fake)
    for module in ("retry_unary", "retry_base"):
        monkeypatch.setattr(f"google.api_core.retry.{module}.time", fake)
    return clock


@cache
def unchanged_contracts(names, jars):
    return list(contract_findings(list(map(load_pipeline, names)), jars))


unchanged_files = cache(project_files)


@pytest.fixture
def call(settings, clock, capsys, monkeypatch):
    """In this process, whose project never changes: it is gathered and checked only once."""
    monkeypatch.setattr(submission, "project_files", unchanged_files)
    monkeypatch.setattr(
        submission,
        "contract_findings",
        lambda pipelines, jars: unchanged_contracts(tuple(x.name for x in pipelines), tuple(jars)),
    )

    return partial(in_this_process, capsys)


@pytest.fixture
def dry_run(call):
    return partial(call, submit_command.main, "--dry-run")


@pytest.fixture
def cloud(settings, deploy, dataproc):
    """Dataproc after `npx cdktf deploy`, where every run succeeds."""
    deploy(settings)
    dataproc.runner = reports_success
    return dataproc


@pytest.fixture
def submit(call, cloud, settings):
    """To a file in the data bucket, unless told otherwise: that needs no BigQuery."""

    def submit(*arguments):
        has_own = any(str(argument).startswith("--to") for argument in arguments)
        to = [] if has_own else [f"--to=gs://{settings.data_bucket}/out.jsonl"]
        return call(submit_command.main, *to, *arguments)

    return submit


@pytest.fixture
def batches(call, cloud):
    return partial(call, batches_command.main)
