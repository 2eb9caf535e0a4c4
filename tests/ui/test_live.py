"""Pages follow the event stream: here they have no other way to learn of a change."""

import pytest
from playwright.sync_api import expect

from framework.model.task import TaskState
from tests.support.waiting import until
from tests.ui.browser import press, row, shows
from tests.ui.staging import bind, report_progress, report_use, video_job, worker_of

# A page also reloads after a long silence. That wait never ends.
ONLY_EVENTS = """
const wait = setTimeout;
window.setTimeout = (action, delay) => (delay < 10_000 ? wait(action, delay) : 0);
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
    shows(page, "1 warning", "<u>it fell back to the CPU")
    report_progress(api, worker, done_here=3000)
    shows(page, "75%")


def test_news_concerns_a_page_only_by_its_topics_and_ids(tab):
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
      return cases.map(([news, followed]) => concerns(news, followed));
    }"""
    assert tab.open().evaluate(judge, cases) == [expected for *_, expected in cases]
