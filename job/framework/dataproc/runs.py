"""Dataproc's API: a run, whether a serverless batch or a job on a cluster, and its retries."""

import json
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import Any

import google.auth
import requests
from google.api_core import exceptions as api
from google.api_core.retry import Retry
from google.auth.exceptions import TransportError
from google.auth.transport.requests import AuthorizedSession, Request
from google.cloud import dataproc_v1 as dataproc

from infra.model.settings import Settings
from job.framework.dataproc.properties import used_batch_cost
from job.framework.dataproc.report import report_path
from job.framework.errors import JobError, UsageError
from job.framework.google_cloud import endpoint, google_errors
from job.framework.terminal import one_line

HISTORY_SERVER = "Spark History Server"
SUBMITTER = "to be listed under `submitters` in settings.toml, followed by `npx cdktf deploy`"
QUOTA_REMEDY = (
    "Ask for more under IAM & Admin > Quotas in the console, or wait for other runs to end."
)
_CONSOLE = "https://console.cloud.google.com/dataproc"
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_LOST = (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError)


def _is_transient(error: Exception) -> bool:
    if isinstance(error, api.TooManyRequests):
        # The same status also says that the project lacks CPUs, which no retry mends.
        return bool(re.search(r"per ?minute|rate.?limit", error.message, re.IGNORECASE))
    return isinstance(error, (api.ServerError, TransportError, *_LOST))


# The client gives a batch's calls neither a time-out nor a retry.
RETRY = Retry(_is_transient, initial=0.5, maximum=20, timeout=120)
PATIENTLY: dict[str, Any] = {"retry": RETRY, "timeout": 60}


def polls() -> Iterator[None]:
    """Endless, with growing pauses: quick to see an early failure, and well within API quotas."""
    pause = _FIRST_PAUSE
    while True:
        yield
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


@dataclass(frozen=True, kw_only=True)
class Run:
    id: str
    cluster: str | None = None
    state: str = "PENDING"
    reason: str = ""
    created: datetime | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    report: str | None = None
    """Where the driver leaves its summary. A run from a saved request prints it instead."""
    output: str = ""
    """The prefix of the driver's output in a bucket; empty until it starts, and from runtime 3."""
    has_started: bool = False
    """Whether a run that has ended got as far as running its driver."""
    logs_only: bool = False
    operation: str = ""
    history_link: str | None = None
    cost: float | None = None

    @property
    def succeeded(self) -> bool:
        return self.state in ("SUCCEEDED", "DONE")

    @property
    def ended(self) -> bool:
        return self.succeeded or self.state in ("FAILED", "ERROR", "CANCELLED")


