import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from helpers import LocalBlocks, exact_cca

from coldrec_spark.kernels import cca, folding, svd, switch
from coldrec_spark.kernels.passes import Triangle, add_up
from coldrec_spark.kernels.products import ByItem, arranged, times
from coldrec_spark.kernels.sparse import unit_rows
from coldrec_spark.kernels.users import Users
from coldrec_spark.kernels.vectors import dense_vectors
from coldrec_spark.kernels.weights import Blend
from coldrec_spark.settings.cross_domain import LccaSettings


def planted(users=1500, groups=9):
    random = np.random.default_rng(0)
    group = random.integers(groups, size=users)[:, None]
    chances = [np.where(np.arange(items) % groups == group, 0.3, 0.02) for items in (300, 200)]
    return [unit_rows(sp.csr_matrix(1.0 * (random.random(c.shape) < c))) for c in chances]


def solve(x, y, components, blocks=3):
    own = LccaSettings()
    passes = LocalBlocks((x[at::blocks], y[at::blocks]) for at in range(blocks))
    return cca.solve(passes, components, own.ridge, own.tolerance, own.max_passes, 0)


@pytest.mark.parametrize("components", [9, 64])
def test_lcca_equals_the_exact_ridge_cca(components):
    x, y = planted()
    found = solve(x, y, components)
    correlations, m, n = exact_cca(x, y, found.ridges, components)
    assert found.converged and len(found.history) <= 30
    np.testing.assert_allclose(found.correlations, correlations, rtol=0.01)
    for z, ours, exact, ridge in zip(
        (x, y), (found.source, found.target), (m, n), found.ridges, strict=True
    ):
        assert np.cos(scipy.linalg.subspace_angles(ours[:, :9], exact[:, :9])).min() > 0.99
        gram = (z @ ours).T @ (z @ ours) + ridge * ours.T @ ours
        np.testing.assert_allclose(gram, np.eye(components), atol=1e-7)
    np.testing.assert_allclose(found.loadings, y.T @ (y @ found.target), atol=1e-8)


def test_items_that_are_folded_in_come_close_to_solved_ones(monkeypatch):
    monkeypatch.setattr(folding, "ITEMS_AT_A_TIME", 70)
    x, y = planted()
    passes = LocalBlocks((x[at::2], y[at::2]) for at in range(2))
    whole, folded = (cca.solve(passes, 9, 4, 1e-4, 40, 0, most_items=n) for n in (500, 300))
    for name in ("source", "target", "loadings", "cross"):
        angles = scipy.linalg.subspace_angles(getattr(whole, name), getattr(folded, name))
        assert 0.9 < np.cos(angles).min() < 0.99999, name
    passes = LocalBlocks(Users(None, x[at::2]) for at in range(2))
    vectors = svd.right_vectors(passes, x.getnnz(axis=0), 9, 12, 0, most_items=200)[1]
    exact = np.linalg.svd(x.toarray(), full_matrices=False)[2][:9].T
    assert np.cos(scipy.linalg.subspace_angles(vectors, exact)).min() > 0.95


def test_a_small_side_leaves_its_places_to_the_other():
    chosen = folding.most_used([np.array([1, 5, 0, 4, 3]), np.array([0, 2])], 4)
    assert [one.tolist() for one in chosen] == [[1, 3, 4], [1]]


def test_the_blocks_do_not_matter():
    one, many = (solve(*planted(), 5, blocks) for blocks in (1, 7))
    np.testing.assert_allclose(one.correlations, many.correlations, rtol=1e-8)


@pytest.mark.parametrize(("users", "items", "rank"), [(3, 50, 3), (400, 4, 4), (1, 1, 1)])
def test_the_rank_is_capped(users, items, rank):
    x, y = (sp.csr_matrix(np.random.default_rng(seed).random((users, items))) for seed in (1, 2))
    found = solve(x, y, 64, blocks=2)
    np.testing.assert_allclose(
        found.correlations, exact_cca(x, y, found.ridges, rank)[0], rtol=1e-4
    )


def test_matrices_of_zeros_have_no_component():
    assert solve(sp.csr_matrix((5, 4)), sp.csr_matrix((5, 3)), 8).source.shape == (4, 0)


@pytest.mark.parametrize("own_share", [1, 1e-2, 1e-6, 1e-8])
def test_stacked_triangles_give_the_whole_matrix_s_r(own_share):
    """The last column is the first but for `own_share`. Cholesky alone would lose a small one."""
    rows = np.random.default_rng(0).standard_normal((9000, 5))
    rows[:, -1] = rows[:, 0] + own_share * rows[:, -1]
    r = (Triangle.of(rows[:2]) + Triangle.of(rows[2:])).r
    np.testing.assert_allclose(np.abs(r), np.abs(np.linalg.qr(rows)[1]), atol=1e-9)


def test_svd_equals_numpy_s():
    x = planted()[0]
    passes = LocalBlocks(Users(None, x[at::2]) for at in range(2))
    values, vectors = svd.right_vectors(passes, x.getnnz(axis=0), 9, 12, 0)
    _, exact, vt = np.linalg.svd(x.toarray(), full_matrices=False)
    np.testing.assert_allclose(values, exact[:9] ** 2, rtol=1e-4)
    assert np.cos(scipy.linalg.subspace_angles(vectors, vt[:9].T)).min() > 0.999


@pytest.mark.parametrize(("queries", "learns"), [(300, True), (20, False)])
def test_a_blend_learns_which_score_knows_the_truth(queries, learns):
    random = np.random.default_rng(0)
    sides = [[random.standard_normal((n, 6)) for n in (queries, 200)] for _ in range(2)]
    truth = sp.csr_matrix(1.0 * (sides[1][0] @ sides[1][1].T > 5))
    trial = Blend([tuple(map(dense_vectors, pair)) for pair in sides], truth, truth * 0 > 1)
    noise, signal = trial.learn(np.ones(2))
    assert trial.can_learn == learns
    assert noise < 0.1 * signal if learns else noise == signal == 1


@pytest.mark.parametrize("kernel", ["numba", "scipy"])
@pytest.mark.parametrize(("density", "width"), [(0.1, 13), (0.0, 3), (0.1, 0)])
@pytest.mark.parametrize(("items", "form"), [(30, "csr"), (300, "csc")])
def test_fast_products_equal_dense_ones(kernel, density, width, items, form):
    switch.use(kernel)
    matrix = arranged(sp.random(50, items, density, "csr", np.float32, random_state=0))
    assert matrix.format == form
    by_user, by_item = (np.random.default_rng(0).random((width, n)).T for n in matrix.shape)
    np.testing.assert_allclose(times(matrix, by_item), matrix.toarray() @ by_item)
    (total,) = add_up((ByItem(matrix[at::3], by_user[at::3]),) for at in range(3))
    np.testing.assert_allclose(total, matrix.toarray().T @ by_user)
