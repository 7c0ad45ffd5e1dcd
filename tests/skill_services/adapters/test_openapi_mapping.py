"""Each part of OpenAPI and Swagger, from a small document to the request that the API gets."""

import base64
import json
from contextlib import AsyncExitStack
from email.parser import BytesParser
from email.policy import HTTP
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from skillway.contracts.errors import SkillwayError
from skillway.skill_services.adapters.effects import EffectOverrides
from skillway.skill_services.adapters.openapi import openapi_skills
from skillway.skill_services.adapters.openapi.document import Unmappable
from skillway.skill_services.adapters.openapi.servers import joined, origin_of, trusted_origins
from skillway.testing import ainvoke

PNG = b"\x89PNG\r\n\x1a\n\x00\xff"
PNG_64 = base64.b64encode(PNG).decode()
TEXT = {"type": "string"}
FILE = {"type": "string", "format": "binary"}
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
SWAGGER = {"swagger": "2.0"}


class Bench:
    """Serves a document against an API that records what it is sent."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.requests, self.status, self.reply = [], 204, None

    async def record(self, request):
        body = await request.content.read()
        seen = {"target": request.raw_path, "headers": request.headers, "body": body}
        self.requests.append(SimpleNamespace(**seen))
        return web.Response(status=self.status, body=self.reply)

    def write(self, name, data):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = data if isinstance(data, str) else yaml.safe_dump(data, sort_keys=False)
        path.write_text(text, encoding="utf-8")
        return path

    async def serve(self, paths, top=None, **options):
        top = top or {}
        release = {} if "swagger" in top else {"openapi": "3.0.3"}
        path = self.write("api.yaml", release | {"paths": paths} | top)
        serving = openapi_skills(path, "1.0.0", **{"base_url": self.url} | options)
        self.skills = {s.contract.name: s for s in await self.stack.enter_async_context(serving)}

    async def serve_one(self, operation, top=None, path="/a", **options):
        await self.serve({path: {"post": {"operationId": "op", **operation}}}, top, **options)
        return self.skills["op"].contract

    async def sent(self, arguments, name="op", **context):
        (await ainvoke(self.skills[name], arguments, **context)).unwrap()
        return self.requests[-1]

    async def refusal(self, arguments, name="op"):
        count = len(self.requests)
        error = (await ainvoke(self.skills[name], arguments)).error
        assert (error.code, len(self.requests)) == ("invalid_arguments", count)
        return error.message


@pytest.fixture
async def bench(tmp_path):
    async with AsyncExitStack() as stack:
        bench = Bench(tmp_path / "api", stack)
        server = await stack.enter_async_context(RawTestServer(bench.record))
        bench.url = str(server.make_url(""))
        yield bench


def takes(schema, media="application/json", **more):
    return {"requestBody": {"required": True, "content": {media: {"schema": schema, **more}}}}


def fields(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def components(**schemas):
    return {"components": {"schemas": schemas}}


def parts_of(request):
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part.get_content_type(),
            part.get_payload(decode=True),
        )
        for part in BytesParser(policy=HTTP).parsebytes(head + request.body).iter_parts()
    ]


async def test_operations_parameters_and_schemas_are_read_from_other_files(bench):
    operation = {"operationId": "op", "description": {"$ref": "words.md"}}
    operation |= {"parameters": [{"$ref": "../shared/all.json#/page"}]}
    bench.write("pets/add it.yml", operation | takes({"$ref": "pet.yml"}))
    bench.write("pets/words.md", "# Adds: a pet")
    owner = {"$ref": "../api.yaml#/components/schemas/Owner"}
    bench.write("pets/pet.yml", fields("name", name=TEXT, mother={"$ref": "#"}, owner=owner))
    page = {"name": "page", "in": "query", "schema": {"$ref": "#count"}}
    shared = {"page": page, "Owner": TEXT, "n": {"$anchor": "count", "type": "integer"}}
    bench.write("shared/all.json", json.dumps(shared))
    top = {"components": {"schemas": {"$ref": "shared/all.json"}}}
    await bench.serve({"/pets": {"post": {"$ref": "./pets/add%20it.yml"}}}, top)

    pet = {"name": "Rex", "owner": "Ann", "mother": {"name": "Bo"}}
    request = await bench.sent({"page": 2, "body": pet})
    assert (request.target, json.loads(request.body)) == ("/pets?page=2", pet)
    for wrong in ({"page": "x"}, {"body": pet | {"mother": {}}}, {"body": pet | {"owner": 1}}):
        await bench.refusal({"body": pet} | wrong)
    contract = bench.skills["op"].contract
    assert contract.description == "# Adds: a pet"

    moved = bench.folder.rename(bench.folder.with_name("moved"))
    async with openapi_skills(moved / "api.yaml", "1.0.0", base_url=bench.url) as (skill,):
        assert skill.contract.digest == contract.digest


@pytest.mark.parametrize(
    ("reference", "reason"),
    [
        ("../outside.yml", "outside the document's folder"),
        ("%2E%2E/outside.yml", "outside the document's folder"),
        ("ABSOLUTE", "outside the document's folder"),
        ("link.yml", "is a symbolic link that leads outside"),
        (".env", "is a file that is not read"),
        (".private/op.yml", "is a file that is not read"),
        ("key.pem", "is a file that is not read"),
        ("env.yml", "is a symbolic link to a file that is not read"),
        ("URL/op.yml", "is a URL"),
        ("absent.yml", "no such file"),
        ("empty.yml", "points at nothing"),
        ("broken.yml", "not valid JSON or YAML"),
        ("circle.yml", "in a circle"),
        ("circle.yml#/a", "points at nothing"),
        ("x" * 300, "no such file"),
    ],
)
async def test_operation_with_an_unusable_reference_is_named_and_not_served(
    bench, caplog, reference, reason
):
    outside = bench.write("../outside.yml", {"summary": "Private"})
    (bench.folder / "link.yml").symlink_to(outside)
    for name in (".env", ".private/op.yml", "key.pem"):
        bench.write(name, {"summary": "Private"})
    (bench.folder / "env.yml").symlink_to(".env")
    for name, text in {"empty": "", "broken": "a: [", "circle": "$ref: circle.yml"}.items():
        bench.write(f"{name}.yml", text)
    node = {"$ref": reference.replace("ABSOLUTE", str(outside)).replace("URL", bench.url)}
    uses = {"get": node, "put": {"parameters": [node]}, "patch": takes(fields(a=node))}
    await bench.serve({"/a": uses | {"post": {}}})
    assert (list(bench.skills), bench.requests) == (["post_a"], [])
    assert sum(reason in message for message in caplog.messages) == len(uses)


# The table of examples in OpenAPI 3.1.1, with None where it has "n/a".
@pytest.mark.parametrize(
    ("style", "explode", "written"),
    [
        ("matrix", False, (";c=blue", ";c=blue,black", ";c=R,1,G,2")),
        ("matrix", True, (";c=blue", ";c=blue;c=black", ";R=1;G=2")),
        ("label", False, (".blue", ".blue,black", ".R,1,G,2")),
        ("label", True, (".blue", ".blue.black", ".R=1.G=2")),
        ("simple", False, ("blue", "blue,black", "R,1,G,2")),
        ("simple", True, ("blue", "blue,black", "R=1,G=2")),
        ("form", False, ("?c=blue", "?c=blue,black", "?c=R,1,G,2")),
        ("form", True, ("?c=blue", "?c=blue&c=black", "?R=1&G=2")),
        ("spaceDelimited", False, (None, "?c=blue%20black", "?c=R%201%20G%202")),
        ("pipeDelimited", False, (None, "?c=blue%7Cblack", "?c=R%7C1%7CG%7C2")),
        ("deepObject", True, (None, None, "?c%5BR%5D=1&c%5BG%5D=2")),
    ],
)
async def test_style_is_written_as_the_specification_shows(bench, style, explode, written):
    in_path = style in ("matrix", "label", "simple")
    how = {"style": style, "explode": explode}
    operation = {"parameters": [{"name": "c", "in": "path" if in_path else "query", **how}]}
    operation |= takes({}, FORM, encoding={} if in_path else {"c": how})
    await bench.serve_one(operation, path="/a/{c}" if in_path else "/a/")
    for value, text in zip(("blue", ["blue", "black"], {"R": 1, "G": 2}), written, strict=True):
        if text:
            request = await bench.sent({"c": value, "body": {"c": value}})
            assert request.target == f"/a/{text}"
            assert in_path or request.body.decode() == text[1:]


@pytest.mark.parametrize(
    ("place", "style", "value"),
    [
        ("path", "label", ""),
        ("path", "label", "."),
        ("path", "label", "/b"),
        ("path", "matrix", "b/../c"),
        ("path", "matrix", []),
        ("query", "pipeDelimited", ["a|b"]),
        ("query", "spaceDelimited", ["a b"]),
        ("cookie", "form", {"sid": "mine"}),
    ],
)
async def test_styled_value_cannot_become_something_else(bench, place, style, value):
    top = {
        "components": {"securitySchemes": {"s": {"type": "apiKey", "in": "cookie", "name": "sid"}}}
    }
    parameters = [{"name": "c", "in": place, "style": style}]
    await bench.serve_one({"parameters": parameters}, top, "/a/{c}" if place == "path" else "/a")
    assert "Wrong c" in await bench.refusal({"c": value})


async def test_reserved_characters_cookies_headers_and_whole_numbers(bench):
    parameters = [
        {"name": "at", "in": "query", "allowReserved": True},
        {"name": "n", "in": "query", "schema": {"type": "integer"}},
        {"name": "each", "in": "cookie"},
        {"name": "all", "in": "cookie", "explode": False},
        {"name": "X-Map", "in": "header", "explode": True},
    ]
    await bench.serve_one({"parameters": parameters})
    arguments = {"at": "/a:b&c=d#e", "n": 2.0, "each": [1, 2], "all": [1, 2], "X-Map": {"a": 1}}
    request = await bench.sent(arguments)
    assert request.target == "/a?at=/a:b%26c%3Dd%23e&n=2"
    assert request.headers["Cookie"] == "each=1; each=2; all=1,2"
    assert request.headers["X-Map"] == "a=1"


async def test_form_fields_follow_their_encoding(bench):
    deep = {"style": "deepObject", "explode": True}
    encoding = {"expand": deep, "lines": deep, "ids": {"contentType": "application/json"}}
    schema = fields(address={"type": "object"}, tags={"type": "array"})
    await bench.serve_one(takes(schema, FORM, encoding=encoding))
    body = {"expand": ["a", "b"], "lines": [{"taxes": ["t"]}], "ids": [1, 2]}
    request = await bench.sent({"body": body | {"address": {"zip": 1}, "tags": ["x", "y"]}})
    assert unquote(request.body.decode()) == (
        'expand[0]=a&expand[1]=b&lines[0][taxes][0]=t&ids=[1,2]&address={"zip":1}&tags=x&tags=y'
    )


def header(name, **schema):
    return {"name": name, "in": "header", "required": True, "schema": TEXT | schema}


@pytest.mark.parametrize("context", [{}, {"access_token": "token-of-ann"}], ids=["shared", "user"])
async def test_required_header_is_sent_with_its_default(bench, context):
    parameters = [
        header("Accept", default="application/vnd.shop+json;version=2"),
        header("Content-Type", enum=["application/json"]),
        header("X-Release", default="7"),
        header("X-Optional", default="1") | {"required": False},
        header("Host", default="elsewhere"),
        header("Authorization", default="Bearer example"),
    ]
    contract = await bench.serve_one({"parameters": parameters})
    assert list(contract.input_schema["properties"]) == ["X-Release", "X-Optional"]
    headers = (await bench.sent({}, **context)).headers
    assert headers["Accept"] == "application/vnd.shop+json;version=2"
    assert (headers["Content-Type"], headers["X-Release"]) == ("application/json", "7")
    assert headers.get("Authorization") == ("Bearer token-of-ann" if context else None)
    assert "X-Optional" not in headers
    assert headers["Host"].startswith("127.0.0.1")
    assert (await bench.sent({"X-Release": "8"})).headers["X-Release"] == "8"


async def test_accept_with_a_list_of_values_asks_for_json(bench):
    await bench.serve_one({"parameters": [header("Accept", enum=["text/csv", "application/json"])]})
    assert (await bench.sent({})).headers["Accept"] == "application/json"


STORED = {"properties": {"id": {"type": "integer", "readOnly": True}, "name": TEXT}}
NEEDED = {"required": ["id", "name"]}


@pytest.mark.parametrize(
    "schema",
    [
        {"allOf": [STORED, NEEDED]},
        {"allOf": [NEEDED, ref("Stored")]},
        {"allOf": [ref("Stored"), ref("Needed")]},
        {"allOf": [{"allOf": [ref("Stored")]}], **NEEDED},
        {"oneOf": [ref("Needed")], **STORED},
        {"anyOf": [STORED, ref("Stored")], **NEEDED},
        {"properties": {"id": {"allOf": [TEXT, {"readOnly": True}]}}, **NEEDED},
    ],
)
async def test_read_only_field_is_not_required_by_another_part(bench, schema):
    body = fields(pet=schema, other=ref("Needed"))
    await bench.serve_one(takes(body), components(Stored=STORED, Needed=NEEDED))
    assert (await bench.sent({"body": {"pet": {"name": "a"}}})).body == b'{"pet":{"name":"a"}}'
    assert "name" in await bench.refusal({"body": {"pet": {}}})
    assert '"id"' in await bench.refusal({"body": {"other": {"name": "a"}}})


async def test_read_only_field_of_a_nested_object_is_not_required_by_another_part(bench):
    schema = {"allOf": [fields(pets={"items": STORED}), fields(pets={"items": ref("Needed")})]}
    await bench.serve_one(takes(schema), components(Needed=NEEDED))
    assert (await bench.sent({"body": {"pets": [{"name": "a"}]}})).body


@pytest.mark.parametrize(
    ("branches", "value"),
    [
        ([fields(a=TEXT), fields(b=TEXT)], {"a": "x"}),
        ([fields("a", a=TEXT), fields("a", "b", a=TEXT, b=TEXT)], {"a": "x", "b": "y"}),
        ([ref("Cat"), {"allOf": [ref("Cat"), fields(b=TEXT)]}], {"kind": "cat"}),
        ([{"type": "integer"}, {"type": "number"}], 1),
        ([TEXT, {"enum": ["auto"]}], "auto"),
        ([TEXT | {"nullable": True}, {"type": "integer", "nullable": True}], None),
        ([{"type": "array", "items": TEXT}, {"type": "array", "items": ref("Cat")}], []),
    ],
)
async def test_value_that_fits_several_branches_of_one_of_goes_through(bench, branches, value):
    cat = fields("kind", kind={"enum": ["cat"]})
    await bench.serve_one(takes({"oneOf": branches}), components(Cat=cat))
    assert json.loads((await bench.sent({"body": value})).body) == value
    await bench.refusal({"body": True})


@pytest.mark.parametrize(
    "branches",
    [
        [TEXT, {"type": "integer"}],
        [{"required": ["a"]}, {"required": ["b"]}],
        [fields("kind", kind={"enum": [kind]}) for kind in ("cat", "dog")],
        [fields(a=TEXT) | {"additionalProperties": False}, fields("b", b=TEXT)],
        [TEXT | {"format": "date"}, TEXT | {"format": "uuid"}],
        [{"type": "integer", "maximum": 0}, {"type": "integer", "minimum": 1}],
    ],
)
async def test_one_of_whose_branches_are_distinct_stays(bench, branches):
    contract = await bench.serve_one(takes({"oneOf": branches}))
    assert contract.input_schema["properties"]["body"] == {"oneOf": branches}


async def test_paths_with_a_fragment_or_a_query_are_served(bench):
    text = {"name": "q", "in": "query", "schema": TEXT}
    cases = {
        "/files/{id}": ([], {"id": "1"}, "/files/1"),
        "/files/{id}#rename": ([], {"id": "1"}, "/files/1"),
        "/run?beta=true": ([text, text | {"name": "beta"}], {"q": "x"}, "/run?beta=true&q=x"),
        "/b?uploads": ([], {}, "/b?uploads"),
        "/find?q={q}": ([text], {"q": "x"}, "/find?q=x"),
        "/find?by=name:{who}": ([], {"who": "a/b&c"}, "/find?by=name:a%2Fb%26c"),
        "/list{?page,size}": ([], {"size": "2"}, "/list?size=2"),
    }
    await bench.serve({key: {"get": {"parameters": case[0]}} for key, case in cases.items()})
    for name, (_, arguments, target) in zip(bench.skills, cases.values(), strict=True):
        assert (await bench.sent(arguments, name)).target == target
    await bench.refusal({"beta": "false"}, "get_run_beta_true")


@pytest.mark.parametrize("schema", [FILE, TEXT | {"format": "byte"}, {}])
async def test_file_is_given_in_base64_and_sent_as_bytes(bench, schema):
    contract = await bench.serve_one(takes(schema, "application/octet-stream"))
    assert "base64" in contract.input_schema["properties"]["body"]["description"]
    for spelled in (PNG_64, f"{PNG_64[:4]}\r\n{PNG_64[4:]}", base64.encodebytes(PNG).decode()):
        request = await bench.sent({"body": spelled})
        assert (request.headers["Content-Type"], request.body) == ("application/octet-stream", PNG)
    assert "base64" in await bench.refusal({"body": "Dear Ann, hello!"})


async def test_call_chooses_among_the_media_types_of_a_file(bench):
    content = {"image/*": {}, "application/pdf": {}}
    await bench.serve_one({"requestBody": {"content": content}})
    request = await bench.sent({"body": PNG_64, "body_media_type": "image/png"})
    assert request.headers["Content-Type"] == "image/png"
    for wrong in ({}, {"body_media_type": "text/html"}, {"body_media_type": "image/png\n"}):
        assert "body_media_type" in await bench.refusal({"body": PNG_64} | wrong)


async def test_multipart_body_carries_files_beside_its_fields(bench):
    many = {"type": "array", "items": ref("File")}
    schema = fields(about={"type": "object"}, logo=ref("File"), pages=many, link={"type": "object"})
    encoding = {"logo": {"contentType": "image/jpeg, image/png"}, "link": {"style": "deepObject"}}
    await bench.serve_one(takes(schema, MULTIPART, encoding=encoding), components(File=FILE))
    body = {"about": {"a": 1}, "logo": PNG_64, "pages": ["aGk=", ""], "link": {"open": True}}
    request = await bench.sent({"body": body, "body_filenames": {"logo": "猫 1.png"}})
    assert parts_of(request) == [
        ("about", None, "application/json", b'{"a":1}'),
        ("logo", "猫 1.png", "image/png", PNG),
        ("pages", "pages", "application/octet-stream", b"hi"),
        ("pages", "pages", "application/octet-stream", b""),
        ("link[open]", None, "text/plain", b"true"),
    ]
    for wrong in ({"logo": "../a.png"}, {"logo": "a\r\nX: 1"}, {"pages": ["one.txt"]}):
        await bench.refusal({"body": body, "body_filenames": wrong})


@pytest.mark.parametrize(
    "schema", [{"contentMediaType": "application/octet-stream"}, {"contentEncoding": "binary"}]
)
async def test_file_is_known_by_each_of_the_ways_of_3_1(bench, schema):
    await bench.serve_one(takes(fields(f=schema), MULTIPART), {"openapi": "3.1.0"})
    assert parts_of(await bench.sent({"body": {"f": PNG_64}}))[0][3] == PNG


@pytest.mark.parametrize("schema", [{"anyOf": [FILE, TEXT]}, {}])
async def test_field_that_may_be_text_is_a_file_only_if_it_has_a_filename(bench, schema):
    await bench.serve_one(takes(fields(f=schema), MULTIPART), {"openapi": "3.1.0"})
    as_text = await bench.sent({"body": {"f": "aGk="}})
    as_file = await bench.sent({"body": {"f": "aGk="}, "body_filenames": {"f": "a.txt"}})
    assert [parts_of(each)[0][3] for each in (as_text, as_file)] == [b"aGk=", b"hi"]


async def test_swagger_document_gives_the_server_credentials_parameters_and_body(
    bench, monkeypatch
):
    monkeypatch.setenv("SKILLWAY_CREDENTIAL_LOGIN", "ann:password")
    lists = [
        {"name": kind, "in": "query", "type": "array", "items": TEXT, "collectionFormat": kind}
        for kind in ("csv", "ssv", "tsv", "pipes", "multi")
    ]
    body = {"name": "pet", "in": "body", "required": True, "schema": {"$ref": "#/definitions/Pet"}}
    top = SWAGGER | {"host": URL(bench.url).authority, "basePath": "/v1", "schemes": ["http"]}
    top |= {"securityDefinitions": {"login": {"type": "basic"}}, "security": [{"login": []}]}
    top |= {"parameters": {"id": {"name": "id", "in": "path", "type": "integer", "minimum": 1}}}
    top |= {"definitions": {"Pet": fields("name", name=TEXT | {"x-nullable": True})}}
    operation = {"parameters": [{"$ref": "#/parameters/id"}, *lists, body]}
    await bench.serve_one(operation, top, "/pets/{id}", base_url=None)
    arguments = {"id": 1, "body": {"name": None}} | {each["name"]: ["a", "b"] for each in lists}
    request = await bench.sent(arguments)
    assert request.target == "/v1/pets/1?csv=a,b&ssv=a%20b&tsv=a%09b&pipes=a%7Cb&multi=a&multi=b"
    assert (request.headers["Content-Type"], request.body) == ("application/json", b'{"name":null}')
    assert request.headers["Authorization"] == "Basic YW5uOnBhc3N3b3Jk"
    for wrong in ({"id": 0}, {"body": {}}):
        await bench.refusal(arguments | wrong)


async def test_swagger_form_is_multipart_if_it_has_a_file(bench):
    tags = {"name": "tags", "in": "formData", "type": "array", "items": TEXT, "required": True}
    file = {"name": "file", "in": "formData", "type": "file"}
    item = {"parameters": [tags], "post": {}, "put": {"parameters": [file]}}
    await bench.serve({"/a": item}, SWAGGER | {"consumes": ["application/json", FORM]})
    assert (await bench.sent({"body": {"tags": ["a", "b"]}}, "post_a")).body == b"tags=a,b"
    request = await bench.sent({"body": {"tags": ["a", "b"], "file": PNG_64}}, "put_a")
    assert [part[3] for part in parts_of(request)] == [b"a,b", PNG]
    await bench.refusal({"body": {}}, "post_a")


@pytest.mark.parametrize(
    ("operation", "note"),
    [
        ({"requestbody": {}}, "`requestbody` is not part of"),
        ({"requestBody": {"required": True}}, "has no `content`"),
        ({"parameters": [header("X-Forwarded-For")]}, "required header X-Forwarded-For"),
        ({"servers": [{"url": "/v2"}]}, "the document sends them to /v2"),
        (takes(fields(a=TEXT), "application/xml"), "given as text"),
        (takes(fields(a=TEXT), "text/xml"), "given as text"),
        (takes(TEXT | {"enum": ["ON", "OFF"]}, "text/plain"), "is not checked"),
        ({"requestBody": {"content": {"application/json": TEXT}}}, "ignored: `type`"),
        ({"parameters": [{"name": "q", "in": "query", "type": "array"}]}, "ignored: `type`"),
        (
            {"parameters": [{"name": "q", "in": "query", "content": {"application/xml": {}}}]},
            "not as application/xml",
        ),
        ({"parameters": [{"name": "id", "in": "path"}]}, "the path has no {id}"),
        (takes(fields(a={"$dynamicRef": "#node"})), "`$dynamicRef` is not supported"),
        (takes(fields(a={"discriminator": {"propertyName": "kind"}})), "`discriminator` adds"),
        (takes(TEXT | {"pattern": "(?<"}), "is not checked"),
        (takes(fields(a=TEXT | {"description": "x" * 300_000})), "descriptions of nested fields"),
        (takes({}, MULTIPART, encoding={"a": {"headers": {"X-A": {}}}}), "header X-A of the part"),
        (
            {"requestBody": {"content": {"application/json": {}, "image/png": {}}}},
            "files cannot be sent as image/png",
        ),
    ],
)
async def test_part_of_an_operation_that_is_not_mapped_is_named(bench, caplog, operation, note):
    await bench.serve_one(operation)
    (message,) = caplog.messages
    assert message.startswith("For op, ")
    assert note in message


async def test_method_that_is_not_served_is_named(bench, caplog):
    await bench.serve({"/a": {"get": {}, "trace": {}, "POST": {}, "put": None}})
    assert list(bench.skills) == ["get_a"]
    assert [message.split()[0] for message in caplog.messages] == ["PUT", "TRACE", "POST"]


async def test_operation_is_called_at_its_own_server(bench, caplog):
    own = {"servers": [{"url": f"{bench.url}/uploads"}]}
    paths = {"/a": {"get": {}, "put": own, "post": {"servers": [{"url": "/"}]}}}
    await bench.serve(paths, {"servers": [{"url": f"{bench.url}/v1"}]}, base_url=None)
    targets = [(await bench.sent({}, name)).target for name in bench.skills]
    assert targets == ["/v1/a", "/uploads/a", "/a"]
    assert f"credentials go to {bench.url}/uploads" in caplog.text


@pytest.mark.parametrize(
    "own", ["http://b.test", "https:", "https://{yours}", "https://ann:word@b.test"]
)
def test_own_server_that_is_unsafe_or_incomplete_is_refused(own):
    with pytest.raises(Unmappable, match="--base-url"):
        joined(URL("https://a.test"), own)


async def test_operator_overrides_the_effect_of_a_method(bench):
    paths = {"/a": {"get": {"operationId": "a/send"}, "post": {"operationId": "find"}, "put": {}}}
    effects = EffectOverrides.parse(["a/*=write", "x_find=read"])
    await bench.serve(paths, prefix="x_", effects=effects)
    assert [s.contract.effect for s in bench.skills.values()] == ["write", "idempotent", "read"]
    bench.status = 302
    codes = [(await ainvoke(bench.skills[name], {})).error.code for name in ("x_a_send", "x_find")]
    assert codes == ["outcome_unknown", "skill_error"]
    with pytest.raises(SkillwayError, match="matches no skill"):
        await bench.serve(paths, effects=EffectOverrides.parse(["typo=read"]))


PASTED = """\
openapi: 3.0.3
paths:
  /a:
    get:
      summary: Ça va\u00a0?\u00a0
      parameters:
        - name: id
          in: query
          required: false
