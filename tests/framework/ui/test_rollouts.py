"""New versions that do not work, and the way back."""

import re

from playwright.sync_api import expect

from framework.model.task import TaskState
from tests.support.api.served import app
from tests.support.dashboard.browser import confirm, press, row, shows, tab
from tests.support.running import NO_WAITS
from tests.support.waiting import until

CHECK = {"protocol": "COMMAND", "command": {"value": "false"}, "maxConsecutiveFailures": 0}


def test_roll_back_passes_over_versions_that_never_served(api, open_page):
    api.put("/v2/apps", [app(id, labels=NO_WAITS) for id in ("/a", "/b")])
    api.await_deployments()
    [good] = api.app("/a")["tasks"]
    page = open_page("deployments")
    for ids, added in ((["/a"], []), (["/a", "/b"], [app("/new")])):
        for mem, more in ((9001, []), (9002, added)):
            api.put("/v2/apps", [*({"id": id, "mem": mem} for id in ids), *more], force=True)
        expect(row(page, "9002").locator(".badge")).to_have_text("Stuck")
        press(page, "Roll back")
        dialog = page.get_by_role("dialog")
        expect(dialog).to_contain_text(re.compile(r"/agoes back to \d.*, the last that served"))
        expect(dialog).to_contain_text("/newis removed" if added else "/mem900232")
        confirm(page, "Roll back")
        until(lambda: [each["mem"] for each in api.get("/v2/apps")["apps"]] == [32, 32])
        shows(page, "No deployment is under way")
    assert [each["id"] for each in api.app("/a")["tasks"]] == [good["id"]]

    api.add("/never", mem=9001)
    api.put("/v2/apps/never", {"mem": 9002}, force=True)
    press(row(page, "9002"), "Roll back")
    expect(dialog).to_contain_text("There is no version to go back to")


def test_an_app_is_not_called_running_after_its_deployment_is_stopped(api, open_page):
    api.deployed("/web", instances=2, labels=NO_WAITS, backoffSeconds=0)
    api.put("/v2/apps/web", {"healthChecks": [CHECK]})
    shows(page := open_page("apps/web"), "4 tasks running (2 outdated) and 2 wanted")
    expect(
        page.locator("[data-title=Version]", has_text=re.compile(r":\d\doutdated"))
    ).to_have_count(2)
    press(page, "Stop")
    confirm(page, "Stop")
    status = page.locator(".title .badge")
    expect(status).to_have_text("Outdated")

    def newest(seen=()):
        version = api.app("/web")["version"]
        new = (task["id"] for task in api.running("/web") if task["version"] == version)
        return next((id for id in new if id not in seen), None)

    cause = "its command exited with status 1"
    api.report(newest(), TaskState.RUNNING, healthy=False, message=cause)
    expect(row(page, "Unhealthy")).to_contain_text(cause)

    def fail_one():
        if id := newest():
            api.report(id, TaskState.FAILED, message="it crashed")
        return api.get("/v2/dashboard/apps/web")["status"] == "failing"

    until(fail_one)
    expect(status).to_have_text("Failing")
    expect(page.locator(".notice.bad code").last).to_have_text("framework app rollback /web")
    press(page, "Roll back")
    confirm(page, "Roll back")
    expect(status).to_have_text("Running")
    shows(page, "2 of 2 tasks running")


def test_versions_opens_on_another_version_after_a_rollback(api, open_page):
    api.deployed("/web", labels=NO_WAITS)
    api.delete(f"/v2/deployments/{api.put('/v2/apps/web', {'cmd': 'stall'})['deploymentId']}")
    tab(page := open_page("apps/web"), "Versions")
    expect(row(page, "/cmd").locator("td")).to_have_text(["/cmd", '"sleep 600"', '"stall"'])
