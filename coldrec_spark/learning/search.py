"""Learn `hybrid`'s clock and weights from trials. It starts no Spark job.

Accuracy alone always picks the best sellers, and then gains almost nothing from them. So among the
weights that are accurate enough in a replay, those win whose lists overlap least. For an item page,
enough is as accurate as counting shared users. For a user it is within SLACK of the best, which may
be the best simple rule. Without times a weight leaves its safe value only for a clear gain.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.ndimage import convolve1d

from coldrec_spark.kernels.vectors import Array, Vectors
from coldrec_spark.kernels.weights import STEPS, clearly_better
from coldrec_spark.learning.trials import (
    MIN_QUERIES,
    Describe,
    Marks,
    Sample,
    Trial,
    hidden,
    horizon_of,
    replayed,
)
from coldrec_spark.model.affinity import Inheritance
from coldrec_spark.model.content.vectors import Content
from coldrec_spark.model.hybrid import Weights
from coldrec_spark.model.pace import LADDER, Clock
from coldrec_spark.settings.hybrid import HybridSettings
from coldrec_spark.settings.moments import DAY

SLACK = 0.03
# Among a trial's near-twins, an item's neighbours add less than they do among new items. So they
# go only if that gains this much, as it does where people pair unlike things.
DECISIVE = 1.25
PACE_POWERS = (0.125, 0.25, 0.375, 0.5, 0.75, 1.0, 1.25, 1.5)
CHOICES = {
    "floor": (0.003, 0.03, 0.3, 1.0, 3.0, 30.0),
    "prior_users": (3.0, 10.0, 30.0, 100.0, 300.0),
    "content": (0.03, 0.1, 0.3, 1.0, 3.0, 10.0),
    "similarity": (0.0, 2.0, 5.0, 10.0),
}
# What stands beside an item must have to do with it, however well the best sellers would do.
FOR_ITEM_PAGES = {
    "floor": (0.003, 0.03),
    "content": (1.0, 3.0, 10.0),
    "similarity": (2.0, 5.0, 10.0),
}
_AFTER_FITS = {"floor": 0.0, "pace_power": 0.0, "duration_power": 0.0}


class Choice(NamedTuple):
    weights: Weights
    is_even: bool


class Outcome(NamedTuple):
    qualities: list[Array]
    """For each trial, each query's NDCG."""
    overlap: float

    @property
    def every(self) -> Array:
        return np.concatenate(self.qualities)

    @property
    def by_trial(self) -> Array:
        return np.array([one.mean() for one in self.qualities])

    @property
    def accuracy(self) -> float:
        return float(self.every.mean())

    def beats(self, other: Outcome) -> bool:
        """Clearly, and in most trials: one day's queries are not independent of each other."""
        return (
            clearly_better(self.every, other.every)
            and (self.by_trial > other.by_trial).mean() > 0.5
        )


def way_of(is_even: bool, settings: HybridSettings) -> Inheritance:
    return Inheritance(is_even, settings.similar_items or (50 if is_even else 10))


def trials_and_clock(sample: Sample, settings: HybridSettings) -> tuple[str, list[Trial], Clock]:
    """The most lifelike trials that have enough queries, and the clock that they ask for."""
    clock, horizons = Clock(), list(horizon_of(sample))
    if horizons:  # where no replay can tell, the log's own horizon still scales the clock
        rung = min(LADDER, key=lambda one: abs(np.log(max(horizons[0] / 2, sample.step) / one)))
        clock = Clock(rung, max(rung / 4, sample.step / 2), rung, horizons[0])
    name, trials = "a replay", []
    for horizon in horizons if settings.learn else ():
        if _are_enough(trials := replayed(sample, horizon)):
            clock = _best_clock(trials, horizon, sample.step)
            break
    if settings.learn and not _are_enough(trials):
        name, trials = hidden(sample)
    if settings.half_life_days:
        clock = replace(clock, half_life=settings.half_life_days * DAY)
    return name, trials if _are_enough(trials) else [], clock


