"""The older transport, where replies come on one stream and requests are posted beside it."""

import re
from pathlib import Path

import pytest

from skillway.contracts.errors import SkillwayError
from skillway.skill_services.adapters import mcp
from skillway.skill_services.adapters.mcp import mcp_skills
from skillway.testing import ainvoke
from tests.skill_services.adapters.scripted_mcp import scripted_mcp, tool


@pytest.fixture(params=["/sse", "/events"])
async def server(request):
    async with scripted_mcp(tool("echo"), path=request.param) as scripted:
        yield scripted


async def test_each_user_has_a_stream_and_a_forgotten_one_is_opened_again(server):
    async with mcp_skills(server.url, "1.0.0") as (echo,):
        for user in ("ann", "bob", "ann"):
            assert (await ainvoke(echo, {"a": 1}, user=user)).data["structuredContent"] == {"a": 1}
        assert list(server.streams) == ["0", "1", "2"]
        del server.streams["1"]
        assert (await ainvoke(echo, {}, user="ann")).error is None
        assert list(server.streams) == ["0", "2", "3"]


@pytest.mark.parametrize("status", [401, 403])
async def test_refused_token_is_that_calls_error_alone(server, status):
    server.refuse("expired-token", status)
    async with mcp_skills(server.url, "1.0.0") as (echo,):
        # First with no stream yet, and then with one.
        for _ in range(2):
            error = (await ainvoke(echo, {}, user="ann", access_token="expired-token")).error
            assert (error.code, error.details) == ("skill_error", {"status": status})
            assert (await ainvoke(echo, {}, user="ann", access_token="fresh-token")).error is None
    assert len(server.streams) == 2


@pytest.mark.parametrize(("status", "code"), [(400, "skill_crashed"), (502, "outcome_unknown")])
async def test_failed_post_costs_only_its_own_call(server, status, code):
    async with mcp_skills(server.url, "1.0.0", shared=True) as (echo,):
        server.refuse("tools/call", status, times=1)
        assert (await ainvoke(echo, {})).error.code == code
        assert (await ainvoke(echo, {})).error is None
    assert len(server.streams) == 1


@pytest.mark.parametrize(("path", "reason"), [("/events", "answered 401"), ("/none", "Not Found")])
async def test_failure_to_connect_is_named_without_the_urls_secret(path, reason):
    async with scripted_mcp(path=path) as server:
        server.refuse("GET", 401)
        with pytest.raises(SkillwayError, match=reason) as raised:
            async with mcp_skills(f"{server.url}?key=hunter2", "1.0.0"):
                pass
    assert "hunter2" not in str(raised.value)


async def test_url_that_ends_in_sse_may_speak_the_newer_transport():
    async with (
        scripted_mcp(tool("echo"), path="/upgraded/sse") as server,
        mcp_skills(server.url, "1.0.0") as (echo,),
    ):
        assert (await ainvoke(echo, {})).error is None


def test_the_adapter_imports_no_private_module_of_the_sdk():
    source = "".join(path.read_text() for path in Path(mcp.__file__).parent.glob("*.py"))
    imported = re.findall(r"(?m)^\s*(?:from|import) (mcp\S*)", source)
    assert imported
    assert [module for module in imported if "._" in module] == []
