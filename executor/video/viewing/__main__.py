"""A process that answers the dashboard, over the socket that is its standard input.

A question is one message of JSON. Its answer is two: JSON with an HTTP status, and any bytes.
"""

import json
import os
import resource
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

IDLE_SECONDS = 600  # after which it gives its memory back


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with suppress(OSError):  # short of memory, the kernel must not pick the scheduler
        Path("/proc/self/oom_score_adj").write_text("1000")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)  # a filter holds all of a day's tables
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    sys.meta_path.insert(0, _NoPandas())
    from executor.protocol.video_work import WorkError
    from executor.video.sources.storage import cause
    from executor.video.viewing.answers import AbsentError, answer
    from executor.video.viewing.confinement import ForbiddenError

    statuses = {AbsentError: 404, ForbiddenError: 403}
    with Connection(os.dup(0)) as connection, suppress(EOFError, ConnectionError):
        while connection.poll(IDLE_SECONDS):
            question = json.loads(connection.recv_bytes())
            try:
                status, (found, content) = 200, answer(*question)
            except Exception as error:  # each store and each damaged file has errors of its own
                is_ours = isinstance(error, WorkError | AbsentError | ForbiddenError)
                message = str(error) if is_ours else cause(error)
                status, found, content = statuses.get(type(error), 422), {"message": message}, b""
            connection.send_bytes(json.dumps([status, found]).encode())
            connection.send_bytes(content)


class _NoPandas:
    """pyarrow imports pandas wherever that is installed, which takes longer than reading a day."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


main()
