"""Timelines, events, pictures and clips, through the scheduler's routes."""

import io
import shutil
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import psutil
import pytest
from PIL import Image

from executor.protocol.output_layout import recording_key
from executor.protocol.video_work import WorkError
from executor.video.viewing import confinement
from executor.video.viewing.answers import answer
from framework.api import viewing
from framework.api.access.admission import Access
from framework.api.access.credentials import Credentials
from tests.support.api.people import ADMIN, READER, TEXT
from tests.support.clips import clip, ffmpeg, remux, with_display_matrix
from tests.support.dashboard.cameras import DAY, GATE, NOON, key_of
from tests.support.dashboard.staging import video_app
from tests.support.oracle import read_frames
from tests.support.video import formats
from tests.support.video.harness import work
from tests.support.video.servers import moto
from tests.support.waiting import until

CAMERAS, RECORDINGS = "/v2/dashboard/cameras", "/v2/dashboard/recordings"
ADA = ("ada", "vision-secret-0123456789")


@pytest.fixture
def ask(api, cameras):
    api.post("/v2/apps", video_app("/v", cameras, instances=0))
    return lambda path, **query: api.call("GET", path, of="/v", **query)


def test_a_day_has_its_gaps_its_motion_and_its_findings(ask, cameras):
    undated, gate = ask(CAMERAS).json()["cameras"]
    assert [(day["name"], day["hasClock"]) for day in undated["days"]] == [("1", False)]
    days = [[day[key] for key in ("name", "length", "recorded", "failed")] for day in gate["days"]]
    assert days == [["2026-03-28", 86400, 2, 0], [DAY, 82800, 18, 1]]

    day, key = ask(f"{CAMERAS}/timeline", **GATE).json(), key_of(cameras)
    assert day["spans"] == [[0, 2], [NOON, NOON + 12], [NOON + 40, NOON + 44]]
    assert day["failed"] == [[NOON + 20, key_of(cameras, f"<i>gate/{DAY}/12-00-20.mp4")]]
    lanes = {lane["name"]: lane for lane in day["lanes"]}
    for name in ("labels: it's <b>", "things"):
        assert lanes[name]["marks"] == [[NOON + 6, 1, key, 10]]
        events = ask(f"{CAMERAS}/events", **GATE, where=lanes[name]["where"]).json()["events"]
        assert events == [[NOON + 6, 5, key, 10, NOON + 6.8]]

    near = ask(f"{CAMERAS}/timeline", **GATE, start=NOON, end=NOON + 12).json()
    assert [mark[0] for mark in near["motion"]] == [NOON + row / 5 for row in range(60)]
    assert {mark[3] for mark in near["motion"] if mark[1] > 5} <= {10, 15}
    assert ask(f"{CAMERAS}/timeline", camera="other").status_code == 404


class Looking:
    @staticmethod
    def at(frames, column):
        return {column: np.ones(len(frames))}


def test_whether_a_plugin_ran_is_no_finding(tmp_path):
    """With no gate, a column of such a name is the plugin's own."""
    plugins = [
        {"function": f"{__name__}:Looking.at", "args": {"column": column}, "when": when}
        for column, when in [("a", "moving"), ("b", "moving"), ("Looking_at_3_ran", "always")]
    ]
    work(clip(tmp_path / "a.mp4", frames=3), out := tmp_path / "out", plugin=plugins)
    assert {"Looking_at_ran", "Looking_at_2_ran"} < read_frames(out)[0].keys()
    view = {"camera": "", "day": "", "start": 0, "end": 0, "with_findings": True}
    lanes = answer(str(out), "timeline", view)[0]["lanes"]
    assert [lane["name"] for lane in lanes] == ["a", "b", "Looking_at_3_ran"]


def test_events_keep_to_their_day_and_camera(ask):
    def events(**day):
        found = ask(f"{CAMERAS}/events", **day, where="true").json()["events"]
        return [(time, frame, last) for time, _, _, frame, last in found]

    assert events(**GATE) == [(0, 10, 1.8), (NOON, 0, NOON + 11.8), (NOON + 40, 0, NOON + 43.8)]
    assert events(camera="", day="1") == [(0, 0, 1.16)]


def test_opening_a_day_starts_the_process_for_its_filters(ask):
    ask(f"{CAMERAS}/events", **GATE)  # so that it is not in the middle of an earlier test's
    viewing.filters.stop()
    assert ask(CAMERAS).ok
    before = set(psutil.Process().children())
    assert ask(f"{CAMERAS}/timeline", **GATE).ok
    [started] = until(lambda: set(psutil.Process().children()) - before)
    assert ask(f"{CAMERAS}/events", **GATE, where="things > 0").json()["total"] == 1
    assert set(psutil.Process().children()) - before == {started}


