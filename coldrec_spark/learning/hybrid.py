"""Fit `hybrid` and `trending` from a run's counts, one line for a step."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.sparse import no_entries
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.learning import questions, spread
from coldrec_spark.learning.counts import Counts
from coldrec_spark.learning.dense_fields import with_dense_weights
from coldrec_spark.learning.penalties import with_penalties
from coldrec_spark.learning.ranker import Lesson, learned
from coldrec_spark.learning.sample import Sample
from coldrec_spark.learning.sharing import Sharing, sharing_of
from coldrec_spark.learning.trials import Trial, past_of, trials_of, trials_of_given
from coldrec_spark.model.activity import Activity, ItemCounts
from coldrec_spark.model.clock import Clock
from coldrec_spark.model.content.vectors import Content, Words
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.model.hybrid.known import KnownItems
from coldrec_spark.model.hybrid.model import Hybrid
from coldrec_spark.model.hybrid.norms import with_norms
from coldrec_spark.model.hybrid.ranker import Ranker
from coldrec_spark.model.hybrid.signals import SignalTable
from coldrec_spark.model.items.hybrid import PageRanker
from coldrec_spark.model.personal.hybrid import UserRanker
from coldrec_spark.model.rules.availability import flags
from coldrec_spark.model.trending import Trending
from coldrec_spark.progress import warn
from coldrec_spark.settings.moments import DAY
from coldrec_spark.settings.rules import RuleSettings

H = TypeVar("H", bound=Hybrid)
ALL_EVENTS = 4200
"""The ranker is learned from at most this many events."""
MIN_EVENTS = 100
SPREAD_TRIALS = 3


def untaught(
    counts: Counts, terms: pa.Table, content: Content, clock: Clock, **more: Any
) -> Hybrid:
    """The job's model with the built-in weights, and as yet without shared users."""
    kind = PageRanker if counts.settings.KEY == "query_id" else UserRanker
    content, size = content.with_categories(terms), len(counts.ids)
    nothing = sharing_of(no_entries(size, size), np.zeros(size), counts.is_term, 1)
    return kind(
        settings=counts.settings,  # type: ignore[arg-type]
        clock=clock,
        content=content,
        words=Words(),
        known=known_of(counts, counts.items, nothing, content.vectors(terms), clock),
        entries=counts.entries,
        ranker=Ranker.built_in(SignalTable(kind.VIEWS, content), kind.BUILT_IN),
        spread=kind.BUILT_IN_SPREAD,
        **more,
    )


def trending(counts: Counts, clock: Clock, scales: Mapping[str, RatingScale]) -> Trending:
    activity = Activity.of(counts.items, clock)
    return Trending(
        settings=counts.settings, scales=scales, clock=clock, items=counts.index, activity=activity
    )


def known_of(
    counts: Counts, items: ItemCounts, sharing: Sharing, content: Vectors, clock: Clock
) -> KnownItems:
    """`items` are the counts' own, or those of a trial's past."""
    half_life = counts.settings.hybrid.half_life_days
    return KnownItems(
        index=counts.index,
        names=counts.names,
        content=content,
        activity=Activity.of(items, clock, half_life and half_life * DAY),
        **sharing._asdict(),
        in_scope=items.in_scope,
        is_new=flags(counts.known["is_new"]),
        busy=counts.log.totals.busy if counts.log else np.inf,
    )


def lessons_of(
    model: Hybrid, counts: Counts, terms: pa.Table, source: Sample | Sharing
) -> tuple[list[str], list[Lesson]]:
    """The most lifelike trials that have enough events, with their kinds. It needs no Spark.

    The source is a sample of the log, or the given co-views.
    """
    sample, whole = (source, None) if isinstance(source, Sample) else (None, source)
    plain = {"rules": RuleSettings(), "control": 0, "popularity": 0.5}
    model = replace(model, settings=model.settings.model_copy(update=plain))
    model = replace(model, ranker=replace(model.ranker, share=1.0))

    def asked(trial: Trial, most: int) -> questions.Questions:
        if isinstance(model, PageRanker):
            return questions.of_pages(trial, counts, terms, sample.window if sample else 0, most)
        return questions.of_users(trial, counts, most)

    def lesson(trial: Trial, own: questions.Questions) -> Lesson:
        known = known_of(
            counts, *past_of(trial, counts, sample, whole), model.known.content, model.clock
        )
        return Lesson.of(with_norms(replace(model, known=known)), own)

    for trials in trials_of(sample, model.clock) if sample else [trials_of_given(counts, source)]:  # type: ignore[arg-type]
        every = [(trial, asked(trial, ALL_EVENTS // len(trials))) for trial in trials]
        every = [(trial, own) for trial, own in every if len(own.taken)]
        if sum(own.weights.sum() for _, own in every) >= MIN_EVENTS:
            return sorted({trial.kind for trial, _ in every}), [lesson(*pair) for pair in every]
    return [], []


def taught(model: H, counts: Counts, terms: pa.Table, source: Sample | Sharing | None) -> H:
    """Give the model the ranker and the discount that the log teaches.

    From too little, the built-in ones stay.
    """
    if source is None or not model.settings.hybrid.learn:
        return model
    content = with_dense_weights(model.content, terms, source)
    if content is not model.content:
        known = replace(model.known, content=content.vectors(terms))
        model = replace(model, content=content, known=known)
    kinds, lessons = lessons_of(model, counts, terms, source)
    if not lessons:
        return model
    share = source.share if isinstance(source, Sample) else 1.0
    ranker = learned(model.ranker, model.table, [lesson.choices() for lesson in lessons])
    model = replace(model, ranker=replace(ranker, share=1.0))
    discount = spread.discount_of(model, lessons[:SPREAD_TRIALS])
    ranker = replace(ranker, learned_from=kinds, share=share)
    return replace(model, ranker=ranker, spread=replace(model.spread, discount=discount))


def warn_if_untaught(model: Hybrid) -> None:
    if model.settings.hybrid.learn and not model.ranker.learned_from:
        warn(
            "There is too little to learn weights from: using the built-in weights. Learning needs "
            f"{MIN_EVENTS} events that can be held out."
        )


def for_today(model: H, counts: Counts, terms: pa.Table, sharing: Sharing) -> H:
    """The same weights, on these counts. `terms` has a row for each known item."""
    is_of_today = model.known.index is counts.index
    content = model.known.content if is_of_today else model.content.vectors(terms)
    known = known_of(counts, counts.items, sharing, content, model.clock)
    model = with_norms(replace(model, known=known, entries=counts.entries))
    if not isinstance(model, PageRanker):
        return model
    is_page = np.ones(len(known), bool) if counts.catalog.takes_all else ~known.is_new
    return with_penalties(model, terms, is_page)
