"""All that a Scorer's answer reads, and how added items change it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from coldrec_spark.kernels.arrays import lookup, single, taken
from coldrec_spark.model.candidates import CandidateBlock
from coldrec_spark.model.cross_domain.model import CrossDomainModel
from coldrec_spark.model.method import Model
from coldrec_spark.model.request import Request
from coldrec_spark.model.rules.availability import flags
from coldrec_spark.model.rules.products import Products
from coldrec_spark.model.search import Search
from coldrec_spark.model.variants import candidates_of, queries_of
from coldrec_spark.scorer.batches import Batches
from coldrec_spark.scorer.likes import LikeReader
from coldrec_spark.scorer.live import LivePaces
from coldrec_spark.scorer.observations import Observations
from coldrec_spark.scorer.rows import Cells
from coldrec_spark.stored.live_run import LiveRun


@dataclass(frozen=True)
class State:
    """It is replaced whole, and never changed."""

    batches: Batches
    model: Model
    blocks: list[CandidateBlock]
    """The run's candidates, and after them the added items."""
    products: Products
    reader: LikeReader
    paces: LivePaces
    added: Mapping[str, Cells] = field(default_factory=dict)
    added_rows: pa.Table | None = None

    @staticmethod
    def of(run: LiveRun, observations: Observations) -> State:
        model, batches, log = run.snapshot.model, Batches(run), "events"
        if isinstance(model, CrossDomainModel):
            log = f"domains.{model.items.domains[-1]}"
        reader = LikeReader(model.settings, batches.layout(log), model.scales.get(log))
        return State(
            batches, model, run.blocks, Products(run.facts), reader, LivePaces(run, observations)
        )

    @property
    def run(self) -> LiveRun:
        return self.batches.run

    def searches(self, rows: pa.Table, request: Request) -> list[Search]:
        """One for each block."""
        if not self.blocks:
            return []
        vectors, tilts = queries_of(self.model, rows), self.paces.tilts(self.blocks)
        return [
            Search(self.model, rows, vectors, block, request, tilt)
            for block, tilt in zip(self.blocks, tilts, strict=True)
        ]

    def titles(self, ids: pa.Array) -> list[str | None]:
        found = taken(self.run.facts["title"], self.run.index.find(ids)).to_pylist()
        if self.added:
            block = self.blocks[-1]
            own = taken(block.facts["title"], block.index.find(ids)).to_pylist()
            found = [later or title for later, title in zip(own, found, strict=True)]
        return list(found)

    def with_items(self, rows: Mapping[str, Cells]) -> State:
        """Make these rows candidates, in the place of any that have their ids."""
        if not rows:
            return self
        run, products = self.run, self.products.with_added(self.batches.product_keys(rows))
        items = self.batches.candidates(rows, products)
        ids, block = single(items["item_id"]), candidates_of(run.snapshot.model, items)
        if self.added_rows is not None:
            earlier_rows = self.added_rows.filter(lookup(self.added_rows["item_id"], ids) < 0)
            stays = np.flatnonzero(lookup(self.blocks[-1].index.ids, ids) < 0)
            items = pa.concat_tables([earlier_rows, items])
            block = CandidateBlock.merged([self.blocks[-1].take(stays), block])

        def without_them(own: CandidateBlock) -> CandidateBlock:
            is_replaced = lookup(own.index.ids, block.index.ids) >= 0
            if not is_replaced.any():
                return own
            allowed = flags(own.facts["allowed"]) & ~is_replaced
            at = own.facts.column_names.index("allowed")
            return own.with_facts(own.facts.set_column(at, "allowed", [allowed]))

        return replace(
            self,
            model=run.snapshot.model.with_added(items),
            blocks=[*map(without_them, run.blocks), block],
            products=products,
            added={**self.added, **rows},
            added_rows=items,
        )
