"""Draws a version by weight."""

import hashlib
import math
from random import Random

from skillway.contracts.route import Weights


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
        digest = hashlib.blake2b(f"{session_key}/{skill}/{version}".encode(), digest_size=6)
        return -weights[version] / math.log((int.from_bytes(digest.digest()) + 0.5) / 2**48)

    return max(weights, key=score)
