"""The default state of each master and framework name, however the master is spelt.

A file is named after the spelling that first used it. A later spelling gets a link to it.
"""

import os
import re
import socket
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

DEFAULT_NAME = "framework"
EMBEDDED = "embedded"


def path_of(master: str, name: str) -> Path:
    home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    master = master.rpartition("://")[2].rpartition("@")[2].rstrip("/")
    return home / "framework" / (_as_name(master) + _ending(name))


def find(master: str, name: str, registered: Callable[[], Collection[str]]) -> Path:
    """`registered` asks the master for the ids of its frameworks of this name."""
    path = path_of(master, name)
    if not path.exists() and (known := _under_another_spelling(master, name, registered)):
        path.unlink(missing_ok=True)  # a link to a state that was removed
        with suppress(OSError):  # with the link, it is found while the master is away too
            path.symlink_to(known.name)
        return known
    return path.with_name(path.readlink().name) if _is_our_link(path) else path


def besides(path: Path) -> list[Path]:
    """The other default states, each once."""
    others = set(path.parent.glob("*.db")) - {path}
    return sorted(each for each in others if not _is_our_link(each))


def _is_our_link(path: Path) -> bool:
    return path.is_symlink() and len(path.readlink().parts) == 1


def _under_another_spelling(
    master: str, name: str, registered: Callable[[], Collection[str]]
) -> Path | None:
    own, ending = path_of(master, name), _ending(name)
    files = set(own.parent.glob(f"*{ending}")) - {path_of(EMBEDDED, name)}
    others = [each for each in files if not each.is_symlink()]
    others.sort(key=lambda each: each.stat().st_mtime, reverse=True)
    ids = registered() if others else ()
    for each in others if ids else ():
        if _framework_id(each) in ids:
            return each
    # The master may be away, or have restarted. Over TLS, one address may serve several names.
    if others and not master.startswith(("https://", "zk://")):
        ours = _endpoints(own.name.removesuffix(ending))
        return next((e for e in others if ours & _endpoints(e.name.removesuffix(ending))), None)
    return None


def _framework_id(path: Path) -> str | None:
    from framework.scheduling.state.view import FRAMEWORK_ID
    from framework.store import sqlite
    from framework.store.rows import StoreError

    with suppress(StoreError):
        for table, key, value in sqlite.peek(path):
            if (table, key) == ("facts", FRAMEWORK_ID):
                return value.strip('"')
    return None


def _endpoints(spelling: str) -> set[tuple[str, int]]:
    """The addresses of HOST or HOST:PORT, as a file's name spells it."""
    from framework.clusters.mesos.master import DEFAULT_PORT

    parts = re.fullmatch(r"(?:_(?P<v6>\w+)_|(?P<host>[^_]+))(?:_(?P<port>[0-9]{1,5}))?", spelling)
    if parts is None:
        return set()
    host, port = parts["host"] or parts["v6"].replace("_", ":"), int(parts["port"] or DEFAULT_PORT)
    try:
        return {(str(address[0]), port) for *_, address in socket.getaddrinfo(host, None)}
    except (OSError, UnicodeError):
        return set()


def _ending(name: str) -> str:
    return ".db" if name == DEFAULT_NAME else f"-{_as_name(name)}.db"


def _as_name(text: str) -> str:
    return re.sub(r"[^\w.-]", "_", text)
