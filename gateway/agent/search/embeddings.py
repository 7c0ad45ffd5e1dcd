"""Sentence embeddings, on the gateway's own CPU."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from skillway.contracts.errors import SkillwayError

Vector = NDArray[np.float32]


class Embedder:
    """Loads a model that fastembed lists, or any Hugging Face model with `onnx/model.onnx`."""

    def __init__(self, model: str) -> None:
        try:
            from fastembed import TextEmbedding
            from fastembed.common.model_description import ModelSource, PoolingType
        except ImportError:
            raise SkillwayError("--embeddings needs the extra skillway[embeddings].") from None
        if model.lower() not in {m["model"].lower() for m in TextEmbedding.list_supported_models()}:
            # Pass 0 as the dimension: it is not known yet, and fastembed only reports it.
            TextEmbedding.add_custom_model(model, PoolingType.MEAN, True, ModelSource(hf=model), 0)
        try:
            self._model = TextEmbedding(
                model, str(user_cache_path("skillway") / "models"), threads=1
            )
        except Exception as error:
            raise SkillwayError(
                f"Cannot load the embedding model {model}: {error} "
                "Name one with ONNX weights, such as Xenova/all-MiniLM-L6-v2."
            ) from None

    def skill(self, text: str) -> Vector:
        return _unit(list(self._model.passage_embed([text])))

    def query(self, text: str) -> Vector:
        return _unit(list(self._model.query_embed(text)))


def _unit(vectors: Sequence[NDArray[np.generic]]) -> Vector:
    vector = np.asarray(vectors[0], dtype=np.float32)
    return vector / np.float32(np.linalg.norm(vector) or 1)
