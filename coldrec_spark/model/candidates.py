"""A block of candidates: their vectors, ready for the top-k kernel, and their facts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from coldrec_spark.kernels.operands import ANY, NO_SUCH_KEY, Candidates, Queries
from coldrec_spark.kernels.vectors import (
    Array,
    Index,
    Vectors,
    csr,
    flatten,
    keep_entries,
    no_entries,
    single,
)
from coldrec_spark.model.rules import availability
from coldrec_spark.model.rules.availability import FACTS, flags
from coldrec_spark.model.rules.filters import Values, attribute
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

    def part(self, key: int, rows: Array) -> Candidates:
        """Some rows, ready for the kernel. They are kept under the key."""
        if ("part", key) not in self._cache:
            whole = self.candidates
            prior, match, group = (
                own[rows] if len(own) else own for own in (whole.prior, whole.match, whole.group)
            )
            self._cache["part", key] = Candidates(
                self.vectors.take(rows), prior, match, group, whole.is_for_shortlists
            )
        return self._cache["part", key]  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(self.prior)

    @cached_property
    def index(self) -> Index:
        return self.indexed.index if self.indexed else Index(single(self.facts["item_id"]))

    @cached_property
    def candidates(self) -> Candidates:
        match, group = (self._codes(name)[1] for name in ("match", "group"))
        group = group if (group != ANY).any() else group[:0]
        if self.indexed:
            return self.indexed.candidates.changed(match=match, group=group)
        return Candidates(self.vectors, self.prior, match, group, self.traits is not None)

    def queries(self, rows: pa.Table, vectors: Vectors) -> Queries:
        """With the rules that the rows' `exclude`, `losses` and `match` stand for."""
        excluded, match = no_entries(rows.num_rows, len(self)), np.zeros(0, np.int32)
        if "exclude" in rows.column_names:
            offsets, ids = flatten(rows["exclude"])
            found, has_losses = self.index.find(ids), "losses" in rows.column_names
            losses = (
                flatten(rows["losses"])[1].to_numpy() if has_losses else np.ones(len(ids), "f4")
            )
            excluded = keep_entries(
                csr(losses, found, offsets, len(self)), found >= 0, found, len(self)
            )
        if "match" in rows.column_names and rows["match"].null_count < rows.num_rows:
            match = self._codes("match")[0].find(rows["match"])
            match = np.where(
                np.asarray(rows["match"].is_null()), ANY, np.where(match < 0, NO_SUCH_KEY, match)
            )
        return Queries(vectors, excluded, match.astype(np.int32))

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

    def values(self, settings: JobSettings, column: str) -> Values:
        if (key := ("values", column)) not in self._cache:
            self._cache[key] = Values.of(self.facts, settings, column)
        return self._cache[key]  # type: ignore[no-any-return]

    def meeting(
        self, settings: JobSettings, where: Mapping[str, object], only: pa.Array | None
    ) -> Array:
        found = np.full(len(self), only is None)
        if only is not None:
            found[(places := self.index.find(only))[places >= 0]] = True
        for name, wanted in where.items():
            found &= self.values(settings, attribute(name, settings)).meeting(wanted, name)
        return found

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
