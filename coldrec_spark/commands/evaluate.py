"""`coldrec evaluate` and `coldrec tune`: run a job's protocol, and write what it found."""

from __future__ import annotations

from dataclasses import asdict, replace
from functools import reduce
from pathlib import Path
from typing import Any

import yaml

from coldrec_spark import columns
from coldrec_spark.commands.context import Context
from coldrec_spark.engine.frames import from_columns
from coldrec_spark.evaluation import report, splits, summing, tuning
from coldrec_spark.evaluation.findings import Estimate, Findings
from coldrec_spark.evaluation.marking import Marker
from coldrec_spark.evaluation.protocols import Protocol
from coldrec_spark.evaluation.rivals import Rivals
from coldrec_spark.output.store import Store
from coldrec_spark.settings.config import Config
from coldrec_spark.settings.loading import Loaded, assign
from coldrec_spark.settings.moments import moment_text
from coldrec_spark.settings.rules import ExplorationSettings
from coldrec_spark.stored.summary import new_run_id

_ESTIMATES = "metric string, segment string, value double, low double, high double, units long"


def evaluate(config: Config, report_path: Path) -> list[Findings]:
    context = Context.of(config)
    with context.working():
        found = list(summing.findings(protocol_of(context)))
    _store_findings(context.store, config, found, new_run_id())
    report_path.write_text(
        report.of_findings(found, moment_text(config.moment, config.timezone)), encoding="utf-8"
    )
    return found


def protocol_of(context: Context) -> Protocol:
    """A replay looks back from its own moment, so the logs are read whole."""
    config, inputs = context.config, context.inputs(lookback_days=None)
    job = context.job(inputs)
    job = replace(job, settings=_as_tested(config), data=job.data.having({"predict": None}))
    if config.variants:  # the log names products, so the lists must too
        products = job.data.frames["catalog"].where("_variant_of IS NULL")
        job = replace(job, data=job.data.having({"catalog": products}))
    source = config.evaluation.truth
    return Protocol(
        job, config.evaluation, splits.given_truth(inputs, source, job) if source else None
    )


def _as_tested(config: Config) -> Any:
    """What exploration and a control group buy lies beyond a test's horizon."""
    settings = config.job_settings()
    plain = {"reasons": False, "control": 0, "exploration": ExplorationSettings(), "shelves": None}
    return settings.model_copy(
        update={name: estimate for name, estimate in plain.items() if hasattr(settings, name)}
    )


def _store_findings(store: Store, config: Config, found: list[Findings], run_id: str) -> None:
    shared = {"run_id": run_id, "as_of": config.as_of.date()}
    rows = [
        {
            **shared,
            "task": task.task,
            "protocol": task.protocol,
            "method": method,
            **asdict(estimate),
        }
        for task in found
        for method, estimates in task.estimates.items()
        for estimate in estimates
    ]
    names = [*shared, "task", "protocol", "method", *Estimate.__annotations__]
    schema = f"run_id string, as_of date, task string, protocol string, method string, {_ESTIMATES}"
    store.append(
        columns.EVALUATION,
        from_columns(store.spark, {n: [row[n] for row in rows] for n in names}, schema),
    )


def tune(loaded: Loaded, written: dict[str, Any], destination: Path) -> tuning.Tuned:
    """Search on validation data, and write the config file's own content with what was tuned."""
    config, context = loaded.config, Context.of(loaded.config)
    with context.working():
        split = protocol_of(context).validation()

        def quality(changes: Any) -> float:
            settings = _as_tested(loaded.changed(changes).config).at(split.job.settings.as_of)
            job = replace(
                split.job,
                settings=settings.model_copy(
                    update={"new_since": getattr(split.job.settings, "new_since", None)}
                ),
            )
            marker = Marker(
                Rivals.of(replace(split, counted=splits.counted_of(job))), config.evaluation
            )
            return marker.quality(
                settings.method,
                "RMSE"
                if config.job == "cross_domain" and config.tune.goal == "ratings"
                else marker.headline,
            )

        space = tuning.space_of(split.job.settings, split.job.data.is_dated, config.tune.goal)
        tuned = tuning.search(space, quality, config.tune, config.seed)
    overridden = sorted(key for key, value in loaded.written.items() if written.get(key) != value)
    changes = {key: value for key, value in tuned.changes.items() if value != _value(config, key)}
    tuned = replace(tuned, changes=changes)
    for key, value in tuned.changes.items():
        assign(written, key, value)
    if destination.absolute().parent != loaded.folder:
        base = str(written.get("base") or "")
        is_rooted = base.startswith(("$", "~")) or ":/" in base
        written["base"] = base if is_rooted else str(loaded.folder / base)
    note = (
        f"# Tuned in {tuned.trials} trials. On validation data: {tuned.before:.4f} "
        f"before, {tuned.after:.4f} after.\n"
    )
    if overridden:
        note += f"# The command line set {', '.join(overridden)}, which is not kept here.\n"
    destination.write_text(
        note + yaml.safe_dump(written, sort_keys=False, allow_unicode=True), encoding="utf-8"
    )
    return tuned


def _value(config: Config, key: tuning.Key) -> object:
    return reduce(lambda section, name: dict(section)[name], key, config)
