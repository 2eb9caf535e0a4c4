import subprocess
import sys

import cattrs
import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from executor.protocol.video_spec import (
    Tensors,
    Thumbnails,
    VideoSpec,
    anchored,
    json_schema,
    read_spec,
    relative_paths,
    write_spec,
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
    output=locations,
    cpu_fallback=st.booleans(),
    fps=st.none() | positive,
    watch=st.booleans(),
    keyframes_only=st.booleans(),
    tensors=st.none() | tensors,
    thumbnails=st.none() | st.builds(Thumbnails, sides, st.integers(1, 100)),
    contact_sheet=st.booleans(),
    plugin=st.sampled_from([None, "a.b:c"]),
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
    jsonschema.validate(write_spec(spec), json_schema())


@given(st.dictionaries(st.sampled_from(list(json_schema()["properties"])), any_json))
def test_any_json_gives_a_spec_or_an_error(changes):
    spec, faults = read_spec(LEAST | changes)
    assert (spec is None) == any(not fault.warning for fault in faults)


def test_every_fault_is_reported_with_its_path():
    spec, faults = read_spec(
        {
            "inputs": ["a", 3],
            "fps": True,
            "cpu_fallback": True,
            "tensors": {"size": [0.5, 224], "fit": "zoom", "mean": [0, 0, 0], "store": False},
            "plugin": "module.function",
        }
    )
    assert spec is None
    assert {(fault.path, fault.message, fault.warning) for fault in faults} == {
        ("/inputs/1", "must be a path or URL, not 3", False),
        ("/output", "is required", False),
        ("/fps", "must be a number above 0, not true", False),
        ("/cpu_fallback", "unknown key, ignored; did you mean cpuFallback?", True),
        ("/tensors/size/0", "must be a whole number from 1 to 8192, not 0.5", False),
        ("/tensors/fit", 'must be one of stretch, crop, letterbox, not "zoom"', False),
        ("/tensors/mean", "needs dtype float16 or float32", False),
        ("/plugin", 'must be module:function, not "module.function"', False),
    }


@pytest.mark.parametrize("fps", [0, -1, float("nan"), float("inf"), 10**400, "2"])
def test_fps_is_a_positive_number(fps):
    assert [fault.path for fault in read_spec(LEAST | {"fps": fps})[1]] == ["/fps"]


def test_relative_paths_are_named_and_anchored():
    spec = VideoSpec(("*.mp4", "/a", "s3://b/c", "./d"), "out")
    assert relative_paths(spec) == ["/inputs/0", "/inputs/3", "/output"]
    assert anchored(spec, "/x[1]") == VideoSpec(
        ("/x[[]1]/*.mp4", "/a", "s3://b/c", "/x[[]1]/d"), "/x[1]/out"
    )


def test_the_worker_imports_nothing_heavy():
    code = "import sys, executor.video.worker.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"av", "numpy", "numba", "pyarrow", "fsspec", "framework"} & set(loaded)
