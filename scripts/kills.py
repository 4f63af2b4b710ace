"""Kill 30 fitting runs at seeded points, and check what each leaves behind.

    .venv/bin/python scripts/kills.py [RUNS]

Half get SIGKILL with their JVM, and half get SIGTERM alone. Two in three die right after one of
their commits, and the others at a random moment. Each run's model differs from the live one, and
scoring would refuse the wrong one.
"""

from __future__ import annotations

import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
from deltalake import DeltaTable

from coldrec_spark.cli import main as coldrec

CONFIG = """job: cross_domain
method: lcca
output: out
k: 3
domains: {books: books.csv, films: films.csv}
target: films
lcca: {components: 2, tolerance: 0.5}
"""
USERS = 30
COMMITS = 5  # its `runs` row, model, correlations, snapshot and lists


def read(output: Path, table: str) -> pd.DataFrame:
    return DeltaTable(output / table).to_pandas()


def lists(output: Path) -> pd.DataFrame:
    rows = read(output, "user_recommendations").sort_values(["user_id", "rank"], ignore_index=True)
    return rows.drop(columns="reasons")


def commits(output: Path) -> int:
    return len(list(output.glob("*/_delta_log/*.json")))


def fit(config: Path, seed: int) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "coldrec_spark", "run", str(config), f"--set=seed={seed}"]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, stdout=quiet, stderr=quiet, start_new_session=True)


def kill(run: subprocess.Popen[bytes], how: signal.Signals) -> None:
    children = psutil.Process(run.pid).children(recursive=True)
    (os.killpg if how == signal.SIGKILL else os.kill)(run.pid, how)
    run.wait()
    if psutil.wait_procs(children, timeout=60)[1]:
        with suppress(ProcessLookupError):
            os.killpg(run.pid, signal.SIGKILL)
        raise SystemExit("A killed run left a process behind.")


def main(folder: Path, runs: int) -> None:
    config, output, chance = folder / "job.yaml", folder / "out", random.Random(0)
    config.write_text(CONFIG)
    for name in ("books", "films"):
        pairs = [f"u{u},{n}" for u in range(USERS) for n in chance.sample(range(u % 2, 20, 2), 4)]
        (folder / f"{name}.csv").write_text("\n".join(["user_id,item_id", *pairs]))
    start = time.perf_counter()
    if fit(config, 0).wait():
        raise SystemExit("The first run failed.")
    took, live_seeds = time.perf_counter() - start, [0]
    counts: Counter[str] = Counter()
    for seed, how in zip(range(1, runs + 1), itertools.cycle([signal.SIGKILL, signal.SIGTERM])):
        before, known, had = lists(output), len(read(output, "runs")), commits(output)
        after = chance.randint(1, COMMITS) if seed % 3 else 0
        deadline = time.perf_counter() + (600 if after else chance.uniform(0.1, 0.9) * took)
        run = fit(config, seed)
        while time.perf_counter() < deadline and not (after and commits(output) >= had + after):
            if run.poll() is not None:
                break
            time.sleep(0.01)
        if run.poll() is not None:
            counts[f"ended by itself, with status {run.returncode}"] += 1
        else:
            kill(run, how)
            counts[f"{how.name} {'after a commit' if after else 'at a random moment'}"] += 1
        now, recorded = lists(output), read(output, "runs").sort_values("started")
        is_new = now["run_id"][0] != before["run_id"][0]
        if (
            len(now) != 3 * USERS
            or now["run_id"].nunique() > 1
            or not (is_new or now.equals(before))
        ):
            raise SystemExit(f"Run {seed} left wrong lists.")
        if commits(output) > had and len(recorded) != known + 1:
            raise SystemExit(f"Run {seed} committed, and is not in `runs`.")
        counts["left its own lists" if is_new else "left the earlier lists"] += 1
        counts[f"is {recorded['status'].iloc[-1]} in `runs`"] += len(recorded) > known
        live_seeds.append(seed if is_new else live_seeds[-1])
        shutil.copytree(output, folder / f"left-{seed}")
    for seed, live_seed in list(enumerate(live_seeds))[1:]:
        left = folder / f"left-{seed}"
        expected = lists(left).drop(columns="run_id")
        settings = ("mode=score", f"seed={live_seed}", f"output={left}")
        coldrec(["run", str(config), *(f"--set={setting}" for setting in settings)])
        pd.testing.assert_frame_equal(lists(left).drop(columns="run_id"), expected)
        counts["scored afterwards, with the live lists' model"] += 1
    for what, count in sorted((+counts).items()):
        print(f"{count:3} {what}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 30)
