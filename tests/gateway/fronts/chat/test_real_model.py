import pytest
from openai import OpenAI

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
def gateway(module_mesh):
    from tests.support.small_model import small_model

    with small_model() as served:
        module_mesh.serve(module_mesh.write("weather.py", SKILL))
        options = ("--model-url", served.url, "--model", served.name)
        gateway = module_mesh.gateway(*options, env={"SKILLWAY_CHAT_MODEL_TIMEOUT": "900"})
        gateway.wait_for("get_weather")
        yield gateway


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
