"""The rows: what each one sends, and what must come back."""

import json
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any
from urllib.parse import urlencode

from benchmarks.contenders import MCP_HEADERS
from benchmarks.load import ARGUMENTS
from benchmarks.wide.deployment import MODEL
from skillway.protos import gateway_pb2 as pb

_TOTAL = str(sum(ARGUMENTS.values()))
_TOPICS = ("weather", "population", "area", "history")
# Only every 20th name is checked in a listing, since each search reads the whole reply.
_NAMES_APART = 20


@dataclass(frozen=True)
class HttpRequest:
    path: str
    # None makes the request a GET.
    body: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class GrpcRequest:
    method: str
    body: bytes
    streams: bool = False


@dataclass(frozen=True)
class WireRow:
    """Requests that the benchmark puts on the wire itself, the same for both trees."""

    name: str
    request: Callable[[], HttpRequest | GrpcRequest]
    # Every reply must hold the first of these texts, and the first reply all of them.
    expected: Sequence[str]
    # How many skills run for one request.
    runs: int = 0


@dataclass(frozen=True)
class ClientRow:
    """Requests through each tree's own Python client."""

    name: str
    asynchronous: bool
    method: str
    options: Mapping[str, Any]
    # The length of every answer: of a listing, or of a result's data.
    size: int
    runs: int = 0
    keyed: bool = False


Row = WireRow | ClientRow


def rows(names: Sequence[str], called: Sequence[str]) -> list[Row]:
    """For a mesh with skills of these names, of which those in `called` have had a call."""
    medium, large = _records(100_000), _records(1_000_000)
    timed = [f'skillway_call_seconds_count{{skill="{name}"' for name in called[::_NAMES_APART]]
    return [
        *_calls("read", "plus", ARGUMENTS, _TOTAL),
        *_client_calls("read", "plus", ARGUMENTS),
        *_calls("write", "deposit", ARGUMENTS, _TOTAL),
        *_keyed_writes(),
        *_calls("nested read", "delegate", ARGUMENTS, _TOTAL, runs=2),
        *_calls("100 kB", "mirror", medium, medium["records"][-1]["title"]),
        *_client_calls("100 kB", "mirror", medium),
        *_calls("1 MB", "mirror", large, large["records"][-1]["title"]),
        *_listings(names),
        *_searches(),
        WireRow("scrape, HTTP", _always(HttpRequest("/metrics")), timed),
        *_chats(),
    ]


def _calls(
    name: str, skill: str, arguments: Mapping[str, Any], answer: str, runs: int = 1
) -> Iterator[Row]:
    message = pb.InvokeRequest(skill=skill, arguments_json=_encode(arguments))
    requests = {
        "gRPC": GrpcRequest("Invoke", message.SerializeToString()),
        "HTTP": _http_call(skill, arguments),
        "MCP": _mcp_call(skill, arguments),
    }
    for interface, request in requests.items():
        yield WireRow(f"{name}, {interface}", _always(request), [answer], runs)


def _client_calls(name: str, skill: str, arguments: Mapping[str, Any]) -> Iterator[Row]:
    options = {"name": skill, "arguments": arguments}
    yield ClientRow(f"{name}, sync client", False, "invoke", options, 1, runs=1)
    yield ClientRow(f"{name}, async client", True, "invoke", options, 1, runs=1)


def _keyed_writes() -> Iterator[Row]:
    text = _encode(ARGUMENTS)

    def by_grpc() -> GrpcRequest:
        key = uuid.uuid4().hex
        message = pb.InvokeRequest(skill="deposit", arguments_json=text, idempotency_key=key)
        return GrpcRequest("Invoke", message.SerializeToString())

    def with_key(plain: HttpRequest) -> Callable[[], HttpRequest]:
        return lambda: replace(
            plain, headers={**plain.headers, "idempotency-key": uuid.uuid4().hex}
        )

    yield WireRow("keyed write, gRPC", by_grpc, [_TOTAL], 1)
    yield WireRow("keyed write, HTTP", with_key(_http_call("deposit", ARGUMENTS)), [_TOTAL], 1)
    yield WireRow("keyed write, MCP", with_key(_mcp_call("deposit", ARGUMENTS)), [_TOTAL], 1)
    options = {"name": "deposit", "arguments": ARGUMENTS}
    yield ClientRow("keyed write, async client", True, "invoke", options, 1, runs=1, keyed=True)


