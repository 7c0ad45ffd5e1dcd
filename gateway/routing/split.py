"""Draws a version by weight."""

import hashlib
import math
from random import Random

from skillway.contracts.rollout import Rollout
from skillway.contracts.route import Weights


def draws_canary(rollout: Rollout, unit: str) -> bool:
    """The same for each of a rollout's skills, and a rising weight only moves units to
    the canary.
    """
    return _fraction(f"{unit}/{rollout.id}") * 100 < rollout.weight


def draw_version(weights: Weights, skill: str, session_key: str | None, random: Random) -> str:
    """A session's draw is weighted rendezvous hashing. Every gateway draws the same, and raising
    one version's weight only ever moves sessions to it."""
    if len(weights) == 1:
        return next(iter(weights))
    if session_key is None:
        left = random.random() * sum(weights.values())
        for version, weight in weights.items():
            if (left := left - weight) < 0:
                return version

    def score(version: str) -> float:
        return -weights[version] / math.log(_fraction(f"{session_key}/{skill}/{version}"))

    return max(weights, key=score)


def _fraction(text: str) -> float:
    return (int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest()) + 0.5) / 2**48
