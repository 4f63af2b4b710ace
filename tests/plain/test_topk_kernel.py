from collections import Counter

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import random_side, vectors_of
from hypothesis import given, settings
from hypothesis import strategies as st

from coldrec_spark.kernels import switch, topk_numba
from coldrec_spark.kernels.operands import ANY, COMMON_SHARE, PAIRS_AT_A_TIME, Candidates, Queries
from coldrec_spark.kernels.sparse import largest_per_row
from coldrec_spark.kernels.topk import contributions, pair_scores, top_k
from coldrec_spark.kernels.topk_numba import NARROW
from coldrec_spark.kernels.vectors import Vectors, dense_vectors, sparse_vectors

KERNELS = pytest.mark.parametrize("kernel", ["numba", "scipy"])


def on(kernel, function, *arguments):
    switch.use(kernel)
    return function(*arguments)


def on_both_sides_of(*sizes):
    return st.sampled_from([size + step for size in sizes for step in (-1, 0, 1) if size + step])


def plain_lists(scores, allowed, candidates, k, cap):
    """(query, rank, candidate, score), from the scores of all pairs."""
    found, prior, group = [], candidates.prior, candidates.group
    for query, (own, may) in enumerate(zip(scores.tolist(), allowed, strict=True)):
        rows = np.flatnonzero(may).tolist()
        order = sorted((row for row in rows if own[row] > 0), key=lambda row: -own[row])
        if len(prior):
            order += sorted((row for row in rows if own[row] <= 0), key=lambda row: -prior[row])
        taken, kept = Counter(), []
        for row in order:
            label = group[row] if len(group) else ANY
            taken[label] += 1
            if label == ANY or not cap or taken[label] <= cap:
                kept.append((query, len(kept) + 1, row, max(own[row], 0)))
        found += kept[:k]
    return found


@settings(max_examples=300)
@given(
    seed=st.integers(0, 1000),
    shape=st.one_of(
        # A row is folded into 16, 48, 80... lanes, and a tile of BLAS holds 256 queries.
        st.tuples(st.integers(1, 6), on_both_sides_of(1, 16, 48, 80, 240, 1024)),
        st.tuples(on_both_sides_of(256), st.integers(1, 20)),
    ),
    terms=on_both_sides_of(4, 8, 128),  # bytes are added four at a time, and 128 are prefetched
    density=st.sampled_from([0.03, COMMON_SHARE, 0.5, 1]),
    width=st.sampled_from([0, 1, NARROW, NARROW + 1]),
    k=st.sampled_from([1, 2, 10, 16, 17, 100, 2000]),
    groups=st.sampled_from([0, 1, 3, 40, 5000]),
    cap=st.integers(0, 3),
    is_for_shortlists=st.booleans(),
    rules=st.sets(st.sampled_from(["prior", "match", "excluded", "scale", "negative", "frequent"])),
)
def test_both_twins_equal_brute_force(
    *, seed, shape, terms, density, width, k, groups, cap, is_for_shortlists, rules
):
    """Small whole numbers and halves make every score exact, and many of them tie."""
    random, (asked, size) = np.random.default_rng(seed), shape
    lowest = -1 if "negative" in rules else 1

    def side(count):
        sparse = random.integers(lowest, 4, (count, terms)) * (
            random.random((count, terms)) < density
        )
        dense = random.integers(-1, 2, (count, width)).astype("f4")
        vectors = Vectors(np.arange(terms) * 2**33, sp.csr_matrix(sparse, dtype="f4"), dense)
        return vectors, np.hstack([sparse, dense])

    def codes(lowest, count, rows, is_used):
        return random.integers(lowest, max(count, 1), rows if is_used else 0).astype(np.int32)

    (of_queries, left), (of_candidates, right) = side(asked), side(size)
    losses = random.choice([0, 0, 0, 0.5, 1] if "excluded" in rules else [0], shape).astype("f4")
    scale = random.choice([0, 0.5, 1, 2], size).astype("f4") if "scale" in rules else None
    queries = Queries(of_queries, sp.csr_matrix(losses), codes(-2, 2, asked, "match" in rules))
    candidates = Candidates(
        of_candidates,
        prior=codes(0, 3, size, "prior" in rules).astype(float),
        match=codes(0, 2, size, "match" in rules),
        group=codes(ANY, groups, size, groups),
        is_for_shortlists=is_for_shortlists,
        frequent_keys=of_candidates.keys[: terms * ("frequent" in rules) : 2],
    )
    factors = (1 - losses) * (1 if scale is None else scale)
    allowed = factors > 0
    if "match" in rules:
        allowed &= (queries.match[:, None] == ANY) | (queries.match[:, None] == candidates.match)
    expected = plain_lists(left @ right.T * factors, allowed, candidates, k, cap)
    for kernel in ("numba", "scipy"):
        hits = on(kernel, top_k, queries, candidates, k, cap, scale)
        assert [*zip(*(column.tolist() for column in hits), strict=True)] == expected, kernel


def test_the_kernels_run_with_bounds_checks():
    with pytest.raises(IndexError):
        topk_numba._admit(3, np.zeros(3, np.int32), 1, np.zeros(1, np.int32))


@KERNELS
@pytest.mark.parametrize("terms", [1, 1024])
def test_a_candidate_may_share_all_of_the_terms(kernel, terms):
    rows = sparse_vectors(sp.csr_matrix(np.ones((1, terms), "f4")))
    assert (
        on(kernel, pair_scores, rows, rows, np.zeros(2, int), np.zeros(2, int)).tolist()
        == [terms] * 2
    )