def _listings(names: Sequence[str]) -> Iterator[Row]:
    expected = [*sorted(names)[::_NAMES_APART], max(names)]
    yield WireRow("tool list, gRPC", _always(GrpcRequest("ListTools", b"")), expected)
    yield WireRow("tool list, HTTP", _always(HttpRequest("/v1/tools")), expected)
    yield WireRow("tool list, MCP", _always(_mcp("/mcp", "tools/list", {})), expected)
    yield ClientRow("tool list, sync client", False, "tools", {}, len(names))
    yield WireRow("skill list, gRPC", _always(GrpcRequest("ListSkills", b"")), expected)
    yield WireRow("skill list, HTTP", _always(HttpRequest("/v1/skills")), expected)


def _searches() -> Iterator[Row]:
    questions, expected = _questions(), ["Add two whole numbers."]

    def by_grpc() -> GrpcRequest:
        message = pb.ListToolsRequest(query=next(questions))
        return GrpcRequest("ListTools", message.SerializeToString())

    def by_http() -> HttpRequest:
        return HttpRequest(f"/v1/tools?{urlencode({'query': next(questions)})}")

    def by_mcp() -> HttpRequest:
        return _mcp_call("find_skills", {"query": next(questions)}, "/mcp?search=1")

    yield WireRow("search, gRPC", by_grpc, expected)
    yield WireRow("search, HTTP", by_http, expected)
    yield WireRow("search, MCP", by_mcp, expected)


def _chats() -> Iterator[Row]:
    questions = _questions()

    def turn() -> dict[str, Any]:
        return {"model": MODEL, "messages": [{"role": "user", "content": next(questions)}]}

    def by_grpc() -> GrpcRequest:
        return GrpcRequest("Chat", pb.ChatRequest(**turn()).SerializeToString(), streams=True)

    def by_http() -> HttpRequest:
        return HttpRequest("/v1/chat/completions", _encode(turn()))

    yield WireRow("chat, gRPC", by_grpc, [_TOTAL], 1)
    yield WireRow("chat, HTTP", by_http, [_TOTAL], 1)


def _questions() -> Iterator[str]:
    """No two are alike, so that a cache of queries cannot pass for a fast search."""
    for number in count():
        topic = _TOPICS[number % len(_TOPICS)]
        yield f"Add two whole numbers for the {topic} of a city today, order A{number}"


def _records(size: int) -> dict[str, Any]:
    """About that many bytes of small records, which cost more to check than one long string."""

    def record(number: int) -> dict[str, Any]:
        title = f"Article {number:06} of the spring catalogue, in blue"
        return {"id": 100_000 + number, "title": title, "price": 19.95, "in_stock": True}

    return {"records": [record(n) for n in range(size // (len(_encode(record(0))) + 1))]}


def _http_call(skill: str, arguments: Mapping[str, Any]) -> HttpRequest:
    return HttpRequest(f"/v1/skills/{skill}/invoke", _encode({"arguments": arguments}))


def _mcp_call(tool: str, arguments: Mapping[str, Any], path: str = "/mcp") -> HttpRequest:
    return _mcp(path, "tools/call", {"name": tool, "arguments": arguments})


def _mcp(path: str, method: str, params: Mapping[str, Any]) -> HttpRequest:
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return HttpRequest(path, _encode(message), MCP_HEADERS)


def _always(request: HttpRequest | GrpcRequest) -> Callable[[], HttpRequest | GrpcRequest]:
    return lambda: request


def _encode(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()
