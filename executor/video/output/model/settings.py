"""The parts of an output, the settings of each, and how a run's differ from those stored. No I/O.

The rows are one part. Each other part adds columns or files to them, and can be made later.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from attrs import asdict, frozen

from executor.protocol.video_spec import Plugin, Tensors, VideoSpec

ROWS, TENSORS, THUMBNAILS, SHEET = "rows", "tensors", "thumbnails", "contactSheet"
TIMES = "times"  # cameras and timestamps as the settings give them, which need no decoding
PLUGIN = "plugin="  # and then its name
UNKNOWN = "format1"  # the one setting of rows whose settings are known only by a digest

Settings = Mapping[str, Mapping[str, Any]]  # as JSON, by part


def digest(value: object, length: int) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def settings_of(spec: VideoSpec, plugin_code: Mapping[str, str]) -> Settings:
    """`plugin_code` has a digest of each plugin's source."""
    parts: dict[str, Any] = {ROWS: {"fps": spec.fps, "keyframesOnly": spec.keyframes_only}}
    if spec.mask:
        parts[ROWS]["mask"] = sorted(set(spec.mask))
    if spec.stream:
        parts[ROWS]["stream"] = spec.stream
    if spec.path_pattern or spec.timezone:
        pattern = {"pathPattern": spec.path_pattern} if spec.path_pattern else {}
        parts[TIMES] = pattern | {"timezone": spec.timezone or "UTC"}
        if spec.local_clock:
            parts[TIMES]["localClock"] = True
    if spec.tensors and spec.tensors.store:
        parts[TENSORS] = _of_tensors(spec.tensors)
    if spec.thumbnails:
        parts[THUMBNAILS] = asdict(spec.thumbnails)
    if spec.contact_sheet:
        parts[SHEET] = {}
    for name, plugin in spec.plugins.items():
        parts[PLUGIN + name] = _of_plugin(plugin, plugin_code[name], spec.tensors)
    return dict(json.loads(json.dumps(parts)))  # as they will be read back


def _of_tensors(tensors: Tensors | None) -> dict[str, Any] | None:
    return asdict(tensors, filter=lambda each, _: each.name != "store") if tensors else None


def _of_plugin(plugin: Plugin, code: str, tensors: Tensors | None) -> dict[str, Any]:
    """All that decides its columns' values, which the size of a batch must not."""
    settings: dict[str, Any] = {"version": plugin.version} if plugin.version else {"code": code}
    if not plugin.version and (args := json.loads(plugin.args)):
        settings["args"] = args
    if plugin.when != "always":
        settings["when"] = plugin.when
    return settings | {"tensors": _of_tensors(plugin.tensors or tensors)}


def ran_column(plugin: str, when: str | None) -> str | None:
    """For a plugin that passes over some frames, the column that says which it saw."""
    title = plugin.partition(":")[2].replace(".", "_").replace("#", "_")
    return f"{title}_ran" if when == "moving" else None


def continuing(spec: VideoSpec, wanted: Settings, stored: Iterable[Settings]) -> Settings:
    """A plugin that got whole pictures goes on getting them when the video gains tensors."""
    following = {PLUGIN + name for name, each in spec.plugins.items() if not each.tensors}
    parts = dict(wanted)
    for settings in stored:
        for part in settings.keys() & following:
            if settings[part]["tensors"] is None:
                parts[part] = {**parts[part], "tensors": None}
    return parts


@frozen
class Difference:
    part: str
    text: str


def differences(wanted: Settings, stored: Iterable[Settings]) -> list[Difference]:
    """What is stored, and is changed or left out."""
    found = (
        Difference(part, text)
        for settings in stored
        for part, values in settings.items()
        for text in _changes(part, values, wanted.get(part))
    )
    return list(dict.fromkeys(found))


def stale_parts(wanted: Settings, stored: Sequence[Settings]) -> set[str]:
    """Other rows leave nothing that belongs to the old ones."""
    parts = {each.part for each in differences(wanted, stored)}
    return {part for settings in stored for part in settings} if ROWS in parts else parts


def _changes(part: str, stored: Mapping[str, Any], wanted: Mapping[str, Any] | None) -> list[str]:
    name = called(part)
    if UNKNOWN in stored:
        return ["it has other settings, which its format 1 does not record"] * (part == ROWS)
    if part == TIMES:  # to which a pattern can be added
        wanted = {key: (wanted or {}).get(key) for key in stored}
    if wanted is None:
        return [f"{name} is {shown(stored)} there, and left out here"]
    prefix = (
        "" if part in (ROWS, TIMES) else f"{name}'s " if part.startswith(PLUGIN) else f"{name}."
    )
    return [
        f"{prefix}{key} is {shown(stored.get(key))} there, and {shown(wanted.get(key))} here"
        for key in {**stored, **wanted}
        if stored.get(key) != wanted.get(key)
    ]


def called(part: str) -> str:
    return part.replace(PLUGIN, "the plugin ").strip()


def shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return "not set" if value is None else "set" if value == {} else json.dumps(value)
