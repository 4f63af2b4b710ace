"""Drawn combinations of settings through the whole fit, against the reference and each other."""

import drawn_jobs
import pytest
import reference
from drawn import ITEMS, MOMENT, USERS
from drawn_jobs import AS_OF, JOBS, as_text, like
from helpers import ids
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

EVERY_JOB = pytest.mark.parametrize("job", JOBS)
UNLEARNED = (4, 12)
"""Crowds that are too small to learn from. Which events are held out depends on the users' ids."""


def drawing(examples):
    """A case takes too long to be shrunk."""

    def decorated(test):
        phases, checks = [Phase.generate], list(HealthCheck)
        limited = settings(max_examples=examples, phases=phases, suppress_health_check=checks)
        return limited(given(data=st.data())(test))

    return decorated


def assert_same(found, expected):
    def described(answers):
        return {
            whose: [(row.item_id, row.origin, row.reasons) for row in answer]
            for whose, answer in answers.items()
        }

    assert described(found) == described(expected)
    for whose, answer in expected.items():
        scores = [row.score for row in answer]
        assert [row.score for row in found[whose]] == pytest.approx(scores, rel=1e-3)


@EVERY_JOB
@drawing(100)
def test_every_answer_keeps_the_reference_s_promise(job, data):
    case = data.draw(drawn_jobs.cases(job))
    answers = case.answers()
    for whose, promise in case.promises().items():
        answer = answers[whose]
        assert reference.faults(promise, ids(answer)) == [], whose
        assert {row.item_id for row in answer if row.origin == "pinned"} == {
            *promise.pinned.values()
        }
        assert all(0 <= row.score < float("inf") for row in answer)


@EVERY_JOB
@drawing(15)
def test_the_rows_order_their_spelling_and_ignored_rows_change_no_list(job, data):
    case = data.draw(drawn_jobs.cases(job))
    expected = case.answers()
    assert_same(case.answers(case.fitted(as_text)), expected)

    shuffled = case.with_events(
        data.draw(st.randoms(use_true_random=True)).sample(case.log.events, len(case.log.events))
    )
    shop = case.shop._replace(catalog=case.shop.catalog[::-1], pins=case.shop.pins[::-1])
    shuffled = shuffled._replace(shop=shop, users=case.users[::-1], books=case.books[::-1])
    assert_same(shuffled.answers(), expected)

    if case.log.event_types:
        whose = [("ann", "mug"), ("stranger", "pot"), ("bob", "unheard of"), (None, None)]
        pings = [like(case.log, *pair, days_ago=0.01, type="ping") for pair in whose]
        assert_same(case.with_events(case.log.events + pings).answers(), expected)


def renamed(case, name_of):
    def row(cells):
        named = ("user_id", "item_id", "key")
        return cells | {key: name_of(cells[key]) for key in named if cells.get(key)}

    shop = case.shop._replace(
        catalog=[*map(row, case.shop.catalog)],
        pins=[*map(row, case.shop.pins)],
        blocked=[*map(name_of, case.shop.blocked)],
        eligible_items=case.shop.eligible_items and [*map(name_of, case.shop.eligible_items)],
        exclusions=[tuple(map(name_of, pair)) for pair in case.shop.exclusions],
    )
    case = case.with_events([*map(row, case.log.events)])
    return case._replace(shop=shop, users=[*map(row, case.users)], books=[*map(row, case.books)])


@EVERY_JOB
@drawing(15)
def test_other_ids_give_each_item_the_same_score(job, data):
    """Ids decide ties, so the lists here are long enough for every item, and have no cap."""
    case = data.draw(drawn_jobs.cases(job, UNLEARNED))
    case = case.with_settings(k=10, rules=case.settings["rules"] | {"group": None}, popularity=0.5)

    case = case.with_settings(hybrid={})  # a cut at one lookalike or one link has ties too
    if job == "cross_domain":  # `hybrid` takes its scales from a draw, which depends on the ids
        case = case.with_settings(method="lcca", lcca={})

    def name_of(name):
        return f"0{name[::-1].upper()} é"

    found = renamed(case, name_of).answers()
    for whose, answer in case.answers().items():
        scores = {name_of(row.item_id): row.score for row in answer}
        again = {row.item_id: row.score for row in found[name_of(whose)]}
        assert again == pytest.approx(scores, rel=1e-3, abs=1e-5), whose


@EVERY_JOB
@drawing(20)
def test_a_like_with_its_undo_only_hides_that_item(job, data):
    case = data.draw(drawn_jobs.cases(job).filter(lambda case: case.log.event_types))
    user, item = data.draw(st.sampled_from(USERS)), data.draw(st.sampled_from(ITEMS))
    events = [row for row in case.log.events if (row["user_id"], row["item_id"]) != (user, item)]
    case = case.with_events(events)
    pair = [like(case.log, user, item, 2, type="trial"), like(case.log, user, item, type="cancel")]
    found = case.with_events(events + pair).answers()
    scorer = case.fitted()
    if job != "items":
        exclusions = [*case.shop.exclusions, (user, item)]
        case = case._replace(shop=case.shop._replace(exclusions=exclusions))
    assert_same(found, case.answers(scorer))


@EVERY_JOB
@drawing(20)
def test_new_buyers_with_no_other_event_never_take_an_item_out_of_all_lists(job, data):
    case = data.draw(drawn_jobs.cases(job, UNLEARNED))

    def shown(case):
        return {row.item_id for answer in case.answers().values() for row in answer}

    assume(before := shown(case))
    item, buyers = data.draw(st.sampled_from(sorted(before))), data.draw(st.integers(1, 4))
    once = [like(case.log, f"once{number}", item) for number in range(buyers)]
    assert item in shown(case.with_events(case.log.events + once))


@EVERY_JOB
@drawing(20)
def test_no_answer_gives_away_what_too_few_people_stand_behind(job, data):
    """Too few of the rare item's users have anything else. It is as if nobody had it."""
    min_users = data.draw(st.sampled_from([3, 2]))
    case = data.draw(drawn_jobs.cases(job)).with_settings(min_users=min_users)
    holders = [f"other{number}" for number in range(min_users - 1)]
    loners = [f"loner{number}" for number in range(data.draw(st.sampled_from([0, 1, 5])))]
    if job == "cross_domain":
        rare = [{"user_id": user, "item_id": "rare"} for user in holders + loners]
        case = case._replace(books=case.books + rare)
    else:
        rare = [like(case.log, user, "rare") for user in holders + loners]
        blanks = [{"item_id": name, "published": MOMENT - 10**7} for name in ("rare", "unused")]
        shop = case.shop._replace(catalog=[*case.shop.catalog, *blanks], blocked=["rare", "unused"])
        case = case.with_events(case.log.events + rare)._replace(shop=shop)
    if job == "personal":
        members = [{"user_id": user, "club": "rare"} for user in [*holders, "idle", "idler"]]
        case = case._replace(users=case.users + members)
        case = case.with_settings(user_fields={"club": {"kind": "category"}})
    scorer = case.fitted()

    def asking_about(name):
        if job == "items":
            return {"page": scorer.for_item({"item_id": name}, as_of=AS_OF)}
        if job == "cross_domain":
            return {"book": scorer.for_user({"books": [name]}, as_of=AS_OF)}
        return {
            "item": scorer.for_user([name], as_of=AS_OF),
            "club": scorer.for_user([], {"club": name}, as_of=AS_OF),
        }

    assert_same(asking_about("rare"), asking_about("unused"))
