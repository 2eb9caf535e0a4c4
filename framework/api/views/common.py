"""Times, versions and unset keys."""

from datetime import UTC, datetime, timedelta

from framework.api.replies import Json
from framework.model.deployment import EPOCH, timestamp
from framework.model.resources import Resources


def instant(seconds: float | None) -> str | None:
    return None if seconds is None else timestamp(seconds * 1000)


def metronome_time(seconds: float | None) -> str | None:
    """Metronome's clients fail on a Z."""
    text = instant(seconds)
    return text and text.replace("Z", "+0000")


def version_named(text: str) -> int | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - EPOCH) // timedelta(milliseconds=1)


def amounts(resources: Resources) -> Json:
    return {"cpus": resources.cpus, "mem": resources.mem, "gpus": resources.gpus}


def present(values: Json) -> Json:
    return {key: value for key, value in values.items() if value is not None}
