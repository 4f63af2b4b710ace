"""From vectors to lists: the rules, blocks, pins, exploration and the control group."""

import numpy as np
import pyarrow as pa
import pytest
from helpers import block_of, brute_force, random_side, rows_of, vectors_of
from hypothesis import given
from hypothesis import strategies as st

from coldrec_spark import InputError
from coldrec_spark.kernels import switch
from coldrec_spark.kernels.arrays import Index
from coldrec_spark.model.lists import recommend
from coldrec_spark.model.method import Model
from coldrec_spark.model.request import Exposure, Request
from coldrec_spark.model.rules.pins import Pins
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.settings.personal import PersonalSettings

BOOST = {"where": "true", "factor": 2}


def sides(seed, size, queries=6):
    random = np.random.default_rng(seed)
    candidates = random_side(random, "c", size, False)
    return random_side(random, "q", queries, True, [row["id"] for row in candidates]), candidates


def settings_of(cap=0, **more):
    rules = {"boosts": [BOOST], **({"group": "g", "max_per_group": cap} if cap else {})}
    return PersonalSettings(scope="all", reasons=False, rules=rules, **more)


def listed(queries, candidates, settings: JobSettings, request, blocks=1):
    parts = [block_of(candidates[at::blocks]) for at in range(min(blocks, len(candidates)))]
    found = recommend(
        Model(settings=settings), rows_of(queries), parts, request, vectors_of(queries)
    )
    return found.to_pandas().sort_values(["id", "rank"], ignore_index=True)


def pins_of(*rows):
    kinds = {"item_id": pa.string(), "rank": pa.float64(), "key": pa.string()}
    schema = pa.schema({**kinds, "from": pa.int64(), "until": pa.int64()})
    return Pins(
        pa.Table.from_pylist([dict(zip(schema.names, r, strict=False)) for r in rows], schema)
    )


@pytest.mark.parametrize("kernel", ["numba", "scipy"])
@given(
    seed=st.integers(0, 1000),
    size=st.integers(1, 300),
    k=st.integers(1, 40),
    cap=st.integers(0, 3),
    blocks=st.integers(1, 4),
)
def test_lists_equal_brute_force_however_the_candidates_are_cut(kernel, seed, size, k, cap, blocks):
    switch.use(kernel)
    queries, candidates = sides(seed, size)
    found = listed(queries, candidates, settings_of(cap), Request(k, 0), blocks)
    assert list(found.iloc[:, :4].itertuples(False)) == brute_force(queries, candidates, k, cap)


@given(seed=st.integers(0, 1000), blocks=st.integers(1, 3))
def test_a_pin_holds_its_rank_unless_a_rule_or_its_dates_forbid(seed, blocks):
    queries, candidates = sides(seed, 60)
    pins = pins_of(("c1", 2), ("c2", 4, "q0"), ("c3", 1, None, 11), ("c4", 3, None, None, 9))
    found = listed(queries, candidates, settings_of(), Request(5, 10, pins), blocks)
    every = brute_force(queries, candidates, 60, 0)
    for query, own in found.groupby("id"):
        allowed = [item for key, _, item, _ in every if key == query]
        wanted = {"c1": 2, **({"c2": 4} if query == "q0" else {})}
        expected = [item for item in allowed if item not in wanted]
        for item in [item for item in wanted if item in allowed]:
            expected.insert(wanted[item] - 1, item)
        assert own.item_id.tolist() == expected[:5]
        assert {*own.item_id[own.origin == "pinned"]} == {*wanted} & {*allowed}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("a", 6)], "pins 'a' at rank 6 needs a whole rank from 1 to k, which is 5"),
        ([("a", 1), ("b", 1, "u")], "'b' at rank 1, and another 'a' at rank 1"),
        ([("a", 1, None, 5, 4)], "`from` is later than `until`"),
    ],
)
def test_a_bad_pin_is_named(rows, message):
    pins_of(("a", 1, None, 1, 4), ("b", 1, None, 5), ("c", 2, "u"), ("d", 2, "v")).check(5, "pins")
    with pytest.raises(InputError, match=message):
        pins_of(*rows).check(5, "pins")


def test_exploration_takes_the_last_row_and_draws_anew_each_hour():
    queries, candidates = sides(0, 80, 100)
    shown = Exposure(Index(pa.array([f"c{n}" for n in range(40)])), np.full(40, 50), 5)
    settings = settings_of(exploration={"slots": 1})
    plain = listed(queries, candidates, settings, Request(4, 0)).query("rank < 4")
    first, again, later = (
        listed(queries, candidates, settings, Request(4, moment, None, shown))
        for moment in (0, 0, 3600)
    )
    explored = first[first.origin == "exploration"]
    assert {*explored["rank"]} == {4} and (explored.item_id.str[1:].astype(int) >= 40).all()
    assert first.query("rank < 4").item_id.tolist() == plain.item_id.tolist()
    assert first.equals(again) and len(explored.merge(later, on=["id", "item_id"])) < 0.7 * len(
        explored
    )


def test_a_stable_share_gets_the_simple_rule():
    queries, candidates = sides(0, 40, 1000)
    found, later = (
        listed(queries, candidates, settings_of(control=0.2), Request(3, at)) for at in (0, 10**6)
    )
    control = found[found.origin == "control"]
    assert 0.16 < control.id.nunique() / found.id.nunique() < 0.24
    assert {*control.id} == {*later.id[later.origin == "control"]}
    priors = {one["id"]: one["prior"] for one in candidates}
    assert control.item_id.map(priors).mean() > 1.9
