"""Bring a block's candidates up to date with the likes that came after their run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from coldrec_spark.kernels.arrays import Array, found_or, numbers, positions
from coldrec_spark.kernels.operands import Candidates
from coldrec_spark.kernels.text import hashes
from coldrec_spark.kernels.vectors import dense_vectors
from coldrec_spark.model.activity import HALF_LIVES, Activity
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.events.sightings import Sightings, Tally
from coldrec_spark.model.hybrid.model import Hybrid
from coldrec_spark.model.hybrid.observed import shift_of
from coldrec_spark.model.hybrid.tilting import factors_of, surging
from coldrec_spark.model.method import Model
from coldrec_spark.model.rules.availability import flags
from coldrec_spark.model.rules.products import products_of
from coldrec_spark.model.surges import Surges, surges
from coldrec_spark.model.tilt import Tilt
from coldrec_spark.model.trending import Trending
from coldrec_spark.settings.moments import DAY


def log_end(model: Model) -> float | None:
    """The moment up to which a model has counted events, if they had times."""
    if isinstance(model, Hybrid):
        return model.known.activity.now
    return model.activity.now if isinstance(model, Trending) else None


def half_lives_of(model: Model) -> Array:
    """Those of its fading counts, in seconds. Without times, nothing fades."""
    if log_end(model) is None:
        return np.full(len(HALF_LIVES), np.inf)
    days = model.settings.hybrid.half_life_days if isinstance(model, Hybrid) else None
    return np.array([days * DAY if days else share * model.clock.horizon for share in HALF_LIVES])


class Observed(NamedTuple):
    """The likes from the end of a run's log on."""

    since: float
    sightings: list[Sightings]
    """All, with those before that moment."""
    latest: Sightings
    tally: Tally
    """Of the products that enough people stand behind. Only these count, and move the clock."""


class Moved(NamedTuple):
    """A block's candidates, at the time of the latest like."""

    row: Array
    """Each one's in the tally, or -1."""
    activity: Activity
    people: Array
    shift: Array | None
    """Of a ranker's scores."""


def surges_of(
    observed: Observed, blocks: Sequence[CandidateBlock], moves: Sequence[Moved]
) -> Surges:
    """The surges of the tally's products. `blocks` hold all candidates."""
    chance = np.zeros(len(observed.tally.product) + 1)  # the first is that of all other products
    for block, moved in zip(blocks, moves, strict=True):
        if block.traits and moved.shift is not None:
            usual = np.exp((block.traits.standing[:, 1] + moved.shift).clip(-60, 60))
            chance += np.bincount(moved.row + 1, usual * flags(block.facts["allowed"]), len(chance))
    product = positions(observed.latest.product, observed.tally.product)
    is_offered = found_or(chance[1:], product) > 0
    _, time, people = observed.latest.take(is_offered)
    return surges(product[is_offered], time, people, chance[1:] / (chance.sum() or 1))


@dataclass(frozen=True, eq=False)
class Paces:
    model: Model
    block: CandidateBlock

    def moved(self, tally: Tally) -> Moved:
        distinct, own = self._products
        row = np.full(len(distinct) + 1, -1)
        row[positions(tally.product, distinct)] = np.arange(len(tally.product))
        row, then = row[own], self._activity
        seen = np.flatnonzero(row >= 0)
        people, recent = np.zeros(len(row), np.float32), then.recent.copy()
        people[seen] = tally.people[row[seen]]
        now = max(tally.latest.max(), then.now or -np.inf)
        if then.now is not None:
            recent *= tally.left_after(np.array([now - then.now])).astype(np.float32)
        recent[seen] += tally.fading[row[seen]] * tally.left_after(now - tally.latest[row[seen]])
        activity = replace(then, now=then.now and now, users=then.users + people, recent=recent)
        if not isinstance(self.model, Hybrid):
            return Moved(row, activity, people, None)
        return Moved(
            row, activity, people, shift_of(self.model, self.block, activity, self._published)
        )

    def tilt(self, observed: Observed, moved: Moved, surge: Surges) -> Tilt:
        """`surge` is what `surges_of` gave."""
        is_used, factors = self.block.is_used | (moved.people > 0), None
        if isinstance(self.model, Hybrid) and moved.shift is not None:
            own = found_or(surge.shift.astype(np.float32), moved.row)
            factors = factors_of(self.model, self.block, moved.shift + own, is_used)
            if surge.trust:
                factors = surging(self.model, self.block, factors, own, surge.trust)
        return Tilt(is_used, partial(self._simple_rule, observed, moved), factors)

    def _simple_rule(self, observed: Observed, moved: Moved) -> Candidates:
        activity, people = moved.activity, moved.people
        model, ruled = self.model, self.block.ruled(self.model.settings)
        if not isinstance(model, Hybrid | Trending):
            return ruled.changed(
                prior=np.where(people > 0, ruled.prior.clip(0) + people, ruled.prior)
            )
        trending = activity.trending + people
        if activity.now is not None and self._activity.now is not None:
            # The run's count is taken to be even over its window, which slides on.
            left = max(1 - (activity.now - self._activity.now) / model.clock.window, 0)
            start = max(observed.since, activity.now - model.clock.window)
            later = self._people_from(start, observed.sightings)
            trending = activity.trending * left + np.where(people > 0, later, 0)
        prior = replace(activity, trending=trending).prior(np.arange(len(people)), self._published)
        if isinstance(model, Trending):
            return replace(
                ruled, vectors=dense_vectors(prior.clip(0)[:, None]), prior=prior, indexed=None
            )
        return ruled.changed(prior=prior)

    def _people_from(self, start: float, sightings: list[Sightings]) -> Array:
        rows = Sightings.joined([part.take(part.time >= start) for part in sightings])
        distinct, own = self._products
        found = positions(rows.product, distinct)
        return np.asarray(np.bincount(found + 1, rows.people, len(distinct) + 1)[own + 1])

    @cached_property
    def _products(self) -> tuple[Array, Array]:
        """Their distinct hashes, and each candidate's place among those."""
        distinct, own = np.unique(hashes(products_of(self.block.facts)), return_inverse=True)
        return distinct, own

    @cached_property
    def _published(self) -> Array:
        return numbers(self.block.facts["published"])

    @cached_property
    def _activity(self) -> Activity:
        """The run's, with a row for each candidate."""
        model, size = self.model, len(self.block)
        if isinstance(model, Hybrid):
            index, known = model.known.index, model.known.activity
        elif isinstance(model, Trending):
            index, known = model.items, model.activity
        else:
            none = np.zeros(size, np.float32)
            return Activity(None, none, none, np.zeros((size, len(HALF_LIVES))), none, none)
        position = index.find(products_of(self.block.facts))
        return Activity(
            now=known.now,
            users=found_or(known.users, position),
            start=found_or(known.start, position, np.nan),
            recent=found_or(known.recent, position),
            trending=found_or(known.trending, position),
            rarity=found_or(known.rarity, position, 1),
        )
