"""The scheduler's own troubles, and its number of tasks, must not count against a task."""

import asyncio
import errno
from unittest.mock import Mock

from framework.model.app_parts.checks import HealthCheck, Protocol
from framework.model.app_parts.network import Port
from framework.scheduling import events
from framework.scheduling.actions import Probe
from framework.service import probes
from tests.support.world import World, app


def answers_to(task_ids):
    async def main():
        prober = probes.Prober(answers.append)
        for id in task_ids:
            prober.begin(Probe(id, 0, Protocol.TCP, "127.0.0.1", 0, "/", 20))
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    answers = []
    asyncio.run(main())
    return answers


def test_probes_take_turns_and_one_that_is_asked_for_again_is_made_once(monkeypatch):
    async def connect(*_, **__):
        crowds.append(crowds[-1] + 1)
        await asyncio.sleep(0)
        crowds.append(crowds[-1] - 1)
        return Mock(), Mock()

    crowds, ids = [0], [str(number) for number in range(20)]
    monkeypatch.setattr(probes, "MOST_AT_ONCE", 3)
    monkeypatch.setattr(asyncio, "open_connection", connect)
    assert sorted(each.task_id for each in answers_to(ids * 2)) == sorted(ids)
    assert max(crowds) == 3


def test_running_out_of_files_is_no_failed_check(monkeypatch, caplog):
    errors = [OSError(errno.EMFILE, ""), OSError(errno.ECONNREFUSED, "")]
    monkeypatch.setattr(asyncio, "open_connection", Mock(side_effect=errors))
    (answer,) = answers_to(["spared", "sick"])
    assert answer.task_id == "sick" and "refused" in answer.error
    assert "cannot probe spared: Too many open files" in caplog.text


def test_one_more_success_shows_but_costs_no_write():
    world = World()
    world.add_node("n")
    world.deploy(app(ports=(Port(),), health_checks=(HealthCheck(protocol=Protocol.HTTP),)))
    world.settle()
    (task,) = world.alive()
    world.send(events.Probed(task.id, 0, 200))
    stored = dict(world.stored)
    world.wait(60)
    world.send(events.Probed(task.id, 0, 200))
    (health,) = world.state.tasks[task.id].health
    assert world.stored == stored and health.last_success > health.first_success
    world.send(events.Probed(task.id, 0, 500))
    assert world.stored != stored
