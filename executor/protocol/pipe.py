"""The link to the embedded back end: Mesos's executor events and calls, over a socket pair."""

import socket
import threading
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress

from executor.protocol import recordio
from executor.protocol.link import Listener
from executor.protocol.recordio import Json
from executor.protocol.tasks import grace_seconds


class Pipe:
    """Either end. Writing to a peer that has gone is no error: reading tells of that."""

    def __init__(self, end: socket.socket) -> None:
        self._end = end
        self._writing = threading.Lock()

    def write(self, record: Json) -> None:
        with self._writing, suppress(OSError):
            self._end.sendall(recordio.encode(record))

    def read(self) -> Iterator[Json]:
        with self._end, suppress(OSError):
            yield from recordio.decode(iter(lambda: self._end.recv(2**16), b""))


class PipeLink:
    def __init__(self, descriptor: int) -> None:
        end = socket.socket(fileno=descriptor)
        end.set_inheritable(False)
        self._pipe = Pipe(end)

    def open(self, listener: Listener) -> None:
        threading.Thread(target=self._listen, args=[listener], daemon=True).start()

    def update(self, status: Json) -> None:
        self._pipe.write({"type": "UPDATE", "status": status})

    def send(self, message: bytes) -> None:
        self._pipe.write({"type": "MESSAGE", "data": b64encode(message).decode()})

    def close(self) -> None:
        """What was written to a socket pair has arrived."""

    def _listen(self, listener: Listener) -> None:
        try:
            for event in self._pipe.read():
                match event["type"]:
                    case "LAUNCH":
                        listener.launch(event["task"])
                    case "KILL":
                        listener.kill(grace_seconds(event))
                    case "MESSAGE":
                        listener.receive(b64decode(event["data"]))
        finally:
            listener.shut_down()  # the scheduler has gone, perhaps by kill -9: leave no orphan
