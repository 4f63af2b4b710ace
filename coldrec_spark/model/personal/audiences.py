"""Each new item's best users among one shard of them, with the reasons."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.columns import ACTIVE, FALLBACK_REASONS
from coldrec_spark.kernels.arrays import Array, entry_rows, flatten
from coldrec_spark.kernels.operands import Candidates, Hits, Queries
from coldrec_spark.kernels.phrases import said_if, worded
from coldrec_spark.kernels.sparse import with_data
from coldrec_spark.kernels.vectors import dense_vectors
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.events.histories import APART
from coldrec_spark.model.hybrid.model import Hybrid
from coldrec_spark.model.hybrid.tilting import affinities
from coldrec_spark.model.method import Model
from coldrec_spark.model.personal.matching import Matching
from coldrec_spark.model.request import in_control
from coldrec_spark.model.rules.availability import flags
from coldrec_spark.model.rules.distance import PLACE
from coldrec_spark.model.rules.products import has_variants, products_of
from coldrec_spark.settings.personal import AudienceSettings


def new_items(block: CandidateBlock) -> CandidateBlock:
    """The candidates that get an audience.

    Of variants that the same people may have, only one does.
    """
    facts = block.facts
    rows = np.flatnonzero(flags(facts["is_new"]) & flags(facts["in_scope"]))
    if has_variants(facts):
        alike = facts.select(["match", *PLACE]).append_column("product", products_of(facts))
        groups = alike.take(rows).append_column("row", [rows]).group_by(alike.column_names)
        rows = np.sort(groups.aggregate([("row", "min")])["row_min"])
    return block.take(rows)


def matched(
    model: Model,
    users: pa.Table,
    items: CandidateBlock,
    settings: AudienceSettings,
    shard: int = 0,
    shards: int = 1,
) -> dict[str, object]:
    """The users are in id order. The control group is in no audience, since mail would sway it.

    A user's score is the shortlist's, without what the item gives all of its users alike.
    """
    users = users.filter(~in_control(users["id"], model.settings))
    queries, activity = model.queries(users), _activity(model, users)
    candidates, asked = items.ruled(model.settings), items.queries(users, affinities(queries))
    if settings.skip_shown:
        asked = replace(
            asked, excluded=with_data(asked.excluded, np.ones(asked.excluded.nnz, "f4"))
        )
    if settings.min_lift is not None:
        candidates, asked = _above_the_average(candidates, asked, settings.min_lift)
    matching = Matching(candidates, asked, activity, has_fallback=settings.min_lift is None)
    if settings.max_per_user:
        turn = (np.arange(len(items)) + shard) % shards
        pairs = matching.capped((settings.k + turn) // shards, settings.max_per_user)
    else:
        pairs = matching.best(settings.k)
    pairs, reasons = pairs.take(np.argsort(pairs.user, kind="stable")), pa.nulls(len(pairs.item))
    if model.settings.explains:
        hits = Hits(pairs.user, pairs.user, pairs.item, pairs.score / activity[pairs.user])
        fits = [fit.only(pairs.score > 0) for fit in model.reasons(users, queries, items, hits)[1]]
        reasons = worded(
            [said_if(pairs.score <= 0, FALLBACK_REASONS[ACTIVE]), *fits],
            "a faint match with this user",
        )
    ids = {"item_id": items.index.ids.take(pairs.item), "user_id": users["id"].take(pairs.user)}
    return {**ids, "score": pairs.score, "activity": activity[pairs.user], "reasons": reasons}


def _above_the_average(
    items: Candidates, users: Queries, lift: float
) -> tuple[Candidates, Queries]:
    """With a dense column that takes `lift` times the average user's match off each pair's.

    A weak pair then has no positive score, so it is left out before the cut and takes no room.
    """
    ours, theirs, size = items.vectors, users.vectors, max(len(users.vectors), 1)
    sums = np.asarray(theirs.onto(ours.keys).sum(axis=0)).ravel()
    average = (ours.sparse @ sums + ours.dense @ theirs.dense.sum(axis=0)) / size
    ours = ours.beside(dense_vectors(-lift * average.clip(0)[:, None]))
    theirs = theirs.beside(dense_vectors(np.ones((len(theirs), 1))))
    return replace(items, vectors=ours, indexed=None), replace(users, vectors=theirs)


def _activity(model: Model, users: pa.Table) -> Array:
    """Active users respond more, but one far more active than all others is likely a crawler."""
    (offsets, ids), strengths = flatten(users["items"]), np.asarray(flatten(users["strengths"])[1])
    is_like = (strengths > 0) & ~np.asarray(pc.starts_with(ids, APART))
    likes = np.bincount(entry_rows(offsets), is_like, users.num_rows)
    busy = model.known.busy if isinstance(model, Hybrid) else np.inf
    return np.asarray(np.sqrt(likes + 0.1) * np.minimum(busy / np.maximum(likes, 1), 1) ** 1.5)
