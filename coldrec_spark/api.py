"""The Python API: DataFrames in, DataFrames out, on the caller's own SparkSession."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Generic, Self, TypedDict, TypeVar, Unpack

from pyspark.sql import DataFrame, SparkSession

from coldrec_spark import columns
from coldrec_spark.engine import stack
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.errors import ColdrecError, ConfigError
from coldrec_spark.output import publishing, stored_frames
from coldrec_spark.output.store import Store
from coldrec_spark.pipeline.cross_domain.job import CrossDomainJob
from coldrec_spark.pipeline.data import Inputs
from coldrec_spark.pipeline.items.job import ItemJob
from coldrec_spark.pipeline.job import Fitted, Job
from coldrec_spark.pipeline.personal.audiences import audiences_of
from coldrec_spark.pipeline.personal.job import PersonalJob
from coldrec_spark.settings.base import validated
from coldrec_spark.settings.cross_domain import CrossDomainSettings
from coldrec_spark.settings.items import ItemSettings
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.settings.moments import moment_text
from coldrec_spark.settings.output import Output
from coldrec_spark.settings.personal import AudienceSettings, PersonalSettings
from coldrec_spark.settings.rules import RuleSettings
from coldrec_spark.stored.stamps import Stamp
from coldrec_spark.stored.summary import new_run_id

J = TypeVar("J", bound=Job[Any])
Frames = Mapping[str, DataFrame]
_RULES = ("eligible_items", "blocked", "exclusions", "pins")
_SECTIONS = {"sides": "fields", "user_sides": "user_fields", "domains": "domains"}


class _PersonalTables(TypedDict, total=False):
    catalog: DataFrame | None
    users: DataFrame | None
    sides: Frames | None
    user_sides: Frames | None
    eligible_items: DataFrame | None
    blocked: DataFrame | None
    exclusions: DataFrame | None
    pins: DataFrame | None


class _Recommender(Generic[J]):
    _JOB: type[J]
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

    def _job(
        self, saved: Fitted | None, as_of: object, tables: Mapping[str, Any], **changes: Any
    ) -> J:
        settings = validated(
            self._SETTINGS, {**self._given, **changes, **({"as_of": as_of} if as_of else {})}
        )
        given = {
            f"rules.{n}" if n in _RULES else n: one
            for n, one in tables.items()
            if n not in _SECTIONS and one is not None
        }
        for argument, section in _SECTIONS.items():
            frames = tables.get(argument) or {}
            if unknown := sorted({*frames} - {*getattr(settings, section, frames)}):
                raise ConfigError(f"{argument}: {unknown} are not among the fields.")
            given |= {f"{section}.{name}": one for name, one in frames.items()}
        inputs = Inputs(Engine(self._spark, settings.engine), settings)
        return self._JOB(inputs.engine, inputs.data(given, saved is not None), settings, saved)


class ItemRecommender(_Recommender[ItemJob]):
    """Which new items belong beside this item?"""

    _JOB, _SETTINGS = ItemJob, ItemSettings

    def fit(
        self,
        catalog: DataFrame,
        *,
        coviews: DataFrame | None = None,
        events: DataFrame | None = None,
        sides: Frames | None = None,
    ) -> Self:
        """`sides` holds, by field name, the tables of fields that are not in the catalog."""
        self._fitted = self._job(
            None, None, {"catalog": catalog, "coviews": coviews, "events": events, "sides": sides}
        ).fitted
        return self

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
        rules = dict(zip(_RULES, (eligible_items, blocked, exclusions, pins), strict=True))
        return self._job(self._saved, as_of, tables | rules).lists


class PersonalRecommender(_Recommender[PersonalJob]):
    """Which new items will this user like, and who should hear of this new item?

    Every method takes the `events`, and by name any of `catalog`, `users`, `eligible_items`,
    `blocked`, `exclusions` and `pins`. `sides` and `user_sides` hold, by field name, the tables of
    fields that are not in the catalog or in `users`.
    """

    _JOB, _SETTINGS = PersonalJob, PersonalSettings

    def fit(self, events: DataFrame, **tables: Unpack[_PersonalTables]) -> Self:
        self._fitted = self._job(None, None, _personal(events, tables)).fitted
        return self

    def recommend(
        self, events: DataFrame, *, as_of: Any = None, **tables: Unpack[_PersonalTables]
    ) -> DataFrame:
        """`user_id, rank, item_id, score, origin, reasons`, from all of today's events."""
        return self._job(self._saved, as_of, _personal(events, tables), shelves=None).lists

    def audiences(
        self, events: DataFrame, *, as_of: Any = None, **tables: Unpack[_PersonalTables]
    ) -> DataFrame:
        """`item_id, rank, user_id, score, origin, reasons`, for each new item."""
        job = self._job(self._saved, as_of, _personal(events, tables))
        return audiences_of(job, job.settings.audiences or AudienceSettings())

    def shelves(
        self, events: DataFrame, *, as_of: Any = None, **tables: Unpack[_PersonalTables]
    ) -> DataFrame:
        """`user_id, shelf_rank, shelf, rank, item_id, score, origin, reasons`"""
        if not self._given.get("shelves"):
            raise ConfigError("Give the setting `shelves`, as in shelves={'by': 'genre'}.")
        job = self._job(self._saved, as_of, _personal(events, tables), audiences=None)
        return job.other_tables()[columns.PERSONAL_SHELVES]


def _personal(events: DataFrame, tables: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := sorted({*tables} - {*_PersonalTables.__annotations__}):
        raise ConfigError(f"{unknown} are not among {list(_PersonalTables.__annotations__)}.")
    return {**tables, "events": events}


class CrossDomainRecommender(_Recommender[CrossDomainJob]):
    """What will this user, new to a domain, like there?"""

    _JOB, _SETTINGS = CrossDomainJob, CrossDomainSettings

    def fit(self, domains: Frames) -> Self:
        """It also fits the rating model if the target has ratings, unless `ratings.fit` is off."""
        self._fitted = replace(
            self._job(None, None, {"domains": domains}, rules=RuleSettings(), attributes=()),
            predicts=True,
        ).fitted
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
        rules = dict(zip(_RULES, (eligible_items, blocked, exclusions, pins), strict=True))
        return self._job(
            self._saved, as_of, {"domains": domains, "users": users, "catalog": catalog, **rules}
        ).lists

    def predict(self, domains: Frames, pairs: DataFrame, *, as_of: Any = None) -> DataFrame:
        """`user_id, item_id, prediction` for each distinct pair."""
        job = self._job(
            self._saved,
            as_of,
            {"domains": domains, "predict": pairs},
            rules=RuleSettings(),
            attributes=(),
        )
        return job.predict(job.data.frames["predict"])
