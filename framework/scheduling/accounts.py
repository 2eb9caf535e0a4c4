"""Charging GPU-seconds to accounts, each of them once.

Every EVERY seconds, and at its end, a task is charged for the time since it was last. The charge
is stored in the same write as that time, so a crash can neither repeat nor lose it.

A task is out of sight while the scheduler is down or cut off, or its node cannot be reached. It
may have ended, so it is *behind*: it is charged no further until it proves to be running, or its
agent says when it ended. One time in `counted_until` serves for all the tasks that are not behind.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from attrs import evolve

from executor.protocol.messages import Usage
from framework.model.task import Task, TaskState
from framework.model.usage import DAY, Meter, Period, Use, account_of
from framework.scheduling.events import CountDue, Status
from framework.scheduling.state import State
from framework.scheduling.state.usage import OTHER_APPS, by_period
from framework.scheduling.state.view import View

EVERY = 20.0
LATE = 2 * EVERY  # since a task was charged: the scheduler has stood still, and missed its news
ALL_OTHERS = ""  # in `counted_until`, whose other keys are the ids of the tasks that are behind
ENDS_AWAITED = 10_000
AWAITED_FOR = 14 * DAY  # by default, Mesos forgets an unreachable agent after as long
SEEN_BY_ITS_AGENT = (TaskState.FINISHED, TaskState.FAILED, TaskState.KILLED)


def _meter(state: View, task: Task, *alike: Task) -> Meter:
    user = state.release(task.owner, task.version).submitter
    return Meter(
        account_of(task.owner, user), task.resources.gpus * (1 + len(alike)), _since(state, task)
    )


def _alike(state: View, tasks: Iterable[Task]) -> Iterable[list[Task]]:
    """Those that can be charged as one, which saves most of the work of a count."""
    groups = defaultdict(list)
    for task in tasks:
        groups[task.owner, task.version, _since(state, task)].append(task)
    return groups.values()


def _since(state: View, task: Task) -> float:
    if task.id in state.counted_until:
        return state.counted_until[task.id]
    return max(state.counted_until.get(ALL_OTHERS, 0), task.staged_at)


def _holders(state: View) -> list[Task]:
    return [task for task in state.tasks.values() if task.resources.gpus]


def _is_in_sight(state: View, task: Task) -> bool:
    is_reached = state.connection is not None and task.unreachable_since is None
    is_doubted = task.id in state.counted_until and task.id in state.task_notes.unconfirmed
    return is_reached and not is_doubted


def _is_behind(state: View, task: Task) -> bool:
    return task.id in state.counted_until or state.now - _since(state, task) > LATE


def _measured(state: View, *tasks: Task) -> int:
    """How many of their GPUs have readings that would show them to be idle."""
    readings = (r for task in tasks for r in state.task_notes.usage.get(task.id, {}).values())
    return sum(each.idle_seconds is not None for each in readings)


def _use(meter: Meter, until: float, measured: int, idle: float = 0, missed: float = 0) -> Use:
    """`measured` is a number of GPUs, and `missed` their GPU-seconds that no reading told of."""
    seconds = max(until - meter.since, 0)
    held, unmeasured = meter.gpus * seconds, (meter.gpus - measured) * seconds + missed
    return Use(meter.account, held=held, idle=idle, unmeasured=max(min(unmeasured, held - idle), 0))


def _charge_until_now(state: State, *tasks: Task) -> None:
    meter, metering = _meter(state, *tasks), state.metering
    idle = sum(metering.idle.pop(task.id, 0) for task in tasks)
    missed = sum(metering.missed.pop(task.id, 0) for task in tasks)
    _charge(state, meter, state.now, _use(meter, state.now, _measured(state, *tasks), idle, missed))


def _charge(state: State, meter: Meter, until: float, total: Use) -> None:
    if total.held or total.idle:
        state.usage_totals.add(total)
        # Readings may come after the time that they tell of has been charged as held.
        since = min(meter.since, until - total.idle / meter.gpus)
        for use in by_period(total, since, until, state.now):
            state.usage.add(use)


def keep_counting(state: State) -> None:
    if state.settings.keeps_accounts and CountDue() not in state.timers:
        state.timers.set(CountDue(), state.now + EVERY)


def count(state: State) -> None:
    if not state.settings.keeps_accounts:
        return
    metering, holders, back = state.metering, _holders(state), set()
    last = state.counted_until.get(ALL_OTHERS, 0)
    # The first word of a task may be an old one, with its end to follow. So it takes two counts.
    proven = metering.back_in_sight if state.now - last <= LATE else set()
    due = []
    for task in holders:
        is_in_sight = _is_in_sight(state, task)
        if is_in_sight and (task.id in proven or not _is_behind(state, task)):
            due.append(task)
        else:
            state.counted_until[task.id] = _since(state, task)
            back.update([task.id] * is_in_sight)
    metering.back_in_sight = back
    for tasks in _alike(state, due):
        _charge_until_now(state, *tasks)
    for task in due:
        state.counted_until.pop(task.id, None)
    if holders:
        state.counted_until[ALL_OTHERS] = max(state.now, last)
        keep_counting(state)
    _merge_old(state)


def _merge_old(state: State) -> None:
    """Once a day. The total of an account that has lain unused for months goes."""
    if state.metering.merged_on != (today := Period.DAY.start(state.now)):
        state.metering.merged_on = today
        state.usage.merge_old(state.now)
        recent = {use.account for use in state.usage.values() if use.period is not Period.MONTH}
        for key, total in list(state.usage_totals.items()):
            if total.account not in recent and total.account.app != OTHER_APPS:
                del state.usage_totals[key]
        for task_id, meter in list(state.ended_unseen.items()):
            if meter.since < state.now - AWAITED_FOR:
                del state.ended_unseen[task_id]


def lose_sight(state: State) -> None:
    """Of all tasks. A time that is still to come was noted while the clock was ahead."""
    state.metering.back_in_sight.clear()
    for task in _holders(state):
        since = state.counted_until[task.id] = min(_since(state, task), state.now)
        state.metering.read_at.setdefault(task.id, since)
        keep_counting(state)
    if state.counted_until.get(ALL_OTHERS, 0) > state.now:
        state.counted_until[ALL_OTHERS] = state.now


def follow_clock(state: State, seconds: float) -> None:
    """Just before a jump of so many seconds."""
    count(state)
    metering = state.metering
    for times in (state.counted_until, metering.read_at):
        times.update({key: at + seconds for key, at in times.items()})
    for task_id, meter in state.ended_unseen.items():
        state.ended_unseen[task_id] = evolve(meter, since=meter.since + seconds)


def on_usage(state: State, usage: Usage) -> None:
    """A reading tells how long its card has been idle. Part of that may be known already."""
    task, metering = state.tasks.get(usage.task_id), state.metering
    if task and task.resources.gpus:
        passed = max(state.now - metering.read_at.get(task.id, task.staged_at), 0)
        metering.read_at[task.id] = state.now
        readings = usage.readings[: task.resources.gpus]
        idle = [min(max(r.idle_seconds, 0), passed) for r in readings if r.idle_seconds is not None]
        metering.idle[task.id] += sum(idle)
        # Before a card fell idle it may have done anything, if the task was out of sight.
        if (gap := min(passed, state.now - _since(state, task))) > LATE:
            metering.missed[task.id] += sum(max(gap - each, 0) for each in idle)


def on_end(state: State, task: Task, status: Status) -> None:
    if not (task.resources.gpus and state.settings.keeps_accounts):
        return
    metering = state.metering
    if _is_behind(state, task) or task.unreachable_since is not None:
        may_be_told = status.state in SEEN_BY_ITS_AGENT or task.unreachable_since is not None
        if may_be_told and (status.receipt or not state.settings.exclusive):
            state.ended_unseen[task.id] = _meter(state, task)
        on_late_end(state, status, metering.idle.pop(task.id, 0))
        if len(state.ended_unseen) > ENDS_AWAITED:
            state.ended_unseen.popitem()
    else:
        _charge_until_now(state, task)
    for table in (state.counted_until, metering.read_at, metering.missed):
        table.pop(task.id, None)


def on_late_end(state: State, status: Status, idle: float = 0) -> None:
    """The master's own updates bear the time at which it was asked. Only an agent's tell."""
    is_told = status.receipt and status.state in SEEN_BY_ITS_AGENT
    if is_told and status.at and (meter := state.ended_unseen.pop(status.task_id, None)):
        until = min(status.at, state.now)
        _charge(state, meter, until, _use(meter, until, measured=0, idle=idle))


def not_yet_charged(state: View, now: float) -> Iterator[Use]:
    """What the next count will add, but for its idle part."""
    now = min(now, state.now + EVERY)  # or the clock has jumped, and the next step will see that
    for tasks in _alike(state, (task for task in _holders(state) if _is_in_sight(state, task))):
        meter = _meter(state, *tasks)
        yield from by_period(_use(meter, now, _measured(state, *tasks)), meter.since, now, now)
