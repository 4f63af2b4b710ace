"""The few operations on files that the rest is built from, through pyarrow and through Hadoop.

A path here is a URI without percent-encoding, as Hadoop takes it.
"""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol, cast

import pyarrow as pa
from pyarrow import fs

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

CODECS = {".gz": "gzip", ".deflate": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
HADOOP_CODECS = (".lz4", ".snappy")  # framed in a way that only Hadoop reads
COMPRESSED = (*CODECS, *HADOOP_CODECS)
_URI = re.compile(r"(\w[\w+.-]+):(?://([^/]*)|(?=/))(.*)", re.DOTALL)


def as_uri(path: str) -> str:
    """A path without a scheme is a local file, whatever Hadoop's `fs.defaultFS` says."""
    if not (uri := _URI.fullmatch(path)):
        return f"file://{os.path.abspath(path)}"
    return f"file://{uri[3]}" if uri[1] == "file" else path


def plain(path: str) -> str:
    """A path as a message shows it."""
    return as_uri(path).removeprefix("file://")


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
    def folder(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def suffix(self) -> str:
        """The extension before that of any compression."""
        name = self.name.lower()
        name = name.rpartition(".")[0] if name.endswith(COMPRESSED) else name
        return name.rpartition(".")[2]

    @property
    def is_hidden(self) -> bool:
        """Spark skips these."""
        is_marker = self.name.startswith("_") and "=" not in self.name
        return is_marker or self.name.startswith(".") or self.name.endswith("._COPYING_")


class FileSystem(Protocol):
    threads: int

    def status(self, path: str) -> File | None: ...
    def children(self, folder: str) -> list[File]: ...
    def open(self, file: File) -> BinaryIO: ...
    def unframed(self, file: File) -> BinaryIO: ...
    def delete(self, path: str) -> None: ...
    def rename(self, old: str, new: str) -> None: ...


@contextmanager
def content(system: FileSystem, file: File) -> Iterator[BinaryIO]:
    """The file's bytes, decompressed as its name says."""
    ending = os.path.splitext(file.name)[1].lower()
    with closing(system.unframed(file) if ending in HADOOP_CODECS else system.open(file)) as stream:
        yield pa.CompressedInputStream(stream, CODECS[ending]) if ending in CODECS else stream


class ArrowSystem:
    def __init__(self, uri: str) -> None:
        scheme, host = cast(re.Match[str], _URI.fullmatch(uri)).group(1, 2)
        self._prefix = f"{scheme}://{host or ''}"
        self.threads = 1 if scheme == "file" else 16
        if scheme == "file":
            self._system, self._root = fs.LocalFileSystem(), ""
        else:
            self._system, root = fs.FileSystem.from_uri(re.sub("^s3[an]:", "s3:", self._prefix))
            self._root = root.rstrip("/")  # a bucket, which pyarrow counts as part of the path

    def status(self, path: str) -> File | None:
        info = self._system.get_file_info(self._own(path))
        return None if info.type == fs.FileType.NotFound else self._file(info)

    def children(self, folder: str) -> list[File]:
        found = self._system.get_file_info(fs.FileSelector(self._own(folder)))
        return [self._file(info) for info in found]

    def open(self, file: File) -> BinaryIO:
        return cast(BinaryIO, self._system.open_input_file(self._own(file.path)))

    def unframed(self, file: File) -> BinaryIO:
        raise OSError("on Spark Connect, text must be compressed with gzip, bzip2 or zstd")

    def delete(self, path: str) -> None:
        folder, _, name = path.rstrip("/").rpartition("/")
        # Hadoop would hold the next file of this name to the old checksum.
        for found in filter(None, map(self.status, (path, f"{folder}/.{name}.crc"))):
            remove = self._system.delete_dir if found.is_folder else self._system.delete_file
            remove(self._own(found.path))

    def rename(self, old: str, new: str) -> None:
        if self._root and (found := self.status(old)) and found.is_folder:
            for child in self.children(old):  # an object store has no folders to move
                self.rename(child.path, f"{new}/{child.name}")
            self.delete(old)
        else:
            self._system.move(self._own(old), self._own(new))

    def _own(self, path: str) -> str:
        return (self._root + path.removeprefix(self._prefix)).rstrip("/") or "/"

    def _file(self, info: fs.FileInfo) -> File:
        path = self._prefix + info.path.removeprefix(self._root)
        is_folder = info.type == fs.FileType.Directory
        return File(path, info.size or 0, (info.mtime_ns or 0) / 1e9, is_folder)


class HadoopSystem:
    """Hadoop's file systems, which use the session's own credentials and connectors.

    Each call crosses to the JVM.
    """

    threads = 8

    def __init__(self, spark: SparkSession, uri: str) -> None:
        hadoop: Any = spark._jvm.org.apache.hadoop  # type: ignore[union-attr]
        conf = spark._jsparkSession.sessionState().newHadoopConf()
        self._path = hadoop.fs.Path
        self._system = self._path(uri).getFileSystem(conf)
        self._codecs = hadoop.io.compress.CompressionCodecFactory(conf)

    def status(self, path: str) -> File | None:
        own = self._path(path)
        return self._file(self._system.getFileStatus(own)) if self._system.exists(own) else None

    def children(self, folder: str) -> list[File]:
        return [self._file(status) for status in self._system.listStatus(self._path(folder))]

    def open(self, file: File) -> BinaryIO:
        return cast(BinaryIO, _JavaStream(self._system.open(self._path(file.path)), file.size))

    def unframed(self, file: File) -> BinaryIO:
        path = self._path(file.path)
        stream = self._codecs.getCodec(path).createInputStream(self._system.open(path))
        return cast(BinaryIO, _JavaStream(stream, file.size))

    def delete(self, path: str) -> None:
        self._system.delete(self._path(path), True)

    def rename(self, old: str, new: str) -> None:
        if not self._system.rename(self._path(old), self._path(new)):
            raise OSError(f"{old} could not be renamed to {new}")

    @staticmethod
    def _file(status: Any) -> File:
        modified = status.getModificationTime() / 1000
        return File(status.getPath().toString(), status.getLen(), modified, status.isDirectory())


class _JavaStream(io.RawIOBase):
    def __init__(self, stream: Any, size: int) -> None:
        self._stream, self._size, self._at = stream, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        if self._at < self._size:  # Hadoop refuses to seek to the end
            self._stream.seek(self._at)
        return self._at

    def read(self, size: int = -1) -> bytes:
        found = bytes(self._stream.readNBytes(size))
        self._at += len(found)
        return found

    def close(self) -> None:
        if not self.closed:
            self._stream.close()
        super().close()
