import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from framework.definitions import NotJson, marathon_reply, parse

TEXT = '{\n  "id": "/a",\n  "cmd": "echo é 😀 // /* # NaN ,} \\" "\n}\n'


def causes(text):
    with pytest.raises(NotJson) as caught:
        parse(text.encode() if isinstance(text, str) else text)
    return [fault.message for fault in caught.value.faults]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_read_the_same(encoding, bom, line_end):
    assert parse((bom + TEXT.replace("\n", line_end)).encode(encoding)) == json.loads(TEXT)


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ('{"a": 1 // one\n}', "line 1, column 9", "no comments"),
        ('{\r\n/* "a": 1,\r\n */}', "line 2, column 1", "no comments"),
        ("# about\r{}", "line 1, column 1", "no comments"),
        ("{} /* open", "line 1, column 4", "no comments"),
        ('{"a": [1,\r2,\r]}', "line 2, column 2", "trailing comma"),
        ('{"a": 1, "b": {"a": 2},\n "\\u0061": 3}', "line 2, column 2", 'duplicate key "a"'),
        ('{"a": NaN}', "line 1, column 7", "NaN is not a JSON number"),
        ('{"a": -Infinity}', "line 1, column 7", "-Infinity is not"),
        pytest.param("[" * 100_000, "line 1, column 65", "nested more than 64", id="deep"),
        ("{'a': 1}", "line 1, column 2", "straight double quotes"),
        ("{\u201ca\u201d: 1}", "line 1, column 2", "straight double quotes"),
        ('{"a":\u00a01}', "line 1, column 6", "expected a value, not \\xa01}"),
        ("{a: 1}", "line 1, column 2", "key in double quotes"),
        ('{"a": True}', "line 1, column 7", "expected a value, not True"),
        ('{"a": http://x.test}', "line 1, column 7", "expected a value, not http://x.test"),
        ('{"a": 1\n "b": 2}', "line 2, column 2", "expected a comma"),
        ('{"a" 1}', "line 1, column 6", "expected a colon"),
        ('{"a": 0,5}', "line 1, column 9", "expected a key in double quotes, not 5"),
        ('{"a": 007}', "line 1, column 8", "before 07"),
        ('{"a": .5}', "line 1, column 7", "expected a value"),
        ('{"a": "C:\\data"}', "line 1, column 10", "backslash"),
        ('{"a": "one\ntwo # x"}', "line 1, column 11", "raw line break"),
        ('{"a": "x\ty"}', "line 1, column 9", "raw line break or tab"),
        ('{"a": [1', "line 1, column 9", "ends too early"),
        ("{} {}", "line 1, column 4", "more text follows"),
        (b'{\n"a": "caf\xe9"}', "line 2, column 10", "byte 0xE9 is not UTF-8"),
    ],
)
def test_a_mistake_is_given_its_place_and_cause(text, place, cause):
    [message] = causes(text)
    assert message.startswith(place + ": ")
    assert cause in message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a" 1, // one\n}', "line 1, column 6: expected a colon before 1, // one"),
        ('{ // one\n"a" 1}', "line 1, column 3: JSON has no comments: remove this one"),
        ('{"a": 1 "a": 2}', 'line 1, column 9: duplicate key "a": keep only one'),
    ],
)
def test_the_first_mistake_is_the_one_reported(text, message):
    assert causes(text) == [message]


def test_the_reply_is_marathons_400():
    with pytest.raises(NotJson) as caught:
        parse(b" \n")
    assert marathon_reply(caught.value) == {
        "message": "Invalid JSON: is empty: expected a JSON object",
        "details": "is empty: expected a JSON object",
    }


PIECES = [
    *'{}[]:,"\\ \n\r\t#-',
    '"a"',
    '"a":',
    "1",
    "0.5",
    "1e999",
    "null",
    "NaN",
    "//",
    "/*",
    "*/",
]


def strictly(text):
    def no_repeats(pairs):
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)

    try:
        return [json.loads(text, object_pairs_hook=no_repeats, parse_constant=int)]
    except (ValueError, AssertionError):
        return []


@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_exactly_strict_json_is_accepted(text):
    if expected := strictly(text):
        assert [parse(text.encode())] == expected
    else:
        assert all(message.isprintable() for message in causes(text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_file_cut_at_any_byte_is_refused(encoding):
    data = TEXT.rstrip().encode(encoding)
    for length in range(len(data)):
        assert causes(data[:length])


def test_strings_and_gaps_longer_than_one_match_are_scanned_as_short_ones_are():
    key, gap = json.dumps('\n// "' * 3000 + "x" * 2**21), " " * 10_000
    assert parse(f"{{{key}{gap}:{gap}1}}".encode()) == {json.loads(key): 1}
    with pytest.raises(NotJson, match="duplicate key"):
        parse(f"{{{key}: 1, {key}{gap}: 2}}".encode())
