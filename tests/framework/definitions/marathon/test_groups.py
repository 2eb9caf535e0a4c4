import pytest

from framework.definitions import Context, Invalid, RollBack, ScaleBy, update_group
from framework.model.group import Group
from tests.support.documents import ANYWHERE, GROUP, app, faults, read, warnings


def updated(changes):
    return update_group("/shop", read(GROUP), changes, ANYWHERE).value


def test_ids_and_dependencies_resolve_within_the_group():
    shop = read(GROUP)
    assert [group.id for group in shop.walk()] == ["/shop", "/shop/store", "/shop/batch"]
    assert shop.apps[0].dependencies == ("/shop/store", "/elsewhere")
    assert shop.depths() == {
        "/shop/store/db": 0,
        "/shop/store/cache": 0,
        "/shop/web": 1,
        "/shop/batch/mail": 2,
    }


def test_enforce_role_reaches_every_app():
    assert {app.role for app in read(GROUP, Context(role="*")).all_apps} == {"shop"}


@pytest.mark.parametrize(
    ("keys", "path", "words"),
    [
        ({"id": None, "apps": [app(id="/g/a")]}, "/id", "required"),
        ({"apps": [app(id="/other/a")]}, "/apps/0/id", "Identifier is not child of '/g'"),
        ({"apps": [app(id="x/y")]}, "/apps/0/id", "not child"),
        ({"id": "/", "groups": [{"id": "/"}]}, "/groups/0/id", "not child"),
        ({"apps": [app(id="a"), app(id="/g/a")]}, "/apps/1/id", "twice"),
        ({"id": "g" * 99, "apps": [app(id="a" * 99)]}, "/apps/0/id", "with its groups"),
        ({"apps": [7]}, "/apps/0", "must be an object"),
        (
            {"groups": [{"id": "h", "apps": [app(id="a", gpus=0.5)]}]},
            "/groups/0/apps/0/gpus",
            "whole",
        ),
        ({"groups": [{"id": "h", "enforceRole": True}]}, "/groups/0/enforceRole", "top-level"),
        ({"apps": [app(id="a")], "groups": [{"id": "a", "apps": [app(id="b")]}]}, "/", "both"),
        ({"pods": [{}]}, "/pods", "not supported"),
        ({"apps": [], "scaleBy": 2}, "/scaleBy", "only key"),
        (
            {"apps": [app(id="a", dependencies=["b"]), app(id="b", dependencies=["a"])]},
            "/",
            "/g/a needs /g/b needs /g/a",
        ),
        (
            {
                "apps": [app(id="a", dependencies=["h"])],
                "groups": [{"id": "h", "dependencies": ["../a"], "apps": [app(id="b")]}],
            },
            "/",
            "cyclic",
        ),
    ],
)
def test_faults(keys, path, words):
    [(found, message)] = faults({"id": "/g", **keys}).items()
    assert found == path
    assert words in message


def test_a_reply_can_be_submitted_again():
    assert list(warnings(GROUP | {"version": "v1", "pods": []})) == ["/version"]


def test_the_root_can_wait_for_nothing():
    assert list(warnings({"id": "/", "apps": [], "dependencies": ["/a"]})) == ["/dependencies"]


def test_update_forms():
    assert updated({"scaleBy": 1.5}) == ScaleBy(1.5)
    assert updated({"id": "/shop", "version": "v1", "apps": None}) == RollBack("v1")
    for changes in ({"scaleBy": -1}, {"scaleBy": 2, "version": "v1"}, []):
        with pytest.raises(Invalid):
            updated(changes)


def test_an_update_keeps_what_it_does_not_mention():
    old = read(GROUP)
    assert updated({}) == old
    new = updated({"apps": [], "groups": [{"id": "batch", "dependencies": []}]})
    assert new == Group("/shop", (), (Group("/shop/batch", old.groups[1].apps),), (), True)


def test_an_app_cannot_lie_at_any_depth_below_another():
    deep = {"id": "a", "groups": [{"id": "b", "apps": [app(id="c")]}]}
    root = {"id": "/", "apps": [app(id="a"), app(id="a-b")], "groups": [deep]}
    assert faults(root) == {"/": "/a names both an app and a group that holds apps"}
