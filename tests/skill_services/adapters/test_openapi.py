import asyncio
import json
import socket
from contextlib import AsyncExitStack
from urllib.parse import quote

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from skillway.contracts.errors import SkillwayError
from skillway.skill_services.adapters.openapi import openapi_skills
from skillway.testing import ainvoke

DOCUMENT = """\
openapi: 3.0.3
servers: [{url: "http://127.0.0.1:{port}/v1/", variables: {port: {default: PORT}}}]
security: [{key: []}]
paths:
  /pets/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get:
      operationId: pets/get
      summary: 一只宠物
      parameters:
        - {name: id, in: query, schema: {type: integer}}
        - {name: tags, in: query, schema: {type: array}}
        - {name: sort, in: query, explode: false, schema: {type: array}}
        - {name: page, in: query, style: deepObject, schema: {type: object}}
        - {name: extra, in: query, schema: {type: object}}
        - {name: where, in: query, content: {application/json: {schema: {type: object}}}}
        - {name: X-Note, in: header, schema: {type: string}}
        - {name: theme, in: cookie, schema: {type: string}}
        - {name: Host, in: header, schema: {type: string}}
        - {name: authorization, in: header, schema: {type: string}}
        - {name: api_key, in: query, schema: {type: string}}
    put:
      security: [{login: []}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Pet"}}}
  /pets/export:
    get: {operationId: export}
  /files/{path}:
    get:
      operationId: file
      parameters: [{name: path, in: path, allowReserved: true, schema: {type: string}}]
  /forms:
    post:
      operationId: form
      requestBody: {content: {application/x-www-form-urlencoded: {}}}
    patch:
      operationId: multipart
      requestBody: {content: {multipart/form-data: {}}}
  /reply/{kind}:
    post: {operationId: reply}
  /broken:
    get: {parameters: [{$ref: "other.yaml#/p"}]}
    put: {parameters: [{name: a, in: query, style: matrix}]}
    post: {parameters: [{in: query}]}
    patch: {parameters: [{name: a, in: query, schema: {type: whole}}]}
components:
  securitySchemes:
    key: {type: apiKey, in: query, name: api_key}
    login: {type: http, scheme: basic}
  schemas:
    Pet:
      type: object
      required: [id, country]
      properties:
        id: {type: integer, readOnly: true}
        country: {type: string, enum: [NO, SE], nullable: true}
        born: {type: string, default: 2020-01-01}
        age: {type: integer, minimum: 0, exclusiveMinimum: true}
        mother: {$ref: "#/components/schemas/Pet"}
"""
KEY = "s3cret+key/1"


class Shop:
    def __init__(self):
        self.requests = []

    async def handle(self, request):
        form = request.content_type == "multipart/form-data"
        self.requests.append((request, await (request.post() if form else request.text())))
        kind = request.path.removeprefix("/v1/reply/")
        if kind == "drop":
            request.transport.close()
        if kind.isdigit():
            if token := request.headers.get("Authorization", "").removeprefix("Bearer "):
                # The last of these lies across the point at which an error's text is cut.
                echo = f"{token} {quote(token, safe='')} ".ljust(1990) + token
                return web.Response(status=int(kind), text=echo, headers={"Location": f"/{token}"})
            echo = f"{request.raw_path} {request.query['api_key']}"
            return web.Response(status=int(kind), text=echo, headers={"Location": "/v1/other"})
        return {
            "escaped": web.json_response(text=r'["s3cret\u002Bkey\/1"]'),
            "empty": web.Response(status=204),
            "text": web.Response(text="héllo", charset="latin-1"),
            "image": web.Response(body=b"\x89PNG", content_type="image/png"),
            "cut": web.Response(text='{"a":', content_type="application/json"),
            "huge": web.Response(body=b"x" * (17 << 20 if kind == "huge" else 0)),
        }.get(kind, web.json_response({"n": 9007199254740993}, headers={"Set-Cookie": "me=ann"}))

    def call(self, name, **arguments):
        return ainvoke(self.skills[name], arguments)


