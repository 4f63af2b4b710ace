"""The item job's methods. Each has a fitting and a listing function, with one line for a step."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from coldrec_spark.core.content import ContentEncoder
from coldrec_spark.core.items.encoder import HybridEncoder
from coldrec_spark.core.items.learning import Weights
from coldrec_spark.core.items.model import ItemModel, content_of
from coldrec_spark.features.co_use import popularity
from coldrec_spark.features.content import fit_idf
from coldrec_spark.items import duration
from coldrec_spark.items.audience import audiences_of, tail_of
from coldrec_spark.items.behaviour import (
    Encoding,
    with_first_events,
    with_inherited_audiences,
    with_long_tail,
)
from coldrec_spark.items.data import Items
from coldrec_spark.items.expansion import expand
from coldrec_spark.items.model import FittedItems
from coldrec_spark.items.neighbors import neighbors_of
from coldrec_spark.items.ranking import Listed, best, with_prior
from coldrec_spark.items.weights import fit_weights


def fit_cosine(items: Items) -> FittedItems:
    settings, catalog = items.settings, items.catalog
    idf, means = fit_idf(catalog.terms, catalog.size, items.vocabulary)
    content = content_of(settings, sorted(settings.fields), idf, means)
    model = ItemModel(settings, content, Weights(content.safe_weights, {}, power=1.0))
    needs_popularity = items.all_to_all and not items.data.is_dated
    return FittedItems(model, popularity(items.pairs) if needs_popularity and items.pairs else None)


def cosine(items: Items, fitted: FittedItems) -> Listed:
    candidates = with_prior(items.candidates, fitted.popularity)
    tf_idf = ContentEncoder(fitted.model.content, fitted.model.weights.content)
    return best(items, items.queries, candidates, tf_idf)


def fit_paper(items: Items) -> FittedItems:
    return replace(fit_cosine(items), neighbors=neighbors_of(items, prefers_pregel=True))


def paper(items: Items, fitted: FittedItems) -> Listed:
    tf_idf = ContentEncoder(fitted.model.content, fitted.model.weights.content)
    queries = expand(items, fitted)
    candidates = with_prior(items.candidates, fitted.popularity)
    coexistence = duration.coexistence(items, power=1.0)
    return best(items, queries, candidates, tf_idf, coexistence, reranks=True)


def fit_hybrid(items: Items) -> FittedItems:
    fitted = replace(fit_cosine(items), neighbors=neighbors_of(items, prefers_pregel=False))
    warm, audiences = audiences_of(items)
    weights = fit_weights(items, fitted.model.content, warm).weights
    model = replace(fitted.model, weights=weights)
    if warm and weights.audience:
        model = replace(model, warm=warm.ids)
        fitted = replace(fitted, audiences=audiences, tail=tail_of(items, warm))
    return replace(fitted, model=model, activity=items.activity)


def hybrid(items: Items, fitted: FittedItems) -> Listed:
    both = Encoding(
        expand(items, fitted),
        with_prior(items.candidates, fitted.popularity),
        HybridEncoder.of(fitted.model, items.settings.popularity),
    )
    both = with_inherited_audiences(both, items, fitted)
    both = with_long_tail(both, items, fitted)
    both = with_first_events(both, items, fitted)
    coexistence = duration.coexistence(
        items, None if both.encoder.is_timed else fitted.model.weights.power
    )
    return best(items, both.queries, both.candidates, both.encoder, coexistence)


class Method(NamedTuple):
    fit: Callable[[Items], FittedItems]
    recommend: Callable[[Items, FittedItems], Listed]


METHODS = {
    "cosine": Method(fit_cosine, cosine),
    "paper": Method(fit_paper, paper),
    "hybrid": Method(fit_hybrid, hybrid),
}
