"""The Python workers' memory on a cluster with small executors: worker_memory.py [USERS...]

`personal` runs for one million users and then for two, unless other numbers are given. The cluster
is Spark's standalone one on loopback. It kills no worker, as YARN or Kubernetes would, so this
script watches them.
"""

from __future__ import annotations

import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import measure
import psutil
from deltalake import DeltaTable
from personal_job import K, caught, config_of, judged

sys.path.append(str(Path(__file__).parents[1]))
from cluster import Cluster, standalone

EXECUTORS = {
    "spark.driver.memory": "3g",
    "spark.executor.memory": "2g",
    "spark.sql.shuffle.partitions": "8",
}
MOST_MB, MOST_GROWTH = 1500, 1.1


def largest_worker(cluster: Cluster) -> int:
    """The most memory that any Python worker has held so far, in MB. Linux keeps that mark."""
    marks = [0]
    for daemon in cluster.workers:
        for child in psutil.Process(daemon.pid).children(recursive=True):
            with suppress(psutil.Error, OSError, IndexError):  # it has just ended
                if child.name().startswith("python"):
                    status = Path(f"/proc/{child.pid}/status").read_text()
                    marks.append(int(status.split("VmHWM:")[1].split()[0]) >> 10)
    return max(marks)


def peak_of(cluster: Cluster, users: int, output: Path) -> int:
    config, peak, start = config_of(users), 0, time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(cluster.submit, "personal", config, [f"output={output}"], False)
        while wait([run], 0.5).not_done:
            peak = max(peak, largest_worker(cluster))
        run.result()
    print(f"{users:,} users: {time.perf_counter() - start:.0f} s, and a worker's peak is {peak} MB")
    (counts,) = measure.read(output / "runs", ["counts"])["counts"]
    lists = DeltaTable(output / "personal_recommendations").to_pyarrow_dataset()
    some = lists.head(1_000_000, columns=["user_id", "item_id"]).to_pandas()
    print(judged(some, config.parent), flush=True)
    share, for_all = caught(some, config.parent)
    measure.require(json.loads(counts)["rows"] == K * users and share > 2 * for_all, "lists")
    return peak


if __name__ == "__main__":
    sizes = [int(word) for word in sys.argv[1:]] or [1_000_000, 2_000_000]
    with tempfile.TemporaryDirectory() as scratch, standalone(Path(scratch), EXECUTORS) as started:
        peaks = [peak_of(started, users, Path(scratch, str(users))) for users in sizes]
    if max(peaks) > min(MOST_MB, MOST_GROWTH * peaks[0]):
        raise SystemExit(f"A worker needs over {MOST_MB} MB, or more for more users.")
