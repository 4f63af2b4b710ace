"""The `runs` table: one row for each run, written as it starts and replaced as it ends."""

from __future__ import annotations

from datetime import UTC, datetime

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.columns import RUNS
from coldrec_spark.engine.frames import from_columns
from coldrec_spark.tables.store import Store
from coldrec_spark.tables.summary import DOCUMENTS, PUBLISHED, RunSummary

_SCALARS = (
    "run_id string, job string, mode string, status string, as_of date, started timestamp, "
    "finished timestamp, error string, model_run_id string, format_version int"
)


def begin(store: Store, summary: RunSummary) -> None:
    """If the run dies, this row stays."""
    store.append(RUNS, _row(store, summary))


def end(store: Store, summary: RunSummary) -> None:
    summary.finished = datetime.now(UTC)
    store.replace_rows(RUNS, _row(store, summary), summary.run_id)


def recent(store: Store, limit: int, run_id: str | None = None) -> list[RunSummary]:
    """The latest runs first. Bound: `limit`."""
    if (runs := store.find(RUNS)) is None:
        return []
    runs = runs.where(F.col("run_id") == run_id) if run_id else runs
    rows = runs.orderBy(F.desc("started")).limit(limit).toArrow().to_pylist()
    return [RunSummary.from_row(row) for row in rows]


def latest_published(store: Store) -> str | None:
    runs = store.find(RUNS)
    row = runs and runs.where(F.col("status") == PUBLISHED).orderBy(F.desc("started")).first()
    return row["run_id"] if row else None


def _row(store: Store, summary: RunSummary) -> DataFrame:
    row = summary.to_row()
    schema = ", ".join([_SCALARS, *(f"{name} string" for name in DOCUMENTS)])
    return from_columns(store.spark, {n: pa.array([v]) for n, v in row.items()}, schema)
