"""Simulate 30 days in which users see only their lists, with and without logging impressions.

Each user has one of four tastes, and each item an appeal that no field shows. A user likes a shown
item by chance: more often the more appeal it has, and five times as often if it is to their taste.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
from measure import require
from pyspark.sql import SparkSession

from coldrec_spark import PersonalRecommender
from coldrec_spark.engine import session

DAYS, USERS, K, TASTES, LAUNCHES_A_DAY, OPENING = 30, 400, 5, 4, 4, 40
FIRST_DAY = pd.Timestamp("2025-01-01")
FOUND_AT = 10
"""An item is found once it has this many likes."""


def simulate(spark: SparkSession, logs_impressions: bool, seed: int) -> tuple[int, float]:
    """The likes in all, and the mean days until the best fifth of the new items is found."""
    random, ids = np.random.default_rng(seed), np.arange(OPENING + DAYS * LAUNCHES_A_DAY)
    launch = np.maximum(ids - OPENING, -1) // LAUNCHES_A_DAY
    appeal, luck = (
        np.minimum(random.lognormal(-2, 0.9, len(ids)), 0.9),
        random.random((USERS, len(ids))),
    )
    is_liked = luck < appeal * np.where(np.arange(USERS)[:, None] % TASTES == ids % TASTES, 1, 0.2)
    items = {
        "item_id": ids,
        "kind": ids % TASTES,
        "published": FIRST_DAY + pd.to_timedelta(launch, "D"),
    }
    tables = {
        "catalog": spark.createDataFrame(pd.DataFrame(items)),
        "users": spark.createDataFrame(pd.DataFrame({"user_id": range(USERS)})),
    }
    settings = {"fields": {"kind": {"kind": "category"}}, "k": K, "text": {"buckets": 1024}}
    shown = pd.DataFrame(
        {"user_id": np.repeat(range(USERS), K), "item_id": random.integers(OPENING, size=USERS * K)}
    )
    log: list[pd.DataFrame] = []
    for day in range(DAYS):
        now, user, item = FIRST_DAY + pd.Timedelta(days=day), shown["user_id"], shown["item_id"]
        # A user notices two rows in three, and does not change their mind about an item.
        liked = shown[is_liked[user, item] & (random.random(len(shown)) < 2 / 3)]
        log += [shown.assign(type="shown", time=now, day=day)] * logs_impressions
        log.append(liked.assign(type="like", time=now + pd.Timedelta(hours=1), day=day))
        events = spark.createDataFrame(pa.Table.from_pandas(pd.concat(log), preserve_index=False))
        as_of = now + pd.Timedelta(days=1)
        if day % 7 == 0:
            types = {"like": 1, "shown": "shown"}
            model = PersonalRecommender(
                spark, event_types=types, as_of=as_of, reasons=False, **settings
            )
            model.fit(events, **tables)  # type: ignore[arg-type]
        lists = model.recommend(events, as_of=as_of, **tables)  # type: ignore[arg-type]
        shown = lists.select("user_id", "item_id").toArrow().to_pandas().astype(int)
        shown = shown.sort_values(["user_id", "item_id"])
    likes = pd.concat(log).query("type == 'like'")
    found = likes[likes.groupby("item_id").cumcount() == FOUND_AT - 1].set_index("item_id")["day"]
    new = ids[(launch >= 0) & (launch < DAYS - 7)]
    best = new[np.argsort(-appeal[new])[: len(new) // 5]]
    return len(likes), float((found.reindex(best).fillna(DAYS) - launch[best]).mean())


if __name__ == "__main__":
    started = session.start("impressions")
    (likes, wait), (more, sooner) = (simulate(started, logs, 0) for logs in (False, True))
    print(f"without impressions: {likes:,} likes, and the best new items wait {wait:.1f} days")
    print(f"with impressions: {more:,} likes, and the best new items wait {sooner:.1f} days")
    require(more > likes and sooner < wait, "impressions must help")
