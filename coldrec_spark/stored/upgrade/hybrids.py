"""An earlier `hybrid` as today's ranker, with its counts and the built-in weights."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, Index, lookup, single
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.learning.sharing import sharing_of
from coldrec_spark.model.activity import HALF_LIVES, Activity
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.content.vectors import Content
from coldrec_spark.model.events.histories import APART
from coldrec_spark.model.hybrid.known import KnownItems
from coldrec_spark.model.hybrid.model import Hybrid
from coldrec_spark.model.hybrid.norms import normed_on, with_norms
from coldrec_spark.model.hybrid.ranker import Ranker
from coldrec_spark.model.hybrid.signals import SignalTable
from coldrec_spark.model.items.hybrid import PageRanker
from coldrec_spark.model.personal.hybrid import UserRanker
from coldrec_spark.model.rules.availability import flags
from coldrec_spark.model.traits import Traits


class OldItems(NamedTuple):
    """What every earlier format kept of the known items."""

    ids: pa.Array
    names: pa.Array
    content: Vectors
    pairs: sp.csr_matrix
    """The users that two share, and on the diagonal each one's own."""
    activity: Activity


def activity_of(
    now: float | None, users: Array, start: Array, recent: Array, trending: Array
) -> Activity:
    """They had one fading count, which stands in for all of today's."""
    counts = np.repeat(recent[:, None], len(HALF_LIVES), axis=1)
    users, counts, trending = (own.astype(np.float32) for own in (users, counts, trending))
    return Activity(now, users, start, counts, trending, np.ones(len(users), np.float32))


def hybrid_of(
    settings: Any, content: Content, items: OldItems, entries: int, **more: Any
) -> Hybrid:
    kind = PageRanker if settings.JOB == "items" else UserRanker
    is_term, none = np.asarray(pc.starts_with(items.ids, APART)), np.zeros(len(items.ids), bool)
    sharing = sharing_of(items.pairs, items.pairs.diagonal(), is_term, 0)
    known = KnownItems(
        Index(items.ids),
        items.names,
        items.content,
        items.activity,
        *sharing,
        in_scope=none,
        is_new=none,
    )
    ranker = Ranker.built_in(SignalTable(kind.VIEWS, content), kind.BUILT_IN)
    return with_norms(
        kind(
            settings=settings,
            content=content,
            known=known,
            entries=entries,
            ranker=ranker,
            spread=kind.BUILT_IN_SPREAD,
            **more,
        )
    )


def with_candidates(
    model: Hybrid, facts: pa.Table, traits: Traits
) -> tuple[Hybrid, CandidateBlock]:
    """The model, with what is usual among these candidates, and their block."""
    is_there = (
        lookup(model.known.index.ids, single(facts["item_id"].filter(flags(facts["is_new"])))) >= 0
    )
    model = normed_on(
        replace(model, known=replace(model.known, in_scope=is_there, is_new=is_there)),
        facts,
        traits,
    )
    return model, model.block(facts, traits)
