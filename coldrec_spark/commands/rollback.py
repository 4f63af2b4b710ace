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
from coldrec_spark.commands.snapshot import column_names, rules_as_written, spark_only
from coldrec_spark.engine.frames import together
from coldrec_spark.errors import InputError
from coldrec_spark.model.rules.outgoing import RulesInForce
from coldrec_spark.output import archive, gates, publishing, runs, stored_frames
from coldrec_spark.output.store import Store
from coldrec_spark.pipeline.histories import events_of, scales_of
from coldrec_spark.progress import warn
from coldrec_spark.settings.loading import Loaded
from coldrec_spark.settings.moments import local_time, moment_of
from coldrec_spark.settings.rules import names_in
from coldrec_spark.stored import lineage, parts
from coldrec_spark.stored.amendment import Amendment
from coldrec_spark.stored.stamps import Stamp
from coldrec_spark.stored.summary import ROLLED_BACK, RunSummary

_REFUSAL = "Not restored: today's inputs look wrong. Mend them, or name good ones with --set."


def rollback(loaded: Loaded, run_id: str | None, accepted: Collection[str]) -> RunSummary:
    """Restore a run, by default the one before the live one."""
    config, context = loaded.config, Context.of(loaded.config)
    store, job, fingerprint = context.store, config.job, published.fingerprint(config)
    chosen, live = archive.earlier_run(store, job, run_id), lineage.live_run(store, job)
    lists, snapshot = columns.LISTS[job], columns.SNAPSHOTS[job]
    tables = _tables_of(store, job, chosen)
    with context.working():
        moment, before = max(config.moment, live.moment if live else 0), tables[lists]
        today = CurrentRules.of(context, moment, _items_in(tables, snapshot))
        checks = [*today.checks(before, [chosen, live] if live else [chosen], config.gates)]
        had = _had(context, moment)
        for name in tables.keys() & columns.LIST_KEYS.keys():
            tables[name] = today.applied(name, tables[name], had)
        lost, _ = gating.of_change(
            tables[lists], before, config.KEY, chosen.lists or 0, config.gates
        )
        gates.enforce(gates.accepting([lost, *checks], accepted), _REFUSAL)
        if snapshot in tables:
            tables[snapshot] = stored_frames.under_current_rules(
                tables[snapshot], _amendment(loaded, today), today.facts, today.data
            )
        tables |= stored_frames.user_rule_tables(store.spark, job, today.data)
        as_of = local_time(chosen.as_of_moment, config.timezone)
        summary = RunSummary.of(job, "rollback", as_of, loaded.written)
        summary.model_run_id = chosen.model_run_id
        summary.model = {"restored_run_id": chosen.run_id}
        runs.begin(store, summary)
        of_rules = {name: rows for name, rows in today.sizes.items() if name.startswith("rules.")}
        stamp = replace(
            chosen,
            action="rollback",
            rows={**(chosen.rows or {}), **of_rules},
            rules=fingerprint,
            pins_until=published.pins_until(today.data.pins, moment),
        )
        summary.versions = publishing.publish(store, job, tables, stamp, allow_backfill=True)
    summary.status = ROLLED_BACK
    runs.end(store, summary)
    return summary


def _tables_of(store: Store, job: str, run: Stamp) -> dict[str, DataFrame]:
    """What a run published, with the model that it used."""
    model, tables = columns.MODELS[job], {}
    for name in columns.REPLACED[job]:
        if (
            name not in (model, columns.USER_RULES.get(job))
            and (rows := archive.rows_of(store, name, run.run_id)) is not None
        ):
            tables[name] = rows
    if table := lineage.model_of(store, job, str(run.model_run_id)):
        tables[model] = table.frame.where(F.col("run_id") == str(run.model_run_id))
    if columns.LISTS[job] not in tables or (table is None and run.model_run_id == run.run_id):
        raise InputError(f"The files of run {run.run_id} have been cleaned up.")
    return tables


def _items_in(tables: dict[str, DataFrame], snapshot: str) -> DataFrame:
    """`item_id`: every item that the run knew."""
    items = [rows.select("item_id") for name, rows in tables.items() if name in columns.LIST_KEYS]
    if snapshot in tables:
        known = tables[snapshot].where(F.col("part") == parts.ITEM)
        items.append(known.select(F.col("id").alias("item_id")))
    return together(*items)


def _amendment(loaded: Loaded, today: CurrentRules) -> Amendment:
    settings, pins = today.settings, today.data.pins
    if pins and settings.KEY == "user_id":
        pins = pins.general()
    in_force = RulesInForce(rules_as_written(loaded, settings.rules), pins)
    return Amendment(
        in_force,
        settings.timezone,
        column_names(loaded),
        today.data.types,
        spark_only(today.data, settings),
        names_in(settings.variants),
    )


def _had(context: Context, moment: int) -> DataFrame | None:
    """`user_id, item_id`. A broken log may be the very reason for the rollback."""
    if context.config.KEY != "user_id":
        return None
    try:
        job = context.job(context.inputs(as_of=moment_of(moment)))
        return events_of(job, scales_of(job)).cells().where("hides")
    except InputError as error:
        warn(
            "What users have had since that run stays in their lists, as the log cannot be read: "
            f"{error}"
        )
        return None
