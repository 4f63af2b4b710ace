"""An output's tables through delta-rs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, TableNotFoundError
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

from coldrec_spark.core.errors import InputError
from coldrec_spark.core.stamps import STAMP_KEY, Stamp


@dataclass(frozen=True)
class Table:
    """One version of a table."""

    delta: DeltaTable
    where: str
    folder: str | None
    """Of a local table."""

    def _dataset(self) -> ds.Dataset:
        """Through delta-rs's file system, Arrow's threads can abort Python as it exits."""
        local = self.folder and SubTreeFileSystem(self.folder, LocalFileSystem())
        return self.delta.to_pyarrow_dataset(filesystem=local)

    @property
    def stamp(self) -> Stamp | None:
        """Format 1 has none."""
        found = [
            one.metadata.get(STAMP_KEY)
            for one in self.delta.schema().fields
            if one.name == "run_id"
        ]
        return Stamp.parse(next(iter(found), None), self.where)

    @property
    def run_id(self) -> str | None:
        if stamp := self.stamp:
            return stamp.run_id
        with _reading(self.where):
            first = self._dataset().head(1, ["run_id"])
        return next(iter(first["run_id"].to_pylist()), None)

    @property
    def names(self) -> list[str]:
        return [one.name for one in self.delta.schema().fields]

    def rows(
        self, where: pc.Expression | None = None, columns: list[str] | None = None
    ) -> pa.Table:
        with _reading(self.where):
            return self._dataset().to_table(columns, where)

    def matching(self, column: str, values: Sequence[str]) -> pa.Table:
        """Of a row group without any of these values, only the one column is read."""
        with _reading(self.where):
            dataset, wanted = self._dataset(), pa.array(values, pa.string())
            found = [dataset.schema.empty_table()]
            for file in dataset.get_fragments():
                for group in file.split_by_row_group():
                    keys = group.to_table(columns=[column])[column]
                    if len(places := pc.indices_nonzero(pc.is_in(keys, wanted))):
                        found.append(group.scanner(dataset.schema).take(places))
            return pa.concat_tables(found)

    def count(self) -> int:
        with _reading(self.where):
            return int(self._dataset().count_rows())


@dataclass(frozen=True)
class Tables:
    path: str
    storage_options: Mapping[str, str] | None = None

    def find(self, name: str, version: int | None = None) -> Table | None:
        where = f"{self.path.rstrip('/')}/{name}"
        uri = re.sub(r"^file:/+", "/", re.sub(r"^s3[an]:", "s3:", where))
        folder = None if "://" in uri else os.path.abspath(uri)
        if folder and not os.path.isdir(f"{folder}/_delta_log"):
            return None
        with _reading(where):
            try:
                delta = DeltaTable(uri, version, dict(self.storage_options or {}))
                return Table(delta, where, folder)
            except TableNotFoundError:
                return None

    def of_run(self, name: str, run_id: str) -> Table | None:
        """A run that is publishing now, or died doing so, has replaced the table already."""
        latest = self.find(name)
        if latest is None or (latest.stamp and latest.stamp.run_id == run_id):
            return latest
        for version in reversed(range(latest.delta.version())):
            try:
                table = self.find(name, version)
            except InputError:  # the log's cleanup has come this far
                return None
            if table and table.stamp and table.stamp.run_id == run_id:
                return table
        return None


@contextmanager
def _reading(where: str) -> Iterator[None]:
    try:
        yield
    except (DeltaError, OSError, pa.ArrowInvalid) as error:
        raise InputError(f"{where} cannot be read: {str(error).strip().splitlines()[0]}") from error
