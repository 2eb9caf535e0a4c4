"""Lengths of time as people write them: 90s, 15m, 12h, 30d or 2w."""

import re

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def seconds(text: str) -> float | None:
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhdw])", text.strip())
    return float(found[1]) * UNITS[found[2]] if found else None
