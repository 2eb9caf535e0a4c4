"""Lengths of time as people write them: 90s, 15m, 1h30m, 30d or 2w."""

import re

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_PART = r"([0-9]{1,9}(?:\.[0-9]+)?)([smhdw])"


def seconds(text: str) -> float | None:
    if not re.fullmatch(f"(?:{_PART}){{1,5}}", text.strip()):
        return None
    return sum(float(number) * UNITS[unit] for number, unit in re.findall(_PART, text))
