"""Spark starts on one core, so what else a run will need is loaded meanwhile."""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from pyspark.sql import SparkSession

from coldrec_spark.engine.kind import is_connect
from coldrec_spark.engine.threads import in_background
from coldrec_spark.kernels.arrays import positions

WORKER_DAEMON = "coldrec_spark.engine.worker_daemon"


def load_numba() -> None:
    """The first call of any kernel sets Numba up, which takes most of a second."""
    with suppress(ImportError):  # a run that needs it says so itself
        positions(np.arange(1000), np.arange(1000))


def start_workers(spark: SparkSession) -> None:
    """In a session that has run nothing yet, have coldrec's own daemon do its imports."""
    if is_connect(spark) or spark.conf.get("spark.python.daemon.module", None) != WORKER_DAEMON:
        return
    context = spark.sparkContext
    if not context.statusTracker().getJobInfo(0):
        in_background(spark, context.parallelize([], 1).count)
