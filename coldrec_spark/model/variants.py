"""A model knows only products. These two steps let it score their variants."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.method import Model
from coldrec_spark.model.rules.products import has_variants


def candidates_of(model: Model, items: pa.Table) -> CandidateBlock:
    """Each item has its own content and its own facts, and the events of its product."""
    if not has_variants(items):
        return model.candidates(items)
    return as_items(model.candidates(as_products(items)))


def queries_of(model: Model, rows: pa.Table) -> Vectors:
    """The page of a variant has the events of its product."""
    if has_variants(rows):
        rows = _with(rows, id=pc.coalesce(rows["variant_of"], rows["id"]))
    return model.queries(rows)


def as_products(items: pa.Table) -> pa.Table:
    """Each variant under the id of its product, with its own in `variant_of`. It undoes itself."""
    own, other = items["item_id"], items["variant_of"]
    swapped = pc.if_else(other.is_valid(), own, None)
    return _with(items, item_id=pc.coalesce(other, own), variant_of=swapped)


def as_items(block: CandidateBlock) -> CandidateBlock:
    """A block that was made from `as_products`, under the items' own ids."""
    block = replace(block, facts=as_products(block.facts))
    return block.take(np.asarray(pc.sort_indices(block.facts["item_id"])).astype(np.int64))


def _with(rows: pa.Table, **columns: pa.ChunkedArray) -> pa.Table:
    for name, cells in columns.items():
        rows = rows.set_column(rows.column_names.index(name), name, cells)
    return rows
