"""A node with stand-in cards, which a test can make busy or sick, and executors on it."""

import itertools
import os
from base64 import b64encode
from pathlib import Path

from executor.protocol import messages
from executor.protocol.gpus import GpuRequest
from framework.clusters.local.process import ExecutorProcess
from framework.clusters.status import read_status
from tests.support import driver

WHOLE_BOARD = 2**32 - 1


def uuid(board, instance=0):
    return f"{'MIG' if instance else 'GPU'}-a{board}{instance}00000-0000-0000-0000-000000000000"


class Rig:
    def __init__(self, libraries, folder):
        folder.mkdir()
        self.folder, self._libraries = folder, libraries
        self._numbers, self._executors = itertools.count(), []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in self._executors:
            each.process.tell({"type": "KILL"})
        for each in self._executors:
            list(each.calls)
            each.process.wait()

    def environment(self, cards="gg", **settings):
        made = driver.environment(self._libraries, cards=cards, control=self.folder, **settings)
        return made | {"FRAMEWORK_GPU_LOCK_DIR": str(self.folder)}

    def for_framework(self, cards="gg", **settings):
        """`serve` and `run` hide every card unless told otherwise."""
        visible = ",".join(map(str, range(len(cards))))
        return self.environment(cards, **settings) | {"CUDA_VISIBLE_DEVICES": visible}

    def for_agent(self, cards="gg"):
        own = ("LD_LIBRARY_PATH", "STAND_IN_", "FRAMEWORK_GPU_LOCK_DIR")
        return {k: v for k, v in self.environment(cards).items() if k.startswith(own)}

    def use(self, board, gpu, decoder, memory):
        (self.folder / "new").write_text(f"{gpu} {decoder} {memory}")
        (self.folder / "new").rename(self.folder / f"{board}.use")

    def lose(self, board):
        (self.folder / f"{board}.lost").touch()

    def raise_xid(self, board, xid, instance=WHOLE_BOARD):
        with (self.folder / f"{board}.xids").open("a") as file:
            file.write(f"{xid} {instance}\n")

    def launch(self, cmd="sleep 600", count=1, counted=2, environment=None, **request):
        sandbox = self.folder / f"task-{next(self._numbers)}"
        orders = messages.Orders({"value": cmd}, gpus=GpuRequest(count, counted, **request))
        self._executors.append(Executor(sandbox, environment or self.environment(), orders))
        return self._executors[-1]


class Executor:
    def __init__(self, sandbox, environment, orders):
        self.sandbox = sandbox
        data = b64encode(messages.encode(orders)).decode()
        task = {"task_id": {"value": sandbox.name}, "executor": {"command": {}}, "data": data}
        self.process = ExecutorProcess(sandbox, task, environment)
        with Path(os.devnull).open() as held:
            self.process.start(held.fileno())
        self.calls = self.process.calls()

    def status(self):
        """The next, after STARTING."""
        updates = (call["status"] for call in self.calls if call["type"] == "UPDATE")
        return read_status(next(each for each in updates if each["state"] != "TASK_STARTING"))

    def cards(self):
        return [card.uuid for card in self.status().finding.devices.cards]

    def message(self):
        call = next(self.calls)
        assert call["type"] == "MESSAGE", call
        return call["data"]
