"""The item job's methods. Each has a fitting and a listing function, with one line for a step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from pyspark.sql import DataFrame

from coldrec_spark.core.content import ContentEncoder
from coldrec_spark.core.items.encoder import HybridEncoder
from coldrec_spark.core.items.learning import Weights
from coldrec_spark.core.items.model import ItemModel, content_of
from coldrec_spark.features.co_use import popularity
from coldrec_spark.features.content import fit_idf
from coldrec_spark.items import duration
from coldrec_spark.items.audience import audiences_of
from coldrec_spark.items.behaviour import Encoding, with_first_events, with_inherited_audiences
from coldrec_spark.items.data import Items
from coldrec_spark.items.expansion import expand
from coldrec_spark.items.model import FittedItems
from coldrec_spark.items.neighbors import neighbors_of
from coldrec_spark.items.ranking import best, with_prior
from coldrec_spark.items.weights import fit_weights


def fit_cosine(items: Items) -> FittedItems:
    settings, catalog = items.settings, items.catalog
    idf, means = fit_idf(catalog.terms, catalog.size, items.vocabulary)
    content = content_of(settings, sorted(settings.fields), idf, means)
    model = ItemModel(settings, content, Weights(content.safe_weights, {}, power=1.0))
    needs_popularity = items.all_to_all and not items.data.is_dated
    return FittedItems(model, popularity(items.pairs) if needs_popularity and items.pairs else None)


def cosine(items: Items, fitted: FittedItems) -> DataFrame:
    candidates = with_prior(items.candidates, fitted.popularity)
    tf_idf = ContentEncoder(fitted.model.content, fitted.model.weights.content)
    return best(items, items.queries, candidates, tf_idf, items.settings.k)


def fit_paper(items: Items) -> FittedItems:
    return replace(fit_cosine(items), neighbors=neighbors_of(items, prefers_pregel=True))


def paper(items: Items, fitted: FittedItems) -> DataFrame:
    k, coexistence = items.settings.k, duration.factor(items, power=1.0)
    tf_idf = ContentEncoder(fitted.model.content, fitted.model.weights.content)
    queries = expand(items, fitted)
    candidates = with_prior(items.candidates, fitted.popularity)
    if coexistence is None:
        return best(items, queries, candidates, tf_idf, k)

    def by_duration(shortlist: DataFrame) -> DataFrame:
        return duration.rerank(shortlist, items.catalog.terms, coexistence, k)

    return best(items, queries, candidates, tf_idf, -(-4 * k // 3), rerank=by_duration)


def fit_hybrid(items: Items) -> FittedItems:
    fitted = replace(fit_cosine(items), neighbors=neighbors_of(items, prefers_pregel=False))
    warm, audiences = audiences_of(items)
    weights = fit_weights(items, fitted.model.content, warm).weights
    model = replace(fitted.model, weights=weights)
    if warm and weights.audience:
        model, fitted = replace(model, warm=warm.ids), replace(fitted, audiences=audiences)
    return replace(fitted, model=model, activity=items.activity)


def hybrid(items: Items, fitted: FittedItems) -> DataFrame:
    both = Encoding(
        expand(items, fitted),
        with_prior(items.candidates, fitted.popularity),
        HybridEncoder.of(fitted.model, items.settings.popularity),
    )
    both = with_inherited_audiences(both, items, fitted)
    both = with_first_events(both, items, fitted)
    coexistence = duration.factor(
        items, None if both.encoder.is_timed else fitted.model.weights.power
    )
    return best(items, both.queries, both.candidates, both.encoder, items.settings.k, coexistence)


class Method(NamedTuple):
    fit: Callable[[Items], FittedItems]
    recommend: Callable[[Items, FittedItems], DataFrame]


METHODS = {
    "cosine": Method(fit_cosine, cosine),
    "paper": Method(fit_paper, paper),
    "hybrid": Method(fit_hybrid, hybrid),
}
