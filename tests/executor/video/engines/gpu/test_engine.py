"""The GPU engine, through the real PyNvVideoCodec, against the CPU engine."""

import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from executor.protocol.video_spec import Tensors
from executor.video.demux.recording import Recording
from executor.video.engines.contract import RefusedStreamError, Request
from executor.video.engines.rendering import plan_rendering
from executor.video.formats import Orientation
from tests.support import clips, driver
from tests.support.gpu.child import Child
from tests.support.gpu.runs import assert_same, gpu, run, with_cpu, with_nvdec
from tests.support.needs import each_sample

TARGETS = (Tensors((24, 16)), Tensors((20, 20), "letterbox", "float16"))
HEVC = {"codec": "libx265", "size": "176x144"}


@pytest.fixture
def clip(tmp_path):
    def make(name="clip.mp4", options="", size="96x64", frames=40, **settings):
        size = tuple(map(int, size.split("x")))
        return clips.clip(
            tmp_path / name, frames=frames, size=size, gop=12, options=options.split(), **settings
        )

    return make


def check(on_gpu, *paths, **options):
    options = {"targets": TARGETS} | options
    runs = on_gpu(with_nvdec, *paths, **options)
    assert_same(runs, with_cpu(*paths, **options))
    return runs


KINDS = {
    "mp4": {},
    "mkv": {"name": "clip.mkv"},
    "ts": {"name": "clip.ts"},
    "raw": {"name": "clip.h264"},
    "avi": {"name": "clip.avi"},
    "baseline": {"options": "-profile:v baseline"},
    "slices": {"options": "-slices 3"},
    "cropped at the right and bottom": {"size": "106x70"},
    "full range BT.709": {"options": "-color_range pc -colorspace bt709"},
    "every optional header": {
        "options": "-aspect 21:10",
        "x264": "cqm4=6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21:overscan=show:chromaloc=2:"
        "nal-hrd=vbr:vbv-maxrate=500:vbv-bufsize=500:colormatrix=bt709",
    },
    "one frame": {"frames": 1},
    "hevc": HEVC | {"size": "180x148"},
    "hevc ts": HEVC | {"options": "-x265-params temporal-layers=1", "name": "clip.ts"},
    "hevc 10-bit": HEVC | {"pixel_format": "yuv420p10le"},
    "hevc 4:4:4": HEVC | {"pixel_format": "yuv444p"},
    "vp9": {
        "codec": "libvpx-vp9",
        "options": "-cpu-used 8",
        "size": "176x144",
        "name": "clip.webm",
    },
}


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_results_equal_the_cpus(on_gpu, clip, kind):
    (made,) = check(on_gpu, clip(**kind))
    assert len(made.sums) == kind.get("frames", 40)  # the last few only come with the flush


def test_vp8(stand_in, clip):
    """Not on a card, as many have no VP8."""
    check(stand_in, clip("a.webm", codec="libvpx"))


def test_a_newer_card_takes_more_kinds(stand_in_environment, clip):
    deep = clip("deep.mp4", "-pix_fmt yuv422p10le")
    av1 = clip("av1.mp4", "-cpu-used 8 -usage realtime", codec="libaom-av1", frames=14)
    with Child(stand_in_environment(capability=100, codec_sdk=13 * 16 + 1)) as blackwell:
        check(blackwell, deep, av1, targets=TARGETS[:1])


def test_the_oldest_driver_that_pynvvideocodec_accepts(stand_in_environment, clip):
    with Child(stand_in_environment(codec_sdk=12 * 16 + 1)) as old:
        check(old, clip())


@each_sample("video")
def test_samples_equal_the_cpus_or_are_refused(on_gpu, path):
    options = {"targets": TARGETS[:1], "packets": slice(10)}
    try:
        ours = on_gpu(with_nvdec, path, **options)
    except RefusedStreamError:
        assert any(kind in path.name for kind in ("crop", "high10", "444", "interlaced"))
        return
    assert_same(ours, with_cpu(path, **options))


@pytest.mark.parametrize("most", [1, 7])
def test_motion_carries_over_batches_but_not_over_recordings(on_gpu, clip, most):
    path = clip()
    first, second = check(on_gpu, path, path, most=most)
    assert first.sums == second.sums
    assert [sums[2] > 0 for sums in first.sums] == [False] + [True] * 39


