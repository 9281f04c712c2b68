"""Which table `--to bigquery` means."""

import re

from infra.model.settings import Settings
from job.framework.errors import UsageError
from job.framework.options import RunOptions
from job.framework.terminal import one_line

# The name stands in SQL, so it may hold nothing that could end its quotes.
_NAMED = re.compile(r"bigquery:(\w{1,1024}\.[\w-]{1,900})", re.ASCII)


def resolve_table_id(options: RunOptions, settings: Settings) -> str:
    """`project.dataset.table` for `bigquery` or `bigquery:DATASET.TABLE`."""
    to, table = options.writing.to, options.pipeline.table
    named = _NAMED.fullmatch(to)
    if not named and to != "bigquery":
        raise UsageError(
            f"--to {one_line(to)} is not bigquery or bigquery:DATASET.TABLE. The names may hold "
            "letters, digits and _, and the project comes from the settings."
        )
    if options.uses_sample and settings.protect_data:
        raise UsageError(
            f"The sample may not go to BigQuery in {settings.environment}, where protect_data is "
            "on. Name your own files with --input."
        )
    return f"{settings.project}.{named[1]}" if named else f"{settings.dataset_id}.{table.name}"
