"""Which of the project's files go into a bundle."""

import json
import shutil
import subprocess

import pytest

from job.framework.dataproc.sources import import_findings, left_out_findings, project_files

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
PEM = "-----BEGIN PRIVATE KEY-----\n" + "A" * 64 + "\n-----END PRIVATE KEY-----\n"


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr("job.framework.dataproc.sources.ROOT", tmp_path / "project")
    return tmp_path / "project"


def write(root, files):
    for name, text in {"job/submit.py": "", "infra/tables.py": "", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def findings(*pipelines):
    found = left_out_findings(*project_files(), pipelines)
    return [f"{finding.kind.value}: {finding.text}" for finding in found]


@pytest.mark.parametrize("place", ["checkout", "subfolder", "no repository", "ignored folder"])
def test_what_git_ignores_is_left_out_and_named_and_data_files_stay(root, place):
    kept = {"job/pipelines/totals.sql": "SELECT 1", "job/pipelines/data/rates.csv": "a,b"}
    secret = {"job/token é.txt": "secret", "job/pipelines/local/notes.csv": "secret"}
    rules = {".gitignore": "token*\n", "job/pipelines/.gitignore": "local/\n"}
    write(root, kept | secret | rules)
    if place == "ignored folder":
        (root.parent / ".gitignore").write_text("project/\n")
    if place != "no repository":
        subprocess.run(
            ["git", "init", "-q", root if place == "checkout" else root.parent], check=True
        )
    assert project_files()[0].keys() == {*kept, "job/submit.py", "infra/tables.py"}
    assert [text.partition(" is not bundled: git ignores it")[0] for text in findings()] == [
        "Warning: job/pipelines/local/notes.csv",
        "Warning: job/token é.txt",
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("account.json", json.dumps({"type": "service_account", "private_key": PEM})),
        ("user.json", json.dumps({"type": "authorized_user", "refresh_token": "x" * 40})),
        ("id_rsa", PEM),
        ("account.p12", "binary"),
    ],
)
def test_a_credential_is_left_out_where_no_rule_says_so(root, name, text):
    write(root, {f"job/{name}": text})
    assert f"job/{name}" not in project_files()[0]
    (finding,) = findings()
    assert finding.startswith(f"Warning: job/{name} is not bundled: it holds a credential")


@pytest.mark.parametrize("line", ["from . import _local", "import job.pipelines._local"])
def test_code_that_the_run_needs_is_not_left_out_but_stops_it(root, line):
    modules = {"job/pipelines/a.py": line, "job/pipelines/_local.py": "", "job/pipelines/b.py": ""}
    write(root, modules | {".gitignore": "_local.py\nb.py\n"})
    assert [text.partition(",")[0] for text in findings("b")] == [
        "Problem: The run needs job/pipelines/_local.py",
        "Problem: The run needs job/pipelines/b.py",
    ]


def test_a_linked_folder_and_a_hidden_file_that_code_names_are_not_dropped_unsaid(root, tmp_path):
    write(root, {"job/pipelines/a.py": "'.rates'", "job/.rates": "", "job/.DS_Store": ""})
    (root / "job/shared").symlink_to(tmp_path)
    assert [text.split()[1] for text in findings()] == ["job/.rates", "job/shared"]


def test_a_module_of_infra_that_only_a_pipeline_imports_is_bundled(root):
    shared = {"infra/rates/__init__.py": "", "infra/rates/euro.py": "from .. import units"}
    shared |= {"infra/units.py": "", "job/pipelines/a.py": "import infra.rates.euro"}
    write(root, shared | {"infra/unused.py": ""})
    assert project_files()[0].keys() == {*shared, "job/submit.py", "infra/tables.py"}


def test_an_import_that_only_this_machine_has_stops_it_from_any_module_of_the_users(root):
    modules = {"job/pipelines/a.py": "import helpers, absent", "job/shared.py": "import mdurl"}
    write(root, modules | {"helpers.py": "", "infra/tables.py": "import lib.x", "lib/x.py": ""})
    assert [each.text.partition(",")[0] for each in import_findings(project_files()[0], ())] == [
        "infra/tables.py imports lib",
        "job/pipelines/a.py imports helpers",
        "job/shared.py imports mdurl",
    ]
