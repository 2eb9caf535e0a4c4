"""What a plugin may be and may return, with no decoding. The plugins are in this file too."""

import sys
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from executor.protocol.video_json import read_spec, write_spec
from executor.protocol.video_work import WorkError
from executor.video.stages.plugins.loading import load_plugins
from executor.video.stages.plugins.returned import Returned
from tests.support.video.harness import spec_of


def plain(frames): ...
def with_rows(frames, table): ...
def with_option(frames, threshold=0.5): ...
def with_optional_rows(frames, rows=None): ...
def with_anything(*given, **named): ...
def with_nothing(): ...
async def waiting(frames): ...


bound = partial(with_rows, table=1)


class Uncallable: ...


class Model:
    def __init__(self, weights):
        if weights == "absent":
            raise OSError("no such\nweights")

    def __call__(self, frames, rows): ...


@pytest.fixture
def load(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def loaded(name, **settings):
        spec = spec_of("in", "out", plugin={"function": f"{__name__}:{name}", **settings})
        return next(iter(load_plugins(spec.plugins, ["frame"]).values()))

    return loaded


@pytest.mark.parametrize(
    ("name", "args", "takes_rows"),
    [
        ("plain", {}, False),
        ("with_rows", {}, True),
        ("with_rows", {"table": 1}, False),
        ("bound", {}, False),
        ("with_option", {}, False),
        ("with_optional_rows", {}, True),
        ("with_anything", {"a": 1}, False),
        ("Model", {"weights": "w"}, True),
    ],
)
def test_only_a_free_second_parameter_gets_the_rows(load, name, args, takes_rows):
    assert load(name, args=args).takes_rows == takes_rows


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("with_nothing", {}, r"cannot be called with \(frames\): too many"),
        ("with_option", {"treshold": 1}, "unexpected keyword argument 'treshold'"),
        ("waiting", {}, "is async"),
        ("Uncallable", {}, "is a class with no __call__"),
        ("Model", {}, "missing a required argument: 'weights'"),
        ("Model", {"weights": "absent"}, "cannot make the plugin .*: OSError: no such weights"),
    ],
)
def test_a_bad_plugin_is_refused_when_it_is_loaded(load, name, args, message):
    with pytest.raises(WorkError, match=f"^[^\n]*{message}[^\n]*$"):
        load(name, args=args)


@pytest.mark.parametrize(
    ("plugin", "fault"),
    [
        ({"args": {}}, "/plugin/function: is required"),
        (["a:b", {"function": "a:b", "batchsize": 2}], "/plugin/1/batchsize: is an unknown key;"),
        ({"function": "a:b", "args": [1]}, "/plugin/args: must be a JSON object"),
        ({"function": "a:b", "args": {"x": float("nan")}}, "/plugin/args: must be a JSON object"),
        ({"function": "a:b", "when": "move"}, "/plugin/when: must be one of always, moving"),
        ({"function": "a:b", "tensors": {"size": [1, 1], "std": [1] * 3}}, "/plugin/tensors/std:"),
        ([], "/plugin: must list from 1 to 32 plugins"),
    ],
)
def test_a_bad_object_is_refused_at_its_place(plugin, fault):
    spec, [found] = read_spec({"inputs": ["in"], "output": "out", "plugin": plugin})
    assert spec is None
    assert str(found).startswith(fault)


@pytest.mark.parametrize("plugin", ["a:b", ["a:b", "a:b"], {"function": "a:b", "args": {}}])
def test_one_bare_name_is_kept_and_written_as_it_was_released(plugin):
    spec = spec_of("in", "out", plugin=plugin)
    assert (spec.lone_plugin, spec.listed_plugins, write_spec(spec)["plugin"]) == ("a:b", (), "a:b")


NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2.5], [1.0, 2.5]),
        (["é", None], ["é", None]),
        ([b"\0", b""], [b"\0", b""]),
        ([NOON, None], [NOON, None]),
        ([np.ones((1, 2)), np.empty((0, 2))], [[[1, 1]], []]),
        ([{}, {}], [None, None]),
        (
            [{"cars": 1}, {"people": np.int8(2)}],
            [{"cars": 1, "people": None}, {"cars": None, "people": 2}],
        ),
        (
            np.arange(8, dtype=">i2").reshape(2, 2, 2)[..., ::-1],
            [[[1, 0], [3, 2]], [[5, 4], [7, 6]]],
        ),
        (np.ma.masked_less([1, 2], 2), [None, 2]),
        (np.empty((2, 0)), [[], []]),
        (pa.chunked_array([["a"], ["b"]]).dictionary_encode(), ["a", "b"]),
        (pd.Series([1, None], dtype="Int8"), [1, None]),
        ((each for each in "ab"), ["a", "b"]),
    ],
)
def test_a_column_may_be_anything_that_arrow_holds(values, expected):
    assert Returned("p", [], {}).columns({"x": values}, 2)["x"].to_pylist() == expected


@pytest.mark.parametrize("wrap", [lambda x: {"x": x}, lambda x: pa.table({"x": x})])
def test_a_plugin_may_reuse_its_buffer(wrap):
    buffer = np.ones(2)
    columns = Returned("p", [], {}).columns(wrap(buffer), 2)
    buffer[:] = 0
    assert columns["x"].to_pylist() == [1, 1]


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        ([{"x": "ab"}], "it is one str, and not a value for each frame"),
        ([{"x": 3}], "it is one int"),
        ([{"x": [1, "a"]}], "a column x that cannot be stored"),
        ([{"x": [2**70, 1]}], "a column x that cannot be stored"),
        ([{"x": [1, 2], "X": [1, 2]}], "both give X"),
        ([{"x": [1, 2]}, {"y": [1, 2]}], r"the columns \['y'\] after \['x'\]"),
        ([{"x": [-1, 2]}, {"x": np.ones(2, np.uint64)}], "the column x as uint64 after int64"),
    ],
)
def test_what_cannot_be_stored_is_named(calls, message):
    returned = Returned("p", [], {})
    with pytest.raises(WorkError, match=message):
        [returned.columns(each, 2) for each in calls]
