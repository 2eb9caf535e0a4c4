"""An owner's recent failures, which a task that happens to be running must not hide."""

from framework.model.deployment import Release
from framework.model.task import Failure
from framework.scheduling.offers.matching import amount
from framework.scheduling.reports import rollback
from framework.scheduling.reports.explanation import OR, Explanation
from framework.scheduling.state.view import View
from framework.scheduling.workloads import trial


def recent(state: View, release: Release) -> tuple[Failure, ...]:
    """Newest first."""
    streak = state.streak_of(release)
    return streak.latest if streak else ()


def of(state: View, release: Release, standing: str) -> Explanation | None:
    """`standing`, with the failures and what to do about them. None if there are none."""
    streak, owner = state.streak_of(release), release.owner
    if streak is None:
        return None
    last, advice = streak.last, []
    cause = "" if last.message in standing else f" ({last.message})"
    reason = (
        f"{standing}; {amount(streak.count, 'tasks')} failed lately, the last "
        f"{state.now - last.at:.0f} s ago{cause}"
    )
    if last.task.started_at:
        advice.append(f"read `framework task log {owner} --previous --stderr`")
    if owner in state.apps and not release.served and rollback.of_app(state, release):
        advice.append(f"run `framework app rollback {owner}`")
    return Explanation(reason, OR.join(advice))


def loop(state: View, release: Release) -> Explanation | None:
    """For a service whose tasks keep failing, so that waiting for its deployment is no use."""
    streak = trial.failing(state, release, state.tasks.of(release.owner))
    if streak is None or not streak.is_a_loop or release.owner in state.work:
        return None
    return of(state, release, "its new tasks keep failing")
