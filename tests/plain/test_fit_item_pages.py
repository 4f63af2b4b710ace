"""What the item job's `hybrid` learns, on data with a planted answer."""

from datetime import date

import pandas as pd
import pytest
from helpers import lists_from
from shops import crawled_shop, paired_subjects

from coldrec_spark import Scorer


def pages_of(catalog, old, as_of, **given):
    """The lists of the first `old` items of the catalog."""
    scorer = Scorer.fit("items", catalog=catalog, as_of=as_of, k=1, **given)
    rows = catalog[:old].to_dict("records")
    pages = {str(row["item_id"]): scorer.for_item(row, as_of=as_of) for row in rows}
    return lists_from(pages, "query_id")


@pytest.mark.parametrize("learn", [True, False])
def test_hybrid_learns_what_counts_and_names_whose_audience_is_inherited(learn):
    catalog, pairs = paired_subjects()
    fields, day = {"text": {"kind": "text"}}, "2024-01-31"
    if learn:
        fields["noise"] = {"kind": "vector"}
    settings = {"fields": fields, "k": 5, "as_of": day, "hybrid": {"learn": learn}}
    scorer = Scorer.fit("items", catalog=catalog, coviews=pairs, neighbors={"k": 2}, **settings)
    rows = catalog[:120].to_dict("records")
    lists = lists_from({row["item_id"]: scorer.for_item(row, as_of=day) for row in rows}, "page")
    subjects, reasons = lists.item_id.astype(int) % 12, lists.reasons.map(" ".join)
    if learn:
        assert scorer.summary["learned_from"] and (lists.page % 12 ^ 1 == subjects).mean() > 0.9
        cold = {name: own[0] for name, own in scorer.summary["blend"].items() if ": " in name}
        assert sum(cold[name] for name in cold if "noise" in name) < 0.1 * sum(cold.values())
    else:
        lenders = reasons.str.extract(r"inherits the audience of (\d+)")[0].dropna()
        assert (lenders.astype(int) % 12 == subjects[lenders.index]).mean() > 0.95


def test_an_item_beyond_the_known_ones_is_described_by_its_neighbours():
    """Item n + 40 is co-viewed only with item n, whose audience the new item n + 1000 inherits."""
    old = [(n, date(2020, 1, 1), f"own{n} word{n}") for n in range(60)]
    new = [(1000 + n, date(2024, 1, 20), text) for n, _, text in old[:20]]
    catalog = pd.DataFrame(old + new, columns=["item_id", "published", "text"])
    pairs = [(n, n + step, count) for n in range(20) for step, count in ((20, 50), (40, 1))]
    pairs = pd.DataFrame(pairs, columns=["item_a", "item_b", "count"])

    def found(long_tail):
        hybrid = {"warm_items": 40, "long_tail": long_tail, "learn": False}
        fields = {"text": {"kind": "text"}}
        lists = pages_of(catalog, 60, "2024-01-31", coviews=pairs, fields=fields, hybrid=hybrid)
        lists = lists[lists.reasons.map(" ".join).str.contains("audience")]
        lists = lists.astype({"query_id": int, "item_id": int})
        return {*lists.query_id[lists.query_id % 20 == lists.item_id - 1000]}

    assert (found(True), found(False)) == ({*range(60)}, {*range(40)})


def test_one_buyer_s_baskets_count_as_one_and_low_ratings_as_none():
    tables = crawled_shop()
    events = tables["events"].query("user_id != 'crawler'").assign(rating=5.0)
    bot = [
        ("bot", item, "2025-06-30", 5.0, n) for n in range(2000) for item in (f"P{n % 20}", "P20")
    ]
    haters = [
        (f"h{n}", item, "2025-06-30", rating, f"h{n}")
        for n in range(40)
        for item, rating in (("P0", 5), ("P21", 1))
    ]
    added = pd.DataFrame(bot + haters, columns=[*events, "basket_id"])
    events = pd.concat([events.assign(basket_id=events.user_id), added]).astype({"basket_id": str})
    fields = {"title": {"kind": "text"}}
    lists = pages_of(tables["catalog"], 20, "2025-06-30", events=events, fields=fields)
    assert len(lists) == 20
    assert (lists.query_id.str[1:].astype(int) % 4 == lists.item_id.str[1:].astype(int) % 4).all()
