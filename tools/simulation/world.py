"""What all parts of a history share."""

from dataclasses import dataclass
from random import Random

from tools.simulation.history import History, Request
from tools.simulation.virtual_time import VirtualLoop


@dataclass(frozen=True, slots=True)
class World:
    loop: VirtualLoop
    random: Random
    history: History

    def note(self, text: str, request: Request | None = None) -> None:
        self.history.events.append((self.loop.time(), request, text))

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def latency(self) -> float:
        """Mostly a millisecond or two. A rare long one lets other things happen in between."""
        rare = not self.history.calm and self.chance(0.02)
        return self.random.uniform(0.0005, 0.4 if rare else 0.002)
