"""How each GPU agent isolates its tasks, as its flags tell."""

import logging
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from attrs import define, field

from executor.protocol.mesos.transport import RefusedError, UnreachableError, post
from executor.protocol.recordio import Json
from framework.clusters.mesos.agents import address_of, hostname_of, id_of
from framework.clusters.mesos.master import Master, answer_in
from framework.model.resources import NOTHING, Resources

log = logging.getLogger(__name__)

ISOLATOR = "gpu/nvidia"
TIMEOUT = 3.0  # offers wait for this
AT_ONCE = 32
FIRST_RETRY, LONGEST_RETRY = 1.0, 60.0
# Mesos gives its own executor 0.1 cpus and 32 MiB beyond the task's. Ours needs more memory.
EXECUTOR_CPUS, EXECUTOR_MEM = 0.1, 64

Flags = Mapping[str, str]


def flags_in(answer: Json) -> Flags:
    return {each["name"]: each.get("value", "") for each in answer["get_flags"].get("flags", [])}


def has_isolator(flags: Flags) -> bool:
    return ISOLATOR in flags.get("isolation", "").split(",")


def ask_agents(master: Master, agents: Iterable[Json]) -> list[Flags | str]:
    """For each agent of GET_AGENTS: its flags, or why they are not known."""

    def ask(agent: Json) -> Flags | str:
        url = master.agent_url(id_of(agent), address_of(agent))
        try:
            with master.session(hostname_of(agent)) as session:
                reply = post(session, f"{url}/api/v1", {"type": "GET_FLAGS"}, timeout=TIMEOUT)
            return flags_in(answer_in(reply, "GET_FLAGS"))
        except (UnreachableError, RefusedError) as error:
            return str(error)
        except (KeyError, TypeError):
            return "its answer is not a list of flags"

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(ask, agents))


@define
class _Registration:
    agent: Json
    flags: Flags = field(factory=dict)
    pause: float = 0.0
    ask_at: float | None = None  # None once it has answered


class Isolation:
    """Keeps an agent's answer until it registers anew: flags change only with a restart."""

    def __init__(self, master: Master, assumed: bool | None) -> None:
        self._master = master
        self._assumed = assumed
        self._known: dict[str, _Registration] = {}  # by agent id

    def of(self, agents: list[Json]) -> list[bool]:
        """Locking cards is right with the isolator too, so having none is the safe guess."""
        if self._assumed:  # our executor then runs no commands, so no flag matters
            return [True] * len(agents)
        known, new = {}, []
        for agent in filter(_has_gpus, agents):
            registration = self._known.get(id_of(agent))
            if registration is None or _since(registration.agent) != _since(agent):
                new.append(registration := _Registration(agent))
            known[id_of(agent)] = registration
        self._ask(new)
        self._known = known
        if self._assumed is False:
            return [False] * len(agents)
        isolated = {id for id, each in known.items() if has_isolator(each.flags)}
        return [id_of(agent) in isolated for agent in agents]

    def ask_again(self) -> bool:
        """Whether one that would not tell has done so now. This may take seconds."""
        now = time.monotonic()
        due = [each for each in self._known.values() if each.ask_at and each.ask_at <= now]
        self._ask(due)
        return any(each.ask_at is None for each in due)

    def allowance(self, agent_id: str) -> Resources:
        """What a GPU command's limits may add for our executor. Agents before 1.10 take none."""
        known = self._known.get(agent_id)
        if not known or {"type": "TASK_RESOURCE_LIMITS"} not in known.agent.get("capabilities", []):
            return NOTHING
        # An agent drops a task with a limit that it cannot enforce.
        isolators = set(known.flags.get("isolation", "").split(","))
        cpus, mem = (bool(isolators & {f"cgroups/{x}", "cgroups/all"}) for x in ("cpu", "mem"))
        has_quotas = known.flags.get("cgroups_enable_cfs") == "true"  # else a limit would be one
        return Resources(cpus=EXECUTOR_CPUS * (cpus and has_quotas), mem=EXECUTOR_MEM * mem)

    def _ask(self, registrations: list[_Registration]) -> None:
        answers = ask_agents(self._master, [each.agent for each in registrations])
        for each, answer in zip(registrations, answers, strict=True):
            if not isinstance(answer, str):
                each.flags, each.ask_at = answer, None
                continue
            if not each.pause and self._assumed is None:
                log.warning(
                    "cannot read the flags of the agent %s, so until it answers it is taken to "
                    "have no GPU isolator (--gpu-isolation settles it): %s",
                    hostname_of(each.agent),
                    answer,
                )
            each.pause = min(each.pause * 2 or FIRST_RETRY, LONGEST_RETRY)
            each.ask_at = time.monotonic() + each.pause


def _has_gpus(agent: Json) -> bool:
    return any(each["name"] == "gpus" for each in agent.get("total_resources", []))


def _since(agent: Json) -> object:
    return agent.get("reregistered_time") or agent.get("registered_time")
