"""Users' text on its way to a terminal or a log. It imports nothing, so any command may use it."""


def printable(text: str) -> str:
    """With escapes in place of line breaks and terminal codes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
