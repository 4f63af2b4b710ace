"""The personal job: its steps in order.

A fit learns the idf and the weights. Everything that comes from events is counted anew by each
run, so that `mode: score` sees today's first events on today's new items.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core import columns
from coldrec_spark.core.content import Content
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.personal.affinities import Affinities
from coldrec_spark.core.personal.learning import Learned, Lesson
from coldrec_spark.core.personal.model import JOB, PersonalModel, Profiles, Weights, content_of
from coldrec_spark.core.personal.settings import AudienceSettings, PersonalSettings
from coldrec_spark.core.snapshot import CANDIDATE, LENDER
from coldrec_spark.core.terms import Vocabulary
from coldrec_spark.engine.frames import from_columns, keep
from coldrec_spark.engine.runtime import Engine
from coldrec_spark.engine.stages import stage
from coldrec_spark.features.content import fit_idf, vocabulary_of
from coldrec_spark.features.exploration import explore
from coldrec_spark.features.job import Results
from coldrec_spark.features.lists import JoinInputs, public_lists
from coldrec_spark.features.rules import candidate_columns
from coldrec_spark.features.similar import as_candidates, most_similar
from coldrec_spark.features.snapshot import Snapshot
from coldrec_spark.features.stored import from_frame
from coldrec_spark.personal import data as steps
from coldrec_spark.personal.audiences import audiences_of
from coldrec_spark.personal.data import Catalog, Histories, PersonalData
from coldrec_spark.personal.learning import fit_weights
from coldrec_spark.personal.ranking import best, item_vectors, user_vectors
from coldrec_spark.personal.sums import fit_co_use, fit_profiles


@dataclass(frozen=True, eq=False)
class Today:
    """A model applied to one day's inputs, up to the join."""

    affinities: Affinities
    similar: DataFrame | None
    """`item_id, similar_ids, similarities` of the candidates."""
    catalog: Catalog
    vectors: JoinInputs
    new_items: DataFrame
    """The new ones among the candidates' vectors."""


