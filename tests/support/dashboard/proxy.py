"""A reverse proxy that serves the framework below a path, as Admin Router does."""

import threading
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

PREFIX = "/service/gpu"


class Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        if self.server.is_down or not self.path.startswith(f"{PREFIX}/"):
            return self.send_error(502)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
        with closing(HTTPConnection(self.server.target)) as far, suppress(OSError, HTTPException):
            far.request(self.command, self.path.removeprefix(PREFIX), body, dict(self.headers))
            reply = far.getresponse()
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name not in ("Transfer-Encoding", "Connection"):
                    self.send_header(name, value)
            self.end_headers()
            while piece := reply.read1():
                self.wfile.write(piece)
        return None

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

    def log_message(self, *arguments):
        pass


@contextmanager
def prefixed(url):
    """Yields the server, which has `url` and can be set `is_down`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Forwarder) as server:
        server.target, server.is_down = urlsplit(url).netloc, False
        server.url = f"http://127.0.0.1:{server.server_port}{PREFIX}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
