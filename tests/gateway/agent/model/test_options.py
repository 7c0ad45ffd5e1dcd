import pytest

from skillway.contracts.errors import SkillwayError
from skillway.gateway.agent.model.options import ModelOptions


@pytest.mark.parametrize(
    ("url", "given", "chosen"),
    [
        ("https://api.openai.com/v1", None, "responses"),
        ("HTTPS://EU.API.OpenAI.com:443/v1/", None, "responses"),
        ("https://api.openai.com/v1", "chat", "chat"),
        ("https://api.openai.com.example.com/v1", None, "chat"),
        ("https://example.com/api.openai.com", None, "chat"),
        ("http://127.0.0.1:11434/v1", None, "chat"),
        ("http://127.0.0.1:11434/v1", "Responses", "responses"),
        ("https://example.com/openai/responses?api-version=1", None, "responses"),
    ],
)
def test_responses_is_the_default_only_at_openai_or_where_the_address_names_it(url, given, chosen):
    assert ModelOptions.parse(url, api=given).api == chosen


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_query_and_endpoint_are_taken_off_the_address(ending):
    options = ModelOptions.parse(f"https://example.com/deployments/gpt{ending}?api-version=1")
    assert options.url == "https://example.com/deployments/gpt"
    assert (options.query, options.is_azure) == ({"api-version": "1"}, True)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"url": "localhost:11434"}, "--model-url must be a URL"),
        ({"url": "http://[x"}, "--model-url must be a URL"),
        ({"api": "completions"}, "chat or responses"),
        ({"params": "{temperature: 0}"}, "--model-params is wrong"),
        ({"params": "[]"}, "one JSON object"),
        ({"params": '{"stream": true}'}, "cannot set stream"),
    ],
)
def test_wrong_option_is_named(wrong, cause):
    with pytest.raises(SkillwayError, match=cause):
        ModelOptions.parse(**{"url": "http://127.0.0.1/v1"} | wrong)


def test_requests_parameters_replace_the_defaults_under_any_of_their_names():
    defaults = '{"max_completion_tokens": 9, "top_p": 1, "seed": 1, "temperature": null}'
    options = ModelOptions.parse("http://127.0.0.1/v1", params=defaults)
    given = {"max_tokens": 5, "top_p": None, "seed": 2}
    assert options.parameters(given) == {"max_tokens": 5, "top_p": 1, "seed": 2}
