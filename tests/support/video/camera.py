"""A network camera on loopback, and the example that records it."""

import json
import subprocess
from contextlib import contextmanager

from tests.support.needs import ROOT, program
from tests.support.running import TIED_TO_US, write
from tests.support.waiting import free_port, until

PASSWORD = "open-sesame"
_OFF = ("api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt")


@contextmanager
def _running(*command, **options):
    with subprocess.Popen([*TIED_TO_US, *map(str, command)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


class Camera:
    """A real RTSP server, to which ffmpeg plays a clip over and over."""

    def __init__(self, folder, clip):
        self._folder, self._clip = folder, clip
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"rtsp://viewer:{PASSWORD}@{self.address}/gate"

    @contextmanager
    def switched_on(self):
        """Gives the server's process."""
        settings = dict.fromkeys(_OFF, False) | {
            "rtspAddress": self.address,
            "rtspTransports": ["tcp"],
            "paths": {"gate": {}},
            "authInternalUsers": [
                {
                    "user": "viewer",
                    "pass": PASSWORD,
                    "permissions": [{"action": "publish"}, {"action": "read"}],
                }
            ],
        }
        command = (program("mediamtx"), write(self._folder / "mediamtx.yml", settings))
        log = self._folder / "mediamtx.log"
        playing = (program("ffmpeg"), "-nostdin", "-v", "error", "-re", "-stream_loop", -1)
        playing += ("-i", self._clip, "-c", "copy", "-rtsp_transport", "tcp", "-f", "rtsp")
        with log.open("w") as file, _running(*command, cwd=self._folder, stdout=file) as server:
            until(lambda: self.address in log.read_text() or server.poll() is not None)
            assert server.poll() is None, log.read_text()
            with _running(*playing, self.url):
                yield server


def example_for(camera, folder, **env):
    """Its file, with only what a user would change."""
    text = (ROOT / "examples/live-camera.json").read_text()
    group = json.loads(text.replace("/srv/cameras", str(folder)))
    group["apps"][0]["env"] |= {"CAMERA_URL": camera.url, **env}
    return write(folder / "live-camera.json", group)
