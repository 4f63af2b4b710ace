"""Ridge CCA between two sparse matrices that are held as row blocks.

It finds M and N that maximise the trace of MᵀXᵀYN, subject to

    Mᵀ(XᵀX + λI)M = Nᵀ(YᵀY + μI)N = I

Each iteration is one pass:

    1. One preconditioned least-squares step for both sides, of XM towards YN and back.
    2. The pass returns the steps' products with XᵀX, XᵀY, YᵀX and YᵀY, and each block's R.
    3. A QR on the driver makes the steps orthonormal.
    4. The small exact CCA within [current, step, previous] gives the next M and N.

The driver keeps the products of all three parts, so that only the new step has to travel.
Alternating full solves, as the paper does, takes hundreds of passes to get as far.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from coldrec_spark.kernels import folding
from coldrec_spark.kernels.arrays import Array
from coldrec_spark.kernels.passes import Passes, Triangle
from coldrec_spark.kernels.products import ByItem, arranged, times

Pair = tuple[sp.csr_matrix, sp.csr_matrix]
NEGLIGIBLE = 1e-7
LEAST_RELIABILITY = 0.1


@dataclass
class CCA:
    source: Array
    """M, source items x components."""
    target: Array
    """N, target items x components."""
    loadings: Array
    """YᵀYN: each target item's covariance with the target variates."""
    cross: Array
    """YᵀXM: each target item's covariance with the source variates."""
    correlations: Array
    ridges: tuple[float, float]
    grams: tuple[Array, Array]
    """Of the variates XM and YN, as the items that were solved on make them."""
    history: list[Array]
    """The correlations after each pass."""
    converged: bool


@dataclass
class _Basis:
    """Columns V on one side, with `own` = (XᵀX + λI)V and `cross` = YᵀXV."""

    v: Array
    own: Array
    cross: Array

    def __matmul__(self, mix: Array) -> _Basis:
        return _Basis(self.v @ mix, self.own @ mix, self.cross @ mix)

    def __iadd__(self, other: _Basis) -> _Basis:
        self.v += other.v
        self.own += other.own
        self.cross += other.cross
        return self


def solve(
    passes: Passes,
    components: int,
    ridge: float,
    tolerance: float,
    max_passes: int,
    seed: int,
    start: CCA | None = None,
    most_items: int | None = None,
) -> CCA:
    """`passes` holds pairs (X, Y). λ is `ridge` times the mean non-zero diagonal of XᵀX."""
    diagonals = passes.sum(_diagonals)
    ridges = [ridge * float(d[d > 0].mean()) if d.any() else ridge for d in diagonals]
    known = [] if start is None else [start.source, start.target]
    limits = (components, tolerance, max_passes, seed)
    if most_items is None or sum(map(len, diagonals)) <= most_items:
        return _iterate(passes, diagonals, ridges, known, *limits)
    chosen = folding.most_used(diagonals, most_items)
    own, known = (
        [a[c] for a, c in zip(arrays, chosen, strict=False)] for arrays in (diagonals, known)
    )
    found = _iterate(passes.map(_only, chosen), own, ridges, known, *limits)
    return _with_others(passes, found, chosen, diagonals)


