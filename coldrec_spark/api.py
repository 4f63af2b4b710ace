"""The Python API: DataFrames in, DataFrames out, on the caller's own SparkSession."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Generic, Self, TypedDict, TypeVar, Unpack, cast

from pyspark.sql import DataFrame, SparkSession

from coldrec_spark.app.inputs import Inputs
from coldrec_spark.app.personal_inputs import personal_data
from coldrec_spark.core.cross_domain.model import CrossDomainModel
from coldrec_spark.core.cross_domain.settings import CrossDomainSettings
from coldrec_spark.core.errors import ColdrecError, ConfigError
from coldrec_spark.core.items.settings import ItemSettings
from coldrec_spark.core.output import Output
from coldrec_spark.core.personal.model import PersonalModel
from coldrec_spark.core.personal.settings import AudienceSettings, PersonalSettings
from coldrec_spark.core.settings import JobSettings, RuleSettings, validated
from coldrec_spark.core.stamps import Stamp
from coldrec_spark.cross_domain.job import CrossDomainJob
from coldrec_spark.engine import stack
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.features.job import Fitted
from coldrec_spark.features.lists import public_lists
from coldrec_spark.features.stored import to_frame
from coldrec_spark.items.job import ItemJob
from coldrec_spark.items.model import FittedItems
from coldrec_spark.personal.job import PersonalJob
from coldrec_spark.tables import lineage, publishing
from coldrec_spark.tables.runs import new_run_id
from coldrec_spark.tables.store import Store

S = TypeVar("S", bound=JobSettings)
M = TypeVar("M", bound=Fitted)


class _PersonalTables(TypedDict, total=False):
    catalog: DataFrame | None
    users: DataFrame | None
    sides: Mapping[str, DataFrame] | None
    user_sides: Mapping[str, DataFrame] | None
    eligible_items: DataFrame | None
    blocked: DataFrame | None
    exclusions: DataFrame | None


class _Recommender(Generic[S, M]):
    _JOB: str
    _SETTINGS: type[S]
    _load: Callable[[DataFrame], M]

    def __init__(self, spark: SparkSession, **settings: Any) -> None:
        """`settings` are the config's keys, without the inputs and the output."""
        stack.spark_minor(spark.version)
        validated(self._SETTINGS, settings)
        self._spark, self._given = spark, settings
        self._fitted: M | None = None

    @property
    def summary(self) -> dict[str, Any]:
        """What was learned: the weights, and for LCCA its correlations and convergence."""
        return dict(self._model.summary)

    def save(self, path: str) -> None:
        """Write the model as a Delta table under `path`, as a run does in its output."""
        run_id, model = new_run_id(), self._model
        stamp = Stamp(run_id, model.settings.as_of.isoformat(), model_run_id=run_id)
        rows = to_frame(self._spark, model, with_rules=True)
        publishing.save_model(Store(self._spark, Output(path=str(path))), self._JOB, rows, stamp)

    @classmethod
    def load(cls, spark: SparkSession, path: str, **settings: Any) -> Self:
        """Read what `save` or a run wrote. `settings` change those that need no new fit."""
        if fixed := sorted({*settings} & {*cls._SETTINGS.FITTED}):
            raise ConfigError(f"{', '.join(fixed)} cannot change without fitting again.")
        rows, _ = lineage.live_model(Store(spark, Output(path=str(path))), cls._JOB)
        model = cls._load(rows)  # type: ignore[misc]
        loaded = cls(spark, **{**model.settings.model_dump(exclude={"as_of"}), **settings})
        loaded._fitted = model
        return loaded

    @property
    def _model(self) -> M:
        if self._fitted is None:
            raise ColdrecError("There is no model yet: call fit or load first.")
        return self._fitted

    def _start(self, as_of: object) -> tuple[Inputs, S]:
        settings = validated(self._SETTINGS, {**self._given, **({"as_of": as_of} if as_of else {})})
        return Inputs(Engine(self._spark, settings.engine), settings.as_of), settings


class ItemRecommender(_Recommender[ItemSettings, FittedItems]):
    """Which new items belong beside this item?"""

    _JOB, _SETTINGS, _load = "items", ItemSettings, staticmethod(ItemJob.load)

    def fit(
        self,
        catalog: DataFrame,
        *,
        coviews: DataFrame | None = None,
        events: DataFrame | None = None,
        sides: Mapping[str, DataFrame] | None = None,
    ) -> Self:
        """`sides` holds, by field name, the tables of fields that are not in the catalog."""
        self._fitted = self._job(None, sides, catalog=catalog, coviews=coviews, events=events).fit()
        return self

    def recommend(
        self,
        catalog: DataFrame,
        *,
        coviews: DataFrame | None = None,
        events: DataFrame | None = None,
        sides: Mapping[str, DataFrame] | None = None,
        queries: DataFrame | None = None,
        eligible_items: DataFrame | None = None,
        blocked: DataFrame | None = None,
        exclusions: DataFrame | None = None,
        as_of: Any = None,
    ) -> DataFrame:
        """`query_id, rank, item_id, score, origin, reasons`, for today's catalog.

        Co-views or events are needed only without dates, where they say which items are new.
        """
        rules = {"eligible_items": eligible_items, "blocked": blocked, "exclusions": exclusions}
        job = self._job(
            as_of, sides, catalog=catalog, coviews=coviews, events=events, queries=queries, **rules
        )
        return public_lists(job.recommend(self._model), "query_id")

    def _job(
        self, as_of: Any, sides: Mapping[str, DataFrame] | None, **given: DataFrame | None
    ) -> ItemJob:
        if given["coviews"] is not None and given["events"] is not None:
            raise ConfigError("Give `coviews` or `events`, not both.")
        inputs, settings = self._start(as_of)
        if unknown := sorted({*(sides or {})} - {*settings.fields}):
            raise ConfigError(f"sides: {unknown} are not among the fields.")
        return ItemJob(inputs.engine, inputs.item_data(settings, given, sides or {}), settings)


