"""The handlers, a module for each kind of thing."""

from framework.api.routes import (
    apps,
    arrays,
    cameras,
    dashboard,
    deployments,
    editor,
    events,
    execs,
    groups,
    insight,
    jobs,
    metrics,
    nodes,
    pages,
    pods,
    quotas,
    recordings,
    system,
    tasks,
    usage,
)
from framework.api.routing import Routes

# /v2/apps/{app_id} matches any path below it, so the routes of an app's tasks come first.
_MODULES = (
    system,
    pods,
    events,
    tasks,
    apps,
    groups,
    deployments,
    insight,
    nodes,
    quotas,
    usage,
    jobs,
    arrays,
    execs,
    metrics,
    pages,
    dashboard,
    editor,
    recordings,
    cameras,
)
ROUTES = Routes([route for module in _MODULES for route in module.route.table])
