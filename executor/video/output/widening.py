"""A plugin's column may begin as nulls, empty lists or whole numbers, and show its type later."""

from typing import Any

import pyarrow as pa


def wider(first: Any, second: Any) -> Any:
    """The Arrow type that holds the values of both, or None."""
    if first == second:
        return first
    try:
        both = widest([pa.schema([("column", each)]) for each in (first, second)])[0].type
    except pa.ArrowException:
        return None
    is_lossy = pa.uint64() in (first, second) and both == pa.int64()
    return None if is_lossy else both


def widest(schemas: list[Any]) -> Any:
    return pa.unify_schemas(schemas, promote_options="permissive")


def widened(values: Any, kind: Any) -> Any:
    """A whole number becomes the nearest float, however large it is."""
    return values if values.type == kind else values.cast(kind, safe=False)


def joined(arrays: list[Any]) -> Any:
    """Arrays whose types have a `wider` one, as one array of that."""
    kind = widest([pa.schema([("column", each.type)]) for each in arrays])[0].type
    return pa.concat_arrays([widened(each, kind) for each in arrays])
