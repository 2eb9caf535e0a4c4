"""What holds for every definition: ours, other people's, and mangled ones."""

import copy
import csv
import json
from collections import defaultdict
from contextlib import suppress

import attrs
import pytest
from cattrs.preconf.json import make_converter
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from framework import definitions
from framework.definitions import (
    Invalid,
    json_schema,
    load,
    marathon_reply,
    parse,
    write_definition,
)
from tests.support.documents import (
    ANYWHERE,
    APPS,
    DOCUMENTS,
    GROUP,
    app,
    apps_of,
    job,
    launched,
    read,
    warnings,
)
from tests.support.needs import ROOT, each_sample

SCHEMA = Draft202012Validator(json_schema())
STORE = make_converter()


def assert_sound(document):
    value = read(document)
    written = parse(json.dumps(write_definition(value), allow_nan=False).encode())
    assert read(written) == value
    assert STORE.loads(STORE.dumps(value, allow_nan=False), type(value)) == value
    SCHEMA.validate(document)
    SCHEMA.validate(written)
    for each in apps_of(value):
        task = launched(each)
        assert json.loads(json.dumps(task, allow_nan=False)) == task


@pytest.mark.parametrize("document", DOCUMENTS, ids=lambda document: document["id"])
def test_every_key_survives_a_round_trip(document):
    assert_sound(document)
    assert not warnings(document)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.json")), ids=lambda path: path.name)
def test_examples(path):
    assert_sound(parse(path.read_bytes()))
    assert not load(path, ANYWHERE).warnings


@each_sample("apps")
def test_real_files_get_marathons_verdict(path):
    with (path.parent / "SOURCES.tsv").open() as table:
        [row] = (row for row in csv.DictReader(table, delimiter="\t") if row["file"] == path.name)
    if row["notes"].startswith("expected valid"):
        assert type(load(path, ANYWHERE).value).__name__.lower() == row["kind"]
        assert_sound(parse(path.read_bytes()))
    elif "this is a GET reply" in row["notes"]:
        assert "/version" in warnings(parse(path.read_bytes()))
    else:
        with pytest.raises(Invalid):
            load(path, ANYWHERE)


@pytest.mark.parametrize(
    "document",
    [
        app(gpus=0.5),
        app(id="A"),
        app(env={"A": 1}),
        app(container={"type": "MESOS", "volumes": [{"containerPath": "x"}]}),
        app(video={"inputs": []}),
        {"id": "g", "groups": [{"id": "h", "apps": [app(cpus="1")]}]},
        job(gpu=1),
        job(disk=None),
    ],
)
def test_the_schema_refuses_what_is_malformed(document):
    assert not SCHEMA.is_valid(document)


def test_the_schema_is_a_schema():
    Draft202012Validator.check_schema(SCHEMA.schema)


def places(value):
    """Every (holder, key) in a JSON value."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


PARTS = [(key, holder[key]) for holder, key in places(DOCUMENTS)]
ODDITIES = [None, True, 0, 1, -1, 0.5, 10**400, float("inf"), "", "/", "..", "\n", "\ud800", [], {}]


@st.composite
def mangled(draw, documents):
    """A definition with a few values swapped for odd ones, or for parts of other definitions."""
    document = copy.deepcopy(draw(st.sampled_from(documents)))
    random = draw(st.randoms(use_true_random=True))
    for _ in range(random.randint(1, 3)):
        holder, key = random.choice(list(places(document)))
        match random.choice(["odd", "any", "namesake", "top"]):
            case "odd":
                value = random.choice([*ODDITIES, [random.choice(ODDITIES)]])
            case "any":
                value = random.choice(PARTS)[1]
            case "namesake":
                value = random.choice([part for name, part in PARTS if name == key] or [None])
            case "top":
                holder, (key, value) = document, random.choice(list(random.choice(APPS).items()))
        holder[key] = copy.deepcopy(value)
    return document


@settings(max_examples=300)
@given(mangled(DOCUMENTS))
def test_a_mangled_definition_is_sound_or_refused(document):
    try:
        read(document)
    except Invalid as refused:
        assert refused.faults
        assert json.dumps(marathon_reply(refused), ensure_ascii=False).isprintable()
    else:
        assert_sound(document)


@settings(max_examples=200)
@given(st.sampled_from(APPS), mangled([*APPS, GROUP]), st.randoms(use_true_random=True))
def test_a_mangled_update_is_sound_or_refused(old, document, random):
    changes = {key: document[key] for key in random.sample(list(document), 2)}
    with suppress(Invalid):
        definitions.rollback_version(changes)
    with suppress(Invalid):
        definitions.update_group("/shop", read(GROUP), changes, ANYWHERE)
    try:
        new = definitions.update_app(read(old), changes, ANYWHERE).value
    except Invalid:
        return
    assert read(write_definition(new)) == new


def parts_of(value):
    """Every object of the model within a value."""
    if attrs.has(type(value)):
        yield value
        value = attrs.astuple(value, recurse=False)
    for each in value if isinstance(value, tuple) else ():
        yield from parts_of(each)


def test_the_documents_set_every_field():
    """Or a field with no key, or one that is not written back, would pass the round trip."""
    is_set = defaultdict(bool)
    for part in parts_of(tuple(map(read, DOCUMENTS))):
        for each in attrs.fields(type(part)):
            is_made = isinstance(each.default, attrs.Factory)
            default = each.default.factory() if is_made else each.default
            is_set[f"{type(part).__name__}.{each.name}"] |= getattr(part, each.name) != default
    unset = [name for name in is_set if not is_set[name] and name != "Job.is_exec"]  # has no key
    assert not unset, "a document in tests/support/documents.py must set each of these"
