import pytest
from openai import OpenAI

from skillway.gateway.agent.model.options import ModelOptions
from skillway.gateway.agent.model.server import ModelServer
from skillway.gateway.agent.settings import ChatSettings

pytestmark = [pytest.mark.model, pytest.mark.timeout(3600)]

SKILL = '''
from pathlib import Path
from skillway import skill

@skill(version="1.0.0", effect="read")
def get_weather(city: str) -> dict:
    """Get the current weather in a city."""
    Path("asked").write_text(city)
    return {"city": city, "celsius": 37}
'''


@pytest.fixture(scope="module")
def served(module_mesh):
    from tests.support.small_model import small_model

    with small_model() as model:
        module_mesh.serve(module_mesh.write("weather.py", SKILL))
        yield model


@pytest.fixture(scope="module", params=["chat", "responses"])
def gateway(module_mesh, served, request):
    options = ("--model-url", served.url, "--model", served.name, "--model-api", request.param)
    options += ("--model-params", '{"temperature": 0}')
    gateway = module_mesh.gateway(*options, env={"SKILLWAY_CHAT_MODEL_TIMEOUT": "900"})
    gateway.wait_for("get_weather")
    return gateway


async def test_ollama_tells_the_size_of_its_context(served):
    server = ModelServer(ModelOptions(served.url), None, ChatSettings(model_timeout=900))
    try:
        assert await server.context_tokens(served.name) == 4096
    finally:
        await server.close()


@pytest.mark.parametrize(("city", "stream"), [("Paris", False), ("Tokyo", True)])
def test_question_goes_through_a_real_model_to_a_skill_and_back(gateway, module_mesh, city, stream):
    messages = [{"role": "user", "content": f"What is the weather in {city}?"}]
    with OpenAI(base_url=f"{gateway.url}/v1", api_key="none", timeout=1800) as client:
        reply = client.chat.completions.create(model="any", messages=messages, stream=stream)
        parts = [c.choices[0].delta for c in reply] if stream else [reply.choices[0].message]
    answer = "".join(part.content or "" for part in parts)
    print(answer)
    assert (module_mesh.folder / "asked").read_text() == city
    assert "37" in answer
