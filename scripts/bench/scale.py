"""One large run, by stage and with peak memory: scale.py items|cross_domain|wide SHARE [METHOD]

`wide` is the cross-domain job on a million items, for the driver's memory. With `--few`, 1% of the
queries or users are then scored into another output.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import measure
import pandas as pd
from generators import cross_domain_config, items_config

from coldrec_spark import columns

SIZES = {
    "items": (950_000, 50_000, 20_000_000),
    "cross_domain": (300_000, 40_000_000, 150_000, 50_000),
    "wide": (50_000, 8_000_000, 850_000, 250_000),
}


def summary_of(output: Path) -> dict[str, dict[str, float]]:
    return dict(json.loads((output / "summary.json").read_text()))


def few_queries(folder: Path, queries: int) -> list[list[str]]:
    ids = [f"i{n}" for n in range(0, queries, 100)]
    pd.DataFrame({"item_id": ids}).to_csv(folder / "few.csv", index=False)
    return [["queries=" + str(folder / "few.csv")]]


def few_users(folder: Path, users: int) -> list[list[str]]:
    """First with everybody's ratings as the input, and then with only their own."""
    ids = [f"u{n}" for n in range(0, users, 100)]
    pd.DataFrame({"user_id": ids}).to_csv(folder / "few.csv", index=False)
    own = {name: folder / f"few-{name}.parquet" for name in ("source", "target")}
    for name, path in own.items():
        pd.read_parquet(folder / f"{name}.parquet", filters=[("user_id", "in", ids)]).to_parquet(
            path
        )
    chosen = ["users=" + str(folder / "few.csv")]
    return [chosen, [*chosen, *(f"domains.{name}={path}" for name, path in own.items())]]


def score_a_few(config: Path, method: str, fitted: Path, chosen: list[str]) -> None:
    output = measure.job(config, method, ["mode=score", f"model={fitted}", *chosen], "few")[1]
    table = columns.LISTS[config.stem]
    names = [columns.LIST_KEYS[table], "rank", "item_id"]
    ours, whole = (measure.read(folder / table, names) for folder in (output, fitted))
    measure.require(len(ours) == len(ours.merge(whole)) > 0, "the fit's own lists")
    took, full = (sum(summary_of(folder)["seconds"].values()) for folder in (output, fitted))
    print(f"1% of the lists: {took:.0f} s in stages, {took / full:.2f} of the whole run's")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=SIZES)
    parser.add_argument("share", type=float)
    parser.add_argument("method", nargs="?", default="hybrid")
    parser.add_argument("--few", action="store_true")
    asked = parser.parse_args()
    job, method = asked.job, asked.method
    sizes = [int(n * asked.share) for n in SIZES[job]]
    generate = items_config if job == "items" else cross_domain_config
    config = generate(measure.FOLDER / f"{job}-{asked.share}", *sizes)
    output = measure.job(config, method)[1]
    print(counts := summary_of(output)["counts"])
    measure.require(
        counts["rows"] == 30 * counts["lists"] > 0.99 * 30 * sizes[0], "full lists for all"
    )
    if asked.few:
        for chosen in (few_queries if job == "items" else few_users)(config.parent, sizes[0]):
            score_a_few(config, method, output, chosen)
