"""An output's tables through delta-rs, without Spark."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, TableNotFoundError
from deltalake.fs import DeltaStorageHandler
from pyarrow.fs import LocalFileSystem, PyFileSystem, SubTreeFileSystem

from coldrec_spark.errors import ColdrecError, InputError
from coldrec_spark.stored.stamps import STAMP_KEY, Stamp
from coldrec_spark.stored.tables import Commit

_FEATURES_OF_PLAIN_FILES = {"vacuumProtocolCheck", "v2Checkpoint", "timestampNtz"}
"""With these reader features, a table's rows are still those of its Parquet files."""
_runtime_process: int | None = None
"""The process in which delta-rs started its threads."""


class ForkedError(ColdrecError):
    """delta-rs cannot work here, since it was used before this process was forked."""


@dataclass(frozen=True)
class PlainTable:
    delta: DeltaTable
    where: str
    folder: str | None
    """That of a local table."""
    storage_options: Mapping[str, str] | None = None

    @cached_property
    def _dataset(self) -> ds.Dataset:
        """Through delta-rs's file system, Arrow's threads can abort Python as it exits."""
        local = self.folder and SubTreeFileSystem(self.folder, LocalFileSystem())
        features = {*(self.delta.protocol().reader_features or ())}
        mapping = self.delta.metadata().configuration.get("delta.columnMapping.mode", "none")
        if (
            "vacuumProtocolCheck" not in features
            or features - _FEATURES_OF_PLAIN_FILES
            or mapping != "none"
            or self.delta.metadata().partition_columns
        ):
            return self.delta.to_pyarrow_dataset(filesystem=local)
        # delta-rs refuses this feature, though it asks nothing of a reader.
        system = local or PyFileSystem(
            DeltaStorageHandler(self.delta.table_uri, dict(self.storage_options or {}))
        )
        schema = pa.schema(self.delta.schema().to_arrow())
        return ds.FileSystemDataset.from_paths(self.files, schema, ds.ParquetFileFormat(), system)

    @property
    def files(self) -> list[str]:
        """The paths of this version's files within the table's folder."""
        if not self.delta.file_uris():
            return []
        return [
            unquote(path) for path in pa.table(self.delta.get_add_actions())["path"].to_pylist()
        ]

    @property
    def stamp(self) -> Stamp | None:
        found = (
            field.metadata.get(STAMP_KEY)
            for field in self.delta.schema().fields
            if field.name == "run_id"
        )
        return Stamp.parse(next(found, None), self.where)

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.delta.schema().fields]

    def head(self, count: int, columns: list[str] | None = None) -> pa.Table:
        with _reading(self.where):
            return self._dataset.head(count, columns)

    def matching(
        self, column: str, values: Sequence[str], columns: list[str] | None = None
    ) -> pa.Table:
        """Of a row group without any of these values, only the one column is read."""
        with _reading(self.where):
            schema, wanted = self._dataset.schema, pa.array(values, pa.string())
            found = [schema.empty_table().select(columns or schema.names)]
            for group in (
                group
                for file in self._dataset.get_fragments()
                for group in file.split_by_row_group()
            ):
                if pc.any(
                    is_wanted := pc.is_in(group.to_table(schema, columns=[column])[column], wanted)
                ).as_py():
                    rows = group.to_table(schema, columns=columns)
                    found.append(rows if pc.all(is_wanted).as_py() else rows.filter(is_wanted))
            return pa.concat_tables(found)

    def count(self) -> int:
        with _reading(self.where):
            return int(self._dataset.count_rows())


@dataclass(frozen=True)
class PlainTables:
    path: str
    storage_options: Mapping[str, str] | None = None

    def where(self, name: str) -> str:
        return f"{self.path.rstrip('/')}/{name}"

    def find(self, name: str, version: int | None = None) -> PlainTable | None:
        uri = _for_delta_rs(where := self.where(name))
        folder = None if "://" in uri else os.path.abspath(uri)
        if folder and not os.path.isdir(f"{folder}/_delta_log"):
            return None
        with _reading(where):
            try:
                delta = DeltaTable(uri, version, dict(self.storage_options or {}))
            except DeltaError as error:
                if version is None and not isinstance(error, TableNotFoundError):
                    raise
                return None
        table = PlainTable(delta, where, folder, self.storage_options)
        if folder and version is not None:
            with _reading(where):
                if not all(os.path.exists(f"{folder}/{path}") for path in table.files):
                    return None
        return table

    def history(self, name: str) -> list[Commit]:
        if (table := self.find(name)) is None:
            return []
        with _reading(table.where):
            commits = table.delta.history()
        return [
            Commit(
                commit["version"],
                commit["operation"],
                commit.get("operationParameters", {}).get("mode") == "Append",
                commit["timestamp"] / 1000,
                Stamp.parse(commit.get("userMetadata"), table.where),
            )
            for commit in commits
        ]


def _for_delta_rs(where: str) -> str:
    if where.startswith("dbfs:") and not os.path.isdir("/dbfs"):
        raise InputError(
            f"{where} can be read without Spark only where /dbfs is mounted: give the storage's "
            "own URI."
        )
    for theirs, ours in (
        ("s3[an]:", "s3:"),
        ("file:/+", "/"),
        ("dbfs:/+", "/dbfs/"),
        (r"(\w[\w+.-]+):/(?!/)", r"\1:///"),
    ):
        where = re.sub(f"^{theirs}", ours, where)
    return where


@contextmanager
def _reading(where: str) -> Iterator[None]:
    global _runtime_process
    forked = ForkedError(f"{where} cannot be read in a process that was forked after using Delta.")
    if _runtime_process not in (None, os.getpid()):
        raise forked
    try:
        yield
    except (DeltaError, OSError, pa.ArrowInvalid) as error:
        raise InputError(f"{where} cannot be read: {str(error).strip().splitlines()[0]}") from error
    except BaseException as error:
        # The caller may have used delta-rs before the fork. Its panic has no class to import.
        if "Forked process detected" not in str(error):
            raise
        _runtime_process = os.getppid()
        raise forked from None
    finally:
        _runtime_process = _runtime_process or os.getpid()