def test_a_filters_times_are_in_the_zone_that_the_page_shows(ask):
    where = f"timestamp >= '{DAY} 12:00:30' and hour(timestamp) = 12"
    [event] = ask(f"{CAMERAS}/events", **GATE, where=where).json()["events"]
    assert event[0] == NOON + 40


def test_a_filter_is_one_condition_and_reads_no_file(ask, tmp_path):
    (secret := tmp_path / "secret.csv").write_text("word\nhidden\n")
    for where, cause in [
        (f"(select error(content) from read_text('{secret}'))", "disabled"),
        (f"exists (from '{secret}')", "disabled"),
        (f"true; copy frames to '{tmp_path}/copy.csv'", "not valid"),
        ("persons > 0", "persons"),
    ]:
        reply = ask(f"{CAMERAS}/events", **GATE, where=where)
        assert (reply.status_code, cause in reply.text) == (422, True), reply.text
        assert "hidden" not in reply.text
    assert list(tmp_path.glob("*.csv")) == [secret]


def test_an_endless_filter_is_stopped_and_holds_nothing_up(api, ask, monkeypatch):
    endless = "(select sum(hash(range)) from range(1000000000000000)) > 0"
    with ThreadPoolExecutor() as pool:
        filtering = pool.submit(ask, f"{CAMERAS}/events", **GATE, where=endless)
        assert ask(f"{CAMERAS}/timeline", **GATE).ok and api.get("/v2/apps")["apps"]
        assert not filtering.done()
        monkeypatch.setattr(viewing, "PATIENCE", 0)
        assert "was stopped" in filtering.result().json()["message"]
    monkeypatch.undo()
    assert ask(f"{CAMERAS}/events", **GATE, where="things > 0").json()["total"] == 1


def test_a_picture_is_its_frames_and_a_clip_joins_the_segments(ask, cameras):
    path = f"{RECORDINGS}/{key_of(cameras)}"

    def has_the_thing(image):
        return np.asarray(image)[24, 48, 0] > 200

    pictures = (ask(f"{path}/picture", frame=frame).content for frame in (9, 10, 14, 15))
    assert [has_the_thing(Image.open(io.BytesIO(each))) for each in pictures] == [0, 1, 1, 0]
    [box] = ask(f"{path}/row", frame=10).json()["boxes"]
    assert [box[side] for side in ("x", "y", "width", "height")] == [0.25, 0.25, 0.5, 0.25]
    assert ask(f"{path}/row", frame=9).json()["boxes"] == []

    for convert in (False, True):
        reply = ask(f"{path}/clip", frame=5, convert=convert)
        with av.open(io.BytesIO(reply.content)) as clip:
            frames = [(each.time, has_the_thing(each.to_image())) for each in clip.decode(video=0)]
        lead = float(reply.headers["Clip-Lead"])
        assert [round(time - lead, 1) for time, has in frames if has] == [3, 3.2, 3.4, 3.6, 3.8]
        assert round(frames[-1][0] - lead, 1) == 8.8
    assert "has no frame 20" in ask(f"{path}/picture", frame=20).text


def test_format_1_has_a_timeline_and_its_thumbnails_stand_in(api, tmp_path):
    _, output = formats.unpack(1, tmp_path)
    api.post("/v2/apps", video_app("/v", output, instances=0))
    day = api.get(f"{CAMERAS}/timeline", of="/v")
    assert (day["hasClock"], day["isArea"]) == (False, False)
    assert "red" in [lane["name"] for lane in day["lanes"]]
    _, peak, key, frame = max(day["motion"], key=lambda mark: mark[1])
    assert peak > 0 and api.get(f"{CAMERAS}/events", of="/v", where="red > 0")["total"] > 0
    picture = api.call("GET", f"{RECORDINGS}/{key}/picture", of="/v", frame=frame)
    assert Image.open(io.BytesIO(picture.content)).width == 16
    assert "is gone" in api.call("GET", f"{RECORDINGS}/{key}/clip", of="/v", frame=frame).text


