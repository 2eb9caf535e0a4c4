"""Marathon's group JSON to a Group and back."""

from typing import Any, TypeVar

from attrs import evolve, frozen

from executor.protocol.schema.faults import Fault, Invalid, Place, Read
from executor.protocol.schema.shapes import Flag, Json, Key, Many, Number, Record, Shape, Text
from framework.definitions import common
from framework.definitions.context import Context
from framework.definitions.limits import MOST_MEMBERS
from framework.definitions.marathon.apps import app_at, write_app
from framework.definitions.marathon.rules import check_name
from framework.model import ids
from framework.model.app import App
from framework.model.dependencies import CircleError
from framework.model.group import Group

Member = TypeVar("Member", App, Group)


@frozen
class _Member(Shape):
    """An app or a subgroup. It is read later, once the id of its group is known."""

    kind: str

    def read(self, value: Any, place: Place) -> Any:
        return value

    def schema(self) -> Json:
        return {"$ref": f"#/$defs/{self.kind}"}


GROUP = Record(
    {
        "id": Key(common.PATH_ID, required=True),
        "apps": Key(Many(_Member("app"), most=MOST_MEMBERS)),
        "groups": Key(Many(_Member("group"), most=MOST_MEMBERS)),
        "dependencies": Key(Many(common.PATH_ID), about="What all of its apps wait for."),
        "enforceRole": Key(Flag(), about="Its apps run under the group's name as their role."),
    },
    ignored=("$schema", "version", "pods", "scaleBy"),
)
_COMMANDS = Record({"scaleBy": Key(Number(0, 10**6)), "version": Key(Text(shortest=1))})


@frozen
class ScaleBy:
    factor: float


@frozen
class RollBack:
    version: str


def read_group(document: Any, context: Context, base: str = ids.ROOT) -> Read[Group]:
    """A whole group, whose id is relative to `base`. Raises Invalid, with every fault."""
    return _read(document, context, base, {})


def update_group(
    id: str, old: Group | None, changes: Any, context: Context
) -> Read[Group | ScaleBy | RollBack]:
    """What a PUT or PATCH on the group `id` asks for.

    Of `apps`, `groups` and `dependencies`, each one that is given replaces what is stored, and the
    others stay, in subgroups too.
    """
    if isinstance(changes, dict):
        given = {name: item for name, item in changes.items() if item is not None and name != "id"}
        if len(given) == 1 and given.keys() <= _COMMANDS.keys.keys():
            place = Place()
            [(name, value)] = place.outcome(_COMMANDS.read(given, place)).value.items()
            return Read(ScaleBy(value) if name == "scaleBy" else RollBack(value))
        changes = given | {"id": id}
    return _read(changes, context, ids.ROOT, {each.id: each for each in old.walk()} if old else {})


def _read(document: Any, context: Context, base: str, stored: dict[str, Group]) -> Read[Group]:
    check_count(_members(document))
    place = Place()
    group = _group_at(document, place, context, base, stored)
    if group and document.get("version") is not None:
        (place / "version").warn("is ignored: only alone, in an update, does it ask for a rollback")
    if group and not place.faults:
        _check_tree(group, place)
    return place.outcome(group)


def _members(document: Any) -> int:
    parts = map(document.get, ("apps", "groups")) if isinstance(document, dict) else ()
    return sum(len(part) + sum(map(_members, part)) for part in parts if isinstance(part, list))


def check_count(members: int) -> None:
    """Raises Invalid if one document has too many apps and groups."""
    if members > MOST_MEMBERS:
        raise Invalid([Fault((), f"has over {MOST_MEMBERS:,} apps and groups: send it in parts")])


def _group_at(
    document: Any, place: Place, context: Context, base: str, stored: dict[str, Group]
) -> Group | None:
    found, _ = GROUP.read_each(document, place)
    if not isinstance(document, dict):
        return None
    if document.get("pods"):
        (place / "pods").refuse("pods are not supported: define each container as an app")
    if document.get("scaleBy") is not None:
        (place / "scaleBy").refuse("must be the only key, in an update of a stored group")
    id = ids.resolve(found.get("id", "."), base)
    check_name(id, place / "id")
    if found.get("id") and id == ids.ROOT and found.get("dependencies"):
        (place / "dependencies").warn("has no effect on the root group, which holds every app")
    old = stored.get(id, Group(id))
    enforce_role = found.get("enforceRole", old.enforce_role)
    if enforce_role is not None:
        context = _enforcing(id, enforce_role, place / "enforceRole", context)

    # With no id of its own, the group cannot say whether its members' ids belong in it.
    parent = id if "id" in found else None
    apps = [
        _child(app_at(each, place / "apps" / index, context, id), parent, place / "apps" / index)
        for index, each in enumerate(found.get("apps", ()))
    ]
    groups = [
        _child(_group_at(each, there, context, id, stored), parent, there)
        for index, each in enumerate(found.get("groups", ()))
        for there in [place / "groups" / index]
    ]
    for name, members in (("apps", apps), ("groups", groups)):
        for index in common.repeats(member and member.id for member in members):
            (place / name / index / "id").refuse("is used twice in this group")
    if parent is None:
        return None
    return Group(
        id,
        tuple(filter(None, apps)) if "apps" in found else old.apps,
        tuple(filter(None, groups)) if "groups" in found else old.groups,
        common.resolved(found.get("dependencies", old.dependencies), id),
        enforce_role,
    )


def _enforcing(id: str, enforce: bool, place: Place, context: Context) -> Context:
    if enforce and (id == ids.ROOT or ids.parent(id) != ids.ROOT):
        place.refuse("is only for a top-level group")
    others = context.enforced_groups - {id}
    return evolve(context, enforced_groups=others | {id} if enforce else others)


def _child(member: Member | None, parent: str | None, place: Place) -> Member | None:
    if member and parent and (ids.parent(member.id) != parent or member.id == parent):
        (place / "id").refuse(f"Identifier is not child of '{parent}'")
    return member


def _check_tree(root: Group, place: Place) -> None:
    occupied = {group for app in root.all_apps for group in ids.ancestors(app.id)}
    for app in root.all_apps:
        if app.id in occupied:
            place.refuse(f"{app.id} names both an app and a group that holds apps")
    try:
        root.depths()
    except CircleError as circle:
        words = " needs ".join(reversed(circle.apps))
        place.refuse_as_marathon("Dependency graph has cyclic dependencies.", words)


def write_group(group: Group, *, video: bool = False, role: str | None = None) -> Json:
    """Marathon's reply, less the versions. `enforceRole` is left out unless it was set."""
    enforcement = {} if group.enforce_role is None else {"enforceRole": group.enforce_role}
    return {
        "id": group.id,
        "apps": [write_app(app, video=video, role=role) for app in group.apps],
        "groups": [write_group(each, video=video, role=role) for each in group.groups],
        "pods": [],
        "dependencies": list(group.dependencies),
        **enforcement,
    }
