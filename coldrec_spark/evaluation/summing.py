"""From the marks and lists of every split to findings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pandas as pd
import pyarrow as pa

from coldrec_spark.errors import InputError
from coldrec_spark.evaluation import als, metrics, splits
from coldrec_spark.evaluation.baselines import BY_ALS
from coldrec_spark.evaluation.findings import (
    AGES,
    EVERYONE,
    FIRST_TIME,
    LEAD,
    NO_EVENTS,
    POPULARITY,
    SAMENESS,
    Estimate,
    Findings,
)
from coldrec_spark.evaluation.marking import Marked, Marker, Strength
from coldrec_spark.evaluation.metrics import CUT
from coldrec_spark.evaluation.protocols import Protocol
from coldrec_spark.evaluation.rivals import Rivals
from coldrec_spark.kernels.arrays import lookup, numbers, single
from coldrec_spark.model.events.histories import APART
from coldrec_spark.progress import warn
from coldrec_spark.settings.moments import DAY, duration_text

SAMPLE_LISTS = 20
SAMPLE_LENGTH = 8


def findings(whole: Protocol) -> Iterator[Findings]:
    for protocol in whole.tasks():
        asked, remark = protocol.asked, ""
        if protocol.job.settings.JOB == "cross_domain":
            among = f"{asked.sampled_items} random" if asked.sampled_items else "all"
            remark = f"; lists ranked against {among} items"
        for described, tests in protocol.tests():
            markers = (Marker(Rivals.of(split), asked) for split in tests if split)
            if found := findings_of(markers, protocol.task, described + remark):
                yield from found
                break
            warn(f"There is no true item in this test: {described}.")
        else:
            raise InputError("There is nothing to evaluate: no query or user has a true item.")


def findings_of(markers: Iterable[Marker], task: str, described: str) -> list[Findings]:
    """Sum up the marks of the lists, and those of the audiences if there are any.

    Nothing, where no truth was found.
    """
    lists, audiences, sameness, found = [], [], defaultdict(list), None
    for marker in markers:
        settings = marker.rivals.job.settings
        if found is None:
            unit = "queries" if settings.JOB == "items" else "users"
            found, strength = Findings(task, described, settings.method, unit), _strengths(marker)
            users = Findings("audiences", described, settings.method, "items")
        lists.append((marked := marker.marked(strength)).marks)
        for method, figures in _describe(found, marker, marked).items():
            sameness[method].append(figures)
        if getattr(settings, "audiences", None):
            users.headline = f"recall@{settings.audiences.k}"
            audiences.append(marker.of_audiences().marks)
    if found is None or not _estimated(found, lists, sameness):
        return []
    return [found, users] if _estimated(users, audiences, {}) else [found]


def _strengths(first: Marker) -> Strength:
    """Chosen once, on validation users from the first split's training data."""

    @cache
    def validation() -> Marker | None:
        split = splits.fold(first.rivals.job, first.asked, None)
        return Marker(Rivals.of(split), first.asked) if split else None

    @cache
    def chosen(method: str, metric: str) -> float:
        choices = als.RIDGES if metric == "RMSE" else als.CONFIDENCES
        is_tuned = method in BY_ALS and first.rivals.job.settings.JOB == "cross_domain"
        return (
            max(choices, key=partial(marker.quality, method, metric))
            if is_tuned and (marker := validation())
            else choices[0]
        )

    return chosen


def _estimated(
    found: Findings,
    by_split: Sequence[dict[str, pd.DataFrame]],
    sameness: dict[str, list[Sequence[float]]],
) -> bool:
    """A rival counts only if every split allows it."""
    by_split = [of_split for of_split in by_split if of_split]
    marks = {
        name: pd.concat(of_split[name] for of_split in by_split)
        for name in (by_split[0] if by_split else ())
        if all(name in of_split for of_split in by_split)
    }
    for name, own in marks.items():
        estimates = metrics.estimates(own)
        for metric, values in zip(SAMENESS, np.transpose(sameness.get(name, [])), strict=False):
            if len(values := values[~np.isnan(values)]):
                estimates.append(
                    Estimate(metric, EVERYONE, float(values.mean()), None, None, len(values))
                )
        if name.startswith(POPULARITY):
            found.estimates[found.method] += [
                replace(estimate, segment=name)
                for estimate in estimates
                if estimate.segment == EVERYONE
            ]
        else:
            leads = metrics.leads(marks[found.method], own) if name != found.method else []
            found.estimates[name] = estimates + [
                replace(lead, metric=LEAD + lead.metric) for lead in leads
            ]
    return bool(found.overall(found.headline))


