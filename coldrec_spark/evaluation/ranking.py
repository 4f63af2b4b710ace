"""A method's lists for a split's queries. Every method makes them with the model's own code."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import from_columns
from coldrec_spark.evaluation.metrics import CUT, MARP_CUTS
from coldrec_spark.evaluation.splits import Split
from coldrec_spark.kernels.arrays import Array, lookup, single, taken
from coldrec_spark.kernels.topk import pair_scores
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.lists import recommend
from coldrec_spark.model.method import Model
from coldrec_spark.model.request import Request
from coldrec_spark.pipeline.job import Counted, Fitted
from coldrec_spark.pipeline.jobs import steps_of

QUERIES_AT_A_TIME = 5000


@dataclass(frozen=True, eq=False)
class Ranking:
    model: Model
    rows: pa.Table
    block: CandidateBlock
    request: Request
    vectors: Vectors | None = None
    """Those of the rows, unless the model makes them."""

    @staticmethod
    def of(split: Split, counted: Counted, fitted: Fitted, items: pa.Table) -> Ranking:
        """A first-time visitor has a row of nulls."""
        job, ids = counted.job, pa.array(split.truth["query_id"].unique(), pa.string())
        wanted = F.broadcast(from_columns(job.engine.spark, {"id": ids}, "id string"))
        rows = steps_of(job).queries(counted, fitted).rows.join(wanted, "id", "left_semi").toArrow()
        rows = taken(rows, lookup(ids, single(rows["id"]))).drop_columns("id")
        rows = rows.append_column("id", ids).combine_chunks()
        deepest = MARP_CUTS[-1] if job.settings.JOB == "items" and not split.is_replay else CUT
        # One row deeper than any metric looks, so that a tie at the cut shows.
        request = Request(max(job.settings.k, deepest) + 1, job.settings.moment, job.data.pins)
        return Ranking(fitted.model, rows, fitted.model.candidates(items), request)

    @cached_property
    def lists(self) -> pd.DataFrame:
        """`query_id, rank, item_id, score, prior`"""
        size = self.rows.num_rows
        parts = np.split(np.arange(size), range(QUERIES_AT_A_TIME, size, QUERIES_AT_A_TIME))
        found = pa.concat_tables(map(self._lists_of, parts))
        lists = found.select(["id", "rank", "item_id", "score"]).to_pandas()
        prior = self.block.prior[self.block.index.find(found["item_id"])]
        return lists.rename(columns={"id": "query_id"}).assign(prior=prior)

    def scores(self, query: Array, candidate: Array) -> Array:
        vectors = self.vectors or self.model.queries(self.rows)
        if not vectors.norms().any():
            return self.block.prior[candidate]
        return pair_scores(vectors, self.block.vectors, query, candidate)

    def _lists_of(self, queries: Array) -> pa.Table:
        vectors = self.vectors.take(queries) if self.vectors else None
        return recommend(self.model, self.rows.take(queries), [self.block], self.request, vectors)
