"""`job.run`, with something happening at one stage. Its arguments: STAGE EVENT OPTIONS."""

import os
import signal
import sys
import time

from job import run
from job.framework.cli.command import run_command
from job.framework.destinations import duckdb_changes, duckdb_file, files
from job.framework.reading import parts
from job.framework.running import execution

# Each event comes just after this function has done its work.
STAGES = {
    "reading": (parts, "good_and_bad"),
    "staged": (execution, "audit"),
    "in the transaction": (duckdb_changes, "apply"),
    "half written": (files, "sync"),
    "published": (duckdb_file.DuckDbFile, "publish"),
}


def happen(event):
    if event == "append":
        with open("t.jsonl", "a") as file:  # noqa: PTH123
            file.write('{"teamName": "late"}\n')
    else:
        os.kill(os.getpid(), signal.Signals[event])
        time.sleep(1)


if __name__ == "__main__":
    owner, name = STAGES[sys.argv[1]]
    original = getattr(owner, name)

    def then_the_event(*arguments):
        setattr(owner, name, original)
        result = original(*arguments)
        happen(sys.argv[2])
        return result

    setattr(owner, name, then_the_event)
    run_command(lambda: run.main(sys.argv[3:]))
