"""`framework frames`, and what it shows."""

import io
import json
import os
import re
import signal
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner
from rich.console import Console

from executor.protocol.video_work import FailedRecording, Progress, Summary
from framework.cli.commands.frames import frames
from framework.cli.report import ProgressBars, summary_lines, warn
from tests.support.clips import clip, joined
from tests.support.needs import ROOT
from tests.support.oracle import read_frames
from tests.support.video.harness import FRAMES_COMMAND
from tests.support.video.plugins import MARKED_WIDTH
from tests.support.waiting import until

pytestmark = pytest.mark.slow


def run(directory, *arguments, **environment):
    return subprocess.run(
        [*FRAMES_COMMAND, *arguments],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": str(ROOT), "FRAMEWORK_DEVICE": "cpu"} | environment,
        capture_output=True,
        text=True,
    )


def test_a_run_and_a_rerun_with_awkward_names(tmp_path):
    here = tmp_path / "a [b] *"
    first = clip(here / "in/_http:%d [red].mp4")
    joined(here / "in" / os.fsdecode(b"\xff\xfe.mp4"), first)
    done = run(here, "in", "--output", "out", "--fps", "5")
    assert (done.returncode, done.stderr) == (0, "")
    lines = done.stdout.splitlines()
    assert lines[:2] == ["recordings  2", "frames      12"]
    assert lines[3:] == ["decoder     cpu", f"output      {here}/out"]
    assert read_frames(here / "out")[0]["recording"] == str(first)

    (here / "in/[bold]\x1b.mp4").touch()
    done = run(here, "in", FRAMEWORK_OUTPUT="out", FRAMEWORK_FPS="5")
    assert done.returncode == 1
    assert done.stdout.splitlines()[:3] == [
        f"failed: {here}/in/[bold]\\x1b.mp4: the file is empty",
        "recordings  3 (2 ok, 1 failed)",
        "frames      12 (12 from an earlier run)",
    ]


def test_every_option_and_json(tmp_path):
    clip(tmp_path / "a.mp4")
    options = (
        "a.mp4 --output out --json --keyframes-only --tensors 16x8 --fit crop --dtype float16"
        " --mean 2,2,2 --std 1,1,1 --thumbnails 20 --thumbnail-quality 50 --contact-sheet --cpus 1"
        " --plugin tests.support.video.plugins:describe --device auto"
    )
    summary = json.loads(run(tmp_path, *options.split(), CUDA_VISIBLE_DEVICES="").stdout)
    assert (summary["frames"], summary["new_frames"], summary["decoders"]) == (3, 3, ["cpu"])
    tensors = np.load(*tmp_path.glob("out/tensors/*"))
    assert (tensors.shape, tensors.dtype, tensors.max() <= -1) == ((3, 3, 8, 16), np.float16, True)
    assert len([*tmp_path.glob("out/thumbnails/*/*.jpg"), *tmp_path.glob("out/sheets/*")]) == 4


def test_the_command_outlives_a_crash_of_its_forked_decoder(tmp_path):
    clip(tmp_path / "a.mp4", size=(MARKED_WIDTH, 32))
    options = "a.mp4 --output out --plugin tests.support.video.plugins:crash"
    done = run(tmp_path, *options.split(), PLUGIN_LOG=str(tmp_path / "log"))
    assert (done.returncode, done.stderr) == (1, "")
    assert "a.mp4: the decoder died of signal 11" in done.stdout


def test_a_doomed_run_says_why_in_one_line(tmp_path):
    done = run(tmp_path, "absent.mp4", "--output", "out")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == f"error: the input {tmp_path}/absent.mp4 does not exist\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--fps 0", "--fps must be a number above 0"),
        ("--tensors big", "must be like 224x224"),
        ("--tensors 224", "--tensors must be [width, height]"),
        ("--tensors 0x9", "--tensors must be a whole number from 1 to 8192"),
        ("--fit crop", "--tensors is needed"),
        ("--tensors 8x8 --mean 1,1,1", "--mean needs dtype float16 or float32"),
        ("--plugin a.py", "--plugin must be module:function"),
        ("--cpus nan", "--cpus"),
    ],
)
def test_usage_errors(options, message):
    result = CliRunner().invoke(frames, ["a.mp4", "--output", "out", *options.split()])
    assert result.exit_code == 2
    assert message in result.output


def test_a_watch_warns_as_it_goes_and_ctrl_c_ends_it_quietly(tmp_path):
    watched, output, log = clip(tmp_path / "in/a.mp4").parent, tmp_path / "out", tmp_path / "log"
    (watched / "b.mp4").write_text("no video")
    command = [*FRAMES_COMMAND, watched, "--output", output, "--watch", "--device", "cpu"]
    with (
        log.open("w") as stderr,
        subprocess.Popen(command, cwd=ROOT, stderr=stderr, process_group=0) as process,
    ):
        try:
            until(log.read_text)
            os.killpg(process.pid, signal.SIGINT)
            assert process.wait(60) == 0
        finally:
            process.kill()
    warning, last = log.read_text().splitlines()
    assert warning.startswith(f"warning: {watched}/b.mp4 failed: not a video")
    assert re.fullmatch(r"Stopped after \d+ frames. The same command carries on.", last)


def test_a_bar_adds_up_its_workers_and_keeps_names_as_text():
    screen = io.StringIO()
    with ProgressBars(Console(file=screen, force_terminal=True, width=120)) as bars:
        bars.show("/waits", [], waiting="for a [/gpu]")
        workers = [
            Progress(4, 100, 10, 20, 700, ("cpu",)),
            Progress(4, 100, 30, 20, 500, ("nvdec",)),
        ]
        bars.show("/[bold]{x}", [*workers, Progress()])
    for text in ("for a [/gpu]", "/[bold]{x}", " 50%", "4 recordings, 1,200 frames, cpu, nvdec"):
        assert text in screen.getvalue()


def test_on_a_narrow_terminal_bars_keep_their_figures_and_warnings_go_above_them():
    screen = io.StringIO()
    with ProgressBars(Console(file=screen, force_terminal=True, width=80)) as bars:
        bars.show("/waits", [], waiting="for a reason that is long " * 4 + "indeed")
        bars.show("/cameras/frames", [Progress(4, 100, 10, 20, 700, ("cpu",))])
        warn("late")
    for text in ("/cameras/frames", " 30%", "indeed", "warning: late\n"):
        assert text in screen.getvalue()


def test_the_summary_counts_what_was_kept_and_left_out():
    summary = Summary(3, 9, ("cpu",), 0, (), 1, 2, 4, ("/a.txt",))
    assert summary_lines(summary, output="/o", new_frames=9, seconds=1)[-3:] == [
        "kept        the rows of 2 recordings no longer there",
        "kept        the rows of 1 recording that failed this time",
        "passed over 4: /a.txt, ...",
    ]


def test_a_slow_run_does_not_have_a_speed_of_nothing():
    lines = summary_lines(Summary(1, 20, ("cpu",), 0, ()), output="/o", new_frames=20, seconds=80)
    assert "speed       0.25 frames/s in 80.0 s" in lines


def test_the_summary_says_when_it_lists_only_some_failures():
    summary = Summary(300, 1000, ("cpu",), 101, (FailedRecording("/a", "empty"),))
    assert summary_lines(summary, output="/o", new_frames=1000, seconds=2, warnings=["w"]) == [
        "warning: w",
        "failed: /a: empty",
        "failed: 100 more, named in the recordings table",
        "recordings  300 (199 ok, 101 failed)",
        "frames      1,000",
        "speed       500 frames/s in 2.0 s",
        "decoder     cpu",
        "output      /o",
    ]
