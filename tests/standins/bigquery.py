"""BigQuery: the `bqemulator` program, behind a pass-through that fills its gaps."""

import base64
import http.client
import io
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import pyarrow.parquet as pq
import requests

from tests.standins.loopback import LoopbackServer, Reply, error_reply, free_port, json_reply

_FORGOTTEN = ("expirationTime", "requirePartitionFilter", "encryptionConfiguration")
_WRITTEN = re.compile(r"(?:INSERT INTO|MERGE INTO|UPDATE|DELETE FROM) `?[\w.-]+\.([\w-]+)")
_TRAVEL = re.compile(r"(`[^`]+`)( AS \w+) FOR SYSTEM_TIME AS OF TIMESTAMP '(.*?)'")
_START = """
import gc
gc.set_threshold(100_000)
from duckdb_extensions import import_extension
from bqemulator.cli import main
import_extension("spatial")
main()
"""


@contextmanager
def running_emulator():
    """Gives the ports of its REST API and of its Storage API."""
    port, grpc_port = free_port(), free_port()
    ports = ["--rest-port", str(port), "--grpc-port", str(grpc_port)]
    with tempfile.TemporaryDirectory() as home, Path(home, "log").open("w") as log:
        # A home of its own takes the spatial extension; the other extensions would be downloaded.
        variables = os.environ | {"HOME": home, "BQEMU_ENABLE_FORMAT_EXTENSIONS": "false"}
        command = [sys.executable, "-c", _START, "start", "--ephemeral", *ports]
        process = subprocess.Popen(command, env=variables, cwd=home, stdout=log, stderr=log)
        try:
            while not _listens(port):
                assert process.poll() is None, Path(home, "log").read_text()
                time.sleep(0.05)
            yield port, grpc_port
        finally:
            process.kill()
            process.wait()


