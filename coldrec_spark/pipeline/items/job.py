"""The item job on Spark. Each method is a few lines, one for a step."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark import columns
from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.frames import counts, keep
from coldrec_spark.engine.paths import NEIGHBORS
from coldrec_spark.errors import ConfigError
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.kernels.vectors import Index, single
from coldrec_spark.model.events.fold import Meaning
from coldrec_spark.model.items.methods import (
    Cosine,
    ItemHybrid,
    coexistence,
    describing,
    safe_weights,
)
from coldrec_spark.model.lists import Model
from coldrec_spark.pipeline import co_use
from coldrec_spark.pipeline.catalog import BYTES_PER_ITEM
from coldrec_spark.pipeline.content_job import ContentJob
from coldrec_spark.pipeline.items import expansion
from coldrec_spark.pipeline.items.neighbors import nearest_neighbors, one_by_one
from coldrec_spark.pipeline.job import Fitted
from coldrec_spark.progress import count
from coldrec_spark.settings.items import ItemSettings


@dataclass(frozen=True, eq=False)
class ItemJob(ContentJob[ItemSettings]):
    def __post_init__(self) -> None:
        if {"coviews", "events"} <= {*self.data.frames}:
            raise ConfigError("Give `coviews` or `events`, not both.")

    def fit(self) -> Fitted:
        methods = {
            "cosine": self.fit_cosine,
            "paper": self.fit_cosine,
            "hybrid": self.fit_item_hybrid,
            "trending": self.fit_trending,
        }
        model: Model = methods[self.settings.method]()  # type: ignore[operator]
        graph = self.graph if self.settings.method in ("paper", "hybrid") else None
        return Fitted(
            model, nearest_neighbors(graph, self.catalog.items, self.settings) if graph else None
        )

    def fit_cosine(self) -> Cosine:
        ids, users = pa.array([], pa.string()), np.zeros(0)
        if self.takes_all and not self.data.is_dated and self.usage_rows:
            ids = single(self.known["item_id"])
            users = np.nan_to_num(np.asarray(self.known["people"], float))
        first = self.catalog.first_published
        return Cosine(
            settings=self.settings,
            scales=self.scales,
            content=self.fit_content(False),
            words=self.words,
            first_published=first,
            items=Index(ids),
            users=users,
        )

    def fit_item_hybrid(self) -> ItemHybrid:
        first, settings = self.catalog.first_published, self.settings
        safe = safe_weights("events" in self.data.frames)
        durations = (
            partial(_durations, settings)
            if first is not None and settings.duration.enabled
            else None
        )
        return self.fit_hybrid(
            ItemHybrid, describing(settings), safe, durations, first_published=first
        )

    def refresh(self, saved: Fitted) -> Fitted:
        fitted = super().refresh(saved)
        if isinstance(model := fitted.model, Cosine | ItemHybrid):
            model = replace(model, first_published=self.catalog.first_published, words=self.words)
        return replace(fitted, model=model)

    @property
    def takes_all(self) -> bool:
        has_no_newness = not (self.data.is_dated or {"events", "coviews"} & {*self.data.frames})
        return self.data.new_items is None and (self.settings.scope == "all" or has_no_newness)

    @property
    def most_likes(self) -> int:
        return self.settings.sessions.max_items_per_user

    @property
    def meaning(self) -> Meaning:
        hours = self.settings.sessions.window_hours
        return replace(super().meaning, window=hours and hours * 3600)

    @property
    def partners(self) -> int:
        return max(super().partners, self.settings.neighbors.k + 2)

    @cached_property
    def usage_rows(self) -> DataFrame | None:
        if "coviews" not in self.data.frames:
            return self.events.usage if "events" in self.data.frames else None
        assert self.graph
        return co_use.usage_of(self.graph)

    @cached_property
    def graph(self) -> Blocks[Edges] | None:
        data = self.data
        if (pairs := data.get("coviews")) is not None:
            graph = co_use.from_pairs(
                self.engine,
                pairs,
                data.sizes["coviews"],
                data.frames["catalog"],
                data.sizes["catalog"],
            )
        elif not (graph := self.counted_graph()):  # type: ignore[assignment]
            return None
        return graph if data.hidden_pairs is None else graph.map(Edges.without, data.hidden_pairs)

    @cached_property
    def query_items(self) -> DataFrame:
        """The facts and terms of each query. One that is not in the catalog has none."""
        if (given := self.data.get("queries")) is None:
            return self.catalog.select("true" if self.takes_all else "NOT is_new")
        found = given.select("item_id").distinct().join(self.catalog.select(), "item_id", "left")
        found = keep(found.coalesce(self.query_partitions), eager=False)
        count(counts(found, queries_outside_catalog=F.count_if(F.col("is_new").isNull())))
        return found

    @property
    def query_count(self) -> int:
        return self.data.sizes.get(
            "queries", self.catalog.size - self.catalog.in_scope * (not self.takes_all)
        )

    @property
    def query_partitions(self) -> int:
        return self.engine.tasks(self.query_count * BYTES_PER_ITEM)

    @cached_property
    def query_rows(self) -> DataFrame:
        rows = self.query_items.select("item_id", "published", "match", *self.catalog.terms)
        for more, size in [*self._from_neighbors, *self._exclusions]:
            rows = rows.join(self.engine.small_side(more, size), "item_id", "left")
        others = [F.coalesce("excluded", F.array())] if "excluded" in rows.columns else []
        rows = rows.withColumn("exclude", F.concat(F.array("item_id"), *others)).drop("excluded")
        return rows.withColumnRenamed("item_id", "id")

    @property
    def _from_neighbors(self) -> list[tuple[DataFrame, float]]:
        """What queries have from their neighbours, with about its bytes."""
        settings, catalog, mode = self.settings, self.catalog, self.settings.expansion.mode
        found: list[tuple[DataFrame, float]] = []
        if (neighbors := self.fitted.neighbors) is None:
            return found
        if mode == "blend":
            found.append((self._loans, catalog.size * BYTES_PER_ITEM))
        elif mode == "fill" and (catalog.with_gaps or "queries" in self.data.frames):
            found.append((self._loans, catalog.with_gaps * BYTES_PER_ITEM))
        has_tail = settings.hybrid.long_tail and catalog.size > settings.hybrid.warm_items
        if settings.method == "hybrid" and has_tail:
            size = catalog.size * settings.neighbors.k * 12
            found.append((neighbors.select("item_id", "neighbor_ids"), size))
        return found

    @property
    def _exclusions(self) -> list[tuple[DataFrame, float]]:
        if (pairs := self.data.get("rules.exclusions")) is None:
            return []
        by_query = pairs.groupBy(F.col("query_id").alias("item_id")).agg(
            F.collect_set("item_id").alias("excluded")
        )
        return [(by_query, self.data.sizes["rules.exclusions"] * 50)]

    @cached_property
    def _loans(self) -> DataFrame:
        assert self.fitted.neighbors is not None
        lent = expansion.loans(
            self.query_items,
            self.catalog.items,
            self.fitted.neighbors,
            self.vocabulary,
            self.settings.expansion,
        )
        return keep(lent, eager=False)

    def remembered(self) -> list[DataFrame]:
        return [*super().remembered(), *(frame for frame, _ in self._from_neighbors)]

    def other_tables(self) -> dict[str, DataFrame]:
        if self.settings.method not in ("paper", "hybrid"):
            return {}
        neighbors = self.fitted.neighbors or self.engine.spark.createDataFrame([], NEIGHBORS)
        queries = self.query_items.select("item_id")
        return {
            columns.COVIEW_NEIGHBORS: one_by_one(
                neighbors.join(queries, "item_id", "left_semi").coalesce(self.query_partitions)
            )
        }

    def inspect(self) -> None:
        super().inspect()
        count(
            {
                "old_items": self.catalog.size - self.catalog.in_scope * (not self.takes_all),
                "queries": self.query_items.count(),
            }
        )


def _durations(settings: ItemSettings, published: np.ndarray) -> np.ndarray:
    return coexistence(settings, np.nanmin(published, initial=settings.moment), published)
