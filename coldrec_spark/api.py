"""The Python API: DataFrames in, DataFrames out, on the caller's own SparkSession."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self, TypedDict, Unpack

from pyspark.sql import DataFrame, SparkSession

from coldrec_spark import columns
from coldrec_spark.engine import stack
from coldrec_spark.engine.broadcast import broadcast
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.errors import ColdrecError, ConfigError
from coldrec_spark.output import publishing, stored_frames
from coldrec_spark.output.store import Store
from coldrec_spark.pipeline.cross_domain import job as cross_domain
from coldrec_spark.pipeline.cross_domain.predictions import predictions
from coldrec_spark.pipeline.data import Inputs
from coldrec_spark.pipeline.job import Counted, Fitted, Job, Results
from coldrec_spark.pipeline.jobs import steps_of
from coldrec_spark.pipeline.personal import job as personal
from coldrec_spark.settings.arguments import RULE_TABLES, by_config_key
from coldrec_spark.settings.base import validated
from coldrec_spark.settings.cross_domain import CrossDomainSettings
from coldrec_spark.settings.items import ItemSettings
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.settings.moments import moment_text
from coldrec_spark.settings.output import Output
from coldrec_spark.settings.personal import PersonalSettings
from coldrec_spark.settings.rules import RuleSettings
from coldrec_spark.stored.stamps import Stamp
from coldrec_spark.stored.summary import new_run_id

Frames = Mapping[str, DataFrame]


class _PersonalTables(TypedDict, total=False):
    catalog: DataFrame | None
    users: DataFrame | None
    sides: Frames | None
    user_sides: Frames | None
    eligible_items: DataFrame | None
    blocked: DataFrame | None
    exclusions: DataFrame | None
    pins: DataFrame | None


class _Recommender:
    _SETTINGS: type[JobSettings]

    def __init__(self, spark: SparkSession, **settings: Any) -> None:
        """`settings` are the config's keys, without the inputs and the output."""
        stack.spark_minor(spark.version)
        validated(self._SETTINGS, settings)
        self._spark, self._given = spark, settings
        self._fitted: Fitted | None = None

    @property
    def summary(self) -> dict[str, Any]:
        """What was learned: the weights, and for LCCA its correlations and convergence."""
        return self._saved.model.summary

    def save(self, path: str) -> None:
        """Write the model as a Delta table under `path`, which must not be a run's output."""
        run_id, settings = new_run_id(), validated(self._SETTINGS, self._given)
        rows = stored_frames.model_rows(self._spark, self._saved, settings)[0]
        stamp = Stamp(run_id, moment_text(settings.moment), model_run_id=run_id)
        publishing.save_model(Store(self._spark, Output(path=str(path))), settings.JOB, rows, stamp)

    @classmethod
    def load(cls, spark: SparkSession, path: str, **settings: Any) -> Self:
        """Read what `save` or a run wrote. `settings` change those that need no new fit."""
        if fixed := sorted({*settings} & {*cls._SETTINGS.FITTED}):
            raise ConfigError(f"{', '.join(fixed)} cannot change without fitting again.")
        fitted = stored_frames.load(Store(spark, Output(path=str(path))), cls._SETTINGS.JOB).fitted
        loaded = cls(spark, **{**fitted.model.settings.model_dump(exclude={"as_of"}), **settings})
        loaded._fitted = fitted
        return loaded

    @property
    def _saved(self) -> Fitted:
        if self._fitted is None:
            raise ColdrecError("There is no model yet: call fit or load first.")
        return self._fitted

    def _counted(
        self, saved: Fitted | None, as_of: object, tables: Mapping[str, Any], **changes: Any
    ) -> Counted:
        moment = {"as_of": as_of} if as_of else {}
        settings = validated(self._SETTINGS, {**self._given, **changes, **moment})
        inputs = Inputs(Engine(self._spark, settings.engine), settings)
        job = Job(
            inputs.engine,
            inputs.data(by_config_key(tables, settings), saved is not None),
            settings,
            saved,
        )
        return steps_of(job).count(job)

    def _fit(self, tables: Mapping[str, Any]) -> Self:
        counted = self._counted(None, None, tables)
        self._fitted = steps_of(counted.job).learn(counted)
        return self

    def _results(self, as_of: object, tables: Mapping[str, Any], **changes: Any) -> Results:
        counted = self._counted(self._saved, as_of, tables, **changes)
        steps = steps_of(counted.job)
        return steps.apply(counted, steps.learn(counted))


