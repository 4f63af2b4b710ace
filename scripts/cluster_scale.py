"""Repeat benchmark runs on the standalone cluster, and compare their lists with `local[*]`'s.

.venv/bin/python scripts/cluster_scale.py CONFIG LOCAL_OUTPUT [CONFIG LOCAL_OUTPUT ...]
"""

from __future__ import annotations

import sys
import tempfile
import time
from pathlib import Path

import yaml
from cluster import standalone
from deltalake import DeltaTable

from coldrec_spark import columns

LARGE = {
    "spark.driver.memory": "3g",
    "spark.executor.memory": "4g",
    "spark.sql.shuffle.partitions": "8",
}
# Sums are made in another order, which can swap two items of nearly the same score.
LEAST_SHARE = 0.99


def same_share(job: str, output: Path, expected: Path) -> float:
    """The share of the rows that have the same item at the same rank."""
    table = columns.LISTS[job]
    names = [columns.LIST_KEYS[table], "rank", "item_id"]
    ours, theirs = (
        DeltaTable(path / table).to_pyarrow_table(columns=names) for path in (output, expected)
    )
    return len(ours.join(theirs, names, join_type="left semi")) / max(len(ours), len(theirs))


def main(folder: Path, paths: list[Path]) -> None:
    with standalone(folder, LARGE) as cluster:
        for number, (config, local) in enumerate(zip(paths[::2], paths[1::2], strict=True)):
            job, output = yaml.safe_load(config.read_text())["job"], folder / f"output-{number}"
            start = time.perf_counter()
            cluster.submit(job, config, [f"output={output}"], kill=False)
            took, share = time.perf_counter() - start, same_share(job, output, local)
            print(f"{job}: {took:.0f} s, and {share:.3%} of the rows are local[*]'s", flush=True)
            if share < LEAST_SHARE:
                raise SystemExit(f"WRONG ANSWER: {job} on the cluster")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), [Path(argument).resolve() for argument in sys.argv[1:]])
