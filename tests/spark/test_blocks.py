import numpy as np
import pyarrow as pa
import pytest
from helpers import arrow, brute_force, dot, random_side

from coldrec_spark.settings import EngineSettings
from coldrec_spark.engine.frames import map_batches
from coldrec_spark.engine.rows import RowBlocks
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.topk import nearest_lists, score_pairs, top_k_join

random = np.random.default_rng(0)
CANDIDATES = random_side(random, "c", 70, False)
QUERIES = random_side(random, "q", 25, True, [row["id"] for row in CANDIDATES])


@pytest.mark.parametrize(
    ("engine", "partitions", "k", "cap"),
    [
        ({}, 1, 10, 0),
        ({"kernel": "scipy"}, 3, 100, 2),
        ({"broadcast_mb": 0, "block_mb": 0.004}, 2, 10, 0),
        ({"broadcast_mb": 0, "block_mb": 0.001}, 3, 12, 2),
        ({"broadcast_mb": 0, "partitions": 3}, 1, 5, 1),
    ],
)
def test_the_join_equals_brute_force(spark, engine, partitions, k, cap):
    sides = [
        spark.createDataFrame(arrow(rows)).repartition(partitions) for rows in (QUERIES, CANDIDATES)
    ]
    lists = top_k_join(Engine(spark, EngineSettings(**engine)), *sides, k, cap)
    found = sorted(map(tuple, lists.select("query_id", "rank", "item_id", "score").collect()))
    assert found == brute_force(QUERIES, CANDIDATES, k, cap)


@pytest.mark.parametrize("engine", [{}, {"broadcast_mb": 0, "block_mb": 0.002}])
def test_nearest_lists_equal_brute_force(spark, engine):
    bare = [
        [{name: row[name] for name in ("id", "indices", "values", "dense")} for row in rows]
        for rows in (QUERIES, CANDIDATES)
    ]
    sides = [spark.createDataFrame(arrow(rows)) for rows in bare]
    lists = nearest_lists(Engine(spark, EngineSettings(**engine)), *sides, 6).collect()
    found = [(row.id, *hit) for row in lists for hit in zip(row.ids, row.scores, strict=True)]
    expected = [(query, item, score) for query, _, item, score in brute_force(*bare, 6, 0)]
    assert sorted(found) == sorted(expected)
    assert len(lists) == len({query for query, *_ in expected})


def test_two_batch_functions_in_a_row_run_as_one(spark):
    doubled = map_batches(spark.range(5), lambda rows: {"a": np.array(rows["id"]) * 2}, "a int")

    def raised(frame):
        return map_batches(frame, lambda rows: {"b": np.array(rows["a"]) + 1}, "b long")

    fused, filtered = raised(doubled), raised(doubled.where("a > 2"))
    assert sorted(row.b for row in fused.collect()) == [1, 3, 5, 7, 9]
    assert sorted(row.b for row in filtered.collect()) == [5, 7, 9]
    plans = [frame._jdf.queryExecution().optimizedPlan().toString() for frame in (fused, filtered)]
    assert [plan.count("MapInArrow") for plan in plans] == [1, 2]


def test_given_pairs_are_scored_block_by_block(spark):
    queries = arrow(QUERIES).append_column(
        "wanted", pa.array([["c1", "c2", "nowhere"]] * len(QUERIES))
    )
    running = Engine(spark, EngineSettings(broadcast_mb=0, block_mb=0.004))
    found = score_pairs(
        running, spark.createDataFrame(queries), spark.createDataFrame(arrow(CANDIDATES)), 3
    )
    expected = [
        (q["id"], c["id"], dot(q, c))
        for q in QUERIES
        for c in CANDIDATES
        if c["id"] in ("c1", "c2")
    ]
    assert sorted(map(tuple, found.collect())) == sorted(expected)


@pytest.mark.parametrize("tasks", [2, 6])
def test_a_pass_sums_over_all_blocks(spark, tasks):
    """Six tasks sum by range on the executors."""
    running = Engine(spark, EngineSettings(partitions=tasks, block_mb=1))
    blocks = RowBlocks.pack(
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
        RowBlocks.pack(Engine(spark), spark.range(5), "id", 40, len)
        assert spark.conf.get(key, None) == own
    finally:
        spark.conf.unset(key)


def test_mapped_blocks_are_the_same_in_passes_and_in_rows(spark):
    running = Engine(spark, EngineSettings(partitions=2, block_mb=1))
    blocks = RowBlocks.pack(
        running, spark.range(20), "id", 3 << 20, lambda rows: np.array(rows["id"])
    )
    mapped = blocks.map(np.multiply, 3).map(np.add, 1)
    expected = [3 * number + 1 for number in range(20)]
    rows = mapped.emit(lambda values: {"value": pa.array(values)}, "value long")
    assert sorted(row.value for row in rows.collect()) == expected
    assert mapped.sum(lambda values: (values.sum(),)) == (sum(expected),)
    assert blocks.sum(lambda values: (values.sum(),)) == (sum(range(20)),)
