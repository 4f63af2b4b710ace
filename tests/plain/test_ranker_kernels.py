"""The ranker's kernels against their plain twins, and its fit against a general optimiser."""

import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import logsumexp

from coldrec_spark.kernels.links import linked, plain_linked
from coldrec_spark.kernels.selection import kth_largest, quickselect
from coldrec_spark.kernels.signals import (
    Sources,
    Targets,
    channel_bounds,
    pair_signals,
    plain_signals,
)
from coldrec_spark.kernels.softmax import Choices, fit_softmax
from coldrec_spark.model.shortlists import HEAD_ROWS, Rescored, Shortlist, in_order

SEEDS = st.integers(0, 10_000)


def sparse(random, rows, columns, density):
    """Quarters, so that sums are exact and many of them tie."""
    values = random.integers(1, 5, (rows, columns)) * (random.random((rows, columns)) < density)
    return sp.csr_matrix(values.astype("f4") / 4)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=60), st.data())
def test_quickselect_equals_a_sort(values, data):
    k = data.draw(st.integers(1, len(values)))
    given = np.array(values, float)
    assert quickselect(given, k) == kth_largest(given, k) == sorted(values)[-k]
    assert given.tolist() == values


@given(SEEDS, st.integers(0, 6), st.integers(1, 40), st.integers(1, 45))
def test_links_equal_their_twin_on_both_sides_of_the_limit(seed, candidates, known, most):
    random = np.random.default_rng(seed)
    given = [sparse(random, rows, known, 0.15) for rows in (candidates, candidates, known)]
    fast, plain = linked(*given, most), plain_linked(*given, most)
    for name in ("offsets", "known", "lenders"):
        assert getattr(fast, name).tolist() == getattr(plain, name).tolist()
    np.testing.assert_allclose(fast.values, plain.values, rtol=1e-6)


@given(SEEDS, st.integers(1, 5), st.integers(1, 30), st.integers(0, 2))
def test_signals_equal_their_twin(seed, queries, candidates, width):
    random, known, views = np.random.default_rng(seed), 9, 3
    offsets = np.append(0, np.cumsum(random.integers(0, 5, queries)))
    sources = Sources(
        offsets,
        random.integers(0, 7, offsets[-1]),
        random.integers(0, 3, (offsets[-1], views)).astype("f4"),
        sparse(random, 7, 12, 0.3),
        random.integers(-2, 3, (7, 2 * width)).astype("f4"),
        random.integers(-1, known, 7),
    )
    postings = sparse(random, known, candidates, 0.4)
    terms = sparse(random, candidates, 12, 0.3)
    targets = Targets(
        terms,
        random.integers(-2, 3, (candidates, 2 * width)).astype("f4"),
        *channel_bounds(terms, np.repeat([4, 5], 6)),
        np.array([[6, 0, width], [3, width, 2 * width]]),
        postings,
        random.integers(0, 4, (postings.nnz, 3)).astype("f4"),
    )
    is_wanted = random.random((views, 7)) < 0.7
    slots = np.where(is_wanted, np.cumsum(is_wanted).reshape(views, 7) - 1, -1)
    asked = (sources, targets, slots, np.array([1, 1, 0], "f4"))
    pairs = np.nonzero(random.random((queries, candidates)) < 0.6)
    for fast, plain in zip(
        pair_signals(*asked, *pairs), plain_signals(*asked, *pairs), strict=True
    ):
        np.testing.assert_array_equal(fast, plain)


def test_the_fit_is_the_least_loss_within_its_bounds():
    random, truth = np.random.default_rng(0), np.array([1.5, -1.0, 0.0, 0.5])
    features = random.normal(size=(600, 12, 4)).astype("f4")
    taken = (features @ truth + random.gumbel(size=(600, 12))).argmax(axis=1)
    each = np.arange(600)
    features[each, 0], features[each, taken] = features[each, taken], features[each, 0].copy()
    offsets, weights = np.zeros((600, 12), "f4"), random.uniform(0.5, 1, 600)
    prior, high = np.full(4, 0.2), np.full(4, np.inf)

    def loss(own):
        logits = features @ own
        return weights @ (logsumexp(logits, axis=1) - logits[:, 0]) + np.square(own - prior).sum()

    choices = Choices(features, offsets, weights)
    np.testing.assert_allclose(fit_softmax(choices, prior, 2, -high, high), truth, atol=0.15)
    expected = minimize(loss, prior, bounds=[(0, None)] * 4).x
    np.testing.assert_allclose(
        fit_softmax(choices, prior, 2, np.zeros(4), high), expected, atol=2e-3
    )


@given(SEEDS, st.integers(1, 12), st.integers(1, 30), st.integers(0, 12))
def test_a_shortlist_is_ordered_layer_by_layer_and_its_scores_never_rise(seed, layer, k, pool):
    random, layer = np.random.default_rng(seed), layer + HEAD_ROWS
    query = np.repeat(np.arange(4), random.integers(0, 3 * layer, 4))
    head, tail = random.integers(1, 20, (2, len(query))).astype(float)
    pool = min(pool + HEAD_ROWS, layer)
    order, scores = in_order(query, Rescored(head, tail), Shortlist(3 * layer, layer, pool), k)
    for own in range(4):
        rows = np.flatnonzero(query == own).tolist()
        pooled = sorted(sorted(rows[:layer], key=lambda row: -tail[row])[:pool])
        expected = sorted(pooled, key=lambda row: -head[row])[:HEAD_ROWS]
        for start in range(0, len(rows), layer):
            rest = [row for row in rows[start : start + layer] if row not in expected]
            expected += sorted(rest, key=lambda row: -tail[row])
        assert order[query[order] == own].tolist() == expected[:k]
        assert (np.diff(scores[query[order] == own]) <= 0).all()