class Clients:
    """Signed in to one environment. Only `start` and `find` word Google's errors themselves."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.place = {"project_id": settings.project, "region": settings.region}
        self.parent = f"projects/{settings.project}/locations/{settings.region}"
        with google_errors("sign in"):
            signed_in: Any
            signed_in, _ = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
            if not signed_in.valid:  # now, to say it once and not for every check
                signed_in.refresh(Request())
        self._credentials = signed_in
        # The clients default to the global host, but jobs and clusters need the region's.
        host = {"api_endpoint": endpoint("dataproc", prefix=f"{settings.region}-")}
        how = {"credentials": signed_in, "client_options": host, "transport": "rest"}
        self.batches: Any = dataproc.BatchControllerClient(**how)
        self.jobs: Any = dataproc.JobControllerClient(**how)
        self.clusters: Any = dataproc.ClusterControllerClient(**how)

    @cached_property
    def logging(self) -> Any:
        from google.cloud.logging_v2.client import Client  # slow to import

        how = {"credentials": self._credentials, "_use_grpc": False}
        host = {"api_endpoint": endpoint("logging")}
        return Client(project=self.settings.project, client_options=host, **how)  # type: ignore[no-untyped-call]

    def rest(self, service: str, path: str, body: object = None) -> dict[str, Any]:
        """A plain GET, or a POST of the body: a client for one call takes too long to import."""
        method, url = "GET" if body is None else "POST", f"{endpoint(service)}/{path}"

        def send() -> dict[str, Any]:
            with AuthorizedSession(self._credentials) as session:  # type: ignore[no-untyped-call]
                reply = session.request(method, url, json=body, timeout=60)  # type: ignore[no-untyped-call]
            if not reply.ok:
                raise api.from_http_response(reply)  # type: ignore[no-untyped-call]
            return dict(reply.json())

        return RETRY(send)()

    def compute_resource(self, path: str) -> dict[str, Any]:
        return self.rest("compute", f"compute/v1/{path}")

    def cluster(self, name: str) -> Any:
        return self.clusters.get_cluster({**self.place, "cluster_name": name}, **PATIENTLY)

    def start(self, run: Run, request: Mapping[str, Any]) -> None:
        with creating(f"start {run.id}") as once:
            if run.cluster:
                job = dataproc.Job.from_json(json.dumps(request))
                self.jobs.submit_job({**self.place, "job": job, **once}, **PATIENTLY)
            else:
                batch = dataproc.Batch.from_json(json.dumps(request))
                call = {"parent": self.parent, "batch": batch, "batch_id": run.id, **once}
                self.batches.create_batch(call, **PATIENTLY)

    def get(self, run_id: str, *, on_cluster: bool = False) -> Run:
        if on_cluster:
            return _from_job(self.jobs.get_job({**self.place, "job_id": run_id}, **PATIENTLY))
        name = f"{self.parent}/batches/{run_id}"
        return _from_batch(self.batches.get_batch(name=name, **PATIENTLY))

    def find(self, run_id: str) -> Run:
        see = "See `python -m job.batches list`"
        if not re.fullmatch(r"[\w-]{1,100}", run_id, re.ASCII):
            raise UsageError(f"{one_line(run_id)} is not a run's id. {see}.")
        with google_errors(f"look up {run_id}", needs=SUBMITTER):
            with suppress(api.NotFound, api.BadRequest):  # a job's id may be no batch's
                return self.get(run_id)
            with suppress(api.NotFound, api.Forbidden):
                return self.get(run_id, on_cluster=True)
        place = ", ".join(self.place.values())
        raise JobError(f"No run {run_id} in {place}. {see}, and check LEAGUE_ENV.")

    def cancel(self, run: Run) -> None:
        if run.cluster:
            self.jobs.cancel_job({**self.place, "job_id": run.id}, **PATIENTLY)
        else:
            self.batches.cancel_operation({"name": run.operation}, **PATIENTLY)

    def newest(self, count: int) -> list[Run]:
        settings = self.settings
        own = f"labels.app = {settings.app} AND labels.environment = {settings.environment}"
        call = {"filter": own, "order_by": "create_time desc", "page_size": min(count, 1000)}
        batches = self.batches.list_batches({"parent": self.parent, **call}, **PATIENTLY)
        runs = list(map(_from_batch, islice(batches, count)))
        with suppress(api.Forbidden):  # without clusters, a submitter has no right to jobs
            # The API promises no order, so all pages are read.
            call = {**self.place, "filter": own, "page_size": 1000}
            runs += map(_from_job, self.jobs.list_jobs(call, **PATIENTLY))
        return sorted(runs, key=lambda run: -run.created.timestamp() if run.created else 0)[:count]

    def console(self, page: str) -> str:
        return f"{_CONSOLE}/{page}?region={self.settings.region}&project={self.settings.project}"

    def link(self, run: Run) -> str:
        settings = self.settings
        batch = f"batches/{settings.region}/{run.id}/monitoring?project={settings.project}"
        return self.console(f"jobs/{run.id}") if run.cluster else f"{_CONSOLE}/{batch}"


@contextmanager
def creating(action: str) -> Iterator[dict[str, str]]:
    """Gives the field with which Dataproc takes every retry of a request for the first one."""
    try:
        # Ids are random, so one that exists was made by an attempt whose reply was lost.
        with google_errors(action, needs=SUBMITTER), suppress(api.Conflict):
            yield {"request_id": str(uuid.uuid4())}
    except JobError as error:
        if isinstance(error.__cause__, api.RetryError):
            remedy = "It may have started all the same: see `python -m job.batches list` first."
            raise JobError(f"{error}\n{remedy}") from error
        if "quota" in str(error).lower():
            cause = str(error).removesuffix(" Try again later.")
            raise JobError(f"{cause}\n{QUOTA_REMEDY}") from error
        raise


def _from_batch(batch: Any) -> Run:
    usage = batch.runtime_info.approximate_usage
    premium = "premium" in batch.runtime_config.properties.values()
    cost = used_batch_cost(usage.milli_dcu_seconds, usage.shuffle_storage_gb_seconds, premium)
    # A batch that reaches its time limit says so only in the state before its last.
    history = {_state(step): step.state_message for step in batch.state_history}
    return Run(
        id=batch.name.rpartition("/")[2],
        state=_state(batch),
        reason=batch.state_message or history.get("CANCELLING", ""),
        created=batch.create_time,
        labels=dict(batch.labels),
        report=report_path(batch.pyspark_batch.args),
        output=batch.runtime_info.output_uri,
        has_started="RUNNING" in history,
        logs_only=not batch.runtime_config.version.startswith(("1.", "2.")),
        operation=batch.operation,
        history_link=batch.runtime_info.endpoints.get(HISTORY_SERVER),
        cost=cost or None,
    )


def _from_job(job: Any) -> Run:
    return Run(
        id=job.reference.job_id,
        cluster=job.placement.cluster_name,
        state=_state(job.status),
        reason=job.status.details,
        created=[*job.status_history, job.status][0].state_start_time,
        labels=dict(job.labels),
        report=report_path(job.pyspark_job.args),
        output=job.driver_output_resource_uri,
        has_started="RUNNING" in map(_state, job.status_history),
    )


def _state(status: Any) -> str:
    """A state that is newer than the client arrives as a bare number."""
    return str(getattr(status.state, "name", status.state))
