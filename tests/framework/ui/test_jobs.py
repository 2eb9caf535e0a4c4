"""Jobs and their runs."""

from playwright.sync_api import expect

from framework.model.task import TaskState
from tests.support.dashboard.browser import confirm, press, row, shows, tab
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
    expect(row(page, "hello")).to_contain_text("5 4 * * *")
    expect(row(page, "hello").locator(".badge")).to_have_text("Failed")

    press(page, "hello")
    press(page, "Remove")
    confirm(page, "Remove")
    shows(page, "No jobs yet")
    assert api.get("/v1/jobs") == []
