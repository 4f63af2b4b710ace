"""The whole personal job against its peers: personal_job.py [USERS] [WORD...] [KEY=VALUE...]

There are 100,000 users unless a number is given, with 20 events each on average. The words name
the peers: `implicit`, which is the default, `lightfm`, or `alone` for none. With `pages`, the peer
is a run with event types, impressions, pins, boosts, shelves, attributes and a control group.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

import measure
import numpy as np
import pandas as pd
import scipy.sparse as sp
from generators import GROUPS, personal_chances, personal_config

K, ITEMS, NEW = 20, 100_000, 10_000


class Site(NamedTuple):
    catalog: pd.DataFrame
    users: np.ndarray
    likes: sp.csr_matrix
    new: np.ndarray


def read(folder: Path) -> Site:
    catalog, events = (pd.read_parquet(folder / f"{n}.parquet") for n in ("catalog", "events"))
    user, users = pd.factorize(events["user_id"])
    item = pd.Index(catalog["item_id"]).get_indexer(events["item_id"])
    likes = sp.csr_matrix((np.ones(len(user), "f4"), (user, item)), (len(users), ITEMS)).sign()
    new = np.flatnonzero(pd.to_datetime(catalog["published"]) >= "2025-05-31")
    return Site(catalog, users, likes, new)


def by_implicit(site: Site) -> np.ndarray:
    """ALS with 64 factors and 15 passes. It reads no words, so it cannot rank an unused item."""
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(64, 0.05, 10, iterations=15, random_state=0)
        model.fit(site.likes, show_progress=False)
    return best_new(site, model.user_factors, model.item_factors[site.new], 0)


def by_lightfm(site: Site) -> np.ndarray:
    """WARP on the items' ids and words."""
    from lightfm import LightFM
    from sklearn.feature_extraction.text import TfidfVectorizer

    words = TfidfVectorizer(dtype=np.float32).fit_transform(site.catalog["text"])
    features = sp.hstack([sp.identity(ITEMS, "f4"), words], format="csr")
    model = LightFM(no_components=64, loss="warp", random_state=0)
    model.fit(site.likes, item_features=features, epochs=10, num_threads=os.cpu_count())
    biases, factors = model.get_item_representations(features[site.new])
    return best_new(site, model.user_embeddings, factors, biases)


def best_new(site: Site, users: np.ndarray, items: np.ndarray, biases: Any) -> np.ndarray:
    """Every user's best new items, by BLAS."""
    best, had = [], site.likes[:, site.new]
    for start in range(0, len(users), 2000):
        scores = users[start : start + 2000] @ items.T + biases
        scores[had[start : start + 2000].nonzero()] = -np.inf
        best.append(np.argpartition(-scores, K, axis=1)[:, :K].copy())
    return site.new[np.concatenate(best).ravel()]


PEERS = {"implicit": by_implicit, "lightfm": by_lightfm}


def peer(name: str, folder: Path) -> None:
    """From files to lists in a file."""
    site = read(folder)
    ids = site.catalog["item_id"].to_numpy()[PEERS[name](site)]
    lists = pd.DataFrame({"user_id": np.repeat(site.users, K), "item_id": ids})
    lists.to_parquet(folder / "peer.parquet")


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


def caught(lists: pd.DataFrame, folder: Path) -> tuple[float, float]:
    """The share of the users' next likes of new items that their lists hold, by the generator's
    own chances, and that of the best one list for all."""
    user, item = (lists[name].iloc[::37].str[1:].astype(int) for name in ("user_id", "item_id"))
    chances = personal_chances(folder)
    return K * chances[user % GROUPS, item].mean(), np.sort(chances.mean(axis=0))[-K:].sum()


def judged(lists: pd.DataFrame, folder: Path) -> str:
    share, for_all = caught(lists, folder)
    return (
        f"{on_taste(lists):.0%} of the rows are on the user's taste, and the lists catch "
        f"{share:.1%} of the next likes, where one list for all catches {for_all:.1%}"
    )


def config_of(users: int) -> Path:
    return personal_config(measure.FOLDER / f"personal-{users}", users, 20 * users, ITEMS, NEW)


def main(words: list[str]) -> None:
    users = next((int(word) for word in words if word.isdigit()), 100_000)
    config = config_of(users)
    ours, output = measure.job(config, "hybrid", [word for word in words if "=" in word])
    lists = measure.read(output / "personal_recommendations", ["user_id", "item_id"])
    print(judged(lists, config.parent))
    measure.require(len(lists) == K * users and on_taste(lists) > 0.5, "full lists, on taste")
    if "pages" in words:
        whole = measure.job(config, "hybrid", for_pages(config.parent), "pages")[0]
        print(f"with everything for a page: {whole.seconds / ours.seconds:.2f} times as long")
    elif "alone" not in words:
        for name in [word for word in words if word in PEERS] or ["implicit"]:
            theirs = measure.process(__file__, "peer", name, config.parent).seconds
            print(f"{name}: {theirs:.0f} s, which is {theirs / ours.seconds:.2f} times ours")
            print(judged(pd.read_parquet(config.parent / "peer.parquet"), config.parent))


if __name__ == "__main__":
    if sys.argv[1:2] == ["peer"]:
        peer(sys.argv[2], Path(sys.argv[3]))
    else:
        main(sys.argv[1:])
