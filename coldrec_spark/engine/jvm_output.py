"""Start a local JVM without the lines that it prints past its logger, and that no setting stops."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

_NOISE = re.compile(
    rb"WARNING: Using incubator modules"  # Spark's launcher asks for them
    rb"|(Deleted|Found) \d+ files .*and directories in a total of"  # Delta's VACUUM
)


def launch_quietly(properties: Mapping[str, str]) -> None:
    """All else that the JVM prints goes to standard error, and so never into a command's output."""
    from pyspark import SparkConf, SparkContext  # a Spark Connect client has none
    from pyspark.java_gateway import launch_gateway

    if SparkContext._gateway is not None:
        return
    ours, theirs = os.pipe()
    threading.Thread(target=_pass_on, args=[ours], daemon=True).start()
    try:
        settings = SparkConf().setAll(list(properties.items()))
        gateway = launch_gateway(settings, {"stdout": theirs, "stderr": theirs})
    finally:
        os.close(theirs)
    SparkContext._ensure_initialized(gateway=gateway)


def without_noise(lines: Iterable[bytes]) -> Iterator[bytes]:
    return (line for line in lines if not _NOISE.match(line))


def _pass_on(pipe: int) -> None:
    with open(pipe, "rb") as lines:
        for line in without_noise(lines):
            with suppress(OSError):  # the JVM would block on a pipe that nobody empties
                os.write(2, line)
