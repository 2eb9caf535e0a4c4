import random
from itertools import pairwise

import pytest

from framework.model import ids
from framework.model.dependencies import CircleError, depths

APPS = ["/a", "/g/b", "/g/c", "/g/h/d", "/k/e", "/k/f"]
GROUPS = ["/g", "/g/h", "/k"]


def within(id):
    return [app for app in APPS if ids.is_within(app, id)]


def test_depths_and_circles_are_those_of_the_graph_of_all_pairs():
    outcomes = set()
    for dice in map(random.Random, range(300)):
        every = [*APPS, *GROUPS, "/gone"]
        named = {id: dice.sample(every, dice.choice([0, 0, 0, 1, 2])) for id in every} | {"/": []}
        pairs = {
            app: {o for id in (app, *ids.ancestors(app)) for n in named[id] for o in within(n)}
            for app in APPS
        }
        right = dict.fromkeys(APPS, 0)
        for _ in APPS:
            right = {app: max((right[o] + 1 for o in pairs[app]), default=0) for app in APPS}
        lookups = {"of_app": named.get, "of_group": named.get, "within": within}
        outcomes.add(has_circle := max(right.values()) == len(APPS))
        if has_circle:
            with pytest.raises(CircleError) as circle:
                depths(APPS, **lookups)
            chain = circle.value.apps
            assert chain[0] == chain[-1] and all(a in pairs[b] for a, b in pairwise(chain))
        else:
            assert depths(APPS, **lookups) == right
    assert outcomes == {True, False}


def test_a_group_that_many_depend_on_is_looked_into_once():
    asked, many = [], [f"/a{n}" for n in range(100)]
    named = dict.fromkeys(many, ("/g",))
    lookups = {"of_app": lambda id: named.get(id, ()), "of_group": lambda _: ()}
    depths(many, **lookups, within=lambda id: asked.append(id) or within(id))
    assert asked == ["/g"]
