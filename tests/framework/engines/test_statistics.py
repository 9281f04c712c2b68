"""A scratch file's statistics never change an answer."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from job.framework.engines.parquet import read_parquet, write_table
from job.framework.engines.statistics import drop_misleading_statistics
from tests.framework.engines.differential import connect_mode, on_sail, sail_answer

LAST, FIRST = "z" * 5000, "a" * 5000


@pytest.mark.parametrize(
    "texts",
    [
        ["m", "m", "m", LAST],
        ["m", "m", FIRST, "m"],
        [FIRST, LAST, "c", "d"],
        ["c", "d", None, LAST],
        ["m", LAST, FIRST, "m"],
        ["m", LAST, None, None],
    ],
    ids=lambda texts: "".join((each or "-")[0] for each in texts),
)
def test_a_text_too_long_for_its_row_groups_bounds_is_read(sail_session, texts):
    def answer(build):
        frame = on_sail(sail_session, build, [pa.table({"s": texts})], row_group=2)
        return sail_answer(frame)[1].to_pydict()

    known = sorted(filter(None, texts))
    assert sorted(filter(None, answer(lambda it: it)["s"])) == known
    assert answer(lambda it: it.agg(F.min("s"), F.max("s"))) == {
        "min(s)": known[:1],
        "max(s)": known[-1:],
    }
    kept = answer(lambda it: it.where("s < 'b' OR s > 'y'"))["s"]
    assert sorted(kept) == [each for each in known if each in (FIRST, LAST)]


@pytest.mark.parametrize("order", [1, -1])
def test_duckdbs_copy_of_a_japanese_paragraph_is_read_beside_another_file(
    sail_session, tmp_path, order
):
    paragraph, paths = "日本語" * 40, [str(tmp_path / f"{n}.parquet") for n in range(2)]
    duckdb.connect().execute(
        f"COPY (SELECT if(n = 3000, '{paragraph}', 'm') s FROM range(4096) t(n)) "
        f"TO '{paths[0]}' (ROW_GROUP_SIZE 2048); COPY (SELECT 'm' s) TO '{paths[1]}'"
    )
    with connect_mode():
        frame = read_parquet(sail_session, paths[::order])
        assert frame.agg(F.max("s")).first()[0] == paragraph
        assert frame.where("s > 'n'").count() == 1


def test_a_row_group_of_nulls_is_no_reason_to_write_a_file_again(tmp_path):
    path = tmp_path / "rows.parquet"
    pq.write_table(pa.table({"s": ["a", "b", None, None]}), path, 2)
    before = path.read_bytes()
    drop_misleading_statistics(str(path))
    assert path.read_bytes() == before


@pytest.mark.spark
@pytest.mark.slow
@pytest.mark.parametrize(("odd", "condition"), [(float("nan"), "x > 3"), (-0.0, "x = 0")])
def test_sparks_filter_finds_a_nan_and_a_negative_zero(jvm, tmp_path, odd, condition):
    write_table(pa.table({"x": [1.0, odd, 2.0]}), path := str(tmp_path / "rows.parquet"))
    assert read_parquet(jvm, [path]).where(condition).count() == 1
