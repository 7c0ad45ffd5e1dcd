"""Tells whether any parallel branch of a durable skill may be about to register a compensation.

A branch is a task or a thread of the skill. A step is open from its `invoke` until the same branch
calls `compensate` or `invoke` again, and a branch with an open step that has been answered may be
on its way to `compensate`. A step that has changed nothing is closed as soon as it is answered.

When a branch ends, its open steps pass to its parent, which may compensate for them after
`asyncio.gather` returns. The parent does not count while any of its children waits for a step,
since the parent is then most likely waiting too.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

# How long a failed run waits for a thread to register a compensation after its step.
_THREAD_GRACE_SECONDS = 1


@dataclass(eq=False, slots=True)
class _Branch:
    runner: asyncio.Task[Any] | threading.Thread
    parent: "_Branch | None"

    def lineage(self) -> Iterator["_Branch"]:
        branch: _Branch | None = self
        while branch:
            yield branch
            branch = branch.parent

    @property
    def is_thread(self) -> bool:
        return isinstance(self.runner, threading.Thread)


@dataclass(eq=False, slots=True)
class OpenStep:
    branch: _Branch
    answered: bool = False
    just_answered: bool = False


# The run, the branch and the branch's latest step. A new task inherits those of its creator.
_POSITION: ContextVar[tuple["Branches", _Branch, OpenStep | None]] = ContextVar("branch")


class Branches:
    """The branches of one run. Each branch calls the methods from its own task or thread."""

    def __init__(self, on_branch_end: Callable[[], None]) -> None:
        # The skill's function has raised, so only the tasks that it has started can go on.
        self.failed = False
        self._on_branch_end = on_branch_end
        self._root: _Branch | None = None
        # The thread of a plain `def`. Threads that it starts inherit no context to name it.
        self._first_thread: _Branch | None = None
        self._open: list[OpenStep] = []
        self._lock = threading.Lock()

    @property
    def may_compensate(self) -> bool:
        steps = list(self._open)
        blocked = {each for step in steps if not step.answered for each in step.branch.lineage()}
        owners = ((step.branch, self._owner(step)) for step in steps if step.answered)
        return any(owner and (owner is asker or owner not in blocked) for asker, owner in owners)

    def begin(self) -> None:
        """Call it in the task that runs the skill's function."""
        self._root = _Branch(_current_runner(), None)
        _POSITION.set((self, self._root, None))

    def note_invoke(self) -> None:
        """Closes the answered steps that the calling branch has moved past."""
        branch, previous = self._position()
        with self._lock:
            self._open = [
                step
                for step in self._open
                if not (step.answered and (step is previous or self._owner(step) is branch))
            ]

    def open_step(self) -> OpenStep:
        """Call it in the task that awaits the step, which may be a child of the one that asked."""
        step = OpenStep(self._position()[0])
        with self._lock:
            self._open.append(step)
        _POSITION.set((self, step.branch, step))
        return step

    def note_answer(self, step: OpenStep, *, changed: bool) -> None:
        """Call it in the event loop."""

        def end_grace() -> None:
            step.just_answered = False
            self._on_branch_end()

        step.answered = True
        if not changed:
            with self._lock:
                self._open = [each for each in self._open if each is not step]
        elif any(branch.is_thread for branch in step.branch.lineage()):
            step.just_answered = True
            asyncio.get_running_loop().call_later(_THREAD_GRACE_SECONDS, end_grace)

    def note_compensate(self) -> None:
        """Closes one answered step: the calling branch's own, an ancestor's or a thread's.

        A pooled thread never ends, so its steps would otherwise not pass to its parent.
        """
        branch, _ = self._position()
        with self._lock:
            owners = [(step, self._owner(step)) for step in self._open if step.answered]
            choices = [[s for s, owner in owners if owner is each] for each in branch.lineage()]
            of_threads = [s for s, o in owners if o and o.is_thread and branch in o.lineage()]
            if closed := next(filter(None, (*choices, of_threads)), None):
                self._open.remove(closed[-1])

    def _position(self) -> tuple[_Branch, OpenStep | None]:
        """The calling branch, and the latest step that it comes after."""
        run, branch, previous = _POSITION.get((None, None, None))
        if run is not self:
            branch, previous = self._first_thread or self._root, None
        runner = _current_runner()
        if branch is None or branch.runner is not runner:
            branch = _Branch(runner, branch)
            _POSITION.set((self, branch, previous))
            if isinstance(runner, asyncio.Task):
                runner.add_done_callback(lambda _: self._on_branch_end())
            elif run is self:
                self._first_thread = self._first_thread or branch
        return branch, previous

    def _owner(self, step: OpenStep) -> _Branch | None:
        return next((each for each in step.branch.lineage() if self._is_running(each, step)), None)

    def _is_running(self, branch: _Branch, step: OpenStep) -> bool:
        if isinstance(branch.runner, threading.Thread):
            # A pooled thread outlives its work, so a failed run waits only briefly for it.
            return branch.runner.is_alive() and (step.just_answered or not self.failed)
        return not (branch.runner.done() or (self.failed and branch is self._root))


def _current_runner() -> asyncio.Task[Any] | threading.Thread:
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:
        return threading.current_thread()
