"""Everything that a run counts from its catalog and its log. `mode: score` counts it anew."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.arrays import Array, Index, numbers, single
from coldrec_spark.kernels.passes import Passes
from coldrec_spark.kernels.sparse import no_entries
from coldrec_spark.learning import co_use
from coldrec_spark.learning.catalog import CatalogBlocks, Limits, known_items
from coldrec_spark.learning.log import Log
from coldrec_spark.learning.sharing import Sharing, sharing_of
from coldrec_spark.model.activity import ItemCounts
from coldrec_spark.model.citing import cited
from coldrec_spark.model.events.histories import APART
from coldrec_spark.model.personal.user_terms import field_of
from coldrec_spark.progress import count, stage, warn
from coldrec_spark.settings.items import ItemSettings
from coldrec_spark.settings.jobs import ContentSettings
from coldrec_spark.settings.personal import PersonalSettings

# Unless the settings say how many, these many counts and links are shared out among the items.
ALL_COUNTS, ALL_ENTRIES = 8_000_000, 4_000_000
FEWEST, MOST, MOST_ENTRIES = 100, 1000, 400


@dataclass(frozen=True, eq=False)
class Counts:
    """Bound: hybrid.warm_items, and profiles.max_terms."""

    settings: ContentSettings
    catalog: CatalogBlocks
    log: Log | None
    known: pa.Table
    """KNOWN_FACTS and USAGE of the known items, by id."""
    items: ItemCounts

    @property
    def ids(self) -> pa.Array:
        return single(self.known["item_id"])

    @cached_property
    def index(self) -> Index:
        return Index(self.ids)

    @cached_property
    def names(self) -> pa.Array:
        """As reasons cite them."""
        return cited(self.known["item_id"], self.known["title"])

    @cached_property
    def is_term(self) -> Array:
        return np.asarray(pc.starts_with(self.ids, APART))

    def sums(self, name: str) -> Array:
        """One of SUMS."""
        return np.asarray(np.nan_to_num(numbers(self.known[name])))

    @property
    def partners(self) -> int:
        """How many items each one keeps its shared users with."""
        settings, lenders = self.settings, int((self.items.users > 0).sum()) or 1
        own = settings.hybrid.co_used_items or int(np.clip(ALL_COUNTS // lenders, FEWEST, MOST))
        if isinstance(settings, ItemSettings):
            return max(own, settings.neighbors.k + 2)
        assert isinstance(settings, PersonalSettings)
        return max(own, settings.profiles.entries) if settings.user_fields else own

    @property
    def entries(self) -> int:
        """How many links a candidate inherits."""
        share = ALL_ENTRIES // max(self.catalog.in_scope, 1)
        return self.settings.hybrid.entries or int(np.clip(share, FEWEST, MOST_ENTRIES))

    @cached_property
    def counting(self) -> co_use.Counting:
        """The item job's counts are whole, since its neighbours' distances are made of them."""
        settings = self.settings
        is_for_items = isinstance(settings, ItemSettings)
        return co_use.Counting(
            known=self.ids,
            people=self.sums("people" if settings.person_fields else "company"),
            min_users=settings.min_users,
            most=most_likes(settings),
            limit=self.partners,
            seed=settings.seed,
            with_tail=is_for_items,
            is_damped=not is_for_items,
        )


def most_likes(settings: ContentSettings) -> int:
    """How many of a user's or a basket's likes pairs are counted from."""
    if isinstance(settings, ItemSettings):
        return settings.sessions.max_items_per_user
    assert isinstance(settings, PersonalSettings)
    return settings.hybrid.max_items_per_user


@stage("known items")
def count_items(
    settings: ContentSettings, catalog: CatalogBlocks, log: Log | None, usage: Passes | None
) -> Counts:
    known, strays = known_items(catalog, usage, Limits.of(settings))
    counts = Counts(
        settings, catalog, log, known, ItemCounts.of(known, log.totals.now if log else None)
    )
    count({"warm_items": (counts.items.users[~counts.is_term] > 0).sum()})
    if log:
        count({"events_outside_catalog": strays})
    shared = set(map(field_of, counts.ids.filter(counts.is_term).to_pylist()))
    for name in settings.person_fields:
        if name not in shared and log and log.totals.likes:
            warn(
                f"No value of the user field '{name}' is shared by {settings.min_users} users with "
                "events (`min_users`), so nothing is learned of who likes what by it. If it only "
                "identifies users, remove it."
            )
    return counts


@stage("co-use")
def count_sharing(counts: Counts, graph: Passes | None) -> Sharing:
    """Without a log, the graph holds given co-views, which are sums already."""
    ids, is_given = counts.ids, counts.log is None
    pairs = (
        co_use.among(graph, ids, counts.partners, is_given)
        if graph
        else no_entries(len(ids), len(ids))
    )
    if not is_given:
        count({"coview_pairs": (pairs.nnz - np.count_nonzero(pairs.diagonal())) // 2})
    return sharing_of(
        pairs, counts.sums("company"), counts.is_term, 0 if is_given else counts.settings.min_users
    )
