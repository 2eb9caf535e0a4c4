"""A seeded state machine over a real output, which is checked against a model after each step.

Each recording has a grey level of its own, so a row tells which content it was made from.
"""

import math
import os
import random
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from executor.protocol import output_layout as layout
from executor.protocol.video_work import WorkError
from executor.video.output import revision, upkeep
from tests.support.clips import clip
from tests.support.needs import ROOT
from tests.support.once import filled_once
from tests.support.video.harness import in_background, work
from tests.support.video.outputs import after_each_step, assert_readable, table

pytestmark = pytest.mark.slow

LEVELS, GROUP = range(20, 236, 4), 10
FRAME, NOON = timedelta(milliseconds=40), datetime(2026, 7, 1, 12, tzinfo=UTC)
STARTS = {  # each camera's is one frame later
    f"{camera}_{(NOON + late * FRAME).timestamp() * 1000:.0f}.h264": NOON + late * FRAME
    for late, camera in enumerate("abcdefg")
}
REDNESS = "tests.support.video.plugins:redness"
GATED = {"function": "tests.support.video.plugins:seen", "when": "moving", "batchSize": 3}
PARTS = {
    "tensors": [{"size": [4, 4]}, {"size": [6, 4]}],
    "thumbnails": [{"width": 8}, {"width": 12}],
    "plugin": [[REDNESS, GATED], [REDNESS], [GATED]],
    "pathPattern": ["{camera}_%s%f", "*_%s%f"],
}
KILLED_RUN = """
import itertools, os, sys
from executor.video.output import revision
from tests.support.video.harness import work
from tests.support.video.outputs import after_each_step
revision.SHARD_RECORDS, steps = 2, itertools.count()
with after_each_step(lambda: next(steps) == {} and os.kill(os.getpid(), 9), ("",)):
    work(*sys.argv[1:], **{})
"""


@pytest.fixture(scope="module")
def groups(tmp_path_factory):
    """One group of pictures at each level. Files are these, one or more times over."""

    def fill(folder):
        source = f"color,geq=lum='{LEVELS.start}+{LEVELS.step}*floor(N/{GROUP})':cb=128:cr=128"
        options = {"size": (32, 32), "gop": GROUP, "options": ["-qp", 0]}
        clip(folder / "all.h264", frames=GROUP * len(LEVELS), source=source, **options)

    start = b"\0\0\0\1\x67"
    content = (filled_once(tmp_path_factory, "levels", fill) / "all.h264").read_bytes()
    return dict(zip(LEVELS, (start + each for each in content.split(start)[1:]), strict=True))


