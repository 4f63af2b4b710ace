"""A block of candidates: their vectors, ready for the top-k kernel, and their facts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from coldrec_spark.kernels.arrays import Array, Index, entry_rows, flatten, numbers, single, spans
from coldrec_spark.kernels.operands import ANY, NO_SUCH_KEY, Candidates, Queries, no_spots
from coldrec_spark.kernels.sparse import csr, keep_entries, no_entries, selector
from coldrec_spark.kernels.vectors import Vectors
from coldrec_spark.model.cells.types import Types
from coldrec_spark.model.rules import availability
from coldrec_spark.model.rules.availability import FACTS, flags
from coldrec_spark.model.rules.distance import PLACE, item_spots, query_spots
from coldrec_spark.model.rules.filters import Dates, Filtered, Values, attribute, own_date
from coldrec_spark.model.rules.products import has_variants, products_of
from coldrec_spark.model.traits import Traits
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.storable import WithoutCaches, storable


@storable
@dataclass(frozen=True, eq=False)
class CandidateBlock(WithoutCaches):
    """In id order, so that the smaller row wins a tie."""

    facts: pa.Table
    vectors: Vectors
    prior: Array
    """The order of the fallback, and of the best simple rule. It is above 0 for an item in use."""
    traits: Traits | None = None
    """What a ranker needs, where the vectors only find a shortlist."""
    indexed: CandidateBlock | None = None
    """A block of the same items, whose indexes serve this one too."""

    def __post_init__(self) -> None:
        if self.facts.num_columns < len(FACTS):  # an earlier format stored fewer
            own = {name: self.facts[name] for name in self.facts.column_names}
            object.__setattr__(self, "facts", availability.plain_facts(own["item_id"], **own))

    @staticmethod
    def of(
        items: pa.Table, vectors: Vectors, prior: Array, traits: Traits | None = None
    ) -> CandidateBlock:
        facts = items.select(FACTS.names).cast(FACTS).combine_chunks()
        block = CandidateBlock(facts, vectors, prior.astype(np.float64), traits)
        order = np.asarray(pc.sort_indices(items["item_id"])).astype(np.int64)
        return block if (np.diff(order) > 0).all() else block.take(order)

    @staticmethod
    def merged(blocks: Sequence[CandidateBlock]) -> CandidateBlock:
        if len(blocks) == 1:
            return blocks[0]
        traits = [block.traits for block in blocks if block.traits]
        return CandidateBlock.of(
            pa.concat_tables(block.facts for block in blocks),
            Vectors.stacked([block.vectors for block in blocks]),
            np.concatenate([block.prior for block in blocks]),
            Traits.stacked(traits) if traits else None,
        )

    def take(self, rows: Array) -> CandidateBlock:
        facts, traits = (
            self.facts.take(rows).combine_chunks(),
            self.traits and self.traits.take(rows),
        )
        return CandidateBlock(facts, self.vectors.take(rows), self.prior[rows], traits)

    def with_facts(self, facts: pa.Table) -> CandidateBlock:
        """The same items under other rules. It keeps the indexes."""
        return replace(self, facts=facts, indexed=self.indexed or self)

    def ruled(self, settings: JobSettings) -> Candidates:
        """`candidates`, with their places where `rules.near` asks for them."""
        if (near := settings.rules.near) is None:
            return self.candidates
        if near not in self._cache:
            self._cache[near] = self.candidates.changed(spots=item_spots(self.facts, near))
        return self._cache[near]  # type: ignore[no-any-return]

    def part(self, settings: JobSettings, key: int, rows: Array) -> Candidates:
        """Some rows, ready for the kernel. They are kept under the key."""
        if ("part", key) not in self._cache:
            self._cache["part", key] = self.ruled(settings).take(rows)
        return self._cache["part", key]  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(self.prior)

    @cached_property
    def index(self) -> Index:
        return self.indexed.index if self.indexed else Index(single(self.facts["item_id"]))

    @cached_property
    def is_used(self) -> Array:
        return self.prior > 0

    @cached_property
    def is_new(self) -> Array:
        return flags(self.facts["is_new"])

    @cached_property
    def candidates(self) -> Candidates:
        match, group = (self._codes(name)[1] for name in ("match", "group"))
        group = group if (group != ANY).any() else group[:0]
        product = np.zeros(0, np.int32)
        if self._has_variants:
            members = self._products[1]
            product = np.empty(len(self), np.int32)
            product[members.indices] = entry_rows(members.indptr)
            product[np.diff(members.indptr)[product] == 1] = ANY
        if self.indexed:
            return self.indexed.candidates.changed(match=match, group=group, product=product)
        found = Candidates(self.vectors, self.prior, match, group, product=product)
        if self.traits is None:
            return found
        return replace(found, is_for_shortlists=True, frequent_keys=self.traits.frequent_keys)

    def losses(self, offsets: Array, products: pa.Array, shares: Array) -> sp.csr_matrix:
        """Queries x candidates, from each query's products and the shares that they lose."""
        index, members = self._products if self._has_variants else (self.index, None)
        found = index.find(products)
        own = keep_entries(csr(shares, found, offsets, len(index)), found >= 0, found, len(index))
        if members is None:
            return own
        entries, ends = spans(members.indptr, own.indices)
        shares = np.repeat(own.data, np.diff(ends))
        return csr(shares, members.indices[entries], ends[own.indptr], len(self))

    def queries(self, rows: pa.Table, vectors: Vectors) -> Queries:
        """Give the queries the rules of the rows' `exclude`, `losses`, `match` and PLACE."""
        names, match = rows.column_names, np.zeros(0, np.int32)
        if "exclude" not in names:
            excluded = no_entries(rows.num_rows, len(self))
        else:
            offsets, ids = flatten(rows["exclude"])
            shares = np.ones(len(ids), np.float32)
            if "losses" in names:
                shares = flatten(rows["losses"])[1].to_numpy()
            excluded = self.losses(offsets, ids, shares)
        if "match" in names and rows["match"].null_count < rows.num_rows:
            match = self._codes("match")[0].find(rows["match"])
            match = np.where(
                np.asarray(rows["match"].is_null()), ANY, np.where(match < 0, NO_SUCH_KEY, match)
            )
        has_places = PLACE[0] in names and rows[PLACE[0]].null_count < rows.num_rows
        spots = query_spots(rows) if has_places else no_spots()
        return Queries(vectors, excluded, match.astype(np.int32), spots)

    def available(self, settings: JobSettings, moment: float) -> tuple[Array, Array | None]:
        """Which may be shown, and the kernel's `scale`, which is None where it changes nothing."""
        period = int(np.searchsorted(self._changes(settings), moment, "right"))
        boosts = settings.rules.boosts
        if (known := self._cache.get("available", (None,)))[0] != period:
            shown = availability.may_be_shown(self.facts, moment)
            scale = availability.boosted(self.facts, boosts, moment) * (
                shown & flags(self.facts["in_scope"])
            )
            known = self._cache["available"] = (
                period,
                shown,
                None if (scale == 1).all() else scale,
            )
        return known[1], known[2]

    def values(self, settings: JobSettings, column: str, types: Types) -> Values:
        if (key := ("values", column)) not in self._cache:
            self._cache[key] = Values.of(self.facts, settings, column, types)
        return self._cache[key]  # type: ignore[no-any-return]

    def meeting(
        self,
        settings: JobSettings,
        where: Mapping[str, object],
        only: pa.Array | None,
        types: Types,
    ) -> Array:
        found = np.full(len(self), only is None)
        if only is not None:
            found[(places := self.index.find(only))[places >= 0]] = True
        for name, wanted in where.items():
            column: Filtered
            if own := own_date(name, wanted):
                column = Dates(numbers(self.facts[own]), settings.timezone)
            else:
                column = self.values(settings, attribute(name, settings), types)
            found &= column.meeting(wanted, name)
        return found

    @cached_property
    def _has_variants(self) -> bool:
        return has_variants(self.facts)

    @cached_property
    def _products(self) -> tuple[Index, sp.csr_matrix]:
        """The products, and the rows of each."""
        encoded = pc.dictionary_encode(products_of(self.facts))
        index = Index(encoded.dictionary)
        return index, selector(np.asarray(encoded.indices), len(index)).T.tocsr()

    @cached_property
    def _cache(self) -> dict[Any, Any]:
        return {}

    def _changes(self, settings: JobSettings) -> Array:
        if "changes" not in self._cache:
            self._cache["changes"] = availability.changes(self.facts, settings.rules.boosts)
        return self._cache["changes"]  # type: ignore[no-any-return]

    def _codes(self, name: str) -> tuple[Index, Array]:
        if name not in self._cache:
            encoded = pc.dictionary_encode(single(self.facts[name]))
            self._cache[name] = (
                Index(encoded.dictionary),
                np.array(encoded.indices.fill_null(ANY), np.int32),
            )
        return self._cache[name]  # type: ignore[no-any-return]
