"""What the layout of an input costs: each one against the plainest layout of the same rows.

reading.py [PARTITIONS]
"""

from __future__ import annotations

import re
import shutil
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import measure
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from coldrec_spark.engine import session
from coldrec_spark.inputs.reading import read_input
from coldrec_spark.settings.moments import DAY, epoch
from coldrec_spark.settings.source import Period, Shape, Source

EVENTS = Shape({"user_id": "user", "item_id": "id"}, {"time": "time"})
TODAY, WANTED, SMALL_FILES, ROWS_A_DAY = datetime(2025, 6, 30, tzinfo=UTC), 30, 305, 2000
FOLDER = measure.FOLDER / "reading"


def one_day(day: datetime) -> pa.Table:
    random = np.random.default_rng(day.toordinal())
    users, items, seconds = (random.integers(n, size=ROWS_A_DAY) for n in (10**6, 10**4, DAY))
    times = (seconds + epoch(day)).astype("datetime64[s]")
    return pa.table({"user_id": users, "item_id": items, "time": times})


def write_inputs(partitions: int) -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    days = [TODAY - timedelta(back) for back in range(max(partitions, SMALL_FILES))]
    for name, count in (("all", partitions), ("recent", WANTED)):
        for day in days[:count]:
            (folder := FOLDER / name / f"day={day:%F}").mkdir(parents=True)
            pq.write_table(one_day(day), folder / "part.parquet")
    (FOLDER / "daily").mkdir()
    for day in days[:SMALL_FILES]:
        pyarrow.csv.write_csv(one_day(day), FOLDER / "daily" / f"{day:%F}.csv")
    pyarrow.csv.write_csv(pa.concat_tables(map(one_day, days[:SMALL_FILES])), FOLDER / "one.csv")
    text = (FOLDER / "one.csv").read_text()
    (FOLDER / "written.csv").write_text(re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3/\2/\1", text))
    (FOLDER / "bad.csv").write_bytes((FOLDER / "one.csv").read_bytes() + b"1,2,yesterday\n")


def seconds(spark: SparkSession, source: Source, days: int, look_back: bool = False) -> float:
    """The best of three: read and check the input, then use its rows and its bad rows once."""
    end, took = epoch(TODAY) + DAY, []
    for _ in range(3):
        start = time.perf_counter()
        period = Period("time", end, end - days * DAY if look_back else None)
        found = read_input(spark, "events", source, EVENTS, period)
        for frame in (found.frame, found.rejected):
            if frame is not None:
                frame.write.format("noop").mode("overwrite").save()
        took.append(time.perf_counter() - start)
        measure.require(found.rows == days * ROWS_A_DAY, f"{source.path} gave {found.rows} rows")
    return min(took)


def compare(what: str, took: float, peer: str, plain: float) -> None:
    print(f"{what}: {took:.1f} s, {took / plain:.2f} times {peer} ({plain:.1f} s)", flush=True)


def main(partitions: int) -> None:
    write_inputs(partitions)
    spark = session.start("reading")

    def at(name: str) -> str:
        return str(Path(FOLDER, name))

    seconds(spark, Source(path=at("recent")), WANTED)  # warms the JVM up
    alone = seconds(spark, Source(path=at("recent")), WANTED)
    where = Source(path=at("all"), where=f"day > '{TODAY - timedelta(WANTED):%F}'")
    for how, took in (
        ("where", seconds(spark, where, WANTED)),
        ("lookback_days", seconds(spark, Source(path=at("all")), WANTED, look_back=True)),
    ):
        compare(f"{WANTED} of {partitions:,} partitions by {how}", took, "those alone", alone)
    of_one_file = seconds(spark, Source(path=at("one.csv")), SMALL_FILES)
    many = seconds(spark, Source(path=at("daily")), SMALL_FILES)
    compare(f"{SMALL_FILES} small CSV files", many, "one file", of_one_file)
    bad = seconds(spark, Source(path=at("bad.csv"), max_bad_share=0.01), SMALL_FILES)
    compare("one tolerated bad row", bad, "none", of_one_file)
    written = seconds(spark, Source(path=at("written.csv")), SMALL_FILES)
    compare("dates like 31/12/2024", written, "ISO dates", of_one_file)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3000)
