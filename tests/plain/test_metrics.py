import math

import numpy as np
import pandas as pd
import pytest

from coldrec_spark.evaluation import metrics
from coldrec_spark.evaluation.live import Lift


def marked(order, scores, truth, extra):
    lists = pd.DataFrame({"query_id": "q", "item_id": order, "score": scores, "prior": 0.0})
    truth = pd.DataFrame(truth, columns=["query_id", "item_id", "count"])
    return values(
        metrics.list_marks(
            metrics.placed(lists.assign(rank=lists.index + 1), truth, False), 30, extra
        )
    )


def values(marks):
    return {one.metric: one.value for one in metrics.estimates(marks)}


def test_list_metrics_by_hand():
    """q has 6 true items, so at z = 5 the least co-viewed is not relevant. `unserved` scores 0."""
    truth = [("q", f"t{n}", float(n)) for n in range(1, 7)] + [("unserved", "t1", 1.0)]
    found = marked(
        ["t6", "t1", "x", "y", "z", "t2"], range(9, 3, -1), truth, ["MARp", metrics.GRADED]
    )
    gain = sum(1 / math.log2(place + 1) for place in (1, 2, 6))
    ideal = sum(1 / math.log2(place + 1) for place in range(1, 7))
    graded = 6 + 1 / math.log2(3) + 2 / math.log2(7)
    graded /= sum((7 - place) / math.log2(place + 1) for place in range(1, 7))
    assert found.pop(metrics.GRADED) == pytest.approx(graded / 2)
    assert found == pytest.approx(
        {"MARp": (1 / 5 + 5 * 3 / 6) / 6 / 2, "recall@30": 0.25, "NDCG@30": gain / ideal / 2}
    )


def test_constant_scores_earn_nothing():
    assert {*marked([f"t{n}" for n in range(31)], 1.0, [("q", "t0", 1.0)], ["MARp"]).values()} == {
        0
    }


def test_sampled_ranks_average_over_rows():
    truth = pd.DataFrame({"query_id": [*"qqr"], "place": [3, 3, np.inf]})
    assert values(metrics.sampled_marks(truth)) == pytest.approx({"HR@10": 2 / 3, "NDCG@10": 1 / 3})


def test_errors_and_their_interval():
    truth = pd.DataFrame({"query_id": ["u", "v"], "rating": 3.0})
    ours, rival = (metrics.rating_marks(truth, np.array([4.0, 6]) - by) for by in (0, 1))
    # Each error is 1 larger, so the paired interval has no width, though the two overlap widely.
    (mae, rmse), (by_mae, by_rmse) = metrics.estimates(ours), metrics.leads(ours, rival)
    assert (by_mae.low, by_mae.high, by_rmse.value) == pytest.approx((-1, -1, 2**0.5 - 5**0.5))
    assert (rmse.value, mae.value, mae.low, mae.high) == pytest.approx((5**0.5, 2, 0.04, 3.96))


def test_a_lift_that_is_not_clear_says_how_much_data_it_needs():
    assert "about 9 times this much data" in Lift("Likes", 1.05, 1, 0.1, (99, 9)).text
    assert "Too early" in Lift("Likes", 1, 0, math.inf, (99, 9)).text
