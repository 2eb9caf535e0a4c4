"""Tables, JSON and errors. What users wrote is shown as text, never as terminal codes."""

import json
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import IO, Any

import click

from executor.protocol.text import printable

Columns = Mapping[str, Callable[[Any], object]]


class Failure(click.ClickException):
    def show(self, file: IO[Any] | None = None) -> None:
        click.echo(printable(f"error: {self.message}"), err=True)


class Reasons:
    """What was last said of why each subject waits, so that it is said once."""

    def __init__(self) -> None:
        self._gists: dict[str, str] = {}

    def is_new(self, subject: str, reason: str) -> bool:
        before = self._gists.get(subject)
        self._gists[subject] = re.sub(r"\d+", "", reason)  # a countdown is no change
        return self._gists[subject] != before


def say(line: str) -> None:
    click.echo(printable(line))


def show_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def show_listing(items: Sequence[Any], columns: Columns, *, as_json: bool) -> None:
    if as_json:
        return show_json(items)
    rows = [list(columns), *([_cell(read(item)) for read in columns.values()] for item in items)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return click.echo("\n".join(_line(row, widths) for row in rows))


def _line(row: Iterable[str], widths: Iterable[int]) -> str:
    return "  ".join(map(str.ljust, row, widths)).rstrip()


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return "-" if value in (None, "") else printable(str(value))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def shortened(text: str, width: int = 50) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def command_of(definition: Mapping[str, Any]) -> str:
    """What an app, or a job's `run`, runs."""
    match definition:
        case {"video": {"output": output}}:
            return shortened(f"video to {output}")
        case {"args": [_, *_] as args}:
            return shortened(" ".join(args))
        case (
            {"cmd": what}
            | {"container": {"docker": {"image": what}}}
            | {"docker": {"image": what}}
            | {"ucr": {"image": {"id": what}}}
        ):
            return shortened(what)
    return ""


def age(timestamp: str | None) -> str | None:
    if timestamp is None:
        return None
    seconds = max(time.time() - datetime.fromisoformat(timestamp).timestamp(), 0)
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds:.0f}s"


def explained(explanation: Mapping[str, Any]) -> str:
    return ": ".join(filter(None, (explanation["reason"], explanation["cure"])))
