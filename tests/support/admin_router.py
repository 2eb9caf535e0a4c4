"""A mock of DC/OS's front door, on loopback: TLS, its login service, and its path prefixes."""

import asyncio
import json
import secrets
import ssl
import threading
import time
from base64 import urlsafe_b64decode
from contextlib import suppress

import aiohttp
import jwt
import trustme
from aiohttp import web
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

LOGIN = "/acs/api/v1/auth/login"
UID = "gpu-account"


def new_key():
    key = rsa.generate_private_key(65537, 2048)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key, key.private_bytes(*form, serialization.NoEncryption()).decode()


class AdminRouter:
    def __init__(self, folder, mesos=None):
        self.token_life = 3600
        self.tokens = {}  # that it honours, and until when
        self.logins = self.refusals = 0
        self.paths = set()
        self.is_login_down = False
        self._mesos = mesos
        self._key, pem = new_key()
        authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        self.ca_bundle, self.account = folder / "ca.pem", folder / "account.json"
        authority.cert_pem.write_to_path(self.ca_bundle)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.url = self._do(self._start(tls))
        secret = {"uid": UID, "private_key": pem, "login_endpoint": self.url + LOGIN}
        self.account.write_text(json.dumps({"scheme": "RS256", **secret}))

    def _do(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self, tls):
        application = web.Application()
        application.router.add_post(LOGIN, self._log_in)
        application.router.add_route("*", "/{path:.*}", self._pass_on)
        self._runner = web.AppRunner(application, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        return f"https://127.0.0.1:{self._runner.addresses[0][1]}"

    def close(self):
        self._do(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def issue(self):
        expiry = time.time() + self.token_life
        token = jwt.encode({"exp": expiry}, secrets.token_bytes(32))
        self.tokens[f"token={token}"] = expiry
        return token

    async def _log_in(self, request):
        """The proof is checked by hand, not by the library that made it."""
        if self.is_login_down:
            raise web.HTTPBadGateway
        body = await request.json()
        head, claims, signature = (urlsafe_b64decode(p + "==") for p in body["token"].split("."))
        signed = body["token"].rpartition(".")[0].encode()
        try:
            self._key.public_key().verify(signature, signed, padding.PKCS1v15(), hashes.SHA256())
        except InvalidSignature:
            raise web.HTTPUnauthorized(text="Invalid credentials") from None
        claims = json.loads(claims)
        assert json.loads(head)["alg"] == "RS256" and claims["uid"] == body["uid"] == UID
        assert 0 < claims["exp"] - time.time() <= 300
        self.logins += 1
        return web.json_response({"token": self.issue()})

    def _upstream(self, path):
        match path.split("/", 3)[1:]:
            case ["mesos", *rest]:
                return f"http://{self._mesos.address}/{'/'.join(rest)}"
            case ["agent", id, rest]:
                agents = self._mesos.ask("GET_AGENTS")["agents"]
                pids = {each["agent_info"]["id"]["value"]: each["pid"] for each in agents}
                return f"http://{pids[id].partition('@')[2]}/{rest}"
            case ["service", name, rest]:
                infos = (each["framework_info"] for each in self._mesos.frameworks())
                return next(f"{i['webui_url']}/{rest}" for i in infos if i["name"] == name)
        raise web.HTTPNotFound

    async def _pass_on(self, request):
        if self.tokens.get(request.headers.get("Authorization"), 0) < time.time():
            self.refusals += 1
            raise web.HTTPUnauthorized
        self.paths.add(request.path)
        url, body = self._upstream(request.raw_path), await request.read()
        as_it_is = {"headers": request.headers, "data": body, "auto_decompress": False}
        async with aiohttp.request(request.method, url, **as_it_is) as reply:
            response = web.StreamResponse(status=reply.status, headers=reply.headers)
            with suppress(aiohttp.ClientError, ConnectionError):
                await response.prepare(request)
                async for data in reply.content.iter_any():
                    await response.write(data)
            return response
