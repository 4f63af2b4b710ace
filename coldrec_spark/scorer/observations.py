"""The likes that a Scorer was told of, in bounded memory. Many threads may add to them.

They belong to no run: each run takes those from the end of its own log on. So a refresh, and a
rollback too, neither loses a like nor counts it twice.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import Array, positions
from coldrec_spark.kernels.text import hashes, scrambled
from coldrec_spark.model.events.sightings import Sightings

MAX_SIGHTINGS = 1_000_000
"""24 bytes each. Beyond this, the older ones are added up by product and span of time."""
MAX_PAIRS = 1_000_000
"""The latest this many pairs of a user and a product are remembered, and at most twice that."""
MAX_WAITING = 20_000
MAX_PARTS = 64

Like = tuple[str, str, float]
"""A user, a product and a time."""


class Seen(NamedTuple):
    """The sightings at one moment. It never changes."""

    edition: int
    """While it stays the same, sightings are only appended."""
    size: int
    parts: list[Sightings]

    def since(self, earlier: int) -> Sightings:
        """All but so many first rows."""
        found, left = [], self.size - earlier
        for part in reversed(self.parts):
            if left > 0:
                found.append(part.take(slice(-left, None)))
                left -= len(part.time)
        return Sightings.joined(found)


class Observations:
    def __init__(self) -> None:
        self.is_empty = True
        self._lock = threading.Lock()
        self._waiting: list[Like] = []
        self._seen = Seen(0, 0, [])
        self._pairs = self._older_pairs = np.zeros(0, np.uint64)

    def add(self, likes: Sequence[Like]) -> None:
        """Single likes wait, so that NumPy's cost for each call is paid once for many."""
        for start in range(0, len(likes), MAX_WAITING):
            with self._lock:
                self._waiting += likes[start : start + MAX_WAITING]
                self.is_empty = False
                if len(self._waiting) >= MAX_WAITING:
                    self._take_in()

    def seen(self) -> Seen:
        with self._lock:
            if self._waiting:
                self._take_in()
            return self._seen

    def _take_in(self) -> None:
        users, products, times = zip(*self._waiting, strict=True)
        self._waiting = []
        product, time = hashes(pa.array(products, pa.string())), np.array(times, float)
        rows = self._firsts(scrambled(hashes(pa.array(users, pa.string()))) + product, time)
        if not len(rows):
            return
        edition, size, parts = self._seen
        parts, size = (
            [*parts, Sightings(product[rows], time[rows], np.ones(len(rows)))],
            size + len(rows),
        )
        if size > MAX_SIGHTINGS:
            every, latest = Sightings.joined(parts), MAX_SIGHTINGS // 4
            order = np.argsort(every.time, kind="stable")
            parts = [every.take(order[:-latest]).coarser(latest), every.take(order[-latest:])]
            edition, size = edition + 1, sum(len(part.time) for part in parts)
        elif len(parts) > MAX_PARTS:
            parts = [Sightings.joined(parts)]
        self._seen = Seen(edition, size, parts)

    def _firsts(self, pairs: Array, time: Array) -> Array:
        """The rows that are a user's first like of a product. Their pairs are remembered."""
        order = np.argsort(time, kind="stable")
        distinct, first = np.unique(pairs[order], return_index=True)
        is_recent = positions(distinct, self._pairs) >= 0
        is_first = ~is_recent & (positions(distinct, self._older_pairs) < 0)
        new = distinct[~is_recent]
        self._pairs = np.insert(self._pairs, np.searchsorted(self._pairs, new), new)
        if len(self._pairs) > MAX_PAIRS:
            self._pairs, self._older_pairs = np.zeros(0, np.uint64), self._pairs
        return np.asarray(order[first[is_first]])
