import pytest

from framework.model.teams import team_of
from framework.model.work import run_key


@pytest.mark.parametrize(
    ("id", "team"),
    [
        ("/vision/api", "vision"),
        ("/vision/models/api", "vision"),
        ("vision.train", "vision"),
        ("vision.nightly.train", "vision"),
        (run_key("vision.train", "20260101000000abcde"), "vision"),
        ("/web", "default"),
        ("/vision.api", "default"),
        ("backup", "default"),
        (run_key("backup", "20260101000000abcde.7"), "default"),
    ],
)
def test_a_team_is_the_top_level_group_or_the_first_name(id, team):
    assert team_of(id) == team
