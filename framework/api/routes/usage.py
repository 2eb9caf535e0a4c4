"""/v2/usage"""

import time

from framework.api.call import Call
from framework.api.replies import HttpError, Json
from framework.api.routing import Routes
from framework.api.views.common import instant, version_named
from framework.model import durations
from framework.model.usage import Period
from framework.scheduling.reports.usage import GROUPINGS, Key, Sum, report

route = Routes()


@route("GET", "/v2/usage", reply="usage")
async def get_usage(
    call: Call, *, since: str = "", by: str = "team", step: str = "", team: str = ""
) -> Json:
    """Show the GPU-seconds that each `team`, `app` or `user` has held, and those that were idle.

    Those with no usage readings are unmeasured: they may have been busy or idle.
    `since` is a length of time, such as 30d, or an ISO 8601 date or time. With a `step` of `hour`,
    `day` or `month` there is an item for each such period. `team` keeps one team's use.
    """
    if by not in GROUPINGS:
        raise HttpError(400, f"?by= must be one of {', '.join(GROUPINGS)}")
    if step and step not in tuple(Period):
        raise HttpError(400, f"?step= must be one of {', '.join(Period)}")
    now, period = time.time(), Period(step) if step else None
    found = report(call.state, now, by, _since(since, now), period, team.strip("/") or None)
    order = sorted(found.sums.items(), key=lambda each: (each[0].start, -each[1].held))
    return {"since": instant(found.since), "usage": (_item(by, *each) for each in order)}


def _since(text: str, now: float) -> float:
    if not text:
        return 0
    if (seconds := durations.seconds(text)) is not None:
        return now - seconds
    if (milliseconds := version_named(text)) is not None:
        return milliseconds / 1000
    raise HttpError(400, "`since` must be a length of time, such as 30d or 12h, or a date")


def _item(by: str, key: Key, total: Sum) -> Json:
    idle = min(total.idle, total.held)  # a reading may tell of time that is charged already
    item: Json = {
        by: key.name,
        "gpuSeconds": round(total.held, 3),
        "idleGpuSeconds": round(idle, 3),
        "unmeasuredGpuSeconds": round(min(total.unmeasured, total.held - idle), 3),
    }
    if key.period:
        item |= {"start": instant(key.start), "end": instant(key.period.end(key.start))}
    return item
