"""Arrow columns as text, a column at a time. Arrow has no JSON writer, and Dataproc no DuckDB."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from job.framework.arrow_text import joined


def plain_text(column: pa.Array) -> pa.Array:
    """Each value as a person would write it; lists and records as JSON. Null stays null."""
    kind = column.type
    if pa.types.is_nested(kind):
        return pc.if_else(column.is_valid(), json_text(column), None)
    if pa.types.is_timestamp(kind):
        utc = column.cast(pa.timestamp("us", "UTC"), safe=False).cast(pa.timestamp("us"))
        text = pc.replace_substring(utc.cast(pa.string()), ".000000", "")
        return joined(pc.binary_replace_slice(text, 10, 11, "T"), "Z")
    text = column.cast(pa.string())
    if pa.types.is_decimal(kind) and kind.scale > 0:
        tiny = pc.match_substring(text, "E")  # Arrow writes these with an exponent
        if pc.any(tiny).as_py():
            spelled = pa.array([f"{value:f}" for value in column.filter(tiny).to_pylist()])
            text = pc.replace_with_mask(text, tiny.fill_null(False), spelled)
        return pc.ascii_rtrim(pc.ascii_rtrim(text, "0"), ".")
    return text


def json_text(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_struct(kind):
        parts: list[pa.Array | str] = []
        for member, values in zip(kind, column.flatten(), strict=True):
            parts += [("," if parts else "{") + json.dumps(member.name) + ":", json_text(values)]
        text = joined(*parts, "}")
        text = pc.if_else(column.is_valid(), text, None) if column.null_count else text
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
        items = pa.LargeListArray.from_arrays(
            column.offsets.to_numpy().astype("int64"), json_text(column.values)
        )
        text = pc.if_else(column.is_valid(), joined("[", pc.binary_join(items, ","), "]"), None)
    elif pa.types.is_nested(kind):
        text = pa.array([json.dumps(value, default=str) for value in column.to_pylist()])
    elif pa.types.is_floating(kind):
        # JSON has no such numbers; these are the strings that BigQuery exports and loads.
        text = pc.if_else(pc.is_nan(column), '"NaN"', plain_text(column))
        infinity = pc.if_else(pc.less(column, 0), '"-Infinity"', '"Infinity"')
        text = pc.if_else(pc.is_inf(column), infinity, text)
    elif pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_boolean(kind):
        text = plain_text(column)
    else:
        text = _quoted(plain_text(column))
    return text.fill_null("null")


def _quoted(text: pa.Array) -> pa.Array:
    quoted = joined('"', text, '"')
    special = pc.match_substring_regex(text, r'[\x00-\x1f"\\]').fill_null(False)
    if not pc.any(special).as_py():
        return quoted
    escaped = [json.dumps(value, ensure_ascii=False) for value in text.filter(special).to_pylist()]
    return pc.replace_with_mask(quoted, special, pa.array(escaped))
