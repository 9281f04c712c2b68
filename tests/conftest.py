import gc
import json
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from job.framework.engines.embedded import CONNECT_MODE, embedded_session
from job.framework.engines.spark import spark_session
from tests.project import ROOT, code

MACHINERY = ("framework", "infra", "end_to_end")
DEAD_END = "127.0.0.1:9"

pytest_plugins = [
    f"tests.standins.{path.stem}" for path in sorted(ROOT.glob("tests/standins/fixtures_*.py"))
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """No test, nor any process it starts, may look for real credentials or leave the machine."""
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    credentials = Path(folder.name, "credentials.json")
    dummy = dict.fromkeys(["client_id", "client_secret", "refresh_token", "token"], "dummy")
    dummy |= {"type": "authorized_user", "expiry": "2999-01-01T00:00:00Z"}
    credentials.write_text(json.dumps(dummy))
    os.environ.pop("LEAGUE_ENV", None)
    os.environ.update(
        # For Spark's workers, whichever folder a test is in.
        PYTHONPATH=os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
        GOOGLE_APPLICATION_CREDENTIALS=str(credentials),
        GOOGLE_CLOUD_PROJECT="league-test",
        NO_GCE_CHECK="true",
        GCE_METADATA_HOST=DEAD_END,
        GCE_METADATA_IP=DEAD_END,
        STORAGE_EMULATOR_HOST=f"http://{DEAD_END}",
        BIGQUERY_EMULATOR_HOST=f"http://{DEAD_END}",
        BIGQUERY_STORAGE_EMULATOR_HOST=DEAD_END,
        LEAGUE_DATAPROC_ENDPOINT=f"http://{DEAD_END}",
        LEAGUE_COMPUTE_ENDPOINT=f"http://{DEAD_END}",
        LEAGUE_LOGGING_ENDPOINT=f"http://{DEAD_END}",
        LEAGUE_CLOUDSCHEDULER_ENDPOINT=f"http://{DEAD_END}",
        LEAGUE_WORKFLOWEXECUTIONS_ENDPOINT=f"http://{DEAD_END}",
        GOOGLE_STORAGE_CUSTOM_ENDPOINT=f"http://{DEAD_END}/",
        GOOGLE_BIG_QUERY_CUSTOM_ENDPOINT=f"http://{DEAD_END}/",
        CHECKPOINT_DISABLE="1",
        # These JVMs are too short-lived to earn back what the optimizing compiler costs.
        SPARK_SUBMIT_OPTS="-XX:TieredStopAtLevel=1",
    )


def pytest_collection_finish():
    """Else the collector goes through every imported module, again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """The machinery's tests see tests/project where the user's code and settings would be."""
    with pytest.MonkeyPatch.context() as patch:
        if item.path.relative_to(ROOT).parts[1] in MACHINERY:
            patch.setattr("infra.model.tables.TABLES_MODULE", "tests.project.tables")
            patch.setattr("infra.model.settings_file.CHECKOUT", code())
            patch.setattr("job.framework.project.PIPELINES_PACKAGE", "tests.project.pipelines")
            patch.setattr("job.framework.dataproc.sources.ROOT", code())
            patch.chdir(code())
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI installs every tool, so there only the public data, which it cannot, may be absent."""
    report = yield
    if report.skipped and os.environ.get("CI") and "public data" not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"A skip is a failure in CI: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("PUBLIC_DATA")
    if not folder:
        pytest.skip("PUBLIC_DATA names no folder of public data files")
    return ROOT / folder


@pytest.fixture(scope="session")
def sail_session():
    with embedded_session() as spark:
        os.environ.pop(CONNECT_MODE)
        yield spark


@pytest.fixture
def embedded(sail_session, monkeypatch):
    """PySpark serves one engine at a time, so each test switches to its own."""
    monkeypatch.setenv(CONNECT_MODE, "1")
    return sail_session


@pytest.fixture(scope="session")
def jvm():
    with spark_session("local[2]", {"spark.sql.shuffle.partitions": "3"}) as spark:
        yield spark


@pytest.fixture(params=["embedded", pytest.param("jvm", marks=pytest.mark.spark)])
def engine(request):
    return request.getfixturevalue(request.param)
