"""The cross-domain job, one line for a step. `learning/cross_domain` holds its solvers."""

from __future__ import annotations

from dataclasses import replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark import columns
from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.frames import from_columns
from coldrec_spark.errors import ConfigError, InputError
from coldrec_spark.learning.cross_domain.fit import fit_lists, with_ratings
from coldrec_spark.learning.cross_domain.matrix import driver_bytes
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.cross_domain.model import CrossDomainModel
from coldrec_spark.model.events.histories import APART
from coldrec_spark.pipeline import applying, histories
from coldrec_spark.pipeline.catalog import Catalog, describe
from coldrec_spark.pipeline.cross_domain.matrix import counted_matrix
from coldrec_spark.pipeline.cross_domain.predictions import predictions
from coldrec_spark.pipeline.job import Counted, Fitted, Job, QueryRows, Results
from coldrec_spark.pipeline.variants import as_products, product

_CORRELATIONS = {
    "pass_number": "int",
    "component": "int",
    "correlation": "double",
    "is_final": "boolean",
    "converged": "boolean",
}


def count(job: Job) -> Counted:
    _check_domains(job)
    scales = histories.scales_of(job)
    events = histories.events_of(job, scales)
    usage = events.usage().kept()
    return Counted(job, scales, events, usage, _catalog(job, usage))


def learn(counted: Counted, predicts_if_rated: bool = False) -> Fitted:
    job, events = counted.job, counted.events
    if job.saved:
        return Fitted(replace(job.saved.model, settings=job.settings))
    assert events
    matrix = counted_matrix(counted)
    model = fit_lists(events.blocks, matrix, counted.scales, job.settings)
    wanted = job.settings.ratings.fit
    if (
        predicts_if_rated and matrix.layout.is_rated[-1] if wanted is None else wanted
    ) or "predict" in job.data.frames:
        model = with_ratings(model, events.blocks, matrix)
    return Fitted(model)


def candidates(counted: Counted) -> DataFrame:
    assert counted.usage
    usage = _target_usage(counted.usage).withColumnRenamed("item_id", "product")
    items = counted.catalog.select("is_candidate").withColumn("product", product())
    return items.join(usage, "product", "left").drop("product")


def queries(counted: Counted, fitted: Fitted) -> QueryRows:
    return histories.user_queries(counted, fitted)


def apply(counted: Counted, fitted: Fitted) -> Results:
    offer = applying.offer_of(counted, fitted, candidates(counted))
    results = applying.results_of(offer, queries(counted, fitted))
    tables = {columns.CANONICAL_CORRELATIONS: _correlations(counted.job, fitted)}
    if (pairs := counted.job.data.get("predict")) is not None:
        tables[columns.RATING_PREDICTIONS] = _predicted(counted, offer, pairs)
    return results.beside(tables)


def inspect(counted: Counted) -> dict[str, int]:
    job, matrix = counted.job, counted_matrix(counted)
    assert counted.events and counted.usage
    found = {f"domains.{name}.users": n for name, n in zip(job.domains, matrix.users, strict=True)}
    found["users_without_target_rows"] = counted.events.totals.users - matrix.users[-1]
    found["lists"] = counted.query_count
    found["driver_megabytes"] = driver_bytes(len(matrix.likes), job.settings) >> 20
    if (catalog := job.data.get("catalog")) is not None:
        outside = _target_usage(counted.usage).join(catalog, "item_id", "left_anti")
        found["target_items_outside_catalog"] = outside.count()
    return found


def _predicted(counted: Counted, offer: applying.Offer, pairs: DataFrame) -> DataFrame:
    """A variant gets the rating of its product."""
    job, catalog = counted.job, counted.catalog
    assert counted.events
    if not job.settings.variants:
        return predictions(counted.events, offer.model, pairs)
    pairs = pairs.select("user_id", "item_id", F.col("item_id").alias("asked")).distinct()
    pairs = as_products(job.engine, pairs, "item_id", job.data.frames["catalog"], catalog.size)
    found = predictions(counted.events, offer.model, pairs).join(pairs, ["user_id", "item_id"])
    return found.select("user_id", F.col("asked").alias("item_id"), "prediction")


def _check_domains(job: Job) -> None:
    given, target = job.data.under("domains"), job.settings.target
    if not given:
        raise ConfigError(f"domains must hold the target, '{target}', and a source.")
    if not {*given} <= {*job.domains}:
        raise InputError(f"The model was fitted on the domains {job.domains}. Scoring needs those.")
    if "predict" in job.data.frames and not job.saved and "rating" not in given[target].columns:
        raise InputError(f"`predict` needs ratings, and domains.{target} has no column 'rating'.")


def _target_usage(usage: Blocks) -> DataFrame:
    rows = usage.emit(lambda block: block, "item_id string, users float, raters float")
    return rows.where(~F.col("item_id").startswith(APART) & (F.col("raters") > 0)).drop("raters")


def _catalog(job: Job, usage: Blocks) -> Catalog:
    """A catalog says which items exist. Without one, the log and a saved model do."""
    if (items := job.data.get("catalog")) is None:
        items = _target_usage(usage).select("item_id")
        if job.saved and isinstance(model := job.saved.model, CrossDomainModel):
            known = from_columns(
                job.engine.spark, {"item_id": model.items.ids[-1]}, "item_id string"
            )
            items = items.union(known).distinct()
    return describe(job.engine, job.data, job.settings, Vocabulary([], 0, []), items, None, True)


def _correlations(job: Job, fitted: Fitted) -> DataFrame:
    model = fitted.model
    assert isinstance(model, CrossDomainModel)
    rows = [
        (number, component, correlation, number == len(model.history), model.converged)
        for number, correlations in enumerate(model.history, 1)
        for component, correlation in enumerate(correlations, 1)
    ]
    values = {name: [row[at] for row in rows] for at, name in enumerate(_CORRELATIONS)}
    schema = ", ".join(f"{name} {kind}" for name, kind in _CORRELATIONS.items())
    return from_columns(job.engine.spark, values, schema).coalesce(1)
