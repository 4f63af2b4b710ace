import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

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


def test_a_layer_that_the_graph_leaves_out_is_refused(folder):
    def modules(*kinds):
        listed = [{"type": f"sentence_transformers.models.{kind}"} for kind in kinds]
        (folder / "modules.json").write_text(json.dumps(listed))

    modules("Transformer", "Pooling", "Normalize")
    assert Embedder(str(folder), None).version == Embedding(DEFAULT_MODEL).load().version
    modules("Transformer", "Pooling", "Dense", "Normalize")
    with pytest.raises(ConfigError, match=r"has a Dense layer in modules\.json"):
        Embedder(str(folder), None)


def test_a_graph_that_holds_all_layers_gives_its_own_vectors(folder, monkeypatch):
    class WholeModel:
        def __init__(self, *_, **__):
            pass

        def get_inputs(self):
            return [SimpleNamespace(name="input_ids")]

        def get_outputs(self):
            return [SimpleNamespace(name=n) for n in ("token_embeddings", "sentence_embedding")]

        def run(self, _, given):
            ids = given["input_ids"]
            return np.ones((*ids.shape, 5)), np.tile([3.0, 4.0], (len(ids), 1))

    monkeypatch.setattr("onnxruntime.InferenceSession", WholeModel)
    before = Embedder(str(folder), None).version
    (folder / "modules.json").write_text(json.dumps([{"type": "models.Dense"}]))
    whole = Embedder(str(folder), None)
    assert np.allclose(whole.embed(["a dog"]), [[0.6, 0.8]]) and whole.version != before


def test_without_a_home_a_model_goes_to_a_folder_of_this_user(folder, tmp_path, monkeypatch):
    def download(model, name, revision, cache_dir, token):
        assert cache_dir.parent == tmp_path and cache_dir.stat().st_mode & 0o777 == 0o700
        (path := cache_dir / "snapshots" / "abc" / name).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(folder / path.name)
        return str(path)

    def fail(*_, **__):
        raise OSError("No space left on device")

    (tmp_path / "home").touch()  # a file in the way stops even root
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "home" / "hub"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("HF_XET_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert Embedder(DEFAULT_MODEL, None).revision == "abc"
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail)
    with pytest.raises(ConfigError, match="The cause: No space left on device"):
        Embedder(DEFAULT_MODEL, None)
