"""A job on one day's inputs, and what its steps hand on. All of it is plain data.

Job  -- count -->  Counted  -- learn -->  Fitted  -- apply -->  Results
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import pyarrow as pa
from pyspark.sql import DataFrame

from coldrec_spark import columns
from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.model import jobs
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.cross_domain.model import CrossDomainModel
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.model.method import Model
from coldrec_spark.pipeline.catalog import Catalog
from coldrec_spark.pipeline.data import Data
from coldrec_spark.pipeline.events import Events
from coldrec_spark.settings.cross_domain import CrossDomainSettings

Batch = dict[str, pa.Table]
"""The rows of some queries, by the name of their table."""


@dataclass(frozen=True)
class Fitted:
    model: Model
    neighbors: DataFrame | None = None
    """`item_id, neighbor_ids, distances, hops`. They stay on the executors."""


@dataclass(frozen=True, eq=False)
class Job:
    engine: Engine
    data: Data
    settings: Any
    """Those of one of the three jobs."""
    saved: Fitted | None = None
    """A model to score with. Without one, the job fits its own."""

    @property
    def takes_all(self) -> bool:
        """Whether old items are candidates too."""
        if self.data.new_items is not None and self.settings.KEY == "query_id":
            return False
        return jobs.takes_all(self.settings, self.data.frames, self.data.is_dated)

    @property
    def domains(self) -> list[str]:
        """The target's last. A job of one domain has none."""
        if self.saved and isinstance(self.saved.model, CrossDomainModel):
            return self.saved.model.items.domains
        if isinstance(self.settings, CrossDomainSettings):
            return jobs.domains_of(self.settings, self.data.frames)
        return []

    @property
    def log_names(self) -> list[str]:
        return jobs.log_names(self.domains)

    def having(self, **settings: Any) -> Self:
        return replace(self, settings=self.settings.model_copy(update=settings))


@dataclass(frozen=True, eq=False)
class Counted:
    """The inputs in the form that every method starts from, and that the gates judge."""

    job: Job
    scales: Mapping[str, RatingScale]
    events: Events | None
    usage: Blocks[pa.Table] | None
    """USAGE, of the events or of the given co-views."""
    catalog: Catalog
    co_views: Blocks[Edges] | None = None
    user_fields: Vocabulary = field(default_factory=lambda: Vocabulary([], 0, []))

    @property
    def query_count(self) -> int:
        """About how many lists there will be."""
        data, catalog = self.job.data, self.catalog
        if self.job.settings.KEY == "query_id":
            return data.sizes.get(
                "queries", catalog.size - (0 if self.job.takes_all else catalog.in_scope)
            )
        assert self.events
        return int(
            self.events.totals.listed if "users" in data.frames else self.events.totals.users
        )


@dataclass(frozen=True, eq=False)
class QueryRows:
    rows: DataFrame
    """What the model makes its queries from, with `id`."""
    partitions: int
    remembered: Sequence[tuple[DataFrame, float]] = ()
    """By `item_id`, with about their bytes: what the queries have from their neighbours."""


@dataclass(frozen=True, eq=False)
class Results:
    counted: Counted
    fitted: Fitted
    candidates: Blocks[CandidateBlock]
    merged: list[CandidateBlock] | None
    """All candidates as one block, or as none. Bound: engine.broadcast_mb, and else None."""
    batches: Blocks[Batch]
    tables: Mapping[str, DataFrame]
    """What the run publishes, by name."""
    remembered: Sequence[DataFrame] = ()
    """For the Scorer, by `item_id`: what an item has from other inputs, and cannot bring itself."""

    @property
    def lists(self) -> DataFrame:
        """`KEY, rank, item_id, score, origin, reasons`"""
        return self.tables[columns.LISTS[self.counted.job.settings.JOB]]

    def beside(
        self, tables: Mapping[str, DataFrame], remembered: Sequence[DataFrame] = ()
    ) -> Results:
        return replace(
            self, tables={**self.tables, **tables}, remembered=[*self.remembered, *remembered]
        )
