"""The short cuts for speed against the plain ways that they stand in for."""

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from coldrec_spark.kernels import signals, switch, text
from coldrec_spark.kernels.arrays import positions
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.kernels.intrinsics import WIDE_LANES
from coldrec_spark.kernels.operands import Candidates, Queries
from coldrec_spark.kernels.pairs import Visits, count_pairs
from coldrec_spark.kernels.phrases import naming, plain_naming, said_if, worded
from coldrec_spark.kernels.scoring import Scaling, added_by
from coldrec_spark.kernels.sparse import entries_at, no_entries, side_by_side
from coldrec_spark.kernels.topk import top_k
from coldrec_spark.kernels.vectors import Vectors, dense_vectors, sparse_vectors
from coldrec_spark.learning import given_pairs
from coldrec_spark.model.events.fold import Meaning
from coldrec_spark.model.events.histories import APART, LISTED
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.model.personal.hybrid import UserRanker
from coldrec_spark.model.personal.views import view_weights
from coldrec_spark.scorer.query_row import folded, without_folding
from coldrec_spark.settings.personal import PersonalSettings

SEEDS = st.integers(0, 10_000)


def sparse(random, rows, columns, density):
    values = random.random((rows, columns)) * (random.random((rows, columns)) < density)
    return sp.csr_matrix(values.astype("f4"))


@pytest.mark.parametrize("kernel", ["numba", "scipy"])
@given(seed=SEEDS, rows=st.integers(0, 6), density=st.sampled_from([0, 0.1, 0.6]))
def test_sparse_rows_equal_dense_ones(kernel, seed, rows, density):
    switch.use(kernel)
    random = np.random.default_rng(seed)
    left, right = sparse(random, 7, 20, density), sparse(random, 7, 5, density)
    ours, whole = sparse_vectors(left, 3 * np.arange(20)), left.toarray()
    shares, picked = sparse(random, rows, 7, 0.5), random.integers(-1, 7, rows)
    keys = np.flatnonzero(random.random(70) < 0.5)

    np.testing.assert_allclose(ours.mixed(shares).sparse.toarray(), shares @ whole, rtol=1e-5)
    assert (ours.take(picked).sparse.toarray() == whole[picked] * (picked >= 0)[:, None]).all()
    assert (side_by_side(left, right).toarray() == np.c_[whole, right.toarray()]).all()
    by_key = np.zeros((7, 70))
    by_key[:, ours.keys] = whole
    assert (ours.onto(keys).toarray() == by_key[:, keys]).all()
    assert ours.trimmed().keys.tolist() == np.flatnonzero(by_key.any(axis=0)).tolist()
    wanted = random.integers(-2, 72, 100)
    places = [keys.tolist().index(key) if key in keys else -1 for key in wanted]
    assert positions(wanted, keys).tolist() == places
    hashes = (own.astype(np.uint64) + np.uint64(2**63 - 30) for own in (wanted, keys))
    assert positions(*hashes).tolist() == places


@given(SEEDS, st.integers(1, 3 * WIDE_LANES), st.sampled_from([1, 15, 16, 17, 90]))
def test_a_shortlist_has_the_same_bits_in_any_batch_and_any_block(seed, asked, size):
    """A large batch adds the frequent terms by candidate, and a lone query by their postings."""
    random, keys = np.random.default_rng(seed), np.arange(40)
    queries, offered = (
        Vectors(keys, sparse(random, count, 40, 0.5), random.random((count, 2), "f4"))
        for count in (asked, size)
    )

    def scores(query_rows, candidate_rows):
        block = Candidates(
            offered.take(candidate_rows).trimmed(), is_for_shortlists=True, frequent_keys=keys[::2]
        )
        own = Queries(queries.take(query_rows), no_entries(len(query_rows), len(candidate_rows)))
        hits, found = top_k(own, block, size), np.zeros(own.excluded.shape)
        found[hits.query, hits.candidate] = hits.score
        return found

    every, last, some = np.arange(size), np.array([asked - 1]), np.arange(0, size, 3)
    whole = scores(np.arange(asked), every)
    exact = (queries.sparse @ offered.sparse.T).toarray() + queries.dense @ offered.dense.T
    np.testing.assert_allclose(whole, exact, rtol=1e-5)
    assert (scores(last, every) == whole[last]).all()
    assert (scores(np.arange(asked), some) == whole[:, some]).all()


@given(SEEDS, st.sampled_from([1e-6, 1e-3, 1]))
def test_a_lone_query_s_half_floats_lose_no_close_rival(seed, spread):
    random = np.random.default_rng(seed)
    offered = (random.normal(size=30) + spread * random.normal(size=(300, 30))).astype("f4")
    query = random.normal(size=(1, 30)).astype("f4")
    exact = offered.astype(float) @ query[0]
    asked = Queries(dense_vectors(query), no_entries(1, 300))
    hits = top_k(asked, Candidates(dense_vectors(offered)), 10)
    best = np.argsort(-exact, kind="stable")[:10]
    assert hits.candidate.tolist() == best[exact[best] > 0].tolist()


