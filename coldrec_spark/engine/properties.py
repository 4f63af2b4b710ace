"""A Spark property that holds for one piece of work, in a session that may be the user's."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from coldrec_spark.engine.kind import is_connect

_AGE_CHECK = "spark.databricks.delta.vacuum.enforceTimeTravelWithinDeletedFileRetentionDuration"


@contextmanager
def with_property(spark: SparkSession, key: str, value: str) -> Iterator[None]:
    with ExitStack() as afterwards:
        with suppress(AnalysisException):  # a managed platform may bar the setting
            before = spark.conf.get(key, None)
            spark.conf.set(key, value)
            if before is None:
                afterwards.callback(spark.conf.unset, key)
            else:
                afterwards.callback(spark.conf.set, key, before)
        yield


@contextmanager
def at_any_age(spark: SparkSession) -> Iterator[None]:
    """Delta refuses an old version once another follows it, lest VACUUM has taken its files.

    Classic Spark resolves the version once. Connect does so at each use, so there this stays set.
    """
    if is_connect(spark):
        with suppress(AnalysisException):
            spark.conf.set(_AGE_CHECK, "false")
    with with_property(spark, _AGE_CHECK, "false"):
        yield
