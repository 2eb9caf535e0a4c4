"""Inputs and outputs by URL, against servers on loopback."""

import re
import zipfile

import pyarrow.parquet as pq
import pytest

from executor.protocol.video_work import WorkError
from executor.video.sources.download import ATTEMPTS
from executor.video.sources.inputs import expand
from tests.support.clips import NOISY, clip
from tests.support.oracle import read_frames
from tests.support.video.harness import by_name, only, recordings, work
from tests.support.video.outputs import rows_with_images
from tests.support.video.servers import moto, serving
from tests.support.waiting import free_port

pytestmark = pytest.mark.slow

FIGURES = ("frame", "time", "luma_mean", "motion")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    clip(folder / "a.mp4", source=NOISY)
    clip(folder / "day/b.mkv")
    # Too large to be fetched whole, and with its index at the end.
    padding = 17 << 20
    content = (folder / "a.mp4").read_bytes()
    index = content.rindex(b"moov") - 4
    filler = padding.to_bytes(4) + b"free" + bytes(padding - 8)
    (folder / "large.mp4").write_bytes(content[:index] + filler + content[index:])
    return folder


@pytest.fixture(scope="module")
def expected(folder, tmp_path_factory):
    output = tmp_path_factory.mktemp("expected")
    work(folder, output)
    return figures(by_name(output))


def figures(tables):
    return {name: only(rows, *FIGURES) for name, rows in tables.items()}


@pytest.fixture
def http(folder):
    with serving(folder) as server:
        yield server


@pytest.mark.parametrize("ranges", [True, False], ids=["ranges", "no ranges"])
def test_http(http, expected, tmp_path, ranges):
    http.ranges = ranges
    assert work(f"{http.url}/", tmp_path).summary.failed == 0
    assert figures(by_name(tmp_path)) == expected
    assert recordings(tmp_path)["b.mkv"]["recording"] == f"{http.url}/day/b.mkv"
    assert bool(http.ranged_bytes) == ranges
    assert work(f"{http.url}/", tmp_path, run_id="again").progress.frames == 0


def test_http_patterns_and_errors(http, tmp_path):
    def found(url):
        return [entry.location.removeprefix(http.url) for entry in expand([url], "/out").entries]

    assert found(f"{http.url}/*.mp4") == ["/a.mp4", "/large.mp4"]
    assert found(f"{http.url}/a.mp4?signature=[*]") == ["/a.mp4?signature=[*]"]
    with pytest.raises(WorkError, match="does not exist"):
        found(f"{http.url}/absent.mp4")
    with pytest.raises(WorkError, match=r"cannot read the input .*Cannot connect"):
        found(f"http://127.0.0.1:{free_port()}/a.mp4")
    with pytest.raises(WorkError, match=r"cannot write the output .*HTTP can only be read"):
        work(f"{http.url}/a.mp4", f"{http.url}/out")


def test_secrets_are_not_stored_and_new_ones_redo_nothing(http, tmp_path):
    def run(secret):
        url = http.url.replace("//", f"//me:{secret}@")
        signed = f"?X-Amz-Signature=a/{secret}&X-Amz-Date={secret}"
        http.failures = {f"/day/b.mkv{signed}": 1000}
        return work([f"{url}/a.mp4{signed}", f"{url}/day/b.mkv{signed}"], tmp_path, cpus=2)

    outcome = run("hunter2")
    assert (outcome.summary.frames, outcome.summary.failed) == (30, 1)
    stored = [read_frames(tmp_path), read_frames(tmp_path, "recordings"), *tmp_path.rglob("*")]
    assert "hunter2" not in repr([outcome, stored])
    assert run("another").progress.frames == 0
    assert only(read_frames(tmp_path), "recording") == [(f"{http.url}/a.mp4",)] * 30


def test_a_renewed_token_is_the_same_recording_and_no_secret_is_stored(http, tmp_path):
    for secret, frames in (("hunter2", 30), ("hunter3", 0)):
        url = f"{http.url}/a.mp4?token={secret}&code={secret}&hmac={secret}&codec=h264"
        assert work(url, tmp_path).progress.frames == frames
        assert not any(b"hunter" in path.read_bytes() for path in tmp_path.rglob("*.json"))
    (name,) = {row["recording"] for row in read_frames(tmp_path)}
    assert name.endswith("&codec=h264") and "hunter" not in name
    assert len(read_frames(tmp_path)) == 30


def test_reads_are_retried_a_bounded_number_of_times(http, tmp_path):
    http.failures = {"/a.mp4": ATTEMPTS - 1, "/day/b.mkv": 1000}
    summary = work([f"{http.url}/a.mp4", f"{http.url}/day/b.mkv"], tmp_path, cpus=2).summary
    assert summary.frames == 30
    assert re.match(r"cannot be read: .*503", summary.failures[0].cause)
    assert http.gets["/day/b.mkv"] == ATTEMPTS


def test_a_file_in_an_archive(folder, expected, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(folder / "a.mp4", "a.mp4")
    work(f"zip://a.mp4::{tmp_path}/a.zip", tmp_path / "out")
    assert only(read_frames(tmp_path / "out"), *FIGURES) == expected["a.mp4"]


def test_a_file_system_whose_uploads_are_not_atomic(folder, expected, tmp_path):
    work(folder, f"local://{tmp_path}")
    assert figures(by_name(tmp_path)) == expected


@pytest.fixture
def s3(monkeypatch):
    with moto(monkeypatch) as files:
        yield files


def test_s3_for_inputs_and_output(s3, folder, expected):
    def run():
        images = {"tensors": {"size": [8, 8]}, "contactSheet": True}
        return work("s3://bucket/in/**/*.m??", "s3://bucket/out", **images)

    s3.put(str(folder), "bucket/in", recursive=True)
    assert run().summary.failed == 0
    rows = pq.read_table("bucket/out/frames", filesystem=s3).to_pylist()
    assert only(rows, *FIGURES) == [row for name in sorted(expected) for row in expected[name]]
    assert rows[0]["recording"] == "s3://bucket/in/a.mp4"
    assert len({row["tensor"] for row in rows_with_images("s3://bucket/out")}) == 60
    assert len(s3.ls("bucket/out/sheets")) == 3

    s3.put(str(folder / "day/b.mkv"), "bucket/in/a.mp4")
    assert run().progress.frames == 30
    rows = pq.read_table("bucket/out/frames", filesystem=s3).to_pylist()
    assert (len(rows), only(rows[:30], *FIGURES)) == (90, expected["b.mkv"])
    with pytest.raises(WorkError, match=r"cannot write the output s3://absent/out: .*bucket"):
        work("s3://bucket/in/a.mp4", "s3://absent/out")
