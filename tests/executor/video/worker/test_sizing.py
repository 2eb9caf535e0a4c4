"""Processes, threads and batches follow the device, `cpus` and `mem`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from executor.protocol.video_spec import Tensors, VideoSpec
from executor.video.output.model.units import Input, Unit
from executor.video.sources.storage import Entry
from executor.video.worker.backlog import Backlog
from executor.video.worker.sizing import MIB, Process, size

TABLE = VideoSpec(("in",), "out")
H100, T4, CPU = Process(7, 500, True), Process(2, 500, True), Process(None, 150)


@pytest.mark.parametrize(
    ("process", "cpus", "mem", "processes", "threads"),
    [
        (H100, 16, None, 4, 4),
        (H100, 2, 4096, 2, 7),
        (H100, 0.5, 4096, 1, 14),
        (H100, 16, 2048, 2, 7),
        (H100, 16, 1024, 1, 6),
        (H100, 16, 128, 1, 1),
        (T4, 16, None, 1, 4),
        (CPU, 2.5, 1024, 1, 3),
        (CPU, 64, None, 1, 8),
        (CPU, 4, 640, 1, 2),
    ],
)
def test_sizes(process, cpus, mem, processes, threads):
    found = size(TABLE, process, cpus, mem)
    assert (found.processes, found.threads) == (processes, threads)


def test_a_plugin_is_loaded_in_one_process_alone():
    found = size(VideoSpec(("in",), "out", lone_plugin="a:b"), H100, 16, None)
    assert (found.processes, found.threads) == (1, 14)


@pytest.mark.parametrize(
    ("process", "cpus", "mem", "idle"),
    [
        (H100, 1, 900, "this card's 7 decoder engines"),
        (H100, 2, 1600, "this card's 7 decoder engines"),
        (CPU, 4, 640, "4 core(s)"),
        (CPU, 1, 100, "1 core(s)"),
    ],
)
def test_the_memory_that_a_warning_names_is_enough(process, cpus, mem, idle):
    complaint, advice = size(TABLE, process, cpus, mem).warning.split("; ")
    assert complaint == f"mem {mem} is too little to keep {idle} busy"
    enough, most = (size(TABLE, process, cpus, each) for each in (int(advice.split()[0]), None))
    assert (enough.processes, enough.threads) == (most.processes, most.threads)
    assert enough.warning is None


@given(
    st.builds(Process, st.none() | st.integers(1, 16), st.floats(50, 4000), st.booleans()),
    st.floats(0.1, 200),
    st.floats(0, 50_000),
    st.integers(1, 8192),
)
def test_more_than_one_thread_always_fits(process, cpus, mem, side):
    tensors = Tensors((side, side), dtype="float32")
    found = size(VideoSpec(("in",), "out", tensors=tensors), process, cpus, mem)
    thread = 64 + 2 * max(found.batch_bytes, 12 * side * side) / MIB
    needed = 64 + found.processes * (process.memory + found.threads * thread)
    needed += 0 if process.has_compiler else 256
    assert needed <= mem + 1e-6 or (found.processes, found.threads) == (1, 1)
    assert 1 <= found.processes <= cpus + 1


def pieces(location, count):
    return Input(Entry(location, size=count), location, count).units()


def test_a_process_keeps_to_its_recording_then_takes_a_free_one_and_then_shares():
    a, b, c = pieces("/a", 2), pieces("/b", 2), pieces("/c", 1)
    backlog = Backlog([*a, *b, *c])
    assert list(backlog.candidates()) == [*a, *b, *c]
    assert list(backlog.candidates("/b", ["/a", "/b"])) == [*b, *c, *a]
    backlog.remove(c[0])
    backlog.add(summing_up := Unit(c[0].input, None))
    assert list(backlog.candidates("/c", ["/a"])) == [summing_up, *b, *a]
    assert len(backlog) == 5


def test_a_remote_recording_is_downloaded_by_one_process():
    remote = pieces("s3://bucket/a", 3)
    backlog = Backlog(remote)
    assert not list(backlog.candidates("", ["s3://bucket/a"]))
    assert list(backlog.candidates("s3://bucket/a", ["s3://bucket/a"])) == remote
