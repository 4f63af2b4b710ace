import shutil
import socket
import threading
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pytest

from coldrec_spark.engine import handover
from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.frames import map_batches
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.worker_daemon import ending_quietly
from coldrec_spark.output.stored_frames import from_driver
from coldrec_spark.pipeline.applying import list_tasks
from coldrec_spark.settings.base import EngineSettings
from coldrec_spark.stored import parts


def test_tasks_follow_the_data_and_not_the_cluster_s_ceiling(spark):
    engine = Engine(spark)
    vars(engine)["cores"] = 20_000
    assert (engine.tasks(400_000), engine.blocks(400_000), engine.tasks(64 << 30)) == (1, 1, 1024)


def test_no_task_makes_more_lists_than_a_small_heap_holds(spark):
    engine = Engine(spark)
    vars(engine)["cores"] = 2
    assert list_tasks(engine, 400, 100, 30) == 1
    assert list_tasks(engine, 95_000, 5000, 30) == 2
    assert 10**7 * 30 / list_tasks(engine, 10**7, 5000, 30) < 2_000_000


def test_lists_that_the_disk_cannot_take_keep_that_bound(spark, monkeypatch):
    engine, users = Engine(spark), 400_000
    vars(engine)["cores"], through_the_jvm = 2, list_tasks(engine, users, 5000, 30)
    with handover.through_files(spark):
        for free, tasks in ((100 << 30, 2), (2 << 30, through_the_jvm)):
            monkeypatch.setattr(shutil, "disk_usage", Mock(return_value=Mock(free=free)))
            assert list_tasks(engine, users, 5000, 30) == tasks
    assert through_the_jvm > 2


def test_a_stored_model_leaves_the_driver_in_bounded_pieces(spark):
    rows = parts.as_rows([("blob", str(n), bytes(40)) for n in range(7)])
    pieces = [[row.id for row in one.collect()] for one in from_driver(spark, rows, 100)]
    assert pieces == [["0", "1"], ["2", "3"], ["4", "5", "6"]]
    assert [one.count() for one in from_driver(spark, rows[:0])] == [0]
    with handover.through_files(spark):
        (whole,) = from_driver(spark, rows, 100)
        assert whole.toArrow().to_pylist() == rows.to_pylist()


def test_local_workers_use_unix_sockets_in_a_private_folder(spark):
    if spark.version.startswith("4.0"):
        pytest.skip("Spark 4.0 has only TCP")
    assert map_batches(spark.range(1), lambda rows: {"a": [1]}, "a int").count() == 1
    folder = Path(spark.sparkContext.getConf().get("spark.python.unix.domain.socket.dir"))
    assert folder.stat().st_mode & 0o077 == 0
    assert any(one.is_socket() for one in folder.iterdir())


def test_a_worker_that_spark_hangs_up_on_ends_without_a_traceback():
    ours, theirs = socket.socketpair()
    theirs.close()
    with ours:
        assert ending_quietly(ours.send, b"late") == 1
    assert ending_quietly(int, "0") == 0


def test_large_blocks_travel_as_files_that_end_with_the_run(spark):
    running, size = Engine(spark, EngineSettings(partitions=2)), handover.LEAST_BYTES

    def doubled(block, more):
        block *= 2  # what a task writes must not reach the file
        return (block.sum() + more.sum(),)

    with handover.through_files(spark):
        folder = Path(running.handover.folder)
        blocks = Blocks.pack(running, spark.range(20), "id", 1, lambda _: np.ones(size, np.uint8))
        assert max(len(row.block) for row in blocks.frame.collect()) < 1000
        assert 2 * size <= blocks.size() < 2 * size + 1000
        for _ in range(2):
            assert blocks.sum_once(doubled, np.ones(size, np.uint8)) == (6 * size,)
        assert len(list(folder.iterdir())) == 4 and folder.stat().st_mode & 0o077 == 0
    for thread in threading.enumerate():
        if thread.name == handover.DELETING:
            thread.join()
    assert not folder.exists() and running.handover.folder is None


def test_two_batch_functions_in_a_row_run_as_one(spark):
    doubled = map_batches(spark.range(5), lambda rows: {"a": np.array(rows["id"]) * 2}, "a int")

    def raised(frame):
        return map_batches(frame, lambda rows: {"b": np.array(rows["a"]) + 1}, "b long")

    fused, filtered = raised(doubled), raised(doubled.where("a > 2"))
    assert sorted(row.b for row in fused.collect()) == [1, 3, 5, 7, 9]
    assert sorted(row.b for row in filtered.collect()) == [5, 7, 9]
    plans = [frame._jdf.queryExecution().optimizedPlan().toString() for frame in (fused, filtered)]
    assert [plan.count("MapInArrow") for plan in plans] == [1, 2]


@pytest.mark.parametrize("tasks", [2, 6])
def test_a_pass_sums_over_all_blocks(spark, tasks):
    """Six tasks sum by range on the executors."""
    running = Engine(spark, EngineSettings(partitions=tasks, block_mb=1))
    blocks = Blocks.pack(
        running, spark.range(100), "id", 7 << 20, lambda rows: np.array(rows["id"])
    )
    counts, short, rows = blocks.sum(
        lambda ids, n: (np.bincount(ids % n, ids, n), np.ones(2) * len(ids), len(ids)), 9
    )
    assert counts.tolist() == [sum(range(start, 100, 9)) for start in range(9)]
    assert (short.tolist(), rows) == ([100, 100], 100)


@pytest.mark.parametrize("own", [None, "1048576b"])
def test_packing_leaves_the_sessions_batch_limit_as_it_was(spark, own):
    key = "spark.sql.execution.arrow.maxBytesPerBatch"
    try:
        if own:
            spark.conf.set(key, own)
        Blocks.pack(Engine(spark), spark.range(5), "id", 40, len)
        assert spark.conf.get(key, None) == own
    finally:
        spark.conf.unset(key)


def test_mapped_blocks_are_the_same_in_passes_and_in_rows(spark):
    running = Engine(spark, EngineSettings(partitions=2, block_mb=1))
    blocks = Blocks.pack(running, spark.range(20), "id", 3 << 20, lambda rows: np.array(rows["id"]))
    mapped = blocks.map(np.multiply, 3).map(np.add, 1)
    expected = [3 * number + 1 for number in range(20)]
    rows = mapped.emit(lambda values: {"value": pa.array(values)}, "value long")
    assert sorted(row.value for row in rows.collect()) == expected
    assert mapped.sum(lambda values: (values.sum(),)) == (sum(expected),)
    assert blocks.sum(lambda values: (values.sum(),)) == (sum(range(20)),)