class ItemRecommender(_Recommender):
    """Which new items belong beside this item?"""

    _SETTINGS = ItemSettings

    def fit(
        self,
        catalog: DataFrame,
        *,
        coviews: DataFrame | None = None,
        events: DataFrame | None = None,
        sides: Frames | None = None,
    ) -> Self:
        """`sides` holds, by field name, the tables of fields that are not in the catalog."""
        return self._fit({"catalog": catalog, "coviews": coviews, "events": events, "sides": sides})

    def recommend(
        self,
        catalog: DataFrame,
        *,
        coviews: DataFrame | None = None,
        events: DataFrame | None = None,
        sides: Frames | None = None,
        queries: DataFrame | None = None,
        eligible_items: DataFrame | None = None,
        blocked: DataFrame | None = None,
        exclusions: DataFrame | None = None,
        pins: DataFrame | None = None,
        as_of: Any = None,
    ) -> DataFrame:
        """`query_id, rank, item_id, score, origin, reasons`, for today's catalog.

        Without co-views or events, those of the fit count.
        """
        tables = {
            "catalog": catalog,
            "coviews": coviews,
            "events": events,
            "sides": sides,
            "queries": queries,
        }
        rules = dict(zip(RULE_TABLES, (eligible_items, blocked, exclusions, pins), strict=True))
        return self._results(as_of, tables | rules).lists


class PersonalRecommender(_Recommender):
    """Which new items will this user like, and who should hear of this new item?

    Every method takes the `events`, and by name any of `catalog`, `users`, `eligible_items`,
    `blocked`, `exclusions` and `pins`. `sides` and `user_sides` hold, by field name, the tables of
    fields that are not in the catalog or in `users`.
    """

    _SETTINGS = PersonalSettings

    def fit(self, events: DataFrame, **tables: Unpack[_PersonalTables]) -> Self:
        return self._fit(_personal(events, tables))

    def recommend(
        self, events: DataFrame, *, as_of: Any = None, **tables: Unpack[_PersonalTables]
    ) -> DataFrame:
        """`user_id, rank, item_id, score, origin, reasons`, from all of today's events."""
        return self._results(as_of, _personal(events, tables), shelves=None, audiences=None).lists

    def audiences(
        self, events: DataFrame, *, as_of: Any = None, **tables: Unpack[_PersonalTables]
    ) -> DataFrame:
        """`item_id, rank, user_id, score, origin, reasons`, for each new item."""
        counted = self._counted(self._saved, as_of, _personal(events, tables))
        return personal.audiences(counted, personal.learn(counted))

    def shelves(
        self, events: DataFrame, *, as_of: Any = None, **tables: Unpack[_PersonalTables]
    ) -> DataFrame:
        """`user_id, shelf_rank, shelf, rank, item_id, score, origin, reasons`"""
        if not self._given.get("shelves"):
            raise ConfigError("Give the setting `shelves`, as in shelves={'by': 'genre'}.")
        results = self._results(as_of, _personal(events, tables), audiences=None)
        return results.tables[columns.PERSONAL_SHELVES]


def _personal(events: DataFrame, tables: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := sorted({*tables} - {*_PersonalTables.__annotations__}):
        raise ConfigError(f"{unknown} are not among {list(_PersonalTables.__annotations__)}.")
    return {**tables, "events": events}


class CrossDomainRecommender(_Recommender):
    """What will this user, new to a domain, like there?"""

    _SETTINGS = CrossDomainSettings

    def fit(self, domains: Frames) -> Self:
        """It also fits the rating model if the target has ratings, unless `ratings.fit` is off."""
        counted = self._counted(
            None, None, {"domains": domains}, rules=RuleSettings(), attributes=()
        )
        self._fitted = cross_domain.learn(counted, predicts_if_rated=True)
        return self

    def recommend(
        self,
        domains: Frames,
        *,
        users: DataFrame | None = None,
        catalog: DataFrame | None = None,
        eligible_items: DataFrame | None = None,
        blocked: DataFrame | None = None,
        exclusions: DataFrame | None = None,
        pins: DataFrame | None = None,
        as_of: Any = None,
    ) -> DataFrame:
        """`user_id, rank, item_id, score, origin, reasons`, from today's ratings."""
        rules = dict(zip(RULE_TABLES, (eligible_items, blocked, exclusions, pins), strict=True))
        return self._results(
            as_of, {"domains": domains, "users": users, "catalog": catalog, **rules}
        ).lists

    def predict(self, domains: Frames, pairs: DataFrame, *, as_of: Any = None) -> DataFrame:
        """`user_id, item_id, prediction` for each distinct pair."""
        tables = {"domains": domains, "predict": pairs}
        counted = self._counted(self._saved, as_of, tables, rules=RuleSettings(), attributes=())
        assert counted.events
        model = broadcast(self._spark, cross_domain.learn(counted).model)
        return predictions(counted.events, model, counted.job.data.frames["predict"])
