"""Matches a schema's regular expressions in bounded time.

Most patterns run on an engine that takes linear time. One with a lookaround or a backreference
needs an engine that backtracks, whose own limit is for one string. Here that limit starts low and
is raised while the whole value has steps left. It counts steps, not time, so all gateways agree.
"""

import re

import jsonschema_rs
from jsonschema_rs import FancyRegexOptions, RegexOptions, ValidationError, ValidationErrorKind

from skillway.contracts.work import Work

_SHORT_STRING = 128
_FIRST_LIMIT_IF_SHORT = 256
_FIRST_LIMIT_IF_LONG = 16
# What a string adds to the steps left, so that any number of ordinary strings can be checked.
_STEPS_A_STRING = 256
_STEPS_A_CHARACTER = 4
# Between two steps, a repetition such as `.*` may scan the whole string.
_SCANNED_IN_A_STEP = 12
_TOKEN = re.compile(
    r"\\.|\[(?:\\.|[^\]\\])*+\]|(?P<look>\(\?<?[=!])|(?P<repeat>[*+]|\{\d*,\}|\{[\d,]*\d{3}\})|.",
    re.DOTALL,
)
# The engine does not count a lookahead that succeeds, though it may scan the whole string. A
# negative one that always holds is put before it, and is counted.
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
        """False too if there are no steps left to tell, which `work` then says."""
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
            # A pattern that looks ahead at each character needs as many steps as there are.
            wanted = max(4 * tried, 0 if self._scans else 2 * len(text))
            # Powers of two, since each limit needs an engine of its own.
            limit = 1 << min(wanted, work.backtracking_steps // price).bit_length() >> 1
            if limit <= tried:
                return None
            if (verdict := self._verdict(text, limit)) is not None:
                # The engine does not say how many of the steps it took.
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
    """Whether it has a long repetition without a lookaround inside, whose turns are no steps."""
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
