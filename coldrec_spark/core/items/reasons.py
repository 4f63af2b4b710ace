"""Why an item is in an item's list, in words."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.core.content import CHANNEL
from coldrec_spark.core.kernels.operands import Hits
from coldrec_spark.core.kernels.phrases import largest_columns, phrase, phrases_to_lists
from coldrec_spark.core.kernels.topk import Block
from coldrec_spark.core.kernels.vectors import (
    Array,
    Vectors,
    entry_rows,
    flatten,
    lookup,
    positions,
)

AUDIENCE_KEYS = 1000 * CHANNEL
HITS_AT_A_TIME = 20_000


def explain(
    vector_fields: str, batch: pa.Table, queries: Vectors, block: Block, hits: Hits
) -> pa.Array:
    """The batch has `words` and `lent`; the block's labels are words and warm items' ids."""
    assert block.labels is not None
    candidates = block.candidates.vectors
    sparse = queries.onto(candidates.keys)
    split = np.searchsorted(candidates.keys, AUDIENCE_KEYS)
    parts = [(sparse[:, :split], candidates.sparse[:, :split], 4)]
    parts.append((sparse[:, split:], candidates.sparse[:, split:], 1))
    terms, lenders = np.full((len(hits.rank), 4), -1), np.full((len(hits.rank), 1), -1)
    alike = np.zeros(len(hits.rank), bool)
    for start in range(0, len(hits.rank), HITS_AT_A_TIME):
        span = slice(start, start + HITS_AT_A_TIME)
        left, right = hits.query[span], hits.candidate[span]
        for found, (ours, theirs, count) in zip((terms, lenders), parts, strict=True):
            found[span] = largest_columns(ours[left].multiply(theirs[right]).tocsr(), count)
        alike[span] = np.einsum("ij,ij->i", queries.dense[left], candidates.dense[right]) > 0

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
    lender = block.labels.at(hits.candidate, np.where(lenders[:, 0] < 0, -1, lenders[:, 0] + split))
    is_own = (lender >= 0) & (lender == lookup(block.ids, block.labels.names)[hits.candidate])
    lender[is_own] = -1
    return phrases_to_lists(
        [
            phrase("shares: ", block.labels.names, codes),
            phrase("inherits the audience of ", block.labels.names, lender[:, None]),
            pc.if_else(is_own, "viewed by the same people", None),
            pc.if_else(alike, f"similar {vector_fields}", None),
            batch["lent"].take(hits.query),
        ],
        "similar content",
    )
