"""The steps that `items` and `personal` share: from a catalog and a log to the hybrid's model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from coldrec_spark.engine.blocks import Blocks
from coldrec_spark.engine.frames import counts, from_columns, seeded_hash
from coldrec_spark.engine.threads import in_background
from coldrec_spark.kernels.edges import Edges
from coldrec_spark.kernels.text import unit_hashes
from coldrec_spark.kernels.vectors import (
    Array,
    Index,
    Vectors,
    lookup,
    no_entries,
    numbers,
    single,
    taken,
)
from coldrec_spark.learning.search import Choice, Search, learn_channels, trials_and_clock, way_of
from coldrec_spark.learning.trials import MIN_QUERIES, Describe, Sample, Trial
from coldrec_spark.model.affinity import CoUse
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.model.content.vectors import Content, Words
from coldrec_spark.model.events.histories import APART
from coldrec_spark.model.hybrid import Hybrid, Trending, Weights
from coldrec_spark.model.pace import Clock
from coldrec_spark.model.usage import ItemCounts, Paces, Usage, cited
from coldrec_spark.pipeline import co_use, tf_idf
from coldrec_spark.pipeline.catalog import Catalog, describe
from coldrec_spark.pipeline.events import USAGE
from coldrec_spark.pipeline.job import Fitted, Job
from coldrec_spark.pipeline.stop_words import stop_words
from coldrec_spark.progress import count, stage, warn
from coldrec_spark.settings.jobs import ContentSettings

S = TypeVar("S", bound=ContentSettings)
H = TypeVar("H", bound=Hybrid)
# Unless the settings say how many, these many counts and entries are shared out among the items.
ALL_COUNTS, ALL_ENTRIES = 8_000_000, 4_000_000


@dataclass(frozen=True, eq=False)
class ContentJob(Job[S]):
    @property
    def most_likes(self) -> int:
        """Of a user or a basket, that pairs are counted from."""
        raise NotImplementedError

    @property
    def is_for_items(self) -> bool:
        return self.settings.KEY == "query_id"

    @property
    def takes_all(self) -> bool:
        return self.settings.scope == "all"

    @cached_property
    def usage_rows(self) -> DataFrame | None:
        """USAGE, if there is anything to count."""
        return self.events.usage if "events" in self.data.frames else None

    @cached_property
    def vocabulary(self) -> Vocabulary:
        if self.saved and (content := getattr(self.saved.model, "content", None)):
            return content.vocabulary  # type: ignore[no-any-return]
        fields = self.settings.fields if self.settings.method != "trending" else {}
        text = self.settings.text
        return Vocabulary.of(fields, text.buckets, stop_words(text))

    @cached_property
    def catalog(self) -> Catalog:
        """Without dates, an item is new until it is used: for an item page, together with
        another."""
        items, is_undated = self.data.get("catalog"), not self.data.is_dated
        usage = self.usage_rows if is_undated else None
        used = usage and usage.where(F.col("together" if self.is_for_items else "had") > 0)
        if items is None:
            assert usage is not None
            items = usage.where(~F.col("item_id").startswith(APART)).select("item_id")
        return describe(
            self.engine, self.data, self.settings, self.vocabulary, items, used, self.takes_all
        )

    @cached_property
    def known(self) -> pa.Table:
        """Some facts and the USAGE of the model's known items, by id. Bound: hybrid.warm_items.

        An item that the catalog lacks is no candidate, but it still says what its users like.
        """
        catalog, settings = self.catalog, self.settings
        usage = self.usage_rows or self.engine.spark.createDataFrame([], USAGE)
        with stage("known items"):
            rows = catalog.items.select("item_id", "title", "published", "is_new", "in_scope").join(
                usage, "item_id", "full"
            )
            is_term, users = F.col("item_id").startswith(APART), F.coalesce("people", F.lit(0))
            is_outside = F.col("in_scope").isNull() & ~is_term
            if self.data.get("events") and self.data.get("catalog"):
                count(counts(rows, events_outside_catalog=F.sum(F.when(is_outside, F.col("had")))))
            in_scope = F.coalesce("in_scope", F.lit(False))
            draw = seeded_hash(settings.seed, "item_id")
            order = [(in_scope & (users > 0)).desc(), users.desc(), in_scope.desc(), draw]
            items = rows.where(~is_term & ~(is_outside & F.lit(self.is_for_items))).orderBy(*order)
            found = [
                items.limit(settings.hybrid.warm_items).toArrow(),
                *self.known_terms(rows.where(is_term)),
            ]
        return pa.concat_tables(found).sort_by("item_id").combine_chunks()

    def known_terms(self, rows: DataFrame) -> list[pa.Table]:
        return []

    @cached_property
    def known_rows(self) -> pa.Table:
        return self.terms_of(single(self.known["item_id"]))

    def terms_of(self, ids: pa.Array) -> pa.Table:
        rows = self.catalog.items.select("item_id", *self.catalog.terms)
        with stage("known items"):
            if self.catalog.size > len(ids):
                wanted = from_columns(self.engine.spark, {"item_id": ids}, "item_id string")
                rows = rows.join(F.broadcast(wanted), "item_id", "left_semi")
            found = rows.toArrow() if self.catalog.terms else pa.table({"item_id": ids})
        return taken(found, lookup(ids, single(found["item_id"]))).combine_chunks()

    @cached_property
    def item_counts(self) -> ItemCounts:
        return ItemCounts.of(
            self.known, self.events.totals.now if "events" in self.data.frames else None
        )

    @property
    def partners(self) -> int:
        """How many each item keeps."""
        lenders = max(int((self.item_counts.users > 0).sum()), 1)
        return self.settings.hybrid.co_used_items or int(np.clip(ALL_COUNTS // lenders, 100, 5000))

    @property
    def entries(self) -> int:
        """Without fields nothing is inherited, and the counts are bounded already."""
        share = ALL_ENTRIES // max(self.catalog.in_scope, 1) if self.vocabulary.fields else 5000
        return self.settings.hybrid.entries or int(np.clip(share, 100, 5000))

    @cached_property
    def counting(self) -> co_use.Counting:
        people, settings = np.nan_to_num(numbers(self.known["people"])), self.settings
        how = (
            settings.min_users,
            self.events.totals.usual,
            self.most_likes,
            self.meaning.window or 0.0,
            self.partners,
        )
        return co_use.Counting(
            single(self.known["item_id"]), people, *how, settings.seed, self.is_for_items
        )

    @cached_property
    def graph(self) -> Blocks[Edges] | None:
        return self.counted_graph()

    def counted_graph(self) -> Blocks[Edges] | None:
        if "events" not in self.data.frames:
            return None
        counting = self.counting
        with stage("co-use"):
            return co_use.from_events(self.events, counting)

    def fit_content(self, is_hybrid: bool) -> Content:
        catalog, text = self.catalog, self.settings.text
        vocabulary = tf_idf.with_scales(catalog.items, "item_id", self.vocabulary)
        return Content.of(vocabulary, self.idf, text.log_counts, is_hybrid)

    @cached_property
    def idf(self) -> tf_idf.Idf:
        return tf_idf.fit_idf(self.catalog.items, self.catalog.size, self.settings.text.buckets)

    @cached_property
    @stage("words")
    def words(self) -> Words:
        if not (self.settings.explains and self.vocabulary.worded):
            return Words()
        return tf_idf.words_of(self.catalog.items, self.settings.text.buckets)

    @cached_property
    def shared_users(self) -> CoUse:
        """Without the content."""
        ids = single(self.known["item_id"])
        users = self.item_counts.users
        is_given = "events" not in self.data.frames
        graph, counts = self.graph, no_entries(len(ids), len(ids))
        with stage("co-use"):
            counts = (
                co_use.among(graph, ids, self.partners, users if is_given else None)
                if graph
                else counts
            )
        if not is_given:
            count({"coview_pairs": (counts.nnz - np.count_nonzero(counts.diagonal())) // 2})
        population = users.sum() / 10 if is_given else self.events.totals.likes_by_user[1:].sum()
        return CoUse(
            Vectors(np.zeros(0, int), no_entries(len(ids), 0), np.zeros((len(ids), 0), "f4")),
            counts,
            users.astype("f4"),
            float(population),
        )

    def usage(self, content: Content, clock: Clock) -> Usage:
        known = self.known
        co_used = replace(self.shared_users, content=content.vectors(self.known_rows))
        count({"warm_items": (self.item_counts.users > 0).sum()})
        busy = self.events.totals.busy if "events" in self.data.frames else 0.0
        return Usage(
            Index(single(known["item_id"])),
            cited(known["item_id"], known["title"]),
            co_used,
            Paces.of(self.item_counts, clock),
            self.entries,
            busy,
        )

    @cached_property
    @stage("sample")
    def sample(self) -> Sample:
        settings, known, has_events = self.settings, self.known, "events" in self.data.frames
        span = settings.moment - settings.first_new_moment if self.data.is_dated else 0
        return Sample(
            self.item_counts,
            1 - unit_hashes(known["item_id"], settings.seed),
            np.asarray(pc.starts_with(known["item_id"], APART)),
            np.asarray(known["in_scope"].is_valid()),
            co_use.sample(self.events, self.counting) if has_events else None,
            None if has_events else self.shared_users,
            self.meaning.window or 0.0,
            self.events.totals.step if has_events else 0,
            None if self.takes_all else span,
            self.is_for_items,
            settings.min_users,
            self.partners,
        )

    @cached_property
    def trials(self) -> tuple[str, list[Trial], Clock]:
        """The name of their kind, and the clock that they ask for."""
        return trials_and_clock(self.sample, self.settings.hybrid)

    def fit_hybrid(
        self,
        kind: type[H],
        describe: Callable[[Array], Describe],
        safe: Weights,
        durations: Callable[[Array], Array] | None = None,
        **more: Any,
    ) -> H:
        """`describe` is given which of the known items are terms."""
        rows, settings, sample = self.known_rows, self.settings.hybrid, self.sample
        start = self.fit_content(True).with_categories(rows)
        entries, first = self.entries, Choice(safe, "events" in self.data.frames)

        def learn() -> tuple[Content, Choice]:
            _, trials, clock = self.trials
            if not trials:
                return start, first
            shares = describe(sample.is_term)
            content = start.weighted(learn_channels(trials, start, rows, shares))
            vectors = content.vectors(rows)
            search = Search(trials, vectors, shares, settings, clock, entries, durations)
            return content, search.best(first)

        # Learning takes one core of the driver, and meanwhile the executors count.
        learned = in_background(self.engine.spark, learn)
        _ = self.shared_users, self.words
        with stage("learning"):
            (content, choice), (name, trials, clock) = learned(), self.trials
        if settings.learn and not trials:
            warn(
                "There is too little to learn weights from: using safe weights. Learning needs "
                f"{MIN_QUERIES} items or users whose later events can be held out."
            )
        usage = self.usage(content, clock)
        return kind(
            settings=self.settings,
            scales=self.scales,
            content=content,
            usage=usage,
            words=self.words,
            weights=choice.weights,
            way=usage.co_use.typical(way_of(choice.is_even, settings)),
            learned_from=[name] * bool(trials),
            clock=clock,
            **more,
        )

    def fit_trending(self, clock: Clock | None = None) -> Trending:
        clock = clock or self.trials[2]
        items, paces = Index(single(self.known["item_id"])), Paces.of(self.item_counts, clock)
        return Trending(
            settings=self.settings, scales=self.scales, clock=clock, items=items, paces=paces
        )

    def refresh(self, saved: Fitted) -> Fitted:
        """Where no events are given, those that the fit saw count."""
        model = replace(saved.model, settings=self.settings)
        if isinstance(model, Hybrid):
            model, usage = replace(model, words=self.words), model.usage
            if self.usage_rows:
                model = model.refitted(self.usage(model.content, model.clock), scales=self.scales)
            elif not usage.co_use.content.norms().any():
                content = model.content.vectors(self.terms_of(usage.items.ids))
                model = model.refitted(
                    replace(usage, co_use=replace(usage.co_use, content=content))
                )
        elif isinstance(model, Trending) and self.usage_rows:
            model = self.fit_trending(model.clock)
        return replace(saved, model=model)

    def remembered(self) -> list[DataFrame]:
        sides = [
            F.col(f.column).alias(f"side_{f.column}")
            for f in self.vocabulary.fields
            if f"fields.{f.table}" in self.data.frames
        ]
        return [self.catalog.items.select("item_id", *sides)] if sides else []

    def inspect(self) -> None:
        _ = self.catalog, self.usage_rows and self.shared_users
