"""`coldrec evaluate` and `coldrec tune`: from a config to folds, and from findings to files."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from functools import reduce
from itertools import permutations
from pathlib import Path
from typing import Any

import yaml
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.app import jobs
from coldrec_spark.app.config import Config
from coldrec_spark.app.inputs import ITEM, Inputs
from coldrec_spark.app.loading import Loaded, assign
from coldrec_spark.core import columns
from coldrec_spark.core.errors import ConfigError
from coldrec_spark.cross_domain.data import CrossDomainData
from coldrec_spark.cross_domain.job import CrossDomainJob
from coldrec_spark.engine.frames import from_columns
from coldrec_spark.engine.stages import watching
from coldrec_spark.evaluation import cross_domain, folds, items, report, tuning
from coldrec_spark.evaluation.cross_domain import Judge
from coldrec_spark.evaluation.findings import Findings
from coldrec_spark.evaluation.metrics import Estimate
from coldrec_spark.evaluation.reuse import Reuse
from coldrec_spark.features.likes import without_zeros
from coldrec_spark.inputs.source import Shape, Source
from coldrec_spark.items.job import ItemJob
from coldrec_spark.tables.runs import new_run_id
from coldrec_spark.tables.store import Store

GIVEN_TRUTH = "against the given truth"
_ESTIMATES = "metric string, segment string, value double, low double, high double, units long"
Quality = Callable[[Mapping[tuning.Key, Any]], float]


def evaluate(config: Config, report_path: Path) -> list[Findings]:
    inputs, store = jobs.start(config)
    run_id = new_run_id()
    with jobs.own_checkpoints(store.spark, config, run_id):
        job = jobs.read_job(inputs, config)
        if isinstance(job, ItemJob):
            with watching(Reuse()):
                found = [_evaluate_items(job, inputs, config)]
        else:
            found = list(_evaluate_domains(job, inputs, config))
        own = [
            one
            for one in found
            if one.task == "items" or one.task.endswith(f" to {getattr(config, 'target', '')}")
        ]
        rows = [
            row
            for one in own
            for lists in one.samples.values()
            for rows in lists.values()
            for row in rows
        ]
        titles = jobs.titles(
            config, job.data.catalog, [*found[0].samples, *(item for item, _ in rows)]
        )
        for one in own:
            one.titles = titles
    _store_findings(store, config, found, run_id)
    report_path.write_text(report.render(found, config.as_of.isoformat()), encoding="utf-8")
    return found


def _evaluate_items(job: ItemJob, inputs: Inputs, config: Config) -> Findings:
    own = config.evaluation
    if own.truth is None:
        split = items.hold_out(job.engine, job.data, job.settings, own)
        protocol = (
            f"the latest {own.holdout_share:.0%} of the co-viewed items held "
            "out, at random where dates do not tell"
        )
        return items.evaluate(split, job.settings, own, protocol)
    truth = _item_truth(inputs, own.truth)
    data = items.without_truth(job.data, truth)
    split = items.against_truth(job.engine, data, truth, own.max_queries, config.seed)
    return items.evaluate(split, job.settings, own, GIVEN_TRUTH)


def _evaluate_domains(job: CrossDomainJob, inputs: Inputs, config: Config) -> Iterator[Findings]:
    own, domains, target = config.evaluation, job.data.domains, job.settings.target
    ranked = (
        f"lists ranked against {own.sampled_items or 'all'} "
        f"{'random ' * bool(own.sampled_items)}items"
    )
    task = f"{' and '.join(name for name in domains if name != target)} to {target}"
    if own.truth is not None:
        if own.all_pairs:
            raise ConfigError(
                "evaluation.all_pairs cannot use evaluation.truth, which is of one target."
            )
        fold = _fold_of_truth(job, inputs, own.truth)
        yield cross_domain.evaluate(
            [Judge(job.engine, fold, job.settings, own)], task, f"{GIVEN_TRUTH}; {ranked}"
        )
        return
    tasks = [(task, job.data, job.settings)]
    if own.all_pairs:
        tasks = [_pair(job, source, to) for source, to in permutations(domains, 2)]
    count = min(own.folds, own.max_folds or own.folds)
    kept = f"{folds.KEPT_SHARE:.0%}" if own.protocol == "paper" else "none"
    protocol = (
        f"{count} of {own.folds} folds of shared users, who keep "
        f"{kept} of their target rows; {ranked}"
    )
    for name, data, settings in tasks:
        tests = (folds.test_fold(data, settings.target, own, n, config.seed) for n in range(count))
        yield cross_domain.evaluate(
            (Judge(job.engine, fold, settings, own) for fold in tests), name, protocol
        )


def _item_truth(inputs: Inputs, source: Source) -> DataFrame:
    shape = Shape({"query_id": "id", **ITEM}, {"count": "count"})
    truth = inputs.read("evaluation.truth", source, shape)
    truth = truth if "count" in truth.columns else truth.withColumn("count", F.lit(1.0))
    return truth.where(F.col("count") > 0)


def _fold_of_truth(job: CrossDomainJob, inputs: Inputs, source: Source) -> folds.Fold:
    target = job.settings.target
    rating: Any = {"rating": "number"} if "rating" in job.data.domains[target].columns else {}
    truth = inputs.read("evaluation.truth", source, Shape({"user_id": "id", **ITEM}, rating))
    return folds.against_truth(
        job.data, target, without_zeros(truth, job.settings.ratings.zero_is_unrated)
    )


def _pair(job: CrossDomainJob, source: str, target: str) -> tuple[str, CrossDomainData, Any]:
    """The catalog and the rules are of the config's own target, so other targets go without."""
    domains = {name: job.data.domains[name] for name in (source, target)}
    if target == job.settings.target:
        return f"{source} to {target}", replace(job.data, domains=domains), job.settings
    settings = job.settings.model_copy(
        update={"target": target, "rules": type(job.settings.rules)()}
    )
    return f"{source} to {target}", CrossDomainData(domains, rows=job.data.rows), settings


