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
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

from coldrec_spark.errors import InputError
from coldrec_spark.stored.stamps import STAMP_KEY, Stamp
from coldrec_spark.stored.tables import Commit


@dataclass(frozen=True)
class PlainTable:
    delta: DeltaTable
    where: str
    folder: str | None
    """Of a local table."""

    @cached_property
    def _dataset(self) -> ds.Dataset:
        """Through delta-rs's file system, Arrow's threads can abort Python as it exits."""
        local = self.folder and SubTreeFileSystem(self.folder, LocalFileSystem())
        return self.delta.to_pyarrow_dataset(filesystem=local)

    @property
    def stamp(self) -> Stamp | None:
        found = (
            one.metadata.get(STAMP_KEY)
            for one in self.delta.schema().fields
            if one.name == "run_id"
        )
        return Stamp.parse(next(found, None), self.where)

    @property
    def names(self) -> list[str]:
        return [one.name for one in self.delta.schema().fields]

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
                one for file in self._dataset.get_fragments() for one in file.split_by_row_group()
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
        if folder and version is not None:
            names = (unquote(file.rpartition("/")[2]) for file in delta.file_uris())
            if not all(os.path.exists(f"{folder}/{name}") for name in names):
                return None
        return PlainTable(delta, where, folder)

    def history(self, name: str) -> list[Commit]:
        if (table := self.find(name)) is None:
            return []
        with _reading(table.where):
            commits = table.delta.history()
        return [
            Commit(
                one["version"],
                one["operation"],
                one.get("operationParameters", {}).get("mode") == "Append",
                one["timestamp"] / 1000,
                Stamp.parse(one.get("userMetadata"), table.where),
            )
            for one in commits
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
    try:
        yield
    except (DeltaError, OSError, pa.ArrowInvalid) as error:
        raise InputError(f"{where} cannot be read: {str(error).strip().splitlines()[0]}") from error
