"""Why a model would or would not be offered each skill."""

from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct

from skillway.contracts.errors import Code, Refusal, Stage
from skillway.contracts.limits import KIB
from skillway.gateway.access.access import Access
from skillway.gateway.agent.explain.explainer import Explainer, Explanation
from skillway.gateway.agent.explain.subject import subject_of
from skillway.gateway.calls.call import Requester, check_label
from skillway.gateway.fronts.gate import Rule
from skillway.gateway.fronts.http.endpoint import Endpoint, json_endpoint
from skillway.gateway.fronts.http.openapi.spec import Tag

_TEXT_CHARACTERS = 16_000
# The longest text fits even if JSON spells each character as two escapes.
_BODY_BYTES = 256 * KIB


class ExplainRequest(Struct, forbid_unknown_fields=True):
    """A user's message, and whose chat it is."""

    text: Annotated[str, Meta(description=f"At most {_TEXT_CHARACTERS:,} characters.")]
    caller: Annotated[
        str | None, Meta(description="By default the asker. Only an admin may name another.")
    ] = None
    user: str | None = None
    session: Annotated[str | None, Meta(description="A session of that caller and user.")] = None
    roles: Annotated[
        Annotated[list[str], Meta(max_length=256)] | None,
        Meta(description="Of a user who signs in with a token."),
    ] = None
    skill: Annotated[str | None, Meta(description="Report on this skill alone.")] = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 20


def explain_endpoint(access: Access, explainer: Explainer) -> Endpoint:
    @json_endpoint(
        "POST /v1/explain",
        Rule.CALLER,
        "explain",
        Tag.CHAT,
        body_limit_bytes=_BODY_BYTES,
        example={"text": "What is the weather in Beijing?"},
        refusals=[404, 413],
    )
    async def explain(
        request: web.Request, requester: Requester, body: ExplainRequest
    ) -> Explanation:
        """Why a model in a chat with this text would or would not be offered each skill.

        It changes nothing, and reports only on skills that the asker may call or administers.
        """
        if len(body.text) > _TEXT_CHARACTERS:
            message = (
                f"The text is longer than {_TEXT_CHARACTERS:,} characters. Send its start and its "
                "end, which are all that the search reads of a long text."
            )
            raise Refusal(Code.TOO_LARGE, Stage.PARSE, message)
        # A form sends an empty string for a field that was left blank.
        caller, user = body.caller or None, body.user or None
        session = body.session or requester.session
        for what, label in (("A caller", caller), ("A user", user), ("A session", session)):
            if label:
                check_label(what, label)
        subject = subject_of(access, requester.identity, caller, user, body.roles or ())
        return await explainer.explain(
            requester, subject, session, body.text, body.skill, body.limit
        )

    return explain
