"""What a team writes in an afternoon, with scikit-learn and implicit.

It shares no code with coldrec.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy.sparse as sp
from implicit.als import AlternatingLeastSquares
from site_data import Site
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer

CUT = 10
WINDOWS = (1 / 8, 1 / 3, 1, 3)
"""Those of the most used items, in horizons."""


class SimpleRules:
    def __init__(
        self, catalog: pd.DataFrame, past: pd.DataFrame, site: Site, moment: pd.Timestamp
    ) -> None:
        self.ids = pd.Index(catalog["item_id"])
        past = past[past["item_id"].isin(self.ids)].drop_duplicates(["user_id", "item_id"])
        user, self.item = pd.factorize(past["user_id"])[0], self.ids.get_indexer(past["item_id"])
        self.age = ((moment - past["time"]) / site.horizon).to_numpy()
        self.likes = sp.csr_matrix(
            (np.ones(len(past), "f4"), (user, self.item)), (user.max() + 1, len(self.ids))
        )
        terms = [list(_terms(row, site.fields)) for row in catalog.to_dict("records")]
        self.content = TfidfVectorizer(analyzer=list, sublinear_tf=True).fit_transform(terms)

    def lists(
        self, candidates: list[str], histories: list[pd.DataFrame], with_als: bool
    ) -> Iterator[tuple[str, list[list[str]]]]:
        """Each rule's top ten for these users."""
        own, rows = (
            self.ids.get_indexer(candidates),
            [self.ids.get_indexer(h["item_id"].unique()) for h in histories],
        )
        rows = [row[row >= 0] for row in rows]
        ends = np.cumsum([0, *map(len, rows)])
        had = sp.csr_matrix(
            (np.ones(ends[-1], "f4"), np.concatenate(rows), ends), (len(rows), len(self.ids))
        )
        barred = np.where(
            had[:, own].toarray() > 0, -np.inf, np.random.default_rng(0).random(len(own)) * 1e-9
        )
        for name, scores in self._scores(had, own, with_als):
            lowered = -(scores + barred)
            top = np.argpartition(lowered, CUT, axis=1)[:, :CUT]
            top = np.take_along_axis(
                top, np.argsort(np.take_along_axis(lowered, top, 1), axis=1), 1
            )
            yield name, np.array(candidates)[top].tolist()

    def _scores(
        self, had: sp.csr_matrix, own: np.ndarray, with_als: bool
    ) -> Iterator[tuple[str, np.ndarray]]:
        def counted(weights: np.ndarray) -> np.ndarray:
            return np.bincount(self.item, weights, len(self.ids))[own]

        for window in WINDOWS:
            yield f"most used in {window:.2g}", counted(self.age <= window)
        scaled = (self.likes @ sp.diags((self.likes.sum(axis=0).A1 + 5) ** -0.5)).tocsr()
        knn = (had @ (scaled.T @ scaled[:, own])).toarray()
        cosine = (had @ self.content @ self.content[own].T).toarray()
        root = np.sqrt(0.5 + counted(0.5 ** (2 * self.age)))
        yield from (("item kNN", knn), ("cosine", cosine))
        yield (
            "mix",
            root
            * (sum(part / (part.mean(axis=1, keepdims=True) + 1e-9) for part in (knn, cosine)) + 1),
        )
        if with_als:
            als = AlternatingLeastSquares(64, 0.05, 10, iterations=15, random_state=0)
            als.fit(self.likes, show_progress=False)
            scores = als.recalculate_user(np.arange(had.shape[0]), had) @ als.item_factors[own].T
            yield from (("ALS", scores), ("ALS times the root", scores * root))


def _terms(row: dict, fields: dict[str, dict[str, str]]) -> Iterator[str]:
    for name, field in fields.items():
        cell = row[name].lower() if isinstance(row[name], str) else ""
        if field["kind"] == "text":
            yield from (
                word for word in re.findall(r"\w\w+", cell) if word not in ENGLISH_STOP_WORDS
            )
        else:
            yield from (f"{name}={value}" for value in cell.split("|") if value)
