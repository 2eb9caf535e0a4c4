import gzip
import io
import os
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from executor.tasks.fetch import FetchError, fetch


@pytest.fixture
def sandbox(tmp_path):
    (tmp_path / "sandbox").mkdir()
    return tmp_path / "sandbox"


def test_files_are_placed_unpacked_and_made_executable_as_asked(tmp_path, sandbox):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        member = zipfile.ZipInfo("bin/tool")
        member.external_attr = 0o755 << 16
        archive.writestr(member, "zipped")
    (tmp_path / "b.gz").write_bytes(gzip.compress(b"packed"))
    uris = [
        {"value": (tmp_path / "a.zip").as_uri()},
        {"value": str(tmp_path / "b.gz")},
        {"value": str(tmp_path / "b.gz"), "output_file": "kept/c.gz", "executable": True},
    ]
    fetch(uris, sandbox)
    assert [(sandbox / name).read_text() for name in ("bin/tool", "b")] == ["zipped", "packed"]
    assert all(os.access(sandbox / name, os.X_OK) for name in ("bin/tool", "kept/c.gz"))
    assert not (sandbox / "kept/c").exists()


@pytest.fixture(params=["with tar filters", "as before Python 3.11.4"])
def any_python(request, monkeypatch):
    if "before" in request.param:
        extract = tarfile.TarFile.extractall
        monkeypatch.delattr(tarfile, "tar_filter", raising=False)
        monkeypatch.setattr(
            tarfile.TarFile, "extractall", lambda tar, path, members: extract(tar, path, members)
        )


@pytest.mark.usefixtures("any_python")
def test_a_tar_file_is_unpacked(tmp_path, sandbox):
    (tmp_path / "tool").write_text("tarred")
    with tarfile.open(tmp_path / "a.tgz", "w:gz") as archive:
        archive.add(tmp_path / "tool", "bin/tool")
    fetch([{"value": str(tmp_path / "a.tgz")}], sandbox)
    assert (sandbox / "bin/tool").read_text() == "tarred"


@pytest.mark.usefixtures("any_python")
def test_nothing_is_written_outside_the_sandbox(tmp_path, sandbox):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../outside"), io.BytesIO())
    for extra in ({}, {"output_file": "../outside"}):
        with pytest.raises(FetchError, match=r"a\.tar"):
            fetch([{"value": str(tmp_path / "a.tar"), **extra}], sandbox)
    assert not (tmp_path / "outside").exists()


def test_a_damaged_archive_is_named(tmp_path, sandbox):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"packed")[:10] + b"\xff" * 20)
    with pytest.raises(FetchError, match=r"a\.gz: .*invalid block type"):
        fetch([{"value": str(tmp_path / "a.gz")}], sandbox)


def test_a_download_that_is_cut_short_is_not_taken_for_whole(sandbox):
    class HangingUp(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 10\r\n\r\nhalf")

    with HTTPServer(("127.0.0.1", 0), HangingUp) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(FetchError, match="ended 6 bytes early"):
            fetch([{"value": f"http://127.0.0.1:{server.server_port}/model.bin"}], sandbox)
