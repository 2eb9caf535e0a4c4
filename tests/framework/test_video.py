"""`framework.video.process`. Reading is tested with executor/video/retrieval."""

import os
import subprocess
import sys
import threading
from datetime import UTC
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from executor.protocol.video_keywords import read_keywords
from executor.video.worker.code_digest import code_digest
from framework import video
from tests.support.clips import clip

pytestmark = pytest.mark.slow

SCRIPT = """
import sys
from pathlib import Path

from framework import video
from helper import green

SCALE = float(sys.argv[1])

def red(frames):
    return {"red": frames[..., 0].mean(axis=(1, 2)) * SCALE}

class Channel:
    def __init__(self, which_one):
        self.which = which_one

    def __call__(self, frames):
        return {"blue": frames[..., self.which].mean(axis=(1, 2))}

blue = {"function": Channel, "args": {"which_one": 2}, "batch_size": 2}
try:
    video.process(Path("in"), "out", fps=5, tensors={"size": (8, 8)}, plugin=[red, green, blue])
except video.Error as error:
    print(error)
"""
HELPER = """
def green(frames):
    open("calls", "a").write("x")
    return {"green": frames[..., 1].mean(axis=(1, 2))}
"""


@pytest.fixture
def recordings(tmp_path):
    return clip(tmp_path / "in" / "a.mp4").parent


@pytest.mark.usefixtures("recordings")
def test_a_scripts_own_callables_are_plugins_that_are_known_by_their_code(tmp_path):
    (code := tmp_path / "code").mkdir()
    (code / "helper.py").write_text(HELPER)

    def run(text, scale):
        (code / "script.py").write_text(text)
        command = [sys.executable, code / "script.py", str(scale)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout, (tmp_path / "calls").read_text()

    first = run(SCRIPT, 2)
    data = video.open(tmp_path / "out")
    means = data.pictures(data.frames, (8, 8)).mean(axis=(1, 2))
    columns = np.transpose([data.frames[name] for name in ("red", "green", "blue")])
    assert len(means) == 6
    np.testing.assert_allclose(columns, means * [2, 1, 1])
    assert run("\n# Moved down.\n" + SCRIPT, 2) == first
    refusal, calls = run(SCRIPT, 3)
    assert "__main__:red" in refusal and "pass replace=True to" in refusal and calls == first[1]


def made(text):
    """As in a notebook's cell."""
    exec(f"import functools, numpy as np\n{text}", names := {"__name__": "__main__"})
    return names["f"]


@pytest.mark.parametrize(
    "text",
    [
        "def f(x): return x + {}",
        "def f(x, by={}): return x + by",
        "def g(x): return x + {}\ndef f(x): return [g(each) for each in x]",
        "W = np.full(9999, {})\nf = lambda x: W @ x",
        "def outer(n): return lambda x: x + n\nf = outer({})",
        "f = functools.partial(np.add, {})",
        "class f:\n    names = {{'a', 'b', {}}}",
        "class A:\n    @staticmethod\n    def g(): return {}\nclass f(A): pass",
        "class A:\n    def g(self): return f\na = A()\na.n = {}\nf = a.g",
        "@functools.cache\ndef g(): return {}\ndef f(x): return g()",
    ],
)
def test_a_digest_follows_all_that_the_code_uses_and_nothing_else(text):
    digest = code_digest(made(text.format(1)))
    assert code_digest(made("\nunused = 5\n" + text.format(1))) == digest
    assert code_digest(made(text.format(2))) != digest


def test_failed_recordings_warn_and_the_callers_process_is_left_as_it_was(recordings, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    (bad := recordings / "bad.mp4").write_text("no video")
    before, output = (dict(os.environ), list(sys.path)), recordings.with_name("out")
    with pytest.warns(UserWarning, match=r"1 of 2 recording\(s\) failed.*bad.mp4") as caught:
        summary = video.process([recordings], output, keyframes_only=True)
    assert (summary.recordings, summary.failed, caught[0].filename) == (2, 1, __file__)
    assert video.open(output).frames["frame"].to_pylist() == [0, 10, 20]
    assert (dict(os.environ), sys.path) == before
    with pytest.raises(video.Error, match="1 of 1"):
        video.process(bad, recordings.with_name("other"))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"fsp": 2}, "fsp is no setting; did you mean fps"),
        ({"keyframe_only": True}, "did you mean keyframes_only"),
        ({"fps": 0}, "fps must be a number above 0"),
        ({"tensors": {"size": 224}}, r"tensors.size must be \[width, height\]"),
        ({"fps": 2j}, "fps must be a number above 0.*2j"),
        ({"mask": (0, 0, 1, 1)}, r"^mask must be .* each a list, not \[0, 0, 1, 1\]$"),
        ({"device": "cuda"}, "device must be auto, gpu or cpu"),
        ({"cpus": -1}, "cpus must be a number above 0"),
        ({"plugin": 3}, "plugin must be"),
        ({"plugin": [lambda _: {}, lambda _: {}]}, "two plugins are called lambda"),
        ({"plugin": partial(print, threading.Lock())}, "print cannot be sent .* Make it a class"),
    ],
)
def test_a_bad_setting_is_named_before_any_work(settings, cause, tmp_path):
    with pytest.raises(video.Error, match=cause):
        video.process(tmp_path, tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


def test_a_tilde_is_the_home_folder(recordings, tmp_path, monkeypatch):
    (home := tmp_path / "[home]").mkdir()
    (home / "cameras").symlink_to(recordings)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
    assert video.process("~/cameras", "~/out").frames == video.open("~/out").frames.num_rows == 30
    assert (home / "out" / "frames").is_dir() and not (tmp_path / "~").exists()


@pytest.mark.parametrize(("zone", "name"), [(ZoneInfo("Asia/Tokyo"), "Asia/Tokyo"), (UTC, "UTC")])
def test_a_zone_may_be_an_object(zone, name):
    assert read_keywords({"inputs": ["a"], "output": "b", "timezone": zone}).timezone == name
