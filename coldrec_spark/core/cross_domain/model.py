"""What the cross-domain job learns, and its stored form. It holds nothing about any one user."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any, Never

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.cross_domain.settings import CrossDomainSettings
from coldrec_spark.core.errors import InputError
from coldrec_spark.core.kernels.biases import Biases
from coldrec_spark.core.kernels.ratings import RatingModel
from coldrec_spark.core.kernels.users import Layout
from coldrec_spark.core.kernels.vectors import Array, lookup
from coldrec_spark.core.stored import Stored

JOB = "cross_domain"
CHANNELS = ("lcca", "svd", "popularity", "cooccurrence")
# The rows of the weights: whose likes, of which user, a weight applies to.
USES = ("cold", "warm_source", "warm_target")
_CSR = ("data", "indices", "indptr")


@dataclass(frozen=True, eq=False)
class ItemColumns:
    """The matrix's columns: each domain's ids in ascending order, the target's last."""

    names: list[str]
    ids: list[pa.Array]

    @property
    def offsets(self) -> Array:
        return np.append(0, np.cumsum([len(ids) for ids in self.ids]))

    def columns_of(self, domains: Array, ids: pa.Array) -> Array:
        """The column of each (domain number, id), or -1."""
        columns = np.full(len(ids), -1)
        for number, (known, start) in enumerate(zip(self.ids, self.offsets, strict=False)):
            found = lookup(ids.filter(domains == number), known)
            columns[domains == number] = np.where(found < 0, -1, found + start)
        return columns

    def columns_in(self, other: ItemColumns) -> Array:
        domains = np.repeat(np.arange(len(self.ids)), np.diff(self.offsets))
        return other.columns_of(domains, pa.concat_arrays(self.ids))


@dataclass(frozen=True)
class Scores:
    """Bound: items x (components + svd_rank + cooccurring)."""

    embedding: Array
    """Items x dense columns."""
    loadings: Array
    """Target items x dense columns."""
    channel: Array
    """Each dense column's place in CHANNELS."""
    cooccurrence: sp.csr_matrix
    """Items x target items."""

    def onto(self, columns: Array, sources: int, own_sources: int) -> Scores:
        """For another set of items, whose places among ours are `columns`, or -1."""
        if np.array_equal(columns, np.arange(len(self.embedding))):
            return self
        items = selector(columns, len(self.embedding))
        targets = items[sources:, own_sources:]
        cooccurrence = (items @ self.cooccurrence @ targets.T).tocsr()
        return Scores(items @ self.embedding, targets @ self.loadings, self.channel, cooccurrence)


def selector(columns: Array, width: int) -> sp.csr_matrix:
    """The matrix that picks the given rows of another, and zeros for -1."""
    rows = np.flatnonzero(columns >= 0)
    return sp.csr_matrix((np.ones(len(rows), "f4"), (rows, columns[rows])), (len(columns), width))


@dataclass(frozen=True)
class CrossDomainModel:
    settings: CrossDomainSettings
    items: ItemColumns
    layout: Layout
    scores: Scores
    weights: Array
    learned: bool
    history: list[list[float]]
    """The canonical correlations after each pass."""
    converged: bool
    ratings: RatingModel | None
    popularity: Array
    """The sum of each item's likes. Format 1 has zeros."""

    @property
    def summary(self) -> dict[str, object]:
        rows = zip(USES, self.weights.tolist(), strict=True)
        return {
            "blend": {use: dict(zip(CHANNELS, row, strict=True)) for use, row in rows},
            "learned": self.learned,
            "correlations": self.history[-1],
            "convergence": [sum(correlations) for correlations in self.history],
            "converged": self.converged,
        }

    def ratings_onto(self, columns: Array, sources: int) -> RatingModel:
        """The rating model for other items, whose places among ours are `columns`, or -1."""
        if (model := self.ratings) is None:
            raise InputError("The model cannot predict ratings: fit it with ratings.fit: true.")
        items, ours = selector(columns, len(model.biases.items)), len(model.projection)
        return replace(
            model,
            biases=replace(model.biases, items=items @ model.biases.items),
            projection=items[:sources, :ours] @ model.projection,
            factors=items[sources:, ours:] @ model.factors,
        )

    def parts(self) -> dict[str, Never]:
        return {}

    def stored(self) -> Stored:
        arrays = {f"ids_{at}": np.array(ids, object) for at, ids in enumerate(self.items.ids)}
        arrays |= _arrays("layout", self.layout) | _arrays("scores", self.scores, "cooccurrence")
        arrays |= {f"cooccurrence_{n}": getattr(self.scores.cooccurrence, n) for n in _CSR}
        arrays |= {"blend": self.weights, "popularity": self.popularity}
        if self.ratings is not None:
            arrays |= _arrays("ratings", self.ratings, "biases")
            arrays |= _arrays("biases", self.ratings.biases)
        header = {
            "job": JOB,
            "settings": self.settings.model_dump(mode="json"),
            "domains": self.items.names,
            "learned": self.learned,
            "history": self.history,
            "converged": self.converged,
        }
        return Stored(header, arrays)

    @classmethod
    def of(cls, stored: Stored) -> CrossDomainModel:
        header, arrays = stored

        def group(prefix: str) -> dict[str, Any]:
            named = (name for name in arrays if name.startswith(f"{prefix}_"))
            return {name[len(prefix) + 1 :]: arrays[name][()] for name in named}

        ids = [pa.array(ids, pa.string()) for ids in group("ids").values()]
        layout, scores = group("layout"), group("scores")
        shape = (len(scores["embedding"]), len(scores["loadings"]))
        cooccurrence = sp.csr_matrix(tuple(group("cooccurrence").values()), shape, np.float32)
        embedding, loadings = (
            scores[n].astype(np.float32, copy=False) for n in ("embedding", "loadings")
        )
        ratings = group("ratings")
        return cls(
            CrossDomainSettings.model_validate(header["settings"]),
            ItemColumns(header["domains"], ids),
            Layout(layout["offsets"], layout["is_rated"] > 0, layout["like_from"]),
            Scores(embedding, loadings, scores["channel"], cooccurrence),
            arrays["blend"],
            header["learned"],
            header["history"],
            header["converged"],
            RatingModel(Biases(**group("biases")), **ratings) if ratings else None,
            arrays.get("popularity", np.zeros(len(embedding))),
        )


def _arrays(prefix: str, source: Any, *skipped: str) -> dict[str, Array]:
    names = [field.name for field in fields(source) if field.name not in skipped]
    return {f"{prefix}_{name}": _numeric(np.asarray(getattr(source, name))) for name in names}


def _numeric(array: Array) -> Array:
    return array * 1 if array.dtype == bool else array