def test_pictures_hidden_by_an_edit_list_are_still_decoded(on_gpu, clip, tmp_path):
    (made,) = check(on_gpu, clips.remux(clip(), tmp_path / "cut.mp4", before=["-ss", 0.2]))
    assert len(made.sums) == 35


def test_pictures_that_lead_an_open_gop_are_left_out(on_gpu, clip):
    path = clip(x264="open-gop=1", b_frames=4)
    with closing(Recording(str(path))) as recording:
        start = [index for index, each in enumerate(recording.packets()) if each.keyframe][1]
    (made,) = check(on_gpu, path, packets=slice(start, None))
    assert len(made.sums) == 28 < 40 - start
    assert made.damage is None


@pytest.mark.parametrize("container", ["h264", "mp4"])
def test_a_change_of_size_or_tags_is_not_hidden(on_gpu, clip, tmp_path, container):
    sizes = ["96x64", "64x48", "160x90", "160x96", "96x64"]  # 160x90 is coded as 160x96
    parts = [clip(f"{i}.h264", "-bf 0", size, frames=5) for i, size in enumerate(sizes)]
    parts.append(clip("tagged.h264", "-bf 0 -colorspace bt709", frames=5))
    path = clips.remux(clips.joined(tmp_path / "all.h264", *parts), tmp_path / f"a.{container}")

    (made,) = check(on_gpu, path)

    assert [f"{each.width}x{each.height}" for each in made.layouts[::5]] == [*sizes, "96x64"]
    assert made.sums[25][2] > 0  # new tags alone do not interrupt motion


def test_a_reused_decoder_never_gives_an_earlier_recordings_size(on_gpu, clip):
    paths = [clip(f"{size}.mp4", size=size, frames=8) for size in ("160x96", "160x90", "64x48")]
    check(on_gpu, *paths, *paths)


def in_threads(paths):
    gpu()
    with ThreadPoolExecutor(len(paths)) as pool:
        return [made for (made,) in pool.map(lambda p: with_nvdec(p, targets=TARGETS), paths)]


def test_engines_work_side_by_side(on_gpu, clip):
    paths = [clip(f"{width}.mp4", size=f"{width}x64", frames=70) for width in (64, 96, 128)]
    assert_same(on_gpu(in_threads, paths), with_cpu(*paths, targets=TARGETS))


def test_engines_may_all_need_a_cached_kernel_at_once(stand_in, stand_in_environment, clip):
    path = clip(frames=3)
    expected = stand_in(with_nvdec, path, targets=TARGETS)
    with Child(stand_in_environment()) as fresh:
        assert_same(fresh(in_threads, [path] * 4), expected * 4)


def damaged_copy(path):
    data = bytearray(path.read_bytes())
    with closing(Recording(str(path))) as recording:
        packet = list(recording.packets())[12].packet
    middle = packet.pos + packet.size // 2
    data[middle : middle + 200] = b"\xff" * 200
    path.with_name("damaged.mp4").write_bytes(data)
    return path.with_name("damaged.mp4")


def test_damage_is_blamed_on_the_recording_that_has_it(on_gpu, clip):
    whole = clip()
    damaged = damaged_copy(whole)
    expected = [None, "NVDEC found errors in a picture", None]

    assert [each.damage for each in on_gpu(with_nvdec, whole, damaged, whole)] == expected
    assert [each.damage for each in on_gpu(in_threads, [whole, damaged, whole])] == expected


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        ({"options": "-pix_fmt yuv444p"}, "this GPU does not decode 8-bit 4:4:4 h264"),
        ({"options": "-pix_fmt gray"}, "this GPU does not decode 8-bit 4:0:0 h264"),
        ({"size": "16x16"}, "16x16 is too small"),
        ({"size": "8208x32"}, "8208x32 is too large"),
        ({"options": "-bsf:v h264_metadata=crop_left=2"}, "cropped at the left or top"),
        ({"options": "-bsf:v h264_metadata=crop_top=4"}, "cropped at the left or top"),
        ({"x264": "interlaced=1"}, "it is interlaced"),
        ({"codec": "mpeg2video", "name": "a.mkv"}, "MPEG-2 is not decoded on NVDEC"),
        ({"codec": "ffv1", "name": "a.mkv"}, "ffv1 video is not decoded on NVDEC"),
        (
            {"options": "-vf scale=177:145", "codec": "libvpx-vp9", "name": "a.webm"},
            "177x145 is an odd size",
        ),
    ],
)
def test_what_nvdec_cannot_decode_is_refused_with_the_cause(on_gpu, clip, kind, cause):
    with pytest.raises(RefusedStreamError, match=cause):
        on_gpu(with_nvdec, clip(**kind, frames=2))


