"""What the Scorer asks of each job."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

import pyarrow as pa

from coldrec_spark.core.errors import InputError
from coldrec_spark.core.kernels.topk import Explainer
from coldrec_spark.core.settings import JobSettings
from coldrec_spark.scorer.rows import Cells, Period
from coldrec_spark.scorer.run import Run
from coldrec_spark.scorer.shelf import Hit, Recommendation, Shelf


class Query(NamedTuple):
    vector: Mapping[str, pa.Array]
    """The join's columns, of one row."""
    exclude: list[str]
    match: str | None
    unknown: list[str]
    duration: float = 1.0


class Job:
    """One run's encoders. It never changes, so any number of threads can use it."""

    settings: JobSettings
    shelf: Shelf
    explain: Explainer | None

    def __init__(self, run: Run) -> None:
        self.run = run
        self.names: Mapping[str, Mapping[str, str]] = run.facts.header["columns"]
        """By input: the config's `columns`."""

    def for_user(self, history: object, fields: Cells, period: Period) -> Query:
        raise InputError(f"The job '{self.run.job}' has lists for items: call for_item.")

    def for_item(self, row: Cells, as_of: date) -> Query:
        raise InputError(f"The job '{self.run.job}' has lists for users: call for_user.")

    def predict(self, history: object, ids: list[str], period: Period) -> list[float]:
        raise InputError(f"The job '{self.run.job}' predicts no ratings.")

    def candidates(self, rows: list[Cells], ids: list[str]) -> dict[str, object]:
        """The join's columns for new items, apart from `id` and those of the rules."""
        raise NotImplementedError

    def depth(self, k: int) -> int:
        return k

    def finished(self, hits: list[Hit], query: Query, k: int) -> list[Recommendation]:
        raise NotImplementedError

    def trial(self) -> Query:
        """A query to warm up with."""
        raise NotImplementedError