@pytest.fixture
async def shop(tmp_path, monkeypatch):
    monkeypatch.setenv("SKILLWAY_CREDENTIAL_KEY", KEY)
    monkeypatch.setenv("SKILLWAY_CREDENTIAL_LOGIN", "ann:password")
    shop = Shop()
    app = web.Application()
    app.router.add_route("*", "/{any:.*}", shop.handle)
    async with AsyncExitStack() as stack:
        shop.server = await stack.enter_async_context(Server(app))
        shop.path = tmp_path / "shop.yaml"
        shop.path.write_text(DOCUMENT.replace("PORT", str(shop.server.port)), encoding="utf-8")
        skills = await stack.enter_async_context(openapi_skills(shop.path, "1.0.0"))
        shop.skills = {skill.contract.name: skill for skill in skills}
        yield shop


async def test_operations_become_skills_and_the_rest_are_named_with_the_reason(shop, caplog):
    assert {name: skill.contract.effect for name, skill in shop.skills.items()} == {
        "pets_get": "read",
        "put_pets_by_id": "idempotent",
        "export": "read",
        "file": "read",
        "form": "write",
        "multipart": "write",
        "reply": "write",
    }
    reports = {r.getMessage().split()[0]: r.getMessage() for r in caplog.get_records("setup")}
    assert "no such file" in reports["GET"]
    assert "the style 'matrix'" in reports["PUT"]
    assert "not valid OpenAPI" in reports["POST"]
    assert "properties/a/type" in reports["PATCH"]


async def test_contracts_keep_the_digests_under_which_earlier_releases_registered_them(shop):
    assert {name: skill.contract.digest for name, skill in shop.skills.items()} == {
        "pets_get": "7b175062a1594518fae00836b63dd492",
        "put_pets_by_id": "d42e89d9061ca65b6645c2122addf36f",
        "export": "a9f4c1bcf24dcbea0e6ec2d3b8058776",
        "file": "9c07dfabf72e46fdc7d61f16a9c20313",
        "form": "7dc1157a73ca42ff3b8e3604c4c7665f",
        "multipart": "86d36108bc9c8f25bf34ce797de6a4d5",
        "reply": "00b9f58856c849498d4e2a95b03602c2",
    }


async def test_parameters_are_written_in_their_styles(shop):
    arguments = {"path_id": "a b?c#d%", "query_id": 9007199254740993, "tags": ["x&y=1", True]}
    arguments |= {"sort": ["a,b", "c"], "page": {"size": 2}, "extra": {"q": "猫"}}
    arguments |= {"where": {"a": [1]}, "X-Note": "hi", "theme": "dark; admin=1"}
    assert (await shop.call("pets_get", **arguments)).unwrap() == {"n": 9007199254740993}
    ((request, _),) = shop.requests
    assert request.raw_path == (
        "/v1/pets/a%20b%3Fc%23d%25?id=9007199254740993&tags=x%26y%3D1&tags=true&sort=a%2Cb,c"
        "&page%5Bsize%5D=2&q=%E7%8C%AB&where=%7B%22a%22%3A%5B1%5D%7D&api_key=s3cret%2Bkey%2F1"
    )
    assert request.headers["X-Note"] == "hi"
    assert list(request.cookies) == ["theme"]


@pytest.mark.parametrize(
    "arguments",
    [
        *({"path_id": value} for value in ("..", ".", "", "1/owner", "..\\x", "%2e%2e", "..;")),
        {"path_id": "export"},
        {"X-Note": "hi\r\nX-Admin: 1"},
        {"extra": {"api_key": "mine"}},
        {"Host": "elsewhere"},
        {"authorization": "Bearer mine"},
        {"api_key": "mine"},
    ],
    ids=str,
)
async def test_argument_cannot_change_the_path_host_headers_or_credentials(shop, arguments):
    result = await shop.call("pets_get", **{"path_id": "1"} | arguments)
    assert result.error.code == "invalid_arguments"
    assert not shop.requests


async def test_path_value_may_hold_a_slash_where_the_document_says_so(shop):
    assert (await shop.call("file", path="a/../../b")).error.code == "invalid_arguments"
    (await shop.call("file", path="docs/a.md")).unwrap()
    assert shop.requests[0][0].raw_path.startswith("/v1/files/docs%2Fa.md?")