def _describe(found: Findings, marker: Marker, marked: Marked) -> Mapping[str, Sequence[float]]:
    """Note what the last split's lists look like, and return each method's SAMENESS."""
    rivals, figures, settings = marker.rivals, {}, marker.rivals.job.settings
    found.headline, found.model = marker.headline, rivals.ours.model.summary
    found.windows += [duration_text(rivals.clock.window)] if rivals.clock else []
    days = (
        settings.moment
        - np.fmin(numbers(rivals.items["published"]), numbers(rivals.usage["first"]))
    ) / DAY
    ages = pd.Series(
        np.where(
            np.isnan(days),
            "undated",
            np.array([*AGES.values(), "older"])[np.searchsorted(list(AGES), days)],
        ),
        marker.candidates.index,
    )
    found.exposure["candidates"] = ages.value_counts(normalize=True).to_dict()
    for method, lists in marked.lists.items():
        lists = (
            lists
            if settings.JOB == "items"
            else lists[lists["query_id"].map(marker.segments) != FIRST_TIME]
        )
        slots, top, first = (
            lists["item_id"][lists["rank"] <= depth].value_counts()
            for depth in (settings.k, CUT, 1)
        )
        if not len(slots):
            continue
        is_shown = pd.Series(ages.index.isin(slots.index), ages.index)
        overlap = top @ (top - 1) / max(top.sum() * (first.sum() - 1), 1)
        figures[method] = (
            overlap,
            top[:CUT].sum() / top.sum(),
            first.max() / first.sum(),
            is_shown.mean(),
            is_shown[marker.candidates == NO_EVENTS].mean(),
        )
        if not method.startswith(POPULARITY):
            places = np.unique(np.linspace(0, len(slots) - 1, 100).astype(int))
            found.concentration[method] = [
                *zip(
                    (places + 1) / len(ages),
                    slots.cumsum().to_numpy()[places] / slots.sum(),
                    strict=True,
                ),
                (1.0, 1.0),
            ]
            found.exposure[method] = (slots.groupby(ages).sum() / slots.sum()).to_dict()
    if marked.lists:
        _sample(found, marker, marked)
    return figures


def _sample(found: Findings, marker: Marker, marked: Marked) -> None:
    rows, job, truth = marker.rivals.ours.rows, marker.rivals.job, marker.likes
    queries = pd.Series(truth["query_id"].unique()).sample(frac=1, random_state=0)
    if job.settings.JOB != "items":
        queries = queries[queries.map(marker.segments) != FIRST_TIME]
    found.samples, found.histories = {}, {}
    for query in queries[:SAMPLE_LISTS]:
        true = set(truth["item_id"][truth["query_id"] == query])
        firsts = {
            name: lists["item_id"][lists["query_id"] == query][:SAMPLE_LENGTH]
            for name, lists in marked.lists.items()
            if not name.startswith(POPULARITY)
        }
        found.samples[query] = {
            name: [(item, item in true) for item in items] for name, items in firsts.items()
        }
        if "items" in rows.column_names:
            (own,) = rows.take(lookup(pa.array([query]), single(rows["id"]))).to_pylist()
            liked = sorted(
                zip(own["strengths"] or (), own["items"] or (), strict=True), reverse=True
            )
            found.histories[query] = [
                item for strength, item in liked if strength > 0 and not item.startswith(APART * 2)
            ]
    listed = [
        item for lists in found.samples.values() for rows in lists.values() for item, _ in rows
    ]
    ids = [
        *found.samples,
        *listed,
        *(item for liked in found.histories.values() for item in liked[:SAMPLE_LENGTH]),
    ]
    found.titles = marker.rivals.titles(pa.array(sorted({*ids}), pa.string()))
