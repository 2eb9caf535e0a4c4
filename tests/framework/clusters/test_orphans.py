"""Which processes the next scheduler takes for what is left of its tasks."""

import shutil
import signal
import subprocess

from framework.clusters.local import orphans


def test_a_copy_of_the_sandboxes_ends_no_task_of_the_original(tmp_path):
    (original := tmp_path / "original").mkdir()
    with subprocess.Popen(["sleep", "60"], stdout=subprocess.PIPE, start_new_session=True) as task:
        orphans.Marks.record(original / "task", [task.stdout.fileno()])
        orphans.end(orphans.recorded(shutil.copytree(original, tmp_path / "copy")))
        assert task.poll() is None
        orphans.end(orphans.recorded(original))
        assert task.wait(5) == -signal.SIGKILL
