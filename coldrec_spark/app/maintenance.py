"""Looking after an output: rollback, retention, and erasing a user."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime, timedelta
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from coldrec_spark.app import jobs
from coldrec_spark.app.config import Config
from coldrec_spark.app.inputs import Inputs
from coldrec_spark.app.loading import Loaded
from coldrec_spark.core import columns
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.settings import DAY
from coldrec_spark.engine.files import Files
from coldrec_spark.tables import publishing, runs
from coldrec_spark.tables.runs import RunSummary
from coldrec_spark.tables.store import Stamp, Store

CHECKPOINT_DAYS = 2
CLEAN_EVERY_DAYS = 7
WITH_USER_IDS = (columns.USER_RECOMMENDATIONS, columns.RATING_PREDICTIONS)


def without_blocked(lists: DataFrame, inputs: Inputs, config: Config) -> DataFrame:
    """Published lists without today's blocked items, and with the ranks closed up."""
    key = columns.LIST_KEYS[columns.LISTS[config.job]]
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
    lists, model = columns.LISTS[config.job], columns.MODELS[config.job]
    chosen = _earlier(store.stamps(lists), run_id, store.where(lists))
    recorded = runs.recent(store, 1, chosen.run_id)
    model_run_id = recorded[0].model_run_id if recorded else chosen.run_id
    tables = {}
    for name in columns.PUBLISHED:
        wanted = model_run_id if name == model else chosen.run_id
        # After an erasure, the latest copy of a run's table is the only one with files.
        copies = [stamp for stamp in store.stamps(name) if stamp.run_id == wanted]
        whole = [stamp for stamp in copies if stamp.action != "rollback"] or copies
        if whole:
            tables[name] = _whole_version(store, name, whole[0])
    tables[lists] = without_blocked(tables[lists], inputs, config)
    summary = RunSummary(config.job, "rollback", date.fromisoformat(chosen.as_of), loaded.written)
    summary.versions = publishing.publish(
        store, tables, chosen.run_id, chosen.as_of, True, "rollback"
    )
    summary.status, summary.model_run_id = runs.ROLLED_BACK, model_run_id
    summary.model = {"restored_run_id": chosen.run_id}
    runs.record(store, summary)
    return summary


def _earlier(stamps: list[Stamp], run_id: str | None, where: str) -> Stamp:
    published = [stamp for stamp in stamps if stamp.action == "run"]
    if run_id is None and stamps:
        live = [stamp.version for stamp in published if stamp.run_id == stamps[0].run_id]
        published = [stamp for stamp in published if live and stamp.version < live[0]]
    found = [stamp for stamp in published if run_id in (None, stamp.run_id)]
    if not found:
        what = f"no run {run_id}" if run_id else "no earlier run"
        raise InputError(f"{where} has {what} within its retention. `coldrec runs` lists the runs.")
    return found[0]


def _whole_version(store: Store, name: str, stamp: Stamp) -> DataFrame:
    gone = InputError(
        f"The files of run {stamp.run_id} in {store.where(name)} have been cleaned up or erased."
    )
    try:
        frame = store.read(name, stamp.version)
        files = Files(store.spark)
        is_whole = all(files.exists(unquote(path)) for path in frame.inputFiles())
    except Exception as error:
        if "DELTA_" not in str(error):
            raise
        raise gone from error
    if not is_whole:
        raise gone
    return frame


def clean(store: Store, config: Config) -> None:
    """Delete the files of runs beyond the retention, and checkpoints that killed runs left."""
    _clean_checkpoints(store.spark, config, CHECKPOINT_DAYS)
    for name in columns.PUBLISHED:
        if store.exists(name):
            kept = f"'interval {store.retention_days + 1} days'"
            store.spark.sql(
                f"ALTER TABLE {store.sql_name(name)} SET TBLPROPERTIES "
                f"(delta.deletedFileRetentionDuration = {kept}, "
                f"delta.logRetentionDuration = {kept})"
            )
            store.delta(name).vacuum()


def clean_if_due(store: Store, config: Config, now: datetime | None = None) -> bool:
    """Listing a table's files is slow, so a run does it once a week at the most."""
    _clean_checkpoints(store.spark, config, CHECKPOINT_DAYS)
    now, commits = now or datetime.now(), store.history(columns.LISTS[config.job])
    recent = [what for _, what, when, _ in commits if now - when < timedelta(CLEAN_EVERY_DAYS)]
    is_old = bool(commits) and now - commits[-1][2] > timedelta(store.retention_days)
    if is_due := is_old and "SET TBLPROPERTIES" not in recent:
        clean(store, config)
    return is_due


def erase(config: Config, user_ids: list[str]) -> dict[str, int]:
    """Remove users from the output, history included. Returns the rows removed from each table."""
    _, store = jobs.start(config)
    removed = {}
    for name in (*WITH_USER_IDS, columns.REJECTED_ROWS):
        if not store.exists(name):
            continue
        frame, stamp = store.read(name), store.stamp(name)
        if name == columns.REJECTED_ROWS:
            theirs = F.exists(F.lit(user_ids), lambda user: F.col("row").contains(user))
        else:
            theirs = F.col("user_id").isin(user_ids)
        removed[name] = frame.where(theirs).count()
        # DELETE would write the ids into the log, as its predicate.
        ticket = publishing.next_ticket([stamp] if stamp else [])
        stamp = replace(stamp or Stamp("", "", 0), ticket=ticket, action="erase")
        store.overwrite(name, frame.where(~theirs), stamp)
        with _property(
            store.spark, "spark.databricks.delta.retentionDurationCheck.enabled", "false"
        ):
            store.delta(name).vacuum(0)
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


@contextmanager
def _property(spark: SparkSession, key: str, value: str) -> Iterator[None]:
    before = spark.conf.get(key)
    spark.conf.set(key, value)
    try:
        yield
    finally:
        spark.conf.set(key, str(before))