def test_a_stream_can_be_refused_halfway(stand_in, clip, tmp_path):
    parts = clip("a.h264", frames=5), clip("b.h264", "-pix_fmt yuv420p10le", frames=5)
    with pytest.raises(RefusedStreamError, match="does not decode 10-bit 4:2:0 h264"):
        stand_in(with_nvdec, clips.joined(tmp_path / "both.h264", *parts))


def test_a_decoder_that_fails_spoils_only_its_own_engine(stand_in_environment, clip):
    path = clip()
    with Child(stand_in_environment(fail_at_picture=20)) as flaky:
        with pytest.raises(RefusedStreamError, match=r"^NVDEC failed: [^\n/]+(\n|$)"):
            flaky(with_nvdec, path)
        assert flaky(driver.counters)["decoders_alive"] == 0
        check(flaky, path)


def for_a_plugin(path, target):
    """The first batch's images as another library would see them, and what went to the host."""
    from numba import cuda

    with closing(gpu().engine()) as engine, closing(Recording(str(path))) as recording:
        engine.open(recording.source, 1)
        for packet in [*(coded.packet for coded in recording.packets()), None]:
            for picture in engine.decode(packet):
                plan, other = (
                    plan_rendering(picture.layout, Orientation(), t) for t in (target, TARGETS[0])
                )
                engine.add(picture, Request(on_host=(other,), on_device=(plan,)))
        results = engine.submit()()
        interface = results.on_device[plan].__cuda_array_interface__
        assert (list(results.on_host), list(results.on_device)) == ([other], [plan])
        assert (interface["strides"], interface["stream"]) == (None, None)
        assert interface["data"][0] % 16 == 0
        return cuda.from_cuda_array_interface(interface).copy_to_host(), results.on_host[
            other
        ].copy()


def test_a_plugins_images_are_left_on_the_device(on_gpu, clip):
    path, target = clip(frames=5), Tensors((31, 17), dtype="float32")
    (cpus,) = with_cpu(path, targets=(target, TARGETS[0]))
    for ours, expected in zip(on_gpu(for_a_plugin, path, target), cpus.images, strict=True):
        np.testing.assert_array_equal(ours, np.array(expected), strict=True)


def use_of_the_driver(warm_up, paths):
    """What the driver counted while one engine, already warm, went through `paths`."""

    def settled_counters():
        gc.collect()
        return driver.counters()

    with closing(gpu().engine()) as engine:
        for path in warm_up:
            run(engine, path, TARGETS[:1])
        before = settled_counters()
        batches = sum(run(engine, path, TARGETS[:1]).batches for path in paths)
        return batches, {name: now - before[name] for name, now in settled_counters().items()}


def test_a_batch_costs_five_launches_and_one_copy_of_results_alone(stand_in, clip):
    short, long = clip("short.mp4"), clip("long.mp4", frames=400)

    batches, used = stand_in(use_of_the_driver, [short], [long])

    assert batches == 13
    assert (used["launches"], used["copies_to_host"]) == (5 * batches, batches)
    assert used["bytes_to_host"] == 400 * (6 * 32 * 8 + 24 * 16 * 3)
    assert used["allocations"] == used["decoders_made"] == used["spinning_waits"] == 0


def test_decoders_are_reused_and_memory_stays_flat(stand_in, clip):
    paths = [clip(f"{width}.mp4", size=f"{width}x64", frames=8) for width in (64, 96, 128, 160)]

    _, alternating = stand_in(use_of_the_driver, paths[:2] * 2, paths[:2] * 10)
    _, mixed = stand_in(use_of_the_driver, paths * 2, paths * 10)

    assert alternating["decoders_made"] == alternating["allocations"] == 0
    assert mixed["decoders_alive"] == mixed["device_bytes"] == mixed["pinned_bytes"] == 0


def test_a_piece_with_no_packets_is_not_refused(stand_in, clip):
    assert stand_in(with_nvdec, clip(), packets=slice(0))[0].sums == []


def test_a_stream_with_no_header_is_refused(stand_in, clip):
    with pytest.raises(RefusedStreamError, match="no header"):
        stand_in(with_nvdec, clip("a.h264"), packets=slice(1, 5), extradata=b"")
