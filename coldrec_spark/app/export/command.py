"""Choose who writes an export."""

from __future__ import annotations

from coldrec_spark.app import published
from coldrec_spark.app.config import Config
from coldrec_spark.app.export import plain
from coldrec_spark.app.export.request import Request
from coldrec_spark.core.log import log


def export(config: Config, request: Request) -> None:
    try:
        plain.export(config, published.plain_tables(config), request)
    except plain.NeedsSparkError as why:
        from coldrec_spark.app.export import on_spark

        log.info("Spark writes this export, since %s.", why)
        on_spark.export(config, request)
