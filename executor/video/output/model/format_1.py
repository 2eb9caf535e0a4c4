"""Recognises the settings of an output of format 1, which stored only a digest of them. No I/O."""

from collections.abc import Collection, Iterator, Mapping
from itertools import product

from attrs import evolve

from executor.protocol.output_layout import FRAMES, WORK
from executor.protocol.video_json import write_spec
from executor.protocol.video_spec import Plugin, VideoSpec
from executor.video.output.model.records import Shard, joined
from executor.video.output.model.settings import (
    PLUGIN,
    ROWS,
    UNKNOWN,
    Settings,
    digest,
    settings_of,
)

LEFTOVERS = (f"{WORK}/receipts", f"{WORK}/tiles")
PLACEHOLDER = f"{FRAMES}/~empty.parquet"
VERSION = "format1:"  # and then the digest of a file's size, version and pieces
COLUMNS = (
    *("recording", "frame", "time", "keyframe", "width", "height", "luma_mean", "luma_std"),
    *("motion", "sharpness", "scene_cut", "decoder"),
)
_LATER_COLUMNS = ("position", "timestamp", "camera", "motion_area", "scene_score")
_KEYS = ("fps", "keyframesOnly", "tensors", "thumbnails", "contactSheet", "plugin")


def stored_names(names: Collection[str]) -> list[str]:
    """A plugin of format 1 could use names that are now the table's own. Those get a prefix."""

    def stored(name: str) -> str:
        if name in COLUMNS or str(name).lower() not in (*COLUMNS, *_LATER_COLUMNS):
            return name
        while (name := f"plugin_{name}") in names:
            pass
        return name

    return list(map(stored, names))


def settings_digest(spec: VideoSpec) -> str:
    return digest({key: value for key, value in write_spec(spec).items() if key in _KEYS}, 8)


def candidates(spec: VideoSpec, plugin_code: Mapping[str, str]) -> dict[str, Settings]:
    """By digest, the settings to which this run only adds. Plugins are taken to be unchanged."""
    return {settings_digest(each): settings_of(each, plugin_code) for each in _lesser(spec)}


def _lesser(spec: VideoSpec) -> Iterator[VideoSpec]:
    spec = evolve(spec, path_pattern=None, timezone=None, local_clock=False, stream=None)
    tensors = [None, spec.tensors, spec.tensors and evolve(spec.tensors, store=False)]
    bare = [name for name, each in spec.plugins.items() if each == Plugin(name)]
    choices = (tensors, [None, spec.thumbnails], {False, spec.contact_sheet}, [None, *bare])
    for tensor, thumbnails, sheet, plugin in product(*choices):
        lesser = evolve(spec, tensors=tensor, thumbnails=thumbnails, contact_sheet=sheet)
        yield evolve(lesser, lone_plugin=plugin, listed_plugins=())


def recognised(shard: Shard, known: Mapping[str, Settings], *, is_mixed: bool) -> Shard | None:
    """`is_mixed` if its files differ in their columns, which shows that a plugin was edited."""
    settings = known.get(shard.settings.get(ROWS, {}).get(UNKNOWN, ""))
    if settings is None:
        return None
    plugins = [part for part in settings if part.startswith(PLUGIN)]
    if is_mixed:
        settings = {**settings, **{part: {**settings[part], "code": "mixed"} for part in plugins}}
    columns = {k: v for k, v in shard.columns.items() if k != PLUGIN}
    columns |= {part: shard.columns.get(PLUGIN, []) for part in plugins}
    records = [
        record._replace(parts=joined({*record.held, *plugins} - {PLUGIN}))
        for record in shard.records
    ]
    return evolve(shard, settings={}, columns={}).holding(records, settings, columns)