"""


@pytest.mark.parametrize(
    ("plain", "pasted", "line"),
    [
        ("openapi: ", "openapi:\u00a0", 1),
        ("      parameters", "\u00a0" * 6 + "parameters", 6),
        ("- name", "-\u00a0name", 7),
        ("false", "false\u00a0", 9),
        ("required: ", "required:\u00a0", 9),
    ],
)
async def test_no_break_space_that_yaml_would_misread_is_named(bench, plain, pasted, line):
    path = bench.write("api.yaml", PASTED)
    async with openapi_skills(path, "1.0.0", base_url=bench.url) as (skill,):
        assert skill.contract.description == "Ça va\u00a0?"
    bench.write("api.yaml", PASTED.replace(plain, pasted))
    with pytest.raises(SkillwayError, match=f"Line {line} has a no-break space"):
        async with openapi_skills(path, "1.0.0", base_url=bench.url):
            pass


@pytest.mark.parametrize(
    "text", ["Meeting notes for today", "hello world", "report-final", "/tmp/photo", "aGk", "猫"]
)
async def test_plain_text_is_not_taken_for_base64(bench, text):
    item = {"put": takes(FILE, "image/png"), "post": takes(fields(f=FILE), MULTIPART)}
    await bench.serve({"/a": item})
    assert "send its content in base64" in await bench.refusal({"body": text}, "put_a")
    assert "send its content in base64" in await bench.refusal({"body": {"f": text}}, "post_a")


@pytest.mark.parametrize(
    ("parameter", "value", "reason"),
    [
        ({"in": "header"}, ["a,b", "c"], "joined by ','"),
        ({"in": "header", "explode": True}, {"a": "b,c"}, "joined by ','"),
        ({"in": "header"}, [1, None], "null"),
        ({"in": "query"}, [1, None], "null"),
        ({"in": "query", "explode": False}, [1, None], "null"),
        ({"in": "query", "style": "deepObject"}, {"a": [None]}, "null"),
        ({"in": "query", "style": "deepObject"}, {"a][admin": 1}, "brackets"),
        ({"in": "query", "required": True}, None, "required"),
        ({"in": "query", "required": True}, [], "required"),
        ({"in": "header", "required": True}, None, "required"),
    ],
)
async def test_value_that_would_change_on_the_way_is_refused(bench, parameter, value, reason):
    await bench.serve_one({"parameters": [{"name": "c", **parameter}]})
    assert reason in await bench.refusal({"c": value})


async def test_multipart_field_that_would_change_on_the_way_is_refused(bench):
    await bench.serve_one(takes({}, MULTIPART, encoding={"joined": {"explode": False}}))
    assert "joined by ','" in await bench.refusal({"body": {"joined": ["a,b", "c"]}})
    assert "null" in await bench.refusal({"body": {"other": [1, None]}})


async def test_value_is_escaped_only_as_far_as_its_place_needs(bench):
    parameters = [
        {"name": "legal", "in": "cookie"},
        {"name": "other", "in": "cookie"},
        {"name": "X-Text", "in": "header"},
        {"name": "q", "in": "query", "explode": False, "allowReserved": True},
        {"name": "page", "in": "query", "required": True},
    ]
    await bench.serve_one({"parameters": parameters})
    arguments = {"legal": "YWJj/w==:a@b%3A", "other": "5%; a", "X-Text": "a,b"}
    request = await bench.sent(arguments | {"q": ["a,b", "/c"], "page": {}})
    assert request.headers["Cookie"] == "legal=YWJj/w==:a@b%3A; other=5%25%3B%20a"
    assert (request.target, request.headers["X-Text"]) == ("/a?q=a%2Cb,/c", "a,b")


KEY = {"type": "apiKey", "in": "header", "name": "X-Key"}
KEYED = {"components": {"securitySchemes": {"key": KEY}}}
SIGNED = {"security": [{"key": []}]}


async def test_operation_gets_no_credential_if_only_others_ask_for_one(bench, monkeypatch):
    monkeypatch.setenv("SKILLWAY_CREDENTIAL_KEY", "secret")
    await bench.serve({"/a": {"get": {}, "put": SIGNED}}, KEYED, only=["get_a"])
    assert "X-Key" not in (await bench.sent({}, "get_a")).headers


@pytest.mark.parametrize("is_listed", [False, True])
async def test_credentials_go_to_another_origin_only_if_it_is_listed(
    bench, monkeypatch, caplog, is_listed
):
    other = str((await bench.stack.enter_async_context(RawTestServer(bench.record))).make_url(""))
    monkeypatch.setenv("SKILLWAY_CREDENTIAL_KEY", "secret")
    monkeypatch.setenv("SKILLWAY_UPSTREAM_HEADERS", "X-Team: blue")
    monkeypatch.setenv("SKILLWAY_UPSTREAM_ORIGINS", f"https://a.test, {other}/" * is_listed)
    item = {"servers": [{"url": f"{other}/v1"}], "get": {}, "put": SIGNED}
    await bench.serve({"/a": item}, KEYED | {"servers": [{"url": bench.url}]}, base_url=None)
    assert ("X-Team" in (await bench.sent({}, "get_a")).headers) == is_listed
    as_user = await bench.sent({}, "get_a", access_token="token-of-ann")
    assert ("Authorization" in as_user.headers) == is_listed
    if is_listed:
        assert (await bench.sent({}, "put_a")).headers["X-Key"] == "secret"
    else:
        assert list(bench.skills) == ["get_a"]
        assert caplog.text.count(f"add {other} to SKILLWAY_UPSTREAM_ORIGINS") == 2


@pytest.mark.parametrize("listed", ["b.test", "https://b.test/v1", "https://*.test", "http://b:x"])
def test_listed_origin_must_be_an_origin(monkeypatch, listed):
    monkeypatch.setenv("SKILLWAY_UPSTREAM_ORIGINS", listed)
    with pytest.raises(SkillwayError, match="must list origins"):
        trusted_origins(URL("https://a.test"))


def test_main_origin_is_trusted_however_it_is_spelled():
    trusted = trusted_origins(URL("http://a.test/v1"))
    assert origin_of(URL("https://A.test:443/v2")) in trusted
    assert origin_of(URL("https://a.test:8443")) not in trusted


async def test_swagger_operation_that_asks_for_https_is_not_sent_in_the_clear(bench, caplog):
    top = SWAGGER | {"host": URL(bench.url).authority, "schemes": ["http"]}
    top |= {"securityDefinitions": {"key": KEY}} | SIGNED
    await bench.serve_one({"schemes": ["https"]}, top, base_url=None)
    assert f"go to {URL(bench.url).with_scheme('https')}" in caplog.text
    assert (await ainvoke(bench.skills["op"], {})).error.code == "unavailable"
    assert not bench.requests


@pytest.mark.parametrize("start", [b"caf\xe9 ", b"\0"])
async def test_credential_is_masked_in_a_reply_that_is_not_text(bench, monkeypatch, start):
    monkeypatch.setenv("SKILLWAY_CREDENTIAL_KEY", "shared-secret")
    await bench.serve_one({}, KEYED)
    bench.status, bench.reply = 200, start + b"shared-secret token-of-ann"
    data = (await ainvoke(bench.skills["op"], {}, access_token="token-of-ann")).unwrap()
    assert base64.b64decode(data["base64"]) == start + b"*** ***"


@pytest.mark.parametrize("login", ["bob:open sesame", "open sesame:"])
async def test_basic_password_is_masked_when_it_is_echoed_alone(bench, monkeypatch, login):
    monkeypatch.setenv("SKILLWAY_CREDENTIAL_LOGIN", login)
    await bench.serve_one({}, SWAGGER | {"securityDefinitions": {"login": {"type": "basic"}}})
    bench.status, bench.reply = 401, b"open sesame is wrong for bob"
    error = (await ainvoke(bench.skills["op"], {})).error
    assert error.message.endswith(": *** is wrong for bob")


async def test_credential_variable_that_matches_no_scheme_is_named(bench, monkeypatch, caplog):
    monkeypatch.setenv("SKILLWAY_CREDENTIAL_APIKEY", "secret")
    await bench.serve_one({}, KEYED)
    (message,) = caplog.messages
    assert message.startswith("SKILLWAY_CREDENTIAL_APIKEY matches no security scheme")
    assert message.endswith("Set SKILLWAY_CREDENTIAL_KEY.")


@pytest.mark.parametrize("path", ["/users/:id", "/users/<int:id>"])
async def test_path_in_the_syntax_of_a_web_framework_is_not_served(bench, caplog, path):
    await bench.serve({path: {"delete": {"parameters": [{"name": "id", "in": "path"}]}, "get": {}}})
    assert len(bench.skills) == 1
    assert "must write the parameter 'id' as {id}" in caplog.text


async def test_required_parameter_that_no_credential_fills_is_named(bench, monkeypatch, caplog):
    monkeypatch.setenv("SKILLWAY_CREDENTIAL_KEY", "secret")
    parameters = [{"name": "token", "in": "query", "required": True}]
    top = {"components": {"securitySchemes": {"key": KEY | {"in": "query", "name": "token"}}}}
    await bench.serve({"/a": {"parameters": parameters, "get": {}, "put": SIGNED}}, top)
    (message,) = caplog.messages
    assert message.startswith("For get_a, the required parameter 'token' is not sent")


async def test_plain_text_body_and_parameter_need_no_note(bench, caplog):
    parameters = [{"name": "q", "in": "query", "content": {"text/plain": {"schema": TEXT}}}]
    await bench.serve_one(takes(TEXT, "text/plain") | {"parameters": parameters})
    assert not caplog.messages
