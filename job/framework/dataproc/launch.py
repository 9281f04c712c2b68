"""Starting a checked and uploaded run, on a cluster of its own if asked, and seeing it through."""

import json
import time
from contextlib import ExitStack, suppress
from datetime import timedelta

from google.api_core import exceptions as api
from google.cloud import dataproc_v1 as dataproc

from job.framework.dataproc import monitoring
from job.framework.dataproc.findings import tell
from job.framework.dataproc.monitoring import DELETES_ITSELF
from job.framework.dataproc.properties import cluster_cost, dollars
from job.framework.dataproc.request import Submission
from job.framework.dataproc.runs import PATIENTLY, SUBMITTER, Clients, Run, creating, polls
from job.framework.errors import JobError
from job.framework.google_cloud import GOOGLE_ERRORS, explain, google_errors


def launch(submission: Submission, clients: Clients) -> None:
    how, run = submission.how, Run(id=submission.run_id, cluster=submission.cluster)
    with ExitStack() as unless_started:
        if how.ephemeral_cluster:
            unless_started.callback(_delete_cluster, submission, clients, time.monotonic())
            _create_cluster(submission, clients)
        try:
            clients.start(run, submission.request())
        except KeyboardInterrupt:  # the request may have arrived
            unless_started.pop_all()
            tell(monitoring.not_cancelled(clients, run))
            raise
        # From here on, the cluster is Dataproc's to delete unless the run is seen to end.
        at_its_end = unless_started.pop_all()
    tell(f"Started {run.id}\n{clients.link(run)}")
    if how.no_wait:
        return monitoring.hand_over(clients, run, as_json=how.json)
    run, report = monitoring.follow(clients, run)
    at_its_end.close()
    monitoring.conclude(clients, run, report, as_json=how.json)


def _create_cluster(submission: Submission, clients: Clients) -> None:
    name, states = submission.run_id, dataproc.ClusterStatus.State
    cluster = dataproc.Cluster.from_json(json.dumps(submission.cluster_request()))
    tell(f"Creating its cluster: {clients.console(f'clusters/{name}')}")
    with creating(f"create the cluster {name}") as once:
        clients.clusters.create_cluster({**clients.place, "cluster": cluster, **once}, **PATIENTLY)
    for _ in polls():
        with google_errors(f"wait for the cluster {name}", needs=SUBMITTER):
            status = clients.cluster(name).status
        if status.state == states.RUNNING:
            return tell(DELETES_ITSELF)
        if status.state != states.CREATING:
            raise JobError(f"The cluster did not start, so nothing ran. {status.detail}")


def _delete_cluster(submission: Submission, clients: Clients, created: float) -> None:
    name = submission.run_id
    try:
        with suppress(api.NotFound):
            clients.clusters.delete_cluster({**clients.place, "cluster_name": name}, **PATIENTLY)
            lifetime = timedelta(seconds=time.monotonic() - created)
            cost = dollars(cluster_cost(submission.how.workers, lifetime))
            tell(f"The cluster is being deleted. Cost: about {cost} at list prices")
    except api.Forbidden:  # usual: that right would reach the history server too
        tell(DELETES_ITSELF)
    except GOOGLE_ERRORS as error:
        tell(f"Cannot delete the cluster {name}: {explain(error)} {DELETES_ITSELF}")
