"""Simulate 400 nights of one output: a weekly fit, a daily score, a 60-day pause and a rollback.

    .venv/bin/python scripts/nights.py [FOLDER]

Every night's lists are checked, and the output's size and the run's time must level off.
"""

from __future__ import annotations

import statistics
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from datetime import date, timedelta
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from ageing import age
from deltalake import DeltaTable
from pyspark.sql import SparkSession

from coldrec_spark.cli import main as coldrec
from coldrec_spark.engine import session
from coldrec_spark.output import retention
from coldrec_spark.settings.moments import DAY

FIRST_DAY = date(2025, 1, 1)
CONFIG = """job: items
method: cosine
output: out
k: 2
new_within_days: 4
catalog: catalog.csv
fields: {title: {kind: text}}
text: {buckets: 1024}
"""


class Night(NamedTuple):
    day: int
    seconds: float
    files: int
    size: int


def year() -> Iterator[tuple[int, str]]:
    for day in range(400):
        if day == 210:  # first after the pause, so that it restores a run of 61 days before
            yield from ((day, "score"), (day + 1, "rollback"))
        elif not 150 <= day <= 211:
            yield day, "score" if day % 7 else "fit"


def write_catalog(folder: Path, day: int) -> None:
    rows = [f"old{n},2020-01-01,word{n}" for n in range(5)]
    rows += [f"new{day}-{n},{FIRST_DAY + timedelta(day)},word{n}" for n in range(5)]
    (folder / "catalog.csv").write_text("\n".join(["item_id,published,title", *rows]))


def on_day(day: int) -> AbstractContextManager[object]:
    """Weeks go by the simulated days. By the real one, every night would clean, or none."""
    ahead, week_of = (day + 0.5) * DAY - time.time(), retention.week_of
    return patch.object(retention, "week_of", lambda moment: week_of(moment + ahead))


def simulate(
    spark: SparkSession, folder: Path, plan: Iterable[tuple[int, str]], retention_days: int = 30
) -> Iterator[Night]:
    """`plan` holds each day's number, and `fit`, `score` or `rollback`."""
    config, output, today = folder / "job.yaml", folder / "out", 0
    config.write_text(f"{CONFIG}retention_days: {retention_days}\n")
    published: list[int] = []
    for day, action in plan:
        age(spark, output, day - today)
        today, as_of = day, FIRST_DAY + timedelta(day)
        write_catalog(folder, published[-2] if action == "rollback" else day)
        start = time.perf_counter()
        if action == "rollback":
            coldrec(["rollback", str(config)])
            published.pop()
        else:
            with on_day(day):
                coldrec(["run", str(config), f"--as-of={as_of}", f"--set=mode={action}"])
            published.append(day)
        took = time.perf_counter() - start
        best = DeltaTable(output / "item_recommendations").to_pandas()
        best = best.query("rank == 1")
        expected = {f"old{n}": f"new{published[-1]}-{n}" for n in range(5)}
        if dict(zip(best["query_id"], best["item_id"], strict=True)) != expected:
            raise SystemExit(f"The lists of day {day} are wrong.")
        sizes = [f.stat().st_size for f in output.rglob("[!.]*") if f.is_file()]
        yield Night(day, took, len(sizes), sum(sizes))


def main(folder: Path) -> None:
    nights, periods = simulate(session.start("nights"), folder, year()), {}
    for first, last in ((0, 49), (50, 99), (100, 149), (210, 299), (300, 349), (350, 399)):
        own = list(islice(nights, sum(first <= day <= last for day, _ in year())))
        files, size = max(n.files for n in own), max(n.size for n in own)
        periods[first] = (statistics.median(n.seconds for n in own), files, size)
        told = f"days {first}-{last}: %.1f s a night, at most %d files, %d bytes"
        print(told % periods[first], flush=True)
    if any(late > 1.5 * early for early, late in zip(periods[100], periods[350], strict=True)):
        raise SystemExit("The output or the run's time has not levelled off.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch).resolve())
