"""The Chat method. HTTP/2 has pings of its own, so it sends no heartbeats."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import msgspec

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.result import Result
from skillway.gateway.agent.chat import Chat
from skillway.gateway.agent.errors import ChatError, bad_request
from skillway.gateway.agent.events import Notice, Started, Text
from skillway.gateway.agent.model.reply import Reply
from skillway.gateway.agent.request import MOST_MESSAGES, ChatRequest
from skillway.gateway.calls.call import Requester
from skillway.gateway.fronts.grpc.rpc import Failed
from skillway.gateway.fronts.requests import make_room_to_parse
from skillway.protos import gateway_pb2 as pb

_CODES = {
    400: Code.INVALID_ARGUMENTS,
    404: Code.NOT_FOUND,
    409: Code.IDEMPOTENCY_CONFLICT,
    413: Code.TOO_LARGE,
    422: Code.INVALID_ARGUMENTS,
    429: Code.OVERLOADED,
    504: Code.TIMEOUT,
}


async def chat_rpc(
    chat: Chat, request: pb.ChatRequest, requester: Requester
) -> AsyncIterator[pb.ChatResponse]:
    trace_id = ""
    await make_room_to_parse(request.parameters_json.encode(), requester.allowance)
    try:
        answer = chat.events(_read(request), requester, request.idempotency_key)
        async with contextlib.aclosing(answer) as batches:
            async for batch in batches:
                for event in batch:
                    match event:
                        case Started():
                            trace_id = event.trace_id
                        case Text(text, "content"):
                            yield pb.ChatResponse(text=text)
                        case Notice(text):
                            yield pb.ChatResponse(progress=text)
                        case Reply():
                            yield pb.ChatResponse(end=_end(event, trace_id))
    except ChatError as error:
        code = _CODES.get(error.status, Code.UNAVAILABLE)
        refusal = Refusal(code, Stage.EXECUTE, str(error), retryable=error.retryable)
        if error.trace_id is None:
            raise refusal from None
        # The chat has its own audit record, so the front must not add a refusal.
        raise Failed(Result("", error.trace_id, error=refusal.failure), refusal.failure) from None


def _read(request: pb.ChatRequest) -> ChatRequest:
    if len(request.messages) > MOST_MESSAGES:
        raise bad_request(f"A request may hold {MOST_MESSAGES:,} messages. Send fewer.")
    try:
        parameters = msgspec.json.decode(request.parameters_json or "{}", type=dict[str, Any])
    except (ValueError, RecursionError):
        raise bad_request('parameters_json must be an object, as in {"temperature": 0}.') from None
    if parameters.get("tools"):
        raise bad_request("This method cannot return tool calls. Use /v1/chat/completions.")
    messages = [{"role": message.role, "content": message.content} for message in request.messages]
    own = {"messages": messages, "model": request.model, "stream": True}
    return ChatRequest.from_document(parameters | own)


def _end(reply: Reply, trace_id: str) -> pb.ChatEnd:
    return pb.ChatEnd(
        finish_reason=reply.finish_reason,
        prompt_tokens=reply.usage["prompt_tokens"],
        completion_tokens=reply.usage["completion_tokens"],
        trace_id=trace_id,
    )
