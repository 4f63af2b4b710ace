"""Work that mostly waits for the driver's JVM, such as a Delta commit, is done side by side."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from pyspark.sql import SparkSession
from pyspark.util import inheritable_thread_target

T = TypeVar("T")


def side_by_side(spark: SparkSession, calls: Mapping[str, Callable[[], T]]) -> dict[str, T]:
    """Each call has a thread. An error is raised only once all of them have ended."""
    with ThreadPoolExecutor(len(calls) or 1) as pool:
        # Each gets a copy of the caller's job group, scheduler pool and tags.
        running = {n: pool.submit(inheritable_thread_target(spark)(f)) for n, f in calls.items()}
    return {name: future.result() for name, future in running.items()}


def in_background(spark: SparkSession, call: Callable[[], T]) -> Callable[[], T]:
    """Start the call, and return what waits for its result."""
    pool = ThreadPoolExecutor(1)
    running = pool.submit(inheritable_thread_target(spark)(call))
    pool.shutdown(wait=False)
    return running.result
