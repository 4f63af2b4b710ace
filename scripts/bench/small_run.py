"""A small run against a process that only starts Spark and commits one Delta table.

small_run.py CONFIG...
"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import measure

FLOOR = """import sys; from coldrec_spark.engine import session
session.start("floor").range(10).write.format("delta").save(sys.argv[1])"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        floor = measure.process("-c", FLOOR, f"{scratch}/table").seconds
    for config in sys.argv[1:]:
        run = measure.job(Path(config), "hybrid")[0].seconds
        print(f"the floor: {floor:.0f} s. {config} takes {run / floor:.1f} times as long")
