"""One instance, as this gateway finds it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from skillway.discovery.instances import Instance, Standing
from skillway.gateway.calls.outcome import AttemptOutcome, Blame
from skillway.gateway.upstream.breaker import Breaker
from skillway.gateway.upstream.channel import Channel, ChannelState


class InstanceState(StrEnum):
    HEALTHY = "healthy"
    # Its breaker is open: it gets only a probe, or calls that no other instance can take.
    EJECTED = "ejected"
    STARTING = "starting"
    # It says so itself, or an operator has put it in maintenance.
    NOT_READY = "not_ready"
    STUCK = "stuck"
    DRAINING = "draining"
    DOWN = "down"


_NOT_SERVING = {
    ChannelState.CONNECTING: InstanceState.STARTING,
    ChannelState.STUCK: InstanceState.STUCK,
    ChannelState.DRAINED: InstanceState.DRAINING,
    ChannelState.DOWN: InstanceState.DOWN,
}


@dataclass(slots=True)
class Lane:
    """A breaker, and the number of attempts in flight behind it."""

    breaker: Breaker = field(default_factory=Breaker)
    in_flight: int = 0


@dataclass(slots=True, eq=False)
class Backend:
    """Calls that name their version have a lane of their own.

    Ejecting a canary sends its calls to the stable version, and a rollout counts its calls in
    flight. A caller that can aim at a version must not be able to cause either.
    """

    instance: Instance
    channel: Channel
    # Told when it is ejected, or taken back.
    changed: Callable[[], None]
    ejected: bool = False
    drawn: Lane = field(default_factory=Lane)
    named: Lane = field(default_factory=Lane)

    @property
    def healthy(self) -> bool:
        serving = self.channel.state is ChannelState.SERVING
        return serving and self.instance.standing is not Standing.NOT_READY

    @property
    def state(self) -> InstanceState:
        if self.healthy:
            return InstanceState.EJECTED if self.ejected else InstanceState.HEALTHY
        return _NOT_SERVING.get(self.channel.state, InstanceState.NOT_READY)

    @property
    def in_flight(self) -> int:
        return self.drawn.in_flight + self.named.in_flight

    def lane(self, named: bool) -> Lane:
        return self.named if named else self.drawn

    def begin(self, named: bool, now: float) -> bool:
        """Counts an attempt in. True if it is the breaker's probe."""
        lane = self.lane(named)
        lane.in_flight += 1
        self.channel.in_flight += 1
        return lane.breaker.begin(now)

    def end(self, named: bool, probe: bool, outcome: AttemptOutcome, now: float) -> None:
        lane = self.lane(named)
        lane.in_flight -= 1
        self.channel.in_flight -= 1
        self.channel.suspect |= not outcome.answered
        if outcome.answered:
            lane.breaker.succeeded()
            # Named calls may have stopped coming, and then no probe would ever close theirs.
            self.named.breaker.succeeded()
        elif outcome.blame is Blame.INSTANCE:
            lane.breaker.faulted(probe, now)
        else:
            lane.breaker.undecided(probe)
        if self.ejected or not outcome.answered:
            ejected = not (self.drawn.breaker.closed and self.named.breaker.closed)
            if ejected != self.ejected:
                self.ejected = ejected
                self.changed()
