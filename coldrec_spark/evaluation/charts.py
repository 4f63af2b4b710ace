"""The report's charts, as SVG images inside the page."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from coldrec_spark.evaluation.findings import AGES, BASELINES, OVERLAP, Findings
from coldrec_spark.evaluation.live import LiveResults

Chart = tuple[str, str]
_COLOURS = {
    "hybrid": "#1f5fbf", "paper": "#0a9396", "lcca": "#0a9396", "cosine": "#2e8b57",
    "sd_svd": "#2e8b57", "cd_svd": "#8e44ad", "newest": "#8e44ad", "item_means": "#b03060",
    "popularity": "#b03060", "candidates": "#222222", "trending": "#e0a000",
    "mix": "#7a4fb5", "cooccurrence": "#d9730d", "average_list": "#7fb0f0",
}  # fmt: skip


def of_results(results: LiveResults) -> Iterator[Chart]:
    axes, origins = _axes("taken up, per 1,000 rows", ""), list(results.by("origin"))
    axes.barh(
        [origin[0] for origin in origins],
        [origin[-1] for origin in origins],
        color=_colour("hybrid"),
    )
    yield _chart("Uptake by origin", axes)
    axes = _axes("rank", "taken up, per 1,000 rows")
    for origin, rows in results.uptake.sort_values("rank").groupby("origin"):
        axes.plot(rows["rank"], 1000 * rows["taken"] / rows["rows"], ".-", label=origin)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    yield _chart("Uptake by rank", axes)
    if results.waits:
        axes = _axes("first like within", "new items")
        axes.bar(
            [wait.replace(" ", "\n") for wait in results.waits],
            results.waits.values(),
            color=_colour("hybrid"),
        )
        yield _chart("How long new items waited for their first like", axes)


def of_findings(findings: Findings) -> Iterator[Chart]:
    """(caption, data URI) for each chart that the findings allow."""
    for metric in dict.fromkeys([findings.headline, *({"RMSE"} & {*findings.metrics})]):
        yield _against_baselines(findings, metric)
    if findings.headline != "RMSE" and findings.overall(OVERLAP):
        yield _trade_off(findings)
    if set(findings.exposure.get("candidates", ())) - {"undated"}:
        yield _exposure(findings)
    if findings.concentration:
        axes = _axes("share of the candidates, most shown first", "share of the list slots")
        for method, curve in findings.concentration.items():
            axes.plot(*zip((0, 0), *curve, strict=True), label=method, color=_colour(method))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        yield _chart("How concentrated the lists are. The diagonal is an even spread.", axes)
    for key, across, up, caption in (
        ("correlations", "component", "correlation", "Canonical correlations, with the ridge"),
        ("convergence", "pass", "sum of correlations", "Convergence of LCCA"),
    ):
        if isinstance(values := findings.model.get(key), list) and values:
            axes = _axes(across, up)
            axes.plot(range(1, len(values) + 1), values, ".-", color=_colour("lcca"))
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            yield _chart(caption, axes)


def _against_baselines(findings: Findings, metric: str) -> Chart:
    axes, found = _axes(metric, ""), findings.overall(metric)
    for row, (method, estimate) in enumerate(found.items()):
        errors = [
            [estimate.value - (estimate.low or estimate.value)],
            [(estimate.high or estimate.value) - estimate.value],
        ]
        axes.errorbar(
            estimate.value,
            row,
            xerr=errors,
            fmt="s" if method in BASELINES else "o",
            color=_colour(method),
            capsize=3,
        )
    axes.set_yticks(range(len(found)), list(found))
    axes.invert_yaxis()
    return _chart(f"{metric} with 95% intervals. Squares are baselines.", axes)


def _trade_off(findings: Findings) -> Chart:
    axes, ours = _axes("overlap between two lists", findings.headline), findings.method
    overlaps, scores = findings.overall(OVERLAP), findings.overall(findings.headline)
    for method in [name for name in overlaps if name in scores]:
        place = (overlaps[method].value, scores[method].value)
        shape = "s" if method in BASELINES else "o"
        axes.plot(*place, shape, label=method, color=_colour(method), markersize=7)
    if others := findings.trade_off():
        points = sorted(
            [*(point[1:] for point in others), (overlaps[ours].value, scores[ours].value)]
        )
        axes.plot(*zip(*points, strict=True), ".-", color=_colour(ours))
        for value, across, up in others:
            axes.annotate(value, (across, up), (-4, 5), textcoords="offset points", fontsize=8)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    line = f" The line is {ours} as the setting `popularity` goes from 0 to 1." if others else ""
    return _chart(f"Accuracy against sameness: up and to the left is better.{line}", axes)


def _exposure(findings: Findings) -> Chart:
    axes = _axes("age of the item", "share of the list slots")
    ages = [
        age
        for age in (*AGES.values(), "older", "undated")
        if age in findings.exposure["candidates"]
    ]
    width = 0.8 / len(findings.exposure)
    for at, (method, shares) in enumerate(findings.exposure.items()):
        places = [place - 0.4 + (at + 0.5) * width for place in range(len(ages))]
        axes.bar(
            places, [shares.get(age, 0) for age in ages], width, label=method, color=_colour(method)
        )
    axes.set_xticks(range(len(ages)), [age.replace("up to ", "up to\n") for age in ages])
    axes.tick_params("x", labelsize=8)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _chart("Exposure by item age, beside the candidates' own shares", axes)


def _colour(method: str) -> str:
    return _COLOURS.get(method, "#888888")


def _axes(across: str, up: str) -> Any:
    axes = Figure(figsize=(5.2, 3.2), layout="constrained").subplots()
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _chart(caption: str, axes: Any) -> Chart:
    if axes.get_legend_handles_labels()[1]:
        axes.figure.legend(frameon=False, fontsize=8, loc="outside right upper")
    image = io.BytesIO()
    axes.figure.savefig(image, format="svg", metadata={"Date": None})
    return caption, f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
