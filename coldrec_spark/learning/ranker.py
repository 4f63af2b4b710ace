"""Learn the ranker's weights by likelihood, shrunk towards the built-in ones.

Each trial is turned into the very model that a run would have had. An event then stands against
the candidates that the shortlist finds likeliest, and against a sample of the others, each of which
counts for as many as it was drawn from.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import Array, entry_rows, places
from coldrec_spark.kernels.softmax import Choices, fit_softmax, misfit
from coldrec_spark.kernels.text import unit_hashes
from coldrec_spark.kernels.topk import top_k
from coldrec_spark.learning.questions import Questions
from coldrec_spark.model.hybrid.model import Hybrid
from coldrec_spark.model.hybrid.ranker import FORMS, Ranker, features
from coldrec_spark.model.hybrid.signals import (
    ITEM_SIGNALS,
    PACES,
    SignalTable,
    group_of,
)
from coldrec_spark.model.traits import Traits

LIKELIEST, DRAWN, WIDTH = 30, 40, 90
"""An event's choices: those from the shortlist, about so many others, and at most so many in
all."""
OTHER_CANDIDATES = 700
"""Beside those that were taken, a trial has about this many."""
RIDGE = 30.0
"""The built-in weights count about as much as this many events."""


@dataclass(frozen=True, eq=False)
class Lesson:
    """A trial's model, its questions, and its candidates."""

    model: Hybrid
    questions: Questions
    candidates: Array
    """Their places among the known items, ascending."""
    stands_for: Array
    traits: Traits

    @staticmethod
    def of(model: Hybrid, questions: Questions) -> Lesson:
        known = model.known
        among = np.flatnonzero(known.in_scope)
        merit = np.sqrt(known.activity.recent[among, 2] + 0.1, dtype=float)
        chance = np.minimum(OTHER_CANDIDATES * merit / merit.sum(), 1)
        chance[np.isin(among, questions.taken) | (len(among) <= 2 * OTHER_CANDIDATES)] = 1
        is_drawn = unit_hashes(known.index.ids.take(among), model.settings.seed + 1) < chance
        candidates = among[is_drawn]
        traits = model.traits(known.facts(candidates), known.content.take(candidates))
        return Lesson(model, questions, candidates, 1 / chance[is_drawn], traits)

    @property
    def items(self) -> pa.Table:
        return self.model.known.facts(self.candidates)

    def choices(self) -> Choices:
        model, rows, size = self.model, self.questions.rows, len(self.candidates)
        block, queries = model.block(self.items, self.traits), model.queries(rows)
        asked, each = block.queries(rows, queries), np.arange(rows.num_rows)
        taken = np.searchsorted(self.candidates, self.questions.taken)

        merit = np.sqrt(block.vectors.dense[:, -2] * self.stands_for)
        chance = np.minimum(DRAWN * merit / merit.sum(), 1) if size > WIDTH else np.ones(size)
        chances = np.tile(chance.astype(np.float32), (len(each), 1))
        likeliest = top_k(asked, block.candidates, LIKELIEST)
        chances[likeliest.query, likeliest.candidate] = 1
        chances[entry_rows(asked.excluded.indptr), asked.excluded.indices] = chances[
            each, taken
        ] = 0
        draws = np.random.default_rng(model.settings.seed).random(chances.shape, np.float32)
        query, other = np.nonzero(draws < chances)
        place = places(query) + 1
        query, other, place = (own[place < WIDTH] for own in (query, other, place))

        chosen, offsets = (
            np.full((len(each), WIDTH), -1),
            np.full((len(each), WIDTH), -np.inf, "f4"),
        )
        chosen[:, 0], chosen[query, place] = taken, other
        offsets[:, 0], offsets[query, place] = (
            0,
            np.log(self.stands_for[other] / chances[query, other]),
        )
        query, place = np.nonzero(chosen >= 0)
        candidate, traits = chosen[query, place], self.traits
        pair = model.pairing(queries.history, traits).sized(query, candidate)
        flat = features(traits.signals[candidate], pair, traits.warmth[candidate])
        table = np.zeros((*chosen.shape, flat.shape[1]), np.float32)
        table[query, place] = flat
        return Choices(table, offsets, self.questions.weights)


def learned(start: Ranker, table: SignalTable, choices: Sequence[Choices]) -> Ranker:
    """Signals that the trials never show keep their weights."""
    prior = start.flat(table)
    is_seen = np.any([own.features.any(axis=(0, 1)) for own in choices], axis=0)
    every = Choices(
        np.concatenate([own.features[:, :, is_seen] for own in choices]),
        np.concatenate([own.offsets for own in choices]),
        np.concatenate([own.weights for own in choices]),
    )
    weights, low = prior.copy(), lowest_weights(table)[is_seen]
    weights[is_seen] = fit_softmax(every, prior[is_seen], RIDGE, low, np.full(len(low), np.inf))
    worth = _worth(every, weights[is_seen], np.array(groups(table))[is_seen])
    return replace(
        start, weights=Ranker.named(weights, table), events=len(every.weights), worth=worth
    )


def lowest_weights(table: SignalTable) -> Array:
    """A faster pace, or one more thing in common, never counts against an item.

    Its users of all time may: on a news site, whoever wanted the story has read it.
    """
    of_items = [0 if name in PACES else -np.inf for name in ITEM_SIGNALS]
    return np.append(of_items, np.zeros(len(FORMS) * len(table.signals)))


def groups(table: SignalTable) -> list[str]:
    """The group of each weight, as reports name it."""
    return [
        *map(group_of, ITEM_SIGNALS),
        *[group_of(signal) for signal in table.signals] * len(FORMS),
    ]


def _worth(choices: Choices, weights: Array, group: Array) -> dict[str, float]:
    """How many times likelier each group makes the taken items than they are without it."""
    fit, events = misfit(choices, weights), choices.weights.sum()
    found = {
        str(name): round(
            float(np.exp((misfit(choices, np.where(group == name, 0, weights)) - fit) / events)), 3
        )
        for name in np.unique(group)
    }
    return dict(sorted(found.items(), key=lambda pair: -pair[1]))
