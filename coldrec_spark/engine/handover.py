"""On one machine, large values go from process to process as files, and Spark carries their names.

Spark copies a binary cell about six times on its way from one Python worker to the next, which
costs some 6 s for a gigabyte. A file is written once, and its readers map only what they touch.

The files lie in Spark's own local folder, beside what it spills, until the run ends.
"""

from __future__ import annotations

import mmap
import os
import pickle
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Thread
from typing import Any
from weakref import WeakKeyDictionary

from pyspark.sql import SparkSession

from coldrec_spark.engine.checkpoints import is_on_one_machine
from coldrec_spark.engine.kind import is_connect

LEAST_BYTES = 1 << 21
SPARE_BYTES = 1 << 30
"""So much of the disk is left to Spark. Beyond that, values go through the JVM again."""
DELETING = "coldrec: deleting files"
_ALIGNMENT = 64
_folders: WeakKeyDictionary[SparkSession, str] = WeakKeyDictionary()


@contextmanager
def through_files(spark: SparkSession) -> Iterator[None]:
    """No block or broadcast that is made inside can be used afterwards.

    A session that encrypts its own files gets none of ours.
    """
    if (
        is_connect(spark)
        or not is_on_one_machine(spark)
        or spark.sparkContext.getConf().get("spark.io.encryption.enabled", "").lower() == "true"
    ):
        yield
        return
    from pyspark import SparkFiles

    _folders[spark] = tempfile.mkdtemp(prefix="coldrec-", dir=SparkFiles.getRootDirectory())
    try:
        yield
    finally:
        # A gigabyte takes half a second to delete. If Python exits first, the JVM finishes it.
        folder = _folders.pop(spark)
        Thread(target=shutil.rmtree, name=DELETING, args=[folder, True], daemon=True).start()


@dataclass(frozen=True)
class Handover:
    """It pickles values, on the driver or in a task. `pickle.loads` reads what it gives."""

    folder: str | None
    least_bytes: int

    @staticmethod
    def of(spark: SparkSession) -> Handover:
        return Handover(_folders.get(spark), LEAST_BYTES)

    def has_room(self, size: float) -> bool:
        return self.folder is not None and shutil.disk_usage(self.folder).free >= size + SPARE_BYTES

    def dumps(self, value: object) -> bytes:
        return pickle.dumps(self.filed(value), protocol=5)

    def filed(self, value: Any) -> Any:
        """The value itself, or a stand-in whose pickle loads as the value."""
        if self.folder is None:
            return value
        parts = _parts_of(value)
        size = sum(map(len, parts))
        if size < self.least_bytes or not self.has_room(size):
            return value
        (handle, path), spans = tempfile.mkstemp(dir=self.folder), []
        with os.fdopen(handle, "wb") as file:
            for part in parts:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                spans.append((file.tell(), file.tell() + len(part)))
                file.write(part)
        return _Filed(path, spans)


@dataclass(frozen=True)
class _Filed:
    path: str
    spans: list[tuple[int, int]]
    """Of the pickle, and then of each of its arrays."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (self.path, self.spans)


def _load(path: str, spans: list[tuple[int, int]]) -> Any:
    """What a reader writes into an array stays its own."""
    with open(path, "rb") as file:
        mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    head, *buffers = (mapped[start:end] for start, end in spans)
    return pickle.loads(head, buffers=buffers)


def size_of(value: object) -> int:
    """About the bytes of a value's pickle."""
    return sum(map(len, _parts_of(value)))


def _parts_of(value: object) -> list[memoryview]:
    """The pickle, and then the bytes of each of its arrays, which are not copied."""
    buffers: list[pickle.PickleBuffer] = []
    head = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return [memoryview(head), *(buffer.raw() for buffer in buffers)]
