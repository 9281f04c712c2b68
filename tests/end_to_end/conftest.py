import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from infra.model.settings import Settings, load_settings
from tests.framework.dataproc.harness import command
from tests.infra.synthesis import Synthesized, synthesize_once


@dataclass
class Project:
    """A working folder whose dev environment has the stack's buckets and tables."""

    folder: Path
    settings: Settings
    stack: Synthesized

    def __call__(self, module, *arguments, **environment):
        return command(module, *arguments, cwd=self.folder, **environment)

    def table_id(self, name):
        return f"{self.settings.project}.{self.settings.dataset}.{name}"


@pytest.fixture
def project(storage, bigquery, tmp_path, monkeypatch):
    if not shutil.which("node"):
        pytest.skip("synthesizing the stack needs Node")
    monkeypatch.chdir(tmp_path)
    settings = load_settings()
    stack = synthesize_once(settings)
    for bucket in stack.resources("google_storage_bucket"):
        storage.create_bucket(bucket["name"])
    for table in map(stack.table, stack.table_names()):
        bigquery.create_table(table["tableReference"]["datasetId"], table)
    return Project(tmp_path, settings, stack)


@pytest.fixture
def cloud(project, deploy, dataproc, runtime):
    """Dataproc, which really runs a batch and logs it for the stack's history server."""
    deploy(project.settings)
    dataproc.runner = runtime.run
    (cluster,) = project.stack.resources("google_dataproc_cluster")
    properties = cluster["cluster_config"]["software_config"]["override_properties"]
    runtime.log_patterns[cluster["name"]] = properties["spark:spark.history.fs.logDirectory"]
    return dataproc
