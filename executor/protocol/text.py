"""Text from users' files, and for their terminals and JSON. Light enough for any command."""

import codecs
import re


def decoded(data: bytes, errors: str = "strict") -> str:
    """UTF-8, or the UTF-16 that some editors and shells save. A BOM is left out."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", errors)


def camel_case(name: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), name)


def printable(text: str) -> str:
    """With escapes in place of line breaks and terminal codes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
