import itertools

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from coldrec_spark import ColdrecError, ConfigError
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.pipeline.co_views import from_pairs
from coldrec_spark.pipeline.items.neighbors import nearest_neighbors, one_by_one
from coldrec_spark.progress import Record, recording
from coldrec_spark.settings.base import EngineSettings
from coldrec_spark.settings.items import ItemSettings, NeighborSettings

PAIRS = "item_a string, item_b string, count double"


def random_graph():
    """A sparse part with a hub, a dense part, a chain, and a lone pair."""
    random = np.random.default_rng(0)
    edges = {tuple(sorted(random.choice(60, 2, replace=False))) for _ in range(90)}
    edges |= {(0, other) for other in range(1, 60, 2)} | {*itertools.combinations(range(60, 75), 2)}
    edges |= {(at, at + 1) for at in range(75, 84)} | {(90, 91)}
    return [(int(a), int(b), float(random.integers(1, 12))) for a, b in sorted(edges)]


def neighbors(pairs, settings, **engine):
    running = Engine(pairs.sparkSession, EngineSettings(**engine))
    items = pairs.selectExpr("explode(array(item_a, item_b)) AS item_id").distinct()
    graph = from_pairs(running, pairs, 300, items, 300)
    found = nearest_neighbors(graph, items, ItemSettings(method="trending", neighbors=settings))
    return sorted(one_by_one(found).collect())


def test_both_engines_give_one_table_ties_included(spark):
    """Forty seeded graphs side by side, with few distinct counts, so that many paths tie."""
    rows = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        ends = random.integers(random.integers(3, 30), size=(random.integers(2, 60), 2))
        edges = {
            tuple(sorted(f"{seed}-{end}" for end in pair)) for pair in ends if len({*pair}) > 1
        }
        rows += [(*edge, float(random.integers(1, 4))) for edge in sorted(edges)]
    pairs, settings = spark.createDataFrame(rows, PAIRS), NeighborSettings(k=5, cost="log")
    compiled = neighbors(pairs, settings)
    assert neighbors(pairs, settings, broadcast_mb=0, partitions=2) == compiled  # by GraphFrames
    assert max(row["hops"] for row in compiled) > 3
    with pytest.raises(ConfigError, match=r"cannot run.*engine\.broadcast_mb: 1"):
        neighbors(pairs, settings, broadcast_mb=0, neighbors="compiled")


@pytest.mark.parametrize(
    "settings", [NeighborSettings(k=5), NeighborSettings(k=4, cost="log", max_distance=1.5)]
)
def test_distances_equal_dijkstra_s(spark, settings):
    edges = random_graph()
    a, b, counts = map(np.array, zip(*edges, strict=True))
    costs = (
        counts.max() - counts + 1
        if settings.cost == "paper"
        else -np.log(counts / (counts.max() + 1))
    )
    exact = dijkstra(sp.csr_matrix((costs, (a, b)), (92, 92)), directed=False)
    pairs = spark.createDataFrame([(str(a), str(b), n) for a, b, n in edges], PAIRS)
    rows = neighbors(pairs, settings, neighbors="compiled")
    assert max(row["hops"] for row in rows) > 2
    for item in range(92):
        reached = [
            (d, str(to))
            for to, d in enumerate(exact[item])
            if to != item and d <= (settings.max_distance or 1e9)
        ]
        expected = sorted(reached)[: settings.k]
        found = sorted(
            (row for row in rows if row["item_id"] == str(item)), key=lambda row: row["rank"]
        )
        assert [row["distance"] for row in found] == pytest.approx([d for d, _ in expected])
        assert all(
            row["distance"] == pytest.approx(exact[item, int(row["neighbor_id"])]) for row in found
        )
        if settings.cost == "paper":  # whole numbers tie exactly
            assert [row["neighbor_id"] for row in found] == [to for _, to in expected]


def test_reaching_the_iteration_limit_is_an_error(spark):
    chain = spark.createDataFrame([(str(at), str(at + 1), 1.0) for at in range(6)], PAIRS)
    with pytest.raises(ColdrecError, match="max_iterations"):
        neighbors(chain, NeighborSettings(max_iterations=1), neighbors="graphframes")


@pytest.mark.parametrize("engine", [{}, {"partitions": 3}, {"broadcast_mb": 0}])
def test_repeated_reversed_looped_and_unknown_pairs(spark, engine):
    rows = [
        ("a", "b", 2.0),
        ("a", "b", 2.0),
        ("b", "a", 5.0),
        ("a", "a", 9.0),
        ("a", "z", 1.0),
        ("z", "z", 1.0),
        ("b", "c", 0.0),
    ]
    items = spark.createDataFrame([("a",), ("b",), ("c",)], "item_id string")
    with recording(Record()) as record:
        running = Engine(spark, EngineSettings(**engine))
        graph = from_pairs(running, spark.createDataFrame(rows, PAIRS), 7, items, 3)
    edges = pa.concat_tables(pa.table(block.columns()) for block in graph.collect()).sort_by("src")
    assert edges.to_pydict() == {"src": [*"ab"], "dst": [*"ba"], "count": [5, 5]}
    assert record.counts == {
        "coview_pairs": 1,
        "repeated_pairs": 2,
        "self_pairs": 1,
        "pairs_outside_catalog": 2,
        "weightless_pairs": 1,
    }
