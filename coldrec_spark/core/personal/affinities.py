"""What a run counts from its events. With the model, it gives the encoders."""

from __future__ import annotations

from dataclasses import dataclass

import scipy.sparse as sp

from coldrec_spark.core.content import Content
from coldrec_spark.core.personal.encoders import ItemEncoder, UserEncoder
from coldrec_spark.core.personal.model import PersonalModel, Profiles, WarmItems
from coldrec_spark.core.personal.pace import Clock
from coldrec_spark.core.personal.reasons import Explainer
from coldrec_spark.core.personal.settings import PersonalSettings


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
