"""An HTTP server and an S3 server on loopback."""

import os
import re
import threading
from collections import Counter
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec


class Handler(SimpleHTTPRequestHandler):
    def do_HEAD(self):
        if not self._stays_silent():
            super().do_HEAD()

    def do_GET(self):
        server = self.server
        server.gets[self.path] += 1
        if self._stays_silent():
            return None
        if server.gets[self.path] <= server.failures.get(self.path, 0):
            return self.send_error(503)
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not (span and server.ranges):
            return super().do_GET()
        path, start = Path(self.translate_path(self.path)), int(span[1])
        with path.open("rb") as file:
            file.seek(start)
            content = file.read(int(span[2]) + 1 - start)
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {start}-{span[2]}/{path.stat().st_size}")
        self.send_header("Content-Length", len(content))
        self.end_headers()
        for part in server.parts(start, content):
            with server.counting:
                server.ranged_bytes += len(part)
            self.wfile.write(part)
        return None

    def copyfile(self, source, target):
        with self.server.counting:
            self.server.whole_bytes += len(content := source.read())
        target.write(content)

    def _stays_silent(self):
        if is_silent := self.command in self.server.silent_to:
            self.server.was_silent.set()
            self.server.closing.wait()
        return is_silent

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.gets, server.failures, server.ranges, server.ranged_bytes = Counter(), {}, True, 0
        server.whole_bytes, server.counting = 0, threading.Lock()
        server.parts = lambda start, content: [content]  # of a range, as they are to be sent
        server.silent_to = ()  # methods
        server.was_silent, server.closing = threading.Event(), threading.Event()
        server.handle_error = lambda *_: None  # clients hang up on answers that they don't want
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


@contextmanager
def moto(monkeypatch):
    """With one empty bucket, called bucket."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": "dummy",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    files = fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False)
    files.mkdir("bucket")
    yield files
    files.rm("bucket", recursive=True)
    files.clear_instance_cache()
    server.stop()
