"""One run: read the inputs, call the job, check the gates, publish, and record what happened."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.app import jobs, maintenance
from coldrec_spark.app.config import Config
from coldrec_spark.app.failures import explained
from coldrec_spark.app.inputs import Inputs
from coldrec_spark.app.loading import Loaded
from coldrec_spark.core import columns
from coldrec_spark.core.errors import ConfigError, GateError
from coldrec_spark.core.log import log
from coldrec_spark.core.settings import epoch
from coldrec_spark.core.stamps import Stamp
from coldrec_spark.cross_domain.model import CrossDomainModel
from coldrec_spark.items.model import ItemModel
from coldrec_spark.ranking.rules import RuleSettings
from coldrec_spark.tables import gates, lineage, publishing, runs
from coldrec_spark.tables.runs import RunSummary
from coldrec_spark.tables.store import Store

_MODELS: dict[str, Any] = {"items": ItemModel, "cross_domain": CrossDomainModel}


def run(loaded: Loaded, report: Callable[[RunSummary], None]) -> RunSummary:
    """`report` gets the summary as the run starts, and again however it ends."""
    config = loaded.config
    summary = RunSummary(config.job, config.mode, config.as_of, loaded.written)
    report(summary)
    with ExitStack() as endings:
        endings.callback(report, summary)
        try:
            inputs, store = jobs.start(config)
            runs.begin(store, summary)
            endings.callback(_best_effort, "recorded", lambda: runs.end(store, summary))
            endings.callback(lambda: summary.inputs.update(inputs.described()))
            with jobs.checkpoints(store.spark, config, summary.run_id):
                _run(config, inputs, store, summary)
        except BaseException as error:
            summary.status = runs.REFUSED if isinstance(error, GateError) else runs.FAILED
            told = explained(error) or repr(error)
            summary.error = loaded.secrets.hide(told.partition("\n")[0])
            raise
        summary.status = runs.PUBLISHED
        _best_effort("cleaned up after", lambda: maintenance.clean(store, config, only_if_due=True))
    return summary


def _run(config: Config, inputs: Inputs, store: Store, summary: RunSummary) -> None:
    work, as_of = inputs.work, config.as_of.isoformat()
    summary.counts, summary.seconds, summary.warnings = work.counts, work.seconds, work.warnings
    log.info("run %s: %s, %s, as of %s", summary.run_id, config.job, config.method, config.as_of)
    with work.stage("earlier runs"):
        live = lineage.live_run(store, config.job)
    if not config.gates.allow_backfill:
        publishing.refuse_backfill(live, as_of)
    job: Any = jobs.read_job(inputs, config, scoring=config.mode == "score")
    _keep_rejected(inputs, store, summary.run_id)
    rows = {name: seen.rows for name, seen in inputs.seen.items()}
    with work.stage("gates"):
        _enforce(inputs, summary, _check_inputs(config, inputs, rows, live))

    if config.mode == "fit":
        model, summary.model_run_id = job.fit(), summary.run_id
        # Rules are today's business, not the model's, and their SQL may hold a secret.
        bare = replace(model, settings=model.settings.model_copy(update={"rules": RuleSettings()}))
        stored = bare.to_frame(work.spark)
    else:
        with work.stage("loading the model"):
            source = replace(store, output=config.model or config.output)
            stored, summary.model_run_id = lineage.live_model(source, config.job)
            model = _fitting_today(_MODELS[config.job].from_frame(stored), config)
    summary.model = model.summary
    tables = job.tables(model)
    with work.stage("gates"):
        _enforce(inputs, summary, _check_results(config, tables, store, live, work.counts))

    if config.mode == "fit" or config.model in (None, config.output):
        tables[columns.MODELS[config.job]] = stored
    stamp = Stamp(summary.run_id, as_of, model_run_id=summary.model_run_id, rows=rows)
    with work.stage("publishing"):
        summary.versions = publishing.publish(
            store, config.job, tables, stamp, config.gates.allow_backfill
        )


def _fitting_today(model: Any, config: Config) -> Any:
    today = config.job_settings()
    if changed := [
        n for n in model.FITTED_SETTINGS if getattr(model.settings, n) != getattr(today, n)
    ]:
        raise ConfigError(
            f"The model was fitted with other values of {', '.join(changed)}: "
            "fit again, or put them back."
        )
    return model


def _check_inputs(
    config: Config, inputs: Inputs, rows: dict[str, int], live: Stamp | None
) -> list[gates.Check]:
    latest = {name: seen.latest for name, seen in inputs.seen.items() if seen.latest is not None}
    if live and live.as_of > config.as_of.isoformat():
        # An allowed backfill has fewer dated rows than the published run by its nature.
        rows = {name: count for name, count in rows.items() if name not in latest}
    return [
        *gates.check_shrinkage(rows, live.rows if live else {}, config.gates),
        *gates.check_staleness(latest, epoch(config.as_of), config.gates),
    ]


def _check_results(
    config: Config,
    tables: dict[str, DataFrame],
    store: Store,
    live: Stamp | None,
    counts: dict[str, int],
) -> list[gates.Check]:
    name = columns.LISTS[config.job]
    checks = gates.check_lists(tables[name], config.gates, counts, config.k)
    if columns.RATING_PREDICTIONS in tables:
        checks.append(gates.check_predictions(tables[columns.RATING_PREDICTIONS]))
    if live:
        before, key = store.read(name), columns.LIST_KEYS[name]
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
        store.append(columns.REJECTED_ROWS, reduce(lambda a, b: a.unionByName(b), frames))


def _best_effort(done: str, action: Callable[[], object]) -> None:
    """Book-keeping must neither hide the run's own error nor undo its success."""
    try:
        action()
    except Exception as error:
        log.warning("The run could not be %s: %s", done, explained(error) or repr(error))