@KERNELS
@pytest.mark.parametrize("pairs", [PAIRS_AT_A_TIME - 1, PAIRS_AT_A_TIME, PAIRS_AT_A_TIME + 1])
def test_pair_scores_are_dot_products(kernel, pairs):
    rows = random_side(np.random.default_rng(1), "c", 9, False)
    vectors, (left, right) = vectors_of(rows), np.divmod(np.arange(pairs) % 81, 9)
    expected = np.array([a["vector"] @ b["vector"] for a in rows for b in rows])
    assert (
        on(kernel, pair_scores, vectors, vectors, left, right) == np.resize(expected, pairs)
    ).all()


@KERNELS
def test_a_part_of_a_block_keeps_the_groups_of_the_whole(kernel):
    """A shelf has few candidates, whose groups are numbered among all."""
    group = np.array([5000, 5000, 70_000], np.int32)
    candidates = Candidates(sparse_vectors(sp.csr_matrix([[3.0], [2.0], [1.0]])), group=group)
    queries = Queries(sparse_vectors(sp.csr_matrix([[1.0]])), sp.csr_matrix((1, 3)))
    assert on(kernel, top_k, queries, candidates, 3, 1).candidate.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("density", "outlier", "shift"), [(0.002, 1, 0), (0.3, 1, 0), (0.3, 100, 0), (0.3, 1, 0.4)]
)
def test_numba_equals_its_twin_on_real_numbers(density, outlier, shift):
    """Rare terms; common ones; common ones whose bytes an outlier makes coarse; negative values."""
    matrix = sp.random(3000, 400, density, "csr", random_state=0)
    matrix.data[-2000:] *= outlier
    matrix.data -= shift * (matrix.indices % 2)
    queries = matrix[:300]
    queries.data -= shift
    sides = (
        Queries(sparse_vectors(queries), sp.csr_matrix((300, 3000))),
        Candidates(sparse_vectors(matrix)),
    )
    fast, plain = (on(kernel, top_k, *sides, 20) for kernel in ("numba", "scipy"))
    assert len(fast.rank) > 1000
    np.testing.assert_array_equal(fast.candidate, plain.candidate)
    np.testing.assert_allclose(fast.score, plain.score, rtol=1e-12)


@pytest.mark.parametrize("vectors", [dense_vectors, lambda m: sparse_vectors(sp.csr_matrix(m))])
def test_large_products_that_cancel_do_not_hide_the_best(vectors):
    """In float32, the middle column is blurred between the other two."""
    small, large = 8 + np.random.default_rng(0).random(500), -np.geomspace(1e9, 1e11, 500)
    candidates = Candidates(vectors(np.column_stack([large, -small, large])))
    asked = Queries(vectors(np.array([[-1, -4096, 1.0]])), sp.csr_matrix((1, 500)))
    hits = on("numba", top_k, asked, candidates, 10)
    assert hits.candidate.tolist() == np.argsort(-small)[:10].tolist()


@KERNELS
def test_sixty_thousand_equal_vectors_tie_by_id(kernel):
    vector = np.random.default_rng(0).random(37)
    candidates = Candidates(dense_vectors(np.tile(vector, (60_000, 1))))
    asked = Queries(dense_vectors(vector[None]), sp.csr_matrix((1, 60_000)))
    hits = on(kernel, top_k, asked, candidates, 30)
    assert hits.candidate.tolist() == list(range(30))
    assert len(set(hits.score)) == 1


@pytest.mark.parametrize(("groups", "cap"), [(5, 2), (20, 2), (70, 1), (3, 29)])
def test_few_groups_give_the_twin_s_lists(groups, cap):
    """One group holds the best scores, so the search must look far down."""
    random = np.random.default_rng(0)
    group = random.integers(-(groups == 20), groups, 4000).astype(np.int32)
    matrix = sp.diags(1.0 + 9 * (group == 1)) @ sp.random(4000, 30, 0.3, "csr", random_state=0)
    candidates = Candidates(sparse_vectors(matrix), prior=random.random(4000), group=group)
    queries = Queries(sparse_vectors(matrix[:40]), sp.csr_matrix((40, 4000)))
    fast, plain = (on(kernel, top_k, queries, candidates, 30, cap) for kernel in ("numba", "scipy"))
    np.testing.assert_array_equal(fast.candidate, plain.candidate)


def test_pruning_keeps_the_largest_and_breaks_ties_by_column():
    pruned = largest_per_row(sp.csr_matrix([[1.0, 3, 2, 2], [0, 5, 0, 0]]), 2)
    assert pruned.toarray().tolist() == [[0, 3, 2, 0], [0, 5, 0, 0]]


@KERNELS
@given(seed=st.integers(0, 1000), pairs=st.integers(1, 40))
def test_a_pair_s_products_equal_those_of_dense_rows(kernel, seed, pairs):
    random = np.random.default_rng(seed)
    left, right = (random.integers(-1, 3, (n, 9)).astype("f4") for n in (4, 7))
    left[0], right[0] = 0, 0
    query, candidate = random.integers(4, size=pairs), random.integers(7, size=pairs)
    sides = [sparse_vectors(sp.csr_matrix(rows), 10 * np.arange(9)) for rows in (left, right)]
    found, products = (
        on(kernel, contributions, *sides, query, candidate, 2),
        left[query] * right[candidate],
    )
    order = np.argsort(-products, axis=1, kind="stable")[:, :2]
    columns = np.where(np.take_along_axis(products, order, 1) > 0, order, -1)
    assert (found.sums == products.sum(axis=1)).all() and (found.columns == columns).all()
