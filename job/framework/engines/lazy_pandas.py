"""Importing pandas only once it is used. PySpark and Arrow would spend a sixth of a run on it."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from types import ModuleType
from typing import Any


def hide_pandas_from_arrow() -> None:
    """Arrow looks for pandas when it makes its first array, and not again until it needs it."""
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)


def load_pandas() -> None:
    import pyarrow as pa

    pa.array([]).to_pandas()


@contextmanager
def pandas_deferred() -> Iterator[None]:
    """For importing PySpark's Connect client, which takes distutils only to compare versions."""
    versions = ModuleType("distutils.version")
    vars(versions)["LooseVersion"] = lambda text: [*map(int, re.findall(r"\d+", text))]
    stand_ins = [versions, _Deferred("pandas"), _Deferred("pandas.api.types")]
    lacking = {each.__name__: each for each in stand_ins if each.__name__ not in sys.modules}
    sys.modules.update(lacking)
    try:
        yield
    finally:
        for name in lacking:
            del sys.modules[name]


@lru_cache(maxsize=1)
def spare_sail_pandas(spark: Any) -> None:
    """Sail imports pandas with the first Python function that it runs, whatever its kind."""
    if "pandas" not in sys.modules:
        with pandas_deferred():
            rows = spark.range(0)
            rows.mapInArrow(lambda batches: batches, rows.schema).collect()


class _NoPandas:
    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


class _Deferred(ModuleType):
    __version__ = "2.2"

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:  # for an annotation, or a function to call later
            return lambda *arguments: getattr(self, name)(*arguments)
        load_pandas()
        return getattr(import_module(self.__name__), name)
