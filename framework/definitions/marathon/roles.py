"""An app's role, and the roles whose resources it accepts."""

from attrs import evolve

from executor.protocol.schema.faults import Place, shown
from framework.definitions.context import Context
from framework.model import ids
from framework.model.app import App
from framework.model.offer import UNRESERVED


def read_roles(app: App, place: Place, context: Context) -> App:
    group = ids.top_group(app.id)
    if group and f"/{group}" in context.enforced_groups:
        if app.role not in (None, group):
            (place / "role").refuse(f'must be "{group}", because /{group} has enforceRole')
        role: str | None = group
    else:
        role = app.role
        if context.role and role not in (None, context.role, group):
            of_group = f' or its group\'s, "{group}"' if group else ""
            (place / "role").refuse(
                f"must be the framework's role, {shown(context.role)}{of_group}, not {shown(role)}"
            )
    if context.role is None:
        return evolve(app, role=role)
    accepted = _held(app.accepted_roles, role or context.role, place / "acceptedResourceRoles")
    # Replies show the framework's role. Sent back, that must not count as a change.
    return evolve(app, role=None if role == context.role else role, accepted_roles=accepted)


def _held(accepted: tuple[str, ...] | None, role: str, place: Place) -> tuple[str, ...] | None:
    """Drop the roles that will never be offered. If that is all of them, they stay to explain."""
    if accepted is None:
        return None
    held = tuple(name for name in accepted if name in (UNRESERVED, role))
    if foreign := ", ".join(shown(name) for name in accepted if name not in held):
        effect = "dropped" if held else f'the app will wait until "{UNRESERVED}" is added'
        place.warn(f"the app's role is {shown(role)}, so nothing of {foreign} is offered: {effect}")
    return held or accepted
