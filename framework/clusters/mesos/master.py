"""Finding the leading master, and calling it."""

import json
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import requests
from attrs import field, frozen

from executor.protocol.mesos.tls import MesosAdapter
from executor.protocol.mesos.transport import (
    CALL_TIMEOUT,
    RefusedError,
    UnreachableError,
    new_session,
    post,
)
from executor.protocol.recordio import Json
from framework.clusters.mesos.login import Login, ServiceAccount, TokenFile
from framework.store.rows import StoreError
from framework.store.session import Address, Session

DEFAULT_PORT = 5050
MOST_REDIRECTS = 3
CANDIDATE = "json.info_"  # how each master's znode begins; the lowest number leads


@frozen
class MasterAccess:
    """How to reach the masters, and who to be there."""

    address: str = field(repr=False)  # HOST:PORT, a URL, or zk://[USER:PASSWORD@]HOSTS/PATH
    principal: str | None = None
    secret: str | None = field(default=None, repr=False)
    token_file: Path | None = None  # read for each call, so that it can be renewed
    ca_bundle: Path | None = None
    service_account: ServiceAccount | None = None

    def __str__(self) -> str:
        scheme, separator, rest = self.address.rpartition("://")
        return scheme + separator + rest.rpartition("@")[2]


def check_address(address: str) -> None:
    """Raises ValueError, whose message never holds a password."""
    if address.startswith("zk://"):
        Address.of(address)
        return
    try:
        parts = urlsplit(address if "://" in address else f"http://{address}")
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole:
        raise ValueError("give HOST:PORT, an http or https URL, or zk://HOSTS/PATH")


class Master:
    """Each thread that calls it brings a session of its own."""

    def __init__(self, access: MasterAccess) -> None:
        self.access = access
        self.url = ""  # of the leader, once found
        self._verify = str(access.ca_bundle) if access.ca_bundle else True
        self._auth = _auth_of(access, self._verify)

    def find(self) -> None:
        address = self.access.address
        if address.startswith("zk://"):
            scheme = "https" if self.access.ca_bundle else "http"
            address = f"{scheme}://{_ask_zookeeper(address)}"
        elif "://" not in address:
            has_port = urlsplit(f"//{address}").port
            address = f"http://{address}" if has_port else f"http://{address}:{DEFAULT_PORT}"
        self.url = address.rstrip("/")

    def session(self, *aliases: str) -> requests.Session:
        """An agent's certificate may hold one of `aliases` in place of its address."""
        session = new_session()
        session.mount("https://", MesosAdapter(aliases))
        session.auth, session.verify = self._auth, self._verify
        return session

    def call(
        self, session: requests.Session, path: str, body: Json, **options: Any
    ) -> requests.Response:
        for _ in range(MOST_REDIRECTS):
            response = post(session, self.url + path, body, **options)
            if not response.is_redirect:
                return response
            response.close()
            self.url = urljoin(self.url, response.headers["Location"]).removesuffix(path)
        raise UnreachableError("the masters keep redirecting to each other")

    def ask(self, session: requests.Session, call: str) -> Json:
        """The leader's answer to a call of the operator API."""
        return answer_in(self.call(session, "/api/v1", {"type": call}), call)

    def frameworks(self, name: str) -> list[Json]:
        """Those of this name. None if the master cannot be asked."""
        try:
            if not self.url:
                self.find()
            with self.session() as session:
                known = self.ask(session, "GET_FRAMEWORKS").get("get_frameworks", {})
        except (UnreachableError, RefusedError):
            return []
        return [e for e in known.get("frameworks", []) if e["framework_info"]["name"] == name]

    def agent_url(self, agent_id: str, address: str) -> str:
        """A master under a path is behind DC/OS's Admin Router, and then so are the agents."""
        url = urlsplit(self.url)
        return f"{url.scheme}://" + (f"{url.netloc}/agent/{agent_id}" if url.path else address)


def answer_in(response: requests.Response, call: str) -> Json:
    """A proxy may send a page of its own, with a status that says all is well."""
    try:
        return dict(response.json())
    except (ValueError, TypeError):
        raise UnreachableError(f"the answer to {call} is not Mesos's") from None


def _auth_of(access: MasterAccess, verify: str | bool) -> requests.auth.AuthBase | None:
    if access.service_account:
        return Login(access.service_account, verify)
    if access.token_file:
        return TokenFile(access.token_file)
    if access.principal and access.secret:
        return requests.auth.HTTPBasicAuth(access.principal.encode(), access.secret.encode())
    return None


def _ask_zookeeper(address: str) -> str:
    """A deposed master exits, which ends our subscription: so asking at each attempt is enough."""
    place = Address.of(address)
    try:
        with closing(Session(place, CALL_TIMEOUT / 2)) as session:
            names = session.ask(lambda zk: zk.get_children_async(place.path)) or []
            first = min((name for name in names if name.startswith(CANDIDATE)), default=None)
            found = first and session.ask(lambda zk: zk.get_async(f"{place.path}/{first}"))
        if not found:
            raise UnreachableError(f"ZooKeeper lists no master under {place.path}")
        leader = json.loads(found[0])["address"]
        return f"{leader.get('hostname') or leader['ip']}:{leader['port']}"
    except StoreError as error:
        raise UnreachableError(str(error)) from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UnreachableError(f"cannot read the leader from ZooKeeper: {error!r}") from None
