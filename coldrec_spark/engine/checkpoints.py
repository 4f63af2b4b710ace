"""Checkpoints in shared storage, which let a run survive the loss of an executor."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import SparkSession

from coldrec_spark.engine.files import Files, as_uri
from coldrec_spark.engine.kind import is_connect

CLEANING = "spark.cleaner.referenceTracking.cleanCheckpoints"


def can_set_folder(spark: SparkSession) -> bool:
    """On Spark Connect only the server can, with spark.checkpoint.dir."""
    return not is_connect(spark)


def is_on_one_machine(spark: SparkSession) -> bool:
    return str(spark.conf.get("spark.master", "")).partition("[")[0] == "local"


def has_folder(spark: SparkSession) -> bool:
    if is_connect(spark):
        return bool(spark.conf.get("spark.checkpoint.dir", None))
    return spark.sparkContext.getCheckpointDir() is not None


def session_folder(spark: SparkSession) -> str | None:
    """The folder that a classic session has of its own, from its properties or from its user."""
    return spark.conf.get("spark.checkpoint.dir", None) or spark.sparkContext.getCheckpointDir()


def left_on_the_server(spark: SparkSession) -> str | None:
    """On Spark Connect, the folder in which checkpoints stay unless the server deletes them."""
    return spark.conf.get("spark.checkpoint.dir", None) if is_connect(spark) else None


def are_cleaned_by_spark(spark: SparkSession) -> bool:
    return str(spark.conf.get(CLEANING, "false")).lower() == "true"


@contextmanager
def in_folder(spark: SparkSession, folder: str) -> Iterator[None]:
    """The folder is deleted at the end.

    No public call takes a checkpoint folder back. Without this private one, the session's next
    command would write to a folder that is gone.
    """
    context: Any = spark.sparkContext._jsc.sc()
    before = context.getCheckpointDir()
    spark.sparkContext.setCheckpointDir(as_uri(folder))
    try:
        yield
    finally:
        getattr(context, "checkpointDir_$eq")(before)
        Files(spark).delete(folder)
