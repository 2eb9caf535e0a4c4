"""Takes a recording through an engine as the pipeline does, and keeps all that comes out."""

from contextlib import closing
from functools import cache

import numpy as np
from attrs import define, evolve, field

from executor.video.demux.recording import Recording
from executor.video.engines.contract import Request
from executor.video.engines.cpu.engine import CpuEngine
from executor.video.engines.gpu import open_device
from executor.video.engines.rendering import plan_rendering
from executor.video.formats import Orientation
from tests.support.video.terms import BASIC, rows_of

gpu = cache(open_device)


@define
class Run:
    stamps: list = field(factory=list)
    layouts: list = field(factory=list)
    sums: list = field(factory=list)
    images: list = field(factory=list)  # by target, then picture
    batches: int = 0
    damage: str | None = None
    doubt: str | None = None


def run(engine, path, targets=(), view=Orientation(), packets=slice(None), most=None, **source):  # noqa: B008
    """`packets` chooses which are fed, and `most` limits the size of a batch."""
    made = Run(images=[[] for _ in targets])
    waiting, count = None, 0

    def submit():
        nonlocal waiting, count
        collect, waiting, count = waiting, engine.submit() if count else None, 0
        if collect:
            results = collect()
            made.batches += 1
            made.sums += rows_of(results)
            for kept, images in zip(made.images, results.on_host.values(), strict=True):
                kept.extend(np.array(images))

    with closing(Recording(str(path))) as recording:
        engine.open(evolve(recording.source, **source), 1)
        chosen = list(recording.packets())[packets]
        hidden = {coded.stamp for coded in chosen if coded.hidden}
        for packet in [*(coded.packet for coded in chosen), None]:
            for picture in [each for each in engine.decode(packet) if each.stamp not in hidden]:
                layout = picture.layout
                renderings = tuple(plan_rendering(layout, view, target) for target in targets)
                request = Request(BASIC, renderings)
                limit = min(most or 1000, engine.batch_size(layout, request))
                if count and (count == limit or layout != made.layouts[-1]):
                    submit()
                engine.add(picture, request)
                count += 1
                made.stamps.append(picture.stamp)
                made.layouts.append(layout)
    submit()
    submit()
    made.damage, made.doubt = engine.damage, engine.doubt
    return made


def with_nvdec(*paths, **options):
    """All through one engine, one after another."""
    with closing(gpu().engine()) as engine:
        return [run(engine, path, **options) for path in paths]


def with_cpu(*paths, **options):
    return [run(CpuEngine(), path, **options) for path in paths]


def assert_same(ours, expected):
    for one, other in zip(ours, expected, strict=True):
        assert one.sums, "nothing was decoded"
        assert one.layouts == other.layouts
        assert one.stamps == other.stamps
        assert one.sums == other.sums
        assert (one.damage, one.doubt) == (other.damage, None)
        for images, other_images in zip(one.images, other.images, strict=True):
            np.testing.assert_array_equal(np.array(images), np.array(other_images), strict=True)
