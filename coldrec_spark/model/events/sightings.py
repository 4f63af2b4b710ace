"""Likes that came after a run, and their fading sums for each product."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coldrec_spark.kernels.arrays import Array, positions
from coldrec_spark.model.events.timelines import differs_from_previous


class Sightings(NamedTuple):
    """A row says that so many people first liked a product at about one time."""

    product: Array
    """A hash of its id."""
    time: Array
    people: Array

    @staticmethod
    def joined(parts: Sequence[Sightings] = ()) -> Sightings:
        none = Sightings(np.zeros(0, np.uint64), np.zeros(0), np.zeros(0))
        return Sightings(*map(np.concatenate, zip(none, *parts, strict=True)))

    def take(self, rows: Array | slice) -> Sightings:
        return Sightings(*(column[rows] for column in self))

    def latest(self, count: int) -> Sightings:
        """The last so many by time, ascending, with all that are as late as one of them."""
        rows = self.take(np.argsort(self.time, kind="stable"))
        if len(rows.time) <= count:
            return rows
        return rows.take(slice(np.searchsorted(rows.time, rows.time[-count]), None))

    def coarser(self, most: int) -> Sightings:
        """At most so many rows, by adding up each product's within ever longer spans of time.

        Only if there are more products than that are some lost: those of the fewest people.
        """
        rows, span = self.take(np.lexsort((self.time, self.product))), 1.0
        while len(rows.time) > most and span < 1e11:
            starts = np.flatnonzero(differs_from_previous(rows.product, rows.time // span))
            people = np.add.reduceat(rows.people, starts)
            time = np.add.reduceat(rows.people * rows.time, starts) / people
            rows, span = Sightings(rows.product[starts], time, people), span * 4
        return rows.take(np.lexsort((-rows.time, -rows.people))[:most])


class Tally(NamedTuple):
    """A row for each product, ascending."""

    half_lives: Array
    product: Array
    latest: Array
    people: Array
    fading: Array
    """Products x half-lives: the fading count of its people, as it stood at its `latest`."""

    @staticmethod
    def empty(half_lives: Array) -> Tally:
        return Tally(half_lives, *Sightings.joined(), np.zeros((0, len(half_lives))))

    def plus(self, new: Sightings) -> Tally:
        product = np.union1d(self.product, new.product)
        old, own = positions(self.product, product), positions(new.product, product)
        latest, people = np.full(len(product), -np.inf), np.zeros(len(product))
        latest[old], people[old] = self.latest, self.people
        np.maximum.at(latest, own, new.time)
        np.add.at(people, own, new.people)
        fading = np.zeros((len(product), len(self.half_lives)))
        fading[old] = self.fading * self.left_after(latest[old] - self.latest)
        np.add.at(fading, own, new.people[:, None] * self.left_after(latest[own] - new.time))
        return Tally(self.half_lives, product, latest, people, fading)

    def of_at_least(self, people: int) -> Tally:
        is_kept = self.people >= people
        return Tally(self.half_lives, *(column[is_kept] for column in self[1:]))

    def left_after(self, seconds: Array) -> Array:
        """For each of these times and each half-life, the share of a count that is left."""
        return np.asarray(np.exp2(-seconds[:, None] / self.half_lives))
