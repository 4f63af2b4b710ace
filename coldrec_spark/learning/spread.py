"""Choose how far lists lean away from the best sellers.

Where best sellers win, the most accurate list is the same for everybody. A discount makes lists
differ, at a price that the ranker's own chances tell.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.learning.ranker import Lesson
from coldrec_spark.model.hybrid.model import Hybrid
from coldrec_spark.model.request import MODEL, Request
from coldrec_spark.model.search import Search
from coldrec_spark.settings.moments import DAY

CUT = 10
DISCOUNTS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
ENOUGH_OVERLAP = 0.45
"""Lists that share less of their top ten than this are left as they are."""
MOST_LOSS, MOST_LOSS_IF_FAST = 0.05, 0.01
"""A site is fast if its horizon is under a day. No best seller lasts there, so less is spent."""


class Outcome(NamedTuple):
    discount: float
    overlap: float
    """The share of its top ten that a list has in common with another."""
    accuracy: float
    """The lists' NDCG, if the ranker's chances are true."""


def discount_of(model: Hybrid, lessons: Sequence[Lesson]) -> float:
    """The least discount that brings the overlap down, or the most that the accuracy allows."""
    tests = [test for lesson in lessons if (test := _Test.of(model, lesson))]
    if not tests:
        return 0.0
    outcomes = (
        Outcome(*np.mean([test.outcome(own) for test in tests], axis=0)) for own in DISCOUNTS
    )
    before = next(outcomes)
    most_loss = MOST_LOSS_IF_FAST if model.clock.horizon < DAY else MOST_LOSS
    least_accuracy = before.accuracy * (1 - most_loss)
    for after in outcomes if before.overlap > ENOUGH_OVERLAP else ():
        # Both are nearly linear between two discounts, so the choice moves smoothly with the log.
        ends = [
            (before.overlap, after.overlap, ENOUGH_OVERLAP),
            (before.accuracy, after.accuracy, least_accuracy),
        ]
        if shares := [(start - goal) / (start - end) for start, end, goal in ends if end < goal]:
            return round(before.discount + min(shares) * (after.discount - before.discount), 2)
        before = after
    return float(before.discount)


@dataclass(frozen=True, eq=False)
class _Test:
    """A lesson's queries and the candidates that were out, under the learned weights."""

    plain: Search
    totals: Array
    """Of each query's scores."""

    @staticmethod
    def of(model: Hybrid, lesson: Lesson) -> _Test | None:
        rows, known = lesson.questions.rows.filter(~lesson.questions.is_live), lesson.model.known
        is_out = known.activity.users[lesson.candidates] > 0
        chosen = np.flatnonzero(is_out) if is_out.sum() > CUT else np.arange(len(is_out))
        if rows.num_rows < 2 or len(chosen) <= CUT:
            return None
        own = replace(lesson.model, ranker=model.ranker)
        block = own.block(lesson.items.take(chosen), lesson.traits.take(chosen))
        search = Search(own, rows, own.queries(rows), block, Request(CUT, own.settings.moment))
        found = search.best()
        return _Test(search, np.bincount(found.hits.query, found.scores.head, rows.num_rows))

    def outcome(self, discount: float) -> Outcome:
        plain, model, size = self.plain, self.plain.model, self.plain.rows.num_rows
        assert isinstance(model, Hybrid) and plain.block.traits
        leaning = replace(model, spread=replace(model.spread, discount=discount))
        search = replace(
            plain, model=leaning, block=leaning.block(plain.block.facts, plain.block.traits)
        )
        hits = search.ordered(search.best(), CUT).hits
        chances = plain.scored(hits, MODEL).scores.head / self.totals[hits.query].clip(1e-300)
        shown = np.bincount(hits.candidate).astype(float)
        overlap = shown @ (shown - 1) / max(len(hits.rank) * (size - 1), 1)
        return Outcome(discount, overlap, chances @ (1 / np.log2(hits.rank + 1)) / size)
