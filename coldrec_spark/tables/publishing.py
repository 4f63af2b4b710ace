"""Commit a run's tables. The commit of the lists is the one that makes the run live.

    model:   [old]  ->  [old, new]  ->  [old, new]  ->  [new]
    lists:   [old]  ->  [old]       ->  [new]       ->  [new]

Wherever a run dies, the latest version of the model's table holds the live lists' model. Putting
the new model in the old one's place would leave that to time travel, which cleaning takes away.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core import columns
from coldrec_spark.core.errors import GateError
from coldrec_spark.core.log import log
from coldrec_spark.core.stamps import Stamp
from coldrec_spark.engine.stages import stage
from coldrec_spark.engine.threads import side_by_side
from coldrec_spark.tables import lineage
from coldrec_spark.tables.store import Store


def with_next_ticket(stamp: Stamp, *current: Stamp | None) -> Stamp:
    """The time in microseconds, or more if another machine's clock ran ahead."""
    taken = [one.ticket + 2 for one in current if one]
    return replace(stamp, ticket=max([time.time_ns() // 1000, *taken]))


def refuse_backfill(live: Stamp | None, as_of: str) -> None:
    if live and live.as_of > as_of:
        raise GateError(
            f"The published tables are of {live.as_of}, and this run is of {as_of}. "
            "To replace newer lists with older ones, set gates.allow_backfill=true."
        )


@stage("publishing")
def publish(
    store: Store, job: str, tables: Mapping[str, DataFrame], stamp: Stamp, allow_backfill: bool
) -> dict[str, int]:
    """Returns the version of each table that it wrote. The frames have no `run_id` yet."""
    live, model, lists = lineage.live_run(store, job), columns.MODELS[job], columns.LISTS[job]
    if not allow_backfill:
        refuse_backfill(live, stamp.as_of)
    stamp = with_next_ticket(stamp, live)
    of_model = replace(stamp, run_id=str(stamp.model_run_id))
    others: set[str] = set()
    audiences = columns.ITEM_AUDIENCES
    if audiences in columns.REPLACED[job] and audiences not in tables:
        # An earlier run's audiences would go on being mailed, whatever today's rules say.
        earlier = store.find(audiences)
        if earlier is not None and columns.IDENTIFYING[audiences] <= set(earlier.columns):
            tables = {**tables, audiences: earlier.drop("run_id").limit(0)}
    commits = {
        name: partial(store.overwrite, name, _signed(tables[name], stamp), stamp)
        for name in sorted(tables.keys() - {model, lists})
    }
    if model in tables:
        held = _models_in(store, model)
        others = held - {of_model.run_id}
        if of_model.run_id not in held:
            commit = store.add if held else store.overwrite
            commits[model] = partial(commit, model, _signed(tables[model], of_model), of_model)
    versions = side_by_side(store.spark, commits)
    versions[lists] = store.overwrite(lists, _signed(tables[lists], stamp), stamp)
    if others:
        try:
            versions[model] = store.keep_only(model, replace(of_model, ticket=stamp.ticket + 1))
        except Exception as error:  # the run is live, and the next one tries again
            log.warning("Earlier models stay in %s: %s", model, str(error).partition("\n")[0])
    return versions


def save_model(store: Store, job: str, model: DataFrame, stamp: Stamp) -> None:
    table = columns.MODELS[job]
    stamp = with_next_ticket(stamp, lineage.live_run(store, job))
    store.overwrite(table, _signed(model, stamp), replace(stamp, action="save"))


def _signed(frame: DataFrame, stamp: Stamp) -> DataFrame:
    return frame.withColumn("run_id", F.lit(stamp.run_id))


def _models_in(store: Store, table: str) -> set[str]:
    """Bound: the live model, and one for each fit that has died since."""
    frame = store.find(table)
    if frame is None or not columns.IDENTIFYING[table] <= set(frame.columns):
        return set()
    return {row[0] for row in frame.where("part = 'header'").select("run_id").collect()}
