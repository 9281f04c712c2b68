"""The build files: Google's types parse them, and their scripts run here against the stand-ins."""

import os
import re
import shutil
import subprocess
import sys
from string import Template

import pytest
import yaml
from google.cloud.devtools.cloudbuild_v1 import Build, BuildOptions
from google.protobuf.json_format import ParseDict

from infra.model.settings import load_settings
from tests.framework.dataproc.harness import reports_success, the_run
from tests.project import ROOT, copy_project

BUILDS = ["deploy", "run"]


def parse(name, **substitutions):
    """The build as Cloud Build starts it: values are substituted everywhere but in scripts."""
    document = yaml.safe_load((ROOT / "infra" / "cloudbuild" / f"{name}.yaml").read_text())
    build = Build.wrap(ParseDict(document, Build.pb()()))
    assert set(substitutions) <= set(build.substitutions)
    values = {"PROJECT_ID": "league-test", **build.substitutions, **substitutions}
    build.service_account = Template(build.service_account).substitute(values)
    for step in build.steps:
        step.env = [Template(variable).substitute(values) for variable in step.env]
    return build


def run(build, workspace):
    """Runs the steps up to the first that fails. Gives its status, or 0, and the log."""
    log = ""
    for step in build.steps:
        script = workspace.parent / "step"
        script.write_text(step.script)
        script.chmod(0o755)
        unset = ("GOOGLE_CLOUD_PROJECT", "CI", "PYTEST_")
        variables = {key: value for key, value in os.environ.items() if not key.startswith(unset)}
        variables |= dict(variable.split("=", 1) for variable in step.env)
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run([script], cwd=workspace, env=variables, timeout=600, **output)
        log += done.stdout
        if done.returncode:
            return done.returncode, log
    return 0, log


@pytest.fixture
def workspace(tmp_path, monkeypatch, deploy):
    """A checkout with one test of its own, in which scripts/setup finds everything installed."""
    if not shutil.which("javac"):
        pytest.skip("without a JDK, the build's first step would install one")
    folder = tmp_path / "workspace"
    copy_project(folder)
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    for name in ("pyproject.toml", "Pipfile.lock", "package-lock.json"):
        shutil.copy(ROOT / name, folder)
    files = {
        "settings.toml": "[qa]\nprotect_data = false\ncloud_build = true\n",
        "tests/test_it.py": "def test_it():\n    assert 1 + 1 == 2\n",
        ".venv/bin/python": f'#!/bin/sh\nexec "{sys.executable}" "$@"\n',
        ".tools/pipenv/bin/pipenv": "#!/bin/sh\n",
        "node_modules/installed.lock": (ROOT / "package-lock.json").read_text(),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("LEAGUE_ENV", "qa")
    deploy(load_settings())
    monkeypatch.delenv("LEAGUE_ENV")
    return folder


@pytest.mark.parametrize("name", BUILDS)
def test_a_build_runs_as_the_stacks_build_account(name, settings_with):
    build, account = parse(name, _NAME="shop"), settings_with(name="shop").account("build")
    assert build.service_account == f"projects/league-test/serviceAccounts/{account}"
    assert build.options.logging == BuildOptions.LoggingMode.CLOUD_LOGGING_ONLY


@pytest.mark.parametrize("name", BUILDS)
def test_every_substitution_is_used_since_cloud_build_refuses_one_that_is_not(name):
    values = {key: f"value-of{key}" for key in parse(name).substitutions}
    started = " ".join(variable for step in parse(name, **values).steps for variable in step.env)
    assert [value for value in values.values() if value not in started] == []


def test_the_step_that_publishes_has_java():
    (step,) = (step for step in parse("deploy").steps if "job.submit" in step.script)
    assert step.script.index("openjdk-17") < step.script.index("job.submit")


def test_a_build_gets_the_files_that_the_tests_read_and_no_state_or_data(tmp_path):
    """gcloud reads its ignore file as git does, after putting in the files that it includes."""
    rules = (ROOT / ".gcloudignore").read_text()
    rules = re.sub(r"#!include:(.+)", lambda found: (ROOT / found[1]).read_text(), rules)
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    (tmp_path / ".gitignore").write_text(rules)
    sent = [".gitignore", ".gcloudignore", ".github/workflows/ci.yml", "settings.toml"]
    kept = ["terraform.shop-dev.tfstate", "shop.duckdb", "rejects/a.csv", ".venv/bin/python"]
    ignored = subprocess.check_output(
        ["git", "check-ignore", *sent, *kept], cwd=tmp_path, text=True
    )
    assert ignored.split() == kept


@pytest.mark.cloud
@pytest.mark.slow
def test_one_build_tests_and_publishes_and_the_other_runs_that(workspace, dataproc, storage):
    status, log = run(parse("deploy", _ENV="qa"), workspace)
    assert status == 0, log
    assert "1 passed" in log
    bundle = log.splitlines()[-1]
    assert storage.names(f"gs://league-qa-league-test-code/bundles/{bundle}/")
    assert not dataproc.runs

    with (workspace / "settings.toml").open("a") as settings:
        settings.write(
            "[qa.pipelines.daily_prices]\nto = 'gs://league-qa-league-test-data/a.csv'\n"
        )
    dataproc.runner = reports_success
    values = {"_ENV": "qa", "_BUNDLE": bundle, "_PIPELINE": "daily_prices"}
    status, log = run(parse("run", **values, _DATE="2024-05-19"), workspace)
    assert status == 0, log
    work = the_run(dataproc)
    assert f"/bundles/{bundle}/" in work.main
    assert re.search(r"daily_prices .*--date.2024-05-19", " ".join(work.args))

    dataproc.runner = lambda work: (1, "It went wrong.\n")
    status, log = run(parse("run", **values), workspace)
    assert status == 1
    assert "It went wrong." in log


@pytest.mark.cloud
@pytest.mark.slow
def test_a_failed_test_publishes_nothing(workspace, storage):
    (workspace / "tests" / "test_it.py").write_text("def test_it():\n    assert 1 + 1 == 3\n")
    status, log = run(parse("deploy", _ENV="qa"), workspace)
    assert status == 1
    assert "1 failed" in log
    assert storage.names("gs://league-qa-league-test-code") == []


@pytest.mark.cloud
def test_a_run_without_a_bundle_says_how_to_name_one(workspace):
    status, log = run(parse("run", _ENV="qa"), workspace)
    assert status == 1
    assert "--substitutions _BUNDLE=HASH" in log
