"""A recording's contact sheet: evenly spaced pictures above a plot of its motion."""

import io
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps

from executor.protocol.output_layout import sheet_file
from executor.video.output.model.units import ROWS_SUFFIX, Input, Made
from executor.video.output.piece_writer import read_piece
from executor.video.output.storage.folder import Output
from executor.video.stages.images import jpeg

COLUMNS, ROWS = 6, 4
MARGIN, LINE, PLOT_HEIGHT = 12, 22, 140
PAPER, PANEL, INK, MOTION, CUT = "#16181d", "#22262e", "#d8dce4", "#58a6ff", "#ff6b5e"
_LEAST_WIDTH = 720
_PLOTTED = ["frame", "time", "motion", "scene_cut"]


def write_sheet(output: Output, recording: Input, files: Sequence[Made]) -> Made:
    """`files` are those of all its pieces."""
    pieces = (each for each in files if each.path.endswith(ROWS_SUFFIX))
    parts = [table.select(_PLOTTED) for piece in pieces for table in read_piece(output, piece)]
    rows = {name: np.concatenate([part[name].to_pylist() for part in parts]) for name in _PLOTTED}
    wanted = np.linspace(rows["time"][0], rows["time"][-1], COLUMNS * ROWS)
    nearest: dict[int, tuple[float, float, bytes]] = {}  # distance, time and picture for each
    for path in (each.path for each in files if each.path.endswith(".zip")):
        with zipfile.ZipFile(io.BytesIO(output.read([path])[0])) as archive:
            names = archive.namelist()
            times = rows["time"][np.searchsorted(rows["frame"], list(map(int, names)))]
            for place, time in enumerate(wanted):
                best = int(np.abs(times - time).argmin())
                tile = (abs(times[best] - time), float(times[best]), archive.read(names[best]))
                nearest[place] = min(nearest.get(place, tile), tile)
    tiles = {time: Image.open(io.BytesIO(content)) for _, time, content in nearest.values()}
    sheet = draw_sheet(recording.entry.title, tiles, rows)
    return output.write(sheet_file(recording.stem), jpeg(np.asarray(sheet), 88))


def draw_sheet(
    name: str, tiles: Mapping[float, Image.Image], rows: Mapping[str, NDArray[Any]]
) -> Image.Image:
    size = next(iter(tiles.values())).size
    across, down = size[0] + MARGIN, size[1] + LINE
    width = max(COLUMNS * across + MARGIN, _LEAST_WIDTH)
    plot_top = MARGIN + LINE + -(-len(tiles) // COLUMNS) * down + LINE
    sheet = Image.new("RGB", (width, plot_top + PLOT_HEIGHT + LINE + MARGIN), PAPER)
    draw = ImageDraw.Draw(sheet)
    draw.font = ImageFont.load_default(13)
    title = f"{name}: {len(rows['time'])} rows, {int(rows['scene_cut'].sum())} scene cuts"
    draw.text((MARGIN, MARGIN), " ".join(title.encode(errors="replace").decode().split()), INK)
    for index, (time, tile) in enumerate(tiles.items()):
        left, top = MARGIN + index % COLUMNS * across, MARGIN + LINE + index // COLUMNS * down
        sheet.paste(ImageOps.pad(tile, size), (left, top))
        draw.text((left, top + size[1] + 2), _clock(time), INK)
    _plot(draw, plot_top, width - 2 * MARGIN, rows)
    return sheet


def _plot(
    draw: ImageDraw.ImageDraw, top: int, width: int, rows: Mapping[str, NDArray[Any]]
) -> None:
    times, bottom = rows["time"], top + PLOT_HEIGHT
    span = max(float(times[-1] - times[0]), 1e-9)
    places = np.rint((times - times[0]) / span * (width - 1)).astype(int)
    # Many rows may share a column of pixels: show the highest, so that no burst is lost.
    peaks = np.zeros(width)
    np.maximum.at(peaks, places, rows["motion"])
    used, most = np.unique(places), max(float(peaks.max()), 1.0)
    draw.rectangle((MARGIN, top, MARGIN + width - 1, bottom), PANEL)
    for place in np.unique(places[rows["scene_cut"]]):
        draw.line((MARGIN + place, top, MARGIN + place, bottom), CUT, 3)
    points = [(MARGIN + int(x), bottom - float(peaks[x]) / most * PLOT_HEIGHT) for x in used]
    draw.line(points if len(points) > 1 else 2 * points, MOTION, 2)
    draw.text((MARGIN, top - LINE + 4), f"motion, 0 to {most:.1f}; scene cuts in red", INK)
    for share, anchor in ((0, "la"), (0.25, "ma"), (0.5, "ma"), (0.75, "ma"), (1, "ra")):
        label = _clock(times[0] + share * span)
        draw.text((MARGIN + share * width, bottom + 4), label, INK, anchor=anchor)


def _clock(seconds: float) -> str:
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    hours = f"{minutes // 60}:" if minutes >= 60 else ""
    return f"{hours}{minutes % 60:02}:{hundredths / 100:05.2f}"