def _are_enough(trials: Sequence[Trial]) -> bool:
    return sum(len(trial.gains) for trial in trials) >= MIN_QUERIES


def _outcome(marks: Sequence[Marks]) -> Outcome:
    overlap = np.average([one for _, one in marks], weights=[len(one) for one, _ in marks])
    return Outcome([one for one, _ in marks], float(overlap))


def _by_scores(trials: Sequence[Trial], scores: Callable[[Trial], Array]) -> Outcome:
    return _outcome([trial.marks(scores(trial) + trial.barriers) for trial in trials])


def _best_clock(trials: Sequence[Trial], horizon: float, step: float) -> Clock:
    """By the pace alone. A rung counts with its two neighbours, so that chance picks none.

    Launched items are there because they will be used, so they have no say.
    """

    def best(scores: Callable[..., Array], shares: Sequence[float]) -> Clock:
        def own(trial: Trial, clock: Clock) -> Array:
            return np.where(trial.is_launched, -np.inf, scores(trial, clock))

        rungs = [rung for rung in LADDER if rung >= step]
        # A τ far beyond the items' ages would leave every pace near 1, where no power parts them.
        clocks = [
            Clock(rung, min(rung, 2 * horizon) * share, rung, horizon)
            for share in shares
            for rung in rungs
        ]
        found = [_by_scores(trials, partial(own, clock=one)).accuracy for one in clocks]
        smooth = convolve1d(np.reshape(found, (len(shares), -1)), [1, 3, 1], mode="nearest")
        nearest = [-abs(np.log(one.half_life * 2 / horizon)) for one in clocks]
        return clocks[np.lexsort((nearest, smooth.ravel().round(9)))[-1]]

    return replace(best(Trial.pace, (1 / 16, 1 / 4, 1)), window=best(Trial.trending, [1]).window)


def learn_channels(
    trials: Sequence[Trial], content: Content, rows: pa.Table, describe: Describe
) -> Mapping[str, float]:
    """By the cosine with a query's items and their neighbours.

    A trial's items have more near-twins than new ones, so they go halfway.
    """
    if len(start := content.weights) < 2:
        return start
    channels, cosines = [content.channel(rows, name) for name in start], {}
    for trial in trials:
        _, near, own = describe(trial.histories, trial.co_use(channels[0]))
        shares = own + near
        cosines[trial] = np.array([trial.cosines(channel, shares) for channel in channels])

    def quality(weights: Array) -> Array:
        return _by_scores(
            trials, lambda one: np.tensordot(weights.astype("f4"), cosines[one], 1)
        ).every

    safe = np.array(list(start.values()))
    weights, best = safe, quality(safe)
    for channel in [*range(len(safe))] * 2:
        base = weights[channel] or 0.25 * weights.max()
        for step in STEPS[1:]:
            tried = np.where(np.arange(len(safe)) == channel, base * step, weights)
            if clearly_better(found := quality(tried), best):
                weights, best = tried, found
    return dict(zip(start, (safe + weights / weights.sum()) / 2, strict=True))


