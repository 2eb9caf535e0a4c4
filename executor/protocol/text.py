"""Text from users' files, and for their terminals and JSON. Light enough for any command."""

import re


class NotTextError(ValueError):
    """It quotes nothing of the file, which may hold secrets."""


def decoded(data: bytes) -> str:
    """UTF-8, less its BOM if it has one."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise NotTextError(f"line {line} is not UTF-8 text: save the file as UTF-8") from None
    if "\0" in text:
        raise NotTextError("it has NUL bytes, as UTF-16 does: save the file as UTF-8")
    return text


def camel_case(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)


def printable(text: str) -> str:
    """With escapes in place of line breaks and terminal codes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
