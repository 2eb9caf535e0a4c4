"""/metrics"""

import time
from collections.abc import Iterable

from aiohttp import web
from attrs import frozen
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder
from prometheus_client.metrics_core import Metric

from framework.api.call import Call
from framework.api.replies import Json
from framework.api.routing import Routes, Who
from framework.api.views.metrics import families, marathon_json
from framework.scheduling.state.view import View

route = Routes()


@frozen(eq=False)
class _Scheduler:
    state: View

    def collect(self) -> Iterable[Metric]:
        return families(self.state, time.time())


@route("GET", "/metrics/prometheus", media_type="text/plain", who=Who.READERS)
async def get_prometheus_metrics(call: Call) -> web.Response:
    """Show metrics in Prometheus's text format, or in OpenMetrics if that is asked for."""
    registry = CollectorRegistry()
    registry.register(_Scheduler(call.state))
    ProcessCollector(registry=registry)
    encode, media_type = choose_encoder(call.request.headers.get("Accept", ""))
    return web.Response(body=encode(registry), headers={"Content-Type": media_type})


@route("GET", "/metrics")
async def get_marathon_metrics(call: Call) -> Json:
    """Show Marathon's gauges of apps, groups, deployments and instances."""
    return marathon_json(call.state)
