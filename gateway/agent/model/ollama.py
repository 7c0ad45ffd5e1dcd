"""Asks Ollama how large a model's context is.

Its default is 4,096 tokens on most machines, and beyond that it drops the oldest messages without
an error. After a few tool results, that would drop the user's question.
"""

from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    from openai import AsyncOpenAI

_SMALLEST_DEFAULT = 4096
_PROBE_SECONDS = 5


class _Loaded(msgspec.Struct):
    name: str
    context_length: int = 0


class _Running(msgspec.Struct):
    models: list[_Loaded]


class OllamaContext:
    """Finds a model's context size. A server that turns out not to be Ollama is not asked again.

    A server on HTTPS is taken to be a hosted one, and is never asked.
    """

    def __init__(self, url: str) -> None:
        self._root = url.removesuffix("/v1")
        self._possible = url.startswith("http://") and url.endswith("/v1")
        self._confirmed = False

    async def tokens(self, client: "AsyncOpenAI", model: str) -> int | None:
        """None where the server is not Ollama, or passes this model on to its cloud."""
        import openai

        if not self._possible or model.endswith((":cloud", "-cloud")):
            return None
        client = client.with_options(max_retries=0)
        try:
            if size := await self._loaded(client, model):
                return size
            # A request without a prompt loads the model, which is when its context is chosen.
            load = {"model": model, "stream": False}
            await client.post(f"{self._root}/api/generate", body=load, cast_to=object)
            return await self._loaded(client, model) or _SMALLEST_DEFAULT
        except (openai.APIError, ValueError) as error:
            status = error.status_code if isinstance(error, openai.APIStatusError) else 0
            # A server that is down or still starting may yet turn out to be Ollama.
            unknown = isinstance(error, openai.APIConnectionError) or status in (502, 503, 504)
            self._possible = self._confirmed or unknown
            return _SMALLEST_DEFAULT if self._confirmed else None

    async def _loaded(self, client: "AsyncOpenAI", model: str) -> int:
        answer: Any = await client.get(
            f"{self._root}/api/ps", cast_to=object, options={"timeout": _PROBE_SECONDS}
        )
        running = msgspec.convert(answer, _Running).models
        self._confirmed = True
        names = (model.lower(), f"{model.lower()}:latest")
        return next((one.context_length for one in running if one.name.lower() in names), 0)
