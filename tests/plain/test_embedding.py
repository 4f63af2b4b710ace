import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from coldrec_spark.errors import ConfigError
from coldrec_spark.model.content import embedding
from coldrec_spark.model.content.embedding import Embedder, Embedding
from coldrec_spark.settings.fields import DEFAULT_MODEL


@pytest.fixture
def folder(tmp_path):
    for file in Embedding(DEFAULT_MODEL).load()._files:
        (tmp_path / file.name).symlink_to(Path(file).resolve())
    return tmp_path


def test_vectors_know_meaning_and_not_their_batch():
    texts = ["a small dog", "puppy", "tax returns", " ", None, "word " * 5000]
    vectors = Embedding(DEFAULT_MODEL).load().embed(texts)
    assert np.allclose(np.linalg.norm(vectors, axis=1), [1, 1, 1, 0, 0, 1], atol=1e-5)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.3
    assert np.array_equal(Embedding(DEFAULT_MODEL).load().embed(["cat", "puppy"])[1], vectors[1])


def test_a_folder_is_a_model_and_says_what_it_lacks(folder):
    assert Embedder(str(folder), None).version == Embedding(DEFAULT_MODEL).load().version
    (folder / "tokenizer.json").unlink()
    with pytest.raises(ConfigError, match=r"has no tokenizer\.json"):
        Embedder(str(folder), None)


def test_a_model_that_has_changed_since_the_fit_is_refused(folder):
    assert len(Embedding(DEFAULT_MODEL).pinned().revision) == 40
    fitted, by_mean = Embedding(str(folder)).pinned(), Embedder(str(folder), None).embed(["a dog"])
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))
    assert not np.allclose(Embedder(str(folder), None).embed(["a dog"]), by_mean, atol=0.01)
    embedding._embedder.cache_clear()
    with pytest.raises(ConfigError, match="not the one that the model was fitted with"):
        fitted.load()


def test_what_is_missing_comes_with_its_remedy(monkeypatch, tmp_path):
    with pytest.raises(ConfigError, match="set `embed` to its folder"):
        Embedder(str(tmp_path / "absent"), None)
    monkeypatch.setattr(embedding, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=r"coldrec\[embed\]"):
        Embedder(DEFAULT_MODEL, None)


def test_telemetry_is_off_before_onnx_runtime_is_imported(folder):
    program = f"""
import os, sys

class Watcher:
    def find_spec(self, name, *_):
        if name == "onnxruntime.capi":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)

sys.meta_path.insert(0, Watcher())
from coldrec_spark.model.content.embedding import Embedder
Embedder({str(folder)!r}, None)
"""
    unset = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", program], env=unset) == b"1\n"
