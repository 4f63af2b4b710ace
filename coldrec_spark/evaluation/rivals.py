"""The config's method and its rivals on one split.

All make their lists with the model's own code.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import from_columns
from coldrec_spark.evaluation import als
from coldrec_spark.evaluation.metrics import CUT, MARP_CUTS
from coldrec_spark.evaluation.splits import Split
from coldrec_spark.kernels import vectors as v
from coldrec_spark.kernels.text import unit_hashes
from coldrec_spark.kernels.topk import pair_scores
from coldrec_spark.kernels.vectors import Array, Vectors
from coldrec_spark.learning.cross_domain.scores import cooccurrence
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.cross_domain.model import CrossDomainModel
from coldrec_spark.model.lists import Model, Request
from coldrec_spark.model.pace import Clock
from coldrec_spark.model.usage import newest_first
from coldrec_spark.pipeline.content_job import ContentJob
from coldrec_spark.pipeline.job import Fitted, Job

OWN_METHODS = {
    "items": ("hybrid", "paper", "cosine"),
    "personal": ("hybrid",),
    "cross_domain": ("hybrid", "lcca"),
}
BY_ALS = ("sd_svd", "cd_svd")
QUERIES_AT_A_TIME = 5000


@dataclass(frozen=True, eq=False)
class Ranker:
    model: Model
    rows: pa.Table
    block: CandidateBlock
    request: Request
    vectors: Vectors | None = None
    """Those of the rows, unless the model makes them."""

    @cached_property
    def lists(self) -> pd.DataFrame:
        """`query_id, rank, item_id, score, prior`"""
        parts = [
            slice(at, at + QUERIES_AT_A_TIME)
            for at in range(0, self.rows.num_rows, QUERIES_AT_A_TIME)
        ]
        found = pa.concat_tables(
            self.model.recommend(
                self.rows[one], [self.block], self.request, self.vectors and self.vectors.take(one)
            )
            for one in parts
        )
        lists = (
            found.select(["id", "rank", "item_id", "score"])
            .rename_columns({"id": "query_id"})
            .to_pandas()
        )
        return lists.assign(prior=self.block.prior[self.block.index.find(found["item_id"])])

    def scores(self, query: Array, candidate: Array) -> Array:
        vectors = self.vectors or self.model.queries(self.rows)
        return (
            pair_scores(vectors, self.block.vectors, query, candidate)
            if vectors.norms().any()
            else self.block.prior[candidate]
        )


@dataclass(frozen=True, eq=False)
class Rivals:
    """Bound: the candidates, which fit engine.broadcast_mb, and the split's queries."""

    split: Split
    window: float | None = None
    """Of `trending`, in place of the one that earlier data chooses."""

    @cached_property
    def job(self) -> Job[Any]:
        return self.split.job

    @cached_property
    def ours(self) -> Ranker:
        return self._ranker(self.job, self.items)

    @cached_property
    def items(self) -> pa.Table:
        self.job.check_fits_driver()
        return self.job.candidate_rows().toArrow().sort_by("item_id").combine_chunks()

    @cached_property
    def usage(self) -> pa.Table:
        """USAGE of each candidate, or nulls."""
        rows = self.job.usage_rows if isinstance(self.job, ContentJob) else self.job.events.usage
        if rows is None:
            return pa.table(
                {name: pa.nulls(self.items.num_rows) for name in ("users", "people", "first")}
            )
        found = rows.join(self.job.catalog.select("is_candidate"), "item_id", "left_semi").toArrow()
        return v.taken(found, v.lookup(self.items["item_id"], v.single(found["item_id"])))

    @cached_property
    def clock(self) -> Clock | None:
        """None where events have no times."""
        if self.job.log_names[0] not in self.job.data.frames or self.job.events.totals.now is None:
            return None
        clock = self.job.trials[2] if isinstance(self.job, ContentJob) else Clock()
        return replace(clock, window=self.window or clock.window)

    def leaning(self, popularity: float) -> Ranker:
        model = replace(
            self.ours.model,
            settings=self.job.settings.model_copy(update={"popularity": popularity}),
        )
        return replace(self.ours, model=model, block=model.candidates(self.items))

    def rival(self, name: str, strength: float = 0.0) -> Ranker | None:
        """None where the job or its data does not allow it. `strength` is ALS's confidence."""
        job, users = self.job, np.nan_to_num(v.numbers(self.usage["users"]))
        has_content = isinstance(job, ContentJob) and bool(job.vocabulary.fields)
        if name == job.settings.method:
            return self.ours
        if name in OWN_METHODS[job.settings.JOB] and (
            has_content or job.settings.method != "trending"
        ):
            other: Any = job.changed(method=name)
            if name == "paper" and job.fitted.neighbors is not None:
                other = other.changed(Fitted(other.fit_cosine(), job.fitted.neighbors))
            return self._ranker(other, self.items)
        ties = users / (users + 1e3) / 2
        ways: dict[str, Callable[[], Ranker | None]] = {
            "popularity": lambda: self._plain(users) if users.any() else None,
            "trending": lambda: (
                self._plain(self.clock.in_window(v.matrix_of(self.usage["likes"])) + ties)
                if self.clock and users.any()
                else None
            ),
            "newest": lambda: (
                self._plain(newest_first(v.numbers(self.items["published"])))
                if job.data.is_dated
                else None
            ),
            "average_list": self._average,
            "random": self._shuffled,
            "cooccurrence": lambda: (
                self._plain(users, *self._counted(ties)) if users.any() else None
            ),
            "cosine": lambda: self._plain(users, *self._by_content()) if has_content else None,
        }
        if name in BY_ALS and not isinstance(job, ContentJob):
            factors = als.of_likes(
                job, name == "cd_svd", strength, self.ours.rows["id"], self.items["item_id"]
            )
            return self._plain(users, *map(v.dense_vectors, factors))
        return ways[name]() if name in ways else None

    def _ranker(self, job: Job[Any], items: pa.Table) -> Ranker:
        """A first-time visitor has a row of nulls."""
        ids, model = pa.array(self.split.truth["query_id"].unique(), pa.string()), job.fitted.model
        wanted = F.broadcast(from_columns(job.engine.spark, {"id": ids}, "id string"))
        rows = job.query_rows.join(wanted, "id", "left_semi").toArrow()
        rows = (
            v.taken(rows, v.lookup(ids, v.single(rows["id"])))
            .drop_columns("id")
            .append_column("id", ids)
            .combine_chunks()
        )
        # One row deeper than any metric looks, so that a tie at the cut shows.
        depth = (
            max(
                job.settings.k,
                MARP_CUTS[-1] if job.settings.JOB == "items" and not self.split.is_replay else CUT,
            )
            + 1
        )
        return Ranker(
            model, rows, model.candidates(items), Request(depth, job.settings.moment, job.data.pins)
        )

    def _plain(
        self, prior: Array, queries: Vectors | None = None, candidates: Vectors | None = None
    ) -> Ranker:
        """Without vectors, one list for all."""
        ours = self.ours
        block = CandidateBlock(
            ours.block.facts, candidates or v.dense_vectors(np.zeros((len(prior), 0))), prior
        )
        return replace(
            ours,
            model=Model(settings=self.job.settings),
            block=block,
            vectors=queries or v.dense_vectors(np.zeros((ours.rows.num_rows, 0))),
        )

    def _average(self) -> Ranker:
        lists = self.ours.lists
        weight = np.where(lists["rank"] <= CUT, 1, 0.001) / np.log2(lists["rank"] + 1)
        return self._plain(
            np.bincount(
                self.ours.block.index.find(pa.array(lists["item_id"], pa.string())),
                weight,
                self.items.num_rows,
            )
        )

    def _shuffled(self) -> Ranker:
        """Random points on a circle: the nearest to each query are a random list of its own."""
        angles = (
            2 * np.pi * unit_hashes(ids, self.job.settings.seed + at)
            for at, ids in enumerate((self.ours.rows["id"], self.items["item_id"]))
        )
        return self._plain(
            np.zeros(self.items.num_rows),
            *(v.dense_vectors(np.column_stack([np.cos(a), np.sin(a), 0 * a + 2])) for a in angles),
        )

    def _likes(self, known: pa.Array) -> sp.csr_matrix:
        """Queries x known items."""
        if "items" not in (rows := self.ours.rows).column_names:
            return v.selector(v.lookup(rows["id"], known), len(known))
        (offsets, ids) = v.flatten(rows["items"])
        is_like = np.asarray(v.flatten(rows["strengths"])[1]) > 0
        found = v.lookup(ids, known)
        return v.keep_entries(
            v.csr(np.ones(len(found), "f4"), found, offsets, 1),
            (found >= 0) & is_like,
            found,
            len(known),
        ).sorted_indices()

    def _counted(self, ties: Array) -> tuple[Vectors, Vectors]:
        """The users that a candidate shares with the query's items, and among equals the most
        used."""
        job: Any = self.job
        if isinstance(model := self.ours.model, CrossDomainModel):
            known, matrix = model.items.index.ids, job.matrix
            counts = job.events.blocks.solve(
                lambda blocks: cooccurrence(matrix.likes_in(blocks), matrix, 100, 2_000_000)
            ).T.tocsr()
            rows = np.maximum(v.lookup(self.items["item_id"], known) - model.layout.sources, -1)
        else:
            known, counts = v.single(job.known["item_id"]), job.shared_users.both_ways
            rows = v.lookup(self.items["item_id"], known)
        likes = v.sparse_vectors(self._likes(known))
        shared = v.sparse_vectors((v.selector(rows, counts.shape[0]) @ counts).sorted_indices())
        return replace(likes, dense=np.full((len(likes), 1), 0.01, "f4")), replace(
            shared, dense=ties[:, None].astype("f4")
        )

    def _by_content(self) -> tuple[Vectors, Vectors]:
        """A user is the sum of their likes' content."""
        job: Any = self.job
        content = job.fit_content(True)
        users = content.vectors(job.known_rows).mixed(self._likes(v.single(job.known["item_id"])))
        users.sparse.sort_indices()
        return users, content.vectors(self.items)
