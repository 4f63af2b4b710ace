"""The first stage: a stand-in for the ranker that is a dot product, for the exact top-k join.

    factor(t) · (1 + Σ gain · s)        factor = exp(the item's own part of the score / steepness)

                 content keys              a key for each known item     two dense columns
    query        its sources' content      its sources' weights          1, or for a cold query 0, 1
    candidate    content · factor          links · factor                factor, fallback order

A signal's gain is what it adds to the ranker's score when it is strong. A dot product cannot give
each view of each channel a gain of its own, so a gain is a view's share times a channel's.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coldrec_spark.kernels.arrays import Array, ends_of, entry_rows
from coldrec_spark.kernels.links import LINKS
from coldrec_spark.kernels.scoring import STRONG
from coldrec_spark.kernels.signals import FIRST_CONTENT
from coldrec_spark.kernels.sparse import compress, csr, with_data
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.content.vectors import CHANNEL
from coldrec_spark.model.hybrid.profiles import History
from coldrec_spark.model.hybrid.signals import SignalTable
from coldrec_spark.model.traits import Traits

ITEM_KEYS = 1000 * CHANNEL
SHORTLIST = 100
STEEP = 0.5


@dataclass(frozen=True)
class Gains:
    of_links: Array
    """For each view."""
    of_content: Array
    """For each view."""
    channels: Array
    """For each channel, over its usual size."""
    dense: Array
    """That of each dense column of the content."""
    steepness: float

    @staticmethod
    def of(table: SignalTable, weights: Array, sizes: Array) -> Gains:
        """`weights` are FORMS x signals, and `sizes` the signals' usual ones."""
        cold, warm, strong = weights
        gains = np.maximum((cold + warm) / 2 + strong * np.log(2) / np.log1p(STRONG), 0)
        sizes = np.where(table.is_squared, np.sqrt(sizes) / 2, sizes)
        by_slot = np.append(gains / sizes, 0)[table.slots] / max(gains.sum(), 1e-9)
        plain = np.append(gains, 0)[table.slots]
        plain[:, len(LINKS)] = by_slot[:, len(LINKS)] = 0

        def views(channels: slice) -> Array:
            """In the sizes of the first view, which has every channel."""
            own = (by_slot[:, channels] * sizes[table.slots[0, channels]]).sum(axis=1)
            return np.asarray(own / max(own.sum(), 1e-9), np.float32)

        channels = plain.sum(axis=0) / sizes[table.slots[0]] / max(gains.sum(), 1e-9)
        ranges = table.ranges(0)
        return Gains(
            of_links=views(slice(len(LINKS))),
            of_content=views(slice(FIRST_CONTENT, None)),
            channels=channels.astype(np.float32),
            dense=np.repeat(channels[ranges[:, 0]], ranges[:, 2] - ranges[:, 1]).astype(np.float32),
            steepness=float(max(gains.sum(), 1) ** STEEP),
        )

    def candidates(self, traits: Traits, own: Array, order: Array) -> Vectors:
        """`own` is the part of each score that is the same for all queries."""
        content, size = traits.content, len(own)
        width = int(traits.linked.max(initial=-1)) + 1
        links = traits.links.matrix(
            np.einsum("ij,j->i", traits.values, self.channels[: len(LINKS)]), width
        )
        content = Vectors(content.keys, content.sparse, content.dense[:, : len(self.dense)])
        rest = Vectors(ITEM_KEYS + np.arange(width), links, np.ones((size, 2), np.float32))
        vectors = content.beside(rest).scaled(np.exp(np.clip(own / self.steepness, -30, 30)))
        vectors.dense[:, -1] = order
        return vectors

    def queries(self, history: History, is_cold: Array) -> Vectors:
        sources, owner = history.sources, entry_rows(history.offsets)
        shares = np.einsum("ij,kj->ki", history.weights, self._of_views) * ~is_cold[owner]
        gains = sources.by_entry(lambda keys: self.channels.take(FIRST_CONTENT + keys // CHANNEL))
        content = Vectors(
            sources.keys,
            with_data(sources.sparse, sources.sparse.data * gains),
            sources.dense[:, : len(self.dense)] * self.dense,
        )
        content = content.mixed(csr(shares[0], history.rows, history.offsets, len(sources)))
        if len(content.keys) > 2 * content.sparse.nnz:
            content = content.trimmed()

        position = history.known[history.rows]
        is_known = position >= 0
        offsets = ends_of(is_known)[history.offsets]
        keys = position[is_known].astype(np.int64) + ITEM_KEYS
        flags = np.empty((len(is_cold), 2), np.float32)
        flags[:, 0], flags[:, 1] = ~is_cold, is_cold
        return content.beside(Vectors(*compress(offsets, keys, shares[1, is_known]), flags))

    @cached_property
    def _of_views(self) -> Array:
        return np.stack([self.of_content, self.of_links])
