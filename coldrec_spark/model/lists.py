"""Lists from any model. Every rule about a list is applied here, once, for every way out.

Search.best      each query's shortlist in one block, under the rules
Merging.chosen   the blocks' rows as one list, with pins and exploration
Search.reasons   why each chosen row is there
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.arrays import Array, places, single
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.merging import Merging
from coldrec_spark.model.method import Model
from coldrec_spark.model.request import ORIGINS, Request
from coldrec_spark.model.rules.products import has_variants
from coldrec_spark.model.search import Found, Search
from coldrec_spark.model.variants import queries_of

LISTS = "id string, rank int, item_id string, score double, origin string, reasons array<string>"
_ORIGIN_NAMES = pa.array(ORIGINS)


def recommend(
    model: Model,
    rows: pa.Table,
    blocks: Sequence[CandidateBlock],
    request: Request,
    vectors: Vectors | None = None,
) -> pa.Table:
    """LISTS, for a batch of queries. `vectors` are those of the rows, if the caller has them."""
    vectors = queries_of(model, rows) if vectors is None else vectors
    return lists_of([Search(model, rows, vectors, block, request) for block in blocks])


def lists_of(searches: Sequence[Search]) -> pa.Table:
    """LISTS, from the searches of one batch in each block. Only chosen rows get their reasons."""
    is_of_several = len(searches) > 1
    parts = [(search, found) for search in searches for found in _found(search, is_of_several)]
    return lists_from(parts, is_of_several)


def lists_from(parts: Sequence[tuple[Search, Found]], is_of_several: bool) -> pa.Table:
    """LISTS, from rows that were found. Those of a lone block are in their final order."""
    first = parts[0][0]
    if len(parts) == 1:
        return as_lists(*parts[0])
    every = pa.concat_tables(_for_merging(*part) for part in parts).combine_chunks()
    chosen, scores = Merging(first.model, first.rows["id"], every, first.request).chosen(
        is_of_several
    )
    reasons: list[pa.Array] = []
    by_place, start = np.sort(chosen), 0
    for search, found in parts:
        own = by_place[(by_place >= start) & (by_place < start + len(found.origin))] - start
        if len(own) or not reasons:
            reasons.append(search.reasons(found.take(own)))
        start += len(found.origin)
    worded = pa.concat_arrays(reasons).take(np.searchsorted(by_place, chosen))
    return _chosen_lists(first.rows, every.take(chosen), scores, worded)


def as_lists(search: Search, found: Found) -> pa.Table:
    """LISTS, of rows that are in their final order."""
    hits, scores = found.hits, found.scores.head
    return pa.table(
        {
            "id": search.rows["id"].take(hits.query),
            "rank": hits.rank,
            "item_id": search.block.index.ids.take(hits.candidate),
            "score": np.where(search.is_scored(hits.query, scores), scores, 0),
            "origin": _ORIGIN_NAMES.take(found.origin),
            "reasons": search.reasons(found),
        }
    )


def found_in(model: Model, rows: pa.Table, block: CandidateBlock, request: Request) -> pa.Table:
    """What `merged` needs of one block, which will no longer be at hand there."""
    search = Search(model, rows, queries_of(model, rows), block, request)
    return pa.concat_tables(
        _for_merging(search, found).append_column("reasons", search.reasons(found))
        for found in _found(search, is_of_several=True)
    )


def merged(model: Model, rows: pa.Table, found: Sequence[pa.Table], request: Request) -> pa.Table:
    """LISTS, from what `found_in` gave for each block."""
    every = pa.concat_tables(found).combine_chunks()
    chosen, scores = Merging(model, rows["id"], every, request).chosen(is_of_several=True)
    return _chosen_lists(rows, every.take(chosen), scores, every["reasons"].take(chosen))


def _found(search: Search, is_of_several: bool) -> list[Found]:
    best = search.best()
    return [best if is_of_several else search.ordered(best, search.request.k), *search.extras()]


def _for_merging(search: Search, found: Found) -> pa.Table:
    hits, block = found.hits, search.block
    ordering = search.candidates if (hits.score > 0).all() else search.simple_rule
    columns = {
        "query": hits.query.astype(np.int64),
        "rank": hits.rank,
        "item_id": block.index.ids.take(hits.candidate),
        "origin": found.origin,
        "order": hits.score,
        "prior": ordering.prior[hits.candidate],
        "is_scored": search.is_scored(hits.query, found.scores.head),
        **found.scores._asdict(),
    }
    columns["product"] = columns["item_id"]
    if has_variants(block.facts):
        firsts = single(block.facts["variant_of"]).take(hits.candidate)
        columns["product"] = pc.coalesce(firsts, columns["item_id"])
    if search.model.settings.rules.cap:
        columns["group"] = block.facts["group"].take(hits.candidate)
    return pa.table(columns)


def _chosen_lists(rows: pa.Table, chosen: pa.Table, scores: Array, reasons: pa.Array) -> pa.Table:
    return pa.table(
        {
            "id": rows["id"].take(chosen["query"]),
            "rank": pa.array(places(np.asarray(chosen["query"])) + 1, pa.int32()),
            "item_id": chosen["item_id"],
            "score": np.where(np.asarray(chosen["is_scored"]), scores, 0),
            "origin": _ORIGIN_NAMES.take(chosen["origin"]),
            "reasons": reasons,
        }
    )
