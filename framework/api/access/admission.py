"""Who is let in, and what they may do and see."""

import ipaddress
import os
import pwd
import re
import ssl
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase

from attrs import frozen

from framework.api.access import team_admins
from framework.api.access.credentials import Credentials, Role, User
from framework.api.replies import HttpError
from framework.api.routing import Route, Who

Headers = Mapping[str, str]

ANYONE = User(None, Role.ADMIN)  # with --no-auth
PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Real-IP", "Via")
READING = ("GET", "HEAD")

_HOST = re.compile(r"(?:\[(?P<address>[^\]]*)\]|(?P<name>[^:]*?)\.?)(?::[0-9]*)?")


@frozen
class Access:
    credentials: Credentials | None = None
    hosts: tuple[str, ...] = ()  # names, or patterns, to answer to where there are no credentials
    tls: ssl.SSLContext | None = None
    is_open: bool = False

    @property
    def is_shared(self) -> bool:
        """Whether anyone but the framework's own user and root may be an admin."""
        return self.is_open or self.credentials is not None

    def admit(self, method: str, headers: Headers, uid: Callable[[], int | None]) -> User:
        """`uid` finds the local user who has connected. Raises an HttpError."""
        if _is_cross_site(method, headers):
            raise HttpError(403, "A web page on another site may not use this API")
        if self.credentials is None:
            self._check_host(headers.get("Host", "localhost"))
            if self.is_open:
                return ANYONE
            # A proxy's own user says nothing of its clients.
            return _local_user(None if any(name in headers for name in PROXY_HEADERS) else uid())
        if "Authorization" not in headers:
            raise HttpError(401, "Credentials are needed: send a token, or a name and password")
        if user := self.credentials.user(headers["Authorization"]):
            return user
        raise HttpError(401, "These credentials are not known")

    def _check_host(self, host: str) -> None:
        """A site can point its own name at our address, and its pages then count as ours.

        That gains it nothing where credentials are needed: browsers keep those by name.
        """
        found = _HOST.fullmatch(host.lower())
        name = (found["address"] or found["name"] or "") if found else host
        patterns = ("localhost", "*.localhost", *self.hosts)
        if not (_address(name) or any(fnmatchcase(name, each.lower()) for each in patterns)):
            advice = "if that is its name, start it with --allowed-host or --credentials"
            raise HttpError(403, f"The framework does not answer to {name[:255]!r}: {advice}")


def _local_user(uid: int | None) -> User:
    if uid in (0, os.geteuid()):
        return User(None, Role.ADMIN, is_local=True)
    try:
        name = None if uid is None else pwd.getpwuid(uid).pw_name
    except KeyError:
        name = str(uid)
    return User(name, Role.READER, is_local=True)


def _is_cross_site(method: str, headers: Headers) -> bool:
    """Browsers say where a request comes from, in headers that no page can set or remove."""
    if site := headers.get("Sec-Fetch-Site"):
        follows_link = method == "GET" and headers.get("Sec-Fetch-Dest") == "document"
        return site not in ("same-origin", "none") and not follows_link
    # Over plain HTTP they send only this. A page on another site could add X-Forwarded-Host only
    # with the consent of a preflight request, which this very check refuses.
    if (origin := headers.get("Origin")) is None:
        return False
    ours = (headers.get("Host", ""), *headers.get("X-Forwarded-Host", "").split(","))
    return origin.lower().partition("://")[2] not in {h.strip().lower() for h in ours} - {""}


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    """No other name counts, whatever it resolves to today."""
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def authorize(user: User, route: Route) -> None:
    if user.role is Role.ADMIN or route.who is Who.READERS:
        return
    if user.teams:
        if route.who is Who.TEAMS:
            return
        raise team_admins.refusal(user, "this is for an operator")
    who = user.name or "A caller who is behind a proxy, or whose user cannot be found,"
    limit = "this may hold secrets" if route.method in READING else "may only read"
    message = f"{who} has the role {user.role}, and {limit}"
    if user.is_local:
        message += (
            ". Only the framework's own user and root are admins,"
            " unless it is started with --credentials or --no-auth"
        )
    raise HttpError(403, message)
