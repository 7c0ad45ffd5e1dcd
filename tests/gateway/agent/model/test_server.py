import threading

import pytest

from skillway.gateway.agent.errors import ChatError
from skillway.gateway.agent.model.model import Model, Prompt
from skillway.gateway.agent.model.options import ModelOptions
from skillway.gateway.agent.model.server import ModelServer
from skillway.gateway.agent.settings import ChatSettings, ToolMode
from tests.support.scripted_model import Fail, ScriptedModel
from tools.harness.ports import reserved_port

BODY = {"model": "m", "messages": []}


async def ask(url, key=None, **settings):
    server = ModelServer(ModelOptions(url), key, ChatSettings(**settings))
    try:
        return await server.complete(BODY, None)
    finally:
        await server.close()


async def test_passing_failure_is_retried_and_no_other_providers_key_is_sent(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private")
    with ScriptedModel() as model:
        model.script(Fail(503), "Hi.")
        assert (await ask(model.url)).text == "Hi."
    assert model.keys == ["Bearer none"] * 2


async def test_silent_server_times_out():
    released = threading.Event()
    with ScriptedModel() as model, pytest.raises(ChatError) as failure:
        model.script(lambda _: released.wait(60) and "Late.")
        await ask(model.url, model_timeout=0.2, model_retries=0)
    released.set()
    assert failure.value.status == 504


async def test_server_that_is_not_there_is_a_bad_gateway():
    with pytest.raises(ChatError, match="cannot be reached"):
        await ask(f"http://127.0.0.1:{reserved_port()}/v1", model_retries=0)


async def test_stream_that_goes_on_and_on_is_cut_at_the_token_budget():
    with ScriptedModel() as model:
        model.script("again" * 100)
        server = ModelServer(ModelOptions(model.url), None, ChatSettings(token_budget=20))
        reply = await server.complete(BODY, lambda *_: None)
        await server.close()
    assert reply.finish_reason == "length"
    assert 20 <= reply.text.count("again") < 25


async def test_one_callers_words_in_an_error_switch_nobody_else_to_text():
    tools, messages = [{"function": {"name": "t"}}], [{"role": "system", "content": ""}]
    with ScriptedModel() as model:
        model.script(Fail(400, "Unknown field: not support tools"), "One.", "Two.")
        server = ModelServer(ModelOptions(model.url), None, ChatSettings())
        asking = Model(server, ModelOptions(model.url), ToolMode.AUTO)
        await asking.ask(Prompt("m", messages, tools, {"not support tools": 1}))
        await asking.ask(Prompt("m", messages, tools))
        await server.close()
    assert model.offered() == ["t"]


@pytest.mark.parametrize("status", [200, 403])
async def test_providers_reason_is_not_lost_and_its_key_not_shown(status, caplog):
    with ScriptedModel() as model, pytest.raises(ChatError) as failure:
        model.script(Fail(status, "No credit on sk-private."))
        await ask(model.url, "sk-private")
    assert "No credit on ***." in (str(failure.value) if status == 200 else caplog.text)
