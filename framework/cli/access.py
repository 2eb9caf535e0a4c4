"""The options of `framework run` that say who may use the API."""

import logging
import socket
import stat
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from executor.protocol.text import decoded
from framework.cli.options import A_FILE, option, together

if TYPE_CHECKING:
    import ssl

    from framework.api.access.admission import Access
    from framework.api.access.credentials import Credentials

log = logging.getLogger("framework")

api_options = together(
    option("--credentials", type=A_FILE, help="Who may use the API: lines of NAME ROLE SECRET."),
    option("--no-auth", is_flag=True, help="Make everyone who reaches the API an admin."),
    option(
        "--allowed-host",
        multiple=True,
        metavar="NAME",
        help="A name by which the API is reached, if it has no --credentials. May repeat.",
    ),
    option("--tls-cert", type=A_FILE, help="Serve HTTPS with this PEM certificate chain."),
    option("--tls-key", type=A_FILE, help="Its private key, if that is in another file."),
)


def take_access(options: dict[str, Any], host: str, *names: str) -> "Access":
    """Removes its own from `options`. `host` is where the API is to listen, under `names` too."""
    from executor.protocol.redact import masked
    from framework.api.access.admission import Access, is_loopback

    file, is_open = options.pop("credentials"), options.pop("no_auth")
    if file and is_open:
        raise click.UsageError("--credentials and --no-auth contradict each other")
    if not (file or is_open or is_loopback(host)):
        raise click.UsageError(
            f"whoever can reach {host} could run commands on the cluster: "
            "give --credentials FILE, or --no-auth if something else keeps strangers out"
        )
    access = Access(
        _credentials(file) if file else None,
        (host, socket.gethostname(), *names, *options.pop("allowed_host")),
        _tls(options.pop("tls_cert"), options.pop("tls_key")),
        is_open,
    )
    if file and not (access.tls or is_loopback(host)):
        log.warning("without --tls-cert, credentials cross the network in the clear")
    if exposed := next((masked(word) for word in sys.argv if masked(word) != word), None):
        log.warning(
            "any user of this machine can read %s in full: set FRAMEWORK_<OPTION> instead", exposed
        )
    return access


def _credentials(file: Path) -> "Credentials":
    from framework.api.access.credentials import Credentials

    try:
        credentials = Credentials.parse(decoded(file.read_bytes()))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise click.BadParameter(f"{file}: {cause}", param_hint="--credentials") from None
    if file.stat().st_mode & (stat.S_IROTH | stat.S_IWOTH):
        log.warning("%s is open to every user of this machine: chmod 600 it", file)
    return credentials


def _tls(certificate: Path | None, key: Path | None) -> "ssl.SSLContext | None":
    import ssl

    def no_password() -> NoReturn:  # OpenSSL would wait for one on the terminal
        raise click.BadParameter("the key is encrypted: give it plain", param_hint="--tls-key")

    if certificate is None:
        if key:
            raise click.UsageError("--tls-key needs --tls-cert")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)  # TLS 1.2 and later
    try:
        context.load_cert_chain(certificate, key, no_password)
    except OSError as error:
        reason = (getattr(error, "reason", None) or "").lower().replace("_", " ")
        message = f"{certificate}: {reason or 'not a PEM certificate with its private key'}"
        raise click.BadParameter(message, param_hint="--tls-cert") from None
    return context
