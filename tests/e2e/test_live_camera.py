"""The example that records a network camera and watches the segments, with a real RTSP server."""

import signal
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import psutil
import pytest

from tests.support.clips import clip
from tests.support.oracle import read_frames
from tests.support.video.camera import PASSWORD, Camera, example_for
from tests.support.video.harness import by_name, recordings
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def test_rows_keep_coming_from_a_camera_that_drops_out(serve, tmp_path):
    scene = clip(tmp_path / "a.mp4", frames=50, rate=10, source="testsrc,scroll=h=0.02", b_frames=0)
    camera = Camera(tmp_path, scene)
    folder, out = tmp_path / "recordings/gate", tmp_path / "out"
    framework = serve("--cpus", 2, example_for(camera, tmp_path, SEGMENT_SECONDS="2"))

    def segments():
        return {path.name for path in folder.glob("*.mp4")}

    def await_rows_of(names):
        until(lambda: any(out.glob("frames/*")) and names <= by_name(out).keys(), pause=0.3)

    until(lambda: "lastTaskFailure" in framework.app("/cameras/gate"))  # it is not there yet
    began = datetime.now(UTC)
    with camera.switched_on() as server:
        until(lambda: len(segments()) >= 2)
        until(lambda: b"moof" in (folder / max(segments())).read_bytes())  # a kill would spare it
        assert listeners(server) == [camera.address]
        below = psutil.Process(framework.process.pid).children(recursive=True)
        commands = str([each.cmdline() for each in below if each.name() in ("ffmpeg", "sed")])
        assert "-segment_time" in commands and PASSWORD not in commands
        server.send_signal(signal.SIGSTOP)  # as a pulled cable, which closes no connection
        (recorder,) = framework.running("/cameras/gate")
        until(lambda: recorder["id"] not in str(framework.running("/cameras/gate")), pause=0.3)
        await_rows_of(before := segments())
    back = datetime.now(UTC)
    with camera.switched_on():
        until(lambda: len(segments() - before) >= 2)
        await_rows_of({min(segments() - before)})
    until(lambda: not framework.running("/cameras/gate"))
    await_rows_of(segments())
    until(lambda: recordings(out).keys() == segments())

    assert {(row["status"], row["cause"]) for row in recordings(out).values()} == {("ok", None)}
    rows, second = read_frames(out), timedelta(seconds=1)  # a file's name has whole seconds
    assert {row["camera"] for row in rows} == {"gate"}
    assert len({(row["recording"], row["frame"]) for row in rows}) == len(rows)
    assert all(a["timestamp"] < b["timestamp"] + second for a, b in pairwise(rows))
    for name, own in by_name(out).items():
        earliest, latest = (began, back) if name in before else (back, datetime.now(UTC))
        assert all(earliest - second <= row["timestamp"] <= latest for row in own)
        assert all(row["motion_area"] > 0 for row in own[1:])
    logs = "".join(path.read_text() for path in tmp_path.rglob("stderr"))
    assert "Connection refused" in logs and PASSWORD not in logs
    assert "lastTaskFailure" not in framework.app("/cameras/frames")


def listeners(process):
    sockets = psutil.Process(process.pid).net_connections()
    return [f"{each.laddr.ip}:{each.laddr.port}" for each in sockets if not each.raddr]
