"""The config's method and its rivals on one split.

All make their lists with the model's own code.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import from_columns
from coldrec_spark.errors import ConfigError
from coldrec_spark.evaluation import als
from coldrec_spark.evaluation.metrics import CUT, MARP_CUTS
from coldrec_spark.evaluation.splits import Split
from coldrec_spark.kernels import vectors as v
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.kernels.text import unit_hashes
from coldrec_spark.kernels.topk import pair_scores
from coldrec_spark.kernels.vectors import Array, Vectors
from coldrec_spark.learning import co_use
from coldrec_spark.learning.catalog import terms_of, with_ids
from coldrec_spark.learning.clock import clock_of
from coldrec_spark.learning.cross_domain.fit import with_ratings
from coldrec_spark.learning.cross_domain.scores import cooccurrence
from coldrec_spark.learning.log import USAGE
from coldrec_spark.learning.sample import sample_of
from coldrec_spark.model.activity import newest_first
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.clock import Clock, fading
from coldrec_spark.model.cross_domain.model import CrossDomainModel
from coldrec_spark.model.hybrid.model import Hybrid
from coldrec_spark.model.hybrid.shortlist import ITEM_KEYS
from coldrec_spark.model.items.cosine import Cosine
from coldrec_spark.model.lists import recommend
from coldrec_spark.model.method import Model
from coldrec_spark.model.request import Request
from coldrec_spark.pipeline import content
from coldrec_spark.pipeline.catalog import BYTES_PER_ITEM, titles
from coldrec_spark.pipeline.cross_domain.matrix import counted_matrix
from coldrec_spark.pipeline.items.job import fit_cosine
from coldrec_spark.pipeline.job import Counted, Fitted, Job
from coldrec_spark.pipeline.jobs import steps_of

OWN_METHODS = {
    "items": ("hybrid", "paper", "cosine"),
    "personal": ("hybrid",),
    "cross_domain": ("hybrid", "lcca"),
}
BY_ALS = ("sd_svd", "cd_svd")
QUERIES_AT_A_TIME = 5000
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Ranking:
    model: Model
    rows: pa.Table
    block: CandidateBlock
    request: Request
    vectors: Vectors | None = None
    """Those of the rows, unless the model makes them."""

    @cached_property
    def lists(self) -> pd.DataFrame:
        """`query_id, rank, item_id, score, prior`"""
        size = self.rows.num_rows
        parts = np.split(np.arange(size), range(QUERIES_AT_A_TIME, size, QUERIES_AT_A_TIME))
        found = pa.concat_tables(
            recommend(
                self.model,
                self.rows.take(some),
                [self.block],
                self.request,
                self.vectors and self.vectors.take(some),
            )
            for some in parts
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


def clock_for(counted: Counted) -> Clock:
    """The clock that a fit would learn. Across domains there is none to learn."""
    return Clock() if counted.job.domains else clock_of(sample_of(content.counts_of(counted)))


@dataclass(frozen=True, eq=False)
class Rivals:
    """Bound: the candidates, which fit engine.broadcast_mb, and the split's queries."""

    split: Split
    fitted: Fitted
    items: pa.Table
    """The candidates' rows, by id."""
    usage: pa.Table
    """USAGE of each candidate, or nulls."""
    clock: Clock | None
    """None where events have no times."""
    ours: Ranking
    _made: dict[str, Any] = field(default_factory=dict)
    """What several rivals need, from its first use on."""

    @staticmethod
    def of(split: Split, window: float | None = None) -> Rivals:
        """Fit the config's method. `window` is for `trending`, in place of the learned one."""
        counted, steps = split.counted, steps_of(split.job)
        if not split.job.engine.can_broadcast(size := counted.catalog.candidates * BYTES_PER_ITEM):
            raise ConfigError(
                "This needs all candidates on the driver: set engine.broadcast_mb: "
                f"{(size >> 20) + 1}, or allow fewer."
            )
        fitted, clock = steps.learn(counted), None
        items = steps.candidates(counted).toArrow().sort_by("item_id").combine_chunks()
        ids = v.single(items["item_id"])
        found = counted.usage.map(with_ids, ids).collect() if counted.usage else []
        usage = pa.concat_tables([USAGE.empty_table(), *found])
        if counted.events and counted.events.totals.now is not None:
            clock = clock_for(counted) if isinstance(fitted.model, Cosine) else fitted.model.clock
            clock = replace(clock, window=window or clock.window)
        usage = v.taken(usage, v.lookup(ids, v.single(usage["item_id"])))
        return Rivals(split, fitted, items, usage, clock, _ranking(split, counted, fitted, items))

    @property
    def job(self) -> Job:
        return self.split.job

    def titles(self, ids: pa.Array) -> dict[str, str]:
        """Those of a few items, by id."""
        found = {}
        if isinstance(self.ours.model, CrossDomainModel):
            known = self._once("matrix", counted_matrix).items
            names = zip(
                ids.to_pylist(),
                v.taken(known.names, known.index.find(ids)).to_pylist(),
                strict=True,
            )
            found = {item: name for item, name in names if name}
        return found | titles(self.split.counted.catalog, ids)

    def with_ratings(self) -> CrossDomainModel:
        model, events = self.ours.model, self.split.counted.events
        assert isinstance(model, CrossDomainModel) and events
        matrix = self._once("matrix", counted_matrix)
        return self._once("ratings", lambda _: with_ratings(model, events.blocks, matrix))

    def leaning(self, popularity: float) -> Ranking:
        model, traits = self.ours.model, self.ours.block.traits
        model = replace(model, settings=self.job.having(popularity=popularity).settings)
        block = (
            model.block(self.items, traits)
            if isinstance(model, Hybrid) and traits
            else model.candidates(self.items)
        )
        return replace(self.ours, model=model, block=block)

    def rival(self, name: str, strength: float = 0.0) -> Ranking | None:
        """None where the job or its data does not allow it. `strength` is ALS's confidence."""
        job, users = self.job, np.nan_to_num(v.numbers(self.usage["users"]))
        has_content, ties = bool(self.split.counted.catalog.columns), users / (users + 1e3) / 2
        if name == job.settings.method:
            return self.ours
        if name in OWN_METHODS[job.settings.JOB] and (
            has_content or job.settings.method != "trending"
        ):
            return self._other_method(name)
        if name == "popularity" and users.any():
            return self._plain(users)
        if name == "trending" and self.clock and users.any():
            return self._plain(self.clock.in_window(v.matrix_of(self.usage["likes"])) + ties)
        if name == "newest" and job.data.is_dated:
            return self._plain(newest_first(v.numbers(self.items["published"])))
        if name == "average_list":
            return self._average()
        if name == "random":
            return self._shuffled()
        if name == "cooccurrence" and users.any():
            return self._plain(users, *self._counted(ties))
        if name == "cosine" and has_content:
            return self._plain(users, *self._by_content())
        if name == "mix" and users.any() and not job.domains:
            return self._plain(users, *self._mixed(users, has_content))
        if name in BY_ALS and job.domains:
            ids = (self.ours.rows["id"], self.items["item_id"])
            factors = als.of_likes(self.split.counted, name == "cd_svd", strength, *ids)
            return self._plain(users, *map(v.dense_vectors, factors))
        return None

    def _once(self, name: str, make: Callable[[Counted], T]) -> T:
        if name not in self._made:
            self._made[name] = make(self.split.counted)
        return self._made[name]  # type: ignore[no-any-return]

    def _other_method(self, name: str) -> Ranking:
        """`hybrid` has terms of its own, so the catalog is counted anew where the two differ."""
        job, steps, items = self.job.having(method=name), steps_of(self.job), self.items
        counted = replace(self.split.counted, job=job)
        if not job.domains and "hybrid" in (name, self.job.settings.method):
            counted = replace(
                counted,
                catalog=self._once(
                    "other terms", lambda _: content.catalog_of(job, counted.usage, "together")
                ),
            )
            items = steps.candidates(counted).toArrow().sort_by("item_id").combine_chunks()
        if name == "paper" and self.fitted.neighbors is not None:
            return _ranking(
                self.split, counted, Fitted(fit_cosine(counted), self.fitted.neighbors), items
            )
        return _ranking(self.split, counted, steps.learn(counted), items)

    def _plain(
        self, prior: Array, queries: Vectors | None = None, candidates: Vectors | None = None
    ) -> Ranking:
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

    def _average(self) -> Ranking:
        lists = self.ours.lists
        weight = np.where(lists["rank"] <= CUT, 1, 0.001) / np.log2(lists["rank"] + 1)
        return self._plain(
            np.bincount(
                self.ours.block.index.find(pa.array(lists["item_id"], pa.string())),
                weight,
                self.items.num_rows,
            )
        )

    def _shuffled(self) -> Ranking:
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

    def _shared_users(self) -> tuple[pa.Array, sp.csr_matrix]:
        """The known items, and for each candidate the users that it shares with each of them."""
        model, ids = self.ours.model, self.items["item_id"]
        if isinstance(model, CrossDomainModel):
            matrix, events = self._once("matrix", counted_matrix), self.split.counted.events
            assert events
            pairs = events.blocks.solve(
                lambda blocks: cooccurrence(matrix.likes_in(blocks), matrix, 100, 2_000_000)
            )
            rows = np.maximum(v.lookup(ids, model.items.index.ids) - model.layout.sources, -1)
            return model.items.index.ids, v.rows_at(pairs.T.tocsr(), rows).sorted_indices()
        counted, counts = self.split.counted, self._once("counts", content.counts_of)
        graph: Passes | None = counted.co_views
        if counted.events:
            graph = co_use.from_events(counted.events, replace(counts.counting, is_damped=False))
            if (hidden := self.job.data.hidden_pairs) is not None:
                graph = graph.map(Edges.without, hidden)
        assert graph
        pairs = co_use.among(graph, counts.ids, counts.partners, counted.events is None)
        return counts.ids, v.rows_at(
            pairs.maximum(pairs.T).tocsr(), v.lookup(ids, counts.ids)
        ).sorted_indices()

    def _counted(self, ties: Array) -> tuple[Vectors, Vectors]:
        """The users that a candidate shares with the query's items, and of equals the most used."""
        known, shared = self._once("shared", lambda _: self._shared_users())
        likes = v.sparse_vectors(self._likes(known))
        queries = replace(likes, dense=np.full((len(likes), 1), 0.01, "f4"))
        return queries, replace(v.sparse_vectors(shared), dense=ties[:, None].astype("f4"))

    def _by_content(self) -> tuple[Vectors, Vectors]:
        """A user is the sum of their likes' content."""

        def vectors(counted: Counted) -> tuple[Vectors, Vectors]:
            ids, own = (
                self._once("counts", content.counts_of).ids,
                content.fit_content(counted, True),
            )
            users = own.vectors(terms_of(counted.catalog, ids)).mixed(self._likes(ids))
            users.sparse.sort_indices()
            return users, own.vectors(self.items)

        return self._once("content", vectors)

    def _mixed(self, users: Array, has_content: bool) -> tuple[Vectors, Vectors]:
        """√(0.5 + recent users) · (item kNN / its mean + cosine / its mean + 1)"""
        known, shared = self._once("shared", lambda _: self._shared_users())
        of_known = (self._once("counts", content.counts_of).items.users + 5) ** -0.5
        shared = v.scale_rows(
            v.with_data(shared, shared.data * of_known[shared.indices]), (users + 5) ** -0.5
        )
        keys = ITEM_KEYS + np.arange(len(known))
        queries, candidates = _over_the_mean(
            v.sparse_vectors(self._likes(known), keys), v.sparse_vectors(shared, keys)
        )
        if has_content:
            alike = _over_the_mean(*self._by_content())
            queries, candidates = alike[0].beside(queries), alike[1].beside(candidates)
        recent = (
            v.matrix_of(self.usage["likes"]) @ fading(self.clock.horizon / 2)
            if self.clock
            else users
        )
        queries, candidates = (
            own.beside(v.dense_vectors(np.ones((len(own), 1)))) for own in (queries, candidates)
        )
        return queries, candidates.scaled(np.sqrt(0.5 + recent))


