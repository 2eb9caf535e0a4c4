"""Python's names may change while the stored words stay, and nothing goes unpinned."""

from enum import StrEnum
from pathlib import Path
from typing import Literal

import pytest
from attrs import field, frozen, make_class

from executor.protocol.video_spec import Plugin, VideoSpec
from framework.scheduling.state import State
from framework.scheduling.state.tables import Table
from framework.store import pins, rows
from framework.store.codec import Codec, UnpinnedError
from framework.store.pins import Pins


class Reason(StrEnum):
    PREEMPTED = "preempted"
    DRAINED = "drained"


@frozen
class Disk:
    mebibytes: int


@frozen
class Share:
    path: str


@frozen
class Service:
    reason: Reason | None = None
    replicas: int = 1
    volumes: tuple[Disk | Share, ...] = ()
    team: str = ""


KEYS = {
    Service: Pins("instances volumes reason", added="team", renamed={"instances": "replicas"}),
    Disk: Pins("size", renamed={"size": "mebibytes"}),
    Share: Pins("path"),
}
VALUES = {Reason: Pins("evicted drained", renamed={"evicted": "preempted"})}
TAGS = {Disk | Share: {"size": Disk, "path": Share}}
STORED = '{"instances": 2, "volumes": [{"size": 3}, {"path": "/a"}], "reason": "evicted"}'


def test_renamed_and_reordered_fields_and_values_are_stored_as_before():
    codec = Codec(KEYS, VALUES, TAGS)
    service = Service(Reason.PREEMPTED, 2, (Disk(3), Share("/a")))
    loaded = codec.loads(STORED, Service)
    assert loaded == service and loaded.reason is Reason.PREEMPTED
    assert codec.dumps(service) == STORED


@pytest.mark.parametrize(("word", "name"), [("instances", "replicas"), ("evicted", "preempted")])
def test_pythons_name_is_not_a_stored_word(word, name):
    with pytest.raises(ValueError, match=f'unknown (key|value) "{name}"'):
        Codec(KEYS, VALUES, TAGS).loads(STORED.replace(word, name), Service)


def test_an_added_key_is_written_only_where_it_is_used():
    codec = Codec(KEYS, VALUES, TAGS)
    assert "team" not in codec.dumps(Service())
    assert codec.loads(codec.dumps(Service(team="vision")), Service).team == "vision"


@pytest.mark.parametrize(
    ("keys", "values", "tags", "message"),
    [
        (KEYS | {Share: Pins("")}, VALUES, TAGS, "'path' of Share has no stored word"),
        ({Service: KEYS[Service]}, VALUES, TAGS, "of (Disk|Share) has no stored word"),
        (KEYS | {Disk: Pins("size")}, VALUES, TAGS, "'size', which Disk lacks"),
        (KEYS | {Share: Pins("", added="path")}, VALUES, TAGS, "Share.path needs a default"),
        (KEYS, {Reason: Pins("drained")}, TAGS, "'preempted' of Reason has no stored word"),
        (KEYS, VALUES, {Disk | Share: {"size": Disk}}, "needs a tag"),
    ],
)
def test_what_is_not_pinned_is_caught_with_no_row_that_holds_it(keys, values, tags, message):
    with pytest.raises(UnpinnedError, match=f"{message}.*pins.py"):
        Codec(keys, values, tags).check(Service)
    with pytest.raises(UnpinnedError, match=message):
        Codec(keys, values, tags).dumps(Service())


def test_a_literal_is_pinned_like_an_enum():
    kind = make_class("Image", {"fit": field(type=Literal["crop", "pad"])})
    with pytest.raises(UnpinnedError, match="'crop' of Literal"):
        Codec({kind: Pins("fit")}, {}, {}).check(kind)


def test_all_that_the_state_can_hold_is_pinned():
    codec = Codec(pins.KEYS, pins.VALUES, pins.TAGS)
    tables = State().tables()
    for table in tables.values():
        codec.check(table.row_type)
    assert list(pins.TABLES.names().values()) == list(tables)


@pytest.mark.parametrize("name", ["shares", "jobs"])
def test_no_scheduler_starts_with_a_table_or_a_row_that_is_not_pinned(name, monkeypatch):
    state = State()
    tables = state.tables() | {name: Table(Share)}
    monkeypatch.setattr(type(state), "tables", lambda _: tables)
    with pytest.raises(UnpinnedError, match=r"('shares' of the state|'path' of Share) has no"):
        rows.load([], state)


def test_no_stored_word_has_changed():
    """The samples lack rare values and added keys, which a search and replace could rename."""
    every = [pins.TABLES, *pins.KEYS.values(), *pins.VALUES.values()]
    pinned = {" ".join(each.names()) for each in every}
    kept = set(Path(__file__).with_name("stored_words.txt").read_text().splitlines())
    assert pinned == kept, "a new word goes at the end of its line in stored_words.txt"


def test_each_tag_is_a_key_of_one_member_alone():
    for tags in pins.TAGS.values():
        for tag, member in tags.items():
            assert tag in pins.KEYS[member].words.split()
            assert [each for each in tags.values() if tag in pins.KEYS[each].names()] == [member]


def test_a_plugins_name_is_stored_as_format_1_has_it():
    """The sample of that format has no plugin."""
    stored = (
        '{"inputs": ["/in"], "output": "/out", "cpu_fallback": false, "fps": null, "watch": false,'
        ' "keyframes_only": false, "tensors": null, "thumbnails": null, "contact_sheet": false,'
        ' "plugin": "measures:brightness"}'
    )
    codec = Codec(pins.KEYS, pins.VALUES, pins.TAGS)
    spec = codec.loads(stored, VideoSpec)
    assert spec.plugins == {"measures:brightness": Plugin("measures:brightness")}
    assert codec.dumps(spec) == stored
