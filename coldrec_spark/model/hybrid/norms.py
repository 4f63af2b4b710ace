"""Measure what is usual among a day's candidates, so that one set of weights suits every site."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow as pa
from scipy.special import logsumexp

from coldrec_spark.kernels.text import unit_hashes
from coldrec_spark.model.hybrid.model import Hybrid, Norms
from coldrec_spark.model.hybrid.pairing import with_each
from coldrec_spark.model.traits import Traits

H = TypeVar("H", bound=Hybrid)
REFERENCE_ITEMS = 400
SMALLEST = 1e-9


def with_norms(model: H) -> H:
    """They are measured on a seeded sample of the known items that are in scope."""
    known = model.known
    among = np.flatnonzero(known.in_scope if known.in_scope.any() else ~known.is_term)
    if not len(among):
        return replace(model, norms=Norms())
    some = np.sort(
        among[
            np.argsort(unit_hashes(known.index.ids.take(among), model.settings.seed))[
                :REFERENCE_ITEMS
            ]
        ]
    )
    items = known.facts(some)
    return normed_on(model, items, model.traits(items, known.content.take(some)))


def normed_on(model: H, items: pa.Table, traits: Traits) -> H:
    """Give the model the norms of these candidates."""
    plain = replace(model, norms=Norms())
    level = logsumexp(plain.own_scores(items, traits)) - np.log(items.num_rows)
    use = plain.added_by_use(traits.signals).mean(dtype=float)
    return replace(model, norms=Norms(_sizes(plain, traits), *np.round([level, use], 4).tolist()))


def _sizes(model: Hybrid, traits: Traits) -> dict[str, float]:
    """A view that the average query lacks has the sizes of the first view.

    Where few candidates have users, shared users are as large as inherited ones.
    """
    table, query = model.table, model.usual_query
    signals = model.pairing(query, traits).raw(*with_each(len(traits.warmth)))
    means = signals.mean(axis=0, dtype=float)
    sources = query.sources.dense[:: len(query.known) // REFERENCE_ITEMS + 1]
    for channel, start, end in table.ranges(model.known.taste.shape[1]):
        cosines = sources[:, start:end] @ traits.content.dense[:, start:end].T
        slots = table.slots[:, channel]
        means[slots[slots >= 0]] = np.square(cosines.clip(0), dtype=float).sum() / max(
            cosines.size, 1
        )
    found = {(s.view, s.channel): mean for s, mean in zip(table.signals, means, strict=True)}
    first = next(iter(model.VIEWS))

    def size(view: str, channel: str) -> float:
        channels = ("shared", "inherited") if channel in ("shared", "inherited") else (channel,)
        for among in (view, first):
            if (largest := max(found.get((among, own), 0) for own in channels)) > SMALLEST:
                return float(f"{largest:.4g}")
        return 0.01

    return {signal.name: size(signal.view, signal.channel) for signal in table.signals}
