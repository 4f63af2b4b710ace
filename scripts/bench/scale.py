"""One large run, by stage and with peak memory: scale.py items|cross_domain|wide SHARE [METHOD]

`wide` is the cross-domain job on a million items, for the driver's memory. After a run of `items`,
1% of its queries are scored into another output.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import measure
import pandas as pd
from generators import cross_domain_config, items_config

SIZES = {
    "items": (950_000, 50_000, 20_000_000),
    "cross_domain": (300_000, 40_000_000, 150_000, 50_000),
    "wide": (50_000, 8_000_000, 850_000, 250_000),
}


def summary_of(output: Path) -> dict[str, dict[str, float]]:
    return dict(json.loads((output / "summary.json").read_text()))


def score_a_few(config: Path, method: str, fitted: Path, old: int) -> None:
    few = config.with_name("few.csv")
    pd.DataFrame({"item_id": [f"i{n}" for n in range(0, old, 100)]}).to_csv(few, index=False)
    settings = ["mode=score", f"model={fitted}", f"queries={few}"]
    output = measure.job(config, method, settings, "few")[1]
    ours, whole = (
        measure.read(one / "item_recommendations", ["query_id", "rank", "item_id"])
        for one in (output, fitted)
    )
    measure.require(len(ours) == len(ours.merge(whole)) > 0, "the fit's own lists")
    took, full = (sum(summary_of(one)["seconds"].values()) for one in (output, fitted))
    print(f"1% of the queries: {took:.0f} s in stages, {took / full:.2f} of the whole run's")


if __name__ == "__main__":
    job, share, method = sys.argv[1], float(sys.argv[2]), (sys.argv[3:] or ["hybrid"])[0]
    sizes = [int(n * share) for n in SIZES[job]]
    generate = items_config if job == "items" else cross_domain_config
    config = generate(measure.FOLDER / f"{job}-{share}", *sizes)
    _, output = measure.job(config, method)
    print(counts := summary_of(output)["counts"])
    measure.require(
        counts["rows"] == 30 * counts["lists"] > 0.99 * 30 * sizes[0], "full lists for all"
    )
    if job == "items":
        score_a_few(config, method, output, sizes[0])
