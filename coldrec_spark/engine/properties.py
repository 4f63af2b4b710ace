"""A Spark property that holds for one piece of work, in a session that may be the user's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession


@contextmanager
def meanwhile(spark: SparkSession, key: str, value: str) -> Iterator[None]:
    with ExitStack() as afterwards:
        with suppress(AnalysisException):  # a managed platform may bar the setting
            before = spark.conf.get(key, None)
            spark.conf.set(key, value)
            if before is None:
                afterwards.callback(spark.conf.unset, key)
            else:
                afterwards.callback(spark.conf.set, key, before)
        yield
