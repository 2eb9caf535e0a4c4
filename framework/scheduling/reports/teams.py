"""What each team holds and waits for, beside its quota."""

from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches

from attrs import frozen

from framework.model import gang
from framework.model.array import Array
from framework.model.teams import NO_QUOTA, TeamQuota, team_of
from framework.scheduling.offers.matching import amount
from framework.scheduling.state.view import View


@frozen
class Standing:
    team: str
    quota: TeamQuota | None
    held: int  # GPUs
    borrowed: int  # of those
    waiting: int  # GPUs
    waiting_tasks: int  # that ask for GPUs


def standings(state: View, *also: str) -> dict[str, Standing]:
    """Of the teams that have a quota, hold GPUs or wait for some."""
    tasks: Counter[str] = Counter()
    for pending in state.queue.values():
        if team := pending.requirements.team:
            tasks[team] += pending.count
    held, gpus = state.team_gpus.held, Counter(state.waiting_gpus)
    for array in (each for each in state.arrays.values() if each.job.run.resources.gpus):
        if count := _without_a_run(state, array) * gang.size_of(array.job.run):
            tasks[team := team_of(array.key)] += count
            gpus[team] += count * array.job.run.resources.gpus
    borrowed = _borrowed(state)
    return {
        name: Standing(
            name, state.quotas.get(name), held[name], borrowed[name], gpus[name], tasks[name]
        )
        for name in sorted({*state.quotas, *held, *tasks, *also})
    }


def _borrowed(state: View) -> Counter[str]:
    """Teams with no guarantee borrow what they hold beyond the GPUs guaranteed to nobody."""
    held, lasting = state.team_gpus.held, state.team_gpus.lasting
    borrowed, others = Counter[str](), []
    for team in held:
        if (guarantee := state.quotas.get(team, NO_QUOTA).guarantee) is None:
            others.append(team)
        else:
            borrowed[team] = max(held[team] - max(guarantee, lasting[team]), 0)
    guaranteed = sum(each.guarantee or 0 for each in state.quotas.values())
    beyond = sum(held[team] for team in others) - max(state.nodes.gpus - guaranteed, 0)
    left = min(max(beyond, 0), guaranteed)
    for team in sorted(others, key=lambda each: (-held[each], each)):
        borrowed[team] = min(held[team] - lasting[team], left)
        left -= borrowed[team]
    return borrowed


def _without_a_run(state: View, array: Array) -> int:
    """The indexes that wait outside the queue, and not for `max_parallel`."""
    progress = state.array_progress[array.key]
    return min(len(progress.due), (array.max_parallel or progress.size) - len(progress.active))


def shortfalls(state: View, team: str) -> Iterator[str]:
    """Where the team's quota does not hold yet, or cannot."""
    quota, held, all_gpus = state.quotas[team], state.team_gpus.held[team], state.nodes.gpus
    lasting, stay = state.team_gpus.lasting[team], "No task is ended for that"
    yield from _misnamed(state, team)
    if quota.limit is not None and held > quota.limit:
        yield f"{team} holds {amount(held, 'GPUs')}, above its limit of {quota.limit}. {stay}"
    elif quota.guarantee is not None and lasting > quota.guarantee:
        yield (
            f"{team} holds {amount(lasting, 'GPUs')} with tasks that are not preemptible, above "
            f"its guarantee of {quota.guarantee}. {stay}"
        )
    if not (quota.guarantee and state.nodes.is_listed):
        return
    guaranteed = sum(each.guarantee or 0 for each in state.quotas.values())
    if guaranteed > all_gpus:
        yield f"the guarantees add up to {amount(guaranteed, 'GPUs')}, and there are {all_gpus}"
    elif (left := all_gpus - (state.team_gpus.all_lasting - lasting)) < quota.guarantee:
        yield (
            f"other teams' tasks that are not preemptible leave {team} {left} of its "
            f"{amount(quota.guarantee, 'GPUs')}. {stay}"
        )


def _misnamed(state: View, team: str) -> Iterator[str]:
    """A new team has no work yet either, so that alone is no sign of a mistake."""
    known = {team_of(id) for id in (*state.apps, *state.jobs)}
    if team not in known:
        meant = [team_of(team)] if team in state.jobs else get_close_matches(team, known, 1, 0.8)
        yield from (f"no app or job belongs to {team}: did you mean {each}?" for each in meant)
