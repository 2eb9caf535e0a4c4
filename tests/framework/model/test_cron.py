from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from hypothesis import given, settings
from hypothesis import strategies as st

from framework.model.cron import CronError, check, next_fire


def firings(expression, start, count, zone="UTC"):
    """The next firings after a time on the zone's clocks."""
    instant = datetime.fromisoformat(start).replace(tzinfo=ZoneInfo(zone))
    found = []
    while len(found) < count and (instant := next_fire(expression, zone, instant)):
        found.append(instant.astimezone(ZoneInfo(zone)))
    return found


@pytest.mark.parametrize(
    ("expression", "dates"),
    [
        ("0 0 L * *", ["2024-01-31", "2024-02-29", "2024-03-31"]),
        ("0 0 L-2 * ?", ["2024-01-29", "2024-02-27", "2024-03-29"]),
        ("0 0 LW 3,8 *", ["2024-03-29", "2024-08-30", "2025-03-31"]),
        ("0 0 15W 5,6,9 *", ["2024-05-15", "2024-06-14", "2024-09-16"]),
        ("0 0 1W 6 *", ["2024-06-03", "2025-06-02", "2026-06-01"]),
        ("0 0 31W 3,4 *", ["2024-03-29", "2025-03-31", "2026-03-31"]),
        ("0 0 13 * fri", ["2024-09-13", "2024-12-13", "2025-06-13"]),
        ("0 0 * * SAT-SUN", ["2024-01-06", "2024-01-07", "2024-01-13"]),
        ("0 0 ? * FRIL", ["2024-01-26", "2024-02-23", "2024-03-29"]),
        ("0 0 29 FEB * 2096-2110", ["2096-02-29", "2104-02-29", "2108-02-29"]),
        ("0 0 1 1 * 2020,2030", ["2030-01-01"]),
        ("0 0 1 1 * 2020", []),
    ],
)
def test_dates(expression, dates):
    check(expression)
    assert [str(each.date()) for each in firings(expression, "2024-01-01", 3)] == dates


@pytest.mark.parametrize(
    ("expression", "start", "times"),
    [
        ("30 2 * * *", "2024-03-30 12:00", ["31 03:00 CEST", "01 02:30 CEST"]),
        ("0,30 2,3 * * *", "2024-03-31 00:00", ["31 03:00 CEST", "31 03:30 CEST"]),
        ("30 2 * * *", "2024-10-26 12:00", ["27 02:30 CEST", "28 02:30 CET"]),
        ("30 * * * *", "2024-03-31 01:00", ["31 01:30 CET", "31 03:30 CEST"]),
        ("30 * * * *", "2024-10-27 02:00", ["27 02:30 CEST", "27 02:30 CET"]),
    ],
)
def test_when_the_clocks_change(expression, start, times):
    found = firings(expression, start, 2, "Europe/Berlin")
    assert [f"{each:%d %H:%M %Z}" for each in found] == times


def test_a_restart_in_the_repeated_hour_does_not_fire_again():
    second_time_round = datetime(2024, 10, 27, 2, 10, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
    fire = next_fire("30 2 * * *", "Europe/Berlin", second_time_round)
    assert fire == datetime(2024, 10, 28, 1, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("", "not 0 fields"),
        ("@daily", "not 1 fields"),
        ("60 * * * *", "minute must be from 0 to 59"),
        ("*/0 * * * *", "minute's step"),
        ("0 5-1 * * *", "runs backwards"),
        ("0 0 0 * *", "day of the month"),
        ("0 0 1,,2 * *", "day of the month"),
        ("0 0 * * 8", "weekday"),
        ("0 0 * * 1#6", "after #"),
        ("0 0 0 1 1 1", "day of the month"),
        ("0 0 1 1 * 1", "year"),
        ("0 0 30 2 *", "no such date"),
        ("0 0 29 2 * 2025", "no such date"),
        ("0 0 1 * MON#2", "no such date"),
    ],
)
def test_faults(expression, cause):
    with pytest.raises(CronError, match=cause):
        check(expression)


def field(least, most, *specials):
    number = st.integers(least, most)
    span = st.tuples(number, number).map(lambda pair: f"{min(pair)}-{max(pair)}")
    stepped = st.tuples(st.just("*") | span, st.integers(2, 5)).map("{0[0]}/{0[1]}".format)
    term = st.one_of(number.map(str), span, stepped, *map(st.just, specials))
    return st.just("*") | st.lists(term, min_size=1, max_size=2).map(",".join)


# cronsim matches either the day or the weekday, so only one of them is restricted here.
DATES = st.one_of(
    st.tuples(field(1, 28, "L", "LW"), field(1, 12), st.just("*")),
    st.tuples(st.just("*"), field(1, 12), field(0, 7, "5L", "0#1", "MON#4")),
    st.just(("*", "*", "*")),
).map(" ".join)
CHANGES = [
    ("America/New_York", "2024-03-10 07:00"),
    ("America/New_York", "2024-11-03 06:00"),
    ("Europe/London", "2025-03-30 01:00"),
    ("Europe/London", "2025-10-26 01:00"),
    ("Australia/Sydney", "2024-04-06 16:00"),
    ("Asia/Kathmandu", "2024-02-28 00:00"),
]


@settings(max_examples=50)
@given(field(0, 59), field(0, 4), DATES, st.sampled_from(CHANGES), st.integers(3601, 20000))
def test_against_cronsim(minute, hour, dates, change, seconds_before):
    expression, (zone, moment) = f"{minute} {hour} {dates}", change
    now = datetime.fromisoformat(moment).replace(tzinfo=UTC) - timedelta(seconds=seconds_before)
    for expected in islice(CronSim(expression, now.astimezone(ZoneInfo(zone))), 5):
        now = next_fire(expression, zone, now)
        assert now == expected.astimezone(UTC)