def _store_findings(store: Store, config: Config, found: list[Findings], run_id: str) -> None:
    shared = {"run_id": run_id, "as_of": config.as_of}
    rows = [
        {**shared, "task": one.task, "protocol": one.protocol, "method": method, **asdict(estimate)}
        for one in found
        for method, estimates in one.estimates.items()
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
    config = loaded.config
    inputs, store = jobs.start(config)
    with jobs.own_checkpoints(store.spark, config, new_run_id()), watching(Reuse()):
        job = jobs.read_job(inputs, config)
        space, quality = (
            _item_goal(job, inputs, loaded)
            if isinstance(job, ItemJob)
            else _domain_goal(job, inputs, loaded)
        )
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


def _settings(loaded: Loaded, changes: Mapping[tuning.Key, Any]) -> Any:
    return loaded.changed(changes).config.job_settings()


def _item_goal(job: ItemJob, inputs: Inputs, loaded: Loaded) -> tuple[tuning.Space, Quality]:
    own = loaded.config.evaluation
    data = items.without_truth(job.data, _item_truth(inputs, own.truth)) if own.truth else job.data
    split = items.hold_out(job.engine, data, job.settings, own)
    if own.truth is None:
        split = items.hold_out(split.engine, split.data, job.settings, own)
    space = tuning.item_space(job.settings, job.data.is_dated)
    return space, lambda changes: items.marp(split, _settings(loaded, changes))


def _domain_goal(
    job: CrossDomainJob, inputs: Inputs, loaded: Loaded
) -> tuple[tuning.Space, Quality]:
    config, target, method = loaded.config, job.settings.target, job.settings.method
    own = config.evaluation.model_copy(update={"sampled_items": None})
    data = job.data
    if own.truth is not None:
        data = replace(_fold_of_truth(job, inputs, own.truth).data, users=data.users)
    fold = folds.validation_fold(data, target, own, config.seed)
    metric = "RMSE" if config.tune.goal == "ratings" else f"NDCG@{cross_domain.CUT}"

    def quality(changes: Mapping[tuning.Key, Any]) -> float:
        return Judge(job.engine, fold, _settings(loaded, changes), own).quality(method, metric)

    return tuning.cross_domain_space(job.settings, config.tune.goal), quality
