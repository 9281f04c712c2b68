"""The project that the machinery's tests run, so that none of them needs the examples."""

import atexit
import compileall
import shutil
import tempfile
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def copy_machinery(folder):
    """job/ and infra/, without the user's tables, pipelines and samples."""
    users = shutil.ignore_patterns("pipelines", "samples")
    for package in ("job", "infra"):
        shutil.copytree(ROOT / package, folder / package, ignore=users)
    (folder / "job/pipelines").mkdir()
    (folder / "job/pipelines/__init__.py").touch()
    (folder / "infra/tables.py").write_text(
        (HERE / "tables.py").read_text().split("\n\n")[1] + "\n"
    )


def copy_project(folder):
    """The machinery, with this project in the user's place."""
    copy_machinery(folder)
    shutil.copy(HERE / "tables.py", folder / "infra")
    shutil.copytree(HERE / "samples", folder / "job/samples")
    for module in HERE.glob("pipelines/*.*"):
        source = module.read_text().replace("tests.project.tables", "infra.tables")
        (folder / "job/pipelines" / module.name).write_text(source)


@cache
def code():
    """One such copy, for the commands that tests start. No test may change it."""
    folder = Path(tempfile.mkdtemp(prefix="project-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    copy_project(folder)
    compileall.compile_dir(folder, quiet=1)
    return folder
