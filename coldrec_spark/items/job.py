"""The item job, step by step. It takes DataFrames and returns DataFrames."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from coldrec_spark.core import columns
from coldrec_spark.core.kernels.blend import MIN_QUERIES
from coldrec_spark.core.settings import DAY, epoch
from coldrec_spark.engine.frames import keep, seeded_hash, share, totals
from coldrec_spark.engine.topk import first_rows, top_k_join
from coldrec_spark.engine.work import Work
from coldrec_spark.items import audience, catalog, coviews, reasons, sides
from coldrec_spark.items.audience import Audiences, WarmItems
from coldrec_spark.items.catalog import ItemData
from coldrec_spark.items.content import Content
from coldrec_spark.items.expansion import expand
from coldrec_spark.items.learning import Blend, learn_blend
from coldrec_spark.items.model import ItemModel
from coldrec_spark.items.neighbors import nearest_neighbors
from coldrec_spark.items.settings import ItemSettings
from coldrec_spark.items.terms import count_terms, fit_idf, vector_means
from coldrec_spark.ranking import rules
from coldrec_spark.ranking.lists import Sides, public_lists, with_origin

SCALING_SAMPLE = 2000


@dataclass(frozen=True)
class Terms:
    frame: DataFrame
    items: int
    oldest_candidate: float
    """In days. No query and candidate have coexisted for longer."""


@dataclass(frozen=True)
class ItemJob:
    work: Work
    data: ItemData
    settings: ItemSettings

    def fit(self) -> ItemModel:
        self = self._ordered(sorted(self.settings.fields))
        work, settings, terms = self.work, self.settings, self.terms()
        vocabulary = (settings.text.model_dump(exclude={"log_counts"}), self._field_kinds)
        idf, means = work.reuse(
            "idf",
            vocabulary,
            lambda: (
                fit_idf(terms.frame, terms.items, settings.text.buckets),
                vector_means(terms.frame, settings),
            ),
        )
        content = Content(settings, idf, means)
        pairs = self.pairs() if settings.method != "cosine" or self._needs_popularity else None
        neighbors = audiences = None
        if pairs is not None and settings.method != "cosine":
            neighbors = self._neighbors(pairs)
        blend = Blend(content.safe_weights, {}, power=1.0)
        if settings.method == "hybrid":
            audiences = self._audiences(pairs) if pairs is not None else None
            blend = self._blend(content, audiences)
        popularity = (
            audience.popularity(pairs) if pairs is not None and self._needs_popularity else None
        )
        audiences = audiences if blend.audience else None
        return ItemModel(settings, idf, means, blend, neighbors, audiences, popularity)

    def tables(self, model: ItemModel) -> dict[str, DataFrame]:
        """The published tables, by name."""
        self = self._ordered(model.settings.fields)
        lists = public_lists(self.recommend(model), "query_id")
        tables = {columns.ITEM_RECOMMENDATIONS: lists}
        if model.neighbors is not None:
            asked = self.queries().select("item_id")
            tables[columns.COVIEW_NEIGHBORS] = model.neighbors.join(asked, "item_id", "left_semi")
        elif self.settings.method != "cosine":
            tables[columns.COVIEW_NEIGHBORS] = self.work.spark.createDataFrame(
                [], "item_id string, rank int, neighbor_id string, distance double, hops int"
            )
        return tables

    def recommend(self, model: ItemModel) -> DataFrame:
        """`query_id, rank, item_id, score, prior, origin, reasons`"""
        self = self._ordered(model.settings.fields)
        settings, k = self.settings, self.settings.k
        both = self.sides(model)
        reranks = settings.method == "paper" and self._uses_duration
        vector_fields = " and ".join(n for n, f in settings.fields.items() if f.kind == "vector")
        explain = partial(reasons.explain, vector_fields) if settings.explains else None
        with self.work.stage("top-k join"):
            shortlist = -(-4 * k // 3) if reranks else k
            lists = top_k_join(
                self.work, both.queries, both.candidates, shortlist, settings.rules.cap, explain
            )
            fallback = columns.NEWEST if self.data.is_dated else columns.POPULAR
            lists = with_origin(lists, fallback, settings.explains)
            return keep(self._rerank(lists, model) if reranks else lists)

    def sides(self, model: ItemModel) -> Sides:
        work, settings, terms = self.work, self.settings, self.terms().frame
        content = share(work.spark, Content(settings, model.idf, model.means))
        inherited = None
        if (audiences := model.audiences) is not None:
            with work.stage("similar warm items"):
                warm, blend = self._warm(audiences), model.blend
                inherited = sides.inheritance(
                    work, terms, content, blend.similarity, audiences, warm, blend.audience
                )
        queries = self.queries()
        if model.neighbors is not None and settings.expansion.mode != "none":
            queries = expand(queries, terms, model.neighbors, settings)
        else:
            queries = queries.withColumn("_lent", F.lit(None).cast("string"))
        candidates = self.candidates()
        if model.popularity is not None:
            candidates = candidates.join(model.popularity, "item_id", "left")
        prior = F.col("_day") if model.popularity is None else F.col("coviews")

        in_the_join = settings.method == "hybrid" and self._uses_duration
        factor = [self._duration(model).alias("factor")] if in_the_join else []
        of_queries = [F.array("item_id").alias("exclude"), F.col("_lent").alias("lent"), *factor]
        of_queries += [F.col("_match").alias("match")] if settings.rules.same else []
        of_candidates = [F.coalesce(prior.cast("double"), F.lit(-1e9)).alias("prior"), *factor]
        of_candidates += rules.candidate_columns(settings.rules)
        weigh = partial(sides.vectors, inherited=inherited, explains=settings.explains)
        asked = weigh(queries, content, model.blend.content, True, of_queries)
        return Sides(
            rules.with_exclusions(asked, self.data.rules, "query_id"),
            weigh(candidates, content, model.blend.content, False, of_candidates),
        )

    def queries(self) -> DataFrame:
        """The terms of each query. One that is not in the catalog has none."""
        terms = self.terms().frame.drop("_all")
        if self.data.queries is None:
            return terms if self._all_to_all else terms.where(~F.col("_new"))
        given = self.data.queries.select("item_id").distinct()

        def look_up() -> DataFrame:
            found = keep(
                given.join(terms, "item_id", "left").repartition(self.work.partitions), False
            )
            unknown = F.count_if(F.col("_new").isNull())
            self.work.counts.update(totals(found, queries_outside_catalog=unknown))
            return found

        return self.work.reuse("queries", self._terms_key, look_up)

    def candidates(self) -> DataFrame:
        return self.terms().frame.where(self._is_candidate)

    def pairs(self) -> DataFrame | None:
        """`item_a, item_b, count`"""
        pairs, hidden = self._all_pairs(), self.data.hidden_pairs
        return (pairs and hidden and pairs.join(hidden, ["item_a", "item_b"], "left_anti")) or pairs

    def _all_pairs(self) -> DataFrame | None:
        work, data, settings = self.work, self.data, self.settings
        if (given := data.coviews) is not None:
            return work.reuse("co-views", (), lambda: coviews.from_pairs(work, given, data.catalog))
        if data.events is None:
            return None
        return work.reuse(
            "co-views",
            settings.sessions,
            lambda: coviews.from_views(work, self._views(), settings.sessions, settings.seed),
        )

    def _ordered(self, fields: Iterable[str]) -> ItemJob:
        return ItemJob(self.work, self.data, self.settings.with_fields_in(fields))

    def terms(self) -> Terms:
        return self.work.reuse("terms", self._terms_key, self._count_terms)

    def _count_terms(self) -> Terms:
        data, settings = self.data, self.settings
        items = rules.annotate(data.catalog, settings.rules, data.rules, settings.as_of)
        items = catalog.mark_new(items, data, self._coviewed(), settings)
        frame = count_terms(self.work, items, data.sides, settings)
        found = totals(
            frame,
            items=F.count("*"),
            new_items=F.count_if("_new"),
            eligible_candidates=F.count_if(self._is_candidate),
            first_day=F.min("_day"),
            first_new_day=F.min(F.when(F.col("_new"), F.col("_day"))),
        )
        first, first_new = found.pop("first_day"), found.pop("first_new_day")
        self.work.counts.update(found)
        start = first if self._all_to_all else first_new
        age = epoch(settings.as_of) // DAY - start if start is not None else -np.inf
        return Terms(frame, found["items"], age)

    def _coviewed(self) -> DataFrame | None:
        if self.data.is_dated or self.data.new_items is not None:
            return None
        if self.data.events is not None and self.data.hidden_pairs is None:
            return coviews.coviewed_items(self._views())
        pairs = self.pairs()
        return None if pairs is None else audience.popularity(pairs).select("item_id")

    def _views(self) -> DataFrame:
        events = self.data.events
        assert events is not None
        return self.work.reuse(
            "views", (), lambda: coviews.distinct_views(self.work, events, self.data.catalog)
        )

    def _neighbors(self, pairs: DataFrame) -> DataFrame:
        settings = self.settings
        by_time = settings.neighbors.per_coexistence and self.data.is_dated
        if by_time:
            for end in ("a", "b"):
                days = self.terms().frame.select(
                    F.col("item_id").alias(f"item_{end}"), F.col("_day").alias(f"day_{end}")
                )
                pairs = pairs.join(days, f"item_{end}", "inner")
            together = catalog.days_alive(F.greatest("day_a", "day_b"), settings)
            pairs = pairs.withColumn("count", F.col("count") / F.greatest(together, F.lit(1)))
        key = (settings.sessions, settings.neighbors, by_time and settings.duration.horizon_days)
        return self.work.reuse(
            "neighbours", key, lambda: nearest_neighbors(pairs, settings.neighbors)
        )

    def _audiences(self, pairs: DataFrame) -> Audiences | None:
        hybrid = self.settings.hybrid
        audiences = self.work.reuse(
            "audiences",
            (self.settings.sessions, hybrid.warm_items, hybrid.audience_size),
            lambda: audience.fit_audiences(pairs, hybrid, self.settings.seed),
        )
        return audiences if len(audiences.warm) else None

    def _warm(self, audiences: Audiences) -> WarmItems:
        key = (
            self.settings.sessions,
            self.settings.hybrid.warm_items,
            self.settings.hybrid.audience_size,
        )
        return self.work.reuse("warm items", key, lambda: audience.collect_warm(audiences))

    def _blend(self, content: Content, audiences: Audiences | None) -> Blend:
        terms = self.terms().frame.drop("_all")
        with self.work.stage("weights"):
            if audiences is not None:
                sample = audience.only_warm(terms, audiences).toArrow().sort_by("item_id")
                blend = learn_blend(content, sample, self._warm(audiences).counts)
            elif sum(map(bool, content.safe_weights.values())) > 1:
                some = terms.orderBy(seeded_hash(self.settings.seed, "item_id")).limit(
                    SCALING_SAMPLE
                )
                sample = some.toArrow().sort_by("item_id")
                blend = learn_blend(content, sample, sp.csr_matrix((sample.num_rows,) * 2))
            else:
                blend = Blend(content.safe_weights, {})
        if self.settings.hybrid.learn and not blend.learned:
            self.work.warn(
                "There are too few co-views to learn weights from: using safe weights. Learning "
                f"needs {MIN_QUERIES} older items that were viewed with the latest ones."
            )
        return blend

    def _rerank(self, lists: DataFrame, model: ItemModel) -> DataFrame:
        """The paper's last step: the shortlist's cosines times the duration."""
        for key in ("query_id", "item_id"):
            factors = self.terms().frame.select(
                F.col("item_id").alias(key), self._duration(model).alias(f"{key}_factor")
            )
            lists = lists.join(factors, key, "left")
        lists = lists.withColumn(
            "score", F.col("score") * F.least("query_id_factor", "item_id_factor")
        )
        fallback_rank = F.when(F.col("origin") != columns.FROM_MODEL, F.col("rank"))
        order = [fallback_rank.asc_nulls_first(), F.desc("score"), F.asc("item_id")]
        lists = first_rows(lists, "query_id", order, self.settings.k)
        return lists.drop("query_id_factor", "item_id_factor")

    def _duration(self, model: ItemModel) -> Column:
        duration = self.settings.duration
        power = model.blend.power if duration.power is None else duration.power
        longest = self.terms().oldest_candidate + duration.horizon_days
        return catalog.duration_factor(longest, power, self.settings)

    @property
    def _uses_duration(self) -> bool:
        return self.data.is_dated and self.settings.duration.enabled

    @property
    def _all_to_all(self) -> bool:
        if self.data.new_items is not None:
            return False
        return self.settings.scope == "all" or not (self.data.is_dated or self.data.has_behaviour)

    @property
    def _needs_popularity(self) -> bool:
        return self._all_to_all and not self.data.is_dated

    @property
    def _is_candidate(self) -> Column:
        return F.col("_eligible") & (F.col("_new") | F.lit(self._all_to_all))

    @property
    def _field_kinds(self) -> object:
        return {name: f.model_dump(exclude={"weight"}) for name, f in self.settings.fields.items()}

    @property
    def _terms_key(self) -> object:
        text = self.settings.text.model_dump(exclude={"log_counts"})
        return text, self._field_kinds, self.settings.explains
