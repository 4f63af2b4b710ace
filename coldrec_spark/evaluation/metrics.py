"""Metrics, with 95% intervals.

Each metric is first a frame of *marks*, `unit, metric, segment, gain, out_of`, where a unit is a
query or a user, and then the ratio of the sums. A query with no list has a gain of 0.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from coldrec_spark.evaluation.findings import ERRORS, EVERYONE, Estimate

CUT = 10
GRADED = f"graded NDCG@{CUT}"
MARP_CUTS = (5, 10, 15, 20, 25, 30)
PAIR = ["query_id", "item_id"]


def placed(lists: pd.DataFrame, truth: pd.DataFrame, as_shown: bool) -> pd.DataFrame:
    """The truth, with each row's `place` in its list, or infinity.

    Unless lists count `as_shown`, a row in a tie takes its last place, so that ties earn nothing.
    """
    place = lists["rank"]
    if not as_shown:
        place = place.groupby(
            [lists["query_id"], lists["score"], lists["prior"].where(lists["score"] <= 0, 0)]
        ).transform("max")
    return truth.merge(lists[PAIR].assign(place=place), "left", PAIR).fillna({"place": np.inf})


def list_marks(truth: pd.DataFrame, k: int, extra: Sequence[str] = ()) -> pd.DataFrame:
    """Recall and NDCG at k of a placed truth, and MARp or GRADED if `extra` names them."""
    truth = truth.sort_values(["query_id", "count"], ascending=[True, False], ignore_index=True)
    queries, place, count = truth["query_id"], truth["place"], truth["count"]
    best, size = truth.groupby("query_id").cumcount() + 1, truth.groupby("query_id").size()

    def summed(values: pd.Series) -> pd.Series:
        return values.groupby(queries).sum()

    def ndcg(gain: pd.Series | int, cut: int) -> pd.Series:
        return summed(gain * (place <= cut) / np.log2(place + 1)) / summed(
            gain * (best <= cut) / np.log2(best + 1)
        )

    def r_precision(cut: int) -> pd.Series:
        least = count.where(best <= cut).groupby(queries).transform("min")
        return summed((place <= cut) & (count >= least)) / size.clip(upper=cut)

    gains = {f"recall@{k}": summed(place <= k) / size, f"NDCG@{k}": ndcg(1, k)}
    gains |= {GRADED: ndcg(count, CUT)} if GRADED in extra else {}
    gains |= {"MARp": sum(map(r_precision, MARP_CUTS)) / len(MARP_CUTS)} if "MARp" in extra else {}
    return _marks(gains, 1.0)


def captured_marks(truth: pd.DataFrame, segments: pd.Series, k: int) -> pd.DataFrame:
    """The share of a placed truth's counts in the first k rows, by the segment of each
    candidate."""
    rows = {
        "unit": truth["query_id"],
        "metric": f"captured@{k}",
        "segment": truth["item_id"].map(segments),
    }
    return pd.DataFrame(
        {**rows, "gain": truth["count"].where(truth["place"] <= k, 0), "out_of": truth["count"]}
    ).dropna()


def sampled_marks(truth: pd.DataFrame) -> pd.DataFrame:
    """Mark a truth that is placed among random items. The mean is over rows."""
    is_hit, queries = truth["place"] <= CUT, truth["query_id"]
    gains = {f"HR@{CUT}": is_hit, f"NDCG@{CUT}": is_hit / np.log2(truth["place"] + 1)}
    return _marks(
        {name: gain.groupby(queries).sum() for name, gain in gains.items()},
        truth.groupby("query_id").size(),
    )


def rating_marks(truth: pd.DataFrame, predictions: np.ndarray) -> pd.DataFrame:
    error = truth["rating"] - predictions
    gains = {"RMSE": error**2, "MAE": error.abs()}
    return _marks(
        {name: gain.groupby(truth["query_id"]).sum() for name, gain in gains.items()},
        truth.groupby("query_id").size(),
    )


def _marks(gains: Mapping[str, pd.Series], out_of: pd.Series | float) -> pd.DataFrame:
    parts = (
        pd.DataFrame({"metric": name, "segment": EVERYONE, "gain": gain * 1.0, "out_of": out_of})
        for name, gain in gains.items()
    )
    return pd.concat(parts).rename_axis("unit").reset_index()


def ratio(
    units: int, gains: float, out_of: float, gg: float, go: float, oo: float
) -> tuple[float, float]:
    """A ratio of sums and its standard error, from the sums of both and of their products."""
    value = gains / out_of
    return value, math.sqrt(
        max(gg - 2 * value * go + value**2 * oo, 0) * units / max(units - 1, 1)
    ) / out_of


def estimates(marks: pd.DataFrame) -> list[Estimate]:
    def bounded(estimate: Estimate) -> Estimate:
        shape = math.sqrt if estimate.metric == "RMSE" else float
        low, high = (end and shape(max(end, 0)) for end in (estimate.low, estimate.high))
        return replace(estimate, value=shape(estimate.value), low=low, high=high)

    return list(map(bounded, _ratios(_by_unit(marks))))


def leads(ours: pd.DataFrame, theirs: pd.DataFrame) -> list[Estimate]:
    """How much better our marks are, unit by unit. A lower error is a lead."""
    both = [_by_unit(marks[marks["segment"] == EVERYONE]) for marks in (ours, theirs)]
    errors = sum(
        estimate.value
        for marks in (ours, theirs)
        for estimate in estimates(marks)
        if (estimate.metric, estimate.segment) == ("RMSE", EVERYONE)
    )

    def scaled(lead: Estimate) -> Estimate:
        # a² - b² = (a - b)(a + b)
        scale = (
            -1 / (errors or 1) if lead.metric == "RMSE" else -1.0 if lead.metric in ERRORS else 1.0
        )
        low, high = sorted(scale * end for end in (lead.low, lead.high) if end is not None) or (
            None,
            None,
        )
        return replace(lead, value=scale * lead.value, low=low, high=high)

    return list(
        map(scaled, _ratios(both[0].assign(gain=both[0]["gain"] - both[1]["gain"]).dropna()))
    )


def _by_unit(marks: pd.DataFrame) -> pd.DataFrame:
    """Units are the sample. A query that is tested at several moments is still one."""
    return marks.groupby(["metric", "segment", "unit"])[["gain", "out_of"]].sum()


def _ratios(units: pd.DataFrame) -> list[Estimate]:
    found = []
    for (metric, segment), rows in units.groupby(["metric", "segment"]):
        gain, out_of = rows["gain"].to_numpy(), rows["out_of"].to_numpy()
        value, error = map(
            float,
            ratio(len(rows), gain.sum(), out_of.sum(), gain @ gain, gain @ out_of, out_of @ out_of),
        )
        low, high = (value - 1.96 * error, value + 1.96 * error) if len(rows) > 1 else (None, None)
        found.append(Estimate(metric, segment, value, low, high, len(rows)))
    return found
