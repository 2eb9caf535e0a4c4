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
    def do_GET(self):
        server = self.server
        server.gets[self.path] += 1
        if server.gets[self.path] <= server.failures.get(self.path, 0):
            return self.send_error(503)
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not (span and server.ranges):
            return super().do_GET()
        whole = Path(self.translate_path(self.path)).read_bytes()
        content = whole[int(span[1]) : int(span[2]) + 1]
        server.ranged_bytes += len(content)
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {span[1]}-{span[2]}/{len(whole)}")
        self.send_header("Content-Length", len(content))
        self.end_headers()
        return self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.gets, server.failures, server.ranges, server.ranged_bytes = Counter(), {}, True, 0
        server.handle_error = lambda *_: None  # clients hang up on answers that they don't want
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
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
