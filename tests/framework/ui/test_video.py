"""Video work in the browser, on output that the pipeline really made."""

import re

from playwright.sync_api import expect

from executor.protocol.messages import Ending
from executor.protocol.video_work import FailedRecording, Outcome, Progress, Summary
from framework.model.task import TaskState
from tests.support.dashboard.browser import press, row, shows
from tests.support.dashboard.staging import report_progress, worker_of
from tests.support.waiting import until


def test_from_workers_to_one_recordings_shots(api, open_page, output):
    worker = worker_of(api, output)
    page = open_page("video")
    press(page, "/frames")
    for frames in (500, 1500):
        busy = {"decoders": ("nvdec",), "recording": "/in/dock.mp4"}
        report_progress(api, worker, frames=frames, done_here=1000, **busy)
    cells = ["Running", "cpu-1", "NVDEC", "dock.mp4", re.compile("^[1-9]"), "1,500"]
    expect(row(page, "dock.mp4").locator("td + td")).to_have_text(cells)
    shows(page, "25%")
    report_progress(api, worker, frames=6000, done_here=4000, **busy)
    expect(row(page, "dock.mp4")).to_have_count(0)

    press(page, "Failed 1")
    expect(row(page, "gate.mp4")).to_have_count(0)
    expect(row(page, "broken.mp4")).to_contain_text("not a video")
    press(page, "All 2")
    press(page, "<b>gate.mp4")
    shots = page.locator(".shots button")
    expect(shots).to_have_text(["0:00.0", "0:02.0", "0:04.0"])
    assert page.locator("path.cuts").get_attribute("d").count("M") == 2
    widths = "images => images.map(image => image.naturalWidth)"
    until(lambda: page.locator("main img").evaluate_all(widths) == [48] * 4)

    plot, picture = page.get_by_role("slider"), page.locator("figure img")
    plot.press("PageDown")
    plot.press("ArrowRight")
    expect(picture).to_have_attribute("alt", "Frame 51")
    shots.last.click()
    expect(picture).to_have_attribute("alt", "Frame 100")
    plot.hover()
    expect(picture).to_have_attribute("alt", re.compile("Frame 7[45]"))


def test_names_sizes_and_warnings_read_well(api, open_page, tmp_path):
    worker = worker_of(api, tmp_path)
    sizes = {"total": 999 * 2**20, "done_here": 888 * 2**20}
    report_progress(api, worker, warnings=("one", "two", "three"), **sizes)
    page = open_page("video")
    expect(page.locator(".caution")).to_have_text(["one", "two", "and more"])
    press(page, "/frames")
    expect(page.locator(".notice.warn strong")).to_have_text("Warnings")
    lines = """(element) => {
      const range = new Range();
      range.selectNodeContents(element);
      return range.getClientRects().length;
    }"""
    page.set_viewport_size({"width": 1200, "height": 700})
    assert page.get_by_text("888 MiB of 999 MiB").evaluate(lines) == 1
    for location, name in (("/in/é #1 ?.mp4", "é #1 ?.mp4"), ("s3://in/a.mp4?v=1/2", "a.mp4")):
        report_progress(api, worker, recording=location, **sizes)
        expect(page.get_by_title(location)).to_have_text(name)


def test_failures_show_even_when_the_output_is_out_of_reach(api, open_page, tmp_path):
    worker = worker_of(api, tmp_path / "elsewhere")
    summary = Summary(2, 90, ("cpu",), 1, (FailedRecording("/in/a.mp4", "it is cut short"),))
    api.report(worker.id, TaskState.FAILED, ending=Ending(Outcome(Progress(), summary)))
    page = open_page("apps/frames")
    shows(page, "1 of 2 recordings failed", "only the agents have that path")
    expect(row(page, "/in/a.mp4")).to_contain_text("it is cut short")
