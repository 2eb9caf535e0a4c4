"""Stands in for `mesos-executor` where tasks may have images.

It is our executor, but it starts the command as Mesos's own does, through `mesos-containerizer
launch`. That is what enters the image and becomes the task's user.
"""

import json
import os
import shutil
import sys

from executor.protocol.mesos.agent import AgentLink
from executor.protocol.tasks import variables_of
from executor.runner import Runner


class CommandExecutor(Runner):
    def launch(self, task):
        flags = dict(each.removeprefix("--").split("=", 1) for each in sys.argv[1:])
        if "rootfs" in flags:
            task = task | {"command": in_image(task["command"], flags)}
        super().launch(task)


def in_image(command, flags):
    if "task_command" in flags:  # the image's entry point has gone into it
        command = json.loads(flags["task_command"])
    of_image = variables_of({"environment": json.loads(flags.get("task_environment", "{}"))})
    variables = {**os.environ, **of_image, **variables_of(command)}
    info = json.loads(flags.get("task_launch_info", "{}")) | {
        "command": command,
        "environment": {"variables": [{"name": k, "value": v} for k, v in variables.items()]},
        "rootfs": flags["rootfs"],
        "working_directory": flags.get("working_directory", flags["sandbox_directory"]),
    }
    if user := flags.get("user"):
        info["user"] = user
        shutil.chown(".", user)
    program = f"{flags['launcher_dir']}/mesos-containerizer"
    options = [f"--launch_info={json.dumps(info)}", "--unshare_namespace_mnt=true"]
    return {"shell": False, "value": program, "arguments": [program, "launch", *options]}


if __name__ == "__main__":
    CommandExecutor(AgentLink()).run()
    os._exit(0)
