"""Mesos's lists of keys and values."""

from collections.abc import Mapping

from executor.protocol.recordio import Json


def key_values(*pairs: tuple[str, str]) -> list[Json]:
    return [{"key": key, "value": value} for key, value in pairs]


def write_labels(pairs: Mapping[str, str]) -> Json | None:
    return {"labels": key_values(*pairs.items())} if pairs else None


def read_labels(message: Json) -> dict[str, str]:
    labels = message.get("labels", {}).get("labels", [])
    return {label["key"]: label.get("value", "") for label in labels}
