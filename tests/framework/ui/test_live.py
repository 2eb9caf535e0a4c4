"""Pages follow the event stream: here they have no other way to learn of a change."""

import re

import pytest
from playwright.sync_api import expect

from framework.model.task import TaskState
from framework.scheduling.events import Disconnected
from tests.support.api.served import app
from tests.support.dashboard.browser import press, row, shows
from tests.support.dashboard.staging import bind, report_progress, report_use, video_job, worker_of
from tests.support.waiting import until

# A page also reloads after a long silence. That wait never ends.
ONLY_EVENTS = """
const wait = setTimeout;
let isOpen = false, isResting = false;
window.setTimeout = (action, delay) => {
  isResting = delay > 20_000;
  return delay < 20_000 ? wait(action, delay) : 0;
};
window.EventSource = class extends EventSource {
  constructor(url) {
    super(url);
    this.addEventListener("open", () => ([isOpen, isResting] = [true, false]));
  }
};
window.isQuiet = () => isOpen && isResting;
"""


@pytest.fixture
def tab(api, visit):
    opened = visit(api.url)
    opened.page.add_init_script(ONLY_EVENTS)
    return opened


def test_a_list_grows_and_leaves_the_focus_alone(api, tab):
    page = tab.open("apps")
    shows(page, "No apps yet")
    for count, id in enumerate(("/m", "/z", "/a"), 1):
        api.add(id)
        expect(page.locator("tbody tr")).to_have_count(count)
        if id == "/m":
            page.keyboard.press("j")
    expect(page.locator(":focus")).to_have_text("/m")


def test_nodes_follow_their_cards(api, tab):
    page = tab.open("cluster")
    shows(page, "Free 1")
    api.deployed("/train", gpus=1)
    shows(page, "Used 1")
    bind(api, "/train", idle=True)
    shows(page, "Idle 1")
    page.locator(".node", has_text="gpu-1").click()
    shows(page, "idle for 45 min")
    report_use(api, "/train", idle=False)
    shows(page, "87% busy")


def settled(page, *texts):
    """So that the load which follows the stream's opening cannot bring the next change."""
    shows(page, *texts)
    until(lambda: page.evaluate("isQuiet()"))


def test_a_list_fetches_only_the_rows_that_have_changed(api, tab):
    api.deployed("/still")
    settled(page := tab.open("apps"), "/still")
    tab.requested.clear()
    api.deployed("/new")
    expect(page.locator("tbody .badge")).to_have_text(["Running", "Running"])
    api.delete("/v2/apps/new")
    expect(page.locator("tbody .row-link")).to_have_text(["/still"])
    asked = {url.partition("/v2/dashboard/")[2] for url in tab.requested}
    assert asked == {"status", "apps?id=%2Fnew"}


def test_waiting_follows_a_change_of_what_is_asked_for(api, tab):
    api.add("/big", gpus=4)
    settled(page := tab.open("waiting"), "Needs 4 GPUs")
    api.put("/v2/apps/big", {"gpus": 8}, force=True)
    shows(page, "Needs 8 GPUs")


@pytest.mark.parametrize("place", ["cluster", "cluster/gpu-1-id"])
def test_stranded_gpus_follow_what_waits(api, tab, place):
    api.deployed(
        "/hog",
        cpus=3,
        labels={"GPU_SCHEDULING_BEHAVIOR": "unrestricted"},
        constraints=[["hostname", "IS", "gpu-1"]],
    )
    api.add("/train", gpus=1, cpus=2)
    page = tab.open(place)
    stranded = page.locator(".bar .stranded")
    expect(stranded).to_have_count(1)
    settled(page)
    api.put("/v2/apps/train", {"cpus": 0.5, "constraints": [["rack", "IS", "r9"]]}, force=True)
    expect(stranded).to_have_count(0)


def test_an_app_follows_those_that_its_deployment_waits_for(api, tab):
    checks = [{"protocol": "COMMAND", "command": {"value": "true"}}]
    first = [app(id, healthChecks=checks) for id in ("/a", "/b")]
    api.put("/v2/apps", [*first, app("/c", dependencies=["/a", "/b"])])
    settled(page := tab.open("apps/c"), "finish with /a, /b")
    api.report(api.app("/a")["tasks"][0]["id"], TaskState.RUNNING, healthy=True)
    shows(page, "finish with /b")


def test_every_page_says_that_it_may_be_old_while_the_master_is_away(api, tab):
    [task] = api.deployed("/web")
    page = tab.open("apps")
    shows(page, "/web")
    api.cluster.post(Disconnected("the master is gone"))
    page.set_viewport_size({"width": 1100, "height": 300})
    for place in ("apps", "cluster/cpu-1-id", f"tasks/{task['id']}", "waiting", "editor"):
        tab.open(place)
        expect(page).to_have_title(re.compile(place.split("/")[0].capitalize()))
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        expect(page.get_by_text("may be out of date")).to_be_in_viewport()
    api.cluster.connect()
    expect(page.get_by_text("may be out of date")).to_have_count(0)


def test_a_video_job_is_followed_from_its_definition_to_its_end(api, tab, tmp_path):
    page = tab.open("jobs")
    shows(page, "No jobs yet")
    api.post("/v1/jobs", video_job("nightly", tmp_path))
    press(page, "nightly")
    shows(page, "It has not run yet")
    api.post("/v1/jobs/nightly/runs")
    expect(row(page, "Running")).to_have_count(1)

    tab.open("video")
    expect(row(page, "nightly/")).to_contain_text("Running")
    [task] = until(lambda: api.get("/v2/tasks", embed="runs")["tasks"])
    api.report(task["id"], TaskState.ERROR, message="it has no user")
    expect(row(page, "it has no user").locator(".badge")).to_have_text("Failed")
    expect(page.locator("tbody .row-link")).to_have_text(["nightly"])


def test_video_work_shows_its_progress_and_warnings(api, tab, tmp_path):
    worker = worker_of(api, tmp_path)
    page = tab.open("video")
    shows(page, "0%")
    report_progress(api, worker, done_here=1000, warnings=("<u>it fell back to the CPU",))
    shows(page, "25%", "<u>it fell back to the CPU")
    press(page, "/frames")
    shows(page, "Warnings", "<u>it fell back to the CPU")
    report_progress(api, worker, done_here=3000)
    shows(page, "75%")


def test_changes_concern_a_page_only_by_its_topics_and_ids(tab):
    cases = [
        ({"apps": ["/a", "/b"]}, {"apps": ["/b"]}, True),
        ({"apps": ["/ab"], "tasks": ["/a"]}, {"apps": ["/a"]}, False),
        ({"jobs": ["night/1"]}, {"jobs": ["night"]}, True),
        ({"jobs": ["nightly/1"]}, {"jobs": ["night"]}, False),
        ({"nodes": None}, {"nodes": ["n"]}, True),
        ({"nodes": ["n"]}, {"nodes": None}, True),
        ({"nodes": None}, {"apps": None}, False),
    ]
    judge = """async (cases) => {
      const { concerns } = await import("./ui/lib/live.js");
      return cases.map(([changes, followed]) => concerns(changes, followed));
    }"""
    assert tab.open().evaluate(judge, cases) == [expected for *_, expected in cases]
