"""Reading headers from damaged and unusual streams. The engine's tests cover the usual ones."""

import random
from contextlib import closing, suppress

import av
import pytest
from attrs import evolve

from executor.video.demux.recording import Recording
from executor.video.engines.contract import RefusedStreamError
from executor.video.engines.gpu.bitstream import open_bitstream
from tests.support.clips import clip, ffmpeg

RESIZED = "it changes size between keyframes, which NVDEC hides by scaling"


def read(path):
    with closing(Recording(str(path))) as recording:
        return recording.source, [coded.packet for coded in recording.packets()]


def keyframe(data):
    packet = av.Packet(bytes(data))
    packet.is_keyframe = True
    return packet


def units(data):
    return [unit.rstrip(b"\0") for unit in bytes(data).split(b"\0\0\1")[1:]]


@pytest.fixture(
    scope="module",
    params=["libx264 mp4", "libx264 ts", "libx265 mp4", "libvpx-vp9 webm", "libaom-av1 mkv"],
)
def stream(request, tmp_path_factory):
    codec, suffix = request.param.split()
    return read(clip(tmp_path_factory.mktemp("clips") / f"a.{suffix}", codec=codec, frames=2))


def test_conversion_gives_the_units_that_ffmpegs_filter_does(tmp_path):
    path = clip(tmp_path / "a.mp4", x264="slices=2")
    source, packets = read(path)
    bitstream = open_bitstream(source)

    ours = b"".join(bitstream.convert(packet) for packet in packets)

    theirs = ffmpeg("-i", path, "-c", "copy", "-bsf:v", "h264_mp4toannexb", "-f", "h264", "-")
    assert sorted(units(ours)) == sorted(units(theirs))
    assert [unit[0] & 31 for unit in units(ours)[:2]] == [7, 8]


def test_a_new_sample_description_takes_effect_at_its_packet(tmp_path):
    source, packets = read(clip(tmp_path / "a.mp4", frames=1))
    other, (switch,) = read(clip(tmp_path / "b.mp4", frames=1, size=(64, 48)))
    record = av.packet.PacketSideData(
        av.packet.packet_sidedata_type_from_literal("new_extradata"), len(other.extradata)
    )
    record.update(other.extradata)
    switch.set_sidedata(record)
    bitstream = open_bitstream(source)
    bitstream.convert(packets[0])

    decoder = av.CodecContext.create("h264", "r")
    (frame,) = decoder.decode(keyframe(bitstream.convert(switch))) + decoder.decode(None)

    assert bitstream.sequence.layout.width == frame.width == 64


def test_a_packet_that_is_cut_short_is_damage(tmp_path):
    source, packets = read(clip(tmp_path / "a.mp4", frames=1))
    bitstream = open_bitstream(source)
    bitstream.convert(keyframe(bytes(packets[0])[:-10]))
    assert bitstream.order.damage == "a packet is cut short"


def doubt_about(source, packets):
    bitstream = open_bitstream(source)
    for packet in packets:
        bitstream.convert(packet)
    return bitstream.order.doubt


@pytest.mark.parametrize("resize_mode", [0, 1])
def test_av1_that_changes_size_between_keyframes_is_doubted(tmp_path, resize_mode):
    options = ["-preset", 12, "-svtav1-params", f"resize-mode={resize_mode}:resize-denom=12"]
    path = clip(tmp_path / "a.ivf", codec="libsvtav1", size=(192, 144), frames=6, options=options)
    with av.open(path) as container:
        assert len({frame.width for frame in container.decode()}) == 1 + resize_mode

    assert doubt_about(*read(path)) == (RESIZED if resize_mode else None)


@pytest.mark.parametrize(("width", "doubt"), [(96, None), (80, RESIZED)])
def test_a_vp9_frame_with_a_size_of_its_own_is_doubted(tmp_path, width, doubt):
    """No option of ffmpeg's makes one, so it is written over a frame that takes a reference's."""
    source, (first, second) = read(clip(tmp_path / "a.ivf", codec="libvpx-vp9", frames=2))
    up_to_found_ref = f"{int.from_bytes(bytes(second)[:4]):032b}"[:30]
    header = f"{up_to_found_ref}000{width - 1:016b}{64 - 1:016b}".ljust(128, "0")

    assert doubt_about(source, [first, av.Packet(int(header, 2).to_bytes(16))]) == doubt


def spoiled(data, chance):
    data = bytearray(data[: chance.randint(1, 2 * len(data))])
    for _ in range(chance.randrange(6)):
        data[chance.randrange(min(len(data), 150))] = chance.randrange(256)
    return bytes(data)


def test_damaged_headers_are_refused_or_survived(stream):
    source, packets = stream
    for chance in map(random.Random, range(500)):
        with suppress(RefusedStreamError):
            extradata = source.extradata and spoiled(source.extradata, chance)
            bitstream = open_bitstream(evolve(source, extradata=extradata))
            for packet in packets:
                bitstream.convert(keyframe(spoiled(bytes(packet), chance)))
                if sequence := bitstream.sequence:
                    assert 0 < sequence.layout.width <= sequence.coded_size[0]
                    assert 0 < sequence.layout.height <= sequence.coded_size[1]
