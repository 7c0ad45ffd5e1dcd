"""Follows the pages on writing skills and wrapping REST APIs, as a reader would."""

import asyncio
import json
import shlex

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support.data import ROOT
from tools.harness.processes import eventually

FILE = {"type": "string", "format": "binary"}
FORM = {"type": "object", "properties": {"title": {"type": "string"}, "file": FILE}}
UPLOAD = {
    "operationId": "upload",
    "requestBody": {"content": {"multipart/form-data": {"schema": FORM}}},
    "responses": {"204": {"description": "Stored."}},
}


def openapi(operation, **more):
    info = {"title": "Notes", "version": "1"}
    paths = {"/notes": {"post": operation}}
    return json.dumps({"openapi": "3.0.3", "info": info, "paths": paths, **more})


async def echo_form(request):
    form = await request.post()
    file = [form["file"].filename, form["file"].file.read().decode()]
    return web.json_response({"title": form["title"], "file": file})


async def echo_key(request):
    return web.json_response(request.headers.get("X-Key") == "notes-key")


@pytest.mark.manual("skills.md")
def test_the_skills_pass_their_tests_and_are_served(mesh, reader, manual):
    for block in manual.take("python"):
        reader.python(block)
    reader.python("import profile_card")  # Its assertion runs on import.
    for command in manual.take("sh"):
        mesh.skillway(*shlex.split(command)[1:])
    mesh.serve("notes.py", "prices.py", wait=False)
    gateway = mesh.gateway()

    for name in ("note_keep", "price", "price_in_euros"):
        gateway.wait_for(name)
    assert gateway.invoke("note_keep", {"text": "Buy tea."}).code == "success"
    assert gateway.invoke("price", {"item": "tea", "currency": "NOK"}).data == "4 NOK"
    assert gateway.invoke("price_in_euros", {"item": "tea"}).data == "4 EUR"

    eventually(lambda: gateway.healthy("forecast") == 2)
    assert gateway.versions("forecast").keys() == {"1.0.0", "1.0.0+4f2a9c1"}
    gateway.split("forecast", {"1.0.0+4f2a9c1": 100})
    oslo = {"city": "Oslo", "day": "2026-01-05"}
    assert gateway.invoke("forecast", oslo).data == {"day": "2026-01-05", "high": 4}
    assert "No such city" in gateway.invoke("forecast", oslo | {"city": "Rome"}).text


@pytest.mark.manual("workflows.md")
def test_the_seat_is_released_when_the_charge_fails(reader, manual):
    [workflow] = manual.take("python")
    assert "The card was declined" in reader.python(workflow + "print(result.error.message)")


@pytest.mark.manual("rest-apis.md", "Bodies and uploads")
async def test_a_file_is_uploaded_under_its_name(mesh, manual):
    async with RawTestServer(echo_form) as api:
        document = mesh.write("api.json", openapi(UPLOAD, servers=[{"url": str(api.make_url(""))}]))
        mesh.serve("--openapi", document, "--version", "1.0.0", wait=False)
        gateway = mesh.gateway()
        gateway.wait_for("upload")
        reply = await asyncio.to_thread(gateway.invoke, "upload", json.loads(*manual.take("json")))
    assert reply.data == {"title": "Notes", "file": ["notes.txt", "hello"]}


@pytest.mark.manual("rest-apis.md", "Other servers")
async def test_a_listed_origin_gets_the_credential(mesh, reader, manual):
    async with RawTestServer(echo_key) as main, RawTestServer(echo_key) as other:
        origin = str(other.make_url("").origin())
        document = openapi(
            {"operationId": "check", "servers": [{"url": origin}], "security": [{"key": []}]},
            servers=[{"url": str(main.make_url(""))}],
            components={
                "securitySchemes": {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}}
            },
        )
        mesh.write("api.json", document)
        [export] = manual.take("sh")
        serve = "exec skillway serve --openapi api.json --version 1.0.0"
        script = export.replace("https://upload.example.com", origin) + serve
        mesh.start(["sh", "-c", script], {"SKILLWAY_CREDENTIAL_KEY": "notes-key"})
        gateway = mesh.gateway()
        gateway.wait_for("check")
        assert (await asyncio.to_thread(gateway.invoke, "check")).data is True


@pytest.mark.slow
@pytest.mark.manual("rest-apis.md", "Published documents")
def test_the_check_accepts_a_documents_requests(mesh, reader, manual):
    mesh.environment["PYTHONPATH"] = str(ROOT)
    mesh.write("petstore.yaml", openapi(UPLOAD))
    report = reader.shell(*manual.take("sh"))
    assert report == "petstore.yaml: 1 operations, 1 served, 1 accepted\n"
