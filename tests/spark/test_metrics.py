import math

import pytest

from coldrec_spark.evaluation import metrics

LISTS = "query_id string, item_id string, score double, prior double, origin string"
TRUTH = "query_id string, item_id string, count double"


def values(marks):
    return {one.metric: one.value for one in metrics.estimate(marks)}


def test_list_metrics_by_hand(spark):
    """q has 6 true items, so at z = 5 the least co-viewed is not relevant. `unserved` scores 0."""
    truth = [("q", f"t{n}", float(n)) for n in range(1, 7)] + [("unserved", "t1", 1.0)]
    order = ["t6", "t1", "x", "y", "z", "t2"]
    lists = spark.createDataFrame(
        [("q", item, 9.0 - at, 0.0, "model") for at, item in enumerate(order)], LISTS
    )
    found = values(
        metrics.list_marks(lists, spark.createDataFrame(truth * 2, TRUTH), 30, marp=True)
    )
    gain = sum(1 / math.log2(place + 1) for place in (1, 2, 6))
    ideal = sum(1 / math.log2(place + 1) for place in range(1, 7))
    assert found == pytest.approx(
        {"MARp": (1 / 5 + 5 * 3 / 6) / 6 / 2, "recall@30": 0.25, "NDCG@30": gain / ideal / 2}
    )


def test_constant_scores_earn_nothing(spark):
    lists = spark.createDataFrame([("q", f"t{n}", 1.0, 0.0, "model") for n in range(31)], LISTS)
    truth = spark.createDataFrame([("q", "t0", 1.0)], TRUTH)
    assert set(values(metrics.list_marks(lists, truth, 30, marp=True)).values()) == {0}
    assert set(
        values(
            metrics.sampled_marks(lists.select("query_id", "item_id", "score"), truth, 10)
        ).values()
    ) == {0}


def test_sampled_ranks_average_over_rows(spark):
    scores = [("q", "true", 2.0), ("q", "above", 3.0), ("q", "tied", 2.0), ("q", "below", 1.0)]
    truth = spark.createDataFrame(
        [("q", "true", 1.0), ("q", "true", 1.0), ("q", "no candidate", 1.0)], TRUTH
    )
    marks = metrics.sampled_marks(
        spark.createDataFrame(scores, "query_id string, item_id string, score double"), truth, 10
    )
    assert values(marks) == pytest.approx({"HR@10": 0.5, "NDCG@10": 0.25})


def test_errors_and_their_interval(spark):
    rows = spark.createDataFrame(
        [("u", "a", 3.0, 4.0), ("v", "a", 3.0, 6.0)],
        "user_id string, item_id string, rating double, prediction double",
    )
    mae, rmse = metrics.estimate(metrics.rating_marks(rows.drop("rating"), rows.drop("prediction")))
    assert (rmse.value, mae.value, mae.low, mae.high) == pytest.approx(
        (5**0.5, 2, 2 - 1.96, 2 + 1.96)
    )
