"""Passes until LCCA has 99% of the exact sum of correlations.

convergence.py SOURCE.csv TARGET.csv
"""

from __future__ import annotations

import sys

import numpy as np
import pandas as pd
import scipy.sparse as sp
from measure import require
from sklearn.preprocessing import normalize

from coldrec_spark.kernels import cca
from coldrec_spark.kernels.passes import OneBlock
from coldrec_spark.settings.cross_domain import LccaSettings

if __name__ == "__main__":
    likes = [pd.read_csv(path).query("rating >= 3") for path in sys.argv[1:3]]
    shared = pd.Index(sorted({*likes[0]["user_id"]} & {*likes[1]["user_id"]}))
    likes = [rows[rows["user_id"].isin(shared)] for rows in likes]
    sides = tuple(
        normalize(
            sp.csr_matrix(
                (
                    np.ones(len(rows)),
                    (shared.get_indexer(rows["user_id"]), rows["item_id"].factorize()[0]),
                )
            )
        )
        for rows in likes
    )
    own = LccaSettings()
    found = cca.solve(OneBlock(sides), own.components, own.ridge, own.tolerance, own.max_passes, 0)
    whitened = []
    for side, ridge in zip(sides, found.ridges, strict=True):
        squares, users = np.linalg.eigh((side @ side.T).toarray())
        whitened.append(users * np.sqrt(np.abs(squares) / (squares + ridge)))
    exact = np.linalg.svd(whitened[0].T @ whitened[1], compute_uv=False)[: own.components]
    shares = np.array([correlations.sum() / exact.sum() for correlations in found.history])
    require(0.99 <= shares[-1] <= 1 + 1e-6, "the sum of correlations")
    print(
        f"99% after {np.argmax(shares >= 0.99) + 1} passes; stopped "
        f"after {len(shares)} at {shares[-1]:.2%}"
    )
    print(
        f"the worst correlation is {1 - (found.correlations / exact).min():.2%} below the exact one"
    )
