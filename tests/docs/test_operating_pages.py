"""Runs the examples of the pages on running a gateway."""

import json

import pytest

from tests.docs.reader import swap
from tests.gateway.notify.receiver import Receiver
from tests.support.collector import Collector
from tools.harness.processes import eventually

HR = '''
    from skillway import skill

    @skill(version="1.0.0", effect="write", confirm=True)
    async def hr_pay() -> str:
        """Pays a salary."""
        return "paid"

    @skill(version="1.0.0", effect="read")
    async def hr_count(text: str) -> int:
        """Counts characters."""
        return len(text)
'''


def serve_hr(reader):
    reader.mesh.serve(reader.mesh.write("hr.py", HR), wait=False)
    for name in ("hr_pay", "hr_count"):
        reader.gateway.wait_for(name)


@pytest.mark.manual("operating.md")
@pytest.mark.manual("guarantees.md")
def test_a_gateway_runs_a_write_once_for_its_key(reader, manual):
    start, send = manual.take("sh")
    reader.mesh.serve("skillway.skill_services.examples.mail", wait=False)
    reader.shell(start)
    reader.gateway.wait_for("mail_send")
    assert (reader.mesh.folder / "skillway.db").exists()
    # Each run of the skill would make a new message id.
    assert json.loads(reader.shell(send))["message_id"] in reader.shell(send)


@pytest.mark.manual("limits.md")
def test_the_raised_limit_admits_larger_arguments(reader, manual):
    reader.mesh.write("gateway.yaml", *manual.take("yaml"))
    reader.shell("skillway gateway --config gateway.yaml\n")
    serve_hr(reader)
    assert reader.gateway.invoke("hr_count", {"text": "a" * 2_000_000}).data == 2_000_000
    assert reader.gateway.invoke("hr_count", {"text": "a" * 2_100_000}).code == "too_large"


@pytest.mark.manual("telemetry.md")
def test_a_call_shows_in_the_traces_and_the_metrics(reader, manual):
    start, scrape = manual.take("sh")
    with Collector() as collector:
        start = swap(start, {":4317": f":{collector.port}"})
        reader.shell(start, OTEL_BSP_SCHEDULE_DELAY="50")
        serve_hr(reader)
        trace_id = reader.gateway.invoke("hr_count", {"text": "a"}).json["trace_id"]
        eventually(lambda: "execute_tool hr_count" in {s.name for s in collector.trace(trace_id)})
        eventually(lambda: "skillway_calls_total{" in reader.shell(scrape))
        reader.close()
    assert "level" in json.loads(reader.mesh.processes[0].log.splitlines()[0])


@pytest.mark.manual("notifications.md")
def test_both_webhooks_hear_of_a_held_call(reader, manual):
    [config], [start], [shown], [code] = map(manual.take, ("yaml", "sh", "json", "python"))
    with Receiver() as slack, Receiver() as own:
        config = swap(config, {"https://hooks.example.com/skillway": own.url})
        reader.mesh.write("gateway.yaml", config)
        reader.shell(swap(start, {"https://hooks.slack.com/services/...": slack.url}))
        serve_hr(reader)
        request = own.wait_for(reader.gateway.invoke("hr_pay").json["error"]["approval_id"])
        assert "hr_pay" in eventually(lambda: slack.requests)[0].json["text"]
    exec(code, defined := {})
    secret = reader.mesh.environment["HOOK_SECRET"]
    event = defined["event_in"](request.body, request.headers, secret)
    example = json.loads(swap(shown, {"helpdesk": "local"}))
    example["data"]["id"], example["timestamp"] = event["data"]["id"], event["timestamp"]
    assert event == example
