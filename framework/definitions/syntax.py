"""Bytes to JSON values, with the line, column and cause of whatever is not JSON."""

import json
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from itertools import islice
from typing import Any

from attrs import frozen

from executor.protocol.schema.faults import MOST_FINDINGS, Fault, shown
from executor.protocol.text import printable
from framework.definitions.limits import DEEPEST, MOST_TOKENS
from framework.definitions.refusals import NotJson

_STRING = r'"(?:[^"\\\r\n]|\\.)*+"'
_COMMENT = r"//[^\r\n]*|\#[^\r\n]*|/\*[\s\S]*?(?:\*/|\Z)"
# An unclosed string takes the rest of its line, so that the scan stays linear.
_TOKEN = re.compile(rf'(?P<string>{_STRING})|"[^\r\n]*|(?P<comment>{_COMMENT})|[-\w]+|[^ \t\r\n]')
_LINE_END = re.compile(r"\r\n?|\n")
_WORD = re.compile(r"[^\W\d]\w*")


@frozen(order=True)
class _Slip:
    """A mistake that the rest of the text can be read around."""

    start: int
    cause: str
    blank: int = 0  # how many characters to pass over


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
    slips = sorted(islice(_slips(text), MOST_FINDINGS))
    try:
        value = json.loads(_blanked(text, slips), parse_float=_float, parse_int=_int)
    except json.JSONDecodeError as error:
        # Past this point the scan may have taken text for syntax.
        slips = [slip for slip in slips if slip.start <= error.pos]
        if not any(slip.start + slip.blank == len(text) for slip in slips):
            slips.append(_Slip(error.pos, _cause(error)))
    if slips:
        raise _refusal(text, slips)
    return value


def _decode(data: bytes) -> str:
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
        name = encoding.upper().removesuffix("-SIG")
        cause = f"byte 0x{error.object[error.start]:02X} is not {name} text: save the file as UTF-8"
        raise _refusal(before, [_Slip(len(before), cause)]) from None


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


def _slips(text: str) -> Iterator[_Slip]:
    keys_of_open_brackets: list[set[str]] = []
    previous: re.Match[str] | None = None
    for count, token in enumerate(_TOKEN.finditer(text)):
        if count == MOST_TOKENS:
            raise NotJson([Fault((), f"has over {MOST_TOKENS:,} tokens: send it in parts")])
        word, start = token[0], token.start()
        if token["comment"]:
            yield _Slip(start, "JSON has no comments: remove this one", len(word))
            continue
        if word in ("{", "["):
            keys_of_open_brackets.append(set())
            if len(keys_of_open_brackets) > DEEPEST:
                yield _Slip(start, f"nested more than {DEEPEST} levels deep", len(text) - start)
                return
        elif word in ("}", "]"):
            del keys_of_open_brackets[-1:]
            if previous and previous[0] == ",":
                yield _Slip(previous.start(), f"trailing comma before {word}: remove it", 1)
        elif word in ("NaN", "Infinity", "-Infinity"):
            yield _Slip(start, f"{word} is not a JSON number")
        elif word == ":" and previous and previous["string"] and keys_of_open_brackets:
            key = _unquoted(previous[0])
            if key in keys_of_open_brackets[-1]:
                yield _Slip(previous.start(), f"duplicate key {shown(key)}: keep only one")
            keys_of_open_brackets[-1].add(key)
        previous = token


def _unquoted(string: str) -> str:
    try:
        return str(json.loads(string))
    except json.JSONDecodeError:
        return string


def _blanked(text: str, slips: list[_Slip]) -> str:
    pieces, done = [], 0
    for slip in slips:
        pieces += [text[done : slip.start], " " * slip.blank]
        done = slip.start + slip.blank
    return "".join(pieces) + text[done:]


def _cause(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos :]
    here = rest[:1]
    if not here or error.msg.startswith("Unterminated"):
        return "the text ends too early: a closing quote or bracket is missing"
    if error.msg.startswith("Invalid control"):
        if here in "\r\n":
            return "a string runs past the end of its line: close it, or write the break as \\n"
        return f"a string holds a raw control character: write it as {json.dumps(here)[1:-1]}"
    if error.msg.startswith("Invalid \\"):
        return "a backslash starts no JSON escape: write a backslash as \\\\"
    if here in "'\u2018\u2019\u201c\u201d\u201e":
        return f'JSON strings take straight double quotes ("), not {here}'
    if not here.isascii() and not here.isalnum():
        name = unicodedata.name(here, "a special character").lower()
        return f"{name} (U+{ord(here):04X}) outside a string: remove it"
    if error.msg == "Extra data":
        return "more text follows the end of the definition"
    if error.msg.startswith("Expecting ','"):
        if here.isdigit() and error.doc[error.pos - 1] == "0":
            return "a JSON number cannot start with a needless 0"
        return f"expected a comma or the closing bracket before {_excerpt(rest)}"
    if error.msg.startswith("Expecting ':'"):
        return f"expected a colon before {_excerpt(rest)}"
    if error.msg.startswith("Expecting property"):
        if here.isdigit():
            return f"expected a key before {_excerpt(rest)}: decimals take a point, not a comma"
        return f"expected a key in double quotes, not {_excerpt(rest)}"
    if word := _WORD.match(rest):
        spelling = {"true": "true", "false": "false", "none": "null", "null": "null"}
        advice = spelling.get(word[0].lower(), "text in double quotes")
        return f"{word[0][:30]} is not a JSON value: write {advice}"
    return f"expected a value, not {_excerpt(rest)}"


def _excerpt(rest: str) -> str:
    return printable(_LINE_END.split(rest[:20])[0])


def _refusal(text: str, slips: list[_Slip]) -> NotJson:
    text = text.replace("\r\n", " \n").replace("\r", "\n")  # which moves nothing
    faults, line, line_start, done = [], 1, 0, 0
    for slip in sorted(slips):
        line += text.count("\n", done, slip.start)
        line_start, done = text.rfind("\n", done, slip.start) + 1 or line_start, slip.start
        faults.append(Fault((), f"line {line}, column {done - line_start + 1}: {slip.cause}"))
    return NotJson(faults)
