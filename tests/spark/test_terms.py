"""Spark ML's HashingTF and IDF against their twins in Arrow."""

import numpy as np
import pyarrow as pa
import pytest

from coldrec_spark.engine.runtime import Engine
from coldrec_spark.model.content.terms import Vocabulary
from coldrec_spark.pipeline import tf_idf
from coldrec_spark.settings.base import EngineSettings
from coldrec_spark.settings.fields import FieldSettings

BUCKETS = 1024  # so that many terms collide


def test_both_ways_give_the_same_counts_idf_and_words(spark):
    random, engine = np.random.default_rng(0), Engine(spark)
    words = [*(f"w{n}" for n in range(3000)), "Café", "東京都", "the", "C++", "x1"] * 2
    texts = [" ".join(["every", *random.choice(words, n % 40)]) for n in range(300)] + ["", None]
    shelves = [[f"s{n % 7}"] if n % 3 else None for n in range(len(texts))]
    rows = spark.createDataFrame(pa.table({"id": range(len(texts)), "f0": shelves, "f1": texts}))
    fields = {"shelf": FieldSettings(kind="category"), "text": FieldSettings(kind="text")}
    vocabulary, found = Vocabulary.of(fields, BUCKETS, ["the"], True), []
    for by_spark_ml in (True, False):
        terms = tf_idf.count_terms(rows.repartition(2), vocabulary, (), lambda _: {}, by_spark_ml)
        idf = tf_idf.fit_idf(engine, terms, len(texts), BUCKETS)
        counts = sorted(terms.select("id", "f0", "f1").collect())
        found.append((counts, tf_idf.words_of(terms, BUCKETS).words.to_pylist(), idf))
    (*ours, our_idf), (*theirs, their_idf) = found
    assert ours == theirs and len(ours[1]) > 50
    assert our_idf.buckets.tolist() == their_idf.buckets.tolist()
    np.testing.assert_allclose(our_idf.weights, their_idf.weights, rtol=1e-12)


@pytest.mark.parametrize(
    ("hashing", "method", "items", "expected"),
    [
        ("auto", "hybrid", 20_000, True),
        ("auto", "hybrid", 20_001, False),
        ("auto", "paper", 10**6, True),
        ("spark_ml", "cosine", 10**6, True),
        ("arrow", "paper", 1, False),
    ],
)
def test_spark_ml_counts_for_the_paper_and_for_small_catalogs(
    spark, hashing, method, items, expected
):
    engine = Engine(spark, EngineSettings(hashing=hashing))
    assert tf_idf.uses_spark_ml(engine, method, items) == expected