@given(SEEDS, st.sampled_from([0.1, 0.9, 1]), st.sampled_from([2, 80]))
def test_long_lists_of_links_give_the_plain_signals(seed, density, pairs):
    """Few pairs search the lists, and many pairs fill the buffer of waiting links."""
    random, known, size = np.random.default_rng(seed), 30, 100
    postings, terms = sparse(random, known, size, density), no_entries(size, 0)
    nothing = np.zeros((known, 0), "f4")
    weights = random.integers(0, 3, (known, 2)).astype("f4")
    each = np.arange(known)
    sources = signals.Sources(
        np.array([0, known]), each, weights, no_entries(known, 0), nothing, each
    )
    targets = signals.Targets(
        terms,
        np.zeros((size, 0), "f4"),
        *signals.channel_bounds(terms, np.zeros(0, int)),
        np.zeros((0, 3), int),
        postings,
        random.integers(0, 4, (postings.nnz, 3)).astype("f4"),
    )
    asked = (sources, targets, np.arange(6).reshape(2, 3), np.array([1, 0], "f4"))
    chosen = np.zeros(pairs, int), random.permutation(size)[:pairs]
    found = signals.pair_signals(*asked, *chosen), signals.plain_signals(*asked, *chosen)
    for fast, plain in zip(*found, strict=True):
        np.testing.assert_array_equal(fast, plain)


@pytest.mark.parametrize("kernel", ["numba", "scipy"])
@given(seed=SEEDS, pairs=st.integers(0, 70))
def test_signals_add_what_the_formula_says(kernel, seed, pairs):
    switch.use(kernel)
    random = np.random.default_rng(seed)
    values = (random.normal(size=(pairs, 5)) * 10.0 ** random.integers(-3, 7, (pairs, 5))).astype(
        "f4"
    )
    sizes, weights = random.uniform(0.01, 2, 5).astype("f4"), random.random((3, 5), "f4")
    is_squared, warmth = np.arange(5) % 2 == 0, random.random(pairs, "f4")
    sized = values.clip(0).astype(float) ** (1 + is_squared) / sizes
    blend = weights[0] * (1 - warmth[:, None]) + weights[1] * warmth[:, None]
    expected = blend * np.log1p(sized) + weights[2] * np.log1p(sized / 16)
    added, total = added_by(values, Scaling(sizes, is_squared, weights), warmth)
    np.testing.assert_allclose(added, expected, rtol=2e-6, atol=3e-7)
    np.testing.assert_allclose(total, expected.sum(axis=1), rtol=2e-6, atol=2e-6)


@given(SEEDS, st.integers(1, 8))
def test_each_item_keeps_its_largest_counts_of_many(seed, limit):
    random = np.random.default_rng(seed)
    likes = random.random((25, 60)) < 0.3
    (user, item), tie = np.nonzero(likes), random.random(60) * (random.random(60) < 0.9)
    zeros, is_source = np.zeros(len(user)), random.random(len(user)) < 0.8
    found = count_pairs(
        Visits(user, item, zeros + 1, zeros, zeros, zeros), 0, is_source, tie, limit
    )
    sources = np.zeros(likes.shape)
    sources[user[is_source], item[is_source]] = 1
    expected = sources.T @ likes * (tie > 0)
    np.put_along_axis(expected, np.argsort(-(expected + tie / 2))[:, limit:], 0, axis=1)
    assert (found.toarray() == expected).all()


@given(SEEDS, st.integers(1, 4), st.integers(1, 30))
def test_phrases_are_those_of_arrow_s_joins_and_the_largest_comes_first(seed, width, rows):
    random, names = np.random.default_rng(seed), pa.array(["x", "é", "", "a b", "本", "c"])[1:]
    codes, sizes = random.integers(-1, 5, (rows, width)), random.integers(3, size=(2, rows))
    is_plain = random.random(rows) < 0.3

    def lists(named):
        phrases = [named("with ", names, codes), named("", names, codes[::-1])]
        sized = [phrase.sized(own) for phrase, own in zip(phrases, sizes, strict=True)]
        return worded([*sized, said_if(is_plain, "plain")], "none").to_pylist()

    def said(opening, own):
        words = [names[code].as_py() for code in dict.fromkeys(own) if code >= 0]
        return [opening + ", ".join(words)] if words else []

    expected = []
    for row in range(rows):
        first, second = said("with ", codes[row]), said("", codes[-1 - row])
        both = first + second if sizes[0, row] >= sizes[1, row] else second + first
        expected.append(["plain"] * int(is_plain[row]) + both or ["none"])
    assert lists(naming) == lists(plain_naming) == expected


@given(st.lists(st.text("aB1 -é+&the", max_size=25), max_size=6), st.booleans())
def test_many_chunks_are_split_as_few_are(texts, keeps_digits):
    texts += ["THE 7 77 x X1 " + "b" * 20 + " " + "b" * 21]
    filler, stopped = " ".join(f"w{n}" for n in range(text.FEW_CHUNKS)), frozenset({"the"})
    few, many = (
        text.split_text(pa.chunked_array([own], pa.string()), stopped, keeps_digits).to_pylist()
        for own in (texts, [*texts, filler])
    )
    assert many == [*few, filler.split()]


