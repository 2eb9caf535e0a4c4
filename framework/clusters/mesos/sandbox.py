"""Files in a task's sandbox, through its agent's API."""

from base64 import b64decode
from collections.abc import Iterable
from http import HTTPStatus

import requests

from executor.protocol.mesos.transport import RefusedError, UnreachableError, post
from framework.clusters.cluster import ClusterError, Excerpt
from framework.clusters.mesos.master import answer_in


def read(
    session: requests.Session, agent_url: str, paths: Iterable[str], offset: int, length: int
) -> Excerpt:
    """The first of `paths` that exists."""

    def ask(path: str, offset: int, length: int) -> Excerpt:
        call = {
            "type": "READ_FILE",
            "read_file": {"path": path, "offset": offset, "length": length},
        }
        reply = answer_in(post(session, f"{agent_url}/api/v1", call), "READ_FILE")["read_file"]
        return Excerpt(b64decode(reply["data"]), offset, int(reply["size"]))

    for path in paths:
        try:
            start = offset if offset >= 0 else max(ask(path, 0, 0).size + offset, 0)
            return ask(path, start, length)
        except (UnreachableError, RefusedError) as error:
            if not isinstance(error, RefusedError) or error.status != HTTPStatus.NOT_FOUND:
                raise ClusterError(f"cannot read from the agent {agent_url}: {error}") from error
    raise FileNotFoundError
