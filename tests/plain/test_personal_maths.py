from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp

from coldrec_spark.columns import MAINLY_POPULAR
from coldrec_spark.kernels.operands import ANY, NO_SUCH_KEY, Candidates, Queries
from coldrec_spark.kernels.topk import top_k
from coldrec_spark.kernels.vectors import dense_vectors, sparse_vectors
from coldrec_spark.personal import likes, sums
from coldrec_spark.personal.audiences import Matching
from coldrec_spark.personal.encoders import ItemEncoder, ItemRows, UserEncoder
from coldrec_spark.personal.learning import Lesson, learn_weights
from coldrec_spark.personal.model import Profiles, WarmItems, Weights
from coldrec_spark.personal.pace import Clock
from coldrec_spark.personal.reasons import Explainer
from coldrec_spark.personal.sample import Sample
from coldrec_spark.personal.settings import AffinitySettings, ProfileSettings

AFFINITY, BORROWING = AffinitySettings(), ProfileSettings()
CLOCK = Clock(None, 14)
TASTES, ITEMS, USERS = 4, 120, 400
IDS = pa.array([f"i{at:03}" for at in range(ITEMS)])
TASTE_OF_ITEM, TASTE_OF_USER = np.arange(ITEMS) % TASTES, np.arange(USERS) % TASTES


def csr(matrix):
    return sp.csr_matrix(np.asarray(matrix, np.float32))


def unit(matrix):
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-30)


def planted_likes():
    on_taste = TASTE_OF_USER[:, None] == TASTE_OF_ITEM
    return csr(np.random.default_rng(0).random((USERS, ITEMS)) < np.where(on_taste, 0.3, 0.004))


class World:
    """Eight new items without events, two of each taste. A user's one field is their taste."""

    def __init__(self, weights, pace=1.0, has_users=False):
        self.likes = likes = planted_likes()
        self.warm = warm = WarmItems(IDS, likes.getnnz(axis=0))
        self.co_use = sums.co_use(likes.T.tocsr(), np.arange(ITEMS), likes, warm.users, 100)
        members = csr(np.arange(TASTES)[:, None] == TASTE_OF_USER)
        rows = sums.profiles(members, np.diff(members.indptr), likes, 200)
        self.users = UserEncoder(warm, Profiles(np.arange(4), rows), weights, AFFINITY, BORROWING)
        self.similar = np.eye(8, ITEMS) * 0.9 + np.eye(8, ITEMS, 8) * 0.5
        self.pace = np.ones(8) * pace
        self.rows = ItemRows(csr(self.similar), np.full(8, -1), self.pace, np.full(8, has_users))
        self.items = ItemEncoder(warm, self.co_use, weights, AFFINITY, CLOCK).vectors(self.rows)

    def ask(self, liked, taste=None, k=2):
        fields = None if taste is None else sparse_vectors(csr(np.eye(TASTES)[[taste]]))
        rows = self.users.rows(csr([np.isin(np.arange(ITEMS), liked)]), fields)
        asked = Queries(self.users.vectors(rows), sp.csr_matrix((1, 8)))
        hits = top_k(asked, Candidates(self.items), k, 0, "scipy")
        block = SimpleNamespace(candidates=Candidates(self.items, prior=self.pace))
        reasons = Explainer(IDS, self.users.weights, "taste")(None, asked.vectors, block, hits)
        return hits, reasons.to_pylist()


def test_scores_are_the_equation_of_the_model():
    weights = Weights()
    world = World(weights, pace=np.linspace(0.5, 3, 8), has_users=True)
    x = world.likes.toarray()
    users = x.sum(axis=0)
    c = x.T @ (x / np.sqrt(x.sum(axis=1, keepdims=True) * users))
    np.fill_diagonal(c, 0)
    c[c < np.sort(c, axis=1)[:, [-100]]] = 0
    assert np.allclose(world.co_use.toarray(), unit(c), atol=1e-6)

    a = unit(world.similar**2)
    whole = weights.lookalikes * a + weights.inherited * unit(a @ unit(c))
    affinity = unit(x[:1] / users**0.25) @ whole.T + weights.pace * np.log1p(world.pace)
    hits, _ = world.ask(np.flatnonzero(x[0]), k=8)
    assert np.allclose(hits.score, (affinity[0] * world.pace**weights.lift)[hits.candidate])


def test_fields_give_a_list_and_events_take_over_step_by_step():
    world = World(Weights())
    assert len(world.ask([])[0].rank) == 0
    hits, reasons = world.ask([], taste=1)
    assert set(hits.candidate) == {1, 5}
    assert reasons[0] == ["popular with users of similar taste"]
    gaps = []
    for count in (0, 1, 2, 4, 8):
        hits, _ = world.ask(np.flatnonzero(TASTE_OF_ITEM == 2)[4:][:count], taste=1, k=8)
        scores = np.bincount(hits.candidate, hits.score, 8)
        gaps.append(scores[2] - scores[1])
    assert gaps == sorted(gaps) and gaps[0] < 0 < gaps[2]


