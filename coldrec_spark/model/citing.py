"""How a reason names an item."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.arrays import single

CITED_LENGTH = 40


def cited(ids: pa.ChunkedArray, titles: pa.ChunkedArray) -> pa.Array:
    """`P001 (Striped letter rack)`, or the id alone where there is no title."""
    join = pc.binary_join_element_wise
    cut = join(pc.utf8_slice_codeunits(titles, 0, CITED_LENGTH - 1), "…", "")
    short = pc.if_else(pc.greater(pc.utf8_length(titles), CITED_LENGTH), cut, titles)
    return single(pc.coalesce(join(ids, " (", short, ")", ""), ids))
