"""Streams that NVIDIA's parser numbers, hides or shows otherwise than FFmpeg does.

Each gives the CPU's table or is refused by name. None gives another table as `ok`.
"""

from functools import partial

import numpy as np
import pytest

from executor.video.output.model.units import KEYFRAME_PIECES
from tests.support.clips import clip, joined, remux
from tests.support.gpu.child import Child
from tests.support.gpu.runs import assert_same, with_cpu, with_nvdec
from tests.support.once import filled_once
from tests.support.oracle import assert_matches_ffmpeg, signalstats
from tests.support.video import edits, kinds
from tests.support.video.harness import by_name, only, recordings, work

LARGE_ENOUGH = {"size": (176, 144), "frames": 42, "gop": 12, "b_frames": 3}  # for any card
FIGURES = ("frame", "time", "keyframe", "width", "luma_mean", "luma_std", "sharpness", "motion")


def h264(options="", **settings):
    return LARGE_ENOUGH | {"x264": options} | settings


def hevc(options="", **settings):
    """x265 makes open GOPs unless it is told not to."""
    options = f"log-level=none:scenecut=0:b-adapt=0:bframes=3:repeat-headers=1:{options}"
    encoder = {"codec": "libx265", "options": ["-preset", "ultrafast", "-x265-params", options]}
    return LARGE_ENOUGH | encoder | settings


def made(settings, edit=lambda path: path):
    return lambda path: edit(kinds.made(**settings)(path))


def without(*lost):
    return partial(edits.without_pictures, lost=lost)


def cut_and_joined(path):
    """The second part opens on a CRA picture, with nothing to say that it starts afresh."""
    whole = kinds.beside(path, ".mp4", **hevc())
    parts = (
        remux(whole, path.with_name(f".{start}{path.name}"), before=["-ss", start])
        for start in (0, 0.7)
    )
    joined(path, *parts)


def in_decoding_order(suffix, **settings):
    """As a muxer times the packets of a raw stream, which it cannot put in order."""
    return kinds.copied(suffix, "-bsf:v", "setts=ts=N/25/TB", **settings)


def with_hidden_frames(path):
    """libvpx makes alternative references, which are never shown, in the second of two passes."""
    for number in (1, 2):
        options = ["-cpu-used", 4, "-auto-alt-ref", 1, "-pass", number]
        options += ["-passlogfile", path.with_name(".passes")]
        clip(path, codec="libvpx-vp9", size=LARGE_ENOUGH["size"], gop=30, options=options)