@given(SEEDS)
def test_views_weigh_a_history_as_the_manual_says(seed):
    random, now, half_life = np.random.default_rng(seed), 10.0, 2.0
    user, strength = np.sort(random.integers(4, size=25)), random.choice([-1, 0.5, 2], 25)
    time, is_item = random.choice([np.nan, 1, 4, 9], 25), random.random(25) < 0.7
    lends, of_terms = ~is_item & (strength > 0), random.random(4)
    found = view_weights(
        (user, strength, time, is_item, lends), of_terms, now, half_life, list(UserRanker.VIEWS)
    )
    for own in range(4):
        is_own = user == own
        liked, disliked = ((sign * strength).clip(0) * is_item * is_own for sign in (1, -1))
        last = np.fmax.reduce(time[liked > 0], initial=np.nan)
        faded = liked * 0.5 ** np.nan_to_num((last - time) / half_life)
        terms = strength * lends * is_own
        expected = [
            liked / (liked.sum() or 1),
            faded / (faded.sum() or 1),
            faded / (faded.sum() or 1) * 0.5 ** np.nan_to_num((now - last) / half_life),
            disliked / ((liked + disliked).sum() or 1),
            terms / (terms.sum() or 1) * of_terms[own],
            0 * terms,
        ]
        np.testing.assert_allclose(found[is_own], np.transpose(expected)[is_own], rtol=1e-5)


EVENTS = st.fixed_dictionaries(
    {"item_id": st.sampled_from("abcdefgh")},
    optional={
        "time": st.sampled_from([5, 7]),
        "rating": st.sampled_from([0, 1, 3, 4.5, 9]),
        "domain": st.just(1),
    },
)


LIKES = EVENTS.map(lambda event: {name: event[name] for name in event if name != "rating"})


@given(
    st.lists(EVENTS, max_size=5) | st.lists(LIKES, min_size=9),
    st.sets(st.integers(0, 1)),
    st.sampled_from([APART, "en"]),
)
def test_a_history_that_needs_no_folding_gives_the_fold_s_row(events, rated, match):
    scales = dict.fromkeys(rated, RatingScale(1.0, 5.0, 3.0, [0.0]))
    rows, meaning = (
        [{"item_id": match, "role": LISTED}, *events],
        Meaning(PersonalSettings(scope="all"), scales),
    )

    def by_item(row):
        cells = {name: column[0].as_py() for name, column in row.items()}
        likes = zip(
            *(cells[name] for name in ("items", "strengths", "ratings", "times")), strict=True
        )
        had = zip(cells["exclude"], cells["losses"], strict=True)
        types = pa.table(row).schema
        return cells["id"], cells["match"], repr(sorted(likes)), sorted(had), types

    found = without_folding(rows, "me", meaning)
    repeats = len({(event["item_id"], event.get("domain")) for event in events}) < len(events)
    assert (found is None) == (repeats and any("rating" in event for event in events))
    assert found is None or by_item(found) == by_item(folded(rows, "me", meaning, 10, 1))


@given(SEEDS, st.integers(0, 60), st.sampled_from([1, 2, 300]))
def test_numbered_pairs_give_the_graph_of_a_plain_loop(seed, size, groups):
    random, ids = np.random.default_rng(seed), pa.array([*"abcdef"])
    a, b = random.choice([*"abcdefg"], (2, size)).tolist()
    counts, expected = random.integers(4, size=size).astype(float), {}
    for source, target, count in zip(a + b, b + a, [*counts, *counts], strict=True):
        if count and source != target and "g" not in (source, target):
            expected[source, target] = max(count, expected.get((source, target), 0))
    ends = {"item_a": pa.array(a, pa.string()), "item_b": pa.array(b, pa.string())}
    pairs, found = pa.table({**ends, "count": counts}), []
    dealt = (given_pairs.numbered(part, groups, ids) for part in (pairs[:9], pairs[9:]))
    for pieces in [*zip(*dealt, strict=True)][:7]:
        found += pa.table(Edges.columns(given_pairs.edges_of_numbered(pieces, ids))).to_pylist()
    assert sorted(tuple(row.values()) for row in found) == sorted(
        (*k, n) for k, n in expected.items()
    )


@given(SEEDS, st.sampled_from([0, 0.3, 1]))
def test_a_cell_is_found_among_its_row_s_entries(seed, density):
    matrix = sparse(np.random.default_rng(seed), 5, 9, density).sorted_indices()
    row, column = np.divmod(np.arange(50), 10)
    found = entries_at(matrix.indptr, matrix.indices, row, column - 1)
    values = np.append(matrix.data, 0)[found].reshape(5, 10)
    assert (values == np.pad(matrix.toarray(), ((0, 0), (1, 0)))).all()
    assert (found >= 0).sum() == matrix.nnz