@dataclass
class Search:
    trials: Sequence[Trial]
    content: Vectors
    describe: Describe
    settings: HybridSettings
    clock: Clock
    entries: int
    durations: Callable[[Array], Array] | None = None
    """From the items' first moments to their coexistence, where that multiplies scores."""
    _tried: dict[Choice, Outcome] = field(default_factory=dict)
    _fits: dict[Choice, list[Array]] = field(default_factory=dict)

    def outcome(self, choice: Choice) -> Outcome:
        if choice in self._tried:
            return self._tried[choice]
        weights, way = choice.weights, way_of(choice.is_even, self.settings)
        if (key := Choice(replace(weights, **_AFTER_FITS), choice.is_even)) not in self._fits:
            how = (self.content, self.describe, way, weights, self.entries)
            self._fits = {key: [trial.fits(*how) for trial in self.trials]}
        marks = [
            trial.marks(
                fits,
                weights.floor * self._has_pace,
                pace**weights.pace_power * age**weights.duration_power,
            )
            for trial, fits, (pace, age) in zip(
                self.trials, self._fits[key], self._factors, strict=True
            )
        ]
        return self._tried.setdefault(choice, _outcome(marks))

    def best(self, safe: Choice) -> Choice:
        alone = safe._replace(weights=replace(safe.weights, neighbors=0.0))
        if self.outcome(alone).accuracy > DECISIVE * self.outcome(safe).accuracy:
            safe = alone
        best = self._climb(safe, Outcome.beats)
        if self.trials[0].past.now is None:
            return best
        for_items = self.trials[0].sample.for_items
        simple = Trial.counted if for_items else partial(Trial.trending, clock=self.clock)
        rival = _by_scores(self.trials, simple)
        if self.outcome(best).accuracy < rival.accuracy:
            best = self._climb(best, lambda one, best: one.accuracy > best.accuracy)
        most = self.outcome(best)

        def is_enough(one: Outcome) -> bool:
            """A good day, such as one of many launches, does not pay for the others."""
            levels = np.minimum(most.by_trial, rival.by_trial if for_items else np.inf)
            loss = 1 - np.minimum((one.by_trial + 1e-9) / (levels + 1e-9), 1).mean()
            if for_items:
                return bool(loss <= SLACK / 2)
            # Among many settings, some look good by chance.
            doubt = 2 * np.std(one.every - most.every) / np.sqrt(len(one.every))
            is_close = loss + doubt / (most.accuracy or 1) <= SLACK
            return bool(is_close and one.accuracy >= min(rival.accuracy, most.accuracy))

        enough = [best, *(one for one, found in self._tried.items() if is_enough(found))]
        best = min(enough, key=lambda one: self._tried[one].overlap)
        return self._climb(best, lambda one, best: is_enough(one) and one.overlap < best.overlap)

    @cached_property
    def _has_pace(self) -> bool:
        return any(trial.past.users[trial.candidates].any() for trial in self.trials)

    @cached_property
    def _factors(self) -> list[tuple[Array, Array | float]]:
        """Of each trial's candidates: the pace, and without times the coexistence."""
        durations = self.durations if self.trials[0].past.now is None else None
        return [
            (one.pace(self.clock), durations(one.past.start[one.candidates]) if durations else 1.0)
            for one in self.trials
        ]

    def _climb(self, best: Choice, is_better: Callable[[Outcome, Outcome], bool]) -> Choice:
        """Coordinate search. A step needs another power of the pace, so each tries several."""
        for _ in range(3):
            start = best
            for name in (*CHOICES, "duration_power", "is_even"):
                for choice in list(self._moves(best, name)):
                    best = choice if is_better(self.outcome(choice), self.outcome(best)) else best
            if best == start:
                break
        return best

    def _moves(self, choice: Choice, name: str) -> Iterator[Choice]:
        first, weights = self.trials[0], choice.weights
        is_replay = first.past.now is not None
        choices = {
            **CHOICES,
            **(FOR_ITEM_PAGES if first.sample.for_items and self._has_pace else {}),
            "duration_power": (0.0, 0.25, 0.5, 1.0) * bool(self.durations and not is_replay),
            "is_even": (not choice.is_even,) * (not is_replay and first.sample.visits is not None),
        }
        at = int(np.searchsorted(PACE_POWERS, weights.pace_power))
        powers = PACE_POWERS if name == "floor" else PACE_POWERS[max(at - 1, 0) : at + 2]
        for value, power in product(
            choices[name], powers if self._has_pace else [weights.pace_power]
        ):
            paced = replace(weights, pace_power=power)
            if name == "is_even":
                yield Choice(paced, bool(value))
            else:
                yield Choice(replace(paced, **{name: value}), choice.is_even)
