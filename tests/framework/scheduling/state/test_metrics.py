"""A worker's pace and its frames, on a clock of the test's own."""

import pytest

from executor.protocol.video_work import Progress
from framework.model.node import Node
from framework.model.resources import Resources
from framework.model.task import Task
from framework.scheduling.state.metrics import Metrics

WORKER = Task("w", "/frames", 1, 1, Node("n", "n"), "*", Resources(), staged_at=100)


def report(metrics, at, frames):
    metrics.note_progress(WORKER, Progress(frames=frames, decoders=("cpu",)), at)


def test_the_pace_is_right_however_reports_arrive_and_unknown_when_they_stop():
    metrics = Metrics()
    for at in (101, 101, 101.25, 101.25, 103, 109, 109.25):
        report(metrics, at, round(400 * (at - 100)))
    assert metrics.frames_per_second("w", 110) == pytest.approx(400)
    assert metrics.frames_per_second("w", 130) is None
    for at in range(110, 140):
        report(metrics, at, 3700)
    assert metrics.frames_per_second("w", 140) < 1


@pytest.mark.parametrize(("is_ours", "counted"), [(True, 5100), (False, 100)])
def test_frames_made_under_an_earlier_scheduler_are_not_counted_again(is_ours, counted):
    metrics = Metrics()
    if is_ours:
        metrics.note_launch(WORKER, waiting_since=99)
    report(metrics, 200, 5000)
    report(metrics, 201, 5100)
    assert metrics.frames == {"cpu": counted}
