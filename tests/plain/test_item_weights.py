import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from coldrec_spark.features.content import Idf
from coldrec_spark.items.audience import WarmItems
from coldrec_spark.items.encoder import HybridEncoder
from coldrec_spark.items.exercise import by_hiding
from coldrec_spark.items.learning import learn_weights
from coldrec_spark.items.model import content_of
from coldrec_spark.items.settings import HybridSettings, ItemSettings
from coldrec_spark.kernels.topk import Block, search
from coldrec_spark.features.terms import Vocabulary

SETTINGS = ItemSettings(fields={"title": {"kind": "text"}, "shelf": {"kind": "category"}})
CONTENT = content_of(SETTINGS, ["shelf", "title"], Idf(np.zeros(0, int), np.zeros(0), 1.0), {})


def terms(prefix, size, groups):
    """Item n shares a word with item n of any other prefix, and its shelf with its group."""
    rows = {
        "item_id": [f"{prefix}{n:03}" for n in range(size)],
        "f0": [[f"{prefix}{n % groups}"] for n in range(size)],
        "f1": [f"twin{n} {prefix}{n}" for n in range(size)],
        "_day": pa.nulls(size, pa.int64()),
    }
    return Vocabulary.of(SETTINGS.fields, SETTINGS.text.buckets, (), False).count(pa.table(rows))


@given(
    seed=st.integers(0, 999),
    size=st.sampled_from([2, 3, 5, 16, 120]),
    density=st.floats(0.01, 1),
    groups=st.integers(1, 6),
)
def test_no_log_makes_an_item_lose_its_text_twin_to_a_fallback(seed, size, density, groups):
    random, old, group = (
        np.random.default_rng(seed),
        terms("old", size, groups),
        np.arange(size) % groups,
    )
    seen = np.triu((random.random((size, size)) < density) & (group == group[:, None]), 1)
    warm = WarmItems(old["item_id"].combine_chunks(), sp.csr_matrix(seen + seen.T, dtype="f4"))
    weights = learn_weights(CONTENT, SETTINGS, by_hiding(old, warm.counts, 0))
    encoder = HybridEncoder(
        CONTENT, weights.content, learned=weights, warm=warm, size=9, popularity=0.5
    )

    def encoded(rows, is_query):
        for name in ("similar_ids", "similarities", "seen_with", "counts"):
            rows = rows.append_column(name, pa.nulls(size, pa.list_(pa.int32())))
        return pa.table({"id": rows["item_id"], **encoder.encode(rows, is_query, False)})

    new = Block(encoded(terms("new", size, groups), False))
    lists = search(encoded(old, True), new, 1, 0, "numba", None)
    assert lists["item_id"].to_pylist() == [f"new{n:03}" for n in range(size)]


def test_the_audiences_of_a_tiny_log_count_for_little():
    def audience_weight(size):
        old, ring = terms("old", size, 1), np.roll(np.eye(size, dtype="f4"), 1, axis=1)
        settings = SETTINGS.model_copy(update={"hybrid": HybridSettings(learn=False)})
        exercise = by_hiding(old, sp.csr_matrix(ring + ring.T), 0)
        return learn_weights(CONTENT, settings, exercise).audience

    assert 0 < audience_weight(5) < audience_weight(100) / 5
