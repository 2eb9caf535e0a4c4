"""Calls functions in a process of its own, for what is settled when a process starts.

That is the path to the driver's libraries, and whether Numba simulates CUDA.
"""

import os
import pickle
import subprocess
import sys
import traceback

from tests.support.needs import ROOT


class Child:
    def __init__(self, environment):
        self._process = subprocess.Popen(
            [sys.executable, "-X", "faulthandler", "-m", __name__],
            cwd=ROOT,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def __call__(self, function, *arguments, **keywords):
        pickle.dump((function, arguments, keywords), self._process.stdin)
        self._process.stdin.flush()
        try:
            value, error = pickle.load(self._process.stdout)
        except EOFError:
            raise ChildProcessError(f"it ended with status {self._process.wait()}") from None
        if error is not None:
            raise error
        return value

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            self._process.kill()
        self._process.communicate()
        assert failure or self._process.returncode == 0


def _serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek():
        function, arguments, keywords = pickle.load(sys.stdin.buffer)
        try:
            reply = function(*arguments, **keywords), None
        except Exception as error:
            error.add_note(traceback.format_exc())
            reply = None, error
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
