"""Marathon's label selectors: `k`, `k==v`, `k!=v`, `k in (a,b)` and `k notin (a,b)`."""

import re
from collections.abc import Callable, Mapping

from framework.api.replies import HttpError

Labels = Mapping[str, str]

_WORD = r"(?:\\.|[^\\\s,()=!])++"  # a backslash escapes any character
_TERM = re.compile(
    rf"""\s*+ (?P<key>{_WORD}) \s*+
    (?: (?P<sign>==|!=) \s*+ (?P<values>{_WORD})
      | (?P<verb>in|notin) \s*+ \( (?P<listed> \s*+{_WORD}\s*+ (?:,\s*+{_WORD}\s*+)*+ ) \) )?
    \s*+ (?:,|\Z)""",
    re.VERBOSE | re.DOTALL,
)


def selector(text: str) -> Callable[[Labels], bool]:
    """Terms are joined by commas, and all must hold. None holds without its label."""
    terms: list[tuple[str, set[str], bool]] = []
    position = 0
    while position < len(text):
        term = _TERM.match(text, position)
        if term is None:
            forms = "k, k==v, k!=v, k in (a,b) or k notin (a,b)"
            raise HttpError(400, f"Invalid label selector at {text[position:]!r}: use {forms}")
        values = re.findall(_WORD, term["values"] or term["listed"] or "", re.DOTALL)
        among = term["sign"] == "==" or term["verb"] == "in"
        terms.append((_plain(term["key"]), set(map(_plain, values)), among))
        position = term.end()
    return lambda labels: all(
        key in labels and (labels[key] in values) == among for key, values, among in terms
    )


def _plain(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word, flags=re.DOTALL)
