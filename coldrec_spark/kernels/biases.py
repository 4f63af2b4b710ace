"""Rating biases, and the share of a user's bias that carries over into the target.

    rating = mean[domain] + item bias + user bias[domain] + residual

The ridges are variance ratios estimated from the data (empirical Bayes), so none is set by hand.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.kernels.users import Layout, Users
from coldrec_spark.storable import storable

ROUNDS = 5
FIRST_RIDGE = 5.0
RIDGE_RANGE = (0.25, 200.0)


@storable
@dataclass(frozen=True)
class Biases:
    means: Array
    items: Array
    user_ridges: Array
    """For each domain."""
    carry: Array
    """A user's expected target bias is `carry . [their source biases, 1]`."""
    carried_ridge: float
    """How many target ratings weigh as much as that expectation."""
    noise: float
    """The variance of a target residual."""

    def deviations(self, matrix: sp.csr_matrix, layout: Layout) -> Array:
        """Each rating less its domain's mean and its item's bias; 0 for events."""
        expected = self.means[layout.domain_of] + self.items
        is_rating = layout.is_rated[layout.domain_of][matrix.indices]
        return np.asarray((matrix.data - expected[matrix.indices]) * is_rating)

    def of_users(self, matrix: sp.csr_matrix, layout: Layout) -> Array:
        """Users x domains, each from that domain's ratings alone."""
        sums = layout.per_domain(matrix, self.deviations(matrix, layout))
        return np.asarray(sums / (layout.per_domain(matrix) + self.user_ridges))

    def carried(self, user_biases: Array) -> Array:
        return np.asarray(user_biases[:, :-1] @ self.carry[:-1] + self.carry[-1])


def fit_biases(passes: Passes, layout: Layout, counts: Array, sums: Array) -> Biases:
    """`passes` holds Users; `counts` and `sums` are each item's."""

    def by_domain(values: Array) -> Array:
        return np.bincount(layout.domain_of, values, layout.domains)

    ratings = by_domain(counts)
    means = by_domain(sums) / ratings
    item_ridges = user_ridges = np.full(layout.domains, FIRST_RIDGE)
    items = (sums - counts * means[layout.domain_of]) / (counts + FIRST_RIDGE)
    biases = Biases(means, items, user_ridges, np.zeros(layout.domains), FIRST_RIDGE, 1.0)
    for _ in range(ROUNDS):
        item_residuals, squares, user_squares, user_freedom = passes.sum(_round, biases, layout)
        damped = counts + item_ridges[layout.domain_of]
        items = (item_residuals + counts * biases.items) / damped
        item_freedom = by_domain(counts / damped)
        noise = squares / np.maximum(ratings - user_freedom - item_freedom, 1) + 1e-9
        user_ridges = np.clip(noise * user_freedom / (user_squares + 1e-12), *RIDGE_RANGE)
        item_ridges = np.clip(noise * item_freedom / (by_domain(items**2) + 1e-12), *RIDGE_RANGE)
        biases = replace(biases, items=items, user_ridges=user_ridges, noise=float(noise[-1]))

    gram, moments = passes.sum(_carry_equations, biases, layout)
    carry = np.linalg.solve(gram + biases.noise * np.eye(layout.domains), moments)
    variance = biases.noise / user_ridges[-1]
    left = max(variance - carry @ gram @ carry / gram[-1, -1], 0.1 * variance)
    return replace(biases, carry=carry, carried_ridge=float(biases.noise / left))


def _round(block: Users, biases: Biases, layout: Layout) -> tuple[Array, ...]:
    matrix = block.matrix
    users, counts = biases.of_users(matrix, layout), layout.per_domain(matrix)
    residuals = biases.deviations(matrix, layout) - users.ravel()[layout.cells(matrix)]
    return (
        np.bincount(matrix.indices, residuals, matrix.shape[1]),
        layout.per_domain(matrix, residuals**2).sum(axis=0),
        (users**2).sum(axis=0),
        (counts / (counts + biases.user_ridges)).sum(axis=0),
    )


def _carry_equations(block: Users, biases: Biases, layout: Layout) -> tuple[Array, Array]:
    """Least squares of a user's mean target deviation, weighted by how well that is known."""
    users, counts = biases.of_users(block.matrix, layout), layout.per_domain(block.matrix)[:, -1]
    features = np.column_stack([users[:, :-1], np.ones(len(users))])
    weights = counts / (counts + biases.user_ridges[-1])
    return features.T @ (features * weights[:, None]), features.T @ users[:, -1]
