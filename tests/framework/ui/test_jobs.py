"""Jobs and their runs."""

from playwright.sync_api import expect

from framework.model.task import TaskState
from framework.store.sqlite import SqliteStore
from tests.support.api.served import job
from tests.support.dashboard.browser import confirm, press, row, shows, tab
from tests.support.dashboard.staging import node
from tests.support.waiting import until


def test_a_job_is_created_run_stopped_edited_and_removed(api, open_page):
    page = open_page("jobs")
    shows(page, "No jobs yet")
    press(page, "New job")
    shows(page, "A valid job")
    field = page.get_by_label("Definition")
    field.fill(field.input_value().replace('"cron"', '"enabled": false, "cron"'))
    press(page, "Create")
    shows(page, "It has not run yet", "0 * * * *")

    press(page, "Run now")
    [task] = until(lambda: api.get("/v2/tasks", embed="runs")["tasks"])
    api.cluster.logs[task["id"], "stdout"] = b"all done\n"
    api.report(task["id"], TaskState.FINISHED)
    expect(row(page, "Succeeded")).to_have_count(1)
    press(page, "Run now")
    press(row(page, "Running"), "Stop")
    confirm(page, "Stop")
    expect(row(page, "Failed")).to_contain_text("It was stopped")
    press(row(page, "Succeeded"), "Logs")
    shows(page, "all done", "The task has ended")

    press(page, "Edit")
    shows(page, "A valid job")
    field.fill(field.input_value().replace('"gpus": 0', '"gpus": 1').replace("0 * *", "5 4 *"))
    press(page, "Save")
    tab(page, "Configuration")
    expect(page.locator("dt:text-is('GPUs') + dd")).to_have_text("1")
    open_page("jobs")
    expect(row(page, "hello")).to_contain_text("5 4 * * *offUTC")
    expect(row(page, "hello").locator(".badge")).to_have_text("Failed")

    press(page, "hello")
    press(page, "Remove")
    confirm(page, "Remove")
    shows(page, "No jobs yet")
    assert api.get("/v1/jobs") == []


def live_tasks(api, count):
    return until(lambda: len(now := api.get("/v2/tasks", embed="runs")["tasks"]) == count and now)


def test_logs_are_those_of_the_latest_run_of_this_very_job(start_api, visit, tmp_path):
    def start():
        return start_api(store=lambda: SqliteStore(tmp_path / "state"))

    def finish(words):
        [task] = live_tasks(api, 1)
        api.cluster.logs[task["id"], "stdout"] = words
        api.report(task["id"], TaskState.FINISHED)

    api = start()
    api.post("/v1/jobs", job("j"))
    api.add("/big", mem=9000)
    page = visit(api.url).open("jobs/j?tab=logs")
    page.get_by_role("button", name="Run now").dblclick(delay=100)
    finish(b"the first")
    shows(page, "the first")
    press(page, "Run now")
    finish(b"the second")
    shows(page, "the second")
    assert api.get("/v1/jobs/j", embed="history")["history"]["successCount"] == 2

    logs, [waiting] = api.cluster.logs, api.get("/v2/dashboard/waiting")["waiting"]
    page.goto("about:blank")
    api.close()
    api = start()
    api.cluster.logs = logs
    assert api.get("/v2/dashboard/waiting")["waiting"][0]["since"] == waiting["since"]
    shows(page := visit(api.url).open("jobs/j?tab=logs"), "the second")
    press(page, "Run now")
    finish(b"the third")
    shows(page, "the third")
    api.delete("/v1/jobs/j")
    api.post("/v1/jobs", job("j"))
    shows(page, "No logs yet")
    assert api.get("/v2/tasks", of="j", embed="runs,ended")["tasks"] == []


def test_a_gang_and_an_array_are_each_one_thing(start_api, visit):
    api = start_api(nodes=[node("a", gpus=1), node("b", gpus=1)])
    for id, labels in (("gang", {"GANG_SIZE": "2"}), ("sweep", {})):
        definition = job(id, labels=labels)
        definition["run"]["gpus"] = 1
        api.post("/v1/jobs", definition)
    api.post("/v1/jobs/gang/runs")
    visiting = visit(api.url)
    expect(row(page := visiting.open("jobs"), "gang of 2")).to_contain_text("Running")
    expect(page.locator("tbody td:last-child")).to_have_text(["2", "1"])  # GPUs
    press(page, "gang")
    shows(page, "A gang of 2 tasks, each with 1 GPU")
    page.get_by_text("A gang of 2 tasks", exact=True).click()
    members = api.get("/v1/jobs/gang/runs")[0]["gang"]["members"]
    expected = [f"Rank {rank}{members[rank]['host']}Running" for rank in (0, 1)]
    expect(page.locator(".members li")).to_have_text(expected)

    api.post("/v1/jobs/sweep/arrays", {"indexes": "1-150"})
    shows(visiting.open("waiting"), "150 runs of an array")
    expect(page.locator("article")).to_have_count(1)
    api.delete("/v1/jobs/gang", stopCurrentJobRuns=True)
    until(lambda: api.get("/v1/jobs/sweep/arrays")[0]["counts"]["running"] == 2)
    api.report(live_tasks(api, 2)[0]["id"], TaskState.FAILED, message="out of memory")
    visiting.open("jobs/sweep")
    expect(page.locator("tbody tr")).to_contain_text(["147 waiting · 2 running · 1 failed"])
    page.locator("tbody .row-link").click()
    press(page, "Failed 1")
    expect(page.locator("tbody tr")).to_contain_text(["out of memory"])
    press(page, "Stop")
    confirm(page, "Stop")
    press(page, "Retry")
    confirm(page, "Retry")
    shows(page, "148 waiting · 2 running")
