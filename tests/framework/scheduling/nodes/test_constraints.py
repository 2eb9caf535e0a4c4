from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from framework.model.app_parts.constraint import Constraint, Operator
from framework.model.node import Node
from framework.scheduling.nodes.constraints import (
    Spread,
    may_leave_region,
    scalar_text,
    surplus,
)


def node(rack, zone=None):
    return Node("id", "host", {"rack": rack} if rack else {}, "eu", zone)


def rule(text):
    field, operator, *value = text.split()
    return Constraint(field, Operator(operator), *value)


@pytest.mark.parametrize(
    ("text", "placed", "rack", "reason"),
    [
        ("rack UNIQUE", "ab", "c", None),
        ("rack UNIQUE", "ab", "a", "rack a already has 1 instance"),
        ("rack UNIQUE", "", None, "the node has no rack"),
        ("hostname UNIQUE", "a", "b", "hostname host already has 1 instance"),
        ("@hostname IS host", "", "a", None),
        ("@region IS us", "", "a", "the node's @region is eu"),
        ("@zone LIKE .*", "", "a", "the node has no @zone"),
        ("rack CLUSTER a", "b", "a", None),
        ("rack CLUSTER a", "", "b", "the node's rack is b"),
        ("rack CLUSTER", "", "b", None),
        ("rack CLUSTER", "ab", "a", None),
        ("rack CLUSTER", "ab", "b", "the node's rack is b, and the first instance's is a"),
        ("rack LIKE r[1-3]", "", "r2", None),
        ("rack LIKE r[1-3]", "", "r22", "the node's rack is r22"),
        ("rack UNLIKE a|b", "", "ab", None),
        ("rack UNLIKE a|b", "", "b", "the node's rack is b"),
        ("rack UNLIKE a", "", None, None),
        ("rack MAX_PER 2", "abb", "a", None),
        ("rack MAX_PER 2", "abb", "b", "rack b already has 2 instances"),
        ("rack IS 10.0", "", "10", None),
        ("rack IS 1.10", "", "1.10", None),
        ("rack IS 10", "", "1", "the node's rack is 1"),
        ("rack GROUP_BY", "aa", "a", None),
        ("rack GROUP_BY", "aab", "c", None),
        ("rack GROUP_BY", "aab", "b", None),
        ("rack GROUP_BY", "aab", "a", "rack a already has 2 instances, and another rack has 1"),
        ("rack GROUP_BY 2", "ab", "a", None),
        (
            "rack GROUP_BY 3",
            "ab",
            "a",
            "rack a already has 1 instance, and only 2 of 3 values are in use",
        ),
    ],
)
def test_operators(text, placed, rack, reason):
    expected = reason and f"constraint {text}: {reason}"
    assert Spread([rule(text)], map(node, placed)).unmet(node(rack)) == expected


def test_all_must_hold_and_the_first_unmet_is_named():
    rules = [rule("rack LIKE .*"), rule("rack IS b"), rule("rack IS c")]
    assert Spread(rules).unmet(node("a")).startswith("constraint rack IS b")


def test_scalars_as_text():
    texts = [scalar_text(number) for number in (0, 1.0, 100, 0.25, 1.23456)]
    assert texts == ["0", "1", "100", "0.25", "1.235"]


def test_only_a_region_or_zone_constraint_leaves_the_region():
    assert may_leave_region([rule("rack UNIQUE"), rule("@zone GROUP_BY")])
    assert not may_leave_region([rule("rack UNIQUE")])


@given(st.text("abc", max_size=40))
def test_group_by_stays_even_whatever_is_offered(offers):
    spread, counts = Spread([rule("rack GROUP_BY 3")]), Counter(a=0, b=0, c=0)
    for rack in offers:
        accepted = spread.unmet(node(rack)) is None
        assert accepted == (counts[rack] == min(counts.values()))
        if accepted:
            spread.add(node(rack))
            counts[rack] += 1


@given(
    st.lists(st.builds(node, st.sampled_from("abc"), st.sampled_from("xy")), max_size=15),
    st.integers(0, 16),
    st.integers(0, 2),
)
def test_surplus_takes_from_the_largest_group_each_time(nodes, count, rules):
    constraints = [rule("rack UNIQUE"), *[rule("rack GROUP_BY"), rule("@zone GROUP_BY")][:rules]]
    left, expected = dict(enumerate(nodes)), []

    def crowding(index):
        racks = sum(each.attributes == left[index].attributes for each in left.values())
        zones = sum(each.zone == left[index].zone for each in left.values())
        return [racks, zones][:rules]

    while left and len(expected) < count:
        expected.append(max(left, key=crowding))
        del left[expected[-1]]
    assert surplus(constraints, list(enumerate(nodes)), count) == expected
