"""What must hold of the scheduler's state after every step, worked out again from its rows."""

import itertools
from collections import Counter, defaultdict
from random import Random

import attrs

from framework.model import ids
from framework.model.resources import NOTHING
from framework.model.task import Move
from framework.model.teams import team_of
from framework.scheduling.accounts import ALL_OTHERS
from framework.scheduling.events import CountDue, HoldDue, PauseDue
from framework.scheduling.placement import room
from framework.scheduling.placement.chain import equivalence_class
from framework.scheduling.placement.draft import Draft
from framework.scheduling.placement.filters import chain_for, filters_for
from framework.scheduling.workloads import arrays
from framework.scheduling.workloads.kinds import in_force
from framework.service.service import Service


def check(state):
    for part in (_tables, _apps, _tasks, _teams, _accounts, _arrays, _queue, _holds, _offers):
        part(state)
    assert not state.to_reconcile, "an owner was left unreconciled"


class CheckedService(Service):
    """It fails at the first step that breaks an invariant."""

    def _carry_out(self, step):
        check(self.state)
        super()._carry_out(step)


def _grouped(pairs):
    groups = defaultdict(set)
    for key, member in pairs:
        groups[key].add(member)
    return groups


def _sets(index):
    return {key: set(members) for key, members in index.items()}


def _tables(state):
    for table in (state.tasks, state.releases, state.reservations, state.runs):
        by_owner = defaultdict(dict)
        for key, row in table.items():
            by_owner[table._owner_of(row)][key] = row
        assert table._by_owner == by_owner, "an index by owner is stale"
    assert all(key in state.work for key in state.runs), "a run has no record of its work"


def _apps(state):
    locks = [(id, each.id) for each in state.deployments.values() for id in each.apps_before]
    assert sorted(state.locks.items()) == sorted(locks), "the locks are not the deployments'"
    assert state.settled <= state.locks.keys(), "an app is settled with no deployment"
    within = _grouped((above, id) for id in state.apps for above in (id, *ids.ancestors(id)))
    ports = Counter(port for id in state.apps for port in state.current(id).app.service_ports)
    directory = state.directory
    assert (directory._within, +directory.service_ports) == (within, ports), "a stale directory"


def _tasks(state):
    tasks, notes = state.tasks.values(), state.task_notes
    assert not any(task.state.ended for task in tasks), "an ended task is kept"
    noted = {*notes.unconfirmed, *notes.start_by, *notes.readiness, *notes.usage, *notes.idle_until}
    for leases in state.leases.values():
        noted |= {*leases.holders.values(), *leases.markers, *leases.progress, *leases.warnings}
    by_node = _grouped((task.node.id, task.id) for task in tasks)
    assert _sets(state.tasks._by_node) == by_node, "the index of tasks by node is stale"
    for role in {*state.tasks.by_role, *(task.role for task in tasks)}:
        own = (t.resources for t in tasks if t.role == role and t.unreachable_since is None)
        assert state.tasks.by_role.get(role, NOTHING) == sum(own, NOTHING), "a role's sum is stale"
    assert all(id in state.tasks for id in noted), "a note has outlived its task"
    apps = ((task, state.app_of(task)) for task in tasks if not task.reservation)
    evictable = (t for t, app in apps if app.may_borrow or (app.idle_reclaim and t.resources.gpus))
    assert state.nodes._drained == state.drains.keys(), "the index of drains is stale"
    by_node = _grouped((task.node.id, task.id) for task in evictable)
    assert _sets(notes.preemptible) == by_node, "the index of preemptible tasks is stale"
    for owner, pauses in state.backoffs.pauses.items():
        assert pauses and all(PauseDue(owner, id) in state.timers for id in pauses), "endless pause"


def _teams(state):
    held, lasting, ending = Counter(), Counter(), Counter()
    for task in state.tasks.values():
        team, gpus = team_of(task.owner), task.resources.gpus
        held[team] += gpus
        lasting[team] += gpus * (not state.app_of(task).may_borrow)
        ending[team] += gpus * (task.killed_at is not None)
    kept = state.team_gpus
    assert (kept.held, kept.lasting, kept.ending) == (held, lasting, ending), "stale team sums"
    assert kept.all_lasting == lasting.total() and kept._may_borrow <= state.tasks.keys()
    by_team = _grouped((team_of(t.owner), t.id) for t in state.tasks.values() if t.resources.gpus)
    assert _sets(kept.task_ids) == by_team, "the index of tasks by team is stale"
    waiting = Counter()
    for owner, each in state.queue.items():
        waiting[team_of(owner)] += each.count * each.requirements.resources.gpus
    assert dict(state.waiting_gpus) == dict(+waiting), "stale sums of waiting GPUs"


