"""Running work that ends, and following it until it has."""

import asyncio
import logging
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack
from pathlib import Path
from typing import Protocol

from attrs import evolve, frozen

from executor.protocol.video_work import Progress
from framework.api.server import LeaderSwitch
from framework.daemon.command_output import CommandOutput
from framework.daemon.hosting import (
    PATIENCE,
    catch_signals,
    check_role,
    failure,
    listen,
    open_service,
    race,
)
from framework.daemon.options import RunOptions
from framework.definitions import Definition
from framework.model.app import App
from framework.model.group import Group
from framework.model.job import Job
from framework.model.task import Task, TaskState
from framework.model.work import Work
from framework.scheduling.actions import Notice, TaskChanged, WorkEnded
from framework.scheduling.events import StopWork
from framework.scheduling.reports.explain import explain
from framework.scheduling.workloads import work
from framework.service import submission
from framework.service.journal import Journal
from framework.service.service import Service

log = logging.getLogger("framework")

REFRESH = 0.05


class Bars(Protocol):
    def show(self, name: str, workers: Sequence[Progress], waiting: str) -> None: ...


@frozen
class Display:
    """How the work is shown to whoever waits for it."""

    bars: Callable[[], AbstractContextManager[Bars]]
    output: Callable[[str, bytes], None]  # is given "stdout" or "stderr", and a command's text


@frozen
class Result:
    id: str  # of the app or the job
    app: App
    work: Work | None  # None if it was interrupted


def is_finite(definition: Definition) -> bool:
    match definition:
        case App(video=video):
            return video is not None and not video.watch
        case Group(all_apps=apps):
            return bool(apps) and all(map(is_finite, apps))
        case Job():
            return not definition.schedules and not definition.dependencies


async def finish(
    options: RunOptions, loaded: Sequence[Definition], display: Display
) -> list[Result]:
    async with AsyncExitStack() as stack:
        backend = evolve(options.backend, is_private=options.backend.state is None)
        path = backend.state_path()
        if backend.is_private:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory("-framework")), "state.db")
        service = await stack.enter_async_context(open_service(backend, options.settings, path))
        check_role(service.state)
        switch = LeaderSwitch()
        try:
            await listen(stack, switch, options)
        except OSError:
            if options.insists_on_address:
                raise
        stack.enter_context(switch.leading_to(service, options.context))
        run = FiniteRun(service, loaded, display)
        stack.enter_context(service.watching(run.note))
        if log.isEnabledFor(logging.INFO):
            stack.enter_context(service.watching(Journal(service.state)))
        signalled = catch_signals()
        service.start()
        try:
            following = run.follow(lambda: submission.submit(service, loaded, again=True))
            await race(failure(service), following, signalled.wait())
        finally:
            await service.stop(unregister=run.may_unregister(private=backend.is_private))
        return run.results()


class FiniteRun:
    def __init__(self, service: Service, loaded: Sequence[Definition], display: Display) -> None:
        self._service, self._display = service, display
        self._output = CommandOutput(service.cluster, display.output)
        self._apps: dict[str, App] = {}  # by the id of the app or the job
        for each in loaded:
            members = each.all_apps if isinstance(each, Group) else [each]
            self._apps |= {one.id: one.run if isinstance(one, Job) else one for one in members}
        self._results: dict[str, Work] = {}
        self._stuck_since: dict[str, float] = {}
        self._told: set[str] = set()

    def note(self, notice: Notice) -> None:
        if isinstance(notice, WorkEnded):
            self._results[_id_of(notice.work.owner)] = notice.work
        elif isinstance(notice, TaskChanged) and notice.task.state is TaskState.RUNNING:
            task = notice.task
            app = self._apps.get(_id_of(task.owner))
            is_command = app and app.video is None  # a video worker tells of its own decoder
            if is_command and task.devices and task.devices.note:
                log.warning("the GPUs of %s are %s", task.owner, task.devices.note)

    async def follow(self, submit: Callable[[], None]) -> None:
        await self._service.connection(PATIENCE)
        submit()
        with ExitStack() as showing:
            bars = showing.enter_context(self._display.bars())
            while any(map(self._is_busy, self._apps)):
                for id in self._apps:
                    self._attend(id, bars)
                if await self._output.is_urgent(*self._commands()):
                    showing.close()  # the bars would be drawn over the text
                    await self._output.catch_up(*self._commands())
                await asyncio.sleep(REFRESH)
        await self._output.catch_up(*self._commands())

    def _owner(self, id: str) -> str:
        runs = self._service.state.runs.of(id)
        return runs[0].key if runs else id

    def _is_busy(self, id: str) -> bool:
        return id not in self._results or bool(self._service.state.tasks.of(self._owner(id)))

    def _attend(self, id: str, bars: Bars) -> None:
        state, owner = self._service.state, self._owner(id)
        if id in self._results:
            return bars.show(
                id, [self._results[id].progress or work.progress_of(state, owner)], "ended"
            )
        is_running = bool(state.tasks.of(owner))
        why = None if is_running else explain(state, owner)
        bars.show(id, [work.progress_of(state, owner)], f"waiting: {why}" if why else "running")
        if not self._apps[id].instances and owner in state.work:
            self._service.request(StopWork(owner, "instances is 0, so no worker may start"))
        elif why is None:
            self._stuck_since.pop(id, None)
        else:
            waited = time.monotonic() - self._stuck_since.setdefault(id, time.monotonic())
            nodes_may_join = self._service.cluster.kind == "mesos" and waited < PATIENCE
            if why.never and not nodes_may_join:
                self._service.request(StopWork(owner, f"no node could ever hold it: {why}"))
            elif waited > PATIENCE and id not in self._told:
                self._told.add(id)
                log.warning("%s waits: %s", id, why)
        return None

    def _commands(self) -> tuple[list[Task], list[Task]]:
        """The tasks that have ended, and those that run."""
        ended, running = self._service.ended_tasks, self._service.state.tasks
        return self._of_commands(ended.values()), self._of_commands(running.values())

    def _of_commands(self, tasks: Iterable[Task]) -> list[Task]:
        """In the order of the files."""
        by_id = defaultdict(list)
        for task in tasks:
            by_id[_id_of(task.owner)].append(task)
        return [task for id, app in self._apps.items() if not app.video for task in by_id[id]]

    def may_unregister(self, *, private: bool) -> bool:
        """A private state is about to go, and with it any way to find its tasks again."""
        state = self._service.state
        is_all = {*state.apps, *state.jobs} <= self._apps.keys() & self._results.keys()
        return private or (is_all and not state.tasks)

    def results(self) -> list[Result]:
        for id, result in self._results.items():
            if result.succeeded and result.owner in self._output.incomplete:
                lost = "it succeeded, but some of its output was lost"
                self._results[id] = evolve(result, error=lost)
        return [Result(id, app, self._results.get(id)) for id, app in self._apps.items()]


def _id_of(owner: str) -> str:
    """An app's own id, or that of a run's job."""
    return owner.partition("/")[0] or owner
