"""Reads server-sent events. No I/O."""


class EventStream:
    """Takes a body in pieces of any size, and gives the data of each event that is complete."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._data: list[bytes] = []
        self._after_return = False

    def add(self, piece: bytes) -> list[bytes]:
        # A piece may end between the two bytes of a CRLF.
        lines = (piece.removeprefix(b"\n") if self._after_return else piece).splitlines(True)
        self._after_return = piece.endswith(b"\r")
        events = []
        for line in lines:
            self._unfinished.append(line)
            if not line.endswith((b"\n", b"\r")):
                break
            whole = b"".join(self._unfinished).rstrip(b"\r\n")
            self._unfinished.clear()
            if whole.startswith(b"data:"):
                self._data.append(whole[5:].removeprefix(b" "))
            elif not whole and self._data:
                events.append(b"\n".join(self._data))
                self._data.clear()
        return events
