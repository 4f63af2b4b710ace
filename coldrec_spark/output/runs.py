"""The `runs` table: one row for each run, written as it starts and replaced as it ends."""

from __future__ import annotations

from datetime import UTC, datetime

import pyarrow as pa
from pyspark.sql import DataFrame

from coldrec_spark.columns import RUNS
from coldrec_spark.engine.frames import from_columns
from coldrec_spark.output.store import Store
from coldrec_spark.stored.summary import DOCUMENTS, RunSummary

_SCALARS = (
    "run_id string, job string, mode string, status string, as_of date, as_of_time timestamp, "
    "started timestamp, finished timestamp, error string, model_run_id string, format_version int, "
    "tag string, exit_status int"
)


def begin(store: Store, summary: RunSummary) -> None:
    """If the run dies, this row stays."""
    store.append(RUNS, _row(store, summary))


def end(store: Store, summary: RunSummary) -> None:
    summary.finished = datetime.now(UTC)
    store.replace_rows(RUNS, _row(store, summary), summary.run_id)


def _row(store: Store, summary: RunSummary) -> DataFrame:
    schema = ", ".join([_SCALARS, *(f"{name} string" for name in DOCUMENTS)])
    return from_columns(
        store.spark, {name: pa.array([value]) for name, value in summary.to_row().items()}, schema
    )
