"""Text to sentence embeddings, with ONNX Runtime.

A model is a name on Hugging Face or a folder, laid out as sentence-transformers exports it:
`tokenizer.json`, and `onnx/model.onnx` or `model.onnx`.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa

from coldrec_spark.core.errors import ConfigError
from coldrec_spark.core.kernels.vectors import Array, row_lists, unit_dense

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_TOKENS = 256
TOKENS_AT_A_TIME = 2048
_PACKAGES = ("onnxruntime", "tokenizers", "huggingface_hub")


class Embedder:
    """One loaded model. It works on one core, as a Spark task has one."""

    def __init__(self, model: str) -> None:
        if missing := [name for name in _PACKAGES if find_spec(name) is None]:
            raise ConfigError(
                f"`embed` needs {', '.join(missing)}, on the driver and on the executors: "
                "pip install 'coldrec[embed]'"
            )
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        self.model = model
        self._weights = _required(model, "onnx/model.onnx", "model.onnx")
        vocabulary = _required(model, "tokenizer.json")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            tokenizer = Tokenizer.from_file(str(vocabulary))
            self._session = onnxruntime.InferenceSession(
                str(self._weights), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # neither library has a narrower class
            raise ConfigError(f"The embedding model '{model}' does not load.\n{error}") from None
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        pooling = None if model == DEFAULT_MODEL else _find(model, "1_Pooling/config.json")
        self._takes_first_token = bool(
            pooling and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token")
        )

    @cached_property
    def version(self) -> str:
        """A hash of the weights: stored vectors are reused only while it stays the same."""
        with self._weights.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]

    @cached_property
    def width(self) -> int:
        return int(self._pooled(np.array([self._tokenizer.encode("a").ids])).shape[1])

    def embed(self, texts: Sequence[str | None]) -> Array:
        """A unit vector for each text, and zeros for a blank one.

        Only texts of equal length share a batch. Nothing is padded, so that no time is lost
        on padding, and a text's vector does not depend on its neighbours.
        """
        vectors = np.zeros((len(texts), self.width), np.float32)
        tokens = [self._tokenizer.encode(t).ids if t and t.strip() else [] for t in texts]
        lengths = np.array([len(ids) for ids in tokens], int)
        for length in np.unique(lengths[lengths > 0]):
            rows, step = np.flatnonzero(lengths == length), TOKENS_AT_A_TIME // length
            for start in range(0, len(rows), step):
                batch = rows[start : start + step]
                vectors[batch] = self._pooled(np.array([tokens[row] for row in batch]))
        return unit_dense(vectors)

    def column(self, texts: pa.Array | pa.ChunkedArray) -> pa.Array:
        return row_lists(self.embed(texts.to_pylist()))

    def _pooled(self, ids: Array) -> Array:
        ids = ids.astype(np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        wanted = {one.name for one in self._session.get_inputs()}
        states = self._session.run(None, {name: given[name] for name in wanted & {*given}})[0]
        if states.ndim == 2:  # the export pools by itself
            return np.asarray(states)
        return np.asarray(states[:, 0] if self._takes_first_token else states.mean(axis=1))


@lru_cache(maxsize=4)
def embedder(model: str) -> Embedder:
    """The model, loaded once in each process. It raises a ConfigError that gives the remedy."""
    return Embedder(model)


def _required(model: str, *names: str) -> Path:
    for name in names:
        if found := _find(model, name):
            return found
    if Path(model).is_dir():
        raise ConfigError(f"The embedding model's folder '{model}' has no {' or '.join(names)}.")
    raise ConfigError(
        f"The embedding model '{model}' is no folder, and Hugging Face did not give its "
        f"{names[0]}. Check the name and the network, or download the model elsewhere and "
        "set `embed` to its folder."
    )


def _find(model: str, name: str) -> Path | None:
    if Path(model).is_dir():
        return path if (path := Path(model, name)).is_file() else None
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, name))
    except (OSError, ValueError):
        return None
