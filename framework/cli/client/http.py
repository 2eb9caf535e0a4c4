"""Requests to the API. `requests` alone would take half of the time that a command has to start."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

import click

from executor.protocol.text import printable
from framework.cli.client.output import Failure
from framework.model.error_codes import ERROR_HEADER, ErrorCode

if TYPE_CHECKING:
    import ssl

DEFAULT_URL = "http://127.0.0.1:8080"
LOOPBACK = ("127.0.0.1", "::1", "localhost")
GIVE_TOKEN = "set FRAMEWORK_TOKEN, or name a file with --token-file"
OUTAGE = "the framework is not connected to its cluster, so what it knows may be old"
# In terms of commands and options. The API's own messages are Marathon's and Metronome's.
CURES: Mapping[str, str] = {
    ErrorCode.APP_EXISTS: "{message} To change it, use `framework app update`.",
    ErrorCode.GROUP_EXISTS: "This group already exists. To change it, use `framework app update`.",
    ErrorCode.JOB_EXISTS: "{message}. To change it, use `framework job update`.",
    ErrorCode.LOCKED: "the deployment {locks} is still under way: wait for it, or add --force",
    ErrorCode.ACTIVE_RUNS: "There are active job runs. Override with --force",
    ErrorCode.VERSION_WITH_CHANGES: "{message}. `framework app show --definition` leaves it out.",
}

Json = dict[str, Any]


class Refused(Failure):
    def __init__(self, status: int, body: Json, code: str) -> None:
        self.status, self.body = status, body
        message = body["message"]
        if status == 404 and "id" in body:  # Metronome's message does not say which
            message += f": {body['id']}"
        locks = ", ".join(each["id"] for each in body.get("deployments", ()))
        super().__init__(CURES.get(code, "{message}").format(message=message, locks=locks))


class NoAnswer(Failure):
    pass


class Answer(NamedTuple):
    data: bytes
    headers: Mapping[str, str]


class Client:
    def __init__(
        self, url: str, timeout: float = 60, token: str = "", ca_bundle: str | None = None
    ) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        if "@" in self.url:
            raise click.BadParameter(f"it must hold no password: {GIVE_TOKEN}", param_hint="--url")
        self._timeout, self._token, self._ca_bundle = timeout, token, ca_bundle
        self.tells_of_outage = False

    def get(self, path: str, **query: Any) -> Any:
        return self.call("GET", path, **query)

    def find(self, path: str, method: str = "GET", **query: Any) -> Any:
        """None if there is no such thing."""
        try:
            return self.call(method, path, **query)
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None

    def call(self, method: str, path: str, body: Any = None, source: str = "", **query: Any) -> Any:
        """A body of bytes goes as it is. Faults and warnings are told as being in `source`."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        answer = self.send(method, path, data, source, **query)
        return self._parsed(answer.data, 200) if answer.data else None

    def send(
        self, method: str, path: str, data: bytes | None = None, source: str = "", **query: Any
    ) -> Answer:
        status, answer = self._exchange(method, quote(path, errors="replace"), query, data)
        where = f"{source}: " if source else ""
        for warning in json.loads(answer.headers.get("Framework-Warnings", "[]")):
            click.echo(printable(f"warning: {where}{warning}"), err=True)
        if self.tells_of_outage and answer.headers.get("Framework-Connected") == "false":
            self.tells_of_outage = False
            click.echo(f"warning: {OUTAGE}", err=True)
        if status < 300:
            return answer
        if status == 401:  # Admin Router says so with a page
            cause = "does not know this token" if self._token else "needs a token"
            raise Failure(f"{self.url} {cause}: {GIVE_TOKEN}")
        body = self._parsed(answer.data, status)
        if not isinstance(body, dict) or not isinstance(body.get("message"), str):
            raise self._stranger(status)
        if "details" in body:
            body["message"] = where + body["message"].split(": ", 1)[-1]
        raise Refused(status, body, answer.headers.get(ERROR_HEADER, ""))

    def _exchange(
        self, method: str, path: str, query: Json, data: bytes | None
    ) -> tuple[int, Answer]:
        from http.client import HTTPException
        from ssl import SSLCertVerificationError
        from urllib import error, request

        given = {name: value for name, value in query.items() if value is not None}
        url = f"{self.url}{path}?{urlencode(given, doseq=True, errors='replace')}".removesuffix("?")
        headers = {"Accept": "application/json", "Content-Type": "application/json"}
        if self._token:
            headers["Authorization"] = f"token={self._token}"  # which Admin Router takes too
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("it must be like http://HOST:PORT")
            opener = request.OpenerDirector()  # a bare one: a redirect would turn a POST into a GET
            if parts.scheme == "http":
                opener.add_handler(request.HTTPHandler())
            else:
                opener.add_handler(request.HTTPSHandler(context=self._trust))
            if parts.hostname not in LOOPBACK:
                opener.add_handler(request.UnknownHandler())  # refuses a proxy of another kind
                opener.add_handler(request.ProxyHandler())
            asked = request.Request(url, data, headers, method=method)
            with opener.open(asked, timeout=self._timeout) as reply:
                return reply.status, Answer(reply.read(), reply.headers)
        except (OSError, HTTPException) as failure:
            cause = failure.reason if isinstance(failure, error.URLError) else failure
            if isinstance(cause, ConnectionRefusedError):
                advice = "start one with `framework run`, or name another with --url"
                raise NoAnswer(f"no framework listens at {self.url}: {advice}") from None
            if isinstance(cause, SSLCertVerificationError):
                doubt = cause.verify_message.rstrip(".")
                raise Failure(f"cannot trust {self.url}: {doubt}. See --ca-bundle") from None
            said = getattr(cause, "strerror", None) or cause
            raise NoAnswer(f"no answer from {self.url}: {said}") from None
        except ValueError as fault:
            raise click.BadParameter(f"{self.url}: {fault}", param_hint="--url") from None

    @cached_property
    def _trust(self) -> "ssl.SSLContext":
        import ssl

        try:
            return ssl.create_default_context(cafile=self._ca_bundle)
        except OSError:
            message = f"{self._ca_bundle} is not a file of PEM certificates"
            raise click.BadParameter(message, param_hint="--ca-bundle") from None

    def _parsed(self, data: bytes, status: int) -> Any:
        try:
            return json.loads(data)
        except ValueError:
            raise self._stranger(status) from None

    def _stranger(self, status: int) -> Failure:
        return Failure(
            f"{self.url} does not answer as a framework does (HTTP {status}): check --url"
        )
