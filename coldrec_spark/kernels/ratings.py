"""Rating prediction on top of the biases: CCA of the residuals, then regression on the variates.

    residual(u, i) = taste[u] . factors[i]        taste[u] ~ Normal(gains * variates[u], spread)

A cold user's taste is that mean. Target ratings move it, and the user's bias, by ridge regression.
Variates fit the users that they were made from too well, so `gains` and `spread` are set on
held-out users: a component that does not predict those gets a gain of 0.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, entry_rows, reciprocal
from coldrec_spark.kernels.biases import Biases
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.kernels.sparse import scale_rows, with_data
from coldrec_spark.kernels.users import Layout, Users
from coldrec_spark.storable import storable

SPREADS = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0)
REGRESSION_PASSES = 4
ENTRIES_AT_A_TIME = 50_000


@storable
@dataclass(frozen=True)
class RatingModel:
    biases: Biases
    typical: Array
    """A typical user's number of ratings, in the sources and in the target."""
    limits: Array
    """The lowest and the highest target rating."""
    projection: Array
    """Source items x components. The variates have unit variance."""
    factors: Array
    """Target items x components."""
    gains: Array
    spread: float

    def residuals(self, matrix: sp.csr_matrix, layout: Layout) -> tuple[sp.csr_matrix, ...]:
        """The source and the target side, after all biases. An event counts as 1."""
        users = self.biases.of_users(matrix, layout)
        values = self.biases.deviations(matrix, layout) - users.ravel()[layout.cells(matrix)]
        values[~layout.is_rated[layout.domain_of][matrix.indices]] = 1
        return layout.split(with_data(matrix, values))

    def scaled(self, residuals: sp.csr_matrix, side: int) -> sp.csr_matrix:
        """Rows that estimate a taste, shrunk for users with few ratings."""
        return scale_rows(residuals, 1 / (np.diff(residuals.indptr) + self.typical[side]))

    def profiles(self, matrix: sp.csr_matrix, layout: Layout) -> Array:
        """Users x (1 + components): each user's target bias and taste."""
        priors, deviations = self.priors(matrix, layout)
        for user in np.flatnonzero(np.diff(deviations.indptr)):
            span = slice(deviations.indptr[user], deviations.indptr[user + 1])
            priors[user] = self.update(
                priors[user], deviations.indices[span], deviations.data[span]
            )
        return priors

    def priors(self, matrix: sp.csr_matrix, layout: Layout) -> tuple[Array, sp.csr_matrix]:
        """The profiles from the sources alone, and the target ratings less mean and item bias."""
        variates = self.scaled(self.residuals(matrix, layout)[0], 0) @ self.projection
        carried = self.biases.carried(self.biases.of_users(matrix, layout))
        deviations = layout.split(with_data(matrix, self.biases.deviations(matrix, layout)))[1]
        return np.column_stack([carried, variates * self.gains]), deviations

    def features(self, items: Array) -> Array:
        return np.column_stack([np.ones(len(items)), self.factors[items]])

    def update(self, prior: Array, items: Array, deviations: Array) -> Array:
        variances = np.full(len(prior), self.spread / self.biases.noise)
        variances[0] = 1 / self.biases.carried_ridge
        features, scale = self.features(items), np.sqrt(variances)
        white = features * scale
        errors = deviations - features @ prior
        step = np.linalg.solve(white.T @ white + np.eye(len(prior)), white.T @ errors)
        return np.asarray(prior + scale * step)

    def predict(self, profiles: Array, items: Array, layout: Layout) -> Array:
        """One rating for each profile and target item. Item -1 is an unknown one."""
        is_known = items >= 0
        taste = np.einsum("ij,ij->i", profiles[:, 1:], self.factors[items])
        own = (self.biases.items[layout.sources :][items] + taste) * is_known
        return np.asarray(np.clip(self.biases.means[-1] + profiles[:, 0] + own, *self.limits))


def residual_pair(
    block: Users, model: RatingModel, layout: Layout, held_out: float
) -> tuple[sp.csr_matrix, sp.csr_matrix]:
    """The shared users who are not held out, as the two sides of the CCA."""
    source, target = model.residuals(
        block.matrix[_shared(block, layout) & (block.draw >= held_out)], layout
    )
    return model.scaled(source, 0), model.scaled(target, 1)


