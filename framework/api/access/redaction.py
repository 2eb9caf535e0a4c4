"""Taking out of a reply or an event the secrets that are not its reader's."""

from types import GeneratorType
from typing import Any

from executor.protocol.redact import HIDDEN, masked
from framework.api.access.credentials import Role, User


def shown_to(user: User, body: Any) -> Any:
    return body if user.role is Role.ADMIN else without_secrets(body, user if user.teams else None)


def without_secrets(value: Any, but_of: User | None = None, key: str = "") -> Any:
    """A copy. It goes by the shape of the JSON, so that a new route or event cannot forget it.

    The apps and jobs that `but_of` administers are left whole, to be edited and sent back.
    """
    match value:
        case str():
            return masked(value)
        case dict() if key == "env":
            return {name: HIDDEN if isinstance(v, str) else v for name, v in value.items()}
        case {"key": _, "value": _} if key == "parameters":  # Docker's, and `env` is one of them
            return {**value, "value": HIDDEN}
        case dict() if but_of and (owner := _defined_by(value)):
            return value if but_of.administers(owner) else without_secrets(value)
        case dict():
            return {masked(name): without_secrets(v, but_of, name) for name, v in value.items()}
        case list() | tuple():
            return [without_secrets(item, but_of, key) for item in value]
        case GeneratorType():
            return (without_secrets(item, but_of, key) for item in value)
    return value


def _defined_by(value: dict[str, Any]) -> str | None:
    match value:
        case {"id": str(id), "versionInfo": dict()} | {"id": str(id), "run": dict()}:
            return id
        case {"jobId": str(id), "indexes": str()}:  # an array
            return id
    return None
