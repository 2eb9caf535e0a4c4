import pytest

from framework.model import durations
from framework.model.app import App
from framework.model.labels import MAX_RUNTIME


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("15m", 900), (" 1.5h\n", 5400), ("30d", 2_592_000), ("2w", 1_209_600)],
)
def test_a_length_of_time_is_a_number_and_a_unit(text, seconds):
    assert durations.seconds(text) == seconds


@pytest.mark.parametrize("text", ["", "30", "1h3", "d", "-1h", "1e9s", "3 months", "9" * 400 + "d"])
def test_other_text_is_none(text):
    assert durations.seconds(text) is None


@pytest.mark.parametrize("text", ["5400", "90m", "1h30m"])
def test_a_time_limit_is_seconds_or_a_length_of_time(text):
    assert App("/a", labels={MAX_RUNTIME.name: text}).max_runtime == 5400
