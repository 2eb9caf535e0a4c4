"""Who there is, and who an Authorization header says is asking."""

import base64
import hashlib
import hmac
import re
import shlex
from enum import StrEnum

from attrs import evolve, field, frozen

from executor.protocol.locations import is_url
from framework.api.access.privileges import Kind, Privilege
from framework.definitions.common import DOTTED_NAME
from framework.model.teams import team_of

SHORTEST_SECRET = 16  # too long to guess, so nobody need be locked out for trying

_NAME = re.compile(r"[A-Za-z0-9_.@-]{1,64}")
_TEAM = rf"/{DOTTED_NAME}/?"
_ROLE = re.compile(rf"reader|admin(:{_TEAM}(,{_TEAM})*)?")
_SECRET = re.compile(rf"[!-~]{{{SHORTEST_SECRET},}}")
_HEADER = re.compile(r"(?P<scheme>token=|bearer +|basic +)(?P<value>[!-~]+)", re.I | re.ASCII)


class Role(StrEnum):
    ADMIN = "admin"
    READER = "reader"


@frozen
class Allowance:
    team: str
    privilege: Privilege


@frozen
class User:
    """The admin of a team is a reader with `teams`, so that a check of the role errs safely."""

    name: str | None  # None where no credentials are asked for
    role: Role
    is_local: bool = False  # a user of this machine, known by the connection and not by a secret
    teams: frozenset[str] = frozenset()
    allowances: tuple[Allowance, ...] = field(default=(), eq=False, repr=False)

    @property
    def full_role(self) -> str:
        """As the file has it."""
        groups = ",".join(f"/{team}" for team in sorted(self.teams))
        return f"{Role.ADMIN}:{groups}" if groups else self.role

    def administers(self, owner: str) -> bool:
        """`owner` is an app's id, a job's id or a run's key."""
        return self.role is Role.ADMIN or team_of(owner) in self.teams

    def administers_group(self, group_id: str) -> bool:
        return self.role is Role.ADMIN or group_id.split("/")[1] in self.teams

    def allowed(self, team: str) -> list[Privilege]:
        return [each.privilege for each in self.allowances if each.team == team]


@frozen
class Credentials:
    _users: dict[bytes, User] = field(repr=False)  # by the digest of each one's secret

    @classmethod
    def parse(cls, text: str) -> "Credentials":
        """Lines of `NAME ROLE SECRET` and of `allow /TEAM KIND VALUE`.

        Raises ValueError, which quotes nothing of the text.
        """
        users: dict[bytes, User] = {}
        allowances: dict[Allowance, int] = {}  # each with its line's number
        for number, line in enumerate(text.splitlines(), 1):
            words = line.split()
            try:
                if not words or words[0].startswith("#"):
                    continue
                if words[0].lower() == "allow" and not _ROLE.fullmatch("".join(words[1:2])):
                    allowances[_allowance(line)] = number
                    continue
                user = _user(words)
                if _digest(words[2]) in users:
                    raise ValueError("an earlier line has the same secret")
                users[_digest(words[2])] = user
            except ValueError as fault:
                raise ValueError(f"line {number}: {fault}") from None
        if not users:
            raise ValueError("it names nobody: add a line of NAME ROLE SECRET")
        teams = {team for user in users.values() for team in user.teams}
        for allowance, number in allowances.items():
            if allowance.team not in teams:
                raise ValueError(f"line {number}: no line makes anyone an admin of that team")
        return cls({key: evolve(user, allowances=tuple(allowances)) for key, user in users.items()})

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


def _user(words: list[str]) -> User:
    if len(words) != 3:
        raise ValueError("expected NAME ROLE SECRET")
    name, role, secret = words
    if not _NAME.fullmatch(name):
        raise ValueError("a name is up to 64 letters, digits and _.@-")
    if not _ROLE.fullmatch(role):
        raise ValueError("the role must be admin or reader, or admin:/TEAM for a top-level group")
    if not _SECRET.fullmatch(secret):
        advice = "try `openssl rand -hex 24`"
        raise ValueError(f"a secret is {SHORTEST_SECRET} or more ASCII characters: {advice}")
    if groups := role.partition(":")[2]:
        return User(name, Role.READER, teams=frozenset(g.strip("/") for g in groups.split(",")))
    return User(name, Role(role))


def _allowance(line: str) -> Allowance:
    words = shlex.split(line)[1:]
    if len(words) not in (2, 3) or not re.fullmatch(_TEAM, words[0]):
        raise ValueError("expected allow /TEAM KIND VALUE, with a value that has spaces in quotes")
    group, word, value = [*words, ""][:3]
    if word not in tuple(Kind):
        raise ValueError(f"what is allowed must be one of {', '.join(Kind)}")
    kind = Kind(word)
    if bool(value) == (kind is Kind.PRIVILEGED):
        raise ValueError(f"{kind} takes {'no' if value else 'a'} value")
    if kind is Kind.OUTPUT and not (value.startswith("/") or is_url(value)):
        raise ValueError("an output is an absolute path or a URL")
    if kind in (Kind.OUTPUT, Kind.VOLUME, Kind.READ_ONLY_VOLUME) and "*" in value:
        raise ValueError("a path is taken as it is written, and * matches nothing")
    return Allowance(group.strip("/"), Privilege(kind, value))


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()
