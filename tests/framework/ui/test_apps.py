"""Apps, deployments, logs and the editor."""

import json

from playwright.sync_api import expect

from framework.model.task import TaskState
from tests.support.api.served import app
from tests.support.dashboard.browser import confirm, press, row, shows, tab
from tests.support.dashboard.staging import bind
from tests.support.running import NO_WAITS
from tests.support.waiting import until


def task_ids(api, id):
    return {task["id"] for task in api.running(id)}


def test_an_app_is_inspected_scaled_restarted_rolled_back_and_removed(api, open_page):
    api.deployed("/ml/train", gpus=1, env={"RATE": "1"})
    bind(api, "/ml/train")
    api.deployed("/web", labels=NO_WAITS)
    page = open_page("apps")
    expect(row(page, "/ml/train").locator("td")).to_have_text(
        ["/ml/train", "Running", "1 of 1", "1", "0.1", "32 MiB"]
    )
    press(page, "/ml/train")
    expect(row(page, "gpu-1")).to_contain_text("87% busy")
    tab(page, "Configuration")
    expect(page.locator("dt:text-is('GPUs') + dd")).to_have_text("1")
    shows(page, "RATE=1")

    page = open_page("apps/web")
    shows(page, "/web")
    press(page, "Scale")
    page.get_by_label("Instances").fill("3")
    page.keyboard.press("Enter")
    shows(page, "3 of 3 tasks running")

    before = task_ids(api, "/web")
    press(page, "Restart")
    confirm(page, "Restart")
    after = until(lambda: len(now := task_ids(api, "/web") - before) == 3 and now)
    expect(row(page, "Killed")).to_have_count(3)
    press(row(page, "Running").first, "Kill")
    confirm(page, "Kill")
    until(lambda: len(task_ids(api, "/web") - after) == 1)

    tab(page, "Versions")
    page.locator(".choices a").last.click()
    expect(row(page, "/instances").locator("td")).to_have_text(["/instances", "3", "1"])
    press(page, "Roll back to this version")
    confirm(page, "Roll back")
    shows(page, "1 of 1 task running")

    press(page, "Remove")
    confirm(page, "Cancel")
    assert api.app("/web")
    press(page, "Remove")
    confirm(page, "Remove")
    expect(page.locator("tbody .row-link")).to_have_text(["/ml/train"])
    shows(open_page("apps/web"), "App '/web' does not exist")


def test_deployments_are_overridden_rolled_back_and_stopped(api, open_page):
    api.deployed("/web", labels=NO_WAITS)
    api.put("/v2/apps/web", {"cmd": "stall"})
    page = open_page("apps/web")
    shows(page, "Deploying, step 1 of 1", "0 of 1 serving on the new version, and 1 left of")
    press(page, "Roll back")
    confirm(page, "Roll back")
    until(lambda: api.app("/web")["cmd"] == "sleep 600")
    api.await_deployments()

    api.put("/v2/apps", [{"id": "/web", "cmd": "stall"}, app("/other")])
    press(page, "Scale")
    page.get_by_label("Instances").fill("2")
    confirm(page, "Scale")
    expect(page.get_by_role("dialog")).to_contain_text("A deployment is under way")
    assert api.app("/web")["instances"] == 1
    confirm(page, "Override it")
    until(lambda: api.app("/web")["instances"] == 2)

    open_page("deployments")
    shows(page, "Changes that are under way")
    press(row(page, "/web"), "Stop")
    confirm(page, "Stop")
    shows(page, "No deployment is under way")
    assert api.app("/web")["cmd"] == "stall"


