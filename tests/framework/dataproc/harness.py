"""What the tests of submitting share."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass

from job.framework.cli.command import exit_status
from job.framework.dataproc.report import Report, write_report
from job.framework.summary import Counts, Summary
from tests.project import code, copy_project

SUMMARY = Summary(
    pipeline="squad_stat",
    engine="spark",
    destination="somewhere",
    inputs={"input": Counts(read=5, accepted=5, repeated=0, rejected=0)},
    rows=5,
    inserted=5,
    seconds=42.0,
)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def reports_success(work):
    """A runner that does no work, but hands back a summary as a driver would."""
    write_report(work.option("--report-to"), Report(summary=SUMMARY))
    return 0, "last words\n"


def the_run(dataproc):
    (work,) = dataproc.runs.values()
    return work


def start(module, *arguments, cwd, **environment):
    """The real command, in a process of its own. A copy of the code in `cwd` comes first."""
    path = os.pathsep.join([*filter(None, [environment.pop("PYTHONPATH", None)]), str(code())])
    return subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": path, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def command(module, *arguments, cwd, **environment):
    process = start(module, *arguments, cwd=cwd, **environment)
    out, err = process.communicate(timeout=600)
    return Outcome(process.returncode, out, err)


def in_this_process(capsys, main, *arguments):
    """A command's `main`, which spares the second that its imports take."""
    try:
        status = exit_status(lambda: main([str(argument) for argument in arguments]))
    except SystemExit as usage:
        status = usage.code
    return Outcome(status, *capsys.readouterr())


def rewrite_daily_prices(folder, imports, symbol):
    """Makes a copy of the project whose daily_prices computes its symbol with that expression."""
    copy_project(folder)
    module = folder / "job/pipelines/daily_prices.py"
    module.write_text(
        f"{module.read_text()}\n{imports}\nfrom dataclasses import replace\n"
        "from pyspark.sql import functions as F\n\n"
        "def transform(quotes):\n"
        f"    return daily_prices(quotes).withColumn('symbol', {symbol})\n\n"
        "PIPELINE = replace(PIPELINE, transform=transform)\n"
    )


def write_lock(folder, **entries):
    locked = {name.replace("_", "-"): entry for name, entry in entries.items()}
    (folder / "Pipfile.lock").write_text(json.dumps({"default": {}, "pipelines": locked}))


def write_jar(path, *classes, code=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as jar:
        for name in classes:
            jar.writestr(zipfile.ZipInfo(f"{name}.class"), code)
    return path


def publish_package(repository, coordinate, jar, dependencies=()):
    """Puts a jar into a Maven repository in a folder."""

    def xml(coordinate):
        tags = zip(("groupId", "artifactId", "version"), coordinate.split(":"), strict=True)
        return "".join(f"<{tag}>{text}</{tag}>" for tag, text in tags)

    group, artifact, version = coordinate.split(":")
    folder = repository.joinpath(*group.split("."), artifact, version)
    folder.mkdir(parents=True)
    shutil.copy(jar, folder / f"{artifact}-{version}.jar")
    needs = "".join(f"<dependency>{xml(each)}</dependency>" for each in dependencies)
    (folder / f"{artifact}-{version}.pom").write_text(
        f"<project><modelVersion>4.0.0</modelVersion>{xml(coordinate)}"
        f"<dependencies>{needs}</dependencies></project>"
    )
