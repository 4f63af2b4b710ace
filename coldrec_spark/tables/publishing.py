"""Commit a run's tables, the lists last."""

from __future__ import annotations

import time
from collections.abc import Mapping

from pyspark.sql import DataFrame

from coldrec_spark.core.columns import PUBLISHED
from coldrec_spark.core.errors import GateError
from coldrec_spark.tables.store import Stamp, Store


def next_ticket(current: list[Stamp]) -> int:
    """The time in microseconds, or more if another machine's clock ran ahead."""
    return max([time.time_ns() // 1000, *(stamp.ticket + 1 for stamp in current)])


def refuse_backfill(current: list[Stamp], as_of: str) -> None:
    if newer := [stamp.as_of for stamp in current if stamp.as_of > as_of]:
        raise GateError(
            f"The published tables are of {max(newer)}, and this run is of {as_of}. "
            "To replace newer lists with older ones, set gates.allow_backfill=true."
        )


def publish(
    store: Store,
    tables: Mapping[str, DataFrame],
    run_id: str,
    as_of: str,
    allow_backfill: bool,
    action: str = "run",
) -> dict[str, int]:
    """Returns the version of each table. The frames have their `run_id` column already."""
    names = [name for name in PUBLISHED if name in tables]
    current = [stamp for name in names if (stamp := store.stamp(name))]
    if not allow_backfill:
        refuse_backfill(current, as_of)
    stamp = Stamp(run_id, as_of, next_ticket(current), action)
    return {name: store.overwrite(name, tables[name], stamp) for name in names}
