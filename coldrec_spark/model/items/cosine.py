"""The item job's methods `cosine` and `paper`. A query's row has its terms, and what it borrows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import Array, Index, found_or, numbers
from coldrec_spark.kernels.operands import Hits
from coldrec_spark.kernels.phrases import Phrase, said_if
from coldrec_spark.kernels.topk import contributions, dense_scores
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.activity import newest_first
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.content.vectors import SHARED_WORDS, Content, Words
from coldrec_spark.model.items.coexistence import coexistence
from coldrec_spark.model.items.loans import loan_phrases
from coldrec_spark.model.method import Model
from coldrec_spark.model.shortlists import Rescored, Shortlist
from coldrec_spark.settings.items import ItemSettings
from coldrec_spark.storable import storable


@storable
@dataclass(frozen=True, eq=False, kw_only=True)
class Cosine(Model):
    """`cosine`, and `paper`, which reranks a shortlist by how long each pair has coexisted."""

    settings: ItemSettings
    content: Content
    words: Words
    first_published: float | None
    items: Index
    users: Array
    """Where there are no dates: those of the `items`, which order the fallback."""

    @property
    def summary(self) -> dict[str, Any]:
        return {**super().summary, "blend": {"fields": dict(self.content.weights)}}

    @property
    def reranks(self) -> bool:
        return (
            self.settings.method == "paper"
            and self.first_published is not None
            and self.settings.duration.enabled
        )

    def candidates(self, items: pa.Table) -> CandidateBlock:
        users = found_or(self.users, self.items.find(items["item_id"]))
        prior = np.where(users > 0, users, newest_first(numbers(items["published"])))
        return CandidateBlock.of(items, self.content.vectors(items), prior)

    def queries(self, rows: pa.Table) -> Vectors:
        return self.content.vectors(rows, is_query=True)

    def shortlist(self, k: int) -> Shortlist | None:
        depth = -(-4 * k // 3)
        return Shortlist(depth, layer=depth, pool=depth) if self.reranks else None

    def rescored(
        self, rows: pa.Table, vectors: Vectors, block: CandidateBlock, hits: Hits, factors: Array
    ) -> Rescored:
        ours, theirs = numbers(rows["published"]), numbers(block.facts["published"])
        later = np.fmax(ours[hits.query], theirs[hits.candidate])
        shares, power = (
            coexistence(self.settings, self.first_published, later),
            self.settings.duration.power,
        )
        scores = hits.score * shares ** (1 if power is None else power)
        return Rescored(scores, scores)

    def reasons(
        self, rows: pa.Table, vectors: Vectors, block: CandidateBlock, hits: Hits
    ) -> tuple[Array, list[Phrase]]:
        pairs = (hits.query, hits.candidate)
        words = self.words.behind(contributions(vectors, block.vectors, *pairs, SHARED_WORDS))
        alike = dense_scores(vectors.dense, block.vectors.dense, *pairs)
        return np.zeros(len(alike), bool), [
            words,
            said_if(alike > 0, f"similar {self.content.dense_names}"),
            *loan_phrases(rows, hits),
        ]
