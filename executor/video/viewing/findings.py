"""What the plugins' columns say, by their types: as lanes of a timeline, and for one row."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from executor.video.output.model.settings import PLUGIN, ran_column
from executor.video.output.reading import Snapshot

_MOST_LABELS = 8  # lanes for one column: its commonest values
_MOST_BOXES, _LONGEST_TEXT = 100, 200
_SIDES = ("x", "y", "width", "height")


class Lane(NamedTuple):
    name: str
    where: str  # the filter for its rows
    rows: NDArray[np.intp]  # in order
    values: NDArray[np.floating[Any]]


def numbers(column: Any) -> NDArray[np.float64]:
    """With NaN for null."""
    found: NDArray[np.float64] = column.cast(pa.float64(), safe=False).to_numpy()
    return found


def _is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_())


def _is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string())


def _items(kind: Any) -> Any:
    return kind.value_type if pa.types.is_list(kind) or pa.types.is_large_list(kind) else None


def _is_plain(kind: Any) -> bool:
    return _is_number(kind) or _is_text(kind) or _is_text(_items(kind))


def _has_boxes(kind: Any) -> bool:
    item = _items(kind)
    return isinstance(item, pa.StructType) and set(_SIDES) <= {each.name for each in item}


def _by_plugin(snapshot: Snapshot) -> Iterator[list[Any]]:
    """The fields of each, but for the one that says whether it was called."""
    parts: dict[str, dict[str, None]] = {}
    for shard in snapshot.catalog.shards.values():
        for part, names in shard.columns.items():
            if part.startswith(PLUGIN):
                when = shard.settings.get(part, {}).get("when")
                ran = ran_column(part.removeprefix(PLUGIN), when)
                own = (name for name in names if name != ran)
                parts.setdefault(part, {}).update(dict.fromkeys(own))
    for own_names in parts.values():
        yield [field for field in snapshot.schema if field.name in own_names]


def lane_columns(snapshot: Snapshot) -> list[str]:
    """Boxes are slow to read, so they count only where their plugin says nothing plainer."""
    return [
        field.name
        for fields in _by_plugin(snapshot)
        for field in [each for each in fields if _is_plain(each.type)]
        or [each for each in fields if _has_boxes(each.type)]
    ]


def row_columns(snapshot: Snapshot) -> list[str]:
    motion = [name for name in ("motion", "motion_area") if name in snapshot.schema.names]
    fields = (field for fields in _by_plugin(snapshot) for field in fields)
    return motion + [each.name for each in fields if _is_plain(each.type) or _has_boxes(each.type)]


def lanes_of(name: str, column: Any) -> list[Lane]:
    kind, quoted = column.type, _identifier(name)
    if _has_boxes(kind):
        return [_amounts(name, f"len({quoted}) > 0", numbers(pc.list_value_length(column)))]
    if _is_number(kind):
        where = quoted if kind == pa.bool_() else f"{quoted} != 0"
        return [_amounts(name, where, numbers(column))]
    if _is_text(kind):
        return _labels(name, column, np.arange(len(column)), lambda text: f"{quoted} = {text}")
    owners, labels = pc.list_parent_indices(column).to_numpy(), pc.list_flatten(column)
    return _labels(name, labels, owners, lambda text: f"list_contains({quoted}, {text})")


def _amounts(name: str, where: str, values: NDArray[np.float64]) -> Lane:
    rows = np.flatnonzero(np.isfinite(values) & (values != 0))
    return Lane(name, where, rows, values[rows])


def _labels(name: str, labels: Any, owners: NDArray[np.intp], where: Any) -> list[Lane]:
    encoded = pc.dictionary_encode(labels.combine_chunks())
    codes = encoded.indices.fill_null(-1).to_numpy()
    commonest = np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:_MOST_LABELS]
    lanes = []
    for code in commonest:
        if label := encoded.dictionary[code].as_py():
            rows, counts = np.unique(owners[codes == code], return_counts=True)
            text = "'" + label.replace("'", "''") + "'"
            lanes.append(Lane(f"{name}: {label[:_LONGEST_TEXT]}", where(text), rows, 1.0 * counts))
    return lanes


def _identifier(name: str) -> str:
    """Always in quotes, as it may be a word of SQL."""
    return '"' + name.replace('"', '""') + '"'


def of_row(table: Any) -> dict[str, Any]:
    """The boxes and the other values of a table's only row."""
    boxes, values = [], []
    for field, value in zip(table.schema, table.to_pylist()[0].values(), strict=True):
        if _has_boxes(field.type):
            boxes += [_box(each) for each in value or () if each]
        elif isinstance(value, list):
            values.append([field.name, ", ".join(filter(None, value))[:_LONGEST_TEXT]])
        else:
            values.append([field.name, _plain(value)])
    drawn = [box for box in boxes if all(isinstance(box[side], int | float) for side in _SIDES)]
    return {"boxes": drawn[:_MOST_BOXES], "values": values}


def _box(stored: dict[str, Any]) -> dict[str, Any]:
    return {key: _plain(stored.get(key)) for key in (*_SIDES, "label", "score")}


def _plain(value: object) -> object:
    if isinstance(value, int | float):
        return value if math.isfinite(value) else None
    return value[:_LONGEST_TEXT] if isinstance(value, str) else None
