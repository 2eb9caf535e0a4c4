import itertools
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from executor.protocol import recordio

RECORDS = st.lists(
    st.dictionaries(st.text(max_size=4), st.text(max_size=9) | st.integers(), max_size=3),
    max_size=5,
)


@given(RECORDS, st.lists(st.integers(0, 200)))
def test_a_stream_reads_the_same_wherever_it_is_cut(records, cuts):
    bodies = [json.dumps(record, ensure_ascii=False).encode() for record in records]
    stream = b"".join(str(len(body)).encode() + b"\n" + body for body in bodies)
    edges = [0, *sorted(cuts), len(stream) + 200]
    chunks = [stream[start:end] for start, end in itertools.pairwise(edges)]
    assert list(recordio.decode(chunks)) == records


@pytest.mark.parametrize(
    "stream",
    [b"<html>", b"\n{}", b"-2\n{}", b"9" * 40, b"999999999\n", b"2\n[]", b"2\n\xff\xfe", b"0\n"],
)
def test_what_is_not_recordio_is_refused_at_once(stream):
    with pytest.raises(recordio.GarbledError):
        list(recordio.decode([stream]))


@pytest.mark.parametrize("body", [b"[" * 100_000, b'{"a":' + b"9" * 5000 + b"}"], ids=len)
def test_a_record_too_deep_or_a_number_too_long_for_python_is_garbled_too(body):
    with pytest.raises(recordio.GarbledError):
        list(recordio.decode([b"%d\n" % len(body), body]))


@given(st.lists(st.binary(max_size=6) | st.sampled_from([b"2\n", b"{}", b"7\n", b'{"a":1}'])))
def test_any_bytes_give_records_or_the_one_error(chunks):
    with suppress(recordio.GarbledError):
        assert all(isinstance(record, dict) for record in recordio.decode(chunks))
