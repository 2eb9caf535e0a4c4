"""What the scheduler reads of an output, and what it will not."""

import os
import shutil

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from executor.protocol import locations
from framework.api import outputs
from tests.support.dashboard.staging import video_app, video_job
from tests.support.oracle import read_frames

ROUTE = "/v2/dashboard/recordings"


@pytest.fixture
def copy(output, tmp_path):
    return shutil.copytree(output, tmp_path / "out")


def listing(api, output):
    api.post("/v2/apps", video_app("/v", output, instances=0))
    return api.get(ROUTE, of="/v")


def key_in(output):
    return outputs.recordings(str(output))[0][0]["key"]


def test_the_plot_is_the_tables_motion(api, output):
    good, bad = listing(api, output)["recordings"]
    assert (good["rows"], bad["status"]) == (150, "failed")
    found, rows = api.get(f"{ROUTE}/{good['key']}", of="/v"), read_frames(output)
    expected = [[r["frame"], round(r["time"], 3), round(r["motion"], 3)] for r in rows]
    assert found["points"] == [each for each in expected if each[0] not in (50, 100)]
    assert found["cuts"] == [expected[50], expected[100]]
    assert api.get(f"{ROUTE}/{bad['key']}", of="/v")["points"] == []
    assert api.get(ROUTE, of="/v", text=" BROKEN  in/", page=99)["recordings"] == [bad]


def test_a_jobs_output_shows_between_its_runs(api, output):
    api.post("/v1/jobs", video_job("nightly", output))
    assert api.get(ROUTE, of="nightly")["all"] == 2
    assert api.call("GET", ROUTE, of="/other").status_code == 404


def test_a_long_recording_keeps_its_peaks(copy):
    name, count = read_frames(copy)[0]["recording"], 30_000
    for piece in range(2):
        frames = range(piece * count, (piece + 1) * count)
        columns = {
            "recording": [name] * count,
            "frame": frames,
            "time": [frame / 25 for frame in frames],
            "motion": [
                99.0 if frame == 41_234 else 1 + 200.0 * (frame % 10 == 9) for frame in frames
            ],
            "scene_cut": [frame % 10 == 9 for frame in frames],
            **{side: [64] * count for side in ("width", "height")},
        }
        pq.write_table(pa.table(columns), copy / "frames" / f"part-000001.{piece:06}.parquet")
    found = outputs.recording(str(copy), key_in(copy))
    assert [len(found[key]) for key in ("points", "cuts", "shots")] == [600, 600, 24]
    assert [41_234, 1649.36, 99] in found["points"]
    assert (found["cutCount"], found["thumbnails"]) == (6000, False)


def test_the_list_follows_the_output_and_outlasts_a_damaged_file(copy, monkeypatch):
    monkeypatch.setattr(outputs, "LARGE_AT_ONCE", 1)
    shutil.copy(copy / "recordings/part-000001.parquet", copy / "recordings/part-000002.parquet")
    assert [outputs.recordings(str(copy))[1] for _ in range(2)] == [1, 0]
    (copy / "new").write_bytes(b"damaged")
    (copy / "new").replace(copy / "recordings/part-000002.parquet")
    rows, _ = outputs.recordings(str(copy))
    assert [row["cause"] == "its row cannot be read" for row in rows] == [False, False, True]


def test_only_pictures_inside_the_output_are_served(api, copy, tmp_path):
    listing(api, copy)
    key = key_in(copy)
    pictures = sorted(copy.glob("thumbnails/*/*"))
    outside = shutil.copy(pictures[0], tmp_path / "private.jpg")
    for picture in pictures[1:4]:
        picture.unlink()
    pictures[1].symlink_to(outside)
    pictures[2].write_text("<script>alert(1)</script>")
    os.mkfifo(pictures[3])
    replies = [
        api.call("GET", f"{ROUTE}/{key}/thumbnail", of="/v", frame=frame)
        for frame in (0, 1, 2, 3, -1)
    ]
    assert [reply.status_code for reply in replies] == [200, 502, 404, 404, 404]
    assert replies[0].content == pictures[0].read_bytes()
    assert outputs.thumbnail(str(copy), f"../thumbnails/{key}", 0) is None


def test_an_object_store_is_read_and_no_other_url(api, output, tmp_path, monkeypatch):
    assert "no other kind of URL" in listing(api, f"{api.url}/out")["trouble"]
    url = f"memory://{tmp_path.name}"
    monkeypatch.setattr(locations, "OBJECT_STORES", {"memory"})
    store = fsspec.filesystem("memory")
    store.put(f"{output}/", url, recursive=True)
    key = key_in(output)
    assert outputs.recordings(url) == outputs.recordings(str(output))
    assert outputs.recording(url, key) == outputs.recording(str(output), key)
    assert outputs.thumbnail(url, key, 7) == outputs.thumbnail(str(output), key, 7) is not None
    assert outputs.thumbnail(url, key, 999) is None
    store.rm(url, recursive=True)
