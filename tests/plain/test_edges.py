import itertools
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coldrec_spark.kernels import switch
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.kernels.pairs import Visits, count_pairs


@pytest.mark.parametrize("kernel", ["numba", "scipy"])
@given(seed=st.integers(0, 999), window=st.integers(0, 3), limit=st.sampled_from([2, 9]))
def test_pairs_count_each_user_once_within_the_window(kernel, seed, window, limit):
    switch.use(kernel)
    random = np.random.default_rng(seed)
    rows = sorted(zip(*(random.integers(n, size=60) for n in (7, 9, 9)), strict=True))
    (user, key, item), weights = np.array(rows).T, random.integers(1, 4, (7, 9))
    visits = Visits(user, item, weights[user, item], key, key, user)
    found = count_pairs(visits, window, np.ones(60, bool), random.random(9), limit).toarray()
    together = {
        (u, a, b)
        for (u, s, a), (v, t, b) in itertools.product(rows, rows)
        if u == v and abs(s - t) <= window
    }
    expected = np.zeros((9, 9))
    for u, a, b in together:
        expected[a, b] += min(weights[u, a], weights[u, b])
    assert (found[found > 0] == expected[found > 0]).all()
    assert (np.sort(found)[:, -limit:] == np.sort(expected)[:, -limit:]).all()


def test_an_edge_that_is_given_twice_keeps_its_largest_count():
    rows = pa.table({"src": [*"aabb"], "dst": [*"bbac"], "count": [1, 3, 3, 2]})
    edges = Edges.of(rows)
    assert Counter(zip(*pa.table(edges.columns()).to_pydict().values(), strict=True)) == Counter(
        [("a", "b", 3), ("b", "a", 3), ("b", "c", 2)]
    )
    assert edges.without(pa.table({"one": ["b"], "other": ["a"]})).counts.data.tolist() == [2]
