"""What the item job learns, apart from its rows for each item."""

from __future__ import annotations

from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa

from coldrec_spark.core.content import Content, Idf
from coldrec_spark.core.items.learning import Weights
from coldrec_spark.core.items.settings import ItemSettings
from coldrec_spark.core.kernels.vectors import Array
from coldrec_spark.core.stored import Stored
from coldrec_spark.core.terms import with_embeddings

JOB = "items"
PER_ITEM_PARTS = ("neighbor", "audience", "tail", "popularity", "own", "activity")


@dataclass(frozen=True)
class ItemModel:
    settings: ItemSettings
    content: Content
    weights: Weights
    warm: pa.Array | None = None
    """The ids of the items that lend audiences, ascending."""

    @property
    def summary(self) -> dict[str, object]:
        return {"blend": asdict(self.weights)}

    def stored(self) -> Stored:
        """A vector's mean is stored under its field's place in the stored settings."""
        idf, order = self.content.idf, list(self.content.fields)
        arrays = {"idf_buckets": idf.buckets, "idf": idf.weights}
        arrays |= {f"mean_f{order.index(name)}": mean for name, mean in self.content.means.items()}
        arrays |= {} if self.warm is None else {"warm": np.array(self.warm, object)}
        settings = self.settings.model_dump(mode="json")
        settings["fields"] = {
            name: settings["fields"][name] for name in order if name in settings["fields"]
        }
        header = {"job": JOB, "settings": settings, "unseen_idf": idf.unseen}
        return Stored(header | self.summary, arrays)

    @staticmethod
    def of(stored: Stored) -> ItemModel:
        header, arrays = stored
        settings = ItemSettings.model_validate(header["settings"])
        idf = Idf(arrays["idf_buckets"], arrays["idf"], header["unseen_idf"])
        means = {
            n: arrays[f"mean_f{at}"]
            for at, n in enumerate(with_embeddings(settings.fields))
            if f"mean_f{at}" in arrays
        }
        warm = pa.array(arrays["warm"], pa.string()) if "warm" in arrays else None
        content = content_of(settings, list(settings.fields), idf, means)
        return ItemModel(settings, content, Weights(**header["blend"]), warm)


def content_of(
    settings: ItemSettings, order: list[str], idf: Idf, means: dict[str, Array]
) -> Content:
    is_hybrid, chosen = settings.method == "hybrid", settings.text.log_counts
    fields = with_embeddings({name: settings.fields[name] for name in order})
    logs_counts = is_hybrid if chosen is None else chosen
    return Content(fields, settings.text.buckets, idf, means, logs_counts, is_hybrid)
