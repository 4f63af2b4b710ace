"""`scorer.rank`: given items, in one user's order.

Those that are candidates are taken from their blocks. The old ones get a block of their own, from
what the model knows of them. The rest follow as they were given, and `may_go_out` judges them all.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from coldrec_spark import columns
from coldrec_spark.kernels.arrays import flatten, lists, lookup, single, taken
from coldrec_spark.kernels.topk import top_k
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.hybrid.model import Hybrid
from coldrec_spark.model.lists import as_lists
from coldrec_spark.model.request import MODEL, Request
from coldrec_spark.model.rules.availability import plain_facts
from coldrec_spark.model.rules.distance import PLACE
from coldrec_spark.model.rules.outgoing import JUDGED_FACTS, OWN_PLACE, RulesInForce, may_go_out
from coldrec_spark.model.rules.products import products_of
from coldrec_spark.model.search import Search
from coldrec_spark.model.trending import Trending
from coldrec_spark.model.variants import as_items, as_products, candidates_of
from coldrec_spark.scorer.state import State
from coldrec_spark.stored import parts

LOSS_OF_WHAT_IS_HAD = 1 - 1e-6
"""A search must still find what its user has had, so that is lowered and not struck out."""


def ranked(
    state: State, rows: pa.Table, ids: pa.Array, excluded: Sequence[str], moment: float
) -> pa.Table:
    """`item_id, score, origin, reasons`, in order. `rows` is the query. No id may repeat."""
    offsets, losses = flatten(rows["losses"])
    lowered = lists(offsets, np.minimum(losses, LOSS_OF_WHAT_IS_HAD, dtype=np.float32))
    rows = rows.drop_columns("losses").append_column("losses", lowered)
    vectors, request = state.model.queries(rows), Request(max(len(ids), 1), moment)
    blocks = [_all_in_scope(block) for block in _blocks(state, ids)]
    scored = [
        _scored(Search(state.model, rows, vectors, block, request, tilt))
        for block, tilt in zip(blocks, state.paces.tilts(state.blocks, blocks), strict=True)
    ]
    rest = _unscored(state, _without(ids, [block.index.ids for block in blocks]))
    found = pa.concat_tables([*scored, rest], promote_options="permissive")
    found = found.append_column("given", [lookup(found["item_id"], ids)])
    found = found.sort_by(
        [("order", "descending"), ("prior", "descending"), ("given", "ascending")]
    )

    # Nothing is known of where an unknown item is, so only the rules' lists of ids can drop it.
    query = np.where(np.asarray(found["is_unknown"]), -1, 0)
    own = {"wanted": "match", **dict(zip(OWN_PLACE, PLACE, strict=True))}
    judged = {
        **{name: found[name] for name in found.column_names},
        **{
            name: taken(rows[ours], query)
            for name, ours in own.items()
            if ours in rows.column_names
        },
        "user_id": pa.repeat("", found.num_rows),
        "rank": np.arange(found.num_rows),
        "is_struck": lookup(products_of(found), pa.array(excluded, pa.string())) >= 0,
    }
    uncapped = RulesInForce(state.model.settings.rules.model_copy(update={"group": None}), None)
    return may_go_out(pa.table(judged), columns.LISTS[state.run.job], uncapped, moment)


def _blocks(state: State, ids: pa.Array) -> Iterator[CandidateBlock]:
    """Of those of the items that the model can score. An added item overrules the run's."""
    for block in reversed(state.blocks):
        found = block.index.find(ids)
        if (found >= 0).any():
            yield block.take(np.sort(found[found >= 0]))
        ids = ids.filter(found < 0)
    model, found = state.model, state.run.index.find(ids)
    old = state.run.facts.take(found[found >= 0])
    if isinstance(model, Trending) and old.num_rows:
        yield candidates_of(model, old)
    elif isinstance(model, Hybrid):
        position = model.known.index.find(products_of(old))
        if (position >= 0).any():
            items, content = (
                as_products(old.filter(position >= 0)),
                model.known.content.take(position[position >= 0]),
            )
            yield as_items(model.block(items, model.traits(items, content)))


def _all_in_scope(block: CandidateBlock) -> CandidateBlock:
    at = block.facts.column_names.index("in_scope")
    return replace(block, facts=block.facts.set_column(at, "in_scope", pa.repeat(True, len(block))))


def _scored(search: Search) -> pa.Table:
    hits = top_k(search.asked, search.candidates, len(search.block), 0, search.scale)
    found = search.scored(hits, MODEL)
    rows = as_lists(search, found).select(["item_id", "score", "origin", "reasons"])
    more = {
        "order": found.scores.head,
        "prior": search.candidates.prior[hits.candidate],
        "is_unknown": np.zeros(rows.num_rows, bool),
    }
    return _beside(rows, search.block.facts.take(hits.candidate), more)


def _unscored(state: State, ids: pa.Array) -> pa.Table:
    found, listed = state.run.index.find(ids), state.run.listed
    strays = ids.filter(found < 0)
    barred = [
        item in listed.get(parts.BLOCKED, ()) or item not in listed.get(parts.ELIGIBLE, (item,))
        for item in strays.to_pylist()
    ]
    known = state.run.facts.take(found[found >= 0])
    facts = pa.concat_tables([known, plain_facts(strays, barred=pa.array(barred, pa.bool_()))])
    size = facts.num_rows
    more = {
        "score": np.zeros(size),
        "origin": pa.repeat(columns.UNRANKED, size),
        "reasons": pa.nulls(size, pa.list_(pa.string())),
        "order": np.full(size, -1.0),
        "prior": np.zeros(size),
        "is_unknown": np.arange(size) >= known.num_rows,
    }
    return _beside(facts.select(["item_id"]), facts, more)


def _beside(rows: pa.Table, facts: pa.Table, more: Mapping[str, object]) -> pa.Table:
    own = {name: rows[name] for name in rows.column_names}
    return pa.table({**own, **{name: facts[name] for name in JUDGED_FACTS}, **more})


def _without(ids: pa.Array, others: list[pa.Array]) -> pa.Array:
    return ids.filter(lookup(ids, single(pa.chunked_array(others, pa.string()))) < 0)
