"""Definitions on their way to the API, which is the one to judge them."""

import copy
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from framework.cli.client.http import Json
from framework.cli.client.output import Failure

LARGEST = 32 * 2**20
TEXT_FIELDS = ("cmd", "user", "executor", "role", "description")


class Submission(NamedTuple):
    source: str
    kind: str  # app, group or job
    id: str | None
    data: bytes


def read(file: str, *kinds: str) -> Submission:
    """A FILE of - is standard input. Relative video paths start at the current directory."""
    source = "standard input" if file == "-" else click.format_filename(file)
    try:
        with click.open_file(file, "rb") as stream:
            data = stream.read(LARGEST + 1)
    except OSError as error:
        raise Failure(f"{source}: cannot be read: {error.strerror}") from None
    if len(data) > LARGEST:
        raise Failure(f"{source}: is over {LARGEST >> 20} MiB, too large for a definition")
    try:
        document = json.loads(data)
        has_video = any(_video_holders(document))
    except (ValueError, RecursionError):
        document, has_video = _strictly_parsed(data, source), True
    if has_video:  # otherwise the bytes go unchanged, and the API's places in them are right
        document = anchored(_strictly_parsed(data, source))
        data = json.dumps(document).encode()
    if not isinstance(document, dict):
        raise Failure(f"{source}: must hold one JSON object")
    kind = _kind_of(document)
    if kind not in kinds:
        command = "job" if kind == "job" else "app"
        raise Failure(
            f"{source}: holds {'an' if kind == 'app' else 'a'} {kind}: use `framework {command}`"
        )
    id = document.get("id")
    return Submission(source, kind, id if isinstance(id, str) else None, data)


def id_in(submission: Submission) -> str:
    if not submission.id:
        raise Failure(f"{submission.source}: /id: is required, as a string")
    return submission.id


def _kind_of(document: Json) -> str:
    if "run" in document or "schedules" in document:
        return "job"
    return (
        "app" if document.keys().isdisjoint({"apps", "groups", "pods", "enforceRole"}) else "group"
    )


def _strictly_parsed(data: bytes, source: str) -> Any:
    from framework import definitions

    try:
        return definitions.parse(data)
    except definitions.Invalid as refusal:
        raise Failure(f"{source}: {refusal}") from None


def _video_holders(document: Any) -> Iterator[Json]:
    if isinstance(document, dict):
        if isinstance(document.get("video"), dict):
            yield document
        yield from _video_holders(document.get("run"))
        for members in (document.get("apps"), document.get("groups")):
            for member in members if isinstance(members, list) else ():
                yield from _video_holders(member)


def anchored(document: Any) -> Any:
    """Changes the document in place. Video settings with faults stay as they are."""
    for holder in _video_holders(document):
        from executor.protocol import video_json, video_spec

        if found := video_json.read_spec(holder["video"])[0]:
            written = video_json.write_spec(video_spec.anchored(found, Path.cwd()))
            holder["video"] |= {name: written[name] for name in ("inputs", "output")}
    return document


def refuse_unknown_keys(definition: Json, assignments: Sequence[str], fixed: Sequence[str]) -> None:
    """The API only warns of them, as Marathon's clients send many. `fixed` keys cannot be set."""
    from framework import definitions

    for assignment in assignments:
        key, _, text = assignment.partition("=")
        trial = copy.deepcopy(definition)
        (top,) = assigned(trial, [f"{key}=0" if text == "null" else assignment])
        if top in fixed:
            raise Failure(f"{top} cannot be set")
        read = definitions.read_job if "run" in definition else definitions.read_app
        try:
            findings = read(trial, definitions.Context()).warnings
        except definitions.Invalid as refusal:
            findings = refusal.faults + refusal.warnings
        for each in findings:
            if each.steps[:1] == (top,) and each.message.startswith("unknown key"):
                raise Failure(str(each).replace(", ignored", ""))


def assigned(definition: Json, assignments: Sequence[str]) -> set[str]:
    """Carry out each KEY=VALUE on the definition. Returns the top-level keys that it touched."""
    changed = set()
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not key or not equals:
            raise click.UsageError(f"{assignment!r} is not KEY=VALUE")
        steps = _steps(key)
        holder = definition
        for step in steps[:-1]:
            holder = holder.setdefault(step, {})
            if not isinstance(holder, dict):
                raise click.UsageError(f"{step} has no keys: set all of it, as JSON")
        in_table = steps[-2:-1] in (["env"], ["labels"])
        is_text = in_table or steps[-1] in TEXT_FIELDS
        if text == "null":
            holder.pop(steps[-1], None)
        else:
            holder[steps[-1]] = text if is_text else _value(text)
        changed.add(steps[0])
    anchored(definition)
    return changed


def _steps(key: str) -> list[str]:
    """The name of a label or a variable may hold dots itself."""
    step, dot, rest = key.partition(".")
    if not dot:
        return [step]
    return [step, rest] if step in ("env", "labels") else [step, *_steps(rest)]


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
