"""From the terms of queries and candidates to lists, with the rules and the fallback."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core import columns
from coldrec_spark.core.content import ContentEncoder
from coldrec_spark.core.items import reasons
from coldrec_spark.core.settings import RuleSettings
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.features import rules
from coldrec_spark.features.content import encode
from coldrec_spark.features.exploration import explore
from coldrec_spark.features.lists import JoinInputs, ranked
from coldrec_spark.items.data import Items

NO_PRIOR = -1e9


def with_prior(candidates: DataFrame, popularity: DataFrame | None) -> DataFrame:
    """The fallback's order: the newest first, or the most co-viewed."""
    if popularity is not None:
        candidates = candidates.join(popularity, "item_id", "left")
    prior = F.col("_day" if popularity is None else "coviews").cast("double")
    return candidates.withColumn("_prior", F.coalesce(prior, F.lit(NO_PRIOR)))


def rule_columns(settings: RuleSettings) -> tuple[list[Column], list[Column]]:
    """Those of the queries, and those of the candidates."""
    match = [F.col("_match").alias("match")] if settings.same else []
    return [F.array("item_id").alias("exclude"), *match], rules.candidate_columns(settings)


def best(
    items: Items,
    queries: DataFrame,
    candidates: DataFrame,
    encoder: ContentEncoder,
    k: int,
    duration: Column | None = None,
    rerank: Callable[[DataFrame], DataFrame] | None = None,
) -> DataFrame:
    """`query_id, rank, item_id, score, prior, origin, reasons`"""
    settings, sent = items.settings, broadcast(items.engine.spark, encoder)
    factor = [] if duration is None else [duration.alias("factor")]
    lent = F.col("_lent") if "_lent" in queries.columns else F.lit(None).cast("string")
    of_queries, of_candidates = rule_columns(settings.rules)
    of_queries += [lent.alias("lent"), *factor]
    of_candidates += [F.col("_prior").alias("prior"), *factor]
    asked = encode(queries, sent, True, of_queries, settings.explains)
    both = JoinInputs(
        rules.with_exclusions(asked, items.data.rules, "query_id"),
        encode(candidates, sent, False, of_candidates, settings.explains),
    )
    vectors = " and ".join(encoder.content.names_of("vector"))
    explain = partial(reasons.explain, vectors) if settings.explains else None
    fallback = columns.NEWEST if items.data.is_dated else columns.POPULAR
    lists = ranked(items.engine, both, k, settings.rules.cap, fallback, explain)
    lists = rerank(lists) if rerank else lists
    if not settings.exploration.slots:
        return lists
    new = items.catalog.terms.where("_new")
    return explore(items.engine, lists, both, new, settings, explain).frame
