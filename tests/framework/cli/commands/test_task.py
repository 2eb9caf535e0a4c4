"""`framework task`"""

from framework.model.task import TaskState
from tests.support.waiting import until


def test_previous_reads_the_task_that_ended_last(api):
    def log(id, status=0):
        return api.command("task", "log", id, "--previous", status=status)

    api.deployed("/a", backoffSeconds=0)
    assert "no earlier task of /a has ended" in log("/a", status=1).stderr
    ids = []
    for number in range(2):
        ids.append(api.await_running("/a")[0]["id"])
        api.cluster.logs[ids[-1], "stdout"] = b"crash %d" % number
        api.delete("/v2/apps/a/tasks") if number == 0 else api.report(ids[-1], TaskState.FAILED)
        until(lambda: ids[-1] not in [each["id"] for each in api.running("/a")])
    (live,) = api.await_running("/a")
    assert [log(id).stdout for id in ("/a", live["id"], ids[1])] == ["crash 1"] * 2 + ["crash 0"]
    assert "names no task" in log("/b", status=1).stderr
