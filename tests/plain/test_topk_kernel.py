import numpy as np
import pytest
import scipy.sparse as sp
from helpers import arrow, brute_force, dot, random_side
from hypothesis import given
from hypothesis import strategies as st

from coldrec_spark.kernels.operands import Candidates, Queries
from coldrec_spark.kernels.topk import Block, pair_products, pair_scores, top_k
from coldrec_spark.kernels.vectors import dense_vectors, largest_per_row, sparse_vectors

KERNELS = pytest.mark.parametrize("kernel", ["numba", "scipy"])


@KERNELS
@given(
    seed=st.integers(0, 1000),
    size=st.integers(1, 300),
    k=st.integers(1, 40),
    cap=st.integers(0, 3),
    absent=st.sets(st.sampled_from(["dense", "factor", "match", "exclude", "prior", "group"])),
)
def test_lists_equal_brute_force(kernel, seed, size, k, cap, absent):
    random = np.random.default_rng(seed)
    candidates = random_side(random, "c", size, False)
    queries = random_side(random, "q", 6, True, [row["id"] for row in candidates])
    queries, candidates = (
        [{n: v for n, v in row.items() if n not in absent} for row in side]
        for side in (queries, candidates)
    )
    block = Block(arrow(candidates))
    hits = top_k(block.queries(arrow(queries)), block.candidates, k, cap, kernel)
    ids = block.ids.to_pylist()
    found = [
        (queries[q]["id"], rank, ids[c], score) for q, rank, c, score in zip(*hits, strict=True)
    ]
    assert sorted(found) == brute_force(queries, candidates, k, cap)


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
    fast, plain = (top_k(*sides, 20, 0, kernel) for kernel in ("numba", "scipy"))
    assert len(fast.rank) > 1000
    np.testing.assert_array_equal(fast.candidate, plain.candidate)
    np.testing.assert_allclose(fast.score, plain.score, rtol=1e-12)


@KERNELS
def test_sixty_thousand_equal_vectors_tie_by_id(kernel):
    vector = np.random.default_rng(0).random(37)
    candidates = Candidates(dense_vectors(np.tile(vector, (60_000, 1))))
    hits = top_k(
        Queries(dense_vectors(vector[None]), sp.csr_matrix((1, 60_000))), candidates, 30, 0, kernel
    )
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
    fast, plain = (top_k(queries, candidates, 30, cap, kernel) for kernel in ("numba", "scipy"))
    np.testing.assert_array_equal(fast.candidate, plain.candidate)


def test_pair_scores_are_dot_products():
    rows = sorted(random_side(np.random.default_rng(1), "c", 9, False), key=lambda row: row["id"])
    rows = [{**row, "factor": 1.0} for row in rows]
    vectors = Block(arrow(rows)).candidates.vectors
    left, right = np.divmod(np.arange(81), 9)
    assert pair_scores(vectors, vectors, left, right).tolist() == [
        dot(a, b) for a in rows for b in rows
    ]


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
    found = pair_products(sp.csr_matrix(left), sp.csr_matrix(right), query, candidate, kernel)
    assert (found.toarray() == left[query] * right[candidate]).all() and found.data.all()
