"""`framework-executor`: what a Mesos agent, or the embedded back end, starts for a task."""

import argparse
import logging
import os
import signal
import sys
import threading

from executor.runner import Runner
from executor.tasks.logs import LogCopier


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="framework-executor",
        description="Runs one task for `framework run`. A Mesos agent starts it; people don't.",
    )
    parser.add_argument("--pipe", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--logs", type=int, nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    logs = LogCopier(arguments.logs) if arguments.logs else None
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    if arguments.pipe is not None:
        from executor.protocol.pipe import PipeLink

        runner = Runner(PipeLink(arguments.pipe), fetches=True)
    elif "MESOS_AGENT_ENDPOINT" in os.environ:
        from executor.protocol.mesos.agent import AgentLink

        try:
            runner = Runner(AgentLink())
        except OSError as error:
            sys.exit(f"cannot read LIBPROCESS_SSL_CA_FILE or LIBPROCESS_SSL_CA_DIR: {error}")
    else:
        parser.error("MESOS_AGENT_ENDPOINT is not set, so no Mesos agent started this")
    for number in (signal.SIGTERM, signal.SIGINT):
        # Not in the handler itself, which may interrupt the holder of a lock that this needs.
        signal.signal(number, lambda *_: threading.Thread(target=runner.shut_down).start())
    runner.run()
    if logs:
        logs.finish()
    # The agent has cut the container down to the executor's share. Under CFS quotas, Python's
    # own way out would take ten seconds.
    os._exit(0)
