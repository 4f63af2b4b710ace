"""One run: read the inputs, call the job, check the gates, publish, and record what happened."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from threading import Thread

from pyspark.sql import functions as F

from coldrec_spark import columns
from coldrec_spark.commands import gating, input_warnings, published
from coldrec_spark.commands.context import Context
from coldrec_spark.commands.failures import explained
from coldrec_spark.commands.snapshot import snapshot_of
from coldrec_spark.engine import warming
from coldrec_spark.engine.frames import together
from coldrec_spark.engine.handover import through_files
from coldrec_spark.engine.threads import in_background
from coldrec_spark.errors import ConfigError, GateError
from coldrec_spark.log import log
from coldrec_spark.output import gates, publishing, retention, runs, stored_frames
from coldrec_spark.output.stored_frames import Saved
from coldrec_spark.pipeline.data import Inputs
from coldrec_spark.pipeline.jobs import steps_of
from coldrec_spark.progress import Record, stage, warn
from coldrec_spark.settings.loading import Loaded
from coldrec_spark.settings.moments import moment_text
from coldrec_spark.settings.rules import RuleSettings
from coldrec_spark.stored import lineage
from coldrec_spark.stored.stamps import Stamp
from coldrec_spark.stored.summary import FAILED, PUBLISHED, REFUSED, RunSummary


def run(
    loaded: Loaded, accepted: Collection[str], report: Callable[[RunSummary], None], tag: str | None
) -> RunSummary:
    """`report` gets the summary as the run starts, and again however it ends."""
    config = loaded.config
    summary = RunSummary.of(config.job, config.mode, config.as_of, loaded.written)
    summary.tag = tag
    report(summary)
    with ExitStack() as endings:
        endings.callback(report, summary)
        try:
            if config.engine.kernel == "numba":
                Thread(target=warming.load_numba).start()
            context = Context.of(config)
            warming.start_workers(context.store.spark)
            # Delta's first commit mostly loads classes, which the reading need not wait for.
            begun = in_background(
                context.store.spark, partial(runs.begin, context.store, replace(summary))
            )
            inputs = context.inputs()
            endings.callback(
                _best_effort, "recorded", partial(_end, context, inputs, summary, begun)
            )
            record = Record(summary.seconds, summary.counts, summary.warnings)
            with context.working(record, summary.run_id), through_files(context.store.spark):
                publish = _prepare(loaded, context, inputs, summary, accepted)
                begun()
                is_due = retention.is_due(context.store, config.job)
                summary.versions = publish()
        except BaseException as error:
            summary.status = REFUSED if isinstance(error, GateError) else FAILED
            summary.exit_status = getattr(error, "exit_status", 1)
            summary.error = loaded.secrets.hide(
                (explained(error) or repr(error)).partition("\n")[0]
            )
            raise
        summary.status, summary.exit_status = PUBLISHED, 0
        _best_effort("cleaned up after", partial(context.clean, is_due))
    return summary


def _end(context: Context, inputs: Inputs, summary: RunSummary, begun: Callable[[], None]) -> None:
    for name, seen in inputs.seen.items():
        summary.inputs[name] = {"rows": seen.rows, "version": seen.version, "latest": seen.latest}
    begun()
    runs.end(context.store, summary)


def _prepare(
    loaded: Loaded, context: Context, inputs: Inputs, summary: RunSummary, accepted: Collection[str]
) -> Callable[[], dict[str, int]]:
    """Everything up to the commits, which it returns."""
    config, store, name = loaded.config, context.store, columns.LISTS[loaded.config.job]
    if config.gates.allow_backfill:
        accepted = [*accepted, "backfill"]

    def enforce(checks: Iterable[gates.Check]) -> None:
        judged = gates.accepting(checks, accepted)
        summary.checks += map(asdict, judged)
        gates.enforce(judged)

    log.info(
        "run %s: %s, %s, as of %s",
        summary.run_id,
        config.job,
        config.method,
        moment_text(config.moment, config.timezone),
    )
    enforce([gates.check_future(config.moment, config.timezone)])
    fingerprint, job = published.fingerprint(config), context.job(inputs, config.mode == "score")
    live, saved = lineage.live_run(store, config.job), saved_model(context)
    enforce([gates.check_backfill(live, config.moment, config.timezone)])
    _keep_rejected(inputs, context, summary.run_id)
    job = replace(job, saved=saved.fitted) if saved else job
    of_model = saved.stamp if saved and config.scores_elsewhere else None
    steps = steps_of(job)
    counted = steps.count(job)
    events = gating.event_kinds(counted)
    enforce(list(gating.of_inputs(loaded, inputs, counted, live, of_model, events)))
    summary.model_run_id = saved.stamp.model_run_id if saved else summary.run_id
    fitted = steps.learn(counted)
    summary.model = fitted.model.summary
    # A run's rules are that day's business, and no part of its model.
    plain = job.settings.model_copy(update={"rules": RuleSettings()})
    model_rows = None
    if saved is None:
        model_rows = in_background(
            store.spark, partial(stored_frames.model_rows, store.spark, fitted, plain)
        )
    results = steps.apply(counted, fitted)
    tables = dict(results.tables)
    for warning in input_warnings.of_run(config, inputs, summary.counts, counted.scales):
        warn(warning)
    with stage("gates"):
        checks, lists = gating.of_lists(results, config.gates)
        checks += gating.of_staleness(inputs, fitted.model.clock.horizon, config.gates)
        if columns.RATING_PREDICTIONS in tables:
            checks.append(gating.of_predictions(tables[columns.RATING_PREDICTIONS]))
        if live:
            before = lineage.live_table(store, config.job, name).frame
            lost, change = gating.of_change(
                tables[name], before, config.KEY, max(lists, live.lists or 0), config.gates
            )
            # An output for those who are listed holds only the latest of them.
            is_for_some = (
                of_model
                and {"users", "queries"} & {*inputs.seen}
                and config.gates.max_lost_lists is None
            )
            checks += [change] if is_for_some else [lost, change]
    enforce(checks)
    held = frozenset() if saved is None or config.scores_elsewhere else saved.blobs
    if model_rows:
        tables[columns.MODELS[config.job]], held = model_rows()
    tables[columns.SNAPSHOTS[config.job]] = stored_frames.snapshot_rows(
        results, snapshot_of(loaded, job, fitted.model), held
    )
    tables |= stored_frames.user_rule_tables(store.spark, config.job, job.data)
    rows = {name: seen.rows for name, seen in inputs.seen.items()}
    stamp = Stamp(
        summary.run_id,
        moment_text(config.moment),
        model_run_id=summary.model_run_id,
        rows=rows,
        lists=lists,
        rules=fingerprint,
        pins_until=published.pins_until(job.data.pins, config.moment),
        events=events,
        control=config.control,
    )
    return partial(publishing.publish, store, config.job, tables, stamp, "backfill" in accepted)


def saved_model(context: Context) -> Saved | None:
    if (config := context.config).mode == "fit":
        return None
    saved = stored_frames.load(
        replace(context.store, output=config.model or config.output), config.job
    )
    if changed := config.job_settings().changed_since(saved.fitted.model.settings):
        raise ConfigError(
            f"The model was fitted with other values of {', '.join(changed)}: fit again, or put "
            "them back."
        )
    return saved


def _keep_rejected(inputs: Inputs, context: Context, run_id: str) -> None:
    frames = [
        seen.rejected.select(F.lit(run_id).alias("run_id"), F.lit(name).alias("input"), "*")
        for name, seen in inputs.seen.items()
        if seen.rejected is not None
    ]
    if frames:
        context.store.append(columns.REJECTED_ROWS, together(*frames))


def _best_effort(done: str, action: Callable[[], object]) -> None:
    """Book-keeping must neither hide the run's own error nor undo its success."""
    try:
        action()
    except Exception as error:
        log.warning("The run could not be %s: %s", done, explained(error) or repr(error))
