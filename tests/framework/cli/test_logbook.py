"""The log never makes the scheduler wait."""

import re
import subprocess
import sys

from tests.support.running import FRAMEWORK, TIED_TO_US, Framework

FLOOD = """
import logging, sys
from framework.cli import logbook
logbook.LARGEST_BACKLOG, logbook.LAST_PATIENCE = 10_000, 60
logbook.set_up_logging("text", "info", brief=True)
with logbook.never_blocking():
    for number in range(2000):
        logging.getLogger("framework").info("%d %s", number, "x" * 100)
    print("all logged", flush=True)
"""


def test_a_log_that_nobody_reads_holds_up_neither_requests_nor_the_end(tmp_path):
    framework = Framework(tmp_path)
    command = [FRAMEWORK, "run", "--listen", f"127.0.0.1:{framework.port}", *framework.arguments]
    with subprocess.Popen([*TIED_TO_US, *command], stderr=subprocess.PIPE) as framework.process:
        try:
            assert any(b"connected to" in line for line in framework.process.stderr)
            for _ in range(60):  # each is audited, and a pipe holds 64 KiB
                assert framework.call("DELETE", "/v2/apps/" + "a" * 2000).status_code == 404
        finally:
            assert framework.stop() == 0


def test_lines_past_the_backlog_are_dropped_and_counted_and_the_rest_keep_their_order():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", FLOOD], **pipes) as process:
        assert process.stdout.readline() == "all logged\n"
        *lines, last = process.stderr.read().splitlines()
    dropped = re.fullmatch(r"warning: (\d+) lines of the log were dropped: .*", last)
    assert [int(line.split()[1]) for line in lines] == list(range(2000 - int(dropped[1])))
