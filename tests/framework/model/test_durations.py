import pytest

from framework.model import durations


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("15m", 900), (" 1.5h\n", 5400), ("30d", 2_592_000), ("2w", 1_209_600)],
)
def test_a_length_of_time_is_a_number_and_a_unit(text, seconds):
    assert durations.seconds(text) == seconds


@pytest.mark.parametrize("text", ["", "30", "d", "-1h", "1e9s", "3 months", "9" * 400 + "d"])
def test_other_text_is_none(text):
    assert durations.seconds(text) is None
