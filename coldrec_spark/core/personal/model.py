"""What the personal job knows after a fit.

A user is a row x over the warm items, and a candidate t is a vector over the same items:

    lookalikes   unit(A[t])      A[t]: the warm items that t resembles
    inherited    unit(A[t] C)    C[i]: the items that the users of i also use
    own          unit(C[t])      it fades in with t's first users

    score = pace(t)^lift * (x . (lookalikes + inherited + own) + ln(1 + pace(t)))

with a weight on each term. A user with few events also borrows a row from their fields.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Never, Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.content import Content, Idf
from coldrec_spark.core.kernels.vectors import Array
from coldrec_spark.core.personal.settings import PersonalSettings
from coldrec_spark.core.stored import Stored
from coldrec_spark.core.terms import FieldSettings, TextSettings, with_embeddings

JOB = "personal"
# How far the setting `popularity`, at either end, moves the exponent of an item's pace.
MAX_LEAN = 0.5


@dataclass(frozen=True)
class Weights:
    """The defaults are the safe weights, from which learning starts."""

    lookalikes: float = 0.5
    inherited: float = 1.0
    own: float = 1.2
    pace: float = 0.02
    lift: float = 0.6
    """The exponent of a candidate's pace."""
    borrowed: float = 0.3
    """A borrowed row, scored as a user's own row is."""
    profile: float = 1.0
    """A borrowed row's entry for the candidate itself."""
    borrowed_pace: float = 0.01
    lean: float = 0.0
    """Added to the exponent by the setting `popularity`. It is never learned."""

    def leaning(self, popularity: float) -> Self:
        """These weights, moved towards the distinctive (0) or the popular (1)."""
        scale = (2 * popularity) ** 2
        return replace(
            self,
            pace=self.pace * scale,
            borrowed_pace=self.borrowed_pace * scale,
            lean=(2 * popularity - 1) * MAX_LEAN,
        )


@dataclass(frozen=True, eq=False)
class WarmItems:
    """The items that describe users, by ascending id. Bound: hybrid.warm_items."""

    ids: pa.Array
    users: Array
    """How many users like each."""

    def __len__(self) -> int:
        return len(self.users)


@dataclass(frozen=True, eq=False)
class Profiles:
    """What the users of each term like. Bound: profiles.max_terms x profiles.entries."""

    terms: Array
    """The terms' keys, ascending."""
    rows: sp.csr_matrix
    """Terms x warm items."""

    @classmethod
    def none(cls, warm_items: int) -> Self:
        return cls(np.zeros(0, np.int64), sp.csr_matrix((0, warm_items), dtype=np.float32))


@dataclass(frozen=True)
class PersonalModel:
    """What a fit learns. It holds nothing of any single user."""

    settings: PersonalSettings
    content: Content | None
    like_from: float | None
    """The lowest rating that is a like, or None where the events are no ratings."""
    weights: Weights
    learned_from: tuple[str, ...]

    @property
    def summary(self) -> dict[str, object]:
        return {"blend": asdict(self.weights), "learned_from": list(self.learned_from)}

    def stored(self) -> Stored:
        settings, arrays = self.settings.model_dump(mode="json"), {}
        header = {"job": JOB, "settings": settings, "like_from": self.like_from, **self.summary}
        if content := self.content:
            header["unseen_idf"] = content.idf.unseen
            arrays = {"idf_buckets": content.idf.buckets, "idf": content.idf.weights}
            arrays |= {f"mean of {name}": mean for name, mean in content.means.items()}
        return Stored(header, arrays)

    def parts(self) -> dict[str, Never]:
        return {}

    @classmethod
    def of(cls, stored: Stored) -> Self:
        header, arrays = stored
        settings, content = PersonalSettings.model_validate(header["settings"]), None
        if settings.fields:
            idf = Idf(arrays["idf_buckets"], arrays["idf"], header["unseen_idf"])
            means = {n.removeprefix("mean of "): a for n, a in arrays.items() if n[:4] == "mean"}
            content = content_of(settings.fields, settings.text, idf, means)
        learned = Weights(**header["blend"]), tuple(header["learned_from"])
        return cls(settings, content, header["like_from"], *learned)


def content_of(
    fields: Mapping[str, FieldSettings], text: TextSettings, idf: Idf, means: Mapping[str, Array]
) -> Content:
    ordered = dict(sorted(with_embeddings(fields).items()))
    return Content(ordered, text.buckets, idf, means, text.log_counts is not False, True)
