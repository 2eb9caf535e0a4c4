"""A plan from an MP4's index is the plan from its packets, or is found out."""

import io
import struct

import pytest

from executor.video.demux.index import index_of
from executor.video.demux.recording import Recording
from executor.video.demux.split import Reader
from tests.support.clips import NOISY, clip, joined, remux
from tests.support.needs import samples
from tests.support.video import kinds
from tests.support.video.harness import by_name, recordings, spec_of, work
from tests.support.video.outputs import counting_pieces, rows_with_images

pytestmark = pytest.mark.slow

INDEXED = """
    b_frames baseline all_intra edit_list variable_rate late_start cropped rotated ten_bit
    hevc hevc_edit_list hevc_radl hevc_layers
""".split()  # noqa: SIM905
SAMPLINGS = [{}, {"fps": 3}, {"fps": 0.9}, {"keyframesOnly": True}]
PIECES = 5


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return kinds.folder_of_kinds(tmp_path_factory)


class Noted(io.BytesIO):
    count = 0

    def read(self, size=-1):
        self.count += len(data := super().read(size))
        return data


def facts(feeds):
    return [
        (
            [(each.stamp, each.packet.size) for each in feed.packets],
            [(f.number, f.ticks, f.keyframe, f.kept, f.warm_up) for f in feed.frames],
        )
        for feed in feeds
    ]


def kept(feeds):
    return [frame for _, frames in facts(feeds) for frame in frames if frame[3]]


def assert_plans_agree(path, compared):
    content = path.read_bytes()
    size, file = len(content), Noted(content)
    index = index_of(file, size)
    for sampling in SAMPLINGS:
        spec, stretches = spec_of("in", "out", **sampling), []
        walk = Reader(Recording(str(path)), spec, size, PIECES)
        for piece in range(PIECES):
            # As a worker that has only this piece does.
            reader = Reader(index.recording(file), spec, size, PIECES, index=index)
            file.count = 0
            stretch = reader.stretch(piece)
            assert file.count == 0
            assert compared(reader.load(stretch, file)) == compared(walk.feeds(piece))
            assert file.count <= sum(map(len, stretch.spans))
            stretches += [stretch.bytes] if stretch.bytes else []
        assert [0, *(each.stop for each in stretches)] == [*(e.start for e in stretches), size]
        assert (reader.clock.frames, reader.clock.end) == (walk.clock.frames, walk.clock.end)


@pytest.mark.parametrize("name", INDEXED)
def test_a_piece_reads_only_its_own_packets_and_they_are_those_of_a_walk(folder, name):
    # Of the packets that an edit list hides, it leaves out more.
    assert_plans_agree(folder / f"{name}.mp4", kept if "edit_list" in name else facts)


def test_real_recordings():
    paths = samples("video")
    indexed = [p for p in paths if index_of(io.BytesIO(p.read_bytes()), p.stat().st_size)]
    if not indexed:
        pytest.skip("no sample has an index")
    for path in indexed:
        assert_plans_agree(path, kept)


@pytest.mark.parametrize(
    "name", ["fragmented.mp4", "open_gop.mp4", "intra_refresh.mp4", "ntsc.ts", "slices.mkv"]
)
def test_others_are_walked(folder, name):
    content = (folder / name).read_bytes()
    assert index_of(io.BytesIO(content), len(content)) is None


def with_a_false_keyframe(path):
    content = bytearray(clip(path, frames=80, source=NOISY).read_bytes())
    struct.pack_into(">I", content, content.rindex(b"stss") + 12 + 4 * 6, 64)  # for 61
    path.write_bytes(content)


def with_fields_later(path):
    """Its parameter sets come in band."""
    parts = kinds.beside(path, "1.ts"), kinds.beside(path, "2.ts", x264="interlaced=1", frames=20)
    remux(joined(path.with_name(".joined.ts"), *parts), path)


def with_an_end_before_a_cra(path):
    """Decoders drop the pictures that lead it."""
    first, *rest = (
        kinds.beside(path, ".hevc", **kinds.x265("repeat-headers=1"))
        .read_bytes()
        .split(start := b"\0\0\0\1\x40\1")
    )
    rest[2] += b"\0\0\1\x48\1"
    path.write_bytes(start.join([first, *rest]))


@pytest.mark.parametrize("sampling", [{}, {"fps": 4}], ids=["all", "fps"])
def test_a_plan_that_proves_wrong_gives_way_to_one_pass(tmp_path, sampling):
    makers = {"a.mp4": with_a_false_keyframe, "b.mp4": with_fields_later}
    for name, make in (makers | {"c.hevc": with_an_end_before_a_cra}).items():
        make(tmp_path / "in" / name)
    settings = {"thumbnails": {"width": 16}, **sampling}
    work(tmp_path / "in", tmp_path / "whole", **settings)
    with counting_pieces() as counts:
        work(tmp_path / "in", tmp_path / "split", piece=6000, cpus=2, **settings)
    assert counts == {"a.mp4": 1, "b.mp4": 1, "c.hevc": 1}
    assert rows_with_images(tmp_path / "split") == rows_with_images(tmp_path / "whole")
    assert recordings(tmp_path / "split") == recordings(tmp_path / "whole")
    assert {row["status"] for row in recordings(tmp_path / "split").values()} == {"ok"}
    assert len(by_name(tmp_path / "split")["a.mp4"]) == (13 if sampling else 80)
    assert work(tmp_path / "in", tmp_path / "split", piece=6000, **settings).progress.frames == 0
