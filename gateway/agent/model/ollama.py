"""Asks Ollama how large a model's context is.

Its default is 4,096 tokens on most machines, and beyond that it drops the oldest messages without
an error. The user's question is older than the results of the calls that it led to.
"""

import msgspec

from skillway.gateway.agent.model.client import TRANSPORT_ERRORS, ModelClient, StatusError

_SMALLEST_DEFAULT = 4096
_PROBE_SECONDS = 5


class _Loaded(msgspec.Struct):
    name: str
    context_length: int = 0


class _Running(msgspec.Struct):
    models: list[_Loaded]


class OllamaContext:
    """Any other server is asked once, and a hosted one (on HTTPS) never."""

    def __init__(self, url: str, client: ModelClient) -> None:
        self._client = client
        self._root = url.removesuffix("/v1")
        self._possible = url.startswith("http://") and url.endswith("/v1")
        self._confirmed = False

    async def tokens(self, model: str) -> int | None:
        """None where the server is not Ollama, or passes this model on to its cloud."""
        if not self._possible or model.endswith((":cloud", "-cloud")):
            return None
        try:
            if size := await self._loaded(model):
                return size
            # A request without a prompt loads the model, which is when its context is chosen.
            load = {"model": model, "stream": False}
            await self._client.ask(f"{self._root}/api/generate", load, retry=False)
            return await self._loaded(model) or _SMALLEST_DEFAULT
        except (StatusError, ValueError, *TRANSPORT_ERRORS) as error:
            status = error.status if isinstance(error, StatusError) else 0
            # A server that is down or still starting may yet turn out to be Ollama.
            unknown = isinstance(error, TRANSPORT_ERRORS) or status in (502, 503, 504)
            self._possible = self._confirmed or unknown
            return _SMALLEST_DEFAULT if self._confirmed else None

    async def _loaded(self, model: str) -> int:
        answer = await self._client.ask(f"{self._root}/api/ps", retry=False, seconds=_PROBE_SECONDS)
        running = msgspec.convert(answer, _Running).models
        self._confirmed = True
        names = (model.lower(), f"{model.lower()}:latest")
        return next((one.context_length for one in running if one.name.lower() in names), 0)