def test_who_sees_findings_and_whose_recordings_are_opened(start_api, cameras, tmp_path):
    def start(*allowed):
        lines = [f"ada admin:/vision {ADA[1]}", *(f"allow /vision {each}" for each in allowed)]
        api = start_api(access=Access(Credentials.parse(TEXT + "\n".join(lines))))
        api.session.auth = ADMIN
        api.post("/v2/apps", video_app("/vision/v", output, instances=0))
        query = {"of": "/vision/v", **GATE}
        return lambda user, path: api.session.get(api.url + path, params=query, auth=user)

    output = shutil.copytree(cameras, tmp_path / "out")
    row, *media = (f"{RECORDINGS}/{key_of(cameras)}/{each}" for each in ("row", "picture", "clip"))
    get = start(f"output {tmp_path}")
    assert ["things" in get(u, f"{CAMERAS}/timeline").text for u in (READER, ADA)] == [False, True]
    assert {get(READER, each).status_code for each in (row, *media, f"{CAMERAS}/events")} == {403}
    # Its tasks write its output, which could name any file that the scheduler can read.
    for path in media:
        assert "allow /vision read-only-volume" in get(ADA, path).json()["message"]
    get = start(f"read-only-volume {cameras.parent}/in")
    assert all(get(ADA, path).ok for path in (row, *media))

    linked = shutil.copytree(cameras, tmp_path / "linked", ignore=shutil.ignore_patterns("frames"))
    (linked / "frames").symlink_to(cameras / "frames")
    output = linked
    assert "leads out of the output" in start()(ADA, row).text


def media_of(output, recording, kind, within=None, **more):
    asked = {"key": recording_key(str(recording)), "frame": 0, "within": within, "urls": False}
    return answer(str(output), kind, asked | more)[1]


def test_no_link_or_playlist_leads_to_a_file_that_is_not_allowed(tmp_path, monkeypatch):
    own, out = tmp_path / "own", tmp_path / "out"
    other = clip(tmp_path / "other/a.ts", frames=5)
    linked, playlist = remux(other, clip(own / "a.mp4", frames=1)), own / "b.mp4"
    (own / "part.ts").symlink_to(other)
    playlist.write_text("ffconcat version 1.0\nfile part.ts\nduration 0.2\n")
    work([linked, playlist], out)
    assert media_of(out, linked, "picture", [str(own)]) and media_of(out, playlist, "picture")
    with pytest.raises(WorkError, match="cannot read"):
        media_of(out, playlist, "picture", [str(own)])

    def check_and_then_link(*arguments, check=confinement.check_recording):
        check(*arguments)
        linked.symlink_to(linked.rename(tmp_path / "other/a.mp4"))

    monkeypatch.setattr(confinement, "check_recording", check_and_then_link)
    with pytest.raises(confinement.ForbiddenError):
        media_of(out, linked, "picture", [str(own)])
    answer(str(out), "events", {"camera": "", "day": "", "where": "true"})
    (out / "frames").symlink_to((out / "frames").rename(tmp_path / "other/frames"))
    with pytest.raises(WorkError, match="leads out of the output"):
        answer(str(out), "row", {"key": recording_key(str(linked)), "frame": 0})
    with pytest.raises(WorkError, match="leads out of the output"):
        answer(str(out), "events", {"camera": "", "day": "", "where": "true"})


@pytest.mark.parametrize("matrix", [(-1, 0, 0, 1), (0, 1, 1, 0), (0, 1, -1, 0)])
def test_a_converted_clip_is_turned_and_mirrored_as_ffmpeg_shows_it(tmp_path, matrix):
    path = with_display_matrix(clip(tmp_path / "a.mp4", frames=2), *matrix)
    work(path, tmp_path / "out")
    converted = media_of(tmp_path / "out", path, "clip", seconds=0, convert=True)
    with av.open(io.BytesIO(converted)) as opened:
        shown = np.asarray(next(opened.decode(video=0)).to_image(), int)
    right = Image.open(io.BytesIO(ffmpeg("-i", path, "-frames:v", 1, "-f", "apng", "-")))
    assert np.abs(shown - np.asarray(right)).mean() < 12


@pytest.mark.slow
def test_an_output_and_its_recordings_on_s3(cameras, monkeypatch):
    out, name = "s3://bucket/out", "s3://bucket/in/a.mp4"
    with moto(monkeypatch) as files:
        files.put(str(cameras.parent / f"in/<i>gate/{DAY}/12-00-04.mp4"), name)
        work(name, out, plugin="tests.support.video.plugins:white_things")
        day = {"camera": "", "day": ""}
        shown, _ = answer(out, "timeline", day | {"start": 0, "end": 0, "with_findings": True})
        assert shown["spans"] == [[0, 4]]
        [event] = answer(out, "events", day | {"where": "things > 0"})[0]["events"]
        assert len(answer(out, "row", {"key": event[2], "frame": event[3]})[0]["boxes"]) == 1
        assert Image.open(io.BytesIO(media_of(out, name, "picture"))).size == (96, 64)
        cut = media_of(out, name, "clip", ["s3://bucket/in"], seconds=0, convert=False)
        with av.open(io.BytesIO(cut)) as opened:
            assert len(list(opened.decode(video=0))) == 20
        with pytest.raises(confinement.ForbiddenError):
            media_of(out, name, "picture", [out])
