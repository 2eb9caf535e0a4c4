"""Video work in the browser, on output that the pipeline really made."""

import itertools
import os
import re
import shutil
import threading
import time
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
from playwright.sync_api import expect

from executor.protocol.messages import Ending, decode_from_worker
from executor.protocol.output_layout import recording_key
from executor.protocol.video_work import FailedRecording, Outcome, Progress, Summary
from executor.tasks.video import RemoteCoordinator
from framework.model.task import TaskState
from tests.support.clips import clip
from tests.support.dashboard.browser import press, row, shows
from tests.support.dashboard.staging import report_progress, say, tasks_of, video_app, worker_of
from tests.support.oracle import read_frames
from tests.support.video.harness import Member, in_background, work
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
    until(lambda: page.locator("main img").evaluate_all(widths) == [96, 48, 48, 48])

    plot, picture = page.get_by_role("slider"), page.locator("figure img")
    plot.press("PageDown")
    plot.press("ArrowRight")
    expect(picture).to_have_attribute("alt", "Frame 51")
    shots.last.click()
    expect(picture).to_have_attribute("alt", "Frame 100")
    plot.hover()
    expect(picture).to_have_attribute("alt", re.compile("Frame 7[3-6]"))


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


def test_a_movement_beside_a_cut_is_the_peak_and_easy_to_point_at(api, open_page, output, tmp_path):
    copy, frames = shutil.copytree(output, tmp_path / "out"), range(6000)
    name = read_frames(copy)[0]["recording"]
    columns = {
        "recording": [name] * 6000,
        "frame": frames,
        "time": [frame / 25 for frame in frames],
        "motion": [{3002: 90.0, 3007: 20.0}.get(frame, 1.0) for frame in frames],
        "scene_cut": [frame == 3002 for frame in frames],
        **{side: [64] * 6000 for side in ("width", "height")},
    }
    pq.write_table(pa.table(columns), copy / "frames/part-000001.000000.parquet")
    worker_of(api, copy)
    page = open_page(f"video/{recording_key(name)}?of=/frames")
    plot = page.get_by_role("slider")
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 900})
        plot.press("Home")
        plot.hover(position={"x": plot.bounding_box()["width"] * 3007 / 5999 + 2, "y": 50})
        expect(page.locator("figcaption")).to_contain_text("frame 3,007 · motion 20")


def test_an_open_recording_follows_its_file_and_keeps_its_cursor(api, open_page, tmp_path):
    inputs, output = tmp_path / "in", tmp_path / "out"
    worker = worker_of(api, output)
    page = open_page("apps/frames")
    shows(page, "No recording is finished yet")

    def record(frames, **how):
        clip(inputs / "yard/a.mp4", frames=frames, **how)
        work(inputs, output)
        report_progress(api, worker, frames=frames)

    record(10)
    press(page, "a.mp4")
    page.get_by_role("slider").press("End")
    expect(page.locator("figure img")).to_have_attribute("alt", "Frame 9")
    record(20, size=(64, 48))
    shows(page, "64 \N{MULTIPLICATION SIGN} 48")
    expect(page.locator("figcaption")).to_contain_text("frame 9 ")
    widths = "images => images.map(image => image.naturalWidth)"
    until(lambda: page.locator("main img").evaluate_all(widths) == [64] * 7)

    path = clip(inputs / "yard/a.mp4", frames=60, options=("-movflags", "faststart"))
    os.truncate(path, path.stat().st_size * 3 // 4)
    work(inputs, output)
    report_progress(api, worker, frames=21)
    shows(page, "This recording failed")
    expect(page.locator("figcaption")).to_contain_text("frame 9 ")


def test_a_mistyped_input_is_not_blamed_on_the_output(api, open_page, tmp_path):
    worker = worker_of(api, tmp_path / "out")
    for _ in range(3):
        api.report(worker.id, TaskState.FAILED, message="the input /typo does not exist")
        if (found := api.get("/v2/dashboard/work")["work"][0])["error"]:
            break
        api.call("DELETE", "/v2/queue/frames/delay")
        api.await_running("/frames")
        [worker] = [each for each in tasks_of(api, "/frames") if each.counts]
    assert found["error"]
    shows(open_page("apps/frames"), "/typo does not exist", "failed before it wrote anything")


def test_a_watch_shows_what_its_output_holds_now(api, open_page, tmp_path):
    inputs, output = tmp_path / "in", tmp_path / "out"
    clip(inputs / "a.mp4", frames=30)
    (inputs / "b.mkv").write_bytes(b"not a video")
    definition = video_app("/frames", output)
    definition["video"]["watch"] = True
    api.post("/v2/apps", definition)
    api.await_running("/frames")
    [worker], page = tasks_of(api, "/frames"), open_page("apps/frames")
    total, failure = page.locator(".tile .value").nth(1), page.locator(".notice.warn")

    hours = itertools.count(time.monotonic(), 3600)

    @contextmanager
    def watching(run_id):
        member, stop = Member(), threading.Event()
        remote = RemoteCoordinator(worker.id, lambda data: say(api, decode_from_worker(data)), stop)

        def report_at_once(progress):
            remote.report(progress)
            remote.report_if_due(next(hours))

        member.warn, member.report = remote.warn, report_at_once
        settings = {"watch": True, "settleSeconds": 0.1, "run_id": run_id}
        running = in_background(work, inputs, output, member=member, stop=stop, **settings)
        try:
            yield
        finally:
            stop.set()
            running.result()

    with watching("run"):
        expect(total).to_have_text("30")
        expect(failure).to_contain_text("b.mkv failed")
        expect(row(page, "b.mkv")).to_contain_text(f"{inputs}/b.mkv")
    report_progress(api, worker)
    expect(total).to_have_text("0")
    with watching("run"):
        expect(total).to_have_text("30")
        expect(failure).to_contain_text("b.mkv failed")
        clip(tmp_path / "a.mp4", frames=12).replace(inputs / "a.mp4")
        clip(tmp_path / "b.mkv", frames=5).replace(inputs / "b.mkv")
        expect(total).to_have_text("17")
        expect(page.get_by_text("b.mkv failed")).to_have_count(0)
