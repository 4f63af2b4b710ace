"""The yardstick of `hybrid`: four contests against simple rivals on real sites. sites.py [SITE...]

It needs the public data sets in COLDREC_DATA, and no Spark. At each moment everything is fitted on
the earlier events. Up to 1,000 users who have a history and then take a candidate are judged by
NDCG@10, and nobody is offered what they have had.

    recent   the new items that are out
    launch   the items that come out within the horizon, given to the fit as just published
    live     as recent, but one later event is the truth, and the history runs up to it
    whole    every item that is out, with `scope: all`

A cell is `hybrid` over the best rival, which is chosen afterwards.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from site_data import SITES, Site
from site_rivals import CUT, SimpleRules

from coldrec_spark import Scorer

USERS, FEW_USERS = 1000, 100
WORTH = 1 / np.log2(np.arange(CUT) + 2)


class Contest(NamedTuple):
    name: str
    candidates: list[str]
    histories: list[pd.DataFrame]
    truths: list[set[str]]


def contests(site: Site, moment: pd.Timestamp) -> Iterator[Contest]:
    catalog, events = site.tables
    end, is_out = moment + site.horizon, catalog["published"] < moment
    recent = catalog[is_out & (catalog["published"] >= moment - site.new_for)]
    launched = catalog[~is_out & (catalog["published"] < end)]
    firsts = events.drop_duplicates(["user_id", "item_id"])
    later = firsts[(firsts["time"] >= moment) & (firsts["time"] < end)]
    began = later["user_id"].map(events.groupby("user_id")["time"].min())
    for name, items in {
        "recent": recent,
        "launch": launched,
        "live": recent,
        "whole": catalog[is_out],
    }.items():
        has_history = began < (later["time"] if name == "live" else moment)
        taken = later[has_history & later["item_id"].isin(items["item_id"])]
        asked = taken.sample(frac=1, random_state=0).drop_duplicates("user_id")[:USERS]
        own = dict(list(events[events["user_id"].isin(asked["user_id"])].groupby("user_id")))
        ends = asked["time"] if name == "live" else [moment] * len(asked)
        histories = [
            own[user][own[user]["time"] < until]
            for user, until in zip(asked["user_id"], ends, strict=True)
        ]
        truths = (asked if name == "live" else taken).groupby("user_id")["item_id"].agg(set)
        if len(asked) >= FEW_USERS:
            yield Contest(
                name, items["item_id"].tolist(), histories, truths[asked["user_id"]].tolist()
            )


def ndcg(lists: list[list[str]], truths: list[set[str]]) -> float:
    gains = (
        sum(worth for item, worth in zip(items, WORTH, strict=False) if item in truth)
        / WORTH[: len(truth)].sum()
        for items, truth in zip(lists, truths, strict=True)
    )
    return float(np.mean(list(gains)))


def overlap(lists: list[list[str]]) -> float:
    shown = pd.Series([item for items in lists for item in items]).value_counts()
    return float(shown @ (shown - 1) / shown.sum() / (len(lists) - 1))


def judged(site: Site, moment: pd.Timestamp) -> Iterator[dict[str, object]]:
    (catalog, events), as_of = site.tables, (moment - pd.Timedelta(seconds=1)).isoformat()
    catalog, past = (
        catalog[catalog["published"] < moment + site.horizon],
        events[events["time"] < moment],
    )
    rules, is_out = SimpleRules(catalog, past, site, moment), catalog["published"] < moment
    settings = {
        "fields": site.fields,
        "as_of": as_of,
        "new_within_days": site.new_for / pd.Timedelta(days=1),
        "reasons": False,
    }
    launching = catalog.assign(published=catalog["published"].where(is_out, pd.Timestamp(as_of)))
    of_new_items = Scorer.fit(events=past, catalog=launching, **settings)
    for contest in contests(site, moment):
        scorer = of_new_items
        only = None if contest.name == "whole" else contest.candidates
        if contest.name == "whole":
            scorer = Scorer.fit(events=past, catalog=catalog[is_out], scope="all", **settings)
        # Nothing that is later than `as_of` would count in a history.
        until = (moment + site.horizon).isoformat() if contest.name == "live" else as_of
        histories = (rows[["item_id", "time"]].to_dict("records") for rows in contest.histories)
        lists = [
            [row.item_id for row in scorer.for_user(own, k=CUT, only=only, as_of=until)]
            for own in histories
        ]
        rivals = {
            name: ndcg(theirs, contest.truths)
            for name, theirs in rules.lists(
                contest.candidates, contest.histories, with_als=contest.name == "whole"
            )
        }
        ours, best = ndcg(lists, contest.truths), max(rivals, key=rivals.__getitem__)
        yield {
            "contest": contest.name,
            "ratio": ours / rivals[best],
            "overlap": overlap(lists),
            "hybrid": ours,
            "rival": best,
        }


def main(names: list[str]) -> None:
    logging.getLogger("coldrec").setLevel(logging.ERROR)
    rows = []
    for name in names or SITES:
        for moment in SITES[name].moments:
            for row in judged(SITES[name], pd.Timestamp(moment)):
                rows.append({"site": name, "moment": moment, **row})
                print(*rows[-1].values(), file=sys.stderr, flush=True)
    found = pd.DataFrame(rows).assign(log=lambda rows: np.log(rows["ratio"]))
    table = found.pivot(index=["site", "moment"], columns="contest", values="log")
    table = table.reindex(columns=["recent", "launch", "live", "whole"])
    table.loc[("geometric mean", ""), :] = table.mean()
    overlaps = found[found["contest"] == "recent"].set_index(["site", "moment"])["overlap"]
    print(np.exp(table).assign(overlap=overlaps).round(2).to_string(na_rep=""))
    print(
        f"\nrecent, launch and live: {np.exp(found['log'][found['contest'] != 'whole'].mean()):.3f}"
    )


if __name__ == "__main__":
    main(sys.argv[1:])