async def test_json_body_follows_the_documents_schema(shop):
    pet = {"country": "NO", "age": 1, "mother": {"country": None}}
    (await shop.call("put_pets_by_id", id="7", body=pet)).unwrap()
    for wrong in ({"age": 0}, {"mother": {"country": "DK"}}):
        result = await shop.call("put_pets_by_id", id="7", body=pet | wrong)
        assert result.error.code == "invalid_arguments"
    ((request, body),) = shop.requests
    assert (request.raw_path, json.loads(body)) == ("/v1/pets/7", pet)
    assert request.headers["Authorization"] == "Basic YW5uOnBhc3N3b3Jk"


@pytest.mark.parametrize(("security", "sent"), [("", True), ("security: []", False)])
async def test_credential_is_sent_unless_the_document_says_that_none_is_needed(
    shop, security, sent
):
    text = shop.path.read_bytes().replace(b"security: [{login: []}]", b"")
    shop.path.write_bytes(text.replace(b"security: [{key: []}]", security.encode()))
    async with openapi_skills(shop.path, "1.0.0", only=["export"]) as (export,):
        await ainvoke(export, {})
    assert ("api_key" in shop.requests[0][0].query) == sent


async def test_forms_are_encoded(shop):
    await shop.call("form", body={"a": "x&y", "b": [1, 2], "c": {"d": [{"e": False}]}})
    await shop.call("multipart", body={"a": "猫", "b": [1, 2]})
    assert shop.requests[0][1] == "a=x%26y&b=1&b=2&c%5Bd%5D%5B0%5D%5Be%5D=false"
    assert list(shop.requests[1][1].items()) == [("a", "猫"), ("b", "1"), ("b", "2")]


async def test_one_calls_cookie_never_travels_with_another(shop):
    url = f"http://localhost:{shop.server.port}"
    async with openapi_skills(shop.path, "1.0.0", base_url=url, only=["export"]) as (export,):
        for _ in range(2):
            (await ainvoke(export, {})).unwrap()
    assert not shop.requests[1][0].cookies


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("empty", None),
        ("text", "héllo"),
        ("image", {"media_type": "image/png", "base64": "iVBORw=="}),
        ("303", {"see_other": "/v1/other"}),
        ("200", "/v1/reply/200?api_key=*** ***"),
    ],
)
async def test_reply_becomes_data(shop, kind, data):
    assert (await shop.call("reply", kind=kind)).unwrap() == data


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("404", "skill_error"),
        ("307", "skill_error"),
        ("302", "outcome_unknown"),
        ("huge", "outcome_unknown"),
        ("500", "skill_crashed"),
        ("cut", "skill_crashed"),
        ("504", "outcome_unknown"),
        ("drop", "outcome_unknown"),
    ],
)
async def test_failed_write_is_sent_once_and_shows_no_credential(shop, caplog, kind, code):
    await shop.call("export")
    error = (await shop.call("reply", kind=kind)).error
    assert (error.code, len(shop.requests)) == (code, 2)
    assert "s3cret" not in error.message + caplog.text


async def test_call_with_a_users_token_sends_that_and_no_shared_credential(shop, monkeypatch):
    monkeypatch.setenv("SKILLWAY_UPSTREAM_HEADERS", "X-Team: blue\nCookie: sid=1\nAuthorization: x")
    url = f"http://localhost:{shop.server.port}"
    async with openapi_skills(shop.path, "1.0.0", base_url=url, only=["pets/get"]) as (get,):
        (await ainvoke(get, {"path_id": "nobody"})).unwrap()
        users = [f"user{n}" for n in range(10)]
        await asyncio.gather(
            *(ainvoke(get, {"path_id": user}, access_token=f"token-of-{user}") for user in users)
        )
        for own_key in ({"api_key": "mine"}, {"extra": {"api_key": "mine"}}):
            result = await ainvoke(get, {"path_id": "1"} | own_key, access_token="token-of-ann")
            assert result.error.code == "invalid_arguments"
    shared, *requests = (request for request, _ in shop.requests)
    assert (shared.query["api_key"], shared.headers["X-Team"]) == (KEY, "blue")
    assert {r.raw_path: r.headers.getall("Authorization") for r in requests} == {
        f"/pets/{user}": [f"Bearer token-of-{user}"] for user in users
    }
    assert not any("X-Team" in r.headers or r.cookies for r in requests)