def _over_the_mean(queries: Vectors, candidates: Vectors) -> tuple[Vectors, Vectors]:
    """Each query is scaled so that its mean score over the candidates is 1."""
    centre = np.asarray(candidates.sparse.mean(axis=0)).ravel()
    means = queries.onto(candidates.keys) @ centre + queries.dense.clip(0) @ candidates.dense.clip(
        0
    ).mean(axis=0)
    return queries.scaled(v.reciprocal(means)), candidates


def _ranking(split: Split, counted: Counted, fitted: Fitted, items: pa.Table) -> Ranking:
    """A method's lists for the split's queries. A first-time visitor has a row of nulls."""
    job, ids = counted.job, pa.array(split.truth["query_id"].unique(), pa.string())
    wanted = F.broadcast(from_columns(job.engine.spark, {"id": ids}, "id string"))
    rows = steps_of(job).queries(counted, fitted).rows.join(wanted, "id", "left_semi").toArrow()
    rows = v.taken(rows, v.lookup(ids, v.single(rows["id"]))).drop_columns("id")
    deepest = MARP_CUTS[-1] if job.settings.JOB == "items" and not split.is_replay else CUT
    # One row deeper than any metric looks, so that a tie at the cut shows.
    request = Request(max(job.settings.k, deepest) + 1, job.settings.moment, job.data.pins)
    return Ranking(
        fitted.model,
        rows.append_column("id", ids).combine_chunks(),
        fitted.model.candidates(items),
        request,
    )
