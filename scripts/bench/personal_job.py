"""The whole personal job on 100,000 users against LightFM.

With `scale`, a million users alone. With `pages`, against a run that uses event types, impressions,
pins, boosts, shelves, attributes and a control group.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

import measure
import numpy as np
import pandas as pd
import scipy.sparse as sp
from generators import GROUPS, personal_config

K, ITEMS, NEW = 20, 100_000, 10_000


def peer(folder: Path) -> None:
    """WARP on the items' ids and words, then every user's best new items, by BLAS."""
    from lightfm import LightFM
    from sklearn.feature_extraction.text import TfidfVectorizer

    catalog, events = (
        pd.read_parquet(folder / f"{name}.parquet") for name in ("catalog", "events")
    )
    user, users = pd.factorize(events["user_id"])
    item = pd.Index(catalog["item_id"]).get_indexer(events["item_id"])
    likes = sp.csr_matrix((np.ones(len(user), "f4"), (user, item)), (len(users), ITEMS)).sign()
    words = TfidfVectorizer(dtype=np.float32).fit_transform(catalog["text"])
    features = sp.hstack([sp.identity(ITEMS, "f4"), words], format="csr")
    model = LightFM(no_components=64, loss="warp", random_state=0)
    model.fit(likes, item_features=features, epochs=10, num_threads=os.cpu_count())
    new = np.flatnonzero(pd.to_datetime(catalog["published"]) >= "2025-05-31")
    biases, factors = model.get_item_representations(features[new])
    best = []
    for start in range(0, len(users), 2000):
        scores = model.user_embeddings[start : start + 2000] @ factors.T + biases
        scores[likes[start : start + 2000][:, new].nonzero()] = -np.inf
        best.append(np.argpartition(-scores, K, axis=1)[:, :K])
    ids = catalog["item_id"].to_numpy()[new[np.concatenate(best).ravel()]]
    pd.DataFrame({"user_id": np.repeat(users, K), "item_id": ids}).to_parquet(
        folder / "peer.parquet"
    )


def for_pages(folder: Path) -> list[str]:
    """The same events, with types."""
    events = pd.read_parquet(folder / "events.parquet")
    types = np.random.default_rng(0).choice(
        ["view", "buy", "seen", "no"], len(events), p=[0.5, 0.25, 0.24, 0.01]
    )
    events.assign(type=types).to_parquet(folder / "typed.parquet")
    (folder / "pins.csv").write_text("item_id,rank\ni50,3\n")
    return [
        "events=typed.parquet",
        "event_types={view: {hides: false}, buy: 5, seen: shown, 'no': dislike}",
        "rules={pins: pins.csv, boosts: [{where: price > 80, factor: 1.5}]}",
        "shelves={by: shelf, per_user: 2, k: 5}",
        "attributes=[shelf, price]",
        "control=0.05",
    ]


def on_taste(lists: pd.DataFrame) -> float:
    user, item = (lists[name].iloc[::37].str[1:].astype(int) for name in ("user_id", "item_id"))
    return float((user % GROUPS == item % GROUPS).mean())


if __name__ == "__main__":
    users = 1_000_000 if "scale" in sys.argv else 100_000
    config = personal_config(measure.FOLDER / f"personal-{users}", users, 20 * users, ITEMS, NEW)
    if sys.argv[1:] == ["peer"]:
        peer(config.parent)
        sys.exit()
    ours, output = measure.job(
        config, "hybrid", [argument for argument in sys.argv if "=" in argument]
    )
    lists = measure.read(output / "personal_recommendations", ["user_id", "item_id"])
    print(f"{on_taste(lists):.0%} of the rows are on the user's taste")
    measure.require(len(lists) == K * users and on_taste(lists) > 0.5, "full lists, on taste")
    if "pages" in sys.argv:
        whole = measure.job(config, "hybrid", for_pages(config.parent), "pages")[0]
        print(f"with everything for a page: {whole.seconds / ours.seconds:.2f} times as long")
    elif "scale" not in sys.argv and "alone" not in sys.argv:
        theirs = measure.process(__file__, "peer").seconds
        share = on_taste(pd.read_parquet(config.parent / "peer.parquet"))
        print(
            f"LightFM: {theirs:.0f} s, {share:.0%} on taste: {theirs / ours.seconds:.2f} times ours"
        )
