"""The one score, its clock and its learning, on planted tastes."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp

from coldrec_spark.kernels.pairs import Visits
from coldrec_spark.kernels.vectors import dense_vectors, unit_dense
from coldrec_spark.learning.search import Choice, Search, trials_and_clock
from coldrec_spark.learning.trials import Sample
from coldrec_spark.model.affinity import CoUse, Inheritance, blended
from coldrec_spark.model.hybrid import Weights
from coldrec_spark.model.pace import HOUR, Clock, by_age
from coldrec_spark.model.personal.hybrid import described
from coldrec_spark.model.usage import ItemCounts, Paces
from coldrec_spark.settings.moments import DAY
from coldrec_spark.settings.personal import PersonalSettings

SETTINGS = PersonalSettings(scope="all")


def test_the_affinity_is_the_manual_s_equation():
    random = np.random.default_rng(0)
    likes, content = (
        1.0 * (random.random((80, 12)) < 0.3),
        unit_dense(random.random((12, 5)).astype("f4")),
    )
    likes[:, 0] = 0  # a new item
    counts, users, cosine = likes.T @ likes, likes.sum(axis=0), content @ content.T
    co_use = CoUse(dense_vectors(content), sp.csr_matrix(counts, dtype="f4"), users, 80)
    found = co_use.affinities(co_use.content, np.arange(12), Inheritance(False, 3), 12)
    for t in range(12):
        near = [n for n in np.argsort(-cosine[t]) if n not in (0, t)][:3]
        weight = cosine[t, near] ** 2 * np.sqrt(users[near])
        inherited = weight @ (counts[near] / users[near, None]) / weight.sum()
        base = (users + 0.1) / (users + 0.1)[1:].sum()
        ratio = np.average(inherited / inherited.sum() / base, weights=counts[t]) if t else 1
        inherited *= np.linalg.norm(cosine[t, near]) * min(ratio, 1) ** min(users[t], 10)
        expected = (counts[t] + 30 * inherited * (1 + 2 * cosine[t])) / (users[t] + 30)
        span = slice(*found.own.indptr[t : t + 2])
        parts = found.own.data[span], found.inherited[span], (found.inherited * found.cosine)[span]
        assert blended(*parts, users[t], 30, 2) == pytest.approx(expected[expected > 0], rel=1e-4)


def test_content_counts_until_an_item_s_own_users_belie_it():
    """Items 0 to 2 look like music. Nobody has had 0, musicians have had 1, and bakers 2."""
    is_music = np.arange(13) < 8
    likes = 1.0 * (is_music == (np.arange(80) < 40)[:, None])
    likes[:, :3], likes[:5, 1], likes[-5:, 2] = 0, 1, 1
    content = dense_vectors(np.column_stack([is_music, ~is_music]))
    co_use = CoUse(content, sp.csr_matrix(likes.T @ likes, dtype="f4"), likes.sum(axis=0), 80)
    found = co_use.affinities(content.take(np.arange(3)), np.arange(3), Inheritance(), 13)
    assert found.trust == pytest.approx([1, 1, 0], abs=1e-3)


def test_all_equal_lookalikes_lend_however_their_ids_sort():
    counts = sp.csr_matrix(3 * np.eye(300), dtype="f4")
    co_use = CoUse(dense_vectors(np.ones((300, 1))), counts, np.full(300, 3.0), 900)
    found = co_use.affinities(dense_vectors(np.ones((1, 1))), np.array([-1]), Inheritance(), 1000)
    assert len(found.inherited) == 300 and np.ptp(found.inherited) < 1e-6


def paces(ages, published, showings=(), followed=0):
    def binned(by_item):
        item = np.repeat(np.arange(len(by_item)), list(map(len, by_item)))
        return by_age(item, np.concatenate(by_item) * DAY, np.ones(len(item)), len(by_item))

    likes, start, is_new = binned(ages), -np.array(published, float) * DAY, np.ones(len(ages), bool)
    shown = binned(showings) if showings else likes[:, :0]
    counts = ItemCounts(likes.sum(axis=1), start, is_new, 0, likes, shown, followed)
    return Paces.of(counts, Clock()).pace(np.arange(len(ages)), start, Clock())


def test_pace_is_a_rate_that_starts_at_the_usual_one():
    young, old, faded, launched = paces([[1] * 10, [1] * 10, [25] * 10, []], [2, 30, 30, 0])
    assert young > old > faded and launched == 1 > faded


def test_with_impressions_pace_is_likes_per_showing():
    ages, showings = [[1] * 20, [1] * 10], [[1] * 1000, [1] * 50]
    assert np.diff(paces(ages, [5, 5])) < 0 < np.diff(paces(ages, [5, 5], showings, 30))


def test_the_fastest_few_share_one_pace():
    found = paces([[1] * n for n in (900, 500, 300, *[10] * 30)], [5] * 33)
    assert found[0] == found[1] == found[2] > 10 * found[3]


def planted_log(life, taste):
    """Items of six kinds come out one after another, and each is in demand for about `life`."""
    random, items, span = np.random.default_rng(0), np.arange(600), 60 * life
    start, appeal = items / 600 * span, random.lognormal(0, 0.7, 600)
    user, time = np.sort(random.integers(900, size=12_000)), random.random(12_000) * span
    age = time[:, None] - start
    chance = (
        appeal
        * np.exp(-np.abs(age) / life)
        * (age >= 0)
        * (1 + taste * (user[:, None] % 6 == items % 6))
    )
    item = (
        chance.cumsum(axis=1) < chance.sum(axis=1, keepdims=True) * random.random((12_000, 1))
    ).sum(axis=1)
    visits = Visits(user, item, np.ones(len(user)), 0 * time, time, random.random(900)[user])
    users, nothing = np.bincount(item, minlength=600) * 1.0, np.zeros((600, 0))
    counts = ItemCounts(users, start, start > span - 10 * life, span, nothing, nothing)
    flags = np.zeros(600, bool), np.ones(600, bool)
    return Sample(counts, random.random(600), *flags, visits, None, 0, 0, 10 * life, False, 3, 100)


def learned(sample):
    name, trials, clock = trials_and_clock(sample, SETTINGS.hybrid)
    content = dense_vectors(np.eye(6)[np.arange(600) % 6])
    search = Search(
        trials, content, partial(described, SETTINGS, sample.is_term), SETTINGS.hybrid, clock, 100
    )
    assert name == "a replay" and any(trial.is_launched.any() for trial in trials)
    return clock, search.outcome(search.best(Choice(Weights(), True)))


def test_the_clock_and_the_variety_come_from_the_log():
    (fast, alike), (slow, personal) = (
        learned(planted_log(HOUR, 0)),
        learned(planted_log(7 * DAY, 30)),
    )
    assert fast.half_life <= 3 * HOUR and fast.horizon <= 3 * HOUR and slow.half_life >= DAY
    assert personal.overlap < 0.6 * alike.overlap


def test_a_small_log_teaches_nothing():
    sample = planted_log(DAY, 0)
    assert (
        trials_and_clock(
            replace(sample, visits=sample.visits.take(np.arange(99))), SETTINGS.hybrid
        )[1]
        == []
    )