def fit_factors(passes: Passes, model: RatingModel, ridge: float) -> Array:
    """Ridge regression of each item's observed residuals on the variates.

    `passes` holds residual pairs. Conjugate gradients run for all items at once, since their
    normal equations would take items x components² on the driver.
    """
    residual, counts = passes.sum(_moments, model.projection, model.typical[1])
    factors, direction = np.zeros_like(residual), np.zeros_like(residual)
    before = np.zeros(len(residual))
    for _ in range(REGRESSION_PASSES):
        guess = residual / (counts + ridge)[:, None]
        size = (guess * residual).sum(axis=1)
        direction = guess + direction * (size * reciprocal(before))[:, None]
        product = passes.sum(_normal_product, model.projection, direction)[0] + ridge * direction
        step = (size * reciprocal((direction * product).sum(axis=1)))[:, None]
        factors, residual, before = factors + step * direction, residual - step * product, size
    return factors


def calibrate(passes: Passes, model: RatingModel, layout: Layout, held_out: float) -> RatingModel:
    """Set `gains` and `spread` on the held-out shared users. `passes` holds Users."""
    gram, moments = passes.sum(_gain_equations, model, layout, held_out)
    covariance = np.linalg.inv(gram + model.biases.noise * np.eye(len(gram)))
    gains = covariance @ moments
    significance = gains**2 / (model.biases.noise * np.diag(covariance))
    model = replace(
        model, gains=np.maximum(gains, 0) * np.maximum(1 - 4 * reciprocal(significance), 0)
    )
    (errors,) = passes.sum(_spread_errors, model, layout, held_out)
    return replace(model, spread=SPREADS[int(np.argmin(errors))])


def _shared(block: Users, layout: Layout) -> Array:
    counts = layout.per_domain(block.matrix)
    return np.asarray(counts[:, :-1].any(axis=1) & (counts[:, -1] > 0))


def _moments(
    pair: tuple[sp.csr_matrix, ...], projection: Array, typical: float
) -> tuple[Array, Array]:
    source, target = pair
    unscaled = scale_rows(target, np.diff(target.indptr) + typical)
    return unscaled.T @ (source @ projection), np.bincount(
        target.indices, minlength=target.shape[1]
    )


def _normal_product(
    pair: tuple[sp.csr_matrix, ...], projection: Array, factors: Array
) -> tuple[Array]:
    source, target = pair
    variates, rows, fitted = source @ projection, entry_rows(target.indptr), np.zeros(target.nnz)
    for start in range(0, target.nnz, ENTRIES_AT_A_TIME):
        span = slice(start, start + ENTRIES_AT_A_TIME)
        fitted[span] = np.einsum("ij,ij->i", variates[rows[span]], factors[target.indices[span]])
    return (with_data(target, fitted).T @ variates,)


def _gain_equations(
    block: Users, model: RatingModel, layout: Layout, held_out: float
) -> tuple[Array, Array]:
    source, target = model.residuals(
        block.matrix[_shared(block, layout) & (block.draw < held_out)], layout
    )
    variates = model.scaled(source, 0) @ model.projection
    features = variates[entry_rows(target.indptr)] * model.factors[target.indices]
    return features.T @ features, features.T @ target.data


def _spread_errors(
    block: Users, model: RatingModel, layout: Layout, held_out: float
) -> tuple[Array]:
    """The squared error of each spread, in predicting two thirds of the ratings from the rest."""
    priors, rated = model.priors(
        block.matrix[_shared(block, layout) & (block.draw < held_out)], layout
    )
    trials = [replace(model, spread=spread) for spread in SPREADS]
    errors = np.zeros(len(trials))
    for user, prior in enumerate(priors):
        span = slice(rated.indptr[user], rated.indptr[user + 1])
        items, values = rated.indices[span], rated.data[span]
        is_given = np.arange(len(items)) % 3 == 0
        asked = model.features(items[~is_given])
        for at, trial in enumerate(trials):
            profile = trial.update(prior, items[is_given], values[is_given])
            errors[at] += np.square(asked @ profile - values[~is_given]).sum()
    return (errors,)
