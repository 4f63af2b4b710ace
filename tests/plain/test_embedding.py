import shutil

import numpy as np
import pytest

from coldrec_spark.core import embedding
from coldrec_spark.features.embedding import DEFAULT_MODEL, Embedder, embedder
from coldrec_spark.errors import ConfigError


def test_vectors_know_meaning_and_not_their_batch():
    texts = ["a small dog", "puppy", "tax returns", " ", None, "word " * 5000]
    vectors = embedder(DEFAULT_MODEL).embed(texts)
    assert np.allclose(np.linalg.norm(vectors, axis=1), [1, 1, 1, 0, 0, 1], atol=1e-5)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.3
    assert np.array_equal(embedder(DEFAULT_MODEL).embed(["cat", "puppy"])[1], vectors[1])


def test_a_folder_is_a_model_and_says_what_it_lacks(tmp_path):
    (tmp_path / "model.onnx").symlink_to(embedding._required(DEFAULT_MODEL, "onnx/model.onnx"))
    with pytest.raises(ConfigError, match=r"has no tokenizer\.json"):
        Embedder(str(tmp_path))
    shutil.copy(embedding._required(DEFAULT_MODEL, "tokenizer.json"), tmp_path)
    assert Embedder(str(tmp_path)).version == embedder(DEFAULT_MODEL).version


def test_what_is_missing_comes_with_its_remedy(monkeypatch, tmp_path):
    with pytest.raises(ConfigError, match="set `embed` to its folder"):
        Embedder(str(tmp_path / "absent"))
    monkeypatch.setattr(embedding, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=r"coldrec\[embed\]"):
        Embedder(DEFAULT_MODEL)
