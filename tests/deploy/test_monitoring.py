"""The files in deploy/monitoring/, on a real Prometheus, and the traces at a real OTLP receiver."""

import json
import math
import re
import shutil
import socket
import subprocess
from urllib.parse import urlencode

import pytest
import yaml

from tests.support.collector import Collector, exporting_to
from tests.support.data import ROOT
from tests.support.scripted_model import call, calls
from tests.support.shop import KEYS, open_shop
from tests.support.snippets import page
from tests.support.system_programs import system_program
from tools.harness.gateway import Gateway
from tools.harness.ports import reserved_port
from tools.harness.processes import eventually

pytestmark = pytest.mark.slow

MONITORING = ROOT / "deploy" / "monitoring"
RULES = [
    rule
    for group in yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"]
    for rule in group["rules"]
]


@pytest.fixture(scope="module")
def collector():
    with Collector() as started:
        yield started


@pytest.fixture(scope="module")
def gateway(module_mesh, collector, model):
    env = exporting_to(collector.port) | {"SKILLWAY_LOG_FORMAT": "json"}
    return open_shop(module_mesh, "--model-url", model.url, "--model", "scripted", env=env)


@pytest.fixture(scope="module")
def prometheus(module_mesh, gateway):
    """Our own configuration, with the gateway's address and a quicker pace."""
    program = system_program("prometheus", "prometheus")
    folder = shutil.copytree(MONITORING, module_mesh.folder / "monitoring")
    config = yaml.safe_load((folder / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    [job] = config["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [{"targets": [gateway.http]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    (folder / "metrics-key").write_text(KEYS["METRICS_KEY"])
    address = f"127.0.0.1:{reserved_port()}"
    options = {
        "config.file": folder / "prometheus.yml",
        "storage.tsdb.path": folder / "data",
        "web.listen-address": address,
    }
    process = module_mesh.start([program, *(f"--{k}={v}" for k, v in options.items())])
    process.wait_until(lambda: "ready to receive web requests" in process.log)
    return Gateway(process, address, "")


def chat(gateway, model, skill):
    model.script(calls(call(skill)), "Done.")
    messages = [{"role": "user", "content": f"Run {skill}"}]
    return gateway.request("POST", "/v1/chat/completions", {"messages": messages}).json


def values(prometheus, expression):
    reply = prometheus.get(f"/api/v1/query?{urlencode({'query': expression})}")
    numbers = (float(series["value"][1]) for series in reply.data["result"])
    return [number for number in numbers if not math.isnan(number)]


def test_promtool_accepts_the_rules_and_the_manual_explains_each():
    command = [
        system_program("promtool", "prometheus"),
        "check",
        "rules",
        MONITORING / "alerts.yml",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert f"SUCCESS: {len(RULES)} rules" in done.stdout, done.stderr
    assert set(re.findall(r"`(Skillway\w+)`", page("incidents.md"))) == {r["alert"] for r in RULES}


def test_every_query_of_the_dashboard_returns_data(gateway, model, prometheus):
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    waiting = {
        target["expr"].replace("$skill", ".*").replace("$__rate_interval", "1m")
        for panel in panels
        for target in panel.get("targets", ())
    }
    assert len(waiting) > 20
    gateway.request("POST", "/v1/skills/stock_level/rollout", {"version": "1.1.0"})

    def all_answered():
        chat(gateway, model, "checkout")
        gateway.invoke("dawdle")
        waiting.difference_update([query for query in waiting if values(prometheus, query)])
        assert not waiting
        return True

    eventually(all_answered)
    served = set(re.findall(r"# TYPE (skillway_\w+)", gateway.get("/metrics").text))
    served = {name for name in served if not name.endswith("_created")}
    assert set(re.findall(r"`(skillway_\w+)`", page("telemetry.md"))) == served
    assert set(re.findall(r"skillway_\w+", " ".join(rule["expr"] for rule in RULES))) <= served


def test_an_alert_is_raised_for_a_dead_skill_and_none_for_a_sound_gateway(
    gateway, prometheus, module_mesh
):
    calculator = module_mesh.serve("skillway.skill_services.examples.calculator")
    gateway.wait_for("calculator")
    calculator.kill()
    alert = 'ALERTS{alertname="SkillwaySkillDown", skill="calculator"}'
    eventually(lambda: values(prometheus, alert))
    others = 'ALERTS{alertname=~".*(Gateway|Store|Discovery|Config|Audit).*"}'
    eventually(lambda: not values(prometheus, others))
    groups = prometheus.get("/api/v1/rules").data["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}


def test_the_key_of_prometheus_cannot_use_the_model(gateway):
    asked = {"messages": [{"role": "user", "content": "Hi"}]}
    reply = gateway.request("POST", "/v1/chat/completions", asked, key=KEYS["METRICS_KEY"])
    assert reply.status == 403


def test_a_caller_cannot_grow_a_label(gateway):
    gateway.invoke("invented_name")
    gateway.invoke("echo", {"number": 1}, {"X-User-Id": "invented"}, version="9.0.0-invented")
    assert "invented" not in gateway.get("/metrics").text


def test_one_chat_request_is_one_connected_trace(gateway, model, collector):
    trace_id = chat(gateway, model, "checkout")["id"].removeprefix("chatcmpl-")

    def paths():
        spans = {span.id: span for span in collector.trace(trace_id)}

        def path(span):
            assert not span.parent or span.parent in spans
            return f"{path(spans[span.parent])} > {span.name}" if span.parent else span.name

        return sorted(path(span) for span in spans.values() if span.name != "attempt")

    outer = "invoke_agent > execute_tool checkout"
    inner = f"{outer} > attempt > skill checkout > execute_tool echo"
    expected = [
        "invoke_agent",
        *["invoke_agent > chat scripted"] * 2,
        outer,
        f"{outer} > attempt > skill checkout",
        inner,
        f"{inner} > attempt > skill echo",
        "invoke_agent > shortlist",
    ]
    eventually(lambda: paths() == expected)
    attributes = {span.name: span.attributes for span in collector.trace(trace_id)}
    assert attributes["execute_tool checkout"]["error.type"] == "skill_error"
    assert attributes["chat scripted"]["gen_ai.usage.input_tokens"] == 100


def test_a_crash_is_logged_as_json_under_its_trace_id(gateway, module_mesh):
    trace_id = gateway.invoke("stock_level", {"item": "tea"}, version="1.1.0").json["trace_id"]
    logs = "".join(process.log for process in module_mesh.processes)
    [line] = (json.loads(line) for line in logs.splitlines() if trace_id in line)
    assert (line["trace_id"], line["level"]) == (trace_id, "error")
    assert "The shelf fell over." in line["message"]


def test_no_call_waits_for_a_collector_that_never_answers(mesh):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        # A call that waited for an export would hang for an hour, and a full queue for ever.
        env = exporting_to(silent.getsockname()[1]) | {"OTEL_EXPORTER_OTLP_TIMEOUT": "3600"}
        env |= {"OTEL_BSP_MAX_QUEUE_SIZE": "8", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "8"}
        gateway = open_shop(mesh, env=env)
        assert {gateway.invoke("echo", {"number": n}).code for n in range(100)} == {"success"}
