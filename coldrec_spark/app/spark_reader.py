"""What `app.published` asks of an output, through Spark."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
from pyspark.sql import functions as F

from coldrec_spark.app import jobs, titles
from coldrec_spark.app.config import Config
from coldrec_spark.tables import lineage, runs
from coldrec_spark.tables.summary import RunSummary


class SparkReader:
    def __init__(self, config: Config) -> None:
        self._config, (self._inputs, self._store) = config, jobs.start(config)

    def matching(self, table: str, column: str, values: Sequence[str]) -> pa.Table | None:
        frame = self._store.find(table)
        return frame and frame.where(F.col(column).isin(list(values))).toArrow()

    def runs(self, limit: int, run_id: str | None) -> list[RunSummary]:
        return runs.recent(self._store, limit, run_id)

    def live_run_id(self, job: str) -> str | None:
        live = lineage.live_run(self._store, job)
        return live.run_id if live else None

    def catalog_titles(self, ids: list[str]) -> dict[str, str]:
        return titles.by_id(self._config, titles.todays_catalog(self._config, self._inputs), ids)
