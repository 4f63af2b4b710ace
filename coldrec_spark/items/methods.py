"""The item job's methods. Each has a fitting and a listing function, with one line for a step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from pyspark.sql import DataFrame

from coldrec_spark.core.content import ContentEncoder
from coldrec_spark.core.items.encoder import AudienceEncoder
from coldrec_spark.core.items.learning import Weights
from coldrec_spark.core.items.model import ItemModel, content_of
from coldrec_spark.features.co_use import popularity
from coldrec_spark.features.content import fit_idf
from coldrec_spark.features.similar import most_similar
from coldrec_spark.items import duration
from coldrec_spark.items.audience import collect_warm, fit_audiences, fit_weights, only
from coldrec_spark.items.data import Items
from coldrec_spark.items.expansion import expand
from coldrec_spark.items.model import FittedItems
from coldrec_spark.items.neighbors import neighbors_of
from coldrec_spark.items.ranking import best, with_prior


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
    shortlist = best(items, queries, candidates, tf_idf, -(-4 * k // 3))
    return duration.rerank(shortlist, items.catalog.terms, coexistence, k)


def fit_hybrid(items: Items) -> FittedItems:
    settings, hybrid, warm, audiences = items.settings, items.settings.hybrid, None, None
    fitted = replace(fit_cosine(items), neighbors=neighbors_of(items, prefers_pregel=False))
    if items.pairs is not None:
        ids, audiences = fit_audiences(
            items.pairs, hybrid.warm_items, hybrid.audience_size, settings.seed
        )
        warm = collect_warm(ids, audiences) if len(ids) else None
    weights = fit_weights(items.catalog.terms, fitted.model.content, warm, settings).weights
    model = replace(
        fitted.model, weights=weights, warm=warm.ids if warm and weights.audience else None
    )
    return replace(fitted, model=model, audiences=audiences if weights.audience else None)


def hybrid(items: Items, fitted: FittedItems) -> DataFrame:
    model, weights, terms = fitted.model, fitted.model.weights, items.catalog.terms
    encoder = ContentEncoder(model.content, weights.content)
    queries = expand(items, fitted)
    candidates = with_prior(items.candidates, fitted.popularity)
    if model.warm is not None and fitted.audiences is not None:
        lenders, count = only(terms, model.warm), model.settings.hybrid.similar_items
        similar = most_similar(
            items.engine, terms, lenders, model.content, weights.similarity, count
        )
        queries = queries.join(similar, "item_id", "left").join(fitted.audiences, "item_id", "left")
        candidates = candidates.join(similar, "item_id", "left")
        warm, size = collect_warm(model.warm, fitted.audiences), model.settings.hybrid.audience_size
        encoder = AudienceEncoder(
            model.content, weights.content, warm=warm, weight=weights.audience, size=size
        )
    coexistence = duration.factor(items, weights.power)
    return best(items, queries, candidates, encoder, items.settings.k, coexistence)


class Method(NamedTuple):
    fit: Callable[[Items], FittedItems]
    recommend: Callable[[Items, FittedItems], DataFrame]


METHODS = {
    "cosine": Method(fit_cosine, cosine),
    "paper": Method(fit_paper, paper),
    "hybrid": Method(fit_hybrid, hybrid),
}
