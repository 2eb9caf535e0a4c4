"""Timelines in the browser, from a scheduler and from `framework output view`."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import requests
from click.testing import CliRunner
from playwright.sync_api import expect

from framework.cli import main
from tests.support.dashboard.browser import press, shows, tab
from tests.support.dashboard.cameras import key_of
from tests.support.dashboard.staging import video_app
from tests.support.needs import program
from tests.support.video.harness import work
from tests.support.waiting import until


def point(page, lane, share):
    strip = page.get_by_role("slider", name=lane, exact=True)
    strip.hover(position={"x": strip.bounding_box()["width"] * share, "y": 5})
    return strip


def plays(page, width):
    video = page.get_by_role("dialog").locator("video")
    until(lambda: video.evaluate("(video) => video.currentTime > 0 && video.videoWidth") == width)


def test_from_a_camera_to_a_moment_its_clip_and_a_filters_events(api, open_page, cameras):
    api.post("/v2/apps", video_app("/v", cameras, instances=0))
    page = open_page("apps/v")
    tab(page, "Cameras")
    page.get_by_role("link", name="29 Mar").click()
    shows(page, "<i>gate", "Sunday", "Europe/Berlin", "with 2 gaps", "12:00:20 · failed")

    # The gap's own link zooms in: on 11:59:02 to 12:01:50.
    press(page, "12:00:12 · 28 s")
    shows(page, "11:59:02 to 12:01:50")
    point(page, "Motion", 85 / 168)
    shows(page, "12:00:2", "Nothing was recorded at this time")
    point(page, "Recorded", 100 / 168)
    shows(page, "12-00-40.mp4")
    expect(page.locator(".box")).to_have_count(0)
    point(page, "things", 64.3 / 168)
    expect(page.locator(".box")).to_have_text("it's <b> 50%")
    box, image = (page.locator(each).bounding_box() for each in (".box", ".picture img"))
    shares = [(box["x"] - image["x"]) / image["width"], box["height"] / image["height"]]
    assert shares == pytest.approx([0.25, 0.25], abs=0.01)
    page.mouse.down()
    page.mouse.up()
    expect(page.get_by_role("dialog")).to_contain_text("2026-03-29 · 12:00:06")
    plays(page, 96)
    press(page, "Close")

    press(page, "labels: it's <b>")
    expect(page.locator(".events .list button")).to_have_text(["12:00:065 frames"])
    page.get_by_label("Filter").fill("<b> > 1")
    press(page, "List events")
    expect(page.get_by_role("alert")).to_contain_text("the query is not valid")
    page.get_by_label("Filter").fill("things = 0")
    page.keyboard.press("Enter")
    expect(page.locator(".events .list b")).to_have_text(["00:00:00", "12:00:00", "12:00:40"])
    press(page, "The day before")
    expect(page.locator(".events .list b")).to_have_text(["23:59:58"])


def test_recordings_that_all_failed_are_not_called_unfinished(api, open_page, tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"not a video")
    work(tmp_path / "a.mp4", tmp_path / "out")
    api.post("/v2/apps", video_app("/v", tmp_path / "out", instances=0))
    shows(open_page("apps/v?tab=cameras"), "No recording has frames yet")


@pytest.fixture(scope="module")
def viewed(cameras, tmp_path_factory):
    """The viewer's address, and its output."""
    output = shutil.copytree(cameras, tmp_path_factory.mktemp("viewed") / "out")
    command = [sys.executable, "-m", "framework", "output", "view", "out"]
    with subprocess.Popen(command, cwd=output.parent, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", viewer.stdout.readline())[0], output
        finally:
            viewer.terminate()
    assert viewer.returncode == 0


def test_an_output_is_viewed_with_no_scheduler(visit, viewed):
    page = visit(viewed[0], viewport={"width": 390, "height": 800}).open()
    shows(page, "<i>gate", "1 failed", "laid end to end")
    press(page, "No camera")
    press(page, "upright.avi")
    shows(page, "Scene cuts")
    screen, image = (page.locator(each).bounding_box() for each in (".screen", ".picture img"))
    assert image["height"] > 300 and image["width"] > 0.7 * screen["width"]
    press(page, "Play this moment")
    plays(page, 36)  # which Chromium could not, as it is stored
    press(page, "Close")
    press(page, "out")
    page.get_by_label("Search recordings").fill("gate 00-04")
    expect(page.locator("tbody .row-link")).to_have_text(["12-00-04.mp4"])
    shutil.move(viewed[1] / "recordings", viewed[1] / "aside")
    (viewed[1] / "recordings").mkdir()
    expect(page.get_by_text("No recording is finished yet")).to_be_visible(timeout=20_000)


def test_the_viewer_shows_nothing_to_other_sites_or_users(viewed, cameras):
    picture = f"{viewed[0]}/v2/dashboard/recordings/{key_of(cameras)}/picture"
    assert requests.get(picture).headers["Cross-Origin-Resource-Policy"] == "same-origin"
    assert requests.get(picture).ok
    for name, value in [("Sec-Fetch-Site", "same-site"), ("Host", "other.example"), ("Via", "x")]:
        assert requests.get(picture, headers={name: value}).status_code == 403
    if os.geteuid() == 0:
        command = [program("curl"), "-qs", "--noproxy", "*", picture]
        said = subprocess.run(command, user="nobody", capture_output=True, check=True)
        assert b"only to the user who opened it" in said.stdout


def test_the_viewer_needs_an_output_and_beyond_loopback_credentials(cameras, tmp_path):
    def view(*arguments):
        return CliRunner().invoke(main, ["output", "view", *map(str, arguments)]).output

    assert "there is no video output in" in view(tmp_path)
    assert "give --credentials FILE" in view(cameras, "--listen", "0.0.0.0:0")
