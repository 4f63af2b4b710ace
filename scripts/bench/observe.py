"""`scorer.observe` on a news site's clicks, without Spark: observe.py [lists] [speed] [DAY...]

It reads $COLDREC_DATA/news. Each day has one fit, at 06:00. The day's articles are then added as
they appear, and its clicks observed, up to the second before each judged click. That click is the
truth, and its reader's earlier clicks are the history.

The rival is the live most-read list, without what the reader has read. Its window is chosen
afterwards, for each day.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from coldrec_spark import Scorer

DAYS = pd.date_range("2017-10-04T06:00", "2017-10-08T06:00")
JUDGED, K = 500, 10
WINDOWS = [pd.Timedelta(minutes=minutes) for minutes in (5, 15, 30, 60, 120, 240)]


def fitted(catalog: pd.DataFrame, events: pd.DataFrame, moment: pd.Timestamp) -> Scorer:
    settings: dict[str, Any] = {"fields": {"section": {"kind": "category"}}, "new_within_days": 2}
    return Scorer.fit(events=events, catalog=catalog, as_of=moment.isoformat(), k=K, **settings)


def gain(listed: Sequence[str], truth: str) -> float:
    return float(1 / np.log2(2 + listed.index(truth))) if truth in listed else 0.0


def one_day(catalog: pd.DataFrame, events: pd.DataFrame, start: pd.Timestamp) -> pd.Series:
    """The NDCG@10 of each list."""
    nightly = fitted(catalog, events, start)
    live = Scorer(nightly._state.run)
    day = events[(events.time > start) & (events.time <= start + pd.Timedelta(days=1))]
    judged = day.drop_duplicates(["user_id", "item_id"]).sample(JUDGED, random_state=0).sort_index()
    by_user, told, gains = events.groupby("user_id"), start + pd.Timedelta(seconds=1), []
    for user, truth, moment in judged[["user_id", "item_id", "time"]].to_numpy():
        articles = catalog[(catalog.published >= told) & (catalog.published < moment)]
        live.add_items(articles.to_dict("records"))
        live.observe(day[(day.time >= told) & (day.time < moment)])
        told, own = moment, by_user.get_group(user)
        history = own[own.time < moment]
        lists = {
            name: [row.item_id for row in scorer.for_user(history.to_dict("records"), as_of=moment)]
            for name, scorer in (("nightly", nightly), ("observed", live))
        }
        for window in WINDOWS:
            first, last = events.time.searchsorted([moment - window, moment])
            read = events.item_id[first:last].value_counts().index
            lists[f"{window.seconds // 60} min"] = list(read[~read.isin(history.item_id)][:K])
        gains.append({name: gain(listed, truth) for name, listed in lists.items()})
    return pd.DataFrame(gains).mean()


def lists(catalog: pd.DataFrame, events: pd.DataFrame, days: Sequence[pd.Timestamp]) -> None:
    ratios = []
    for start in days:
        found = one_day(catalog, events, start)
        rivals = found.drop(["nightly", "observed"])
        ratios.append(found["observed"] / rivals.max())
        print(
            f"{start.date()}: nightly {found['nightly']:.3f}, observed {found['observed']:.3f}, "
            f"most read in {rivals.idxmax()} {rivals.max():.3f}: {ratios[-1]:.2f} of that",
            flush=True,
        )
    print(f"Geometric mean: {np.exp(np.log(ratios).mean()):.2f}")


def speed(catalog: pd.DataFrame, events: pd.DataFrame) -> None:
    """Each time includes the answer that takes the events in. It is the process's own CPU time."""
    run, later = fitted(catalog, events, DAYS[0])._state.run, events[events.time > DAYS[0]]
    rows = later.assign(time=later.time.map(pd.Timestamp.timestamp)).to_dict("records")
    written = later.assign(time=later.time.map(pd.Timestamp.isoformat)).to_dict("records")
    for name, given, size, threads in (
        ("a pandas table", later, len(later), 1),
        ("mappings, 1,000 a call", rows, 1000, 1),
        ("the same from 8 threads", rows, 1000, 8),
        ("mappings with ISO times, 1,000 a call", written, 1000, 1),
        ("mappings, one a call", rows, 1, 1),
    ):
        scorer = Scorer(run)
        calls = [given[at : at + size] for at in range(0, len(given), size)]
        start = time.process_time()
        with ThreadPoolExecutor(threads) as pool:
            list((pool.map if threads > 1 else map)(scorer.observe, calls))
        scorer.for_user()
        print(f"{name}: {len(given) / (time.process_time() - start):,.0f} events a second")


if __name__ == "__main__":
    folder = Path(os.environ["COLDREC_DATA"], "news")
    articles = pd.read_csv(
        folder / "catalog.csv", dtype={"item_id": str}, parse_dates=["published"]
    )
    clicks = pd.read_parquet(folder / "events.parquet").sort_values("time", ignore_index=True)
    asked = sys.argv[1:] or ["lists", "speed"]
    if "lists" in asked:
        lists(articles, clicks, [day for day in DAYS if str(day.date()) in asked] or list(DAYS))
    if "speed" in asked:
        speed(articles, clicks)
