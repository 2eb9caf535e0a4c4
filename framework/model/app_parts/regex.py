"""Users' regular expressions. With RE2, a match costs at most its size times the text's."""

from functools import lru_cache
from typing import Any

import re2

LARGEST_PROGRAM = 20_000  # instructions: about one for each plain character, and ten for a dot

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.never_capture = True
_OPTIONS.max_mem = 2 * 2**20


def _compiled(pattern: str) -> Any:
    return re2.compile(pattern.encode(errors="replace"), _OPTIONS)


def fault(pattern: str) -> str | None:
    too_large = f"is too large a regular expression: the limit is {LARGEST_PROGRAM:,} instructions"
    try:
        fits = len(pattern) <= 10 * LARGEST_PROGRAM
        return None if fits and _compiled(pattern).programsize <= LARGEST_PROGRAM else too_large
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")[:100]
    if cause.startswith("pattern too large"):
        return too_large
    if any(mark in cause for mark in ("(?!", "(?=", "(?<")):
        cause = "there is no lookaround: use LIKE and UNLIKE together"
    return f"is not a valid regular expression for RE2: {cause}"


@lru_cache(maxsize=2**14)
def matches(pattern: str, text: str) -> bool:
    """Whether all of `text` does. `pattern` must have no fault."""
    return _compiled(pattern).fullmatch(text.encode(errors="replace")) is not None
