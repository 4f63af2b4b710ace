"""Looking after an output: rollback, cleaning, and erasing a user."""

from __future__ import annotations

import time
from dataclasses import replace
from datetime import date

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from coldrec_spark.app import jobs
from coldrec_spark.app.config import Config
from coldrec_spark.app.inputs import Inputs
from coldrec_spark.app.loading import Loaded
from coldrec_spark.core import columns
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.settings import DAY
from coldrec_spark.core.stamps import FORMAT_VERSION
from coldrec_spark.engine.files import Files
from coldrec_spark.tables import erasure, lineage, publishing, retention, runs
from coldrec_spark.tables.runs import RunSummary
from coldrec_spark.tables.store import Store

CHECKPOINT_DAYS = 2


def without_blocked(lists: DataFrame, table: str, inputs: Inputs, config: Config) -> DataFrame:
    """Published lists without today's blocked items, and with the ranks closed up."""
    key = columns.LIST_KEYS[table]
    blocked = inputs.rule_tables({"blocked": config.rules.blocked}, key).blocked
    if blocked is None:
        return lists
    rank = F.row_number().over(Window.partitionBy(key).orderBy("rank"))
    return (
        lists.join(blocked, "item_id", "left_anti").withColumn("rank", rank).select(*lists.columns)
    )


def rollback(loaded: Loaded, run_id: str | None = None) -> RunSummary:
    """Publish again the tables of a run: by default, of the one before the live one."""
    config = loaded.config
    inputs, store = jobs.start(config)
    model = columns.MODELS[config.job]
    chosen = lineage.earlier_run(store, config.job, run_id)
    found = {
        name: lineage.model_of(store, name, str(chosen.model_run_id))
        if name == model
        else lineage.rows_of(store, name, chosen.run_id)
        for name in columns.REPLACED[config.job]
    }
    if found[model] is None and chosen.model_run_id == chosen.run_id:
        raise InputError(f"The model of run {chosen.run_id} has been cleaned up or erased.")
    tables = {name: frame.drop("run_id") for name, frame in found.items() if frame is not None}
    for name in tables.keys() & columns.LIST_KEYS:
        tables[name] = without_blocked(tables[name], name, inputs, config)
    as_of = date.fromisoformat(chosen.as_of) if chosen.as_of else config.as_of
    summary = RunSummary(config.job, "rollback", as_of, loaded.written)
    summary.model_run_id, summary.model = chosen.model_run_id, {"restored_run_id": chosen.run_id}
    runs.begin(store, summary)
    stamp = replace(chosen, action="rollback", format_version=FORMAT_VERSION)
    summary.versions = publishing.publish(store, config.job, tables, stamp, allow_backfill=True)
    summary.status = runs.ROLLED_BACK
    runs.end(store, summary)
    return summary


def clean(store: Store, config: Config, only_if_due: bool = False) -> None:
    """Delete the files of runs beyond the retention, and checkpoints that killed runs left."""
    _clean_checkpoints(store.spark, config, CHECKPOINT_DAYS)
    if not only_if_due or retention.is_due(store):
        retention.clean(store, config.job)


def erase(config: Config, user_ids: list[str]) -> dict[str, int]:
    _, store = jobs.start(config)
    removed = erasure.erase(store, user_ids)
    _clean_checkpoints(store.spark, config, 0)
    return removed


def _clean_checkpoints(spark: SparkSession, config: Config, days: int) -> None:
    if root := jobs.checkpoint_root(spark, config):
        files = Files(spark)
        for folder in files.children(root):
            # A folder's name says when its run started; object stores keep no time for it.
            if (
                folder.name.startswith("coldrec-")
                and time.time() - runs.started(folder.name[8:]) >= days * DAY
            ):
                files.delete(folder.path)
