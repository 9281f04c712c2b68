"""The project as pip installs it, away from its checkout and without the Terraform bindings."""

import json
import os
import shutil
import subprocess
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest

from tests.framework.dataproc.harness import command
from tests.project import ROOT, copy_project

BINDINGS = ("cdktf", "constructs", "jsii")
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")


def run(*arguments, cwd):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(arguments, cwd=cwd, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """Of the files as they are now, committed or not."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    folder = tmp_path / "repository"
    copy_project(folder)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=All"]):
        run("git", *author, *step, cwd=folder)
    return folder


@pytest.fixture
def packages(tmp_path):
    """Those of a new environment: links to the ones here, but for the project and the bindings."""
    venv.create(tmp_path / "venv", symlinks=True)
    (folder,) = tmp_path.glob("venv/lib/python*/site-packages")
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if "teams_league" not in package.name and not package.name.startswith(BINDINGS):
            (folder / package.name).symlink_to(package)
    return folder


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_the_sample_and_builds_the_checkouts_bundle(
    origin, repository, packages, tmp_path
):
    python, elsewhere = tmp_path / "venv/bin/python", tmp_path / "elsewhere"
    elsewhere.mkdir()
    in_checkout = command("job.submit", "--dry-run", "--json", cwd=repository).json()
    source = f"git+{repository.as_uri()}"
    if origin == "wheel":
        run(python, "-m", "pip", "wheel", *OFFLINE, repository, cwd=tmp_path)
        (source,) = tmp_path.glob("*.whl")
    run(python, "-m", "pip", "install", "--no-compile", *OFFLINE, source, cwd=tmp_path)
    shutil.rmtree(repository)

    summary = json.loads(run(python, "-m", "job.run", "--json", cwd=elsewhere))
    batch = json.loads(run(python, "-m", "job.submit", "--dry-run", "--json", cwd=elsewhere))

    assert run(python, "-c", "import job; print(job.__file__)", cwd=elsewhere).startswith(
        str(packages)
    )
    assert (summary["uses_sample"], summary["inserted"]) == (True, 4)
    assert (elsewhere / "sample.duckdb").exists()
    assert batch["labels"]["bundle"] == in_checkout["labels"]["bundle"]
    (installed,) = metadata.distributions(name="teams-league", path=[str(packages)])
    always_required = [each for each in installed.requires if "extra ==" not in each]
    assert always_required
    assert not [each for each in always_required if each.startswith(BINDINGS)]


def test_the_console_command_of_an_editable_install_has_the_checkouts_code_and_settings(
    repository, packages, tmp_path
):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "o.csv").write_text("id\n1\n2\n")
    saved = f'[dev.pipelines.mine]\ninput = ["{elsewhere}/o.csv"]\n'
    run(tmp_path / "venv/bin/python", "-m", "pip", "install", *OFFLINE, "-e", ".", cwd=repository)
    console = tmp_path / "venv/bin/teams-league"

    run(console, "new", "mine", "--from=o.csv", cwd=elsewhere)
    (repository / "settings.toml").write_text(saved)
    summary = json.loads(run(console, "run", "mine", "--json", cwd=elsewhere))

    assert (summary["uses_sample"], summary["inserted"]) == (False, 2)
    assert (repository / "job/pipelines/mine.py").exists()
    assert "mine " in run(console, cwd=elsewhere)
