import os

import pytest

from executor.protocol.video_spec import VideoSpec, anchored
from executor.protocol.video_work import WorkError
from executor.video.sources.inputs import expand

FILES = (
    *("a.mp4", "b.MKV", "c[1].mp4", "c1.mp4", "notes.txt", ".hidden.mp4"),
    *("day/d.mp4", "day/deep/e.ts", ".trash/f.mp4", "out/frames/g.mp4", "papers/h.txt"),
)


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "odd [name] *"
    for name in FILES:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / "day/loop").symlink_to(root)
    os.mkfifo(root / "pipe.mp4")
    return root


def found(root, *patterns, **leniency):
    spec = anchored(VideoSpec(patterns, "out"), root)
    entries = expand(spec.inputs, spec.output, **leniency).entries
    return [entry.location.removeprefix(f"{root}/") for entry in entries]


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["."], ["a.mp4", "b.MKV", "c1.mp4", "c[1].mp4", "day/d.mp4", "day/deep/e.ts"]),
        (["notes.txt"], ["notes.txt"]),
        (["*.mp4"], ["a.mp4", "c1.mp4", "c[1].mp4"]),
        (["**/[de].*"], ["day/d.mp4", "day/deep/e.ts"]),
        (["d?y/*.mp4"], ["day/d.mp4"]),
        (["c[1].mp4"], ["c[1].mp4"]),
        ([".*.mp4"], [".hidden.mp4"]),
        (["day/deep/", "day/../day/deep/e.ts"], ["day/deep/e.ts"]),
    ],
)
def test_expansion(root, patterns, expected):
    assert found(root, *patterns) == expected


def test_suffixes_match_in_any_case(root):
    assert found(root, "**/*.mkv") == ["b.MKV"]
    assert found(root, "a.MP?") == ["a.mp4"]


def test_links_are_followed_once_and_what_is_left_out_is_counted(tmp_path):
    names = ["in/a.mp4", "in/a.srt", "in/#recycle/b.mp4", "in/@eaDir/c.mp4", "disk/cam/d.mp4"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    links = {"in/cam": "disk/cam", "in/0.mp4": "in/a.mp4", "in/up": ".", "disk/cam/back": "in"}
    links["in/lost"] = "unmounted"
    for name, target in links.items():
        (tmp_path / name).symlink_to(tmp_path / target)
    for pattern in ("in", "in/**/*.mp4"):
        inputs = expand([f"{tmp_path}/{pattern}"], "/out")
        assert [each.location for each in inputs.entries] == [
            f"{tmp_path}/in/{name}" for name in ("a.mp4", "cam/d.mp4")
        ]
        left_out = {
            f"{tmp_path}/in/{name}" for name in ("0.mp4", "a.srt", "#recycle", "@eaDir", "lost")
        }
        assert inputs.passed_over == left_out


def test_a_file_url_is_its_path(root):
    assert found(root, f"file://{root}/a.mp4", "a.mp4") == ["a.mp4"]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("/no/such/file.mp4", "the input /no/such/file.mp4 does not exist"),
        ("absent.mp4", r"odd \[name\] \*/absent.mp4 does not exist"),
        ("*.avi", r"\*.avi matches nothing"),
        ("papers", "papers holds no video files"),
        ("nonsense://a/b.mp4", "cannot read the input nonsense://a/b.mp4: Protocol not known"),
    ],
)
def test_each_input_must_give_something(root, pattern, message):
    with pytest.raises(WorkError, match=message):
        found(root, "a.mp4", pattern)


def test_a_watched_folder_may_be_empty_but_must_be_there(root):
    assert found(root, "papers", "*.avi", may_be_empty=True) == []
    with pytest.raises(WorkError, match="does not exist"):
        found(root, "absent", may_be_empty=True)


@pytest.mark.parametrize(
    ("exclude", "left_out"),
    [
        (["*.mkv", "c[1].mp4"], {"b.MKV", "c1.mp4", "c[1].mp4"}),
        (["deep/"], {"day/deep/e.ts"}),
        (["day/*.mp4"], {"day/d.mp4"}),
        (["**/day/**"], {"day/d.mp4", "day/deep/e.ts"}),
        (["day/**/*.ts", "/a.mp4", "ay"], {"day/deep/e.ts"}),
    ],
)
def test_exclude(root, exclude, left_out):
    assert {*found(root, ".")} - {*found(root, ".", "b.MKV", exclude=exclude)} == left_out


def test_exclude_may_not_leave_nothing(root):
    with pytest.raises(WorkError, match="exclude leaves none"):
        found(root, "day", "a.mp4", exclude=["*"])


@pytest.mark.parametrize("url", ["rtsp://me:secret@127.0.0.1/1", "http://127.0.0.1/a.m3u8?b"])
def test_a_live_stream_is_pointed_to_the_recorder(url):
    with pytest.raises(WorkError, match=r"^the input \w+://127.*examples/live-camera\.json"):
        expand([url], "/out")
