"""A day of a camera at a gate, drawn here so that its picture may be published."""

import random
from fractions import Fraction
from functools import cache

import av
import numpy as np
import pyarrow as pa
from PIL import Image, ImageDraw

from tests.support.video.harness import work

WIDTH, HEIGHT = 640, 360
STEP, SEGMENT = 8, 1800  # seconds between frames, and in a file
OUTAGE = (14 * 3600, 14.5 * 3600)  # the starts of the segments that are missing
COLOURS = {"person": (235, 110, 40), "car": (40, 100, 215)}
BOX = pa.struct({"label": pa.string(), **dict.fromkeys(("x", "y", "width", "height"), "float")})


def _yard(pen):
    pen.rectangle((0, 0, WIDTH, 170), "#d5e3ee")
    pen.rectangle((0, 170, WIDTH, HEIGHT), "#aeb4b8")
    pen.rectangle((0, 250, WIDTH, HEIGHT), "#62686f")
    pen.rectangle((30, 55, 330, 195), "#e9e4da")
    pen.rectangle((20, 45, 340, 59), "#7d848c")
    for left in (55, 145, 235):
        pen.rectangle((left, 105, left + 70, 195), "#98a1aa")
    for left in (440, 560):
        pen.rectangle((left - 5, 120, left + 5, 185), "#6f6458")
        pen.ellipse((left - 42, 55, left + 42, 140), "#7fa07c")
    for left in range(10, WIDTH, 90):
        pen.rectangle((left, 335, left + 45, 339), "#e6e6e6")


def _person(pen, x):
    pen.ellipse((x + 5, 152, x + 21, 168), "#5a4636")
    pen.rounded_rectangle((x, 169, x + 26, 205), 6, COLOURS["person"])
    for leg in (x + 3, x + 15):
        pen.rectangle((leg, 205, leg + 8, 234), "#30363f")


def _car(pen, x):
    pen.rounded_rectangle((x + 30, 250, x + 125, 290), 14, COLOURS["car"])
    pen.rounded_rectangle((x, 275, x + 160, 308), 10, COLOURS["car"])
    pen.rounded_rectangle((x + 40, 257, x + 115, 275), 6, "#d5e3ee")
    for wheel in (x + 20, x + 112):
        pen.ellipse((wheel, 294, wheel + 28, 322), "#1d2127")


@cache
def _frame(person, car):
    image = Image.new("RGB", (WIDTH, HEIGHT))
    _yard(pen := ImageDraw.Draw(image))
    for draw, x in ((_person, person), (_car, car)):
        if x:
            draw(pen, x)
    return av.VideoFrame.from_image(image).reformat(format="yuv420p")


def _scene(second, chance):
    """Where the person and the car are, if there. Both are commonest when shifts change."""
    traffic = 0.002 + sum(0.06 / (1 + (second / 3600 - peak) ** 4) for peak in (8, 12.5, 17.5))
    car = chance.random() < traffic / 4 and chance.choice((180, 420))
    return chance.random() < (0.3 if car else traffic) and chance.choice((120, 370)), car


def find(frames):
    """A plugin, which knows each thing by its colour and its usual size."""

    def boxes(frame):
        for label, (up, down) in {"person": (0.052, 0.082), "car": (0, 0.04)}.items():
            ys, xs = np.nonzero(np.abs(frame.astype(int) - COLOURS[label]).max(axis=2) < 50)
            if len(xs):
                (height, width), y = frame.shape[:2], ys.min() / frame.shape[0] - up
                size = {"width": (np.ptp(xs) + 3) / width, "height": (ys.max() + 1) / height - y}
                size["height"] += down
                yield {"label": label, "x": (xs.min() - 1) / width, "y": y, **size}

    found = [list(boxes(frame)) for frame in frames]
    labels = [[box["label"] for box in each] for each in found]
    return {
        "boxes": pa.array(found, pa.list_(BOX)),
        "labels": pa.array(labels, pa.list_(pa.utf8())),
    }


def make_day(folder):
    day, chance = folder / "in/gate/2026-03-02", random.Random(1)
    day.mkdir(parents=True)
    for start in (each for each in range(0, 86400, SEGMENT) if each not in OUTAGE):
        with av.open(day / f"{start // 3600:02}-{start // 60 % 60:02}-00.mp4", "w") as file:
            stream = file.add_stream("libx264", Fraction(1, STEP), {"preset": "ultrafast"})
            stream.width, stream.height = WIDTH, HEIGHT
            for number in range(SEGMENT // STEP):
                frame = _frame(*_scene(start + number * STEP, chance))
                frame.pts, frame.time_base = number, Fraction(STEP)
                file.mux(stream.encode(frame))
            file.mux(stream.encode())
    plugin = {"function": f"{__name__}:find", "tensors": {"size": [160, 90]}}
    work(folder / "in", folder / "out", plugin=[plugin], pathPattern="{camera}/%F/%H-%M-%S")
    return folder / "out"
