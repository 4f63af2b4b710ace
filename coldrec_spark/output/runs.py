"""The `runs` table: one row for each run, written as it starts and replaced as it ends."""

from __future__ import annotations

from datetime import UTC, datetime

import pyarrow as pa

from coldrec_spark.columns import RUNS
from coldrec_spark.engine.frames import table_maker
from coldrec_spark.output.store import Store
from coldrec_spark.stored.summary import DOCUMENTS, RunSummary

_SCALARS = (
    "run_id string, job string, mode string, status string, as_of date, as_of_time timestamp, "
    "started timestamp, finished timestamp, error string, model_run_id string, format_version int, "
    "tag string, exit_status int"
)


def begin(store: Store, summary: RunSummary) -> None:
    """If the run dies, this row stays."""
    store.append(RUNS, store.spark.createDataFrame(_row(summary)))


def end(store: Store, summary: RunSummary) -> None:
    summary.finished = datetime.now(UTC)
    store.replace_row(RUNS, _row(summary), summary.run_id)


def _row(summary: RunSummary) -> pa.Table:
    schema = ", ".join([_SCALARS, *(f"{name} string" for name in DOCUMENTS)])
    return table_maker(schema)({name: [value] for name, value in summary.to_row().items()})
