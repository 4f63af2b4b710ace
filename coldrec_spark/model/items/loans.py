"""What a query has borrowed from its neighbours, as a reason."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import single
from coldrec_spark.kernels.operands import Hits
from coldrec_spark.kernels.phrases import Phrase


def loan_phrases(rows: pa.Table, hits: Hits) -> list[Phrase]:
    """The column `lent` says which neighbour lent which field."""
    if "lent" not in rows.column_names or rows["lent"].null_count == rows.num_rows:
        return []
    notes = single(rows["lent"])
    return [Phrase(notes, hits.query).only(np.asarray(notes.is_valid())[hits.query])]