def _accounts(state):
    metering = state.metering
    noted = {*state.counted_until, *metering.idle, *metering.read_at} - {ALL_OTHERS}
    assert noted <= state.tasks.keys(), "a meter has outlived its task"
    if state.settings.keeps_accounts and any(state.team_gpus.held.values()):
        assert CountDue() in state.timers, "GPUs are held, and nobody counts"


def _arrays(state):
    worked_out = {key: arrays.progress_of(state, each) for key, each in state.arrays.items()}
    assert state.array_progress == worked_out, "an array's progress is stale"
    assert all(each.array_key in state.arrays for each in state.array_results.values())
    for key, array in state.arrays.items():
        active = len(worked_out[key].active)
        assert bool(active) == (array.ended_at is None) and active <= (array.max_parallel or active)


def _queue(state):
    assert state.waiting_since.keys() == state.queue.keys(), "the stored waits are not the queue"
    gangs = (e for e in state.queue.values() if e.takes_turns and e.requirements.gang_size > 1)
    assert set(state.queue._gangs) == {each.owner for each in gangs}, "the index of gangs is stale"
    listed = {}
    for its_class, members in state.queue.classes.items():
        tickets = [each.ticket for each in members.values()]
        assert tickets and tickets == sorted(tickets), "an equivalence class is out of order"
        for each in members.values():
            filters = filters_for(each.release, each.requirements)
            assert its_class == equivalence_class(each.requirements, filters), "in the wrong class"
        listed |= members
    taking_turns = {owner: each for owner, each in state.queue.items() if each.takes_turns}
    assert listed == taking_turns, "the equivalence classes are not the queue"
    assert state.queue.roles() == {each.requirements.role for each in listed.values()}
    parked = {
        o: each for o, each in listed.items() if each.equivalence_class not in state.queue.active
    }
    assert set(state.queue._parked) == set(parked), "the index of parked owners is stale"
    assert state.queue.active.keys() <= state.queue.classes.keys()
    for each in {each.equivalence_class: each for each in parked.values()}.values():
        assert chain_for(Draft(state), each).is_hopeless(), "it is parked, and could start"
    for owner, each in state.queue.items():
        stand_in = state.backoffs.stand_ins.get(owner)
        stands_in = stand_in and stand_in.version == each.release.version
        is_wanted = stands_in or each.release == in_force(state, owner)
        assert each.count > 0 and is_wanted, "it waits for nothing"
        assert each.takes_turns or state.delayed_until(owner), "it is left out, with no backoff"


def _holds(state):
    holds = state.holds.by_node
    by_pending = _grouped((hold.pending_id, node_id) for node_id, hold in holds.items())
    assert _sets(state.holds._node_ids) == by_pending, "the index of holds is stale"
    assert all(HoldDue(node_id) in state.timers for node_id in holds), "a hold never lapses"
    for node_ids in by_pending.values():
        wanted = holds[min(node_ids)].requirements
        known = [state.nodes.capacities.get(id) for id in node_ids]
        if wanted.gang_size > 1 and all(known):
            most = sum(room.most_on(wanted, each) for each in known)
            assert most >= wanted.gang_size, "a gang holds too few nodes to be of use"
    for task in state.tasks.values():
        if task.moving is Move.EVICTED and task.killed_at is None:
            assert task.node.id in holds and task.id in holds[task.node.id].victims, (
                "evicted for nobody"
            )


def _offers(state):
    book, ids_indexed = state.offers, []
    for role, index in book.by_role.items():
        merged = index.by_node.values()
        alike = _grouped((each.free, each.offer.node.id) for each in merged)
        amounts = _grouped((free.gpus, free) for free in alike)
        for kept, right in ((index.node_ids, alike), (index.amounts, amounts)):
            assert kept == {key: sorted(each) for key, each in right.items()}, "a stale offer index"
        assert all(each.offer.role == role for each in merged)
        ids_indexed += [id for each in merged for id in each.offer_ids]
    assert sorted(ids_indexed) == sorted(book.by_id), "an offer is lost, or counted twice"


def snapshot(value):
    """All that a state holds, to any depth, as plain data that a later change leaves alone."""
    if isinstance(value, dict):
        return [(key, snapshot(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return list(map(snapshot, value))
    if isinstance(value, set | frozenset):
        return frozenset(value)
    if isinstance(value, Random):
        return value.getstate()
    if isinstance(value, itertools.count):
        return repr(value)
    if attrs.has(type(value)):
        return snapshot(attrs.asdict(value, recurse=False))
    if type(value).__module__.startswith("framework.scheduling.state"):
        return snapshot({name: each for name, each in vars(value).items() if name != "_memo"})
    return value
