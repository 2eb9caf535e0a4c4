"""What the kernels must compute, in plain NumPy, and pictures to try them on."""

import numpy as np
from attrs import frozen

from executor.protocol.video_spec import Tensors
from executor.video.engines.rendering import plan_rendering
from executor.video.formats import Layout, Orientation


@frozen
class Case:
    """Noise, but for a last picture that is the harshest there is: a chequerboard of extremes."""

    layout: Layout
    target: Tensors
    view: Orientation = Orientation()
    count: int = 3

    @property
    def rendering(self):
        return plan_rendering(self.layout, self.view, self.target)

    def pictures(self):
        """Each is its Y, U and V planes."""
        layout, random = self.layout, np.random.default_rng(0)
        across, down = layout.chroma_shift
        chroma = (layout.height >> down, layout.width >> across)
        shapes, top = [(layout.height, layout.width), chroma, chroma], (1 << layout.depth) - 1
        noise = [[random.integers(0, top + 1, s) for s in shapes] for _ in range(self.count - 1)]
        return [*noise, [np.indices(shape).sum(axis=0) % 2 * top for shape in shapes]]

    def surfaces(self):
        """The pictures as NVDEC stores them."""
        stored = []
        for y, u, v in self.pictures():
            chroma = np.stack([u, v], axis=-1 if self.layout.chroma_shift[0] else 0)
            stored.append(np.concatenate([y.ravel(), chroma.ravel()]))
        if self.layout.depth == 8:
            return np.array(stored, np.uint8)
        return np.array(stored, np.uint16) << (16 - self.layout.depth)

    def sums(self):
        lumas = [y for y, _, _ in self.pictures()]
        return [_sums(y, before) for y, before in zip(lumas, [lumas[0], *lumas], strict=False)]

    def images(self):
        return np.array([_image(each, self.rendering, self.layout) for each in self.pictures()])


def _sums(y, before):
    edges = y[1:-1, :-2] + y[1:-1, 2:] + y[:-2, 1:-1] + y[2:, 1:-1] - 4 * y[1:-1, 1:-1]
    moved = np.abs(y - before)
    return [int((values**power).sum()) for values in (y, moved, edges) for power in (1, 2)]


def _matrix(taps, length):
    matrix = np.zeros((len(taps.first), length), np.int64)
    for row, first, weights in zip(matrix, taps.first, taps.weights, strict=True):
        row[first : first + len(weights)] = weights
    return matrix


def _rounded(values, bits):
    return (values + (1 << bits - 1)) >> bits


def _resized(plane, down, across, depth):
    narrowed = _rounded(_matrix(down, plane.shape[0]) @ plane, depth)
    return _rounded(narrowed @ _matrix(across, plane.shape[1]).T, 14)


def _image(planes, rendering, layout):
    r = rendering
    black, gain, red_v, green_u, green_v, blue_u = r.colour.tolist()
    y = _resized(planes[0], r.luma_down, r.luma_across, layout.depth) - black
    u, v = (_resized(p, r.chroma_down, r.chroma_across, layout.depth) - 8192 for p in planes[1:])
    offsets = (red_v * v, -green_u * u - green_v * v, blue_u * u)
    image = np.zeros(r.shape, r.dtype) if r.blank is None else r.blank.copy()
    rows, columns = np.indices(y.shape)
    for channel, offset in enumerate(offsets):
        at = r.offset + rows * r.row_step + columns * r.column_step + channel * r.channel_step
        image.flat[at] = r.levels[channel, np.clip(_rounded(gain * y + offset, 19), 0, 255)]
    return image


_NORMALISED = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
CASES = {
    "wider than a block, taller than a strip": Case(Layout(134, 70), Tensors((9, 4))),
    "letterbox, turned": Case(
        Layout(20, 12, matrix=1), Tensors((6, 6), "letterbox"), Orientation(True, False, True)
    ),
    "float16 letterbox, mirrored": Case(
        Layout(12, 20, full_range=True),
        Tensors((8, 4), "letterbox", "float16", **_NORMALISED),
        Orientation(flip_columns=True),
    ),
    "float32 letterbox, 10-bit 4:2:2": Case(
        Layout(18, 7, 10, (1, 0)), Tensors((5, 5), "letterbox", "float32", **_NORMALISED)
    ),
    "enlarged crop, 12-bit 4:4:4": Case(Layout(5, 3, 12, (0, 0)), Tensors((7, 7), "crop")),
}
