"""Which cluster and which state, and how to open them.

Commands that need neither import this too, so each is imported only where it is used.
"""

import getpass
import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import field, frozen

from executor.protocol.text import NotTextError, decoded
from framework.daemon import state_files

if TYPE_CHECKING:
    from executor.gpus.declaration import Gpus
    from framework.clusters.cluster import Cluster
    from framework.clusters.mesos.master import MasterAccess
    from framework.store.rows import Row, Store
    from framework.store.session import Address, Session

SESSION_TIMEOUT = 10.0
PRIVATE_FAILOVER_TIMEOUT = 60.0  # seconds; enough to reconnect, and nobody else could take over
GPU_NODE_SHARE = 0.5
ISOLATION = {"auto": None, "on": True, "off": False}


class SecretFileError(Exception):
    """One line that names the file and its fault."""


def _secret_in(file: Path) -> str:
    try:
        secret = decoded(file.read_bytes()).strip()
    except NotTextError as error:
        raise SecretFileError(f"{file}: {error}") from None
    if not secret or not secret.isprintable():
        wanted = "one line of text, with no invisible characters"
        raise SecretFileError(f"{file} must hold {wanted}")
    return secret


@frozen
class Backend:
    master: str | None = field(repr=False)
    state: str | None = field(repr=False)
    name: str
    role: str
    principal: str | None
    secret_file: Path | None
    dcos_token_file: Path | None
    ca_bundle: Path | None
    service_account: Path | None = None
    zk_session_timeout: float = SESSION_TIMEOUT
    user: str | None = None
    executor_command: str = "framework-executor"
    executor_uri: str | None = None
    gpu_isolation: str = "auto"
    declared: "Gpus | None" = None
    pool: str | None = None
    cpus: float | None = None
    mem: float | None = None
    gpu_node_share: float | None = None
    is_private: bool = False  # its state goes with this process
    is_shared: bool = False  # others than its owner may submit work

    @property
    def shared(self) -> "Address | None":
        """Where in ZooKeeper the state is, if it is not a file."""
        if not self.state or not re.match(r"\w+://", self.state):
            return None
        from framework.store.session import Address

        return Address.of(self.state)

    @property
    def where(self) -> str:
        return str(self.shared or self.state_path())

    def session(self) -> "Session":
        from framework.store.session import Session

        assert self.shared
        return Session(self.shared, self.zk_session_timeout)

    @contextmanager
    def opened_store(self, path: Path | None = None) -> Iterator["Store"]:
        """For this process alone. `path` stands in for the default file."""
        from framework.store import election, sqlite, zookeeper

        if self.shared:
            with closing(self.session()) as session:
                yield zookeeper.take(election.Election(session))
        else:
            with closing(sqlite.SqliteStore(path or self.state_path())) as store:
                yield store

    def peek(self) -> "list[Row]":
        from framework.store import sqlite, zookeeper

        if not self.shared:
            return sqlite.peek(self.state_path())
        with closing(self.session()) as session:
            return zookeeper.peek(session)

    def state_path(self) -> Path:
        """By default, one file for each master and framework name. Sandboxes go beside it."""
        if self.state and not self.shared:
            return Path(self.state).absolute()
        if self.state or not self.master or self.is_private:
            return state_files.path_of(self.state or self.master or state_files.EMBEDDED, self.name)
        return state_files.find(self.master, self.name, self._registered)

    def _registered(self) -> list[str]:
        from framework.clusters.mesos.master import Master

        assert self.master
        master = Master(self.access(self.master))
        return [each["framework_info"]["id"]["value"] for each in master.frameworks(self.name)]

    def cluster(
        self, state_path: Path, url: str | None = None, fence: Callable[[], None] | None = None
    ) -> "Cluster":
        return self._mesos(self.master, url, fence) if self.master else self._embedded(state_path)

    def access(self, master: str) -> "MasterAccess":
        from framework.clusters.mesos.login import ServiceAccount
        from framework.clusters.mesos.master import MasterAccess

        secret = _secret_in(self.secret_file) if self.secret_file else None
        account = ServiceAccount.read(self.service_account) if self.service_account else None
        principal = self.principal or (account.uid if account else None)
        return MasterAccess(
            master, principal, secret, self.dcos_token_file, self.ca_bundle, account
        )

    def _mesos(self, master: str, url: str | None, fence: Callable[[], None] | None) -> "Cluster":
        from framework.clusters.launching import OurExecutor
        from framework.clusters.mesos.cluster import Identity, MesosCluster
        from framework.clusters.mesos.driver import FAILOVER_TIMEOUT

        executor = OurExecutor(self.executor_command, self.executor_uri)
        identity = Identity(
            self.name,
            self.role,
            self.user or getpass.getuser(),
            executor,
            PRIVATE_FAILOVER_TIMEOUT if self.is_private else FAILOVER_TIMEOUT,
            gpu_isolation=ISOLATION[self.gpu_isolation],
            url=url,
        )
        return MesosCluster(self.access(master), identity, fence)

    def _embedded(self, state_path: Path) -> "Cluster":
        from executor.gpus.declaration import disagreements, in_force
        from executor.gpus.discovery import take_inventory
        from framework.clusters.local import environment, machine
        from framework.clusters.local.cluster import LocalCluster

        sandboxes = state_path.with_name(f"{state_path.name}.sandboxes")
        sandboxes.mkdir(mode=0o700, parents=True, exist_ok=True)
        whole = machine.measure(sandboxes, self.cpus, self.mem)
        inventory = take_inventory(os.environ)
        for line in disagreements(self.declared, inventory) if self.declared else ():
            logging.getLogger("framework").warning("%s", line)
        gpus, share = in_force(self.declared, inventory), self.gpu_node_share or GPU_NODE_SHARE
        shares = machine.divide(whole, gpus, self.pool, share)
        variables = environment.withheld() if self.is_shared else environment.inherited()
        return LocalCluster(shares, sandboxes, self.role, inventory, variables)