async def test_api_that_needs_credentials_is_served_with_users_tokens_alone(shop, monkeypatch):
    monkeypatch.delenv("SKILLWAY_CREDENTIAL_KEY")
    async with openapi_skills(shop.path, "1.0.0", only=["export"]) as (export,):
        (await ainvoke(export, {}, access_token="token-of-ann")).unwrap()
    assert export.contract.digest == shop.skills["export"].contract.digest
    assert shop.requests[0][0].headers["Authorization"] == "Bearer token-of-ann"


@pytest.mark.parametrize(
    ("kind", "code"),
    [
        ("200", None),
        ("303", None),
        ("307", "skill_error"),
        ("401", "skill_error"),
        ("403", "skill_error"),
        ("500", "skill_crashed"),
    ],
)
async def test_users_token_is_sent_once_and_masked_if_echoed(shop, caplog, kind, code):
    reply = shop.skills["reply"]
    result = await ainvoke(reply, {"kind": kind}, access_token="t0ken/of+ann-and-no-one-else==")
    assert (result.error and result.error.code, len(shop.requests)) == (code, 1)
    assert "t0ken" not in repr(result) + caplog.text
    assert await reply.ready()


async def test_credential_is_masked_however_its_json_is_escaped(shop):
    assert (await shop.call("reply", kind="escaped")).data == ["***"]


async def test_api_that_is_down_is_unhealthy_and_its_calls_may_go_elsewhere(shop):
    assert await shop.skills["reply"].ready()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        async with openapi_skills(shop.path, "1.0.0", base_url=url, only=["reply"]) as (reply,):
            assert not await reply.ready()
            assert (await ainvoke(reply, {"kind": "text"})).error.code == "unavailable"


async def test_filter_takes_skill_names_and_operation_ids(shop):
    async with openapi_skills(shop.path, "1.0.0", prefix="a_", only=["pets/*", "a_f*"]) as skills:
        assert [skill.contract.name for skill in skills] == ["a_pets_get", "a_file", "a_form"]
    with pytest.raises(SkillwayError, match="'nope' matches no operation"):
        async with openapi_skills(shop.path, "1.0.0", only=["nope"]):
            pass


async def test_document_reads_the_same_with_a_byte_order_mark_and_windows_line_ends(shop):
    shop.path.write_bytes(b"\xef\xbb\xbf" + shop.path.read_bytes().replace(b"\n", b"\r\n"))
    async with openapi_skills(shop.path, "1.0.0") as skills:
        assert [s.contract for s in skills] == [s.contract for s in shop.skills.values()]


async def test_operations_spelled_alike_get_different_names(shop):
    paths = {"/a": {"get": {"operationId": "x.y"}}, "/b": {"get": {"operationId": "x/y"}}}
    path = shop.path.with_suffix(".JSON")
    path.write_text(json.dumps({"openapi": "3.1.0", "paths": paths}))
    async with openapi_skills(path, "1.0.0", base_url=str(shop.server.make_url(""))) as skills:
        for skill in skills:
            await ainvoke(skill, {})
    assert len({skill.contract.name for skill in skills}) == 2
    assert [request.path for request, _ in shop.requests] == ["/a", "/b"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "not an OpenAPI document"),
        (b"swagger: '1.2'", "not an OpenAPI document"),
        (b"swagger: '2.0'\npaths: {}", "`host`.*--base-url"),
        (b"openapi: 3.1.0\npaths: [", "not valid JSON or YAML.*line 3"),
        ("openapi: 3.1.0".encode("utf-16"), "not UTF-8"),
        (b"openapi: 3.1.0", "no `paths`"),
        (b"openapi: 3.1.0\npaths: {}\nservers: [{url: /api}]", "--base-url"),
    ],
)
async def test_unusable_document_gets_one_message(tmp_path, content, reason):
    (tmp_path / "api.yaml").write_bytes(content)
    with pytest.raises(SkillwayError, match=reason):
        async with openapi_skills(tmp_path / "api.yaml", "1.0.0"):
            pass
