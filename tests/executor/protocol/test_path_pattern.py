from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from executor.protocol.path_pattern import PathPattern
from executor.protocol.video_json import read_spec, write_spec
from executor.protocol.video_spec import VideoSpec
from executor.video.output.model.labels import labels_of

TIME = datetime(2026, 3, 1, 14, 5, 9)
LEAST = {"inputs": ["a"], "output": "out"}


@pytest.mark.parametrize(
    ("pattern", "path", "camera", "time"),
    [
        ("{camera}/%Y-%m-%d/%H-%M-%S", "/a/front door/2026-03-01/14-05-09.mp4", "front door", TIME),
        ("%F/%H/{camera}/%M.%S", "/2026-03-01/14/tür/05.09.mp4", "tür", TIME),
        ("%Y%m%d_%H%M%S", "/a/VID_20260301_140509.MP4", None, TIME),
        ("{camera}_%y%j%H%M%S.ts", "/a/back_yard_26060140509.ts", "back_yard", TIME),
        ("{camera}/%F/%H.%M.%S-*", "/1/2026-03-01/14.05.09-14.15.00[M][0@0].dav", "1", TIME),
        ("%Y/%m/%d/%Y%m%d %T", "/2026/03/01/20260301 14:05:09", None, TIME),
        ("%d.%m.%Y %H.%M.%S", "/a/1.3.2026 14.05.09.mkv", None, TIME),
        ("%s%f", "/1772373909250.ts", None, TIME.replace(microsecond=250000, tzinfo=UTC)),
        ("%FT%T%z", "/2026-03-01T15:05:09+0100.ts", None, TIME.replace(tzinfo=UTC)),
        ("{camera}/*", "/a/gate/anything.mp4", "gate", None),
    ],
)
def test_paths_that_fit(pattern, path, camera, time):
    assert PathPattern(pattern).read(path)[:2] == (camera, time)


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        ("%Y%m%d_%H%M%S", "/20261301_140509.mp4"),
        ("%Y%m%d_%H%M%S", "/120260301_140509.mp4"),
        ("%Y%m%d_%H%M%S", "/20260301_140509 (copy).mp4"),
        ("%Y%m%d_%H%M%S", "/20260301_14059.mp4"),
        ("%Y%j_%H", "/2026366_14.mp4"),
        ("%Y/%Y%m%d_%H", "/2025/20260301_14.mp4"),
        ("{camera}/{camera}_%s", "/back_gate/gate_1772373909.mp4"),
        ("%s", "/1772373909250.mp4"),
    ],
)
def test_paths_that_do_not(pattern, path):
    assert PathPattern(pattern).read(path) is None


@given(st.datetimes(datetime(2002, 1, 1), datetime(2060, 1, 1)))
def test_it_reads_what_strftime_writes(time):
    for pattern in ("%Y%m%d%H%M%S%f", "%y/%j/%R:%S.%f", "100%%/%-d-%-m-%Y %-H.%M.%S,%f"):
        assert PathPattern(pattern).read(f"/{time:{pattern}}.mp4").time == time


@pytest.mark.parametrize(
    ("name", "utc", "fault"),
    [
        ("2026-03-29%2001-59", "2026-03-29 00:59", ""),
        ("2026-03-29%2002-30", None, "does not exist in Europe/Berlin"),
        ("2026-03-29%2003-00", "2026-03-29 01:00", ""),
        ("2026-10-25%2002-00", None, "comes twice in Europe/Berlin"),
        ("2026-10-25%2003-00", "2026-10-25 02:00", ""),
    ],
)
def test_urls_on_the_days_when_the_clocks_change(name, utc, fault):
    spec = VideoSpec(("a",), "out", path_pattern="%F %H-%M", timezone="Europe/Berlin")
    labels = labels_of(f"https://nvr/{name}.mp4?part=1", "", spec)
    start = labels.start and datetime(1970, 1, 1) + timedelta(microseconds=labels.start)
    assert start == (utc and datetime.fromisoformat(utc))
    assert fault in labels.fault


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pathPattern": "{cam}/%s"}, "has {cam}, and the only name in braces is {camera}"),
        ({"pathPattern": "%Y-%b-%d"}, "has %b, which is none of"),
        ({"pathPattern": "%s%"}, "has %, which is none of"),
        ({"pathPattern": "%H-%M-%S"}, "needs a whole date"),
        ({"pathPattern": "%F_%H-%m-%S"}, "has %S without %M"),
        ({"pathPattern": "%F/*"}, "needs the time of day"),
        ({"pathPattern": "**/%s"}, "has **"),
        ({"pathPattern": "{camera}*"}, "needs something between"),
        ({"pathPattern": "{camera}/"}, "must end with the file's name"),
        ({"pathPattern": "*.mp4"}, "has neither {camera} nor a time"),
        ({"timezone": "Berlin"}, "a time zone such as Europe/Berlin"),
        ({"timezone": "Europe"}, "a time zone such as Europe/Berlin"),
        ({"from": "noon"}, "must be seconds into a recording, or a time"),
        ({"from": "20260301"}, "must be seconds into a recording, or a time"),
        ({"to": "nan"}, "must be seconds into a recording, or a time"),
        ({"from": 5, "to": 5}, "must be later than from"),
        ({"to": 0}, "must be later than from"),
        ({"localClock": True, "timezone": None}, "needs a timezone"),
        ({"from": 5, "to": "2026-03-01"}, "both times, or both seconds"),
        ({"from": "2026-10-25 02:30", "timezone": "Europe/Berlin"}, "comes twice"),
    ],
)
def test_a_bad_setting_gets_one_line(settings, message):
    spec, (fault,) = read_spec(LEAST | settings)
    assert (spec, message in fault.message) == (None, True), fault


def test_bounds_are_written_as_they_were_given():
    for bounds in ({"from": 0, "to": 1.5}, {"from": "2026-03-01", "to": "2026-03-01T01:00Z"}):
        assert write_spec(read_spec(LEAST | bounds)[0]) == LEAST | bounds
