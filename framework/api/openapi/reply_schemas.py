"""JSON Schemas of the main replies, by the names that routes give as `reply`."""

from framework.api.replies import Json
from framework.model.node import NodeState

TEXT = {"type": "string"}
COUNT = {"type": "integer", "minimum": 0}
AMOUNT = {"type": "number", "minimum": 0}
FLAG = {"type": "boolean"}
INSTANT = {"type": "string", "format": "date-time"}
TEXT_OR_NULL = {"type": ["string", "null"]}


def reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def many(item: Json) -> Json:
    return {"type": "array", "items": item}


def record(required: Json, optional: Json | None = None) -> Json:
    """Later releases may add keys."""
    return {"type": "object", "properties": required | (optional or {}), "required": [*required]}


def _either(*names: str) -> Json:
    return {"anyOf": list(map(reference, names))}


_STEPS = many(record({"actions": many(record({"action": TEXT, "app": TEXT}))}))
_TASK = record(
    {"id": TEXT, "appId": TEXT, "host": TEXT, "slaveId": TEXT, "state": TEXT, "version": INSTANT},
    {
        "ports": many(COUNT),
        "servicePorts": many(COUNT),
        "ipAddresses": many(record({"ipAddress": TEXT, "protocol": TEXT})),
        "stagedAt": INSTANT,
        "startedAt": INSTANT,
        "healthCheckResults": many(record({"alive": FLAG, "consecutiveFailures": COUNT})),
    },
)
_OF_A_STORED_APP = record(
    {"version": INSTANT},
    {
        **{f"tasks{each}": COUNT for each in ("Staged", "Running", "Healthy", "Unhealthy")},
        "deployments": many(record({"id": TEXT})),
        "tasks": many(reference("task")),
        "lastTaskFailure": record({"taskId": TEXT, "state": TEXT, "message": TEXT}),
    },
)
_GROUP = record(
    {"id": TEXT},
    {
        "apps": many(reference("storedApp")),
        "groups": many(reference("storedGroup")),
        "dependencies": many(TEXT),
        "version": INSTANT,
    },
)
_DEPLOYMENT = record(
    {
        "id": TEXT,
        "version": INSTANT,
        "affectedApps": many(TEXT),
        "steps": _STEPS,
        "currentStep": COUNT,
        "totalSteps": COUNT,
    }
)
_QUEUED = record(
    {
        "app": reference("storedApp"),
        "count": COUNT,
        "since": INSTANT,
        "delay": record({"timeLeftSeconds": COUNT, "overdue": FLAG}),
    }
)
_WHY = record({"id": TEXT, "waiting": FLAG}, {"never": FLAG, "reason": TEXT, "cure": TEXT_OR_NULL})
_RUN = record(
    {
        "id": TEXT,
        "jobId": TEXT,
        "status": {"enum": ["INITIAL", "STARTING", "ACTIVE", "SUCCESS", "FAILED"]},
        "createdAt": TEXT,
        "completedAt": TEXT_OR_NULL,
        "tasks": many(record({"id": TEXT, "status": TEXT})),
    },
    {
        "array": record({"id": TEXT, "index": COUNT}),
        "gang": record({"size": COUNT, "members": many(record({"rank": COUNT, "taskId": TEXT}))}),
    },
)
_ARRAY = record(
    {
        **dict.fromkeys(("id", "jobId", "indexes", "failedIndexes", "createdAt"), TEXT),
        "status": {"enum": ["ACTIVE", "SUCCESS", "FAILED"]},
        "size": COUNT,
        "maxParallel": {"type": ["integer", "null"]},
        "completedAt": TEXT_OR_NULL,
        "counts": record(
            dict.fromkeys(("waiting", "running", "succeeded", "failed", "cancelled"), COUNT)
        ),
    },
    {"runs": many(record({"index": COUNT, "status": TEXT, "id": TEXT_OR_NULL}))},
)
_QUOTA = record(
    {
        "team": TEXT,
        "hasQuota": FLAG,
        **{name: {"type": ["integer", "null"]} for name in ("gpus", "limit", "maxPriority")},
        "weight": {"type": "number"},
        **dict.fromkeys(("heldGpus", "borrowedGpus", "waitingGpus", "waitingTasks"), COUNT),
    }
)
_USE = record(
    {"gpuSeconds": AMOUNT, "idleGpuSeconds": AMOUNT, "unmeasuredGpuSeconds": AMOUNT},
    {"team": TEXT, "app": TEXT, "user": TEXT_OR_NULL, "start": INSTANT, "end": INSTANT},
)
_DEADLINE = {"deadline": {**INSTANT, "type": ["string", "null"]}}
_NODE = record(
    {
        "id": TEXT,
        "hostname": TEXT,
        "state": {"enum": [each.value for each in NodeState]},
        "drain": {**record(_DEADLINE), "type": ["object", "null"]},
        "gpuProfiles": {"type": "object", "additionalProperties": COUNT},
        "tasks": many(TEXT),
    }
)
_LEFT = record({"id": TEXT, "owner": TEXT, "reason": TEXT, "cure": TEXT_OR_NULL, "stuck": FLAG})
_DRAIN = record(
    {
        "host": TEXT,
        "nodes": many(TEXT),
        "draining": FLAG,
        **_DEADLINE,
        "overdue": FLAG,
        "tasks": many(_LEFT),
    }
)

SCHEMAS = {
    "nodes": record({"nodes": many(_NODE)}),
    "drain": _DRAIN,
    "error": record({"message": TEXT}),
    "deployed": record({"deploymentId": TEXT, "version": INSTANT}),
    "steps": record({"steps": _STEPS}),
    "deployedOrSteps": _either("deployed", "steps"),
    "task": _TASK,
    "tasks": record({"tasks": many(reference("task"))}),
    "tasksOrDeployed": _either("tasks", "deployed"),
    "storedApp": {"allOf": [reference("app"), _OF_A_STORED_APP]},
    "oneApp": record({"app": reference("storedApp")}),
    "apps": record({"apps": many(reference("storedApp"))}),
    "versions": record({"versions": many(INSTANT)}),
    "storedGroup": _GROUP,
    "deployment": _DEPLOYMENT,
    "deployments": many(reference("deployment")),
    "queue": record({"queue": many(_QUEUED)}),
    "why": record({"why": many(_WHY)}),
    "quota": _QUOTA,
    "quotas": record({"quotas": many(reference("quota"))}),
    "jobs": many(reference("job")),
    "array": _ARRAY,
    "arrays": many(reference("array")),
    "run": _RUN,
    "runs": many(reference("run")),
    "usage": record({"since": TEXT_OR_NULL, "usage": many(_USE)}),
    "user": record({"name": TEXT_OR_NULL, "role": {**TEXT, "pattern": "^(reader|admin(:.+)?)$"}}),
}
