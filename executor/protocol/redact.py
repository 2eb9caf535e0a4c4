"""Keeping the secrets that URLs hold out of what is shown."""

import re

HIDDEN = "***"

_AFTER_SCHEME = re.compile(r"(?<=://)(?:(?!://)\S)+")
_TO_NEXT_SPACE = re.compile(r"(?P<globs>\b(?:file|s3|gc?s|az|abfs|hdfs|sftp))?://\S+")
_HOSTS = re.compile(r"(?:(?:\[[^\]]*+\]|[^:,@]*+)(?::[0-9]++)?(?:,|\Z))++")
_CLOSING = "\"'),.:;]"


def masked(text: str) -> str:
    """`text` without the login or the query of any URL in it: signed URLs keep their key there.

    In the address of a file or a bucket, a ? with no = after it is part of a glob.
    """
    if "://" not in text:
        return text
    return _TO_NEXT_SPACE.sub(_without_query, _AFTER_SCHEME.sub(_without_login, text))


def _without_login(found: re.Match[str]) -> str:
    """People leave / and @ unescaped in passwords, so a login ends at the last @."""
    rest = found[0]
    if "@" not in rest or _HOSTS.fullmatch(rest.partition("/")[0]):
        return rest
    return f"{HIDDEN}@{rest.rpartition('@')[2]}"


def _without_query(found: re.Match[str]) -> str:
    address, _, query = found[0].partition("?")
    if not query.rstrip(_CLOSING) or (found["globs"] and "=" not in query):
        return found[0]
    return f"{address}?{HIDDEN}{query[len(query.rstrip(_CLOSING)) :]}"
