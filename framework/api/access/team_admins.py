"""What the admin of a team may ask of the scheduler. Whatever is not named here is refused."""

import shlex
from collections.abc import Iterable, Mapping

from attrs import evolve, frozen

from framework.api.access.credentials import User
from framework.api.access.privileges import Kind, Privilege, asked_by
from framework.api.replies import HttpError
from framework.model import ids
from framework.model.app import App
from framework.model.deployment import Deployment, Folder
from framework.model.job import Job
from framework.model.teams import team_of
from framework.scheduling import events as on
from framework.scheduling.state.view import View

_NOBODY = Privilege(Kind.USER, "nobody")  # as the framework's own user may be root


def refusal(user: User, cause: str) -> HttpError:
    return HttpError(403, f"{user.name} has the role {user.full_role}, and {cause}")


def require(user: User, owner: str) -> None:
    """`owner` is an app's id, a job's id or a run's key."""
    if not user.administers(owner):
        raise refusal(user, f"{owner} belongs to the team {team_of(owner)}")


def require_group(user: User, group_id: str) -> None:
    if not user.administers_group(group_id):
        raise refusal(user, f"the group {group_id} is not that team's")


@frozen
class TeamAdmin:
    user: User
    state: View
    is_embedded: bool  # so that no task can be given a Unix user

    def permitted(self, request: on.Request) -> on.Request:
        """The request, with the team's Unix user where it names none. Raises an HttpError."""
        match request:
            case on.Deploy():
                return self._deploy(request)
            case on.SetJob(job) | on.StartArray(job) | on.RetryArray(job) | on.StartExec(job):
                return evolve(request, job=self._job(job))
            case on.StartRun(changed=Job() as job):  # a variable can run code, as LD_PRELOAD does
                return evolve(request, changed=self._job(job))
            case on.RenewExec(id):
                require(self.user, id)
            case on.CancelDeployment(id, rollback_id):
                if deployment := self.state.deployments.get(id):
                    self._cancel(deployment, rolls_back=rollback_id is not None)
            case on.KillTasks(task_ids):
                self._tasks(task_ids)
            case on.ResetDelay(id) | on.StopWork(id) | on.RemoveJob(id) | on.StartRun(id):
                require(self.user, id)
            case _:
                raise refusal(self.user, "this is for an operator")
        return request

    def _deploy(self, request: on.Deploy) -> on.Deploy:
        touched = sorted({*request.apps, *request.restart})
        for id in touched:
            require(self.user, id)
        self._tasks(request.victims)
        self._folders(request.folders)
        if request.force:
            for id in sorted({self.state.locks[id] for id in touched if id in self.state.locks}):
                self._cancel(self.state.deployments[id], rolls_back=False)
        return evolve(request, apps={id: a and self._app(a) for id, a in request.apps.items()})

    def _cancel(self, deployment: Deployment, *, rolls_back: bool) -> None:
        if other := next((a for a in deployment.apps_before if not self.user.administers(a)), None):
            cause = f"the deployment {deployment.id} also changes {other}: wait until it has ended"
            raise refusal(self.user, cause)
        if rolls_back:
            self._folders(deployment.folders_before)
            for id, version in deployment.apps_before.items():
                if version and self._app(old := self.state.release(id, version).app) != old:
                    raise refusal(self.user, f"{id} would go back to the framework's Unix user")

    def _tasks(self, task_ids: Iterable[str]) -> None:
        for task in filter(None, map(self.state.tasks.get, task_ids)):
            require(self.user, task.owner)

    def _folders(self, folders: Mapping[str, Folder | None]) -> None:
        for id, folder in folders.items():
            require_group(self.user, id)
            old, new = self.state.folders.get(id, Folder(id)), folder or Folder(id)
            if old.enforce_role and not new.enforce_role:  # Mesos's quota hangs on it
                raise refusal(self.user, f"only an operator ends enforceRole on {id}")
            self._dependencies(id, set(new.dependencies) - set(old.dependencies))

    def _app(self, app: App) -> App:
        if app.id in self.state.folders:  # an empty group would give way
            require_group(self.user, app.id)
        old = release.app if (release := self.state.current(app.id)) else None
        if old and evolve(old, instances=app.instances) == app:
            return app
        self._dependencies(app.id, set(app.dependencies) - set(old.dependencies if old else ()))
        return self._confined(app.id, app)

    def _job(self, job: Job) -> Job:
        require(self.user, job.id)
        old = self.state.jobs.get(job.id)
        self._dependencies(job.id, set(job.dependencies) - set(old.dependencies if old else ()))
        if old and old.run == job.run:
            return job
        return evolve(job, run=self._confined(job.id, job.run))

    def _dependencies(self, id: str, added: set[str]) -> None:
        """One on another team's work would keep that from being removed, or from being ordered."""
        for other in sorted(added):
            owns = self.user.administers
            is_group = other in self.state.folders or other == ids.ROOT
            if not (self.user.administers_group(other) if is_group else owns(other)):
                raise refusal(self.user, f"{id} may not depend on {other}, which is not its team's")

    def _confined(self, owner: str, app: App) -> App:
        """All of it must be allowed, or a new `cmd` could use what an admin gave the old one."""
        team = team_of(owner)
        given = self.user.allowed(team)
        users = [each for each in given if each.kind is Kind.USER] or [_NOBODY]
        allowed = (*given, *users, Privilege(Kind.SECRET, team))
        for key, asked in asked_by(app):
            if not any(each.covers(asked) for each in allowed):
                line = shlex.join(filter(None, ["allow", f"/{team}", asked.kind, asked.value]))
                cause = f"the `{key}` of {owner} needs this line in the credentials file: {line}"
                raise refusal(self.user, cause)
        return app if app.user or self.is_embedded else evolve(app, user=users[0].value)
