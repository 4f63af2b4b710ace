"""Learn `hybrid`'s clock and weights from trials. It starts no Spark job.

Accuracy alone always picks the best sellers, and then gains almost nothing from them. So among the
weights that are accurate enough in a replay, those win whose lists overlap least. For an item page,
enough is as accurate as counting shared users. For a user it is within SLACK of the best, which may
be the best simple rule. Without times a weight leaves its safe value only for a clear gain.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from coldrec_spark.features.affinity import Inheritance
from coldrec_spark.features.hybrid import Weights
from coldrec_spark.features.pace import LADDER, Clock
from coldrec_spark.features.settings import HybridSettings
from coldrec_spark.features.trials import (
    MIN_QUERIES,
    Describe,
    Sample,
    Trial,
    hidden,
    horizon_of,
    replayed,
)
from coldrec_spark.kernels.vectors import Array, Vectors
from coldrec_spark.kernels.weights import STEPS, clearly_better
from coldrec_spark.settings import DAY

SLACK = 0.03
PACE_POWERS = (0.125, 0.25, 0.375, 0.5, 0.75, 1.0, 1.5)
CHOICES = {
    "floor": (0.003, 0.03, 0.3, 3.0, 30.0),
    "prior_users": (3.0, 10.0, 30.0, 100.0, 300.0),
    "content": (0.03, 0.1, 0.3, 1.0),
    "similarity": (0.0, 2.0, 10.0),
}
# For all that a log teaches, an item that shares words or a vector must keep some weight.
LEAST_CHANNEL = 0.01


class Choice(NamedTuple):
    weights: Weights
    is_even: bool


class Outcome(NamedTuple):
    qualities: list[Array]
    """For each trial, each query's NDCG."""
    overlap: float

    @property
    def accuracy(self) -> float:
        return float(np.concatenate(self.qualities).mean())


@dataclass(frozen=True)
class Learned:
    clock: Clock
    channels: Mapping[str, float]
    choice: Choice
    sources: list[str] = field(default_factory=list)
    """What the weights were learned from; nothing, if these are the safe ones."""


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


def _outcome(trials: Sequence[Trial], scores: Callable[[Trial], Array]) -> Outcome:
    marks = [trial.marks(scores(trial)) for trial in trials]
    overlap = np.average([one for _, one in marks], weights=[len(one) for one, _ in marks])
    return Outcome([one for one, _ in marks], float(overlap))


def _best_clock(trials: Sequence[Trial], horizon: float, step: float) -> Clock:
    """By the pace alone. A rung counts with its two neighbours, so that chance picks none."""

    def best(clocks: list[Clock], scores: Callable[[Trial, Clock], Array]) -> Clock:
        found = [
            _outcome(trials, lambda trial, one=one: scores(trial, one)).accuracy for one in clocks
        ]  # type: ignore[misc]
        smooth = np.convolve(np.pad(found, 1, "edge"), [1, 3, 1], "valid")
        nearest = [-abs(np.log(one.half_life * 2 / horizon)) for one in clocks]
        return clocks[np.lexsort((nearest, smooth.round(9)))[-1]]

    rungs = [rung for rung in LADDER if rung >= step]
    clocks = [Clock(rung, min(rung / 4, horizon / 8), rung, horizon) for rung in rungs]
    clock = best(clocks, Trial.pace)
    clock = best(
        [replace(clock, prior_time=clock.prior_time * by) for by in (0.25, 0.5, 1, 2, 4)],
        Trial.pace,
    )
    return replace(clock, window=best(clocks, Trial.trending).window)


