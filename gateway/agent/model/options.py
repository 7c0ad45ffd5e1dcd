"""Which model server to use, and how: the options that `gateway`, `dev` and `eval` share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

import msgspec
from yarl import URL

from skillway.contracts.errors import SkillwayError

_SET_FOR_EACH_REQUEST = ("model", "messages", "input", "tools", "tool_choice", "n", "stream")
_OUTPUT_LIMITS = {"max_tokens", "max_completion_tokens", "max_output_tokens"}


class ModelApi(StrEnum):
    """The API that the gateway speaks to the model server."""

    CHAT = "chat"
    RESPONSES = "responses"

    @property
    def path(self) -> str:
        return "/chat/completions" if self is ModelApi.CHAT else "/responses"


@dataclass(frozen=True, slots=True)
class ModelOptions:
    """The model server's address and API, with the operator's model and default parameters."""

    # Without a query or a final slash.
    url: str
    api: ModelApi = ModelApi.CHAT
    name: str | None = None
    # Sent with every request, such as Azure's `api-version`. It may hold a key.
    query: Mapping[str, str] = field(default_factory=dict, repr=False)
    defaults: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(
        cls, url: str, name: str | None = None, api: str | None = None, params: str | None = None
    ) -> Self:
        address = _address(url)
        base = str(address.with_query(None).with_fragment(None)).rstrip("/")
        # Azure's portal shows the address of an endpoint, not that of the API.
        named = next((known for known in ModelApi if base.endswith(known.path)), None)
        chosen = _api(api) if api else named or _default_api(address.host or "")
        base = base.removesuffix(named.path) if named else base
        return cls(base, chosen, name, dict(address.query), _defaults(params or "{}"))

    @property
    def is_azure(self) -> bool:
        return "api-version" in self.query or (URL(self.url).host or "").endswith(".azure.com")

    def parameters(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A request's own parameters over the defaults. Null means that one is not set."""
        own = {name: value for name, value in given.items() if value is not None}
        replaced = _OUTPUT_LIMITS if own.keys() & _OUTPUT_LIMITS else ()
        return {k: v for k, v in self.defaults.items() if v is not None and k not in replaced} | own


def _address(text: str) -> URL:
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    except ValueError:
        pass
    raise SkillwayError("--model-url must be a URL, such as http://127.0.0.1:11434/v1.")


def _default_api(host: str) -> ModelApi:
    # OpenAI's regional addresses, such as eu.api.openai.com, count too.
    at_openai = f".{host.rstrip('.')}".endswith(".api.openai.com")
    return ModelApi.RESPONSES if at_openai else ModelApi.CHAT


def _api(text: str) -> ModelApi:
    try:
        return ModelApi(text.strip().lower())
    except ValueError:
        raise SkillwayError(f"--model-api must be chat or responses, not {text!r}.") from None


def _defaults(text: str) -> dict[str, Any]:
    try:
        defaults = msgspec.json.decode(text, type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise SkillwayError(
            f"--model-params is wrong: {error}. Give one JSON object, in quotes for the shell: "
            """'{"reasoning_effort": "low"}'."""
        ) from None
    if taken := [name for name in _SET_FOR_EACH_REQUEST if name in defaults]:
        raise SkillwayError(
            f"--model-params cannot set {', '.join(taken)}, which each request decides. Remove it."
        )
    return defaults
