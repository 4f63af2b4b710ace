"""The `runs` table: one row for each run, written as it starts and replaced as it ends."""

from __future__ import annotations

import json
import re
import uuid
from dataclasses import asdict, dataclass, field
from datetime import UTC, date, datetime
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.columns import RUNS
from coldrec_spark.core.stamps import FORMAT_VERSION
from coldrec_spark.engine.frames import from_columns
from coldrec_spark.tables.store import Store

PUBLISHED, REFUSED, FAILED, ROLLED_BACK = "published", "refused", "failed", "rolled_back"
UNFINISHED = "unfinished"
_SCALARS = (
    "run_id string, job string, mode string, status string, as_of date, started timestamp, "
    "finished timestamp, error string, model_run_id string, format_version int"
)
_DOCUMENTS = ("config", "inputs", "counts", "seconds", "checks", "warnings", "versions", "model")


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}"


def started(run_id: str) -> float:
    """When a run started, in epoch seconds. What is no run's id never started."""
    if not re.fullmatch(r"\d{8}T\d{6}-[0-9a-f]{6}", run_id):
        return float("inf")
    return datetime.fromisoformat(f"{run_id[:15]}Z").timestamp()


@dataclass
class RunSummary:
    """What a run did. In the table, the mappings and lists are JSON text."""

    job: str
    mode: str
    as_of: date
    config: dict[str, Any]
    run_id: str = field(default_factory=new_run_id)
    status: str = UNFINISHED
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    finished: datetime | None = None
    error: str | None = None
    model_run_id: str | None = None
    format_version: int = FORMAT_VERSION
    inputs: dict[str, dict[str, Any]] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    checks: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    versions: dict[str, int] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=_iso, indent=2)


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
    return [
        RunSummary(**row | {name: json.loads(row[name]) for name in _DOCUMENTS}) for row in rows
    ]


def latest_published(store: Store) -> str | None:
    runs = store.find(RUNS)
    row = runs and runs.where(F.col("status") == PUBLISHED).orderBy(F.desc("started")).first()
    return row["run_id"] if row else None


def _row(store: Store, summary: RunSummary) -> DataFrame:
    row = asdict(summary)
    row |= {name: json.dumps(row[name], default=_iso) for name in _DOCUMENTS}
    schema = ", ".join([_SCALARS, *(f"{name} string" for name in _DOCUMENTS)])
    return from_columns(store.spark, {n: pa.array([v]) for n, v in row.items()}, schema)


def _iso(value: date) -> str:
    return value.isoformat()
