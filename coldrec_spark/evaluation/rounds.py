"""From the lists and marks of every round, which is a replayed day or a fold, to findings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.frames import keep, together
from coldrec_spark.engine.stages import stage
from coldrec_spark.evaluation import metrics
from coldrec_spark.evaluation.findings import (
    AGES,
    EVERYONE,
    LEAD,
    POPULARITY,
    SAMENESS,
    Estimate,
    Findings,
)
from coldrec_spark.evaluation.metrics import CUT

SAMPLE_LISTS = 4
SAMPLE_LENGTH = 8
POPULARITIES = (0.0, 0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class Round:
    marks: DataFrame
    """`method, unit, metric, segment, gain, out_of`"""
    lists: DataFrame | None
    """`method, query_id, rank, item_id`"""
    truth: DataFrame
    """`query_id, item_id`"""
    candidates: DataFrame
    """`item_id, age`, in days or null."""
    model: Mapping[str, object] = field(default_factory=dict)


def by_method(frames: Mapping[str, DataFrame]) -> DataFrame:
    named = (frame.withColumn("method", F.lit(name)) for name, frame in frames.items())
    return keep(together(*named))


def at_popularities(current: float, lists: Callable[[float], DataFrame]) -> dict[str, DataFrame]:
    """The config's method at the other values of `popularity`, under the names of segments."""
    return {f"{POPULARITY}{value:g}": lists(value) for value in POPULARITIES if value != current}


def summarise(found: Findings, rounds: Iterable[Round], k: int) -> Findings | None:
    """Fill in the findings, or return None if there is no round. Samples are of the last one."""
    marks, alike = [], defaultdict(list)
    for one in rounds:
        marks.append(keep(one.marks))
        found.model = one.model or found.model
        for method, figures in _describe(found, one, k).items():
            alike[method].append(figures)
    if not marks:
        return None
    estimates = _estimates(together(*marks), found.method)
    for method, by_round in alike.items():
        means = zip(SAMENESS, np.mean(by_round, axis=0).tolist(), strict=True)
        estimates[method] += [
            Estimate(n, EVERYONE, value, None, None, len(by_round)) for n, value in means
        ]
    for name in [name for name in estimates if name.startswith(POPULARITY)]:
        whole = [e for e in estimates.pop(name) if e.segment == EVERYONE and LEAD not in e.metric]
        estimates[found.method] += [replace(one, segment=name) for one in whole]
    found.estimates = {found.method: estimates[found.method], **dict(sorted(estimates.items()))}
    return found


@stage("scoring the lists")
def _estimates(marks: DataFrame, method: str) -> dict[str, list[Estimate]]:
    found = defaultdict(list, metrics.estimates(marks))
    for rival, leads in metrics.leads(marks, method, found).items():
        found[rival] += [replace(one, metric=LEAD + one.metric) for one in leads]
    return found


def _describe(found: Findings, one: Round, k: int) -> Mapping[str, Sequence[float]]:
    """Note concentration, exposure and samples, and return each method's SAMENESS.

    Bound: a row for each method and listed item.
    """
    if one.lists is None:
        return {}
    candidates, rank = one.candidates.select("item_id", _age().alias("age")), F.col("rank")
    counted = one.lists.groupBy("method", "item_id").agg(
        *(
            F.count_if(rank <= depth).alias(n)
            for n, depth in (("slots", k), ("top", CUT), ("lists", 1))
        )
    )
    listed = counted.join(candidates, "item_id", "left").drop("item_id").toArrow().to_pandas()
    ages = pd.Series(dict(map(tuple, candidates.groupBy("age").count().collect())), dtype=float)
    found.exposure["candidates"], size, figures = (ages / ages.sum()).to_dict(), ages.sum(), {}
    for method, rows in listed.groupby("method"):
        slots, top, lists = (
            np.sort(rows["slots"])[::-1],
            np.sort(rows["top"])[::-1],
            rows["lists"].sum(),
        )
        overlap = top @ (top - 1) / max(top.sum() * (lists - 1), 1)
        figures[method] = (overlap, top[:CUT].sum() / top.sum(), (slots > 0).sum() / size)
        if not method.startswith(POPULARITY):
            places = np.unique(np.linspace(0, len(slots) - 1, 100).astype(int))
            curve = zip((places + 1) / size, np.cumsum(slots)[places] / slots.sum(), strict=True)
            found.concentration[method] = [*curve, (1.0, 1.0)]
            found.exposure[method] = (rows.groupby("age")["slots"].sum() / slots.sum()).to_dict()
    found.samples = _samples(one.lists, one.truth, found.method)
    return figures


def _age() -> Column:
    age = F.when(F.col("age").isNull(), "undated")
    for days, name in AGES.items():
        age = age.when(F.col("age") <= days, name)
    return age.otherwise("older")


def _samples(
    lists: DataFrame, truth: DataFrame, ours: str
) -> dict[str, dict[str, list[tuple[str, bool]]]]:
    some = truth.select("query_id").distinct().orderBy(F.xxhash64("query_id")).limit(SAMPLE_LISTS)
    firsts = lists.where((F.col("rank") <= SAMPLE_LENGTH) & ~F.col("method").startswith(POPULARITY))
    true = truth.select("query_id", "item_id", F.lit(True).alias("hit")).distinct()
    rows = firsts.join(some, "query_id", "left_semi").join(true, ["query_id", "item_id"], "left")
    samples: dict[str, dict[str, list[tuple[str, bool]]]] = {}
    for row in sorted(
        rows.collect(), key=lambda r: (r["query_id"], r["method"] != ours, r["method"], r["rank"])
    ):
        shown = samples.setdefault(row["query_id"], {}).setdefault(row["method"], [])
        shown.append((row["item_id"], bool(row["hit"])))
    return samples
