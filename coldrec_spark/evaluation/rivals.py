"""The config's method and its rivals on one split."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import pyarrow as pa

from coldrec_spark.errors import ConfigError
from coldrec_spark.evaluation.baselines import Baselines
from coldrec_spark.evaluation.ranking import Ranking
from coldrec_spark.evaluation.splits import Split
from coldrec_spark.kernels.arrays import lookup, single, taken
from coldrec_spark.learning.catalog import with_ids
from coldrec_spark.learning.clock import clock_of
from coldrec_spark.learning.cross_domain.fit import with_ratings
from coldrec_spark.learning.log import USAGE
from coldrec_spark.learning.sample import sample_of
from coldrec_spark.model.clock import Clock
from coldrec_spark.model.cross_domain.model import CrossDomainModel
from coldrec_spark.model.hybrid.model import Hybrid
from coldrec_spark.model.items.cosine import Cosine
from coldrec_spark.pipeline import content
from coldrec_spark.pipeline.catalog import BYTES_PER_ITEM, Catalog, titles
from coldrec_spark.pipeline.items.job import fit_cosine
from coldrec_spark.pipeline.job import Counted, Fitted, Job
from coldrec_spark.pipeline.jobs import steps_of

OWN_METHODS = {
    "items": ("hybrid", "paper", "cosine"),
    "personal": ("hybrid",),
    "cross_domain": ("hybrid", "lcca"),
}


def clock_for(counted: Counted) -> Clock:
    """The clock that a fit would learn. Across domains there is none to learn."""
    return Clock() if counted.job.domains else clock_of(sample_of(content.counts_of(counted)))


@dataclass(frozen=True, eq=False)
class Rivals:
    """Bound: the candidates, which fit engine.broadcast_mb, and the split's queries."""

    split: Split
    fitted: Fitted
    items: pa.Table
    """The candidates' rows, by id."""
    usage: pa.Table
    """USAGE of each candidate, or nulls."""
    clock: Clock | None
    """None where events have no times."""
    ours: Ranking

    @staticmethod
    def of(split: Split, window: float | None = None) -> Rivals:
        """Fit the config's method. `window` is for `trending`, in place of the learned one."""
        counted = split.counted
        if not split.job.engine.can_broadcast(size := counted.catalog.candidates * BYTES_PER_ITEM):
            raise ConfigError(
                "This needs all candidates on the driver: set engine.broadcast_mb: "
                f"{(size >> 20) + 1}, or allow fewer."
            )
        fitted, items, clock = steps_of(split.job).learn(counted), _candidates(counted), None
        ids = single(items["item_id"])
        found = counted.usage.map(with_ids, ids).collect() if counted.usage else []
        usage = pa.concat_tables([USAGE.empty_table(), *found])
        usage = taken(usage, lookup(ids, single(usage["item_id"])))
        if counted.events and counted.events.totals.now is not None:
            clock = clock_for(counted) if isinstance(fitted.model, Cosine) else fitted.model.clock
            clock = replace(clock, window=window or clock.window)
        return Rivals(split, fitted, items, usage, clock, Ranking.of(split, counted, fitted, items))

    @property
    def job(self) -> Job:
        return self.split.job

    def rival(self, name: str, strength: float = 0.0) -> Ranking | None:
        """The rival's lists, or None where the job or its data does not allow it.

        `strength` is ALS's confidence.
        """
        settings = self.job.settings
        if name == settings.method:
            return self.ours
        can_fit_others = self._baselines.has_content or settings.method != "trending"
        if name in OWN_METHODS[settings.JOB] and can_fit_others:
            return self._other_method(name)
        return self._baselines.named(name, strength)

    def leaning(self, popularity: float) -> Ranking:
        """The config's method at another value of `popularity`."""
        model = replace(self.ours.model, settings=self.job.having(popularity=popularity).settings)
        if isinstance(model, Hybrid) and (traits := self.ours.block.traits):
            return replace(self.ours, model=model, block=model.block(self.items, traits))
        return replace(self.ours, model=model, block=model.candidates(self.items))

    @cached_property
    def with_ratings(self) -> CrossDomainModel:
        model, events = self.ours.model, self.split.counted.events
        assert isinstance(model, CrossDomainModel) and events
        return with_ratings(model, events.blocks, self._baselines.matrix)

    def titles(self, ids: pa.Array) -> dict[str, str]:
        """Those of a few items, by id."""
        found = {}
        if isinstance(self.ours.model, CrossDomainModel):
            known = self._baselines.matrix.items
            names = taken(known.names, known.index.find(ids)).to_pylist()
            found = {item: name for item, name in zip(ids.to_pylist(), names, strict=True) if name}
        return found | titles(self.split.counted.catalog, ids)

    @cached_property
    def _baselines(self) -> Baselines:
        return Baselines(self.split.counted, self.ours, self.items, self.usage, self.clock)

    @cached_property
    def _with_other_terms(self) -> Catalog:
        """`hybrid` has terms of its own, so the catalog is counted anew across that divide."""
        other = self.job.having(
            method="cosine" if self.job.settings.method == "hybrid" else "hybrid"
        )
        return content.catalog_of(other, self.split.counted.usage)

    def _other_method(self, name: str) -> Ranking:
        job, items = self.job.having(method=name), self.items
        counted = replace(self.split.counted, job=job)
        if not job.domains and "hybrid" in (name, self.job.settings.method):
            counted = replace(counted, catalog=self._with_other_terms)
            items = _candidates(counted)
        if name == "paper" and self.fitted.neighbors is not None:
            fitted = Fitted(fit_cosine(counted), self.fitted.neighbors)
        else:
            fitted = steps_of(job).learn(counted)
        return Ranking.of(self.split, counted, fitted, items)


def _candidates(counted: Counted) -> pa.Table:
    rows = steps_of(counted.job).candidates(counted)
    return rows.toArrow().sort_by("item_id").combine_chunks()
