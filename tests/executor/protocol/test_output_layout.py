"""The names in outputs that users already have."""

import pytest

from executor.protocol import output_layout as layout

DIGESTS = ("0123456789ab", "11111111", "22222222")
STEM = "gate_1-0123456789ab-11111111-22222222"


def test_each_file_lies_where_it_always_has():
    assert layout.stem_for("_gate 1.mp4", *DIGESTS) == STEM
    assert [
        layout.recordings_file(STEM),
        layout.frames_file(layout.shard_name(3)),
        layout.tensor_file(STEM, 250),
        layout.thumbnail_file(STEM, 250),
        layout.sheet_file(STEM),
    ] == [
        f"recordings/{STEM}.parquet",
        "frames/part-000003.000000.parquet",
        f"tensors/{STEM}.000000250.npy",
        f"thumbnails/{STEM}/000000250.jpg",
        f"sheets/{STEM}.jpg",
    ]


@pytest.mark.parametrize("name", ["a.b.mp4", "門.mkv", "../x", "", "x" * 300, "caf\udce9.ts"])
def test_a_reader_knows_the_files_of_any_recording(name):
    stem = layout.stem_for(name, *DIGESTS)
    for path in (layout.recordings_file(stem), f"frames/{stem}.000007.parquet"):
        assert layout.shard_of(path) == stem
    assert (
        layout.shard_of(layout.FRAMES_SCHEMA) is layout.shard_of(layout.RECORDINGS_SCHEMA) is None
    )


@pytest.mark.parametrize("text", [f"../{STEM}", f"{STEM}./..", f"{STEM}\n", "x" * 300 + STEM, ""])
def test_nothing_else_is_a_stem(text):
    assert not layout.is_stem(text)
