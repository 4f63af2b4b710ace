"""Why an item and a user belong together, in words."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.core.kernels.phrases import largest_columns, phrase, phrases_to_lists
from coldrec_spark.core.kernels.vectors import Array, Vectors, entry_rows
from coldrec_spark.core.personal.encoders import GOES_WITH, PACE, RESEMBLES, SPACE, UserRows
from coldrec_spark.core.personal.model import WarmItems, Weights

ENTRIES_AT_A_TIME = 4_000_000
CITED = 2
POPULAR = "mainly because it is popular"


@dataclass(frozen=True)
class Explainer:
    warm: WarmItems
    weights: Weights
    user_fields: str
    """The names of the user fields, as a reason lists them."""

    def reasons(
        self, users: UserRows, items: Vectors, prior: Array, user: Array, item: Array, score: Array
    ) -> pa.Array:
        """For each pair of a `user` and an `item`. `prior` is the items' `fallback_prior`.

        A score is mainly popularity if it would fall by half for an item of the usual pace
        that was scored by the user's likes and fields alone.
        """
        cited, own = self._cited(users, items, user, item)
        kept = (1 - users.share) * (np.diff(users.own.indptr) > 0)
        own *= kept[user]
        constant = kept * self.weights.pace + users.share * self.weights.borrowed_pace
        paced = items.onto(np.array([PACE * SPACE])).toarray()[item, 0] * constant[user]
        borrowed = np.maximum(score - paced - own, 0) * (users.share[user] > 0)
        lifted = np.maximum(prior[item], 1) ** max(self.weights.lift + self.weights.lean, 0)
        is_popular = own / lifted + borrowed < score / 2
        spaces, warm = np.divmod(items.keys[cited] if len(items.keys) else cited, SPACE)
        named = (cited >= 0) & (own >= borrowed / 10)[:, None]
        similar = f"popular with users of similar {self.user_fields}"
        return phrases_to_lists(
            [
                pc.if_else(is_popular, POPULAR, None),
                phrase(
                    "resembles ", self.warm.ids, np.where(named & (spaces == RESEMBLES), warm, -1)
                ),
                phrase(
                    "goes with ", self.warm.ids, np.where(named & (spaces == GOES_WITH), warm, -1)
                ),
                pc.if_else(borrowed > score / 10, similar, None),
            ],
            POPULAR,
        )

    def _cited(
        self, users: UserRows, items: Vectors, user: Array, item: Array
    ) -> tuple[Array, Array]:
        """For each pair, the columns of `items` to which the user's own likes add most, and the
        sum of what they add. It looks up the user's few entries among the item's many."""
        own, width = users.own, len(self.warm)
        spaces, warm = np.divmod(items.keys, SPACE)
        stored = np.flatnonzero(spaces[items.sparse.indices] <= GOES_WITH)
        rows = entry_rows(items.sparse.indptr)[stored]
        places = sp.csr_matrix(
            (stored + 1, (rows, warm[items.sparse.indices[stored]])), (len(items), width)
        )
        cited, total = np.full((len(user), CITED), -1), np.zeros(len(user))
        order = np.argsort(item, kind="stable")
        sizes = np.cumsum(np.diff(own.indptr)[user[order]])
        for part in np.split(order, np.flatnonzero(np.diff(sizes // ENTRIES_AT_A_TIME)) + 1):
            liked = own[user[part]]
            if not (liked.nnz and len(stored)):
                continue
            place = np.asarray(places[item[part][entry_rows(liked.indptr)], liked.indices])[0] - 1
            added = liked.data * items.sparse.data[place] * (place >= 0)
            shape = (len(part), len(items.keys))
            products = sp.csr_matrix((added, items.sparse.indices[place], liked.indptr), shape)
            products.eliminate_zeros()
            cited[part] = largest_columns(products, CITED)
            total[part] = np.bincount(entry_rows(products.indptr), products.data, len(part))
        return cited, total
