"""A job on one day's inputs. Spark does what needs all of the data, and the model does the rest."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, Self, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark import columns
from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.broadcast import Broadcast, broadcast
from coldrec_spark.engine.frames import Columns, seeded_hash
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.topk import block_by_block
from coldrec_spark.errors import ConfigError, InputError
from coldrec_spark.kernels.vectors import Index, single
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.events.fold import Meaning
from coldrec_spark.model.events.histories import APART, EXCLUDED, LISTED, QUERY_ROWS, Histories
from coldrec_spark.model.events.ratings import RatingScale
from coldrec_spark.model.lists import LISTS, Exposure, Model, Request
from coldrec_spark.pipeline import events
from coldrec_spark.pipeline.catalog import BYTES_PER_ITEM, Catalog
from coldrec_spark.pipeline.data import Data
from coldrec_spark.pipeline.events import Events
from coldrec_spark.pipeline.rules import rule_value
from coldrec_spark.progress import stage
from coldrec_spark.settings.jobs import JobSettings

S = TypeVar("S", bound=JobSettings)
Batch = dict[str, pa.Table]
"""The rows of some queries, by the name of their table."""
EXPOSURE_SAMPLE = 20_000
BYTES_PER_PAIR = 0.02
"""In the kernel, a pair of a query and a candidate is as much work as reading this."""
BYTES_PER_ROW = 150
"""Of a list, with its reasons."""
BLOCKS_PER_TASK = 4


def list_tasks(engine: Engine, queries: int, candidates: int, k: int) -> int:
    """Enough for the work, and so many that each makes at most BLOCKS_PER_TASK blocks of lists.

    Java's serializer holds on to a task's last 100 batches, in memory that Spark does not count.
    """
    size = queries * min(k, candidates) * BYTES_PER_ROW / BLOCKS_PER_TASK
    return max(engine.tasks(queries * candidates * BYTES_PER_PAIR), engine.blocks(size))


@dataclass(frozen=True)
class Fitted:
    model: Model
    neighbors: DataFrame | None = None
    """`item_id, neighbor_ids, distances, hops`. They stay on the executors."""


@dataclass(frozen=True, eq=False)
class Job(Generic[S]):
    """Each property is computed once, at its first use."""

    engine: Engine
    data: Data
    settings: S
    saved: Fitted | None = None
    """A model to score with. Without one, the job fits its own."""

    @cached_property
    def fitted(self) -> Fitted:
        return self.fit() if self.saved is None else self.refresh(self.saved)

    def fit(self) -> Fitted:
        raise NotImplementedError

    def refresh(self, saved: Fitted) -> Fitted:
        """A saved model under today's settings, with what today's events say."""
        raise NotImplementedError

    @cached_property
    def catalog(self) -> Catalog:
        raise NotImplementedError

    def other_tables(self) -> dict[str, DataFrame]:
        """What the job publishes beside its lists."""
        return {}

    @staticmethod
    def tables_of(
        model: Model, rows: pa.Table, blocks: list[CandidateBlock], request: Request
    ) -> Batch:
        return {columns.LISTS[model.settings.JOB]: model.recommend(rows, blocks, request)}

    def remembered(self) -> list[DataFrame]:
        """For the Scorer, by `item_id`: what an item has from other inputs, and cannot bring
        itself."""
        return []

    def inspect(self) -> None:
        """For `coldrec check`: count what describes the inputs, and raise what a fit would."""
        _ = self.catalog

    def changed(
        self, fitted: Fitted | None = None, data: Data | None = None, **settings: Any
    ) -> Self:
        """Under settings, or with queries, that leave the histories and the terms as they are."""
        other = replace(
            self, data=data or self.data, settings=self.settings.model_copy(update=settings)
        )
        later = (
            "fitted",
            "sent",
            "query_rows",
            "candidates",
            "merged",
            "_loans",
            "request",
            "batches",
        )
        vars(other).update(
            {
                name: one
                for name, one in vars(self).items()
                if name not in (*later, "settings", "data")
            }
        )
        if fitted:
            vars(other)["fitted"] = replace(
                fitted, model=replace(fitted.model, settings=other.settings)
            )
        return other

    @property
    def log_names(self) -> list[str]:
        """By domain. The first holds the candidates."""
        return ["events"]

    @cached_property
    def scales(self) -> Mapping[str, RatingScale]:
        rated = {name: log for name, log in self.data.logs.items() if "rating" in log.columns}
        if self.saved is None or self.settings.KEY == "query_id":
            return events.rating_scales(rated, self.settings.ratings) if rated else {}
        for name in self.data.logs:
            if (name in rated) != (name in self.saved.model.scales) and self.data.sizes[name]:
                has = "now has a" if name in rated else "has no"
                raise InputError(f"{name} {has} column 'rating', unlike the model's: fit again.")
        return self.saved.model.scales

    @property
    def meaning(self) -> Meaning:
        scales = {
            at: self.scales[name] for at, name in enumerate(self.log_names) if name in self.scales
        }
        return Meaning(self.settings, scales, self.settings.lookback_start)

    def user_rows(self) -> list[DataFrame]:
        """What else is known of the users travels with their events, and so needs no join."""
        rows = []
        if (users := self.data.get("users")) is not None:
            match = F.coalesce(rule_value(self.settings.rules.same), F.lit(APART))
            rows.append(events.marked(users.select("user_id", match.alias("item_id")), LISTED))
        if (
            self.settings.KEY == "user_id"
            and (pairs := self.data.get("rules.exclusions")) is not None
        ):
            rows.append(events.marked(pairs.select("user_id", "item_id"), EXCLUDED))
        return rows

    @cached_property
    def events(self) -> Events:
        logs, names = self.data.logs, self.log_names
        rows = [
            events.log_rows(logs[n], at if len(names) > 1 else None)
            for at, n in enumerate(names)
            if n in logs
        ]
        size = sum(self.data.sizes.get(name, 0) for name in (*logs, "users", "rules.exclusions"))
        return Events.of(self.engine, rows + self.user_rows(), size, self.meaning)

    @property
    def query_count(self) -> int:
        return int(
            self.events.totals.listed if "users" in self.data.frames else self.events.totals.users
        )

    @cached_property
    def query_rows(self) -> DataFrame:
        """The rows from which the model makes its queries, with `id`."""
        are_listed = "users" in self.data.frames
        moment = self.settings.moment
        recovery = self.fitted.model.clock.horizon

        def rows(block: Histories) -> Columns:
            return pa.table(block.query_rows(moment, recovery)).filter(
                block.is_listed if are_listed else block.events > 0
            )

        return self.events.blocks.emit(rows, QUERY_ROWS)

    @property
    def query_partitions(self) -> int:
        return self.events.blocks.count

    @cached_property
    def sent(self) -> Broadcast[Model]:
        """Bound: that of the model."""
        return broadcast(self.engine.spark, self.fitted.model)

    def candidate_rows(self) -> DataFrame:
        return self.catalog.select("is_candidate")

    @cached_property
    def candidates(self) -> Blocks[CandidateBlock]:
        sent = self.sent
        rows = self.candidate_rows()
        count = self.engine.blocks(self.catalog.candidates * 5 * BYTES_PER_ITEM)
        with stage("candidates"):
            rows = rows.repartition(count) if count > 1 else rows.coalesce(1)
            return Blocks.of(
                self.engine, rows, count, lambda batch: sent.value.candidates(batch)
            ).kept()

    @cached_property
    def merged(self) -> list[CandidateBlock] | None:
        """All candidates as one block, or as none. Bound: engine.broadcast_mb, and else None."""
        blocks = self.candidates
        with stage("candidates"):
            is_small = blocks.count == 1 and self.engine.can_broadcast(
                self.catalog.candidates << 17
            )
            if not (is_small or self.engine.can_broadcast(blocks.size)):
                return None
            return [CandidateBlock.merged(found)] if (found := blocks.collect()) else []

    def check_fits_driver(self) -> None:
        if not self.engine.can_broadcast(size := self.catalog.candidates * BYTES_PER_ITEM):
            raise ConfigError(
                "This needs all candidates on the driver: set engine.broadcast_mb: "
                f"{(size >> 20) + 1}, or allow fewer."
            )

    def titles(self, ids: pa.Array) -> dict[str, str]:
        """Of a few items."""
        rows = self.catalog.items.where(F.col("item_id").isin(ids.to_pylist()))
        return dict(rows.select("item_id", "title").dropna().collect())  # type: ignore[arg-type]

    def in_one_block(self, what: str) -> list[CandidateBlock]:
        if self.merged is None:
            size = (self.candidates.size >> 20) + 1
            raise ConfigError(
                f"{what} need all candidates in one piece: set engine.broadcast_mb: {size}, or "
                "allow fewer."
            )
        return self.merged

    @cached_property
    def request(self) -> Request:
        """For exploration, the lists of a sample first show how exposed each item is."""
        request = Request(self.settings.k, self.settings.moment, self.data.pins)
        if not (self.settings.explored.slots and self.catalog.eligible):
            return request
        share = min(EXPOSURE_SAMPLE / max(self.query_count, 1), 1)
        name = columns.LISTS[self.settings.JOB]
        some = self._applied(
            self.query_rows.where(seeded_hash(self.settings.seed, "id") < share), request
        )
        with stage("exploration"):
            shown = self.rows_of(some, name, LISTS).groupBy("item_id").count().toArrow()
        lists = np.asarray(shown["count"]) / share
        return replace(
            request,
            exposure=Exposure(
                Index(single(shown["item_id"])), lists, lists.sum() // self.catalog.eligible
            ),
        )

    @cached_property
    def batches(self) -> Blocks[Batch]:
        rows, request, _ = self.query_rows, self.request, self.merged
        with stage("top-k join"):
            return self._applied(rows, request).kept()

    @property
    def lists(self) -> DataFrame:
        """`KEY, rank, item_id, score, origin, reasons`"""
        return self.rows_of(
            self.batches, columns.LISTS[self.settings.JOB], LISTS
        ).withColumnRenamed("id", self.settings.KEY)

    @staticmethod
    def rows_of(batches: Blocks[Batch], name: str, schema: str) -> DataFrame:
        return batches.emit(lambda batch: batch[name], schema)

    def _applied(self, rows: DataFrame, request: Request) -> Blocks[Batch]:
        engine, sent, name = self.engine, self.sent, columns.LISTS[self.settings.JOB]
        count, queries = self.query_partitions, self.query_count
        if (tasks := list_tasks(engine, queries, self.catalog.candidates, request.k)) > count:
            rows, count = rows.repartition(tasks), tasks
        if self.merged == []:
            return Blocks.of(engine, rows.limit(0), 1, dict)
        asked = broadcast(engine.spark, (self.merged or [], request))
        if self.merged is not None:
            tables = self.tables_of
            return Blocks.of(
                engine, rows, count, lambda batch: tables(sent.value, batch, *asked.value)
            )

        def search(batch: pa.Table, block: CandidateBlock) -> pa.Table:
            return sent.value.search(batch, sent.value.queries(batch), block, asked.value[1])

        def merge(batch: pa.Table, found: list[pa.Table]) -> Batch:
            return {name: sent.value.finish(batch, found, asked.value[1])}

        return block_by_block(
            Blocks.of(engine, rows, count, lambda batch: batch), self.candidates, search, merge
        )
