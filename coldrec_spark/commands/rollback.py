"""`coldrec rollback`: publish again what an earlier run published, under today's rules."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark import columns
from coldrec_spark.commands import gating, published
from coldrec_spark.commands.context import Context
from coldrec_spark.commands.current_rules import CurrentRules
from coldrec_spark.engine.frames import together
from coldrec_spark.errors import InputError
from coldrec_spark.output import archive, gates, publishing, runs, stored_frames
from coldrec_spark.progress import warn
from coldrec_spark.settings.loading import Loaded
from coldrec_spark.settings.moments import moment_of
from coldrec_spark.stored import lineage, parts
from coldrec_spark.stored.summary import ROLLED_BACK, RunSummary


def rollback(loaded: Loaded, run_id: str | None, accepted: Collection[str]) -> RunSummary:
    """By default, to the run before the live one."""
    config, context = loaded.config, Context.of(loaded.config)
    store, job, fingerprint = context.store, config.job, published.fingerprint(config)
    chosen, live = archive.earlier_run(store, job, run_id), lineage.live_run(store, job)
    lists, model, snapshot = columns.LISTS[job], columns.MODELS[job], columns.SNAPSHOTS[job]
    found = {
        name: archive.rows_of(store, name, chosen.run_id)
        for name in columns.REPLACED[job]
        if name != model
    }
    tables = {name: rows for name, rows in found.items() if rows is not None}
    if table := lineage.model_of(store, job, str(chosen.model_run_id)):
        tables[model] = table.frame.where(F.col("run_id") == str(chosen.model_run_id))
    if lists not in tables or (table is None and chosen.model_run_id == chosen.run_id):
        raise InputError(f"The files of run {chosen.run_id} have been cleaned up.")
    with context.working():
        moment, before = max(config.moment, live.moment if live else 0), tables[lists]
        items = [
            rows.select("item_id") for name, rows in tables.items() if name in columns.LIST_KEYS
        ]
        items += (
            [
                tables[snapshot]
                .where(F.col("part") == parts.ITEM)
                .select(F.col("id").alias("item_id"))
            ]
            if snapshot in tables
            else []
        )
        today, had = CurrentRules.of(context, moment, together(*items)), _had(context, moment)
        tables |= {
            name: today.applied(name, rows, had)
            for name, rows in tables.items()
            if name in columns.LIST_KEYS
        }
        lost = gating.of_change(tables[lists], before, config.KEY, chosen.lists or 0, config.gates)[
            0
        ]
        sizes = {name: n for name, n in today.data.sizes.items() if name.startswith("rules.")}
        checks = [lost, *gates.check_shrinkage(sizes, chosen.rows or {}, config.gates)]
        opening = (
            "Not restored: today's inputs look wrong. Mend them, or name good ones with --set."
        )
        gates.enforce(gates.accepting(checks, accepted), opening)
        if snapshot in tables:
            kept = tables[snapshot].where(~F.col("part").isin(*stored_frames.RULE_PARTS))
            tables[snapshot] = together(
                kept,
                stored_frames.item_rows(parts.CURRENT, today.facts),
                *stored_frames.rule_rows(today.data),
            )
        summary = RunSummary.of(job, "rollback", moment_of(chosen.as_of_moment), loaded.written)
        summary.model_run_id = chosen.model_run_id
        summary.model = {"restored_run_id": chosen.run_id}
        runs.begin(store, summary)
        summary.versions = publishing.publish(
            store,
            job,
            tables,
            replace(chosen, action="rollback", rules=fingerprint),
            allow_backfill=True,
        )
    summary.status = ROLLED_BACK
    runs.end(store, summary)
    return summary


def _had(context: Context, moment: int) -> DataFrame | None:
    """`user_id, item_id`. A broken log may be the very reason for the rollback."""
    if context.config.KEY != "user_id":
        return None
    try:
        return context.job(context.inputs(as_of=moment_of(moment))).events.cells.where("hides")
    except InputError as error:
        warn(
            "What users have had since that run stays in their lists, as the log cannot be read: "
            f"{error}"
        )
        return None
