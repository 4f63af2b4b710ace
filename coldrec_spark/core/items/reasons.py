"""Why an item is in an item's list, in words."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from coldrec_spark.core.columns import MAINLY_POPULAR
from coldrec_spark.core.items.audience import AUDIENCE_KEYS
from coldrec_spark.core.items.warmup import OWN_KEYS, POPULAR_KEY
from coldrec_spark.core.kernels.operands import Hits, Kernel
from coldrec_spark.core.kernels.phrases import largest_columns, phrase, phrases_to_lists, said_if
from coldrec_spark.core.kernels.topk import Block, pair_products
from coldrec_spark.core.kernels.vectors import (
    Array,
    Vectors,
    entry_rows,
    flatten,
    lookup,
    only_entries,
    positions,
)

HITS_AT_A_TIME = 20_000


def explain(
    vector_fields: str, kernel: Kernel, batch: pa.Table, queries: Vectors, block: Block, hits: Hits
) -> pa.Array:
    """The batch has `words` and `lent`; the block's labels are words and warm items' ids."""
    assert block.labels is not None
    candidates = block.candidates.vectors
    sparse = queries.onto(candidates.keys)
    split, end = np.searchsorted(candidates.keys, [AUDIENCE_KEYS, POPULAR_KEY])
    own = np.searchsorted(candidates.keys, OWN_KEYS)
    terms, lenders = np.full((len(hits.rank), 4), -1), np.full((len(hits.rank), 1), -1)
    alike, is_popular, is_co_viewed = np.zeros((3, len(hits.rank)), bool)
    for start in range(0, len(hits.rank), HITS_AT_A_TIME):
        span = slice(start, start + HITS_AT_A_TIME)
        left, right = hits.query[span], hits.candidate[span]
        products = pair_products(sparse, candidates.sparse, left, right, kernel)
        rows, columns = entry_rows(products.indptr), products.indices
        terms[span] = largest_columns(only_entries(products, columns < split), 4)
        lenders[span] = largest_columns(
            only_entries(products, (columns >= split) & (columns < end)), 1
        )
        dense = np.einsum("ij,ij->i", queries.dense[left], candidates.dense[right])
        # Half of the score would go with the constant, and with a pace above the usual one.
        whole = np.bincount(rows, products.data, len(left)) + dense
        if own > end:
            constant = np.bincount(rows, products.data * (columns == end), len(left))
            lift = np.maximum(candidates.sparse[right, np.full(len(right), end)].A1, 1)
            is_popular[span] = ((whole - constant) / lift < whole / 2) & (whole > 0)
        is_co_viewed[start + rows[columns >= own]] = True
        alike[span] = dense > 0

    offsets, words = flatten(batch["words"])
    known = lookup(words, block.labels.names)
    stride = len(block.labels.names) + 1
    in_query = np.sort(entry_rows(offsets).astype(np.int64) * stride + known + 1)

    def shared_words(columns: Array) -> Array:
        """Two words can share a bucket: only one that the query has too is named."""
        assert block.labels is not None
        codes = block.labels.at(hits.candidate, columns)
        found = positions(hits.query.astype(np.int64) * stride + codes + 1, in_query)
        return np.where(found >= 0, codes, -1)

    codes = np.column_stack([shared_words(columns) for columns in terms.T])
    lender = block.labels.at(hits.candidate, lenders[:, 0])
    is_own = (lender >= 0) & (lender == lookup(block.ids.take(hits.candidate), block.labels.names))
    lender[is_own] = -1
    return phrases_to_lists(
        [
            said_if(is_popular, MAINLY_POPULAR),
            phrase("shares: ", block.labels.names, codes),
            phrase("inherits the audience of ", block.labels.names, lender[:, None]),
            said_if(is_own | is_co_viewed, "viewed by the same people"),
            said_if(alike, f"similar {vector_fields}"),
            batch["lent"].take(hits.query),
        ],
        "similar content",
    )
