"""`coldrec evaluate` and `coldrec tune`: run a job's protocol, and write what it found."""

from __future__ import annotations

from dataclasses import asdict, replace
from functools import reduce
from pathlib import Path
from typing import Any

import yaml

from coldrec_spark.app import jobs
from coldrec_spark.app.config import Config
from coldrec_spark.app.inputs import Inputs
from coldrec_spark.app.loading import Loaded, assign
from coldrec_spark.app.protocols.cross_domain import DomainProtocol
from coldrec_spark.app.protocols.items import ItemProtocol
from coldrec_spark.app.protocols.personal import PersonalProtocol
from coldrec_spark.core import columns
from coldrec_spark.core.errors import InputError
from coldrec_spark.engine.frames import from_columns
from coldrec_spark.engine.stages import Record, watching
from coldrec_spark.evaluation import report, tuning
from coldrec_spark.evaluation.findings import Findings
from coldrec_spark.evaluation.metrics import Estimate
from coldrec_spark.evaluation.reuse import Reuse
from coldrec_spark.items.job import ItemJob
from coldrec_spark.personal.job import PersonalJob
from coldrec_spark.tables.runs import new_run_id
from coldrec_spark.tables.store import Store

_ESTIMATES = "metric string, segment string, value double, low double, high double, units long"


def evaluate(config: Config, report_path: Path) -> list[Findings]:
    (inputs, store), run_id = jobs.start(config), new_run_id()
    with jobs.own_checkpoints(store.spark, config, run_id), watching(Record()):
        protocol = protocol_for(inputs, config)
        if not (found := list(filter(None, protocol.findings()))):
            raise InputError("There is nothing to evaluate: no query or user has a true item.")
        for one in found:
            if protocol.knows_titles(one):
                lists = [rows for shown in one.samples.values() for rows in shown.values()]
                ids = [*one.samples, *(item for rows in lists for item, _ in rows)]
                one.titles = jobs.titles(config, protocol.job.data.catalog, ids)
    _store_findings(store, config, found, run_id)
    report_path.write_text(report.render(found, config.as_of.isoformat()), encoding="utf-8")
    return found


def protocol_for(
    inputs: Inputs, config: Config
) -> ItemProtocol | PersonalProtocol | DomainProtocol:
    job = jobs.read_job(inputs, config)
    if isinstance(job, ItemJob):
        return ItemProtocol(inputs, config, job)
    if isinstance(job, PersonalJob):
        return PersonalProtocol(inputs, config, job)
    return DomainProtocol(inputs, config, job)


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
    with (
        jobs.own_checkpoints(store.spark, config, new_run_id()),
        watching(Record()),
        watching(Reuse()),
    ):
        space, quality = protocol_for(inputs, config).goal()
        tuned = tuning.search(
            space,
            lambda changes: quality(loaded.changed(changes).config.job_settings()),
            config.tune,
            config.seed,
        )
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