class Machine:
    def __init__(self, folder, groups, seed):
        self.inputs, self.out, self.groups = folder / "in", folder / "out", groups
        self.inputs.mkdir()
        self.chance, self.unused = random.Random(seed), list(LEVELS)
        self.files = {}  # by name: its level, and how many groups it has
        self.settings = {}
        self.bounds = {}  # `from` and `to`, as numbers of frames or as moments
        self.must_stay = set()  # levels and frames, in the table or set aside
        self.clock = self.runs = 0
        self.lengths, self.carried = {}, False  # at the last run, by level; and since then

    def write(self, name, level, length):
        self.files[name], self.clock = (level, length), self.clock + 1
        (self.inputs / name).write_bytes(self.groups[level] * length)
        os.utime(self.inputs / name, (1e9 + self.clock,) * 2)

    def any_file(self):
        return self.chance.choice(sorted(self.files))

    def any_name(self):
        return self.chance.choice(sorted(STARTS))

    # What happens to the inputs:

    def record(self):
        self.write(self.any_name(), self.unused.pop(), self.chance.randint(1, 3))

    def grow(self):
        level, length = self.files[name := self.any_file()]
        self.write(name, level, length + (not self.carried))  # or nothing would tell what it was

    def touch(self):
        self.write(name := self.any_file(), *self.files[name])

    def rename(self):
        old, new = self.any_file(), self.any_name()
        (self.inputs / old).rename(self.inputs / new)
        self.files[new] = self.files.pop(old)

    def carry(self):
        """To another disk, which keeps neither its inode nor its date."""
        old, new = self.any_file(), self.any_name()
        if new not in self.files and self.lengths.get(self.files[old][0]) == self.files[old][1]:
            self.write(new, *self.files.pop(old))
            (self.inputs / old).unlink()
            self.carried = True

    def delete(self):
        if len(self.files) > 1:
            del self.files[name := self.any_file()]
            (self.inputs / name).unlink()

    # What happens to the output:

    def choose_bounds(self):
        first = self.chance.randrange(2 * GROUP)
        ends = {"from": first, "to": first + self.chance.randint(len(STARTS), 2 * GROUP)}
        self.bounds = {key: at for key, at in ends.items() if self.chance.random() < 0.6}
        if "pathPattern" in self.settings and self.chance.random() < 0.5:
            self.bounds = {key: NOON + at * FRAME for key, at in self.bounds.items()}

    def options(self, **more):
        self.runs += 1
        if "pathPattern" not in self.settings:
            self.bounds = {key: at for key, at in self.bounds.items() if isinstance(at, int)}
        bounds = {
            key: at / 25 if isinstance(at, int) else at.isoformat()
            for key, at in self.bounds.items()
        }
        return {"run_id": str(self.runs), "piece": 150, **self.settings, **bounds, **more}

    def run(self, **more):
        with after_each_step(self.check):
            summary = work(self.inputs, self.out, **self.options(**more)).summary
        assert summary.failed == 0
        self.check_complete()

    def add_more(self):
        part = self.chance.choice(sorted(PARTS))
        self.settings.setdefault(part, PARTS[part][0])
        if part == "plugin":
            self.settings[part] = PARTS[part][0]
        self.run()

    def change_settings(self):
        part = self.chance.choice(["fps", *sorted(PARTS)])
        others = [None, 5] if part == "fps" else [None, *PARTS[part]]
        others.remove(self.settings.get(part))
        if (value := self.chance.choice(others)) is None:
            del self.settings[part]
        else:
            self.settings[part] = value

    def replace(self):
        self.change_settings()
        self.run(replace=True)

    def refused(self):
        with pytest.raises(WorkError, match="other settings"):
            work(self.inputs, self.out, **self.options(keyframesOnly=True))

    def two_at_once(self):
        runs = []
        for _ in range(2):
            self.choose_bounds()
            runs.append(in_background(work, self.inputs, self.out, **self.options()))
        assert [each.result().summary.failed for each in runs] == [0, 0]
        self.check_complete()

    def kill(self):
        if replace := self.chance.random() < 0.4:
            self.change_settings()
        code = KILLED_RUN.format(self.chance.randrange(16), self.options(replace=replace))
        done = subprocess.run([sys.executable, "-c", code, self.inputs, self.out], cwd=ROOT)
        assert done.returncode in (0, -signal.SIGKILL)
        self.check()
        self.run(replace=replace)

    def prune(self):
        pruned = upkeep.prune(
            str(self.out), missing=True, replaced=True, older_than=None, dry_run=False
        )
        assert not any(os.path.exists(each) for each in pruned.recordings)  # noqa: PTH110
        self.must_stay = {
            (round(row["luma_mean"]), row["frame"]) for row in assert_readable(self.out)
        }

    # What must hold:

    def check(self):
        if not (self.out / layout.FRAMES_SCHEMA).exists() or (self.out / layout.SWAPPING).exists():
            return
        rows = assert_readable(self.out)
        assert (
            max(Counter((row["luma_mean"], row["frame"]) for row in rows).values(), default=1) == 1
        )
        for folder in self.out.glob("_replaced/*"):
            with suppress(FileNotFoundError):
                rows += table(folder).to_pylist()
        assert self.must_stay <= {(round(row["luma_mean"]), row["frame"]) for row in rows}

    def check_complete(self):
        self.check()
        rows, step = assert_readable(self.out), 25 // self.settings.get("fps", 25)
        for name, (level, length) in self.files.items():
            own = [row for row in rows if row["recording"] == str(self.inputs / name)]
            since, until = (
                (at - STARTS[name]) // FRAME if isinstance(at, datetime) else at
                for at in (self.bounds.get("from", 0), self.bounds.get("to", math.inf))
            )
            frames = range(0, length * GROUP, step)
            asked = {frame for frame in frames if since <= frame < until}
            assert asked <= {row["frame"] for row in own} <= set(frames)
            for row in own:
                self.check_row(row, name, level)
            self.must_stay.update((level, row["frame"]) for row in own)
        self.lengths, self.carried = dict(self.files.values()), False
        assert upkeep.verify(str(self.out)) == []

    def check_row(self, row, name, level):
        settings, grey = self.settings, pytest.approx((level - 16) * 255 / 219, abs=1)
        pattern, plugins = settings.get("pathPattern", ""), settings.get("plugin", ())
        assert (row["luma_mean"], row["position"]) == (level, row["frame"] / 25)
        assert row["timestamp"] == (STARTS[name] + row["frame"] * FRAME if pattern else None)
        assert row["camera"] == (name[0] if "camera" in pattern else None)
        assert bool(row.get("thumbnail")) == ("thumbnails" in settings)
        assert row.get("tensor", [None])[0] == (grey if "tensors" in settings else None)
        assert row.get("red") == (grey if REDNESS in plugins else None)
        if GATED in plugins:
            assert row["grey"] == grey and row["seen"] <= row["frame"]
            assert row["seen_ran"] == (row["seen"] == row["frame"])
        else:
            assert "seen" not in row


@pytest.mark.parametrize("seed", range(int(os.environ.get("FRAMEWORK_SEEDS", 2))))
def test_no_row_is_lost_doubled_or_mixed(tmp_path, groups, seed, monkeypatch):
    monkeypatch.setattr(revision, "SHARD_RECORDS", 2)
    machine = Machine(tmp_path, groups, seed)
    for step in (machine.record, machine.record, machine.record, machine.choose_bounds):
        step()
    machine.add_more()
    events = [machine.record, machine.grow, machine.touch, machine.rename, machine.delete]
    events += [machine.carry]
    runs = [machine.run, machine.add_more, machine.replace, machine.refused, machine.two_at_once]
    runs += [machine.kill, machine.kill, machine.prune]
    machine.chance.shuffle(runs)
    for run in runs:
        for step in (*machine.chance.choices(events, k=2), machine.choose_bounds, run):
            print(step.__name__, machine.files, machine.settings, machine.bounds)
            step()
        machine.check()
