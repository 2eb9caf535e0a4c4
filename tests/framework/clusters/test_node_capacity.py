import io

import requests

from executor.protocol.mesos.transport import RefusedError
from framework.clusters.mesos.isolation import Isolation
from framework.clusters.mesos.node_capacity import NodeLister


class MasterThatOnlyListsAgents:
    def session(self):
        return None

    def ask(self, session, call):
        if call == "GET_AGENTS":
            return {}
        response = requests.Response()
        response.status_code, response.reason, response.raw = 403, "Forbidden", io.BytesIO()
        raise RefusedError(response)


def test_each_refused_call_is_warned_of_once_and_nodes_are_still_listed(caplog):
    master, posted = MasterThatOnlyListsAgents(), []
    lister = NodeLister(master, posted.append, {"vision"}, Isolation(master, None))
    lister.list_nodes()
    lister.list_nodes()
    assert len(posted) == 2
    for call in ("GET_QUOTA", "GET_MAINTENANCE_SCHEDULE"):
        assert caplog.text.count(f"the master refuses {call}") == 1
