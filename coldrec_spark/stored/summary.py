"""What a run did: a row of the `runs` table, and the summary that a scheduler reads."""

from __future__ import annotations

import json
import re
import uuid
from dataclasses import asdict, dataclass, field
from datetime import UTC, date, datetime
from typing import Any

from coldrec_spark.settings.moments import epoch, moment_text
from coldrec_spark.stored.stamps import FORMAT_VERSION
from coldrec_spark.stored.tables import Table

PUBLISHED, REFUSED, FAILED, ROLLED_BACK = "published", "refused", "failed", "rolled_back"
UNFINISHED = "unfinished"
DOCUMENTS = ("config", "inputs", "counts", "seconds", "checks", "warnings", "versions", "model")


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
    as_of_time: datetime | None = None
    tag: str | None = None
    exit_status: int | None = None

    @staticmethod
    def of(job: str, mode: str, as_of: datetime, config: dict[str, Any]) -> RunSummary:
        # Arrow reads Spark's times as nanoseconds, so a mistyped year would block the whole table.
        moment = as_of if 1700 < as_of.year < 2200 else None
        return RunSummary(job, mode, as_of.date(), config, as_of_time=moment)

    @property
    def as_of_text(self) -> str:
        return self.as_of_in("UTC")

    def as_of_in(self, zone: str) -> str:
        if self.as_of_time is None:
            return self.as_of.isoformat()
        return moment_text(epoch(self.as_of_time), zone)

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=_iso, indent=2)

    def to_row(self) -> dict[str, Any]:
        row = asdict(self)
        return row | {name: json.dumps(row[name], default=_iso) for name in DOCUMENTS}

    @staticmethod
    def from_row(row: dict[str, Any]) -> RunSummary:
        return RunSummary(**row | {name: json.loads(row[name]) for name in DOCUMENTS})


def recent(runs: Table | None, limit: int, run_id: str | None = None) -> list[RunSummary]:
    """The latest first. Bound: an id for each run that the output has had."""
    if runs is None:
        return []
    latest = runs.head(2**31 - 1, ["run_id", "started"]).sort_by([("started", "descending")])
    rows = runs.matching(
        "run_id", [run_id] if run_id else latest["run_id"][: max(limit, 0)].to_pylist()
    )
    return [
        RunSummary.from_row(row) for row in rows.sort_by([("started", "descending")]).to_pylist()
    ]


def _iso(value: date) -> str:
    return value.isoformat()
