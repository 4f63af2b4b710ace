"""One run: read the inputs, call the job, check the gates, publish, and record what happened."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.app import jobs, maintenance
from coldrec_spark.app.config import Config
from coldrec_spark.app.inputs import Inputs
from coldrec_spark.app.loading import Loaded
from coldrec_spark.core import columns
from coldrec_spark.core.errors import ConfigError, GateError, InputError
from coldrec_spark.core.settings import epoch
from coldrec_spark.cross_domain.model import CrossDomainModel
from coldrec_spark.engine.work import log
from coldrec_spark.items.model import ItemModel
from coldrec_spark.ranking.rules import RuleSettings
from coldrec_spark.tables import gates, publishing, runs
from coldrec_spark.tables.runs import RunSummary
from coldrec_spark.tables.store import Stamp, Store

_MODELS: dict[str, Any] = {"items": ItemModel, "cross_domain": CrossDomainModel}


def run(loaded: Loaded, report: Callable[[RunSummary], None] | None = None) -> RunSummary:
    """`report` gets the summary however the run ends."""
    config = loaded.config
    summary = RunSummary(config.job, config.mode, config.as_of, loaded.written)
    inputs, store = jobs.start(config)
    work = inputs.work
    summary.counts, summary.seconds, summary.warnings = work.counts, work.seconds, work.warnings
    log.info("run %s: %s, %s, as of %s", summary.run_id, config.job, config.method, config.as_of)
    try:
        with jobs.checkpoints(work.spark, config, summary.run_id):
            _run(config, inputs, store, summary)
        summary.status = runs.PUBLISHED
        _best_effort("cleaned up after", lambda: maintenance.clean_if_due(store, config))
    except BaseException as error:
        summary.status = runs.REFUSED if isinstance(error, GateError) else runs.FAILED
        summary.error = loaded.secrets.hide(
            next(iter(str(error).strip().splitlines()), repr(error))
        )
        raise
    finally:
        summary.inputs = inputs.described()
        _best_effort("recorded", lambda: runs.record(store, summary))
        if report:
            report(summary)
    return summary


def _run(config: Config, inputs: Inputs, store: Store, summary: RunSummary) -> None:
    work, as_of = inputs.work, config.as_of.isoformat()
    with work.stage("earlier runs"):
        current = store.stamp(columns.LISTS[config.job])
    if current and not config.gates.allow_backfill:
        publishing.refuse_backfill([current], as_of)
    job: Any = jobs.read_job(inputs, config)
    _keep_rejected(inputs, store, summary.run_id)
    with work.stage("gates"):
        _enforce(inputs, summary, _check_inputs(config, inputs, store, current))

    if config.mode == "fit":
        model, summary.model_run_id = job.fit(), summary.run_id
    else:
        with work.stage("loading the model"):
            model, summary.model_run_id = _saved_model(config, store)
    summary.model = model.summary
    tables = job.tables(model)
    with work.stage("gates"):
        _enforce(inputs, summary, _check_results(config, tables, store, current, work.counts))

    with work.stage("publishing"):
        if config.mode == "fit":
            # Rules are today's business, not the model's, and their SQL may hold a secret.
            model = replace(
                model, settings=model.settings.model_copy(update={"rules": RuleSettings()})
            )
            tables[columns.MODELS[config.job]] = model.to_frame(work.spark)
        tables = {
            name: frame.withColumn("run_id", F.lit(summary.run_id))
            for name, frame in tables.items()
        }
        summary.versions = publishing.publish(
            store, tables, summary.run_id, as_of, config.gates.allow_backfill
        )


def _saved_model(config: Config, store: Store) -> tuple[Any, str]:
    source, table = replace(store, output=config.model or config.output), columns.MODELS[config.job]
    if (stamp := source.stamp(table)) is None:
        raise InputError(f"There is no model in {source.where(table)}: run with mode: fit first.")
    model = _MODELS[config.job].from_frame(source.read(table, stamp.version))
    today = config.job_settings()
    if changed := [
        n for n in model.FITTED_SETTINGS if getattr(model.settings, n) != getattr(today, n)
    ]:
        raise ConfigError(
            f"The model was fitted with other values of {', '.join(changed)}: "
            "fit again, or put them back."
        )
    return model, stamp.run_id


def _check_inputs(
    config: Config, inputs: Inputs, store: Store, current: Stamp | None
) -> list[gates.Check]:
    # An allowed backfill has fewer rows than the published run by its nature.
    is_comparable = current and current.as_of <= config.as_of.isoformat()
    before = runs.recent(store, 1, current.run_id) if current and is_comparable else []
    watched = {name: seen for name, seen in inputs.described().items() if name in inputs.watched}
    return gates.check_inputs(
        watched, before[0].inputs if before else {}, epoch(config.as_of), config.gates
    )


def _check_results(
    config: Config,
    tables: dict[str, DataFrame],
    store: Store,
    current: Stamp | None,
    counts: dict[str, int],
) -> list[gates.Check]:
    name = columns.LISTS[config.job]
    checks = gates.check_lists(tables[name], config.gates, counts, config.k)
    if columns.RATING_PREDICTIONS in tables:
        checks.append(gates.check_predictions(tables[columns.RATING_PREDICTIONS]))
    if current and counts["rows"]:
        before, key = store.read(name, current.version), columns.LIST_KEYS[name]
        checks.append(gates.check_change(tables[name], before, key, config.gates, counts["lists"]))
    return checks


def _enforce(inputs: Inputs, summary: RunSummary, checks: list[gates.Check]) -> None:
    summary.checks += map(asdict, checks)
    for check in checks:
        if check.outcome == "warned":
            inputs.work.warn(check.message)
    if refusals := [check.message for check in checks if check.outcome == "refused"]:
        raise GateError(f"Not published; the tables are as they were. {' '.join(refusals)}")


def _keep_rejected(inputs: Inputs, store: Store, run_id: str) -> None:
    frames = [
        seen.rejected.select(F.lit(run_id).alias("run_id"), F.lit(name).alias("input"), "*")
        for name, seen in inputs.seen.items()
        if seen.rejected is not None
    ]
    if frames:
        store.append(columns.REJECTED_ROWS, reduce(DataFrame.unionByName, frames))


def _best_effort(done: str, action: Callable[[], object]) -> None:
    """Book-keeping must neither hide the run's own error nor undo its success."""
    try:
        action()
    except Exception as error:
        log.warning("The run could not be %s: %s", done, str(error).strip()[:300])
