"""Keeps the large parts of a reply in a temporary file, so that they wait in no memory."""

import contextlib
import io
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Self

from skillway.contracts.limits import KIB
from skillway.gateway.capacity.allowance import Allowance

CHUNK_BYTES = 128 * KIB
_LARGE_BYTES = 16 * KIB
# The disk budget as a multiple of `bytes_in_flight`. With the default limits, that holds the
# longest batch of the largest results.
_DISK_FOR_EACH_BYTE = 8

# Bytes in memory, or their place in the file.
Part = bytes | range


@dataclass(slots=True)
class DiskBudget:
    """The bytes that all spools hold on disk, and the setting that bounds them."""

    bytes_in_flight: Callable[[], int]
    held: int = 0


class Spool:
    """One reply's temporary file, which is opened for the first large part."""

    def __init__(self, disk: DiskBudget, allowance: Allowance) -> None:
        self._disk = disk
        self._allowance = allowance
        self._file: IO[bytes] | None = None
        self._size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._disk.held -= self._size
        if self._file:
            self._file.close()

    def keep(self, data: bytes) -> Part:
        """Without room on disk, the bytes stay in memory and count there."""
        room = _DISK_FOR_EACH_BYTE * self._disk.bytes_in_flight() - self._disk.held
        if _LARGE_BYTES < len(data) <= room:
            with contextlib.suppress(OSError):
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                if os.pwrite(self._file.fileno(), data, self._size) == len(data):
                    self._size += len(data)
                    self._disk.held += len(data)
                    return range(self._size - len(data), self._size)
        self._allowance.count(len(data))
        return data

    async def joined(self, parts: Sequence[Part]) -> bytes:
        whole = io.BytesIO()
        for part in parts:
            await self._allowance.turn(len(part))
            whole.writelines(self.chunks(part))
        return whole.getvalue()

    def chunks(self, part: Part) -> Iterator[bytes]:
        for start in range(0, len(part), CHUNK_BYTES):
            chunk = part[start : start + CHUNK_BYTES]
            if isinstance(chunk, range):
                assert self._file
                chunk = os.pread(self._file.fileno(), len(chunk), chunk.start)
            yield chunk
