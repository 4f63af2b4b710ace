"""Fit a softmax over each event's choices, by Newton's method within bounds.

    loss(w) = Σ weightₑ · (log Σⱼ exp(xₑⱼ · w + offsetₑⱼ) - xₑ₀ · w) + ridge / 2 · |w - prior|²

The loss is convex, so there is one answer, and it moves smoothly with the data.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import lsq_linear
from scipy.special import logsumexp

from coldrec_spark.kernels.arrays import Array

MAX_STEPS = 20
SETTLED = 1e-5
"""Newton's method ends once a step gains less than this for each event."""
EVENTS_AT_A_TIME = 100


class Choices(NamedTuple):
    """Events x choices. The first choice of each event is the one that was taken."""

    features: Array
    offsets: Array
    """The log of how many candidates a choice stands for. Minus infinity marks an empty place."""
    weights: Array
    """Of each event."""


def fit_softmax(choices: Choices, prior: Array, ridge: float, low: Array, high: Array) -> Array:
    """The weights with the least loss between `low` and `high`. The prior lies between them."""

    def loss(weights: Array) -> float:
        return misfit(choices, weights) + ridge / 2 * float(np.square(weights - prior).sum())

    weights, before = prior, loss(prior)
    for _ in range(MAX_STEPS):
        gradient, hessian = _derivatives(choices, weights)
        root = cholesky(hessian + ridge * np.eye(len(prior)))
        target = -solve_triangular(root, gradient + ridge * (weights - prior), trans="T")
        step = lsq_linear(root, target, (low - weights, high - weights), method="bvls").x
        while (after := loss(weights + step)) > before and np.abs(step).max() > SETTLED:
            step = step / 2
        weights = np.clip(weights + step, low, high)
        if before - after < SETTLED * choices.weights.sum():
            break
        before = after
    return weights


def misfit(choices: Choices, weights: Array) -> float:
    """The negative log likelihood of the taken choices."""
    logits = _logits(choices, weights)
    return float(choices.weights @ (logsumexp(logits, axis=1) - logits[:, 0]))


def _logits(choices: Choices, weights: Array) -> Array:
    flat = choices.features.reshape(-1, len(weights)) @ weights.astype(np.float32)
    return np.asarray(flat.reshape(choices.offsets.shape) + choices.offsets, np.float64)


def _derivatives(choices: Choices, weights: Array) -> tuple[Array, Array]:
    logits = _logits(choices, weights)
    chances = np.exp(logits - logsumexp(logits, axis=1, keepdims=True)).astype(np.float32)
    gradient, hessian = np.zeros(len(weights)), np.zeros((len(weights), len(weights)))
    for start in range(0, len(chances), EVENTS_AT_A_TIME):
        some = slice(start, start + EVENTS_AT_A_TIME)
        features, weight = choices.features[some], choices.weights[some].astype(np.float32)
        centred = features - chances[some, None, :] @ features
        gradient -= weight @ centred[:, 0]
        centred *= np.sqrt(weight[:, None] * chances[some])[:, :, None]
        flat = centred.reshape(-1, len(weights))
        hessian += flat.T @ flat
    return gradient, hessian
