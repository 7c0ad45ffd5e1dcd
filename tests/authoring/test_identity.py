import logging
from urllib.parse import quote

import pytest

from skillway import Context, SkillError, skill
from skillway.testing import invoke

TOKEN = "s3cret/of+ann=="
library = logging.getLogger("some.library")


@skill(version="1.0.0", effect="read")
def whoami(context: Context) -> list:
    """Says who called."""
    assert isinstance(context.roles, tuple)
    return [context.roles, context.claims, context.user_verified, context.access_token]


@skill(version="1.0.0", effect="read", depends_on={"whoami": "1"})
async def outer(context: Context) -> list:
    """Gives its own token, and what its step knows."""
    return [context.access_token, await context.invoke("whoami", {})]


@skill(version="1.0.0", effect="read")
def careless(how: str, context: Context) -> None:
    """Spills its token."""
    token = context.access_token
    library.warning("GET /?access_token=%s", quote(token, safe=""))
    try:
        raise ValueError(f"Bearer {token}")
    except ValueError as error:
        library.exception("It failed")
        if how == "answer":
            raise SkillError(f"Not {token}", {"sent": [{token: token}], "n": 1}) from error
        raise


def test_identity_is_empty_unless_given():
    assert invoke(whoami, {}).data == [[], {}, False, None]
    with pytest.raises(TypeError, match=r"roles=\['staff'\]"):
        invoke(whoami, {}, roles="staff")


def test_steps_get_the_identity_but_only_a_token_of_their_own():
    who = {"roles": ["staff"], "claims": {"tenant": "a"}, "user_verified": True}
    result = invoke(outer, {}, others=[whoami], access_token=TOKEN, **who)
    assert result.data == [TOKEN, [["staff"], {"tenant": "a"}, True, None]]
    result = invoke(outer, {}, others=[whoami], access_token={"whoami": TOKEN})
    assert result.data == [None, [[], {}, False, TOKEN]]


def test_context_does_not_show_its_token():
    assert "s3cret" not in repr(Context("app", "ann", access_token=TOKEN))


def test_token_is_masked_in_an_answer():
    error = invoke(careless, {"how": "answer"}, access_token=TOKEN).error
    assert (error.message, error.details) == ("Not ***", {"sent": [{"***": "***"}], "n": 1})


def test_token_is_masked_in_a_crash_and_in_every_loggers_lines(caplog):
    assert invoke(careless, {"how": "crash"}, access_token=TOKEN).error.code == "skill_crashed"
    assert "access_token=***" in caplog.text
    assert caplog.text.count("ValueError: Bearer ***") == 2
    assert "s3cret" not in caplog.text