def _iterate(
    passes: Passes,
    diagonals: Sequence[Array],
    ridges: list[float],
    start: list[Array],
    components: int,
    tolerance: float,
    max_passes: int,
    seed: int,
) -> CCA:
    width = components + max(4, components // 8)  # spare columns speed up the last wanted ones
    random = np.random.default_rng(seed)
    steps = [random.standard_normal((len(d), width)) * (d > 0)[:, None] for d in diagonals]
    for step, known in zip(steps, start, strict=False):
        step[:, : known.shape[1]] = known
    parts: list[list[_Basis]] = [[], []]
    history: list[Array] = []
    converged = False
    while not converged and len(history) < max_passes:
        products = passes.sum(_products, *steps)
        for side in (0, 1):
            own, cross, triangle = products[3 * side : 3 * side + 3]
            own += ridges[side] * steps[side]
            stacked = triangle + Triangle.of(np.sqrt(ridges[side]) * steps[side])
            parts[side].append(_Basis(steps[side], own, cross) @ _inverse_of(stacked.r))
        del products, own, cross
        correlations, mixes = _small_cca(parts, width)
        parts = [_advance(side, mix) for side, mix in zip(parts, mixes, strict=True)]
        x, y = parts[0][0], parts[1][0]
        steps = [
            (other.cross - this.own * correlations) / (diagonal + ridge)[:, None]
            for this, other, diagonal, ridge in zip((x, y), (y, x), diagonals, ridges, strict=True)
        ]
        history.append(correlations[:components][correlations[:components] > NEGLIGIBLE])
        converged = _settled(history, tolerance)
    rank = len(history[-1])
    loadings = (y.own - ridges[1] * y.v)[:, :rank]
    source, target = x.v[:, :rank].copy(), y.v[:, :rank].copy()
    found = (source, target, loadings, x.cross[:, :rank].copy(), history[-1])
    grams = [np.eye(rank) - r * v.T @ v for v, r in zip((source, target), ridges, strict=True)]
    return CCA(*found, (ridges[0], ridges[1]), (grams[0], grams[1]), history, converged)


def _with_others(
    passes: Passes, found: CCA, chosen: list[Array], diagonals: Sequence[Array]
) -> CCA:
    """An item j gets xⱼᵀ(YN / correlations - XM) / (xⱼᵀxⱼ + λ), as a solved item has."""
    source = folding.spread(found.source, chosen[0], len(diagonals[0]))
    target, loadings, cross = (
        folding.spread(rows, chosen[1], len(diagonals[1]))
        for rows in (found.target, found.loadings, found.cross)
    )
    solved = (chosen, (found.source, found.target), found.correlations)
    for side, vectors in enumerate((source, target)):
        for items in folding.others(diagonals[side], chosen[side]):
            lacking, *covariances = passes.sum(_of_others, side, items, *solved)
            vectors[items] = lacking / (diagonals[side][items] + found.ridges[side])[:, None]
            if covariances:
                loadings[items] = covariances[0]
                cross[items] = (lacking + covariances[0]) * found.correlations
    return replace(found, source=source, target=target, loadings=loadings, cross=cross)


def _only(block: Pair, chosen: list[Array]) -> Pair:
    return block[0][:, chosen[0]], block[1][:, chosen[1]]


def _of_others(
    block: Pair,
    side: int,
    items: Array,
    chosen: list[Array],
    vectors: tuple[Array, Array],
    correlations: Array,
) -> tuple[ByItem, ...]:
    variates = [times(z, v) for z, v in zip(_only(block, chosen), vectors, strict=True)]
    back = partial(ByItem, arranged(block[side][:, items]))
    lacking = back(variates[1 - side] / correlations - variates[side])
    return (lacking, back(variates[1])) if side else (lacking,)


def least_squares(found: CCA) -> tuple[Array, Array]:
    """Source and target items x components, which with `found.cross` predict a user's Y.

    The ridge shrinks a taste in M, in the correlation and in N, and the first component, which is
    popularity, hardly at all. A least-squares fit of Y on the variates undoes that. A component
    is then damped by how much of its covariance is each user's own, and so repeats in nobody else.
    """
    source, target = found.grams
    repeats = 1 - np.diag(source) / np.square(found.cross).sum(axis=0)
    fit = np.linalg.pinv(source) * np.sqrt(np.maximum(repeats, LEAST_RELIABILITY))
    back = (np.linalg.pinv(target) * found.correlations) @ fit
    kind = found.source.dtype
    return found.source @ fit.astype(kind), found.target @ back.astype(kind)


def _diagonals(block: Pair) -> tuple[Array, ...]:
    return tuple(np.bincount(z.indices, z.data**2, z.shape[1]) for z in block)


def _products(block: Pair, source_step: Array, target_step: Array) -> tuple[Any, ...]:
    x, y = map(arranged, block)
    u, v = times(x, source_step), times(y, target_step)
    return ByItem(x, u), ByItem(y, u), Triangle.of(u), ByItem(y, v), ByItem(x, v), Triangle.of(v)


def _inverse_of(r: Array) -> Array:
    """R⁻¹, without the columns that depend on the others."""
    lengths = np.linalg.norm(r, axis=0)
    used = np.flatnonzero(lengths > 0)
    if not len(used):
        return np.zeros((r.shape[1], 0))
    pivoted, order = scipy.linalg.qr(r[:, used] / lengths[used], mode="r", pivoting=True)
    rank = int((np.abs(np.diag(pivoted)) > NEGLIGIBLE).sum())
    kept = used[order[:rank]]
    inverse = np.zeros((r.shape[1], rank))
    inverse[kept] = np.linalg.inv(pivoted[:rank, :rank]) / lengths[kept, None]
    return inverse


def whitener(gram: Array) -> Array:
    """W with Wᵀ gram W = I, without the directions that depend on the others."""
    scale = 1 / np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), np.inf))
    values, vectors = np.linalg.eigh(gram * scale * scale[:, None])
    kept = values > NEGLIGIBLE
    return np.asarray(scale[:, None] * vectors[:, kept] / np.sqrt(values[kept]))


def _small_cca(parts: list[list[_Basis]], width: int) -> tuple[Array, list[Array]]:
    left, right = (whitener(_gram(side)) for side in parts)
    cross = np.block([[a.cross.T @ b.v for b in parts[1]] for a in parts[0]])
    u, correlations, vt = np.linalg.svd(left.T @ cross @ right, full_matrices=False)
    return correlations[:width], [left @ u[:, :width], right @ vt[:width].T]


def _gram(side: list[_Basis]) -> Array:
    upper = {
        (i, j): a.v.T @ b.own for i, a in enumerate(side) for j, b in enumerate(side) if i <= j
    }
    span = range(len(side))
    return np.block([[upper[i, j] if i <= j else upper[j, i].T for j in span] for i in span])


def _advance(side: list[_Basis], mix: Array) -> list[_Basis]:
    """The next [current, previous], where `previous` is what this iteration added."""
    shares = np.split(mix, np.cumsum([part.v.shape[1] for part in side])[:-1])
    current = side[0] @ shares[0]
    if len(side) == 1:
        return [current]
    moved = side[1] @ shares[1]
    if len(side) == 3:
        moved += side[2] @ shares[2]
    current += moved
    return [current, moved]


def _settled(history: list[Array], tolerance: float) -> bool:
    if len(history) < 2 or len(history[-1]) != len(history[-2]):
        return False
    return bool(np.all(history[-1] - history[-2] <= tolerance * history[-1]))