class PersonalRecommender(_Recommender[PersonalSettings, PersonalModel]):
    """Which new items will this user like, and who should hear of this new item?

    Every method takes the `events`, and by name any of `catalog`, `users`, `eligible_items`,
    `blocked` and `exclusions`. `sides` and `user_sides` hold, by field name, the tables of fields
    that are not in the catalog or in `users`.
    """

    _JOB, _SETTINGS, _load = "personal", PersonalSettings, staticmethod(PersonalJob.load)

    def fit(self, events: DataFrame, **tables: Unpack[_PersonalTables]) -> Self:
        self._fitted = self._job(None, events, tables).fit()
        return self

    def recommend(
        self, events: DataFrame, *, as_of: Any = None, **tables: Unpack[_PersonalTables]
    ) -> DataFrame:
        """`user_id, rank, item_id, score, origin, reasons`, from all of today's events."""
        job = self._job(as_of, events, tables)
        return public_lists(job.lists(self._model, job.today(self._model)), "user_id")

    def audiences(
        self, events: DataFrame, *, as_of: Any = None, **tables: Unpack[_PersonalTables]
    ) -> DataFrame:
        """`item_id, rank, user_id, score, origin, reasons`, for each new item."""
        job = self._job(as_of, events, tables)
        wanted = job.settings.audiences or AudienceSettings()
        return job.audiences(self._model, job.today(self._model), wanted)

    def _job(self, as_of: Any, events: DataFrame, tables: _PersonalTables) -> PersonalJob:
        inputs, settings = self._start(as_of)
        if unknown := sorted({*tables} - {*_PersonalTables.__annotations__}):
            raise ConfigError(f"{unknown} are not among {list(_PersonalTables.__annotations__)}.")
        sides, user_sides = tables.get("sides") or {}, tables.get("user_sides") or {}
        if unknown := sorted(
            ({*sides} - {*settings.fields}) | ({*user_sides} - {*settings.user_fields})
        ):
            raise ConfigError(f"sides: {unknown} are not among the fields.")
        given = cast(dict[str, DataFrame | None], {**tables, "events": events})
        data = personal_data(inputs, settings, given, sides, user_sides)
        return PersonalJob(inputs.engine, data, settings)


class CrossDomainRecommender(_Recommender[CrossDomainSettings, CrossDomainModel]):
    """What will this user, new to a domain, like there?"""

    _JOB, _SETTINGS, _load = "cross_domain", CrossDomainSettings, staticmethod(CrossDomainJob.load)

    def fit(self, domains: Mapping[str, DataFrame]) -> Self:
        """It also fits the rating model if the target has ratings, unless `ratings.fit` is off."""
        job = self._job(None, domains, {}, with_rules=False, scoring=False)
        self._fitted = job.fit(predicts="rating" in job.data.domains[job.settings.target].columns)
        return self

    def recommend(
        self,
        domains: Mapping[str, DataFrame],
        *,
        users: DataFrame | None = None,
        catalog: DataFrame | None = None,
        eligible_items: DataFrame | None = None,
        blocked: DataFrame | None = None,
        exclusions: DataFrame | None = None,
        as_of: Any = None,
    ) -> DataFrame:
        """`user_id, rank, item_id, score, origin, reasons`, from today's ratings."""
        given = {"eligible_items": eligible_items, "blocked": blocked, "exclusions": exclusions}
        job = self._job(
            as_of, domains, {"users": users, "catalog": catalog, **given}, with_rules=True
        )
        return public_lists(job.recommend(self._model), "user_id")

    def predict(
        self, domains: Mapping[str, DataFrame], pairs: DataFrame, *, as_of: Any = None
    ) -> DataFrame:
        """`user_id, item_id, prediction` for each distinct pair."""
        job = self._job(as_of, domains, {"predict": pairs}, with_rules=False)
        assert job.data.predict is not None
        return job.predict(self._model, job.data.predict)

    def _job(
        self,
        as_of: Any,
        domains: Mapping[str, DataFrame],
        given: Mapping[str, DataFrame | None],
        with_rules: bool,
        scoring: bool = True,
    ) -> CrossDomainJob:
        inputs, settings = self._start(as_of)
        read_as = settings if with_rules else settings.model_copy(update={"rules": RuleSettings()})
        return CrossDomainJob(
            inputs.engine, inputs.cross_domain_data(read_as, given, domains, scoring), settings
        )
