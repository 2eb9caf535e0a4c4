"""TLS to a Mesos master or agent. The certificate is always checked."""

import ssl
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import requests
from requests.adapters import HTTPAdapter

# Those of Mesos's defaults that are not broken. Python leaves them out, for their SHA-1.
MESOS_CIPHERS = ("DHE-RSA-AES256-SHA", "DHE-RSA-AES128-SHA", "AES256-SHA", "AES128-SHA")
WRONG_NAME = (62, 64)  # OpenSSL's codes for a certificate of another host, or address


class MesosAdapter(HTTPAdapter):
    """Mesos gives out addresses, where a certificate may have only names: those are `aliases`."""

    def __init__(self, aliases: Sequence[str] = ()) -> None:
        self._names: list[str | None] = [None, *aliases]
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        stronger = [cipher["name"] for cipher in self.context.get_ciphers()]
        self.context.set_ciphers(":".join([*stronger, *MESOS_CIPHERS]))
        super().__init__()

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        super().init_poolmanager(*args, ssl_context=self.context, **options)

    def send(self, *args: Any, **options: Any) -> requests.Response:
        for _ in self._names[1:]:
            try:
                return super().send(*args, **options)
            except requests.exceptions.SSLError as error:
                if getattr(certificate_fault(error), "verify_code", None) not in WRONG_NAME:
                    raise
                self._names.append(self._names.pop(0))
                self.poolmanager.connection_pool_kw["server_hostname"] = self._names[0]
        return super().send(*args, **options)


def certificate_fault(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error


def libprocess_settings(environment: Mapping[str, str]) -> dict[str, str]:
    """Mesos's own TLS variables, without their prefix. It still reads the older, shorter one."""
    return {
        name.removeprefix(prefix): value
        for prefix in ("SSL_", "LIBPROCESS_SSL_")
        for name, value in environment.items()
        if name.startswith(prefix) and value
    }


def set_up_for_executor(
    session: requests.Session, settings: Mapping[str, str], aliases: Sequence[str]
) -> None:
    """With no authority named, the executor's own certificate may be the agent's too."""
    adapter = MesosAdapter(aliases)
    session.mount("https://", adapter)
    file, folder, own = (settings.get(name) for name in ("CA_FILE", "CA_DIR", "CERT_FILE"))
    if authority := file or folder:
        adapter.context.load_verify_locations(file, folder)
        session.verify = authority
    else:
        adapter.context.load_default_certs()
    if own:
        with suppress(OSError):  # this user or image may lack the files, and the agent not ask
            if not authority:
                adapter.context.load_verify_locations(own)
            adapter.context.load_cert_chain(own, settings.get("KEY_FILE"), password="")
