"""Learn the weights on a bounded sample of users, by hiding some of what they like.

events with times     replay: an earlier day's candidates and events, and the days after it
new items, no times   hide all events of some items
all items, no times   hide some events of every user
user fields           also hide all events of some users
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from coldrec_spark.core.kernels.operands import Candidates, Kernel, Queries
from coldrec_spark.core.kernels.text import unit_hashes
from coldrec_spark.core.kernels.topk import top_k
from coldrec_spark.core.kernels.vectors import (
    Array,
    only_entries,
    reciprocal,
    scale_rows,
    sparse_vectors,
)
from coldrec_spark.core.kernels.weights import Trial
from coldrec_spark.core.personal import sums
from coldrec_spark.core.personal.encoders import ItemEncoder, ItemRows, UserEncoder
from coldrec_spark.core.personal.model import Profiles, WarmItems, Weights
from coldrec_spark.core.personal.pace import Clock
from coldrec_spark.core.personal.sample import Sample
from coldrec_spark.core.personal.settings import AffinitySettings, PersonalSettings, ProfileSettings

HIDDEN_SHARE = 0.2
REPLAY_DAYS = 14
MAX_CANDIDATES = 3000
MAX_QUERIES = 2000
LEAST_SHARE = 0.1  # no term is dropped: one day says too little, and some items have no other
# Where a trial starts for `borrowed`, `profile` and `borrowed_pace`, by their leading scores.
BORROWED_SHARES = np.array([0.1, 1.0, 0.05])


@dataclass(frozen=True)
class Lesson:
    """How the run is set up, as far as learning must copy it."""

    affinity: AffinitySettings
    borrowing: ProfileSettings
    new_days: int | None
    """Candidates are at most this old. None: every item is one."""
    seed: int
    kernel: Kernel

    @staticmethod
    def of(settings: PersonalSettings) -> Lesson:
        days = None if settings.scope == "all" else (settings.as_of - settings.first_new_day).days
        return Lesson(
            settings.hybrid, settings.profiles, days, settings.seed, settings.engine.kernel
        )


class Learned(NamedTuple):
    weights: Weights
    sources: tuple[str, ...]
    """What the weights were learned from; nothing, if these are the safe ones."""


class _Split(NamedTuple):
    name: str
    is_shown: Array
    """For each entry of the likes."""
    candidates: Array
    today: float | None = None


def learn_weights(sample: Sample, lesson: Lesson) -> Learned:
    for split in _splits(sample, lesson):
        past = _Past(sample, lesson, split)
        if (weights := past.learn_own(Weights())) is None:
            continue
        if sample.fields is not None and (more := past.learn_borrowed(weights)) is not None:
            return Learned(more, (split.name, "hidden users"))
        return Learned(weights, (split.name,))
    return Learned(Weights(), ())


def _splits(sample: Sample, lesson: Lesson) -> list[_Split]:
    """The ways to hide likes that suit the data, the most lifelike first."""
    likes, days, published = sample.likes, sample.days, sample.published
    if not likes.nnz:
        return []
    draw = unit_hashes(sample.ids.to_pylist(), lesson.seed)
    shuffled = np.argsort(draw, kind="stable")

    def some(is_candidate: Array) -> Array:
        return np.sort(shuffled[is_candidate[shuffled]][:MAX_CANDIDATES])

    splits, everything = [], np.ones(len(draw), bool)
    if days is not None and (published is not None or lesson.new_days is None):
        today = max(days.max() - REPLAY_DAYS, np.floor(np.median(days)))
        age = today - _first_days(sample)
        is_new = everything if lesson.new_days is None else age <= lesson.new_days
        splits.append(_Split("a replay", days <= today, some((age >= 0) & is_new), today))
    if lesson.new_days is None:
        is_shown = np.random.RandomState(lesson.seed).random_sample(likes.nnz) >= HIDDEN_SHARE
        splits.append(_Split("hidden events", is_shown, some(everything)))
    elif sample.content is not None:
        hidden = some(draw < HIDDEN_SHARE)
        splits.append(_Split("hidden items", ~np.isin(likes.indices, hidden), hidden))
    return [split for split in splits if len(split.candidates) and split.is_shown.any()]


def _first_days(sample: Sample) -> Array:
    """The day on which each item was published, or else first liked."""
    first = np.full(sample.likes.shape[1], np.inf)
    if sample.days is not None:
        np.minimum.at(first, sample.likes.indices, sample.days)
    published = first if sample.published is None else sample.published
    return np.where(np.isnan(published), first, published)


class _Past:
    """The model that a run would have made of the shown likes."""

    def __init__(self, sample: Sample, lesson: Lesson, split: _Split) -> None:
        self.sample, self.lesson, self.split = sample, lesson, split
        likes, affinity, width = sample.likes, lesson.affinity, len(sample.ids)
        self.shown = only_entries(likes, split.is_shown)
        self.truth = (likes - self.shown)[:, split.candidates].sign()
        self.warm = WarmItems(sample.ids, self.shown.getnnz(axis=0))
        rows = sums.strongest(self.shown, self.warm.users, affinity.max_items_per_user)
        co_use = sums.co_use(
            rows.T.tocsr(), np.arange(width), rows, self.warm.users, affinity.co_used_items
        )
        has_users = self.warm.users[split.candidates] > 0
        clock = Clock(split.today, affinity.half_life_days)
        self.items = ItemRows(self._similar(), split.candidates, self._pace(clock), has_users)
        self.terms = ItemEncoder(self.warm, co_use, Weights(), affinity, clock).terms(self.items)

    def learn_own(self, start: Weights) -> Weights | None:
        """The weights of a user's own row, or None if too few users have something hidden."""
        asked = np.flatnonzero(self.truth.getnnz(axis=1) * self.shown.getnnz(axis=1))[:MAX_QUERIES]
        x = self._users(Profiles.none(len(self.warm))).rows(self.shown[asked]).own
        terms, seen = self.terms, self.shown[asked][:, self.split.candidates]
        pairs = [(x, terms.lookalikes), (x, terms.inherited), (x, terms.own)]
        trial = self._trial(pairs, terms.pace, self.truth[asked], seen)
        if not trial.can_learn:
            return None
        safe = np.array([start.lookalikes, start.inherited, start.own, start.pace])
        pace = self.items.pace[trial.candidates]
        usual = safe * reciprocal(trial.scales)
        lift = trial.learn_power(usual, pace, start.lift)
        lookalikes, inherited, own, constant = _learn(trial, safe, usual, pace**lift)
        return replace(
            start, lookalikes=lookalikes, inherited=inherited, own=own, pace=constant, lift=lift
        )

    def learn_borrowed(self, start: Weights) -> Weights | None:
        """The weights of a borrowed row. The asked users have no part in the profiles."""
        assert self.sample.fields is not None
        truth = self.truth
        if self.split.name == "hidden events":
            truth = self.sample.likes[:, self.split.candidates].sign()
        asked = np.flatnonzero(truth.getnnz(axis=1))
        asked = asked[: min(MAX_QUERIES, int(HIDDEN_SHARE * truth.shape[0]))]
        others = np.setdiff1d(np.flatnonzero(self.shown.getnnz(axis=1)), asked)
        fields = self.sample.fields
        members = fields.sparse[others].T.tocsr()
        size = self.lesson.borrowing.entries
        rows = sums.profiles(members, np.diff(members.indptr), self.shown[others], size)
        nothing = sp.csr_matrix((len(asked), len(self.warm)), dtype=np.float32)
        users = self._users(Profiles(fields.keys, rows)).rows(nothing, fields.take(asked))

        terms, lifted = self.terms, self.items.pace**start.lift
        whole = terms.lookalikes * start.lookalikes + terms.inherited * start.inherited
        whole = scale_rows(whole + terms.own * start.own, lifted)
        pairs = [(users.borrowed, whole), (users.borrowed, terms.itself)]
        trial = self._trial(pairs, terms.pace * lifted, truth[asked], truth[asked] > 1)
        if not trial.can_learn:
            return None
        safe = np.array([start.borrowed, start.profile, start.borrowed_pace])
        borrowed, profile, pace = _learn(trial, safe, BORROWED_SHARES, 1.0)
        return replace(start, borrowed=borrowed, profile=profile, borrowed_pace=pace)

    def _users(self, profiles: Profiles) -> UserEncoder:
        lesson = self.lesson
        return UserEncoder(self.warm, profiles, Weights(), lesson.affinity, lesson.borrowing)

    def _trial(
        self,
        pairs: list[tuple[sp.csr_matrix, sp.csr_matrix]],
        constant: Array,
        truth: sp.csr_matrix,
        seen: sp.csr_matrix,
    ) -> Trial:
        last = (sp.csr_matrix(np.ones((truth.shape[0], 1))), sp.csr_matrix(constant[:, None]))
        channels = [(sparse_vectors(left), sparse_vectors(right)) for left, right in [*pairs, last]]
        return Trial(channels, truth, seen, self.lesson.kernel)

    def _similar(self) -> sp.csr_matrix:
        candidates, shape = self.split.candidates, (len(self.split.candidates), len(self.warm))
        if self.sample.content is None:
            return sp.csr_matrix(shape, dtype=np.float32)
        asking, offered = self.sample.content
        warm = np.flatnonzero(self.warm.users)
        itself = sp.identity(len(self.warm), format="csr")[candidates][:, warm]
        queries, count = (
            Queries(asking.take(candidates), itself),
            self.lesson.affinity.similar_items,
        )
        hits = top_k(queries, Candidates(offered.take(warm)), count, 0, self.lesson.kernel)
        return sp.csr_matrix((hits.score, (hits.query, warm[hits.candidate])), shape, np.float32)

    def _pace(self, clock: Clock) -> Array:
        sample, split, recent = self.sample, self.split, self.warm.users
        if split.today is not None and sample.days is not None:
            faded = 0.5 ** ((split.today - sample.days[split.is_shown]) / clock.half_life)
            recent = np.bincount(self.shown.indices, faded, len(self.warm))
        recent, start = recent[split.candidates], _first_days(sample)[split.candidates]
        return clock.calibrated(recent, start, len(recent)).pace(recent, start)


def _learn(trial: Trial, safe: Array, start: Array, factor: Array | float) -> list[float]:
    """Raw weights, with the safe ones' total size. A term that scores nothing keeps its own."""
    is_tried = trial.scores.any(axis=(1, 2))
    learned = np.maximum(trial.learn(start * is_tried, factor), LEAST_SHARE * start) * is_tried
    size = (safe * is_tried) @ reciprocal(trial.scales) / (learned.sum() or 1)
    return [float(weight) for weight in np.where(is_tried, learned * trial.scales * size, safe)]
