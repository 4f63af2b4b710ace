"""What the cross-domain job learns, and its stored form. It holds nothing about any one user."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pyspark.sql import DataFrame, SparkSession

from coldrec_spark.core.kernels.biases import Biases
from coldrec_spark.core.kernels.ratings import RatingModel
from coldrec_spark.core.kernels.users import Layout
from coldrec_spark.core.kernels.vectors import Array
from coldrec_spark.cross_domain.learning import USES
from coldrec_spark.cross_domain.matrix import Items
from coldrec_spark.cross_domain.scores import CHANNELS, Scores
from coldrec_spark.cross_domain.settings import CrossDomainSettings
from coldrec_spark.ranking.stored import load, store

JOB = "cross_domain"
_CSR = ("data", "indices", "indptr")


@dataclass(frozen=True)
class CrossDomainModel:
    # The settings that a model was fitted with, and that scoring must therefore keep.
    FITTED_SETTINGS: ClassVar = ("method", "target", "lcca", "hybrid", "seed")

    settings: CrossDomainSettings
    items: Items
    layout: Layout
    scores: Scores
    blend: Array
    learned: bool
    history: list[list[float]]
    """The canonical correlations after each pass."""
    converged: bool
    ratings: RatingModel | None
    popularity: Array
    """The sum of each item's likes. Format 1 has zeros."""

    @property
    def summary(self) -> dict[str, Any]:
        rows = zip(USES, self.blend.tolist(), strict=True)
        return {
            "blend": {use: dict(zip(CHANNELS, row, strict=True)) for use, row in rows},
            "learned": self.learned,
            "correlations": self.history[-1],
            "convergence": [sum(correlations) for correlations in self.history],
            "converged": self.converged,
        }

    def to_frame(self, spark: SparkSession) -> DataFrame:
        arrays = {f"ids_{at}": np.array(ids, object) for at, ids in enumerate(self.items.ids)}
        arrays |= _arrays("layout", self.layout) | _arrays("scores", self.scores, "cooccurrence")
        arrays |= {f"cooccurrence_{n}": getattr(self.scores.cooccurrence, n) for n in _CSR}
        arrays |= {"blend": self.blend, "popularity": self.popularity}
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
        return store(spark, header, arrays, [])

    @classmethod
    def from_frame(cls, frame: DataFrame) -> CrossDomainModel:
        header, arrays = load(frame, JOB)

        def group(prefix: str) -> dict[str, Any]:
            named = (name for name in arrays if name.startswith(f"{prefix}_"))
            return {name[len(prefix) + 1 :]: arrays[name][()] for name in named}

        ids = [pa.array(ids, pa.string()) for ids in group("ids").values()]
        layout, scores = group("layout"), group("scores")
        shape = (len(scores["embedding"]), len(scores["loadings"]))
        cooccurrence = sp.csr_matrix(tuple(group("cooccurrence").values()), shape, np.float32)
        embedding, loadings = (scores[n].astype(np.float32) for n in ("embedding", "loadings"))
        ratings = group("ratings")
        return cls(
            CrossDomainSettings.model_validate(header["settings"]),
            Items(header["domains"], ids),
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
    return {f"{prefix}_{name}": np.asarray(getattr(source, name)) * 1 for name in names}
