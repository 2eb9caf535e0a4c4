from tests.support.api.served import app

SHOP = {
    "id": "shop",
    "apps": [app("web", dependencies=["data"], instances=10)],
    "groups": [{"id": "data", "apps": [app("db")]}],
}


def instances(api):
    return {each["id"]: each["instances"] for each in api.get("/v2/groups/apps")}


def deploy_shop(api):
    version = api.post("/v2/groups", SHOP)["version"]
    api.await_deployments()
    return version


def test_a_group_is_created_once_and_read_as_a_tree(api):
    reply = api.call("POST", "/v2/groups", SHOP)
    assert (reply.status_code, reply.headers["Location"]) == (201, "/v2/groups/shop")
    assert api.call("POST", "/v2/groups", SHOP).status_code == 409
    [shop] = api.get("/v2/groups")["groups"]
    assert shop == api.get("/v2/groups/shop")
    assert shop.keys() == {"id", "apps", "groups", "pods", "dependencies", "version"}
    assert shop["version"] == reply.json()["version"]
    assert shop["groups"][0]["apps"][0]["id"] == "/shop/data/db"
    assert api.call("GET", "/v2/groups/x").json() == {"message": "Group '/x' does not exist"}


def test_the_path_is_the_base_of_a_new_groups_id(api):
    api.post("/v2/groups/a", {"id": "b", "apps": [app("x")]})
    api.post("/v2/groups/c", {"apps": [app("y")]})
    assert instances(api).keys() == {"/a/b/x", "/c/y"}


def test_ids_that_grow_out_of_a_path_or_of_nesting_obey_the_rules(api):
    assert api.call("POST", "/v2/groups/Shop", {"id": "b", "apps": [app("x")]}).status_code == 422
    long = "/".join("a" * 80)
    assert api.call("POST", f"/v2/groups/{long}", {"id": long}).status_code == 422
    inside = {"id": "a" * 100, "apps": [app("b" * 100)]}
    assert api.call("POST", "/v2/groups", inside).status_code == 422
    api.post("/v2/groups", {"id": long, "apps": [app("x")]})
    assert f"/{long}/x" in api.call("GET", "/v2/groups").text


def test_embeds_choose_the_members(api):
    deploy_shop(api)
    assert "apps" not in api.get("/v2/groups/shop", embed="group.groups")
    assert "tasksRunning" not in api.get("/v2/groups/shop")["apps"][0]
    counted = api.get("/v2/groups/shop", embed=["group.apps", "group.apps.counts"])
    assert (counted["apps"][0]["tasksRunning"], "groups" in counted) == (10, False)


def test_a_dry_run_gives_the_steps_and_changes_nothing(api):
    steps = api.put("/v2/groups/shop", SHOP, dryRun=True)["steps"]
    assert steps == [
        {"actions": [{"action": "StartApplication", "app": id}]}
        for id in ("/shop/data/db", "/shop/web")
    ]
    assert (api.get("/v2/groups")["groups"], api.get("/v2/groups/versions")) == ([], [])
    id = api.put("/v2/groups/shop", SHOP)["deploymentId"]
    assert api.get(f"/v2/deployments/{id}")["steps"] == steps


def test_scaling_rounds_up_and_obeys_each_apps_rules(api):
    deploy_shop(api)
    api.put("/v2/groups/shop", {"scaleBy": 1.1})
    assert instances(api) == {"/shop/data/db": 2, "/shop/web": 11}
    api.add("/shop/one", labels={"MARATHON_SINGLE_INSTANCE_APP": "true"})
    refused = api.call("PUT", "/v2/groups/shop", {"scaleBy": 2}, force=True)
    assert (refused.status_code, "/shop/one" in refused.json()["message"]) == (422, True)
    assert api.call("PUT", "/v2/groups/x", {"scaleBy": 2}).status_code == 404


def test_a_group_goes_back_to_an_earlier_version(api):
    api.deployed("/elsewhere")
    first = deploy_shop(api)
    second = api.put("/v2/groups/shop", {"apps": [app("api")]})["version"]
    api.deployed("/unrelated")
    assert instances(api).keys() == {"/shop/api", "/shop/data/db", "/elsewhere", "/unrelated"}
    assert api.get("/v2/groups/shop/versions") == [second, first]
    assert api.get("/v2/groups/shop/data/versions") == [first]
    past = api.get(f"/v2/groups/shop/versions/{first}")
    assert (past["version"], past["apps"][0]["id"]) == (first, "/shop/web")

    api.put("/v2/groups/shop", {"version": first})
    assert instances(api).keys() == {"/shop/web", "/shop/data/db", "/elsewhere", "/unrelated"}
    unknown = api.call("PUT", "/v2/groups/shop", {"version": "2001-01-01T00:00:00.000Z"})
    assert unknown.status_code == 404


def test_every_listed_version_can_be_read_after_old_ones_are_forgotten(api):
    api.deployed("/quiet/a")
    for number in range(60):
        api.put("/v2/apps/busy/b", app("b", f"run {number}", instances=0), force=True)
    for group in ("quiet", "busy"):
        versions = api.get(f"/v2/groups/{group}/versions")
        assert api.get(f"/v2/groups/{group}")["version"] == versions[0]
        past = [api.get(f"/v2/groups/{group}/versions/{each}") for each in versions]
    assert [each["apps"][0]["cmd"] for each in past] == [f"run {n}" for n in range(59, 9, -1)]


def test_one_groups_file_sent_to_the_root_leaves_other_apps_alone(api):
    api.deployed("/precious")
    api.put("/v2/groups", SHOP)
    assert instances(api).keys() == {"/precious", "/shop/web", "/shop/data/db"}
    assert api.call("POST", "/v2/groups", {"id": "/", "apps": []}).status_code == 409


def test_removing_a_group_removes_all_below_it(api):
    deploy_shop(api)
    api.deployed("/shopping")
    api.delete("/v2/groups/shop")
    api.await_deployments()
    assert [task["appId"] for task in api.get("/v2/tasks")["tasks"]] == ["/shopping"]
    assert api.call("DELETE", "/v2/groups/shop").status_code == 404
    api.delete("/v2/groups")
    assert instances(api) == {}


def test_a_cycle_between_stored_apps_is_refused(api):
    api.deployed("/a", dependencies=["/b"])
    reply = api.call("POST", "/v2/apps", app("/b", dependencies=["/a"]))
    assert (reply.status_code, "cyclic" in reply.json()["details"][0]["errors"][0]) == (422, True)
