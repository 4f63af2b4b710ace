"""Keep the processes of one machine apart."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyspark.sql import SparkSession

from coldrec_spark.engine.files import as_uri, plain
from coldrec_spark.engine.kind import is_connect


@contextmanager
def commit_lock(spark: SparkSession, table: str | None) -> Iterator[None]:
    """Delta's log store for local files keeps rival commits apart only within one JVM."""
    if not table or not as_uri(table).startswith("file:") or is_connect(spark):
        yield
        return
    with holding(os.path.join(plain(as_uri(table)), "_delta_log")):
        yield


@contextmanager
def holding(folder: str | os.PathLike[str]) -> Iterator[None]:
    """Make a local folder and lock it. The kernel lets go however the process ends."""
    os.makedirs(folder, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)
