"""Decoder processes that are forked with their imports done, which saves half a second each."""

import multiprocessing
import os
import sys

from executor.video.worker.decoding import decoder_process

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([decoder_process.__name__])


class Preloaded:
    """In the place of `supervisor._spawn`. It gets the test's folder and environment."""

    def __init__(self, connection):
        self._process = _FORKS.Process(target=_serve, args=(connection, dict(os.environ)))
        self._process.start()
        self.wait, self.kill = self._process.join, self._process.kill

    def poll(self):
        return self._process.exitcode


def _serve(connection, environment):
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    decoder_process.main(connection.fileno(), os.getppid())
