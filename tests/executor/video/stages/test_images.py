"""Tensors, thumbnails and contact sheets."""

import numpy as np
import pytest
from PIL import Image, ImageColor

from executor.video.stages import contact_sheet
from tests.support.clips import NOISY, clip, ffmpeg, joined, with_display_matrix
from tests.support.oracle import planes, read_frames, resized, rgb
from tests.support.video.harness import by_name, work
from tests.support.video.outputs import counting_pieces

pytestmark = pytest.mark.slow

BT709, BT2020 = {"kr": 0.2126, "kb": 0.0722}, {"kr": 0.2627, "kb": 0.0593}
SIZE = (192, 96)
SATURATED_BARS = "pal100bars"
COLOURS = {  # pixel format, matrix tag, and what the reference must use
    "untagged": ("yuv420p", "unknown", {}),
    "bt601": ("yuv420p", "smpte170m", {}),
    "bt709": ("yuv420p", "bt709", BT709),
    "full_range": ("yuvj420p", "bt709", {**BT709, "full_range": True}),
    "ten_bit": ("yuv422p10le", "bt2020nc", {**BT2020, "depth": 10}),
    "chroma_444": ("yuv444p", "bt709", BT709),
}
MATRICES = {  # and what each does to an array of rows
    "as_stored": ((1, 0, 0, 1), lambda p: p),
    "clockwise": ((0, 1, -1, 0), lambda p: np.rot90(p, -1)),
    "upside_down": ((-1, 0, 0, -1), lambda p: np.rot90(p, 2)),
    "anticlockwise": ((0, -1, 1, 0), np.rot90),
    "mirrored": ((-1, 0, 0, 1), np.fliplr),
    "flipped": ((1, 0, 0, -1), np.flipud),
    "transposed": ((0, 1, 1, 0), lambda p: p.swapaxes(0, 1)),
    "transverse": ((0, -1, -1, 0), lambda p: np.rot90(p, 2).swapaxes(0, 1)),
}


def tensors(output, rows):
    return np.stack([np.load(output / row["tensor_file"])[row["tensor_row"]] for row in rows])


def first_picture(path, pixel_format="yuv420p", **colour):
    return rgb(*(plane[0] for plane in planes(path, SIZE, pixel_format)), **colour)


def assert_close(image, expected, levels=1):
    assert image.shape == expected.shape
    assert np.abs(image - expected.clip(0, 255)).max() <= levels


def test_colour_follows_the_tags(tmp_path):
    for name, (pixel_format, tag, colour) in COLOURS.items():
        matrix = {0.2126: "bt709", 0.2627: "bt2020"}.get(colour.get("kr"), "bt601")
        source = f"{SATURATED_BARS},format=rgb24,scale=out_color_matrix={matrix}"
        source += f",format={pixel_format}"
        settings = {"pixel_format": pixel_format, "options": ["-colorspace", tag, "-qp", 0]}
        clip(tmp_path / f"in/{name}.mp4", frames=1, size=SIZE, source=source, **settings)
    work(tmp_path / "in", tmp_path / "out", tensors={"size": [64, 20]})
    rows = by_name(tmp_path / "out")
    bars = 255 * np.array([[r, g, b] for g in (1, 0) for r in (1, 0) for b in (1, 0)])
    for name, (pixel_format, _, colour) in COLOURS.items():
        (image,) = tensors(tmp_path / "out", rows[f"{name}.mp4"])
        picture = first_picture(tmp_path / f"in/{name}.mp4", pixel_format, **colour)
        assert_close(image, resized(picture, (64, 20)))
        assert_close(image[10, 4::8], bars, levels=4)  # through ffmpeg's two roundings as well


def test_rgb_recordings(tmp_path):
    settings = {"codec": "libx264rgb", "pixel_format": "rgb24", "source": SATURATED_BARS}
    path = clip(tmp_path / "a.mp4", frames=1, size=SIZE, options=["-qp", 0], **settings)
    work(path, tmp_path / "out", tensors={"size": list(SIZE)})
    shown = np.frombuffer(ffmpeg("-i", path, "-pix_fmt", "rgb24", "-f", "rawvideo", "-"), "u1")
    (image,) = tensors(tmp_path / "out", read_frames(tmp_path / "out"))
    assert_close(image, shown.reshape(image.shape).astype(int), levels=2)


@pytest.fixture(scope="module")
def turned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("turned")
    path = clip(folder / ".plain.mp4", frames=3, size=SIZE)
    for name, (matrix, _) in MATRICES.items():
        with_display_matrix(joined(folder / f"{name}.mp4", path), *matrix)
    return folder, first_picture(path)


@pytest.mark.parametrize("fit", ["stretch", "crop", "letterbox"])
def test_pictures_are_upright_and_fitted(turned, tmp_path, fit):
    folder, picture = turned
    work(folder, tmp_path, tensors={"size": [48, 40], "fit": fit})
    rows = by_name(tmp_path)
    for name, (_, turn) in MATRICES.items():
        upright = turn(picture)
        wide = upright.shape[1] > upright.shape[0]
        if fit == "letterbox":
            inner = resized(upright, (48, 24) if wide else (20, 40))
            expected = np.pad(inner, [(8, 8), (0, 0), (0, 0)] if wide else [(0,), (14,), (0,)])
        else:
            box = (38.4, 0, 153.6, 96) if wide else (0, 56, 96, 136)
            expected = resized(upright, (48, 40), box if fit == "crop" else None)
        assert_close(tensors(tmp_path, rows[f"{name}.mp4"])[0], expected)


