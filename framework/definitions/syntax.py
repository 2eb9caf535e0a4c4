"""Bytes to JSON values, with the line, column and cause of the first thing that is not JSON."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from executor.protocol.schema.faults import Fault, shown
from executor.protocol.text import printable
from framework.definitions.limits import DEEPEST, MOST_TOKENS
from framework.definitions.refusals import NotJson

# No match is long, since other threads wait for the end of each.
_INSIDE = r'(?:[^"\\\r\n]{1,512}+|\\.){0,2048}+'
_TOKEN = re.compile(rf'"{_INSIDE}(?P<end>")?|/[/*]|[-\w]{{1,4096}}|[^ \t\r\n]|[ \t\r\n]{{1,4096}}')
_MORE_INSIDE = re.compile(_INSIDE)
_LINE_END = re.compile(r"\r\n?|\n")
_ENDS_EARLY = "the text ends too early: a closing quote or bracket is missing"
_CAUSES = {  # by the start of the standard library's words
    "Unterminated": _ENDS_EARLY,
    "Invalid control": "a string holds a raw line break or tab: close it, or write \\n or \\t",
    "Invalid \\": "a backslash starts no JSON escape: write a backslash as \\\\",
    "Extra data": "more text follows the end of the definition",
    "Expecting ','": "expected a comma or the closing bracket before {}",
    "Expecting ':'": "expected a colon before {}",
    "Expecting property": "expected a key in double quotes, not {}",
}


class _Mistake(NamedTuple):
    start: int
    cause: str


class _NearlyWhole(float):
    """A fraction so close to a whole number that a float cannot tell them apart."""

    spelling = ""

    def is_integer(self) -> bool:
        return False

    def __repr__(self) -> str:
        return self.spelling[:40]


def parse(data: bytes) -> Any:
    """The JSON value in UTF-8, UTF-16 or UTF-32, with or without a BOM. Raises NotJson."""
    text = _decode(data)
    if not text.strip():
        raise NotJson([Fault((), "is empty: expected a JSON object")])
    mistake = _scan(text)
    end = mistake.start if mistake else len(text)
    try:
        value = json.loads(text[:end], parse_float=_float, parse_int=_int, object_hook=_object)
    except json.JSONDecodeError as error:
        if mistake is None or error.pos < end:
            mistake = _Mistake(error.pos, _cause(error.msg, text[error.pos :]))
    if mistake:
        raise _refusal(text[: mistake.start], mistake.cause)
    return value


def _decode(data: bytes) -> str:
    """As `json.loads` would, but the scan needs the text too."""
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
        name = encoding.upper().removesuffix("-SIG")
        cause = f"byte 0x{error.object[error.start]:02X} is not {name} text: save the file as UTF-8"
        raise _refusal(before, cause) from None


def _float(spelling: str) -> float:
    number = float(spelling)
    if number.is_integer() and not _is_whole(spelling):
        number = _NearlyWhole(number)
        number.spelling = spelling
    return number


def _is_whole(spelling: str) -> bool:
    try:
        exact = Decimal(spelling)
    except InvalidOperation:  # an exponent of twenty digits
        return False
    return exact == exact.to_integral_value()


def _int(spelling: str) -> int | float:
    """Python refuses very long integers. As floats, they are refused later and with a path."""
    return int(spelling) if len(spelling) < 100 else float(spelling)


def _object(members: dict[str, Any]) -> dict[str, Any]:
    """Only while the parser calls back into Python do other threads get a turn."""
    return members


def _tokens(text: str) -> Iterator[tuple[int, str]]:
    """Each with its start. They end at a string that is not closed, which the parser will name."""
    position = 0
    while token := _TOKEN.match(text, position):
        start, position = token.span()
        if text[start] == '"' and not token["end"]:
            while (more := _MORE_INSIDE.match(text, position)) and more.end() > position:
                position = more.end()
            if not text.startswith('"', position):
                return
            position += 1
        if text[start] not in " \t\r\n":
            yield start, text[start:position]


def _scan(text: str) -> _Mistake | None:
    """For what the standard library lets pass, gives no place for, or would choke on."""
    keys_of_open_brackets: list[set[str]] = []
    previous_start, previous = 0, ""
    for count, (start, word) in enumerate(_tokens(text)):
        if count == MOST_TOKENS:
            raise NotJson([Fault((), f"has over {MOST_TOKENS:,} tokens: send it in parts")])
        if word in ("{", "["):
            keys_of_open_brackets.append(set())
            if len(keys_of_open_brackets) > DEEPEST:
                return _Mistake(start, f"nested more than {DEEPEST} levels deep")
        elif word in ("}", "]"):
            del keys_of_open_brackets[-1:]
            if previous == ",":
                return _Mistake(previous_start, f"trailing comma before {word}: remove it")
        elif word in ("//", "/*", "#"):
            return _Mistake(start, "JSON has no comments: remove this one")
        elif word in ("NaN", "Infinity", "-Infinity"):
            return _Mistake(start, f"{word} is not a JSON number")
        elif word == ":" and previous.startswith('"') and keys_of_open_brackets:
            key = _unquoted(previous)
            if key in keys_of_open_brackets[-1]:
                return _Mistake(previous_start, f"duplicate key {shown(key)}: keep only one")
            keys_of_open_brackets[-1].add(key)
        previous_start, previous = start, word
    return None


def _unquoted(string: str) -> str:
    try:
        return str(json.loads(string))
    except json.JSONDecodeError:
        return string


def _cause(message: str, rest: str) -> str:
    if not rest:
        return _ENDS_EARLY
    if rest[0] in "'\u2018\u2019\u201c\u201d\u201e":
        return f'JSON strings take straight double quotes ("), not {rest[0]}'
    known = (cause for start, cause in _CAUSES.items() if message.startswith(start))
    excerpt = printable(_LINE_END.split(rest[:20])[0])
    return next(known, "expected a value, not {}").format(excerpt)


def _refusal(before: str, cause: str) -> NotJson:
    line = 1 + before.count("\n")
    line += before.count("\r") - before.count("\r\n") if "\r" in before else 0
    column = len(before) - max(before.rfind("\n"), before.rfind("\r"))
    return NotJson([Fault((), f"line {line}, column {column}: {cause}")])
