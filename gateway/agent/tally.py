"""Collects the audit record of one chat request while it is being answered."""

from collections.abc import Iterable
from itertools import islice

from skillway.clock import Clock
from skillway.contracts.contract import Contract
from skillway.gateway.agent.errors import ChatError
from skillway.gateway.agent.request import MOST_TOOLS
from skillway.gateway.agent.window import TokenCount
from skillway.gateway.calls.call import Requester
from skillway.gateway.telemetry.auditing import ChatFailure, ChatRecord, ModelRequest

# A record lists no more than this many. Its totals count every request.
_MOST_MODEL_REQUESTS = 50


class Tally:
    """What one chat request has offered and spent so far, and whether it has failed."""

    def __init__(self, requester: Requester, model: str, trace_id: str, clock: Clock) -> None:
        self.trace_id = trace_id
        self.model = model
        self.replayed = False
        self._requester = requester
        self._clock = clock
        self._started_at, self._started = clock.time(), clock.monotonic()
        self._offered: dict[tuple[str, str], None] = {}
        self._requests: list[ModelRequest] = []
        # The start of the model request that is under way, in seconds since the chat's start.
        self._asking_since: float | None = None
        self._input_tokens = self._output_tokens = 0
        self._estimated = False
        self._failure: ChatFailure | None = None

    def model_asked(self, offered: Iterable[Contract]) -> None:
        self._offered |= {(contract.name, contract.version): None for contract in offered}
        self._asking_since = self._elapsed()

    def model_answered(self, tokens: TokenCount) -> None:
        self._input_tokens += tokens.input
        self._output_tokens += tokens.output
        self._estimated |= tokens.estimated
        self._end_request(tokens.input, tokens.output, None)

    def failed(self, error: ChatError) -> None:
        """Notes the chat's first failure, which also ends a model request that is under way."""
        self._end_request(0, 0, error.code)
        self._failure = self._failure or ChatFailure(error.code, error.stage, error.summary)

    def record(self) -> ChatRecord:
        return ChatRecord(
            self.trace_id,
            self._started_at,
            self._elapsed(),
            self._requester.identity,
            self._requester.session,
            self.model,
            self._input_tokens,
            self._output_tokens,
            self._estimated,
            list(islice(self._offered, MOST_TOOLS)),
            self._requests,
            self.replayed,
            self._failure,
        )

    def _end_request(self, input_tokens: int, output_tokens: int, code: str | None) -> None:
        since, self._asking_since = self._asking_since, None
        if since is not None and len(self._requests) < _MOST_MODEL_REQUESTS:
            at, seconds = self._started_at + since, self._elapsed() - since
            self._requests.append(ModelRequest(at, seconds, input_tokens, output_tokens, code))

    def _elapsed(self) -> float:
        return self._clock.monotonic() - self._started
