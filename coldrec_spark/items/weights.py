"""Set `hybrid` an exercise: replay an earlier day, or without times hide some items."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core.content import Content
from coldrec_spark.core.items import warmup as formulas
from coldrec_spark.core.items.audience import WarmItems
from coldrec_spark.core.items.exercise import (
    MAX_CANDIDATES,
    MAX_QUERIES,
    Exercise,
    FirstEvents,
    by_hiding,
)
from coldrec_spark.core.items.learning import Weights, learn_weights
from coldrec_spark.core.items.settings import ItemSettings
from coldrec_spark.core.kernels.vectors import lookup, single, sparse_rows
from coldrec_spark.core.kernels.weights import MIN_QUERIES
from coldrec_spark.core.settings import day_number
from coldrec_spark.engine.frames import keep, seeded_hash
from coldrec_spark.engine.stages import Noted, stage, unwatched
from coldrec_spark.features import co_use, replay
from coldrec_spark.features.likes import distinct_views
from coldrec_spark.items import warmup
from coldrec_spark.items.audience import collect_warm, fit_audiences, only
from coldrec_spark.items.data import Items

SCALING_SAMPLE = 2000


@dataclass(frozen=True)
class Learned(Noted):
    weights: Weights


@stage("weights")
def fit_weights(items: Items, content: Content, warm: WarmItems | None) -> Learned:
    """Bound: the terms of hybrid.warm_items items, and of MAX_CANDIDATES more."""
    settings, terms = items.settings, items.catalog.terms.drop("_all")
    with unwatched():
        exercise = _replayed(items, terms) or _hidden(terms, content, warm, settings)
    weights = Weights(content.safe_weights, {}, warms_up=True)
    weights = learn_weights(content, settings, exercise) if exercise else weights
    warning = (
        "There are too few co-views to learn weights from: using safe weights. Learning "
        f"needs {MIN_QUERIES} older items that were viewed with the latest ones."
    )
    return Learned(weights, warnings=[warning] * (settings.hybrid.learn and not weights.learned))


def _hidden(
    terms: DataFrame, content: Content, warm: WarmItems | None, settings: ItemSettings
) -> Exercise | None:
    """Without co-views there is no truth, and some items serve to set the channels' scales."""
    if warm is not None:
        return by_hiding(
            only(terms, warm.ids).toArrow().sort_by("item_id"), warm.counts, settings.seed
        )
    if sum(map(bool, content.safe_weights.values())) < 2:
        return None
    some = terms.orderBy(seeded_hash(settings.seed, "item_id")).limit(SCALING_SAMPLE)
    sample = some.toArrow().sort_by("item_id")
    return by_hiding(sample, sp.csr_matrix((sample.num_rows,) * 2), settings.seed)


def _replayed(items: Items, terms: DataFrame) -> Exercise | None:
    """The candidates and the events of an earlier day, with the days after it as the truth."""
    data, settings, hybrid = items.data, items.settings, items.settings.hybrid
    has_candidates = (data.is_dated or items.all_to_all) and items.catalog.size > MIN_QUERIES
    if not (hybrid.learn and has_candidates and data.events and data.new_items is None):
        return None
    if not (plan := replay.plan([data.events], 1)):
        return None
    (day,), draw = plan.days, seeded_hash(settings.seed, "item_id")
    terms = terms.where(F.coalesce(F.col("_day") <= day, F.lit(True)))
    oldest = day - (day_number(settings.as_of) - day_number(settings.first_new_day))
    in_scope = F.lit(True) if items.all_to_all else F.col("_day") >= oldest
    candidates = keep(terms.where(in_scope).orderBy(draw).limit(MAX_CANDIDATES))

    def co_views(events: DataFrame) -> tuple[DataFrame, co_use.Pairs]:
        views = distinct_views(events, terms).frame
        return views, co_use.from_views(
            items.engine, views, settings.sessions, settings.seed, data.hidden_pairs
        )

    views, pairs = co_views(replay.until(data.events, day))
    ids, audiences = fit_audiences(pairs, hybrid.warm_items, hybrid.audience_size, settings.seed)
    coming = co_views(replay.after(data.events, day, plan.horizon))[1]
    later = only(warmup.co_viewed(coming, candidates, hybrid.audience_size), ids)
    later = later if items.all_to_all else later.join(terms.where(in_scope), "item_id", "left_anti")
    truth = later.orderBy(draw).limit(MAX_QUERIES).toArrow().sort_by("item_id")
    if truth.num_rows < MIN_QUERIES:
        return None
    if not (active := warmup.activity(pairs, views, candidates, day, hybrid.audience_size)):
        return None
    pace, asked = warmup.pace(active, candidates, day), single(truth["item_id"])
    offered = candidates.join(pace.candidates, "item_id", "inner").toArrow().sort_by("item_id")
    own = only(active.own, asked).toArrow()
    found, names = lookup(asked, single(own["item_id"])), single(offered["item_id"])
    own = own.take(np.ma.masked_less(found, 0))
    users, recent, days = (
        np.asarray(offered[n].fill_null(0), float) for n in ("users", "recent", "days")
    )
    return Exercise(
        collect_warm(ids, audiences),
        only(terms, ids).toArrow().sort_by("item_id"),
        lookup(asked, ids),
        offered,
        sparse_rows(truth["own_ids"], truth["own_counts"], names),
        FirstEvents(
            sparse_rows(own["own_ids"], own["own_counts"], names),
            users,
            formulas.pace(recent, days, pace.usual),
        ),
    )