REFRESH = h264("intra-refresh=1", b_frames=0)
SAME = {
    "opens_on_cra.mp4": kinds.copied(".mp4", before=["-ss", 0.7], **hevc()),
    "opens_on_cra.mkv": kinds.copied(".mp4", before=["-ss", 0.7], **hevc()),
    "raw.hevc": made(hevc()),
    "closed_gop.hevc": made(hevc("open-gop=0")),
    "from_raw_h264.mp4": kinds.copied(".h264", **h264()),
    "from_raw_open_gop.mp4": kinds.copied(".h264", **h264("open-gop=1")),
    "from_raw_hevc.mp4": in_decoding_order(".hevc", **hevc()),
    "open_gop.avi": made(h264("open-gop=1")),
    "cut_hevc.ts": partial(kinds.cut_in_the_middle, **hevc()),
    "cut_closed_gop_hevc.ts": partial(kinds.cut_in_the_middle, **hevc("open-gop=0")),
    "cut_intra_refresh.ts": partial(kinds.cut_in_the_middle, **REFRESH),
    "cut_open_gop.ts": partial(kinds.cut_in_the_middle, **h264("open-gop=1")),
    "hidden_frames.webm": with_hidden_frames,
    "drops_prior.h264": made(h264(), edits.dropping_prior_pictures),
    "drops_prior_no_b.hevc": made(hevc("open-gop=0:bframes=0"), edits.dropping_prior_pictures),
}
REFUSED = {
    "interlaced.avi": (made(h264("interlaced=1")), "it is interlaced"),
    "drops_prior.hevc": (
        made(hevc("open-gop=0"), edits.dropping_prior_pictures),
        "a keyframe tells decoders to drop the pictures that they hold",
    ),
    "joined_at_cra.hevc": (cut_and_joined, "its numbering of pictures goes back"),
    "lost_picture.h264": (made(h264(b_frames=0), without(15)), "pictures are missing"),
    "lost_keyframe.h264": (
        made(h264("open-gop=1"), without(*range(10))),
        "it starts at a recovery point that is not exact",
    ),
}
DAMAGED = {
    "lost_picture.hevc": (made(hevc(), without(1)), "a picture refers to one that is missing"),
    "ends_in_headers.h264": (made(h264(), without(*range(36, 42))), "a packet has no picture"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def fill(folder):
        for name, make in SAME.items():
            make(folder / name)
        for name, (make, _) in (REFUSED | DAMAGED).items():
            make(folder / name)

    return filled_once(tmp_path_factory, "streams", fill)


@pytest.fixture(scope="module")
def cpus(folder, tmp_path_factory):
    return filled_once(tmp_path_factory, "streams-cpu", partial(work, folder))


@pytest.fixture
def gpus(on_gpu, folder, tmp_path_factory, request):
    name = f"streams-{request.node.callspec.params['on_gpu']}"
    return filled_once(tmp_path_factory, name, partial(on_gpu, work, folder, device="gpu"))


@pytest.mark.parametrize("name", [name for name in SAME if not name.startswith(("from_", "cut_"))])
def test_the_cpus_table_is_ffmpegs(folder, cpus, name):
    assert_matches_ffmpeg(by_name(cpus)[name], folder / name)


@pytest.mark.parametrize("name", [name for name in SAME if name.startswith("from_")])
def test_times_in_decoding_order_are_given_out_in_display_order(folder, cpus, name):
    """The ffmpeg program leaves them out of order."""
    rows, shown = by_name(cpus)[name], signalstats(folder / name)
    expected = [(number / 25, each.luma_mean) for number, each in enumerate(shown)]
    np.testing.assert_allclose(only(rows, "time", "luma_mean"), expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", [name for name in SAME if name.startswith("cut_")])
def test_a_cut_recording_has_only_true_pictures(folder, cpus, name):
    """Some versions of the ffmpeg program show rubbish first, so it is given the whole."""
    rows, whole = by_name(cpus)[name], signalstats(folder / f".{name}.ts")
    assert len(rows) > 12
    expected = [(each.luma_mean,) for each in whole[-len(rows) :]]
    np.testing.assert_allclose(only(rows, "luma_mean"), expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", SAME)
def test_the_gpus_table_is_the_cpus(gpus, cpus, name):
    ours, expected = recordings(gpus)[name], recordings(cpus)[name]
    assert (ours["cause"], ours["decoder"]) == (None, "nvdec")
    assert ours == expected | {"decoder": "nvdec"}
    assert only(by_name(gpus)[name], *FIGURES) == only(by_name(cpus)[name], *FIGURES)


@pytest.mark.parametrize(
    "sampling", [{}, {"fps": 3}, {"keyframesOnly": True}], ids=["all", "fps", "keyframes"]
)
def test_split_and_sampled_hevc_is_the_cpus_whole(on_gpu, folder, cpus, tmp_path, sampling):
    names = ["opens_on_cra.mp4", "opens_on_cra.mkv", "raw.hevc", "cut_hevc.ts"]
    piece = 9000 // (KEYFRAME_PIECES if "keyframesOnly" in sampling else 1)
    on_gpu(work, [folder / name for name in names], tmp_path, device="gpu", piece=piece, **sampling)

    own = FIGURES[:-1] if sampling else FIGURES
    for name in names:
        rows, whole = by_name(tmp_path)[name], by_name(cpus)[name]
        assert recordings(tmp_path)[name]["cause"] is None
        assert len(rows) >= (2 if sampling else len(whole))
        assert only(rows, *own) == only([whole[row["frame"]] for row in rows], *own)


@pytest.mark.parametrize("name", REFUSED)
def test_a_stream_that_nvdec_may_decode_otherwise_fails_with_the_cause(gpus, name):
    assert REFUSED[name][1] in recordings(gpus)[name]["cause"]


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_that_nvdec_need_not_report_is_found_as_on_the_cpu(gpus, cpus, name):
    assert recordings(gpus)[name]["cause"] == f"damaged: {DAMAGED[name][1]}"
    assert recordings(cpus)[name]["status"] == "failed"


def test_with_cpu_fallback_such_a_stream_gets_the_cpus_table(on_gpu, folder, cpus, tmp_path):
    on_gpu(work, [folder / name for name in REFUSED], tmp_path, device="gpu", cpuFallback=True)

    assert by_name(tmp_path) == {name: by_name(cpus)[name] for name in REFUSED}
    assert recordings(tmp_path) == {name: recordings(cpus)[name] for name in REFUSED}


def test_a_decoders_earlier_recordings_make_no_difference(on_gpu, folder, tmp_path):
    """The parser decides once, from its first pictures, whether it sorts timestamps."""
    untimed = folder / "from_raw_h264.mp4"
    timed = kinds.made(**h264())(tmp_path / "timed.mp4")
    for paths in ((untimed, timed, untimed), (timed, untimed, timed)):
        assert_same(on_gpu(with_nvdec, *paths), with_cpu(*paths))


def test_a_picture_that_the_parser_loses_is_noticed(stand_in_environment, folder, tmp_path):
    with Child(stand_in_environment(lose_packet=7)) as child:
        child(work, [folder / "raw.hevc", folder / "from_raw_h264.mp4"], tmp_path, device="gpu")

    for row in recordings(tmp_path).values():
        assert "NVDEC gave no picture for a packet" in row["cause"]
