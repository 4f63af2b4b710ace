"""`scorer.observe`: what rises, what counts once, and what a refresh makes of it."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sites
from hypothesis import given
from hypothesis import strategies as st

from coldrec_spark import InputError, Scorer
from coldrec_spark.model.events.sightings import Sightings, Tally
from coldrec_spark.model.surges import surges
from coldrec_spark.scorer import observations
from coldrec_spark.scorer import scorer as scorer_module

CATALOG, EVENTS = sites.site(users=150, items=120)
MORNING, NOON, EVENING = (f"2025-07-01T{hour}:00:00" for hour in ("06", "12", "18"))
HISTORY = [*EVENTS.item_id[:3]]
TYPES = {"view": 1, "no": "dislike", "seen": "shown", "ping": "ignore"}


def fit(events=EVENTS, job="personal", as_of=MORNING, **more):
    settings = {"hybrid": {"learn": False}, "event_types": TYPES, "control": 0.5} | more
    scorer = sites.fitted(CATALOG, events.assign(type="view"), job, as_of=as_of, **settings)
    return scorer._state.run


@cache
def run_of(job="personal", method="hybrid"):
    return fit(job=job, method=method)


def likes(item, people, time=NOON, **more):
    return [{"user_id": f"v{n}", "item_id": item, "time": time, **more} for n in range(people)]


def ids(found):
    return [row.item_id for row in found]


def answers(scorer):
    found = [scorer.for_user(history, k=30, as_of=EVENING) for history in ((), HISTORY)]
    return [(row.item_id, pytest.approx(row.score, rel=1e-4)) for own in found for row in own]


def last_of(scorer):
    return ids(scorer.for_user(HISTORY, k=100))[-1]


@pytest.mark.parametrize("method", ["hybrid", "trending"])
@pytest.mark.parametrize("is_added", [False, True])
def test_what_takes_off_rises_in_every_kind_of_list(method, is_added):
    scorer = Scorer(run_of(method=method))
    item = "late" if is_added else last_of(scorer)
    scorer.observe(likes(item, 300))  # before the item itself is there
    if is_added:
        scorer.add_items([{"item_id": item, "title": "breaking", "published": MORNING}])
    user = next(n for n in range(99) if scorer.for_user(user_id=n)[0].origin == "control")
    lists = [scorer.for_user(HISTORY), scorer.for_user(), scorer.for_user(HISTORY, user_id=user)]
    lists.append(scorer.rank(HISTORY, [*CATALOG.item_id, item]))
    lists += [shelf.items for shelf in scorer.shelves() if shelf.name == "trending"]
    assert [found[0].item_id for found in lists] == [item] * 5
    assert lists[1][0].origin != "fallback_newest"


def test_a_steady_burst_leads_and_leaves_the_rest_of_a_list_personal():
    scorer = Scorer(run_of())
    item, before = last_of(scorer), ids(scorer.for_user(HISTORY))
    start = pd.Timestamp(MORNING).timestamp() + 1
    scorer.observe(row | {"time": start + n} for n, row in enumerate(likes(item, 300)))
    first, *rest = ids(scorer.for_user(HISTORY))
    assert first == item and {*before[:3]} <= {*rest}
    assert item not in ids(scorer.for_user([*HISTORY, item]))


def test_it_rises_on_item_pages_too():
    scorer, row = Scorer(run_of("items")), CATALOG.iloc[0].to_dict() | {"item_id": "other"}
    item = ids(scorer.for_item(row, k=12))[-1]
    scorer.observe(likes(item, 300))
    assert ids(scorer.for_item(row))[0] == item


def test_the_clock_moves_on_so_that_an_earlier_burst_fades():
    scorer = Scorer(run_of())
    earlier, later = ids(scorer.for_user(k=100))[-2:]
    scorer.observe(likes(earlier, 120))
    assert ids(scorer.for_user())[0] == earlier
    scorer.observe(likes(later, 60, "2025-12-01T12:00:00"))
    assert ids(scorer.for_user())[0] == later


def test_one_visitor_repeats_and_what_is_no_like_change_nothing():
    scorer = Scorer(run_of())
    before, item = answers(scorer), last_of(scorer)
    scorer.observe(
        [{"user_id": "bot", "item_id": item, "time": 1_760_000_000 + n} for n in range(5000)]
    )
    scorer.observe([{"user_id": "bot", "item_id": other} for other in CATALOG.item_id])
    for cells in (
        {"type": "no"},
        {"type": "seen"},
        {"weight": 0},
        {"quantity": -1},
        {"user_id": None},
    ):
        scorer.observe(likes(item, 50, **cells))
    scorer.observe([{"user_id": "v", "type": "ping"}])
    assert answers(scorer) == before
    scorer.observe(likes(item, 50))
    once = answers(scorer)
    scorer.observe(likes(item, 50, EVENING))
    assert answers(scorer) == once != before


def test_a_refresh_and_a_rollback_neither_lose_nor_double_a_like(monkeypatch):
    scorer, item = Scorer(run_of(), tables=object()), last_of(Scorer(run_of()))
    counted = likes(item, 40)
    later = [row | {"user_id": f"w{n}"} for n, row in enumerate(likes(item, 20, EVENING))]
    scorer.observe(counted + later)
    before = answers(scorer)
    log = pd.concat([EVENTS, pd.DataFrame(counted).assign(time=pd.Timestamp(NOON))])
    fresh = Scorer(next_run := fit(log, as_of="2025-07-01T13:00:00"))
    fresh.observe(later)
    for run, expected in ((next_run, answers(fresh)), (run_of(), before)):
        monkeypatch.setattr(scorer_module, "read_live_anywhere", lambda *_, run=run: run)
        assert scorer.refresh() and answers(scorer) == expected


def test_threads_tables_and_any_order_give_the_same_lists():
    random, offered = np.random.default_rng(0), ids(Scorer(run_of()).for_user(k=100))
    rows = pd.DataFrame({"user_id": range(3000), "item_id": random.choice(offered[:6], 3000)})
    rows["time"] = pd.Timestamp(NOON) + pd.to_timedelta(random.integers(600, size=3000), "s")
    whole, arrow, threaded = (Scorer(run_of()) for _ in range(3))
    whole.observe(rows)
    arrow.observe(pa.Table.from_pandas(rows[::-1].rename(columns={"item_id": "Item ID"})))
    records = rows.assign(time=rows.time.astype(str)).to_dict("records")

    def work(start):
        threaded.observe(records[start : start + 30])
        threaded.for_user(HISTORY)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(0, 3000, 30)))
    assert answers(whole) == answers(arrow) == answers(threaded) != answers(Scorer(run_of()))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"item_id": "i1"}, "no 'user_id'"),
        ({"user_id": "v"}, "item_id must be"),
        ({"user_id": "v", "item_id": "i1", "time": "soon"}, "'time' is not a date"),
        ({"user_id": "v", "item_id": "i1", "timestamp": NOON}, "Did you mean"),
        ({"user_id": "v", "item_id": "i1", "type": "veiw"}, "does not list the type 'veiw'"),
        ({"user_id": "v", "item_id": "i1", "weight": -1}, "negative"),
        ({"user_id": "\ud800", "item_id": "i1"}, "not valid Unicode"),
        ("i1", "must be a mapping"),
    ],
)
def test_a_bad_row_is_refused_with_all_rows_beside_it(row, cause):
    scorer = Scorer(run_of())
    before = answers(scorer)
    with pytest.raises(InputError, match=cause):
        scorer.observe([*likes(last_of(scorer), 50), row])
    assert answers(scorer) == before


def test_memory_is_bounded_and_no_like_is_lost_to_that(monkeypatch):
    for name, most in {"MAX_SIGHTINGS": 400, "MAX_PAIRS": 300, "MAX_WAITING": 50}.items():
        monkeypatch.setattr(observations, name, most)
    store = observations.Observations()
    for n in range(5000):
        store.add([(f"u{n}", f"i{n % 7}", 1e9 + n), ("bot", "i0", 1e9 + n)])
    rows = Sightings.joined(store.seen().parts)
    assert len(rows.time) <= 400 and len(store._pairs) + len(store._older_pairs) <= 700
    assert rows.people.sum() == 5001 and rows.time.max() == 1e9 + 4999


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 50)), min_size=1), st.integers(0, 9))
def test_a_tally_is_the_plain_sum_however_it_is_cut(drawn, cut):
    product, time = np.array(drawn).T
    rows = Sightings(product.astype(np.uint64), time.astype(float), np.ones(len(drawn)))
    tally = (
        Tally.empty(np.array([4.0])).plus(rows.take(slice(cut))).plus(rows.take(slice(cut, None)))
    )
    for own, latest, people, (fading,) in zip(*tally[1:], strict=True):
        times = [at for which, at in drawn if which == own]
        assert (latest, people) == (max(times), len(times))
        assert fading == pytest.approx(sum(0.5 ** ((latest - at) / 4) for at in times))


def test_the_latest_likes_overrule_the_ranker_only_where_they_foretell_more():
    random, time, chance = np.random.default_rng(0), np.arange(4000.0), np.full(500, 1 / 500)
    product = random.integers(500, size=4000)
    assert surges(product, time, np.ones(4000), chance).trust < 0.1
    product[-1500::3] = 7
    found = surges(product, time, np.ones(4000), chance).shift
    assert found.argmax() == 7 and found[7] > 3
