import subprocess
import sys

import cattrs
import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from executor.protocol.schema.faults import MOST_FINDINGS
from executor.protocol.schema.shapes import MOST_ITEMS
from executor.protocol.video_json import VIDEO, read_spec, write_spec
from executor.protocol.video_spec import (
    Tensors,
    Thumbnails,
    VideoSpec,
    anchored,
    relative_locations,
)

LEAST = {"inputs": ["a"], "output": "out"}
sides = st.integers(1, 8192)
positive = st.floats(1e-6, 1e6)
locations = st.text(st.characters(exclude_characters="\0"), min_size=1)
tensors = st.builds(
    Tensors, st.tuples(sides, sides), st.sampled_from(["stretch", "crop", "letterbox"])
) | st.builds(
    Tensors,
    st.tuples(sides, sides),
    dtype=st.sampled_from(["float16", "float32"]),
    mean=st.tuples(positive, positive, positive),
    std=st.tuples(positive, positive, positive),
)
specs = st.builds(
    VideoSpec,
    inputs=st.lists(locations, min_size=1).map(tuple),
    output=locations.filter(lambda text: text == text.strip()),
    cpu_fallback=st.booleans(),
    fps=st.none() | positive,
    watch=st.booleans(),
    keyframes_only=st.booleans(),
    tensors=st.none() | tensors,
    thumbnails=st.none() | st.builds(Thumbnails, sides, st.integers(1, 100)),
    contact_sheet=st.booleans(),
    lone_plugin=st.sampled_from([None, "a.b:c"]),
)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["size", "dtype", "mean", "width", "x"]), inner)
    ),
    max_leaves=6,
)


@given(specs)
def test_round_trips(spec):
    assert read_spec(write_spec(spec)) == (spec, [])
    assert cattrs.structure(cattrs.unstructure(spec), VideoSpec) == spec
    jsonschema.validate(write_spec(spec), VIDEO.schema())


@given(st.dictionaries(st.sampled_from(list(VIDEO.schema()["properties"])), any_json))
def test_any_json_gives_a_spec_or_an_error(changes):
    spec, faults = read_spec(LEAST | changes)
    assert faults if spec is None else read_spec(write_spec(spec)) == (spec, [])
    assert spec is None or jsonschema.Draft202012Validator(VIDEO.schema()).is_valid(LEAST | changes)


def test_every_fault_is_reported_with_its_path():
    spec, faults = read_spec(
        {
            "inputs": ["a", 3],
            "fps": True,
            "tensors": {"size": [0.5, 224], "fit": "zoom", "mean": [0, 0, 0], "store": False},
            "plugin": "module.function",
        }
    )
    assert spec is None
    assert {(fault.path, fault.message) for fault in faults} == {
        ("/inputs/1", "must be a path or URL, not 3"),
        ("/output", "is required"),
        ("/fps", "must be a number above 0, not true"),
        ("/tensors/size/0", "must be a whole number from 1 to 8192, not 0.5"),
        ("/tensors/fit", 'must be one of stretch, crop, letterbox, not "zoom"'),
        ("/tensors/mean", "needs dtype float16 or float32"),
        ("/plugin", 'must be module:function, not "module.function"'),
    }


def test_an_unknown_key_is_only_warned_of():
    spec, [warning] = read_spec(LEAST | {"cpu_fallback": True})
    assert spec == VideoSpec(("a",), "out")
    assert str(warning) == "/cpu_fallback: unknown key, ignored; did you mean cpuFallback?"


def test_inputs_may_be_many_and_need_not_be_utf_8():
    inputs = ["caf\udce9.mp4"] * 2 * MOST_ITEMS
    assert read_spec(LEAST | {"inputs": inputs})[0].inputs == tuple(inputs)
    spec, faults = read_spec(LEAST | {"inputs": [1] * 2 * MOST_FINDINGS})
    assert spec is None and len(faults) == MOST_FINDINGS


def test_a_refusal_does_not_show_a_password():
    [fault] = read_spec(LEAST | {"inputs": "s3://me:hunter2@host/a"})[1]
    assert fault.message.endswith('not "s3://***@host/a"')


@pytest.mark.parametrize("fps", [0, -1, float("nan"), float("inf"), 10**400, "2"])
def test_fps_is_a_positive_number(fps):
    assert [fault.path for fault in read_spec(LEAST | {"fps": fps})[1]] == ["/fps"]


def test_relative_paths_are_named_and_anchored():
    spec = VideoSpec(("*.mp4", "/a", "s3://b/c", "./d"), "out")
    assert relative_locations(spec) == [("inputs", 0), ("inputs", 3), ("output",)]
    assert anchored(spec, "/x[1]") == VideoSpec(
        ("/x[[]1]/*.mp4", "/a", "s3://b/c", "/x[[]1]/d"), "/x[1]/out"
    )


def test_the_worker_imports_nothing_heavy():
    code = "import sys, executor.video.worker.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"av", "numpy", "numba", "pyarrow", "fsspec", "framework"} & set(loaded)
