"""A block of candidates: their vectors, ready for the top-k kernel, and their facts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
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
    spans,
)
from coldrec_spark.model.rules import availability
from coldrec_spark.model.rules.availability import FACTS, flags
from coldrec_spark.model.rules.filters import Values, attribute
from coldrec_spark.settings.jobs import JobSettings
from coldrec_spark.storable import storable


@storable
@dataclass(frozen=True, eq=False)
class CandidateBlock:
    """In id order, so that the smaller row wins a tie."""

    facts: pa.Table
    vectors: Vectors
    prior: Array
    """The order of the fallback, and of the best simple rule. It is above 0 for an item in use."""
    sources: Array = field(default_factory=lambda: np.zeros(0, np.int32))
    """For reasons, a code for each sparse entry, or none at all."""

    @staticmethod
    def of(
        items: pa.Table, vectors: Vectors, prior: Array, sources: Array | None = None
    ) -> CandidateBlock:
        codes = np.zeros(0, np.int32) if sources is None else sources
        whole = CandidateBlock(
            items.select(FACTS.names).cast(FACTS), vectors, prior.astype(np.float64), codes
        )
        return whole.take(np.asarray(pc.sort_indices(items["item_id"])).astype(np.int64))

    @staticmethod
    def merged(blocks: Sequence[CandidateBlock]) -> CandidateBlock:
        if len(blocks) == 1:
            return blocks[0]
        facts = pa.concat_tables(b.facts for b in blocks)
        vectors = Vectors.stacked([b.vectors for b in blocks])
        prior, sources = (
            np.concatenate([getattr(b, name) for b in blocks]) for name in ("prior", "sources")
        )
        return CandidateBlock.of(facts, vectors, prior, sources)

    def take(self, rows: Array) -> CandidateBlock:
        sources = (
            self.sources[spans(self.vectors.sparse.indptr, rows)[0]]
            if len(self.sources)
            else self.sources
        )
        return CandidateBlock(
            self.facts.take(rows).combine_chunks(),
            self.vectors.take(rows),
            self.prior[rows],
            sources,
        )

    def with_facts(self, facts: pa.Table) -> CandidateBlock:
        """The same items under other rules on what may be shown. It keeps the indexes."""
        other = replace(self, facts=facts)
        vars(other).update(
            {name: one for name, one in vars(self).items() if name not in ("facts", "_cache")}
        )
        return other

    def part(self, key: int, rows: Array) -> Candidates:
        """Some rows, ready for the kernel. They are kept under the key."""
        if ("part", key) not in self._cache:
            whole = self.candidates
            rules = (
                one[rows] if len(one) else one for one in (whole.prior, whole.match, whole.group)
            )
            self._cache["part", key] = Candidates(self.vectors.take(rows), *rules)
        return self._cache["part", key]  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(self.prior)

    @property
    def size(self) -> int:
        """In bytes."""
        return int(12 * self.vectors.sparse.nnz + self.vectors.dense.nbytes + self.facts.nbytes)

    @cached_property
    def index(self) -> Index:
        return Index(single(self.facts["item_id"]))

    @cached_property
    def candidates(self) -> Candidates:
        match, group = (self._codes(name)[1] for name in ("match", "group"))
        return Candidates(
            self.vectors, self.prior, match, group if (group != ANY).any() else group[:0]
        )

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

    def codes_of(self, entries: Array) -> Array:
        """The `sources` of these entries, and 0 for -1."""
        codes = np.zeros(entries.shape, np.int32)
        codes[entries >= 0] = self.sources[entries[entries >= 0]]
        return codes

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
