"""What `framework run JOB` prints, and when."""

import asyncio
from unittest.mock import Mock

import pytest

from executor.protocol.task_logs import BEYOND_THE_END
from framework.clusters.local.sandboxes import KEPT
from framework.daemon.command_output import MOST_HELD, CommandOutput
from framework.model.task import TaskState
from tests.support.api.served import Pretence


@pytest.fixture
def cluster():
    return Pretence((), connects=False)


def task(cluster, id, state, stdout):
    cluster.logs |= {(id, "stdout"): stdout, (id, "stderr"): b""}
    return Mock(id=id, owner="j/run", state=state)


def test_ended_tasks_are_printed_once_and_before_their_sandboxes_go(cluster):
    shown, ended = [], []
    output = CommandOutput(cluster, lambda _, text: shown.append(text))

    async def end_many():
        for number in range(2 * KEPT):
            ended.append(task(cluster, str(number), TaskState.FAILED, b"%d" % number))
            cluster.logs.pop((str(number - KEPT), "stdout"), None)
            if await output.is_urgent(ended, []):
                await output.catch_up(ended, [])
        await output.catch_up(ended, [])

    asyncio.run(end_many())
    assert shown == [b"%d" % number for number in range(2 * KEPT)]


def test_the_lines_of_tasks_that_run_together_stay_whole(cluster):
    shown, lines = [], (b"first\n", b"second\n")
    running = [task(cluster, str(each), TaskState.RUNNING, each * MOST_HELD) for each in lines]
    asyncio.run(CommandOutput(cluster, lambda _, text: shown.append(text)).catch_up([], running))
    assert set(b"".join(shown).splitlines(keepends=True)) == set(lines)


def test_a_task_is_let_go_once_nobody_reads_our_output(cluster):
    running = [task(cluster, "a", TaskState.RUNNING, bytes(8 * MOST_HELD))]
    cluster.keep = Mock(return_value=True)
    output = CommandOutput(cluster, Mock(side_effect=BrokenPipeError))
    asyncio.run(output.catch_up([], running))
    assert not asyncio.run(output.is_urgent([], running))
    cluster.keep.assert_any_call(running[0], "stdout", BEYOND_THE_END)
