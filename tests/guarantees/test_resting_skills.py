"""A skill that keeps failing in a chat session is withheld from the model, but not for good."""

import time

import pytest

from tests.guarantees.scenario import serve_stable, spec
from tests.support.scripted_model import call, calls
from tools.harness.processes import eventually


@pytest.mark.slow
def test_a_skill_that_was_unavailable_twice_is_offered_again_in_the_same_session(mesh, model):
    gateway = mesh.gateway("--model-url", model.url, "--model", "scripted")
    process = serve_stable(mesh, gateway, spec("forecast"))

    def chat(*steps):
        model.script(*steps)
        body = {"messages": [{"role": "user", "content": "The forecast?"}], "session": "one"}
        reply = gateway.request("POST", "/v1/chat/completions", {"model": "scripted", **body})
        assert reply.status == 200, reply.text

    def offered():
        chat("Let me see.")
        return "forecast" in model.offered()

    assert offered()
    process.stop()
    chat(*(calls(call("forecast", {"try": number})) for number in range(2)), "It is down.")
    assert ["not available" in result for result in model.results()] == [True, True]
    process.start()
    gateway.wait_for("forecast")
    assert not offered()

    # The rest takes a minute, so it asks only once a second.
    eventually(lambda: offered() or time.sleep(1), 90, "the end of the rest")
    chat(calls(call("forecast", {"try": 2})), "Sunny.")
    assert str(process.pid) in model.results()[-1]
