"""The guide of that name, as it is written, with the real detector."""

import json
import os
import shlex
import subprocess
from importlib.metadata import distribution

from tests.support.clips import clip
from tests.support.manual import script_of
from tests.support.needs import ROOT
from tests.support.pytorch import torch_program
from tests.support.video.answers import played

SAMPLES = distribution("matplotlib").locate_file("matplotlib/mpl-data/sample_data")


def test_the_guide_leads_to_a_clip_of_a_person(tmp_path):
    day = tmp_path / "recordings" / "gate" / "2026-03-01"
    person = f"movie={SAMPLES / 'grace_hopper.jpg'},scale=-2:240"
    for start, seen in (("13-59-59", "gte(t,3)"), ("14-00-03", "lt(t,1)")):
        source = f"color=gray,null[b];{person}[p];[b][p]overlay=18:enable='{seen}'"
        clip(day / f"{start}.mp4", frames=40, rate=10, size=(240, 240), source=source)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    python = shlex.quote(torch_program("python"))
    programs = f'python() {{ {python} "$@"; }}; framework() {{ python -m framework "$@"; }}\n'
    done = subprocess.run(
        ["bash", "-euc", programs + script_of(ROOT / "docs" / "recordings-to-clips.md")],
        cwd=tmp_path,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    (entry,) = json.loads((tmp_path / "people" / "clips.json").read_text())
    assert (entry["first_match"][11:21], entry["last_match"][11:21]) == ("13:00:02.0", "13:00:03.5")
    whole = [frame for each in sorted(day.iterdir()) for frame in played(each)[1]]
    ours = played(tmp_path / "people" / entry["file"])[1]
    assert len(ours) >= 56 and ours == whole[10 : 10 + len(ours)]
    assert len(list((tmp_path / "close").glob("*.jpg"))) == 4
    assert done.stdout.endswith("(4, 224, 224, 3)\n")
