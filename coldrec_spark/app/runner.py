"""One run: read the inputs, call the job, check the gates, publish, and record what happened."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import TypeVar, cast

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.app import jobs, judgement, maintenance, snapshots
from coldrec_spark.app.config import Config
from coldrec_spark.app.failures import explained
from coldrec_spark.app.inputs import Inputs
from coldrec_spark.app.loading import Loaded
from coldrec_spark.core import columns
from coldrec_spark.core.errors import ConfigError, GateError
from coldrec_spark.core.log import log
from coldrec_spark.core.settings import epoch
from coldrec_spark.core.stamps import Stamp
from coldrec_spark.engine.frames import together
from coldrec_spark.engine.stages import Record, stage, warn, watching
from coldrec_spark.features.job import Job, Results
from coldrec_spark.features.stored import Fitted, to_frame
from coldrec_spark.tables import gates, lineage, publishing, runs
from coldrec_spark.tables.store import Store
from coldrec_spark.tables.summary import FAILED, PUBLISHED, REFUSED, RunSummary

M = TypeVar("M", bound=Fitted)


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
            record = Record(summary.seconds, summary.counts, summary.warnings)
            with jobs.own_checkpoints(store.spark, config, summary.run_id), watching(record):
                _run(config, inputs, store, summary)
        except BaseException as error:
            summary.status = REFUSED if isinstance(error, GateError) else FAILED
            told = explained(error) or repr(error)
            summary.error = loaded.secrets.hide(told.partition("\n")[0])
            raise
        summary.status = PUBLISHED
        _best_effort("cleaned up after", lambda: maintenance.clean(store, config, only_if_due=True))
    return summary


def _run(config: Config, inputs: Inputs, store: Store, summary: RunSummary) -> None:
    log.info("run %s: %s, %s, as of %s", summary.run_id, config.job, config.method, config.as_of)
    live, as_of = lineage.live_run(store, config.job), config.as_of.isoformat()
    if not config.gates.allow_backfill:
        publishing.refuse_backfill(live, as_of)
    job = cast(Job[Fitted], jobs.read_job(inputs, config, scoring=config.mode == "score"))
    _keep_rejected(inputs, store, summary.run_id)
    rows = {name: seen.rows for name, seen in inputs.seen.items()}
    _enforce(summary, _check_inputs(config, inputs, rows, live))
    if config.mode == "fit":
        model, stored, summary.model_run_id = job.fit(), None, summary.run_id
    else:
        model, stored, summary.model_run_id = _saved_model(job, store, config)
    summary.model, results = model.summary, job.results(model)
    for doubt in judgement.doubts(config, inputs, summary.counts):
        warn(doubt)
    _enforce(summary, _check_results(config, results, store, live).checks)
    tables = dict(results.tables)
    if stored is None:  # only now, since these rows lie in the JVM's heap, which the join needs
        stored = to_frame(store.spark, model, with_rules=False)
    if is_own := _has_own_model(config):
        tables[columns.MODELS[config.job]] = stored
    left = snapshots.table_of(results.snapshot, config, inputs, None if is_own else stored)
    tables[columns.SNAPSHOTS[config.job]] = left
    stamp = Stamp(summary.run_id, as_of, model_run_id=summary.model_run_id, rows=rows)
    summary.versions = publishing.publish(
        store, config.job, tables, stamp, config.gates.allow_backfill
    )


def _has_own_model(config: Config) -> bool:
    return config.mode == "fit" or config.model in (None, config.output)


@stage("loading the model")
def _saved_model(job: Job[M], store: Store, config: Config) -> tuple[M, DataFrame, str]:
    rows, run_id = lineage.live_model(
        replace(store, output=config.model or config.output), config.job
    )
    model, today = job.load(rows), config.job_settings()
    if changed := [n for n in today.FITTED if getattr(model.settings, n) != getattr(today, n)]:
        raise ConfigError(
            f"The model was fitted with other values of {', '.join(changed)}: "
            "fit again, or put them back."
        )
    return model, rows, run_id


def _check_inputs(
    config: Config, inputs: Inputs, rows: dict[str, int], live: Stamp | None
) -> list[gates.Check]:
    latest = {name: seen.latest for name, seen in inputs.seen.items() if seen.latest is not None}
    if live and live.as_of > config.as_of.isoformat():
        # An allowed backfill has fewer dated rows than the published run by its nature.
        rows = {name: count for name, count in rows.items() if name not in latest}
    # Scoring some users with another output's model needs only their own rows of each domain.
    is_for_some = "users" in rows and not _has_own_model(config)
    theirs = [name for name in rows if is_for_some and name.startswith("domains.")]
    return [
        *gates.check_shrinkage(rows, live.rows if live else {}, config.gates, theirs),
        *gates.check_staleness(latest, epoch(config.as_of), config.gates),
    ]


@stage("gates")
def _check_results(
    config: Config, results: Results, store: Store, live: Stamp | None
) -> gates.Checked:
    name, tables = columns.LISTS[config.job], results.tables
    found = gates.check_lists(tables[name], config.gates, results.candidates, config.k)
    if columns.RATING_PREDICTIONS in tables:
        found.checks.append(gates.check_predictions(tables[columns.RATING_PREDICTIONS]))
    if live:
        before, key, size = store.read(name), columns.LIST_KEYS[name], found.counts["lists"]
        found.checks.append(gates.check_change(tables[name], before, key, config.gates, size))
    return found


def _enforce(summary: RunSummary, checks: list[gates.Check]) -> None:
    summary.checks += map(asdict, checks)
    for check in checks:
        if check.outcome == "warned":
            warn(check.message)
    if refusals := [check.message for check in checks if check.outcome == "refused"]:
        raise GateError(f"Not published; the tables are as they were. {' '.join(refusals)}")


def _keep_rejected(inputs: Inputs, store: Store, run_id: str) -> None:
    frames = [
        seen.rejected.select(F.lit(run_id).alias("run_id"), F.lit(name).alias("input"), "*")
        for name, seen in inputs.seen.items()
        if seen.rejected is not None
    ]
    if frames:
        store.append(columns.REJECTED_ROWS, together(*frames))


def _best_effort(done: str, action: Callable[[], object]) -> None:
    """Book-keeping must neither hide the run's own error nor undo its success."""
    try:
        action()
    except Exception as error:
        log.warning("The run could not be %s: %s", done, explained(error) or repr(error))
