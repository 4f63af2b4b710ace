"""The Python API: DataFrames in, DataFrames out, on the caller's own SparkSession."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pyspark.sql import DataFrame, SparkSession

from coldrec_spark.app.inputs import Inputs
from coldrec_spark.core.errors import ColdrecError, ConfigError
from coldrec_spark.core.output import Output
from coldrec_spark.core.settings import validated
from coldrec_spark.core.stamps import Stamp
from coldrec_spark.cross_domain.job import CrossDomainJob
from coldrec_spark.cross_domain.model import CrossDomainModel
from coldrec_spark.cross_domain.settings import CrossDomainSettings
from coldrec_spark.engine import stack
from coldrec_spark.engine.work import Work
from coldrec_spark.items.job import ItemJob
from coldrec_spark.items.model import ItemModel
from coldrec_spark.items.settings import ItemSettings
from coldrec_spark.ranking.lists import public_lists
from coldrec_spark.tables import lineage, publishing
from coldrec_spark.tables.runs import new_run_id
from coldrec_spark.tables.store import Store


class _Recommender:
    _JOB: ClassVar[str]
    _SETTINGS: ClassVar[Any]
    _MODEL: ClassVar[Any]

    def __init__(self, spark: SparkSession, **settings: Any) -> None:
        """`settings` are the config's keys, without the inputs and the output."""
        stack.spark_minor(spark.version)
        validated(self._SETTINGS, settings)
        self._spark, self._given = spark, settings
        self._fitted: Any = None

    @property
    def summary(self) -> dict[str, Any]:
        """What was learned: the weights, and for LCCA its correlations and convergence."""
        return dict(self._model.summary)

    def save(self, path: str) -> None:
        """Write the model as a Delta table under `path`, as a run does in its output."""
        run_id, model = new_run_id(), self._model
        stamp = Stamp(run_id, model.settings.as_of.isoformat(), model_run_id=run_id)
        store = Store(self._spark, Output(path=str(path)))
        publishing.save_model(store, self._JOB, model.to_frame(self._spark), stamp)

    @classmethod
    def load(cls, spark: SparkSession, path: str, **settings: Any) -> Self:
        """Read what `save` or a run wrote. `settings` change those that need no new fit."""
        rows, _ = lineage.live_model(Store(spark, Output(path=str(path))), cls._JOB)
        model = cls._MODEL.from_frame(rows)
        if fixed := sorted({*settings} & {*model.FITTED_SETTINGS}):
            raise ConfigError(f"{', '.join(fixed)} cannot change without fitting again.")
        loaded = cls(spark, **{**model.settings.model_dump(exclude={"as_of"}), **settings})
        loaded._fitted = model
        return loaded

    @property
    def _model(self) -> Any:
        if self._fitted is None:
            raise ColdrecError("There is no model yet: call fit or load first.")
        return self._fitted

    def _start(self, as_of: Any) -> tuple[Inputs, Any]:
        settings = validated(self._SETTINGS, {**self._given, **({"as_of": as_of} if as_of else {})})
        return Inputs(Work(self._spark, settings.engine), settings.as_of), settings


class ItemRecommender(_Recommender):
    """Which new items belong beside this item?"""

    _JOB, _SETTINGS, _MODEL = "items", ItemSettings, ItemModel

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
        return ItemJob(inputs.work, inputs.item_data(settings, given, sides or {}), settings)


class CrossDomainRecommender(_Recommender):
    """What will this user, new to a domain, like there?"""

    _JOB, _SETTINGS, _MODEL = "cross_domain", CrossDomainSettings, CrossDomainModel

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
        read_as = (
            settings
            if with_rules
            else settings.model_copy(update={"rules": type(settings.rules)()})
        )
        return CrossDomainJob(
            inputs.work, inputs.cross_domain_data(read_as, given, domains, scoring), settings
        )
