"""What `framework doctor` says of each thing that it checks."""

from enum import StrEnum

from attrs import frozen


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    SKIPPED = "skipped"


@frozen
class Check:
    name: str
    status: Verdict
    detail: str
    fix: str = ""


def ok(name: str, detail: str) -> Check:
    return Check(name, Verdict.OK, detail)


def skipped(name: str, detail: str) -> Check:
    return Check(name, Verdict.SKIPPED, detail)


def warning(name: str, detail: str, fix: str) -> Check:
    return Check(name, Verdict.WARNING, detail, fix)


def failed(name: str, detail: str, fix: str) -> Check:
    return Check(name, Verdict.FAILED, detail, fix)
