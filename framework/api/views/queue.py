"""What waits for offers, and why."""

import math
import time
from collections import Counter
from collections.abc import Mapping, Set

from attrs import asdict

from framework.api.replies import Json
from framework.api.views.apps import definition_json
from framework.api.views.common import instant, present
from framework.model.offer import ResourceSlice
from framework.scheduling.refusals import Reason, RefusedOffer
from framework.scheduling.reports.explain import explain
from framework.scheduling.state.queue import PendingTasks
from framework.scheduling.state.view import View


def queue_item(state: View, pending: PendingTasks, embed: Set[str]) -> Json:
    owner = pending.owner
    delay = max(math.ceil((state.delayed_until(owner) or 0) - time.time()), 0)
    item = {
        "app": definition_json(state, pending.release, video="video" in embed),
        "count": pending.count,
        "since": instant(state.waiting_since[pending.owner]),
        "delay": {"timeLeftSeconds": delay, "overdue": not delay},
        "processedOffersSummary": _summary(pending),
    }
    if "lastUnusedOffers" in embed:
        item["lastUnusedOffers"] = [_unused(refused) for refused in pending.latest.values()]
    if "refusals" in embed:
        item["refusals"] = refusals(pending)
    if not embed.isdisjoint({"refusals", "explanation"}):
        item["explanation"] = explanation(state, owner)
    return item


def explanation(state: View, owner: str) -> Json | None:
    found = explain(state, owner)
    return asdict(found) if found else None


def refusals(pending: PendingTasks) -> list[Json]:
    """Of each node's latest offer."""
    return [
        {
            "agentId": node_id,
            "hostname": refused.offer.node.hostname,
            "timestamp": instant(refused.at),
            **asdict(refusal),
        }
        for node_id, refused in pending.latest.items()
        for refusal in refused.refusals
    ]


def _summary(pending: PendingTasks) -> Json:
    latest = Counter(refused.refusals[0].reason for refused in pending.latest.values())
    return present(
        {
            "processedOffersCount": pending.offers_seen,
            "unusedOffersCount": sum(pending.refused.values()),
            "lastUnusedOfferAt": instant(pending.last_refused_at),
            "lastUsedOfferAt": instant(pending.last_used_at),
            "rejectSummaryLastOffers": _funnel(latest, latest.total()),
            "rejectSummaryLaunchAttempt": _funnel(pending.refused, pending.offers_seen),
        }
    )


def _funnel(declined: Mapping[Reason, int], processed: int) -> list[Json]:
    rows = []
    for reason in Reason:
        rows.append({"reason": reason, "declined": declined.get(reason, 0), "processed": processed})
        processed -= declined.get(reason, 0)
    return rows


def _unused(refused: RefusedOffer) -> Json:
    offer, node = refused.offer, refused.offer.node
    return {
        "offer": {
            "id": offer.id,
            "agentId": node.id,
            "hostname": node.hostname,
            "resources": [each for part in offer.slices for each in _resources(part)],
            "attributes": [{"name": name, "text": text} for name, text in node.attributes.items()],
        },
        "reason": list(dict.fromkeys(refusal.reason for refusal in refused.refusals)),
        "timestamp": instant(refused.at),
    }


def _resources(part: ResourceSlice) -> list[Json]:
    amounts = asdict(part.resources).items()
    found = [{"name": name, "role": part.role, "scalar": value} for name, value in amounts if value]
    if ranges := [{"begin": first, "end": last} for first, last in part.ports.ranges]:
        found.append({"name": "ports", "role": part.role, "ranges": ranges})
    return found
