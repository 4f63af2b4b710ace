"""The cross-domain job on Spark. `methods.py` holds its fitting steps."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark import columns
from coldrec_spark.engine.frames import Columns, counts, from_columns, keep, map_batches, together
from coldrec_spark.engine.topk import first_rows
from coldrec_spark.errors import ConfigError, InputError
from coldrec_spark.kernels.ratings import RatingModel
from coldrec_spark.kernels.users import Layout
from coldrec_spark.kernels.vectors import entry_rows, flatten, lookup, single, taken
from coldrec_spark.learning.cross_domain import methods
from coldrec_spark.learning.cross_domain.matrix import Matrix, counted, driver_bytes
from coldrec_spark.learning.cross_domain.predictions import fit_ratings
from coldrec_spark.learning.cross_domain.weights import (
    MIN_SHARED_USERS,
)
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.cross_domain.model import CrossDomainModel, ItemColumns
from coldrec_spark.model.events.histories import APART, QUERY_ROWS, qualified
from coldrec_spark.model.usage import cited
from coldrec_spark.pipeline import rules
from coldrec_spark.pipeline.catalog import Catalog, describe
from coldrec_spark.pipeline.job import Fitted, Job
from coldrec_spark.progress import count, stage, warn
from coldrec_spark.settings.cross_domain import CrossDomainSettings

_CORRELATIONS = (
    "pass_number int, component int, correlation double, is_final boolean, converged boolean"
)


@dataclass(frozen=True, eq=False)
class CrossDomainJob(Job[CrossDomainSettings]):
    predicts: bool = False
    """Whether to fit the rating model even without `predict`, unless the settings say otherwise."""

    def __post_init__(self) -> None:
        given, target = self.data.under("domains"), self.settings.target
        if not given or not (self.saved or (target in given and len(given) > 1)):
            raise ConfigError(f"domains must hold the target, '{target}', and a source.")
        if not {*given} <= {*self.domains}:
            raise InputError(
                f"The model was fitted on the domains {self.domains}. Scoring needs those."
            )
        if (
            "predict" in self.data.frames
            and not self.saved
            and "rating" not in given[target].columns
        ):
            raise InputError(
                f"`predict` needs ratings, and domains.{target} has no column 'rating'."
            )

    @property
    def domains(self) -> list[str]:
        """The target's last."""
        if self.saved and isinstance(self.saved.model, CrossDomainModel):
            return self.saved.model.items.domains
        return [
            *sorted({*self.data.under("domains")} - {self.settings.target}),
            self.settings.target,
        ]

    @property
    def log_names(self) -> list[str]:
        return [f"domains.{name}" for name in (self.domains[-1], *self.domains[:-1])]

    def fit(self) -> Fitted:
        settings, matrix = self.settings, self.matrix
        with stage("solving"):
            found = self.events.blocks.solve(methods.solve, matrix, settings)
        if not found["converged"]:
            warn(
                f"LCCA had not converged after {settings.lcca.max_passes} passes: raise "
                "lcca.max_passes."
            )
        if settings.method == "hybrid" and settings.hybrid.learn and not found["learned"]:
            warn(
                "There are too few shared users to learn weights from: using safe weights. "
                f"Learning needs {MIN_SHARED_USERS} or more."
            )
        predicts = (
            self.predicts and matrix.layout.is_rated[-1]
            if settings.ratings.fit is None
            else settings.ratings.fit
        )
        ratings = self.rating_model if predicts or "predict" in self.data.frames else None
        return Fitted(
            CrossDomainModel(
                settings=settings,
                scales=self.scales,
                items=matrix.items,
                layout=matrix.layout,
                ratings=ratings,
                popularity=matrix.likes,
                **found,
            )
        )

    def refresh(self, saved: Fitted) -> Fitted:
        return Fitted(replace(saved.model, settings=self.settings))

    def with_ratings(self, model: CrossDomainModel) -> CrossDomainModel:
        return replace(model, ratings=self.rating_model)

    def titles(self, ids: pa.Array) -> dict[str, str]:
        items = self.matrix.items
        names = taken(items.names, items.index.find(ids)).to_pylist()
        return {
            item: name for item, name in zip(ids.to_pylist(), names, strict=True) if name
        } | super().titles(ids)

    @cached_property
    def rating_model(self) -> RatingModel:
        matrix = self.matrix
        if not matrix.layout.is_rated[-1]:
            raise InputError(
                f"Ratings cannot be predicted: '{self.settings.target}' has no rating column."
            )
        scale = self.scales[self.log_names[0]]
        with stage("solving"):
            return self.events.blocks.solve(
                fit_ratings, matrix, np.array([scale.lowest, scale.highest]), self.settings
            )

    @cached_property
    def matrix(self) -> Matrix:
        events, settings, names = self.events, self.settings, self.domains
        with stage("row blocks"):
            table = self._item_table()
            domain, ids = np.asarray(table["domain"]), single(table["own_id"])
            own = [ids.filter(domain == at) for at in range(len(names))]
            for name in [name for name, some in zip(names, own, strict=True) if not len(some)]:
                raise InputError(
                    f"The domain '{name}' has no usable rows up to as_of: no item of it has "
                    f"{settings.min_users} users (`min_users`)."
                )
            items = ItemColumns(names, own, cited(table["own_id"], self._titles(table)))
            layout = Layout(
                items.offsets, np.array([f"domains.{name}" in self.scales for name in names])
            )
            may_lend = np.asarray(table["people"]) >= settings.min_users
            how = (items, layout, may_lend, events.totals.usual)
            matrix = Matrix(*how, *events.blocks.sum_once(counted, *how))
        for name in [
            name for name, overlap in zip(names, matrix.overlaps, strict=False) if not overlap
        ]:
            raise self._no_shared_user(name)
        count(
            {
                "users": events.totals.users,
                "shared_users": matrix.shared_users,
                "source_items": layout.sources,
                "target_items": len(own[-1]),
            }
        )
        if (needed := driver_bytes(len(ids), settings)) > (allowed := self.engine.driver_bytes):
            raise ConfigError(
                f"{len(ids):,} items with {settings.lcca.components} components need about "
                f"{needed / 2**20:,.0f} MB on the driver, and engine.driver_mb allows "
                f"{allowed / 2**20:,.0f}. Lower lcca.solved_items, max_items, lcca.components and "
                "hybrid.svd_rank, or raise engine.driver_mb."
            )
        return matrix

    def _item_table(self) -> pa.Table:
        """`domain, own_id, item_id, people` of the most used items. Bound: max_items."""
        most, is_source = self.settings.max_items, F.col("item_id").startswith(APART)
        parts = F.split("item_id", APART, 3)
        domain = (
            F.when(is_source, parts[1].cast("int") - 1)
            .otherwise(len(self.domains) - 1)
            .alias("domain")
        )
        own = F.when(is_source, parts[2]).otherwise(F.col("item_id")).alias("own_id")
        items = self.events.usage.where(F.col("raters") >= self.settings.min_users).select(
            domain, own, "item_id", "people", "raters"
        )
        if (table := items.coalesce(1).limit(min(most + 1, 2**31 - 1)).toArrow()).num_rows > most:
            # By its place within its domain, so that a small domain is kept whole.
            placed = first_rows(items, ["domain"], [F.desc("raters"), F.col("own_id")], most)
            table = placed.orderBy("rank", "domain").limit(most).toArrow()
            warn(
                f"The {items.count() - most:,} least used items are beyond max_items, and have no "
                "part in a score."
            )
        return table.sort_by([("domain", "ascending"), ("own_id", "ascending")])

    def _titles(self, table: pa.Table) -> pa.Array:
        named = {
            **self.data.under("source_catalogs"),
            self.settings.target: self.data.get("catalog"),
        }
        frames = [
            rows.select(
                F.concat(
                    F.lit(
                        qualified(self.log_names.index(f"domains.{name}"), pa.array([""]))[
                            0
                        ].as_py()
                    ),
                    "item_id",
                ),
                rules.title(rows, self.settings),
            ).toDF("item_id", "title")
            for name, rows in named.items()
            if rows is not None and self.settings.explains
        ]
        if not frames:
            return pa.nulls(table.num_rows, pa.string())
        wanted = from_columns(self.engine.spark, table, "item_id string")
        found = (
            together(*frames)
            .join(wanted, "item_id", "left_semi")
            .groupBy("item_id")
            .agg(F.min("title"))
            .toArrow()
        )
        return single(taken(found[1], lookup(table["item_id"], single(found[0]))))

    def _no_shared_user(self, source: str) -> InputError:
        names = (source, self.settings.target)
        users = [self.data.frames[f"domains.{name}"].select("user_id").distinct() for name in names]
        alike = rules.misspelt(users[0], users[1], "user_id")[2]
        hint = f" {alike:,} would match if case were ignored." if alike else ""
        samples = [
            f"\n  {name}: {', '.join(repr(row[0]) for row in ids.orderBy('user_id').take(5))}"
            for name, ids in zip(names, users, strict=True)
        ]
        return InputError(
            f"The domains '{source}' and '{names[1]}' have no shared user: the overlap of their "
            f"user_id columns is 0.{hint} Ids must be written alike in both.{''.join(samples)}"
        )

    @cached_property
    def target_usage(self) -> DataFrame:
        return self.events.usage.where(
            ~F.col("item_id").startswith(APART) & (F.col("raters") > 0)
        ).select("item_id", "users")

    @cached_property
    def catalog(self) -> Catalog:
        """A catalog says which items exist. Without one, the log and a saved model do."""
        if (items := self.data.get("catalog")) is None:
            items = self.target_usage.select("item_id")
            if self.saved and isinstance(model := self.saved.model, CrossDomainModel):
                items = items.union(
                    from_columns(
                        self.engine.spark, {"item_id": model.items.ids[-1]}, "item_id string"
                    )
                ).distinct()
        return describe(
            self.engine, self.data, self.settings, Vocabulary([], 0, []), items, None, True
        )

    def candidate_rows(self) -> DataFrame:
        return super().candidate_rows().join(self.target_usage, "item_id", "left")

    def other_tables(self) -> dict[str, DataFrame]:
        model = self.fitted.model
        assert isinstance(model, CrossDomainModel)
        rows = [
            (number, component, correlation, number == len(model.history), model.converged)
            for number, correlations in enumerate(model.history, 1)
            for component, correlation in enumerate(correlations, 1)
        ]
        values = {
            name.split()[0]: [row[at] for row in rows]
            for at, name in enumerate(_CORRELATIONS.split(", "))
        }
        tables = {
            columns.CANONICAL_CORRELATIONS: from_columns(
                self.engine.spark, values, _CORRELATIONS
            ).coalesce(1)
        }
        return tables | (
            {columns.RATING_PREDICTIONS: self.predict(self.data.frames["predict"])}
            if "predict" in self.data.frames
            else {}
        )

    def predict(self, pairs: DataFrame) -> DataFrame:
        """`user_id, item_id, prediction`: one row for each distinct pair, unknown ids too."""
        sent, model = self.sent, self.fitted.model
        assert isinstance(model, CrossDomainModel)
        if model.ratings is None:
            raise InputError("The model cannot predict ratings: fit it with ratings.fit: true.")
        asked = pairs.groupBy(F.col("user_id").alias("id")).agg(
            F.collect_set("item_id").alias("asked")
        )
        known = self.events.blocks.emit(lambda block: block.query_rows(0, 1), QUERY_ROWS).select(
            "id", "items", "ratings"
        )

        def apply(batch: pa.Table) -> Columns:
            offsets, items = flatten(batch["asked"])
            users, own = entry_rows(offsets), cast(CrossDomainModel, sent.value)
            is_new = np.diff(flatten(batch["items"])[0])[users] == 0
            return {
                "user_id": batch["id"].take(users),
                "item_id": items,
                "prediction": own.predict(batch, users, items),
                "new_user": is_new,
                "new_item": ~own.knows(items),
            }

        schema = (
            "user_id string, item_id string, prediction double, new_user boolean, new_item boolean"
        )
        with stage("predictions"):
            predicted = keep(
                map_batches(
                    asked.join(known, "id", "left").coalesce(self.query_partitions), apply, schema
                ),
                eager=False,
            )
            count(
                counts(
                    predicted,
                    **{
                        f"predictions_for_unknown_{n}s": F.count_if(f"new_{n}")
                        for n in ("user", "item")
                    },
                )
            )
        return predicted.drop("new_user", "new_item")

    def inspect(self) -> None:
        matrix, totals = self.matrix, self.events.totals
        count(
            {f"domains.{name}.users": n for name, n in zip(self.domains, matrix.users, strict=True)}
        )
        count(
            {
                "users_without_target_rows": totals.users - matrix.users[-1],
                "lists": self.query_count,
            }
        )
        count({"driver_megabytes": driver_bytes(len(matrix.likes), self.settings) >> 20})
        if (catalog := self.data.get("catalog")) is not None:
            count(
                {
                    "target_items_outside_catalog": self.target_usage.join(
                        catalog, "item_id", "left_anti"
                    ).count()
                }
            )
        super().inspect()
