"""Who there is, and who an Authorization header says is asking."""

import base64
import hashlib
import hmac
import re
from enum import StrEnum

from attrs import field, frozen

SHORTEST_SECRET = 16  # too long to guess, so nobody need be locked out for trying

_NAME = re.compile(r"[A-Za-z0-9_.@-]{1,64}")
_SECRET = re.compile(rf"[!-~]{{{SHORTEST_SECRET},}}")
_HEADER = re.compile(r"(?P<scheme>token=|bearer +|basic +)(?P<value>[!-~]+)", re.I | re.ASCII)


class Role(StrEnum):
    ADMIN = "admin"
    READER = "reader"


@frozen
class User:
    name: str | None  # None where no credentials are asked for
    role: Role
    is_local: bool = False  # a user of this machine, known by the connection and not by a secret


@frozen
class Credentials:
    _users: dict[bytes, User] = field(repr=False)  # by the digest of each one's secret

    @classmethod
    def parse(cls, text: str) -> "Credentials":
        """Lines of `NAME ROLE SECRET`. Raises ValueError, which quotes nothing of the text."""
        users: dict[bytes, User] = {}
        for number, line in enumerate(text.splitlines(), 1):
            words = line.split()
            if not words or words[0].startswith("#"):
                continue
            if fault := _fault(words):
                raise ValueError(f"line {number}: {fault}")
            name, role, secret = words
            if _digest(secret) in users:
                raise ValueError(f"line {number}: an earlier line has the same secret")
            users[_digest(secret)] = User(name, Role(role))
        if not users:
            raise ValueError("it names nobody: add a line of NAME ROLE SECRET")
        return cls(users)

    def user(self, authorization: str) -> User | None:
        """For `token=SECRET`, `Bearer SECRET`, and `Basic` with a name and that name's secret."""
        header = _HEADER.fullmatch(authorization)
        if header is None:
            return None
        name, secret = None, header["value"]
        if header["scheme"].lower().startswith("basic"):
            try:
                name, _, secret = base64.b64decode(secret, validate=True).decode().partition(":")
            except ValueError:
                return None
        # Digests have one length, and all are compared, so the time taken tells nothing.
        given = _digest(secret)
        found = [user for digest, user in self._users.items() if hmac.compare_digest(digest, given)]
        return found[0] if found and name in (None, found[0].name) else None


def _fault(words: list[str]) -> str | None:
    if len(words) != 3:
        return "expected NAME ROLE SECRET"
    name, role, secret = words
    if not _NAME.fullmatch(name):
        return "a name is up to 64 letters, digits and _.@-"
    if role not in tuple(Role):
        return f"the role must be {' or '.join(Role)}"
    if not _SECRET.fullmatch(secret):
        return f"a secret is {SHORTEST_SECRET} or more ASCII characters: try `openssl rand -hex 24`"
    return None


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()
