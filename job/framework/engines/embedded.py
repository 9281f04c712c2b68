"""Sail: a Spark Connect server inside this process, with no JVM."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from job.framework.engines.common import SQL_SEMANTICS
from job.framework.engines.lazy_pandas import pandas_deferred
from job.framework.storage import scratch_folder

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"
"""While this variable is set, PySpark's functions build Connect expressions."""

_SECONDS_TO_CLOSE = 2


@contextmanager
def embedded_session(
    *, verbose: bool = False, scratch: str | None = None
) -> Iterator[SparkSession]:
    """Past half of the machine's memory, sorts and groupings go on in files under `scratch`."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    os.environ.setdefault("SAIL_RUNTIME__MEMORY_POOL__TYPE", "fair")
    os.environ.setdefault("SAIL_RUNTIME__MEMORY_POOL__FAIR__MAX_SIZE", str(memory // 2))
    with scratch_folder(scratch or tempfile.gettempdir()) as folder:
        escaped = "".join(f"\\U{ord(each):08x}" for each in folder)  # Sail garbles a mixture
        os.environ["SAIL_RUNTIME__TEMPORARY_FILES__PATHS"] = f'["{escaped}"]'
        with _session(verbose) as spark:
            yield spark


@contextmanager
def _session(verbose: bool) -> Iterator[SparkSession]:
    os.environ.setdefault("RUST_LOG", "info" if verbose else "off")
    # A rewritten plan is deep. Only the pages that a thread touches take memory.
    os.environ.setdefault("SAIL_RUNTIME__STACK_SIZE", str(256 << 20))
    os.environ.setdefault("GRPC_VERBOSITY", "ERROR")
    # Its allocator would hold freed memory for a second, which can come to a gigabyte.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "25")
    # Imported here, because Dataproc has no Sail.
    from pysail.spark import SparkConnectServer

    with pandas_deferred():
        from pyspark.sql.connect.session import SparkSession as ConnectSession

    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    outer_mode = os.environ.get(CONNECT_MODE)
    os.environ[CONNECT_MODE] = "1"
    # PySpark's functions consult the first session that was made, and wait on it if it has ended.
    active, default = ConnectSession.getActiveSession(), ConnectSession._default_session
    ConnectSession._active_session.session = ConnectSession._default_session = None
    try:
        host, port = server.listening_address
        spark = ConnectSession.builder.remote(f"sc://{host}:{port}").create()
        _drop_needless_work(spark.client)
        with _closing(spark.client):
            for name, value in SQL_SEMANTICS.items():
                spark.conf.set(name, value)
            yield spark
    finally:
        server.stop()
        ConnectSession._active_session.session, ConnectSession._default_session = active, default
        if outer_mode is None:
            os.environ.pop(CONNECT_MODE, None)


@contextmanager
def _closing(client: Any) -> Iterator[None]:
    """Its last requests would retry for minutes once the server has gone."""
    try:
        yield
    finally:
        # gRPC waits forever for a call that Ctrl-C has left half begun.
        closer = threading.Thread(target=client.close, daemon=True)
        closer.start()
        closer.join(_SECONDS_TO_CLOSE)


def _drop_needless_work(client: Any) -> None:
    answers = client._execute_and_fetch_as_iterator

    def without_a_commands_rows(request: Any, *more: Any, **named: Any) -> Iterator[Any]:
        """Which PySpark would make a pandas frame of, and not read."""
        is_command = request.plan.HasField("command")
        found = answers(request, *more, **named)
        return (each for each in found if not is_command or isinstance(each, dict))

    client._execute_and_fetch_as_iterator = without_a_commands_rows
    client._proto_to_string = lambda *_, **__: ""  # each plan as text, for a log that is off
    client.disable_reattachable_execute()  # the connection cannot break
