"""Apps by group and by service port, so that changing one does not mean looking at all."""

from collections import Counter
from collections.abc import Iterable, Set

from framework.model import ids
from framework.model.app import App


class Directory:
    def __init__(self, apps: Iterable[App] = ()) -> None:
        self.service_ports: Counter[int] = Counter()
        self._within: dict[str, set[str]] = {}
        for app in apps:
            self.add(app)

    def within(self, id: str) -> Set[str]:
        """The ids of the apps anywhere below this group, or of this app."""
        return self._within.get(id, frozenset())

    def add(self, app: App) -> None:
        self.service_ports.update(app.service_ports)
        for id in (app.id, *ids.ancestors(app.id)):
            self._within.setdefault(id, set()).add(app.id)

    def remove(self, app: App) -> None:
        self.service_ports.subtract(app.service_ports)
        for id in (app.id, *ids.ancestors(app.id)):
            self._within[id].remove(app.id)
            if not self._within[id]:
                del self._within[id]
