"""Query expansion in one process: the twin of `pipeline/items/expansion.py`."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels import paths
from coldrec_spark.kernels.arrays import (
    Array,
    entry_rows,
    flatten,
    lists,
    lookup,
    numbers,
    offsets_of,
    places,
    single,
    taken,
)
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.kernels.sparse import with_data
from coldrec_spark.learning.neighbors import edge_costs, without_loops
from coldrec_spark.model.content.terms import TermField, Vocabulary
from coldrec_spark.model.content.vectors import LOAN
from coldrec_spark.model.rules.products import has_variants, products_of
from coldrec_spark.scorer.local_catalog import LocalCatalog
from coldrec_spark.settings.items import ItemSettings
from coldrec_spark.settings.moments import DAY

_join = pc.binary_join_element_wise


def from_neighbors(
    graph: Passes, catalog: LocalCatalog, vocabulary: Vocabulary, settings: ItemSettings
) -> list[pa.Table]:
    """By `item_id`: the fields that items borrow, and the neighbours of the long tail."""
    items, mode = catalog.items, settings.expansion.mode
    has_gaps = any(_is_empty(items, field).any() for field in vocabulary.fields)
    borrows = mode == "blend" or (mode == "fill" and has_gaps)
    has_tail = settings.hybrid.long_tail and catalog.size > settings.hybrid.warm_items
    if not (borrows or has_tail):
        return []
    neighbors = _nearest(graph, items, settings)
    if has_variants(items):
        rows = lookup(products_of(items), single(neighbors["item_id"]))
        own = items["item_id"].filter(rows >= 0)
        neighbors = (
            neighbors.take(rows[rows >= 0]).drop_columns("item_id").append_column("item_id", own)
        )
    found = [neighbors.select(["item_id", "neighbor_ids"])] if has_tail else []
    if borrows:
        (offsets, ids), known = flatten(neighbors["neighbor_ids"]), single(items["item_id"])
        item, lender = lookup(neighbors["item_id"], known)[entry_rows(offsets)], lookup(ids, known)
        is_near = np.asarray(flatten(neighbors["distances"])[1]) <= (
            settings.expansion.max_distance or np.inf
        )
        if mode == "blend":
            is_near &= places(entry_rows(offsets)) < 2
        rows = np.flatnonzero(is_near & (item >= 0) & (lender >= 0))
        rows = rows[np.argsort(item[rows], kind="stable")]
        if mode == "blend":
            found.append(
                _blend(items, item[rows], lender[rows], vocabulary, settings.expansion.weight)
            )
        else:
            found.append(_fill(items, item[rows], lender[rows], vocabulary))
    return found


def _nearest(graph: Passes, items: pa.Table, settings: ItemSettings) -> pa.Table:
    own, graph = settings.neighbors, graph.map(without_loops)
    if own.per_coexistence:
        graph = graph.map(_per_coexistence, items, settings)
    limit = own.max_distance or np.inf
    ids, whole = paths.whole_graph(
        graph.map(paths.cheapest, edge_costs(graph, own)[1], own.k + 1, limit).collect()
    )
    return paths.neighbors_of(ids, whole, np.arange(len(ids)), own.k, limit)


def _per_coexistence(block: Edges, items: pa.Table, settings: ItemSettings) -> Edges:
    sources, targets = (
        lookup(ids, single(items["item_id"])) for ids in (block.sources, block.targets)
    )
    block = block.only((sources[block.rows] >= 0) & (targets[block.counts.indices] >= 0))
    days = numbers(items["published"]) // DAY
    later = np.fmax(days[sources[block.rows]], days[targets[block.counts.indices]])
    together = np.fmax(settings.moment // DAY + settings.duration.horizon_days - later, 1)
    return Edges(
        block.sources, block.targets, with_data(block.counts, block.counts.data / together)
    )


def _is_empty(items: pa.Table, field: TermField) -> Array:
    column = single(items[field.column])
    return np.asarray(
        np.diff(flatten(column if field.is_dense else column.field("indices"))[0]) == 0
    )


def _fill(items: pa.Table, item: Array, lender: Array, vocabulary: Vocabulary) -> pa.Table:
    """An empty field takes the value of the nearest neighbour that has one."""
    loans, notes = {}, []
    for field in vocabulary.fields:
        is_empty, chosen = _is_empty(items, field), np.full(items.num_rows, -1)
        offers = np.flatnonzero(is_empty[item] & ~is_empty[lender])
        offers = offers[places(item[offers]) == 0]
        chosen[item[offers]] = lender[offers]
        loans[LOAN + field.column] = taken(items[field.column], chosen)
        notes.append(
            _join(
                f"{field.name} lent by neighbour ", taken(items["item_id"], chosen), ""
            ).to_pylist()
        )
    lent = pa.array(["; ".join(filter(None, own)) for own in zip(*notes, strict=True)], pa.string())
    return pa.table({"item_id": items["item_id"], "lent": lent, **loans}).filter(
        pc.not_equal(lent, "")
    )


def _blend(
    items: pa.Table, item: Array, lender: Array, vocabulary: Vocabulary, weight: float
) -> pa.Table:
    """The terms of the two nearest neighbours join the query's, at a lower weight."""
    ends, loans = offsets_of(item, items.num_rows), {}
    for field in vocabulary.worded:
        indices, values = single(items[field.column]).take(lender).flatten()
        offsets, lowered = flatten(indices)[0][ends], np.asarray(flatten(values)[1], float) * weight
        parts = [lists(offsets, flatten(indices)[1]), lists(offsets, lowered.astype(np.float32))]
        loans[LOAN + field.column] = pa.StructArray.from_arrays(parts, ["indices", "values"])
    lenders = pc.binary_join(lists(ends, single(items["item_id"]).take(lender)), ", ")
    lent = _join("terms lent by neighbours ", lenders, "")
    return pa.table({"item_id": items["item_id"], "lent": lent, **loans}).filter(np.diff(ends) > 0)
