"""A stand-in for a Mesos master, since one machine cannot really run 50,000 tasks.

It speaks the scheduler API on loopback. Every agent has room, and a launched task runs at once.
"""

import asyncio
import itertools
import json

from aiohttp import web

FRAMEWORK_ID = "scale"
OFFERED_AT_ONCE = 10  # agents


def scalars(**amounts):
    return [{"name": k, "type": "SCALAR", "scalar": {"value": v}} for k, v in amounts.items()]


class Master:
    def __init__(self, agents, tasks):
        self.tasks = tasks  # id: agent
        self.launched = 0
        self.is_subscribed = False
        self._agents = agents
        self._numbers = itertools.count()
        self._room = scalars(cpus=1000, mem=10**6)
        self._events = asyncio.Queue()

    async def start(self):
        """Returns its address."""
        application = web.Application(client_max_size=2**30)
        application.router.add_post("/api/v1/scheduler", self._scheduler)
        application.router.add_post("/api/v1", self._operator)
        self.runner = web.AppRunner(application, handler_cancellation=True)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0).start()
        return f"127.0.0.1:{self.runner.addresses[0][1]}"

    def end(self, task_id):
        self._update(task_id, "TASK_KILLED")
        del self.tasks[task_id]

    def _update(self, task_id, state):
        ids = {"task_id": {"value": task_id}, "agent_id": {"value": self.tasks[task_id]}}
        self._send("UPDATE", {"status": {**ids, "state": state}})

    def _send(self, kind, details):
        body = json.dumps({"type": kind, kind.lower(): details}).encode()
        self._events.put_nowait(b"%d\n%s" % (len(body), body))

    async def _operator(self, request):
        def described(name):
            info = {"id": {"value": name}, "hostname": name}
            is_offered = name in self._agents[:OFFERED_AT_ONCE]
            used = [] if is_offered else self._room
            amounts = {"total_resources": self._room, "allocated_resources": used}
            return {"agent_info": info, "pid": "agent@127.0.0.1:1", **amounts}

        return web.json_response({"get_agents": {"agents": list(map(described, self._agents))}})

    async def _scheduler(self, request):
        call = await request.json()
        match call["type"]:
            case "SUBSCRIBE":
                return await self._stream(request)
            case "RECONCILE":
                asked = [each["task_id"]["value"] for each in call["reconcile"]["tasks"]]
                for task_id in asked or self.tasks:
                    if task_id in self.tasks:
                        self._update(task_id, "TASK_RUNNING")
            case "REVIVE":
                self._send(
                    "OFFERS", {"offers": [*map(self._offer, self._agents[:OFFERED_AT_ONCE])]}
                )
            case "ACCEPT":
                for operation in call["accept"]["operations"]:
                    for task in operation["launch"]["task_infos"]:
                        self.tasks[task["task_id"]["value"]] = task["agent_id"]["value"]
                        self._update(task["task_id"]["value"], "TASK_RUNNING")
                        self.launched += 1
            case "KILL" if call["kill"]["task_id"]["value"] in self.tasks:
                self.end(call["kill"]["task_id"]["value"])
        return web.Response(status=202)

    def _offer(self, agent):
        ports = {
            "name": "ports",
            "type": "RANGES",
            "ranges": {"range": [{"begin": 1, "end": 9999}]},
        }
        id = {"value": f"offer-{next(self._numbers)}"}
        resources = [*self._room, ports]
        return {"id": id, "agent_id": {"value": agent}, "hostname": agent, "resources": resources}

    async def _stream(self, request):
        response = web.StreamResponse(headers={"Mesos-Stream-Id": "only"})
        await response.prepare(request)
        self.is_subscribed = True
        self._send("SUBSCRIBED", {"framework_id": {"value": FRAMEWORK_ID}})
        while True:
            await response.write(await self._events.get())
