import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import dijkstra

from coldrec_spark.kernels.paths import Graph, nearest


@given(seed=st.integers(0, 999), k=st.integers(1, 12), limit=st.sampled_from([2, 5, np.inf]))
def test_the_bounded_search_equals_scipy_s(seed, k, limit):
    """A thousandth on each cost makes SciPy count the fewest hops too."""
    random = np.random.default_rng(seed)
    costs = np.triu(random.integers(1, 4, (25, 25)) * (random.random((25, 25)) < 0.12), 1)
    graph = sp.csr_matrix(costs + costs.T, dtype=float)
    exact = dijkstra(graph + (graph > 0) / 1000)
    found = nearest(Graph(graph.indptr, graph.indices, graph.data), np.arange(25), k, limit)
    for source, row in enumerate(exact):
        reached = [
            (int(d), to, round(d % 1 * 1000)) for to, d in enumerate(row) if 0 < d < limit + 1
        ]
        vertices, distances, hops = (part[source][found[0][source] >= 0] for part in found)
        assert list(zip(distances, vertices, hops, strict=True)) == sorted(reached)[:k]