def learn_channels(
    trials: Sequence[Trial],
    channels: Mapping[str, Vectors],
    start: Mapping[str, float],
    describe: Callable[[Trial], object],
) -> dict[str, float]:
    """By the cosine alone. A trial's items have more near-twins than new ones will, so they go halfway."""
    cosines = {
        trial: [trial.cosines(channels[name], describe(trial)) for name in start]
        for trial in trials
    }

    def quality(weights: Array) -> Array:
        return np.concatenate(
            _outcome(trials, lambda trial: np.tensordot(weights, cosines[trial], 1)).qualities
        )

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
    _paces: dict[Trial, Array] = field(default_factory=dict)

    def outcome(self, choice: Choice) -> Outcome:
        def scores(trial: Trial) -> Array:
            if trial not in self._paces:
                self._paces[trial] = trial.pace(self.clock)
            weights, way = choice.weights, way_of(choice.is_even, self.settings)
            factor = self._paces[trial] ** weights.pace_power
            if self.durations and trial.past.now is None:
                factor = (
                    factor
                    * self.durations(trial.past.start[trial.candidates]) ** weights.duration_power
                )
            return trial.fits(
                self.content, self.describe, way, weights, self.entries
            ) * factor.astype("f4")

        if choice not in self._tried:
            self._tried[choice] = _outcome(self.trials, scores)
        return self._tried[choice]

    def best(self, safe: Choice) -> Choice:
        if self.trials[0].past.now is None:
            return self._climb(
                safe,
                lambda one, best: clearly_better(
                    *(np.concatenate(o.qualities) for o in (one, best))
                ),
            )
        most = self.outcome(
            best := self._climb(safe, lambda one, best: one.accuracy > best.accuracy)
        ).accuracy
        if self.trials[0].sample.for_items:
            counting = _outcome(self.trials, Trial.counted)
            least = [
                (1 - SLACK) * min(one.mean(), ours.mean())
                for one, ours in zip(counting.qualities, self.outcome(best).qualities, strict=True)
            ]
            enough = min(counting.accuracy, most)
        else:
            simple = _outcome(self.trials, lambda trial: trial.trending(self.clock)).accuracy
            least, enough = [0.0] * len(self.trials), max((1 - SLACK) * most, min(simple, most))

        def is_enough(one: Outcome) -> bool:
            return one.accuracy >= enough and all(
                q.mean() >= low for q, low in zip(one.qualities, least, strict=True)
            )

        best = min(
            (one for one, found in self._tried.items() if is_enough(found)),
            key=lambda one: self._tried[one].overlap,
        )
        return self._climb(best, lambda one, best: is_enough(one) and one.overlap < best.overlap)

    def _climb(self, best: Choice, is_better: Callable[[Outcome, Outcome], bool]) -> Choice:
        """Coordinate search. Most steps need another power of the pace, so each tries its neighbours."""
        for _ in range(3):
            start = best
            for name in ("pace_power", *CHOICES, "neighbors", "duration_power", "is_even"):
                for choice in list(self._moves(best, name)):
                    best = choice if is_better(self.outcome(choice), self.outcome(best)) else best
            if best == start:
                break
        return best

    def _moves(self, choice: Choice, name: str) -> Iterator[Choice]:
        first, weights = self.trials[0], choice.weights
        has_pace = any(trial.past.users[trial.candidates].any() for trial in self.trials)
        choices = {
            **CHOICES,
            "pace_power": PACE_POWERS * has_pace,
            "neighbors": (0.0, 1.0) * first.sample.for_items,
            "duration_power": (0.0, 0.25, 0.5, 1.0)
            * bool(self.durations and first.past.now is None),
        }
        at = int(np.searchsorted(PACE_POWERS, weights.pace_power))
        powers = (
            PACE_POWERS[max(at - 1, 0) : at + 2]
            if has_pace and name in ("floor", "prior_users", "is_even")
            else [weights.pace_power]
        )
        for power in powers:
            paced = replace(weights, pace_power=power)
            if name == "is_even":
                yield Choice(paced, not choice.is_even)
            else:
                yield from (
                    Choice(replace(paced, **{name: value}), choice.is_even)
                    for value in choices[name]
                )
