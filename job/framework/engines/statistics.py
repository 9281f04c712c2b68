"""Where a Parquet file's statistics would mislead Sail.

It does not read a column whose least and greatest values are one. But those take no account of
NaN, nor always of a zero's sign.
"""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def drop_misleading_statistics(path: str) -> None:
    """Writes this scratch file again without statistics, if it must."""
    with pq.ParquetFile(path) as file:
        if not any(_varies(file, name) for name in _seemingly_constant(file)):
            return
        again = Path(f"{path}.new")
        with pq.ParquetWriter(again, file.schema_arrow, write_statistics=False) as writer:
            for batch in file.iter_batches():
                writer.write_batch(batch)
    again.replace(path)


def _seemingly_constant(file: pq.ParquetFile) -> list[str]:
    floating = {each.name for each in file.schema_arrow if pa.types.is_floating(each.type)}
    bounds: dict[str, set[float]] = {name: set() for name in floating}
    for group in map(file.metadata.row_group, range(file.num_row_groups if floating else 0)):
        for column in map(group.column, range(group.num_columns)):
            known = column.statistics if column.path_in_schema in floating else None
            if known and known.has_min_max:
                bounds[column.path_in_schema] |= {known.min, known.max}
    return [name for name, each in bounds.items() if len(each) == 1]


def _varies(file: pq.ParquetFile, name: str) -> bool:
    batches = file.iter_batches(columns=[name])
    distinct = (batch[0].drop_null().unique().to_pylist() for batch in batches)
    return len({repr(each) for values in distinct for each in values}) > 1