def test_reasons_cite_the_users_own_items_or_admit_popularity():
    assert World(Weights()).ask([3], k=1)[1] == [["resembles i003"]]
    assert World(Weights()).ask([43], k=1)[1] == [["goes with i043"]]
    pace = np.array([40.0, 1, 1, 1, 1, 1, 1, 1])
    hits, reasons = World(Weights(), pace, True).ask([43], k=8)
    assert [MAINLY_POPULAR in why for why in reasons[:3]] == list(hits.candidate[:3] == 0)
    assert 0 in hits.candidate[:3]


def test_popularity_moves_a_list_from_distinctive_to_popular():
    pace = np.array([8.0, 1, 1, 1, 1, 1, 1, 1])
    first = [World(Weights().leaning(p), pace, True).ask([43])[0].candidate[0] for p in (0, 1)]
    assert first[0] in (3, 7) and first[1] == 0


def test_an_items_own_users_take_over_from_its_text():
    world = World(Weights())
    rows = ItemRows(csr(world.similar[[0, 0]]), np.array([-1, 41]), np.ones(2), np.zeros(2, bool))
    world.items = ItemEncoder(world.warm, world.co_use, Weights(), AFFINITY, CLOCK).vectors(rows)
    asked = world.users.vectors(world.users.rows(csr([TASTE_OF_ITEM == 1])))
    without, with_users = (asked.onto(world.items.keys) @ world.items.sparse.T).toarray()[0]
    assert with_users > 5 * without


def test_pace_is_per_day_alive():
    recent, start = np.array([10.0, 10.0]), np.array([1000.0, 0.0])
    young, old = Clock(1000, 14).calibrated(recent, start, 2).pace(recent, start)
    assert young > 1 > old and young > 10 * old


def test_a_history_has_the_first_day_and_the_latest_rating():
    events = {"user_id": ["u"] * 3, "item_id": ["a", "a", "b"], "value": [5.0, 1.0, 3.0]}
    events = pa.table({**events, "time": [86_400, 3 * 86_400, None]})
    rated, weighed = (likes.histories(events, like_from, 0) for like_from in (3, None))
    assert rated["items"].to_pylist() == [["a", "b"]]
    assert rated["days"].to_pylist() == [[1, likes.NO_DAY]]
    assert rated["likes"].to_pylist() == [[0, 1]] and list(rated["liked"]) == [1]
    assert np.allclose(weighed["likes"].to_pylist(), np.log2([[6, 4]]))


def test_close_dense_fields_share_more_terms():
    base = np.random.default_rng(0).standard_normal((3, 16))
    terms = sums.as_terms(dense_vectors(unit(base[[0, 0, 1]] + 0.2 * base[[1, 2, 2]]))).sparse
    itself, near, far = (terms @ terms[0].T).toarray()[:, 0]
    assert itself == pytest.approx(1) and near > 0.3 > 0.15 > far


def test_learning_finds_which_signal_tells():
    likes, lesson = planted_likes(), Lesson(AFFINITY, BORROWING, None, 0, "numba")
    noise = dense_vectors(unit(np.random.default_rng(1).standard_normal((ITEMS, 32))))
    sample = Sample(IDS, likes, None, None, (noise, noise), None)
    weights, sources = learn_weights(sample, lesson)
    assert sources == ("hidden events",)
    assert weights.own / weights.lookalikes > 2 * Weights().own / Weights().lookalikes
    days = np.random.default_rng(2).integers(0, 60, likes.nnz).astype(float)
    fields = sparse_vectors(csr(np.eye(TASTES)[TASTE_OF_USER]))
    timed = replace(sample, days=days, fields=fields)
    assert learn_weights(timed, lesson).sources == ("a replay", "hidden users")
    assert learn_weights(sample, replace(lesson, new_days=30)).sources == ("hidden items",)
    assert learn_weights(replace(sample, likes=likes[:9]), lesson) == (Weights(), ())


@pytest.mark.parametrize("seed", range(4))
def test_audiences_equal_a_plain_ranking_and_a_cap_leaves_no_room_unused(seed):
    random = np.random.default_rng(seed)
    items, users = (random.random((n, 5)) * (random.random((n, 5)) < 0.4) for n in (9, 30))
    activity, excluded = random.random(30) + 0.1, random.random((30, 9)) < 0.2
    ours, theirs = random.choice([ANY, 0, 1], 9), random.choice([ANY, NO_SUCH_KEY, 0, 1], 30)
    matching = Matching(
        Candidates(sparse_vectors(csr(items)), match=ours),
        Queries(sparse_vectors(csr(users)), sp.csr_matrix(excluded), match=theirs),
        activity,
        "numba",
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
