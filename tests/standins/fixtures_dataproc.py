"""Fixtures for Dataproc and the services around it. They redirect child processes too."""

import pytest

from tests.standins.compute import ComputeStandIn
from tests.standins.logging import LoggingStandIn


@pytest.fixture
def dataproc(storage, monkeypatch):
    """Dataproc with nothing in it, beside `.compute` and `.logging`. See `deploy`."""
    from tests.standins.dataproc import DataprocStandIn  # Google's types take a second to import

    with (
        ComputeStandIn() as compute,
        LoggingStandIn() as logging,
        DataprocStandIn(storage, logging) as standin,
    ):
        standin.compute = compute
        for name, value in (
            compute.environment | logging.environment | standin.environment
        ).items():
            monkeypatch.setenv(name, value)
        yield standin


@pytest.fixture
def workflows(dataproc, storage, monkeypatch):
    """Workflows and Cloud Scheduler with nothing in them."""
    from tests.standins.workflows import TOOLS, WorkflowsStandIn

    if not (TOOLS / "installed").exists():
        pytest.skip("the workflow emulator is not installed; run scripts/install-runtime")
    with WorkflowsStandIn(monkeypatch, dataproc=dataproc, storage=storage) as standin:
        for name, value in standin.environment.items():
            monkeypatch.setenv(name, value)
        yield standin


@pytest.fixture
def deploy(dataproc, storage):
    """`deploy(settings)` creates that environment's buckets, subnet and history server."""

    def deploy(settings):
        for bucket in (settings.code_bucket, settings.data_bucket, settings.staging_bucket):
            storage.create_bucket(bucket)
        storage.put(f"{settings.cluster_event_logs}/.keep", b"")
        dataproc.compute.add_subnet(settings.subnet)
        quotas = {"CPUS": (24, 2), "DISKS_TOTAL_GB": (2048, 50)}
        dataproc.compute.set_quotas(settings.project, settings.region, **quotas)
        dataproc.compute.set_project_quota(settings.project, "CPUS_ALL_REGIONS", 32, 2)
        if settings.history_server:
            dataproc.add_cluster(settings.history_cluster, account=settings.account("history"))

    return deploy
