"""The options that say which cluster and which state, as `run` and `teardown` share them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from framework.cli.client.output import Failure
from framework.cli.options import A_FILE, option, together
from framework.daemon.backend import SESSION_TIMEOUT, Backend, SecretFileError
from framework.daemon.state_files import DEFAULT_NAME

if TYPE_CHECKING:
    from framework.clusters.mesos.master import MasterAccess

AN_AMOUNT = click.FloatRange(min=0.001)

access_options = together(
    option("--principal", metavar="NAME", help="Who the framework is to the master."),
    option("--secret-file", type=A_FILE, help="Holds the principal's secret."),
    # Not --token-file: FRAMEWORK_TOKEN_FILE names the clients' secret, which no master may get.
    option("--dcos-token-file", type=A_FILE, help="Holds a DC/OS token. Read for every call."),
    option("--service-account", type=A_FILE, help="Holds a DC/OS service account's secret."),
    option("--ca-bundle", type=A_FILE, help="Certificates that vouch for an https master."),
)
backend_options = together(
    option("--state", metavar="PATH|zk://...", help="A SQLite file, or a path in ZooKeeper."),
    option(
        "--zk-session-timeout",
        type=click.FloatRange(1, 600),
        default=SESSION_TIMEOUT,
        show_default=True,
        metavar="SECONDS",
        help="How long a silent leader keeps the lead.",
    ),
    option("--master", metavar="HOST:PORT|URL|zk://...", help="Use Mesos, not this machine alone."),
    option("--name", default=DEFAULT_NAME, show_default=True, help="The framework's name."),
    option("--role", default="*", show_default=True, help="The framework's Mesos role."),
    access_options,
)


def pool_name(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    from executor.gpus.declaration import as_text

    if name and as_text(name) != name:
        raise click.BadParameter("like a Mesos attribute, it may hold letters, digits and _/.-")
    return name


@contextmanager
def blaming_the_secret_file() -> Iterator[None]:
    """It is read only when the master is called."""
    try:
        yield
    except SecretFileError as error:
        raise click.BadParameter(str(error), param_hint="--secret-file") from None


@contextmanager
def one_line_errors() -> Iterator[None]:
    from framework.daemon.hosting import EXPECTED

    try:
        with blaming_the_secret_file():
            yield
    except BrokenPipeError:
        raise
    except EXPECTED as error:
        raise Failure(str(error)) from None


def access_to_master(options: dict[str, Any]) -> "MasterAccess":
    """For a command that only looks at a cluster, and so takes `access_options` alone."""
    from framework.clusters.cluster import ClusterError

    backend = read_backend({**options, "state": None, "name": DEFAULT_NAME, "role": "*"})
    try:
        with blaming_the_secret_file():
            return backend.access(options["master"])
    except (ClusterError, OSError) as error:
        raise Failure(str(error)) from None


def read_backend(options: dict[str, Any]) -> Backend:
    from framework.clusters.mesos.master import check_address

    backend = Backend(**options)
    try:
        if backend.master is not None:
            check_address(backend.master)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--master") from None
    try:
        _ = backend.shared
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--state") from None
    logins = backend.secret_file, backend.dcos_token_file, backend.service_account
    if sum(map(bool, logins)) > 1:
        raise click.UsageError("give one of --secret-file, --dcos-token-file and --service-account")
    if backend.secret_file and not backend.principal:
        raise click.UsageError("--secret-file needs --principal")
    if backend.master and (backend.cpus or backend.mem):
        raise click.UsageError("--cpus and --mem are for this machine, not for --master")
    if backend.master and backend.gpu_node_share:
        raise click.UsageError("--gpu-node-share is for this machine, not for --master")
    if backend.master and backend.pool:
        raise click.UsageError("--pool is for this machine: give agents the attribute `pool`")
    if not backend.master and backend.user:
        raise click.UsageError("--user is for --master: on this machine, tasks run as you")
    if not backend.master and backend.gpu_isolation == "on":
        raise click.UsageError("--gpu-isolation on is for --master: only Mesos isolates GPUs")
    return backend
