"""The refusals that a client can offer a cure for. Light to import."""

from enum import StrEnum

ERROR_HEADER = "Framework-Error"  # not in the body: Marathon's clients reject keys they don't know


class ErrorCode(StrEnum):
    APP_EXISTS = "app-exists"
    GROUP_EXISTS = "group-exists"
    JOB_EXISTS = "job-exists"
    LOCKED = "locked"
    ACTIVE_RUNS = "active-runs"
    VERSION_WITH_CHANGES = "version-with-changes"
