"""From the terms of queries and candidates to lists, with the rules and the fallback."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core import columns
from coldrec_spark.core.content import ContentEncoder
from coldrec_spark.core.items import reasons
from coldrec_spark.core.items.duration import NO_PRIOR, Coexistence, shortlist
from coldrec_spark.core.settings import RuleSettings
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.engine.frames import keep
from coldrec_spark.features import rules
from coldrec_spark.features.content import encode
from coldrec_spark.features.exploration import explore
from coldrec_spark.features.lists import JoinInputs, ranked
from coldrec_spark.items import duration
from coldrec_spark.items.data import Items


class Listed(NamedTuple):
    """Lists, and what they were made of."""

    lists: DataFrame
    """`query_id, rank, item_id, score, prior, origin, reasons`"""
    queries: DataFrame
    """Their terms."""
    candidates: DataFrame
    """As the join had them."""
    encoder: ContentEncoder
    coexistence: Coexistence | None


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
    coexistence: Coexistence | None = None,
    reranks: bool = False,
) -> Listed:
    """The coexistence weighs every score, or with `reranks` only those of a shortlist."""
    settings, sent = items.settings, broadcast(items.engine.spark, encoder)
    reranks, k = reranks and coexistence is not None, settings.k
    factor = (
        [duration.factor(coexistence).alias("duration" if reranks else "factor")]
        if coexistence
        else []
    )
    lent = F.col("_lent") if "_lent" in queries.columns else F.lit(None).cast("string")
    of_queries, of_candidates = rule_columns(settings.rules)
    of_queries += [lent.alias("lent"), *factor]
    of_candidates += [F.col("_prior").alias("prior"), *factor]
    asked = encode(queries, sent, True, of_queries, settings.explains)
    both = JoinInputs(
        rules.with_exclusions(asked, items.data.rules, "query_id"),
        keep(encode(candidates, sent, False, of_candidates, settings.explains), eager=False),
    )
    vectors = " and ".join(encoder.content.names_of("vector"))
    explain = (
        partial(reasons.explain, vectors, items.engine.settings.kernel)
        if settings.explains
        else None
    )
    fallback = columns.NEWEST if items.data.is_dated else columns.POPULAR
    lists = ranked(
        items.engine, both, shortlist(k) if reranks else k, settings.rules.cap, fallback, explain
    )
    if reranks and coexistence:
        lists = duration.rerank(lists, items.catalog.terms, duration.factor(coexistence), k)
    if settings.exploration.slots:
        new = items.catalog.terms.where("_new")
        lists = explore(items.engine, lists, both, new, settings, explain).frame
    return Listed(lists, queries, both.candidates, encoder, coexistence)
