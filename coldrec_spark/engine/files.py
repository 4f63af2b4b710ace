"""Files wherever Spark can reach them, through Hadoop's file systems."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pyspark.sql import SparkSession

COMPRESSED = (".gz", ".bz2", ".deflate", ".zst", ".lz4", ".snappy")


@dataclass(frozen=True)
class File:
    path: str
    size: int
    modified: float
    is_folder: bool

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        """The extension before that of any compression."""
        name = self.name.lower()
        name = name.rpartition(".")[0] if name.endswith(COMPRESSED) else name
        return name.rpartition(".")[2]

    @property
    def is_hidden(self) -> bool:
        return self.name.startswith(("_", "."))


class Files:
    def __init__(self, spark: SparkSession) -> None:
        self._hadoop: Any = spark._jvm.org.apache.hadoop  # type: ignore[union-attr]
        self._conf = spark._jsparkSession.sessionState().newHadoopConf()

    def find(self, pattern: str) -> list[File]:
        """What has this path, or else what matches it as a glob."""
        system, path = self._locate(pattern)
        found = [system.getFileStatus(path)] if system.exists(path) else system.globStatus(path)
        return [_file(status) for status in found or ()]

    def exists(self, name: str) -> bool:
        system, path = self._locate(name)
        return bool(system.exists(path))

    def children(self, folder: str) -> list[File]:
        system, path = self._locate(folder)
        return [_file(status) for status in system.listStatus(path)] if system.exists(path) else []

    def data_files(self, entries: list[File]) -> list[File]:
        """The files among and below the entries, without markers such as _SUCCESS."""
        found = []
        for entry in entries:
            below = [child for child in self.children(entry.path) if not child.is_hidden]
            found += self.data_files(below) if entry.is_folder else [entry]
        return sorted(found, key=lambda file: file.path)

    def head(self, file: File, size: int) -> bytes:
        with self._open(file) as stream:
            return bytes(stream.readNBytes(size))

    def tail(self, file: File, size: int) -> bytes:
        with self._open(file) as stream:
            if not file.name.lower().endswith(COMPRESSED):
                stream.seek(max(0, file.size - size))
            tail = b""
            while chunk := stream.readNBytes(1 << 22):
                tail = (tail + bytes(chunk))[-size:]
            return tail

    def delete(self, name: str) -> None:
        system, path = self._locate(name)
        system.delete(path, True)

    def rename(self, old: str, new: str) -> None:
        system, path = self._locate(old)
        if not system.rename(path, self._locate(new)[1]):
            raise OSError(f"{old} could not be renamed to {new}")

    def _locate(self, name: str) -> tuple[Any, Any]:
        path = self._hadoop.fs.Path(name)
        return path.getFileSystem(self._conf), path

    @contextmanager
    def _open(self, file: File) -> Iterator[Any]:
        system, path = self._locate(file.path)
        codec = self._hadoop.io.compress.CompressionCodecFactory(self._conf).getCodec(path)
        stream = codec.createInputStream(system.open(path)) if codec else system.open(path)
        try:
            yield stream
        finally:
            stream.close()


def _file(status: Any) -> File:
    modified = status.getModificationTime() / 1000
    return File(status.getPath().toString(), status.getLen(), modified, status.isDirectory())
