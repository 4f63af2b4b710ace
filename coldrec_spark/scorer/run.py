"""The live run of an output: its model and its snapshot."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.core import columns, snapshot
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.kernels.operands import Kernel
from coldrec_spark.core.stamps import Stamp
from coldrec_spark.core.stored import LIST_TYPES, Stored
from coldrec_spark.scorer.tables import Table, Tables

_STORED = ["part", "id", *LIST_TYPES]
_PART = pc.field("part")
_FIT_AGAIN = "Run the job once more with mode: fit, and the Scorer can load it."


@dataclass(frozen=True)
class Run:
    job: str
    stamp: Stamp
    _snapshot: Table
    _model: Table | None
    _kernel: Kernel | None

    @staticmethod
    def live_stamp(tables: Tables, job: str | None) -> tuple[str, Stamp]:
        jobs = [job] if job else list(columns.LISTS)
        found = {name: table for name in jobs if (table := tables.find(columns.LISTS[name]))}
        if not found:
            raise InputError(
                f"No run has published lists in {tables.path}: give a config's `output`."
            )
        if len(found) > 1:
            raise InputError(f"{tables.path} holds the jobs {list(found)}: choose one with job=.")
        ((job, lists),) = found.items()
        if lists.stamp is None:
            raise InputError(f"{tables.path} is of format 1. {_FIT_AGAIN}")
        return job, lists.stamp

    @staticmethod
    def of(tables: Tables, job: str, stamp: Stamp, kernel: Kernel | None) -> Run:
        if (table := tables.of_run(columns.SNAPSHOTS[job], stamp.run_id)) is None:
            raise InputError(f"The live run, {stamp.run_id}, has no snapshot. {_FIT_AGAIN}")
        return Run(job, stamp, table, tables.find(columns.MODELS[job]), kernel)

    @cached_property
    def facts(self) -> Stored:
        """The run's own settings and arrays."""
        found = self.stored("")
        assert found
        return found

    @property
    def kernel(self) -> Kernel:
        return self._kernel or cast(Kernel, self.facts.header["settings"]["engine"]["kernel"])

    def stored(self, prefix: str) -> Stored | None:
        is_its = pc.starts_with(_PART, prefix) if prefix else ~pc.match_substring(_PART, "/")
        rows = _unprefixed(
            self._snapshot.rows(is_its & pc.field("labels").is_valid(), _STORED), prefix
        )
        return Stored.from_rows(rows, self.job) if rows.num_rows else None

    def model(self, per_item: tuple[str, ...] = ()) -> Stored:
        stored = Stored.from_rows(self.model_rows(per_item, False), self.job)
        if stored.header["format_version"] == 1:
            raise InputError(f"The live model is of format 1. {_FIT_AGAIN}")
        return stored

    def model_rows(self, parts: tuple[str, ...], inside: bool = True) -> pa.Table:
        """The model's rows of these parts, or of all others."""
        prefix = snapshot.OF_MODEL if self.facts.header["has_model"] else ""
        chosen = _PART.isin(pa.array([prefix + part for part in parts], pa.string()))
        chosen = chosen if inside else ~chosen
        if prefix:
            return _unprefixed(
                self._snapshot.rows(chosen & pc.starts_with(_PART, prefix), _STORED), prefix
            )
        chosen &= pc.field("run_id") == self.stamp.model_run_id
        rows = None if self._model is None else self._model.rows(chosen, _STORED)
        if rows is None or not (inside or rows.num_rows):
            raise InputError(f"The model of run {self.stamp.model_run_id} is gone. {_FIT_AGAIN}")
        return rows

    def part(self, name: str) -> pa.Table:
        """`id` and the part's own columns."""
        if name not in self.facts.header["parts"]:
            return pa.table({"id": pa.array([], pa.string())})
        rows = self._snapshot.rows(name == _PART, ["id", name]).flatten()
        return rows.rename_columns([one.removeprefix(f"{name}.") for one in rows.column_names])

    def ids(self, part: str) -> list[str]:
        return list(self._snapshot.rows(part == _PART, ["id"])["id"].to_pylist())


def _unprefixed(rows: pa.Table, prefix: str) -> pa.Table:
    return rows.set_column(0, "part", pc.utf8_slice_codeunits(rows["part"], len(prefix)))
