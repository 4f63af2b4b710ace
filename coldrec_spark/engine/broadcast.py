"""One value for all executors. The caller states its bound."""

from __future__ import annotations

import pickle
import tempfile
import uuid
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Generic, Protocol, TypeVar, cast

from pyspark.sql import SparkSession

from coldrec_spark.engine.handover import Handover
from coldrec_spark.engine.kind import is_connect

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
# Spark Connect sends a plan, with the values in its functions, at each question about a frame.
MAX_INLINE_BYTES = 1 << 18


class Broadcast(Protocol[T_co]):
    @property
    def value(self) -> T_co: ...


@dataclass(frozen=True)
class _Inline(Generic[T]):
    value: T


@dataclass(frozen=True)
class _Artifact(Generic[T]):
    """A file of the session, which travels in chunks, whatever gRPC's limit on a message is."""

    name: str

    @property
    def value(self) -> T:
        return cast(T, _load(self.name))


def broadcast(spark: SparkSession, value: T) -> Broadcast[T]:
    if isinstance(value, tuple) and not value:
        return _Inline(value)
    if not is_connect(spark):
        return spark.sparkContext.broadcast(Handover.of(spark).filed(value))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"coldrec-{uuid.uuid4().hex}.pickle")
        with path.open("wb") as file:
            pickle.dump(value, file, protocol=5)
        if path.stat().st_size <= MAX_INLINE_BYTES:
            return _Inline(value)
        spark.addArtifacts(str(path), file=True)
    return _Artifact(path.name)


@lru_cache(maxsize=4)
def _load(name: str) -> object:
    from pyspark import SparkFiles

    with open(SparkFiles.get(name), "rb") as file:
        return pickle.load(file)
