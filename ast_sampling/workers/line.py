"""Carries whole messages between the driver and a worker.

A `multiprocessing` connection allocates all that is left of a message for each part that it reads,
which is slow for a learner's paths. This reads into one buffer.
"""

import select
import socket
from collections.abc import Iterable

_SIZE_BYTES = 8


class Line:
    """One end of a pair of sockets."""

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(True)  # whatever default the user's code has set
        self.socket = end

    def send(self, message: bytes) -> None:
        size = len(message).to_bytes(_SIZE_BYTES)
        # In one call, so that the other end wakes once.
        sent = self.socket.sendmsg([size, message])
        for rest in (size[sent:], memoryview(message)[max(sent - _SIZE_BYTES, 0) :]):
            if rest:
                self.socket.sendall(rest)

    def receive(self) -> bytearray:
        """Raises EOFError if the other end has hung up."""
        return self._read(int.from_bytes(self._read(_SIZE_BYTES)))

    def _read(self, size: int) -> bytearray:
        rest = memoryview(message := bytearray(size))
        while rest:
            if not (count := self.socket.recv_into(rest, 0, socket.MSG_WAITALL)):
                raise EOFError
            rest = rest[count:]
        return message

    def close(self) -> None:
        self.socket.close()


def readable(lines: Iterable[Line], timeout: float) -> list[Line]:
    """Those that have a message or were hung up, as soon as any does."""
    poller, by_file = select.poll(), {line.socket.fileno(): line for line in lines}
    for file in by_file:
        poller.register(file, select.POLLIN)
    return [by_file[file] for file, _ in poller.poll(1000 * timeout)]
