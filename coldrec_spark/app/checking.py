"""`coldrec check`: describe the inputs, and the size of the work."""

from __future__ import annotations

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.app import jobs, judgement
from coldrec_spark.app.config import Config
from coldrec_spark.cross_domain.job import CrossDomainJob
from coldrec_spark.cross_domain.matrix import check_size, driver_bytes
from coldrec_spark.engine.frames import totals
from coldrec_spark.engine.stages import Record, watching
from coldrec_spark.features.content import is_empty
from coldrec_spark.items.job import ItemJob
from coldrec_spark.personal.counts import count_inputs
from coldrec_spark.personal.job import PersonalJob
from coldrec_spark.tables.summary import new_run_id


@dataclass(frozen=True)
class Checked:
    counts: dict[str, int]
    """They describe the inputs and the size of the work."""
    doubts: list[str]
    """What looks wrong, why, and the setting that mends it."""


def check(config: Config) -> Checked:
    """Nothing is published."""
    inputs, store = jobs.start(config)
    record = Record()
    with jobs.own_checkpoints(store.spark, config, new_run_id()), watching(record):
        job = jobs.read_job(inputs, jobs.without_embeddings(config))
        if isinstance(job, PersonalJob):
            found, known = _personal(job)
        else:
            found, known = _items(job) if isinstance(job, ItemJob) else _domains(job)
        for name, seen in inputs.seen.items():
            if name.startswith(("fields.", "rules.", "predict")):
                found[f"{name}.ids_matching_no_item"] = seen.frame.join(
                    known, "item_id", "left_anti"
                ).count()
    rows = {f"{name}.rows": seen.rows for name, seen in inputs.seen.items()}
    counts = {**rows, **record.counts, **found}
    return Checked(counts, [*record.warnings, *judgement.doubts(config, inputs, counts)])


def _items(job: ItemJob) -> tuple[dict[str, int], DataFrame]:
    catalog, terms, _ = job.catalog, job.catalog.terms, job.pairs
    empties = {
        f"fields.{field.name}.empty": F.count_if(is_empty(column, field.kind))
        for column, field in job.vocabulary.fields.items()
    }
    found = totals(
        terms, **empties, terms=F.sum(F.array_size(F.unwrap_udt(F.col("_all"))["indices"]))
    )
    queries = job.queries.count()
    found |= {"old_items": catalog.size - catalog.counts["new_items"], "queries": queries}
    return found | _size(queries, catalog.candidates, job.settings.k), terms


def _personal(job: PersonalJob) -> tuple[dict[str, int], DataFrame]:
    found, catalog = count_inputs(job), job.described(job.like_from)[1]
    return found | _size(found["lists"], catalog.candidates, job.settings.k), catalog.terms


def _domains(job: CrossDomainJob) -> tuple[dict[str, int], DataFrame]:
    matrix, data = job.matrix, job.data
    check_size(matrix, job.settings)
    found = {
        f"domains.{name}.users": int(n)
        for name, n in zip(matrix.items.names, matrix.users, strict=True)
    }
    found["users_without_target_rows"] = matrix.all_users - int(matrix.users[-1])
    rated = data.domains[job.settings.target].select("item_id").distinct()
    if data.catalog is not None:
        found["target_items_outside_catalog"] = rated.join(
            data.catalog, "item_id", "left_anti"
        ).count()
    users = matrix.all_users
    if data.users is not None:
        unknown = data.users.select("user_id").distinct()
        users = unknown.count()
        for domain in data.domains.values():
            unknown = unknown.join(domain, "user_id", "left_anti")
        found["unknown_users"] = unknown.count()
    found["driver_megabytes"] = driver_bytes(int(matrix.items.offsets[-1]), job.settings) >> 20
    known = rated if data.catalog is None else data.catalog
    return found | _size(users, known.count(), job.settings.k), known


def _size(queries: int, candidates: int, k: int) -> dict[str, int]:
    return {
        "pairs_to_score": queries * candidates,
        "rows_to_publish_at_most": queries * min(k, candidates),
    }
