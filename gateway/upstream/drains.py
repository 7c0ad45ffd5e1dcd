"""Which versions were shut down on purpose, as opposed to having crashed."""

from collections.abc import Callable, Collection, Mapping

Listener = Callable[[set[str]], None]


class Drains:
    """A version is drained from its last healthy instance's drain until it has a healthy one."""

    def __init__(self) -> None:
        # By skill and version, Unix time of the drain.
        self.by_skill: dict[str, Mapping[str, float]] = {}
        self._listeners: list[Listener] = []

    def subscribe(self, listener: Listener) -> None:
        """The listener gets the names of the skills whose drains have changed."""
        self._listeners.append(listener)

    def of(self, skill: str) -> Mapping[str, float]:
        return self.by_skill.get(skill, {})

    def add(self, skill: str, drained_at: Mapping[str, float]) -> None:
        self._set(skill, {**self.of(skill), **drained_at})

    def keep_only(self, skill: str, versions: Collection[str]) -> None:
        self._set(skill, {v: at for v, at in self.of(skill).items() if v in versions})

    def _set(self, skill: str, drained_at: Mapping[str, float]) -> None:
        if drained_at == self.of(skill):
            return
        self.by_skill.pop(skill, None)
        if drained_at:
            self.by_skill[skill] = drained_at
        for listener in self._listeners:
            listener({skill})
