import numpy as np
import pytest
import scipy.sparse as sp

from coldrec_spark.kernels.operands import ANY, NO_SUCH_KEY, Candidates, Queries
from coldrec_spark.kernels.vectors import sparse_vectors
from coldrec_spark.model.personal.matching import Matching


@pytest.mark.parametrize("seed", range(4))
def test_audiences_equal_a_plain_ranking_and_a_cap_leaves_no_room_unused(seed):
    random = np.random.default_rng(seed)
    items, users = (random.random((n, 5)) * (random.random((n, 5)) < 0.4) for n in (9, 30))
    activity, excluded = random.random(30) + 0.1, random.random((30, 9)) < 0.2
    ours, theirs = random.choice([ANY, 0, 1], 9), random.choice([ANY, NO_SUCH_KEY, 0, 1], 30)
    matching = Matching(
        Candidates(sparse_vectors(sp.csr_matrix(items)), match=ours),
        Queries(sparse_vectors(sp.csr_matrix(users)), sp.csr_matrix(excluded), match=theirs),
        activity,
    )
    scores = items @ users.T * activity
    allowed = ~excluded.T & ((theirs == ANY) | (theirs == ours[:, None]))
    best = matching.best(8)
    for item in range(9):
        order = sorted(
            np.flatnonzero(allowed[item]), key=lambda u: (-scores[item, u], -activity[u])
        )
        assert list(best.user[best.item == item]) == order[:8]

    capped = matching.capped(np.full(9, 5), 2)
    given = sp.csr_matrix((np.ones(len(capped.item)), capped[:2]), (9, 30)).toarray()
    assert given.max() == 1 and given.sum(axis=0).max() == 2 and given.sum(axis=1).max() == 5
    assert allowed[given > 0].all() and given.flat[np.argmax(scores * allowed)]
    assert not (allowed & (given == 0))[given.sum(axis=1) < 5][:, given.sum(axis=0) < 2].any()
