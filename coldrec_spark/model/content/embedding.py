"""Text to sentence embeddings, with ONNX Runtime.

A model is a name on Hugging Face or a folder, laid out as sentence-transformers exports it:
`tokenizer.json`, and `onnx/model.onnx` or `model.onnx`.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from coldrec_spark.errors import ConfigError
from coldrec_spark.kernels.arrays import Array, row_lists, unit_dense
from coldrec_spark.model.content.model_cache import spare_cache, token_choice
from coldrec_spark.settings.fields import DEFAULT_MODEL
from coldrec_spark.storable import storable

MAX_TOKENS = 256
TOKENS_AT_A_TIME = 2048
_PACKAGES = ("onnxruntime", "tokenizers", "huggingface_hub")
_KNOWN_MODULES = ("Transformer", "Pooling", "Normalize")

_POOLINGS = {
    "cls_token": "cls",
    "mean_tokens": "mean",
    "max_tokens": "max",
    "lasttoken": "lasttoken",
}


@storable
@dataclass(frozen=True)
class Embedding:
    """A model as a fit found it. With neither revision nor version, as it is now."""

    model: str
    revision: str | None = None
    """The commit on Hugging Face."""
    version: str | None = None
    """A hash of all that the vectors depend on."""

    def pinned(self) -> Embedding:
        return Embedding(self.model, self.load().revision, self.load().version)

    def load(self) -> Embedder:
        found = _embedder(self.model, self.revision)
        if self.version not in (None, found.version):
            raise ConfigError(
                f"The embedding model '{self.model}' is not the one that the model was fitted "
                "with: put that back, or run with mode: fit."
            )
        return found


class Embedder:
    """One loaded model. It works on one core, as a Spark task has one."""

    def __init__(self, model: str, revision: str | None) -> None:
        if missing := [name for name in _PACKAGES if find_spec(name) is None]:
            raise ConfigError(
                f"`embed` needs {', '.join(missing)}, on the driver and on the executors: "
                "pip install 'coldrec[embed]'"
            )
        # ONNX Runtime reports to Microsoft unless this is set when it is first imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        self.model, self.revision = model, revision
        vocabulary = self._required("tokenizer.json")
        weights = self._required("onnx/model.onnx", "model.onnx")
        folder = "onnx/" if weights.parent.name == "onnx" and weights.parent != Path(model) else ""
        graph, names = weights.read_bytes(), ("model.onnx_data", "model.onnx.data")
        more = [self._required(folder + name) for name in names if name.encode() in graph]
        self._files = [vocabulary, weights, *more]
        self._pooling, self._prefix = self._pooling_mode(), self._prompt()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        try:
            tokenizer = Tokenizer.from_file(str(vocabulary))
            self._session = onnxruntime.InferenceSession(
                str(weights), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # neither library has a narrower class
            raise ConfigError(f"The embedding model '{model}' does not load.\n{error}") from None
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        self._output = self._output_place()

    @cached_property
    def version(self) -> str:
        """Stored vectors are reused only while it stays the same."""
        digest = hashlib.sha256(f"{self._pooling} {self._prefix}".encode())
        if self._output:
            digest.update(f"output {self._output}".encode())
        for path in self._files:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:16]

    @cached_property
    def width(self) -> int:
        return int(self._pooled(np.array([self._tokenizer.encode("a").ids])).shape[1])

    def embed(self, texts: Sequence[str | None]) -> Array:
        """A unit vector for each text, and zeros for a blank one.

        Only texts of equal length share a batch. Nothing is padded, so that no time is lost
        on padding, and a text's vector does not depend on its neighbours.
        """
        vectors = np.zeros((len(texts), self.width), np.float32)
        tokens = [
            self._tokenizer.encode(self._prefix + t).ids if t and t.strip() else [] for t in texts
        ]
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
        wanted = {port.name for port in self._session.get_inputs()} & {*given}
        states = self._session.run(None, {name: given[name] for name in wanted})[self._output]
        if states.ndim == 2:  # the export pools by itself
            return np.asarray(states)
        if self._pooling in ("mean", "max"):
            return np.asarray(getattr(states, self._pooling)(axis=1))
        return np.asarray(states[:, 0 if self._pooling == "cls" else -1])

    def _output_place(self) -> int:
        """Which of the graph's outputs to use. Most exports end before the pooling, and so lack any
        layer that the model has after it."""
        kinds = [module["type"].rpartition(".")[2] for module in self._json("modules.json")]
        if not (layers := [kind for kind in kinds if kind not in _KNOWN_MODULES]):
            return 0
        for place, output in enumerate(self._session.get_outputs()):
            if output.name == "sentence_embedding":
                return place
        raise ConfigError(
            f"The embedding model '{self.model}' has a {layers[0]} layer in modules.json, which "
            "its ONNX file leaves out. Choose another model, or export this one with the output "
            "`sentence_embedding`."
        )

    def _pooling_mode(self) -> str:
        given = self._json("1_Pooling/config.json")
        flags = [
            key.removeprefix("pooling_mode_")
            for key, is_on in given.items()
            if is_on is True and key.startswith("pooling_mode_")
        ]
        modes = given.get("pooling_mode") or [_POOLINGS.get(flag, flag) for flag in flags] or "mean"
        modes = [modes] if isinstance(modes, str) else list(modes)
        if len(modes) > 1 or modes[0] not in _POOLINGS.values():
            raise ConfigError(
                f"The embedding model '{self.model}' pools by {' and '.join(modes)}, which "
                "coldrec cannot do."
            )
        return str(modes[0])

    def _prompt(self) -> str:
        """E5 models declare no prompt, and ask for this one where like is compared with like."""
        given = self._json("config_sentence_transformers.json")
        prompt = (given.get("prompts") or {}).get(given.get("default_prompt_name"))
        is_e5 = re.search(r"(?i)\be5-(small|base|large)(?!-instruct)", self.model)
        return str(prompt or ("query: " if is_e5 else ""))

    def _json(self, name: str) -> Any:
        path = None if self.model == DEFAULT_MODEL else self._find(name)
        return json.loads(path.read_bytes()) if path else {}

    def _required(self, *names: str) -> Path:
        if found := next(filter(None, map(self._find, names)), None):
            return found
        raise ConfigError(f"The embedding model '{self.model}' has no {' or '.join(names)}.")

    def _find(self, name: str) -> Path | None:
        """None only if the file is known not to exist. The first file settles the revision."""
        if Path(self.model).is_dir():
            return path if (path := Path(self.model, name)).is_file() else None
        from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

        # A cache that is read-only may still hold the model, as in an image.
        spare = spare_cache(constants.HF_HUB_CACHE)
        try:
            for folder in (None, spare) if self.revision or spare else ():
                if cached := try_to_load_from_cache(self.model, name, folder, self.revision):
                    return self._settled(Path(cached), name) if isinstance(cached, str) else None
            fetched = hf_hub_download(
                self.model, name, revision=self.revision, cache_dir=spare, token=token_choice()
            )
        except Exception as error:  # the hub's errors share no narrower class
            answers = (getattr(cause, "response", None) for cause in (error, error.__cause__))
            if self.revision and any(getattr(got, "status_code", 0) == 404 for got in answers):
                return None
            raise ConfigError(
                f"The embedding model '{self.model}' is no folder, and its {name} could not be "
                "fetched from Hugging Face. Check the name, the network and HF_HOME, or download "
                f"the model elsewhere and set `embed` to its folder.\n  The cause: {error}"
            ) from None
        return self._settled(Path(fetched), name)

    def _settled(self, path: Path, name: str) -> Path:
        """A cached file lies in a folder that is named after its revision."""
        self.revision = path.parents[name.count("/")].name
        return path


_embedder = lru_cache(maxsize=4)(Embedder)
