"""Matches a schema's regular expressions in bounded time.

Most patterns run on an engine that takes linear time. A pattern with a lookaround or a
backreference needs a backtracking engine, whose step limit applies to one string at a time. This
module starts with a low limit, and raises it as long as the budget of the whole value lasts. The
budget counts steps, not time, so all gateways reach the same verdict.
"""

import re

import jsonschema_rs
from jsonschema_rs import FancyRegexOptions, RegexOptions, ValidationError, ValidationErrorKind

from skillway.contracts.work import Work

_SHORT_STRING = 128
_FIRST_LIMIT_IF_SHORT = 256
_FIRST_LIMIT_IF_LONG = 16
# Each string adds this much to the budget, so that any number of ordinary strings can be checked.
_STEPS_A_STRING = 256
_STEPS_A_CHARACTER = 4
# Between two steps, a repetition such as `.*` may scan the whole string.
_SCANNED_IN_A_STEP = 12
_TOKEN = re.compile(
    r"\\.|\[(?:\\.|[^\]\\])*+\]|(?P<look>\(\?<?[=!])|(?P<repeat>[*+]|\{\d*,\}|\{[\d,]*\d{3}\})|.",
    re.DOTALL,
)
# The engine counts no step for a lookahead that succeeds, though it may scan the whole string. So
# each lookahead is prefixed with a negative one that always holds, which does count.
_COUNTED_LOOKAHEAD = r"(?![^\s\S])(?="


def backtracks(pattern: str) -> bool:
    try:
        jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=RegexOptions())
    except ValueError:
        return True
    return False


def too_slow(pattern: str) -> str:
    return (
        f'matching it against "{pattern[:300]}" passes the limit on backtracking, which nearly '
        "always means that it does not match; correct it or shorten it"
    )


class Pattern:
    """A regular expression that may backtrack."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._counted = _TOKEN.sub(
            lambda token: _COUNTED_LOOKAHEAD if token[0] == "(?=" else token[0], source
        )
        self._scans = _may_scan(source)
        self._engines: dict[int, jsonschema_rs.Validator] = {}

    def matches(self, text: str, work: Work) -> bool:
        """Whether the text matches. False too if the budget runs out, which `work` records."""
        short = len(text) <= _SHORT_STRING
        limit = _FIRST_LIMIT_IF_SHORT if short else _FIRST_LIMIT_IF_LONG
        if short and self._engine(limit).is_valid(text):
            return True
        if (self._source, text) in work.undecided:
            return False
        verdict = self._verdict(text, limit)
        if verdict is None and not work.exceeded:
            verdict = self._with_higher_limits(text, limit, work)
        if verdict is None:
            work.exceeded = work.exceeded or too_slow(self._source)
            work.undecided.add((self._source, text))
        return bool(verdict)

    def _with_higher_limits(self, text: str, tried: int, work: Work) -> bool | None:
        work.backtracking_steps += _STEPS_A_STRING + _STEPS_A_CHARACTER * len(text)
        price = 1 + len(text) // _SCANNED_IN_A_STEP if self._scans else 1
        while True:
            # A pattern that looks ahead at each character needs a step for each character.
            wanted = max(4 * tried, 0 if self._scans else 2 * len(text))
            # Round down to a power of two, since each limit needs its own compiled engine.
            limit = 1 << min(wanted, work.backtracking_steps // price).bit_length() >> 1
            if limit <= tried:
                return None
            if (verdict := self._verdict(text, limit)) is not None:
                # The engine does not report its steps, so charge the last limit that was too low.
                work.backtracking_steps -= tried * price
                return verdict
            work.backtracking_steps -= limit * price
            tried = limit

    def _verdict(self, text: str, limit: int) -> bool | None:
        """None if the limit is too low to tell."""
        try:
            self._engine(limit).validate(text)
        except ValidationError as error:
            return False if isinstance(error.kind, ValidationErrorKind.Pattern) else None
        return True

    def _engine(self, limit: int) -> jsonschema_rs.Validator:
        if limit not in self._engines:
            options = FancyRegexOptions(backtrack_limit=limit)
            self._engines[limit] = jsonschema_rs.validator_for(
                {"pattern": self._counted}, pattern_options=options, mask=""
            )
        return self._engines[limit]


def _may_scan(pattern: str) -> bool:
    """Whether the pattern has a long repetition whose turns the engine does not count as steps.

    The turns are counted only if the repeated group holds a lookaround.
    """
    # For each group that is open, whether it holds a lookaround.
    groups = [False]
    after_lookaround = False
    for token in _TOKEN.finditer(pattern):
        if token["repeat"] and not after_lookaround:
            return True
        after_lookaround = False
        if token["look"] or token[0] == "(":
            groups.append(bool(token["look"]))
        elif token[0] == ")" and len(groups) > 1:
            after_lookaround = groups.pop()
            groups[-1] |= after_lookaround
    return False
