"""What it takes to read an output. delta-rs and Spark both provide it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.stored.stamps import Stamp


class Commit(NamedTuple):
    version: int
    operation: str
    is_append: bool
    time: float
    """In epoch seconds."""
    stamp: Stamp | None


class Rows(Protocol):
    @property
    def names(self) -> list[str]: ...

    def matching(
        self, column: str, values: Sequence[str], columns: list[str] | None = None
    ) -> pa.Table:
        """The rows with one of these values. The caller bounds them."""


class Table(Rows, Protocol):
    """One version of a table."""

    @property
    def stamp(self) -> Stamp | None:
        """The one in its schema."""

    def head(self, count: int, columns: list[str] | None = None) -> pa.Table: ...


T_co = TypeVar("T_co", bound=Table, covariant=True)


class Tables(Protocol[T_co]):
    def where(self, name: str) -> str: ...

    def find(self, name: str, version: int | None = None) -> T_co | None:
        """None if there is no such table, or if that version's log or files are gone."""

    def history(self, name: str) -> list[Commit]:
        """The latest commit first. Bound: the log's retention."""


@dataclass(frozen=True)
class RowsInMemory:
    rows: pa.Table

    @property
    def names(self) -> list[str]:
        return list(self.rows.column_names)

    def matching(
        self, column: str, values: Sequence[str], columns: list[str] | None = None
    ) -> pa.Table:
        found = self.rows.filter(pc.is_in(self.rows[column], pa.array(values, pa.string())))
        return found.select(columns or self.names)
