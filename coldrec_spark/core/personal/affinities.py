"""What a run counts from its events. With the model, it gives the encoders."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from coldrec_spark.core.content import Content
from coldrec_spark.core.kernels.vectors import Array
from coldrec_spark.core.personal.encoders import ItemEncoder, UserEncoder
from coldrec_spark.core.personal.model import (
    JOB,
    PersonalModel,
    Profiles,
    WarmItems,
    arrays_of,
    stored_content,
)
from coldrec_spark.core.personal.pace import Clock
from coldrec_spark.core.personal.reasons import Explainer
from coldrec_spark.core.personal.settings import PersonalSettings
from coldrec_spark.core.snapshot import FOR_ADDING, OF_USERS
from coldrec_spark.core.stored import Stored


@dataclass(frozen=True, eq=False)
class Affinities:
    """It holds no user's id. But the profile of a term that one user holds is that user's row."""

    warm: WarmItems
    co_use: sp.csr_matrix
    """C, with unit rows. Bound: hybrid.warm_items x hybrid.co_used_items."""
    clock: Clock
    user_content: Content | None
    profiles: Profiles

    def user_encoder(self, model: PersonalModel, settings: PersonalSettings) -> UserEncoder:
        weights = model.weights.leaning(settings.popularity)
        return UserEncoder(
            self.warm, self.profiles, weights, settings.hybrid, settings.profiles, self.user_content
        )

    def item_encoder(self, model: PersonalModel, settings: PersonalSettings) -> ItemEncoder:
        weights = model.weights.leaning(settings.popularity)
        return ItemEncoder(self.warm, self.co_use, weights, settings.hybrid, self.clock)

    def explainer(self, model: PersonalModel, settings: PersonalSettings) -> Explainer | None:
        weights = model.weights.leaning(settings.popularity)
        fields = " and ".join(sorted(settings.user_fields))
        return Explainer(self.warm.ids, weights, fields) if settings.explains else None

    def stored(self) -> tuple[Stored, dict[str, Stored]]:
        """For a snapshot: what every call needs, and by prefix the rest."""
        warm = {"warm": np.array(self.warm.ids, object), "warm_users": self.warm.users}
        beside = {FOR_ADDING: Stored({"job": JOB}, _arrays(self.co_use))}
        if content := self.user_content:
            arrays = {
                "terms": self.profiles.terms,
                **_arrays(self.profiles.rows),
                **arrays_of(content),
            }
            beside[OF_USERS] = Stored({"job": JOB, "unseen_idf": content.idf.unseen}, arrays)
        return Stored({"clock": asdict(self.clock)}, warm), beside

    @staticmethod
    def of(facts: Stored, users: Stored | None, settings: PersonalSettings) -> Affinities:
        """Without `co_use`, which only items need."""
        warm = WarmItems(pa.array(facts.arrays["warm"], pa.string()), facts.arrays["warm_users"])
        content, profiles = None, Profiles.none(len(warm))
        if users:
            content = stored_content(users, settings.user_fields, settings.text)
            profiles = Profiles(users.arrays["terms"], _matrix(users))
        nothing = sp.csr_matrix((len(warm), len(warm)), dtype=np.float32)
        return Affinities(warm, nothing, Clock(**facts.header["clock"]), content, profiles)

    def with_co_use(self, stored: Stored) -> Affinities:
        return replace(self, co_use=_matrix(stored))


def _arrays(matrix: sp.csr_matrix) -> dict[str, Array]:
    parts = ("data", "indices", "indptr", "shape")
    return {part: np.asarray(getattr(matrix, part)) for part in parts}


def _matrix(stored: Stored) -> sp.csr_matrix:
    entries = tuple(stored.arrays[part] for part in ("data", "indices", "indptr"))
    return sp.csr_matrix(entries, tuple(stored.arrays["shape"]), np.float32)
