"""Parquet parts and partitions: what is left unread, and what must not be."""

from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from coldrec_spark import InputError
from coldrec_spark.inputs.reading import Period, read_input
from coldrec_spark.settings.source import Shape, Source

EVENTS = Shape({"item_id": "id"}, {"time": "time", "rating": "number"})
LAST_TWO_DAYS = Period(
    "time", *(int(datetime(2025, 6, day, tzinfo=UTC).timestamp()) for day in (11, 9))
)


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def noon(day):
    return datetime(2025, 6, day, 12, tzinfo=UTC)


def read(spark, path, period=None, **settings):
    return read_input(spark, "events", Source(path=str(path), **settings), EVENTS, period)


def ids(found):
    return sorted(row.item_id for row in found.frame.collect())


def test_where_and_the_look_back_leave_partitions_unread(spark, tmp_path):
    for day in range(4, 11):  # days of a zone west of UTC, so a partition runs into the next day
        times = [noon(day), noon(day) + timedelta(hours=14)]
        part = tmp_path / f"day=2025-06-{day:02}" / "part.parquet"
        write(part, item_id=[f"{day}a", f"{day}b"], time=times, rating=[1.0, 5.0])
    (tmp_path / "day=2025-06-07" / "part.parquet").write_text("not Parquet")
    chosen = read(spark, tmp_path, where="rating between 3 and 5 AND day >= '2025-06-09'")
    assert ids(chosen) == ["10b", "9b"]
    assert ids(read(spark, tmp_path, LAST_TWO_DAYS)) == ["10a", "8b", "9a", "9b"]


def test_partitions_that_are_not_by_the_rows_time_are_all_read(spark, tmp_path):
    for day in (1, 2, 10):
        part = tmp_path / f"joined=2025-06-{day:02}" / "part.csv"
        part.parent.mkdir()
        part.write_text(f"item_id,time\n{day},2025-06-10\n")
    found = read(spark, tmp_path, LAST_TWO_DAYS)
    assert ids(found) == ["1", "10", "2"] and "reads every partition" in found.warnings[0]


def test_a_delta_table_is_pruned_too(spark, tmp_path):
    days = [1, 8, 10]
    columns = {"item_id": days, "time": [noon(day).isoformat() for day in days]}
    table = pa.table({**columns, "day": [date(2025, 6, day) for day in days]})
    write_deltalake(tmp_path, table, partition_by=["day"])
    next((tmp_path / "day=2025-06-01").iterdir()).write_text("not Parquet")
    assert ids(read(spark, tmp_path, LAST_TWO_DAYS)) == ["10"]


def test_parts_that_differ(spark, tmp_path):
    nanoseconds = pa.array([datetime(1971, 1, 1)], pa.timestamp("ns"))
    write(tmp_path / "a 10:00.parquet", item_id=[42.0], time=nanoseconds, note=[None])
    write(tmp_path / "b.parquet", item_id=["007"], time=[date(2025, 6, 1)], note=["x"], rating=[1])
    with pytest.raises(InputError, match="only some of its files have the column 'rating'"):
        read(spark, tmp_path)
    found = read(spark, tmp_path, columns={"rating": None}).frame.sort("item_id").toArrow()
    assert found.to_pydict() == {
        "_is_date_time": [True, False],
        "item_id": ["007", "42"],
        "time": [datetime(2025, 6, 1, tzinfo=UTC), datetime(1971, 1, 1, tzinfo=UTC)],
        "note": ["x", None],
    }