@dataclass(frozen=True)
class PersonalJob:
    engine: Engine
    data: PersonalData
    settings: PersonalSettings

    def fit(self) -> PersonalModel:
        settings, like_from = self.settings, self.like_from
        histories, catalog = self.described(like_from)
        content = self._content(catalog.terms, catalog.size) if settings.fields else None
        learned = Learned(Weights(), ())
        if settings.hybrid.learn:
            users, contents = self._with_fields(histories), (content, self._user_content)
            lesson = Lesson.of(settings)
            learned = fit_weights(self.engine, histories, users, catalog.terms, contents, lesson)
        return PersonalModel(settings, content, like_from, *learned)

    @staticmethod
    def load(rows: DataFrame) -> PersonalModel:
        return PersonalModel.of(from_frame(rows, JOB))

    def today(self, model: PersonalModel) -> Today:
        hybrid, (histories, catalog) = self.settings.hybrid, self.described(model.like_from)
        warm, most = catalog.warm, hybrid.max_items_per_user
        co_use = fit_co_use(self.engine, histories, warm, hybrid.co_used_items, most)
        profiles = self._profiles(histories, catalog)
        found = Affinities(warm, co_use, catalog.clock, self._user_content, profiles)
        similar = self._similar(catalog, model.content) if model.content else None
        return self.encoded(model, found, similar)

    def encoded(self, model: PersonalModel, found: Affinities, similar: DataFrame | None) -> Today:
        """The only step that `popularity` changes."""
        engine, settings = self.engine, self.settings
        histories, catalog = self.described(model.like_from)
        candidates = catalog.terms.where("_candidate")
        items = item_vectors(engine, candidates, similar, found.item_encoder(model, settings))
        encoder, same = found.user_encoder(model, settings), bool(settings.rules.same)
        users = user_vectors(engine, self._listed(histories), encoder, self.data.rules, same)
        if settings.audiences or settings.exploration.slots:
            users = keep(users, eager=False)
        ruled = [
            *map(F.col, ("id", "indices", "values", "prior")),
            *candidate_columns(settings.rules),
        ]
        both = JoinInputs(users, items.select(*ruled))
        return Today(found, similar, catalog, both, items.where("_new").select(*ruled))

    def lists(self, model: PersonalModel, today: Today) -> DataFrame:
        """`query_id, rank, item_id, score, prior, origin, reasons`"""
        explain = today.affinities.explainer(model, self.settings)
        lists = best(self.engine, today.vectors, self.settings, explain)
        if not self.settings.exploration.slots:
            return lists
        new = today.catalog.terms.where("_new")
        return explore(self.engine, lists, today.vectors, new, self.settings, explain).frame

    def audiences(
        self, model: PersonalModel, today: Today, settings: AudienceSettings
    ) -> DataFrame:
        """`item_id, rank, user_id, score, origin, reasons`"""
        explain = today.affinities.explainer(model, self.settings)
        users = today.vectors.queries
        return audiences_of(self.engine, today.new_items, users, settings, explain).frame

    def results(self, model: PersonalModel) -> Results:
        today = self.today(model)
        lists = public_lists(self.lists(model, today), "user_id")
        tables = {columns.PERSONAL_RECOMMENDATIONS: lists}
        if self.settings.audiences:
            tables[columns.ITEM_AUDIENCES] = self.audiences(model, today, self.settings.audiences)
        return Results(tables, today.catalog.candidates, self._snapshot(model, today))

    def _snapshot(self, model: PersonalModel, today: Today) -> Snapshot:
        (facts, beside), parts = today.affinities.stored(), {CANDIDATE: today.vectors.candidates}
        if content := model.content:
            lenders = self._lenders(today.catalog)
            parts[LENDER] = as_candidates(self.engine, lenders, content, content.safe_weights)
        return Snapshot(facts, parts, beside)

    @cached_property
    def like_from(self) -> float | None:
        """The lowest rating that is a like, or None where the events are no ratings."""
        if "rating" not in self.data.events.columns:
            return None
        given = self.settings.ratings.like_from
        return steps.lowest_like(self.data.events) if given is None else given

    def described(self, like_from: float | None) -> tuple[Histories, Catalog]:
        """Computed once: a fit and the lists after it ask for the same."""
        engine, data, own = self.engine, self.data, self.settings
        if (like_from is None) == ("rating" in data.events.columns):
            has = "has no" if like_from is not None else "now has a"
            raise InputError(f"events {has} column 'rating', unlike the model's: fit again.")
        if like_from not in self._described:
            histories = steps.gather(engine, data.events, data.rows, like_from, own.seed)
            scope = (own.as_of, own.first_new_day, own.scope == "all")
            bounds = (own.hybrid.half_life_days, own.hybrid.warm_items, own.seed)
            catalog = steps.describe(
                engine, data, histories, self.vocabulary, own.rules, *scope, *bounds
            )
            self._described[like_from] = histories, catalog
        return self._described[like_from]

    @cached_property
    def _described(self) -> dict[float | None, tuple[Histories, Catalog]]:
        return {}

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return vocabulary_of(self.settings.fields, self.settings.text, False)

    @cached_property
    def user_vocabulary(self) -> Vocabulary:
        return vocabulary_of(self.settings.user_fields, self.settings.text, False)

    @cached_property
    def user_terms(self) -> DataFrame | None:
        data, same = self.data, self.settings.rules.same
        return data.users and steps.describe_users(
            self.engine, data.users, data.user_side_tables, self.user_vocabulary, same
        )

    def _content(self, terms: DataFrame, size: int) -> Content:
        return content_of(
            self.settings.fields, self.settings.text, *fit_idf(terms, size, self.vocabulary)
        )

    @cached_property
    def _user_content(self) -> Content | None:
        """It comes from users, so each run makes its own, and no model holds it."""
        if self.user_terms is None or not self.settings.user_fields:
            return None
        fitted = fit_idf(self.user_terms, self.user_terms.count(), self.user_vocabulary)
        return content_of(self.settings.user_fields, self.settings.text, *fitted)

    def _with_fields(self, histories: Histories) -> DataFrame:
        """Every user with an event."""
        if self.user_terms is None or not self.settings.user_fields:
            return histories.frame
        return histories.frame.join(self.user_terms.drop("_all"), "user_id", "left")

    def _listed(self, histories: Histories) -> DataFrame:
        """Every user who gets a list."""
        if self.user_terms is None:
            return histories.frame.withColumn("_match", F.lit(None).cast("string"))
        users = self.user_terms.drop("_all").join(histories.frame, "user_id", "left")
        return users.repartition(self.engine.partitions)

    def _profiles(self, histories: Histories, catalog: Catalog) -> Profiles:
        if self._user_content is None:
            return Profiles.none(len(catalog.warm))
        users, sizes = self._with_fields(histories), self.settings.profiles
        most = self.settings.hybrid.max_items_per_user
        return fit_profiles(
            self.engine, histories, users, self._user_content, catalog.warm, sizes, most
        )

    @stage("similar items")
    def _similar(self, catalog: Catalog, content: Content) -> DataFrame:
        candidates, warm = catalog.terms.where("_candidate"), self._lenders(catalog)
        count = self.settings.hybrid.similar_items
        return most_similar(self.engine, candidates, warm, content, content.safe_weights, count)

    def _lenders(self, catalog: Catalog) -> DataFrame:
        warm = catalog.terms.where("_users > 0")
        if len(catalog.warm) == self.settings.hybrid.warm_items:
            ids = from_columns(self.engine.spark, {"item_id": catalog.warm.ids}, "item_id string")
            warm = warm.join(F.broadcast(ids), "item_id", "left_semi")
        return warm
