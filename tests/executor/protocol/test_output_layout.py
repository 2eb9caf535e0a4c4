"""The names in outputs that users already have."""

import pytest

from executor.protocol import output_layout as layout

DIGESTS = ("0123456789ab", "11111111", "22222222")
STEM = "gate_1-0123456789ab-11111111-22222222"


def test_each_file_lies_where_format_1_put_it():
    assert layout.stem_for("_gate 1.mp4", *DIGESTS) == STEM
    assert [
        layout.recordings_file(STEM),
        layout.frames_file(STEM, 3),
        layout.tensor_file(STEM, 250),
        layout.thumbnail_file(STEM, 250),
        layout.sheet_file(STEM),
        layout.tiles_file(layout.unit_name(STEM, 3)),
        layout.unit_name(STEM, None),
    ] == [
        f"recordings/{STEM}.parquet",
        f"frames/{STEM}.000003.parquet",
        f"tensors/{STEM}.000000250.npy",
        f"thumbnails/{STEM}/000000250.jpg",
        f"sheets/{STEM}.jpg",
        f"_work/tiles/{STEM}.000003.zip",
        f"{STEM}.all",
    ]


@pytest.mark.parametrize("name", ["a.b.mp4", "門.mkv", "../x", "", "x" * 300, "caf\udce9.ts"])
def test_a_reader_knows_the_files_of_any_recording(name):
    stem = layout.stem_for(name, *DIGESTS)
    assert layout.stem_of_recordings_file(layout.recordings_file(stem).split("/")[1]) == stem
    frames = layout.frames_file(stem, 0).split("/")[1]
    assert layout.is_frames_file(frames, stem) and not layout.is_frames_file(frames, STEM)


@pytest.mark.parametrize("text", [f"../{STEM}", f"{STEM}./..", f"{STEM}\n", "x" * 300 + STEM, ""])
def test_nothing_else_is_a_stem(text):
    assert not layout.is_stem(text)
