"""Reads a camera's name and a time from the end of a recording's path."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

CAMERA = "{camera}"
_MOST_WILDCARDS = 3  # in one name, as each multiplies the ways to match it
_TOKEN = re.compile(r"%-?.?|\{[^{}/]*\}?|\}|\*+|.", re.DOTALL)
_SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M"}
_CODES = {
    **dict.fromkeys("ymdHMS", r"\d\d"),
    "Y": r"\d{4}",
    "j": r"\d{3}",
    "f": r"\d{1,9}",
    "s": r"\d{9,10}",
    "z": r"Z|[+-]\d\d:?\d\d",
}


class PathFacts(NamedTuple):
    camera: str | None
    time: datetime | None  # naive, unless the path has its zone
    series: str  # the path without its time, which a camera's recordings have in common


class PathPattern:
    def __init__(self, text: str) -> None:
        """Raises ValueError, with the cause."""
        tokens = _tokens(text)
        self.has_time = _check_codes(tokens)
        self._depth = tokens.count("/") + 1
        self._regex = re.compile(_expression(tokens), re.ASCII)

    def read(self, path: str) -> PathFacts | None:
        """None if it does not fit, with its suffix or without."""
        for text in (re.sub(r"\.[^./]*$", "", path), path):
            start = len(text) - len("/".join(text.split("/")[-self._depth :]))
            if found := self._regex.search(text, start):
                fields = found.groupdict()
                camera = fields.pop("camera", None)
                series = list(text)
                for first, end in map(found.span, fields):
                    series[first:end] = "\0" * (end - first)
                try:
                    return PathFacts(camera, _time(fields) if fields else None, _shape(series))
                except (ValueError, OverflowError):  # such as month 13
                    continue
        return None


@lru_cache(maxsize=16)
def path_pattern(text: str) -> PathPattern:
    return PathPattern(text)


def _shape(characters: list[str]) -> str:
    return re.sub("\0+", "\0", "".join(characters))


def _tokens(text: str) -> list[str]:
    spelled_out = "".join(_SHORTHANDS.get(each, each) for each in _TOKEN.findall(text))
    tokens: list[str] = _TOKEN.findall(spelled_out)
    for token in tokens:
        if token[0] in "{}" and token != CAMERA:
            raise ValueError(f"has {token}, and the only name in braces is {CAMERA}")
        if token[0] == "%" and token != "%%" and _code(token) not in _CODES:
            raise ValueError(f"has {token}, which is none of %{' %'.join(sorted(_CODES))}")
        if token.startswith("**"):
            raise ValueError("has **, and needs none: it is matched against the end of a path")
    if any({*pair} <= {"*", CAMERA} for pair in pairwise(tokens)):
        raise ValueError(f"needs something between {CAMERA} and *")
    names = "".join("*" if each == CAMERA else each for each in tokens).split("/")
    if any(name.count("*") > _MOST_WILDCARDS for name in names):
        raise ValueError(f"has more than {_MOST_WILDCARDS} of * and {CAMERA} in one name")
    if not names[-1]:
        raise ValueError("must end with the file's name; * stands for any")
    return tokens


def _code(token: str) -> str:
    return token[1:].removeprefix("-") if token[0] == "%" and token != "%%" else ""


def _check_codes(tokens: list[str]) -> bool:
    """Says whether there are any. Part of a time would leave the rest to be guessed."""
    codes = set(map(_code, tokens)) - {""}
    if not codes and CAMERA not in tokens:
        raise ValueError(f"has neither {CAMERA} nor a time, such as %Y-%m-%d_%H-%M-%S")
    if not codes or "s" in codes:
        return bool(codes)
    if not codes & {"Y", "y"} or not ("j" in codes or codes >= {"m", "d"}):
        raise ValueError("needs a whole date: %Y, %m and %d, or %Y and %j, or %s")
    for coarse, fine in pairwise("HMSf"):
        if fine in codes and coarse not in codes:
            raise ValueError(f"has %{fine} without %{coarse}")
    if "H" not in codes and tokens[-1] == "*":
        raise ValueError("has a date, and needs the time of day too: %H, %M and %S")
    return True


def _expression(tokens: list[str]) -> str:
    # A name is taken whole, and so is a number.
    start = "(?<![^/])" if tokens[0] in (CAMERA, "*") else r"(?<!\d)" * bool(_code(tokens[0]))
    parts, seen = [start], set()
    for before, token, after in zip(["/", *tokens], tokens, [*tokens[1:], "/"], strict=False):
        name = "camera" if token == CAMERA else _code(token)
        if not name:
            parts.append("[^/]*?" if token == "*" else re.escape(token[-1]))
        elif name in seen:
            parts.append(f"(?P={name})")
        else:
            may_be_short = "-" in token or not any(map(_is_variable, (before, after)))
            body = _CODES.get(name, "[^/]+?")
            body = r"\d\d?" if may_be_short and name in tuple("mdHMS") else body
            parts.append(f"(?P<{name}>{body})")
            seen.add(name)
    return "".join(parts) + r"\Z"


def _is_variable(token: str) -> bool:
    return token in ("*", CAMERA) or bool(_code(token))


def _time(fields: dict[str, str]) -> datetime:
    fraction = timedelta(microseconds=int(fields.get("f", "").ljust(6, "0")[:6]))
    if "s" in fields:
        return datetime.fromtimestamp(int(fields["s"]), UTC) + fraction
    date = ["Y" if "Y" in fields else "y", *("md" if fields.keys() >= {"m", "d"} else "j")]
    codes = [*date, *(code for code in "HMSz" if code in fields)]
    text, layout = " ".join(fields[code] for code in codes), " ".join(f"%{code}" for code in codes)
    time = datetime.strptime(text, layout)
    if "j" in fields and f"{time:%j}" != fields["j"]:  # day 366 runs over into the next year
        raise ValueError(text)
    return time + fraction
