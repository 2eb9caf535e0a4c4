"""HTTP for both pymesos drivers, on requests.

pymesos still builds the calls and dispatches the events. This replaces its socket loop, which has
no TLS, waits for ever on a silent peer, and dies with the first exception in a callback.
"""

import logging
import threading
from contextlib import suppress
from typing import Any

import requests

from executor.protocol import recordio
from executor.protocol.recordio import Json

log = logging.getLogger(__name__)

CALL_TIMEOUT = 10.0
FIRST_RETRY = 0.1
LONGEST_RETRY = 2.0


class UnreachableError(Exception):
    """The peer did not answer. It may or may not have acted."""


class RefusedError(Exception):
    """The peer answered, and said no."""

    def __init__(self, response: requests.Response) -> None:
        self.status = response.status_code
        said = " ".join(response.text.split())[:300]
        super().__init__(f"HTTP {self.status} {response.reason}" + (f": {said}" if said else ""))


def new_session() -> requests.Session:
    session = requests.Session()
    session.trust_env = False  # a proxy meant for downloads must not get the cluster's traffic
    session.headers["Accept"] = "application/json"
    return session


def root_cause(error: BaseException) -> str:
    """requests wraps a plain "Connection refused" in three layers of prose."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def post(session: requests.Session, url: str, body: Json, **options: Any) -> requests.Response:
    try:
        options.setdefault("timeout", CALL_TIMEOUT)
        response = session.post(url, json=body, allow_redirects=False, **options)
    except requests.RequestException as error:
        raise UnreachableError(root_cause(error)) from error
    if response.status_code >= 400:
        raise RefusedError(response)
    return response


class Transport:
    """Mixed in ahead of a pymesos driver. Subclasses say how to subscribe and whether to retry."""

    stream_id: str | None
    process_event: Any
    _started: bool
    longest_retry = LONGEST_RETRY

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._stopped = threading.Event()
        self._stream: requests.Response | None = None
        self._thread = threading.Thread(target=self._run, name="mesos events", daemon=True)

    def subscribe(self) -> requests.Response:
        raise NotImplementedError

    def stream_ended(self, error: Exception) -> None:
        """Called before each new attempt, which `stop` prevents."""
        raise NotImplementedError

    def start(self) -> None:
        self._started = True
        self._thread.start()

    def stop(self) -> None:
        """Only hangs up, where pymesos would also tear the framework down."""
        self._started = False
        self._stopped.set()
        self.hang_up()

    def hang_up(self) -> None:
        """End this subscription, from any thread. Unless stopped, another follows."""
        if (stream := self._stream) is not None:
            with suppress(OSError, ValueError, RuntimeError):  # it has ended already
                stream.raw.shutdown()

    def _run(self) -> None:
        pause = FIRST_RETRY
        while not self._stopped.is_set():
            try:
                with self.subscribe() as self._stream:
                    self.stream_id = self._stream.headers.get("Mesos-Stream-Id", "")
                    for event in recordio.decode(self._stream.iter_content(None)):
                        if self._stopped.is_set():
                            break
                        self.process_event(event)
                        if event.get("type") != "SUBSCRIBED":
                            pause = FIRST_RETRY
                ending: Exception = UnreachableError("the connection was closed")
            except (UnreachableError, RefusedError, recordio.GarbledError) as error:
                ending = error
            except requests.RequestException as error:
                ending = UnreachableError(root_cause(error))
            except Exception as error:  # subscribing again makes the peer repeat what matters
                log.exception("could not handle an event from Mesos")
                ending = error
            self.stream_id = self._stream = None
            if not self._stopped.is_set():
                self.stream_ended(ending)
            pause = min(pause, self.longest_retry)
            self._stopped.wait(pause)
            pause *= 2
