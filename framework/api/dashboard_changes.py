"""What has changed lately, by topic and id, so that a page reloads only what concerns it.

Notices tell of apps, jobs and the states of tasks. All else that a page shows, or that an
explanation depends on, is found by comparing the state with an earlier look.
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from operator import attrgetter

from framework.api.replies import Json
from framework.api.views.dashboard import status_json, workers_json
from framework.scheduling import actions
from framework.scheduling.actions import Notice
from framework.scheduling.nodes import gpu_binding
from framework.scheduling.reports import gpu_status
from framework.scheduling.state.view import View
from framework.scheduling.tasks.health import complaint
from framework.scheduling.workloads.kinds import in_force

PAUSE = 0.1  # seconds between events, at least
LONGEST_PAUSE = 0.5  # with no notice
SHARE_OF_TIME = 0.002  # for looks, at most, so that a large state is looked at less often
MOST_NAMED = 100  # ids of one topic
EVERY = ""  # in place of an id

Item = tuple[str, str]  # a topic and an id
Look = list[tuple[str, Mapping[str, object]]]  # topics, each with a value for every id

# What changes in a task with no notice. Not its health, whose times move with every probe.
_quiet_part = attrgetter("devices", "addresses", "ready", "moving", "killed_at", "written_off")
_shown_part = attrgetter("release", "requirements", "count", "since", "takes_turns")


class DashboardChanges:
    """Publishes each topic that has changed with its ids, or with None for too many to name."""

    def __init__(self, state: View, publish: Callable[[Json], None]) -> None:
        self._state = state
        self._tasks = dict(state.tasks)
        self._look, self._looked_at = _look(state), state.now
        self._changed: defaultdict[str, set[str]] = defaultdict(set)
        self._has_news = asyncio.Event()
        self._publishing = asyncio.create_task(self._publish_regularly(publish))

    def note(self, notice: Notice) -> None:
        for topic, id in _items_of(notice):
            self._changed[topic].add(id)
            self._has_news.set()

    def stop(self) -> None:
        self._publishing.cancel()

    async def _publish_regularly(self, publish: Callable[[Json], None]) -> None:
        look_at = 0.0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(LONGEST_PAUSE):
                    await self._has_news.wait()
            # Every step of the scheduler sets its clock.
            if self._looked_at != self._state.now and time.monotonic() >= look_at:
                began = time.thread_time()
                self._look_again()
                look_at = time.monotonic() + (time.thread_time() - began) / SHARE_OF_TIME
            self._has_news.clear()
            if self._changed:
                publish({topic: _named(ids) for topic, ids in self._changed.items()})
                self._changed.clear()
                await asyncio.sleep(PAUSE)

    def _look_again(self) -> None:
        known, self._tasks = self._tasks, {task.id: task for task in self._state.tasks.values()}
        for id, task in self._tasks.items():
            was = known.get(id, task)
            if was is not task and _quiet_part(was) != _quiet_part(task):
                self.note(actions.TaskChanged(task))
        earlier, self._look = self._look, _look(self._state)
        self._looked_at = self._state.now
        for (topic, before), (_, after) in zip(earlier, self._look, strict=True):
            if before != after:
                ids = (id for id in {*before, *after} if _differ(before.get(id), after.get(id)))
                self._changed[topic].update(ids)


def _differ(before: object, after: object) -> bool:
    return before is not after and before != after  # attrs would compare every field first


def _named(ids: set[str]) -> list[str] | None:
    return sorted(ids) if len(ids) <= MOST_NAMED and EVERY not in ids else None


def _about(owner: str) -> Item:
    return "apps" if owner.startswith("/") else "jobs", owner


def _items_of(notice: Notice) -> Iterator[Item]:
    match notice:
        case actions.TaskChanged(task) | actions.HealthChanged(task) | actions.CheckFailed(task):
            yield from (_about(task.owner), ("tasks", task.id))
            if isinstance(notice, actions.TaskChanged):
                yield "nodes", task.node.id
        case actions.DeploymentChanged(deployment):
            yield "deployments", deployment.id
            yield from map(_about, deployment.apps_before)
        case actions.AppChanged(id) | actions.JobChanged(id):
            yield _about(id)
        case actions.RunStarted(run):
            yield _about(run.key)
        case actions.WorkEnded(work):
            yield _about(work.owner)


def _look(state: View) -> Look:
    """Rows are frozen, so shallow copies will do."""
    idle = (
        task.node.id
        for task in filter(None, map(state.tasks.get, state.task_notes.usage))
        for card in state.task_notes.usage[task.id]
        if gpu_binding.is_idle(state, task, card)
    )
    video = filter(None, (in_force(state, owner) for owner in state.leases))
    deploying = state.locks.keys() - state.settled
    queue, held_for = list(state.queue.values()), state.holds.held_for
    return [
        ("status", status_json(state)),
        ("status", {"listed": state.nodes.is_listed}),
        ("nodes", dict(state.nodes.capacities)),
        ("nodes", dict.fromkeys(state.nodes.closing, True)),
        ("nodes", dict(state.drains)),
        ("nodes", dict(state.nodes.departed)),
        ("nodes", dict(state.holds.by_node)),
        ("nodes", dict(state.nodes.findings)),
        ("nodes", Counter(idle)),
        ("tasks", dict(state.task_notes.usage)),
        ("deployments", Counter(state.locks[id] for id in state.settled & state.locks.keys())),
        (
            "waiting",
            {each.owner: _shown_part(each) for each in queue},
        ),
        # Apart from "waiting", as offers come and go all the time, and few pages show them.
        ("why", {d.owner: (d.offers_seen, len(d.latest), held_for(d.id)) for d in queue}),
        ("why", {id: {complaint(state, task) for task in state.tasks.of(id)} for id in deploying}),
        ("why", Counter(each.owner for each in state.reservations.values())),
        ("nodes", {EVERY: gpu_status.typical_per_gpu(state)}),  # it decides what is stranded
        ("teams", dict(state.quotas)),
        ("teams", dict(state.team_gpus.held)),
        ("work", {each.owner: workers_json(state, each, state.now) for each in video}),
    ]
