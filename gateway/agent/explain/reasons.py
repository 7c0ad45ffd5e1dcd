"""Puts the outcome of chat's decision into words, one skill at a time. It decides nothing."""

from collections.abc import Container, Iterable, Sequence
from enum import StrEnum
from itertools import islice

from skillway.gateway.access.identity import Identity
from skillway.gateway.agent import find_skills
from skillway.gateway.agent.ledger import REST_SECONDS
from skillway.gateway.agent.search.ranking import Match
from skillway.gateway.agent.shortlist import Place, Providers, Source, lacking
from skillway.gateway.agent.toolset import Selection
from skillway.gateway.routing.router import Withheld

_MOST_NAMED = 3


class OfferReason(StrEnum):
    """Why a model is offered a skill (the first six), or why it is not."""

    KEYWORD = "keyword"
    SHORTLISTED = "shortlisted"
    KEPT_FROM_SESSION = "kept_from_session"
    PROVIDES_CONTEXT = "provides_context"
    SMALL_CATALOGUE = "small_catalogue"
    FREE_PLACE = "free_place"

    RANKED_TOO_LOW = "ranked_too_low"
    NO_MATCH = "no_match"
    MISSING_CONTEXT = "missing_context"
    RESTING = "resting"
    NO_ROOM = "no_room"
    STORE_DOWN = "store_down"
    NOT_ALLOWED = "not_allowed"
    NESTED_ONLY = "nested_only"
    INTERNAL = "internal"
    DISABLED = "disabled"
    NO_ROUTE = "no_route"
    NO_INSTANCE = "no_instance"


Verdict = tuple[OfferReason, str]

_WITHHELD: dict[Withheld, Verdict] = {
    Withheld.INTERNAL: (
        OfferReason.INTERNAL,
        "It is tagged `internal`, which hides it from every model; release a version without "
        "that tag to offer it.",
    ),
    Withheld.NO_ROUTE: (
        OfferReason.NO_ROUTE,
        "None of its versions has been given traffic; give one a weight to offer it.",
    ),
    Withheld.DISABLED: (
        OfferReason.DISABLED,
        "An operator has disabled it; enable it to offer it again.",
    ),
    Withheld.NO_INSTANCE: (
        OfferReason.NO_INSTANCE,
        "No version that gets its traffic has an instance; start a process that serves it.",
    ),
}


class Reasons:
    """The reason and the message for any skill of the catalogue, under one selection.

    A message names another skill only if that one is `visible` to the asker.
    """

    def __init__(
        self, subject: Identity, selection: Selection, shortlist: int, visible: Container[str]
    ) -> None:
        self._subject = subject
        self._selection = selection
        self._shortlist = shortlist
        self._visible = visible
        self._providers = Providers({n: c for n, c in selection.eligible.items() if n in visible})

    def of(
        self, name: str, withheld: Withheld | None, match: Match | None, rank: int | None
    ) -> Verdict:
        selection = self._selection
        if name in selection.offered:
            return self._offered(selection.places[name], match, rank)
        if name not in self._subject.grants.skills:
            return self._forbidden(name)
        if withheld:
            return _WITHHELD[withheld]
        if name in selection.resting:
            return OfferReason.RESTING, (
                f"It failed twice in a row in this session, and rests until {REST_SECONDS} seconds "
                "after its last failure; wait, or start a new session."
            )
        if name not in selection.eligible:
            # It became available only while this question was being answered.
            return _WITHHELD[Withheld.NO_INSTANCE]
        if needed := lacking(selection.eligible[name], selection.context):
            return OfferReason.MISSING_CONTEXT, self._missing(needed)
        return self._crowded_out(name, rank)

    def _offered(self, place: Place, match: Match | None, rank: int | None) -> Verdict:
        if place.instead_of and place.source is not Source.FILLER:
            other = place.instead_of if place.instead_of in self._visible else "another skill"
            message = f"It is offered instead of {other}, which needs its context first."
            return OfferReason.PROVIDES_CONTEXT, message
        if place.source is Source.IN_USE:
            message = "This session has used it, so it keeps a place for follow-up questions."
            return OfferReason.KEPT_FROM_SESSION, message
        if place.source is Source.SEARCH and match:
            if match.by_keyword:
                return (
                    OfferReason.KEYWORD,
                    f"One of its keywords is in the text, and it ranks {rank}.",
                )
            return OfferReason.SHORTLISTED, f"It matches the text, and ranks {rank}."
        if len(self._selection.eligible) <= self._shortlist:
            message = "It does not match the text, but all of the caller's skills fit on the list."
            return OfferReason.SMALL_CATALOGUE, message
        return OfferReason.FREE_PLACE, (
            "It does not match the text, and only fills a place that was left over; add a word of "
            "the text to its keywords to make sure of one."
        )

    def _forbidden(self, name: str) -> Verdict:
        subject = self._subject
        who = (subject.user or "this user") if subject.verified else subject.caller
        if name in subject.grants.in_workflow.skills:
            return OfferReason.NESTED_ONLY, (
                f"The roles of {who} allow it only as a workflow's step; move it from a role's "
                "`nested` to its `skills` to offer it."
            )
        message = f"No role of {who} allows it; add it to the `skills` of one of those roles."
        return OfferReason.NOT_ALLOWED, message

    def _missing(self, needed: Sequence[str]) -> str:
        cause = f"It requires {_some(needed, ' and ')}, which the session does not hold"
        if providers := _some(self._providers.of(needed), " or "):
            return f"{cause}; it is offered once {providers} has provided this."
        return f"{cause}; a skill that the caller can use must provide this first."

    def _crowded_out(self, name: str, rank: int | None) -> Verdict:
        selection = self._selection
        if name in selection.without_room:
            return OfferReason.NO_ROOM, (
                "It won a place, but the request to the model has no room for it; give the model "
                "a larger context, or shorten the contracts."
            )
        if name in selection.places:
            return OfferReason.STORE_DOWN, (
                "It won a place, but the store, which says which version a session gets, does not "
                "answer; bring the store back."
            )
        aside = ""
        if selection.names_others:
            aside = (
                f", so the model sees only a line on it and must fetch it with {find_skills.NAME}"
            )
        advice = "add a word of the text to its keywords"
        if rank is None:
            return OfferReason.NO_MATCH, f"No word of the text matches it{aside}; {advice}."
        cause = f"It ranks {rank}, and other skills have filled the shortlist of {self._shortlist}"
        return OfferReason.RANKED_TOO_LOW, f"{cause}{aside}; {advice} to move it up."


def _some(names: Iterable[str], separator: str) -> str:
    first = list(islice(names, _MOST_NAMED + 1))
    return separator.join([*first[:_MOST_NAMED], "another"] if first[_MOST_NAMED:] else first)
