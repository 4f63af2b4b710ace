import math

import pytest
from pyspark.sql import functions as F

from coldrec_spark.evaluation import metrics

LISTS = "query_id string, item_id string, score double, prior double, origin string"
TRUTH = "query_id string, item_id string, count double"


def named(frame, method="ours"):
    return frame.withColumn("method", F.lit(method))


def values(marks):
    return {one.metric: one.value for one in metrics.estimates(marks)["ours"]}


def test_list_metrics_by_hand(spark):
    """q has 6 true items, so at z = 5 the least co-viewed is not relevant. `unserved` scores 0."""
    truth = [("q", f"t{n}", float(n)) for n in range(1, 7)] + [("unserved", "t1", 1.0)]
    order = ["t6", "t1", "x", "y", "z", "t2"]
    lists = spark.createDataFrame(
        [("q", item, 9.0 - at, 0.0, "model") for at, item in enumerate(order)], LISTS
    )
    found = values(
        metrics.list_marks(
            named(lists), spark.createDataFrame(truth * 2, TRUTH), 30, ["MARp", metrics.GRADED]
        )
    )
    gain = sum(1 / math.log2(place + 1) for place in (1, 2, 6))
    ideal = sum(1 / math.log2(place + 1) for place in range(1, 7))
    graded = 6 + 1 / math.log2(3) + 2 / math.log2(7)
    graded /= sum((7 - place) / math.log2(place + 1) for place in range(1, 7))
    assert found.pop(metrics.GRADED) == pytest.approx(graded / 2)
    assert found == pytest.approx(
        {"MARp": (1 / 5 + 5 * 3 / 6) / 6 / 2, "recall@30": 0.25, "NDCG@30": gain / ideal / 2}
    )


def test_constant_scores_earn_nothing(spark):
    lists = spark.createDataFrame([("q", f"t{n}", 1.0, 0.0, "model") for n in range(31)], LISTS)
    truth = spark.createDataFrame([("q", "t0", 1.0)], TRUTH)
    assert set(values(metrics.list_marks(named(lists), truth, 30, ["MARp"])).values()) == {0}
    assert set(
        values(
            metrics.sampled_marks(named(lists.select("query_id", "item_id", "score")), truth, 10)
        ).values()
    ) == {0}


def test_sampled_ranks_average_over_rows(spark):
    scores = [("q", "true", 2.0), ("q", "above", 3.0), ("q", "tied", 2.0), ("q", "below", 1.0)]
    truth = spark.createDataFrame(
        [("q", "true", 1.0), ("q", "true", 1.0), ("q", "no candidate", 1.0)], TRUTH
    )
    marks = metrics.sampled_marks(
        named(spark.createDataFrame(scores, "query_id string, item_id string, score double")),
        truth,
        10,
    )
    assert values(marks) == pytest.approx({"HR@10": 0.5, "NDCG@10": 0.25})


def test_errors_and_their_interval(spark):
    rows = spark.createDataFrame(
        [("u", "a", 3.0, 4.0), ("v", "a", 3.0, 6.0)],
        "user_id string, item_id string, rating double, prediction double",
    )
    better = named(rows.withColumn("prediction", F.col("prediction") - 1), "rival")
    predicted = named(rows).union(better).drop("rating")
    marks = metrics.rating_marks(predicted, rows.drop("prediction"))
    found = metrics.estimates(marks)
    mae, rmse = found["ours"]
    # Each error is 1 larger, so the paired interval has no width, though the two overlap widely.
    by_mae, by_rmse = metrics.leads(marks, "ours", found)["rival"]
    assert (by_mae.low, by_mae.high, by_rmse.value) == pytest.approx((-1, -1, 2**0.5 - 5**0.5))
    assert (rmse.value, mae.value, mae.low, mae.high) == pytest.approx(
        (5**0.5, 2, 2 - 1.96, 2 + 1.96)
    )
