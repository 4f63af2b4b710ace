"""What an evaluation found. All of it is small, and on the driver."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from coldrec_spark.evaluation.metrics import ERRORS, EVERYONE, Estimate

BASELINES = ("cosine", "newest", "random", "popularity", "mean", "item_means", "sd_svd", "cd_svd")
SAMPLE_LISTS = 4
SAMPLE_LENGTH = 8
AGES = {7: "up to a week", 30: "up to a month", 90: "up to 3 months", 365: "up to a year"}


@dataclass
class Findings:
    task: str
    protocol: str
    method: str
    estimates: dict[str, list[Estimate]] = field(default_factory=dict)
    """By method."""
    concentration: dict[str, list[tuple[float, float]]] = field(default_factory=dict)
    """By method: (share of the candidates, share of the slots that they take), most shown first."""
    exposure: dict[str, dict[str, float]] = field(default_factory=dict)
    """By method, and for the `candidates` themselves: the share that each age of item has."""
    samples: dict[str, dict[str, list[tuple[str, bool]]]] = field(default_factory=dict)
    """By query and method: the first items, and whether each is in the truth."""
    titles: dict[str, str] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)

    def overall(self, metric: str) -> dict[str, Estimate]:
        return {
            method: one
            for method, estimates in self.estimates.items()
            for one in estimates
            if (one.metric, one.segment) == (metric, EVERYONE)
        }

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(e.metric for found in self.estimates.values() for e in found))

    def verdicts(self) -> list[str]:
        """For each metric, how the config's method stands against the best baseline."""
        said = []
        for metric in [metric for metric in self.metrics if metric != "coverage"]:
            found, sign = self.overall(metric), -1 if metric in ERRORS else 1
            rivals = [name for name in found if name in BASELINES and name != self.method]
            if self.method not in found or not rivals:
                continue
            rival = max(rivals, key=lambda name: sign * found[name].value)
            ours, theirs = found[self.method], found[rival]
            lows, highs = (
                [e.low or 0 for e in (ours, theirs)],
                [e.high or 1e9 for e in (ours, theirs)],
            )
            doubt = " Their intervals overlap." if max(lows) <= min(highs) else ""
            figures = f"{ours.value:.4f} against {theirs.value:.4f}"
            if sign * ours.value > sign * theirs.value:
                said.append(
                    f"{metric}: {self.method} beats the best baseline, {rival} ({figures}).{doubt}"
                )
            elif ours.value == theirs.value:
                said.append(f"{metric}: {self.method} is no better than {rival} ({figures}).")
            else:
                said.append(
                    f"{metric}: A BASELINE WINS. {self.method} loses to {rival} ({figures}).{doubt}"
                )
        return said

    def describe_lists(
        self, method: str, lists: DataFrame, truth: DataFrame, ages: DataFrame
    ) -> Estimate:
        """Note concentration, exposure and samples, and return the coverage.

        `ages` is `item_id, age` (days, or null) for every candidate. Bound: 100 percentiles.
        """
        slots = lists.groupBy("item_id").agg(F.count("*").alias("slots"))
        age = F.when(F.col("age").isNull(), "undated")
        for days, name in AGES.items():
            age = age.when(F.col("age") <= days, name)
        items = ages.join(slots, "item_id", "left").fillna({"slots": 0})
        percentile = F.ntile(100).over(Window.orderBy(F.desc("slots"), "item_id"))
        cells = items.select(
            "slots", percentile.alias("percentile"), age.otherwise("older").alias("age")
        )
        table = (
            cells.groupBy("percentile", "age")
            .agg(
                F.count("*").alias("items"),
                F.sum("slots").alias("slots"),
                F.count_if(F.col("slots") > 0).alias("shown"),
            )
            .toArrow()
            .to_pandas()
        )
        total = table[["items", "slots", "shown"]].sum()
        curve = table.groupby("percentile")[["items", "slots"]].sum().cumsum() / total.clip(lower=1)
        self.concentration[method] = list(zip(curve["items"], curve["slots"], strict=True))
        by_age = table.groupby("age")[["items", "slots"]].sum() / total.clip(lower=1)
        self.exposure |= {
            "candidates": by_age["items"].to_dict(),
            method: by_age["slots"].to_dict(),
        }
        self._sample(method, lists, truth)
        return Estimate(
            "coverage",
            EVERYONE,
            float(total["shown"] / max(total["items"], 1)),
            None,
            None,
            int(total["items"]),
        )

    def _sample(self, method: str, lists: DataFrame, truth: DataFrame) -> None:
        if not self.samples:
            some = (
                truth.select("query_id")
                .distinct()
                .orderBy(F.xxhash64("query_id"))
                .take(SAMPLE_LISTS)
            )
            self.samples = {row[0]: {} for row in some}
        chosen = F.col("query_id").isin(list(self.samples))
        firsts = lists.where(chosen & (F.col("rank") <= SAMPLE_LENGTH))
        true = (
            truth.where(chosen).select("query_id", "item_id", F.lit(True).alias("hit")).distinct()
        )
        for row in sorted(
            firsts.join(true, ["query_id", "item_id"], "left").collect(), key=lambda r: r["rank"]
        ):
            self.samples[row["query_id"]].setdefault(method, []).append(
                (row["item_id"], bool(row["hit"]))
            )
