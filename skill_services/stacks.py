"""Says where threads are, for the log. A stack names code, and never the value of a variable."""

import sys
import traceback
from collections import Counter
from collections.abc import Iterable

_FRAMES = 20


def commonest_stack(thread_ids: Iterable[int]) -> str:
    """The innermost frames of the stack that most of these threads have."""
    frames = sys._current_frames()
    stacks = Counter(
        "".join(traceback.format_stack(frames[thread], _FRAMES))
        for thread in thread_ids
        if thread in frames
    )
    return max(stacks, key=stacks.__getitem__, default="").rstrip()
