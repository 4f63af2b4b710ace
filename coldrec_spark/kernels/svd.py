"""The leading right singular vectors of a sparse matrix that is held as row blocks."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from coldrec_spark.kernels import folding
from coldrec_spark.kernels.arrays import Array, reciprocal
from coldrec_spark.kernels.cca import whitener
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.kernels.products import ByItem, arranged, times
from coldrec_spark.kernels.users import Users


def right_vectors(
    passes: Passes,
    uses: Array,
    rank: int,
    rounds: int,
    seed: int,
    start: Array | None = None,
    most_items: int | None = None,
) -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of ZᵀZ. `uses` says how much each column is used."""
    if most_items is None or len(uses) <= most_items:
        return _iterate(passes, len(uses), rank, rounds, seed, start)
    (chosen,) = folding.most_used([uses], most_items)
    start = None if start is None else start[chosen]
    values, solved = _iterate(passes.map(_only, chosen), len(chosen), rank, rounds, seed, start)
    vectors = folding.spread(solved, chosen, len(uses))
    for items in folding.others(uses, chosen):
        vectors[items] = passes.sum(_of_others, items, chosen, solved * reciprocal(values))[0]
    return values, vectors


def _iterate(
    passes: Passes,
    columns: int,
    rank: int,
    rounds: int,
    seed: int,
    start: Array | None,
) -> tuple[Array, Array]:
    """LOBPCG, in `rounds` passes of one product each."""
    step = np.random.default_rng(seed).standard_normal((columns, rank))
    if start is not None:
        step[:, : start.shape[1]] = start
    basis = products = np.zeros((columns, 0))
    width = 0
    for _ in range(rounds):
        basis = np.hstack([basis, step])
        products = np.hstack([products, passes.sum(_product, step)[0]])
        white = whitener(basis.T @ basis)
        values, vectors = np.linalg.eigh(white.T @ (basis.T @ products) @ white)
        values, mix = values[::-1][:rank], white @ vectors[:, ::-1][:, :rank]
        moved = np.vstack([np.zeros((width, len(values))), mix[width:]])
        mix = np.hstack([mix, moved]) if width else mix
        basis, products, width = basis @ mix, products @ mix, len(values)
        step = products[:, :width] - basis[:, :width] * values
    return values, basis[:, :width].copy()


def _product(block: Users, step: Array) -> tuple[ByItem]:
    matrix = arranged(block.matrix)
    return (ByItem(matrix, times(matrix, step)),)


def _only(block: Users, chosen: Array) -> Users:
    return replace(block, matrix=block.matrix[:, chosen])


def _of_others(block: Users, items: Array, chosen: Array, solved: Array) -> tuple[ByItem]:
    users = times(block.matrix[:, chosen], solved)
    return (ByItem(arranged(block.matrix[:, items]), users),)
