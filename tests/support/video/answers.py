"""Runs `framework clips` in this process, and plays what it makes."""

import json
from functools import partial
from zlib import crc32

import av
from av.video.reformatter import VideoReformatter
from click.testing import CliRunner

from framework import cli


def clips(output, where, folder, *options):
    arguments = ["clips", output, "--where", where, "--output", folder, *options]
    return CliRunner().invoke(cli.main, list(map(str, arguments)), catch_exceptions=False)


def cut(output, where, folder, *options):
    """The entries of clips.json."""
    done = clips(output, where, folder, *options)
    assert done.exit_code == 0, done.output
    return json.loads((folder / "clips.json").read_text())


def played(path):
    """Each frame's time and checksum, as a player gets them."""
    with av.open(f"file:{path}", metadata_errors="replace") as container:
        frames = list(container.decode(video=0))
    assert not any(each.is_corrupt for each in frames)
    to_rgb = partial(VideoReformatter().reformat, format="rgb24")  # one is slow to make
    sums = [crc32(to_rgb(each).to_ndarray().tobytes()) for each in frames]
    return [each.time for each in frames], sums
