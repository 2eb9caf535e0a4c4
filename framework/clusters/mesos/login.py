"""DC/OS's tokens: one kept in a file, or one that a service account logs in for."""

import json
import math
import threading
import time
from http import HTTPStatus
from pathlib import Path
from typing import Any

import requests
from attrs import field, frozen

from executor.protocol.mesos.transport import (
    RefusedError,
    UnreachableError,
    new_session,
    post,
    root_cause,
)
from executor.protocol.text import NotTextError, decoded
from framework.clusters.cluster import ClusterError

PROOF_LASTS = 300  # seconds
DENIALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
RENEW_AFTER = 0.8  # of a token's life


@frozen
class ServiceAccount:
    uid: str
    login_endpoint: str
    private_key: str = field(repr=False)

    @classmethod
    def read(cls, path: Path) -> "ServiceAccount":
        """The JSON that `dcos security secrets create-sa-secret` stores."""
        import jwt

        wanted = f"{path} must be JSON with uid, login_endpoint and private_key"
        try:
            secret = dict(json.loads(path.read_bytes()))
        except json.JSONDecodeError as error:
            raise ClusterError(f"{wanted}: {error}") from None
        except (ValueError, TypeError, RecursionError):
            raise ClusterError(wanted) from None
        keys = ("uid", "login_endpoint", "private_key")
        if missing := [
            key for key in keys if not secret.get(key) or not isinstance(secret[key], str)
        ]:
            raise ClusterError(f"{wanted}: it has no text under {missing[0]}")
        account = cls(*(secret[key].strip() for key in keys))
        try:
            account.proof()
        except (jwt.PyJWTError, ValueError, TypeError, AttributeError):
            raise ClusterError(f"the private_key in {path} is not an RSA key in PEM") from None
        return account

    def proof(self) -> str:
        import jwt

        claims = {"uid": self.uid, "exp": int(time.time()) + PROOF_LASTS}
        return jwt.encode(claims, self.private_key, algorithm="RS256")


class Login(requests.auth.AuthBase):
    """Logs in when first used, before the token expires, and when it is refused all the same."""

    def __init__(self, account: ServiceAccount, verify: str | bool) -> None:
        self._account = account
        self._verify = verify
        self._logging_in = threading.Lock()
        self._header = ""
        self._renew_at = 0.0

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = self._current()
        request.register_hook("response", self._again_if_refused)  # type: ignore[no-untyped-call]
        return request

    def _again_if_refused(self, response: requests.Response, **options: Any) -> requests.Response:
        if response.status_code != HTTPStatus.UNAUTHORIZED:
            return response
        response.close()
        request = response.request.copy()
        request.headers["Authorization"] = self._current(request.headers["Authorization"])
        return response.connection.send(request, **options)

    def _current(self, refused: object = None) -> str:
        with self._logging_in:
            if self._header == refused or time.time() >= self._renew_at:
                token = self._log_in()
                self._header, self._renew_at = f"token={token}", _renewal_time(token)
            return self._header

    def _log_in(self) -> str:
        """Raises `RefusedError` or `UnreachableError`, as the call that needs the token would."""
        account = self._account
        body = {"uid": account.uid, "token": account.proof()}
        failed = f"cannot log in as {account.uid} at {account.login_endpoint}"
        try:
            with new_session() as session:
                reply = post(session, account.login_endpoint, body, verify=self._verify)
            return str(reply.json()["token"])
        except (ValueError, LookupError, TypeError):
            raise UnreachableError(f"{failed}: the reply holds no token") from None
        except (UnreachableError, RefusedError) as error:
            if isinstance(error, RefusedError) and error.status in DENIALS:
                error.args = (f"{failed}: {error}",)
                raise
            raise UnreachableError(f"{failed}: {error}") from None


def _renewal_time(token: str) -> float:
    """Only its issuer need trust a token. One that tells no expiry is used until it is refused."""
    import jwt

    now = time.time()
    try:
        life = float(jwt.decode(token, options={"verify_signature": False})["exp"]) - now
    except (jwt.PyJWTError, LookupError, TypeError, ValueError):
        return math.inf
    return now + life * RENEW_AFTER if life > 0 else math.inf


@frozen
class TokenFile(requests.auth.AuthBase):
    """Read for each call, so that another program can renew it."""

    path: Path

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        try:
            words = decoded(self.path.read_bytes()).split()
        except OSError as error:
            raise UnreachableError(f"cannot read {self.path}: {root_cause(error)}") from None
        except NotTextError as error:
            raise UnreachableError(f"cannot read {self.path}: {error}") from None
        if len(words) != 1 or not words[0].isascii():
            raise UnreachableError(f"{self.path} must hold one token")
        request.headers["Authorization"] = f"token={words[0]}"
        return request
