"""Files wherever Spark can reach them.

On classic Spark, local files are read in this process and others through Hadoop. On Spark Connect
the paths are the server's, so each call is one task on its Python workers.
"""

from __future__ import annotations

import fnmatch
import pickle
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, TypeVar, cast

import pyarrow as pa
import pyarrow.parquet as pq

from coldrec_spark.engine.file_systems import (
    COMPRESSED,
    HADOOP_CODECS,
    ArrowSystem,
    File,
    FileSystem,
    HadoopSystem,
    as_uri,
    content,
    plain,
)
from coldrec_spark.engine.kind import is_connect
from coldrec_spark.errors import InputError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["Columns", "File", "Files", "as_uri", "plain", "unreadable"]

T = TypeVar("T")
Columns = tuple[tuple[str, str], ...]
_BYTES_AT_ONCE = 1 << 25


def unreadable(path: str, cause: str) -> InputError:
    if re.search(r"(?i)permission|denied|forbidden", cause):
        why = "permission is denied"
    else:
        why = "it is damaged, cut short, or not in the format that its name says"
    return InputError(f"the file {plain(path)} cannot be read: {why}.\n  {cause.strip()[:300]}")


class Files:
    def __init__(self, spark: SparkSession | None) -> None:
        """Without a session, for local files."""
        self._spark = spark

    def find(self, pattern: str) -> list[File]:
        """What has this path, or else what matches it as a glob."""
        return self._run(pattern, partial(_find, as_uri(pattern)))

    def exists(self, name: str) -> bool:
        uri = as_uri(name)
        return self._run(name, lambda system: system.status(uri) is not None)

    def children(self, folder: str) -> list[File]:
        """What a folder holds. Of a file, the file itself."""
        return self._run(folder, partial(_inside, as_uri(folder)))

    def contents(self, folders: Sequence[File]) -> list[File]:
        """The children of all these folders."""
        return [child for found in self._each(folders, _children) for child in found]

    def data_files(self, entries: list[File]) -> list[File]:
        """The files among and below the entries, without markers such as _SUCCESS."""
        found: list[File] = []
        while entries:
            found += [entry for entry in entries if not entry.is_folder]
            below = self.contents([entry for entry in entries if entry.is_folder])
            entries = [child for child in below if not child.is_hidden]
        return sorted(found, key=lambda file: file.path)

    def head(self, file: File, size: int) -> bytes:
        return next(self.heads([file], size))

    def heads(self, files: Sequence[File], size: int) -> Iterator[bytes]:
        """The first bytes of each file, decompressed. Bound: 32 MB are held at a time."""
        step = max(1, _BYTES_AT_ONCE // size)
        for at in range(0, len(files), step):
            yield from self._each(files[at : at + step], partial(_head, size))

    def tails(self, files: Sequence[File], size: int) -> list[bytes]:
        return self._each(files, partial(_tail, size))

    def parquet_columns(self, files: Sequence[File]) -> list[Columns]:
        """The name and the Arrow type of each file's columns."""
        return self._each(files, partial(_parquet_columns, {}))

    def delete(self, name: str) -> None:
        uri = as_uri(name)
        self._run(name, lambda system: system.delete(uri))

    def rename(self, old: str, new: str) -> None:
        uris = as_uri(old), as_uri(new)
        self._run(old, lambda system: system.rename(*uris))

    def _each(self, files: Sequence[File], look: Callable[[FileSystem, File], T]) -> list[T]:
        is_framed = any(file.name.endswith(HADOOP_CODECS) for file in files)
        return self._run(files[0].path, partial(_each, files, look), is_framed) if files else []

    def _run(self, path: str, work: Callable[[FileSystem], T], by_hadoop: bool = False) -> T:
        uri = as_uri(path)
        if self._spark is None:
            return work(ArrowSystem(uri))
        if is_connect(self._spark):
            return _on_the_server(self._spark, lambda: work(ArrowSystem(uri)))
        is_local = uri.startswith("file:") and not by_hadoop
        return work(ArrowSystem(uri) if is_local else HadoopSystem(self._spark, uri))


def _on_the_server(spark: SparkSession, work: Callable[[], T]) -> T:
    def task(_: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        outcome: object
        try:
            outcome = work()
        except (InputError, OSError) as error:
            outcome = error
        yield pa.record_batch({"outcome": [pickle.dumps(outcome)]})

    one_task = spark.range(1, numPartitions=1)
    found = pickle.loads(one_task.mapInArrow(task, "outcome binary").collect()[0][0])  # type: ignore[arg-type]
    if isinstance(found, Exception):
        raise found
    return cast(T, found)


def _each(
    files: Sequence[File], look: Callable[[FileSystem, File], T], system: FileSystem
) -> list[T]:
    def one(file: File) -> T:
        try:
            return look(system, file)
        except Exception as error:  # pyarrow, its codecs and Py4J share no narrower class
            cause = getattr(error, "java_exception", error)
            raise unreadable(file.path, str(cause).partition("\n")[0]) from None

    if system.threads == 1 or len(files) == 1:
        return [one(file) for file in files]
    with ThreadPoolExecutor(system.threads) as pool:
        return list(pool.map(one, files))


def _find(pattern: str, system: FileSystem) -> list[File]:
    if found := system.status(pattern):
        return [found]
    if choice := re.search(r"\{([^{}]*)\}", pattern):
        start, end = pattern[: choice.start()], pattern[choice.end() :]
        matches = {
            f for option in choice[1].split(",") for f in _find(start + option + end, system)
        }
    elif re.search(r"[*?\[\\]", pattern):
        folder, _, name = pattern.rstrip("/").rpartition("/")
        name = re.sub(r"\\(.)", r"[\1]", name.replace("[^", "[!"))
        parents = [file for file in _find(f"{folder}/", system) if file.is_folder]
        children = [child for parent in parents for child in system.children(parent.path)]
        matches = {child for child in children if fnmatch.fnmatchcase(child.name, name)}
    else:
        return []
    return sorted(matches, key=lambda file: file.path)


def _inside(path: str, system: FileSystem) -> list[File]:
    found = system.status(path)
    return [] if not found else system.children(path) if found.is_folder else [found]


def _children(system: FileSystem, folder: File) -> list[File]:
    return system.children(folder.path)


def _head(size: int, system: FileSystem, file: File) -> bytes:
    with content(system, file) as stream:
        return stream.read(size)


def _tail(size: int, system: FileSystem, file: File) -> bytes:
    with content(system, file) as stream:
        if not file.name.lower().endswith(COMPRESSED):
            stream.seek(max(0, file.size - size))
        tail = b""
        while chunk := stream.read(1 << 22):
            tail = (tail + chunk)[-size:]
        return tail


def _parquet_columns(seen: dict[Columns, Columns], system: FileSystem, file: File) -> Columns:
    with system.open(file) as stream:
        columns = tuple((field.name, str(field.type)) for field in pq.read_schema(stream))
    return seen.setdefault(columns, columns)  # thousands of files share one copy
