"""Teams, with their quotas."""

from framework.api.replies import Json
from framework.definitions.quotas import write_quota
from framework.model.teams import NO_QUOTA
from framework.scheduling.reports.teams import Standing


def quota_json(standing: Standing) -> Json:
    return {
        "team": standing.team,
        "hasQuota": standing.quota is not None,
        **write_quota(standing.quota or NO_QUOTA),
        "heldGpus": standing.held,
        "borrowedGpus": standing.borrowed,
        "waitingGpus": standing.waiting,
        "waitingTasks": standing.waiting_tasks,
    }
