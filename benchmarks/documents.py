"""How long the largest documents within the limits hold up /ping, and other requests.

    python benchmarks/documents.py [NAME]...

Each document goes to a fresh `framework run`, while one client asks for /ping and another for
/v2/leader, which the scheduler's loop answers, every 10 ms.
"""

import http.client
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

TARGET = 0.25


def app(id: str, **fields: Any) -> dict[str, Any]:
    return {"id": id, "cmd": "sleep 600", "cpus": 9999, **fields}  # so that none ever starts


def group(apps: list[Any], **fields: Any) -> dict[str, Any]:
    return {"id": "g", "apps": apps, **fields}


def expression(number: int) -> list[str]:
    return ["hostname", "LIKE", "|".join(f"gpu-{number}-{n}" for n in range(1000))]


THOUSAND = [app(f"b{n}") for n in range(1000)]
DOCUMENTS: dict[str, Callable[[], Any]] = {
    "apps": lambda: group([app(f"a{n}") for n in range(9990)]),
    "dependencies": lambda: group(
        [app(f"a{n}", dependencies=["/g/b"]) for n in range(4990)],
        groups=[{"id": "b", "apps": [app(f"b{n}") for n in range(4990)]}],
    ),
    "named-dependencies": lambda: group(
        [app(f"a{n}", dependencies=[each["id"] for each in THOUSAND[:900]]) for n in range(1000)]
        + THOUSAND
    ),
    "variables": lambda: group(
        [app(f"a{n}", env={f"K{k}": "x" * 50 for k in range(4500)}) for n in range(100)]
    ),
    "text": lambda: group([app(f"a{n}", env={"A": "é\n" * 120_000}) for n in range(32)]),
    "expressions": lambda: group([app(f"a{n}", constraints=[expression(n)]) for n in range(500)]),
    "objects": lambda: group([], unknown=[{}] * 660_000),
    "lists": lambda: group([], unknown=[[]] * 660_000),
    "one-string": lambda: group([], unknown="\n" * 16_000_000),
    "strings": lambda: group([], unknown=["x" * 28] * 990_000),
}


def ask(port: int, method: str, path: str, body: bytes | None = None) -> tuple[int, float]:
    began = time.monotonic()
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=600)
    connection.request(method, path, body)
    with connection.getresponse() as reply:
        reply.read()
    connection.close()
    return reply.status, time.monotonic() - began


def longest_wait(port: int, path: str, done: threading.Event) -> float:
    waits = [0.0]
    while not done.wait(0.01):
        status, took = ask(port, "GET", path)
        assert status == 200, f"{path} got {status}"
        waits.append(took)
    return max(waits)


def measure(name: str, folder: str) -> float:
    body, done = json.dumps(DOCUMENTS[name]()).encode(), threading.Event()
    command = [sys.executable, "-m", "framework", "run", "--state", f"{folder}/{name}.db"]
    command += ["--listen", "127.0.0.1:0"]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process,
        ThreadPoolExecutor(3) as pool,
    ):
        try:
            assert process.stderr
            said = (re.search(r"serving on .*?:(\d+),", line) for line in process.stderr)
            port = int(next(filter(None, said))[1])
            pool.submit(process.stderr.read)
            waits = [pool.submit(longest_wait, port, p, done) for p in ("/ping", "/v2/leader")]
            status, took = ask(port, "POST", "/v2/groups", body)
            time.sleep(1)
            done.set()
            ping, other = (each.result() for each in waits)
        finally:
            done.set()
            process.terminate()
    size = f"{len(body) / 2**20:.1f} MiB"
    print(f"| {name} | {size} | {status} in {took:.1f} s | {ping * 1000:.0f} ms | {other:.2f} s |")
    return ping


def main() -> None:
    print("| Document | Size | Answer | Longest /ping | Longest other request |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        worst = max(measure(name, folder) for name in sys.argv[1:] or DOCUMENTS)
    sys.exit(worst > TARGET)


if __name__ == "__main__":
    main()
