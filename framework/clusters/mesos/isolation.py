"""Whether an agent runs Mesos's GPU isolator, as its flags tell."""

import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from executor.protocol.mesos.transport import RefusedError, UnreachableError, post
from executor.protocol.recordio import Json
from framework.clusters.mesos.agents import address_of, id_of
from framework.clusters.mesos.master import Master, answer_in

log = logging.getLogger(__name__)

ISOLATOR = "gpu/nvidia"
TIMEOUT = 3.0  # offers wait for this
AT_ONCE = 32


def flags_in(answer: Json) -> dict[str, str]:
    return {each["name"]: each.get("value", "") for each in answer["get_flags"].get("flags", [])}


def ask_agents(master: Master, agents: Iterable[Json]) -> list[bool | str]:
    """For each agent of GET_AGENTS: whether it has the isolator, or why that is not known."""

    def ask(agent: Json) -> bool | str:
        url = master.agent_url(id_of(agent), address_of(agent))
        try:
            with master.session() as session:
                reply = post(session, f"{url}/api/v1", {"type": "GET_FLAGS"}, timeout=TIMEOUT)
            flags = flags_in(answer_in(reply, "GET_FLAGS"))
            return ISOLATOR in flags.get("isolation", "").split(",")
        except (UnreachableError, RefusedError) as error:
            return str(error)
        except (KeyError, TypeError):
            return "its answer is not a list of flags"

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(ask, agents))


class Isolation:
    """Asks each agent once in its life. Flags change only with a restart, which registers anew."""

    def __init__(self, master: Master, assumed: bool | None) -> None:
        self._master = master
        self._assumed = assumed
        self._known: dict[str, bool] = {}

    def of(self, agents: list[Json]) -> list[bool]:
        if self._assumed is not None:
            return [self._assumed] * len(agents)
        new = [each for each in agents if _has_gpus(each) and _life(each) not in self._known]
        for agent, answer in zip(new, ask_agents(self._master, new), strict=True):
            # Claiming cards is right with the isolator too, so it is the safe guess.
            self._known[_life(agent)] = answer is True
            if isinstance(answer, str):
                log.warning(
                    "cannot read the flags of the agent %s, so it is taken to have no GPU isolator "
                    "(--gpu-isolation settles it): %s",
                    agent["agent_info"]["hostname"],
                    answer,
                )
        self._known = {life: self._known.get(life, False) for life in map(_life, agents)}
        return [self._known[_life(agent)] for agent in agents]


def _has_gpus(agent: Json) -> bool:
    return any(each["name"] == "gpus" for each in agent.get("total_resources", []))


def _life(agent: Json) -> str:
    since = agent.get("reregistered_time") or agent.get("registered_time")
    return f"{id_of(agent)} {since}"
