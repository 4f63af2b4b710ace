"""The Scorer on one core, with 50,000 candidates and reasons: scorer.py [JOB...]

Its peer is the simplest thing that gives a list: a SciPy product with the same candidates, and a
partial sort, without encoding, rules or reasons.
"""

from __future__ import annotations

import os
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import generators
import measure
import numpy as np
import pandas as pd

CANDIDATES, CALLS, K = 50_000, 1000, 10
CONFIGS: dict[str, Callable[[Path], Path]] = {
    "items": partial(generators.items_config, old=10_000, new=CANDIDATES, pairs=200_000),
    "personal": partial(
        generators.personal_config, users=20_000, events=500_000, items=100_000, new=CANDIDATES
    ),
    "cross_domain": partial(
        generators.cross_domain_config,
        users=20_000,
        ratings=2_000_000,
        sources=20_000,
        targets=CANDIDATES,
    ),
}


def questions(job: str, folder: Path) -> list[object]:
    if job == "items":
        return list(pd.read_parquet(min(folder.glob("catalog/*")))[:CALLS].to_dict("records"))
    events = pd.read_parquet(folder / ("events.parquet" if job == "personal" else "source.parquet"))
    users = events["user_id"].drop_duplicates().sample(CALLS, random_state=0)
    own = events[events["user_id"].isin(users)].groupby("user_id")
    histories = [rows.to_dict("records") for _, rows in own]
    return [history if job == "personal" else {"source": history} for history in histories]


def milliseconds(call: Callable[..., object], asked: list[object]) -> tuple[float, float]:
    """The median and the 99th percentile."""
    took = []
    for question in asked:
        start = time.perf_counter()
        call(question)
        took.append(1000 * (time.perf_counter() - start))
    return float(np.median(took)), float(np.quantile(took, 0.99))


def serve(job: str, folder: Path, output: Path) -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    asked, start = questions(job, folder), time.perf_counter()
    from coldrec_spark import Scorer

    scorer = Scorer.load(output)
    loading = time.perf_counter() - start
    call = partial(scorer.for_item if job == "items" else scorer.for_user, k=K)
    median, worst = milliseconds(call, asked)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    found = call(asked[0])
    measure.require(len(found) == K and found[0].reasons and "pyspark" not in sys.modules, "list")

    where = {"shelf": ["s1", "s2"], "price": {"max": 50}}
    filtered = milliseconds(partial(call, where=where), asked)[0] if job == "personal" else None
    vectors = scorer._state.blocks[0].vectors
    by_key = vectors.sparse.T.tocsr()

    def plain(row: int) -> object:
        scores = (vectors.sparse[row] @ by_key).toarray()[0] + vectors.dense @ vectors.dense[row]
        return np.argpartition(-scores, K)[:K]

    peer = milliseconds(plain, list(range(CALLS)))[0]
    print(
        f"{job}, {len(vectors.dense):,} candidates: median {median:.1f} ms, 99th percentile "
        f"{worst:.1f} ms, loading {loading:.1f} s, peak {megabytes} MB. A bare product takes "
        f"{peer:.1f} ms: {median / peer:.1f} times that"
        + (f". A filtered call takes {filtered / median:.2f} times as long" if filtered else ""),
        file=sys.stderr,
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["serve"]:
        serve(sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]))
        sys.exit()
    for name in sys.argv[1:] or CONFIGS:
        config = CONFIGS[name](measure.FOLDER / f"scorer-{name}")
        output = measure.job(
            config, "hybrid", ["attributes=[shelf, price]"] if name == "personal" else []
        )[1]
        measure.process(__file__, "serve", name, config.parent, output)
