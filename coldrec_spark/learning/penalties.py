"""Keep any one item off most item pages. Every run sets the penalties anew, from its own counts."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.kernels.operands import Hits
from coldrec_spark.kernels.text import unit_hashes
from coldrec_spark.learning.spread import CUT
from coldrec_spark.model.activity import Activity
from coldrec_spark.model.hybrid.model import Hybrid

H = TypeVar("H", bound=Hybrid)
PAGE_SHARE = 0.225
"""No item is to be on over a quarter of the pages. A sample of pages needs this margin."""
ROOM = 3.5
"""Among few candidates, an item may be on this many times the pages that the average one is on."""
SAMPLED_PAGES, RIVALS, ROUNDS = 2000, 500, 80
LEAST_BID = 0.03
"""Without it, items that crowd each other would rise by ever smaller steps."""


def with_penalties(model: H, terms: pa.Table, is_page: Array) -> H:
    """Lower each item that would be on too many pages, until it is not.

    The pages are a sample of the known items, and `terms` has a row for each known item.
    """
    known, k = model.known, model.settings.k
    plain = replace(model, spread=replace(model.spread, penalties=np.zeros(0, np.float32)))
    plain = replace(plain, settings=plain.settings.model_copy(update={"popularity": 0.5}))
    among, pages = np.flatnonzero(known.in_scope), np.flatnonzero(is_page)
    limits = {n: max(PAGE_SHARE, ROOM * n / max(len(among), 1)) for n in {CUT, max(k, CUT)}}
    limits = {n: share for n, share in limits.items() if share < 0.75 and len(pages) * share >= CUT}
    # Without times, an item that has no users is on a page for its content alone.
    is_by_content = known.activity.now is None and not known.activity.users[among].any()
    if not limits or is_by_content:
        return replace(model, spread=plain.spread)
    pages = pages[
        np.argsort(unit_hashes(known.index.ids.take(pages), model.settings.seed))[:SAMPLED_PAGES]
    ]
    rivals = _leading(known.activity, among, max(RIVALS, 10 * max(limits)))
    items = known.facts(rivals)
    block = plain.block(items, plain.traits(items, known.content.take(rivals)))
    rows = (
        terms.take(pages).drop_columns("item_id").append_column("id", known.index.ids.take(pages))
    )
    query, candidate = np.divmod(np.arange(len(pages) * len(rivals)), len(rivals))
    hits = Hits(query, query, candidate, block.vectors.dense[candidate, -1].astype(float))
    scores = plain.rescored(rows, plain.queries(rows), block, hits, np.ones(len(query))).head
    scores = np.log(scores.clip(1e-300)).reshape(len(pages), -1).astype(np.float32)
    scores[pages[:, None] == rivals] = -np.inf
    penalties = np.zeros(len(known), np.float32)
    penalties[rivals] = _prices(scores, limits)
    return replace(model, spread=replace(model.spread, penalties=penalties.round(3)))


def _leading(activity: Activity, among: Array, count: int) -> Array:
    """Only the fastest of these items, and the latest launches, could be on many pages."""
    fastest = np.argsort(-activity.recent[among, 1:3].sum(axis=1), kind="stable")
    newest = np.argsort(-np.nan_to_num(activity.start[among]), kind="stable")
    return np.asarray(among[np.union1d(fastest[:count], newest[: count // 3])])


def _prices(scores: Array, limits: dict[int, float]) -> Array:
    """As in an auction, an item that too many pages want gets just dear enough to lose them."""
    prices, pages = np.zeros(scores.shape[1], np.float32), len(scores)
    for _ in range(ROUNDS):
        rise = np.zeros(len(prices), np.float32)
        for rows, share in limits.items():
            lowered = scores - prices
            first_out = -np.partition(-lowered, rows, axis=1)[:, rows]
            leads, most = lowered - first_out[:, None], int(share * pages)
            wanted = np.flatnonzero((leads > 0).sum(axis=0) > most)
            excess = -np.partition(-leads[:, wanted], most, axis=0)[most]
            rise[wanted] = np.maximum(rise[wanted], excess + LEAST_BID)
        if not rise.any():
            break
        prices += rise
    return prices
