"""`coldrec check` and `coldrec explain`: look at the inputs, and at one published list."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from coldrec_spark.app import jobs, judgement
from coldrec_spark.app.config import Config
from coldrec_spark.core import columns
from coldrec_spark.core.errors import InputError
from coldrec_spark.cross_domain.job import CrossDomainJob
from coldrec_spark.cross_domain.matrix import check_size, driver_bytes
from coldrec_spark.engine.frames import totals
from coldrec_spark.engine.stages import Record, watching
from coldrec_spark.features.content import is_empty
from coldrec_spark.items.job import ItemJob
from coldrec_spark.personal.counts import count_inputs
from coldrec_spark.personal.job import PersonalJob
from coldrec_spark.tables.runs import new_run_id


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


@dataclass(frozen=True)
class Explained:
    rows: list[Row]
    titles: dict[str, str]

    def reasons(self, row: Row) -> list[str]:
        """With the title beside each item that lent something."""

        def titled(found: re.Match[str]) -> str:
            return f"{found[0]} ({self.titles[found[0]]})" if found[0] in self.titles else found[0]

        return [_LENDER.sub(titled, reason) for reason in row["reasons"] or ()]


_LENDER = re.compile(r"(?:(?<=the audience of )|(?<=lent by neighbour ))[^;]+")


def explain(config: Config, key: str, limit: int) -> Explained:
    inputs, store = jobs.start(config)
    table = columns.LISTS[config.job]
    lists = store.read(table).where(
        (F.col(columns.LIST_KEYS[table]) == key) & (F.col("rank") <= limit)
    )
    if not (rows := sorted(lists.collect(), key=lambda row: row["rank"])):
        raise InputError(f"{store.where(table)} has no list for '{key}'.")
    lenders = [
        one for row in rows for reason in row["reasons"] or () for one in _LENDER.findall(reason)
    ]
    ids = [*(row["item_id"] for row in rows), *lenders, *([key] if config.job == "items" else [])]
    fields = getattr(config, "fields", {})
    inputs.mentioned = " ".join(columns.column_name(f.column or n) for n, f in fields.items())
    catalog = inputs.catalog(config.catalog, {}) if config.catalog else None
    return Explained(rows, jobs.titles(config, catalog, ids))
