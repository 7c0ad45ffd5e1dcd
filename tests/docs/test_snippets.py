"""Follows the manual's pages as a reader would, on free ports in place of the default ones."""

import csv
import json
import re

import pytest

from skillway.gateway.access.config_file import read_config
from tests.support.data import ROOT
from tests.support.programs import program
from tests.support.scripted_model import ScriptedModel, call, calls
from tests.support.snippets import blocks, page
from tools.harness.processes import eventually

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def test_readme(reader):
    [skill], [dev, calling] = blocks("../README.md", "python"), blocks("../README.md", "sh")
    reader.python(skill)
    reader.shell(dev)
    reader.gateway.wait_for("greet")
    assert reader.shell(calling) == '"Hello, Ada!"\n'


@pytest.mark.slow
def test_quick_start(reader):
    new, dev, calling, copy, dev_again, splitting = blocks("quickstart.md", "sh")
    reader.shell(new)
    reader.shell(dev)
    reader.gateway.wait_for("greet")
    assert reader.shell(calling).count("Hello, Ada!") == 2
    reader.python(*blocks("quickstart.md", "python"))
    reader.shell(copy)
    reader.shell(dev_again)
    eventually(lambda: reader.gateway.healthy("greet") == 2)
    assert "1.0.0=80 1.1.0=20" in reader.shell(splitting)
    assert reader.gateway.weights("greet") == {"1.0.0": 100}
    assert reader.gateway.invoke("greet", {"person": "A"}, version="1.1.0").data["text"] == "Hi, A!"


def test_writing_and_serving_skills(reader):
    for block in (*blocks("skills.md", "python"), *blocks("workflows.md", "python")):
        reader.python(block)
    reader.shell(*blocks("operating.md", "sh"))
    reader.shell(*blocks("skills.md", "sh"))
    for name in ("forecast", "note_keep"):
        reader.gateway.wait_for(name)
    assert reader.gateway.invoke("note_keep", {"text": "Buy tea."}).code == "success"


@pytest.mark.slow
def test_chat_api_and_audit(reader):
    dev, asking = blocks("chat.md", "sh")[0].splitlines()
    with ScriptedModel() as model:
        model.script(calls(call("get_weather", {"city": "Beijing"})), "It is fine.")
        reader.shell(dev.replace("http://127.0.0.1:11434/v1", model.url))
        for name in ("get_weather", "calculator"):
            reader.gateway.wait_for(name)
        assert "It is fine." in reader.shell(asking)
    [by_grpc] = blocks("api.md", "sh")
    reply = json.loads(reader.shell(by_grpc.replace("grpcurl", str(program("grpcurl")))))
    assert json.loads(reply["data_json"])["result"] == 42
    reader.python(*blocks("api.md", "python"))
    result = reader.gateway.invoke("calculator", {"expression": "1"}).json
    assert json.loads(*blocks("api.md", "json")).keys() == result.keys()
    assert "calculator" in reader.shell(*blocks("security.md", "sh"))
    with (reader.mesh.folder / "audit.csv").open(encoding="utf-8-sig") as exported:
        assert "get_weather" in {row["skill"] for row in csv.DictReader(exported)}


def test_config_file(mesh):
    keys = {"HELPDESK_KEY": "helpdesk-key", "OPS_KEY": "ops-key"}
    config = mesh.write("gateway.yaml", blocks("security.md", "yaml")[0])
    gateway = mesh.gateway("--config", config, env=keys, key="helpdesk-key")
    assert gateway.get("/v1/identity").json["skills"] == ["meeting_*", "mail_send"]
    upstreams = mesh.write("upstreams.yaml", blocks("security.md", "yaml")[1])
    assert read_config(upstreams, {"CRM_SECRET": "s"}).client_secrets == {"crm": "s"}
    rules = mesh.write("new.yaml", *blocks("rules.md", "yaml"))
    trying = blocks("rules.md", "sh")[0].replace("new.yaml", str(rules)).split()[1:]
    assert "is valid" in gateway.cli(*trying, key="ops-key").stdout


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target in re.findall(r"\]\(([^):]+)\)", path.read_text(encoding="utf-8")):
        name, _, anchor = target.partition("#")
        linked = path.parent / name if name else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", page(linked), re.M)
            anchors = [re.sub(r"[^\w -]", "", h).replace(" ", "-").lower() for h in headings]
            assert anchor in anchors, target
