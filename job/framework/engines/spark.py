"""Apache Spark, on this machine or on a cluster."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pyspark import SparkContext, java_gateway
from pyspark.sql import SparkSession

from job.framework.engines.common import LOCAL, SQL_SEMANTICS
from job.framework.engines.java import find_java
from job.framework.errors import JobError

_EVERYWHERE = SQL_SEMANTICS | {
    # Else a connector gets times before 1582 in the Julian calendar, and shifts them.
    "spark.sql.datetime.java8API.enabled": "true",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.int96RebaseModeInWrite": "CORRECTED",
    # With these, Spark 3.5 gives null for a correlated count of rows that it sees cannot exist,
    # and drops the sort of a limit whose rows go on to a correlated subquery.
    "spark.sql.optimizer.excludedRules": ",".join(
        f"org.apache.spark.sql.catalyst.optimizer.{rule}"
        for rule in ("PropagateEmptyRelation", "PushProjectionThroughLimit")
    ),
}
_FROM_A_LAPTOP = {
    "spark.app.name": "job.run",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.memory": "4g",
    # Spark judges a table by its bytes on disk, and local scratch files are not compressed.
    "spark.sql.autoBroadcastJoinThreshold": "32m",
}
_LOOPBACK = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
_LOG_SETTINGS = Path(__file__).with_name("log4j2.properties").as_uri()
_QUIET = {"spark.driver.extraJavaOptions": f"-Dlog4j2.configurationFile={_LOG_SETTINGS}"}


@contextmanager
def spark_session(
    master: str | None = LOCAL,
    properties: Mapping[str, str] | None = None,
    *,
    verbose: bool = False,
) -> Iterator[SparkSession]:
    """With no master, join the Spark that `spark-submit` has set up."""
    settings = _EVERYWHERE | (_launch_settings(master, verbose) if master else {})
    builder = SparkSession.Builder()
    for name, value in {**settings, **(properties or {})}.items():
        builder = builder.config(name, value)
    on_interrupt = signal.getsignal(signal.SIGINT)
    with _own_launcher():
        spark = builder.getOrCreate()
    # PySpark's own handler calls the JVM while another call is under way, and garbles both.
    signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield spark
    finally:
        spark.stop()


@contextmanager
def _own_launcher() -> Iterator[None]:
    """Starts the JVM without running Python in a fork, and ends it if the start is interrupted.

    PySpark forks, to shield the JVM from Ctrl-C. That runs the fork handlers of gRPC, which Sail's
    client is using. A session of the JVM's own shields it as well, and needs no fork.
    """
    started: list[subprocess.Popen[bytes]] = []

    def launch(command: list[str], preexec_fn: object = None, **options: Any) -> object:
        started.append(subprocess.Popen(command, start_new_session=True, **options))
        return started[-1]

    usual, vars(java_gateway)["Popen"] = vars(java_gateway)["Popen"], launch
    try:
        yield
    except BaseException:
        for process in started:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            SparkContext._gateway = SparkContext._jvm = None
        raise
    finally:
        vars(java_gateway)["Popen"] = usual


def _launch_settings(master: str, verbose: bool) -> dict[str, str]:
    if not find_java():
        raise JobError("Apache Spark needs Java 17, which is not on the PATH or in JAVA_HOME.")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    settings = _FROM_A_LAPTOP | {"spark.master": master} | ({} if verbose else _QUIET)
    if master.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        settings |= _LOOPBACK | {"spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1))}
    return settings
