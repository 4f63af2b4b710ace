"""Self-contained HTML pages: of an evaluation's findings, and of live results."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from jinja2 import Environment, PackageLoader, StrictUndefined

from coldrec_spark.evaluation import words
from coldrec_spark.evaluation.findings import BASELINES, Findings
from coldrec_spark.evaluation.live import LiveResults
from coldrec_spark.log import log


def of_findings(findings: Sequence[Findings], as_of: str) -> str:
    sections = [(found, _drawn("of_findings", found)) for found in findings]
    return _page(
        "evaluation.html", sections=sections, as_of=as_of, baselines=BASELINES, words=words
    )


def of_results(results: LiveResults, span: str) -> str:
    return _page(
        "results.html",
        results=results,
        span=span,
        charts=_drawn("of_results", results),
    )


def _drawn(function: str, figures: object) -> list[tuple[str, str]]:
    """`charts` is imported only here, since it needs matplotlib."""
    if find_spec("matplotlib"):
        return list(getattr(import_module(f"{__package__}.charts"), function)(figures))
    log.warning("The report has no charts: install coldrec with its `report` extra.")
    return []


def _page(name: str, **values: object) -> str:
    pages = Environment(
        loader=PackageLoader(__package__, "pages"), autoescape=True, undefined=StrictUndefined
    )
    return pages.get_template(name).render(**values)
