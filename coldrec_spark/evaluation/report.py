"""One self-contained HTML page of findings."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec

from jinja2 import Environment, PackageLoader, StrictUndefined

from coldrec_spark.core.log import log
from coldrec_spark.evaluation import words
from coldrec_spark.evaluation.findings import BASELINES, Findings


def render(findings: Sequence[Findings], as_of: str) -> str:
    if find_spec("matplotlib"):
        from coldrec_spark.evaluation.charts import charts

        drawn = [list(charts(one)) for one in findings]
    else:
        log.warning("The report has no charts: install coldrec with its `report` extra.")
        drawn = [[] for _ in findings]
    pages = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    return pages.get_template("report.html").render(
        sections=zip(findings, drawn, strict=True), as_of=as_of, baselines=BASELINES, words=words
    )
