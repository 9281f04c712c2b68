"""Where a Parquet file's statistics would mislead Sail.

It does not read a column whose least and greatest values are one. But those take no account of
NaN, nor always of a zero's sign. It also takes the bounds of some row groups for the whole file's,
though Arrow and DuckDB leave a bound out where it would be a long text.
"""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def drop_misleading_statistics(path: str) -> None:
    """Writes this scratch file again without statistics, if it must."""
    with pq.ParquetFile(path) as file:
        falsely_constant = (_varies(file, name) for name in _seemingly_constant(file))
        if not _has_partial_bounds(file) and not any(falsely_constant):
            return
        again = Path(f"{path}.new")
        with pq.ParquetWriter(again, file.schema_arrow, write_statistics=False) as writer:
            for batch in file.iter_batches():
                writer.write_batch(batch)
    again.replace(path)


def _has_partial_bounds(file: pq.ParquetFile) -> bool:
    groups = list(map(file.metadata.row_group, range(file.num_row_groups)))
    for place in range(file.metadata.num_columns if len(groups) > 1 else 0):
        column = file.schema.column(place)
        if column.physical_type == "BYTE_ARRAY" and column.path == column.name:  # not nested
            known = [(each.column(place).statistics, each.num_rows) for each in groups]
            complete = (it and (it.has_min_max or it.null_count == rows) for it, rows in known)
            if any(it for it, _ in known) and not all(complete):
                return True
    return False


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
