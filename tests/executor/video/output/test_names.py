"""Names that users' outputs already hold. A change here would redo or double their rows."""

import pytest

from executor.video.output.model.format_1 import settings_digest
from executor.video.output.model.units import SMALLEST_PIECE, piece_count, stem_of
from executor.video.sources.naming import public_name
from executor.video.sources.storage import Entry
from tests.support.video.harness import spec_of


@pytest.mark.parametrize(
    ("location", "name"),
    [
        ("/data/a:b@c.mp4?sig=1", None),
        ("s3://bucket/at@12:00@home.mp4", None),
        ("abfs://container@account/a.mp4", None),
        ("http://host:8080/cam@1.mp4?id=7&expires=1", None),
        ("http://[::1]:8080/cam@1.mp4", None),
        ("zip://a.mp4::/data/me@home.zip", None),
        ("https://me:p@ss@host/cam@1.mp4", "https://host/cam@1.mp4"),
        ("https://token@host/a.mp4", "https://host/a.mp4"),
        ("ftp://me:p/ss@host:21/cam@1.mp4", "ftp://host:21/cam@1.mp4"),
        ("zip://a.mp4::sftp://me:pass@host/a.zip", "zip://a.mp4::sftp://host/a.zip"),
        ("https://h/a?versionId=3&X-Amz-Date=1&X-Amz-Signature=2", "https://h/a?versionId=3"),
        ("https://h/a?AWSAccessKeyId=1&Expires=2&Signature=a/b", "https://h/a"),
        ("https://h/a?sp=r&st=1&se=2&spr=https&sv=3&sr=b&sig=4", "https://h/a"),
        ("https://h/get?token=abc", "https://h/get?token=~ba7816bf8f01"),
    ],
)
def test_a_recordings_name(location, name):
    assert public_name(location) == (name or location)


def test_the_names_of_a_recordings_files():
    entry = Entry("/data/day 1.mp4", size=100 << 20, version="1700000000")
    spec = spec_of("/data", "/out", fps=2, tensors={"size": [224, 224]}, thumbnails={})
    stem = stem_of(entry, settings_digest(spec), piece_count(entry.size, SMALLEST_PIECE))
    assert stem == "day_1-bc0484ff8230-fa594fbb-695bd636"


def test_spaces_around_the_output_are_no_part_of_its_name():
    assert spec_of("/data", " /data/out ").output == "/data/out"