def test_health_failures_and_waiting_say_why(api, open_page):
    check = {"protocol": "COMMAND", "command": {"value": "true"}, "maxConsecutiveFailures": 0}
    api.add("/sick", healthChecks=[check])
    [task] = api.await_running("/sick")
    for healthy in (True, False):
        api.report(task["id"], TaskState.RUNNING, healthy=healthy)
    api.add("/crash", "false", backoffSeconds=300)
    api.add("/big", mem=9000)
    page = open_page("apps?status=unhealthy")
    expect(page.locator("tbody .row-link")).to_have_text(["/sick"])

    open_page("waiting")
    [why] = api.get("/v2/why/big")["why"]
    card = page.locator("article", has_text="/big")
    for text in (
        why["reason"],
        why["cure"].partition(" (")[0],
        "Cannot start",
        "2 nodes: too little memory",
    ):
        expect(card).to_contain_text(text, ignore_case=True)

    page.get_by_label("Search waiting work").fill("ash CR")
    expect(page.locator("article h2")).to_have_text(["/crash"])
    press(page, "/crash")
    shows(page, "The last failure was", "as its cmd says", "next try in")
    press(page, "Try now")
    expect(row(page, "Failed")).to_have_count(2)

    api.add("/brief", backoffSeconds=250)
    [task] = api.await_running("/brief")
    api.report(task["id"], TaskState.FINISHED)
    shows(open_page("apps/brief"), "use a job for what ends")


def test_logs_follow_the_task(api, open_page):
    [task] = api.deployed("/web")
    logs, out = api.cluster.logs, (task["id"], "stdout")
    logs[out] = "\x1b[32mfirst\x1b[0m\ncafé".encode()[:-1]
    logs[task["id"], "stderr"] = b"filler\n" * 100_000 + b"the end\n"
    page = open_page("apps/web?tab=logs")
    log = page.locator(".log")
    expect(log).to_have_text("first caf")
    logs[out] += "é".encode()[-1:] + b"\nmore\n"
    expect(log).to_have_text("first café more")
    logs[out] += b"10%\r20%\r"
    expect(log).to_have_text("first café more 20%")
    logs[out] += b"100%\r\ndone\r\n"
    expect(log).to_have_text("first café more 100% done")
    logs[out] = b"rotated\n"
    expect(log).to_have_text("rotated")

    press(page, "stderr")
    expect(log).to_contain_text("the end")
    assert log.text_content().startswith("Earlier lines") and len(log.text_content()) < 140_000
    assert log.evaluate("log => log.scrollHeight - log.scrollTop - log.clientHeight") < 2


def test_faults_show_on_their_lines_and_a_sound_definition_is_created(api, open_page):
    page = open_page("apps")
    press(page, "New app")
    shows(page, "A valid app")
    field, lines = page.get_by_label("Definition"), page.locator(".editor .line")

    field.fill('{\n "id": "/😀" "cmd": "x"\n}')
    expect(lines.nth(1)).to_have_class("line error")
    expect(page.locator(".faulty")).to_have_text('"cmd"')

    fetch = '"fetch": [{"uri": "/a", "extract": true},\n{"uri": 3}]'
    field.fill(f'{{"id": "/new", "cmd": "\\"gpus\\": [",\n"gpus": 0.5,\n"memm": 1,\n{fetch}}}')
    shows(page, "2 faults")
    expect(lines).to_have_class(["line", "line error", "line warning", "line", "line error"])
    expect(lines.nth(1)).to_contain_text("TASK_ERROR")
    press(page, "Create")
    expect(field).to_be_focused()
    assert field.evaluate("f => f.value.slice(f.selectionStart)").startswith('"gpus": 0.5')
    assert api.get("/v2/apps") == {"apps": []}

    typed = json.dumps(app("/new"))
    field.fill(typed)
    press(page, "Cluster 2")
    shows(page, "2 nodes")
    page.go_back()
    expect(field).to_have_value(typed)
    field.press("Control+Enter")
    expect(page.locator("h1")).to_have_text("/new")

    api.await_deployments()
    press(page, "Edit")
    shows(page, "Edit /new", "A valid app")
    expect(page.locator(".findings button")).to_have_count(0)
    field.fill(field.input_value().replace("sleep 600", "sleep 5"))
    press(page, "Deploy")
    expect(page.locator("h1")).to_have_text("/new")
    assert api.app("/new")["cmd"] == "sleep 5"

    open_page("editor")
    field.fill(typed)
    expect(lines.first).to_contain_text("/new already exists")
    field.fill(json.dumps({"id": "/shop", "apps": [app("a"), app("b")]}))
    press(page, "Create")
    expect(page.locator("tbody .row-link")).to_have_text(["/shop/a", "/shop/b"])