@pytest.mark.parametrize("name", MATRICES)
def test_ffmpeg_turns_pictures_the_same_way(turned, name):
    folder, _ = turned
    shown = ffmpeg("-i", folder / f"{name}.mp4", "-frames:v", 1, "-f", "rawvideo", "-")
    expected = MATRICES[name][1](planes(folder / ".plain.mp4", SIZE)[0][0])
    assert shown[: expected.size] == expected.tobytes()


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_floats_are_normalised_and_channels_first(turned, tmp_path, dtype):
    folder, picture = turned
    mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    settings = {"size": [48, 40], "fit": "letterbox", "dtype": dtype, "mean": mean, "std": std}
    work(folder / "clockwise.mp4", tmp_path, tensors=settings)
    batch = tensors(tmp_path, read_frames(tmp_path))
    assert (batch.dtype, batch.shape) == (dtype, (3, 3, 40, 48))
    expected = np.pad(resized(np.rot90(picture, -1), (20, 40)), [(0,), (14,), (0,)])
    assert_close(255 * (batch[0].transpose(1, 2, 0) * std + mean), expected)


def test_shrinking_does_not_alias(tmp_path):
    stripes = "color,format=yuv420p,geq=lum='16+219*mod(X,2)':cb=128:cr=128"
    path = clip(tmp_path / "a.mp4", frames=1, size=SIZE, source=stripes, options=["-qp", 0])
    work(path, tmp_path / "out", tensors={"size": [21, 8]})
    (image,) = tensors(tmp_path / "out", read_frames(tmp_path / "out"))
    assert np.abs(image[:, 1:-1] - 127.5).max() < 3


def test_each_row_finds_its_own_images_across_pieces_and_sizes(tmp_path):
    parts = [
        clip(tmp_path / f"{size[0]}.h264", frames=80, size=size, source=NOISY)
        for size in (SIZE, (96, 64))
    ]
    path, out = joined(tmp_path / "a.h264", *parts), tmp_path / "out"
    settings = {"tensors": {"size": [32, 32]}, "thumbnails": {"width": 48, "quality": 100}}
    with counting_pieces() as pieces:
        work(path, out, fps=10, piece=30_000, cpus=2, **settings)
    pictures = [
        rgb(*frame)
        for part, size in zip(parts, (SIZE, (96, 64)), strict=True)
        for frame in zip(*planes(part, size), strict=True)
    ]
    rows = read_frames(out)
    assert len(rows) == 64 == sum(len(np.load(file)) for file in out.glob("tensors/*"))
    assert pieces["a.h264"] > 2
    for row, image in zip(rows, tensors(out, rows), strict=True):
        picture = pictures[row["frame"]]
        assert_close(image, resized(picture, (32, 32)))
        with Image.open(out / row["thumbnail"]) as thumbnail:
            assert thumbnail.size == ((48, 24) if row["frame"] < 80 else (48, 32))
            expected = resized(picture, thumbnail.size).clip(0, 255) @ [0.299, 0.587, 0.114]
            assert np.abs(thumbnail.convert("L") - expected).mean() < 2


def test_thumbnails_have_square_pixels(tmp_path):
    work(clip(tmp_path / "a.mp4", frames=1, source="testsrc2,setsar=2"), tmp_path, thumbnails={})
    with Image.open(tmp_path / read_frames(tmp_path)[0]["thumbnail"]) as thumbnail:
        assert thumbnail.size == (320, 107)


def test_tensor_files_are_of_bounded_size(tmp_path):
    path, settings = clip(tmp_path / "a.mp4", frames=200), {"tensors": {"size": [2, 2]}}
    work(path, tmp_path / "one", **settings)
    work(path, tmp_path / "several", plugin="tests.support.video.plugins:small_files", **settings)

    one, several = (tmp_path / name for name in ("one", "several"))
    assert [len(list(each.glob("tensors/*"))) for each in (one, several)] == [1, 2]
    np.testing.assert_array_equal(*(tensors(each, read_frames(each)) for each in (one, several)))


def test_the_contact_sheet_spans_the_recording_and_plots_its_cut(tmp_path):
    brightening = "color,format=yuv420p,geq=lum='30+N/4+gte(N,200)*120':cb=128:cr=128"
    clip(tmp_path / "in/long.mp4", frames=250, size=(64, 32), source=brightening)
    clip(tmp_path / "in/short.mp4", frames=1)
    work(tmp_path / "in", tmp_path / "out", contactSheet=True, piece=2500)
    long, short = (np.asarray(Image.open(p)) for p in sorted(tmp_path.glob("out/sheets/*.jpg")))
    assert len(short) < len(long)
    tops = (
        contact_sheet.MARGIN
        + contact_sheet.LINE
        + np.arange(contact_sheet.ROWS) * (120 + contact_sheet.LINE)
    )
    lefts = contact_sheet.MARGIN + np.arange(contact_sheet.COLUMNS) * (240 + contact_sheet.MARGIN)
    greys = long[np.ix_(tops + 60, lefts + 120)][..., 1].ravel()
    frames = np.linspace(0, 249, len(greys))
    assert np.abs(greys - (14 + frames / 4 + (frames >= 199) * 120) * 255 / 219).max() < 4
    plot = long[-contact_sheet.MARGIN - contact_sheet.LINE - contact_sheet.PLOT_HEIGHT // 2].astype(
        int
    )
    marked = np.flatnonzero(np.abs(plot - ImageColor.getrgb(contact_sheet.PANEL)).max(axis=1) > 60)
    assert (
        np.abs((marked - contact_sheet.MARGIN) / (len(plot) - 2 * contact_sheet.MARGIN) - 0.8).max()
        < 0.01
    )
    assert len(marked) > 0
