"""Trees of apps."""

from collections.abc import Iterator

from attrs import frozen

from framework.model import dependencies, ids
from framework.model.app import App


@frozen
class Group:
    id: str
    apps: tuple[App, ...] = ()
    groups: "tuple[Group, ...]" = ()
    dependencies: tuple[str, ...] = ()  # absolute ids of apps or groups
    enforce_role: bool | None = None  # None: not said, so an update keeps what is stored

    def walk(self) -> Iterator["Group"]:
        """This group and every group below it, parents first."""
        yield self
        for group in self.groups:
            yield from group.walk()

    @property
    def all_apps(self) -> tuple[App, ...]:
        return tuple(app for group in self.walk() for app in group.apps)

    def depths(self) -> dict[str, int]:
        """For each app, the longest chain of this tree's apps that it waits for. May raise."""
        apps = {app.id: app.dependencies for app in self.all_apps}
        groups = {group.id: group.dependencies for group in self.walk()}
        members: dict[str, list[str]] = {}
        for app_id in apps:
            for id in (app_id, *ids.ancestors(app_id)):
                members.setdefault(id, []).append(app_id)
        return dependencies.depths(
            list(apps),
            of_app=apps.__getitem__,
            of_group=lambda id: groups.get(id, ()),
            within=lambda id: members.get(id, ()),
        )
