"""A worker's questions, over messages that get lost and repeated."""

import threading
import time

from executor.protocol import messages
from executor.protocol.video_work import Progress
from executor.tasks import video
from framework.scheduling.state.leases import WorkerLeases


def test_a_lease_request_survives_lost_questions_lost_answers_and_stale_ones(monkeypatch):
    monkeypatch.setattr(video, "ASK_AGAIN_AFTER", 0.01)
    leases, fates, answers = WorkerLeases(), iter(["lost", "answer lost", "fine"] * 2), []

    def send(data):
        request, fate = messages.decode_from_worker(data), next(fates)
        for stale in answers:
            coordinator.receive(stale)
        if fate != "lost":
            answer = messages.Answer(request.number, leases.lease(request.task_id, request.units))
        if fate == "fine":
            answers.append(messages.encode(answer))
            coordinator.receive(answers[-1])

    coordinator = video.RemoteCoordinator("me", send, threading.Event())
    leases.lease("other", ["a"])
    assert [coordinator.lease(["a", "b", "c"]), coordinator.lease(["c", "d"])] == ["b", "c"]
    assert leases.holders == {"a": "other", "b": "me", "c": "me"}


def test_a_stopped_worker_stops_asking():
    stop = threading.Event()
    assert video.RemoteCoordinator("me", lambda _: stop.set(), stop).lease(["a"]) is None


def test_another_executors_messages_are_ignored():
    for data in (b"", b"\xff", b"[]", b"{}", b'{"type": "Claim"}', b'{"type": []}'):
        assert messages.decode_from_worker(data) is None


def test_a_worker_reports_a_change_at_most_once_a_second_and_otherwise_seldom():
    sent = []
    coordinator = video.RemoteCoordinator("me", lambda _: sent.append(now), threading.Event())
    for tick in range(80):
        now = tick / 4
        coordinator.report(Progress(frames=min(tick, 10)))
        coordinator.report_if_due(now)
    assert sent == [0, 1, 2, 3, 11, 19]


def test_a_worker_that_runs_out_of_work_reports_its_rows_at_once():
    sent = []
    coordinator = video.RemoteCoordinator("me", sent.append, threading.Event())
    coordinator.report_if_due(time.monotonic())
    coordinator.report(Progress(frames=10, recording="a.mp4"))
    coordinator.report(Progress(frames=30))
    assert [messages.decode_from_worker(each).progress.frames for each in sent] == [0, 30]


def test_a_burst_of_warnings_keeps_the_first_and_counts_what_does_not_fit():
    leases, told = WorkerLeases(), []

    def send(data):
        report = messages.decode_from_worker(data)
        told.extend(leases.new_warnings("me", report.latest_warnings, report.warned))

    coordinator = video.RemoteCoordinator("me", send, threading.Event())
    for now, burst in ((0, range(2)), (1, range(2, 40)), (60, ())):
        for number in burst:
            coordinator.warn(str(number))
        coordinator.report_if_due(now)
    kept = [*map(str, range(5)), *map(str, range(25, 40))]
    assert told == [*kept, "and 20 more, in its stderr"] and list(leases.warnings["me"]) == kept


def test_a_worker_of_the_first_release_is_understood():
    sent = b'{"task_id": "t", "number": 1, "units": ["a"], "type": "Claim"}'
    request = messages.LeaseRequest("t", 1, ("a",))
    assert (messages.decode_from_worker(sent), messages.encode(request)) == (request, sent)