class BigQueryStandIn(LoopbackServer):
    """Adds `selfLink`, remembers what the emulator forgets, and refuses a used job id."""

    def __init__(self, emulator_ports):
        super().__init__()
        self.emulator_port, self.grpc_port = emulator_ports
        self.jobs = {}  # the configuration of each accepted job, by id, oldest first
        self._remembered = {}
        self._failures = []
        self._failed_jobs = {}
        self._finished_uploads = {}
        self.time_travel = False  # it costs a copy of the table for each transaction
        self._past = []
        self._written = {}  # by table: when the last statement that may have changed it arrived
        self._changed = {}  # by table: its rows when it was last fetched, and their time

    @property
    def environment(self):
        return {
            "BIGQUERY_EMULATOR_HOST": self.url,
            "BIGQUERY_STORAGE_EMULATOR_HOST": f"127.0.0.1:{self.grpc_port}",
        }

    @cached_property
    def client(self):
        from google.auth.credentials import AnonymousCredentials
        from google.cloud.bigquery import Client

        project = os.environ["GOOGLE_CLOUD_PROJECT"]
        return Client(project, AnonymousCredentials(), client_options={"api_endpoint": self.url})

    @property
    def queries(self):
        return [job["query"]["query"] for job in self.jobs.values() if "query" in job]

    def create_table(self, dataset, resource):
        """Takes a table in the API's form, and gives its full id."""
        project = self.client.project
        self.client.create_dataset(dataset, exists_ok=True)
        reference = resource["tableReference"] | {"projectId": project, "datasetId": dataset}
        path = f"/bigquery/v2/projects/{project}/datasets/{dataset}/tables"
        reply = requests.post(self.url + path, json=resource | {"tableReference": reference})
        reply.raise_for_status()
        return f"{project}.{dataset}.{reference['tableId']}"

    def deploy(self, table, dataset="league_dev", **more):
        """Creates a table straight from its declaration, where the stack is not under test."""
        resource = {
            "tableReference": {"tableId": table.name},
            "schema": {"fields": table.api_schema()},
        }
        if table.partition:
            by = table.partition
            resource["timePartitioning"] = {"field": by.column, "type": by.by}
        if table.cluster:
            resource["clustering"] = {"fields": list(table.cluster)}
        return self.create_table(dataset, resource | more)

    def add_rows(self, table, rows):
        """Puts an Arrow table's rows into a `bigquery.Table`, as a connector's commit does."""
        from google.cloud.bigquery import LoadJobConfig

        pq.write_table(rows.select([field.name for field in table.schema]), file := io.BytesIO())
        job_id, config = f"connector_{uuid.uuid4().hex}", LoadJobConfig(source_format="PARQUET")
        self.client.load_table_from_file(
            file, table, True, job_id=job_id, job_config=config
        ).result()

    def rows(self, table_id):
        """Sorted by the first two columns."""
        rows = [dict(row) for row in self.client.list_rows(table_id)]
        return sorted(rows, key=lambda row: [str(value) for value in row.values()][:2])

    def table_names(self, dataset="league_dev"):
        return sorted(table.table_id for table in self.client.list_tables(dataset))

    def fail_job(self, containing, reason, message, *, times=1, after_running=False):
        """Accepts the next jobs that contain this text, and ends them in an error."""
        error = {"reason": reason, "message": message}
        self._failures += [(containing, error, after_running)] * times

    def forget(self):
        super().forget()
        self.jobs.clear()
        self._failures.clear()

    def __exit__(self, *error):
        """The emulator outlives this, so the project is left empty."""
        self.forget()
        for dataset in self.client.list_datasets():
            self.client.delete_dataset(dataset, delete_contents=True)
        super().__exit__(*error)

    def answer(self, request):
        collection, _, name = request.path.rpartition("/")
        if request.method == "POST" and name == "jobs" and (early := self._admit_job(request)):
            return early
        if collection.endswith("/jobs") and name in self._failed_jobs:
            return json_reply(self._failed_jobs[name])
        if collection.endswith("/queries") and name in self._failed_jobs:
            return error_reply(400, **self._failed_jobs[name]["status"]["errorResult"])
        upload = request.query.get("upload_id")
        if upload in self._finished_uploads:
            return self._finished_uploads[upload]
        reply = self._forward(self._in_time(request) if self.time_travel else request)
        if upload and reply.status == 200:
            self._finished_uploads[upload] = reply
        if reply.status == 200 and reply.body.startswith(b"{"):
            reply.body = json.dumps(self._completed(request, json.loads(reply.body))).encode()
        return reply

    def _admit_job(self, request):
        # A multipart upload has the job in its first part, on one line.
        job = json.loads(re.search(rb"\{.*\}", request.body)[0])
        job_id = job["jobReference"]["jobId"]
        if job_id in self.jobs:
            return error_reply(409, f"Already Exists: Job {job_id}", "duplicate")
        self.jobs[job_id] = job["configuration"]
        for table in _WRITTEN.findall(job["configuration"].get("query", {}).get("query", "")):
            self._written[table] = time.time_ns() // 10**6
        for failure in self._failures:
            containing, error, after_running = failure
            if containing in job["configuration"].get("query", {}).get("query", job_id):
                if after_running:
                    self._forward(request)
                self._failures.remove(failure)
                status = {"state": "DONE", "errorResult": error, "errors": [error]}
                self._failed_jobs[job_id] = job | {"status": status}
                reply = json_reply(self._failed_jobs[job_id])
                if request.query.get("uploadType") != "resumable":
                    return reply
                self._finished_uploads[job_id] = reply
                return Reply(headers={"Location": f"{self.url}{request.path}?upload_id={job_id}"})
        return None

    def _forward(self, request):
        framing = ("content-length", "transfer-encoding", "content-encoding", "accept-encoding")
        headers = {k: v for k, v in request.headers.items() if k.lower() not in framing}
        connection = http.client.HTTPConnection("127.0.0.1", self.emulator_port)
        try:
            connection.request(request.method, request.target, _bound(request.body), headers)
            answer = connection.getresponse()
            kept = ("content-type", "location", "range")
            headers = {k: v for k, v in answer.getheaders() if k.lower() in kept}
            return Reply(answer.status, answer.read(), headers)
        finally:
            connection.close()

    def _completed(self, request, resource):
        if resource.get("kind") == "bigquery#table":
            if request.method == "POST":
                given = request.json().items()
                self._remembered[resource["id"]] = {k: v for k, v in given if k in _FORGOTTEN and v}
            resource |= self._remembered.get(resource["id"], {})
            if request.method == "GET":
                written = self._last_written(request, resource["tableReference"]["tableId"])
                resource["lastModifiedTime"] = str(max(int(resource["lastModifiedTime"]), written))
        if resource.get("kind") in ("bigquery#table", "bigquery#dataset"):
            resource["selfLink"] = self.url + request.path
        return resource

    def _in_time(self, request):
        """The emulator keeps no past for a script's DML, so a copy stands in for it."""
        if request.method != "POST" or b'"query"' not in request.body:
            return request
        job = request.json()
        query = job["configuration"]["query"]
        if "BEGIN TRANSACTION" in query["query"]:
            table = re.search(r"_rows FROM (`.*?`)", query["query"])[1]
            self.client.create_dataset("past", exists_ok=True)
            self._past.append((table, datetime.now(UTC), copy := f"past.t{len(self._past)}"))
            body = {"query": f"CREATE TABLE {copy} AS SELECT * FROM {table}", "useLegacySql": False}
            target = request.path.replace("/jobs", "/queries")
            self._forward(replace(request, target=target, body=json.dumps(body).encode()))
        elif found := _TRAVEL.search(query["query"]):
            then = datetime.fromisoformat(found[3])
            *_, copy = (c for table, at, c in self._past if table == found[1] and at <= then)
            query["query"] = query["query"].replace(found[0], copy + found[2])
        return replace(request, body=json.dumps(job).encode())

    def _last_written(self, request, table):
        """The emulator leaves a table's time as it is when DML changes its rows."""
        if not table.startswith("_") and (moment := self._written.pop(table, None)):
            rows = self._forward(replace(request, target=f"{request.path}/data")).body
            if rows != self._changed.get(table, [None])[0]:
                self._changed[table] = rows, int(moment)
        return self._changed.get(table, [None, 0])[1]


def _bound(body):
    """The emulator gives a script no parameters, so text ones are written into it."""
    if not re.search(rb'"queryParameters": \[\{', body):
        return body
    job = json.loads(body)
    query = job["configuration"]["query"]
    for each in query.pop("queryParameters"):
        text = base64.b64encode(each["parameterValue"]["value"].encode()).decode()
        value = f"SAFE_CONVERT_BYTES_TO_STRING(FROM_BASE64('{text}'))"
        query["query"] = query["query"].replace(f"@{each['name']}", value)
    return json.dumps(job).encode()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
