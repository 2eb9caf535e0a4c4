"""The CPU's kernels against NumPy, and the cache of their machine code."""

import os
import subprocess
import sys

import av
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from executor.protocol.video_spec import Tensors
from executor.video.engines import kernel_cache
from executor.video.engines.contract import Picture, Request
from executor.video.engines.cpu import native
from executor.video.engines.cpu.engine import CpuEngine
from executor.video.engines.rendering import plan_rendering
from executor.video.engines.terms import Term
from executor.video.formats import Layout, Orientation
from tests.support.oracle import laplacian, resized, rgb
from tests.support.video.terms import BASIC, EVERY, GRIDS, expected_cells, expected_rows, rows_of

FORMATS = {"yuv420p": (8, (1, 1)), "yuv422p10le": (10, (1, 0)), "yuv444p16le": (16, (0, 0))}


def picture(name, size, fill):
    """`fill(shape, top)` gives each plane's codes. Returns the picture and its planes."""
    depth, chroma_shift = FORMATS[name]
    frame, planes = av.VideoFrame(*size, name), []
    for plane in frame.planes:
        stored = np.frombuffer(plane, "u1" if depth == 8 else "<u2").reshape(plane.height, -1)
        stored[:] = 2**depth - 1  # padding must not count
        stored[:, : plane.width] = fill((plane.height, plane.width), 2**depth - 1)
        planes.append(stored[:, : plane.width].astype(np.int64))
    return Picture(0, Layout(*size, depth, chroma_shift), frame), planes


def noise(seed):
    generator = np.random.default_rng(seed)
    return lambda shape, top: generator.integers(0, top + 1, shape)


def chequers(phase):
    return lambda shape, top: (np.indices(shape).sum(axis=0) + phase) % 2 * top


@given(st.sampled_from(list(FORMATS)), st.integers(1, 70), st.integers(1, 9), st.booleans())
@example("yuv420p", 20000, 4, True)
@example("yuv444p16le", 5000, 4, True)
def test_sums_are_exact(name, width, height, worst_case):
    fills = [chequers(0), chequers(1)] if worst_case else [noise(1), noise(2)]
    pictures, planes = zip(*(picture(name, (width, height), fill) for fill in fills), strict=True)
    engine = CpuEngine()
    for each in pictures:
        engine.add(each, Request(BASIC))
    expected = []
    for luma, before in ((planes[0][0], planes[0][0]), (planes[1][0], planes[0][0])):
        change, edges = luma - before, laplacian(luma)
        expected.append([x.sum() for x in (luma, luma**2, abs(change), change**2, edges, edges**2)])
    assert rows_of(engine.submit()()) == expected


@given(st.sampled_from(["yuv420p", "yuv422p10le"]), st.integers(1, 70), st.integers(1, 9))
def test_any_term_is_summed_exactly(name, width, height):
    fills = (noise(1), noise(2), chequers(0), chequers(1))
    pictures, planes = zip(*(picture(name, (width, height), fill) for fill in fills), strict=True)
    engine = CpuEngine()
    for each in pictures:
        engine.add(each, Request(EVERY))
    expected = expected_rows([y for y, _, _ in planes], FORMATS[name][0], EVERY)
    assert rows_of(engine.submit()(), EVERY) == expected


@pytest.mark.parametrize("name", FORMATS)
def test_cells_are_exact(name):
    for *size, side in GRIDS:
        fills = (noise(1), lambda shape, top: top)
        pictures, planes = zip(*(picture(name, size, fill) for fill in fills), strict=True)
        engine = CpuEngine()
        for each in pictures:
            engine.add(each, Request(BASIC, cells=True))
        expected = [expected_cells(y, FORMATS[name][0], side) for y, _, _ in planes]
        assert engine.submit()().cells.tolist() == expected


def test_terms_that_differ_only_in_a_constant_from_elsewhere_get_their_own_kernels():
    def above(level):
        return Term(lambda pixel: pixel.centre > level)

    terms = above(40), above(230)
    source, (luma, *_) = picture("yuv420p", (32, 8), noise(1))
    engine = CpuEngine()
    engine.add(source, Request(terms))
    assert rows_of(engine.submit()(), terms) == expected_rows([luma], 8, terms)


def test_a_term_that_branches_is_refused_before_it_is_compiled():
    with pytest.raises(ValueError, match="truth value"):
        native.kernel("sum_term", 1, Term(lambda pixel: 1 if pixel.centre > 9 else 0))


@given(
    st.sampled_from(list(FORMATS)),
    st.tuples(st.integers(2, 150), st.integers(2, 60)),
    st.tuples(st.integers(1, 70), st.integers(1, 40)),
)
@example("yuv420p", (1920, 1080), (224, 224))
def test_rendering_is_within_a_level_of_floats(name, size, target):
    source, planes = picture(name, size, noise(3))
    engine = CpuEngine()
    rendering = plan_rendering(source.layout, Orientation(), Tensors(target))
    engine.add(source, Request(on_host=(rendering,)))
    across, down = source.layout.chroma_shift
    y, *chroma = planes
    u, v = (c.repeat(1 << down, 0).repeat(1 << across, 1)[: size[1], : size[0]] for c in chroma)
    expected = resized(rgb(y, u, v, depth=source.layout.depth), target).clip(0, 255)
    assert np.abs(engine.submit()().on_host[rendering][0] - expected).max() < 1


def test_a_warm_start_needs_no_numba():
    native.kernel("resize", 1)
    code = (
        "import sys; from executor.video.engines.cpu import batches; batches.kernel('resize', 1);"
        "print('numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.fixture
def homeless(monkeypatch, tmp_path):
    """As on an agent. Gives the folder that the cache should then use."""
    for name in ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path / f"framework-kernels-{os.getuid()}"


def test_the_cache_works_without_a_home_and_mends_itself(homeless):
    assert kernel_cache.cached("k", lambda: b"first") == b"first"
    assert kernel_cache.cached("k", lambda: b"second") == b"first"
    (homeless / "k").write_bytes((homeless / "k").read_bytes()[:-1])
    assert kernel_cache.cached("k", lambda: b"third") == b"third"


def test_a_cache_that_others_can_write_or_that_cannot_be_made_is_passed_over(homeless, monkeypatch):
    shared = homeless.parent / "shared" / homeless.name
    shared.mkdir(parents=True)
    shared.chmod(0o777)
    (homeless.parent / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(shared.parent))
    monkeypatch.setenv("HOME", str(homeless.parent / "file"))
    kernel_cache.cached("k", lambda: b"code")
    assert (homeless / "k").exists()
    assert not any(shared.iterdir())
